//! Takes a pod out of its ReplicaSet, and puts it back.
//!
//! Without the ReplicaSet's label the pod stays in its Services, and the ReplicaSet starts another. The ReplicaSet
//! stays its owner, though not its controller, so the pod is still deleted with its Deployment.

use super::{Access, Cluster, KubeError, MANAGER, Meta, Slim, objects, request};
use crate::model::{ISOLATION_ANNOTATION, Isolation, NodeName, Pod, PodName, TEMPLATE_HASH_LABEL};
use k8s_openapi::{api::core::v1 as api, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::api::{Api, Patch, PatchParams};
use serde::Deserialize;
use serde_json::{Value, json};

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// A patch fails if the pod has changed since it was read, as it does whenever its kubelet reports.
const TRIES: usize = 3;

/// `None` also where a person has put the label back.
pub(super) fn of(pod: &Meta) -> Option<Isolation> {
    let text = pod.annotation(ISOLATION_ANNOTATION).filter(|_| pod.label(TEMPLATE_HASH_LABEL).is_none())?;
    Some(serde_json::from_str(text).unwrap_or_default())
}

/// With the two parts of its name: that of the Deployment, and the value of the label.
pub(super) fn replica_set_of(pod: &Meta) -> Option<(&OwnerReference, &str, &str)> {
    let owner = pod.owners().iter().find(|owner| owner.kind == "ReplicaSet")?;
    let (deployment, hash) = owner.name.rsplit_once('-')?;
    Some((owner, deployment, hash))
}

/// A running pod that is out of its ReplicaSet.
pub struct IsolatedPod {
    pub name: PodName,
    pub node: Option<NodeName>,
    pub isolation: Isolation,
    /// By this a person puts it back.
    pub command: String,
}

impl IsolatedPod {
    fn of(Slim { metadata, spec, .. }: Slim<Placement>) -> Option<Self> {
        let (isolation, (.., hash)) = (of(&metadata)?, replica_set_of(&metadata)?);
        let (namespace, name) = (metadata.namespace(), metadata.name());
        metadata.deleted_at().is_none().then(|| Self {
            name: PodName { namespace: namespace.into(), name: name.into() },
            node: spec.node_name,
            isolation,
            command: format!("kubectl -n {namespace} label pod {name} {TEMPLATE_HASH_LABEL}={hash}"),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Placement {
    node_name: Option<NodeName>,
}

/// The change to a pod's metadata that takes it out of its ReplicaSet or, with no `isolation`, puts it back.
fn membership(pod: &Meta, isolation: Option<&Isolation>) -> Option<Value> {
    let (replica_set, _, hash) = replica_set_of(pod)?;
    let is_member = isolation.is_none();
    let is_other_way_now =
        if is_member { of(pod).is_some() } else { pod.label(TEMPLATE_HASH_LABEL) == Some(hash) };
    is_other_way_now.then(|| {
        json!({
            "labels": {TEMPLATE_HASH_LABEL: is_member.then_some(hash)},
            "annotations": {ISOLATION_ANNOTATION: isolation.map(|isolation| json!(isolation).to_string())},
            "ownerReferences": [{"uid": replica_set.uid, "controller": is_member}],
        })
    })
}

impl Cluster {
    pub async fn isolated_pods(&self) -> Result<Vec<IsolatedPod>, KubeError> {
        let (mut all, scope) = (Vec::new(), objects::Scope::WithoutLabel(TEMPLATE_HASH_LABEL));
        objects::list_in(self, objects::PODS, scope, |pod| all.extend(IsolatedPod::of(pod))).await?;
        Ok(all)
    }

    /// False where the pod has gone, or is not in a Deployment's ReplicaSet.
    pub async fn isolate(&self, pod: &Pod, isolation: &Isolation) -> Result<bool, KubeError> {
        self.edit_pod(pod, |metadata| membership(metadata, Some(isolation))).await
    }

    /// The ReplicaSet then has one pod too many. It would rather delete a pod that shares a node with a sibling than
    /// the newest, which may not serve yet, so `surplus` is marked as the one to go.
    pub async fn put_back(&self, pod: &Pod, surplus: Option<&Pod>) -> Result<bool, KubeError> {
        if self.running_pod(pod).await?.is_none_or(|metadata| of(&metadata).is_none()) {
            return Ok(false);
        }
        if let Some(surplus) = surplus {
            let lowest = json!({"annotations": {DELETION_COST: i32::MIN.to_string()}});
            self.edit_pod(surplus, |_| Some(lowest.clone())).await?;
        }
        self.edit_pod(pod, |metadata| membership(metadata, None)).await
    }

    /// It takes effect only if the pod is still out of its ReplicaSet. An eviction that arrived after the pod had
    /// been put back would leave the workload with neither the pod nor its replacement.
    pub async fn evict_isolated(&self, pod: &Pod) -> Result<bool, KubeError> {
        match self.running_pod(pod).await?.filter(|metadata| of(metadata).is_some()) {
            Some(metadata) => self.evict_version(pod, Some(metadata.resource_version())).await,
            None => Ok(false),
        }
    }

    /// As it is this moment. `None` if it is terminating or gone.
    async fn running_pod(&self, pod: &Pod) -> Result<Option<Meta>, KubeError> {
        let PodName { namespace, name } = &pod.name;
        let found: Option<objects::Named> = objects::named(self, objects::PODS, namespace, name).await?;
        let is_it = |metadata: &Meta| metadata.uid() == &*pod.uid && metadata.deleted_at().is_none();
        Ok(found.map(|found| found.metadata).filter(is_it))
    }

    /// False where the pod has gone, or `change` has none for it.
    async fn edit_pod(&self, pod: &Pod, change: impl Fn(&Meta) -> Option<Value>) -> Result<bool, KubeError> {
        let pods = Api::<api::Pod>::namespaced(self.client.clone(), &pod.name.namespace);
        let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
        let (permission, mut outcome) = (Access::IsolatePods.permission("", None), Ok(false));
        for _ in 0..TRIES {
            let Some(present) = self.running_pod(pod).await? else { return Ok(false) };
            let Some(mut metadata) = change(&present) else { return Ok(false) };
            metadata["resourceVersion"] = json!(present.resource_version());
            let patch = Patch::Strategic(json!({"metadata": metadata}));
            outcome = request(&permission, pods.patch_metadata(&pod.name.name, &params, &patch))
                .await
                .map(|_| true);
            if !outcome.as_ref().is_err_and(KubeError::is_overtaken) {
                break;
            }
        }
        outcome
    }
}
