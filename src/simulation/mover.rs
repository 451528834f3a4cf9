//! The return to spot in the model, by the controller's own planner and state machine.

use super::{
    Seconds,
    autoscaler::Autoscaler,
    cloud::Cloud,
    cluster::{WatchedCluster, node_name, uid},
    fleet::{Fleet, Node},
    setup::Setup,
    workload::Pod,
};
use crate::{
    inputs::{hints::Effect, snapshot::Snapshot},
    model::{Install, Instance, Market, Placeholder, PodUid, SharedTraits},
    moves::{self, Action, Backoffs, Cordon, Move, NodeOutlook, Situation, Step, Undo},
    ranking::decision::Decision,
};
use serde::Serialize;
use std::{collections::BTreeMap, sync::Arc};

/// The controller takes a step every two seconds, and judges the nodes every ten.
const STEPS_IN_A_SCAN: usize = 5;
const SURVEY_INTERVAL: Seconds = 10;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub finished: usize,
    pub undone: usize,
    /// Of those undone: because an evicted pod found no node.
    pub left_a_pod_pending: usize,
    pub evictions: usize,
}

pub struct Mover<'a> {
    setup: &'a Setup<'a>,
    cluster: WatchedCluster<'a>,
    /// By the node's id.
    moves: BTreeMap<usize, Move>,
    /// By the id of the pod that it stands for: that pod's uid, and the id of its node.
    placeholders: BTreeMap<usize, (PodUid, usize)>,
    backoffs: Backoffs,
    pub tally: Tally,
}

impl<'a> Mover<'a> {
    pub fn new(setup: &'a Setup<'a>) -> Self {
        let (moves, placeholders, backoffs, tally) = Default::default();
        Self { setup, cluster: WatchedCluster::new(setup), moves, placeholders, backoffs, tally }
    }

    pub fn act(&mut self, fleet: &mut Fleet, cloud: &mut Cloud, autoscaler: &Autoscaler, now: Seconds) {
        let (settings, time) = (&self.setup.scenario.returning, self.setup.time(now));
        let is_old = |node: &Node| {
            node.pool.market == Market::OnDemand
                && now >= node.ready_at + settings.least_age.as_secs().unsigned_abs()
        };
        let free = moves::free_slots(self.moves.values().map(Some), settings);
        let may_begin = now.is_multiple_of(SURVEY_INTERVAL)
            && free > 0
            && moves::pause(self.moves.values(), &self.backoffs, settings, time).is_none()
            && fleet.nodes.iter().any(is_old);
        if !may_begin && self.moves.is_empty() {
            return;
        }
        autoscaler.show_backoffs(cloud, now);
        let Some(decision) = self.decision(fleet, cloud, autoscaler, now) else { return };
        self.cluster.catch_up(fleet, now);
        self.backoffs.catch_up(&self.cluster.state, settings.timeout, time);
        let decision = Arc::new(decision);
        for id in self.moves.keys().copied().collect::<Vec<_>>() {
            (0..STEPS_IN_A_SCAN).take_while(|_| self.advance(id, fleet, &decision, now)).for_each(drop);
        }
        if may_begin && self.backoffs.paused_until(time).is_none() {
            let begin = |one: NodeOutlook| {
                Some((
                    one.node.parse::<usize>().ok()?,
                    Move::begin(one.verdict.ok()?, Install::default(), "", time),
                ))
            };
            let outlook = self.situation(&decision).outlook(true);
            self.moves.extend(outlook.nodes.into_iter().filter_map(begin).take(free));
        }
    }

    /// Groups with nodes show their labels, as they would. With no rule in the hints, every group is opted in.
    fn decision(
        &self,
        fleet: &Fleet,
        cloud: &Cloud,
        autoscaler: &Autoscaler,
        now: Seconds,
    ) -> Option<Decision> {
        let (settings, hints) = autoscaler.ranker.helper.clone()?;
        let mut snapshot = Snapshot { hints, ..fleet.as_seen(&cloud.snapshot, now) };
        for group in snapshot.groups.iter().filter(|group| group.desired > 0 && !group.tags.is_managed()) {
            Arc::make_mut(&mut snapshot.node_traits).entry(group.name.clone()).or_insert_with(|| {
                let (mut labels, template) = (group.tags.template().labels.clone(), group.tags.template());
                labels.insert(
                    "eks.amazonaws.com/capacityType".into(),
                    if group.next_market() == Market::Spot { "SPOT" } else { "ON_DEMAND" }.into(),
                );
                SharedTraits {
                    labels: labels.into_iter().map(Arc::new).collect(),
                    taints: template.taints.clone(),
                    ..SharedTraits::default()
                }
            });
        }
        for node in &fleet.nodes {
            let instance = Instance { id: (*node_name(node.id)).into(), instance_type: None, zone: None };
            Arc::make_mut(&mut snapshot.groups).get_mut(node.group)?.instances.push(instance);
        }
        let has_rule = snapshot.hints.rules.iter().any(|rule| matches!(rule.effect, Effect::ReturnToSpot(_)));
        let mut decision = Decision::new(snapshot, settings);
        decision.ranking.groups.iter_mut().for_each(|group| group.returns_to_spot |= !has_rule);
        Some(decision)
    }

