//! Moves in the model, by the controller's own planner and state machine.

use super::{Seconds, autoscaler::Autoscaler, cloud::Cloud, fleet::Fleet, scheduler::Scheduling};
use crate::{
    inputs::{hints::Effect, snapshot::Snapshot},
    model::*,
    moves::{self, Action, Backoffs, Cordon, Move, PodToMove, Situation, Step, Undo},
    ranking::decision::Decision,
};
use serde::Serialize;
use std::{collections::BTreeMap, sync::Arc};

/// The controller takes a step every two seconds.
const STEPS_IN_A_SCAN: usize = 5;
/// The controller judges the nodes more often, but finds little new unless a move has ended.
const SURVEY_INTERVAL: Seconds = 60;
const SURVEY_INTERVAL_AT_REST: Seconds = 5 * 60;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub finished: usize,
    pub undone: usize,
    /// Of those undone: because an evicted pod found no node.
    pub left_a_pod_pending: usize,
    pub evictions: usize,
}

pub struct Mover {
    settings: ReturnSettings,
    moves: BTreeMap<NodeName, Move>,
    /// For each moving node: the uid of each pod that has a placeholder, and that of the placeholder.
    placeholders: BTreeMap<NodeName, BTreeMap<PodUid, PodUid>>,
    backoffs: Backoffs,
    /// When the nodes were last judged, and at which revision of the fleet.
    surveyed: Option<(Seconds, u64)>,
    /// With the revision of the nodes and the minute that it is for.
    decision: Option<((u64, Seconds), Arc<Decision>)>,
    pub tally: Tally,
}

impl Mover {
    pub fn new(settings: ReturnSettings) -> Self {
        let (moves, placeholders, backoffs, tally) = Default::default();
        Self { settings, moves, placeholders, backoffs, surveyed: None, decision: None, tally }
    }

    fn is_survey_due(&self, fleet: &Fleet, now: Seconds) -> bool {
        let is_due = |(at, revision)| {
            now >= at + if revision == fleet.revision { SURVEY_INTERVAL_AT_REST } else { SURVEY_INTERVAL }
        };
        self.surveyed.is_none_or(is_due)
            && moves::pause(self.moves.values(), &self.backoffs, &self.settings, fleet.setup.time(now))
                .is_none()
            && fleet.machines.values().any(|machine| machine.pool.market == Market::OnDemand)
    }

    pub fn act(
        &mut self,
        fleet: &mut Fleet,
        cloud: &mut Cloud,
        autoscaler: &Autoscaler,
        scheduler: &mut Scheduling,
        now: Seconds,
    ) {
        let time = fleet.setup.time(now);
        // An emptied node only waits, so it needs no look at every scan.
        let is_active = |(name, state): (&NodeName, &Move)| {
            let is_waiting =
                state.step == Step::Emptied && state.awaited.is_empty() && fleet.machines.contains_key(name);
            (!is_waiting || now.is_multiple_of(SURVEY_INTERVAL_AT_REST)).then(|| name.clone())
        };
        let active = Vec::from_iter(self.moves.iter().filter_map(is_active));
        let free = moves::free_slots(self.moves.values().map(Some), &self.settings);
        let may_begin = free > 0 && self.is_survey_due(fleet, now);
        if !may_begin && active.is_empty() {
            return;
        }
        let Some(decision) = self.decision(fleet, cloud, autoscaler, now) else { return };
        self.backoffs.catch_up(fleet.draft.cluster(), self.settings.timeout, time);
        for name in &active {
            for _ in 0..STEPS_IN_A_SCAN {
                let goes_on = self.advance(name, fleet, &decision, now);
                scheduler.run(fleet, now);
                if !goes_on {
                    break;
                }
            }
        }
        if may_begin && self.backoffs.paused_until(time).is_none() {
            self.surveyed = Some((now, fleet.revision));
            let outlook = self.situation(fleet, &decision, now).outlook(true);
            for (node, relocation) in
                outlook.nodes.into_iter().filter_map(|one| Some((one.node, one.verdict.ok()?))).take(free)
            {
                self.moves.insert(node.clone(), Move::begin(relocation, Install::default(), "", time));
                self.mark(&node, fleet);
            }
        }
    }

    /// With no rule in the hints, every group is opted in.
    fn decision(
        &mut self,
        fleet: &Fleet,
        cloud: &mut Cloud,
        autoscaler: &Autoscaler,
        now: Seconds,
    ) -> Option<Arc<Decision>> {
        let basis = (fleet.revision_of_nodes, now / SURVEY_INTERVAL);
        if self.decision.as_ref().is_none_or(|(made_for, _)| *made_for != basis) {
            autoscaler.show_backoffs(cloud, now);
            let (settings, hints) = autoscaler.ranker.helper.clone()?;
            let has_rule = hints.rules.iter().any(|rule| matches!(rule.effect, Effect::ReturnToSpot(_)));
            let mut decision =
                Decision::new(Snapshot { hints, ..fleet.as_seen(&cloud.snapshot, now) }, settings);
            decision.ranking.groups.iter_mut().for_each(|group| group.returns_to_spot |= !has_rule);
            self.decision = Some((basis, decision.into()));
        }
        self.decision.as_ref().map(|(_, decision)| decision.clone())
    }

