//! The journal as its ConfigMap holds it: gzipped JSON, beside a format version in plain text.

use crate::{cluster::ConfigMap, journal::Journal, model::text::clipped};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::value::RawValue;
use std::io::Write as _;
use std::io::{self, Read};

pub const VERSION: (&str, &str) = ("version", "1");
pub const KEY: &str = "journal.json.gz";
/// Leaves a margin to a ConfigMap's 1 MiB.
const MAX_BYTES: usize = 768 << 10;
const MAX_UNZIPPED_BYTES: u64 = 16 << 20;
/// A value takes up to a hundred bytes of memory, however short its text. A full journal has about 300,000.
const MAX_VALUES: usize = 500_000;
const MAX_ENTRIES: usize = 10_000;
/// Serde keeps all of an entry in memory, unknown fields too, until it knows the entry's kind.
const MAX_ENTRY_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it has format version {0}, and this release reads version 1; use a newer ca-priority-helper")]
    Newer(u32),
    #[error("it is damaged ({0})")]
    Damaged(String),
}

/// What the leader has noted on the output ConfigMap, if it cannot store its journal.
pub fn not_stored(output: Option<&ConfigMap>) -> Option<String> {
    let why = super::record_of(output?)?.journal_problem?;
    Some(format!(
        "the controller cannot store its journal, so only its status page has the latest entries, and a restart loses them: {why}"
    ))
}

/// `None` for an empty ConfigMap.
pub fn decode(config_map: &ConfigMap) -> Result<Option<Journal>, Unreadable> {
    if config_map.data.is_empty() && config_map.binary_data.is_empty() {
        return Ok(None);
    }
    match config_map.data.get(VERSION.0).and_then(|version| version.parse().ok()) {
        Some(1) => {}
        Some(version @ 2..) => return Err(Unreadable::Newer(version)),
        _ => return Err(Unreadable::Damaged("it has no format version".to_owned())),
    }
    let bytes =
        config_map.binary_data.get(KEY).ok_or_else(|| Unreadable::Damaged(format!("it has no {KEY}")))?;
    let mut journal = parse(bytes).map_err(|why| Unreadable::Damaged(clipped(&why, 300).into()))?;
    journal.entries.sort_by_key(|entry| entry.time);
    journal.share_names();
    Ok(Some(journal))
}

fn parse(zipped: &[u8]) -> Result<Journal, String> {
    let mut json = Vec::new();
    GzDecoder::new(zipped)
        .take(MAX_UNZIPPED_BYTES + 1)
        .read_to_end(&mut json)
        .map_err(|error| error.to_string())?;
    check_size(&json)?;
    serde_json::from_slice(&json).map_err(|error| error.to_string())
}

/// Refuses what would take much more memory or time than a full journal, before any of it is built.
fn check_size(json: &[u8]) -> Result<(), String> {
    #[derive(serde::Deserialize)]
    struct Outline<'a> {
        #[serde(borrow)]
        entries: Vec<&'a RawValue>,
    }
    if json.len() as u64 > MAX_UNZIPPED_BYTES {
        return Err(format!("it unzips to over {} MiB", MAX_UNZIPPED_BYTES >> 20));
    } else if json.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count() > MAX_VALUES {
        return Err(format!("it has over {MAX_VALUES} values"));
    }
    let Outline { entries } = serde_json::from_slice(json).map_err(|error| error.to_string())?;
    if entries.len() > MAX_ENTRIES {
        Err(format!("it has over {MAX_ENTRIES} entries"))
    } else if entries.iter().any(|entry| entry.get().len() > MAX_ENTRY_BYTES) {
        Err(format!("an entry is over {} KiB", MAX_ENTRY_BYTES >> 10))
    } else {
        Ok(())
    }
}

/// Folds further where the entries are unusually long, so that what is stored can always be read.
pub fn encode(journal: &mut Journal) -> io::Result<Vec<u8>> {
    for share in [1.0, 0.5, 0.2, 0.0] {
        journal.fold(share);
        let (json, mut zipper) =
            (serde_json::to_vec(journal)?, GzEncoder::new(Vec::new(), Compression::new(4)));
        zipper.write_all(&json)?;
        let bytes = zipper.finish()?;
        if bytes.len() <= MAX_BYTES && check_size(&json).is_ok() {
            return Ok(bytes);
        }
    }
    Err(io::Error::other("it is too large even with no entries"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use jiff::{SignedDuration, Timestamp};
    use k8s_openapi::ByteString;

    fn holding(bytes: Vec<u8>) -> ConfigMap {
        let mut config_map = ConfigMap::default();
        config_map.data.insert(VERSION.0.to_owned(), VERSION.1.to_owned());
        config_map.binary_data.insert(KEY.to_owned(), bytes);
        config_map
    }

    #[test]
    fn the_back_offs_of_a_first_journal_are_kept_when_its_entries_are_pushed_out() {
        let mut stored: serde_json::Value =
            serde_json::from_str(include_str!("../../tests/data/journal-v1.json")).unwrap();
        let ByteString(bytes) = serde_json::from_value(stored["binaryData"][KEY].take()).unwrap();
        let mut journal = decode(&holding(bytes)).unwrap().unwrap();
        let (undone, timeout) =
            ("2026-12-29T11:33:14.298699533Z".parse::<Timestamp>().unwrap(), SignedDuration::from_mins(10));
        let pauses = |journal: &Journal| {
            let backoffs = journal.backoffs(timeout, undone);
            (backoffs.paused_until(undone), backoffs.node_paused_until("i-07fe527b84345dc4b", undone))
        };
        let expected = (Some(undone + timeout), Some(undone + timeout * 6));
        assert_eq!((journal.entries.len(), pauses(&journal)), (16, expected));

        journal.backoffs = Some(journal.backoffs(timeout, undone));
        journal.fold(0.0);
        let journal = decode(&holding(encode(&mut journal).unwrap())).unwrap().unwrap();
        assert_eq!((journal.entries.len(), pauses(&journal)), (0, expected));
    }
}
