//! Placeholders: pods that do nothing but ask for what a workload's pod will need, on spot.

use super::{Access, Cluster, KubeError, request};
use crate::{
    model::{NodeName, PLACEHOLDER_KEY, Placeholder, PodUid, Resident, ReturnSettings, TaintEffect},
    moves::Move,
};
use k8s_openapi::api::core::v1 as api;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams},
    core::Request,
};
use serde_json::{Map, Value, json};

/// A node's name can be too long for a label.
const NODE_ANNOTATION: &str = "ca-priority-helper/for-node";

fn name(for_pod: &PodUid) -> String {
    format!("room-for-{for_pod}")
}

/// It meets the restricted Pod Security level, and has no token.
fn manifest(node: &NodeName, pod: &Resident, state: &Move, settings: &ReturnSettings) -> Value {
    let shape = &pod.shape;
    let other: Map<_, _> = shape
        .requests
        .other
        .iter()
        .map(|(name, amount)| (name.to_string(), json!(amount.to_string())))
        .collect();
    let mut requests = other.clone();
    requests.extend([
        ("cpu".to_owned(), json!(format!("{}m", shape.requests.millicpu))),
        ("memory".to_owned(), json!(format!("{}Mi", shape.requests.mib))),
    ]);
    let none = [Vec::new()];
    let terms = if shape.affinity.is_empty() { &none[..] } else { &shape.affinity };
    let terms: Vec<_> = terms
        .iter()
        .map(|term| json!({"matchExpressions": ([&term[..], &shape.selector, &state.only_on].concat())}))
        .collect();
    let toleration = |key: Option<&str>, value: Option<&str>, effect: Option<TaintEffect>| json!({"key": key, "operator": if value.is_some() { "Equal" } else { "Exists" }, "value": value, "effect": effect});
    let own =
        shape.tolerations.iter().map(|one| toleration(one.key.as_deref(), one.value.as_deref(), one.effect));
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name(&pod.uid),
            "labels": {PLACEHOLDER_KEY: &*pod.uid},
            "annotations": {NODE_ANNOTATION: node, "cluster-autoscaler.kubernetes.io/safe-to-evict": "true"},
        },
        "spec": {
            // With this and the annotation above, one that a crash leaves behind holds no node for long.
            "activeDeadlineSeconds": settings.timeout.as_secs().saturating_mul(3).max(60),
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "priorityClassName": settings.placeholder_priority_class,
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
            "tolerations": own.chain([toleration(Some(PLACEHOLDER_KEY), None, Some(TaintEffect::NoSchedule))]).collect::<Vec<_>>(),
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "pause",
                "image": settings.placeholder_image,
                "resources": {"requests": requests, "limits": other},
                "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    })
}

impl Cluster {
    /// Each with the node whose pod it stands for.
    pub async fn placeholders(&self, namespace: &str) -> Result<Vec<(NodeName, Placeholder)>, KubeError> {
        let (pods, ours) = (
            Api::<api::Pod>::namespaced(self.client.clone(), namespace),
            ListParams::default().labels(PLACEHOLDER_KEY),
        );
        let plain = |pod: api::Pod| {
            let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
            let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
            let placeholder = Placeholder {
                for_pod: pod.labels().get(PLACEHOLDER_KEY)?.as_str().into(),
                runs_on: node
                    .filter(|_| phase == Some("Running") && pod.metadata.deletion_timestamp.is_none())
                    .map(Into::into),
                has_failed: matches!(phase, Some("Failed" | "Succeeded")),
            };
            Some((pod.annotations().get(NODE_ANNOTATION)?.as_str().into(), placeholder))
        };
        Ok(request(&Access::KeepPlaceholders.permission(namespace, None), pods.list(&ours))
            .await?
            .into_iter()
            .filter_map(plain)
            .collect())
    }

    pub async fn create_placeholder(
        &self,
        node: &NodeName,
        pod: &Resident,
        state: &Move,
        settings: &ReturnSettings,
    ) -> Result<(), KubeError> {
        let namespace = &state.placeholder_namespace;
        let body = manifest(node, pod, state, settings).to_string().into_bytes();
        let create = async {
            let post = Request::new(format!("/api/v1/namespaces/{namespace}/pods"))
                .create(&Default::default(), body);
            self.client.request_text(post.map_err(kube::Error::BuildRequest)?).await
        };
        match request(&Access::KeepPlaceholders.permission(namespace, None), create).await {
            Err(error) if !error.has_code(409) => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn delete_placeholder(
        &self,
        namespace: &str,
        placeholder: &Placeholder,
    ) -> Result<(), KubeError> {
        let pods = Api::<api::Pod>::namespaced(self.client.clone(), namespace);
        let (name, at_once) = (name(&placeholder.for_pod), DeleteParams::default().grace_period(0));
        match request(&Access::KeepPlaceholders.permission(namespace, None), pods.delete(&name, &at_once))
            .await
        {
            Err(error) if !error.has_code(404) => Err(error),
            _ => Ok(()),
        }
    }
}
