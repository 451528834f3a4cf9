//! Which new pod replaces each one that is out of its ReplicaSet.

use crate::model::{NodesByName, Pod, PodUid, Pods};
use std::{collections::BTreeMap, sync::Arc};

/// The replacement of each isolated pod.
pub type Replacements = BTreeMap<PodUid, PodUid>;

pub(super) fn revision(pod: &Pod) -> Option<u32> {
    pod.spec.controller.as_ref().map(|controller| controller.id)
}

/// The pod that an isolated one's ReplicaSet has started for it: the known one, else its newest that replaces no other.
pub(super) fn replacement_of<'p>(old: &Pod, known: &Replacements, pods: &'p Pods) -> Option<&'p Arc<Pod>> {
    let of_workload = pods.of(old.workload()?).iter();
    let replicas =
        Vec::from_iter(of_workload.filter(|one| one.is_active_replica() && revision(one) == revision(old)));
    let is_known = |one: &&&Arc<Pod>| known.get(&old.uid) == Some(&one.uid);
    let is_unclaimed = |one: &&&Arc<Pod>| known.values().all(|uid| *uid != one.uid);
    let has_started_one = replicas.len() as u32 >= old.isolation.as_ref()?.replicas;
    let newest = || replicas.iter().filter(is_unclaimed).max_by_key(|one| (one.created, &one.uid));
    replicas.iter().find(is_known).or_else(|| newest().filter(|_| has_started_one)).copied()
}

#[derive(Debug, PartialEq)]
pub struct PodToPutBack {
    pub pod: Arc<Pod>,
    pub replacement: Option<Arc<Pod>>,
    /// Its node is gone or not Ready. It can look Ready for a minute more, but does not serve.
    pub is_lost: bool,
}

impl PodToPutBack {
    /// The pod that its ReplicaSet is then to delete.
    pub fn surplus(&self) -> Option<&Pod> {
        if self.is_lost { Some(&self.pod) } else { self.replacement.as_deref() }
    }
}

/// No two of these isolated pods get the same replacement.
pub fn with_replacements<'p>(
    isolated: impl IntoIterator<Item = &'p Arc<Pod>>,
    mut known: Replacements,
    pods: &Pods,
    nodes: &NodesByName,
) -> Vec<PodToPutBack> {
    let pair = |pod: &Arc<Pod>| {
        let replacement = replacement_of(pod, &known, pods).cloned();
        known.extend(replacement.as_ref().map(|new| (pod.uid.clone(), new.uid.clone())));
        let node = pod.node.as_ref().and_then(|name| nodes.get(&**name));
        PodToPutBack { pod: pod.clone(), replacement, is_lost: node.is_none_or(|node| node.is_not_ready) }
    };
    isolated.into_iter().map(pair).collect()
}
