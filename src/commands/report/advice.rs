//! The fields `advice` and `drain` of the JSON: which on-demand nodes could return to spot, and what that would save.

use super::{HOURS_PER_MONTH, dearest_first};
use crate::{
    model::{GroupName, numbers::sum},
    moves::{Blocker, NodeOutlook, Relocation, Situation},
};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// The nodes of one group that can move. Costs are after discounts.
#[derive(Serialize)]
pub struct Advice {
    pub group: GroupName,
    pub priority: i64,
    pub nodes: usize,
    pub hourly_cost: f64,
    /// The groups that they would move to.
    pub top_tier: BTreeSet<GroupName>,
    pub hourly_cost_in_top_tier: f64,
    pub monthly_saving: f64,
}

/// Also gives each on-demand node.
pub fn advice(situation: &Situation) -> (Vec<Advice>, Vec<NodeOutlook>) {
    let mut verdicts = situation.returns_of_every_group();
    let mut moves: BTreeMap<&GroupName, Vec<&Relocation>> = BTreeMap::new();
    for one in &verdicts {
        if let Ok(relocation) = &one.verdict {
            moves.entry(&one.group).or_default().push(relocation);
        }
    }
    let of_group = |group: &crate::model::RankedGroup| {
        let moves = moves.get(&group.name)?;
        let total = |of: fn(&Relocation) -> f64| sum(moves.iter().map(|one| of(one)));
        Some(Advice {
            group: group.name.clone(),
            priority: group.priority,
            nodes: moves.len(),
            hourly_cost: total(|one| one.hourly_cost),
            top_tier: moves.iter().filter_map(|one| one.named_group().cloned()).collect(),
            hourly_cost_in_top_tier: total(|one| one.hourly_cost_there),
            monthly_saving: total(Relocation::hourly_saving) * HOURS_PER_MONTH,
        })
    };
    let mut groups: Vec<_> = situation.decision.ranking.groups.iter().filter_map(of_group).collect();
    groups.sort_by(|a, b| dearest_first(Some(a.monthly_saving), Some(b.monthly_saving)));

    // Of those that stay, the ones with a reason that the user could act on come first.
    let interest = |one: &NodeOutlook| {
        matches!(one.first_blocker(), Some(Blocker::NothingBetter | Blocker::UnknownPrice))
    };
    let saving = |one: &NodeOutlook| Some(one.verdict.as_deref().map_or(0.0, Relocation::hourly_saving));
    verdicts.sort_by(|a, b| {
        dearest_first(saving(a), saving(b))
            .then(interest(a).cmp(&interest(b)))
            .then_with(|| natord::compare(&a.node, &b.node))
    });
    (groups, verdicts)
}
