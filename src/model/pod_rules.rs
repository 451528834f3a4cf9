//! The rules by which a pod's place depends on other pods.

use super::{Label, Requirement, node_traits::find_label};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use std::{collections::BTreeMap, sync::Arc};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// Only the required ones. A preference keeps no pod off a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodRules {
    pub affinity: Vec<AffinityTerm>,
    pub anti_affinity: Vec<AffinityTerm>,
    pub spread: Vec<SpreadConstraint>,
    pub host_ports: Vec<HostPort>,
}

impl PodRules {
    /// The labels of nodes that these rules read.
    pub fn topology_keys(&self) -> impl Iterator<Item = &SmolStr> {
        let of_terms = self.affinity.iter().chain(&self.anti_affinity).map(|term| &term.topology_key);
        of_terms.chain(self.spread.iter().map(|one| &one.topology_key))
    }

    /// The conditions that these rules put on the labels of pods.
    pub fn conditions(&self) -> impl Iterator<Item = &Requirement> {
        let of_terms = self.affinity.iter().chain(&self.anti_affinity).map(|term| &term.selector);
        of_terms.chain(self.spread.iter().map(|one| &one.selector)).flatten().flat_map(|selector| &selector.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AffinityTerm {
    /// `None` selects no pod.
    pub selector: Option<LabelSelector>,
    /// A pod in either of these two matches. A term that names neither has its own pod's namespace here.
    pub namespaces: Vec<SmolStr>,
    pub namespace_selector: Option<LabelSelector>,
    pub topology_key: SmolStr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpreadConstraint {
    /// With the pod's own values for `matchLabelKeys`.
    pub selector: Option<LabelSelector>,
    pub topology_key: SmolStr,
    pub max_skew: i32,
    pub min_domains: usize,
    pub honours_node_affinity: bool,
    pub honours_taints: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostPort {
    pub port: u16,
    pub protocol: SmolStr,
    /// `None` for every address of the node.
    pub address: Option<SmolStr>,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.address == other.address || self.address.is_none() || other.address.is_none())
    }
}

/// All of its conditions must hold, so an empty one selects everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LabelSelector(pub Vec<Requirement>);

impl LabelSelector {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.0.iter().all(|wanted| wanted.accepts(labels.get(&wanted.key)) != Some(false))
    }
}

/// Of a pod or a namespace, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<SmolStr, SmolStr>", into = "BTreeMap<SmolStr, SmolStr>")]
pub struct Labels(Arc<[Label]>);

impl Labels {
    pub fn entries(&self) -> &[Label] {
        &self.0
    }

    pub fn with(&self, key: &str, value: &str) -> Self {
        let others = self.entries().iter().map(|label| (&*label.0, &*label.1)).filter(|(own, _)| *own != key);
        others.chain([(key, value)]).collect()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        find_label(&self.0, key).map(|label| label.1.as_str())
    }

    /// How many pods share this list.
    pub fn holders(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    /// The same labels, using the memory of `other` for each that it has too.
    pub(super) fn shared_with(&self, other: &Self) -> Self {
        if self == other {
            return other.clone();
        }
        let shared =
            |own: &Label| find_label(&other.0, &own.0).filter(|theirs| *theirs == own).unwrap_or(own).clone();
        Self(self.0.iter().map(shared).collect())
    }
}

impl From<BTreeMap<SmolStr, SmolStr>> for Labels {
    fn from(labels: BTreeMap<SmolStr, SmolStr>) -> Self {
        Self(labels.into_iter().map(Arc::new).collect())
    }
}

impl From<Labels> for BTreeMap<SmolStr, SmolStr> {
    fn from(labels: Labels) -> Self {
        labels.0.iter().map(|label| (**label).clone()).collect()
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Labels {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(labels: I) -> Self {
        let mut labels: Vec<Label> =
            labels.into_iter().map(|(key, value)| Arc::new((key.into(), value.into()))).collect();
        labels.sort();
        Self(labels.into())
    }
}
