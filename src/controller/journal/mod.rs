//! Every replica follows the decisions into a journal of its own, and the leader stores it.
//!
//! All work on it is done off the thread that ranks. A replica that comes to lead first takes
//! over the stored journal, which knows what has been recorded already.

mod store;
#[cfg(test)]
mod tests;

pub use store::{JournalStore, KubeJournal};

use super::{leader::Role, overview::Overview, shared_journal::Shared};
use crate::{
    cluster::KubeError,
    journal::{Entry, Event, HEARTBEAT, Outage, Service},
    model::text::clipped,
    sources::{
        Inputs,
        stored_journal::{self, Unreadable},
    },
};
use jiff::Timestamp;
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

const WRITE_GAP: Duration = Duration::from_secs(10);
const GATHER: Duration = Duration::from_millis(250);
/// How often a standby reads the leader's journal, and a denied leader asks again.
const REREAD: Duration = Duration::from_secs(60);
const LAST_WRITE_WITHIN: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error(transparent)]
    Kube(#[from] KubeError),
    #[error("{0}")]
    Lasting(String),
}

impl Trouble {
    fn is_lasting(&self) -> bool {
        matches!(self, Self::Lasting(_) | Self::Kube(KubeError::Denied { .. }))
    }
}

fn service(inputs: &Inputs) -> Service {
    let sources = inputs.health.iter().filter_map(|(source, health)| match health.outage() {
        Some((since, error)) => Some((*source, Some(Outage { since, error: error.to_string() }))),
        None => (health.has_loaded && health.error.is_none()).then_some((*source, None)),
    });
    Service {
        waits: inputs.tracker.waits.cohorts.clone(),
        in_progress: inputs.in_progress().cloned().collect(),
        sources: sources.collect(),
    }
}

pub struct Keeper<S> {
    store: S,
    overview: Overview,
    stored: watch::Sender<Option<Result<(), String>>>,
    are_moves_on: bool,
    has_just_failed: bool,
    /// Of the ConfigMap that the journal in memory continues.
    version: Option<String>,
    /// It leads, and has read the stored journal or knows that it cannot.
    has_taken_over: bool,
    started: Timestamp,
    read_at: Option<Instant>,
    written_at: Option<Instant>,
    quiet_until: Instant,
}

impl<S: JournalStore> Keeper<S> {
    pub fn new(
        store: S,
        overview: Overview,
        stored: watch::Sender<Option<Result<(), String>>>,
        are_moves_on: bool,
    ) -> Self {
        Self {
            store,
            overview,
            stored,
            are_moves_on,
            has_just_failed: false,
            version: None,
            has_taken_over: false,
            started: Timestamp::now(),
            read_at: None,
            written_at: None,
            quiet_until: Instant::now(),
        }
    }

    pub async fn run(&mut self) {
        let (mut decided, mut role) = (self.overview.decided.clone(), self.overview.role.clone());
        loop {
            decided.mark_unchanged();
            let leads = role.borrow_and_update().may_write();
            self.has_taken_over &= leads;
            let is_takeover = leads && !self.has_taken_over;
            if self.overview.role() != Role::DryRun
                && (is_takeover || (!leads && self.read_at.is_none_or(|at| at.elapsed() >= REREAD)))
            {
                let outcome = self.load().await;
                // Moves wait for the takeover, since they would otherwise forget what earlier ones forbid.
                self.has_taken_over = leads && outcome.as_ref().err().is_none_or(Trouble::is_lasting);
                self.report(outcome).await;
                if self.has_taken_over {
                    let event = Event::Takeover {
                        process: self.overview.identity.as_str().into(),
                        started: self.started,
                        version: env!("CARGO_PKG_VERSION").into(),
                    };
                    self.overview
                        .journal
                        .with(|shared| shared.record(Entry { time: Timestamp::now(), group: None, event }))
                        .await;
                }
            }
            self.observe().await;
            if leads && Instant::now() >= self.quiet_until && self.is_due().await {
                self.save().await;
            }
            let quiet_for = Some(self.quiet_until.saturating_duration_since(Instant::now()))
                .filter(|left| !left.is_zero());
            let changed = async {
                tokio::select! {
                    () = self.overview.store_journal.notified() => self.quiet_until = Instant::now(),
                    _ = decided.changed() => {}
                    _ = role.wait_for(|role| role.may_write() != leads) => {}
                }
            };
            let _ = timeout(quiet_for.unwrap_or(WRITE_GAP).min(WRITE_GAP), changed).await;
            sleep(GATHER).await;
        }
    }

    /// To be called once `run` has been stopped, and before the Lease is released.
    pub async fn finish(&mut self) {
        let last_write = async {
            self.observe().await;
            if self.overview.role().may_write() && self.is_due().await {
                self.save().await;
            }
        };
        let _ = timeout(LAST_WRITE_WITHIN, last_write).await;
    }

