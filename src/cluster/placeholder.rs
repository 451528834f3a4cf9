//! Placeholders: pods that do nothing but hold room, keep a replacement off some nodes, or keep the autoscaler off one.

use super::{
    Access, Cluster, KubeError, MovingNode, Permission, request, running_pod::SAFE_TO_EVICT, slim::digest,
};
use crate::{
    model::{
        Install, MoveSettings, NodeName, OS_LABEL, PLACEHOLDER_KEY, Placeholder, PlaceholderPurpose, Pod,
        PodShape, Requirement, TaintEffect,
    },
    moves::{Fence, PodToMove, replacement_labels, turn_length},
};
use k8s_openapi::api::{core::v1 as api, scheduling::v1::PriorityClass};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, PostParams},
    core::Request,
};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// A node's name can be too long for a label.
const NODE_ANNOTATION: &str = "ca-priority-helper/for-node";
/// It holds a digest of that name, by which one move lists its own.
const NODE_LABEL: &str = "ca-priority-helper/node-digest";
const OWNER_ANNOTATION: &str = "ca-priority-helper/owner";

pub struct ListedPlaceholder {
    owner: Option<Install>,
    pub placeholder: Placeholder,
}

impl ListedPlaceholder {
    /// The placeholders of a move in version 1 name no owner.
    pub fn may_be_of(&self, install: &Install) -> bool {
        self.owner.as_ref().is_none_or(|owner| owner == install)
    }
}

/// What the placeholders of one move have in common.
pub struct PlaceholderOrder<'a> {
    pub for_node: &'a MovingNode,
    pub owner: &'a Install,
    pub namespace: &'a str,
    pub settings: &'a MoveSettings,
}

/// It meets the restricted Pod Security level, has no token, and requests nothing.
fn idle_spec(settings: &MoveSettings) -> Value {
    json!({
        // With this, a placeholder that a crash leaves behind holds no node for long.
        "activeDeadlineSeconds": settings.timeout.as_secs().saturating_mul(3).max(60),
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "priorityClassName": settings.placeholder_priority_class,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": "pause",
            "image": settings.placeholder_image,
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        }],
    })
}

