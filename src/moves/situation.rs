//! Every decision about moves, from one moment's facts. The controller, `plan`, `report` and the simulator all ask here.

use super::{
    Backoffs, ControllerPod, Eviction, EvictionRules, GroupNode, Move, PodToPutBack, Replacements, Step,
    with_replacements,
};
use crate::{model::*, ranking::decision::Decision};
use jiff::Timestamp;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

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
    /// Whether the account may take a pod out of its ReplicaSet. A command takes it that the controller's may.
    pub may_isolate: bool,
    /// By `STOP_ANNOTATION` or `STOP_UNTIL_ANNOTATION`.
    pub is_stopped: bool,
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
            may_isolate: true,
            is_stopped: false,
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
        (rules.may_isolate, rules.replacements) = (self.may_isolate, self.replacements());
        rules
    }

    fn replacements(&self) -> Replacements {
        self.moves.values().flat_map(|state| state.replacements.clone()).collect()
    }

    pub(super) fn nodes(&self) -> Vec<GroupNode<'_>> {
        GroupNode::among(&self.cluster.nodes, &self.decision.snapshot.groups)
    }

    /// Whether that kind of move is on, and a rule selects the group for it.
    pub fn wants(&self, reason: MoveReason, group: Option<&RankedGroup>) -> bool {
        !self.is_stopped
            && self.settings.allows(reason)
            && group.is_some_and(|group| group.is_selected_for(reason))
    }

    /// Whether any kind of move may empty the group's nodes.
    pub fn is_selected(&self, group: &RankedGroup) -> bool {
        let reasons = [MoveReason::Drain, MoveReason::Consolidation, MoveReason::ReturnToSpot];
        reasons.into_iter().any(|reason| self.wants(reason, Some(group)))
    }

    pub fn free_slots(&self) -> usize {
        super::free_slots(self.moves.values(), &self.settings, self.cluster.nodes.len())
    }

    /// Why no move may begin now.
    pub fn pause(&self) -> Option<String> {
        let rule = match (self.settings.return_to_spot, self.settings.consolidates) {
            (true, true) => "returnToSpot, consolidate or drain",
            (true, false) => "returnToSpot or drain",
            _ => "consolidate or drain",
        };
        if self.is_stopped {
            Some(format!(
                "the priority ConfigMap has the annotation {STOP_ANNOTATION} or {STOP_UNTIL_ANNOTATION}; remove that to go on"
            ))
        } else if !self.decision.ranking.groups.iter().any(|group| self.is_selected(group)) {
            Some(format!("no {rule} rule selects a group"))
        } else {
            super::pause(self.moves.values(), &self.backoffs, &self.settings, self.now)
                .map(|why| why.to_string())
        }
    }

    /// Whether an eviction that a move calls for is still right, by a fresher reading of the pod's namespace.
    pub fn may_evict(&self, pod: &Pod, present: &ClusterState) -> bool {
        let rules = self.rules(present);
        let running = present.pods.get(&pod.uid).filter(|pod| !pod.is_terminating());
        running.map(|pod| rules.to_move(pod)).is_some_and(|one| match pod.isolation {
            Some(_) => one.pod.is_isolated() && rules.has_been_replaced(&one),
            None => !one.can_surge && rules.is_free_to_go(&one),
        })
    }

    /// A pod that a placeholder could preempt. With the chart's PriorityClass there is never one.
    pub fn preemptible(&self) -> Option<&PodName> {
        let priority = self.preempting_priority?;
        let lower =
            self.cluster.pods.iter().filter(|pod| pod.spec.priority < priority && !pod.spec.is_placeholder);
        lower.map(|pod| &pod.name).min()
    }

    /// Whether the autoscaler could take an app down by draining a node that a move has left.
    fn is_unsafe_to_scale_down(&self, name: &str) -> bool {
        let is_thin = self.cluster.nodes.get(name).is_some_and(|node| {
            let (untagged, room) = (Group::default(), node.offer.allocatable.as_ref());
            let group = Membership::new(&self.decision.snapshot.groups).group_of(node).unwrap_or(&untagged);
            // The pods that the move evicted may still be stopping, and the node is thin once they are gone.
            let staying = self.cluster.pods.on(name).iter().filter(|pod| !pod.is_terminating());
            let staying = Vec::from_iter(staying.cloned());
            room.is_some_and(|room| self.autoscaler.is_underutilized(group, &staying, room.resources()))
        });
        self.rules(&self.cluster).is_unsafe_to_scale_down(name, is_thin)
    }

    /// The autoscaler would drain a half-emptied node by itself, all pods at once, so each of these needs a placeholder that it may not evict.
    pub fn nodes_to_keep_from_scale_down(&self) -> BTreeSet<NodeName> {
        let is_being_emptied =
            |(_, state): &(_, &Move)| matches!(state.step, Step::Cordoned | Step::Evicting);
        let moving = self.moves.iter().filter(is_being_emptied).map(|(node, _)| node);
        let left = self.backoffs.half_emptied.iter().filter(|node| self.is_unsafe_to_scale_down(node));
        moving.chain(left).cloned().collect()
    }

    /// Forgets the evictions that have been made up for, and whatever else has run out.
    pub fn catch_up(&self, backoffs: &mut Backoffs) {
        let (timeout, now) = (self.settings.timeout, self.now);
        backoffs.awaited.retain(|eviction| !eviction.is_made_up_for(&self.cluster, timeout, now));
        // One that it has not heard of yet may have come with an eviction that it has not heard of either.
        backoffs
            .half_emptied
            .retain(|node| !self.backoffs.half_emptied.contains(node) || self.is_unsafe_to_scale_down(node));
        backoffs.expire(timeout, now);
    }

    /// This install's pods that are out of their ReplicaSets though no move answers for them, each with its replacement.
    pub fn pods_left_isolated(&self, install: &Install) -> Vec<PodToPutBack> {
        let is_left = |pod: &&Arc<Pod>| {
            let is_own = |isolation: &Isolation| isolation.by == *install || isolation.by.is_empty();
            pod.is_isolated()
                && pod.isolation.as_deref().is_some_and(is_own)
                && pod.node.as_ref().is_none_or(|node| {
                    self.moves.get(node).is_none_or(|state| !state.pods.contains(&pod.uid))
                })
        };
        with_replacements(
            self.cluster.pods.isolated().iter().filter(is_left),
            self.replacements(),
            &self.cluster.pods,
            &self.cluster.nodes,
        )
    }
}
