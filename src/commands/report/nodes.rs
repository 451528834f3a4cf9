//! Cost and utilisation of each node, and their sums by group, zone and market.

use super::{
    HOURS_PER_MONTH, Options, dearest_first,
    facts::{Facts, NodeFacts},
};
use crate::{
    model::{
        Group, GroupName, InstanceType, Market, Membership, Pool, Resources, Zone,
        numbers::{ratio, sum},
    },
    pricing::{Coverage, Prices},
};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

/// On a node with accelerators, the share of its price that they are taken to make up.
const ACCELERATOR_SHARE: f64 = 0.7;
pub const NO_NAME: &str = "(none)";

#[derive(Serialize)]
pub struct NodeRow {
    pub name: String,
    pub group: Option<GroupName>,
    pub instance_type: Option<InstanceType>,
    pub zone: Option<Zone>,
    pub market: Option<Market>,
    pub hourly_cost: Option<f64>,
    pub monthly_cost: Option<f64>,
    /// After `discount` rules, and with its share of commitments. All other costs are at list prices.
    pub hourly_discounted_cost: Option<f64>,
    pub monthly_discounted_cost: Option<f64>,
    pub hourly_on_demand_cost: Option<f64>,
    pub hourly_idle_cost: Option<f64>,
    /// Why it has no price, or what was assumed to give it one.
    pub note: Option<&'static str>,
    pub allocatable: Resources,
    pub requested: Option<Resources>,
    pub used: Option<Resources>,
    /// The largest requested share of any resource, as the autoscaler measures it.
    pub utilization: Option<f64>,
}

impl NodeRow {
    /// The part of the node's hourly price that `resources` stand for.
    pub fn cost_of(&self, resources: Resources) -> Option<f64> {
        // Requests can pass what is allocatable; the parts must still add up to the price.
        let whole = self.allocatable.with(self.requested.unwrap_or_default(), f64::max);
        let ordinary = ratio(resources.units(), whole.units()).unwrap_or(0.0);
        let accelerated = ratio(resources.accelerators, whole.accelerators);
        Some(
            self.hourly_cost?
                * accelerated.map_or(ordinary, |share| {
                    share * ACCELERATOR_SHARE + ordinary * (1.0 - ACCELERATOR_SHARE)
                }),
        )
    }
}

pub fn rows(facts: &Facts, coverage: &Coverage) -> Vec<NodeRow> {
    let mut requested: HashMap<&str, Resources> = HashMap::new();
    for (pod, node) in facts.pods.iter().flatten().filter_map(|pod| Some((pod, pod.node.as_deref()?))) {
        *requested.entry(node).or_default() += pod.request;
    }
    let membership = Membership::new(&facts.situation.decision.snapshot.groups)
        .knowing(facts.nodes.iter().flatten().map(|node| &*node.node));
    let nodes = facts.nodes.as_deref().unwrap_or_default();
    let markets = membership.markets_of(&nodes.iter().map(|node| &*node.node).collect::<Vec<_>>());
    let row = |(node, market): (&NodeFacts, _)| {
        let requested = facts.pods.as_ref().map(|_| requested.get(&*node.name).copied().unwrap_or_default());
        row(node, membership.group_of(&node.node), market, requested, facts, coverage)
    };
    nodes.iter().zip(markets).map(row).collect()
}

fn row(
    node: &NodeFacts,
    group: Option<&Group>,
    (known_market, is_guess): (Option<Market>, bool),
    requested: Option<Resources>,
    facts: &Facts,
    coverage: &Coverage,
) -> NodeRow {
    let (instance_type, zone) = (node.node.instance_type.as_ref(), node.node.zone.as_ref());
    let market = known_market.or(instance_type.map(|_| Market::OnDemand));
    let snapshot = &facts.situation.decision.snapshot;
    // An on-demand price does not need the node's zone. A report shows only prices that AWS gave.
    let price_in = |market: Market| {
        let pool =
            Pool { market, instance_type: instance_type?.clone(), zone: zone.cloned().unwrap_or_default() };
        Prices::of_node(snapshot, group, &pool, node.os).quoted(&pool)
    };
    let (price, on_demand) = (market.and_then(price_in), price_in(Market::OnDemand).map(|price| price.list));
    let (hourly_cost, paid) = price.map(|price| (price.list, coverage.cost_of(price))).unzip();
    let note = match (instance_type, hourly_cost) {
        (None, _) => Some("unpriced: it is not an EC2 instance of a known type"),
        (_, None) => Some("unpriced: AWS gave no price for its pool"),
        _ if known_market.is_none() => Some("no label or group gives its market, so it is priced on demand"),
        _ if is_guess => {
            Some("no label gives its market, so that is a guess from its group's on-demand share")
        }
        _ if on_demand.is_none() => Some("it has no on-demand price, so it counts as saving nothing"),
        _ => None,
    };
    let shares = requested
        .filter(|_| node.allocatable.units() > 0.0)
        .map(|requested| requested.with(node.allocatable, |part, whole| ratio(part, whole).unwrap_or(0.0)));
    let mut row = NodeRow {
        hourly_discounted_cost: paid,
        monthly_discounted_cost: paid.map(|cost| cost * HOURS_PER_MONTH),
        name: node.name.clone(),
        group: group.map(|group| group.name.clone()),
        instance_type: instance_type.cloned(),
        zone: zone.cloned(),
        market,
        hourly_cost,
        monthly_cost: hourly_cost.map(|cost| cost * HOURS_PER_MONTH),
        hourly_on_demand_cost: hourly_cost.map(|cost| on_demand.unwrap_or(cost)),
        hourly_idle_cost: None,
        note,
        allocatable: node.allocatable,
        requested,
        used: facts.node_usage.as_ref().and_then(|usage| usage.get(&node.name)).copied(),
        utilization: shares.map(|shares| shares.millicpu.max(shares.memory_bytes).max(shares.accelerators)),
    };
    row.hourly_idle_cost =
        requested.and_then(|requested| Some((hourly_cost? - row.cost_of(requested)?).max(0.0)));
    row
}

