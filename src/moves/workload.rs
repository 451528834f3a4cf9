//! Whether a workload has all its pods, and whether it has made up for one that was evicted.

use crate::model::{ClusterState, Pod, PodUid, Workload, shifted, text::counted};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use std::{fmt, sync::Arc};

/// The API server works on a request for up to this long, even if its sender has died.
const IN_FLIGHT: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Readiness {
    pub ready: u32,
    /// Its desired replicas or, if it has more pods than that or the number is unknown, its pods.
    pub wanted: u32,
    pub terminating: u32,
    /// On nodes that the autoscaler has begun to drain.
    pub about_to_be_evicted: u32,
    pub has_several_revisions: bool,
}

impl Readiness {
    pub fn of(workload: &Workload, cluster: &ClusterState) -> Self {
        let count = |holds: fn(&Pod) -> bool| {
            cluster.pods.of(workload).iter().filter(|pod| holds(pod)).count() as u32
        };
        let mut revisions =
            cluster.pods.of(workload).iter().filter_map(|pod| Some(pod.spec.controller.as_ref()?.id));
        let desired = cluster.replicas.get(workload).map_or(0, |replicas| replicas.desired);
        Self {
            ready: count(|pod| pod.ready_since().is_some()),
            wanted: count(|pod| !pod.is_terminating()).max(desired),
            terminating: count(Pod::is_terminating),
            about_to_be_evicted: cluster
                .pods
                .of(workload)
                .iter()
                .filter_map(|pod| cluster.nodes.get(pod.node.as_deref()?))
                .filter(|node| node.is_being_drained)
                .count() as u32,
            has_several_revisions: revisions
                .next()
                .is_some_and(|first| revisions.any(|other| other != first)),
        }
    }

    pub fn is_whole(self) -> bool {
        self.ready >= self.wanted && self.terminating == 0 && self.about_to_be_evicted == 0
    }
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { ready, wanted, terminating: 1.., .. } if ready >= wanted => {
                write!(f, "has {} still terminating", counted(self.terminating as usize, "pod"))
            }
            Self { ready, wanted, about_to_be_evicted: pods @ 1.., .. } if ready >= wanted => {
                write!(f, "has {} on a node that the autoscaler is draining", counted(*pods as usize, "pod"))
            }
            Self { ready, wanted, .. } => write!(f, "has {ready} of {wanted} pods Ready"),
        }
    }
}

/// An eviction that was made, or is about to be. It is stored first, so that no crash can lose it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Eviction {
    pub workload: Arc<Workload>,
    pub pod: PodUid,
    pub at: Timestamp,
    pub ready_before: u32,
    pub grace: SignedDuration,
    pub steady_for: SignedDuration,
}

/// How long a pod's turn may last, from choosing it to evicting it. Its room is not held meanwhile.
pub fn turn_length(timeout: SignedDuration) -> SignedDuration {
    (timeout / 20).max(SignedDuration::from_secs(5))
}

/// How long a pod must have been Ready to count. One that crashes just after it starts can be Ready for a moment.
pub fn steady_for(workload: &Workload, cluster: &ClusterState, timeout: SignedDuration) -> SignedDuration {
    cluster.replicas.get(workload).map(|replicas| replicas.min_ready).unwrap_or_default().max(timeout / 60)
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
