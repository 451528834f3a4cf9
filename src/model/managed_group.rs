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
    /// From the node group's own `resources/` tags, which the autoscaler prefers to those of the Auto Scaling group.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<SmolStr, f64>,
}

/// Whether it follows from a node's type, zone or image, or from EKS.
pub fn is_automatic_label(key: &str) -> bool {
    const STARTS: [&str; 7] = [
        "kubernetes.io/os",
        "kubernetes.io/arch",
        "beta.kubernetes.io/",
        "failure-domain.",
        "topology.",
        "eks.amazonaws.com/",
        "k8s.io/cloud-provider-aws",
    ];
    STARTS.iter().any(|start| key.starts_with(start))
}

impl ManagedGroup {
    /// Automatic labels are left out, since this is stored with each write.
    pub fn shown_by(nodes: &SharedTraits) -> Self {
        let labels = nodes.labels.iter().filter(|label| !is_automatic_label(&label.0));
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
            resources: BTreeMap::new(),
        }
    }
}

/// The kubelet keeps a tenth of the root disk free, and EKS reserves 1 GiB of it.
pub fn allocatable_disk_bytes(disk_gib: u32) -> u64 {
    ((u64::from(disk_gib) << 30) / 10 * 9).saturating_sub(1 << 30)
}
