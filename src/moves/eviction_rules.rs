//! Which pods may be evicted: never one that the autoscaler would leave alone, and never so that an app goes down.

use super::{
    EvictionBlocker, Replacements,
    crowding::MostTogether,
    workload::{Eviction, Readiness, goes_down_with, steady_for},
};
use crate::{
    model::{
        AutoscalerSettings, ClusterState, ControllerKind, HOSTNAME_LABEL, Isolation, KOPS_SPOT_LABEL, Market,
        NodeName, Operator, PlaceholderPurpose, Pod, PodName, PodShape, PodState, PodVolume, Requirement,
        Resources, SafeToEvict, TEMPLATE_HASH_LABEL, Workload, shifted,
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
    /// Its replacement starts first. Any other pod is evicted first.
    pub can_surge: bool,
}

impl PodToMove {
    /// Whether no two moves may handle its workload at once. Each eviction leaves the workload short, and with a
    /// required spread, where one pod may go depends on where the last one went.
    pub fn must_go_alone(&self) -> bool {
        !self.pod.spec.is_overprovisioning && (!self.can_surge || !self.pod.spec.rules.spread.is_empty())
    }
}

#[derive(Clone, Debug, Default)]
pub struct NodePods {
    pub to_move: Vec<PodToMove>,
    pub terminating: Vec<Arc<Pod>>,
    /// Those that a move has taken out of their ReplicaSets.
    pub isolated: Vec<PodToMove>,
    /// Whether a placeholder holds room on it for some move.
    pub holds_room: bool,
    /// What DaemonSets' and static pods take, and will take on any other node too.
    pub daemons: Resources,
}

impl NodePods {
    /// Those that are still to be evicted.
    pub fn running(&self) -> impl Iterator<Item = &PodToMove> {
        self.to_move.iter().chain(&self.isolated)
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
    /// Whether the account may take a pod out of its ReplicaSet.
    pub may_isolate: bool,
    /// Those of all moves under way.
    pub replacements: Replacements,
    pub autoscaler: &'a AutoscalerSettings,
    pub scheduler: Scheduler<'a>,
    /// Each replica would otherwise count all its siblings again.
    counted: RefCell<HashMap<Arc<Workload>, Readiness>>,
    together: RefCell<HashMap<Arc<Workload>, MostTogether>>,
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
            may_isolate: true,
            replacements: Replacements::new(),
            together: RefCell::default(),
            autoscaler,
            scheduler: Scheduler::new(cluster),
            counted: RefCell::default(),
        }
    }

    pub fn readiness(&self, workload: &Arc<Workload>) -> Readiness {
        let count = || Readiness::of(workload, self.cluster);
        *self.counted.borrow_mut().entry(workload.clone()).or_insert_with(count)
    }

    /// `None` for a pod whose place among its siblings does not matter.
    pub(super) fn most_together(&self, pod: &Pod) -> Option<MostTogether> {
        let (workload, count) = (served_workload(pod)?, || MostTogether::as_it_runs(pod, self.cluster));
        Some(*self.together.borrow_mut().entry(workload.clone()).or_insert_with(count))
    }

    /// An eviction of one of the pod's siblings that has not been made up for.
    pub fn awaited_for(&self, pod: &Pod) -> Option<&'a Eviction> {
        let workload = pod.workload()?;
        self.awaited.iter().copied().find(|one| one.workload == *workload && one.pod != pod.uid)
    }

    /// Whether all the other replicas count as serving. A replacement whose old pod still serves need not.
    pub fn are_siblings_steady(&self, pod: &Pod) -> bool {
        let Some(workload) = pod.workload().filter(|_| !pod.spec.is_overprovisioning) else { return true };
        let length = steady_for(pod, self.cluster, self.timeout);
        let is_covered = |new: &Pod| {
            let still_serves = |old| self.cluster.pods.get(old).is_some_and(|old| old.is_isolated());
            self.replacements.iter().any(|(old, own)| *own == new.uid && *old != pod.uid && still_serves(old))
        };
        let mut siblings =
            self.cluster.pods.of(workload).iter().filter(|one| one.uid != pod.uid && one.is_active_replica());
        siblings.all(|one| one.has_been_ready_for(length, self.now) || is_covered(one))
    }

    /// Whether its turn may come now, as far as the pod and its workload are concerned.
    pub fn is_free_to_go(&self, one: &PodToMove) -> bool {
        one.blockers.is_empty() && !self.awaits_a_sibling(one) && self.are_siblings_steady(&one.pod)
    }

    /// Whether it has to wait for another pod of its workload that a move is replacing.
    pub fn awaits_a_sibling(&self, one: &PodToMove) -> bool {
        let (pod, Some(workload)) = (&one.pod, one.pod.workload()) else { return false };
        let is_sibling = |other: &&Arc<Pod>| other.workload() == Some(workload);
        let extra_pods = self.cluster.pods.isolated().iter().filter(is_sibling).count() as u32;
        if !one.must_go_alone() {
            return extra_pods >= self.max_surge(pod).max(1);
        }
        let is_awaited = |blocker: &_| matches!(blocker, EvictionBlocker::AwaitsReplacement(_));
        extra_pods > 0 || one.blockers.iter().any(is_awaited)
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
                _ if let Some(purpose) = pod.placeholder_purpose() => {
                    pods.holds_room |= matches!(purpose, PlaceholderPurpose::RoomFor(_));
                }
                (true, true) => {}
                (true, false) => pods.daemons += pod.spec.shape.requests.resources(),
                (false, true) => pods.terminating.push(pod.clone()),
                (false, false) if pod.is_isolated() => pods.isolated.push(self.to_move(pod)),
                (false, false) => pods.to_move.push(self.to_move(pod)),
            }
        }
        // A watch and a listing give pods in different orders, and both must name the same one.
        pods.to_move.sort_by(|a, b| a.pod.name.cmp(&b.pod.name));
        pods.to_move.shrink_to_fit();
        pods
    }

    fn max_surge(&self, pod: &Pod) -> u32 {
        let replicas = pod.workload().and_then(|workload| self.cluster.replicas.get(&**workload));
        replicas.map_or(0, |replicas| replicas.max_surge)
    }

    /// Whether a replacement could run beside it, leaving aside that a single replica needs its owner's consent.
    fn allows_a_spare(&self, pod: &Pod) -> bool {
        let repels_beyond_its_node = pod.spec.rules.anti_affinity.iter().any(|term| {
            term.topology_key != HOSTNAME_LABEL
                && term.selector.as_ref().is_some_and(|one| one.selects(&pod.labels))
        });
        let mut conditions = self.cluster.budgets_of(pod).flat_map(|budget| &budget.selector.0);
        let would_leave_its_budget = conditions.any(|one| one.key == TEMPLATE_HASH_LABEL);
        // An app of one replica may count on being that.
        let is_the_only_writer = self.is_single(pod) && pod.has_a_volume();
        self.max_surge(pod) > 0
            && !pod.spec.is_overprovisioning
            && !repels_beyond_its_node
            && !would_leave_its_budget
            && !is_the_only_writer
    }

    fn is_single(&self, pod: &Pod) -> bool {
        pod.workload()
            .and_then(|workload| self.cluster.replicas.get(&**workload))
            .is_none_or(|one| one.desired <= 1)
    }

    pub fn can_surge(&self, pod: &Pod) -> bool {
        pod.isolation.is_some()
            || (self.may_isolate
                && self.allows_a_spare(pod)
                && (self.restarts_single_replicas || !self.is_single(pod)))
    }

    pub fn to_move(&self, pod: &Arc<Pod>) -> PodToMove {
        let (shape, can_surge) = (self.scheduler.shape_with_volumes(pod), self.can_surge(pod));
        let mut blockers = self.blockers(pod, shape.is_some());
        blockers.extend(if can_surge { self.surge_blockers(pod) } else { self.eviction_first_blockers(pod) });
        blockers.sort_by_key(EvictionBlocker::is_passing);
        PodToMove {
            pod: pod.clone(),
            shape: shape.unwrap_or_else(|| pod.spec.shape.clone()),
            blockers,
            can_surge,
        }
    }

    /// A workload without a budget whose Ready replicas are all among these pods. `kubectl drain` would take it down.
    fn whole_workload_among(&self, pods: &NodePods) -> Option<Arc<Workload>> {
        let goes_down =
            |pod: &&Arc<Pod>| pod.node.as_ref().is_some_and(|node| goes_down_with(pod, node, self.cluster));
        pods.running().map(|one| &one.pod).find(goes_down)?.workload().cloned()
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

    /// Those that hold however the pod is replaced.
    fn blockers(&self, pod: &Pod, are_volumes_known: bool) -> Vec<EvictionBlocker> {
        use EvictionBlocker::*;
        let (spec, budgets) = (&*pod.spec, Vec::from_iter(self.cluster.budgets_of(pod)));
        let is_own = |own: &ControllerPod| {
            own.name == pod.name.name && own.namespace.as_ref().is_none_or(|own| *own == pod.name.namespace)
        };
        let blockers = [
            (spec.safe_to_evict == Some(SafeToEvict::False)).then_some(Annotated("safe-to-evict=false")),
            (spec.safe_to_evict == Some(SafeToEvict::OnCompletion))
                .then_some(Annotated("safe-to-evict=on-completion")),
            spec.do_not_disrupt.then_some(Annotated("karpenter.sh/do-not-disrupt")),
            spec.market_preferences.iter().any(favours_on_demand).then_some(PrefersOnDemand),
            self.long_grace(pod),
            self.autoscaler.keeps_for_local_storage(pod).then_some(LocalStorage),
            pod.volumes.contains(&PodVolume::Ephemeral).then_some(EphemeralVolume),
            (!are_volumes_known).then_some(UnknownVolume),
            self.shares_a_volume_for_one_node(pod).then_some(SharedVolume),
            self.sibling_left_outside(pod).map(|name| SiblingLeftOutside(name.into())),
            spec.has_special_needs.then_some(SpecialNeeds),
            (budgets.len() > 1).then_some(SeveralBudgets),
            spec.tolerates_cordon.then_some(ToleratesCordon),
            self.cluster.budgets.is_none().then_some(UnknownBudgets),
            self.autoscaler.keeps_as_a_system_pod(pod, self.cluster).then_some(SystemPod),
            self.own_pod.is_some_and(is_own).then_some(OwnPod),
            self.workload_is_short(pod),
        ];
        blockers.into_iter().flatten().collect()
    }

    fn shares_a_volume_for_one_node(&self, pod: &Pod) -> bool {
        let mounts_it = |volume: &PodVolume, other: &Pod| {
            other.uid != pod.uid
                && other.name.namespace == pod.name.namespace
                && other.volumes.contains(volume)
        };
        pod.volumes.iter().any(|volume| {
            let PodVolume::Claim(claim) = volume else { return false };
            self.cluster
                .volumes
                .get(&(pod.name.namespace.clone(), claim.clone()))
                .is_some_and(|one| one.is_for_one_node)
                && pod
                    .node
                    .iter()
                    .flat_map(|node| self.cluster.pods.on(node))
                    .any(|other| mounts_it(volume, other))
        })
    }

    /// It counts against `maxSurge`, and nothing says that it will ever go.
    fn sibling_left_outside(&self, pod: &Pod) -> Option<PodName> {
        let is_left = |other: &&Arc<Pod>| {
            let is_long_overdue =
                |isolation: &Isolation| isolation.is_overdue(shifted(self.now, -other.spec.grace));
            other.workload() == pod.workload() && other.isolation.as_deref().is_some_and(is_long_overdue)
        };
        self.cluster.pods.isolated().iter().find(is_left).map(|other| other.name.clone())
    }

    fn surge_blockers(&self, pod: &Pod) -> Vec<EvictionBlocker> {
        // The quota's own count can lag, so the extra pods of other moves are taken off once more.
        let lacks_quota = self.cluster.quota_left.get(&pod.name.namespace).is_some_and(|left| {
            let isolated =
                self.cluster.pods.isolated().iter().filter(|one| one.name.namespace == pod.name.namespace);
            let extra =
                isolated.map(|one| &**one).chain([pod]).map(|one| one.spec.shape.requests.resources());
            pod.isolation.is_none() && !left.holds(extra.sum())
        });
        let is_forbidden = self.cluster.budgets_of(pod).any(|budget| budget.forbids_replacing);
        let blockers = [
            lacks_quota.then_some(EvictionBlocker::NoQuota),
            is_forbidden.then_some(EvictionBlocker::NoBudgetLeft),
        ];
        blockers.into_iter().flatten().collect()
    }

    /// While such a pod is gone its siblings serve alone, so they must be known to serve, and be there to stay.
    fn eviction_first_blockers(&self, pod: &Pod) -> Vec<EvictionBlocker> {
        use EvictionBlocker::*;
        let is_marked_safe = pod.spec.safe_to_evict == Some(SafeToEvict::True);
        let with_siblings = served_workload(pod).filter(|workload| self.readiness(workload).wanted > 1);
        let is_going_away = |name: &&NodeName| {
            let node = self.cluster.nodes.get(&***name).filter(|_| pod.node.as_ref() != Some(name));
            node.is_some_and(|node| node.is_cordoned || node.is_unhealthy || node.is_deletion_candidate)
        };
        let siblings = with_siblings.map_or(&[][..], |workload| self.cluster.pods.of(workload));
        let going = siblings.iter().filter_map(|one| one.node.as_ref()).filter(is_going_away).min();
        let quota_left = self.cluster.quota_left.get(&pod.name.namespace);
        let blockers = [
            self.would_not_be_covered(pod).filter(|_| !is_marked_safe),
            (with_siblings.is_some() && pod.spec.lacks_readiness_probe).then_some(NoReadinessProbe),
            going.map(|node| SiblingGoing(node.clone().into())),
            quota_left.is_some_and(|left| !left.holds(Resources::default())).then_some(NoQuota),
            self.cluster.budgets_of(pod).any(|budget| !budget.allows_an_eviction).then_some(NoBudgetLeft),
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
                let could_surge = !self.restarts_single_replicas && self.allows_a_spare(pod);
                (readiness.wanted <= 1 && readiness.terminating == 0).then_some(
                    EvictionBlocker::OnlyReplica { workload, could_surge, has_a_volume: pod.has_a_volume() },
                )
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
            None if readiness.is_rolling_out => Some(EvictionBlocker::RollingOut(workload)),
            None => (!readiness.is_whole()).then_some(EvictionBlocker::NotWhole(workload, readiness)),
        }
    }
}

/// The workload of a pod whose replicas serve side by side, unlike those of a Job or of overprovisioning.
fn served_workload(pod: &Pod) -> Option<&Arc<Workload>> {
    let controller = pod.spec.controller.as_ref().filter(|_| !pod.spec.is_overprovisioning)?;
    (controller.kind != ControllerKind::Job).then_some(&controller.workload)
}

/// Whether a condition on a market label holds for on-demand nodes and not for spot ones.
pub fn favours_on_demand(condition: &Requirement) -> bool {
    let names = |market| condition.values.iter().any(|value| Market::of_label(value) == Some(market));
    match condition.operator {
        Operator::In => names(Market::OnDemand) && !names(Market::Spot),
        Operator::NotIn => names(Market::Spot),
        Operator::DoesNotExist => [KOPS_SPOT_LABEL, "aws.amazon.com/spot"].contains(&&*condition.key),
        _ => false,
    }
}
