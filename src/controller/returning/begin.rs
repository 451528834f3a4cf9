//! Chooses the next nodes, and starts their moves.

use super::{Known, Look, Mover};
use crate::{
    cluster::{Access, KubeError},
    model::{Market, Membership, Node, NodeName, NodesByName, PodName, Source},
    moves::{
        self, Cordon, Move, NodeOutlook,
        planner::{GroupNode, Planner, Purpose, Relocation},
    },
    ranking::decision::Decision,
};
use jiff::Timestamp;
use std::collections::BTreeSet;
use tokio::time::Instant;

/// In ticks: how often the nodes are judged while a move could begin, and otherwise.
const SURVEY_WHEN_FREE: u32 = 5;
const SURVEY: u32 = 15;

#[derive(Default)]
pub struct SurveyState {
    made_at: Option<Instant>,
    pub has_a_move_ended: bool,
}

impl SurveyState {
    pub fn move_ended(&mut self) {
        (self.made_at, self.has_a_move_ended) = (None, true);
    }
}

impl Mover {
    /// The nodes of groups that a rule selects, and those that are moving.
    pub(super) fn opted_in_nodes(&self, decision: &Decision) -> NodesByName {
        let groups: BTreeSet<_> = decision
            .ranking
            .groups
            .iter()
            .filter(|group| group.returns_to_spot)
            .map(|group| &group.name)
            .collect();
        let (inputs, membership) = (self.overview.board.read(), Membership::new(&decision.snapshot.groups));
        let is_wanted = |node: &Node| {
            node.market != Some(Market::Spot)
                && membership.group_of(node).is_some_and(|group| groups.contains(&group.name))
        };
        inputs
            .nodes
            .iter()
            .filter(|(_, node)| node.move_annotation.is_some() || is_wanted(node))
            .map(|(name, node)| (name.clone(), node.clone()))
            .collect()
    }