/// Costs are those of the priced nodes; `unpriced_nodes` says how many they leave out.
#[derive(Serialize)]
pub struct Sum {
    pub nodes: usize,
    pub unpriced_nodes: usize,
    pub hourly_cost: f64,
    pub monthly_cost: f64,
    pub hourly_discounted_cost: f64,
    pub monthly_discounted_cost: f64,
    pub hourly_on_demand_cost: f64,
    pub cpu_requested: Option<f64>,
    pub memory_requested: Option<f64>,
    pub cpu_used: Option<f64>,
    pub memory_used: Option<f64>,
    pub average_utilization: Option<f64>,
    pub minimum_utilization: Option<f64>,
}

impl Sum {
    pub fn of<'a>(nodes: impl Iterator<Item = &'a NodeRow>) -> Self {
        let nodes: Vec<_> = nodes.collect();
        let total = |of: fn(&NodeRow) -> Option<f64>| sum(nodes.iter().filter_map(|node| of(node)));
        let shares = |of: fn(&NodeRow) -> Option<Resources>| {
            let known = || nodes.iter().filter_map(|node| Some((of(node)?, node.allocatable)));
            let (part, whole): (Resources, Resources) =
                (known().map(|pair| pair.0).sum(), known().map(|pair| pair.1).sum());
            (ratio(part.millicpu, whole.millicpu), ratio(part.memory_bytes, whole.memory_bytes))
        };
        let ((cpu_requested, memory_requested), (cpu_used, memory_used)) =
            (shares(|node| node.requested), shares(|node| node.used));
        Self {
            nodes: nodes.len(),
            unpriced_nodes: nodes.iter().filter(|node| node.hourly_cost.is_none()).count(),
            hourly_cost: total(|node| node.hourly_cost),
            monthly_cost: total(|node| node.monthly_cost),
            hourly_discounted_cost: total(|node| node.hourly_discounted_cost),
            monthly_discounted_cost: total(|node| node.monthly_discounted_cost),
            hourly_on_demand_cost: total(|node| node.hourly_on_demand_cost),
            cpu_requested,
            memory_requested,
            cpu_used,
            memory_used,
            average_utilization: ratio(
                total(|node| node.utilization),
                total(|node| node.utilization.map(|_| 1.0)),
            ),
            minimum_utilization: nodes.iter().filter_map(|node| node.utilization).reduce(f64::min),
        }
    }
}

#[derive(Serialize)]
pub struct Named {
    pub name: String,
    #[serde(flatten)]
    pub sum: Sum,
}

/// Dearest first.
pub fn by(nodes: &[NodeRow], key: impl Fn(&NodeRow) -> Option<String>) -> Vec<Named> {
    let mut parts: BTreeMap<String, Vec<&NodeRow>> = BTreeMap::new();
    for node in nodes {
        parts.entry(key(node).unwrap_or_else(|| NO_NAME.to_owned())).or_default().push(node);
    }
    let mut sums: Vec<_> =
        parts.into_iter().map(|(name, nodes)| Named { name, sum: Sum::of(nodes.into_iter()) }).collect();
    sums.sort_by(|a, b| {
        dearest_first(Some(a.sum.hourly_cost), Some(b.sum.hourly_cost))
            .then_with(|| natord::compare(&a.name, &b.name))
    });
    sums
}

#[derive(Serialize)]
pub struct GroupRow {
    #[serde(flatten)]
    pub named: Named,
    pub priority: Option<i64>,
    pub flags: Vec<&'static str>,
}

pub fn by_group(nodes: &[NodeRow], facts: &Facts, options: &Options) -> Vec<GroupRow> {
    let groups: HashMap<_, _> =
        facts.situation.decision.snapshot.groups.iter().map(|group| (&*group.name, group)).collect();
    let priorities: HashMap<_, _> =
        facts.situation.decision.ranking.groups.iter().map(|group| (&*group.name, group.priority)).collect();
    let row = |named: Named| {
        let average = named.sum.average_utilization;
        let flags = [
            ("high-utilization", average.is_some_and(|average| average > options.high_utilization)),
            ("low-utilization", average.is_some_and(|average| average < options.low_utilization)),
            ("at-max-size", groups.get(&*named.name).is_some_and(|group| group.desired >= group.max_size)),
        ];
        let flags = flags.into_iter().filter_map(|(flag, is_set)| is_set.then_some(flag)).collect();
        GroupRow { priority: priorities.get(&*named.name).copied(), flags, named }
    };
    by(nodes, |node| node.group.as_ref().map(ToString::to_string)).into_iter().map(row).collect()
}
