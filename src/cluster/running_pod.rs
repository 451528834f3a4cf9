//! From a pod's manifest to the slim value that moves read, and the watch of all pods.

use super::{Cluster, Meta, PodObject, Watch, isolation, slim::digest, slim::workload_of};
use crate::model::{
    AffinityTerm, Controller, ControllerKind, HOSTNAME_LABEL, KOPS_SPOT_LABEL, LabelSelector, MARKET_LABELS,
    PLACEHOLDER_KEY, Pod, PodName, PodRules, PodSpec, PodState, Workload, ZONE_LABEL,
};
use jiff::SignedDuration;
use std::sync::Arc;

/// Bounds the memory of one pod: how many labels, volumes, ports, and conditions of its rules are kept.
const MAX_ENTRIES: usize = 128;
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const DAEMONSET_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
const DEFAULT_GRACE_SECONDS: i64 = 30;

pub struct WatchedPod {
    pub pod: Pod,
    /// Its containers have exited for good.
    pub has_finished: bool,
}

impl Cluster {
    pub fn watch_pods(&self) -> Watch<WatchedPod> {
        self.watch_pods_where(None, |object| WatchedPod {
            pod: object.slim(),
            has_finished: object.has_finished(),
        })
    }
}

/// Karpenter also takes a duration as the value. Only `false` says that the object may be disrupted.
pub(super) fn forbids_disruption(metadata: &Meta) -> bool {
    ["karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict"]
        .iter()
        .any(|key| metadata.annotation(key).is_some_and(|value| value != "false"))
}

/// A pod that is larger is never moved. Its anti-affinity is taken to keep every other pod off its own node.
fn bounded(mut pod: Pod) -> Pod {
    if pod.spec.entries() + pod.labels.entries().len() + pod.volumes.len() > MAX_ENTRIES {
        let spec = Arc::make_mut(&mut pod.spec);
        let all = || Some(LabelSelector::default());
        let alone = AffinityTerm {
            selector: all(),
            namespaces: Vec::new(),
            namespace_selector: all(),
            topology_key: HOSTNAME_LABEL.into(),
        };
        spec.rules = PodRules { anti_affinity: vec![alone], ..PodRules::default() };
        (pod.volumes, spec.market_preferences, spec.has_special_needs) = (Box::default(), Vec::new(), true);
    }
    pod
}

impl PodObject {
    pub fn slim(&self) -> Pod {
        let Self { metadata, spec, status } = self;
        let ready = status.condition("Ready");
        let state = match (metadata.deleted_at(), ready) {
            (Some(grace_ends), _) => PodState::Terminating { grace_ends },
            (None, Some(ready)) => PodState::Ready { since: ready.last_transition_time.unwrap_or_default() },
            (None, None) => PodState::NotReady,
        };
        bounded(Pod {
            name: PodName { namespace: metadata.namespace().into(), name: metadata.name().into() },
            uid: metadata.uid().into(),
            node: spec.node_name.as_deref().filter(|name| !name.is_empty()).map(Into::into),
            created: metadata.created().unwrap_or_default(),
            state,
            was_evicted: status
                .condition("DisruptionTarget")
                .is_some_and(|one| one.reason == "EvictionByEvictionAPI"),
            has_restarted: status.all_containers().any(|container| container.restart_count > 0),
            isolation: isolation::of(metadata).map(Box::new),
            labels: metadata.labels().take(MAX_ENTRIES + 1).collect(),
            volumes: spec.volumes.iter().filter_map(|volume| volume.tie()).collect(),
            spec: Arc::new(self.slim_spec()),
        })
    }

