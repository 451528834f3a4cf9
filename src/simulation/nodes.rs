//! The instances of a run: those that it starts with, and those that groups launch.

use super::{Seconds, setup::Setup};
use crate::{
    inputs::snapshot::Snapshot,
    journal::estimate::Alternative,
    model::*,
    pricing::{NodePrice, Prices},
};
use std::collections::BTreeMap;

/// From the request to a node that takes pods. An assumption: EKS nodes take about this long.
pub const BOOT_TIME: Seconds = 60;

pub struct Machine {
    /// By its index in the snapshot.
    pub group: Option<usize>,
    pub pool: Pool,
    pub os: Os,
    /// `None` for one that ran at the start.
    pub launched_at: Option<Seconds>,
    /// By the helper's own estimate.
    pub instead: Option<Alternative>,
}

/// The group, pool and operating system that several machines share.
pub type Alike<'m> = (Option<usize>, &'m Pool, Os);

impl Machine {
    pub fn alike(&self) -> Alike<'_> {
        (self.group, &self.pool, self.os)
    }

    pub fn has_joined(&self, now: Seconds) -> bool {
        self.launched_at.is_none_or(|at| at + BOOT_TIME <= now)
    }
}

pub fn prices<'s>((group, pool, os): Alike, snapshot: &'s Snapshot) -> Prices<'s> {
    Prices::of_node(snapshot, group.and_then(|index| snapshot.groups.get(index)), pool, os)
}

pub fn price<'s>(alike @ (_, pool, _): Alike, snapshot: &'s Snapshot) -> Option<NodePrice<'s>> {
    prices(alike, snapshot).of_pool(pool)
}

pub fn count_alike<'m>(machines: impl Iterator<Item = &'m Machine>) -> BTreeMap<Alike<'m>, u32> {
    let mut counts = BTreeMap::new();
    machines.for_each(|machine| *counts.entry(machine.alike()).or_default() += 1);
    counts
}

/// As a snapshot has them.
pub fn node_counts(alike: &BTreeMap<Alike, u32>, groups: &[Group]) -> Vec<NodeCount> {
    let counted = |((group, pool, os), count): (&Alike, &u32)| NodeCount {
        os: Some(*os).filter(|os| *os != Os::Linux),
        group: group.and_then(|index| groups.get(index)).map(|group| group.name.clone()),
        market: Some(pool.market),
        instance_type: Some(pool.instance_type.clone()),
        zone: Some(pool.zone.clone()),
        count: *count,
    };
    alike.iter().map(counted).collect()
}

/// The nodes that a run starts with. As in `report`, one whose market nothing tells is taken to be on-demand.
pub fn at_the_start(setup: &Setup) -> Vec<(NodeName, Node, Machine)> {
    let (names, nodes): (Vec<_>, Vec<_>) = setup.cluster.iter().flat_map(|cluster| &cluster.nodes).unzip();
    let groups = &setup.snapshot.groups;
    let membership = Membership::new(groups).knowing(nodes.iter().copied());
    let indices = BTreeMap::from_iter(groups.iter().map(|group| &group.name).zip(0..));
    let machine = |((name, node), (market, _)): ((&NodeName, &&Node), (Option<Market>, bool))| {
        let pool = Pool {
            market: market.unwrap_or(Market::OnDemand),
            instance_type: node.instance_type.clone().unwrap_or_default(),
            zone: node.zone.clone().unwrap_or_default(),
        };
        let group = membership.group_of(node).and_then(|group| indices.get(&group.name).copied());
        let is_reserved = membership.group_of(node).is_some_and(|group| {
            let could_hold_it = |one: &Reservation| one.could_hold(node, group, node.os.unwrap_or_default());
            pool.market == Market::OnDemand && setup.snapshot.reservations.iter().any(could_hold_it)
        });
        // A reservation is paid for with or without its node, so no run may count on that node going.
        let is_scale_down_disabled = node.is_scale_down_disabled || is_reserved;
        let shown = Node { instance: Some((**name).into()), is_scale_down_disabled, ..(*node).clone() };
        (
            name.clone(),
            shown,
            Machine { group, pool, os: node.os.unwrap_or_default(), launched_at: None, instead: None },
        )
    };
    names.into_iter().zip(&nodes).zip(membership.markets_of(&nodes)).map(machine).collect()
}
