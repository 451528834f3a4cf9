//! What to do next with one move. It looks only at what is seen now, so any process can carry on from any step.

use super::{
    Action, Cordon, Departure, Eviction, Hops, Move, MoveContext, Need, PodToMove, Step, Undo,
    backoffs::{controller_key, hops_as_replacement},
    workload::{steady_for, turn_length},
};
use crate::model::{Placeholder, Pod, shifted};
use std::sync::Arc;

impl Move {
    pub fn next(&self, seen: &MoveContext) -> Action {
        let expected = if self.step == Step::MakingRoom { Cordon::None } else { Cordon::Ours };
        let counted = self.brought_up_to_date(seen);
        let outcome = match self.step {
            _ if !seen.is_wanted => Err(Undo::TurnedOff),
            _ if seen.cordon != expected => Err(Undo::CordonChanged),
            _ if let Some(node) =
                seen.lost_partner.filter(|_| self.evictions == 0 && self.awaited.is_empty()) =>
            {
                Err(Undo::PartnerStays(node.clone()))
            }
            _ if counted != *self => Ok(counted.into()),
            Step::MakingRoom | Step::Cordoned => self.make_room(seen),
            Step::Evicting => self.evict(seen),
            _ => self.await_removal(seen),
        };
        outcome.unwrap_or_else(Action::Undo)
    }