fn spec_of_room(shape: &PodShape, settings: &MoveSettings) -> Value {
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
    let mut spec = idle_spec(settings);
    spec["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    spec["tolerations"] =
        own.chain([toleration(Some(PLACEHOLDER_KEY), None, Some(TaintEffect::NoSchedule))]).collect();
    spec["containers"][0]["resources"] = json!({"requests": requests, "limits": other});
    spec
}

/// It names its node, so it counts from the moment that it is created, and no cordon or anti-affinity keeps it off.
fn spec_on(node: &NodeName, settings: &MoveSettings) -> Value {
    let mut spec = idle_spec(settings);
    (spec["nodeName"], spec["tolerations"]) = (json!(node), json!([{"operator": "Exists"}]));
    spec
}

impl Cluster {
    pub async fn placeholders(
        &self,
        namespace: &str,
        for_node: Option<&NodeName>,
    ) -> Result<Vec<ListedPlaceholder>, KubeError> {
        let selector =
            for_node.map_or(PLACEHOLDER_KEY.to_owned(), |node| format!("{NODE_LABEL}={}", digest(node)));
        let (pods, ours) = (
            Api::<api::Pod>::namespaced(self.client.clone(), namespace),
            ListParams::default().labels(&selector),
        );
        let plain = |pod: api::Pod| {
            let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
            let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
            let annotation = |key| pod.annotations().get(key).map(String::as_str);
            let placeholder = Placeholder {
                name: pod.name_any().into(),
                purpose: PlaceholderPurpose::of_label(pod.labels().get(PLACEHOLDER_KEY)?),
                for_node: annotation(NODE_ANNOTATION)?.into(),
                runs_on: node
                    .filter(|_| phase == Some("Running") && pod.metadata.deletion_timestamp.is_none())
                    .map(Into::into),
                has_failed: matches!(phase, Some("Failed" | "Succeeded")),
            };
            Some(ListedPlaceholder { owner: annotation(OWNER_ANNOTATION).map(Into::into), placeholder })
        };
        Ok(request(&Access::KeepPlaceholders.permission(namespace, None), pods.list(&ours))
            .await?
            .into_iter()
            .filter_map(plain)
            .collect())
    }

    pub async fn hold_room(&self, order: &PlaceholderOrder<'_>, one: &PodToMove) -> Result<(), KubeError> {
        let (name, purpose) =
            (format!("room-for-{}", one.pod.uid), PlaceholderPurpose::RoomFor(one.pod.uid.clone()));
        self.create_placeholder(order, name, purpose, spec_of_room(&one.shape, order.settings)).await
    }

    /// Keeps the replacement of `pod` off every node that shares the fence's domain.
    pub async fn put_up_fence(
        &self,
        order: &PlaceholderOrder<'_>,
        pod: &Pod,
        fence: &Fence,
    ) -> Result<(), KubeError> {
        let labels = BTreeMap::from_iter(replacement_labels(pod));
        // An empty selector would bar every pod of the namespace.
        if labels.is_empty() {
            return Ok(());
        }
        let term = json!({
            "labelSelector": {"matchLabels": labels},
            "namespaces": [pod.name.namespace],
            "topologyKey": fence.topology_key,
        });
        let mut spec = spec_on(&fence.node, order.settings);
        spec["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        // After a crash it would keep the workload's other new pods off those nodes too, so it ends with the turn.
        let turn = pod.spec.grace.saturating_add(turn_length(order.settings.timeout).saturating_mul(2));
        spec["activeDeadlineSeconds"] = json!(turn.as_secs());
        let name = format!("fence-{}-{:08x}", pod.uid, digest(&fence.node));
        self.create_placeholder(order, name, PlaceholderPurpose::Fence, spec).await
    }

    pub async fn keep_from_scale_down(&self, order: &PlaceholderOrder<'_>) -> Result<(), KubeError> {
        let (name, spec) =
            (format!("keep-{}", order.for_node.name), spec_on(&order.for_node.name, order.settings));
        self.create_placeholder(order, name, PlaceholderPurpose::NoScaleDown, spec).await
    }

    async fn create_placeholder(
        &self,
        order: &PlaceholderOrder<'_>,
        name: String,
        purpose: PlaceholderPurpose,
        spec: Value,
    ) -> Result<(), KubeError> {
        let is_safe_to_evict = (purpose != PlaceholderPurpose::NoScaleDown).to_string();
        let annotations = json!({NODE_ANNOTATION: order.for_node.name, OWNER_ANNOTATION: order.owner, SAFE_TO_EVICT: is_safe_to_evict});
        // `kubectl drain` refuses a node that has a pod without a controller. And this way it is deleted with the node that it serves.
        let MovingNode { name: node, uid, .. } = order.for_node;
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid, "controller": true});
        let labels = json!({PLACEHOLDER_KEY: purpose.label(), NODE_LABEL: digest(node).to_string()});
        let metadata =
            json!({"name": name, "labels": labels, "annotations": annotations, "ownerReferences": [owner]});
        match self.create_pod(order.namespace, metadata, spec, &PostParams::default()).await {
            Err(error) if !error.has_code(409) => Err(error),
            _ => Ok(()),
        }
    }

    /// The priority that admission would give a placeholder, or `None` if it would never preempt a pod.
    ///
    /// Only a PriorityClass can forbid preemption, and the cluster may have a default one, so a dry run asks.
    pub async fn preempting_priority(&self, settings: &MoveSettings) -> Result<Option<i32>, KubeError> {
        let spec = spec_of_room(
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
        let (name, at_once) = (&placeholder.name, DeleteParams::default().grace_period(0));
        match request(&Access::KeepPlaceholders.permission(namespace, None), pods.delete(name, &at_once))
            .await
        {
            Err(error) if !error.has_code(404) => Err(error),
            _ => Ok(()),
        }
    }
}
