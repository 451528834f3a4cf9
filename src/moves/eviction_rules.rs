//! Which pods may be evicted: never one that the autoscaler would leave alone, and never so that an app goes down.

use super::{
    EvictionBlocker,
    workload::{Eviction, Readiness, steady_for},
};
use crate::{
    model::{
        AutoscalerSettings, ClusterState, ControllerKind, HOSTNAME_LABEL, KOPS_SPOT_LABEL, Market, Operator,
        Pod, PodShape, PodState, PodVolume, Requirement, Resources, SafeToEvict, Workload, shifted,
    },
    scheduling::Scheduler,
};
use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use std::{cell::RefCell, sync::Arc};

/// As long as the autoscaler itself waits for a pod to stop. A longer `--return-timeout` raises it.
const LONGEST_GRACE: SignedDuration = SignedDuration::from_mins(10);

/// A pod that would have to run elsewhere.
#[derive(Clone, Debug, PartialEq)]
pub struct PodToMove {
    pub pod: Arc<Pod>,
    /// With the zones of its volumes as affinity.
    pub shape: Arc<PodShape>,
    /// The lasting ones first.
    pub blockers: Vec<EvictionBlocker>,
    /// It is not evicted. Its Deployment is restarted, which starts the replacement first.
    pub is_restarted: bool,
}

#[derive(Clone, Debug, Default)]
pub struct NodePods {
    pub to_move: Vec<PodToMove>,
    pub terminating: Vec<Arc<Pod>>,
    /// Those whose Deployments a move has restarted.
    pub restarting: Vec<Arc<Pod>>,
    /// Whether it has a placeholder of some move.
    pub holds_room: bool,
    /// What DaemonSets' and static pods take, and will take on any other node too.
    pub daemons: Resources,
}

impl NodePods {
    pub fn are_any_leaving(&self) -> bool {
        !self.terminating.is_empty() || !self.restarting.is_empty()
    }
}

/// The controller's own pod. Outside a cluster, its namespace is unknown.
#[derive(Clone, Debug, Default)]
pub struct ControllerPod {
    pub name: String,
    pub namespace: Option<String>,
}

/// The rules, applied to the cluster at one moment.
pub struct EvictionRules<'a> {
    pub cluster: &'a ClusterState,
    pub now: Timestamp,
    pub timeout: SignedDuration,
    /// The evictions of all moves, past and present, that have not been made up for.
    awaited: Vec<&'a Eviction>,
    pub own_pod: Option<&'a ControllerPod>,
    pub are_pods_known: bool,
    pub restarts_single_replicas: bool,
    pub autoscaler: &'a AutoscalerSettings,
    pub scheduler: Scheduler<'a>,
    /// Each replica would otherwise count all its siblings again.
    counted: RefCell<HashMap<Arc<Workload>, Readiness>>,
}

impl<'a> EvictionRules<'a> {
    pub fn new(
        cluster: &'a ClusterState,
        autoscaler: &'a AutoscalerSettings,
        evictions: impl IntoIterator<Item = &'a Eviction>,
        timeout: SignedDuration,
        now: Timestamp,
    ) -> Self {
        let awaited =
            evictions.into_iter().filter(|one| !one.is_made_up_for(cluster, timeout, now)).collect();
        Self {
            cluster,
            now,
            timeout,
            awaited,
            own_pod: None,
            are_pods_known: true,
            restarts_single_replicas: false,
            autoscaler,
            scheduler: Scheduler::new(cluster),
            counted: RefCell::default(),
        }
    }

    pub fn readiness(&self, workload: &Arc<Workload>) -> Readiness {
        let count = || Readiness::of(workload, self.cluster);
        *self.counted.borrow_mut().entry(workload.clone()).or_insert_with(count)
    }

