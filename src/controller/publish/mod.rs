//! Follows the decision, and patches the `priorities` key when its SHA-256 differs from the live value's.

mod reverts;
mod store;

pub use store::{KubeOutput, OutputStore, Write};

use super::{decide::Decided, leader::Role, overview::Overview, publication::Publication};
use crate::ranking::decision::Checksum;
use crate::{
    cluster::KubeError,
    model::Source,
    ranking::{
        decision::{Decision, Document},
        record::{Discovery, ORIGINAL_KEY, Record},
    },
    sources::backoff,
    views::{self, TableWrite},
};
use jiff::Timestamp;
use reverts::Reverts;
use std::{sync::Arc, time::Duration};
use store::Live;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout_at},
};

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const CONFLICT_RETRIES: usize = 3;
const CHANGES_KEPT: usize = 20;
/// How long new numbers for the same order may wait, where only the waiting pods have changed.
const SAME_ORDER_DELAY: Duration = Duration::from_secs(30);

/// Why the ConfigMap cannot be brought in line yet.
#[derive(Clone)]
struct Wait {
    until: Option<Instant>,
    problem: Option<String>,
}

enum WriteOutcome {
    Written,
    /// After a conflict, the ConfigMap turned out to hold the document.
    AlreadyThere,
    LeadLost,
}

pub struct Publisher<S> {
    store: S,
    overview: Overview,
    publication: watch::Sender<Publication>,
    discovery: Discovery,
    min_interval: Duration,
    live: Live,
    /// The last of this process's decisions that the ConfigMap held.
    last_held: Decided,
    /// Whether the ConfigMap changed from `last_held` while another process could write it.
    has_stood_by: bool,
    /// What this process's last write said in `Record::keeps_table`.
    wrote_keeps_table: Option<bool>,
    /// Whether this process's last write had a `Record::journal_problem`.
    wrote_journal_problem: Option<bool>,
    reverts: Reverts,
    quiet_until: Instant,
    written_at: Instant,
    /// The document that need not be written yet, since the ConfigMap has its order.
    deferred: Option<Checksum>,
    failures: u32,
    retry: Option<Wait>,
}

impl<S: OutputStore> Publisher<S> {
    pub fn new(
        store: S,
        overview: Overview,
        publication: watch::Sender<Publication>,
        discovery: Discovery,
        min_interval: Duration,
    ) -> Self {
        Self {
            store,
            overview,
            publication,
            discovery,
            min_interval,
            live: Live::default(),
            last_held: Decided::default(),
            has_stood_by: false,
            reverts: Reverts::default(),
            quiet_until: Instant::now(),
            failures: 0,
            retry: None,
            wrote_keeps_table: None,
            wrote_journal_problem: None,
            written_at: Instant::now(),
            deferred: None,
        }
    }

    pub async fn run(mut self) {
        let (mut decisions, mut role) = (self.overview.decided.clone(), self.overview.role.clone());
        let mut journal_stored = self.overview.journal_stored.clone();
        loop {
            role.mark_unchanged();
            journal_stored.mark_unchanged();
            self.live.take_from_watch(&self.overview.board.read());
            let decided = decisions.borrow_and_update().clone();
            let wait = self.sync(decided).await.err();
            let (retry_at, problem) = wait.map_or((None, None), |wait| (wait.until, wait.problem));
            self.publication.send_if_modified(|publication| {
                let new = (self.live.sha256(), self.deferred.take(), problem, self.reverts.total);
                let is_news =
                    (publication.live, publication.deferred, publication.problem.take(), publication.reverts)
                        != new;
                (publication.live, publication.deferred, publication.problem, publication.reverts) = new;
                is_news
            });
            let seen = self.live.watch_revision;
            tokio::select! {
                _ = decisions.changed() => {}
                _ = role.changed() => {}
                Ok(()) = journal_stored.changed() => {}
                () = self.overview.board.wait_until(|inputs| inputs.revision(&[Source::Output]) != seen) => {}
                () = sleep_until(retry_at.unwrap_or_else(Instant::now)), if retry_at.is_some() => {}
            }
        }
    }

    async fn sync(&mut self, decided: Decided) -> Result<(), Wait> {
        let Some(decision) = decided.decision.clone() else { return Ok(()) };
        let document = decision.document.as_ref().map_err(|too_large| Wait {
            until: None,
            problem: Some(format!("{too_large}; the last good ranking stays")),
        })?;
        let keeps_table = decision.snapshot.keeps_table(decision.settings.preset);
        // The user's choice of tiers must be stored even if it moves no group, or the old table would come back with the hint's removal.
        let gives_up_table = !keeps_table
            && self.wrote_keeps_table != Some(false)
            && self.overview.board.read().record.as_ref().is_some_and(|record| record.keeps_table);
        let (journal_problem, is_news_of_journal) = self.journal_problem();
        let must_publish = self.live.sha256() != Some(document.sha256) || gives_up_table;
        if must_publish || is_news_of_journal {
            if !self.overview.role().may_write() {
                self.has_stood_by = true;
                return Ok(());
            }
            let due = self.written_at + SAME_ORDER_DELAY;
            if Instant::now() < due && !is_news_of_journal && self.only_renumbers(&decided, &decision) {
                self.deferred = Some(document.sha256);
                return Err(Wait { until: Some(due), problem: None });
            }
            let last_held = self.last_held.decision.as_ref().and_then(|held| held.sha256());
            let is_repair =
                must_publish && !self.has_stood_by && !gives_up_table && last_held == Some(document.sha256);
            self.check_pace(is_repair)?;
            match self
                .write(document, &self.annotation(&decision, journal_problem.clone()))
                .await
                .map_err(|error| self.failed(&error))?
            {
                WriteOutcome::LeadLost => return Ok(()),
                WriteOutcome::AlreadyThere => {}
                WriteOutcome::Written => {
                    self.wrote_keeps_table = Some(keeps_table);
                    self.wrote_journal_problem = Some(journal_problem.is_some());
                    if must_publish {
                        self.announce(&decided, &decision, is_repair);
                    }
                }
            }
            self.written_at = Instant::now();
            self.reverts.written(self.written_at);
            (self.quiet_until, self.failures) = (Instant::now() + self.min_interval, 0);
        }
        (self.last_held, self.has_stood_by, self.retry) = (decided, false, None);
        Ok(())
    }

