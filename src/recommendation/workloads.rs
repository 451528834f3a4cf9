//! What an interruption, a drain or the autoscaler would do to a workload.

use super::proposal::Proposal;
use crate::{inputs::snapshot::running::AlikePods, model::*, moves::favours_on_demand};
use jiff::SignedDuration;
use std::collections::{BTreeMap, BTreeSet};

/// How long AWS warns before it takes a spot instance back.
const SPOT_NOTICE: SignedDuration = SignedDuration::from_mins(2);

pub fn of(alike: &AlikePods) -> Option<&Workload> {
    alike.spec.controller.as_ref().map(|controller| &*controller.workload)
}

pub fn named<'p>(pods: impl IntoIterator<Item = &'p AlikePods>) -> BTreeSet<Workload> {
    pods.into_iter().filter_map(of).cloned().collect()
}

pub fn is_replicated(alike: &AlikePods) -> bool {
    let spec = &alike.spec;
    !spec.is_daemon && spec.controller.as_ref().is_some_and(|one| one.kind == ControllerKind::Replicated)
}

pub fn is_annotated_to_stay(alike: &AlikePods) -> bool {
    alike.spec.do_not_disrupt || alike.spec.safe_to_evict.is_some_and(|value| value != SafeToEvict::True)
}

pub fn selects_on_demand(alike: &AlikePods) -> bool {
    alike.spec.shape.affinity.iter().flatten().chain(&alike.spec.shape.selector).any(favours_on_demand)
}

/// Why a person who drains its node has to leave it there.
#[derive(Clone, Copy, PartialEq)]
pub enum NotDrained {
    NoController,
    Annotated,
    NoBudgetLeft,
}

pub fn why_not_drained(alike: &AlikePods, listed: &ClusterState) -> Option<NotDrained> {
    let has_no_budget_left =
        || listed.budgets_of(&alike.pod(&Default::default())).any(|budget| !budget.allows_an_eviction);
    match &alike.spec.controller {
        _ if alike.spec.is_daemon => None,
        None => Some(NotDrained::NoController),
        // The drain passes over it, and its node is free once it ends.
        Some(controller) if controller.kind == ControllerKind::Job => None,
        Some(_) if is_annotated_to_stay(alike) => Some(NotDrained::Annotated),
        Some(_) => has_no_budget_left().then_some(NotDrained::NoBudgetLeft),
    }
}

/// The facts about workloads that one pod's spec does not hold.
pub struct Workloads<'p> {
    sizes: BTreeMap<&'p Workload, usize>,
    on_spot_today: &'p BTreeSet<Workload>,
    pub listed: ClusterState,
}

impl<'p> Workloads<'p> {
    pub fn of(proposal: &'p Proposal) -> Self {
        let mut sizes = BTreeMap::new();
        for alike in &proposal.cluster.pods {
            of(alike).into_iter().for_each(|one| *sizes.entry(one).or_default() += alike.replicas.len());
        }
        Self { sizes, on_spot_today: &proposal.on_spot_today, listed: proposal.cluster.listed_state() }
    }

    pub fn is_single(&self, alike: &AlikePods) -> bool {
        is_replicated(alike)
            && !alike.spec.is_overprovisioning
            && of(alike).and_then(|one| self.sizes.get(one)) == Some(&1)
    }

    pub fn has_a_budget(&self, alike: &AlikePods) -> bool {
        self.listed.budgets_of(&alike.pod(&Default::default())).next().is_some()
    }

    /// Whether it has a disk that only one node can mount, as a database has.
    pub fn has_a_disk(&self, alike: &AlikePods) -> bool {
        alike.replicas.iter().flat_map(|one| &one.volumes).any(|volume| match volume {
            PodVolume::Ephemeral => false,
            PodVolume::InlineEbs => true,
            PodVolume::Claim(claim) => {
                let known = self.listed.volumes.get(&(alike.namespace.clone(), claim.clone()));
                known.is_none_or(|volume| {
                    volume.is_for_one_node || volume.terms.iter().any(|term| !term.is_empty())
                })
            }
        })
    }

    /// Whether it would have to be kept on demand, and nothing does that yet.
    pub fn needs_keeping(&self, alike: &AlikePods) -> bool {
        let runs_on_spot = of(alike).is_some_and(|one| self.on_spot_today.contains(one));
        !self.can_bear_spot(alike) && !runs_on_spot && !selects_on_demand(alike)
    }

    /// Whether other replicas serve while one is interrupted, and nothing is lost. The cluster's own add-ons do not count on that.
    fn can_bear_spot(&self, alike: &AlikePods) -> bool {
        is_replicated(alike)
            && !self.is_single(alike)
            && !self.has_a_disk(alike)
            && !is_annotated_to_stay(alike)
            && alike.spec.grace <= SPOT_NOTICE
            && alike.namespace != "kube-system"
            && !alike.spec.market_preferences.iter().any(favours_on_demand)
    }
}
