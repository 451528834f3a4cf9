//! The parts of a pod's manifest that tie its place to other pods.

use super::{Meta, selectors::Selector};
use crate::model::{AffinityTerm, HostPort, Requirement, SpreadConstraint};
use serde::Deserialize;
use smol_str::SmolStr;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<Term>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<WeightedTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WeightedTerm {
    pod_affinity_term: Term,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    label_selector: Option<Selector>,
    namespaces: Vec<SmolStr>,
    namespace_selector: Option<Selector>,
    topology_key: SmolStr,
}

impl PodAffinity {
    pub fn preferred_selectors_and_keys(&self) -> impl Iterator<Item = (Option<&Selector>, &str)> {
        let terms = self.preferred.iter().map(|one| &one.pod_affinity_term);
        terms.map(|term| (term.label_selector.as_ref(), &*term.topology_key))
    }

    pub fn terms(&self, pod: &Meta) -> Vec<AffinityTerm> {
        let slim = |term: &Term| AffinityTerm {
            selector: term.label_selector.as_ref().map(Selector::slim),
            namespaces: if term.namespaces.is_empty() && term.namespace_selector.is_none() {
                vec![pod.namespace().into()]
            } else {
                term.namespaces.clone()
            },
            namespace_selector: term.namespace_selector.as_ref().map(Selector::slim),
            topology_key: term.topology_key.clone(),
        };
        self.required.iter().map(slim).collect()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spread {
    when_unsatisfiable: SmolStr,
    label_selector: Option<Selector>,
    match_label_keys: Vec<SmolStr>,
    topology_key: SmolStr,
    max_skew: i32,
    min_domains: usize,
    node_affinity_policy: SmolStr,
    node_taints_policy: SmolStr,
}

impl Spread {
    pub fn selector_and_key(&self) -> (Option<&Selector>, &str) {
        (self.label_selector.as_ref(), &self.topology_key)
    }

    /// `None` for one that is only a preference.
    pub fn slim(&self, pod: &Meta) -> Option<SpreadConstraint> {
        let mut selector = self.label_selector.as_ref().map(Selector::slim);
        let own_values =
            self.match_label_keys.iter().filter_map(|key| Some(Requirement::equals(key, pod.label(key)?)));
        selector.iter_mut().for_each(|selector| selector.0.extend(own_values.clone()));
        (self.when_unsatisfiable != "ScheduleAnyway").then(|| SpreadConstraint {
            selector,
            topology_key: self.topology_key.clone(),
            max_skew: self.max_skew,
            min_domains: self.min_domains,
            honours_node_affinity: self.node_affinity_policy != "Ignore",
            honours_taints: self.node_taints_policy == "Honor",
        })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Port {
    host_port: u16,
    protocol: Option<SmolStr>,
    #[serde(rename = "hostIP")]
    host_ip: Option<SmolStr>,
}

impl Port {
    pub fn on_host(&self) -> Option<HostPort> {
        (self.host_port != 0).then(|| HostPort {
            port: self.host_port,
            protocol: self.protocol.clone().unwrap_or_else(|| "TCP".into()),
            address: self.host_ip.clone().filter(|address| !matches!(&**address, "" | "0.0.0.0")),
        })
    }
}
