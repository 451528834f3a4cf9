//! Holds in words, with one row for one shortage.

use crate::model::{
    Cause, Hold, RankedGroup, Reach, shifted,
    text::{some_of, spoken},
};
use jiff::{SignedDuration, Timestamp};
use std::{collections::BTreeSet, sync::Arc};

/// The autoscaler tries the next group about a minute after a failure, so the holds of one shortage end close together.
const ONE_SHORTAGE: SignedDuration = SignedDuration::from_mins(3);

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
    let (mut shortages, others): (Vec<&Hold>, Vec<_>) = holds
        .iter()
        .map(Arc::as_ref)
        .partition(|hold| hold.cause == Cause::NoCapacity && hold.zone.is_some());
    let row = |hold: &Hold| HoldRow {
        what: hold.reach.to_string(),
        cause: hold.cause,
        time_left: time_left(hold, now),
        evidence: hold.evidence.clone(),
    };
    let market = |hold: &Hold| if let Reach::Pools(pools) = &hold.reach { pools.market } else { None };
    shortages.sort_by_key(|hold| (market(hold), hold.until));
    let is_one_shortage = |a: &&Hold, b: &&Hold| {
        market(a) == market(b) && b.until <= a.until.map(|end| shifted(end, ONE_SHORTAGE))
    };
    let merged = shortages.chunk_by(is_one_shortage).filter_map(|alike| {
        let groups = BTreeSet::from_iter(alike.iter().flat_map(|hold| &hold.failed));
        let zones = BTreeSet::from_iter(alike.iter().flat_map(|hold| &hold.zone));
        let what = format!("the pools of {} in {}", some_of(groups, 3), some_of(zones, 3));
        Some(HoldRow { what, ..row(alike.last()?) })
    });
    others.into_iter().map(row).chain(merged).collect()
}
