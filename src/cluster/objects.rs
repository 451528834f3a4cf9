//! The fields of Kubernetes objects that the report reads, and their listing in pages.

use super::{Cluster, KubeError, Meta, Permission, Slim, listing::Listing, resource_list::ResourceList};
use crate::model::Resources;
use kube::api::ListParams;
use serde::{Deserialize, de::DeserializeOwned};

/// A kind of object, as `(API group and version, plural)`.
pub type Collection = (&'static str, &'static str);
pub const NODES: Collection = ("v1", "nodes");
pub const PODS: Collection = ("v1", "pods");
pub const BUDGETS: Collection = ("policy/v1", "poddisruptionbudgets");
pub const VOLUMES: Collection = ("v1", "persistentvolumes");
pub const DEPLOYMENTS: Collection = ("apps/v1", "deployments");
pub const REPLICA_SETS: Collection = ("apps/v1", "replicasets");
pub const STATEFUL_SETS: Collection = ("apps/v1", "statefulsets");
pub const DAEMON_SETS: Collection = ("apps/v1", "daemonsets");
pub const SERVICES: Collection = ("v1", "services");
pub const REPLICATION_CONTROLLERS: Collection = ("v1", "replicationcontrollers");
pub const QUOTAS: Collection = ("v1", "resourcequotas");
pub const LIMIT_RANGES: Collection = ("v1", "limitranges");
pub const HPAS: Collection = ("autoscaling/v1", "horizontalpodautoscalers");
pub const NAMESPACES: Collection = ("v1", "namespaces");
pub const CSI_NODES: Collection = ("storage.k8s.io/v1", "csinodes");
pub const NODE_METRICS: Collection = ("metrics.k8s.io/v1beta1", "nodes");
pub const POD_METRICS: Collection = ("metrics.k8s.io/v1beta1", "pods");
pub const VPAS: Collection = ("autoscaling.k8s.io/v1", "verticalpodautoscalers");

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    Namespace(&'a str),
    /// For pods. The API server may scan every pod for it, so it is not for routine use.
    Node(&'a str),
    /// Those that do not have this label.
    WithoutLabel(&'a str),
    /// One object, by its namespace and name, for an account that may list but not get.
    Named(&'a str, &'a str),
}

/// Hands over each object in all namespaces.
pub async fn list<T: DeserializeOwned + Send + 'static>(
    cluster: &Cluster,
    collection: Collection,
    each: impl FnMut(T),
) -> Result<(), KubeError> {
    list_in(cluster, collection, Scope::All, each).await
}

pub(super) async fn list_in<T: DeserializeOwned + Send + 'static>(
    cluster: &Cluster,
    (api, plural): Collection,
    scope: Scope<'_>,
    mut each: impl FnMut(T),
) -> Result<(), KubeError> {
    let (root, api_group) = api.split_once('/').map_or(("api", ""), |(group, _)| ("apis", group));
    let (permission, all) = (Permission::cluster_wide(&["list"], api_group, plural), ListParams::default());
    let (within, params) = match scope {
        Scope::All => (String::new(), all),
        Scope::Namespace(namespace) => (format!("namespaces/{namespace}/"), all),
        Scope::Named(namespace, name) => {
            (format!("namespaces/{namespace}/"), all.fields(&format!("metadata.name={name}")))
        }
        Scope::WithoutLabel(key) => (String::new(), all.labels(&format!("!{key}"))),
        Scope::Node(node) => (String::new(), all.fields(&format!("spec.nodeName={node}"))),
    };
    let mut listing =
        Listing::new(cluster, permission, format!("/{root}/{api}/{within}{plural}"), params, |object| object);
    while let Some(object) = listing.next().await? {
        each(object);
    }
    Ok(())
}

/// `None` if there is no such object.
pub(super) async fn named<T: DeserializeOwned + Send + 'static>(
    cluster: &Cluster,
    collection: Collection,
    namespace: &str,
    name: &str,
) -> Result<Option<T>, KubeError> {
    let mut found = None;
    list_in(cluster, collection, Scope::Named(namespace, name), |object| found = Some(object)).await?;
    Ok(found)
}

/// Any object of which only the metadata matters.
pub type Named = Slim<serde::de::IgnoredAny>;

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
    /// The target before the VerticalPodAutoscaler's own `minAllowed` and `maxAllowed`.
    pub uncapped_target: ResourceList,
    pub upper_bound: ResourceList,
}
