//! What a move does to an app's pods: taking one out of its ReplicaSet, and evicting one.

use super::Mover;
use crate::{
    cluster::{KubeError, MovingNode},
    controller::events::EventReason,
    model::{NodeName, Pod},
    moves::{Handover, Move, Situation},
};
use jiff::Timestamp;
use std::{collections::BTreeSet, sync::Arc};

impl Mover {
    pub(super) async fn hand_over(
        &mut self,
        node: &MovingNode,
        state: &Move,
        Handover { next, fences, room, pod, isolation }: &Handover,
        situation: &mut Situation,
    ) -> Result<(), KubeError> {
        // The watch can lag, and an eviction cannot be taken back, so the pod's namespace is read once more.
        if isolation.is_none() {
            let present = self.cluster.state_of(&pod.name.namespace, &situation.cluster).await?;
            if !situation.may_evict(pod, &present) {
                return self.store(node, state.after_refusal(&pod.uid, Timestamp::now())).await;
            }
        }
        // No pod is touched before the autoscaler is kept off its node, which a new leader has not seen to yet.
        self.reconcile_placeholders(situation).await?;
        self.store(node, next.clone()).await?;
        let order = self.placeholder_order(node, &state.placeholder_namespace);
        futures::future::try_join_all(
            fences.iter().map(|fence| self.cluster.put_up_fence(&order, pod, fence)),
        )
        .await?;
        self.cluster.delete_placeholder(&state.placeholder_namespace, room).await?;
        match isolation {
            _ if !self.leads() => {}
            Some(isolation) if self.cluster.isolate(pod, isolation).await? => {
                let words = format!(
                    "starting a replacement for {}, which serves on {} until then",
                    pod.name, node.name
                );
                self.tell_of_pod(pod, EventReason::ReplacementStarted, &words).await;
            }
            None if self.cluster.evict(pod).await? => self.tell_eviction(pod, &node.name).await,
            _ => self.store_refusal(&node.name, pod).await?,
        }
        Ok(())
    }

    /// None goes unless, by a fresh reading of their namespaces, all have been replaced.
    pub(super) async fn evict_isolated(
        &mut self,
        node: &NodeName,
        pods: &[Arc<Pod>],
        situation: &Situation,
    ) -> Result<(), KubeError> {
        let mut running = Vec::new();
        for namespace in BTreeSet::from_iter(pods.iter().map(|pod| &pod.name.namespace)) {
            let present = self.cluster.state_of(namespace, &situation.cluster).await?;
            // The watch may not show yet that the last look has evicted it.
            for pod in
                pods.iter().filter(|pod| present.pods.get(&pod.uid).is_some_and(|pod| !pod.is_terminating()))
            {
                if !situation.may_evict(pod, &present) {
                    self.listings.expire();
                    return self.store_refusal(node, pod).await;
                }
                running.push(pod);
            }
        }
        for pod in running {
            if !self.leads() {
                break;
            } else if !self.cluster.evict_isolated(pod).await? {
                return self.store_refusal(node, pod).await;
            }
            self.tell_eviction(pod, node).await;
        }
        Ok(())
    }

    async fn store_refusal(&mut self, node: &NodeName, pod: &Pod) -> Result<(), KubeError> {
        match self.read(node).await? {
            Some((node, Some(state))) => {
                self.store(&node, state.after_refusal(&pod.uid, Timestamp::now())).await
            }
            _ => Ok(()),
        }
    }

    async fn tell_eviction(&self, pod: &Pod, node: &NodeName) {
        self.publish(|status| status.evictions += 1);
        let how = if pod.isolation.is_some() { ", now that its replacement has served" } else { "" };
        self.tell_of_pod(pod, EventReason::PodMoved, &format!("evicted {} from {node}{how}", pod.name)).await;
    }
}
