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
