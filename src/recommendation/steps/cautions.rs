//! Which workloads an eviction would hurt.

use super::{Scene, Sentence};
use crate::{
    inputs::snapshot::running::AlikePods,
    model::{text::counted, *},
    recommendation::workloads::{self, Stays},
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

    /// For the single replicas among pods that `who` evicts.
    pub(super) fn cautions_of_downtime(&self, who: &str, pods: &[&AlikePods]) -> Vec<Sentence> {
        let facts = self.cluster.workload_facts();
        let singles = pods.iter().copied().filter(|alike| facts.is_single(alike));
        let (with_a_disk, without): (Vec<_>, Vec<_>) = singles.partition(|alike| facts.has_a_disk(alike));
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
        ];
        cautions.into_iter().flatten().collect()
    }

    /// For when the autoscaler removes more of the nodes that have these pods.
    pub(super) fn cautions_for_scale_down(&self, pods: &[&AlikePods]) -> Vec<Sentence> {
        let facts = self.cluster.workload_facts();
        let is_evicted = |alike: &&AlikePods| {
            let why =
                workloads::why_not_evicted_by_hand(&alike.pod(&Default::default()), false, &facts.listed);
            !alike.spec.is_overprovisioning && why.is_none_or(|why| why == Stays::Autoscaler)
        };
        let evicted = Vec::from_iter(pods.iter().copied().filter(is_evicted));
        let without_a_budget =
            evicted.iter().copied().filter(|alike| !facts.is_single(alike) && !facts.has_a_budget(alike));
        let text = "The autoscaler evicts all pods of a node at once, so first add a disruption budget where there is none";
        self.cautions_of_downtime("The autoscaler", &evicted)
            .into_iter()
            .chain(about(without_a_budget, text))
            .collect()
    }

    pub(super) fn pods_of(&self, named: &BTreeSet<Workload>) -> Vec<&AlikePods> {
        let is_named = |alike: &&AlikePods| workloads::of(alike).is_some_and(|one| named.contains(one));
        self.cluster.cluster.pods.iter().filter(is_named).collect()
    }
}
