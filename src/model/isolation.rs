//! A pod that a move has taken out of its ReplicaSet, so that its replacement starts while it still serves.

use super::Install;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// By this label a Deployment's ReplicaSet knows its own pods.
pub const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";
/// On a pod from which a move has taken that label. It holds an `Isolation`.
pub const ISOLATION_ANNOTATION: &str = "ca-priority-helper/isolated";

/// The default stands for an annotation that cannot be read. It is overdue, so its pod is put back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Isolation {
    pub by: Install,
    /// By then the pod is to be evicted or put back.
    pub until: Timestamp,
    /// How many its Deployment had.
    pub replicas: u32,
}

impl Isolation {
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        now > self.until
    }
}