    fn situation(&self, decision: &Arc<Decision>) -> Situation {
        let moves = self.moves.iter().map(|(id, state)| (node_name(*id), state.clone())).collect();
        let settings = self.setup.scenario.returning.clone();
        Situation {
            moves,
            backoffs: self.backoffs.clone(),
            ..Situation::new(decision.clone(), self.cluster.state.clone(), settings)
        }
    }

    fn next(&self, node: &Node, state: &Move, fleet: &Fleet, decision: &Arc<Decision>) -> Action {
        let placed = fleet.nodes.iter().flat_map(|node| node.pods.iter().map(|pod| (pod, Some(node.id))));
        let placeholder = |(pod, runs_on): (&Pod, Option<usize>)| {
            let (for_pod, _) = self.placeholders.get(&pod.id).filter(|(_, of_node)| *of_node == node.id)?;
            Some(Placeholder { for_pod: for_pod.clone(), runs_on: runs_on.map(node_name), has_failed: false })
        };
        let all = placed.chain(fleet.pending.iter().map(|pod| (pod, None)));
        let placeholders =
            all.filter(|(pod, _)| self.setup.menu.is_placeholder(pod.kind)).filter_map(placeholder);
        let cordon = if node.is_cordoned { Cordon::Ours } else { Cordon::None };
        self.situation(decision).next_action(
            &node_name(node.id),
            cordon,
            state,
            &Vec::from_iter(placeholders),
        )
    }

    /// False where the move only waits, or is over.
    fn advance(&mut self, id: usize, fleet: &mut Fleet, decision: &Arc<Decision>, now: Seconds) -> bool {
        let (menu, Some(state)) = (&self.setup.menu, self.moves.get(&id)) else { return false };
        let node = fleet.nodes.iter().find(|node| node.id == id);
        match node.map_or(Action::Undo(Undo::NodeWent), |node| self.next(node, state, fleet, decision)) {
            Action::Wait => return false,
            Action::CreatePlaceholders(lacking) => {
                let is_meant = |pod: &&Pod| lacking.iter().any(|one| one.pod.uid == uid(pod));
                let pods = Vec::from_iter(node.iter().flat_map(|node| &node.pods).filter(is_meant).copied());
                self.placeholders.extend(pods.iter().map(|pod| (pod.id, (uid(pod), id))));
                let twin = |pod: &Pod| Pod {
                    kind: menu.placeholder_of(pod.kind),
                    arrives: now,
                    leaves: Seconds::MAX,
                    ..*pod
                };
                fleet.schedule(pods.iter().map(twin), now);
            }
            Action::Advance(next) => {
                if (state.step, next.step) == (Step::Evicting, Step::Emptied) {
                    self.note(id, Step::Emptied, None, now);
                }
                self.moves.insert(id, *next);
            }
            Action::DeletePlaceholders(spent) => {
                self.delete_placeholders(fleet, now, |for_pod, _| {
                    spent.iter().any(|one| one.for_pod == *for_pod)
                });
            }
            Action::Evict(leaving) => {
                let meant = node
                    .and_then(|node| node.pods.iter().find(|pod| uid(pod) == leaving.uid))
                    .map(|pod| pod.id);
                let evicted =
                    fleet.remove_pods(|pod| Some(pod.id) == meant && !menu.is_placeholder(pod.kind), now);
                self.tally.evictions += evicted.len();
                fleet.schedule(evicted.into_iter().map(|pod| Pod { arrives: now, ..pod }), now);
            }
            Action::Undo(why) => {
                let is_finished = why == Undo::NodeWent && state.as_finished().is_some();
                self.backoffs.await_evictions(&state.awaited);
                self.delete_placeholders(fleet, now, |_, of_node| of_node == id);
                *if is_finished { &mut self.tally.finished } else { &mut self.tally.undone } += 1;
                self.tally.left_a_pod_pending += usize::from(why == Undo::PodsPending);
                self.note(id, if is_finished { Step::Finished } else { Step::Undone }, Some(&why), now);
                self.moves.remove(&id);
            }
        }
        let state = self.moves.get(&id);
        for node in fleet.nodes.iter_mut().filter(|node| node.id == id) {
            node.is_cordoned = state.is_some_and(|state| state.step >= Step::Cordoned);
            node.is_scale_down_disabled = state.is_some_and(Move::must_not_be_scaled_down);
        }
        self.cluster.catch_up(fleet, now);
        state.is_some()
    }

    fn delete_placeholders(
        &mut self,
        fleet: &mut Fleet,
        now: Seconds,
        is_meant: impl Fn(&PodUid, usize) -> bool,
    ) {
        let meant = self.placeholders.extract_if(.., |_, (for_pod, of_node)| is_meant(for_pod, *of_node));
        let ids: Vec<_> = meant.map(|(id, _)| id).collect();
        fleet.remove_pods(|pod| self.setup.menu.is_placeholder(pod.kind) && ids.contains(&pod.id), now);
    }

    fn note(&mut self, id: usize, step: Step, undo: Option<&Undo>, now: Seconds) {
        let evicted = self.moves.get(&id).and_then(|state| Some((&state.hops, state.evicting_from?)));
        let (has_failed, timeout) =
            (undo.is_some_and(Undo::backs_off), self.setup.scenario.returning.timeout);
        self.backoffs.note_step(&node_name(id), step, has_failed, evicted, timeout, self.setup.time(now));
    }
}
