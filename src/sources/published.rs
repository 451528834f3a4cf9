//! The output ConfigMap as it stands in the cluster, and whose table it holds.

use crate::inputs::hints::Hints;
use crate::ranking::record::Record;
use crate::{
    cluster::{ConfigMap, MANAGER},
    model::{STOP_ANNOTATION, STOP_UNTIL_ANNOTATION},
    ranking::{
        decision::Checksum,
        document::{self, Reading},
        record::{ANNOTATION, ORIGINAL_KEY, PRIORITIES_KEY},
    },
};
use jiff::Timestamp;
use std::sync::Arc;

/// The field manager under which the API server records the Go helper's writes.
const GO_HELPER: &str = "cluster-autoscaler-priority-helper";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Published {
    pub resource_version: String,
    /// The `priorities` key, if it is there.
    pub table: Option<Arc<str>>,
    pub sha256: Option<Checksum>,
    /// The user's own table: the one that was kept or, until then, the live one if it is not ours.
    pub original: Option<Arc<str>>,
    pub is_original_kept: bool,
    pub stops_moves_until: Option<Timestamp>,
}

impl From<&ConfigMap> for Published {
    fn from(config_map: &ConfigMap) -> Self {
        let (table, kept) = (config_map.data.get(PRIORITIES_KEY), config_map.data.get(ORIGINAL_KEY));
        Self {
            resource_version: config_map.resource_version.clone(),
            table: table.map(|text| text.as_str().into()),
            sha256: table.map(|text| Checksum::of(text)),
            original: kept
                .or(table.filter(|text| is_users_table(config_map, text)))
                .map(|text| text.as_str().into()),
            is_original_kept: kept.is_some(),
            stops_moves_until: end_of_stop(config_map),
        }
    }
}

fn end_of_stop(config_map: &ConfigMap) -> Option<Timestamp> {
    // Whoever sets it in a hurry means to stop, however they spell that.
    if config_map.annotations.get(STOP_ANNOTATION).is_some_and(|value| value != "on") {
        return Some(Timestamp::MAX);
    }
    config_map.annotations.get(STOP_UNTIL_ANNOTATION)?.parse().ok()
}

/// The table whose order is to be kept: the one that a first install finds, for as long as the annotation says so.
pub fn table_to_keep(
    config_map: &ConfigMap,
    published: &Published,
    record: Option<&Record>,
) -> Option<Hints> {
    let table = published.original.as_deref()?;
    let is_first_install = || !config_map.annotations.contains_key(ANNOTATION) && !published.is_original_kept;
    let is_kept = match record {
        Some(record) => record.keeps_table,
        None => is_first_install() && !is_go_helpers(config_map, table),
    };
    // The autoscaler ignores a table that it cannot read, so such a table has no order to keep.
    (is_kept && Reading::of(table).is_ok()).then(|| Hints::of_tiers(table))?
}

/// The Go helper's numbers are the scores of a past moment, and not an order that someone chose.
fn is_go_helpers(config_map: &ConfigMap, table: &str) -> bool {
    config_map.writers_of(PRIORITIES_KEY).any(|writer| writer == GO_HELPER) || has_go_helpers_form(table)
}

/// A restored backup has lost the name of its writer. Go writes keys in ascending order, without indentation
/// or comments, and its scores are seldom the round numbers that people choose.
fn has_go_helpers_form(table: &str) -> bool {
    let key = |line: &str| line.strip_suffix(':')?.parse::<i64>().ok();
    let keys: Option<Vec<_>> = table.lines().filter(|line| !line.starts_with("- ")).map(key).collect();
    let is_score = |key: &&i64| **key > 100 && **key % 10 != 0;
    keys.is_some_and(|keys| keys.is_sorted() && keys.iter().filter(is_score).count() * 2 >= keys.len())
}

fn is_users_table(config_map: &ConfigMap, text: &str) -> bool {
    // Once we have written, a restored or edited copy of our ranking is no table of theirs, and nor is a slip of the hand.
    let is_stray = || {
        config_map.annotations.contains_key(ANNOTATION)
            && (document::looks_like_ours(text) || Reading::of(text).is_err())
    };
    !text.trim().is_empty()
        && !config_map.writers_of(PRIORITIES_KEY).any(|writer| writer == MANAGER)
        && !is_stray()
}
