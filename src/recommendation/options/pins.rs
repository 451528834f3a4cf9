//! Workloads whose pods keep their nodes from being removed, and what would free them.

use crate::{
    model::*,
    moves::{EvictionBlocker, EvictionRules},
    recommendation::{
        change::{Change, Remedy},
        proposal::Proposal,
    },
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// A Job ends by itself, and nothing would replace a pod without a controller, so neither has a remedy.
fn workloads_by_remedy(proposal: &Proposal) -> BTreeMap<Remedy, BTreeSet<Workload>> {
    let mut cluster = proposal.cluster.listed_state();
    let replicas =
        proposal.cluster.pods.iter().flat_map(|alike| alike.replicas.iter().map(|one| alike.pod(one)));
    for (number, pod) in replicas.enumerate() {
        Arc::make_mut(&mut cluster.pods).insert(Pod { uid: (*number.to_string()).into(), ..pod });
    }
    let timeout = proposal.helper.clone().unwrap_or_default().timeout;
    let rules =
        EvictionRules::new(&cluster, &proposal.cluster.autoscaler, [], timeout, proposal.snapshot.now);
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for pod in cluster.pods.iter().filter(|pod| !pod.spec.is_daemon) {
        let Some(controller) =
            pod.spec.controller.as_ref().filter(|one| one.kind == ControllerKind::Replicated)
        else {
            continue;
        };
        for blocker in rules.to_move(pod).blockers {
            let remedy = match blocker {
                EvictionBlocker::Annotated(_) => Remedy::RemoveAnnotation,
                EvictionBlocker::LocalStorage => Remedy::ListLocalVolumes,
                EvictionBlocker::SystemPod => Remedy::AddBudget,
                // A budget of a single replica is no fault: it is what keeps the workload up.
                EvictionBlocker::NoBudgetLeft if cluster.pods.of(&controller.workload).len() > 1 => {
                    Remedy::LoosenBudget
                }
                EvictionBlocker::OnlyReplica { workload, .. }
                    if workload.kind == "Deployment" && pod.volumes.is_empty() =>
                {
                    Remedy::AddReplica
                }
                _ => continue,
            };
            found.entry(remedy).or_default().insert((*controller.workload).clone());
        }
    }
    found
}

/// One list for each remedy. A single workload seldom keeps a node alone, so all that need the same remedy are freed together.
pub fn options(proposal: &Proposal) -> Vec<Vec<Change>> {
    let all = workloads_by_remedy(proposal).into_iter().filter(|(remedy, _)| *remedy != Remedy::AddReplica);
    all.map(|(remedy, workloads)| vec![Change::FreeWorkloads { remedy, workloads }]).collect()
}

/// The autoscaler evicts a single replica anyway, so it is only in the way of moves.
fn single_replicas(proposal: &Proposal) -> Option<BTreeSet<Workload>> {
    let are_in_the_way =
        proposal.helper.as_ref().is_some_and(|moves| moves.moves_nodes() && !moves.restarts_single_replicas);
    are_in_the_way.then(|| workloads_by_remedy(proposal).remove(&Remedy::AddReplica))?
}

pub fn restarts(proposal: &Proposal) -> Vec<Change> {
    Vec::from_iter(single_replicas(proposal).map(|_| Change::RestartSingleReplicas))
}

pub fn second_replicas(proposal: &Proposal) -> Vec<Change> {
    Vec::from_iter(
        single_replicas(proposal)
            .map(|workloads| Change::FreeWorkloads { remedy: Remedy::AddReplica, workloads }),
    )
}