    /// An eviction of one of the pod's siblings that has not been made up for.
    pub fn awaited_for(&self, pod: &Pod) -> Option<&'a Eviction> {
        let workload = pod.workload()?;
        self.awaited.iter().copied().find(|one| one.workload == *workload && one.pod != pod.uid)
    }

    pub fn are_siblings_steady(&self, pod: &Pod) -> bool {
        pod.workload().filter(|_| !pod.spec.is_overprovisioning).is_none_or(|workload| {
            let length = steady_for(workload, self.cluster, self.timeout);
            self.cluster
                .pods
                .of(workload)
                .iter()
                .all(|one| one.uid == pod.uid || one.has_been_ready_for(length, self.now))
        })
    }

    /// Whether the autoscaler could take an app down by draining this node, once a move has left it thin.
    pub fn is_unsafe_to_scale_down(&self, node: &str, is_underutilized: bool) -> bool {
        let is_short = |pod: &Arc<Pod>| self.awaited.iter().any(|one| pod.workload() == Some(&one.workload));
        self.cluster.pods.on(node).iter().any(is_short)
            || (is_underutilized && self.whole_workload_among(&self.pods_on(node)).is_some())
    }

    pub fn pods_on(&self, node: &str) -> NodePods {
        let mut pods = NodePods::default();
        for pod in self.cluster.pods.on(node) {
            match (pod.spec.is_daemon, pod.is_terminating()) {
                _ if pod.spec.is_placeholder => pods.holds_room = true,
                (true, true) => {}
                (true, false) => pods.daemons += pod.spec.shape.requests.resources(),
                (false, true) => pods.terminating.push(pod.clone()),
                (false, false) => pods.to_move.push(self.to_move(pod)),
            }
        }
        // A watch and a listing give pods in different orders, and both must name the same one.
        pods.to_move.sort_by(|a, b| a.pod.name.cmp(&b.pod.name));
        pods
    }

    /// Sets apart the pods that this move only has to wait for.
    pub fn pods_in_move(&self, node: &str, state: &super::Move) -> NodePods {
        let mut pods = self.pods_on(node);
        let restarted = pods.to_move.extract_if(.., |one| state.restarted.contains_key(&one.pod.uid));
        pods.restarting = restarted.map(|one| one.pod).collect();
        pods
    }

    /// For a while two pods run, so they must not share a volume, and the old one must not rule out the new one's node.
    fn can_restart(&self, pod: &Pod) -> bool {
        let (rules, replicas) =
            (&pod.spec.rules, pod.workload().and_then(|workload| self.cluster.replicas.get(&**workload)));
        self.restarts_single_replicas
            && replicas.is_some_and(|replicas| replicas.desired == 1 && replicas.can_surge)
            && pod.volumes.is_empty()
            && rules.spread.is_empty()
            && rules.anti_affinity.iter().all(|term| term.topology_key == HOSTNAME_LABEL)
            && rules
                .affinity
                .iter()
                .all(|term| term.selector.as_ref().is_none_or(|selector| !selector.selects(&pod.labels)))
            && !pod.spec.is_overprovisioning
    }

    pub fn to_move(&self, pod: &Arc<Pod>) -> PodToMove {
        let shape = self.scheduler.shape_with_volumes(pod);
        let is_restarted = self.can_restart(pod);
        let mut blockers = self.blockers(pod, shape.is_some());
        blockers.retain(|blocker| !is_restarted || !blocker.is_only_about_eviction());
        PodToMove {
            pod: pod.clone(),
            shape: shape.unwrap_or_else(|| pod.spec.shape.clone()),
            blockers,
            is_restarted,
        }
    }

    /// A workload without a budget whose Ready replicas are all among these pods. `kubectl drain` would take it down.
    pub fn whole_workload_among(&self, pods: &NodePods) -> Option<Arc<Workload>> {
        let is_unprotected = |pod: &&Arc<Pod>| {
            pod.spec.safe_to_evict != Some(SafeToEvict::True) && self.cluster.budgets_of(pod).next().is_none()
        };
        let is_all_here = |pod: &Pod, workload| {
            self.cluster
                .pods
                .of(workload)
                .iter()
                .all(|other| other.node == pod.node || other.ready_since().is_none())
        };
        let mut unprotected = pods.to_move.iter().map(|one| &one.pod).filter(is_unprotected);
        unprotected.find_map(|pod| pod.workload().filter(|workload| is_all_here(pod, workload)).cloned())
    }

    /// For a pod that is terminating already, only what is left of its grace period counts.
    pub fn long_grace(&self, pod: &Pod) -> Option<EvictionBlocker> {
        let longest = self.timeout.max(LONGEST_GRACE);
        let is_too_long = match pod.state {
            PodState::Terminating { grace_ends } => grace_ends > shifted(self.now, longest),
            _ => pod.spec.grace > longest,
        };
        is_too_long.then_some(EvictionBlocker::LongGrace(pod.spec.grace))
    }

    fn blockers(&self, pod: &Pod, are_volumes_known: bool) -> Vec<EvictionBlocker> {
        use EvictionBlocker::*;
        let (spec, budgets) = (&*pod.spec, Vec::from_iter(self.cluster.budgets_of(pod)));
        let is_marked_safe = spec.safe_to_evict == Some(SafeToEvict::True);
        let is_own = |own: &ControllerPod| {
            own.name == pod.name.name && own.namespace.as_ref().is_none_or(|own| *own == pod.name.namespace)
        };
        let is_system_pod = pod.name.namespace == "kube-system" && budgets.is_empty();
        let blockers = [
            (spec.safe_to_evict == Some(SafeToEvict::False)).then_some(Annotated("safe-to-evict=false")),
            (spec.safe_to_evict == Some(SafeToEvict::OnCompletion))
                .then_some(Annotated("safe-to-evict=on-completion")),
            spec.do_not_disrupt.then_some(Annotated("karpenter.sh/do-not-disrupt")),
            self.would_not_be_covered(pod).filter(|_| !is_marked_safe),
            spec.market_preferences.iter().any(favours_on_demand).then_some(PrefersOnDemand),
            self.long_grace(pod),
            (spec.has_local_storage && self.autoscaler.skips_local_storage && !is_marked_safe)
                .then_some(LocalStorage),
            pod.volumes.contains(&PodVolume::Ephemeral).then_some(EphemeralVolume),
            (!are_volumes_known).then_some(UnknownVolume),
            spec.has_special_needs.then_some(SpecialNeeds),
            (budgets.len() > 1).then_some(SeveralBudgets),
            spec.tolerates_cordon.then_some(ToleratesCordon),
            self.cluster.budgets.is_none().then_some(UnknownBudgets),
            (is_system_pod && self.autoscaler.skips_system_pods && !is_marked_safe).then_some(SystemPod),
            self.own_pod.is_some_and(is_own).then_some(OwnPod),
            self.workload_is_short(pod),
            budgets.iter().any(|budget| !budget.allows_an_eviction).then_some(NoBudgetLeft),
        ];
        blockers.into_iter().flatten().collect()
    }

    /// Why no other pod would do this one's work while it is gone.
    fn would_not_be_covered(&self, pod: &Pod) -> Option<EvictionBlocker> {
        let Some(controller) = &pod.spec.controller else { return Some(EvictionBlocker::NoController) };
        let workload = controller.workload.clone();
        match controller.kind {
            ControllerKind::Job => Some(EvictionBlocker::RunningJob),
            ControllerKind::Custom => Some(EvictionBlocker::CustomController(workload)),
            // One of two replicas is alone for a moment after its sibling was evicted, but that passes.
            ControllerKind::Replicated if self.awaited_for(pod).is_some() || pod.spec.is_overprovisioning => {
                None
            }
            ControllerKind::Replicated => {
                let readiness = self.readiness(&workload);
                (readiness.wanted <= 1 && readiness.terminating == 0)
                    .then_some(EvictionBlocker::OnlyReplica(workload))
            }
        }
    }

    /// A workload loses a pod only while it has all its pods, so it is never short of more than one.
    fn workload_is_short(&self, pod: &Pod) -> Option<EvictionBlocker> {
        let workload = pod.workload().filter(|_| !pod.spec.is_overprovisioning)?.clone();
        let readiness = self.readiness(&workload);
        match self.awaited_for(pod) {
            Some(eviction) if self.now <= eviction.due(self.timeout) => {
                Some(EvictionBlocker::AwaitsReplacement(workload))
            }
            Some(eviction) => {
                let wanted = readiness.wanted.max(eviction.ready_before);
                Some(EvictionBlocker::NotWhole(workload, Readiness { wanted, ..readiness }))
            }
            None if readiness.has_several_revisions => Some(EvictionBlocker::RollingOut(workload)),
            None => (!readiness.is_whole()).then_some(EvictionBlocker::NotWhole(workload, readiness)),
        }
    }
}

/// Whether a condition on a market label holds for on-demand nodes and not for spot ones.
fn favours_on_demand(condition: &Requirement) -> bool {
    let names = |market| condition.values.iter().any(|value| Market::of_label(value) == Some(market));
    match condition.operator {
        Operator::In => names(Market::OnDemand) && !names(Market::Spot),
        Operator::NotIn => names(Market::Spot),
        Operator::DoesNotExist => [KOPS_SPOT_LABEL, "aws.amazon.com/spot"].contains(&&*condition.key),
        _ => false,
    }
}
