//! Whether a workload has all its pods, and whether it has made up for one that was evicted.

use crate::model::{
    ClusterState, NodeName, Pod, PodUid, Replicas, SafeToEvict, Workload, shifted, text::counted,
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use std::{fmt, sync::Arc};

/// The API server works on a request for up to this long, even if its sender has died.
const IN_FLIGHT: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Readiness {
    /// A pod that is out of its ReplicaSet serves too, so it counts here. It counts in no other number.
    pub ready: u32,
    /// Its desired replicas or, if it has more pods than that or the number is unknown, its pods.
    pub wanted: u32,
    pub terminating: u32,
    pub is_rolling_out: bool,
}

impl Readiness {
    pub fn of(workload: &Workload, cluster: &ClusterState) -> Self {
        let count = |holds: fn(&Pod) -> bool| {
            cluster.pods.of(workload).iter().filter(|pod| holds(pod)).count() as u32
        };
        let mut revisions =
            cluster.pods.of(workload).iter().filter_map(|pod| Some(pod.spec.controller.as_ref()?.id));
        let Replicas { desired, has_outdated_pods, .. } =
            cluster.replicas.get(workload).copied().unwrap_or_default();
        Self {
            ready: count(|pod| pod.ready_since().is_some()),
            wanted: count(Pod::is_active_replica).max(desired),
            terminating: count(|pod| pod.is_terminating() && pod.isolation.is_none()),
            is_rolling_out: has_outdated_pods
                || revisions.next().is_some_and(|first| revisions.any(|other| other != first)),
        }
    }

    pub fn is_whole(self) -> bool {
        self.ready >= self.wanted && self.terminating == 0
    }
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { ready, wanted, terminating: 1.., .. } if ready >= wanted => {
                write!(f, "has {} still terminating", counted(self.terminating as usize, "pod"))
            }
            Self { ready, wanted, .. } => write!(f, "has {ready} of {wanted} pods Ready"),
        }
    }
}

/// The eviction of a pod that has no replacement yet. It is stored first, so that no crash can lose it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Eviction {
    pub workload: Arc<Workload>,
    pub pod: PodUid,
    pub at: Timestamp,
    pub ready_before: u32,
    pub grace: SignedDuration,
    pub steady_for: SignedDuration,
}

/// How long a pod like this must have been Ready before it counts as serving: a minute by default, since one that
/// crashes just after it starts is Ready for a moment. Without a probe it is Ready from its start, so three.
pub fn steady_for(pod: &Pod, cluster: &ClusterState, timeout: SignedDuration) -> SignedDuration {
    let replicas = pod.workload().and_then(|workload| cluster.replicas.get(&**workload));
    let usual = (timeout / 10).saturating_mul(if pod.spec.lacks_readiness_probe { 3 } else { 1 });
    replicas.map(|replicas| replicas.min_ready).unwrap_or_default().max(usual)
}

impl Eviction {
    /// A StatefulSet starts the replacement only once the old pod is gone, so the grace period comes on top.
    pub fn due(&self, timeout: SignedDuration) -> Timestamp {
        shifted(self.at, self.grace.saturating_add(timeout).saturating_add(self.steady_for))
    }

    /// Whether the pod is gone and its workload has as many Ready pods as before, or the eviction never happened.
    pub fn is_made_up_for(&self, cluster: &ClusterState, timeout: SignedDuration, now: Timestamp) -> bool {
        if let Some(pod) = cluster.pods.get(&self.pod) {
            return !pod.is_terminating()
                && now > shifted(self.at, turn_length(timeout).saturating_add(IN_FLIGHT));
        }
        let (pods, replicas) = (cluster.pods.of(&self.workload), cluster.replicas.get(&*self.workload));
        let is_steady = |pod: &&Arc<Pod>| pod.has_been_ready_for(self.steady_for, now);
        let steady = || pods.iter().filter(is_steady);
        match replicas {
            Some(replicas) => steady().count() as u32 >= self.ready_before.min(replicas.desired),
            None if pods.is_empty() || steady().count() as u32 >= self.ready_before => true,
            // Its desired size is unknown. If it can still start pods and has none waiting, it was scaled down.
            None => {
                now > self.due(timeout)
                    && steady().count() == pods.len()
                    && steady().any(|pod| pod.created > self.at)
            }
        }
    }
}

/// Whether a drain of this node would take the pod's workload down: no Ready replica runs elsewhere, and no budget holds the drain back.
pub fn goes_down_with(pod: &Pod, node: &NodeName, cluster: &ClusterState) -> bool {
    let is_protected = pod.spec.is_overprovisioning
        || pod.spec.safe_to_evict == Some(SafeToEvict::True)
        || cluster.budgets_of(pod).next().is_some();
    let serves_elsewhere =
        |other: &Arc<Pod>| other.node.as_ref() != Some(node) && other.ready_since().is_some();
    !is_protected
        && pod.workload().is_some_and(|workload| !cluster.pods.of(workload).iter().any(serves_elsewhere))
}

/// How long a controller and the scheduler may take to give a replacement a node.
pub fn turn_length(timeout: SignedDuration) -> SignedDuration {
    (timeout / 20).max(SignedDuration::from_secs(10))
}
