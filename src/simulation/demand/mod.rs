//! The pods of a run, and when they come and go. That is settled once, so that every strategy serves the same ones.

mod arrivals;
mod by_hand;
mod menu;
mod swing;

use super::Seconds;
use crate::model::{NodeName, Pod};
pub use by_hand::DrainByHand;
pub use menu::{PodKinds, PodMix};
pub use swing::Swing;

/// Tells a pod from all others of the run. The replacement of an evicted pod has the same one.
pub type ReplicaId = usize;

#[derive(Clone, Debug)]
pub enum DemandChange {
    /// `kind` is an index into `Schedule::kinds`.
    Start {
        kind: usize,
        replica: ReplicaId,
    },
    End {
        replica: ReplicaId,
    },
    /// The workload of that kind is scaled down, and its controller picks the pods.
    ScaleIn {
        kind: usize,
        count: usize,
    },
    Cordon {
        node: NodeName,
        is_cordoned: bool,
    },
    /// If it is still on that node.
    Evict {
        replica: ReplicaId,
        node: NodeName,
    },
}

#[derive(Default)]
pub struct Schedule {
    /// The pods that are there at the start. Each one's index is its id.
    pub running: Vec<Pod>,
    /// What later pods are copies of.
    pub kinds: Vec<Pod>,
    /// In order of time.
    pub changes: Vec<(Seconds, DemandChange)>,
    /// From when the fleet is measured.
    pub grown_at: Seconds,
    pub ends_at: Seconds,
    /// Says where the pods come from.
    pub description: String,
    /// Pods that were pending at the start, and that no group could ever take.
    pub left_out: usize,
}

impl Schedule {
    pub fn pod_count(&self) -> usize {
        self.running.len()
            + self.changes.iter().filter(|(_, change)| matches!(change, DemandChange::Start { .. })).count()
    }
}
