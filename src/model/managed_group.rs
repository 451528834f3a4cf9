//! What the nodes of an EKS managed node group are like, for the times when it has none.

use super::{Os, SharedTraits, Taint};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use std::collections::{BTreeMap, BTreeSet};

/// As EKS describes the group, or as its nodes last showed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ManagedGroup {
    pub labels: BTreeMap<SmolStr, SmolStr>,
    pub taints: Vec<Taint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os: Option<Os>,
    /// The ephemeral storage that a node has for pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_bytes: Option<u64>,
    /// With its own image, a group sets its own number of pod slots.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_custom_image: bool,
}

impl ManagedGroup {
    /// Labels that follow from a node's type, zone or image are left out, since this is stored with each write.
    pub fn shown_by(nodes: &SharedTraits) -> Self {
        const AUTOMATIC: [&str; 7] = [
            "kubernetes.io/os",
            "kubernetes.io/arch",
            "beta.kubernetes.io/",
            "failure-domain.",
            "topology.",
            "eks.amazonaws.com/",
            "k8s.io/cloud-provider-aws",
        ];
        let labels =
            nodes.labels.iter().filter(|label| !AUTOMATIC.iter().any(|start| label.0.starts_with(start)));
        let disks =
            nodes.allocatable.values().filter_map(|room| room.other.get(super::EPHEMERAL_STORAGE).copied());
        let pod_slots = BTreeSet::from_iter(nodes.allocatable.values().map(|room| room.pods));
        Self {
            labels: labels.map(|label| (**label).clone()).collect(),
            taints: nodes.taints.clone(),
            os: nodes.label(super::OS_LABEL).and_then(|os| os.parse().ok()),
            disk_bytes: disks.min(),
            // With an image of EKS's own, all types of a group have the same number.
            has_custom_image: pod_slots.len() > 1,
        }
    }
}

/// The kubelet keeps a tenth of the root disk free, and EKS reserves 1 GiB of it.
pub fn allocatable_disk_bytes(disk_gib: u32) -> u64 {
    ((u64::from(disk_gib) << 30) / 10 * 9).saturating_sub(1 << 30)
}

/// The smallest root disk that leaves pods that much.
pub fn disk_gib_for(allocatable_bytes: u64) -> u64 {
    (allocatable_bytes.saturating_add(1 << 30) / 9).saturating_mul(10).div_ceil(1 << 30)
}
