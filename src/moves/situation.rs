//! Every decision about moves, from one moment's facts. The controller, `plan`, `report` and the simulator all ask here.

use super::{
    Action, Backoffs, Consolidation, ControllerPod, Cordon, Eviction, EvictionRules, Move, NodeOutlook,
    Outlook, UnderWay,
    planner::{GroupNode, Planner, Purpose, Verdict},
};
use crate::{model::*, ranking::decision::Decision, scheduling::Scheduler};
use foldhash::HashSet;
use jiff::Timestamp;
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone)]
pub struct Situation {
    pub decision: Arc<Decision>,
    pub cluster: ClusterState,
    pub are_pods_known: bool,
    pub are_sources_fresh: bool,
    pub settings: MoveSettings,
    pub autoscaler: AutoscalerSettings,
    /// This install's moves under way.
    pub moves: BTreeMap<NodeName, Move>,
    pub backoffs: Backoffs,
    /// Those of other installs' moves. A workload can have pods on the nodes of several.
    pub other_evictions: Vec<Eviction>,
    pub own_pod: Option<ControllerPod>,
    /// The priority of a placeholder, if it could preempt other pods.
    pub preempting_priority: Option<i32>,
    /// Whether to work out which workloads pin nodes, which only people read.
    pub names_pins: bool,
    pub now: Timestamp,
}

impl Situation {
    /// With no move under way, at the time of the decision.
    pub fn new(decision: Arc<Decision>, cluster: ClusterState, settings: MoveSettings) -> Self {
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
            names_pins: true,
            now,
        }
    }

    /// The rules as they stand, with every eviction that any move has made or is about to make.
    pub fn rules<'a>(&'a self, cluster: &'a ClusterState) -> EvictionRules<'a> {
        let own = self.moves.values().flat_map(|state| &state.awaited);
        let evictions = own.chain(&self.backoffs.awaited).chain(&self.other_evictions);
        let mut rules =
            EvictionRules::new(cluster, &self.autoscaler, evictions, self.settings.timeout, self.now);
        (rules.own_pod, rules.are_pods_known) = (self.own_pod.as_ref(), self.are_pods_known);
        rules.restarts_single_replicas = self.settings.restarts_single_replicas;
        rules
    }

    pub(super) fn nodes(&self) -> Vec<GroupNode<'_>> {
        GroupNode::among(&self.cluster.nodes, &self.decision.snapshot.groups)
    }

    /// It counts every move under way.
    fn planner<'a>(
        &'a self,
        nodes: &[GroupNode<'a>],
        rules: &'a EvictionRules<'a>,
        reason: MoveReason,
    ) -> Planner<'a> {
        let mut planner =
            Planner::new(&self.decision, nodes, rules, Purpose::of(reason, self.settings.least_age));
        for node in nodes {
            self.moves.get(node.name).into_iter().for_each(|state| planner.book_move(node, state));
        }
        planner
    }

    pub fn free_slots(&self) -> usize {
        super::free_slots(self.moves.values().map(Some), &self.settings, self.cluster.nodes.len())
    }

    /// While it is off and no rule speaks of it, every group counts as selected.
    pub fn consolidation(&self) -> Consolidation {
        let (nodes, rules, enabled) = (self.nodes(), self.rules(&self.cluster), self.settings.consolidates);
        let selected = HashSet::from_iter(
            self.decision.ranking.groups.iter().filter(|group| group.consolidates).map(|group| &group.name),
        );
        let is_selected =
            |one: &GroupNode| selected.contains(&one.group.name) || (!enabled && selected.is_empty());
        let most_at_once = MoveSettings { consolidates: true, ..self.settings.clone() }
            .most_at_once(self.cluster.nodes.len());
        let slots = [if enabled { self.free_slots() } else { most_at_once }, most_at_once];
        let planner = self.planner(&nodes, &rules, MoveReason::Consolidation);
        Consolidation {
            enabled,
            ..planner.consolidate(
                &nodes,
                |one| self.is_moving(one),
                is_selected,
                &self.backoffs,
                slots,
                self.names_pins,
            )
        }
    }

    /// A move is known before the watch shows its node's annotation.
    pub(super) fn is_moving(&self, one: &GroupNode) -> bool {
        one.node.move_annotation.is_some() || self.moves.contains_key(one.name)
    }

    /// Of every group and both kinds of move, or only of what is turned on and selected. Those that can move come in their order.
    pub fn outlook(&self, only_opted_in: bool) -> Outlook {
        let (mut nodes, rules) = (self.nodes(), self.rules(&self.cluster));
        let planner = self.planner(&nodes, &rules, MoveReason::ReturnToSpot);
        nodes.retain(|one| {
            one.market == Some(Market::OnDemand)
                && (!only_opted_in || (self.settings.return_to_spot && planner.is_opted_in(&one.group.name)))
        });
        // A move is known before the watch shows its node's annotation, and is booked already.
        nodes.retain(|one| one.node.move_annotation.is_some() || !self.moves.contains_key(one.name));
        let verdicts = planner.judge_all(nodes, &self.backoffs).into_iter();
        Outlook {
            enabled: self.settings.return_to_spot,
            nodes: verdicts.map(|(node, verdict)| NodeOutlook::new(&node, verdict)).collect(),
            assumption: self.autoscaler.assumption(),
            consolidation: (self.settings.consolidates || !only_opted_in)
                .then(|| self.consolidation().into()),
        }
    }

    /// What a person could drain. A workload that a move left short is a hazard to them too, but the helper's own pauses are not.
    pub fn drain_advice(&self) -> Vec<(GroupNode<'_>, Verdict)> {
        let (nodes, mut rules) = (self.nodes(), self.rules(&self.cluster));
        rules.restarts_single_replicas = false;
        Planner::new(&self.decision, &nodes, &rules, Purpose::DrainByHand)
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
        let is_thin = self.cluster.nodes.get(name).is_some_and(|node| {
            let (untagged, room) = (Group::default(), node.offer.allocatable.as_ref());
            let group = Membership::new(&self.decision.snapshot.groups).group_of(node).unwrap_or(&untagged);
            room.is_some_and(|room| {
                self.autoscaler.is_underutilized(group, self.cluster.pods.on(name), room.resources())
            })
        });
        self.rules(&self.cluster).is_unsafe_to_scale_down(name, is_thin)
    }

    pub fn next_action(
        &self,
        name: &str,
        cordon: Cordon,
        state: &Move,
        placeholders: &[Placeholder],
    ) -> Action {
        let under_way = UnderWay { name, cordon, state, placeholders };
        self.next_actions(Scheduler::new(&self.cluster), &[under_way]).pop().unwrap_or(Action::Wait)
    }
}
