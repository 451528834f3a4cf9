//! Every decision about moves, from one moment's facts. The controller, `plan`, `report` and the simulator all ask here.

use super::{
    Action, Backoffs, ControllerPod, Cordon, Eviction, EvictionPolicy, Move, Need, NodeOutlook, Outlook,
    PodToMove, Seen, Step,
    planner::{GroupNode, Planner, Purpose, Verdict},
};
use crate::{
    model::{
        AutoscalerSettings, ClusterState, HOSTNAME_LABEL, Market, NodeName, Operator, PLACEHOLDER_KEY,
        Placeholder, Pod, PodName, Requirement, Resources, ReturnSettings, ZONE_LABEL, utilization,
    },
    ranking::decision::Decision,
    scheduling::{Place, PlannedNode, Trial, fit::Fit, node_template::NodeTemplate},
};
use jiff::Timestamp;
use smol_str::SmolStr;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// Bounds a placeholder's manifest. One that lands on a further unsuitable node is made again.
const NODES_EXCLUDED: usize = 500;

#[derive(Clone)]
pub struct Situation {
    pub decision: Arc<Decision>,
    pub cluster: ClusterState,
    pub are_pods_known: bool,
    pub are_sources_fresh: bool,
    pub settings: ReturnSettings,
    pub autoscaler: AutoscalerSettings,
    /// This install's moves under way.
    pub moves: BTreeMap<NodeName, Move>,
    pub backoffs: Backoffs,
    /// Those of other installs' moves. A workload can have pods on the nodes of several.
    pub other_evictions: Vec<Eviction>,
    pub own_pod: Option<ControllerPod>,
    /// The priority of a placeholder, if it could preempt other pods.
    pub preempting_priority: Option<i32>,
    pub now: Timestamp,
}

impl Situation {
    /// With no move under way, at the time of the decision.
    pub fn new(decision: Arc<Decision>, cluster: ClusterState, settings: ReturnSettings) -> Self {
        let (autoscaler, moves, backoffs, other_evictions) = Default::default();
        let (now, own_pod, preempting_priority) = (decision.snapshot.now, None, None);
        let (are_pods_known, are_sources_fresh) = (true, true);
        Self {
            decision,
            cluster,
            are_pods_known,
            are_sources_fresh,
            settings,
            autoscaler,
            moves,
            backoffs,
            other_evictions,
            own_pod,
            preempting_priority,
            now,
        }
    }

    /// The rules as they stand, with every eviction that any move has made or is about to make.
    pub fn policy<'a>(&'a self, cluster: &'a ClusterState) -> EvictionPolicy<'a> {
        let own = self.moves.values().flat_map(|state| &state.awaited);
        let evictions = own.chain(&self.backoffs.awaited).chain(&self.other_evictions);
        let mut policy =
            EvictionPolicy::new(cluster, &self.autoscaler, evictions, self.settings.timeout, self.now);
        (policy.own_pod, policy.are_pods_known) = (self.own_pod.as_ref(), self.are_pods_known);
        policy
    }

