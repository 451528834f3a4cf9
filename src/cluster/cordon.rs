//! What a move does to a node and its pods: annotating, cordoning and evicting.

use super::{Access, Cluster, KubeError, MANAGER, request};
use crate::{
    model::{Install, MOVE_ANNOTATION, NodeName, Pod, SCALE_DOWN_DISABLED, SCALE_DOWN_PAUSED},
    moves::{Cordon, Move, Step},
};
use k8s_openapi::api::core::v1 as api;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, EvictParams, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};

/// A node as it is this moment. A write fails if it has changed since.
pub struct MovingNode {
    pub name: NodeName,
    resource_version: Option<String>,
    pub cordon: Cordon,
    pub move_annotation: Option<String>,
    is_scale_down_disabled: bool,
    scale_down_paused_by: Option<Install>,
}

impl Cluster {
    pub async fn moving_node(&self, name: &NodeName) -> Result<Option<MovingNode>, KubeError> {
        let (nodes, permission) =
            (Api::<api::Node>::all(self.client.clone()), Access::CordonNodes.permission("", None));
        Ok(request(&permission, nodes.get_opt(name)).await?.map(|node| {
            // The API server notes who set each field, also where someone undid our cordon and made their own.
            let set_it = |fields: &Value| fields.pointer("/f:spec/f:unschedulable").is_some();
            let entries = node
                .managed_fields()
                .iter()
                .filter(|entry| entry.fields_v1.as_ref().is_some_and(|fields| set_it(&fields.0)));
            let setters: Vec<_> = entries.map(|entry| entry.manager.as_deref()).collect();
            let cordon = match node.spec.as_ref().and_then(|spec| spec.unschedulable) {
                Some(true) if setters == [Some(MANAGER)] => Cordon::Ours,
                Some(true) => Cordon::SomeoneElses,
                _ => Cordon::None,
            };
            MovingNode {
                name: name.clone(),
                resource_version: node.resource_version(),
                cordon,
                move_annotation: node.annotations().get(MOVE_ANNOTATION).cloned(),
                is_scale_down_disabled: node
                    .annotations()
                    .get(SCALE_DOWN_DISABLED)
                    .is_some_and(|value| value == "true"),
                scale_down_paused_by: node
                    .annotations()
                    .get(SCALE_DOWN_PAUSED)
                    .map(|name| name.as_str().into()),
            }
        }))
    }

    /// The cordon is set in the same write, so it is never there without the state.
    pub async fn store_move(&self, node: &MovingNode, state: &Move) -> Result<(), KubeError> {
        let cordons = state.step >= Step::Cordoned && node.cordon == Cordon::None;
        let spec = if cordons { json!({"unschedulable": true}) } else { json!({}) };
        self.patch_node(node, json!({MOVE_ANNOTATION: state.to_text()}), spec).await
    }

    /// Lifts the move's own cordon in the same write, unless that is to stay.
    pub async fn remove_move(&self, node: &MovingNode, keeps_cordon: bool) -> Result<(), KubeError> {
        let uncordons = node.cordon == Cordon::Ours && !keeps_cordon;
        let spec = if uncordons { json!({"unschedulable": null}) } else { json!({}) };
        self.patch_node(node, json!({MOVE_ANNOTATION: null}), spec).await
    }

    /// A node whose user has disabled its scale-down is left as it is, so that resuming cannot enable it.
    pub async fn pause_scale_down(&self, name: &NodeName, install: &Install) -> Result<(), KubeError> {
        let Some(node) = self.moving_node(name).await?.filter(|node| !node.is_scale_down_disabled) else {
            return Ok(());
        };
        self.patch_node(&node, json!({SCALE_DOWN_DISABLED: "true", SCALE_DOWN_PAUSED: install}), json!({}))
            .await
    }

    pub async fn resume_scale_down(&self, name: &NodeName, install: &Install) -> Result<(), KubeError> {
        let is_paused = |node: &MovingNode| node.scale_down_paused_by.as_ref() == Some(install);
        let Some(node) = self.moving_node(name).await?.filter(is_paused) else { return Ok(()) };
        self.patch_node(&node, json!({SCALE_DOWN_DISABLED: null, SCALE_DOWN_PAUSED: null}), json!({})).await
    }

    async fn patch_node(&self, node: &MovingNode, annotations: Value, spec: Value) -> Result<(), KubeError> {
        let patch = json!({"metadata": {"resourceVersion": node.resource_version, "annotations": annotations}, "spec": spec});
        let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
        let (nodes, permission) =
            (Api::<api::Node>::all(self.client.clone()), Access::CordonNodes.permission("", None));
        request(&permission, nodes.patch_metadata(&node.name, &params, &Patch::Merge(patch))).await.map(drop)
    }

    /// False where its budget does not allow that now, or it has gone.
    pub async fn evict(&self, pod: &Pod) -> Result<bool, KubeError> {
        let pods = Api::<api::Pod>::namespaced(self.eviction_client.clone(), &pod.name.namespace);
        // A StatefulSet's next pod has the same name.
        let preconditions = Some(Preconditions { uid: Some(pod.uid.to_string()), resource_version: None });
        let params = EvictParams {
            delete_options: Some(DeleteParams { preconditions, ..DeleteParams::default() }),
            ..EvictParams::default()
        };
        match request(&Access::EvictPods.permission("", None), pods.evict(&pod.name.name, &params)).await {
            Err(error) if [404, 409, 429].into_iter().any(|code| error.has_code(code)) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }
}
