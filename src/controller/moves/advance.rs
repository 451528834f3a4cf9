//! Takes one move one step further.

use super::Mover;
use crate::{
    cluster::{KubeError, MovingNode},
    model::{NodeName, Placeholder, Pod, Source},
    moves::{Action, Move, PodToMove, Situation, Step, Undo},
};
use jiff::Timestamp;

/// An answer that trying again will not change.
fn is_refusal(error: &KubeError) -> bool {
    matches!(error, KubeError::Denied { .. } | KubeError::Refused { code: 400 | 403 | 404 | 422, .. })
}

impl Mover {
    /// A pod's room is not held during its turn, so the turn's steps follow each other at once: storing it, deleting the placeholder and evicting.
    pub(super) async fn advance_through_a_turn(&mut self, name: &NodeName, situation: &mut Situation) {
        let is_in_a_turn = |mover: &Self| {
            mover
                .moves
                .get(name)
                .and_then(|known| known.state.as_ref())
                .is_some_and(|state| state.leaving.is_some())
        };
        let steps = if is_in_a_turn(self) { 1 } else { 3 };
        for _ in 0..steps {
            let outcome = self.advance(name, situation).await;
            let goes_on = outcome.is_ok() && is_in_a_turn(self);
            self.report(outcome);
            if !goes_on {
                break;
            }
        }
    }

    async fn advance(&mut self, name: &NodeName, situation: &mut Situation) -> Result<(), KubeError> {
        let Some((node, state)) = self.read(name).await? else { return Ok(()) };
        let Some(state) = state else { return self.undo(&node, None, Undo::Unreadable).await };
        // Where reading keeps failing, the machine never gets to see that the time is up.
        let is_overdue =
            Timestamp::now().duration_since(state.since) > state.longest_wait(self.settings.timeout);
        let why = match self.take_step(&node, &state, situation).await {
            Err(error) if is_refusal(&error) || (is_overdue && !error.is_overtaken()) => error.to_string(),
            Ok(false) if is_overdue => "the cluster's pods could not be read".to_owned(),
            outcome => return outcome.map(drop),
        };
        self.undo(&node, Some(&state), Undo::Refused(why)).await
    }

    pub(super) async fn placeholders(
        &self,
        node: &NodeName,
        namespace: &str,
    ) -> Result<Vec<Placeholder>, KubeError> {
        let all = self.cluster.placeholders(namespace).await?.into_iter();
        Ok(all
            .filter(|one| one.for_node == *node && one.may_be_of(&self.install))
            .map(|one| one.placeholder)
            .collect())
    }

    /// False where the pods are not known yet. Every pod would then seem to have left.
    async fn take_step(
        &mut self,
        node: &MovingNode,
        state: &Move,
        situation: &mut Situation,
    ) -> Result<bool, KubeError> {
        if !self.overview.board.read().has_loaded(Source::RunningPods) {
            return Ok(false);
        }
        let placeholders = self.placeholders(&node.name, &state.placeholder_namespace).await?;
        if self.placeholder_priority.is_none() && state.step < Step::Emptied {
            self.placeholder_priority = Some(self.cluster.preempting_priority(&self.settings).await?);
        }
        self.refresh(situation).await?;
        let mut action = situation.next_action(&node.name, node.cordon, state, &placeholders);
        // What is hard to take back is decided again, on budgets and volumes as they are now.
        let is_grave = match &action {
            Action::Undo(why) => matches!(why, Undo::Blocked(_) | Undo::NotReplaced(_)),
            Action::Advance(next) => (state.step, next.step) == (Step::MakingRoom, Step::Cordoned),
            _ => false,
        };
        if is_grave {
            self.listings.expire();
            self.refresh(situation).await?;
            action = situation.next_action(&node.name, node.cordon, state, &placeholders);
        }
        match action {
            _ if !self.leads() => {}
            Action::Wait => {}
            Action::CreatePlaceholders(pods) => {
                for pod in pods.iter().take_while(|_| self.leads()) {
                    self.cluster.create_placeholder(&node.name, pod, state, &self.settings).await?;
                }
            }
            Action::Advance(next) => self.store(node, *next).await?,
            Action::DeletePlaceholders(spent) => {
                for placeholder in &spent {
                    self.cluster.delete_placeholder(&state.placeholder_namespace, placeholder).await?;
                }
            }
            Action::Evict(pod) | Action::Restart(pod) => self.evict(node, state, &pod, situation).await?,
            Action::Undo(why) => {
                self.undo(node, Some(state), why).await?;
                situation.backoffs = self.backoffs().await.unwrap_or_else(|| situation.backoffs.clone());
            }
        }
        Ok(true)
    }

    /// The watch can lag, so the pod's namespace is read once more, and the rules are applied to that.
    async fn evict(
        &mut self,
        node: &MovingNode,
        state: &Move,
        pod: &Pod,
        situation: &Situation,
    ) -> Result<(), KubeError> {
        let present = self.cluster.state_of(&pod.name.namespace, &situation.cluster).await?;
        let Some(pod) = present.pods.get(&pod.uid).filter(|pod| !pod.is_terminating()) else { return Ok(()) };
        let PodToMove { blockers, is_restarted, .. } = situation.rules(&present).to_move(pod);
        if !self.leads() {
            return Ok(());
        }
        let has_ended_it = match pod.workload().filter(|_| is_restarted) {
            _ if !blockers.is_empty() => false,
            Some(deployment) => self.cluster.restart(deployment).await?,
            None => self.cluster.evict(pod).await?,
        };
        if !has_ended_it {
            return self.store(node, state.not_evicted(&pod.uid)).await;
        }
        tracing::info!(
            "move: {} {} from {}",
            if is_restarted { "restarted" } else { "evicted" },
            pod.name,
            node.name
        );
        self.publish(|move_status| move_status.evictions += 1);
        if is_restarted {
            self.store(node, state.after_restart(&pod.uid, Timestamp::now())).await
        } else {
            Ok(())
        }
    }

    pub(super) async fn store(&mut self, node: &MovingNode, state: Move) -> Result<(), KubeError> {
        self.cluster.store_move(node, &state).await?;
        // The node can be removed while nobody leads, so the journal gets a copy.
        let (step, made) = (state.step, Vec::from_iter(state.made_evictions().cloned()));
        let before = self.moves.entry(node.name.clone()).or_default().state.replace(state);
        self.edit_backoffs(move |backoffs| backoffs.await_evictions(&made)).await;
        if before.is_none_or(|before| before.step != step) {
            self.tell(&node.name, step, None).await;
            if step == Step::Emptied {
                self.survey.move_ended();
            }
        }
        Ok(())
    }
}
