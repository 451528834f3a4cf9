//! What Deployments run, so that `doctor` can read the autoscaler's flags.

use super::{Cluster, KubeError, Permission, request};
use k8s_openapi::api::{apps::v1 as apps, core::v1 as core};
use kube::{Api, ResourceExt};

pub struct Deployment {
    /// As `namespace/name`.
    pub name: String,
    pub containers: Vec<Container>,
}

pub struct Container {
    pub image: String,
    /// Its command and arguments, split at spaces in case a shell runs them.
    pub words: Vec<String>,
}

impl Cluster {
    /// Those of one namespace, or of all.
    pub async fn deployments(&self, namespace: Option<&str>) -> Result<Vec<Deployment>, KubeError> {
        let permission = Permission::cluster_wide(&["list"], "apps", "deployments");
        let (api, permission) = match namespace {
            Some(namespace) => {
                (Api::namespaced(self.client.clone(), namespace), permission.within(namespace, None))
            }
            None => (Api::all(self.client.clone()), permission),
        };
        Ok(request(&permission, api.list(&Default::default())).await?.iter().filter_map(plain).collect())
    }
}

fn plain(deployment: &apps::Deployment) -> Option<Deployment> {
    let container = |container: &core::Container| Container {
        image: container.image.clone().unwrap_or_default(),
        words: words(container, deployment),
    };
    Some(Deployment {
        name: format!("{}/{}", deployment.namespace().unwrap_or_default(), deployment.name_any()),
        containers: deployment
            .spec
            .as_ref()?
            .template
            .spec
            .as_ref()?
            .containers
            .iter()
            .map(container)
            .collect(),
    })
}

/// Fills in `$(NAME)` from the container's environment, as the kubelet does.
fn words(container: &core::Container, deployment: &apps::Deployment) -> Vec<String> {
    let mut line =
        container.command.iter().chain(&container.args).flatten().cloned().collect::<Vec<_>>().join(" ");
    for variable in container.env.iter().flatten() {
        let field = variable.value_from.as_ref().and_then(|source| source.field_ref.as_ref());
        let own_namespace =
            field.filter(|field| field.field_path == "metadata.namespace").and(deployment.namespace());
        if let Some(value) = variable.value.clone().or(own_namespace) {
            line = line.replace(&format!("$({})", variable.name), &value);
        }
    }
    line.split_whitespace().map(str::to_owned).collect()
}
