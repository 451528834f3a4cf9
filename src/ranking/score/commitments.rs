//! On-demand goes before spot while a Savings Plan or Reserved Instances would pay for it.

use super::{Workloads, above_spot, candidate::Candidate};
use crate::{
    model::{DemandBasis, InstanceType, Market, Reason, Settings},
    pricing::{Bill, NodePrice, list_price::USUAL_SAVING_PERCENT},
};

/// With this much of a scale-up paid for, the rest costs what spot usually would. No move takes a node that is
/// covered at all, so a node at the edge is never bought and removed by turns.
const LEAST_COVERED: f64 = USUAL_SAVING_PERCENT as f64 / 100.0;

/// `classic` has no `workloads`, and counts one node.
pub fn score(
    candidates: &mut [Candidate],
    bill: &Bill,
    mut workloads: Option<&mut Workloads>,
    settings: &Settings,
) {
    if !bill.has_commitments() {
        return;
    }
    let mut bill = bill.clone();
    for candidate in candidates.iter() {
        purchases(candidate).for_each(|(price, share, _)| bill.add(price, share * launching(candidate)));
    }
    let reason = |candidate: &Candidate| {
        // Most groups are spot, and their pods need not be looked at.
        purchases(candidate).next()?;
        let workload = workloads.as_mut().map(|workloads| workloads.of(&candidate.template));
        let waiting = workload.filter(|workload| workload.pods.basis == DemandBasis::Waiting);
        let (mut nodes, mut covered) = (0.0, 0.0);
        for (price, share, instance_type) in purchases(candidate) {
            let room = candidate.template.room(instance_type);
            let packing =
                waiting.as_ref().zip(room).and_then(|(pods, room)| pods.packed(&candidate.template, room));
            // Pods go on waiting while the nodes that were bought for them start.
            let needed =
                (packing.map_or(1.0, |packing| packing.nodes).ceil() - launching(candidate)).max(1.0);
            nodes += share * needed;
            covered += share * bill.room_for(price, needed);
        }
        let covered = (100.0 * covered).round() / 100.0;
        (covered >= LEAST_COVERED).then(|| Reason::Commitment { nodes: nodes.round() as u32, covered })
    };
    let reasons = candidates.iter().map(reason).collect();
    above_spot::lift(candidates, reasons, |candidate| candidate.template.has_accelerators(), settings);
}

/// What AWS may launch for a group that buys only on-demand, each with its chance.
fn purchases<'c>(candidate: &'c Candidate) -> impl Iterator<Item = (NodePrice<'c>, f64, &'c InstanceType)> {
    let is_on_demand = candidate.markets.iter().all(|bought| bought.market == Market::OnDemand);
    let pools = candidate.markets.iter().filter(move |_| is_on_demand).flat_map(|bought| &bought.pools);
    pools.filter_map(|pool| {
        Some((
            candidate.prices.of_type(Market::OnDemand, pool.instance_type, pool.zone)?,
            pool.share,
            pool.instance_type,
        ))
    })
}

/// The instances that were asked for and are no nodes yet. Where size is counted in weights, that is not known.
fn launching(Candidate { group, ranked, .. }: &Candidate) -> f64 {
    if group.counts_instances() { (f64::from(group.desired) - ranked.nodes as f64).max(0.0) } else { 0.0 }
}
