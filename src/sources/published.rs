//! The output ConfigMap as it stands in the cluster, and whose table it holds.

use crate::{
    cluster::{ConfigMap, MANAGER},
    ranking::{
        decision::Checksum,
        document::{self, Reading},
        record::{ANNOTATION, ORIGINAL_KEY, PRIORITIES_KEY},
    },
};
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Published {
    pub resource_version: String,
    /// The `priorities` key, if it is there.
    pub table: Option<Arc<str>>,
    pub sha256: Option<Checksum>,
    /// The user's own table: the one that was kept or, until then, the live one if it is not ours.
    pub original: Option<Arc<str>>,
    pub is_original_kept: bool,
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
        }
    }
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
