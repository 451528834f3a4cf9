//! Keeps the autoscaler off the nodes that moves have half emptied, and deletes the placeholders that serve nothing.

use super::Mover;
use crate::{
    cluster::KubeError,
    model::{NodeName, Placeholder, PlaceholderPurpose},
    moves::{Situation, Step},
};

/// While no move is at work, the placeholders are listed only at every so many looks.
const LOOKS_BETWEEN_AT_REST: u64 = 5;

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
        let namespace = &self.settings.placeholder_namespace;
        let is_any_left = || {
            !situation.backoffs.half_emptied.is_empty()
                || situation
                    .cluster
                    .pods
                    .iter()
                    .any(|pod| pod.spec.is_placeholder && pod.name.namespace == namespace)
        };
        let is_at_work =
            self.is_busy || !paused.is_empty() || self.states().any(|state| state.step < Step::Emptied);
        if situation.are_pods_known
            && (is_at_work || (self.looks.is_multiple_of(LOOKS_BETWEEN_AT_REST) && is_any_left()))
        {
            match self.reconcile_placeholders(situation).await {
                Ok(()) => self.resume_scale_down(paused).await,
                error => self.report(error),
            }
        }
    }

    async fn reconcile_placeholders(&mut self, situation: &mut Situation) -> Result<(), KubeError> {
        self.refresh(situation).await?;
        let (namespace, mut to_keep) =
            (&self.settings.placeholder_namespace, situation.nodes_to_keep_from_scale_down());
        let is_moving = |node: &NodeName| {
            self.moves.contains_key(node)
                || situation.cluster.nodes.get(&**node).is_some_and(|node| node.move_annotation.is_some())
        };
        for one @ Placeholder { purpose, for_node, has_failed, .. } in &self.placeholders(namespace).await? {
            let is_of_use = match purpose {
                PlaceholderPurpose::NoScaleDown => !has_failed && to_keep.remove(for_node),
                _ => is_moving(for_node),
            };
            if !is_of_use && self.leads() {
                self.cluster.delete_placeholder(namespace, one).await?;
            }
        }
        for name in to_keep.iter().take_while(|_| self.leads()) {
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
