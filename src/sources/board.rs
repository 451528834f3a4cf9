//! The latest good value of every source, and the change channel.
//!
//! Each source has a revision that grows with every change, so a reader that was busy sees which
//! sources moved meanwhile: bursts coalesce and no signal is lost.

use super::Published;
use crate::{
    aws::AwsError,
    cluster::KubeError,
    model::*,
    ranking::{hints::Hints, record::Record},
};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};
use tokio::{sync::watch, time::Instant};

/// How long a first ranking waits for the sources that it can do without.
pub const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Default)]
pub struct Board(Arc<watch::Sender<Inputs>>);

#[derive(Default)]
pub struct Inputs {
    pub groups: Arc<Vec<Group>>,
    /// What the price sources are to ask about.
    pub products: Products,
    pub nodes: HashMap<Box<str>, Node>,
    /// Nodes that joined since the groups source last looked.
    pub arrivals: Vec<Node>,
    pub hints: Arc<Hints>,
    pub hints_exist: bool,
    pub catalog: Catalog,
    pub reservations: Arc<Vec<Reservation>>,
    pub activities: Arc<Activities>,
    pub backoffs: Arc<Vec<Backoff>>,
    /// The groups that the autoscaler is growing.
    pub scaling: BTreeSet<GroupName>,
    pub published: Option<Published>,
    /// The last readable annotation. It outlives the ConfigMap.
    pub record: Option<Record>,
    pub health: BTreeMap<Source, Health>,
}

#[derive(Clone, Debug)]
pub struct Health {
    pub revision: u64,
    pub error: Option<FetchError>,
    pub errors: u64,
    pub has_loaded: bool,
    /// When it last succeeded or, if it never has, when it started.
    good_at: Instant,
    /// `None` for a watch, which is current for as long as it does not fail.
    interval: Option<Duration>,
}

impl Health {
    pub fn age(&self) -> Duration {
        let is_live = self.interval.is_none() && self.has_loaded && self.error.is_none();
        if is_live { Duration::ZERO } else { self.good_at.elapsed() }
    }

    /// Three refreshes in a row were missed, or it could never be read.
    pub fn is_stale(&self) -> bool {
        const WATCH_GRACE: Duration = Duration::from_secs(60);
        let grace = self
            .interval
            .filter(|_| self.has_loaded)
            .map_or(WATCH_GRACE, |interval| interval.saturating_mul(3));
        self.error.as_ref().is_some_and(|error| self.age() > grace || (error.is_lasting && !self.has_loaded))
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct FetchError {
    pub message: String,
    /// Trying again soon cannot help, so nobody should wait for it.
    pub is_lasting: bool,
}

impl From<String> for FetchError {
    fn from(message: String) -> Self {
        Self { message, is_lasting: false }
    }
}

impl From<AwsError> for FetchError {
    fn from(error: AwsError) -> Self {
        Self { message: error.to_string(), is_lasting: error.is_lasting() }
    }
}

impl From<KubeError> for FetchError {
    fn from(error: KubeError) -> Self {
        Self { message: error.to_string(), is_lasting: matches!(error, KubeError::Denied { .. }) }
    }
}

impl Inputs {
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

    /// The sources whose first answer is still to come.
    pub fn awaited(&self) -> impl Iterator<Item = Source> {
        self.unloaded().map(|(source, _)| source).filter(|source| self.obstacle(*source).is_none())
    }

    pub fn unloaded(&self) -> impl Iterator<Item = (Source, Option<&FetchError>)> {
        self.health
            .iter()
            .filter(|(_, health)| !health.has_loaded)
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
        self.wait_until(|inputs| source.needs().is_none_or(|needed| inputs.has_loaded(needed))).await;
    }

    pub async fn wait_until(&self, condition: impl FnMut(&Inputs) -> bool) {
        // The sender lives as long as `self`, so this cannot fail.
        let _ = self.subscribe().wait_for(condition).await;
    }

    /// Waits for the required sources, then a while for the rest, unless waiting cannot help.
    pub async fn first_inputs(&self) {
        self.wait_until(|inputs| inputs.unloaded().all(|(source, _)| !source.is_required())).await;
        let rest = self.wait_until(|inputs| {
            inputs.unloaded().all(|(_, error)| error.is_some_and(|error| error.is_lasting))
        });
        let _ = tokio::time::timeout(PATIENCE, rest).await;
    }

    pub(super) fn register(&self, source: Source, interval: Option<Duration>) {
        let health = Health {
            revision: 0,
            error: None,
            errors: 0,
            has_loaded: false,
            good_at: Instant::now(),
            interval,
        };
        self.0.send_modify(|inputs| drop(inputs.health.insert(source, health)));
    }

    /// Applies an edit, and signals if the edit says that it changed something.
    pub(super) fn update(&self, source: Source, edit: impl FnOnce(&mut Inputs) -> bool) {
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

    pub(super) fn set<T: PartialEq>(
        &self,
        source: Source,
        value: T,
        slot: impl FnOnce(&mut Inputs) -> &mut Arc<T>,
    ) {
        self.update(source, |inputs| replace(slot(inputs), value));
    }

    /// Logs an error once, however often it repeats, and the recovery from it.
    pub(super) fn report(&self, source: Source, outcome: Result<(), FetchError>) {
        self.0.send_if_modified(|inputs| {
            let Some(health) = inputs.health.get_mut(&source) else { return false };
            let error = outcome.err();
            let is_news = error != health.error || (error.is_none() && !health.has_loaded);
            match &error {
                Some(error) if is_news && health.has_loaded => {
                    tracing::warn!(%source, "{error}; keeping its last good data and retrying")
                }
                Some(error) if is_news => tracing::warn!(%source, "{error}; retrying"),
                None if health.error.is_some() => tracing::info!(%source, "the source works again"),
                _ => {}
            }
            if error.is_none() || health.age().is_zero() {
                health.good_at = Instant::now();
            }
            health.revision += u64::from(error.is_none() && !health.has_loaded);
            health.has_loaded |= error.is_none();
            health.errors += u64::from(error.is_some());
            health.error = error;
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
