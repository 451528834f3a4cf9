//! Where a pod's volumes tie it to.

use super::{Slim, selectors::NodeSelector};
use crate::model::{self, PodVolume, Requirement};
use foldhash::fast::FixedState;
use serde::{Deserialize, de::IgnoredAny};
use smol_str::SmolStr;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: SmolStr,
    empty_dir: Option<EmptyDir>,
    host_path: Option<IgnoredAny>,
    persistent_volume_claim: Option<Claim>,
    ephemeral: Option<IgnoredAny>,
    aws_elastic_block_store: Option<IgnoredAny>,
    /// A volume has exactly one source, so these can share a field.
    #[serde(alias = "cephfs", alias = "glusterfs", alias = "iscsi", alias = "fc", alias = "rbd")]
    #[serde(alias = "flexVolume", alias = "portworxVolume", alias = "azureFile", alias = "csi")]
    nfs: Option<NetworkStorage>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NetworkStorage {
    read_only: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct EmptyDir {
    medium: SmolStr,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Claim {
    claim_name: SmolStr,
}

impl Volume {
    /// As the autoscaler counts it.
    pub fn is_local(&self) -> bool {
        self.host_path.is_some() || self.empty_dir.as_ref().is_some_and(|dir| dir.medium != "Memory")
    }

    /// Whether a second pod of the same template could write to the same storage.
    pub fn is_shared(&self) -> bool {
        self.persistent_volume_claim.is_some()
            || self.aws_elastic_block_store.is_some()
            || self.nfs.as_ref().is_some_and(|storage| !storage.read_only)
    }

    pub fn claim(&self) -> Option<&str> {
        self.persistent_volume_claim.as_ref().map(|claim| &*claim.claim_name)
    }

    /// `None` for a volume that any node can mount, such as a ConfigMap.
    pub fn tie(&self) -> Option<PodVolume> {
        self.claim()
            .map(|name| PodVolume::Claim(name.into()))
            .or(self.ephemeral.map(|_| PodVolume::Ephemeral))
            .or(self.aws_elastic_block_store.map(|_| PodVolume::InlineEbs))
    }
}

pub type PersistentVolume = Slim<VolumeSpec, VolumeStatus>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    claim_ref: ClaimRef,
    access_modes: Vec<SmolStr>,
    node_affinity: VolumeAffinity,
    csi: Csi,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Csi {
    driver: Option<SmolStr>,
}

pub type CsiNode = Slim<CsiNodeSpec>;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct CsiNodeSpec {
    drivers: Option<Vec<CsiDriver>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct CsiDriver {
    name: SmolStr,
    allocatable: BTreeMap<SmolStr, usize>,
}

impl CsiNode {
    pub fn attach_limits(&self) -> Vec<(SmolStr, usize)> {
        let drivers = self.spec.drivers.iter().flatten();
        drivers.filter_map(|driver| Some((driver.name.clone(), *driver.allocatable.get("count")?))).collect()
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct VolumeStatus {
    phase: SmolStr,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct ClaimRef {
    namespace: SmolStr,
    name: SmolStr,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: NodeSelector,
}

impl PersistentVolume {
    /// The namespace and name of its claim. A released volume still names one that may since have been made anew.
    pub fn claim(&self) -> Option<(SmolStr, SmolStr)> {
        let ClaimRef { namespace, name } = self.spec.claim_ref.clone();
        (!matches!(&*self.status.phase, "Released" | "Failed")).then_some((namespace, name))
    }

    pub fn slim(&self) -> model::Volume {
        let is_for_one_node = self.spec.access_modes.iter().all(|mode| !mode.ends_with("Many"));
        model::Volume { terms: self.terms(), driver: self.spec.csi.driver.clone(), is_for_one_node }
    }

    /// One of these terms must hold on a node that uses it. An old volume has only a label.
    fn terms(&self) -> Vec<Vec<Requirement>> {
        let labelled = || {
            ZONE_LABELS
                .iter()
                .find_map(|key| Some(vec![Requirement::equals(ZONE_LABELS[0], self.metadata.label(key)?)]))
        };
        Some(self.spec.node_affinity.required.terms())
            .filter(|terms| !terms.is_empty())
            .unwrap_or_else(|| vec![labelled().unwrap_or_default()])
    }
}

/// Stands for a claim's namespace and name, which are not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ClaimDigest(u64);

impl ClaimDigest {
    pub fn of(namespace: &str, name: &str) -> Self {
        Self(FixedState::default().hash_one((namespace, name)))
    }
}
