//! Takes the moves under way a step further.

use super::Mover;
use crate::{
    cluster::{KubeError, MovingNode, PlaceholderOrder},
    model::{NodeName, Placeholder, Source},
    moves::{Action, Cordon, Move, Situation, Step, UnderWay, Undo},
    scheduling::Scheduler,
};
use jiff::Timestamp;

/// Enough to end one pod's turn and begin the next in one look.
const STEPS_IN_A_LOOK: usize = 4;

/// An answer that trying again will not change.
pub(super) fn is_refusal(error: &KubeError) -> bool {
    matches!(error, KubeError::Denied { .. } | KubeError::Refused { code: 400 | 403 | 404 | 422, .. })
}

impl Mover {
    pub(super) async fn advance_all(&mut self, situation: &mut Situation) {
        if self.moves.is_empty() {
            return;
        }
        let waiting = self.moves_that_only_wait(situation).await.unwrap_or_default();
        for name in Vec::from_iter(self.moves.keys().filter(|name| !waiting.contains(name)).cloned()) {
            for _ in 0..STEPS_IN_A_LOOK {
                let outcome = self.advance(&name, situation).await;
                if !matches!(outcome, Ok(true)) {
                    self.report(outcome.map(drop));
                    break;
                }
            }
        }
    }

    /// By the watches alone. Most moves wait most of the time, and need no call to the API server of their own then.
    async fn moves_that_only_wait(&mut self, situation: &mut Situation) -> Result<Vec<NodeName>, KubeError> {
        self.refresh(situation).await?;
        let placeholders = situation.watched_placeholders();
        let as_watched = |(name, state): (&'_ NodeName, &'_ Move)| {
            let node = situation.cluster.nodes.get(&**name).filter(|_| situation.are_pods_known)?;
            let is_current = node.move_annotation.as_deref().and_then(Move::parse).as_ref() == Some(state);
            is_current.then_some(if node.is_cordoned { Cordon::Ours } else { Cordon::None })
        };
        let moves = situation
            .moves
            .iter()
            .filter_map(|(name, state)| Some(UnderWay { name, cordon: as_watched((name, state))?, state }));
        let moves = Vec::from_iter(moves);
        let actions = situation.next_actions(Scheduler::new(&situation.cluster), &moves, &placeholders);
        let waiting = moves.iter().zip(actions).filter(|(_, action)| *action == Action::Wait);
        Ok(waiting.map(|(one, _)| one.name.into()).collect())
    }

    /// True where the next step may follow at once.
    async fn advance(&mut self, name: &NodeName, situation: &mut Situation) -> Result<bool, KubeError> {
        let Some((node, state)) = self.read(name).await? else { return Ok(false) };
        let Some(state) = state else {
            return self.undo(&node, None, Undo::Unreadable).await.map(|()| false);
        };
        // Where reading keeps failing, the machine never gets to see that the time is up.
        let is_overdue =
            Timestamp::now().duration_since(state.since) > state.longest_wait(self.settings.timeout);
        // Until the pods are known, every one of them would seem to have left.
        let are_pods_known = self.overview.board.read().has_loaded(Source::RunningPods);
        let why = match are_pods_known {
            false if is_overdue => "the cluster's pods could not be read".to_owned(),
            false => return Ok(false),
            true => match self.take_step(&node, &state, situation).await {
                Err(error) if is_refusal(&error) || (is_overdue && !error.is_overtaken()) => {
                    error.to_string()
                }
                outcome => return outcome,
            },
        };
        self.read_and_undo(name, Undo::Refused(why)).await.map(|()| false)
    }

    /// This install's: all, or those for one node.
    pub(super) async fn placeholders(
        &self,
        namespace: &str,
        for_node: Option<&NodeName>,
    ) -> Result<Vec<Placeholder>, KubeError> {
        let all = self.cluster.placeholders(namespace, for_node).await?.into_iter();
        Ok(all.filter(|one| one.may_be_of(&self.install)).map(|one| one.placeholder).collect())
    }

    pub(super) fn placeholder_order<'a>(
        &'a self,
        for_node: &'a MovingNode,
        namespace: &'a str,
    ) -> PlaceholderOrder<'a> {
        PlaceholderOrder { for_node, owner: &self.install, namespace, settings: &self.settings }
    }

    async fn decide(
        &mut self,
        node: &MovingNode,
        state: &Move,
        situation: &mut Situation,
    ) -> Result<Action, KubeError> {
        let placeholders = self.placeholders(&state.placeholder_namespace, Some(&node.name)).await?;
        self.refresh(situation).await?;
        let under_way = [UnderWay { name: &node.name, cordon: node.cordon, state }];
        let mut actions =
            situation.next_actions(Scheduler::new(&situation.cluster), &under_way, &placeholders);
        Ok(actions.pop().unwrap_or(Action::Wait))
    }

    async fn take_step(
        &mut self,
        node: &MovingNode,
        state: &Move,
        situation: &mut Situation,
    ) -> Result<bool, KubeError> {
        if self.placeholder_priority.is_none() && state.step < Step::Emptied {
            self.placeholder_priority = Some(self.cluster.preempting_priority(&self.settings).await?);
        }
        let mut action = self.decide(node, state, situation).await?;
        let cordons = |action: &Action| matches!(action, Action::Advance(next) if (state.step, next.step) == (Step::MakingRoom, Step::Cordoned));
        // What rests on a listing and is hard to take back is decided again, on budgets and replicas as they are now.
        let is_grave = match &action {
            Action::Undo(why) => matches!(
                why,
                Undo::Blocked(_) | Undo::NotReplaced(_) | Undo::NoReplacement(_) | Undo::ReplacementWent(_)
            ),
            other => cordons(other),
        };
        if is_grave {
            self.listings.expire();
            action = self.decide(node, state, situation).await?;
        }
        // After the cordon, the watch gets a moment to show a pod that the scheduler has just bound to the node.
        let goes_on =
            matches!(action, Action::Advance(_) | Action::DeletePlaceholders(_)) && !cordons(&action);
        match &action {
            Action::Wait => return Ok(false),
            _ if !self.leads() => return Ok(false),
            Action::CreatePlaceholders(pods) => {
                let order = self.placeholder_order(node, &state.placeholder_namespace);
                for pod in pods {
                    if !self.leads() {
                        break;
                    }
                    tracing::debug!(node = %node.name, pod = %pod.pod.name, "move: making a placeholder");
                    self.cluster.hold_room(&order, pod).await?;
                }
            }
            Action::DeletePlaceholders(spent) => {
                for placeholder in spent {
                    tracing::debug!(node = %node.name, ?placeholder, "move: deleting a placeholder");
                    self.cluster.delete_placeholder(&state.placeholder_namespace, placeholder).await?;
                }
            }
            Action::Advance(next) => self.store(node, (**next).clone()).await?,
            Action::Replace(handover) => self.hand_over(node, state, handover, situation).await?,
            Action::EvictIsolated(pods) => self.evict_isolated(&node.name, pods, situation).await?,
            Action::PutBack(all) => {
                for one in all {
                    let why = match state.misplaced.contains(&one.pod.uid) {
                        true => "its replacement is on a node that will not do",
                        false => "its Deployment was scaled",
                    };
                    self.put_back(one, why).await?;
                }
            }
            Action::Undo(why) => {
                self.undo(node, Some(state), why.clone()).await?;
                situation.backoffs = self.backoffs().await.unwrap_or_else(|| situation.backoffs.clone());
            }
        }
        self.is_busy = true;
        Ok(goes_on)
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