    fn situation(&self, fleet: &Fleet, decision: &Arc<Decision>, now: Seconds) -> Situation {
        Situation {
            moves: self.moves.clone(),
            backoffs: self.backoffs.clone(),
            autoscaler: fleet.setup.autoscaler.clone(),
            now: fleet.setup.time(now),
            ..Situation::new(decision.clone(), fleet.draft.cluster().clone(), self.settings.clone())
        }
    }

    fn next(
        &self,
        name: &NodeName,
        state: &Move,
        fleet: &Fleet,
        decision: &Arc<Decision>,
        now: Seconds,
    ) -> Action {
        let Some(host) = fleet.draft.host(name) else { return Action::Undo(Undo::NodeWent) };
        let placeholder = |(for_pod, own): (&PodUid, &PodUid)| {
            Some(Placeholder {
                for_pod: for_pod.clone(),
                runs_on: fleet.pods().get(own)?.node.clone(),
                has_failed: false,
            })
        };
        let placeholders =
            Vec::from_iter(self.placeholders.get(name).into_iter().flatten().filter_map(placeholder));
        let cordon = if host.node.is_cordoned { Cordon::Ours } else { Cordon::None };
        self.situation(fleet, decision, now).next_action(name, cordon, state, &placeholders)
    }

    /// False where the move only waits, or is over.
    fn advance(
        &mut self,
        name: &NodeName,
        fleet: &mut Fleet,
        decision: &Arc<Decision>,
        now: Seconds,
    ) -> bool {
        let Some(state) = self.moves.get(name).cloned() else { return false };
        match self.next(name, &state, fleet, decision, now) {
            Action::Wait => return false,
            Action::CreatePlaceholders(lacking) => {
                let made = lacking
                    .iter()
                    .map(|one| (one.pod.uid.clone(), fleet.create(&placeholder(one, &state), false, now)));
                self.placeholders.entry(name.clone()).or_default().extend(made);
            }
            Action::Advance(next) => {
                if (state.step, next.step) == (Step::Evicting, Step::Emptied) {
                    self.note(name, Step::Emptied, None, fleet, now);
                }
                self.moves.insert(name.clone(), *next);
            }
            Action::DeletePlaceholders(spent) => {
                let own = self.placeholders.entry(name.clone()).or_default();
                spent
                    .iter()
                    .filter_map(|one| own.remove(&one.for_pod))
                    .for_each(|uid| fleet.delete(&uid, now));
            }
            Action::Evict(pod) => {
                self.tally.evictions += 1;
                fleet.evict(&pod, now);
            }
            Action::Undo(why) => {
                let is_finished = why == Undo::NodeWent && state.as_finished().is_some();
                self.backoffs.await_evictions(&state.awaited);
                self.placeholders.remove(name).iter().flatten().for_each(|(_, uid)| fleet.delete(uid, now));
                *if is_finished { &mut self.tally.finished } else { &mut self.tally.undone } += 1;
                self.tally.left_a_pod_pending += usize::from(why == Undo::PodsPending);
                self.note(
                    name,
                    if is_finished { Step::Finished } else { Step::Undone },
                    Some(&why),
                    fleet,
                    now,
                );
                self.moves.remove(name);
            }
        }
        self.mark(name, fleet);
        self.moves.contains_key(name)
    }

    /// Gives a node the cordon and the annotations that its move calls for.
    fn mark(&self, name: &NodeName, fleet: &mut Fleet) {
        let state = self.moves.get(name);
        fleet.revision += 1;
        fleet.draft.edit_node(name, |node| {
            node.move_annotation = state.map(|_| Box::default());
            node.is_cordoned = state.is_some_and(|state| state.step >= Step::Cordoned);
            node.scale_down_paused_by =
                state.is_some_and(Move::must_not_be_scaled_down).then(Install::default);
        });
    }

    fn note(&mut self, name: &NodeName, step: Step, undo: Option<&Undo>, fleet: &Fleet, now: Seconds) {
        let evicted = self.moves.get(name).and_then(|state| Some((&state.hops, state.evicting_from?)));
        let has_failed = undo.is_some_and(Undo::backs_off);
        self.backoffs.note_step(
            name,
            step,
            has_failed,
            evicted,
            self.settings.timeout,
            fleet.setup.time(now),
        );
        self.surveyed.take_if(|_| step != Step::Finished);
    }
}

/// As the chart's PriorityClass makes it.
fn placeholder(PodToMove { pod, shape, .. }: &PodToMove, state: &Move) -> Pod {
    let mut shape = PodShape { spacing: None, ..(**shape).clone() };
    shape.selector.extend(state.only_on.iter().cloned());
    shape.tolerations.push(Toleration { key: Some(PLACEHOLDER_KEY.into()), ..Toleration::default() });
    let spec = PodSpec {
        shape: shape.into(),
        priority: EXPENDABLE_BELOW,
        is_placeholder: true,
        safe_to_evict: Some(SafeToEvict::True),
        ..PodSpec::default()
    };
    Pod { labels: Labels::from_iter([(PLACEHOLDER_KEY, &*pod.uid)]), spec: spec.into(), ..Pod::default() }
}
