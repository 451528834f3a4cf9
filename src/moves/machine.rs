//! What to do next with one move. It looks only at what is seen now, so any process can carry on from any step.

use super::{
    Action, Blocker, Cordon, Departure, Eviction, Move, PodToMove, Step, Undo, context::MoveContext,
    turn_length,
};
use crate::model::{Placeholder, PlaceholderPurpose, PodUid, shifted};

/// As a multiple of the timeout, a day by default: the longest wait for a node that the autoscaler has marked as unneeded.
const LONGEST_REMOVAL: i32 = 144;

impl Move {
    pub(super) fn next(&self, context: &MoveContext) -> Action {
        let expected = if self.step == Step::MakingRoom { Cordon::None } else { Cordon::Ours };
        let counted = self.brought_up_to_date(context);
        let outcome = match self.step {
            _ if !context.is_wanted => Err(Undo::TurnedOff),
            _ if self.is_of_an_earlier_release() && self.step < Step::Emptied => Err(Undo::Upgraded),
            _ if context.cordon != expected => Err(Undo::CordonChanged),
            _ if let Some(node) = context.lost_partner.filter(|_| self.evicting_from.is_none()) => {
                Err(Undo::PartnerStays(node.clone()))
            }
            _ if counted != *self => Ok(counted.into()),
            Step::MakingRoom => self.make_room(context),
            Step::Cordoned | Step::Evicting => self.empty_the_node(context),
            _ => self.await_removal(context),
        };
        outcome.unwrap_or_else(Action::Undo)
    }

    /// Counts the pods that have left or been put back, and drops the evictions that have been made up for.
    fn brought_up_to_date(&self, context: &MoveContext) -> Self {
        let (cluster, now) = (context.rules.cluster, context.now());
        let mut next = self.after_departures(|uid| Departure::of(uid, &cluster.pods, &cluster.pods), now);
        let is_back =
            |old: &PodUid, _: &mut _| cluster.pods.get(old).is_some_and(|old| old.is_active_replica());
        next.put_backs += next.replacements.extract_if(.., is_back).count() as u32;
        next.misplaced.retain(|old| next.replacements.contains_key(old));
        let is_settled = |eviction: &mut Eviction| {
            context.are_sources_fresh && eviction.is_made_up_for(cluster, context.timeout(), now)
        };
        let settled: Vec<_> = next.awaited.extract_if(.., is_settled).collect();
        if self.step == Step::Evicting && settled.iter().any(|eviction| !next.pods.contains(&eviction.pod)) {
            next.since = now;
        }
        next
    }

    fn is_overdue(&self, context: &MoveContext) -> bool {
        context.is_past(self.since, self.longest_wait(context.timeout()))
    }

    pub(super) fn advanced(&self, step: Step, context: &MoveContext) -> Self {
        Self { step, since: context.now(), ..self.clone() }
    }

    /// Cordoned, and answering for the pods that are on the node now.
    fn with_the_present_pods(&self, context: &MoveContext) -> Self {
        let mut next = self.advanced(Step::Cordoned, context);
        for PodToMove { pod, .. } in context.pods.running() {
            next.pods.insert(pod.uid.clone());
            if let Some((workload, most)) = pod.workload().zip(context.rules.most_together(pod)) {
                next.most_together.entry(workload.to_string()).or_insert(most);
            }
        }
        next
    }

    fn make_room(&self, context: &MoveContext) -> Result<Action, Undo> {
        context.still_movable()?;
        context.room_can_be_made()?;
        let has_failed = |one: &&PodToMove| context.room_of(&one.pod).is_some_and(|room| room.has_failed);
        if let Some(one) = context.pods.to_move.iter().find(has_failed) {
            return Err(Undo::NoRoom(one.pod.name.clone()));
        } else if self.is_overdue(context) {
            return Err(context.cause_of_delay().unwrap_or(Undo::Stale));
        }
        let must_wait = context.do_others_wait || context.pods.running().any(|one| !one.blockers.is_empty());
        Ok(match context.making_room() {
            _ if !context.are_sources_fresh => Action::Wait,
            Some(action) => action,
            None if must_wait => Action::Wait,
            None => self.with_the_present_pods(context).into(),
        })
    }

