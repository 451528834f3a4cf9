//! Holds in words, with one row for one shortage.

use crate::model::{
    Cause, Hold, RankedGroup,
    text::{some_of, spoken},
};
use jiff::Timestamp;
use std::{collections::BTreeSet, sync::Arc};

pub struct HoldRow {
    pub what: String,
    pub cause: Cause,
    pub time_left: String,
    pub evidence: String,
}

/// When the last of them ends. `None` where that cannot be told.
fn end<'h>(holds: impl IntoIterator<Item = &'h Hold>) -> Option<Timestamp> {
    let ends = holds.into_iter().map(|hold| hold.until.filter(|_| !hold.is_sliding));
    ends.collect::<Option<Vec<_>>>()?.into_iter().max()
}

fn in_words(end: Option<Timestamp>, now: Timestamp) -> String {
    end.map_or("while it lasts".to_owned(), |end| format!("{} left", spoken(end.duration_since(now))))
}

pub fn time_left(hold: &Hold, now: Timestamp) -> String {
    in_words(end([hold]), now)
}

/// The time until the first of these groups is free of all its holds.
pub fn time_until_free(groups: &[&RankedGroup], now: Timestamp) -> String {
    in_words(groups.iter().filter_map(|group| end(group.holds.iter().map(Arc::as_ref))).min(), now)
}

/// A shortage has a hold for each zone of each group that met it, and they all say the same.
pub fn rows(holds: &[Arc<Hold>], now: Timestamp) -> Vec<HoldRow> {
    let (shortage, others): (Vec<&Hold>, Vec<_>) = holds
        .iter()
        .map(Arc::as_ref)
        .partition(|hold| hold.cause == Cause::NoCapacity && hold.zone.is_some());
    let row = |hold: &Hold| HoldRow {
        what: hold.reach.to_string(),
        cause: hold.cause,
        time_left: time_left(hold, now),
        evidence: hold.evidence.clone(),
    };
    let groups = BTreeSet::from_iter(shortage.iter().flat_map(|hold| &hold.failed));
    let zones = BTreeSet::from_iter(shortage.iter().flat_map(|hold| &hold.zone));
    let merged = shortage.iter().max_by_key(|hold| hold.until).map(|latest| HoldRow {
        what: format!("the pools of {} in {}", some_of(groups, 3), some_of(zones, 3)),
        ..row(latest)
    });
    others.into_iter().map(row).chain(merged).collect()
}
