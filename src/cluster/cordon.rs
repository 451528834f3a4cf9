//! What a move does to a node and its pods: annotating, cordoning and evicting.

use super::{Access, Cluster, KubeError, MANAGER, request};
use crate::{
    model::{MOVE_ANNOTATION, NodeName, Pod, SCALE_DOWN_DISABLED, SCALE_DOWN_PAUSED},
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
    pub(super) uid: Option<String>,
    resource_version: Option<String>,
    pub cordon: Cordon,
    pub move_annotation: Option<String>,
    is_scale_down_ours: bool,
}

/// The API server notes who set each field, also where someone undid our change and made their own.
fn is_set_by_us_alone(node: &api::Node, field: &str) -> bool {
    let entries = node.managed_fields().iter();
    let setters =
        entries.filter(|entry| entry.fields_v1.as_ref().is_some_and(|all| all.0.pointer(field).is_some()));
    setters.map(|entry| entry.manager.as_deref()).eq([Some(MANAGER)])
}

impl Cluster {
    pub async fn moving_node(&self, name: &NodeName) -> Result<Option<MovingNode>, KubeError> {
        let (nodes, permission) =
            (Api::<api::Node>::all(self.client.clone()), Access::CordonNodes.permission("", None));
        Ok(request(&permission, nodes.get_opt(name)).await?.map(|node| {
            let cordon = match node.spec.as_ref().and_then(|spec| spec.unschedulable) {
                Some(true) if is_set_by_us_alone(&node, "/f:spec/f:unschedulable") => Cordon::Ours,
                Some(true) => Cordon::SomeoneElses,
                _ => Cordon::None,
            };
            let scale_down =
                format!("/f:metadata/f:annotations/f:{}", SCALE_DOWN_DISABLED.replace('/', "~1"));
            MovingNode {
                name: name.clone(),
                uid: node.uid(),
                resource_version: node.resource_version(),
                cordon,
                move_annotation: node.annotations().get(MOVE_ANNOTATION).cloned(),
                is_scale_down_ours: is_set_by_us_alone(&node, &scale_down),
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

    /// Ends a pause of scale-down that 0.2.0 began. Where the node's owner has set that annotation too, it stays.
    pub async fn resume_scale_down(&self, name: &NodeName) -> Result<(), KubeError> {
        let Some(node) = self.moving_node(name).await? else { return Ok(()) };
        let mut annotations = json!({SCALE_DOWN_PAUSED: null});
        if node.is_scale_down_ours {
            annotations[SCALE_DOWN_DISABLED] = Value::Null;
        }
        self.patch_node(&node, annotations, json!({})).await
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
        self.evict_version(pod, None).await
    }

    pub(super) async fn evict_version(&self, pod: &Pod, version: Option<&str>) -> Result<bool, KubeError> {
        let pods = Api::<api::Pod>::namespaced(self.eviction_client.clone(), &pod.name.namespace);
        // A StatefulSet's next pod has the same name.
        let preconditions = Some(Preconditions {
            uid: Some(pod.uid.to_string()),
            resource_version: version.map(str::to_owned),
        });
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
