//! The journal as its ConfigMap holds it: gzipped JSON, beside a format version in plain text.

use crate::{cluster::ConfigMap, journal::Journal};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use std::io::{self, BufReader, BufWriter, Read};

pub const VERSION: (&str, &str) = ("version", "1");
pub const KEY: &str = "journal.json.gz";
/// Leaves a margin to a ConfigMap's 1 MiB.
const MAX_BYTES: usize = 768 << 10;
const MAX_UNZIPPED_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it has format version {0}, and this release reads version 1; use a newer ca-priority-helper")]
    Newer(u32),
    #[error("it is damaged ({0})")]
    Damaged(String),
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
    let mut journal: Journal =
        serde_json::from_reader(BufReader::new(GzDecoder::new(&bytes[..]).take(MAX_UNZIPPED_BYTES)))
            .map_err(|error| Unreadable::Damaged(error.to_string()))?;
    journal.entries.sort_by_key(|entry| entry.time);
    journal.share_names();
    Ok(Some(journal))
}

/// Folds further where the entries are unusually long.
pub fn encode(journal: &mut Journal) -> io::Result<Vec<u8>> {
    for share in [1.0, 0.5, 0.2, 0.0] {
        journal.fold(share);
        let mut writer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(4)));
        serde_json::to_writer(&mut writer, journal)?;
        let zipper = writer.into_inner()?;
        let bytes = zipper.finish()?;
        // Gzip ends with the length of what it holds.
        let unzipped = bytes.last_chunk().map_or(0, |length| u32::from_le_bytes(*length));
        if bytes.len() <= MAX_BYTES && u64::from(unzipped) <= MAX_UNZIPPED_BYTES {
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
