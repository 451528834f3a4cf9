//! A pod that serves on outside its ReplicaSet while its replacement proves itself: when it may go, and when it is put back.

use super::{
    Action, EvictionRules, Move, PodToMove, Step, Undo,
    context::MoveContext,
    replacements::{replacement_of, revision},
    undo::Objection,
    with_replacements,
    workload::steady_for,
};
use crate::model::{Isolation, Pod, Workload, shifted};
use std::sync::Arc;

/// A move that would have to try its pods again more often than this is given up.
const MOST_PUT_BACKS: u32 = 5;

fn workload_of(pod: &Pod) -> Arc<Workload> {
    pod.workload()
        .cloned()
        .unwrap_or_else(|| Workload::new(&pod.name.namespace, "Pod", &pod.name.name).into())
}

impl EvictionRules<'_> {
    fn desired_replicas(&self, workload: &Workload) -> u32 {
        self.cluster.replicas.get(workload).map_or(0, |replicas| replicas.desired)
    }

    /// What has changed about an isolated pod's Deployment, or gone wrong with its replacement.
    fn trouble_with(&self, old: &Pod) -> Option<Undo> {
        let (workload, pods) = (workload_of(old), &self.cluster.pods);
        let desired = self.desired_replicas(&workload);
        let new =
            self.replacements.get(&old.uid).map(|uid| pods.get(uid).filter(|new| new.is_active_replica()));
        if pods.of(&workload).iter().any(|one| revision(one) != revision(old)) {
            Some(Undo::Deployed(workload))
        } else if new.flatten().is_some_and(|new| new.has_restarted) {
            Some(Undo::ReplacementCrashed(workload))
        } else if old.isolation.as_ref().is_some_and(|isolation| isolation.replicas != desired) {
            Some(Undo::ReplicasChanged(workload))
        } else {
            new?.is_none().then_some(Undo::ReplacementWent(workload))
        }
    }

    /// Whether the workload would lose nothing without this isolated pod.
    pub fn has_been_replaced(&self, old: &PodToMove) -> bool {
        // The pod counts as Ready itself, which would hide that a sibling has gone and is not yet made up for.
        let workload = workload_of(&old.pod);
        let replicas = self.cluster.pods.of(&workload).iter().filter(|one| one.is_active_replica()).count();
        let desired = self.desired_replicas(&workload);
        self.replacements.contains_key(&old.pod.uid)
            && replicas as u32 >= desired
            && self.trouble_with(&old.pod).is_none()
            && old.blockers.is_empty()
            && self.are_siblings_steady(&old.pod)
    }
}

impl Move {
    /// Its replacement has one timeout to become Ready. The second is for the node's other replacements, and the budget.
    pub(super) fn isolation_of(&self, pod: &Pod, context: &MoveContext) -> Isolation {
        let (cluster, timeout) = (context.rules.cluster, context.timeout());
        Isolation {
            by: self.owner.clone().unwrap_or_default(),
            until: shifted(
                context.now(),
                timeout.saturating_mul(2).saturating_add(steady_for(pod, cluster, timeout)),
            ),
            replicas: context.rules.desired_replicas(&workload_of(pod)),
        }
    }

    /// Takes in the replacement that has just been given a node.
    pub(super) fn note_replacement(&mut self, old: &Arc<Pod>, context: &MoveContext) -> Result<(), Undo> {
        let (rules, workload) = (context.rules, workload_of(old));
        let new = replacement_of(old, &rules.replacements, &rules.cluster.pods);
        let Some((new, node)) = new.and_then(|new| Some((new, new.node.as_ref()?))) else {
            return Err(Undo::NoReplacement(workload));
        };
        let (one, trial) = (rules.to_move(old), context.destinations.trial().without([&**old, &**new]));
        if let Some(objection) = context.destinations.objection(&trial, &one, node) {
            if self.put_backs >= MOST_PUT_BACKS {
                return Err(Undo::WrongNode(workload, node.clone(), objection));
            }
            self.misplaced.insert(old.uid.clone());
        }
        self.replacements.insert(old.uid.clone(), new.uid.clone());
        Ok(())
    }

    /// A HorizontalPodAutoscaler can act every few minutes, and fences cannot close every wrong node of a large
    /// cluster. An undo each time would let few nodes move.
    pub(super) fn pods_to_try_again(&self, context: &MoveContext) -> Option<Action> {
        let (rules, isolated) = (context.rules, context.pods.isolated.iter().map(|one| &one.pod));
        let was_scaled = |old: &Pod| {
            self.put_backs < MOST_PUT_BACKS
                && self.replacements.contains_key(&old.uid)
                && matches!(rules.trouble_with(old), Some(Undo::ReplicasChanged(_)))
        };
        let again = isolated.filter(|old| self.misplaced.contains(&old.uid) || was_scaled(old));
        let all =
            with_replacements(again, rules.replacements.clone(), &rules.cluster.pods, &rules.cluster.nodes);
        (!all.is_empty()).then_some(Action::PutBack(all))
    }

    pub(super) fn surges_are_sound(&self, context: &MoveContext) -> Result<(), Undo> {
        let (rules, pods) = (context.rules, &context.rules.cluster.pods);
        for one in &context.pods.isolated {
            let (old, workload) = (&one.pod, workload_of(&one.pod));
            rules.trouble_with(old).map_or(Ok(()), Err)?;
            if self.turn.as_ref().is_some_and(|turn| turn.pod == old.uid) {
                continue;
            }
            let new = self.replacements.get(&old.uid).and_then(|uid| pods.get(uid));
            let (Some((new, node)), Some(isolation)) =
                (new.and_then(|new| Some((new, new.node.as_ref()?))), &old.isolation)
            else {
                return Err(Undo::NoReplacement(workload));
            };
            if context.destinations.objection_to_node(one, node) == Some(Objection::GoingAway) {
                return Err(Undo::WrongNode(workload, node.clone(), Objection::GoingAway));
            }
            let has_served =
                new.has_been_ready_for(steady_for(old, rules.cluster, context.timeout()), context.now());
            if !has_served && isolation.is_overdue(shifted(context.now(), context.timeout())) {
                return Err(Undo::ReplacementNotReady(workload));
            } else if isolation.is_overdue(context.now()) {
                return Err(Undo::EvictionRefused);
            }
        }
        Ok(())
    }

    pub(super) fn evict_isolated(&self, context: &MoveContext) -> Action {
        let (isolated, pods) = (&context.pods.isolated, &context.rules.cluster.pods);
        if !isolated.iter().all(|one| context.rules.has_been_replaced(one)) {
            return Action::Wait;
        }
        for PodToMove { pod, .. } in isolated {
            let node = self.replacements.get(&pod.uid).and_then(|uid| pods.get(uid)?.node.as_ref());
            if let Some(node) = node.filter(|node| context.destinations.would_be_drained(node)) {
                return Action::Undo(Undo::WrongNode(
                    workload_of(pod),
                    node.clone(),
                    Objection::WouldBeDrained,
                ));
            }
        }
        if self.step == Step::Evicting {
            Action::EvictIsolated(isolated.iter().map(|one| one.pod.clone()).collect())
        } else {
            self.advanced(Step::Evicting, context).into()
        }
    }
}
