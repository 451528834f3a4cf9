//! Chooses the next nodes, and starts their moves.

use super::{Known, Mover, TICKS_KEPT};
use crate::{
    cluster::{Access, KubeError},
    model::{Market, Membership, Node, NodeName, NodesByName},
    moves::{
        Cordon, Lessons, Move, Step,
        drain::{Planner, Purpose, Relocation, Running},
    },
    ranking::decision::Decision,
    sources::survey::{next_skip, survey},
};
use jiff::Timestamp;
use std::collections::BTreeSet;
use tokio::time::Instant;

#[derive(Default)]
pub struct SurveyState {
    made_at: Option<Instant>,
    /// The number of the decision and the pause that it was made under. It is made again sooner if those change.
    made_under: (u64, bool),
    skip: usize,
    pub has_a_move_ended: bool,
}

impl SurveyState {
    pub fn move_ended(&mut self) {
        (self.made_at, self.has_a_move_ended) = (None, true);
    }
}

impl Mover {
    /// The nodes of groups that a rule selects, and those that are moving.
    pub(super) fn opted_in_nodes(&self, decision: &Decision) -> NodesByName {
        let groups: BTreeSet<_> = decision
            .ranking
            .groups
            .iter()
            .filter(|group| group.returns_to_spot)
            .map(|group| &group.name)
            .collect();
        let (inputs, membership) = (self.overview.board.read(), Membership::new(&decision.snapshot.groups));
        let is_wanted = |node: &Node| {
            node.market != Some(Market::Spot)
                && membership.group_of(node).is_some_and(|group| groups.contains(&group.name))
        };
        inputs
            .nodes
            .iter()
            .filter(|(_, node)| node.is_moving || is_wanted(node))
            .map(|(name, node)| (name.clone(), node.clone()))
            .collect()
    }

    /// It counts every move under way but that of `except`.
    pub(super) fn planner<'a>(
        &self,
        decision: &'a Decision,
        running: &[Running],
        except: Option<&str>,
    ) -> Planner<'a> {
        let mut planner = Planner::new(decision, Purpose::Return { least_age: self.settings.least_age });
        for one in running.iter().filter(|one| Some(one.name) != except) {
            if let Some(state) = self.moves.get(one.name).and_then(|known| known.state.as_ref()) {
                planner.book(
                    one,
                    &state.to,
                    if state.step == Step::MakingRoom { state.new_nodes } else { 0 },
                );
            }
        }
        planner
    }

    fn pause(&self, decision: &Decision, lessons: &Lessons) -> Option<String> {
        let is_closed = self.settings.window.filter(|window| !window.is_open(Timestamp::now()));
        let has_no_rule = !decision.ranking.groups.iter().any(|group| group.returns_to_spot);
        let reasons = [
            has_no_rule.then(|| "no returnToSpot rule selects a group".to_owned()),
            self.stale_source().map(|source| format!("the source {source} is not fresh")),
            is_closed.map(|window| format!("moves start only from {window}")),
            lessons.paused_until.map(|until| format!("a move was undone, so none starts before {until:.0}")),
        ];
        reasons.into_iter().flatten().next()
    }

    /// Asked before each move, so that none gets as far as a cordon that it cannot follow up or take back.
    async fn missing_permission(&self) -> Result<(), KubeError> {
        for access in Access::FOR_RETURN {
            let permission = access.permission(&self.settings.placeholder_namespace, None);
            for verb in permission.verbs {
                if !self.cluster.allows(None, verb, &permission).await? {
                    return Err(KubeError::Denied { permission: permission.into() });
                }
            }
        }
        Ok(())
    }

    pub(super) async fn begin(&mut self, decision: &Decision, lessons: &Lessons) {
        let mut pause = self.pause(decision, lessons);
        let free = (self.settings.concurrency as usize).saturating_sub(self.moves.len());
        let under = (self.overview.decided.borrow().scorings, pause.is_some());
        let has_news = free > 0 && pause.is_none() && under != self.survey.made_under;
        let ticks = if has_news { TICKS_KEPT / 3 } else { TICKS_KEPT };
        if self.survey.made_at.is_some_and(|at| at.elapsed() < self.tick() * ticks) {
            return;
        }
        let nodes = self.opted_in_nodes(decision);
        let running = Running::among(&nodes, &decision.snapshot.groups);
        let planner = self.planner(decision, &running, None);
        let outlooks = survey(&self.cluster, planner, running, lessons, self.survey.skip).await;
        self.survey = SurveyState {
            made_at: Some(Instant::now()),
            made_under: under,
            skip: next_skip(self.survey.skip, &outlooks),
            has_a_move_ended: false,
        };

        let is_idle = |node: &NodeName| !self.moves.contains_key(node);
        let chosen: Vec<_> = outlooks
            .iter()
            .filter(|one| is_idle(&one.node))
            .filter_map(|one| Some((one.clone(), one.verdict.clone().ok()?)))
            .take(free)
            .collect();
        if pause.is_none() && !outlooks.is_empty() && free > 0 {
            pause = self.missing_permission().await.err().map(|error| error.to_string());
        }
        self.tell_pause(pause.clone());
        self.publish(|returns| returns.outlook.nodes = outlooks);
        if pause.is_none() && self.overview.in_sync() {
            for (one, relocation) in chosen {
                let outcome =
                    self.start(&one.node, Known { group: Some(one.group), state: None }, relocation).await;
                self.report(outcome);
            }
        }
        // Placeholders whose move is no more: their node went while nobody led, or deleting them failed.
        for (node, placeholder) in
            self.cluster.placeholders(&self.settings.placeholder_namespace).await.unwrap_or_default()
        {
            if !self.moves.contains_key(&node) && self.leads() {
                let outcome =
                    self.cluster.delete_placeholder(&self.settings.placeholder_namespace, &placeholder).await;
                self.report(outcome);
            }
        }
    }

    async fn start(
        &mut self,
        name: &NodeName,
        known: Known,
        relocation: Relocation,
    ) -> Result<(), KubeError> {
        let node = self.cluster.moving_node(name).await?;
        let Some(node) =
            node.filter(|node| node.cordon == Cordon::None && node.note.is_none() && self.leads())
        else {
            return Ok(());
        };
        let state = Move::begin(relocation, &self.settings.placeholder_namespace, Timestamp::now());
        // Known first, since a write can succeed without an answer.
        self.moves.insert(name.clone(), known);
        self.store(&node, state).await
    }
}
