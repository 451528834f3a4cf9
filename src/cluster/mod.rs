//! The connection to Kubernetes, and the few shapes of its objects that the helper reads.

pub mod lease;
mod node;
pub mod objects;
pub mod quantity;
mod slim;

pub use node::NodeObject;
pub use slim::{Meta, Slim, SlimKind};

use crate::model::text::error_chain;
use anyhow::Context;
use k8s_openapi::{NamespaceResourceScope, api::core::v1::ConfigMap};
use kube::{
    Api, Client, Config, Resource,
    config::{KubeConfigOptions, Kubeconfig},
};
use std::{path::Path, time::Duration};

/// The field manager, and the component in Events.
pub const MANAGER: &str = "ca-priority-helper";
const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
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
        let own_namespace =
            || std::fs::read_to_string(POD_NAMESPACE_FILE).ok().map(|name| name.trim().to_owned());
        Ok(Self {
            client: Client::try_from(config).context("cannot use the Kubernetes configuration")?,
            namespace: namespace
                .map(str::to_owned)
                .or_else(own_namespace)
                .unwrap_or_else(|| "kube-system".to_owned()),
        })
    }

    pub fn namespaced<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn config_map(&self, name: &str) -> Result<Option<ConfigMap>, KubeError> {
        let right = format!("get configmaps named {name} in {}", self.namespace);
        request(&right, self.namespaced::<ConfigMap>().get_opt(name)).await
    }
}

async fn load(path: &Path, options: &KubeConfigOptions) -> anyhow::Result<Config> {
    Ok(Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, options).await?)
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum KubeError {
    #[error("Kubernetes denied {right}; grant that to this account in a Role or ClusterRole")]
    Denied { right: String },
    #[error("Kubernetes cannot {right}: {message}")]
    Refused { right: String, code: u16, message: String },
    #[error("cannot reach Kubernetes to {right}: {detail}")]
    Unreachable { right: String, detail: String },
}

impl KubeError {
    /// `right` names the verbs and the resource, as in "list nodes".
    pub fn new(right: &str, error: &kube::Error) -> Self {
        let right = right.to_owned();
        match error {
            // An admission policy or a quota also answers 403, and then its own words matter.
            kube::Error::Api(status) if status.code == 403 && status.message.contains(" cannot ") => {
                Self::Denied { right }
            }
            kube::Error::Api(status) => {
                Self::Refused { right, code: status.code, message: status.message.clone() }
            }
            other => Self::Unreachable { right, detail: error_chain(other) },
        }
    }

    pub fn unanswered(right: &str) -> Self {
        Self::Unreachable { right: right.to_owned(), detail: "no answer in time".to_owned() }
    }

    pub fn has_code(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }
}

/// One request, with a deadline and an error that names the right it needs.
pub async fn request<T>(right: &str, call: impl Future<Output = kube::Result<T>>) -> Result<T, KubeError> {
    match tokio::time::timeout(REQUEST_TIMEOUT, call).await {
        Ok(result) => result.map_err(|error| KubeError::new(right, &error)),
        Err(_) => Err(KubeError::unanswered(right)),
    }
}
