//! One pod's turn: from giving up the room that was held for it, until its replacement has a node.
//!
//! Only one turn is open in the cluster at a time, since the scheduler could give one pod the room of another.

use crate::model::{ClusterState, Pod, PodUid, Workload};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub pod: PodUid,
    pub(super) workload: Option<Arc<Workload>>,
    /// How many of the workload's replicas had a node.
    pub(super) placed_before: u32,
    pub(super) since: Timestamp,
    /// The evicted pod is gone, and `since` is when that was seen. A StatefulSet makes no replacement before then.
    pub(super) has_stopped: bool,
}

pub(super) fn placed_replicas(workload: &Workload, cluster: &ClusterState) -> u32 {
    cluster.pods.of(workload).iter().filter(|pod| pod.is_active_replica() && pod.node.is_some()).count()
        as u32
}

impl Turn {
    pub(super) fn is_replacement_placed(&self, cluster: &ClusterState) -> bool {
        self.workload.as_ref().is_none_or(|workload| {
            let desired = cluster.replicas.get(&**workload).map_or(u32::MAX, |replicas| replicas.desired);
            placed_replicas(workload, cluster) >= self.placed_before.min(desired)
        })
    }

    pub(super) fn pending_replacement<'c>(&self, cluster: &'c ClusterState) -> Option<&'c Arc<Pod>> {
        let replicas = cluster.pods.of(self.workload.as_ref()?);
        replicas.iter().find(|pod| pod.is_active_replica() && pod.node.is_none())
    }
}
