//! Ends a move: by taking it back, or because its node has gone.

use super::{Mover, advance::is_refusal};
use crate::{
    cluster::{KubeError, MovingNode, objects::Scope},
    controller::events::EventReason,
    model::{NodeName, Placeholder, PlaceholderPurpose},
    moves::{Cordon, Departure, Move, PodToPutBack, Replacements, Situation, Step, Undo, with_replacements},
};
use futures::future::try_join_all;
use jiff::Timestamp;
use std::{collections::BTreeSet, fmt::Display};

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
            // A person has taken the node over, or the annotation was never stored.
            None => {
                let awaited = last.map(|last| last.awaited).unwrap_or_default();
                self.edit_backoffs(move |backoffs| backoffs.await_evictions(&awaited)).await;
            }
        }
        self.end(name);
        Ok(None)
    }

    fn end(&mut self, name: &NodeName) {
        self.moves.remove(name);
        self.survey.move_ended();
        self.is_busy = true;
    }

    /// Whether the node still needs to be kept from scale-down is decided apart from its move, while moves are on.
    async fn delete_placeholders(&self, node: &NodeName) -> Result<(), KubeError> {
        let state = self.moves.get(node).and_then(|known| known.state.as_ref());
        let namespace =
            state.map_or(&self.settings.placeholder_namespace, |state| &state.placeholder_namespace);
        let is_meant = |one: &&Placeholder| {
            one.for_node == *node
                && (one.purpose != PlaceholderPurpose::NoScaleDown || !self.settings.moves_nodes())
        };
        let all = self.placeholders(namespace, None).await?;
        try_join_all(all.iter().filter(is_meant).map(|one| self.cluster.delete_placeholder(namespace, one)))
            .await
            .map(drop)
    }

    pub(super) async fn undo_all(&mut self, why: Undo) {
        for name in self.moves.keys().cloned().collect::<Vec<_>>() {
            let outcome = self.read_and_undo(&name, why.clone()).await;
            self.report(outcome);
        }
    }

    pub(super) async fn read_and_undo(&mut self, name: &NodeName, why: Undo) -> Result<(), KubeError> {
        match self.read(name).await? {
            Some((node, state)) => self.undo(&node, state.as_ref(), why).await,
            None => Ok(()),
        }
    }

    /// The move is kept for another try until its pods are back. Where that is refused, or its placeholders cannot be
    /// deleted, the node is uncordoned all the same.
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
        let put_back = match self.take_stock_and_put_back(node, last.as_mut(), &why).await {
            Err(error) if !is_refusal(&error) => return Err(error),
            outcome => outcome,
        };
        self.cluster.remove_move(node, last.as_ref().is_some_and(|last| last.is_drained_by_others)).await?;
        self.moves.entry(node.name.clone()).or_default().state = last;
        self.tell(&node.name, Step::Undone, Some(&why)).await;
        self.end(&node.name);
        put_back.and(deleted)
    }

    /// The node's pods are read afresh: the watch may not show the last step yet, and someone may have begun to drain the node.
    async fn take_stock_and_put_back(
        &self,
        node: &MovingNode,
        state: Option<&mut Move>,
        why: &Undo,
    ) -> Result<(), KubeError> {
        if state.as_ref().is_some_and(|state| state.pods.is_empty()) {
            return Ok(());
        }
        let on_node = self.cluster.pods(Scope::Node(&node.name)).await?;
        let watched = self.overview.board.read().running_pods.pods.clone();
        let nodes = self.overview.board.read().nodes.clone();
        let known = Replacements::from_iter(self.states().flat_map(|state| state.replacements.clone()));
        if let Some(state) = state {
            *state = state.after_departures(|uid| Departure::of(uid, &on_node, &watched), Timestamp::now());
            state.is_drained_by_others &= node.cordon == Cordon::Ours;
        }
        let isolated = || on_node.isolated().iter().filter(|pod| pod.is_isolated());
        let is_watch_sound =
            self.settings.moves_nodes() && self.stale_source().is_none() && !self.is_a_turn_open();
        for namespace in BTreeSet::from_iter(isolated().map(|pod| &pod.name.namespace)) {
            let pods = if is_watch_sound {
                watched.clone()
            } else {
                self.cluster.pods(Scope::Namespace(namespace)).await?.into()
            };
            let all = with_replacements(
                isolated().filter(|pod| pod.name.namespace == *namespace),
                known.clone(),
                &pods,
                &nodes,
            );
            try_join_all(all.iter().map(|one| self.put_back(one, why))).await?;
        }
        Ok(())
    }

    pub(super) async fn put_back(
        &self,
        one: &PodToPutBack,
        why: &(impl Display + ?Sized),
    ) -> Result<(), KubeError> {
        if self.leads() && self.cluster.put_back(&one.pod, one.surplus()).await? {
            let words = format!("put {} back in its ReplicaSet: {why}", one.pod.name);
            self.tell_of_pod(&one.pod, EventReason::MoveUndone, &words).await;
        }
        Ok(())
    }

    /// Such a pod would outlive a deploy, and go on serving the old version.
    pub(super) async fn put_back_strays(&mut self, situation: &Situation) {
        for one in situation.pods_left_isolated(&self.install) {
            let outcome = self.put_back(&one, "no move answers for it").await;
            self.report(outcome);
        }
    }
}