    /// It counts every move under way but that of `except`.
    pub(super) fn planner<'a>(
        &self,
        decision: &'a Decision,
        running: &[GroupNode],
        except: Option<&str>,
    ) -> Planner<'a> {
        let mut planner = Planner::new(decision, Purpose::Return { least_age: self.settings.least_age });
        for one in running.iter().filter(|one| Some(one.name) != except) {
            if let Some(state) = self.moves.get(one.name).and_then(|known| known.state.as_ref()) {
                planner.book_move(one, state);
            }
        }
        planner
    }

    /// A pod that a placeholder could preempt. With the chart's PriorityClass there is never one.
    pub(super) fn preemptible<'a>(&self, look: &'a Look) -> Option<&'a PodName> {
        let priority = self.placeholder_priority.flatten()?;
        let lower =
            look.cluster.pods.iter().filter(|pod| pod.spec.priority < priority && !pod.spec.is_placeholder);
        lower.map(|pod| &pod.name).min()
    }

    fn pause(&self, look: &Look) -> Option<String> {
        let has_no_rule = !look.decision.ranking.groups.iter().any(|group| group.returns_to_spot);
        let reasons = [
            has_no_rule.then(|| "no returnToSpot rule selects a group".to_owned()),
            self.stale_source().map(|source| format!("the source {source} is not fresh")),
            moves::pause(self.states(), &look.backoffs, &self.settings, Timestamp::now())
                .map(|why| why.to_string()),
        ];
        reasons.into_iter().flatten().next()
    }

    /// Asked before each move, so that none gets as far as a cordon that it cannot follow up or take back.
    async fn obstacle(&mut self, look: &Look) -> Result<Option<String>, KubeError> {
        for access in Access::FOR_RETURN.into_iter().filter(|access| !access.is_optional()) {
            let permission = access.permission(&self.settings.placeholder_namespace, None);
            for verb in permission.verbs {
                if !self.cluster.allows(None, verb, &permission).await? {
                    return Err(KubeError::Denied { permission: permission.into() });
                }
            }
        }
        self.placeholder_priority = Some(self.cluster.preempting_priority(&self.settings).await?);
        Ok(self.preemptible(look).map(|victim| {
            format!("a placeholder could preempt {victim}; give --placeholder-priority-class a class with preemptionPolicy: Never")
        }))
    }

    pub(super) async fn begin(&mut self, look: &mut Look) {
        let mut pause = self.pause(look);
        let free = moves::free_slots(self.moves.values().map(|known| known.state.as_ref()), &self.settings);
        let ticks = if free > 0 && pause.is_none() { SURVEY_WHEN_FREE } else { SURVEY };
        if self.survey.made_at.is_some_and(|at| at.elapsed() < self.tick() * ticks) {
            return;
        }
        let is_first = self.survey.made_at.replace(Instant::now()).is_none();
        let outlooks = self.judge_nodes(look).await.unwrap_or_else(|error| {
            pause.get_or_insert(error.to_string());
            Vec::new()
        });
        let chosen: Vec<_> = outlooks
            .iter()
            .filter(|one| !self.moves.contains_key(&one.node))
            .filter_map(|one| Some((one.clone(), one.verdict.clone().ok()?)))
            .take(free)
            .collect();
        if pause.is_none() && (!chosen.is_empty() || (is_first && !outlooks.is_empty())) {
            pause = self.obstacle(look).await.unwrap_or_else(|error| Some(error.to_string()));
        }
        self.tell_pause(pause.clone());
        self.publish(|returns| returns.outlook.nodes = outlooks);
        if pause.is_none() && self.overview.in_sync() {
            for (one, relocation) in chosen {
                let outcome =
                    self.start(&one.node, Known { group: Some(one.group), state: None }, relocation).await;
                self.report(outcome);
            }
        }
        let outcome = self.delete_stray_placeholders(look).await;
        self.report(outcome);
    }

    async fn judge_nodes(&mut self, look: &mut Look) -> Result<Vec<NodeOutlook>, KubeError> {
        let decision = look.decision.clone();
        let nodes = self.opted_in_nodes(&decision);
        let running = GroupNode::among(&nodes, &decision.snapshot.groups);
        let planner = self.planner(&decision, &running, None);
        if planner.needs_pods(&running) {
            self.refresh(look).await?;
        }
        let are_pods_known = self.overview.board.read().has_loaded(Source::RunningPods);
        let policy = are_pods_known.then(|| self.policy(&look.cluster, look));
        Ok(planner.outlooks(running, policy.as_ref(), &look.backoffs))
    }

    /// Those whose move is no more: their node went while nobody led, or deleting them failed.
    async fn delete_stray_placeholders(&self, look: &Look) -> Result<(), KubeError> {
        let namespace = &self.settings.placeholder_namespace;
        if !look.cluster.pods.iter().any(|pod| pod.spec.is_placeholder && pod.name.namespace == namespace) {
            return Ok(());
        }
        for one in self.cluster.placeholders(namespace).await? {
            let is_annotated = |node: &std::sync::Arc<Node>| node.move_annotation.is_some();
            let is_moving = self.moves.contains_key(&one.for_node)
                || self.overview.board.read().nodes.get(&*one.for_node).is_some_and(is_annotated);
            if !is_moving && one.may_be_of(&self.install) && self.leads() {
                self.cluster.delete_placeholder(namespace, &one.placeholder).await?;
            }
        }
        Ok(())
    }

    async fn start(
        &mut self,
        name: &NodeName,
        known: Known,
        relocation: Relocation,
    ) -> Result<(), KubeError> {
        let node = self.cluster.moving_node(name).await?;
        let Some(node) =
            node.filter(|node| node.cordon == Cordon::None && node.move_annotation.is_none() && self.leads())
        else {
            return Ok(());
        };
        let state = Move::begin(
            relocation,
            self.install.clone(),
            &self.settings.placeholder_namespace,
            Timestamp::now(),
        );
        // Known first, since a write can succeed without an answer.
        self.moves.insert(name.clone(), known);
        self.store(&node, state).await
    }
}
