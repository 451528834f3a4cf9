//! Ends a move: by taking it back, or because its node has gone.

use super::Mover;
use crate::{
    cluster::{KubeError, MovingNode, objects::Scope},
    model::NodeName,
    moves::{Cordon, Departure, Move, Step, Undo},
};
use jiff::Timestamp;

impl Mover {
    /// The node and its state as they are now. `None` where the move is over, because its node or its annotation has gone.
    pub(super) async fn read(
        &mut self,
        name: &NodeName,
    ) -> Result<Option<(MovingNode, Option<Move>)>, KubeError> {
        let node = self.cluster.moving_node(name).await?;
        let annotation = node.as_ref().and_then(|node| node.move_annotation.as_deref());
        let is_own = |text: &&str| Move::owner_in(text).is_none_or(|owner| owner == self.install);
        if let Some(state) = annotation.filter(is_own).map(Move::parse) {
            self.moves.entry(name.clone()).or_default().state = state.clone();
            return Ok(node.map(|node| (node, state)));
        }
        self.delete_placeholders(name).await?;
        let last = self.moves.get(name).and_then(|known| known.state.clone());
        match last.as_ref().map(|last| (last.step, last.as_finished())).filter(|_| node.is_none()) {
            Some((step, Some(finished))) => {
                self.moves.entry(name.clone()).or_default().state = Some(finished);
                // The autoscaler can be quicker than the next look.
                if step != Step::Emptied {
                    self.tell(name, Step::Emptied, None).await;
                }
                self.tell(name, Step::Finished, None).await;
            }
            Some(_) => self.tell(name, Step::Undone, Some(&Undo::NodeWent)).await,
            None => {}
        }
        self.end(name).await;
        Ok(None)
    }

    /// The move's evictions outlast it, until their workloads have made up for them.
    async fn end(&mut self, name: &NodeName) {
        if let Some(state) = self.moves.get(name).and_then(|known| known.state.clone()) {
            self.edit_backoffs(move |backoffs| backoffs.await_evictions(&state.awaited)).await;
        }
        self.moves.remove(name);
        self.survey.move_ended();
    }

    async fn delete_placeholders(&self, node: &NodeName) -> Result<(), KubeError> {
        let state = self.moves.get(node).and_then(|known| known.state.as_ref());
        let namespace =
            state.map_or(&self.settings.placeholder_namespace, |state| &state.placeholder_namespace);
        for placeholder in self.placeholders(node, namespace).await? {
            self.cluster.delete_placeholder(namespace, &placeholder).await?;
        }
        Ok(())
    }

    pub(super) async fn undo_all(&mut self, why: Undo) {
        for name in self.moves.keys().cloned().collect::<Vec<_>>() {
            let outcome = match self.read(&name).await {
                Ok(Some((node, state))) => self.undo(&node, state.as_ref(), why.clone()).await,
                other => other.map(drop),
            };
            self.report(outcome);
        }
    }

    /// The node is uncordoned even where its placeholders cannot be deleted.
    pub(super) async fn undo(
        &mut self,
        node: &MovingNode,
        state: Option<&Move>,
        why: Undo,
    ) -> Result<(), KubeError> {
        if !self.leads() {
            return Ok(());
        }
        let deleted = self.delete_placeholders(&node.name).await;
        let mut last = state.cloned();
        if let Some(last) = &mut last {
            self.count_departures(&node.name, last).await;
            last.is_drained_by_others &= node.cordon == Cordon::Ours;
        }
        self.cluster.remove_move(node, last.as_ref().is_some_and(|last| last.is_drained_by_others)).await?;
        self.moves.entry(node.name.clone()).or_default().state = last;
        self.tell(&node.name, Step::Undone, Some(&why)).await;
        self.end(&node.name).await;
        deleted
    }

    /// Someone may have begun to drain the node since the last look. Where its pods cannot be read, the stored state stands.
    async fn count_departures(&self, node: &NodeName, state: &mut Move) {
        if !state.pods.is_empty()
            && let Ok(on_node) = self.cluster.pods(Scope::Node(node)).await
        {
            let watched = self.overview.board.read().running_pods.pods.clone();
            *state = state.after_departures(|uid| Departure::of(uid, &on_node, &watched), Timestamp::now());
        }
    }
}
