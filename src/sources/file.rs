//! Reads a text file of limited size, which may be gzipped.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

/// The log target of warnings about a file. Commands, which are otherwise quiet, show these.
pub const LOG_TARGET: &str = module_path!();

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
pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() }
}

/// Reads a text file, or standard input for `-`.
pub fn read(path: &Path, mib: u64) -> Result<String, ReadError> {
    let name = self::name(path);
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
    // This also reads UTF-16 that starts with a byte-order mark.
    let (text, _, has_bad_bytes) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        return Err(ReadError::NotText { name: name.to_owned() });
    }
    if has_bad_bytes {
        tracing::warn!("{name} has bytes that are not UTF-8, which were read as \u{fffd}; save it as UTF-8");
    }
    Ok(text.into_owned())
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
        for bytes in ["é: 1".into(), "\u{feff}é: 1".into(), utf16, gzip("é: 1".as_bytes())] {
            assert_eq!(decode(bytes, "f", 1).unwrap(), "é: 1");
        }
    }

    #[test]
    fn a_byte_that_is_not_utf8_spoils_only_itself() {
        assert_eq!(decode(b"# caf\xe9\na: 1".to_vec(), "f", 1).unwrap(), "# caf\u{fffd}\na: 1");
    }

    #[test]
    fn the_limit_applies_after_unzipping() {
        let error = decode(gzip(&vec![b' '; (1 << 20) + 1]), "f", 1).unwrap_err();
        assert!(error.to_string().contains("over the limit of 1 MiB"), "{error}");
    }
}
