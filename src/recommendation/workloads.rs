//! What an interruption, a drain or the autoscaler would do to a workload.

use crate::{
    inputs::snapshot::running::{AlikePods, RunningCluster},
    model::*,
    moves::favours_on_demand,
};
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

pub fn is_the_autoscaler(workload: &Workload) -> bool {
    workload.name.contains("cluster-autoscaler")
}

pub fn is_replicated(alike: &AlikePods) -> bool {
    let spec = &alike.spec;
    !spec.is_daemon && spec.controller.as_ref().is_some_and(|one| one.kind == ControllerKind::Replicated)
}

pub fn is_annotated_to_stay(spec: &PodSpec) -> bool {
    spec.do_not_disrupt || spec.safe_to_evict.is_some_and(|value| value != SafeToEvict::True)
}

/// The labels of its node selector and required node affinity that tell spot from on-demand.
pub fn market_keys(spec: &PodSpec) -> impl Iterator<Item = &str> {
    let conditions = spec.shape.affinity.iter().flatten().chain(&spec.shape.selector);
    conditions.map(|one| &*one.key).filter(|key| MARKET_LABELS.contains(key) || *key == KOPS_SPOT_LABEL)
}

/// Whether it asks for nodes without one of the labels of spot.
pub fn avoids_a_spot_label(spec: &PodSpec) -> bool {
    let conditions = spec.shape.affinity.iter().flatten().chain(&spec.shape.selector);
    conditions.filter(|one| MARKET_LABELS.contains(&&*one.key)).any(|one| one.accepts(None) == Some(true))
}

/// Why the drain by hand leaves a pod where it is. Its script in `steps/drain.sh` decides the same at the time.
#[derive(Clone, Copy, PartialEq)]
pub enum Stays {
    Daemon,
    Job,
    NoController,
    CustomController,
    Annotated,
    /// Without it, no node would come for the other pods.
    Autoscaler,
    OnDemand,
    NoBudgetLeft,
}

pub fn why_not_evicted_by_hand(pod: &Pod, is_for_spot: bool, listed: &ClusterState) -> Option<Stays> {
    let spec = &pod.spec;
    let Some(Controller { kind, workload, .. }) = spec.controller.as_ref().filter(|_| !spec.is_daemon) else {
        return Some(if spec.is_daemon { Stays::Daemon } else { Stays::NoController });
    };
    let reasons = [
        (Stays::Job, *kind == ControllerKind::Job),
        (Stays::CustomController, *kind == ControllerKind::Custom),
        (
            Stays::OnDemand,
            is_for_spot && (market_keys(spec).next().is_some() || workload.kind == "StatefulSet"),
        ),
        (Stays::Annotated, is_annotated_to_stay(spec)),
        (Stays::Autoscaler, is_the_autoscaler(workload)),
        (Stays::NoBudgetLeft, listed.budgets_of(pod).any(|budget| !budget.allows_an_eviction)),
    ];
    reasons.into_iter().find_map(|(why, holds)| holds.then_some(why))
}

/// The facts about workloads that one pod's spec does not hold.
pub struct Workloads<'p> {
    sizes: BTreeMap<&'p Workload, usize>,
    on_spot_today: &'p BTreeSet<Workload>,
    pub listed: ClusterState,
}

impl<'p> Workloads<'p> {
    pub fn new(cluster: &'p RunningCluster, on_spot_today: &'p BTreeSet<Workload>) -> Self {
        let mut sizes = BTreeMap::new();
        for alike in &cluster.pods {
            of(alike).into_iter().for_each(|one| *sizes.entry(one).or_default() += alike.replicas.len());
        }
        Self { sizes, on_spot_today, listed: cluster.listed_state() }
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

    /// Whether it cannot bear spot, and nothing keeps it off that.
    pub fn is_exposed_to_spot(&self, alike: &AlikePods) -> bool {
        let has_a_template =
            alike.spec.controller.as_ref().is_some_and(|one| one.kind != ControllerKind::Job);
        has_a_template
            && !alike.spec.is_daemon
            && !self.can_bear_spot(alike)
            && market_keys(&alike.spec).next().is_none()
    }

    pub fn runs_on_spot_today(&self, alike: &AlikePods) -> bool {
        of(alike).is_some_and(|one| self.on_spot_today.contains(one))
    }

    pub fn needs_keeping_on_demand(&self, alike: &AlikePods) -> bool {
        self.is_exposed_to_spot(alike) && !self.runs_on_spot_today(alike)
    }

    /// Whether a change to its template starts the new pod before the old one stops.
    pub fn surges(&self, alike: &AlikePods) -> bool {
        of(alike).and_then(|one| self.listed.replicas.get(one)).is_some_and(|replicas| replicas.max_surge > 0)
    }

    /// Whether other replicas serve while one is interrupted, and nothing is lost. The cluster's own add-ons do not count on that.
    fn can_bear_spot(&self, alike: &AlikePods) -> bool {
        is_replicated(alike)
            && !self.is_single(alike)
            && !self.has_a_disk(alike)
            && !is_annotated_to_stay(&alike.spec)
            && alike.spec.grace <= SPOT_NOTICE
            && alike.namespace != "kube-system"
            && !of(alike).is_some_and(is_the_autoscaler)
            && !alike.spec.market_preferences.iter().any(favours_on_demand)
    }
}
