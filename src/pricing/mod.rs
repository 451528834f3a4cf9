//! What a node costs: its list price, and the user's `discount` rules and commitments. Every dollar shown comes from here.

pub mod allocation;
mod bill;
mod group_prices;
pub mod list_price;
mod moment;
mod unstated;

pub use bill::{Bill, Coverage};
pub use group_prices::GroupPrices;
pub use moment::{HourlyBill, UsualCost};
pub use unstated::{CommitmentNotice, Unstated};

use bill::CoveredBy;

use crate::{
    inputs::{
        hints::{Commitment, Conditions, Effect, Rule},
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
    commitments: &'a [Commitment],
}

/// What one instance costs for an hour.
#[derive(Clone, Copy)]
pub struct NodePrice<'a> {
    pub list: f64,
    /// Where AWS gave no price: the spot saving, in percent, by which it was derived from the other market.
    pub assumed_saving: Option<i32>,
    /// The largest that covers it. Discounts do not add up.
    pub discount: Option<(f64, &'a Rule)>,
    pub covered_by: CoveredBy,
    /// Set where a commitment covers it, since a plan's rates differ by type.
    pub product: Option<(Os, &'a InstanceType)>,
}

impl NodePrice<'_> {
    /// Where no commitment pays for it. `Bill` knows whether one does.
    pub fn paid(self) -> f64 {
        self.list * (1.0 - self.discount.map_or(0.0, |(off, _)| off))
    }
}

impl<'a> Prices<'a> {
    pub fn of_group(snapshot: &'a Snapshot, group: &Group, os: Os) -> Self {
        Self::under(snapshot.hints.matches(group).rules(), snapshot, os)
    }

    /// Rules also reach a node that is in no group.
    pub fn of_node(snapshot: &'a Snapshot, group: Option<&Group>, pool: &Pool, os: Os) -> Self {
        if let Some(group) = group {
            return Self::of_group(snapshot, group, os);
        }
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
        Self {
            catalog: &snapshot.catalog,
            os,
            discounts: rules.filter_map(discount).collect(),
            commitments: &snapshot.hints.commitments,
        }
    }

    pub fn of_type(
        &self,
        market: Market,
        instance_type: &InstanceType,
        zone: &Zone,
    ) -> Option<NodePrice<'a>> {
        let (list, assumed_saving) = list_price(self.catalog, self.os, market, instance_type, zone)?;
        let covers = |conditions: &Conditions| {
            conditions.allow_pool(market, instance_type, zone)
                && conditions.allow_traits(Some(self.catalog.class(instance_type)), self.os)
        };
        let discounts = self.discounts.iter().copied().filter(|(_, rule)| covers(&rule.conditions));
        let discount = discounts.max_by(|a, b| a.0.total_cmp(&b.0));
        let covering =
            self.commitments.iter().filter(|one| market == Market::OnDemand && covers(&one.conditions));
        let covered_by = CoveredBy::all(covering);
        let product =
            || Some((self.os, self.catalog.on_demand_prices.get(&self.os)?.get_key_value(instance_type)?.0));
        let product = (covered_by != CoveredBy::default()).then(product).flatten();
        Some(NodePrice { list, assumed_saving, discount, covered_by, product })
    }

    /// Only a price that AWS gave, as a bill that is reported must have.
    pub fn quoted(&self, pool: &Pool) -> Option<NodePrice<'a>> {
        self.of_pool(pool).filter(|price| price.assumed_saving.is_none())
    }

    pub fn of_pool(&self, pool: &Pool) -> Option<NodePrice<'a>> {
        self.of_type(pool.market, &pool.instance_type, &pool.zone)
    }
}

/// What one node of a group costs for an hour, after discounts, where no commitment pays for it.
pub fn hourly(snapshot: &Snapshot, group: &Group, os: Os, pool: &Pool) -> Option<f64> {
    Some(Prices::of_group(snapshot, group, os).of_pool(pool)?.paid())
}

/// An hour's cost of the nodes of ranked groups, with their shares of commitments. A node without a price is left out.
pub fn by_group_and_market<'a, 'n>(
    nodes: impl Iterator<Item = &'n Node>,
    snapshot: &'a Snapshot,
) -> BTreeMap<(&'a GroupName, Market), f64> {
    let mut nodes: Vec<_> = nodes.collect();
    // Where markets have to be guessed, each call should guess the same.
    nodes.sort_unstable_by_key(|node| &node.instance);
    let membership = Membership::new(&snapshot.groups).knowing(nodes.iter().copied());
    let (mut costs, coverage) = (BTreeMap::new(), Bill::of_cluster(snapshot).coverage());
    for (node, (market, _)) in nodes.iter().zip(membership.markets_of(&nodes)) {
        if let Some((group, pool)) = membership.group_of(node).zip(node.pool(market)) {
            let price = Prices::of_group(snapshot, group, node.os.unwrap_or_default()).of_pool(&pool);
            *costs.entry((&group.name, pool.market)).or_default() +=
                price.map_or(0.0, |price| coverage.cost_of(price));
        }
    }
    costs
}
