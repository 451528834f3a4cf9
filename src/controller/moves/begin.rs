//! Chooses the next nodes, and starts their moves.

use super::{Known, Mover};
use crate::{
    cluster::{Access, KubeError},
    model::NodeName,
    moves::{Blocker, Consolidation, Cordon, EvictionBlocker, Move, Outlook, Relocation, Situation},
};
use jiff::Timestamp;
use tokio::time::Instant;

/// In ticks: how often the nodes are judged while a move could begin, and otherwise.
const SURVEY_WHEN_FREE: u32 = 5;
const SURVEY: u32 = 15;
/// In ticks: how often consolidation is worked out for the status page while it is off.
const ADVICE: u32 = 150;
/// A survey of a huge cluster takes seconds. The next one waits this many times as long, so that it cannot hog a core.
const REST_AFTER_SURVEY: u32 = 10;

#[derive(Default)]
pub struct SurveyState {
    made_at: Option<Instant>,
    took: std::time::Duration,
    advice: Option<(Instant, std::sync::Arc<Consolidation>)>,
    pub has_a_move_ended: bool,
}

impl SurveyState {
    pub fn move_ended(&mut self) {
        (self.made_at, self.has_a_move_ended) = (None, true);
    }
}

impl Mover {
    fn pause(&self, situation: &Situation) -> Option<String> {
        let stale = self.stale_source().map(|source| format!("the source {source} is not fresh"));
        situation.pause().or(stale)
    }

    /// Asked before each move, so that none gets as far as a cordon that it cannot follow up or take back.
    async fn obstacle(&mut self, situation: &mut Situation) -> Result<Option<String>, KubeError> {
        let namespace = &self.settings.placeholder_namespace;
        for access in Access::FOR_MOVES.into_iter().filter(|access| access.optional_for().is_none()) {
            if !self.cluster.grants(access, namespace).await? {
                return Err(KubeError::Denied { permission: access.permission(namespace, None).into() });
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
        let ticks = if situation.free_slots() > 0 && pause.is_none() { SURVEY_WHEN_FREE } else { SURVEY };
        if self
            .survey
            .made_at
            .is_some_and(|at| at.elapsed() < (self.tick() * ticks).max(self.survey.took * REST_AFTER_SURVEY))
        {
            return;
        }
        let is_first = self.survey.made_at.replace(Instant::now()).is_none();
        let outlook = self.judge_nodes(situation).await.unwrap_or_else(|error| {
            pause.get_or_insert(error.to_string());
            Outlook::default()
        });

        let waits_for_budget = |all: &Vec<Blocker>| {
            all.iter().all(|one| matches!(one, Blocker::Pod(_, EvictionBlocker::NoBudgetLeft)))
        };
        self.listings.is_a_budget_awaited = pause.is_none()
            && outlook.all_nodes().any(|one| one.verdict.as_ref().is_err_and(waits_for_budget));
        let mut chosen = outlook.to_begin();
        chosen.retain(|(one, _)| !self.moves.contains_key(&one.node));
        if pause.is_none() && (!chosen.is_empty() || (is_first && outlook.all_nodes().next().is_some())) {
            pause = self.obstacle(situation).await.unwrap_or_else(|error| Some(error.to_string()));
        }
        self.tell_pause(pause.clone());
        self.publish(|move_status| move_status.outlook = outlook);
        if pause.is_none() && self.overview.in_sync() {
            // Nodes that share new ones must agree on which nodes were there before.
            let now = Timestamp::now();
            for (one, relocation) in chosen {
                let outcome = self
                    .start(&one.node, Known { group: Some(one.group), state: None }, relocation, now)
                    .await;
                self.report(outcome);
            }
        }
    }

    /// Thousands of nodes can take a second, so that is done off the thread that ranks.
    async fn judge_nodes(&mut self, situation: &mut Situation) -> Result<Outlook, KubeError> {
        let is_wanted = situation
            .decision
            .ranking
            .groups
            .iter()
            .any(|group| situation.is_selected(group) && group.nodes > 0);
        let is_advice_due = !self.settings.consolidates
            && situation.are_pods_known
            && self.survey.advice.as_ref().is_none_or(|(at, _)| at.elapsed() > self.tick() * ADVICE);
        let mut outlook = Outlook::default();
        if is_wanted || is_advice_due {
            self.refresh(situation).await?;
            let situation = situation.clone();
            let judged = tokio::task::spawn_blocking(move || {
                let (started, outlook) = (Instant::now(), situation.outlook());
                let took = started.elapsed();
                tracing::debug!(
                    nodes = outlook.all_nodes().count(),
                    seconds = took.as_secs_f64(),
                    "judged the nodes"
                );
                (
                    outlook,
                    took,
                    is_advice_due.then(|| (Instant::now(), situation.consolidation_preview().into())),
                )
            });
            let advice;
            (outlook, self.survey.took, advice) = judged.await.unwrap_or_default();
            self.survey.advice = advice.or(self.survey.advice.take());
        }
        let without_a_plan = || match &self.survey.advice {
            Some((_, advice)) => Some(advice.clone()),
            None => self
                .settings
                .consolidates
                .then(|| Consolidation { enabled: true, ..Consolidation::default() }.into()),
        };
        Ok(Outlook { consolidation: outlook.consolidation.take().or_else(without_a_plan), ..outlook })
    }

    async fn start(
        &mut self,
        name: &NodeName,
        known: Known,
        relocation: Relocation,
        now: Timestamp,
    ) -> Result<(), KubeError> {
        let node = self.cluster.moving_node(name).await?;
        // The plan may have taken seconds, in which someone has stopped moves.
        let may_begin = self.leads() && !self.is_stopped();
        let Some(node) =
            node.filter(|node| node.cordon == Cordon::None && node.move_annotation.is_none() && may_begin)
        else {
            return Ok(());
        };
        let state = Move::begin(relocation, self.install.clone(), &self.settings.placeholder_namespace, now);
        // Known first, since a write can succeed without an answer.
        self.moves.insert(name.clone(), known);
        self.is_busy = true;
        self.store(&node, state).await
    }
}
