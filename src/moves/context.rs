//! What one move sees at one look, the checks that need no stored state, and the actions that it can take.

use super::{Backoffs, EvictionBlocker, EvictionRules, Move, NodePods, PodToMove, Undo, planner::Blocker};
use crate::model::{NodeName, Placeholder, Pod, PodName, PodState, shifted};
use jiff::{SignedDuration, Timestamp};
use std::{collections::BTreeSet, sync::Arc};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cordon {
    None,
    Ours,
    SomeoneElses,
}

pub struct MoveContext<'a> {
    pub rules: &'a EvictionRules<'a>,
    pub backoffs: &'a Backoffs,
    pub cordon: Cordon,
    /// The flag is on, and a rule selects the node's group.
    pub is_wanted: bool,
    /// What would now keep the node itself from being chosen.
    pub blocker: Option<Blocker>,
    pub is_target_held: bool,
    pub are_sources_fresh: bool,
    pub do_others_wait: bool,
    /// Evicting now would put its pod on a node that is about to go, or into the room of another evicted pod.
    pub awaits_other_moves: bool,
    /// A node that was to share its new nodes, and whose move has been undone.
    pub lost_partner: Option<&'a NodeName>,
    pub pods: &'a NodePods,
    pub placeholders: &'a [Placeholder],
    /// A pod that the scheduler would be allowed to delete, to make room for a placeholder.
    pub preemptible: Option<&'a PodName>,
    /// Whether a node is there, is one that this move may use, and meets the need.
    pub takes: &'a dyn Fn(&NodeName, Need) -> bool,
}

#[derive(Clone, Copy)]
pub enum Need<'a> {
    IsReady,
    /// The pod passes every filter but those on resources, which its placeholder holds.
    Suits(&'a PodToMove),
    /// The pod passes every filter, now that its placeholder is gone.
    HasRoomFor(&'a PodToMove),
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Wait,
    CreatePlaceholders(Vec<PodToMove>),
    /// Stores a new state. From `Cordoned` on, the node is cordoned in the same write.
    Advance(Box<Move>),
    DeletePlaceholders(Vec<Placeholder>),
    /// If it is not evicted, the caller stores `Move::not_evicted`.
    Evict(Arc<Pod>),
    /// Restarts its Deployment. The caller then stores `Move::after_restart`, or else `Move::not_evicted`.
    Restart(Arc<Pod>),
    Undo(Undo),
}

impl From<Move> for Action {
    fn from(next: Move) -> Self {
        Self::Advance(Box::new(next))
    }
}

impl MoveContext<'_> {
    pub(super) fn now(&self) -> Timestamp {
        self.rules.now
    }

    pub(super) fn timeout(&self) -> SignedDuration {
        self.rules.timeout
    }

    pub(super) fn is_past(&self, time: Timestamp, length: SignedDuration) -> bool {
        self.now() > shifted(time, length)
    }

    fn placeholder(&self, of: &PodToMove) -> Option<&Placeholder> {
        self.placeholders.iter().find(|one| one.for_pod == of.pod.uid)
    }

    /// While a pod waits for a sibling's replacement, its spread is off for the moment, so only the node's state counts.
    fn is_good_room(&self, node: &NodeName, pod: &PodToMove) -> bool {
        (self.takes)(node, if pod.blockers.is_empty() { Need::Suits(pod) } else { Need::IsReady })
    }

    /// The nodes that hold room, if they do for every pod.
    pub(super) fn rooms(&self) -> Option<BTreeSet<NodeName>> {
        let room = |pod| self.placeholder(pod)?.runs_on.clone().filter(|node| self.is_good_room(node, pod));
        self.pods.to_move.iter().map(room).collect()
    }

    /// Placeholders on sound nodes where their pods could not run, such as beside a replica that has since come there.
    fn misplaced(&self) -> Vec<Placeholder> {
        let misplaced = |pod| {
            let is_wrong = |node| (self.takes)(node, Need::IsReady) && !self.is_good_room(node, pod);
            self.placeholder(pod).filter(|one| one.runs_on.as_ref().is_some_and(is_wrong)).cloned()
        };
        self.pods.to_move.iter().filter_map(misplaced).collect()
    }

    /// The rooms if the move may go on, else what to do meanwhile.
    pub(super) fn ready_rooms(&self) -> Result<BTreeSet<NodeName>, Action> {
        let lacking =
            Vec::from_iter(self.pods.to_move.iter().filter(|pod| self.placeholder(pod).is_none()).cloned());
        match self.rooms() {
            _ if !self.are_sources_fresh => Err(Action::Wait),
            _ if !lacking.is_empty() => Err(Action::CreatePlaceholders(lacking)),
            Some(rooms) if !self.do_others_wait => Ok(rooms),
            _ => Err(Some(self.misplaced())
                .filter(|wrong| !wrong.is_empty())
                .map_or(Action::Wait, Action::DeletePlaceholders)),
        }
    }

    /// The largest pod that may go now. Small ones come last, since they fit into whatever remains.
    pub(super) fn next_to_leave(&self) -> Option<&Arc<Pod>> {
        if self.awaits_other_moves {
            return None;
        }
        let size = |pod: &PodToMove| pod.shape.requests.resources();
        let free_to_go = self
            .pods
            .to_move
            .iter()
            .filter(|one| one.blockers.is_empty() && self.rules.are_siblings_steady(&one.pod));
        free_to_go.min_by(|a, b| size(b).by_size(&size(a))).map(|next| &next.pod)
    }

    /// Blockers that pass are only waited for, since this very move causes some of them.
    pub(super) fn still_movable(&self) -> Result<(), Undo> {
        let lasting = self.pods.to_move.iter().find_map(|one| {
            let blocker = one.blockers.iter().find(|blocker| !blocker.is_passing())?;
            Some(Blocker::Pod(one.pod.name.clone(), blocker.clone()))
        });
        self.blocker.clone().or(lasting).map_or(Ok(()), |blocker| Err(Undo::Blocked(blocker)))
    }

    pub(super) fn room_can_be_made(&self) -> Result<(), Undo> {
        match self.preemptible {
            Some(victim) => Err(Undo::CouldPreempt(victim.clone())),
            None if self.is_target_held => Err(Undo::Held),
            None => Ok(()),
        }
    }

    pub(super) fn restarts_are_on_time(&self, state: &Move) -> Result<(), Undo> {
        let is_late = |pod: &&Arc<Pod>| {
            state.restarted.get(&pod.uid).is_some_and(|at| self.is_past(*at, self.timeout()))
        };
        let late = self.pods.restarting.iter().find(is_late).and_then(|pod| pod.workload());
        late.map_or(Ok(()), |workload| Err(Undo::RestartStalled(workload.clone())))
    }

    pub(super) fn no_pod_is_stuck_terminating(&self) -> Result<(), Undo> {
        let is_stuck = |pod: &&Arc<Pod>| matches!(pod.state, PodState::Terminating { grace_ends } if self.is_past(grace_ends, self.timeout() / 2));
        self.pods
            .terminating
            .iter()
            .find(is_stuck)
            .map_or(Ok(()), |pod| Err(Undo::StuckTerminating(pod.name.clone())))
    }
}

impl PodToMove {
    pub(super) fn awaits_a_sibling(&self) -> bool {
        self.blockers.iter().any(|blocker| matches!(blocker, EvictionBlocker::AwaitsReplacement(_)))
    }
}
