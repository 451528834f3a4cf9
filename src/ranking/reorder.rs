//! How a ranking differs from another table. Their numbers are on unrelated scales, so only order counts.

use super::{document::Reading, next};
use crate::model::{GroupName, Ranking};
use serde::Serialize;
use std::cmp::Reverse;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Reorder {
    pub first_choices: Vec<OtherChoice>,
    /// In the ranking's order.
    pub places: Vec<OtherPlace>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OtherChoice {
    pub pods: String,
    pub from: Vec<GroupName>,
    pub to: Vec<GroupName>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OtherPlace {
    pub group: GroupName,
    pub from: Place,
    pub to: Place,
}

/// Counted from 1. Groups that tie share all the places from `first` to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Place {
    pub first: usize,
    pub last: usize,
}

fn places(priorities: &[Option<i64>]) -> Vec<Place> {
    let mut sorted = priorities.to_vec();
    sorted.sort_by_key(|priority| Reverse(*priority));
    let place = |own: &Option<i64>| Place {
        first: 1 + sorted.partition_point(|other| other > own),
        last: sorted.partition_point(|other| other >= own),
    };
    priorities.iter().map(place).collect()
}

impl Reorder {
    pub fn between(table: &Reading, ranking: &Ranking) -> Self {
        let other_choice = |eligible: next::EligibleGroups| {
            let (from, to) = (
                next::names(&eligible.first_by(|group| table.priority(&group.name))),
                next::names(&eligible.first()),
            );
            (from != to).then(|| OtherChoice { pods: eligible.pod_class.to_string(), from, to })
        };
        let (from, to): (Vec<_>, Vec<_>) =
            ranking.groups.iter().map(|group| (table.priority(&group.name), Some(group.priority))).unzip();
        let both = ranking.groups.iter().zip(places(&from)).zip(places(&to));
        Self {
            first_choices: next::eligible_groups(ranking).into_iter().filter_map(other_choice).collect(),
            places: both
                .filter(|((_, from), to)| from != to)
                .map(|((group, from), to)| OtherPlace { group: group.name.clone(), from, to })
                .collect(),
        }
    }
}
