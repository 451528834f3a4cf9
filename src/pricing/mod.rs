//! What a node costs: its list price, and the user's `discount` rules. Every dollar shown comes from here.

pub mod allocation;
pub mod list_price;

use crate::{
    inputs::{
        hints::{Effect, Rule},
        snapshot::Snapshot,
    },
    model::{Catalog, Group, GroupName, InstanceType, Market, Membership, Node, Os, Pool, Zone},
};
use list_price::list_price;
use std::collections::BTreeMap;

/// The prices of one group's nodes, or of a node that is in no group.
pub struct Prices<'a> {
    catalog: &'a Catalog,
    os: Os,
    /// The rules in force that name the group, each with its share off.
    discounts: Vec<(f64, &'a Rule)>,
}

/// What one instance costs for an hour.
#[derive(Clone, Copy)]
pub struct NodePrice<'a> {
    pub list: f64,
    /// Where AWS gave no price: the spot saving, in percent, by which it was derived from the other market.
    pub assumed_saving: Option<i32>,
    /// The largest that covers it. Discounts do not add up.
    pub discount: Option<(f64, &'a Rule)>,
}

impl NodePrice<'_> {
    pub fn paid(self) -> f64 {
        self.list * (1.0 - self.discount.map_or(0.0, |(off, _)| off))
    }
}

impl<'a> Prices<'a> {
    pub fn of_group(snapshot: &'a Snapshot, group: &Group, os: Os) -> Self {
        Self::under(snapshot.hints.matches(group).rules(), snapshot, os)
    }

    /// A Savings Plan also covers a node that is in no group.
    pub fn of_lone_node(snapshot: &'a Snapshot, pool: &Pool, os: Os) -> Self {
        let alone = Group {
            types: [pool.instance_type.clone()].into(),
            zones: [pool.zone.clone()].into(),
            ..Group::default()
        };
        Self::under(snapshot.hints.rules.iter().filter(|rule| rule.conditions.describe(&alone)), snapshot, os)
    }

    fn under(rules: impl Iterator<Item = &'a Rule>, snapshot: &'a Snapshot, os: Os) -> Self {
        let discount = |rule: &'a Rule| match rule.effect {
            Effect::Discount(off) if rule.is_in_force(snapshot.now) => Some((off, rule)),
            _ => None,
        };
        Self { catalog: &snapshot.catalog, os, discounts: rules.filter_map(discount).collect() }
    }

    pub fn of_type(
        &self,
        market: Market,
        instance_type: &InstanceType,
        zone: &Zone,
    ) -> Option<NodePrice<'a>> {
        let (list, assumed_saving) = list_price(self.catalog, self.os, market, instance_type, zone)?;
        let covers = |(_, rule): &(f64, &Rule)| {
            rule.conditions.allow_pool(market, instance_type, zone)
                && rule.conditions.allow_traits(Some(self.catalog.class(instance_type)), self.os)
        };
        let discount = self.discounts.iter().copied().filter(covers).max_by(|a, b| a.0.total_cmp(&b.0));
        Some(NodePrice { list, assumed_saving, discount })
    }

    pub fn of_pool(&self, pool: &Pool) -> Option<NodePrice<'a>> {
        self.of_type(pool.market, &pool.instance_type, &pool.zone)
    }
}

/// What one node of a group costs for an hour, after discounts.
pub fn hourly(snapshot: &Snapshot, group: &Group, os: Os, pool: &Pool) -> Option<f64> {
    Some(Prices::of_group(snapshot, group, os).of_pool(pool)?.paid())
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
                hourly(snapshot, group, node.os.unwrap_or_default(), &pool).unwrap_or(0.0);
        }
    }
    costs
}
