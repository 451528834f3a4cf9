//! The running cluster as a snapshot stores it: what `simulate` starts from. No pod is named.

use crate::model::*;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunningCluster {
    pub autoscaler: AutoscalerSettings,
    pub nodes: BTreeMap<NodeName, Node>,
    pub pods: Vec<AlikePods>,
    pub workloads: Vec<WorkloadSize>,
    /// By namespace. `None` if they could not be read.
    pub budgets: Option<BTreeMap<SmolStr, Vec<Budget>>>,
    /// By the namespace, and then the name, of the claim.
    pub volumes: BTreeMap<SmolStr, BTreeMap<SmolStr, Volume>>,
    pub namespaces: BTreeMap<SmolStr, Labels>,
    /// How many more pods run on nodes that are not billed as EC2 instances, such as Fargate's.
    pub pods_elsewhere: usize,
    /// `None` where no VerticalPodAutoscaler has a recommendation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oversized: Option<Vec<Oversized>>,
}

/// Pods that differ only in where they run, since when, and with which volumes.
///
/// This is the stored form of `Pod`. It has no names, and holds a spec once for all replicas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AlikePods {
    pub namespace: SmolStr,
    pub labels: Labels,
    pub spec: Arc<PodSpec>,
    pub replicas: Vec<Replica>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replica {
    pub node: Option<NodeName>,
    pub created: Timestamp,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<PodVolume>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkloadSize {
    pub workload: Workload,
    pub replicas: Replicas,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bounds: Option<ReplicaBounds>,
}

/// The keys of the labels that some selector reads. Any other label has no bearing on where a pod runs.
struct KeysRead<'a> {
    of_pods: BTreeSet<&'a str>,
    of_nodes: BTreeSet<&'a str>,
    of_namespaces: BTreeSet<&'a str>,
}

impl<'a> KeysRead<'a> {
    fn in_cluster(cluster: &'a ClusterState) -> Self {
        let specs = || cluster.pods.iter().map(|pod| &*pod.spec);
        let budgets = cluster.budgets.iter().flat_map(|all| all.values().flatten());
        let of_pods =
            specs().flat_map(|spec| spec.rules.conditions()).chain(budgets.flat_map(|one| &one.selector.0));
        let of_volumes =
            cluster.volumes.values().flat_map(|volume| volume.terms.iter().flatten()).map(|one| &one.key);
        let of_nodes = specs().flat_map(PodSpec::node_label_keys).chain(of_volumes).map(SmolStr::as_str);
        let terms = specs().flat_map(|spec| spec.rules.affinity.iter().chain(&spec.rules.anti_affinity));
        let of_namespaces = terms.flat_map(|term| &term.namespace_selector).flat_map(|selector| &selector.0);
        Self {
            of_pods: of_pods.map(|one| &*one.key).collect(),
            of_nodes: of_nodes.chain(standard_labels().map(|key| key as &str)).collect(),
            of_namespaces: of_namespaces.map(|one| &*one.key).collect(),
        }
    }
}

fn only(labels: &Labels, keys: &BTreeSet<&str>) -> Labels {
    labels
        .entries()
        .iter()
        .map(|label| (&*label.0, &*label.1))
        .filter(|(key, _)| keys.contains(key))
        .collect()
}

