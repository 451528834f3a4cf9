//! The two things that a return does to a workload: cordoning its node, and evicting its pods.

use super::{Access, Cluster, KubeError, MANAGER, request};
use crate::{
    model::{MOVE_ANNOTATION, NodeName, Resident},
    moves::{Cordon, Move, Step},
};
use k8s_openapi::api::core::v1 as api;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, EvictParams, Patch, PatchParams, Preconditions},
};
use serde_json::json;

/// A node as it is this moment. A write fails if it has changed since.
pub struct MovingNode {
    pub name: NodeName,
    resource_version: Option<String>,
    pub cordon: Cordon,
    /// The annotation.
    pub note: Option<String>,
}

impl Cluster {
    pub async fn moving_node(&self, name: &NodeName) -> Result<Option<MovingNode>, KubeError> {
        let (nodes, permission) =
            (Api::<api::Node>::all(self.client.clone()), Access::CordonNodes.permission("", None));
        Ok(request(&permission, nodes.get_opt(name)).await?.map(|node| {
            // The API server notes who set each field, also where someone undid our cordon and made their own.
            let set_it = |fields: &serde_json::Value| fields.pointer("/f:spec/f:unschedulable").is_some();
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
                note: node.annotations().get(MOVE_ANNOTATION).cloned(),
            }
        }))
    }

    /// Stores or removes the state. The cordon changes in the same write, so neither is ever left without the other.
    pub async fn store_move(&self, node: &MovingNode, state: Option<&Move>) -> Result<(), KubeError> {
        let mut patch = json!({"metadata": {"resourceVersion": node.resource_version, "annotations": {MOVE_ANNOTATION: state.map(Move::to_text)}}});
        match (state.is_some_and(|state| state.step >= Step::Cordoned), node.cordon) {
            (true, Cordon::None) => patch["spec"] = json!({"unschedulable": true}),
            (false, Cordon::Ours) => patch["spec"] = json!({"unschedulable": null}),
            _ => {}
        }
        let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
        let (nodes, permission) =
            (Api::<api::Node>::all(self.client.clone()), Access::CordonNodes.permission("", None));
        request(&permission, nodes.patch_metadata(&node.name, &params, &Patch::Merge(patch))).await.map(drop)
    }

    /// False where its budget does not allow that now, or it has gone.
    pub async fn evict(&self, pod: &Resident) -> Result<bool, KubeError> {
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
