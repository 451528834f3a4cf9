//! What the autoscaler would follow without the helper.

use super::document::Reading;
use crate::{inputs::snapshot::Snapshot, model::Market};

/// By the index of the group in the snapshot. `None` is a group that no entry matches.
pub type Priorities = Vec<Option<i64>>;

pub fn spot_first(snapshot: &Snapshot) -> Priorities {
    snapshot
        .groups
        .iter()
        .map(|group| Some(if group.next_market() == Market::Spot { 50 } else { 10 }))
        .collect()
}

/// The table that was in the ConfigMap, else the `tiers` hint.
pub fn original(snapshot: &Snapshot) -> Option<Priorities> {
    let groups = snapshot.groups.iter();
    match snapshot.original_priorities.as_deref().and_then(|table| Reading::of(table).ok()) {
        Some(reading) => Some(groups.map(|group| reading.priority(&group.name)).collect()),
        None => snapshot
            .hints
            .has_tiers()
            .then(|| groups.map(|group| Some(snapshot.hints.matches(group).tier()?.value)).collect()),
    }
}

pub fn original_or_spot_first(snapshot: &Snapshot) -> Priorities {
    original(snapshot).unwrap_or_else(|| spot_first(snapshot))
}