impl RunningCluster {
    /// Leaves out what is only passing: terminating pods, and moves with their placeholders and isolated pods.
    pub fn of(
        cluster: &ClusterState,
        autoscaler: AutoscalerSettings,
        bounds: &BTreeMap<Workload, ReplicaBounds>,
    ) -> Self {
        let keys = KeysRead::in_cluster(cluster);
        let node = |(name, node): (&str, &Node)| {
            let labels = node.offer.labels.iter().filter(|label| keys.of_nodes.contains(&*label.0));
            let stored = Node {
                is_cordoned: node.is_cordoned && node.move_annotation.is_none(),
                is_deletion_candidate: false,
                is_being_drained: false,
                move_annotation: None,
                scale_down_paused_by: None,
                offer: NodeOffer { labels: Arc::new(labels.cloned().collect()), ..node.offer.clone() },
                ..node.clone()
            };
            (name.into(), stored)
        };
        let size = |(workload, replicas): (&Workload, &Replicas)| WorkloadSize {
            workload: workload.clone(),
            replicas: *replicas,
            bounds: bounds.get(workload).copied(),
        };
        let mut workloads = Vec::from_iter(cluster.replicas.iter().map(size));
        workloads.sort_by(|a, b| a.workload.cmp(&b.workload));
        let mut volumes = BTreeMap::<_, BTreeMap<_, _>>::new();
        for ((namespace, claim), volume) in cluster.volumes.iter() {
            volumes
                .entry(namespace.clone())
                .or_default()
                .insert(claim.clone(), Volume { driver: None, ..volume.clone() });
        }
        let is_elsewhere = |pod: &&Arc<Pod>| {
            !pod.spec.is_daemon && pod.node.as_ref().is_some_and(|node| !cluster.nodes.contains_key(&**node))
        };
        Self {
            autoscaler,
            oversized: None,
            pods_elsewhere: cluster.pods.iter().filter(is_elsewhere).count(),
            nodes: cluster.nodes.iter().map(|(name, one)| node((name, one))).collect(),
            pods: alike_pods(cluster, &keys.of_pods),
            workloads,
            budgets: cluster.budgets.as_ref().map(|all| (**all).clone().into_iter().collect()),
            volumes,
            namespaces: cluster
                .namespaces
                .iter()
                .map(|(name, labels)| (name.clone(), only(labels, &keys.of_namespaces)))
                .collect(),
        }
    }

    /// Whether anything runs in it that a node could be added or removed for.
    pub fn has_workloads(&self) -> bool {
        self.pods.iter().any(|alike| !alike.spec.is_daemon && !alike.replicas.is_empty())
    }

    /// All but its nodes and pods.
    pub fn listed_state(&self) -> ClusterState {
        let volumes = self.volumes.iter().flat_map(|(namespace, claims)| {
            claims.iter().map(|(claim, volume)| ((namespace.clone(), claim.clone()), volume.clone()))
        });
        let daemon_sets = self.pods.iter().filter(|alike| alike.spec.is_daemon).filter_map(|alike| {
            let workload = &alike.spec.controller.as_ref()?.workload;
            (workload.kind == "DaemonSet").then(|| (workload, (*alike.spec.shape).clone()))
        });
        ClusterState {
            daemon_sets: Arc::new(BTreeMap::from_iter(daemon_sets).into_values().collect()),
            budgets: self.budgets.clone().map(|all| Arc::new(all.into_iter().collect())),
            volumes: Arc::new(volumes.collect()),
            replicas: Arc::new(
                self.workloads.iter().map(|one| (one.workload.clone(), one.replicas)).collect(),
            ),
            namespaces: Arc::new(self.namespaces.clone().into_iter().collect()),
            ..ClusterState::default()
        }
    }
}

/// A workload's pods come together, the newest first, so that its first entry is the one that it would make more of.
fn alike_pods(cluster: &ClusterState, keys: &BTreeSet<&str>) -> Vec<AlikePods> {
    let is_in_view =
        |pod: &Pod| pod.node.as_ref().map_or(!pod.spec.is_daemon, |node| cluster.nodes.contains_key(&**node));
    let mut pods = Vec::from_iter(
        cluster
            .pods
            .iter()
            .filter(|pod| pod.is_active_replica() && !pod.spec.is_placeholder && is_in_view(pod)),
    );
    pods.sort_by_key(|pod| (pod.workload(), std::cmp::Reverse(pod.created), &pod.name));
    let mut all = Vec::<AlikePods>::new();
    for pod in pods {
        let (namespace, labels) = (pod.name.namespace.clone(), only(&pod.labels, keys));
        let replica = Replica { node: pod.node.clone(), created: pod.created, volumes: pod.volumes.to_vec() };
        match all
            .last_mut()
            .filter(|last| (&last.namespace, &last.labels, &last.spec) == (&namespace, &labels, &pod.spec))
        {
            Some(last) => last.replicas.push(replica),
            None => {
                all.push(AlikePods { namespace, labels, spec: pod.spec.clone(), replicas: vec![replica] })
            }
        }
    }
    all
}

impl AlikePods {
    /// As yet without a name and a uid.
    pub fn pod(&self, replica: &Replica) -> Pod {
        Pod {
            name: PodName { namespace: self.namespace.clone(), name: SmolStr::default() },
            node: replica.node.clone(),
            created: replica.created,
            labels: self.labels.clone(),
            volumes: replica.volumes.clone().into(),
            spec: self.spec.clone(),
            ..Pod::default()
        }
    }
}
