//! Moves in the model, by the controller's own planner and state machine.

use super::{Seconds, autoscaler::Autoscaler, cloud::Cloud, fleet::Fleet, scheduler::Scheduling};
use crate::{
    inputs::snapshot::Snapshot,
    model::*,
    moves::{
        self, Action, Backoffs, Cordon, Handover, Move, PodToMove, Situation, Step, UnderWay, Undo,
        with_replacements,
    },
    ranking::decision::Decision,
};
use serde::Serialize;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// The controller takes several steps a second while its moves have any to take.
const STEPS_IN_A_SCAN: usize = 60;
/// The controller judges the nodes more often, but finds little new unless a move has ended.
const SURVEY_INTERVAL: Seconds = 60;
/// In a cluster of over that many nodes, surveys are further apart in proportion, as the controller's are.
const NODES_IN_A_QUICK_SURVEY: u64 = 200;
const SURVEY_INTERVAL_AT_REST: Seconds = 5 * 60;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub finished: usize,
    pub undone: usize,
    /// Of those undone: because a replacement found no node.
    pub left_a_pod_pending: usize,
    pub evictions: usize,
    /// Those of the evictions that came after the replacement had served.
    pub replaced_first: usize,
    /// What the finished moves were planned to take off the hourly bill.
    pub hourly_saving: f64,
}

pub struct Mover {
    settings: MoveSettings,
    /// Surveys are this many times further apart than the controller's.
    planning_interval_factor: u64,
    moves: BTreeMap<NodeName, Move>,
    /// By the uids of their pods, which are also their names.
    placeholders: BTreeMap<PodUid, (NodeName, PlaceholderPurpose)>,
    backoffs: Backoffs,
    /// When the nodes were last judged, and at which revision of the fleet.
    surveyed: Option<(Seconds, u64)>,
    has_a_move_ended: bool,
    /// With the revision of the nodes and the minute that it is for.
    decision: Option<((u64, Seconds), Arc<Decision>)>,
    pub tally: Tally,
}

