//! `report`: what the cluster costs, what is wasted, and what to change.
//!
//! Nothing here is used by the controller. `collect` does the I/O; the rest is pure.
//! The JSON form of `Report` is public: fields may be added, and none may change.

mod advice;
mod allocation;
pub mod collect;
mod csv;
mod devices;
mod facts;
mod health;
mod nodes;
mod right_sizing;
mod tables;
mod view;
pub mod vpas;

use crate::{
    model::{
        CommitmentUse, HOURS_PER_MONTH, Market, Region, ShortNames,
        numbers::{ratio, sum},
    },
    moves::{NodeOutlook, Outlook},
    pricing::{Bill, CommitmentNotice, UsualCost},
};
use facts::Facts;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Options {
    pub by_label: Option<String>,
    pub since: jiff::SignedDuration,
    pub high_utilization: f64,
    pub low_utilization: f64,
}

#[derive(Serialize)]
pub struct Report {
    version: u32,
    time: jiff::Timestamp,
    region: Region,
    /// The parts that could not be read, and why.
    pub missing: BTreeMap<String, String>,
    /// `None` if the nodes could not be listed.
    totals: Option<Totals>,
    nodes: Vec<nodes::NodeRow>,
    groups: Vec<nodes::GroupRow>,
    zones: Vec<nodes::Named>,
    markets: Vec<nodes::Named>,
    commitments: Vec<CommitmentUse>,
    commitment_notice: Option<CommitmentNotice>,
    hint_problems: Vec<crate::inputs::hints::Problem>,
    usual_costs: Vec<UsualCost>,
    #[serde(flatten)]
    allocation: allocation::Allocation,
    health: health::Health,
    right_sizing: Vec<right_sizing::Recommendation>,
    /// The list of `recommend`, where it was worked out.
    pub changes: Option<Vec<crate::recommendation::Line>>,
    advice: Vec<advice::Advice>,
    drain: Vec<NodeOutlook>,
    return_to_spot: Outlook,
    #[serde(skip)]
    names: ShortNames,
}

#[derive(Serialize)]
struct Totals {
    #[serde(flatten)]
    all: nodes::Sum,
    hourly_saving: f64,
    spot_share: Option<f64>,
    spot_cost_share: Option<f64>,
    hourly_allocated_cost: Option<f64>,
    hourly_idle_cost: Option<f64>,
    hourly_slack_cost: Option<f64>,
    hourly_discounted_idle_cost: Option<f64>,
}

impl Report {
    pub fn new(facts: &Facts, options: &Options) -> Self {
        let snapshot = &facts.situation.decision.snapshot;
        let coverage = Bill::of_cluster(snapshot).coverage();
        let mut nodes = nodes::rows(facts, &coverage);
        let placed = allocation::place(facts, &nodes);
        let allocation = allocation::allocate(&placed, options);
        let right_sizing = right_sizing::recommendations(facts, &placed);
        let total = |cost: fn(&allocation::Placed) -> Option<f64>| sum(placed.iter().filter_map(cost));
        let allocated = facts.pods.as_ref().map(|_| total(|pod| pod.cost(pod.pod.request)));
        let slack = allocated.and(facts.pod_usage.as_ref()).map(|_| total(|pod| pod.slack_cost()));
        let mut all = nodes::Sum::of(nodes.iter());
        all.hourly_discounted_cost += coverage.hourly_unused();
        all.monthly_discounted_cost += coverage.hourly_unused() * HOURS_PER_MONTH;
        let spot = nodes::Sum::of(nodes.iter().filter(|node| node.market == Some(Market::Spot)));
        let totals = facts.nodes.as_ref().map(|_| Totals {
            hourly_saving: all.hourly_on_demand_cost - all.hourly_cost,
            spot_share: ratio(spot.nodes as f64, all.nodes as f64),
            spot_cost_share: ratio(spot.hourly_cost, all.hourly_cost),
            hourly_allocated_cost: allocated,
            hourly_idle_cost: allocated.map(|_| sum(nodes.iter().filter_map(|node| node.hourly_idle_cost))),
            hourly_slack_cost: slack,
            hourly_discounted_idle_cost: allocated.map(|_| {
                (all.hourly_discounted_cost
                    - sum(allocation.namespaces.iter().map(|share| share.hourly_discounted_cost)))
                .max(0.0)
            }),
            all,
        });
        let (advice, drain) = advice::advice(&facts.situation);
        nodes.sort_by(|a, b| {
            dearest_first(a.hourly_cost, b.hourly_cost).then_with(|| natord::compare(&a.name, &b.name))
        });
        Self {
            version: 1,
            time: snapshot.now,
            region: snapshot.region.clone(),
            missing: facts.missing.clone(),
            totals,
            groups: nodes::by_group(&nodes, facts, options),
            zones: nodes::by(&nodes, |node| node.zone.as_ref().map(ToString::to_string)),
            markets: nodes::by(&nodes, |node| node.market.map(|market| market.to_string())),
            commitments: if facts.nodes.is_some() { coverage.commitments } else { Vec::new() },
            commitment_notice: CommitmentNotice::of(snapshot),
            hint_problems: snapshot.hint_problems(),
            usual_costs: UsualCost::of_all(snapshot),
            allocation,
            health: health::health(facts, options),
            right_sizing,
            names: ShortNames::new(&snapshot.groups),
            changes: None,
            advice,
            drain,
            return_to_spot: facts.situation.outlook_with_previews(),
            nodes,
        }
    }
}

/// What has no price comes first, so that a cut list never hides it.
fn dearest_first(a: Option<f64>, b: Option<f64>) -> std::cmp::Ordering {
    b.unwrap_or(f64::INFINITY).total_cmp(&a.unwrap_or(f64::INFINITY))
}
