//! The latest good value of every source, and the change channel.
//!
//! Each source has a revision that grows with every change, so a reader that was busy sees which
//! sources moved meanwhile: bursts coalesce and no signal is lost.

use super::{FetchError, Published, autoscaler_status::ScaleUp, derived::Derived, health::Health};
use crate::{
    inputs::{demand::DemandTracker, snapshot::Snapshot},
    model::*,
    ranking::record::Record,
};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::sync::watch;

/// How long a first ranking waits for the sources that it can do without.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub enum Waiting {
    /// The controller waits through errors that may pass.
    UntilLoaded,
    /// A command takes each source's first answer, even if that is an error.
    UntilAnswered,
}

#[derive(Clone, Default)]
pub struct Board(Arc<watch::Sender<Inputs>>);

#[derive(Default)]
pub struct Inputs {
    /// What sources put straight into the snapshot. The `Assembler` adds what is derived.
    pub facts: Snapshot,
    pub tracker: DemandTracker,
    /// Derived from groups and nodes, for the price sources as well as for snapshots.
    node_counts: Derived<Vec<NodeCount>>,
    node_traits: Derived<BTreeMap<GroupName, SharedTraits>>,
    pub nodes: Arc<NodesByName>,
    /// Nodes that joined since the groups source last looked.
    pub arrivals: Vec<Node>,
    pub running_pods: RunningPods,
    pub hints_exist: bool,
    /// The groups that the autoscaler is growing.
    pub scaling: BTreeMap<GroupName, ScaleUp>,
    pub published: Option<Published>,
    /// The last readable annotation. It outlives the ConfigMap.
    pub record: Option<Record>,
    pub health: BTreeMap<Source, Health>,
}

#[derive(Default)]
pub struct RunningPods {
    pub pods: Arc<Pods>,
    pub changed_at: Option<tokio::time::Instant>,
    /// While the watch lists them again, some are as old as the moment at which it lost track.
    pub is_listing: bool,
}

impl Inputs {
    pub fn nodes(&self) -> impl Iterator<Item = &Node> + Clone {
        self.nodes.values().map(Arc::as_ref)
    }

    /// The facts, with how many nodes are alike and what each group's nodes have in common.
    pub fn with_node_traits(&self) -> Snapshot {
        let (revision, groups) = (self.revision(&[Source::Groups, Source::Nodes]), &self.facts.groups);
        Snapshot {
            nodes: self.node_counts.at(revision, || count_nodes(self.nodes(), groups)),
            node_traits: self.node_traits.at(revision, || shared_traits(self.nodes(), groups)),
            ..self.facts.clone()
        }
    }

    /// The groups from which the autoscaler expects nodes.
    pub fn in_progress(&self) -> impl Iterator<Item = &GroupName> {
        self.scaling.iter().filter(|(_, state)| **state == ScaleUp::InProgress).map(|(name, _)| name)
    }

    pub fn has_loaded(&self, source: Source) -> bool {
        self.health.get(&source).is_some_and(|health| health.has_loaded)
    }

    pub fn revision(&self, sources: &[Source]) -> u64 {
        sources.iter().filter_map(|source| self.health.get(source)).map(|health| health.revision).sum()
    }

    /// The error of a source that has not loaded, or that of the source which it waits for.
    pub fn obstacle(&self, source: Source) -> Option<&FetchError> {
        let own = self.health.get(&source).filter(|health| !health.has_loaded)?.error.as_ref();
        own.or_else(|| self.obstacle(source.needs()?))
    }

    /// The sources that are still worth waiting for.
    fn awaited(&self, waiting: Waiting) -> Vec<Source> {
        let is_awaited = |(source, error): &(Source, Option<&FetchError>)| match waiting {
            Waiting::UntilLoaded => source.is_required() || !error.is_some_and(|error| error.is_lasting),
            Waiting::UntilAnswered => self.obstacle(*source).is_none(),
        };
        self.unloaded().filter(is_awaited).map(|(source, _)| source).collect()
    }

    pub fn unloaded(&self) -> impl Iterator<Item = (Source, Option<&FetchError>)> {
        self.health
            .iter()
            .filter(|(source, health)| !health.has_loaded && source.is_awaited_by_the_ranking())
            .map(|(source, health)| (*source, health.error.as_ref()))
    }
}

