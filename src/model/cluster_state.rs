//! The running cluster: its nodes and pods, and the budgets, volumes and replica counts that bear on moving them.

use super::{
    LabelSelector, Labels, NodeName, NodesByName, Pod, PodShape, PodUid, Requirement, Resources, Workload,
};
use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use std::{
    borrow::Borrow,
    collections::VecDeque,
    hash::{Hash, Hasher},
    sync::Arc,
};

/// A move looks every two seconds, so this is many times what can be deleted between two looks.
const DELETIONS_KEPT: usize = 4096;

/// Cheap to clone, so that a long judgement can work on one moment while the watch goes on.
#[derive(Clone, Default)]
pub struct ClusterState {
    pub nodes: Arc<NodesByName>,
    pub pods: Arc<Pods>,
    /// `None` if they cannot be read.
    pub budgets: Option<Arc<Budgets>>,
    pub volumes: Arc<Volumes>,
    /// Of Deployments, ReplicaSets and StatefulSets. Empty where the account may not list those.
    pub replicas: Arc<HashMap<Workload, Replicas>>,
    /// Their labels, for a `namespaceSelector`. Empty where the account may not list them.
    pub namespaces: Arc<HashMap<SmolStr, Labels>>,
    /// How many volumes of each CSI driver a node can attach. Empty where the account may not list CSINodes.
    pub attach_limits: Arc<HashMap<NodeName, Vec<(SmolStr, usize)>>>,
    /// The pod of each DaemonSet, also of one that has no node yet. Empty where the account may not list them.
    pub daemon_sets: Arc<Vec<PodShape>>,
    /// What ResourceQuotas still let a namespace's new pods request. An amount is negative where one is exceeded.
    pub quota_left: Arc<HashMap<SmolStr, Resources>>,
}

/// By namespace.
pub type Budgets = HashMap<SmolStr, Vec<Budget>>;
/// By the namespace and name of the claim.
pub type Volumes = HashMap<(SmolStr, SmolStr), Volume>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Volume {
    /// Node selector terms, of which one must hold where it is used.
    pub terms: Vec<Vec<Requirement>>,
    pub driver: Option<SmolStr>,
    /// Only one node at a time can mount it.
    pub is_for_one_node: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replicas {
    pub desired: u32,
    /// `minReadySeconds`.
    pub min_ready: SignedDuration,
    /// A Deployment's `maxSurge`, in pods. It is 0 where a pod cannot leave its ReplicaSet and go on serving.
    #[serde(alias = "can_surge", deserialize_with = "count_or_flag")]
    pub max_surge: u32,
    /// A StatefulSet has pods of an earlier revision. With `OnDelete`, an eviction would upgrade one.
    pub has_outdated_pods: bool,
}

/// Snapshots of 0.2.0 say only whether one more pod is allowed.
fn count_or_flag<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Count(u32),
        Flag(bool),
    }
    Ok(match Stored::deserialize(deserializer)? {
        Stored::Count(count) => count,
        Stored::Flag(flag) => flag.into(),
    })
}

/// The `minReplicas` and `maxReplicas` of a HorizontalPodAutoscaler.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplicaBounds {
    pub min: u32,
    pub max: u32,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub selector: LabelSelector,
    pub allows_an_eviction: bool,
    /// It has `maxUnavailable: 0`, or is short of pods already, so one more Ready pod would not earn an eviction.
    #[serde(default)]
    pub forbids_replacing: bool,
}

impl ClusterState {
    pub fn budgets_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Budget> {
        let in_namespace = self.budgets.as_ref().and_then(|budgets| budgets.get(&pod.name.namespace));
        in_namespace.into_iter().flatten().filter(|budget| budget.selector.selects(&pod.labels))
    }
}

/// A key that takes one pointer. A plan copies the index of all pods, so its size counts several times.
#[derive(Clone)]
struct ByUid(Arc<Pod>);

impl Borrow<PodUid> for ByUid {
    fn borrow(&self) -> &PodUid {
        &self.0.uid
    }
}

impl Hash for ByUid {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.uid.hash(state);
    }
}

impl PartialEq for ByUid {
    fn eq(&self, other: &Self) -> bool {
        self.0.uid == other.0.uid
    }
}

impl Eq for ByUid {}

/// The pods that have not finished, by uid, by node and by workload.
#[derive(Clone, Default)]
pub struct Pods {
    by_uid: foldhash::HashSet<ByUid>,
    by_node: HashMap<Option<NodeName>, Vec<Arc<Pod>>>,
    by_workload: HashMap<Arc<Workload>, Vec<Arc<Pod>>>,
    /// The few that a move has taken out of their ReplicaSets, also while they terminate.
    isolated: Vec<Arc<Pod>>,
    placeholders: Vec<Arc<Pod>>,
    /// The latest pods that finished or were deleted without being evicted.
    ended_by_themselves: VecDeque<PodUid>,
    /// For each node that has pods: when one last began to terminate.
    left_at: HashMap<NodeName, Timestamp>,
}

