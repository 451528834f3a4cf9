//! Priorities only steer new nodes. This prices what draining the old ones would save.

use super::{HOURS_PER_MONTH, dearest_first, nodes::NodeRow};
use crate::{
    model::{
        GroupName, RankedGroup, State,
        numbers::{ratio, sum},
    },
    ranking::decision::Decision,
};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

#[derive(Serialize)]
pub struct Advice {
    pub group: GroupName,
    pub priority: i64,
    pub nodes: usize,
    pub hourly_cost: f64,
    /// The best healthy groups of the same class and operating system that have room.
    pub top_tier: Vec<GroupName>,
    pub hourly_cost_in_top_tier: f64,
    pub monthly_saving: f64,
}

pub fn advice(nodes: &[NodeRow], decision: &Decision) -> Vec<Advice> {
    let groups: HashMap<_, _> = decision.snapshot.groups.iter().map(|group| (&group.name, group)).collect();
    let kind = |group: &RankedGroup| (group.class, group.os);
    let has_room =
        |group: &RankedGroup| groups.get(&group.name).is_some_and(|group| group.desired < group.max_size);
    let mut top_tiers: BTreeMap<_, Vec<&RankedGroup>> = BTreeMap::new();
    for group in
        decision.ranking.groups.iter().filter(|group| group.state == State::Healthy && has_room(group))
    {
        let tier = top_tiers.entry(kind(group)).or_default();
        if tier.first().is_none_or(|best| best.priority == group.priority) {
            tier.push(group);
        }
    }
    let mut sizes: HashMap<&GroupName, Vec<(f64, f64)>> = HashMap::new();
    for (group, size) in
        nodes.iter().filter_map(|node| Some((node.group.as_ref()?, node.hourly_cost.zip(node.units)?)))
    {
        sizes.entry(group).or_default().push(size);
    }
    // Draining what is already paid for saves nothing.
    let is_committed = |group: &RankedGroup| {
        group.assumptions.iter().any(|assumption| !assumption.is_missing_data()) || group.uses_reservations
    };
    let advise = |group: &RankedGroup| {
        let tier = top_tiers
            .get(&kind(group))
            .filter(|tier| tier.iter().all(|best| best.priority > group.priority))?;
        let prices = || tier.iter().filter_map(|best| best.unit_price);
        let unit_price = ratio(sum(prices()), prices().count() as f64)?;
        let own = sizes.get(&group.name).filter(|_| !is_committed(group))?;
        let (hourly_cost, hourly_cost_in_top_tier) =
            (sum(own.iter().map(|size| size.0)), sum(own.iter().map(|size| size.1)) * unit_price);
        (hourly_cost_in_top_tier < hourly_cost).then(|| Advice {
            group: group.name.clone(),
            priority: group.priority,
            nodes: own.len(),
            hourly_cost,
            top_tier: tier.iter().map(|best| best.name.clone()).collect(),
            hourly_cost_in_top_tier,
            monthly_saving: (hourly_cost - hourly_cost_in_top_tier) * HOURS_PER_MONTH,
        })
    };
    let mut all: Vec<_> = decision.ranking.groups.iter().filter_map(advise).collect();
    all.sort_by(|a, b| dearest_first(Some(a.monthly_saving), Some(b.monthly_saving)));
    all
}
