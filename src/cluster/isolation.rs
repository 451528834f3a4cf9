//! Restarts a Deployment of one replica, as `kubectl rollout restart` does, so that its new pod starts before the old one stops.

use super::{Access, Cluster, KubeError, MANAGER, objects, request, slim::Slim};
use crate::model::{ClusterState, Workload};
use jiff::Timestamp;
use k8s_openapi::{api::apps::v1 as apps, apimachinery::pkg::util::intstr::IntOrString};
use kube::api::{Api, Patch, PatchParams};
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;

const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct RolloutSpec {
    paused: bool,
    strategy: apps::DeploymentStrategy,
}

/// For one replica. Kubernetes rounds a share up for the surge, and down for what may be unavailable.
fn can_surge(is_paused: bool, strategy: &apps::DeploymentStrategy) -> bool {
    let pods = |amount: &Option<IntOrString>, round: fn(f64) -> f64| match amount.as_ref()? {
        IntOrString::Int(pods) => Some(f64::from(*pods)),
        IntOrString::String(share) => Some(round(share.strip_suffix('%')?.parse::<f64>().ok()? / 100.0)),
    };
    let rolling = strategy
        .rolling_update
        .as_ref()
        .filter(|_| !is_paused && strategy.type_.as_deref() == Some("RollingUpdate"));
    rolling.is_some_and(|one| {
        pods(&one.max_surge, f64::ceil) >= Some(1.0) && pods(&one.max_unavailable, f64::floor) == Some(0.0)
    })
}

/// A restart of any other would also roll out a change that is waiting, or stop its only Ready pod.
fn may_be_restarted(deployment: &apps::Deployment) -> bool {
    deployment.spec.as_ref().zip(deployment.status.as_ref()).is_some_and(|(spec, status)| {
        [spec.replicas, status.replicas, status.updated_replicas, status.available_replicas] == [Some(1); 4]
            && status.observed_generation == deployment.metadata.generation
            && spec.strategy.as_ref().is_some_and(|strategy| can_surge(spec.paused == Some(true), strategy))
    })
}

impl Cluster {
    pub(super) async fn mark_surging(&self, state: &mut ClusterState) -> Result<(), KubeError> {
        let replicas = Arc::make_mut(&mut state.replicas);
        let mark = |Slim { metadata, spec, .. }: Slim<RolloutSpec>| {
            if let Some(own) =
                replicas.get_mut(&Workload::new(metadata.namespace(), "Deployment", metadata.name()))
            {
                // An operator would take the annotation away again, and so restart it a second time.
                own.can_surge = metadata.controller().is_none() && can_surge(spec.paused, &spec.strategy);
            }
        };
        objects::list(self, objects::DEPLOYMENTS, mark).await
    }

    /// False where the Deployment, as it is this moment, may not be restarted.
    pub async fn restart(&self, workload: &Workload) -> Result<bool, KubeError> {
        let (api, permission) = (
            Api::<apps::Deployment>::namespaced(self.client.clone(), &workload.namespace),
            Access::RestartDeployments.permission("", None),
        );
        let Some(deployment) =
            request(&permission, api.get_opt(&workload.name)).await?.filter(may_be_restarted)
        else {
            return Ok(false);
        };
        let template =
            json!({"metadata": {"annotations": {RESTARTED_AT: format!("{:.0}", Timestamp::now())}}});
        let patch = json!({"metadata": {"resourceVersion": deployment.metadata.resource_version}, "spec": {"template": template}});
        let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
        match request(&permission, api.patch(&workload.name, &params, &Patch::Merge(patch))).await {
            Err(error) if error.has_code(404) || error.has_code(409) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_deployment_that_starts_its_new_pod_first_may_be_restarted() {
        let with = |pointer: &str, value: serde_json::Value| {
            let mut deployment = json!({
                "metadata": {"generation": 2},
                "spec": {"replicas": 1, "paused": false, "selector": {}, "template": {}, "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}}},
                "status": {"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1},
            });
            *deployment.pointer_mut(pointer).unwrap() = value;
            may_be_restarted(&serde_json::from_value(deployment).unwrap())
        };
        assert!(
            with("/spec/paused", json!(false))
                && with("/spec/strategy/rollingUpdate/maxUnavailable", json!(0))
        );
        for (pointer, value) in [
            ("/spec/paused", json!(true)),
            ("/spec/replicas", json!(2)),
            ("/spec/strategy", json!({"type": "Recreate"})),
            ("/spec/strategy/rollingUpdate/maxSurge", json!("0%")),
            ("/spec/strategy/rollingUpdate/maxUnavailable", json!(1)),
            ("/spec/strategy/rollingUpdate/maxUnavailable", json!("100%")),
            ("/status/observedGeneration", json!(1)),
            ("/status/replicas", json!(2)),
            ("/status/updatedReplicas", json!(0)),
            ("/status/availableReplicas", json!(0)),
        ] {
            assert!(!with(pointer, value), "{pointer}");
        }
    }
}
