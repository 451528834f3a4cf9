//! Priorities only steer new nodes. This says which old ones can be drained, and what that would save.

use super::{HOURS_PER_MONTH, dearest_first, facts::Facts};
use crate::{
    model::{GroupName, Market, Residents, numbers::sum},
    ranking::drain::{Blocker, Planner, Relocation, Running},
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

/// An on-demand node, or a spot one for which there is a cheaper group.
#[derive(Serialize)]
pub struct NodeAdvice {
    pub node: String,
    pub group: GroupName,
    pub to: Option<GroupName>,
    pub new_nodes: Option<u32>,
    pub monthly_saving: Option<f64>,
    pub blocked_by: Option<String>,
}

pub fn advice(facts: &Facts) -> (Vec<Advice>, Vec<NodeAdvice>) {
    let nodes = facts.nodes.iter().flatten().map(|facts| (&*facts.name, &facts.node));
    let nobody = Residents::default();
    let residents = |name: &str| facts.pods.as_ref().map(|_| facts.residents.get(name).unwrap_or(&nobody));
    let mut verdicts = Planner::new(&facts.decision)
        .judge_all(Running::all(nodes, &facts.decision.snapshot.groups), residents);
    verdicts.retain(|(running, verdict)| {
        running.market == Some(Market::OnDemand)
            || !matches!(verdict, Err(Blocker::NothingBetter | Blocker::UnknownPrice))
    });

    let mut moves: BTreeMap<&GroupName, Vec<&Relocation>> = BTreeMap::new();
    for (running, relocation) in
        verdicts.iter().filter_map(|(running, verdict)| Some((running, verdict.as_ref().ok()?)))
    {
        moves.entry(&running.group.name).or_default().push(relocation);
    }
    let of_group = |group: &crate::model::RankedGroup| {
        let moves = moves.get(&group.name)?;
        let total = |of: fn(&Relocation) -> f64| sum(moves.iter().map(|one| of(one)));
        Some(Advice {
            group: group.name.clone(),
            priority: group.priority,
            nodes: moves.len(),
            hourly_cost: total(|one| one.hourly_cost),
            top_tier: moves.iter().map(|one| one.to.clone()).collect(),
            hourly_cost_in_top_tier: total(|one| one.hourly_cost_there),
            monthly_saving: total(Relocation::hourly_saving) * HOURS_PER_MONTH,
        })
    };
    let mut groups: Vec<_> = facts.decision.ranking.groups.iter().filter_map(of_group).collect();
    groups.sort_by(|a, b| dearest_first(Some(a.monthly_saving), Some(b.monthly_saving)));

    let of_node = |(running, verdict): &(Running, Result<Relocation, Blocker>)| NodeAdvice {
        node: running.name.to_owned(),
        group: running.group.name.clone(),
        to: verdict.as_ref().ok().map(|one| one.to.clone()),
        new_nodes: verdict.as_ref().ok().map(|one| one.new_nodes),
        monthly_saving: verdict.as_ref().ok().map(|one| one.hourly_saving() * HOURS_PER_MONTH),
        blocked_by: verdict.as_ref().err().map(ToString::to_string),
    };
    let mut nodes: Vec<_> = verdicts.iter().map(of_node).collect();
    nodes.sort_by(|a, b| {
        dearest_first(a.monthly_saving.or(Some(0.0)), b.monthly_saving.or(Some(0.0)))
            .then_with(|| natord::compare(&a.node, &b.node))
    });
    (groups, nodes)
}
