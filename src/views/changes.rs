//! What moved between two rankings.

use crate::model::{
    GroupName, RankedGroup, Ranking,
    text::{counted, some_of},
};
use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;
use std::{cmp::Reverse, fmt};

/// One write of the ConfigMap.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub time: Timestamp,
    pub causes: Vec<&'static str>,
    pub summary: String,
}

/// `None` is a group that is not ranked at all.
#[derive(Debug, PartialEq, Serialize)]
pub struct Move {
    pub group: GroupName,
    pub from: Option<i64>,
    pub to: Option<i64>,
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.from, self.to) {
            (Some(from), Some(to)) => write!(f, "{} {from} -> {to}", self.group),
            (None, Some(to)) => write!(f, "{} new at {to}", self.group),
            (_, None) => write!(f, "{} removed", self.group),
        }
    }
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

/// One line: the largest moves, and the top tier.
pub fn change_summary(before: Option<&Ranking>, ranking: &Ranking) -> String {
    let top = some_of(ranking.top_tier().iter().map(|group| &group.name), 3);
    let Some(before) = before else {
        return format!(
            "{} in {}; top tier: {top}",
            counted(ranking.groups.len(), "group"),
            counted(ranking.tiers().count(), "tier")
        );
    };
    let mut old: HashMap<_, _> = before.groups.iter().map(|group| (&group.name, group.priority)).collect();
    let mut moved = moves(|name| old.get(name).copied(), ranking);
    for group in &ranking.groups {
        old.remove(&group.name);
    }
    let removed = before.groups.iter().filter(|group| old.contains_key(&group.name));
    moved.extend(removed.map(|group| Move {
        group: group.name.clone(),
        from: Some(group.priority),
        to: None,
    }));
    moved
        .sort_by_key(|step| Reverse(step.from.zip(step.to).map_or(u64::MAX, |(from, to)| from.abs_diff(to))));
    match moved.len() {
        0 => format!("no group moved; top tier: {top}"),
        count => format!("{} moved ({}); top tier: {top}", counted(count, "group"), some_of(&moved, 4)),
    }
}
