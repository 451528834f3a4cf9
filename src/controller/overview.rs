//! The watched values that the controller's tasks share. Each has one writer.

use super::{
    decide::Decided, leader::Role, move_status::MoveStatus, publication::Publication,
    shared_journal::SharedJournal,
};
use crate::{
    aws::CallCounts,
    model::{Source, text::counted},
    ranking::{decision::Decision, reorder::OtherChoice},
    sources::Board,
};
use std::sync::Arc;
use tokio::sync::{Notify, watch};

/// What any task may read.
#[derive(Clone)]
pub struct Overview {
    pub identity: String,
    pub calls: CallCounts,
    pub board: Board,
    pub journal: SharedJournal,
    /// Has the journal stored at once, for what the next leader must know even after a crash.
    pub store_journal: Arc<Notify>,
    pub role: watch::Receiver<Role>,
    pub decided: watch::Receiver<Decided>,
    pub publication: watch::Receiver<Publication>,
    pub move_status: watch::Receiver<MoveStatus>,
    /// In a dry run: where the live table chooses otherwise.
    pub other_choices: watch::Receiver<Option<Vec<OtherChoice>>>,
    /// `None` until this process has tried to store the journal.
    pub journal_stored: watch::Receiver<Option<Result<(), String>>>,
}

/// Each goes to the one task that writes it. Keep these for as long as the tasks run, or their waits would never block.
pub struct Senders {
    pub role: watch::Sender<Role>,
    pub decided: watch::Sender<Decided>,
    pub publication: watch::Sender<Publication>,
    pub move_status: watch::Sender<MoveStatus>,
    pub other_choices: watch::Sender<Option<Vec<OtherChoice>>>,
    pub journal_stored: watch::Sender<Option<Result<(), String>>>,
}

impl Overview {
    pub fn new(identity: String, role: Role, board: Board, calls: CallCounts) -> (Self, Senders) {
        let (journal, (decided, publication, move_status, other_choices, journal_stored)) =
            (SharedJournal::new(&role), Default::default());
        let senders = Senders {
            role: watch::Sender::new(role),
            decided,
            publication,
            move_status,
            other_choices,
            journal_stored,
        };
        let overview = Self {
            identity,
            calls,
            board,
            journal,
            store_journal: Arc::default(),
            role: senders.role.subscribe(),
            decided: senders.decided.subscribe(),
            publication: senders.publication.subscribe(),
            move_status: senders.move_status.subscribe(),
            other_choices: senders.other_choices.subscribe(),
            journal_stored: senders.journal_stored.subscribe(),
        };
        (overview, senders)
    }

    pub fn role(&self) -> Role {
        self.role.borrow().clone()
    }

    pub fn decision(&self) -> Option<Arc<Decision>> {
        self.decided.borrow().decision.clone()
    }

    /// Whether the ConfigMap is known to hold the latest decision's document, or one with the same order.
    pub fn in_sync(&self) -> bool {
        if self.board.read().health.get(&Source::Output).is_some_and(|health| health.error.is_some()) {
            return false;
        }
        let decided = self.decision().and_then(|decision| decision.sha256());
        let publication = self.publication.borrow();
        decided.is_some() && [publication.live, publication.deferred].contains(&decided)
    }

    /// Who writes the ConfigMap, as far as this process knows.
    pub fn leader(&self) -> Option<String> {
        match self.role() {
            Role::Standby { leader } => leader,
            own => own.may_write().then(|| self.identity.clone()),
        }
    }

    /// Ready from the first ranking on: last good data is still good while AWS is down.
    pub fn readiness(&self) -> Result<String, String> {
        if let Some(decision) = self.decision() {
            let groups = counted(decision.ranking.groups.len(), "group");
            let problem = self.publication.borrow().problem.as_ref().map(|problem| format!("; {problem}"));
            return Ok(format!(
                "ready: {}, ranking {groups}{}",
                self.role().view(),
                problem.unwrap_or_default()
            ));
        }
        let inputs = self.board.read();
        let awaited = inputs
            .unloaded()
            .map(|(source, error)| error.map_or(source.to_string(), |error| format!("{source} ({error})")));
        Err(format!("not ready: waiting for {}", awaited.collect::<Vec<_>>().join(", ")))
    }
}
