//! Keeps the autoscaler off a node that a move has half emptied. It would evict the other pods all at once.

use super::Mover;
use crate::{model::NodeName, moves::Situation};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Pauses {
    /// Those that this process has just set, which the watch may not show yet.
    just_set: BTreeSet<NodeName>,
    /// The admission policy of an earlier chart forbids the annotation. Moves then go on without it.
    is_refused: bool,
}

impl Mover {
    fn paused_nodes(&mut self) -> BTreeSet<NodeName> {
        let inputs = self.overview.board.read();
        let own =
            inputs.nodes.iter().filter(|(_, node)| node.scale_down_paused_by.as_ref() == Some(&self.install));
        let watched: BTreeSet<NodeName> = own.map(|(name, _)| (**name).into()).collect();
        self.scale_down.just_set.retain(|node| !watched.contains(node) && inputs.nodes.contains_key(&**node));
        &watched | &self.scale_down.just_set
    }

    pub(super) async fn pause_scale_down(&mut self, situation: &mut Situation) {
        let needs_it =
            |known: &super::Known| known.state.as_ref().is_some_and(|state| state.must_not_be_scaled_down());
        let moving: BTreeSet<_> =
            self.moves.iter().filter(|(_, known)| needs_it(known)).map(|(node, _)| node.clone()).collect();
        for node in &moving - &self.paused_nodes() {
            if self.scale_down.is_refused || !self.leads() {
                break;
            }
            match self.cluster.pause_scale_down(&node, &self.install).await {
                Ok(()) => drop(self.scale_down.just_set.insert(node)),
                Err(error) if error.has_code(403) || error.has_code(422) => {
                    self.scale_down.is_refused = true;
                    tracing::warn!(
                        "move: {error}; until the chart is upgraded, the autoscaler may drain a node in mid-move"
                    );
                }
                outcome => self.report(outcome),
            }
        }
        self.resume_where_safe(situation, &moving).await;
    }

    /// A pause outlasts an undone move for as long as the autoscaler could take an app down by draining the node.
    pub(super) async fn resume_where_safe(&mut self, situation: &mut Situation, moving: &BTreeSet<NodeName>) {
        let paused = &self.paused_nodes() - moving;
        if !paused.is_empty() && self.refresh(situation).await.is_ok() && situation.are_sources_fresh {
            self.resume_scale_down(|node| paused.contains(node) && !situation.is_unsafe_to_scale_down(node))
                .await;
        }
    }

    pub(super) async fn resume_scale_down(&mut self, is_meant: impl Fn(&NodeName) -> bool) {
        for node in self.paused_nodes().iter().filter(|node| is_meant(node)) {
            if self.leads() {
                let outcome = self.cluster.resume_scale_down(node, &self.install).await;
                self.scale_down.just_set.remove(node);
                self.report(outcome);
            }
        }
    }
}
