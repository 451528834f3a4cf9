//! What one move sees at one look, and the checks that need no stored state.

use super::{Action, Backoffs, Blocker, EvictionRules, NodePods, PodToMove, Undo, destination::Destinations};
use crate::model::{NodeName, Placeholder, PlaceholderPurpose, Pod, PodName, PodState, shifted};
use jiff::{SignedDuration, Timestamp};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cordon {
    None,
    Ours,
    SomeoneElses,
}

pub struct MoveContext<'a> {
    pub rules: &'a EvictionRules<'a>,
    pub backoffs: &'a Backoffs,
    pub destinations: &'a Destinations<'a>,
    pub cordon: Cordon,
    /// The flag is on, and a rule selects the node's group.
    pub is_wanted: bool,
    /// What would now keep the node itself from being chosen.
    pub blockers: Vec<Blocker>,
    pub is_target_held: bool,
    pub are_sources_fresh: bool,
    pub do_others_wait: bool,
    /// Another move's replacement has no node yet, and ours could take its room.
    pub is_another_turn_open: bool,
    /// A node that was to share its new nodes, and whose move has been undone.
    pub lost_partner: Option<&'a NodeName>,
    pub pods: &'a NodePods,
    pub placeholders: &'a [Placeholder],
    /// A pod that the scheduler would be allowed to delete, to make room for a placeholder.
    pub preemptible: Option<&'a PodName>,
}

impl MoveContext<'_> {
    pub fn now(&self) -> Timestamp {
        self.rules.now
    }

    pub fn timeout(&self) -> SignedDuration {
        self.rules.timeout
    }

    pub fn is_past(&self, time: Timestamp, length: SignedDuration) -> bool {
        self.now() > shifted(time, length)
    }

    pub fn room_of(&self, pod: &Pod) -> Option<&Placeholder> {
        self.placeholders.iter().find(|one| one.purpose == PlaceholderPurpose::RoomFor(pod.uid.clone()))
    }

    /// Whether the pod is the next of its workload to leave this node. They go by name, as the plan took them.
    pub fn is_up(&self, one: &PodToMove) -> bool {
        let goes_before =
            |other: &PodToMove| other.pod.workload() == one.pod.workload() && other.pod.name < one.pod.name;
        let has_a_spread = !one.pod.spec.rules.spread.is_empty();
        self.rules.is_free_to_go(one) && !(has_a_spread && self.pods.to_move.iter().any(goes_before))
    }

    /// Until a pod is up, its siblings are not yet where they will be, so only the node itself counts for a spread.
    fn is_good_room(&self, one: &PodToMove, node: &NodeName) -> bool {
        if one.pod.spec.rules.spread.is_empty() || self.is_up(one) {
            self.destinations.suits(one, node) && self.destinations.is_in_the_planned_zone(&one.pod, node)
        } else {
            self.destinations.objection_to_node(one, node).is_none()
        }
    }

    /// What has to happen before every pod has good room. `None` once they all have.
    pub fn making_room(&self) -> Option<Action> {
        let (mut lacking, mut misplaced, mut is_any_pending) = (Vec::new(), Vec::new(), false);
        for one in &self.pods.to_move {
            match self.room_of(&one.pod).map(|room| (room, &room.runs_on)) {
                None => lacking.push(one.clone()),
                Some((_, None)) => is_any_pending = true,
                // The watch can be a moment behind the listing of placeholders.
                Some(_) if self.destinations.room_of(&one.pod).is_none() => is_any_pending = true,
                Some((room, Some(node))) if !self.is_good_room(one, node) => misplaced.push(room.clone()),
                Some(_) => {}
            }
        }
        if !misplaced.is_empty() {
            Some(Action::DeletePlaceholders(misplaced))
        } else if !lacking.is_empty() {
            Some(Action::CreatePlaceholders(lacking))
        } else {
            is_any_pending.then_some(Action::Wait)
        }
    }

    /// What a move that has run out of time is waiting for.
    pub fn cause_of_delay(&self) -> Option<Undo> {
        let lacks_room = |one: &&PodToMove| {
            let node = self.room_of(&one.pod).and_then(|room| room.runs_on.as_ref());
            node.is_none_or(|node| !self.is_good_room(one, node))
        };
        let blocked = |one: &PodToMove| Some(Blocker::Pod(one.pod.clone(), one.blockers.first()?.clone()));
        match self.pods.to_move.iter().find(lacks_room) {
            _ if !self.are_sources_fresh => Some(Undo::Stale),
            Some(one) => Some(Undo::NoRoom(one.pod.name.clone())),
            None if self.do_others_wait => Some(Undo::Blocked(Blocker::OthersWaiting)),
            None => self.pods.running().find_map(blocked).map(Undo::Blocked),
        }
    }

    /// Blockers that pass are only waited for, since this very move causes some of them.
    pub fn still_movable(&self) -> Result<(), Undo> {
        let lasting = self.pods.running().find_map(|one| {
            let blocker = one.blockers.iter().find(|blocker| !blocker.is_passing())?;
            Some(Blocker::Pod(one.pod.clone(), blocker.clone()))
        });
        self.blockers.first().cloned().or(lasting).map_or(Ok(()), |blocker| Err(Undo::Blocked(blocker)))
    }

    pub fn room_can_be_made(&self) -> Result<(), Undo> {
        match self.preemptible {
            Some(victim) => Err(Undo::CouldPreempt(victim.clone())),
            None if self.is_target_held => Err(Undo::Held),
            None => Ok(()),
        }
    }

    pub fn no_pod_is_stuck_terminating(&self) -> Result<(), Undo> {
        let is_stuck = |pod: &&Arc<Pod>| matches!(pod.state, PodState::Terminating { grace_ends } if self.is_past(grace_ends, self.timeout() / 2));
        self.pods
            .terminating
            .iter()
            .find(is_stuck)
            .map_or(Ok(()), |pod| Err(Undo::StuckTerminating(pod.name.clone())))
    }
}
