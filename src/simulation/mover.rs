//! Moves in the model, by the controller's own planner and state machine.

use super::{Seconds, autoscaler::Autoscaler, cloud::Cloud, fleet::Fleet, scheduler::Scheduling};
use crate::{
    inputs::{hints::Effect, snapshot::Snapshot},
    model::*,
    moves::{self, Action, Backoffs, Cordon, Move, NodeOutlook, PodToMove, Situation, Step, UnderWay, Undo},
    ranking::decision::Decision,
};
use serde::Serialize;
use std::{collections::BTreeMap, sync::Arc};

/// The controller looks at its moves every two seconds, and takes the steps of one pod's turn in one look.
const LOOKS_IN_A_SCAN: usize = 5;
const STEPS_IN_A_LOOK: usize = 4;
/// The controller judges the nodes more often, but finds little new unless a move has ended.
const SURVEY_INTERVAL: Seconds = 60;
/// In a cluster of over that many nodes, surveys are further apart in proportion, as the controller's are.
const NODES_IN_A_QUICK_SURVEY: u64 = 200;
const SURVEY_INTERVAL_AT_REST: Seconds = 5 * 60;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub finished: usize,
    pub undone: usize,
    /// Of those undone: because an evicted pod found no node.
    pub left_a_pod_pending: usize,
    /// With the restarts.
    pub evictions: usize,
    pub restarts: usize,
    /// What the finished moves were planned to take off the hourly bill.
    pub hourly_saving: f64,
}

pub struct Mover {
    settings: MoveSettings,
    /// Surveys are this many times further apart than the controller's.
    thrift: u64,
    moves: BTreeMap<NodeName, Move>,
    /// For each moving node: the uid of each pod that has a placeholder, and that of the placeholder.
    placeholders: BTreeMap<NodeName, BTreeMap<PodUid, PodUid>>,
    backoffs: Backoffs,
    /// When the nodes were last judged, and at which revision of the fleet.
    surveyed: Option<(Seconds, u64)>,
    has_a_move_ended: bool,
    /// With the revision of the nodes and the minute that it is for.
    decision: Option<((u64, Seconds), Arc<Decision>)>,
    pub tally: Tally,
}

impl Mover {
    pub fn new(settings: MoveSettings, thrift: u64) -> Self {
        let (moves, placeholders, backoffs, tally) = Default::default();
        Self {
            settings,
            thrift,
            moves,
            placeholders,
            backoffs,
            surveyed: None,
            has_a_move_ended: false,
            decision: None,
            tally,
        }
    }

