//! How scaling has gone lately.

use super::{Options, facts::Facts};
use crate::{
    aws::{Activity, Ending, Outcome},
    model::shifted,
};
use jiff::Timestamp;
use serde::Serialize;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

#[derive(Serialize)]
pub struct Health {
    pub since: Timestamp,
    pub launched: Option<usize>,
    pub failed_launches: Option<usize>,
    /// The interrupted ones included.
    pub terminated: Option<usize>,
    pub interrupted: Option<usize>,
    /// The longest wait first.
    pub pending_pods: Vec<PendingPod>,
    pub restarts: Vec<Restarts>,
}

#[derive(Serialize)]
pub struct PendingPod {
    pub name: String,
    pub waited_seconds: i64,
    /// A pod that has a node is waiting for an image or a volume, not for capacity.
    pub has_node: bool,
}

#[derive(Default, Serialize)]
pub struct Restarts {
    pub workload: String,
    /// Over its pods' whole lives: Kubernetes keeps only a count and the last time.
    pub restarts: u64,
    pub pods_restarted_since: usize,
}

pub fn health(facts: &Facts, options: &Options) -> Health {
    let now = facts.situation.decision.snapshot.now;
    let since = shifted(now, -options.since);
    let count_of = |is: &dyn Fn(&Activity) -> bool| {
        facts.activities.as_ref().map(|all| all.iter().filter(|activity| is(activity)).count())
    };
    let count = |is: fn(&Outcome) -> bool| count_of(&|activity| is(&activity.outcome));
    let unannounced: BTreeSet<_> = facts
        .situation
        .decision
        .snapshot
        .groups
        .iter()
        .filter(|group| group.loses_spot_unannounced())
        .map(|group| &group.name)
        .collect();
    let mut pending_pods = Vec::new();
    let mut restarts: BTreeMap<_, Restarts> = BTreeMap::new();
    for pod in facts.pods.iter().flatten() {
        pending_pods.extend(pod.pending_since.map(|created| PendingPod {
            name: format!("{}/{}", pod.workload.namespace, pod.name),
            waited_seconds: now.duration_since(created).as_secs().max(0),
            has_node: pod.node.is_some(),
        }));
        if pod.restarts > 0 {
            let entry = restarts
                .entry(&pod.workload)
                .or_insert_with(|| Restarts { workload: pod.workload.to_string(), ..Restarts::default() });
            entry.restarts += pod.restarts;
            entry.pods_restarted_since += usize::from(pod.last_restart >= Some(since));
        }
    }
    let mut restarts: Vec<_> = restarts.into_values().collect();
    restarts.sort_by_key(|entry| Reverse(entry.restarts));
    pending_pods.sort_by_key(|pod| Reverse(pod.waited_seconds));
    Health {
        since,
        launched: count(|outcome| *outcome == Outcome::Launched),
        failed_launches: count(|outcome| matches!(outcome, Outcome::Failed { .. })),
        terminated: count(|outcome| matches!(outcome, Outcome::Terminated(_))),
        interrupted: count_of(&|activity| match activity.outcome {
            Outcome::Terminated(Ending::Vanished) => unannounced.contains(&activity.event.group),
            _ => activity.outcome == Outcome::Terminated(Ending::Interrupted),
        }),
        pending_pods,
        restarts,
    }
}