impl Board {
    pub fn read(&self) -> watch::Ref<'_, Inputs> {
        self.0.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<Inputs> {
        self.0.subscribe()
    }

    pub(super) async fn wait_to_start(&self, source: Source) {
        let is_due = |inputs: &Inputs| {
            let has_answered =
                |other: &Source| inputs.has_loaded(*other) || inputs.obstacle(*other).is_some();
            source.needs().is_none_or(|needed| inputs.has_loaded(needed))
                && source.starts_after().iter().all(has_answered)
        };
        self.wait_until(is_due).await;
    }

    pub async fn wait_until(&self, condition: impl FnMut(&Inputs) -> bool) {
        // The sender lives as long as `self`, so this cannot fail.
        let _ = self.subscribe().wait_for(condition).await;
    }

    /// Waits for the required sources, and then for a while for the rest. `progress` is told which are awaited.
    pub async fn first_inputs(&self, waiting: Waiting, progress: impl Fn(&[Source])) {
        let awaited = |inputs: &Inputs| {
            let awaited = inputs.awaited(waiting);
            progress(&awaited);
            awaited
        };
        self.wait_until(|inputs| !awaited(inputs).iter().any(|source| source.is_required())).await;
        let _ = tokio::time::timeout(PATIENCE, self.wait_until(|inputs| awaited(inputs).is_empty())).await;
    }

    /// A source without an `interval` is a watch.
    pub fn register(&self, source: Source, interval: Option<Duration>) {
        self.0.send_modify(|inputs| drop(inputs.health.insert(source, Health::new(source, interval))));
    }

    /// Applies an edit, and signals if the edit says that it changed something.
    pub fn update(&self, source: Source, edit: impl FnOnce(&mut Inputs) -> bool) {
        self.0.send_if_modified(|inputs| {
            let changed = edit(inputs);
            inputs.health.entry(source).and_modify(|health| health.revision += u64::from(changed));
            changed
        });
    }

    /// Applies an edit that has no bearing on the ranking, so no revision grows.
    pub(super) fn note(&self, edit: impl FnOnce(&mut Inputs)) {
        self.0.send_modify(edit);
    }

    /// It signals nothing, since running pods change all the time and have no bearing on the ranking.
    pub(super) fn edit_running_pods(&self, is_listing: bool, edit: impl FnOnce(&mut Arc<Pods>) -> bool) {
        self.0.send_if_modified(|Inputs { running_pods, .. }| {
            running_pods.is_listing = is_listing;
            if edit(&mut running_pods.pods) {
                running_pods.changed_at = Some(tokio::time::Instant::now());
            }
            false
        });
    }

    pub fn set<T: PartialEq>(
        &self,
        source: Source,
        value: T,
        slot: impl FnOnce(&mut Snapshot) -> &mut Arc<T>,
    ) {
        self.update(source, |inputs| replace(slot(&mut inputs.facts), value));
    }

    pub(super) fn fetched(&self, source: Source, at: Option<tokio::time::Instant>) {
        self.0.send_if_modified(|inputs| {
            inputs.health.entry(source).and_modify(|health| health.fetched_at = at);
            false
        });
    }

    /// Logs an error once, however often it repeats, and the recovery from it.
    pub fn report(&self, source: Source, outcome: Result<(), FetchError>) {
        self.0.send_if_modified(|inputs| {
            let Some(health) = inputs.health.get_mut(&source) else { return false };
            let error = outcome.err();
            let is_news = error != health.error || (error.is_none() && !health.has_loaded);
            match &error {
                Some(error) if is_news && health.has_loaded => {
                    tracing::warn!(%source, "{error}; keeping its last good data and retrying")
                }
                // The notices say once what is assumed in its place.
                Some(error) if error.is_lasting && source.may_be_denied() => {}
                Some(error) if is_news => tracing::warn!(%source, "{error}; retrying"),
                None if health.error.is_some() => tracing::info!(%source, "the source works again"),
                _ => {}
            }
            health.record(error);
            is_news
        });
    }
}

pub(super) fn replace<T: PartialEq>(slot: &mut Arc<T>, value: T) -> bool {
    let differs = **slot != value;
    if differs {
        *slot = Arc::new(value);
    }
    differs
}
