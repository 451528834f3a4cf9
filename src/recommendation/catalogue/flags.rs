//! The autoscaler's flags that let it remove more nodes.

use super::{Change, Kind, minimum_sizes};
use crate::recommendation::{
    Request,
    action::{Action, Flag},
    prerequisites::Actions,
    proposal::Proposal,
};
use jiff::SignedDuration;

/// Above this, the autoscaler keeps removing nodes that it then has to buy again.
const THRESHOLD: f64 = 0.85;
const SHORT_WAIT: SignedDuration = SignedDuration::from_mins(5);

pub fn changes(so_far: &Proposal, request: Request) -> Vec<Change> {
    let autoscaler = &so_far.cluster.autoscaler;
    let pods = || so_far.cluster.pods.iter().filter(|alike| !alike.spec.is_daemon);
    let flags = [
        (Flag::ScaleDown, !autoscaler.removes_nodes),
        (
            Flag::EvictLocalStorage,
            autoscaler.skips_local_storage && pods().any(|alike| alike.spec.has_local_storage),
        ),
        (
            Flag::EvictSystemPods,
            autoscaler.skips_system_pods && pods().any(|alike| alike.namespace == "kube-system"),
        ),
        (Flag::Threshold(THRESHOLD), autoscaler.utilization_threshold < THRESHOLD),
        // It raises the threshold by another way, so the two would add up to too much.
        (
            Flag::IgnoreDaemonSets,
            !autoscaler.ignores_daemonsets && autoscaler.utilization_threshold < THRESHOLD,
        ),
        (Flag::Waits(SHORT_WAIT), autoscaler.unneeded_time.min(autoscaler.delay_after_add) > SHORT_WAIT),
    ];
    // A group that stands at its minimum size gains nothing from a flag alone, nor from a lower minimum without the flag.
    let mut lowering =
        Vec::from_iter(minimum_sizes::changes(so_far, request).into_iter().flat_map(|one| one.actions));
    lowering.retain(|action| {
        matches!(action, Action::Resize { group, .. } if so_far.group(group).is_some_and(|one| one.desired <= one.min_size))
    });
    let change = |flag: Flag, first: &[Action]| {
        let mut actions = Actions::before_evictions(so_far, |_| true);
        first.iter().for_each(|action| actions.push(action.clone()));
        let and =
            if first.is_empty() { "" } else { ", after lowering the minimum size that holds the nodes" };
        let summary = format!("Give the autoscaler {}{and}", flag.as_typed());
        Change::new(Kind::AutoscalerFlag, summary, actions.ending_with(Action::SetFlag(flag)))
    };
    let both_ways = |flag: Flag| {
        let frees_nodes = !matches!(flag, Flag::Waits(_) | Flag::IgnoreDaemonSets);
        [change(flag.clone(), &[])]
            .into_iter()
            .chain((frees_nodes && !lowering.is_empty()).then(|| change(flag, &lowering)))
    };
    flags.into_iter().filter(|(_, applies)| *applies).flat_map(|(flag, _)| both_ways(flag)).collect()
}