    fn slim_spec(&self) -> PodSpec {
        let Self { metadata, spec, status } = self;
        let may_be_lost = |volume: &str| {
            metadata.annotation(SAFE_VOLUMES).is_some_and(|names| names.split(',').any(|name| name == volume))
        };
        let is_on_market = |key: &str| MARKET_LABELS.contains(&key) || key == KOPS_SPOT_LABEL;
        let is_placeholder = metadata.label(PLACEHOLDER_KEY).is_some();
        PodSpec {
            controller: self.controller(),
            shape: Arc::new(spec.shape_with(status)),
            priority: spec.priority,
            grace: SignedDuration::from_secs(
                spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS),
            ),
            is_daemon: metadata.owner_uid("DaemonSet").is_some()
                || metadata.annotation("kubernetes.io/config.mirror").is_some()
                || metadata.annotation(DAEMONSET_POD) == Some("true"),
            is_placeholder,
            is_overprovisioning: spec.is_overprovisioning(),
            safe_to_evict: metadata.annotation(SAFE_TO_EVICT).and_then(|value| value.parse().ok()),
            do_not_disrupt: forbids_disruption(metadata),
            has_local_storage: spec
                .volumes
                .iter()
                .any(|volume| volume.is_local() && !may_be_lost(&volume.name)),
            market_preferences: spec.preferences().filter(|one| is_on_market(&one.key)).cloned().collect(),
            tolerates_cordon: spec.tolerates_cordon(),
            // A fence stands for seconds, and the next turn must be planned as if it were gone.
            rules: if is_placeholder { PodRules::default() } else { spec.rules(metadata) },
            lacks_readiness_probe: spec.lacks_readiness_probe(metadata),
            has_shared_volume: spec.volumes.iter().any(|volume| volume.is_shared()),
            prefers_other_nodes: spec.prefers_apart(metadata, HOSTNAME_LABEL),
            prefers_other_zones: spec.prefers_apart(metadata, ZONE_LABEL),
            has_special_needs: spec.has_special_needs(),
        }
    }

    fn controller(&self) -> Option<Controller> {
        if isolation::of(&self.metadata).is_some() {
            let (replica_set, deployment, _) = isolation::replica_set_of(&self.metadata)?;
            let workload = Workload::new(self.metadata.namespace(), "Deployment", deployment).into();
            return Some(Controller {
                kind: ControllerKind::Replicated,
                id: digest(&replica_set.uid),
                workload,
            });
        }
        let owner = self.metadata.controller()?;
        // Other projects have kinds of the same names, which behave in ways of their own.
        let kind = match (&*owner.api_version, &*owner.kind) {
            ("apps/v1", "ReplicaSet" | "StatefulSet") | ("v1", "ReplicationController") => {
                ControllerKind::Replicated
            }
            ("batch/v1", "Job") => ControllerKind::Job,
            _ => ControllerKind::Custom,
        };
        let workload = workload_of(&owner.kind, &owner.name, &self.metadata).into();
        Some(Controller { kind, id: digest(&owner.uid), workload })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn slim(pod: Value) -> Pod {
        serde_json::from_value::<PodObject>(pod).unwrap().slim()
    }

    #[test]
    fn only_the_probe_of_the_apps_own_container_counts() {
        let container =
            |name, has_probe: bool| json!({"name": name, "readinessProbe": has_probe.then(|| json!({}))});
        for (containers, default, lacks_one) in [
            ([container("app", true), container("logs", false)], None, false),
            ([container("app", false), container("istio-proxy", true)], None, true),
            ([container("linkerd-proxy", true), container("app", false)], None, true),
            ([container("agent", true), container("app", false)], Some("app"), true),
        ] {
            let annotations = default.map(|name| json!({"kubectl.kubernetes.io/default-container": name}));
            let pod =
                slim(json!({"metadata": {"annotations": annotations}, "spec": {"containers": containers}}));
            assert_eq!(pod.spec.lacks_readiness_probe, lacks_one, "{containers:?}");
        }
    }

    #[test]
    fn storage_that_a_second_pod_could_write_to_is_shared() {
        for (volume, is_shared) in [
            (json!({"nfs": {"server": "a", "path": "/"}}), true),
            (json!({"persistentVolumeClaim": {"claimName": "a"}}), true),
            (json!({"csi": {"driver": "nfs.csi.k8s.io"}}), true),
            (json!({"csi": {"driver": "secrets-store.csi.k8s.io", "readOnly": true}}), false),
            (json!({"emptyDir": {}}), false),
        ] {
            assert_eq!(
                slim(json!({"spec": {"volumes": [volume]}})).spec.has_shared_volume,
                is_shared,
                "{volume}"
            );
        }
    }

    #[test]
    fn a_pod_that_is_being_resized_counts_at_its_larger_size() {
        let resources = |cpu, memory| json!({"requests": {"cpu": cpu, "memory": memory}});
        let pod = slim(json!({
            "spec": {"containers": [{"name": "app", "resources": resources("1", "4Gi")}, {"name": "proxy", "resources": resources("100m", "1Gi")}]},
            "status": {"containerStatuses": [{"name": "app", "resources": resources("3", "2Gi")}]},
        }));
        let requests = &pod.spec.shape.requests;
        assert_eq!((requests.millicpu, requests.mib), (3100, 5 * 1024));
    }
}
