//! Workloads whose pods keep their nodes from being removed.

use super::{Change, Kind, moves};
use crate::{
    model::{text::counted, *},
    moves::{EvictionBlocker, EvictionRules},
    recommendation::{
        Request, action::Action, prerequisites::Actions, proposal::Proposal, remedy::Remedy, workloads,
    },
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// A Job ends by itself, and nothing would replace a pod without a controller, so neither has a remedy.
fn workloads_by_remedy(so_far: &Proposal) -> BTreeMap<Remedy, BTreeSet<Workload>> {
    let mut cluster = so_far.cluster.listed_state();
    let replicated = so_far.cluster.pods.iter().filter(|alike| workloads::is_replicated(alike));
    for (number, pod) in
        replicated.flat_map(|alike| alike.replicas.iter().map(|one| alike.pod(one))).enumerate()
    {
        Arc::make_mut(&mut cluster.pods).insert(Pod { uid: (*number.to_string()).into(), ..pod });
    }
    let settings = so_far.helper.clone().unwrap_or_default();
    let mut rules =
        EvictionRules::new(&cluster, &so_far.cluster.autoscaler, [], settings.timeout, so_far.snapshot.now);
    rules.restarts_single_replicas = settings.restarts_single_replicas;
    let (mut found, are_moves_on) = (BTreeMap::<_, BTreeSet<_>>::new(), moves::are_on(so_far));
    for (pod, workload) in cluster.pods.iter().filter_map(|pod| Some((pod, pod.workload()?))) {
        for blocker in rules.to_move(pod).blockers {
            let remedy = match blocker {
                EvictionBlocker::Annotated(_) => Remedy::RemoveAnnotation,
                EvictionBlocker::LocalStorage => Remedy::ListLocalVolumes,
                EvictionBlocker::SystemPod => Remedy::AddBudget,
                // A budget of a single replica is no fault: it is what keeps the workload up.
                EvictionBlocker::NoBudgetLeft if cluster.pods.of(workload).len() > 1 => Remedy::LoosenBudget,
                // The autoscaler evicts these two anyway, so they are only in the way of moves.
                EvictionBlocker::NoReadinessProbe if are_moves_on => Remedy::AddProbe,
                EvictionBlocker::OnlyReplica { could_surge: true, .. } if are_moves_on => Remedy::AddReplica,
                _ => continue,
            };
            found.entry(remedy).or_default().insert((**workload).clone());
        }
    }
    found
}

/// A single workload seldom keeps a node alone, so all that need the same remedy are freed together.
pub fn changes(so_far: &Proposal, _: Request) -> Vec<Change> {
    let change = |(remedy, workloads): (Remedy, BTreeSet<Workload>)| {
        let which = counted(workloads.len(), "workload");
        let summary = match remedy {
            Remedy::RemoveAnnotation => format!("Allow the eviction of {which} now annotated against it"),
            Remedy::ListLocalVolumes => format!("Mark the local volumes of {which} as safe to lose"),
            Remedy::AddBudget => format!("Give {which} in kube-system a disruption budget"),
            Remedy::LoosenBudget => format!("Let the disruption budgets of {which} allow an eviction"),
            Remedy::AddProbe => format!("Give {which} a readiness probe, so that moves may evict their pods"),
            Remedy::AddReplica => format!("Give {which} a second replica, so that moves may evict one"),
        };
        let actions =
            Actions::before_evictions(so_far, |_| true).ending_with(Action::Free { remedy, workloads });
        Change { kind: Kind::FreeWorkloads, subject: format!("{remedy:?}"), summary, actions }
    };
    workloads_by_remedy(so_far).into_iter().map(change).collect()
}
