//! The fields of a pod that are read: its requests, where it may run, and its state.

use super::{
    Meta, Slim,
    pod_rules::{PodAffinity, Port, Spread},
    resource_list::ResourceList,
    selectors::{NodeSelector, NodeSelectorTerm},
    slim::SlimKind,
    volume::Volume,
};
use crate::model::{Amounts, PodRules, PodShape, Requirement, Resources, Toleration};
use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use smol_str::SmolStr;
use std::collections::BTreeMap;

/// Bounds what one pod adds to the annotation. Longer constraints count as unknown.
const MAX_CONSTRAINT_BYTES: usize = 2048;
const MAX_OTHER_RESOURCES: usize = 16;
/// A service mesh can put its proxy first, and the proxy's probe says nothing of the app.
const MESH_PROXIES: [&str; 5] = ["istio-proxy", "linkerd-proxy", "envoy", "kuma-sidecar", "consul-dataplane"];

pub type PodObject = Slim<PodObjectSpec, PodStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodObjectSpec {
    pub node_name: Option<String>,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    overhead: ResourceList,
    resources: Requirements,
    pub(super) priority: i32,
    priority_class_name: SmolStr,
    pub(super) termination_grace_period_seconds: Option<i64>,
    node_selector: BTreeMap<SmolStr, SmolStr>,
    affinity: Affinity,
    tolerations: Vec<PodToleration>,
    pub(super) volumes: Vec<Volume>,
    topology_spread_constraints: Vec<Spread>,
    resource_claims: Vec<IgnoredAny>,
    scheduler_name: SmolStr,
}

