//! What to do next with one move. It looks only at what is seen now, so any process can carry on from any step.

use super::{
    Backoffs, Departure, Eviction, EvictionBlocker, EvictionPolicy, Hops, Move, NodePods, PodToMove, Step,
    Undo,
    backoffs::{controller_key, hops_as_replacement},
    planner::Blocker,
    workload::{steady_for, turn_length},
};
use crate::model::{NodeName, Placeholder, Pod, PodName, PodState, shifted};
use jiff::{SignedDuration, Timestamp};
use std::{collections::BTreeSet, sync::Arc};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cordon {
    None,
    Ours,
    SomeoneElses,
}

pub struct Seen<'a> {
    pub policy: &'a EvictionPolicy<'a>,
    pub backoffs: &'a Backoffs,
    pub cordon: Cordon,
    /// The flag is on, and a rule selects the node's group.
    pub is_wanted: bool,
    /// What would now keep the node itself from being chosen.
    pub blocker: Option<Blocker>,
    pub is_target_held: bool,
    pub are_sources_fresh: bool,
    pub do_others_wait: bool,
    pub pods: &'a NodePods,
    pub placeholders: &'a [Placeholder],
    /// A pod that the scheduler would be allowed to delete, to make room for a placeholder.
    pub preemptible: Option<&'a PodName>,
    /// Whether a node is there, is spot, and meets the need.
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
    Undo(Undo),
}

impl From<Move> for Action {
    fn from(next: Move) -> Self {
        Self::Advance(Box::new(next))
    }
}