impl Pods {
    /// Says whether that changed anything.
    pub fn insert(&mut self, mut pod: Pod) -> bool {
        let known = self.get(&pod.uid);
        if known.is_some_and(|known| **known == pod) {
            return false;
        }
        // During a rollout a workload has two specs, so more than its newest pod is compared.
        let siblings = pod.workload().map_or(&[][..], |workload| self.of(workload)).iter().rev().take(8);
        if let Some(twin) = known.into_iter().chain(siblings).find(|other| other.spec == pod.spec) {
            (pod.spec, pod.labels) = (twin.spec.clone(), pod.labels.shared_with(&twin.labels));
        }
        // A node's name is too long to be stored inline, so its pods share one copy.
        if let Some((node, _)) = self.by_node.get_key_value(&pod.node) {
            pod.node.clone_from(node);
        }
        self.remove(&pod.uid);
        if let (Some(node), super::PodState::Terminating { grace_ends }) = (&pod.node, pod.state)
            && !pod.spec.is_daemon
            && !pod.spec.is_placeholder
        {
            self.left_at.insert(
                node.clone(),
                super::shifted(grace_ends, SignedDuration::ZERO.saturating_sub(pod.spec.grace)),
            );
        }
        self.index(Arc::new(pod));
        true
    }

    /// Takes a pod back as it was. Unlike `insert`, it makes no copy of what other holders share.
    pub fn restore(&mut self, pod: Arc<Pod>) {
        self.remove(&pod.uid);
        self.index(pod);
    }

    fn index(&mut self, pod: Arc<Pod>) {
        self.by_node.entry(pod.node.clone()).or_default().push(pod.clone());
        if let Some(workload) = pod.workload() {
            self.by_workload.entry(workload.clone()).or_default().push(pod.clone());
        }
        self.isolated.extend(pod.isolation.is_some().then(|| pod.clone()));
        self.placeholders.extend(pod.spec.is_placeholder.then(|| pod.clone()));
        self.by_uid.insert(ByUid(pod));
    }

    pub fn remove(&mut self, uid: &PodUid) -> bool {
        let Some(ByUid(pod)) = self.by_uid.take(uid) else { return false };
        remove_from(&mut self.by_node, &pod.node, &pod);
        if pod.isolation.is_some() {
            self.isolated.retain(|other| !Arc::ptr_eq(other, &pod));
        }
        if pod.spec.is_placeholder {
            self.placeholders.retain(|other| !Arc::ptr_eq(other, &pod));
        }
        if let Some(node) = pod.node.as_ref().filter(|_| !self.by_node.contains_key(&pod.node)) {
            self.left_at.remove(node);
        }
        pod.workload().into_iter().for_each(|workload| remove_from(&mut self.by_workload, workload, &pod));
        true
    }

    /// Removes a pod that has finished or been deleted, and remembers whether someone evicted it.
    pub fn end(&mut self, pod: &Pod) -> bool {
        let was_known = self.remove(&pod.uid);
        if was_known && !pod.was_evicted {
            if self.ended_by_themselves.len() == DELETIONS_KEPT {
                self.ended_by_themselves.pop_front();
            }
            self.ended_by_themselves.push_back(pod.uid.clone());
        }
        was_known
    }

    /// Whether the pod is known to have finished or been deleted in some other way than by an eviction.
    pub fn left_without_eviction(&self, uid: &PodUid) -> bool {
        match self.get(uid) {
            Some(pod) => pod.is_terminating() && !pod.was_evicted,
            None => self.ended_by_themselves.contains(uid),
        }
    }

    pub fn get(&self, uid: &PodUid) -> Option<&Arc<Pod>> {
        self.by_uid.get(uid).map(|one| &one.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.by_uid.iter().map(|one| &one.0)
    }

    pub fn on(&self, node: &str) -> &[Arc<Pod>] {
        self.by_node.get(&Some(node.into())).map_or(&[], Vec::as_slice)
    }

    /// When a workload's pod last came to the node or, as far as that was seen, left it.
    pub fn changed_at(&self, node: &str) -> Option<Timestamp> {
        let of_workloads = self.on(node).iter().filter(|pod| !pod.spec.is_daemon && !pod.spec.is_placeholder);
        of_workloads.map(|pod| pod.created).chain(self.left_at.get(node).copied()).max()
    }

    pub fn requested_on(&self, node: &str) -> Resources {
        self.on(node).iter().map(|pod| pod.spec.shape.requests.resources()).sum()
    }

    pub fn isolated(&self) -> &[Arc<Pod>] {
        &self.isolated
    }

    pub fn placeholders(&self) -> &[Arc<Pod>] {
        &self.placeholders
    }

    pub fn of(&self, workload: &Workload) -> &[Arc<Pod>] {
        self.by_workload.get(workload).map_or(&[], Vec::as_slice)
    }
}

fn remove_from<K: Eq + std::hash::Hash>(index: &mut HashMap<K, Vec<Arc<Pod>>>, key: &K, pod: &Arc<Pod>) {
    let Some(pods) = index.get_mut(key) else { return };
    pods.retain(|other| !Arc::ptr_eq(other, pod));
    if pods.is_empty() {
        index.remove(key);
    }
}