    /// The autoscaler reads only the order, and pods can come and go several times a second.
    fn only_renumbers(&self, decided: &Decided, decision: &Decision) -> bool {
        let live = self.last_held.decision.as_ref().filter(|held| held.sha256() == self.live.sha256());
        live.is_some_and(|live| live.ranking.has_order_of(&decision.ranking))
            && decided.causes_since(self.last_held.scorings) == [<&str>::from(Source::Pods)]
    }

    fn check_pace(&mut self, is_repair: bool) -> Result<(), Wait> {
        let now = Instant::now();
        if let Some(retry) = self.retry.clone().filter(|retry| retry.until > Some(now)) {
            return Err(retry);
        }
        if let Some(until) = is_repair.then(|| self.reverts.repair_at(now)).filter(|until| *until > now) {
            let problem = format!(
                "something keeps reverting ConfigMap {}, so repairs are backing off; \
                 take it out of GitOps, and unset expanderPriorities in the autoscaler's chart",
                self.store.permission().name.unwrap_or_default()
            );
            return Err(Wait { until: Some(until), problem: Some(problem) });
        }
        if now < self.quiet_until {
            Err(Wait { until: Some(self.quiet_until), problem: None })
        } else {
            Ok(())
        }
    }

    /// What the annotation should say of the journal, and whether it says otherwise.
    fn journal_problem(&self) -> (Option<String>, bool) {
        let told =
            self.overview.board.read().record.as_ref().and_then(|record| record.journal_problem.clone());
        let problem = self.overview.journal_stored.borrow().clone().map_or(told.clone(), Result::err);
        let is_news =
            problem.is_some() != told.is_some() && self.wrote_journal_problem != Some(problem.is_some());
        (problem, is_news)
    }

    fn annotation(&self, decision: &Decision, journal_problem: Option<String>) -> String {
        let mut record = Record::new(&decision.snapshot, decision.settings.clone(), self.discovery.clone());
        record.journal_problem = journal_problem;
        record.into_annotation()
    }

    async fn write(&mut self, document: &Document, annotation: &str) -> Result<WriteOutcome, KubeError> {
        let mut retries = CONFLICT_RETRIES;
        loop {
            let deadline = match self.overview.role() {
                role if !role.may_write() => return Ok(WriteOutcome::LeadLost),
                Role::Leader { until } => until,
                _ => Instant::now() + WRITE_TIMEOUT,
            };
            let original = self.live.original_to_keep();
            let write = Write { document: &document.text, annotation, original: original.as_deref() };
            let reply = timeout_at(deadline, self.store.write(self.live.version(), write)).await;
            match reply.map_err(|_| KubeError::unanswered(&self.store.permission()))? {
                Ok(resource_version) => {
                    if original.is_some() {
                        tracing::info!("kept the table that was there under the key {ORIGINAL_KEY}");
                    }
                    self.live.written(resource_version, document);
                    return Ok(WriteOutcome::Written);
                }
                Err(error) if retries > 0 && error.is_overtaken() => {
                    self.live.take_from_reply(self.store.read().await?);
                    retries -= 1;
                }
                Err(error) => return Err(error),
            }
            if self.live.sha256() == Some(document.sha256) {
                return Ok(WriteOutcome::AlreadyThere);
            }
        }
    }

    fn failed(&mut self, error: &KubeError) -> Wait {
        self.failures += 1;
        self.publication.send_modify(|publication| publication.write_errors += 1);
        let until =
            Instant::now() + backoff(Duration::from_millis(250), self.failures, Duration::from_secs(5));
        let problem = format!("cannot publish the ranking: {error}");
        self.retry.insert(Wait { until: Some(until), problem: Some(problem) }).clone()
    }

    fn announce(&self, decided: &Decided, decision: &Arc<Decision>, is_repair: bool) {
        let mut causes = decided.causes_since(self.last_held.scorings);
        if is_repair || causes.is_empty() {
            causes.push("drift");
        }
        let before = self.last_held.decision.as_deref();
        let summary = decision
            .names()
            .within(views::change_summary(before.map(|held| &held.ranking), &decision.ranking));
        // A group that has gone is known only to the earlier decision.
        let summary = before.map(|held| held.names().within(&summary)).unwrap_or(summary);
        let pods = decision.ranking.demand.map(|pods| pods.to_string());
        tracing::info!(cause = %causes.join(","), ranked_for = pods, "published the ranking: {summary}");
        let only_renumbers =
            !is_repair && before.is_some_and(|held| held.ranking.has_order_of(&decision.ranking));
        self.publication.send_modify(|publication| {
            publication.writes += 1;
            publication.changes.push_front(TableWrite {
                time: Timestamp::now(),
                causes,
                summary,
                only_renumbers,
            });
            publication.changes.truncate(CHANGES_KEPT);
        });
    }
}