impl Seen<'_> {
    fn now(&self) -> Timestamp {
        self.policy.now
    }

    fn timeout(&self) -> SignedDuration {
        self.policy.timeout
    }

    fn is_past(&self, time: Timestamp, length: SignedDuration) -> bool {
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
    fn rooms(&self) -> Option<BTreeSet<NodeName>> {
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
    fn ready_rooms(&self) -> Result<BTreeSet<NodeName>, Action> {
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
    fn next_to_leave(&self) -> Option<&Arc<Pod>> {
        let size = |pod: &PodToMove| pod.shape.requests.resources();
        let free_to_go = self
            .pods
            .to_move
            .iter()
            .filter(|one| one.blockers.is_empty() && self.policy.are_siblings_steady(&one.pod));
        free_to_go.min_by(|a, b| size(b).by_size(&size(a))).map(|next| &next.pod)
    }

    /// Blockers that pass are only waited for, since this very move causes some of them.
    fn still_movable(&self) -> Result<(), Undo> {
        let lasting = self.pods.to_move.iter().find_map(|one| {
            let blocker = one.blockers.iter().find(|blocker| !blocker.is_passing())?;
            Some(Blocker::Pod(one.pod.name.clone(), blocker.clone()))
        });
        self.blocker.clone().or(lasting).map_or(Ok(()), |blocker| Err(Undo::Blocked(blocker)))
    }

    fn room_can_be_made(&self) -> Result<(), Undo> {
        match self.preemptible {
            Some(victim) => Err(Undo::CouldPreempt(victim.clone())),
            None if self.is_target_held => Err(Undo::Held),
            None => Ok(()),
        }
    }

    fn no_pod_is_stuck_terminating(&self) -> Result<(), Undo> {
        let is_stuck = |pod: &&Arc<Pod>| matches!(pod.state, PodState::Terminating { grace_ends } if self.is_past(grace_ends, self.timeout() / 2));
        self.pods
            .terminating
            .iter()
            .find(is_stuck)
            .map_or(Ok(()), |pod| Err(Undo::StuckTerminating(pod.name.clone())))
    }
}

impl PodToMove {
    fn awaits_a_sibling(&self) -> bool {
        self.blockers.iter().any(|blocker| matches!(blocker, EvictionBlocker::AwaitsReplacement(_)))
    }
}

impl Move {
    pub fn next(&self, seen: &Seen) -> Action {
        let expected = if self.step == Step::MakingRoom { Cordon::None } else { Cordon::Ours };
        let counted = self.brought_up_to_date(seen);
        let outcome = match self.step {
            _ if !seen.is_wanted => Err(Undo::TurnedOff),
            _ if seen.cordon != expected => Err(Undo::CordonChanged),
            _ if counted != *self => Ok(counted.into()),
            Step::MakingRoom | Step::Cordoned => self.make_room(seen),
            Step::Evicting => self.evict(seen),
            _ => self.await_removal(seen),
        };
        outcome.unwrap_or_else(Action::Undo)
    }

    /// Counts the pods that have left, and drops the evictions that have been made up for.
    fn brought_up_to_date(&self, seen: &Seen) -> Self {
        let (cluster, now) = (seen.policy.cluster, seen.now());
        let mut next = self.after_departures(|uid| Departure::of(uid, &cluster.pods, &cluster.pods), now);
        let is_settled = |eviction: &mut Eviction| {
            seen.are_sources_fresh && eviction.is_made_up_for(cluster, seen.timeout(), now)
        };
        let settled: Vec<_> = next.awaited.extract_if(.., is_settled).collect();
        if self.step == Step::Evicting && settled.iter().any(|eviction| !next.pods.contains(&eviction.pod)) {
            next.since = now;
        }
        next
    }

    fn is_overdue(&self, seen: &Seen) -> bool {
        seen.is_past(self.since, self.longest_wait(seen.timeout()))
    }

    fn advanced(&self, step: Step, seen: &Seen) -> Self {
        Self { step, since: seen.now(), ..self.clone() }
    }

    fn make_room(&self, seen: &Seen) -> Result<Action, Undo> {
        seen.still_movable()?;
        seen.room_can_be_made()?;
        if self.is_overdue(seen) || seen.placeholders.iter().any(|one| one.has_failed) {
            return Err(Undo::NoRoom);
        }
        // Another move's eviction is waited for later, pod by pod. Any other shortfall keeps this move from going on.
        let is_short = |pod: &PodToMove| !pod.blockers.is_empty() && !pod.awaits_a_sibling();
        let pods = seen.pods.to_move.iter().map(|one| one.pod.uid.clone()).collect();
        Ok(match seen.ready_rooms() {
            Err(meanwhile) => meanwhile,
            Ok(_) if seen.pods.to_move.iter().any(is_short) => Action::Wait,
            Ok(_) if self.step == Step::MakingRoom => {
                Self { pods, ..self.advanced(Step::Cordoned, seen) }.into()
            }
            Ok(rooms) => {
                let (hops, evicting_from) = (hops_after_this_move(seen), Some(seen.now()));
                Self { pods, rooms, hops, evicting_from, ..self.advanced(Step::Evicting, seen) }.into()
            }
        })
    }

    /// Each pod's room is held until its turn. Freed all at once, it would be taken in another pattern, and leave some pod out.
    fn evict(&self, seen: &Seen) -> Result<Action, Undo> {
        let is_replacement_unplaced = self.is_replacement_unplaced(seen)?;
        self.replacements_are_on_time(seen)?;
        seen.no_pod_is_stuck_terminating()?;
        // Once no pod is left to evict, the autoscaler may already have shrunk the node's group.
        if !seen.pods.to_move.is_empty() {
            seen.still_movable()?;
            self.no_pod_has_arrived(seen)?;
            self.rooms_are_usable(seen)?;
        }
        let spent = self.spent_placeholders(seen);
        if spent.is_empty() && seen.pods.to_move.is_empty() && seen.pods.terminating.is_empty() {
            return Ok(self.advanced(Step::Emptied, seen).into());
        }
        let lacks_room = self.leaving.is_none() && seen.rooms().is_none();
        if lacks_room {
            seen.room_can_be_made()?;
        } else if self.waits_for_pods(seen) && seen.is_past(self.since, seen.timeout() / 10) {
            return Ok(self.advanced(Step::Evicting, seen).into());
        }
        if self.is_overdue(seen) {
            return Err(if lacks_room { Undo::NoRoom } else { Undo::EvictionRefused });
        }
        Ok(match seen.pods.to_move.iter().find(|one| self.leaving.as_ref() == Some(&one.pod.uid)) {
            _ if !spent.is_empty() => Action::DeletePlaceholders(spent),
            Some(leaving) => self.finish_turn(leaving, seen),
            None if is_replacement_unplaced => Action::Wait,
            None => self.begin_turn(seen),
        })
    }

    /// Whether it waits only for pods to stop or start, which have deadlines of their own.
    fn waits_for_pods(&self, seen: &Seen) -> bool {
        let is_for_an_eviction_made = |one: &PodToMove| {
            let eviction = seen.policy.awaited_for(&one.pod).filter(|_| one.awaits_a_sibling());
            eviction.is_some_and(|eviction| !self.pods.contains(&eviction.pod))
        };
        let is_any_awaited =
            !seen.pods.terminating.is_empty() || seen.pods.to_move.iter().any(is_for_an_eviction_made);
        is_any_awaited && seen.next_to_leave().is_none()
    }

    /// Stores which pod is next, and how many Ready pods its workload has, before anything is done to it.
    fn begin_turn(&self, seen: &Seen) -> Action {
        let was_just_refused =
            self.turn_began.is_some_and(|at| !seen.is_past(at, turn_length(seen.timeout())));
        let (rooms, pod) = match (seen.ready_rooms(), seen.next_to_leave()) {
            (Err(meanwhile), _) => return meanwhile,
            (Ok(rooms), Some(pod)) if !was_just_refused => (rooms, pod),
            _ => return Action::Wait,
        };
        let mut next = self.not_evicted(&pod.uid);
        next.awaited.extend(pod.workload().map(|workload| Eviction {
            workload: workload.clone(),
            pod: pod.uid.clone(),
            at: seen.now(),
            ready_before: seen.policy.readiness(workload).ready,
            grace: pod.spec.grace,
            steady_for: steady_for(workload, seen.policy.cluster, seen.timeout()),
        }));
        Self { rooms, leaving: Some(pod.uid.clone()), turn_began: Some(seen.now()), ..next }.into()
    }

    /// The pod's placeholder is gone by now. If the eviction cannot follow at once, the turn ends and room is made again.
    fn finish_turn(&self, leaving: &PodToMove, seen: &Seen) -> Action {
        let is_on_time = self.turn_began.is_some_and(|at| !seen.is_past(at, turn_length(seen.timeout())));
        let has_room = || self.rooms.iter().any(|node| (seen.takes)(node, Need::HasRoomFor(leaving)));
        if is_on_time && seen.are_sources_fresh && leaving.blockers.is_empty() && has_room() {
            Action::Evict(leaving.pod.clone())
        } else {
            // It stays in `awaited`, since an earlier leader's eviction of it may still take effect.
            Self { leaving: None, ..self.clone() }.into()
        }
    }

    fn spent_placeholders(&self, seen: &Seen) -> Vec<Placeholder> {
        let is_spent = |one: &&Placeholder| {
            one.has_failed || self.leaving.as_ref() == Some(&one.for_pod) || !self.pods.contains(&one.for_pod)
        };
        seen.placeholders.iter().filter(is_spent).cloned().collect()
    }

    fn no_pod_has_arrived(&self, seen: &Seen) -> Result<(), Undo> {
        let has_room = |one: &PodToMove| self.pods.contains(&one.pod.uid);
        if seen.pods.to_move.iter().all(has_room) { Ok(()) } else { Err(Undo::NewPod) }
    }

    fn rooms_are_usable(&self, seen: &Seen) -> Result<(), Undo> {
        if self.rooms.iter().all(|node| (seen.takes)(node, Need::IsReady)) {
            Ok(())
        } else {
            Err(Undo::RoomLost)
        }
    }

    fn replacements_are_on_time(&self, seen: &Seen) -> Result<(), Undo> {
        let late = self.made_evictions().find(|eviction| seen.now() > eviction.due(seen.timeout()));
        late.map_or(Ok(()), |eviction| Err(Undo::NotReplaced(eviction.workload.clone())))
    }

    /// Whether a pod that replaces an evicted one has no node yet. One that stays so ends the move.
    fn is_replacement_unplaced(&self, seen: &Seen) -> Result<bool, Undo> {
        let is_replacement = |pod: &&Arc<Pod>| {
            self.evicting_from.is_some_and(|from| hops_as_replacement(pod, &self.hops, from).is_some())
        };
        let unplaced = seen.policy.cluster.pods.without_node().iter().filter(|pod| !pod.is_terminating());
        let mut is_any_unplaced = false;
        for pod in unplaced.filter(is_replacement) {
            // The pod that it replaces still counts for anti-affinity until it is gone.
            let since = if pod.spec.rules.anti_affinity.is_empty() {
                pod.created
            } else {
                shifted(pod.created, pod.spec.grace)
            };
            if seen.is_past(since, turn_length(seen.timeout())) {
                return Err(Undo::PodsPending);
            }
            is_any_unplaced = true;
        }
        Ok(is_any_unplaced)
    }

    fn await_removal(&self, seen: &Seen) -> Result<Action, Undo> {
        // Later pods of the same controllers wait for reasons of their own.
        if self.made_evictions().next().is_some() && !seen.is_past(self.since, seen.timeout() / 2) {
            self.is_replacement_unplaced(seen)?;
        }
        self.replacements_are_on_time(seen)?;
        self.no_pod_has_arrived(seen)?;
        if self.is_overdue(seen) { Err(Undo::NotRemoved) } else { Ok(Action::Wait) }
    }
}

fn hops_after_this_move(seen: &Seen) -> Hops {
    let mut hops = Hops::new();
    for (key, one) in seen.pods.to_move.iter().filter_map(|one| Some((controller_key(&one.pod)?, one))) {
        let most = hops.entry(key).or_default();
        *most = seen.backoffs.hops(&one.pod).saturating_add(1).max(*most);
    }
    hops
}
