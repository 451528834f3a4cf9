//! The rules by which a pod's place depends on other pods.

use super::Requirement;
use smol_str::SmolStr;

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// Only the required ones. A preference keeps no pod off a node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodRules {
    pub affinity: Vec<AffinityTerm>,
    pub anti_affinity: Vec<AffinityTerm>,
    pub spread: Vec<SpreadConstraint>,
    pub host_ports: Vec<HostPort>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AffinityTerm {
    /// `None` selects no pod.
    pub selector: Option<LabelSelector>,
    /// A pod in either of these two matches. A term that names neither has its own pod's namespace here.
    pub namespaces: Vec<SmolStr>,
    pub namespace_selector: Option<LabelSelector>,
    pub topology_key: SmolStr,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SpreadConstraint {
    /// With the pod's own values for `matchLabelKeys`.
    pub selector: Option<LabelSelector>,
    pub topology_key: SmolStr,
    pub max_skew: i32,
    pub min_domains: usize,
    pub honours_node_affinity: bool,
    pub honours_taints: bool,
}

#[derive(Clone, Debug, PartialEq)]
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
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LabelSelector(pub Vec<Requirement>);

impl LabelSelector {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.0.iter().all(|wanted| wanted.accepts(labels.get(&wanted.key)) != Some(false))
    }
}

/// Of a pod or a namespace, sorted by key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Vec<(SmolStr, SmolStr)>);

impl Labels {
    pub fn entries(&self) -> &[(SmolStr, SmolStr)] {
        &self.0
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self.0.binary_search_by(|(own, _)| own.as_str().cmp(key)).ok()?;
        self.0.get(index).map(|(_, value)| value.as_str())
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Labels {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(labels: I) -> Self {
        let mut labels: Vec<_> = labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        labels.sort();
        labels.shrink_to_fit();
        Self(labels)
    }
}
