//! Priorities only steer new nodes. This says which old ones can be drained, and what that would save.

use super::{HOURS_PER_MONTH, dearest_first, facts::Facts};
use crate::{
    model::{GroupName, Market, ReturnSettings, numbers::sum},
    moves::{
        Backoffs, EvictionPolicy, NodeOutlook, Outlook,
        planner::{Blocker, GroupNode, Planner, Purpose, Relocation, Verdict},
    },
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

fn running(facts: &Facts) -> Vec<GroupNode<'_>> {
    GroupNode::all(
        facts.nodes.iter().flatten().map(|facts| (&*facts.name, &facts.node)),
        &facts.decision.snapshot.groups,
    )
}

fn policy<'a>(
    facts: &'a Facts,
    settings: &ReturnSettings,
    backoffs: &'a Backoffs,
) -> Option<EvictionPolicy<'a>> {
    Some(EvictionPolicy::new(
        facts.cluster.as_ref()?,
        &backoffs.awaited,
        None,
        settings.timeout,
        facts.decision.snapshot.now,
    ))
}

pub fn return_to_spot(facts: &Facts, settings: &ReturnSettings, backoffs: &Backoffs) -> Outlook {
    let planner = Planner::new(&facts.decision, Purpose::Return { least_age: settings.least_age });
    let nodes = planner.outlooks(running(facts), policy(facts, settings, backoffs).as_ref(), backoffs);
    Outlook { enabled: settings.is_on, nodes }
}

/// Also gives each on-demand node, and each spot one for which there is a cheaper group.
pub fn advice(
    facts: &Facts,
    settings: &ReturnSettings,
    backoffs: &Backoffs,
) -> (Vec<Advice>, Vec<NodeOutlook>) {
    // A workload that a move left short is a hazard to a person too, but the helper's own pauses are not.
    let (planner, policy) =
        (Planner::new(&facts.decision, Purpose::DrainByHand), policy(facts, settings, backoffs));
    let mut verdicts = planner.judge_all(running(facts), policy.as_ref(), &Backoffs::default());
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

    // Of those that stay, the on-demand ones come first, and among them those with a reason that the user could act on.
    let interest = |(running, verdict): &(GroupNode, Verdict)| {
        (running.market == Some(Market::Spot), *verdict == Err(Blocker::NothingBetter))
    };
    let saving = |verdict: &Verdict| Some(verdict.as_ref().map_or(0.0, Relocation::hourly_saving));
    verdicts.sort_by(|a, b| {
        dearest_first(saving(&a.1), saving(&b.1))
            .then(interest(a).cmp(&interest(b)))
            .then_with(|| natord::compare(a.0.name, b.0.name))
    });
    (groups, verdicts.into_iter().map(|(running, verdict)| NodeOutlook::new(&running, verdict)).collect())
}
