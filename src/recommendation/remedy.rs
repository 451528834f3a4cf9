//! What lets a workload's pods be evicted, so that their nodes can go.

use super::{proposal::Proposal, workloads};
use crate::{inputs::snapshot::running::Replica, model::*};
use std::{collections::BTreeSet, sync::Arc};

/// A snapshot lacks the labels that a new budget would select by, so the copy's pods get this one.
const LABEL_FOR_A_BUDGET: &str = "has a new budget";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    AddBudget,
    LoosenBudget,
    AddProbe,
    ListLocalVolumes,
    RemoveAnnotation,
    AddReplica,
}

impl Remedy {
    pub fn restarts_pods(self) -> bool {
        matches!(self, Self::AddProbe | Self::ListLocalVolumes | Self::RemoveAnnotation)
    }

    pub fn apply(self, named: &BTreeSet<Workload>, proposal: &mut Proposal) {
        let cluster = &mut proposal.cluster;
        for alike in &mut cluster.pods {
            let Some(workload) = workloads::of(alike).filter(|one| named.contains(one)).cloned() else {
                continue;
            };
            let (spec, mut unread) = (Arc::make_mut(&mut alike.spec), Vec::new());
            let budgets = cluster
                .budgets
                .as_mut()
                .map_or(&mut unread, |all| all.entry(alike.namespace.clone()).or_default());
            match self {
                Self::RemoveAnnotation => (spec.safe_to_evict, spec.do_not_disrupt) = (None, false),
                Self::ListLocalVolumes => spec.has_local_storage = false,
                Self::AddProbe => spec.lacks_readiness_probe = false,
                Self::AddBudget => {
                    alike.labels = alike.labels.with(LABEL_FOR_A_BUDGET, &workload.to_string());
                    let selector =
                        LabelSelector(vec![Requirement::equals(LABEL_FOR_A_BUDGET, &workload.to_string())]);
                    let budget = Budget { selector, allows_an_eviction: true, forbids_replacing: false };
                    budgets.extend((!budgets.contains(&budget)).then_some(budget));
                }
                Self::LoosenBudget => {
                    for budget in budgets.iter_mut().filter(|budget| budget.selector.selects(&alike.labels)) {
                        (budget.allows_an_eviction, budget.forbids_replacing) = (true, false);
                    }
                }
                Self::AddReplica => {
                    let second = alike.replicas.first().map(|first| Replica { node: None, ..first.clone() });
                    alike.replicas.extend(second);
                }
            }
        }
    }
}
