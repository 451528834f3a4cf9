//! Takes one move one step further, or back.

use super::{Mover, TICKS_KEPT};
use crate::{
    cluster::{KubeError, MovingNode},
    model::{Market, Membership, NodeName, Placeholder, PodOrigin, Resident, Residents},
    moves::{Action, Lessons, Move, Seen, Step, Undo, drain::Running},
    ranking::decision::Decision,
};
use jiff::Timestamp;
use std::sync::Arc;
use tokio::time::Instant;

/// What is read afresh for each step.
struct Pods {
    residents: Residents,
    placeholders: Vec<Placeholder>,
    unplaced: Vec<PodOrigin>,
}

/// An answer that trying again will not change.
fn is_refusal(error: &KubeError) -> bool {
    matches!(error, KubeError::Denied { .. } | KubeError::Refused { code: 400 | 403 | 404 | 422, .. })
}

impl Mover {
    pub(super) async fn advance(
        &mut self,
        name: &NodeName,
        decision: &Decision,
        lessons: &Lessons,
    ) -> Result<(), KubeError> {
        let Some(node) = self.read(name).await? else { return Ok(()) };
        let Some(state) = node.note.as_deref().and_then(Move::parse) else {
            return self.undo(&node, Undo::Unreadable).await;
        };
        if !self.settings.is_on {
            return self.undo(&node, Undo::TurnedOff).await;
        }
        match self.take_step(&node, &state, decision, lessons).await {
            Err(error) if is_refusal(&error) => self.undo(&node, Undo::Refused(error.to_string())).await,
            // Where reading keeps failing, the machine never gets to see that the time is up.
            Err(error)
                if Timestamp::now().duration_since(state.since)
                    > state.longest_wait(self.settings.timeout) =>
            {
                self.undo(&node, Undo::Refused(error.to_string())).await
            }
            outcome => outcome,
        }
    }

    /// `None` where the move is over, because its node or its annotation has gone.
    async fn read(&mut self, name: &NodeName) -> Result<Option<MovingNode>, KubeError> {
        match self.cluster.moving_node(name).await? {
            Some(node) if node.note.is_some() => {
                let known = &mut self.moves.entry(name.clone()).or_default().state;
                // The latest eviction is not stored yet, and the node can go before it is.
                let counted = known.as_ref().map_or(0, |state| state.evictions);
                *known = node.note.as_deref().and_then(Move::parse);
                known.iter_mut().for_each(|state| state.evictions = state.evictions.max(counted));
                return Ok(Some(node));
            }
            Some(_) => self.delete_placeholders(name).await?,
            None => {
                self.delete_placeholders(name).await?;
                match self
                    .moves
                    .get(name)
                    .and_then(|known| known.state.as_ref())
                    .map(|state| (state.step, state.has_evicted_all()))
                {
                    Some((step, true)) => {
                        // The autoscaler can be quicker than the next look.
                        if step != Step::Emptied {
                            self.tell(name, Step::Emptied, None).await;
                        }
                        self.tell(name, Step::Finished, None).await;
                    }
                    Some(_) => self.tell(name, Step::Undone, Some(&Undo::NodeWent)).await,
                    None => {}
                }
            }
        }
        self.moves.remove(name);
        self.survey.move_ended();
        Ok(None)
    }

