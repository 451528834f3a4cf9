//! Chooses the next nodes, and starts their moves.

use super::{Known, Mover};
use crate::{
    cluster::{Access, KubeError},
    model::{Node, NodeName},
    moves::{self, Cordon, EvictionBlocker, Move, Outlook, Relocation, Situation, planner::Blocker},
};
use jiff::Timestamp;
use tokio::time::Instant;

/// In ticks: how often the nodes are judged while a move could begin, and otherwise.
const SURVEY_WHEN_FREE: u32 = 5;
const SURVEY: u32 = 15;

#[derive(Default)]
pub struct SurveyState {
    made_at: Option<Instant>,
    pub has_a_move_ended: bool,
}

impl SurveyState {
    pub fn move_ended(&mut self) {
        (self.made_at, self.has_a_move_ended) = (None, true);
    }
}

impl Mover {
    fn pause(&self, situation: &Situation) -> Option<String> {
        let has_no_rule = !situation.decision.ranking.groups.iter().any(|group| group.returns_to_spot);
        let reasons = [
            has_no_rule.then(|| "no returnToSpot rule selects a group".to_owned()),
            self.stale_source().map(|source| format!("the source {source} is not fresh")),
            moves::pause(self.states(), &situation.backoffs, &self.settings, Timestamp::now())
                .map(|why| why.to_string()),
        ];
        reasons.into_iter().flatten().next()
    }

    /// Asked before each move, so that none gets as far as a cordon that it cannot follow up or take back.
    async fn obstacle(&mut self, situation: &mut Situation) -> Result<Option<String>, KubeError> {
        for access in Access::FOR_RETURN.into_iter().filter(|access| access.optional_for().is_none()) {
            let permission = access.permission(&self.settings.placeholder_namespace, None);
            for verb in permission.verbs {
                if !self.cluster.allows(None, verb, &permission).await? {
                    return Err(KubeError::Denied { permission: permission.into() });
                }
            }
        }
        self.placeholder_priority = Some(self.cluster.preempting_priority(&self.settings).await?);
        self.update(situation);
        Ok(situation.preemptible().map(|victim| {
            format!("a placeholder could preempt {victim}; give --placeholder-priority-class a class with preemptionPolicy: Never")
        }))
    }

    pub(super) async fn begin(&mut self, situation: &mut Situation) {
        let mut pause = self.pause(situation);
        let free = moves::free_slots(self.moves.values().map(|known| known.state.as_ref()), &self.settings);
        let ticks = if free > 0 && pause.is_none() { SURVEY_WHEN_FREE } else { SURVEY };
        if self.survey.made_at.is_some_and(|at| at.elapsed() < self.tick() * ticks) {
            return;
        }
        let is_first = self.survey.made_at.replace(Instant::now()).is_none();
        let outlook = self.judge_nodes(situation).await.unwrap_or_else(|error| {
            pause.get_or_insert(error.to_string());
            Outlook::default()
        });
        let outlooks = &outlook.nodes;
        let waits_for_budget = |all: &Vec<Blocker>| {
            all.iter().all(|one| matches!(one, Blocker::Pod(_, EvictionBlocker::NoBudgetLeft)))
        };
        self.listings.is_a_budget_awaited =
            pause.is_none() && outlooks.iter().any(|one| one.verdict.as_ref().is_err_and(waits_for_budget));
        let chosen: Vec<_> = outlooks
            .iter()
            .filter(|one| !self.moves.contains_key(&one.node))
            .filter_map(|one| Some((one.clone(), one.verdict.clone().ok()?)))
            .take(free)
            .collect();
        if pause.is_none() && (!chosen.is_empty() || (is_first && !outlooks.is_empty())) {
            pause = self.obstacle(situation).await.unwrap_or_else(|error| Some(error.to_string()));
        }
        self.tell_pause(pause.clone());
        self.publish(|returns| returns.outlook = Outlook { enabled: true, ..outlook });
        if pause.is_none() && self.overview.in_sync() {
            for (one, relocation) in chosen {
                let outcome =
                    self.start(&one.node, Known { group: Some(one.group), state: None }, relocation).await;
                self.report(outcome);
            }
        }
        let outcome = self.delete_stray_placeholders(situation).await;
        self.report(outcome);
    }

    /// Thousands of nodes can take a second, so that is done off the thread that ranks.
    async fn judge_nodes(&mut self, situation: &mut Situation) -> Result<Outlook, KubeError> {
        if !situation.decision.ranking.groups.iter().any(|group| group.returns_to_spot && group.nodes > 0) {
            return Ok(Outlook::default());
        }
        self.refresh(situation).await?;
        let situation = situation.clone();
        let judged = tokio::task::spawn_blocking(move || {
            let (started, outlook) = (Instant::now(), situation.outlook(true));
            tracing::debug!(
                nodes = outlook.nodes.len(),
                seconds = started.elapsed().as_secs_f64(),
                "judged the on-demand nodes"
            );
            outlook
        });
        Ok(judged.await.unwrap_or_default())
    }

    /// Those whose move is no more: their node went while nobody led, or deleting them failed.
    async fn delete_stray_placeholders(&self, situation: &Situation) -> Result<(), KubeError> {
        let namespace = &self.settings.placeholder_namespace;
        if !situation
            .cluster
            .pods
            .iter()
            .any(|pod| pod.spec.is_placeholder && pod.name.namespace == namespace)
        {
            return Ok(());
        }
        for one in self.cluster.placeholders(namespace).await? {
            let is_annotated = |node: &std::sync::Arc<Node>| node.move_annotation.is_some();
            let is_moving = self.moves.contains_key(&one.for_node)
                || self.overview.board.read().nodes.get(&*one.for_node).is_some_and(is_annotated);
            if !is_moving && one.may_be_of(&self.install) && self.leads() {
                self.cluster.delete_placeholder(namespace, &one.placeholder).await?;
            }
        }
        Ok(())
    }

    async fn start(
        &mut self,
        name: &NodeName,
        known: Known,
        relocation: Relocation,
    ) -> Result<(), KubeError> {
        let node = self.cluster.moving_node(name).await?;
        let Some(node) =
            node.filter(|node| node.cordon == Cordon::None && node.move_annotation.is_none() && self.leads())
        else {
            return Ok(());
        };
        let state = Move::begin(
            relocation,
            self.install.clone(),
            &self.settings.placeholder_namespace,
            Timestamp::now(),
        );
        // Known first, since a write can succeed without an answer.
        self.moves.insert(name.clone(), known);
        self.store(&node, state).await
    }
}