    async fn observe(&self) {
        let (decision, board, is_current) =
            (self.overview.decision(), self.overview.board.clone(), self.has_taken_over);
        let are_moves_on = self.are_moves_on;
        let observe = move |shared: &mut Shared| {
            let inputs = board.read();
            let (service, all) =
                (service(&inputs), inputs.nodes.iter().map(|(name, node)| (&**name, &**node)));
            let nodes = shared.journal.node_changes(all, |name| inputs.nodes.get(name).map(Arc::as_ref));
            drop(inputs);
            let now = Timestamp::now();
            if let Some(decision) = &decision {
                shared.is_current = is_current;
                shared.moments.add(decision);
                shared.is_dirty |= shared.journal.observe(decision, &shared.moments, nodes, now);
                shared.is_dirty |=
                    shared.journal.measure(&decision.snapshot, shared.requested_units, are_moves_on);
            }
            shared.is_dirty |= shared.journal.observe_service(
                service,
                decision.as_ref().map(|decision| &decision.snapshot),
                now,
            );
        };
        self.overview.journal.with(observe).await;
    }

    async fn is_due(&self) -> bool {
        let is_old = self.written_at.is_none_or(|at| at.elapsed() >= HEARTBEAT.unsigned_abs());
        self.overview
            .journal
            .with(move |shared| {
                shared.is_dirty
                    || shared.has_unsaved_backoffs
                    || !shared.unsaved.is_empty()
                    || (is_old && (shared.journal.is_measuring() || !shared.journal.accounts.is_empty()))
            })
            .await
            == Some(true)
    }

    /// Where nothing is stored, or only what this process already continues, the journal in memory stays.
    async fn load(&mut self) -> Result<(), Trouble> {
        self.read_at = Some(Instant::now());
        let known = self.version.take();
        let Some(stored) = self.store.read().await? else { return Ok(()) };
        let (version, leads) = (stored.resource_version.clone(), self.overview.role().may_write());
        if known.as_ref() == Some(&version) {
            self.version = known;
            return Ok(());
        }
        let take_over = move |shared: &mut Shared| match stored_journal::decode(&stored) {
            Ok(None) => Ok(()),
            Ok(Some(mut journal)) => {
                if let Some(own) = shared.journal.backoffs.take().filter(|_| shared.has_unsaved_backoffs) {
                    journal.backoffs.get_or_insert_default().merge(own);
                }
                (shared.journal, shared.is_dirty) = (journal, false);
                shared.unsaved.retain(|entry| !shared.journal.entries.contains(entry));
                shared.unsaved.iter().for_each(|entry| shared.journal.record(entry.clone()));
                Ok(())
            }
            Err(damage @ Unreadable::Damaged(_)) if leads => {
                tracing::warn!(
                    "the journal in ConfigMap {} cannot be read: {damage}; replacing it by what this process knows",
                    stored.name
                );
                shared.record(Entry {
                    time: Timestamp::now(),
                    group: None,
                    event: Event::JournalDamaged { why: damage.to_string().into() },
                });
                Ok(())
            }
            Err(why) => Err(Trouble::Lasting(format!("ConfigMap {} cannot be read: {why}", stored.name))),
        };
        self.overview
            .journal
            .with(take_over)
            .await
            .ok_or_else(|| Trouble::Lasting("reading it failed".to_owned()))??;
        self.version = Some(version);
        Ok(())
    }

    async fn save(&mut self) {
        let mut outcome = self.write().await;
        if matches!(&outcome, Err(Trouble::Kube(error)) if error.is_overtaken()) {
            self.version = None;
            outcome = self.write().await;
        }
        let is_lasting = outcome.as_ref().is_err_and(Trouble::is_lasting);
        self.quiet_until = Instant::now() + if is_lasting { REREAD } else { WRITE_GAP };
        // A single failure is most often a hiccup of the API server.
        if std::mem::replace(&mut self.has_just_failed, outcome.is_err()) || is_lasting || outcome.is_ok() {
            let stored =
                Some(outcome.as_ref().copied().map_err(|trouble| clipped(&trouble.to_string(), 400).into()));
            self.stored.send_if_modified(|known| std::mem::replace(known, stored) != *known);
        }
        self.report(outcome).await;
    }

    async fn write(&mut self) -> Result<(), Trouble> {
        if self.version.is_none() {
            self.load().await?;
            if self.version.is_none() && self.overview.role().may_write() {
                self.store.create().await?;
                self.load().await?;
            }
            self.observe().await;
        }
        let encode = |shared: &mut Shared| {
            (
                stored_journal::encode(&mut shared.journal),
                shared.unsaved.len(),
                shared.journal.backoffs.clone(),
            )
        };
        let encoded = self.overview.journal.with(encode).await;
        let Some(((bytes, length, backoffs), version)) =
            encoded.zip(self.version.as_ref()).filter(|_| self.overview.role().may_write())
        else {
            return Ok(());
        };
        self.version = Some(
            self.store.write(version, bytes.map_err(|error| Trouble::Lasting(error.to_string()))?).await?,
        );
        self.written_at = Some(Instant::now());

        let saved = move |shared: &mut Shared| {
            shared.unsaved.drain(..length);
            shared.has_unsaved_backoffs &= shared.journal.backoffs != backoffs;
            shared.is_dirty = false;
        };
        self.overview.journal.with(saved).await;
        Ok(())
    }

    async fn report(&self, outcome: Result<(), Trouble>) {
        let why = outcome.err().map(|trouble| trouble.to_string());
        let report = move |shared: &mut Shared| {
            if let Some(why) = why.as_ref().filter(|_| shared.not_stored.is_none()) {
                tracing::warn!("the journal is kept in memory only: {why}");
            }
            shared.not_stored = why;
        };
        self.overview.journal.with(report).await;
    }
}
