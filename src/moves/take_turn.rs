//! Begins a pod's turn, and follows it until the replacement has a node.

use super::{
    Action, Eviction, Handover, Move, PodToMove, Step, Undo,
    backoffs::controller_key,
    context::MoveContext,
    turn::{Turn, placed_replicas},
    turn_length,
    workload::steady_for,
};
use crate::{
    model::{PlaceholderPurpose, Pod},
    scheduling::{Pick, Search},
};
use std::sync::Arc;

impl Move {
    pub(super) fn begin_turn(&self, one: &PodToMove, context: &MoveContext) -> Action {
        let (pod, cluster, now) = (&one.pod, context.rules.cluster, context.now());
        let Some(room) = context.room_of(pod).filter(|_| !context.is_another_turn_open) else {
            return Action::Wait;
        };
        let mut next = self.clone();
        next.evicting_from.get_or_insert(now);
        next.turn = Some(Turn {
            pod: pod.uid.clone(),
            workload: pod.workload().cloned(),
            placed_before: pod.workload().map_or(0, |workload| placed_replicas(workload, cluster)),
            since: now,
            has_stopped: false,
        });
        if let Some(key) = controller_key(pod) {
            let hops = next.hops.entry(key).or_default();
            *hops = context.backoffs.hops(pod).saturating_add(1).max(*hops);
        }
        if !one.can_surge {
            next.step = Step::Evicting;
            next.awaited.retain(|eviction| eviction.pod != pod.uid);
            let workload = pod.workload().filter(|_| !pod.spec.is_overprovisioning);
            next.awaited.extend(workload.map(|workload| Eviction {
                workload: workload.clone(),
                pod: pod.uid.clone(),
                at: now,
                ready_before: context.rules.readiness(workload).ready,
                grace: pod.spec.grace,
                steady_for: steady_for(pod, cluster, context.timeout()),
            }));
        }
        Action::Replace(Box::new(Handover {
            fences: context.destinations.fences_for(one),
            room: room.clone(),
            pod: pod.clone(),
            isolation: one.can_surge.then(|| self.isolation_of(pod, context)),
            next,
        }))
    }

    pub(super) fn follow_turn(&self, turn: &Turn, context: &MoveContext) -> Result<Action, Undo> {
        let cluster = context.rules.cluster;
        let (old, is_late) =
            (cluster.pods.get(&turn.pod), context.is_past(turn.since, turn_length(context.timeout())));
        if old.is_some_and(|old| old.is_active_replica()) {
            // The leader may have died before it acted. An eviction stays in `awaited`, since it can still take effect.
            let ended = Self { turn: None, refused_at: Some(turn.since), ..self.clone() };
            return Ok(if is_late { ended.into() } else { Action::Wait });
        }
        if turn.is_replacement_placed(cluster) {
            return self.end_turn(old, context);
        }
        let has_room = match (old, turn.pending_replacement(cluster)) {
            (Some(old), _) => context.destinations.has_room_for(&context.rules.to_move(old)),
            (None, Some(pending)) => {
                let search = Search { pick: Pick::First, must_be_sure: false, is_open: &|_, _| true };
                context.destinations.draft().rooms_for(std::slice::from_ref(pending), search).is_some()
            }
            (None, None) => true,
        };
        let Some(workload) = turn.workload.clone() else { return Ok(Action::Wait) };
        match old {
            // Uncordoned at once, its own node takes the replacement, which then need not preempt anything.
            _ if !has_room => Err(Undo::ReplacementHasNoRoom(workload)),
            Some(old) if old.isolation.is_none() => Ok(self.still_attended(context).unwrap_or(Action::Wait)),
            None if !turn.has_stopped => {
                let turn = Some(Turn { has_stopped: true, since: context.now(), ..turn.clone() });
                Ok(Self { turn, ..self.advanced(self.step, context) }.into())
            }
            _ if !is_late => Ok(Action::Wait),
            _ if turn.pending_replacement(cluster).is_some() => Err(Undo::ReplacementHasNoRoom(workload)),
            _ => Err(Undo::NoReplacement(workload)),
        }
    }

    /// The fences go first, since they would also bar the workload's next replacement.
    fn end_turn(&self, old: Option<&Arc<Pod>>, context: &MoveContext) -> Result<Action, Undo> {
        let fences = context.placeholders.iter().filter(|one| one.purpose == PlaceholderPurpose::Fence);
        let fences = Vec::from_iter(fences.cloned());
        if !fences.is_empty() {
            return Ok(Action::DeletePlaceholders(fences));
        }
        let mut next = Self { turn: None, refused_at: None, ..self.advanced(self.step, context) };
        if let Some(old) = old.filter(|old| old.is_isolated()) {
            next.note_replacement(old, context)?;
        }
        Ok(next.into())
    }
}