impl SlimKind for PodObjectSpec {
    const GROUP: &str = "";
    const VERSION: &str = "v1";
    const KIND: &str = "Pod";
    const PLURAL: &str = "pods";
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    image: String,
    resources: Requirements,
    restart_policy: Option<String>,
    ports: Vec<Port>,
    readiness_probe: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: ResourceList,
    limits: ResourceList,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
    pod_affinity: PodAffinity,
    pod_anti_affinity: PodAffinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: NodeSelector,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<PreferredTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PreferredTerm {
    preference: NodeSelectorTerm,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PodToleration {
    key: SmolStr,
    operator: SmolStr,
    value: SmolStr,
    effect: SmolStr,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub(super) conditions: Vec<Condition>,
    pub(super) nominated_node_name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Condition {
    pub r#type: SmolStr,
    pub status: SmolStr,
    pub reason: SmolStr,
    pub last_transition_time: Option<Timestamp>,
}

impl PodStatus {
    pub(super) fn all_containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.container_statuses.iter().chain(&self.init_container_statuses)
    }

    /// The condition of this type, if it is true.
    pub(super) fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|one| one.r#type == name && one.status == "True")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    name: String,
    /// These two differ from the spec's requests while the pod is resized in place.
    resources: Requirements,
    allocated_resources: ResourceList,
    pub restart_count: u32,
    last_state: Value,
}

impl ContainerStatus {
    pub fn last_restart(&self) -> Option<Timestamp> {
        self.last_state.pointer("/terminated/finishedAt")?.as_str()?.parse().ok()
    }
}

impl Container {
    pub fn request(&self) -> Resources {
        self.resources.requests.or_zero()
    }

    pub fn limit(&self, resource: &str) -> Option<f64> {
        self.resources.limits.get(resource)
    }

    pub fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

impl PodObjectSpec {
    pub fn requests(&self) -> ResourceList {
        self.requests_with(&PodStatus::default())
    }

    /// As the scheduler counts: an init container runs beside the sidecars that started before
    /// it, the containers beside all sidecars, and the larger need wins. A container that is being
    /// resized counts at the larger of its two sizes.
    fn requests_with(&self, status: &PodStatus) -> ResourceList {
        let add = |a, b| a + b;
        let requests_of = |container: &Container| {
            // A limit without a request becomes the request, but only once a template has become a pod.
            let mut requests = container.resources.limits.clone();
            requests.merge(&container.resources.requests, |_, request| request);
            for own in status.all_containers().filter(|one| one.name == container.name) {
                requests.merge(&own.resources.requests, f64::max);
                requests.merge(&own.allocated_resources, f64::max);
            }
            requests
        };
        let (mut running, mut init_peak) = (ResourceList::default(), ResourceList::default());
        for container in &self.init_containers {
            let mut together = running.clone();
            together.merge(&requests_of(container), add);
            init_peak.merge(&together, f64::max);
            if container.is_sidecar() {
                running = together;
            }
        }
        self.containers.iter().for_each(|container| running.merge(&requests_of(container), add));
        running.merge(&init_peak, f64::max);
        running.merge(&self.resources.requests, |_, of_whole_pod| of_whole_pod);
        running.merge(&self.overhead, add);
        running
    }

    pub(super) fn preferences(&self) -> impl Iterator<Item = &Requirement> {
        self.affinity.node_affinity.preferred.iter().flat_map(|term| &term.preference.match_expressions)
    }

    /// The ports of an init container that has exited are free again.
    pub(super) fn rules(&self, metadata: &Meta) -> PodRules {
        let running =
            self.containers.iter().chain(self.init_containers.iter().filter(|one| one.is_sidecar()));
        PodRules {
            affinity: self.affinity.pod_affinity.terms(metadata),
            anti_affinity: self.affinity.pod_anti_affinity.terms(metadata),
            spread: self.topology_spread_constraints.iter().filter_map(|one| one.slim(metadata)).collect(),
            host_ports: running.flat_map(|container| &container.ports).filter_map(Port::on_host).collect(),
        }
    }

    /// The main container is the one that `kubectl logs` would show.
    pub(super) fn lacks_readiness_probe(&self, metadata: &Meta) -> bool {
        let default_name = metadata.annotation("kubectl.kubernetes.io/default-container");
        let named = self.containers.iter().find(|one| default_name == Some(&one.name));
        let first_of_the_app = || self.containers.iter().find(|one| !MESH_PROXIES.contains(&&*one.name));
        let main = named.or_else(first_of_the_app).or(self.containers.first());
        main.is_none_or(|main| main.readiness_probe.is_none())
    }

    /// Whether it would rather not share a domain of this key with pods that have its own labels.
    pub(super) fn prefers_apart(&self, metadata: &Meta, topology_key: &str) -> bool {
        let spreads = self.topology_spread_constraints.iter().map(Spread::selector_and_key);
        let mut wishes = self.affinity.pod_anti_affinity.preferred_selectors_and_keys().chain(spreads);
        wishes.any(|(selector, key)| {
            key == topology_key
                && selector.is_some_and(|one| one.slim().selects(&metadata.labels().collect()))
        })
    }

    pub(super) fn tolerates_cordon(&self) -> bool {
        self.tolerations.iter().any(|one| {
            matches!(&*one.key, "" | "node.kubernetes.io/unschedulable")
                && matches!(&*one.effect, "" | "NoSchedule")
        })
    }

    pub(super) fn has_special_needs(&self) -> bool {
        self.affinity.node_affinity.required.names_nodes()
            || !self.resource_claims.is_empty()
            || !matches!(&*self.scheduler_name, "" | "default-scheduler")
    }

    /// A low priority alone does not tell, since batch work has one too.
    pub(super) fn is_overprovisioning(&self) -> bool {
        let only_pauses = |container: &Container| {
            container.image.rsplit('/').next().and_then(|last| last.split([':', '@']).next()) == Some("pause")
        };
        self.priority < 0
            && (self.priority_class_name.contains("overprovision") || self.containers.iter().all(only_pauses))
    }

    pub(super) fn shape(&self) -> PodShape {
        self.shape_with(&PodStatus::default())
    }

    pub(super) fn shape_with(&self, status: &PodStatus) -> PodShape {
        let tolerations = self.tolerations.iter().filter_map(PodToleration::lasting);
        let mut shape = PodShape {
            requests: Amounts { pods: 1, ..self.requests_with(status).amounts(f64::ceil) },
            selector: self.node_selector.iter().map(|(key, value)| Requirement::equals(key, value)).collect(),
            affinity: self.affinity.node_affinity.required.terms(),
            tolerations: tolerations.collect(),
            spacing: None,
        };
        if serde_json::to_string(&shape).map_or(0, |text| text.len()) > MAX_CONSTRAINT_BYTES {
            shape.forget_constraints();
            shape.requests.other =
                std::mem::take(&mut shape.requests.other).into_iter().take(MAX_OTHER_RESOURCES).collect();
        }
        shape
    }
}

impl PodToleration {
    /// `None` for one that placement has no use for, such as the two that every pod is given.
    fn lasting(&self) -> Option<Toleration> {
        let toleration = Toleration {
            key: Some(self.key.clone()).filter(|key| !key.is_empty()),
            value: matches!(&*self.operator, "" | "Equal").then(|| self.value.clone()),
            effect: if self.effect.is_empty() { None } else { Some(self.effect.parse().ok()?) },
        };
        (!self.key.starts_with("node.kubernetes.io/")).then_some(toleration)
    }
}

impl PodObject {
    pub fn has_finished(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }
}
