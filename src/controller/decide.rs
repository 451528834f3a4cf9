//! On each change: snapshot, score, render, publish.

use super::{
    Config,
    publish::{Outcome, Publisher, Reason},
};
use crate::{
    controller::overview::Overview,
    model::Source,
    ranking::{decision::Decision, record::Record},
    sources::Assembler,
    views::{self, Change},
};
use jiff::Timestamp;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};
use tokio::time::{Instant, sleep_until};

const CHANGES_KEPT: usize = 20;

pub async fn run(overview: Overview, publisher: Publisher, config: Config) {
    overview.board.first_inputs().await;
    let mut inputs = overview.board.subscribe();
    let mut role = overview.role.subscribe();
    let mut reconciler = Reconciler {
        assembler: Assembler::new(&overview.aws.region),
        revisions: BTreeMap::new(),
        causes: BTreeSet::new(),
        rescore_at: Instant::now(),
        count_nodes_at: Instant::now(),
        live: None,
        overview,
        publisher,
        config,
    };
    loop {
        inputs.mark_unchanged();
        role.mark_unchanged();
        let mut wake_at = reconciler.score();
        if let Some(retry_at) = reconciler.publish().await {
            wake_at = wake_at.min(retry_at);
        }
        tokio::select! {
            _ = inputs.changed() => {}
            _ = role.changed() => {}
            () = sleep_until(wake_at) => {}
        }
    }
}

struct Reconciler {
    overview: Overview,
    publisher: Publisher,
    config: Config,
    assembler: Assembler,
    /// Of each source, at the last scoring.
    revisions: BTreeMap<Source, u64>,
    /// What has changed the document since the ConfigMap last held it.
    causes: BTreeSet<&'static str>,
    rescore_at: Instant,
    /// Nodes change in bursts, so they cause at most one scoring for each write interval.
    count_nodes_at: Instant,
    /// The last decision that the ConfigMap held.
    live: Option<Arc<Decision>>,
}

impl Reconciler {
    /// Scores if something calls for it. Returns when to look again.
    fn score(&mut self) -> Instant {
        let started = Instant::now();
        let inputs = self.overview.board.read();
        let revisions: BTreeMap<_, _> = inputs
            .health
            .iter()
            .filter(|(source, _)| **source != Source::Output)
            .map(|(source, health)| (*source, health.revision))
            .collect();
        let changed: Vec<Source> = revisions
            .keys()
            .copied()
            .filter(|source| revisions.get(source) != self.revisions.get(source))
            .collect();
        let is_due = started >= self.rescore_at;
        if !is_due && changed.is_empty() {
            return self.rescore_at;
        } else if !is_due && changed == [Source::Nodes] && started < self.count_nodes_at {
            return self.rescore_at.min(self.count_nodes_at);
        }
        let now = Timestamp::now();
        let snapshot = self.assembler.snapshot(&inputs, now);
        drop(inputs);
        let scoring_started = Instant::now();
        let decision = Arc::new(Decision::new(snapshot, self.config.settings.clone()));
        let scoring_time = scoring_started.elapsed();

        let until_next_change = decision
            .ranking
            .next_change
            .map(|time| Duration::try_from(time.duration_since(now)).unwrap_or_default());
        self.rescore_at = started
            + until_next_change
                .map_or(self.config.rescore_interval, |wait| wait.min(self.config.rescore_interval));
        self.revisions = revisions;
        self.overview.progress.send_modify(|progress| {
            match &progress.decision {
                None => self.causes.extend(["start"]),
                Some(previous) => {
                    if changed.contains(&Source::Nodes) {
                        self.count_nodes_at = started + self.config.min_write_interval;
                    }
                    if previous.sha256() != decision.sha256() {
                        progress.in_sync = false;
                        self.causes.extend(
                            changed.iter().map(|source| source.name()).chain(is_due.then_some("time")),
                        );
                    }
                }
            }
            progress.decision = Some(decision);
            progress.scorings += 1;
            progress.scoring_time += scoring_time;
        });
        self.rescore_at
    }

    /// Brings the ConfigMap in line with the latest decision. Returns when to try again, if needed.
    async fn publish(&mut self) -> Option<Instant> {
        let decision = self.overview.progress.borrow().decision.clone()?;
        let document = match &decision.document {
            Ok(document) => document,
            Err(too_large) => {
                self.note(false, Some(format!("{too_large}; the last good ranking stays")));
                return None;
            }
        };
        let annotation = || {
            let (snapshot, discovery) = (&decision.snapshot, self.config.sources.discovery.clone());
            let catalog = snapshot.catalog.only(&self.overview.board.read().products);
            Record::new(decision.settings.clone(), discovery, snapshot.hints.texts.clone(), catalog)
                .into_annotation()
        };
        match self.publisher.sync(&self.overview, document, annotation).await {
            Outcome::NotLeading => self.note(false, None),
            Outcome::InSync => {
                self.causes.clear();
                self.live = Some(decision);
                self.note(true, None);
            }
            Outcome::Waiting { until, problem } => {
                self.note(false, problem);
                return Some(until);
            }
            Outcome::Written(reason) => {
                self.record_write(decision, reason);
                // So that the next write has the newest nodes in it.
                self.count_nodes_at = self.publisher.quiet_until;
            }
        }
        None
    }

    fn note(&self, in_sync: bool, problem: Option<String>) {
        self.overview.progress.send_if_modified(|progress| {
            let is_news = (progress.in_sync, &progress.publish_problem) != (in_sync, &problem);
            (progress.in_sync, progress.publish_problem) = (in_sync, problem);
            is_news
        });
    }

    fn record_write(&mut self, decision: Arc<Decision>, reason: Reason) {
        let mut causes: Vec<_> = std::mem::take(&mut self.causes).into_iter().collect();
        if reason == Reason::Repair || causes.is_empty() {
            causes.push("drift");
        }
        let summary = views::change_summary(self.live.as_ref().map(|live| &live.ranking), &decision.ranking);
        tracing::info!(cause = %causes.join(","), "published the ranking: {summary}");
        self.live = Some(decision);
        self.overview.progress.send_modify(|progress| {
            (progress.in_sync, progress.publish_problem) = (true, None);
            progress.writes += 1;
            progress.changes.push_front(Change { time: Timestamp::now(), causes, summary });
            progress.changes.truncate(CHANGES_KEPT);
        });
    }
}
