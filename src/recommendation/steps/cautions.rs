//! Which workloads an eviction would hurt.

use super::{Scene, Sentence};
use crate::{
    inputs::snapshot::running::AlikePods,
    model::{text::counted, *},
    recommendation::workloads::{self, Workloads},
};
use std::collections::BTreeSet;

/// `None` where no pod is meant.
pub fn about<'p>(pods: impl IntoIterator<Item = &'p AlikePods>, text: &str) -> Option<Sentence> {
    let named = workloads::named(pods);
    let text = format!("{text}. That concerns {}", counted(named.len(), "workload"));
    (!named.is_empty()).then(|| Sentence::naming(text, named))
}

impl Scene<'_> {
    /// Those that run on these groups today, or would after the earlier lines.
    pub(super) fn pods_on(&self, is_meant: impl Fn(&Group) -> bool) -> Vec<&AlikePods> {
        let (today, cluster) = (self.today, self.cluster);
        let there_today = workloads::named(today.workload_pods_on(&today.nodes_of(&is_meant)));
        let nodes = cluster.nodes_of(&is_meant);
        let is_there = |alike: &&AlikePods| {
            workloads::of(alike).is_some_and(|one| there_today.contains(one))
                || alike.replicas.iter().any(|one| one.node.as_ref().is_some_and(|node| nodes.contains(node)))
        };
        cluster.cluster.pods.iter().filter(|alike| !alike.spec.is_daemon).filter(is_there).collect()
    }

    /// For when `who` evicts all of these that share a node at once.
    pub(super) fn cautions_for_evicting(&self, who: &str, pods: &[&AlikePods]) -> Vec<Sentence> {
        let facts = Workloads::of(self.cluster);
        let evicted = pods.iter().copied().filter(|alike| {
            workloads::is_replicated(alike)
                && !alike.spec.is_overprovisioning
                && workloads::why_not_drained(alike, &facts.listed).is_none()
        });
        let (singles, others): (Vec<_>, Vec<_>) = evicted.partition(|alike| facts.is_single(alike));
        let (with_a_disk, without): (Vec<_>, Vec<_>) =
            singles.into_iter().partition(|alike| facts.has_a_disk(alike));
        let without_a_budget = others.into_iter().filter(|alike| !facts.has_a_budget(alike));
        let cautions = [
            about(
                with_a_disk,
                &format!(
                    "{who} may evict a single replica with a disk, such as a database, which is down until it has restarted"
                ),
            ),
            about(
                without,
                &format!("{who} may evict a single replica, which is down until it has restarted"),
            ),
            about(
                without_a_budget,
                &format!(
                    "{who} evicts all pods of a node at once, so first add a disruption budget where there is none"
                ),
            ),
        ];
        cautions.into_iter().flatten().collect()
    }

    pub(super) fn pods_of(&self, named: &BTreeSet<Workload>) -> Vec<&AlikePods> {
        let is_named = |alike: &&AlikePods| workloads::of(alike).is_some_and(|one| named.contains(one));
        self.cluster.cluster.pods.iter().filter(is_named).collect()
    }
}