    fn empty_the_node(&self, context: &MoveContext) -> Result<Action, Undo> {
        if let Some(put_back) = self.pods_to_try_again(context) {
            return Ok(put_back);
        }
        self.surges_are_sound(context)?;
        self.replacements_are_on_time(context)?;
        context.no_pod_is_stuck_terminating()?;
        // Once no pod is left to evict, the autoscaler may already have shrunk the node's group.
        let has_pods = context.pods.running().next().is_some();
        if has_pods {
            context.still_movable()?;
        }
        if self.has_a_pod_arrived(context) {
            // The scheduler can bind a pod in the moment before it learns of the cordon.
            let is_untouched = self.evicting_from.is_none();
            return if is_untouched {
                Ok(self.with_the_present_pods(context).into())
            } else {
                Err(Undo::NewPod)
            };
        }
        if let Some(turn) = &self.turn {
            return self.follow_turn(turn, context);
        }
        let spent = spent_placeholders(context);
        if !spent.is_empty() {
            return Ok(Action::DeletePlaceholders(spent));
        } else if !has_pods && context.pods.terminating.is_empty() {
            return Ok(self.advanced(Step::Emptied, context).into());
        }

        let making_room = context.making_room();
        if making_room.is_some() {
            context.room_can_be_made()?;
        }
        if awaits_what_has_its_own_deadline(context) {
            if let Some(refreshed) = self.still_attended(context) {
                return Ok(refreshed);
            }
        } else if self.is_overdue(context) {
            return Err(context.cause_of_delay().unwrap_or(Undo::EvictionRefused));
        }
        let was_just_refused =
            self.refused_at.is_some_and(|at| !context.is_past(at, turn_length(context.timeout())));
        Ok(match making_room {
            _ if !context.are_sources_fresh => Action::Wait,
            Some(action) => action,
            None if context.do_others_wait || was_just_refused => Action::Wait,
            None => self.next_pod(context),
        })
    }

    /// What cannot be taken back comes last. Every replacement that can start does, and then all must have served
    /// before any old pod is evicted. Pods that cannot surge follow once those are gone.
    fn next_pod(&self, context: &MoveContext) -> Action {
        let largest = |can_surge: bool| {
            let size = |one: &PodToMove| one.shape.requests.resources();
            let up =
                context.pods.to_move.iter().filter(|one| one.can_surge == can_surge && context.is_up(one));
            up.min_by(|a, b| size(b).by_size(&size(a)))
        };
        if let Some(next) = largest(true) {
            self.begin_turn(next, context)
        } else if !context.pods.isolated.is_empty() {
            self.evict_isolated(context)
        } else if context.pods.to_move.iter().any(|one| one.can_surge) {
            Action::Wait
        } else {
            largest(false).map_or(Action::Wait, |next| self.begin_turn(next, context))
        }
    }

    /// Renews `since` now and then during a long wait, so that the move does not look abandoned.
    pub(super) fn still_attended(&self, context: &MoveContext) -> Option<Action> {
        context.is_past(self.since, context.timeout() / 10).then(|| self.advanced(self.step, context).into())
    }

    fn has_a_pod_arrived(&self, context: &MoveContext) -> bool {
        context.pods.running().any(|one| !self.pods.contains(&one.pod.uid))
    }

    fn replacements_are_on_time(&self, context: &MoveContext) -> Result<(), Undo> {
        let late = self.made_evictions().find(|eviction| context.now() > eviction.due(context.timeout()));
        late.map_or(Ok(()), |eviction| Err(Undo::NotReplaced(eviction.workload.clone())))
    }

    fn await_removal(&self, context: &MoveContext) -> Result<Action, Undo> {
        self.replacements_are_on_time(context)?;
        let (planner, own) = (context.destinations.planner, context.destinations.own);
        let is_marked_unneeded = own.node.is_deletion_candidate
            && !context.is_past(self.since, context.timeout().saturating_mul(LONGEST_REMOVAL));
        if self.has_a_pod_arrived(context) {
            Err(Undo::NewPod)
        } else if context.blockers.contains(&Blocker::SpotIsHeld) {
            Err(Undo::Blocked(Blocker::SpotIsHeld))
        } else if planner
            .have_others_waited_for(&own.group.name, shifted(context.now(), -context.timeout() / 2))
        {
            // No new node has come for them, while this one stands empty.
            Err(Undo::Blocked(Blocker::OthersWaiting))
        } else if self.is_overdue(context) && !is_marked_unneeded {
            Err(Undo::NotRemoved)
        } else {
            Ok(Action::Wait)
        }
    }
}

/// Between turns, only the rooms of the pods that are still to be replaced are of use.
fn spent_placeholders(context: &MoveContext) -> Vec<Placeholder> {
    let is_of_use = |one: &Placeholder| match &one.purpose {
        PlaceholderPurpose::RoomFor(uid) => {
            !one.has_failed && context.pods.to_move.iter().any(|one| one.pod.uid == *uid)
        }
        _ => false,
    };
    context.placeholders.iter().filter(|one| !is_of_use(one)).cloned().collect()
}

/// Pods that start or stop, and other moves.
fn awaits_what_has_its_own_deadline(context: &MoveContext) -> bool {
    context.is_another_turn_open
        || !context.pods.isolated.is_empty()
        || !context.pods.terminating.is_empty()
        || context.pods.to_move.iter().any(|one| context.rules.awaits_a_sibling(one))
}
