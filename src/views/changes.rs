//! What moved between two rankings.

use crate::model::{
    GroupName, RankedGroup, Ranking,
    text::{counted, some_of},
};
use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde::Serialize;
use std::cmp::Reverse;

/// One write of the ConfigMap.
#[derive(Clone, Debug, Serialize)]
pub struct TableWrite {
    pub time: Timestamp,
    pub causes: Vec<&'static str>,
    pub summary: String,
    #[serde(skip)]
    pub only_renumbers: bool,
}

/// `None` is a group that is not ranked at all.
#[derive(Debug, PartialEq, Serialize)]
pub struct Move {
    pub group: GroupName,
    pub from: Option<i64>,
    pub to: Option<i64>,
}

/// The groups of `ranking` whose priority is not what `before` gives them, highest first.
pub fn moves(before: impl Fn(&GroupName) -> Option<i64>, ranking: &Ranking) -> Vec<Move> {
    let step = |group: &RankedGroup| Move {
        group: group.name.clone(),
        from: before(&group.name),
        to: Some(group.priority),
    };
    ranking.groups.iter().map(step).filter(|step| step.from != step.to).collect()
}

/// One line: the groups whose place has changed the most, and the top tier. Other numbers in the same order are no change.
pub fn change_summary(before: Option<&Ranking>, ranking: &Ranking) -> String {
    let top = some_of(ranking.top_tier().iter().map(|group| &group.name), 3);
    let Some(before) = before else {
        return format!(
            "{} in {}; top tier: {top}",
            counted(ranking.groups.len(), "group"),
            counted(ranking.tiers().count(), "tier")
        );
    };
    let (old, new) = (places(before, ranking), places(ranking, before));
    let lacking = |own: &Ranking, other: &HashMap<&GroupName, usize>, what: &str| {
        let only = own.groups.iter().filter(|group| !other.contains_key(&group.name));
        Vec::from_iter(only.map(|group| format!("{} {what}", group.name)))
    };
    let places = ranking
        .groups
        .iter()
        .filter_map(|group| Some((&group.name, *old.get(&group.name)?, *new.get(&group.name)?)));
    let mut moved = Vec::from_iter(places.filter(|(_, from, to)| from != to));
    moved.sort_by_key(|(_, from, to)| Reverse(from.abs_diff(*to)));
    let moved = moved.into_iter().map(|(name, from, to)| format!("{name} from place {from} to {to}"));
    let changes =
        [lacking(ranking, &old, "is new"), lacking(before, &new, "is removed"), moved.collect()].concat();
    match changes.len() {
        0 => format!("the order is the same; top tier: {top}"),
        _ => format!("{}; top tier: {top}", some_of(changes, 3)),
    }
}

/// Counted from 1, among the groups that `other` has too. Groups that tie share a place.
fn places<'r>(ranking: &'r Ranking, other: &Ranking) -> HashMap<&'r GroupName, usize> {
    let others = HashSet::from_iter(other.groups.iter().map(|group| &group.name));
    let shared = Vec::from_iter(ranking.groups.iter().filter(|group| others.contains(&group.name)));
    let place = |own: &RankedGroup| 1 + shared.partition_point(|group| group.priority > own.priority);
    shared.iter().map(|group| (&group.name, place(group))).collect()
}
