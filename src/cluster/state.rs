//! Lists the parts of the running cluster, for all namespaces or for one.

use super::{
    Cluster, KubeError, PodObject, Slim,
    budget::BudgetObject,
    error::unless_denied,
    objects::{self, Named, Scope},
    pod::PodObjectSpec,
    slim::workload_of,
    volume::{CsiNode, PersistentVolume},
};
use crate::model::{
    Budgets, ClusterState, Node, NodesByName, PodShape, Pods, ReplicaBounds, Replicas, Volumes, Workload,
};
use foldhash::HashMap;
use jiff::SignedDuration;
use serde::Deserialize;
use std::sync::Arc;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReplicatedSpec {
    replicas: u32,
    min_ready_seconds: u32,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RevisionStatus {
    replicas: u32,
    updated_replicas: u32,
    current_revision: Option<String>,
    update_revision: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HpaSpec {
    scale_target_ref: objects::TargetRef,
    min_replicas: Option<u32>,
    max_replicas: u32,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct WithTemplate {
    pub template: PodTemplate,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct PodTemplate {
    pub spec: PodObjectSpec,
}

impl Cluster {
    pub async fn pods(&self, scope: Scope<'_>) -> Result<Pods, KubeError> {
        let mut pods = Pods::default();
        objects::list_in(self, objects::PODS, scope, |pod: PodObject| pod.add_to(&mut pods)).await?;
        Ok(pods)
    }

    /// Those that are EC2 instances.
    pub async fn nodes(&self) -> Result<NodesByName, KubeError> {
        let (mut nodes, mut offers) = (NodesByName::new(), super::OfferPool::default());
        let add = |object: super::NodeObject| {
            let node = Node { offer: object.offer(&mut offers), ..object.facts() };
            nodes.extend((!object.is_off_ec2()).then(|| (object.metadata.name().into(), node.into())));
        };
        objects::list(self, objects::NODES, add).await?;
        Ok(nodes)
    }

    pub async fn replica_bounds(
        &self,
    ) -> Result<std::collections::BTreeMap<Workload, ReplicaBounds>, KubeError> {
        let mut all = std::collections::BTreeMap::new();
        let add = |Slim { metadata, spec, .. }: Slim<HpaSpec>| {
            let workload =
                Workload::new(metadata.namespace(), &spec.scale_target_ref.kind, &spec.scale_target_ref.name);
            all.insert(
                workload,
                ReplicaBounds { min: spec.min_replicas.unwrap_or(1), max: spec.max_replicas },
            );
        };
        objects::list(self, objects::HPAS, add).await?;
        Ok(all)
    }

    pub async fn budgets(&self, scope: Scope<'_>) -> Result<Budgets, KubeError> {
        let mut budgets = Budgets::default();
        let add = |budget: BudgetObject| {
            budgets.entry(budget.metadata.namespace().into()).or_default().extend(budget.slim());
        };
        objects::list_in(self, objects::BUDGETS, scope, add).await?;
        Ok(budgets)
    }

    pub async fn volumes(&self) -> Result<Volumes, KubeError> {
        let mut volumes = Volumes::default();
        let add =
            |volume: PersistentVolume| volumes.extend(volume.claim().map(|claim| (claim, volume.slim())));
        objects::list(self, objects::VOLUMES, add).await?;
        Ok(volumes)
    }

    /// The permission is optional, so a denial gives none.
    pub async fn replicas(&self, scope: Scope<'_>) -> Result<HashMap<Workload, Replicas>, KubeError> {
        let mut all = HashMap::<Workload, Replicas>::default();
        for (kind, collection) in
            [("ReplicaSet", objects::REPLICA_SETS), ("StatefulSet", objects::STATEFUL_SETS)]
        {
            // A Deployment keeps its earlier ReplicaSets, scaled to zero.
            let add = |Slim { metadata, spec, status }: Slim<ReplicatedSpec, RevisionStatus>| {
                if spec.replicas > 0 {
                    let sum = all.entry(workload_of(kind, metadata.name(), &metadata)).or_default();
                    sum.desired = sum.desired.saturating_add(spec.replicas);
                    sum.has_outdated_pods = status.current_revision != status.update_revision
                        && status.updated_replicas < status.replicas;
                    sum.min_ready =
                        sum.min_ready.max(SignedDuration::from_secs(spec.min_ready_seconds.into()));
                }
            };
            unless_denied(objects::list_in(self, collection, scope, add).await)?;
        }
        Ok(all)
    }

    /// The permission is optional, so a denial gives none.
    async fn daemon_sets(&self) -> Result<Vec<PodShape>, KubeError> {
        let mut all = Vec::new();
        let add = |one: Slim<WithTemplate>| all.push(one.spec.template.spec.shape());
        unless_denied(objects::list(self, objects::DAEMON_SETS, add).await)?;
        Ok(all)
    }

    /// All but nodes and pods. A part that cannot be read blocks the pods that it may concern.
    pub async fn listed_state(&self) -> (ClusterState, Option<KubeError>) {
        let (mut namespaces, mut limits) = (HashMap::default(), HashMap::default());
        let add_namespace =
            |one: Named| drop(namespaces.insert(one.metadata.name().into(), one.metadata.labels().collect()));
        let (budgets, volumes, mut replicas, daemon_sets, quota_left, of_namespaces) = futures::join!(
            self.budgets(Scope::All),
            self.volumes(),
            self.replicas(Scope::All),
            self.daemon_sets(),
            self.quota_left(),
            objects::list(self, objects::NAMESPACES, add_namespace),
        );
        let (mut of_limits, mut of_surge) = (Ok(()), Ok(()));
        if volumes.iter().flatten().any(|(_, volume)| volume.driver.is_some()) {
            let add = |node: CsiNode| drop(limits.insert(node.metadata.name().into(), node.attach_limits()));
            of_limits = unless_denied(objects::list(self, objects::CSI_NODES, add).await);
        }
        if let Ok(replicas) = &mut replicas {
            of_surge = self.add_max_surge(replicas).await;
        }
        let of_namespaces = unless_denied(of_namespaces);
        let errors = [
            budgets.as_ref().err(),
            volumes.as_ref().err(),
            replicas.as_ref().err(),
            daemon_sets.as_ref().err(),
            quota_left.as_ref().err(),
            of_namespaces.as_ref().err(),
            of_limits.as_ref().err(),
            of_surge.as_ref().err(),
        ];
        let error = errors.into_iter().flatten().next().cloned();
        let state = ClusterState {
            budgets: budgets.ok().map(Arc::new),
            volumes: volumes.unwrap_or_default().into(),
            replicas: replicas.unwrap_or_default().into(),
            namespaces: namespaces.into(),
            attach_limits: limits.into(),
            daemon_sets: daemon_sets.unwrap_or_default().into(),
            quota_left: quota_left.unwrap_or_default().into(),
            ..ClusterState::default()
        };
        (state, error)
    }

    /// One namespace as it is this moment. What belongs to no namespace is taken from `known`.
    pub async fn state_of(&self, namespace: &str, known: &ClusterState) -> Result<ClusterState, KubeError> {
        let scope = Scope::Namespace(namespace);
        let (pods, budgets, mut replicas) =
            futures::try_join!(self.pods(scope), self.budgets(scope), self.replicas(scope))?;
        for (workload, own) in &mut replicas {
            own.max_surge = known.replicas.get(workload).map_or(0, |known| known.max_surge);
        }
        Ok(ClusterState {
            pods: pods.into(),
            budgets: Some(budgets.into()),
            replicas: replicas.into(),
            ..known.clone()
        })
    }
}

impl PodObject {
    pub fn add_to(&self, pods: &mut Pods) {
        if !self.has_finished() {
            pods.insert(self.slim());
        }
    }
}
