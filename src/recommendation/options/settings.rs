//! The autoscaler's flags, and the helper's own settings.

use crate::{
    model::*,
    recommendation::{
        change::{Change, Flag},
        proposal::Proposal,
    },
};
use jiff::SignedDuration;
use std::collections::BTreeSet;

/// Above the last, the autoscaler keeps removing nodes that it then has to buy again.
const THRESHOLDS: [f64; 3] = [0.65, 0.75, 0.85];
const SHORT_WAIT: SignedDuration = SignedDuration::from_mins(5);
const MOST_MERGES: usize = 3;

pub fn thresholds(proposal: &Proposal) -> Vec<Change> {
    let higher =
        THRESHOLDS.into_iter().filter(|share| *share > proposal.cluster.autoscaler.utilization_threshold);
    higher.map(|share| Change::AutoscalerFlag(Flag::Threshold(share))).collect()
}

pub fn scale_down(proposal: &Proposal) -> Vec<Change> {
    Vec::from_iter(
        (!proposal.cluster.autoscaler.removes_nodes).then_some(Change::AutoscalerFlag(Flag::ScaleDown)),
    )
}

/// One list for each flag that could make a difference here.
pub fn other_flags(proposal: &Proposal) -> Vec<Vec<Change>> {
    let autoscaler = &proposal.cluster.autoscaler;
    let pods = || proposal.cluster.pods.iter().filter(|alike| !alike.spec.is_daemon);
    let flags = [
        (
            Flag::EvictLocalStorage,
            autoscaler.skips_local_storage && pods().any(|alike| alike.spec.has_local_storage),
        ),
        (
            Flag::EvictSystemPods,
            autoscaler.skips_system_pods && pods().any(|alike| alike.namespace == "kube-system"),
        ),
        (Flag::IgnoreDaemonSets, !autoscaler.ignores_daemonsets),
        (Flag::Waits(SHORT_WAIT), autoscaler.unneeded_time.min(autoscaler.delay_after_add) > SHORT_WAIT),
    ];
    flags
        .into_iter()
        .filter(|(_, matters)| *matters)
        .map(|(flag, _)| vec![Change::AutoscalerFlag(flag)])
        .collect()
}

pub fn helper(proposal: &Proposal) -> Vec<Change> {
    Vec::from_iter(proposal.helper.is_none().then_some(Change::RunHelper))
}

/// Each two neighbouring tiers as one, and no tiers at all.
pub fn tiers(proposal: &Proposal) -> Vec<Change> {
    let Some(reading) = proposal.table.as_ref().map(|table| table.reading()) else { return Vec::new() };
    let in_use = BTreeSet::from_iter(
        proposal.snapshot.groups.iter().filter_map(|group| reading.priority(&group.name)),
    );
    let pairs = in_use.iter().rev().zip(in_use.iter().rev().skip(1)).take(MOST_MERGES);
    pairs
        .map(|(upper, lower)| Change::MergeTiers { lower: *lower, upper: *upper })
        .chain([Change::DropTiers])
        .collect()
}

pub fn consolidation(proposal: &Proposal) -> Option<Change> {
    let is_on = proposal.helper.as_ref().is_some_and(|moves| moves.consolidates);
    (!is_on || proposal.missing_rule(MoveReason::Consolidation).is_some()).then_some(Change::Consolidate)
}

/// Consolidation also takes pods from on-demand to spot, so this is only for where that is off.
pub fn return_to_spot(proposal: &Proposal) -> Option<Change> {
    let can_shrink =
        |group: &Group| group.usual_market() == Market::OnDemand && group.desired > group.min_size;
    (!proposal.moves_nodes() && !proposal.nodes_of(can_shrink).is_empty()).then_some(Change::ReturnToSpot)
}