    fn nodes(&self) -> Vec<GroupNode<'_>> {
        GroupNode::among(&self.cluster.nodes, &self.decision.snapshot.groups)
    }

    /// It counts every move under way but that of `except`.
    fn planner<'a>(
        &'a self,
        nodes: &[GroupNode<'a>],
        policy: &'a EvictionPolicy<'a>,
        except: Option<&str>,
    ) -> Planner<'a> {
        let mut planner = Planner::new(
            &self.decision,
            nodes,
            policy,
            Purpose::Return { least_age: self.settings.least_age },
        );
        for node in nodes.iter().filter(|node| Some(node.name) != except) {
            self.moves.get(node.name).into_iter().for_each(|state| planner.book_move(node, state));
        }
        planner
    }

    /// The on-demand nodes of every group, or only of those that a rule selects. Those that can move come in their order.
    pub fn outlook(&self, only_opted_in: bool) -> Outlook {
        let (mut nodes, policy) = (self.nodes(), self.policy(&self.cluster));
        let planner = self.planner(&nodes, &policy, None);
        nodes.retain(|one| {
            one.market == Some(Market::OnDemand) && (!only_opted_in || planner.is_opted_in(&one.group.name))
        });
        // A move is known before the watch shows its node's annotation, and is booked already.
        nodes.retain(|one| one.node.move_annotation.is_some() || !self.moves.contains_key(one.name));
        let verdicts = planner.judge_all(nodes, &self.backoffs).into_iter();
        Outlook {
            enabled: self.settings.is_on,
            nodes: verdicts.map(|(node, verdict)| NodeOutlook::new(&node, verdict)).collect(),
            assumption: self.autoscaler.assumption(),
        }
    }

    /// What a person could drain. A workload that a move left short is a hazard to them too, but the helper's own pauses are not.
    pub fn drain_advice(&self) -> Vec<(GroupNode<'_>, Verdict)> {
        let (nodes, policy) = (self.nodes(), self.policy(&self.cluster));
        Planner::new(&self.decision, &nodes, &policy, Purpose::DrainByHand)
            .judge_all(nodes.clone(), &Backoffs::default())
    }

    /// A pod that a placeholder could preempt. With the chart's PriorityClass there is never one.
    pub fn preemptible(&self) -> Option<&PodName> {
        let priority = self.preempting_priority?;
        let lower =
            self.cluster.pods.iter().filter(|pod| pod.spec.priority < priority && !pod.spec.is_placeholder);
        lower.map(|pod| &pod.name).min()
    }

    /// Whether the autoscaler could take an app down by draining a node that a move has left.
    pub fn is_unsafe_to_scale_down(&self, name: &str) -> bool {
        let allocatable = self.cluster.nodes.get(name).and_then(|node| node.offer.allocatable.as_ref());
        let requested = self.cluster.pods.requested_on(name);
        let is_thin = allocatable.is_some_and(|room| {
            utilization(requested, room.resources()) <= self.autoscaler.utilization_threshold
        });
        self.policy(&self.cluster).is_unsafe_to_scale_down(name, is_thin)
    }

    pub fn next_action(
        &self,
        name: &str,
        cordon: Cordon,
        state: &Move,
        placeholders: &[Placeholder],
    ) -> Action {
        let (nodes, policy) = (self.nodes(), self.policy(&self.cluster));
        let (planner, pods) = (self.planner(&nodes, &policy, Some(name)), policy.pods_on(name));
        let own = nodes.iter().find(|one| one.name == name);
        let spot = || nodes.iter().filter(|one| one.market == Some(Market::Spot));
        let takes = |room: &NodeName, need: Need| {
            spot().find(|one| one.name == &**room).is_some_and(|room| meets(&policy, room, need))
        };
        let blocker = |own| {
            let unbalances =
                || planner.bookings.unbalances_zones(own).filter(|_| state.step < Step::Evicting);
            planner.blocker_in_mid_move(own).or_else(unbalances)
        };
        let mut action = state.next(&Seen {
            policy: &policy,
            backoffs: &self.backoffs,
            cordon,
            // An instance leaves its group before its node goes.
            is_wanted: own.map_or(state.step >= Step::Evicting && pods.to_move.is_empty(), |own| {
                planner.is_opted_in(&own.group.name)
            }),
            blocker: own.and_then(blocker),
            is_target_held: planner.is_any_held(&state.targets),
            are_sources_fresh: self.are_sources_fresh,
            do_others_wait: planner.do_others_wait_for(&state.targets),
            pods: &pods,
            placeholders,
            preemptible: self.preemptible(),
            takes: &takes,
        });
        if let (Action::CreatePlaceholders(lacking), Some(template)) =
            (&mut action, planner.template(&state.to))
        {
            for one in lacking {
                let exclusions = self.exclusions(&policy, &one.pod, template, &Vec::from_iter(spot()));
                Arc::make_mut(&mut one.shape).selector.extend(exclusions);
            }
        }
        action
    }

    /// A placeholder cannot carry its pod's affinity, spread or host ports, so it is kept off the zones and nodes that those rule out.
    fn exclusions(
        &self,
        policy: &EvictionPolicy,
        pod: &Pod,
        template: &NodeTemplate,
        spot: &[&GroupNode],
    ) -> Vec<Requirement> {
        let trial = Trial::new(&policy.scheduler).without([pod]);
        let in_zone = |zone| {
            Place::Planned(PlannedNode {
                template,
                zone: Some(zone),
                number: 0,
                daemons: Resources::default(),
            })
        };
        let mut zones: BTreeSet<_> =
            self.decision.snapshot.groups.iter().flat_map(|group| group.zones.iter()).collect();
        zones.retain(|zone| !trial.by_other_pods(pod, in_zone(zone)).is_possible());
        let is_unsuitable = |one: &&&GroupNode| {
            one.node.zone.as_ref().is_none_or(|zone| !zones.contains(zone))
                && trial.by_other_pods(pod, Place::Real { name: one.name, node: one.node }) != Fit::Yes
        };
        let nodes = spot
            .iter()
            .filter(is_unsuitable)
            .filter_map(|one| one.node.hostname.clone())
            .take(NODES_EXCLUDED);
        let not_in = |key: &str, values: Vec<SmolStr>| {
            (!values.is_empty()).then(|| Requirement { key: key.into(), operator: Operator::NotIn, values })
        };
        let both = [
            not_in(ZONE_LABEL, zones.iter().map(|zone| (***zone).into()).collect()),
            not_in(HOSTNAME_LABEL, nodes.collect()),
        ];
        both.into_iter().flatten().collect()
    }
}

fn meets(policy: &EvictionPolicy, room: &GroupNode, need: Need) -> bool {
    let place = Place::Real { name: room.name, node: room.node };
    let fit = match need {
        Need::IsReady => return !room.node.is_cordoned && !room.node.is_unhealthy,
        Need::Suits(PodToMove { pod, shape, .. }) => {
            let trial = Trial::new(&policy.scheduler).without([&**pod]);
            Trial::by_node((pod, shape), place).and(|| trial.by_other_pods(pod, place))
        }
        Need::HasRoomFor(PodToMove { pod, shape, .. }) => {
            // The watch may still show the placeholder that has just been deleted.
            let is_its_placeholder = |other: &&Arc<Pod>| other.labels.get(PLACEHOLDER_KEY) == Some(&pod.uid);
            let placeholder = policy.cluster.pods.on(room.name).iter().filter(is_its_placeholder);
            Trial::new(&policy.scheduler)
                .without(placeholder.chain([pod]).map(|one| &**one))
                .fit((pod, shape), place)
        }
    };
    fit == Fit::Yes
}
