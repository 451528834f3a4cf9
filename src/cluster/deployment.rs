//! What Deployments run, so that commands can read the flags of the autoscaler and of a dry run.

use super::{Cluster, KubeError, Permission, listing::Listing};
use k8s_openapi::api::{apps::v1 as apps, core::v1 as core};
use kube::{ResourceExt, api::ListParams};

pub struct Deployment {
    pub namespace: String,
    pub name: String,
    pub replicas: i32,
    pub containers: Vec<Container>,
}

pub struct Container {
    pub image: String,
    /// Its command and arguments as the program gets them, also where a shell starts it.
    /// A variable whose value cannot be seen from here keeps its `$`.
    pub words: Vec<String>,
}

impl Cluster {
    /// Those of one namespace, or of all.
    pub async fn deployments(&self, namespace: Option<&str>) -> Result<Vec<Deployment>, KubeError> {
        let permission = Permission::cluster_wide(&["list"], "apps", "deployments");
        let (within, permission) = match namespace {
            Some(namespace) => (format!("namespaces/{namespace}/"), permission.within(namespace, None)),
            None => (String::new(), permission),
        };
        let (path, mut all) = (format!("/apis/apps/v1/{within}deployments"), Vec::new());
        let mut listing =
            Listing::new(self, permission, path, ListParams::default(), |one: apps::Deployment| plain(&one));
        while let Some(deployment) = listing.next().await? {
            all.extend(deployment);
        }
        Ok(all)
    }
}

fn plain(deployment: &apps::Deployment) -> Option<Deployment> {
    let container = |container: &core::Container| Container {
        image: container.image.clone().unwrap_or_default(),
        words: words(container, deployment),
    };
    let spec = deployment.spec.as_ref()?;
    Some(Deployment {
        namespace: deployment.namespace().unwrap_or_default(),
        name: deployment.name_any(),
        replicas: spec.replicas.unwrap_or(1),
        containers: spec.template.spec.as_ref()?.containers.iter().map(container).collect(),
    })
}

/// Fills in `$(NAME)` from the container's environment, as the kubelet does.
fn words(container: &core::Container, deployment: &apps::Deployment) -> Vec<String> {
    let mut words: Vec<_> = container.command.iter().chain(&container.args).flatten().cloned().collect();
    for variable in container.env.iter().flatten() {
        let field = variable.value_from.as_ref().and_then(|source| source.field_ref.as_ref());
        let own_namespace =
            field.filter(|field| field.field_path == "metadata.namespace").and(deployment.namespace());
        if let Some(value) = variable.value.clone().or(own_namespace) {
            words.iter_mut().for_each(|word| *word = word.replace(&format!("$({})", variable.name), &value));
        }
    }
    let is_shell = words
        .first()
        .and_then(|program| program.rsplit('/').next())
        .is_some_and(|name| ["sh", "bash", "ash", "dash"].contains(&name));
    if is_shell { words.iter().flat_map(|script| shlex::Shlex::new(script)).collect() } else { words }
}