impl Mover {
    pub fn new(settings: MoveSettings, planning_interval_factor: u64) -> Self {
        let (moves, placeholders, backoffs, tally) = Default::default();
        Self {
            settings,
            planning_interval_factor,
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
                    slowness.max(self.planning_interval_factor / 2) * SURVEY_INTERVAL
                } else {
                    (interval * self.planning_interval_factor).max(slowness * SURVEY_INTERVAL)
                }
        };
        self.surveyed.is_none_or(is_due)
            && moves::pause(self.moves.values(), &self.backoffs, &self.settings, fleet.setup.time(now))
                .is_none()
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
        let free = moves::free_slots(self.moves.values(), &self.settings, fleet.draft.cluster().nodes.len());
        let may_begin = free > 0 && self.is_survey_due(fleet, now);
        if !may_begin && active.is_empty() {
            return;
        }
        let Some(decision) = self.decision(fleet, cloud, autoscaler, now) else { return };
        self.situation(fleet, &decision, now).catch_up(&mut self.backoffs);
        let mut going_on = active.clone();
        for _ in 0..STEPS_IN_A_SCAN {
            let had_a_turn = self.moves.values().any(|state| state.turn.is_some());
            going_on = self.step(going_on, fleet, &decision, scheduler, now);
            // The others may have waited only for that turn.
            if had_a_turn && self.moves.values().all(|state| state.turn.is_none()) {
                active.retain(|name| self.moves.contains_key(name));
                going_on = active.clone();
            }
        }
        let situation = self.situation(fleet, &decision, now);
        let to_keep = situation.nodes_to_keep_from_scale_down();
        let mut to_begin = Vec::new();
        if may_begin {
            (self.surveyed, self.has_a_move_ended) = (Some((now, fleet.revision)), false);
            to_begin.extend(
                situation.pause().is_none().then(|| situation.moves_to_begin()).into_iter().flatten(),
            );
        }
        // While it holds the cluster, each change to that would copy it.
        drop(situation);
        self.keep_from_scale_down(to_keep, fleet, now);
        for (node, relocation) in to_begin {
            self.moves.insert(node.clone(), Move::begin(relocation, Install::default(), "", time));
            self.mark(&node, fleet);
        }
    }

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
            let decision = Decision::new(Snapshot { hints, ..fleet.as_seen(&cloud.snapshot, now) }, settings);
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
        let actions = self.next_actions(&names, fleet, decision, now);
        let carry_out = |(name, action): (NodeName, Action)| {
            let goes_on = self.carry_out(&name, action, fleet, now);
            scheduler.run(fleet, now);
            goes_on.then_some(name)
        };
        names.into_iter().zip(actions).filter_map(carry_out).collect()
    }

    fn next_actions(
        &mut self,
        names: &[NodeName],
        fleet: &Fleet,
        decision: &Arc<Decision>,
        now: Seconds,
    ) -> Vec<Action> {
        if names.is_empty() {
            return Vec::new();
        }
        // The others have been preempted, or have gone with their nodes.
        self.placeholders.retain(|uid, _| fleet.pods().get(uid).is_some());
        let placeholder =
            |(uid, (for_node, purpose)): (&PodUid, &(NodeName, PlaceholderPurpose))| Placeholder {
                name: (**uid).into(),
                purpose: purpose.clone(),
                for_node: for_node.clone(),
                runs_on: fleet.pods().get(uid).and_then(|pod| pod.node.clone()),
                has_failed: false,
            };
        let placeholders = Vec::from_iter(self.placeholders.iter().map(placeholder));
        let moves = Vec::from_iter(names.iter().filter_map(|name| {
            let cordon = if fleet.draft.host(name)?.node.is_cordoned { Cordon::Ours } else { Cordon::None };
            Some(UnderWay { name, cordon, state: self.moves.get(name)? })
        }));
        self.situation(fleet, decision, now).next_actions(fleet.draft.scheduler(), &moves, &placeholders)
    }

    /// False where the move only waits, or is over.
    fn carry_out(&mut self, name: &NodeName, action: Action, fleet: &mut Fleet, now: Seconds) -> bool {
        let had_the_turn = self.moves.get(name).is_some_and(|state| state.turn.is_some());
        match action {
            Action::Wait => return false,
            Action::CreatePlaceholders(lacking) => {
                for PodToMove { pod, shape, .. } in &lacking {
                    let purpose = PlaceholderPurpose::RoomFor(pod.uid.clone());
                    let uid = fleet.create(&placeholder(&purpose, shape), false, now);
                    self.placeholders.insert(uid, (name.clone(), purpose));
                }
            }
            Action::DeletePlaceholders(spent) => {
                spent.iter().for_each(|one| fleet.delete(&(*one.name).into(), now))
            }
            Action::Advance(next) => self.store(name, *next, fleet, now),
            Action::Replace(handover) => {
                let Handover { next, fences, room, pod, isolation } = *handover;
                self.store(name, next, fleet, now);
                fleet.fences = pod.workload().map(|workload| (workload.clone(), fences));
                fleet.delete(&(*room.name).into(), now);
                match isolation {
                    Some(isolation) => fleet.isolate(&pod, isolation, now),
                    None => self.evict(&pod, fleet, now),
                }
            }
            Action::EvictIsolated(pods) => pods.iter().for_each(|pod| self.evict(pod, fleet, now)),
            Action::PutBack(all) => all.iter().for_each(|one| fleet.put_back(one, now)),
            Action::Undo(why) => self.end(name, &why, fleet, now),
        }
        if had_the_turn && self.moves.get(name).is_none_or(|state| state.turn.is_none()) {
            fleet.fences = None;
        }
        self.mark(name, fleet);
        self.moves.contains_key(name)
    }

    fn store(&mut self, name: &NodeName, next: Move, fleet: &Fleet, now: Seconds) {
        let step = next.step;
        if self.moves.insert(name.clone(), next).is_some_and(|before| before.step != step) {
            self.note(name, step, None, fleet, now);
        }
    }

    fn evict(&mut self, pod: &Pod, fleet: &mut Fleet, now: Seconds) {
        self.tally.evictions += 1;
        self.tally.replaced_first += usize::from(pod.isolation.is_some());
        fleet.evict(pod, now);
    }

    fn end(&mut self, name: &NodeName, why: &Undo, fleet: &mut Fleet, now: Seconds) {
        let known = self.moves.values().flat_map(|state| state.replacements.clone()).collect();
        let isolated = fleet.pods().on(name).iter().filter(|pod| pod.is_isolated());
        with_replacements(isolated, known, fleet.pods(), &fleet.draft.cluster().nodes)
            .iter()
            .for_each(|one| fleet.put_back(one, now));
        let is_own =
            |(_, (node, purpose)): &(_, &(_, _))| node == name && *purpose != PlaceholderPurpose::NoScaleDown;
        self.placeholders.iter().filter(is_own).for_each(|(uid, _)| fleet.delete(uid, now));
        match self.moves.get(name).and_then(Move::as_finished).filter(|_| *why == Undo::NodeWent) {
            Some(state) => {
                self.tally.finished += 1;
                self.tally.hourly_saving += state.hourly_saving;
                self.note(name, Step::Finished, None, fleet, now);
            }
            None => {
                self.tally.undone += 1;
                self.tally.left_a_pod_pending += usize::from(matches!(why, Undo::ReplacementHasNoRoom(_)));
                self.note(name, Step::Undone, Some(why), fleet, now);
            }
        }
        self.moves.remove(name);
    }

    fn keep_from_scale_down(&mut self, mut nodes: BTreeSet<NodeName>, fleet: &mut Fleet, now: Seconds) {
        const PURPOSE: PlaceholderPurpose = PlaceholderPurpose::NoScaleDown;
        let is_spent =
            |_: &PodUid, (node, purpose): &mut (NodeName, _)| *purpose == PURPOSE && !nodes.remove(node);
        self.placeholders.extract_if(.., is_spent).for_each(|(uid, _)| fleet.delete(&uid, now));
        for node in nodes {
            let pod = Pod { node: Some(node.clone()), ..placeholder(&PURPOSE, &PodShape::plain(0, 0)) };
            self.placeholders.insert(fleet.add(pod), (node, PURPOSE));
        }
    }

    /// Gives a node the cordon and the annotation that its move calls for.
    fn mark(&self, name: &NodeName, fleet: &mut Fleet) {
        let state = self.moves.get(name);
        fleet.revision += 1;
        fleet.draft.edit_node(name, |node| {
            node.move_annotation = state.map(|_| Box::default());
            node.is_cordoned = state.is_some_and(|state| state.step >= Step::Cordoned);
        });
    }

    fn note(&mut self, name: &NodeName, step: Step, undo: Option<&Undo>, fleet: &Fleet, now: Seconds) {
        self.backoffs.note(
            name,
            step,
            self.moves.get(name),
            undo,
            self.settings.timeout,
            fleet.setup.time(now),
        );
        self.has_a_move_ended |= matches!(step, Step::Emptied | Step::Undone);
    }
}

/// As the chart's PriorityClass makes it.
pub fn placeholder(purpose: &PlaceholderPurpose, shape: &PodShape) -> Pod {
    let mut shape = PodShape { spacing: None, ..shape.clone() };
    shape.tolerations.push(Toleration { key: Some(PLACEHOLDER_KEY.into()), ..Toleration::default() });
    let spec = PodSpec {
        shape: shape.into(),
        priority: EXPENDABLE_BELOW,
        is_placeholder: true,
        safe_to_evict: Some(if *purpose == PlaceholderPurpose::NoScaleDown {
            SafeToEvict::False
        } else {
            SafeToEvict::True
        }),
        ..PodSpec::default()
    };
    Pod {
        labels: Labels::from_iter([(PLACEHOLDER_KEY, purpose.label())]),
        spec: spec.into(),
        ..Pod::default()
    }
}
