//! What one node costs after the user's `discount` rules.

pub mod allocation;
pub mod list_price;

use crate::{
    inputs::{hints::Effect, snapshot::Snapshot},
    model::{Group, GroupName, Market, Membership, Node, Os, Pool},
};
use list_price::list_price;
use std::collections::BTreeMap;

/// The share of the list price that is paid. The largest discount applies.
pub fn share_paid(snapshot: &Snapshot, group: Option<&Group>, os: Os, pool: &Pool) -> f64 {
    let discounts = snapshot.hints.rules.iter().filter_map(|rule| match rule.effect {
        Effect::Discount(off)
            if rule.is_in_force(snapshot.now)
                && rule.conditions.allow_pool(pool.market, &pool.instance_type, &pool.zone) =>
        {
            // A Savings Plan also covers a node that is in no group.
            let alone = Group {
                types: [pool.instance_type.clone()].into(),
                zones: [pool.zone.clone()].into(),
                ..Group::default()
            };
            rule.conditions
                .select(group.unwrap_or(&alone), Some(snapshot.catalog.class(&pool.instance_type)), os)
                .then_some(off)
        }
        _ => None,
    });
    1.0 - discounts.fold(0.0, f64::max)
}

pub fn hourly(snapshot: &Snapshot, group: Option<&Group>, os: Os, pool: &Pool) -> Option<f64> {
    let (price, _) = list_price(&snapshot.catalog, os, pool.market, &pool.instance_type, &pool.zone)?;
    Some(price * share_paid(snapshot, group, os, pool))
}

/// An hour's cost of the nodes of ranked groups. A node without a price is left out.
pub fn by_group_and_market<'a, 'n>(
    nodes: impl Iterator<Item = &'n Node>,
    snapshot: &'a Snapshot,
) -> BTreeMap<(&'a GroupName, Market), f64> {
    let mut nodes: Vec<_> = nodes.collect();
    // Where markets have to be guessed, each call should guess the same.
    nodes.sort_unstable_by_key(|node| &node.instance);
    let membership = Membership::new(&snapshot.groups).knowing(nodes.iter().copied());
    let mut costs = BTreeMap::new();
    for (node, (market, _)) in nodes.iter().zip(membership.markets_of(&nodes)) {
        if let Some((group, pool)) = membership.group_of(node).zip(node.pool(market)) {
            *costs.entry((&group.name, pool.market)).or_default() +=
                hourly(snapshot, Some(group), node.os.unwrap_or_default(), &pool).unwrap_or(0.0);
        }
    }
    costs
}