    fn is_survey_due(&self, fleet: &Fleet, now: Seconds) -> bool {
        let slowness = fleet.machines.len() as u64 / NODES_IN_A_QUICK_SURVEY;
        let is_due = |(at, revision)| {
            let interval = if revision == fleet.revision { SURVEY_INTERVAL_AT_REST } else { SURVEY_INTERVAL };
            now >= at
                + if self.has_a_move_ended {
                    slowness.max(self.thrift / 2) * SURVEY_INTERVAL
                } else {
                    (interval * self.thrift).max(slowness * SURVEY_INTERVAL)
                }
        };
        self.surveyed.is_none_or(is_due)
            && moves::pause(self.moves.values(), &self.backoffs, &self.settings, fleet.setup.time(now))
                .is_none()
            && (self.settings.consolidates
                || fleet.machines.values().any(|machine| machine.pool.market == Market::OnDemand))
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
        let mut active = Vec::from_iter(self.moves.iter().filter_map(is_active));
        let free = moves::free_slots(
            self.moves.values().map(Some),
            &self.settings,
            fleet.draft.cluster().nodes.len(),
        );
        let may_begin = free > 0 && self.is_survey_due(fleet, now);
        if !may_begin && active.is_empty() {
            return;
        }
        let Some(decision) = self.decision(fleet, cloud, autoscaler, now) else { return };
        self.backoffs.catch_up(fleet.draft.cluster(), self.settings.timeout, time);
        for _ in 0..LOOKS_IN_A_SCAN {
            let (mut going_on, revision) = (active.clone(), fleet.revision);
            for _ in 0..STEPS_IN_A_LOOK {
                going_on = self.step(going_on, fleet, &decision, scheduler, now);
            }
            active.retain(|name| revision != fleet.revision && self.moves.contains_key(name));
        }
        if may_begin && self.backoffs.paused_until(time).is_none() {
            (self.surveyed, self.has_a_move_ended) = (Some((now, fleet.revision)), false);
            let outlook = self.situation(fleet, &decision, now).outlook(true);
            for (NodeOutlook { node, .. }, relocation) in outlook.to_begin(free) {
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
            let lacks =
                |is_meant: fn(&Effect) -> bool| !hints.rules.iter().any(|rule| is_meant(&rule.effect));
            let (all_return, all_consolidate) = (
                lacks(|effect| matches!(effect, Effect::ReturnToSpot(_))),
                lacks(|effect| matches!(effect, Effect::Consolidate(_))),
            );
            let mut decision =
                Decision::new(Snapshot { hints, ..fleet.as_seen(&cloud.snapshot, now) }, settings);
            for group in &mut decision.ranking.groups {
                group.returns_to_spot |= all_return;
                group.consolidates |= all_consolidate;
            }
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
            names_pins: false,
            ..Situation::new(decision.clone(), fleet.draft.cluster().clone(), self.settings.clone())
        }
    }

    /// Takes each of these moves one step further, and gives those that neither wait nor are over.
    fn step(
        &mut self,
        mut names: Vec<NodeName>,
        fleet: &mut Fleet,
        decision: &Arc<Decision>,
        scheduler: &mut Scheduling,
        now: Seconds,
    ) -> Vec<NodeName> {
        for gone in names.extract_if(.., |name| !fleet.machines.contains_key(name)).collect::<Vec<_>>() {
            self.carry_out(&gone, Action::Undo(Undo::NodeWent), fleet, now);
        }
        let (actions, mut has_a_turn_begun) = (self.next_actions(&names, fleet, decision, now), false);
        let carry_out = |(name, action): (NodeName, Action)| {
            // The controller takes its moves one after another, so a second one would have seen the first one's turn.
            let begins_a_turn = matches!(&action, Action::Advance(next) if next.leaving.is_some());
            let must_look_again = begins_a_turn && std::mem::replace(&mut has_a_turn_begun, true);
            let goes_on = must_look_again || self.carry_out(&name, action, fleet, now);
            scheduler.run(fleet, now);
            goes_on.then_some(name)
        };
        names.into_iter().zip(actions).filter_map(carry_out).collect()
    }

    fn next_actions(
        &self,
        names: &[NodeName],
        fleet: &Fleet,
        decision: &Arc<Decision>,
        now: Seconds,
    ) -> Vec<Action> {
        if names.is_empty() {
            return Vec::new();
        }
        let placeholder = |(for_pod, own): (&PodUid, &PodUid)| {
            Some(Placeholder {
                for_pod: for_pod.clone(),
                runs_on: fleet.pods().get(own)?.node.clone(),
                has_failed: false,
            })
        };
        let of_node =
            |name| Vec::from_iter(self.placeholders.get(name).into_iter().flatten().filter_map(placeholder));
        let placeholders = Vec::from_iter(names.iter().map(of_node));
        let moves = Vec::from_iter(names.iter().zip(&placeholders).filter_map(|(name, placeholders)| {
            let cordon = if fleet.draft.host(name)?.node.is_cordoned { Cordon::Ours } else { Cordon::None };
            Some(UnderWay { name, cordon, state: self.moves.get(name)?, placeholders })
        }));
        self.situation(fleet, decision, now).next_actions(fleet.draft.scheduler(), &moves)
    }

    /// False where the move only waits, or is over.
    fn carry_out(&mut self, name: &NodeName, action: Action, fleet: &mut Fleet, now: Seconds) -> bool {
        let Some(state) = self.moves.get(name).cloned() else { return false };
        match action {
            Action::Wait => return false,
            Action::CreatePlaceholders(lacking) => {
                let made = lacking
                    .iter()
                    .map(|one| (one.pod.uid.clone(), fleet.create(&placeholder(one), false, now)));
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
            Action::Restart(pod) => {
                (self.tally.evictions, self.tally.restarts) =
                    (self.tally.evictions + 1, self.tally.restarts + 1);
                fleet.restart(&pod, now);
                self.moves.insert(name.clone(), state.after_restart(&pod.uid, fleet.setup.time(now)));
            }
            Action::Undo(why) => {
                let is_finished = why == Undo::NodeWent && state.as_finished().is_some();
                self.backoffs.note_undo(&why, fleet.setup.time(now));
                self.backoffs.await_evictions(&state.awaited);
                self.placeholders.remove(name).iter().flatten().for_each(|(_, uid)| fleet.delete(uid, now));
                *if is_finished { &mut self.tally.finished } else { &mut self.tally.undone } += 1;
                self.tally.hourly_saving += if is_finished { state.hourly_saving } else { 0.0 };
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
        let pauses = undo.map(Undo::pauses).unwrap_or_default();
        self.backoffs.note_step(name, step, pauses, evicted, self.settings.timeout, fleet.setup.time(now));
        self.has_a_move_ended |= step != Step::Finished;
    }
}

/// As the chart's PriorityClass makes it.
fn placeholder(PodToMove { pod, shape, .. }: &PodToMove) -> Pod {
    let mut shape = PodShape { spacing: None, ..(**shape).clone() };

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
