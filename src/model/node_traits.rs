//! What a node offers to pods: its labels, taints and room.

use super::{InstanceType, MIB, Resources};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

/// The taint of the nodes that are set aside for the cluster's own add-ons.
pub const SYSTEM_TAINT: &str = "CriticalAddonsOnly";
pub const OS_LABEL: &str = "kubernetes.io/os";
pub const ARCH_LABEL: &str = "kubernetes.io/arch";

pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
pub const INSTANCE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
pub const NODEGROUP_LABEL: &str = "eks.amazonaws.com/nodegroup";
pub const CAPACITY_TYPE_LABEL: &str = "eks.amazonaws.com/capacityType";
/// In order of trust: the Go helper's, EKS's, eksctl's, Karpenter's, and the usual hand-set one.
pub const MARKET_LABELS: [&str; 7] = [
    "kubernetes.io/tenant",
    CAPACITY_TYPE_LABEL,
    "node-lifecycle",
    "karpenter.sh/capacity-type",
    "lifecycle",
    "node.kubernetes.io/lifecycle",
    "aws.amazon.com/spot",
];

pub const KOPS_SPOT_LABEL: &str = "node-role.kubernetes.io/spot-worker";

/// The labels by which a move tells one group's nodes from another's.
pub fn standard_labels() -> impl Iterator<Item = &'static str> {
    let others =
        [super::ZONE_LABEL, INSTANCE_TYPE_LABEL, NODEGROUP_LABEL, ARCH_LABEL, OS_LABEL, KOPS_SPOT_LABEL];
    MARKET_LABELS.into_iter().chain(others)
}

/// A label's key and value. Nodes share these, since thousands of nodes have the same ones.
pub type Label = Arc<(SmolStr, SmolStr)>;

/// `labels` are sorted by key.
pub(super) fn find_label<'a>(labels: &'a [Label], key: &str) -> Option<&'a Label> {
    labels.get(labels.binary_search_by(|label| label.0.as_str().cmp(key)).ok()?)
}
/// Amounts of resources other than CPU, memory and pod slots, by their Kubernetes names.
pub type OtherResources = BTreeMap<SmolStr, u64>;

/// A taint that keeps pods away. `PreferNoSchedule` does not, so it is never kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Taint {
    pub key: SmolStr,
    #[serde(default)]
    pub value: SmolStr,
    pub effect: TaintEffect,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::Display,
)]
pub enum TaintEffect {
    NoSchedule,
    NoExecute,
}

impl Taint {
    /// Whether it tells of one node's present state, and so says nothing of the group's next node.
    pub fn is_passing(&self) -> bool {
        const PREFIXES: [&str; 10] = [
            "readiness.k8s.io/",
            "node.kubernetes.io/",
            "node.cloudprovider.kubernetes.io/",
            "aws-node-termination-handler/",
            "ToBeDeletedByClusterAutoscaler",
            "DeletionCandidateOfClusterAutoscaler",
            "karpenter.sh/",
            "ignore-taint.cluster-autoscaler.kubernetes.io/",
            "startup-taint.cluster-autoscaler.kubernetes.io/",
            "status-taint.cluster-autoscaler.kubernetes.io/",
        ];
        // Cilium and the CSI drivers each taint a node until their agent runs on it.
        PREFIXES.iter().any(|prefix| self.key.starts_with(prefix)) || self.key.ends_with("not-ready")
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.key, if self.value.is_empty() { "" } else { "=" }, self.value)
    }
}

/// Resources in whole numbers, as they are stored: what a pod requests, or what a node has for pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Amounts {
    pub millicpu: u64,
    pub mib: u64,
    pub pods: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub other: OtherResources,
}

impl Amounts {
    /// These count whole devices, as an instance type's description does. Cores and slices do not.
    const DEVICES: [&str; 4] = ["nvidia.com/gpu", "amd.com/gpu", "aws.amazon.com/neuron", "habana.ai/gaudi"];

    pub fn is_device(resource: &str) -> bool {
        Self::DEVICES.contains(&resource)
    }

    /// Rounded down. `other` has the accelerators.
    pub fn of(resources: Resources, other: OtherResources) -> Self {
        let Resources { millicpu, memory_bytes, pods, .. } = resources;
        Self { millicpu: millicpu as u64, mib: (memory_bytes / MIB) as u64, pods: pods as u64, other }
    }

    pub fn resources(&self) -> Resources {
        let devices =
            self.other.iter().filter(|(name, _)| Self::is_device(name)).map(|(_, count)| *count).max();
        Resources {
            millicpu: self.millicpu as f64,
            memory_bytes: self.mib as f64 * MIB,
            accelerators: devices.unwrap_or(0) as f64,
            pods: self.pods as f64,
        }
    }
}

/// One node's labels, lasting taints and room.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeOffer {
    /// Sorted by key.
    pub labels: Arc<Vec<Label>>,
    pub taints: Vec<Taint>,
    /// `None` until the kubelet has reported it.
    pub allocatable: Option<Arc<Amounts>>,
}

/// What the nodes of one group have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SharedTraits {
    /// Sorted by key.
    pub labels: Vec<Label>,
    /// The keys of labels that differ between its nodes, or that only some have.
    pub varying_labels: BTreeSet<SmolStr>,
    pub taints: Vec<Taint>,
    pub allocatable: BTreeMap<InstanceType, Arc<Amounts>>,
}

impl SharedTraits {
    pub fn label(&self, key: &str) -> Option<&str> {
        find_label(&self.labels, key).map(|label| label.1.as_str())
    }

    pub(super) fn of_first(offer: &NodeOffer) -> Self {
        Self { labels: offer.labels.to_vec(), taints: offer.taints.clone(), ..Self::default() }
    }

    pub(super) fn add(&mut self, instance_type: Option<&InstanceType>, offer: &NodeOffer) {
        if self.labels != *offer.labels {
            let is_in = |labels: &[Label], label: &Label| {
                labels.iter().any(|other| Arc::ptr_eq(other, label)) || labels.binary_search(label).is_ok()
            };
            let lost = self.labels.extract_if(.., |label| !is_in(&offer.labels, label));
            self.varying_labels.extend(lost.map(|label| label.0.clone()));
            let new = offer.labels.iter().filter(|label| !is_in(&self.labels, label));
            self.varying_labels.extend(new.map(|label| label.0.clone()));
        }
        self.taints.retain(|taint| offer.taints.contains(taint));
        if let Some((instance_type, allocatable)) = instance_type.zip(offer.allocatable.as_ref()) {
            // A device plugin reports late, so the node with the most kinds of resource is the best guide.
            let rank =
                |room: &Amounts| (room.other.len(), std::cmp::Reverse((room.mib, room.millicpu, room.pods)));
            let kept = self.allocatable.entry(instance_type.clone()).or_insert_with(|| allocatable.clone());
            if (rank(allocatable), &allocatable.other) > (rank(kept), &kept.other) {
                *kept = allocatable.clone();
            }
        }
    }
}

pub fn names_one_group(key: &str) -> bool {
    ["/nodegroup", "/nodegroup-name", "/instancegroup"].iter().any(|ending| key.ends_with(ending))
}