    async fn placeholders(&self, node: &NodeName, namespace: &str) -> Result<Vec<Placeholder>, KubeError> {
        Ok(self
            .cluster
            .placeholders(namespace)
            .await?
            .into_iter()
            .filter(|(of, _)| of == node)
            .map(|(_, placeholder)| placeholder)
            .collect())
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

    async fn pods(&mut self, node: &NodeName, state: &Move) -> Result<Pods, KubeError> {
        let lifetime = self.tick() * TICKS_KEPT;
        // An emptied node has no pod whose budget or volume could matter.
        if self
            .surroundings
            .as_ref()
            .is_none_or(|(at, _)| at.elapsed() > lifetime && state.step != Step::Emptied)
        {
            let surroundings = self.cluster.surroundings().await;
            surroundings.errors.first().cloned().map_or(Ok(()), Err)?;
            self.surroundings = Some((Instant::now(), surroundings));
        }
        let (_, surroundings) = self.surroundings.get_or_insert_with(|| (Instant::now(), Default::default()));
        Ok(Pods {
            residents: self.cluster.residents(node, surroundings).await?,
            placeholders: self.placeholders(node, &state.placeholder_namespace).await?,
            unplaced: if state.step >= Step::Evicting { self.cluster.unplaced().await? } else { Vec::new() },
        })
    }

    fn decide(
        &mut self,
        node: &MovingNode,
        state: &Move,
        pods: &Pods,
        decision: &Decision,
        lessons: &Lessons,
    ) -> Action {
        let mut nodes = self.opted_in_nodes(decision);
        // The move's own marks are no blockers.
        if let Some(own) = nodes.get_mut(&*node.name).map(Arc::make_mut) {
            (own.is_moving, own.is_cordoned) = (false, false);
        }
        let running = Running::among(&nodes, &decision.snapshot.groups);
        let own = running.iter().find(|one| one.name == &*node.name);
        let (planner, now) = (self.planner(decision, &running, Some(&node.name)), Timestamp::now());
        if let Some(own) = own {
            self.moves.entry(node.name.clone()).or_default().group = Some(own.group.name.clone());
        }
        let are_sources_fresh = self.stale_source().is_none();
        let (inputs, membership) = (self.overview.board.read(), Membership::new(&decision.snapshot.groups));
        let is_usable = |name: &NodeName| {
            inputs.nodes.get(&**name).is_some_and(|node| {
                !node.is_cordoned
                    && membership.market_of(node, membership.group_of(node)) == Some(Market::Spot)
            })
        };
        let is_just_emptied = state.step == Step::Evicting && pods.residents.pods.is_empty();
        let seen = Seen {
            now,
            cordon: node.cordon,
            // An instance leaves its group before its node goes.
            is_wanted: own.map_or(state.step == Step::Emptied || is_just_emptied, |own| {
                planner.is_opted_in(&own.group.name)
            }),
            blocker: own.and_then(|own| planner.screen(own, now).err()),
            is_target_held: planner.is_any_held(&state.targets),
            are_sources_fresh,
            do_others_wait: planner.do_others_wait_for(&state.targets, now),
            residents: &pods.residents.pods,
            placeholders: &pods.placeholders,
            is_usable: &is_usable,
            unplaced: &pods.unplaced,
            lessons,
        };
        state.next(&seen, self.settings.timeout)
    }

    async fn take_step(
        &mut self,
        node: &MovingNode,
        state: &Move,
        decision: &Decision,
        lessons: &Lessons,
    ) -> Result<(), KubeError> {
        let pods = self.pods(&node.name, state).await?;
        let mut action = self.decide(node, state, &pods, decision, lessons);
        let commits = matches!(&action, Action::Undo(Undo::Blocked(_)))
            || matches!(&action, Action::Advance(next) if next.step == Step::Cordoned || next.leaving != state.leaving);
        let tick = self.tick();
        // What is hard to take back is decided again, on budgets as they are now.
        if commits && self.surroundings.take_if(|(at, _)| at.elapsed() > tick).is_some() {
            let pods = self.pods(&node.name, state).await?;
            action = self.decide(node, state, &pods, decision, lessons);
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
            Action::Evict(pod) => self.evict(&node.name, &pod).await?,
            Action::Undo(why) => self.undo(node, why).await?,
        }
        Ok(())
    }

    async fn evict(&mut self, node: &NodeName, pod: &Resident) -> Result<(), KubeError> {
        if self.cluster.evict(pod).await? {
            tracing::info!("return to spot: evicted {} from {node}", pod.name);
            if let Some(state) = self.moves.get_mut(node).and_then(|known| known.state.as_mut()) {
                state.evictions += 1;
            }
            self.publish(|returns| returns.evictions += 1);
        }
        Ok(())
    }

    pub(super) async fn store(&mut self, node: &MovingNode, state: Move) -> Result<(), KubeError> {
        self.cluster.store_move(node, Some(&state)).await?;
        let step = state.step;
        if self
            .moves
            .entry(node.name.clone())
            .or_default()
            .state
            .replace(state)
            .is_none_or(|before| before.step != step)
        {
            self.tell(&node.name, step, None).await;
        }
        Ok(())
    }

    pub(super) async fn undo_by_name(&mut self, name: &NodeName, why: Undo) -> Result<(), KubeError> {
        match self.read(name).await? {
            Some(node) => self.undo(&node, why).await,
            None => Ok(()),
        }
    }

    /// The node is uncordoned even where its placeholders cannot be deleted.
    async fn undo(&mut self, node: &MovingNode, why: Undo) -> Result<(), KubeError> {
        if !self.leads() {
            return Ok(());
        }
        let deleted = self.delete_placeholders(&node.name).await;
        self.cluster.store_move(node, None).await?;
        self.tell(&node.name, Step::Undone, Some(&why)).await;
        self.moves.remove(&node.name);
        self.survey.move_ended();
        deleted
    }
}
