//! The journal in memory, which several tasks read and add to.

use super::leader::Role;
use crate::{
    journal::{Baseline, Entry, Journal, Moments},
    moves::Backoffs,
};
use jiff::{SignedDuration, Timestamp};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::task::spawn_blocking;

const UNSAVED_KEPT: usize = 200;

/// Lock it only on a blocking thread: a writer can hold it for a tenth of a second.
#[derive(Clone)]
pub struct SharedJournal(Arc<Mutex<Shared>>);

pub struct Shared {
    pub journal: Journal,
    /// Why it would be lost at a restart.
    pub not_stored: Option<String>,
    /// This process leads, and has tried to take over what is stored.
    pub is_current: bool,
    pub(super) moments: Moments,
    /// By the running pods, when they were last counted.
    pub(super) requested_units: Option<f64>,
    /// Entries from other tasks that are not stored yet. No later look could find them again.
    pub(super) unsaved: Vec<Entry>,
    pub(super) has_unsaved_backoffs: bool,
    pub(super) is_dirty: bool,
}

impl SharedJournal {
    pub fn new(role: &Role) -> Self {
        let (mut journal, is_dry_run) = (Journal::new(Timestamp::now()), *role == Role::DryRun);
        if is_dry_run {
            journal.baseline = Baseline::DryRun;
        }
        let not_stored = is_dry_run.then(|| "a dry run writes nothing".to_owned());
        Self(Arc::new(Mutex::new(Shared {
            journal,
            not_stored,
            is_current: false,
            moments: Moments::default(),
            requested_units: None,
            unsaved: Vec::new(),
            has_unsaved_backoffs: false,
            is_dirty: false,
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if the work panicked.
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Shared) -> T + Send + 'static,
    ) -> Option<T> {
        let own = self.clone();
        spawn_blocking(move || work(&mut own.lock())).await.ok()
    }
}

impl Shared {
    pub fn edit_backoffs(&mut self, timeout: SignedDuration, edit: impl FnOnce(&mut Backoffs)) {
        let mut backoffs = self.journal.backoffs(timeout, Timestamp::now());
        edit(&mut backoffs);
        self.has_unsaved_backoffs |= self.journal.backoffs.as_ref() != Some(&backoffs);
        self.journal.backoffs = Some(backoffs);
    }

    pub fn record(&mut self, entry: Entry) {
        self.journal.record(entry.clone());
        self.journal.fold(1.0);
        if self.unsaved.len() < UNSAVED_KEPT {
            self.unsaved.push(entry);
        }
    }
}
