//! Keeps the autoscaler off the nodes that moves have half emptied, and deletes the placeholders that serve nothing.

use super::Mover;
use crate::{
    cluster::KubeError,
    model::{NodeName, Placeholder, PlaceholderPurpose},
    moves::Situation,
};
use std::collections::BTreeSet;

impl Mover {
    pub(super) async fn tend_placeholders(&mut self, situation: &mut Situation) {
        // 0.2.0 kept the autoscaler off a node by an annotation. A placeholder takes over, where that is still needed.
        let paused =
            if situation.are_sources_fresh { self.nodes_with_scale_down_paused() } else { Vec::new() };
        if !paused.is_empty() {
            situation.backoffs.half_emptied.extend(paused.clone());
            let paused = paused.clone();
            self.edit_backoffs(move |backoffs| backoffs.half_emptied.extend(paused)).await;
        }
        if situation.are_pods_known {
            match self.reconcile_placeholders(situation).await {
                Ok(()) => self.resume_scale_down(paused).await,
                error => self.report(error),
            }
        }
    }

    /// Those of `all` that are to be deleted, and the nodes that lack one against scale-down.
    fn amiss(&self, all: Vec<Placeholder>, situation: &Situation) -> (Vec<Placeholder>, BTreeSet<NodeName>) {
        let mut to_keep = situation.nodes_to_keep_from_scale_down();
        let is_moving = |node: &NodeName| {
            self.moves.contains_key(node)
                || situation.cluster.nodes.get(&**node).is_some_and(|node| node.move_annotation.is_some())
        };
        let is_spent = |one: &Placeholder| match one.purpose {
            PlaceholderPurpose::NoScaleDown => one.has_failed || !to_keep.remove(&one.for_node),
            _ => !is_moving(&one.for_node),
        };
        (all.into_iter().filter(is_spent).collect(), to_keep)
    }

    /// They are listed only if the watch shows that something is amiss.
    pub(super) async fn reconcile_placeholders(
        &mut self,
        situation: &mut Situation,
    ) -> Result<(), KubeError> {
        let (spent, to_keep) = self.amiss(situation.watched_placeholders(), situation);
        if spent.is_empty() && to_keep.is_empty() {
            return Ok(());
        }
        self.refresh(situation).await?;
        let namespace = &self.settings.placeholder_namespace;
        let (spent, to_keep) = self.amiss(self.placeholders(namespace, None).await?, situation);
        for one in &spent {
            if !self.leads() {
                break;
            }
            self.cluster.delete_placeholder(namespace, one).await?;
        }
        for name in &to_keep {
            if !self.leads() {
                break;
            }
            if let Some(node) = self.cluster.moving_node(name).await? {
                self.cluster.keep_from_scale_down(&self.placeholder_order(&node, namespace)).await?;
            }
        }
        Ok(())
    }

    pub(super) fn nodes_with_scale_down_paused(&self) -> Vec<NodeName> {
        let inputs = self.overview.board.read();
        let own =
            inputs.nodes.iter().filter(|(_, node)| node.scale_down_paused_by.as_ref() == Some(&self.install));
        own.map(|(name, _)| (**name).into()).collect()
    }

    pub(super) async fn resume_scale_down(&mut self, nodes: Vec<NodeName>) {
        for node in &nodes {
            if self.leads() {
                let outcome = self.cluster.resume_scale_down(node).await;
                self.report(outcome);
            }
        }
    }
}
