//! Placeholders: pods that do nothing but ask for what a workload's pod will need.

use super::{Access, Cluster, KubeError, Permission, request, running_pod::SAFE_TO_EVICT};
use crate::{
    model::{
        Install, MoveSettings, NodeName, OS_LABEL, PLACEHOLDER_KEY, Placeholder, PodShape, PodUid,
        Requirement, TaintEffect,
    },
    moves::{Move, PodToMove},
};
use k8s_openapi::api::{core::v1 as api, scheduling::v1::PriorityClass};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, PostParams},
    core::Request,
};
use serde_json::{Map, Value, json};

/// A node's name can be too long for a label.
const NODE_ANNOTATION: &str = "ca-priority-helper/for-node";
const OWNER_ANNOTATION: &str = "ca-priority-helper/owner";

pub struct ListedPlaceholder {
    /// The node whose pod it stands for.
    pub for_node: NodeName,
    owner: Option<Install>,
    pub placeholder: Placeholder,
}

impl ListedPlaceholder {
    /// The placeholders of a move in version 1 name no owner.
    pub fn may_be_of(&self, install: &Install) -> bool {
        self.owner.as_ref().is_none_or(|owner| owner == install)
    }
}

fn name(for_pod: &PodUid) -> String {
    format!("room-for-{for_pod}")
}

/// It meets the restricted Pod Security level, and has no token.
fn spec(shape: &PodShape, settings: &MoveSettings) -> Value {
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
        .map(|term| json!({"matchExpressions": ([&term[..], &shape.selector].concat())}))
        .collect();
    let toleration = |key: Option<&str>, value: Option<&str>, effect: Option<TaintEffect>| json!({"key": key, "operator": if value.is_some() { "Equal" } else { "Exists" }, "value": value, "effect": effect});
    let own =
        shape.tolerations.iter().map(|one| toleration(one.key.as_deref(), one.value.as_deref(), one.effect));
    json!({
            // With this and safe-to-evict, a placeholder that a crash leaves behind holds no node for long.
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
    })
}

impl Cluster {
    pub async fn placeholders(&self, namespace: &str) -> Result<Vec<ListedPlaceholder>, KubeError> {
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
            let annotation = |key| pod.annotations().get(key).map(String::as_str);
            let (for_node, owner) =
                (annotation(NODE_ANNOTATION)?.into(), annotation(OWNER_ANNOTATION).map(Into::into));
            Some(ListedPlaceholder { for_node, owner, placeholder })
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
        PodToMove { pod, shape, .. }: &PodToMove,
        state: &Move,
        settings: &MoveSettings,
    ) -> Result<(), KubeError> {
        let mut annotations = json!({NODE_ANNOTATION: node, SAFE_TO_EVICT: "true"});
        state.owner.iter().for_each(|owner| annotations[OWNER_ANNOTATION] = json!(owner));
        let metadata = json!({"name": name(&pod.uid), "labels": {PLACEHOLDER_KEY: &*pod.uid}, "annotations": annotations});
        let spec = spec(shape, settings);
        match self.create_pod(&state.placeholder_namespace, metadata, spec, &PostParams::default()).await {
            Err(error) if !error.has_code(409) => Err(error),
            _ => Ok(()),
        }
    }

    /// The priority that admission would give a placeholder, or `None` if it would never preempt a pod.
    ///
    /// Only a PriorityClass can forbid preemption, and the cluster may have a default one, so a dry run asks.
    pub async fn preempting_priority(&self, settings: &MoveSettings) -> Result<Option<i32>, KubeError> {
        let spec = spec(
            &PodShape { selector: vec![Requirement::equals(OS_LABEL, "linux")], ..PodShape::plain(1, 16) },
            settings,
        );
        let (metadata, dry_run) =
            (json!({"generateName": "room-for-"}), PostParams { dry_run: true, ..Default::default() });
        let admitted = self
            .create_pod(&settings.placeholder_namespace, metadata, spec, &dry_run)
            .await?
            .spec
            .unwrap_or_default();
        Ok((admitted.preemption_policy.as_deref() != Some("Never")).then(|| admitted.priority.unwrap_or(0)))
    }

    async fn create_pod(
        &self,
        namespace: &str,
        metadata: Value,
        spec: Value,
        params: &PostParams,
    ) -> Result<api::Pod, KubeError> {
        let body = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).to_string();
        let create = async {
            let post = Request::new(format!("/api/v1/namespaces/{namespace}/pods"))
                .create(params, body.into_bytes());
            self.client.request(post.map_err(kube::Error::BuildRequest)?).await
        };
        request(&Access::KeepPlaceholders.permission(namespace, None), create).await
    }

    /// The value of a PriorityClass. `None` if there is no such class.
    pub async fn priority_of(&self, class: &str) -> Result<Option<i32>, KubeError> {
        let permission = Permission::cluster_wide(&["get"], "scheduling.k8s.io", "priorityclasses");
        let classes = Api::<PriorityClass>::all(self.client.clone());
        Ok(request(&permission, classes.get_opt(class)).await?.map(|class| class.value))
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
