//! The autoscaler's flags that let it remove more nodes.

use super::{Change, Kind};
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

pub fn changes(so_far: &Proposal, _: Request) -> Vec<Change> {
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
    let change = |flag: Flag| {
        Change::new(
            Kind::AutoscalerFlag,
            format!("Give the autoscaler {}", flag.as_typed()),
            Actions::before_evictions(so_far, |_| true).ending_with(Action::SetFlag(flag)),
        )
    };
    flags.into_iter().filter(|(_, applies)| *applies).map(|(flag, _)| change(flag)).collect()
}