    /// Counts the pods that have left, and drops the evictions that have been made up for.
    fn brought_up_to_date(&self, seen: &MoveContext) -> Self {
        let (cluster, now) = (seen.rules.cluster, seen.now());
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

    fn is_overdue(&self, seen: &MoveContext) -> bool {
        seen.is_past(self.since, self.longest_wait(seen.timeout()))
    }

    fn advanced(&self, step: Step, seen: &MoveContext) -> Self {
        Self { step, since: seen.now(), ..self.clone() }
    }

    fn make_room(&self, seen: &MoveContext) -> Result<Action, Undo> {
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
    fn evict(&self, seen: &MoveContext) -> Result<Action, Undo> {
        let is_replacement_unplaced = self.is_replacement_unplaced(seen)?;
        self.replacements_are_on_time(seen)?;
        seen.no_pod_is_stuck_terminating()?;
        seen.restarts_are_on_time(self)?;
        // Once no pod is left to evict, the autoscaler may already have shrunk the node's group.
        if !seen.pods.to_move.is_empty() {
            seen.still_movable()?;
            self.no_pod_has_arrived(seen)?;
            self.rooms_are_usable(seen)?;
        }
        let spent = self.spent_placeholders(seen);
        if spent.is_empty() && seen.pods.to_move.is_empty() && !seen.pods.are_any_leaving() {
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

    /// Whether it waits only for pods to stop or start, or for other moves, which have deadlines of their own.
    fn waits_for_pods(&self, seen: &MoveContext) -> bool {
        let is_for_an_eviction_made = |one: &PodToMove| {
            let eviction = seen.rules.awaited_for(&one.pod).filter(|_| one.awaits_a_sibling());
            eviction.is_some_and(|eviction| !self.pods.contains(&eviction.pod))
        };
        let is_any_awaited = seen.awaits_other_moves
            || seen.pods.are_any_leaving()
            || seen.pods.to_move.iter().any(is_for_an_eviction_made);
        is_any_awaited && seen.next_to_leave().is_none()
    }

    /// Stores which pod is next, and how many Ready pods its workload has, before anything is done to it.
    fn begin_turn(&self, seen: &MoveContext) -> Action {
        let was_just_refused =
            self.turn_began.is_some_and(|at| !seen.is_past(at, turn_length(seen.timeout())));
        let (rooms, pod) = match (seen.ready_rooms(), seen.next_to_leave()) {
            (Err(meanwhile), _) => return meanwhile,
            (Ok(rooms), Some(pod)) if !was_just_refused => (rooms, pod),
            _ => return Action::Wait,
        };
        let mut next = self.not_evicted(&pod.uid);
        next.awaited.extend(pod.workload().filter(|_| !pod.spec.is_overprovisioning).map(|workload| {
            Eviction {
                workload: workload.clone(),
                pod: pod.uid.clone(),
                at: seen.now(),
                ready_before: seen.rules.readiness(workload).ready,
                grace: pod.spec.grace,
                steady_for: steady_for(workload, seen.rules.cluster, seen.timeout()),
            }
        }));
        Self { rooms, leaving: Some(pod.uid.clone()), turn_began: Some(seen.now()), ..next }.into()
    }

    /// The pod's placeholder is gone by now. If the eviction cannot follow at once, the turn ends and room is made again.
    fn finish_turn(&self, leaving: &PodToMove, seen: &MoveContext) -> Action {
        let is_on_time = self.turn_began.is_some_and(|at| !seen.is_past(at, turn_length(seen.timeout())));
        let has_room = || self.rooms.iter().any(|node| (seen.takes)(node, Need::HasRoomFor(leaving)));
        if is_on_time && seen.are_sources_fresh && leaving.blockers.is_empty() && has_room() {
            (if leaving.is_restarted { Action::Restart } else { Action::Evict })(leaving.pod.clone())
        } else {
            // It stays in `awaited`, since an earlier leader's eviction of it may still take effect.
            Self { leaving: None, ..self.clone() }.into()
        }
    }

    fn spent_placeholders(&self, seen: &MoveContext) -> Vec<Placeholder> {
        let is_spent = |one: &&Placeholder| {
            one.has_failed || self.leaving.as_ref() == Some(&one.for_pod) || !self.pods.contains(&one.for_pod)
        };
        seen.placeholders.iter().filter(is_spent).cloned().collect()
    }

    fn no_pod_has_arrived(&self, seen: &MoveContext) -> Result<(), Undo> {
        let has_room = |one: &PodToMove| self.pods.contains(&one.pod.uid);
        if seen.pods.to_move.iter().all(has_room) { Ok(()) } else { Err(Undo::NewPod) }
    }

    fn rooms_are_usable(&self, seen: &MoveContext) -> Result<(), Undo> {
        if self.rooms.iter().all(|node| (seen.takes)(node, Need::IsReady)) {
            Ok(())
        } else {
            Err(Undo::RoomLost)
        }
    }

    fn replacements_are_on_time(&self, seen: &MoveContext) -> Result<(), Undo> {
        let late = self.made_evictions().find(|eviction| seen.now() > eviction.due(seen.timeout()));
        late.map_or(Ok(()), |eviction| Err(Undo::NotReplaced(eviction.workload.clone())))
    }

    /// Whether a pod that replaces an evicted one has no node yet. One that stays so ends the move.
    fn is_replacement_unplaced(&self, seen: &MoveContext) -> Result<bool, Undo> {
        let is_replacement = |pod: &&Arc<Pod>| {
            self.evicting_from.is_some_and(|from| hops_as_replacement(pod, &self.hops, from).is_some())
        };
        let unplaced = seen
            .rules
            .cluster
            .pods
            .without_node()
            .iter()
            .filter(|pod| !pod.is_terminating() && !pod.spec.is_overprovisioning);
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

    fn await_removal(&self, seen: &MoveContext) -> Result<Action, Undo> {
        // Later pods of the same controllers wait for reasons of their own.
        if self.made_evictions().next().is_some() && !seen.is_past(self.since, seen.timeout() / 2) {
            self.is_replacement_unplaced(seen)?;
        }
        self.replacements_are_on_time(seen)?;
        self.no_pod_has_arrived(seen)?;
        if self.is_overdue(seen) { Err(Undo::NotRemoved) } else { Ok(Action::Wait) }
    }
}

fn hops_after_this_move(seen: &MoveContext) -> Hops {
    let mut hops = Hops::new();
    // After a restart the pod has a new ReplicaSet, so only its workload tells that it is the replacement.
    let key = |one: &PodToMove| {
        if one.is_restarted {
            one.pod.workload().map(|workload| workload.to_string())
        } else {
            controller_key(&one.pod)
        }
    };
    for (key, one) in seen.pods.to_move.iter().filter_map(|one| Some((key(one)?, one))) {
        let most = hops.entry(key).or_default();
        *most = seen.backoffs.hops(&one.pod).saturating_add(1).max(*most);
    }
    hops
}
