//! The fields of Kubernetes objects that the report reads, and their listing in pages.

use super::{Cluster, KubeError, Meta, Permission, Slim, quantity::ResourceList, request};
use crate::model::Resources;
use jiff::Timestamp;
use kube::{
    api::{ListParams, ObjectList},
    core::Request,
};
use serde::{Deserialize, de::DeserializeOwned};

const PAGE_SIZE: u32 = 500;

/// A kind of object, as `(API group and version, plural)`.
pub type Collection = (&'static str, &'static str);
pub const NODES: Collection = ("v1", "nodes");
pub const PODS: Collection = ("v1", "pods");
pub const NODE_METRICS: Collection = ("metrics.k8s.io/v1beta1", "nodes");
pub const POD_METRICS: Collection = ("metrics.k8s.io/v1beta1", "pods");
pub const VPAS: Collection = ("autoscaling.k8s.io/v1", "verticalpodautoscalers");

/// Hands over each object in all namespaces. Only one page is in memory at a time.
pub async fn list<T: Clone + DeserializeOwned>(
    cluster: &Cluster,
    (api, plural): Collection,
    mut each: impl FnMut(T),
) -> Result<(), KubeError> {
    let (root, api_group) = api.split_once('/').map_or(("api", ""), |(group, _)| ("apis", group));
    let (path, permission) =
        (format!("/{root}/{api}/{plural}"), Permission::cluster_wide(&["list"], api_group, plural));
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let fetch = async {
            cluster
                .client
                .request(Request::new(&path).list(&params).map_err(kube::Error::BuildRequest)?)
                .await
        };
        let page: ObjectList<T> = request(&permission, fetch).await?;
        page.items.into_iter().for_each(&mut each);
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return Ok(()),
        }
    }
}

/// Any object of which only the metadata matters.
pub type Named = Slim<serde::de::IgnoredAny>;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub allocatable: ResourceList,
}

pub type Pod = Slim<PodSpec, PodStatus>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: Option<String>,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    overhead: ResourceList,
    resources: Requirements,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    resources: Requirements,
    restart_policy: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: ResourceList,
}

impl Container {
    pub fn request(&self) -> Resources {
        self.resources.requests.or_zero()
    }

    pub fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

impl PodSpec {
    /// As the scheduler counts: an init container runs beside the sidecars that started before
    /// it, the containers beside all sidecars, and the larger need wins.
    pub fn request(&self) -> Resources {
        let (mut sidecars, mut init_peak) = (Resources::default(), Resources::default());
        for container in &self.init_containers {
            let together = sidecars + container.request();
            init_peak = init_peak.with(together, f64::max);
            if container.is_sidecar() {
                sidecars = together;
            }
        }
        let running = self.containers.iter().map(Container::request).sum::<Resources>() + sidecars;
        self.resources.requests.over(running.with(init_peak, f64::max)) + self.overhead.or_zero()
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    pub container_statuses: Vec<ContainerStatus>,
    pub init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub restart_count: u32,
    last_state: serde_json::Value,
}

impl ContainerStatus {
    pub fn last_restart(&self) -> Option<Timestamp> {
        self.last_state.pointer("/terminated/finishedAt")?.as_str()?.parse().ok()
    }
}

/// A node's or a pod's metrics.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Metrics {
    pub metadata: Meta,
    usage: ResourceList,
    containers: Vec<Metrics>,
}

impl Metrics {
    pub fn usage(&self) -> Resources {
        self.containers.iter().map(Self::usage).sum::<Resources>() + self.usage.or_zero()
    }
}

pub type Vpa = Slim<VpaSpec, VpaStatus>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VpaSpec {
    pub target_ref: TargetRef,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct TargetRef {
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct VpaStatus {
    pub recommendation: VpaRecommendation,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VpaRecommendation {
    pub container_recommendations: Vec<ContainerRecommendation>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerRecommendation {
    pub container_name: String,
    pub target: ResourceList,
}
