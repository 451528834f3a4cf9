//! Text as people save it, and text made safe to print.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::Path,
};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {name}: {cause}")]
    Io { name: String, cause: io::Error },
    #[error("{name} is over the limit of {mib} MiB; check that it is the right file")]
    TooLarge { name: String, mib: u64 },
    #[error("{name} is not text; save it as UTF-8")]
    NotText { name: String },
}

/// How a path is named in messages.
pub fn file_name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

/// Reads a text file, or standard input for `-`. It may be gzipped, and in UTF-8, UTF-16 or Windows-1252.
pub fn read_file(path: &Path, mib: u64) -> Result<String, ReadError> {
    let name = file_name(path);
    let bytes = if path == Path::new("-") {
        read_limited(io::stdin().lock(), &name, mib)?
    } else {
        let file = File::open(path).map_err(|cause| ReadError::Io { name: name.clone(), cause })?;
        read_limited(file, &name, mib)?
    };
    decode(bytes, &name, mib)
}

pub fn decode(mut bytes: Vec<u8>, name: &str, mib: u64) -> Result<String, ReadError> {
    if bytes.starts_with(&[0x1f, 0x8b]) {
        bytes = read_limited(flate2::read::MultiGzDecoder::new(bytes.as_slice()), name, mib)?;
    }
    let text = match encoding_rs::Encoding::for_bom(&bytes) {
        Some((encoding, _)) => encoding.decode_with_bom_removal(&bytes).0.into_owned(),
        None => String::from_utf8(bytes)
            .unwrap_or_else(|e| encoding_rs::WINDOWS_1252.decode(e.as_bytes()).0.into_owned()),
    };
    if text.contains('\0') { Err(ReadError::NotText { name: name.to_owned() }) } else { Ok(text) }
}

fn read_limited(reader: impl Read, name: &str, mib: u64) -> Result<Vec<u8>, ReadError> {
    let limit = mib << 20;
    let mut bytes = Vec::new();
    reader
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(|cause| ReadError::Io { name: name.to_owned(), cause })?;
    if bytes.len() as u64 > limit {
        Err(ReadError::TooLarge { name: name.to_owned(), mib })
    } else {
        Ok(bytes)
    }
}

/// A time as RFC 3339 has it, or close to that. Without an offset it is UTC, and a date is its first moment.
pub fn time(text: &str) -> Option<jiff::Timestamp> {
    let in_utc = || jiff::tz::TimeZone::UTC.to_timestamp(text.trim_end_matches(" UTC").parse()?);
    text.parse().or_else(|_| in_utc()).ok()
}

/// Spells out control characters, so that outside text cannot forge a log line or drive a terminal.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let spell = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect::<String>().into()
}

/// Characters that YAML folds or forbids, even between quotes.
pub fn breaks_yaml(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// At most `limit` characters, the last being an ellipsis where any were cut.
pub fn clipped(text: &str, limit: usize) -> Cow<'_, str> {
    match text.chars().nth(limit) {
        None => text.into(),
        Some(_) => text.chars().take(limit.saturating_sub(1)).chain(['…']).collect::<String>().into(),
    }
}

/// `a, b, c and 4 more`.
pub fn some_of<T: ToString>(items: impl IntoIterator<Item = T>, limit: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(limit).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `1 group`, `2 groups`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `45s`, `9m`, `2h 5m`.
pub fn rough(duration: jiff::SignedDuration) -> String {
    match duration.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |candidate: &str| strsim::jaro_winkler(&word.to_lowercase(), &candidate.to_lowercase());
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored.filter(|(likeness, _)| *likeness > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, best)| best)
}

/// An error with its causes, leaving out those that an outer message already quotes.
pub fn error_chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text.push_str(if text.is_empty() { "" } else { ": " });
            text.push_str(&cause);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn every_way_of_saving_a_file_reads_the_same() {
        let utf16 = "\u{feff}é: 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in
            ["é: 1".into(), "\u{feff}é: 1".into(), utf16, b"\xe9: 1".to_vec(), gzip("é: 1".as_bytes())]
        {
            assert_eq!(decode(bytes, "f", 1).unwrap(), "é: 1");
        }
    }

    #[test]
    fn the_limit_applies_after_unzipping() {
        let error = decode(gzip(&vec![b' '; (1 << 20) + 1]), "f", 1).unwrap_err();
        assert!(error.to_string().contains("over the limit of 1 MiB"), "{error}");
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(one_line("a\nb\x1b[2J"), r"a\nb\u{1b}[2J");
    }
}
