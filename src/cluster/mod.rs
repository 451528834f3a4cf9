//! The calls to Kubernetes. kube's types stop here: the rooms above get plain data.

mod budget;
mod config_map;
mod cordon;
mod deployment;
mod error;
mod event;
mod isolation;
mod lease;
mod lease_store;
mod listing;
mod node;
pub mod objects;
mod oversized;
mod permission;
mod placeholder;
mod pod;
mod pod_rules;
mod pod_watch;
mod resource_list;
mod review;
mod running_pod;
mod selectors;
mod slim;
mod spacing;
mod state;
mod surge;
#[cfg(test)]
mod tests;
mod unplaced_pod;
mod volume;
mod volume_zones;
mod watch;

pub use config_map::ConfigMap;
pub use cordon::MovingNode;
pub use deployment::Deployment;
pub use error::KubeError;
pub use event::{Event, Subject};

pub use isolation::IsolatedPod;
pub use lease::{LeaseRecord, Sickness};
pub use lease_store::LeaseStore;
pub use node::{NodeObject, OfferPool};
pub use permission::{Access, Permission, Target};
pub use placeholder::PlaceholderOrder;
pub use pod::{ContainerStatus, PodObject};
pub use resource_list::ResourceList;
pub use running_pod::WatchedPod;
pub use slim::workload_of;
pub use slim::{Meta, Slim};
pub use unplaced_pod::{Unplaced, UnplacedPod};
pub use watch::{WATCH_SILENCE, Watch, WatchUpdate};

use anyhow::Context;
use error::request;
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Config, Resource,
    config::{KubeConfigOptions, Kubeconfig},
};
use std::{path::Path, time::Duration};

/// The field manager, and the component in Events.
pub const MANAGER: &str = "ca-priority-helper";
const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

#[derive(Clone)]
pub struct Cluster {
    config: Config,
    client: Client,
    /// It does not retry by itself, since a watch that is being retried would pass for a quiet one.
    watch_client: Client,
    /// It does not retry a refusal long after the decision. Nor has it the watches' timer, which
    /// runs on while a connection is idle, and so could cut a request off at any moment.
    eviction_client: Client,
    pub namespace: String,
}

impl Cluster {
    pub async fn connect(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
        namespace: Option<&str>,
    ) -> anyhow::Result<Self> {
        let options = KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
        let config = match (kubeconfig, context) {
            (Some(path), _) => load(path, &options).await,
            (None, Some(_)) => Config::from_kubeconfig(&options).await.map_err(Into::into),
            (None, None) => Config::infer().await.map_err(Into::into),
        };
        let mut config = config.context(
            "cannot load a Kubernetes configuration; check --kubeconfig, KUBECONFIG and --context",
        )?;
        config.connect_timeout = Some(Duration::from_secs(5));

        Self::open(
            config,
            namespace.map(str::to_owned).or_else(pod_namespace).unwrap_or_else(|| "kube-system".to_owned()),
        )
    }

    /// The same cluster over new connections, which the current runtime drives.
    pub fn reopened(&self) -> anyhow::Result<Self> {
        Self::open(self.config.clone(), self.namespace.clone())
    }

    fn open(config: Config, namespace: String) -> anyhow::Result<Self> {
        let client = |config| Client::try_from(config).context("cannot use the Kubernetes configuration");
        let without_retry = |read_timeout| {
            let mut config = config.clone();
            (config.default_retry, config.read_timeout) = (false, read_timeout);
            client(config)
        };
        let (watch_client, eviction_client) = (without_retry(Some(WATCH_SILENCE))?, without_retry(None)?);
        Ok(Self { client: client(config.clone())?, watch_client, eviction_client, config, namespace })
    }

    fn namespaced<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn version(&self) -> Result<String, KubeError> {
        Ok(request(&Permission::cluster_wide(&["get"], "", "its version"), self.client.apiserver_version())
            .await?
            .git_version)
    }
}

/// `None` outside a pod.
pub fn pod_namespace() -> Option<String> {
    std::fs::read_to_string(POD_NAMESPACE_FILE).ok().map(|name| name.trim().to_owned())
}

async fn load(path: &Path, options: &KubeConfigOptions) -> anyhow::Result<Config> {
    Ok(Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, options).await?)
}
