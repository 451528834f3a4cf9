//! All that a report is made from. `None` is a part that could not be read.

use super::devices::Devices;
use crate::{
    aws::Activity,
    cluster::{
        ContainerStatus, Meta, NodeObject, OfferPool, PodObject,
        objects::{self, ContainerRecommendation},
        workload_of,
    },
    model::{Node, Os, Resources, Workload},
    moves::Situation,
};
use jiff::Timestamp;
use std::collections::{BTreeMap, HashMap};

pub struct Facts {
    /// Its decision's catalog also has the types of nodes that are in no group.
    pub situation: Situation,
    pub nodes: Option<Vec<NodeFacts>>,
    pub pods: Option<Vec<PodFacts>>,
    pub node_usage: Option<HashMap<String, Resources>>,
    /// By namespace and name.
    pub pod_usage: Option<HashMap<(String, String), Resources>>,
    pub recommendations: HashMap<Workload, Vec<ContainerRecommendation>>,
    pub activities: Option<Vec<Activity>>,
    pub missing: BTreeMap<String, String>,
}

pub struct NodeFacts {
    pub name: String,
    pub node: std::sync::Arc<Node>,
    pub os: Os,
    pub allocatable: Resources,
    pub devices: Devices,
}

impl NodeFacts {
    pub fn of(object: &NodeObject, offers: &mut OfferPool) -> Self {
        let mut node = Node { offer: object.offer(offers), ..object.facts() };
        let devices = Devices::of(&object.status.allocatable);
        // Fargate and hybrid nodes are not billed at EC2's prices, whatever their labels say.
        node.instance_type.take_if(|_| object.is_off_ec2());
        Self {
            name: object.metadata.name().to_owned(),
            node: node.into(),
            os: if object.metadata.label("kubernetes.io/os") == Some("windows") {
                Os::Windows
            } else {
                Os::Linux
            },
            allocatable: Resources { accelerators: devices.count, ..object.status.allocatable.or_zero() },
            devices,
        }
    }
}

impl Workload {
    /// What controls the object. A static pod's owner is its node, which is no workload.
    pub fn owner_of(meta: &Meta) -> Option<Self> {
        let (kind, name) = meta.owner()?;
        (kind != "Node").then(|| Self::new(meta.namespace(), kind, name))
    }

    pub fn target_of(vpa: &objects::Vpa) -> Self {
        Self::new(vpa.metadata.namespace(), &vpa.spec.target_ref.kind, &vpa.spec.target_ref.name)
    }
}

/// What only the report reads of a pod. `Pod` leaves these out, since the controller holds 50,000 of those.
pub struct PodFacts {
    pub name: String,
    pub workload: Workload,
    pub label: Option<String>,
    pub node: Option<String>,
    pub request: Resources,
    /// The long-running containers, sidecars included.
    pub containers: Vec<(String, Resources)>,
    pub pending_since: Option<Timestamp>,
    pub restarts: u64,
    pub last_restart: Option<Timestamp>,
}

impl PodFacts {
    /// `None` for a finished pod. `owners` leads from ReplicaSets and Jobs to what made them.
    pub fn of(
        pod: PodObject,
        node: Option<&NodeFacts>,
        owners: &HashMap<Workload, Workload>,
        label: Option<&str>,
    ) -> Option<Self> {
        let PodObject { metadata, spec, status } = pod;
        if matches!(&*status.phase, "Succeeded" | "Failed") {
            return None;
        }
        let direct = Workload::owner_of(&metadata)
            .unwrap_or_else(|| Workload::new(metadata.namespace(), "Pod", metadata.name()));
        let by_name = || workload_of(&direct.kind, &direct.name, &metadata);
        let statuses = || status.container_statuses.iter().chain(&status.init_container_statuses);
        let long_running = spec
            .containers
            .iter()
            .chain(spec.init_containers.iter().filter(|container| container.is_sidecar()));
        let requests = spec.requests();
        let mut request = requests.or_zero();
        request.accelerators =
            node.and_then(|node| node.devices.taken_by(&requests)).unwrap_or(request.accelerators);
        Some(Self {
            name: metadata.name().to_owned(),
            workload: owners.get(&direct).cloned().unwrap_or_else(by_name),
            label: label.and_then(|label| metadata.label(label)).map(str::to_owned),
            request,
            containers: long_running.map(|container| (container.name.clone(), container.request())).collect(),
            pending_since: metadata.created().filter(|_| status.phase == "Pending"),
            restarts: statuses().map(|status| u64::from(status.restart_count)).sum(),
            last_restart: statuses().filter_map(ContainerStatus::last_restart).max(),
            node: spec.node_name.filter(|name| !name.is_empty()),
        })
    }
}
