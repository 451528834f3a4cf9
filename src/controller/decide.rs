//! Scores whenever an input changes or time calls for it, and offers the decision as a watched value.

use crate::{
    model::{Region, Settings, Source},
    ranking::decision::Decision,
    sources::{Assembler, Board, Waiting},
};
use jiff::Timestamp;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

#[derive(Clone, Default)]
pub struct Decided {
    pub decision: Option<Arc<Decision>>,
    pub scorings: u64,
    pub scoring_time: Duration,
    /// The last scoring in which each cause changed the document. A reader may skip decisions and still learn why.
    causes: BTreeMap<&'static str, u64>,
}

impl Decided {
    /// What has changed the document after the first `scorings` scorings.
    pub fn causes_since(&self, scorings: u64) -> Vec<&'static str> {
        self.causes.iter().filter(|(_, scoring)| **scoring > scorings).map(|(cause, _)| *cause).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Pacing {
    /// The longest time between two scorings.
    pub rescore_interval: Duration,
    pub min_write_interval: Duration,
}

impl Pacing {
    /// Nodes and pods change in bursts, so each causes at most one scoring in this time.
    fn gap(self, source: Source) -> Duration {
        match source {
            // No scale-up waits for a count of nodes, so these leave room for more urgent writes.
            Source::Nodes => self.min_write_interval * 2,
            // The autoscaler acts 2 s after a burst begins, so each write should have the newest pods.
            Source::Pods => (self.min_write_interval / 5).min(Duration::from_millis(100)),
            _ => Duration::ZERO,
        }
    }
}

pub struct Decider<Clock> {
    board: Board,
    assembler: Assembler,
    settings: Settings,
    pacing: Pacing,
    clock: Clock,
    /// Of each source, at the last scoring.
    revisions: BTreeMap<Source, u64>,
    rescore_at: Instant,
    /// When each source last had a change scored.
    scored_at: BTreeMap<Source, Instant>,
}

impl<Clock: Fn() -> Timestamp> Decider<Clock> {
    pub fn new(board: Board, region: &Region, settings: Settings, pacing: Pacing, clock: Clock) -> Self {
        let (assembler, now) = (Assembler::new(region), Instant::now());
        Self {
            board,
            assembler,
            settings,
            pacing,
            clock,
            revisions: BTreeMap::new(),
            rescore_at: now,
            scored_at: BTreeMap::new(),
        }
    }

    pub async fn run(mut self, decided: watch::Sender<Decided>) {
        self.board.first_inputs(Waiting::UntilLoaded, |_| {}).await;
        let mut inputs = self.board.subscribe();
        loop {
            inputs.mark_unchanged();
            let changed = self.changed_sources();
            let mut wake_at = self.due_at(&changed);
            if wake_at <= Instant::now() {
                self.score(&changed, &decided);
                wake_at = self.rescore_at;
            }
            let _ = timeout_at(wake_at, inputs.changed()).await;
        }
    }

    fn changed_sources(&self) -> Vec<Source> {
        let inputs = self.board.read();
        let changed = inputs
            .health
            .iter()
            .filter(|(source, health)| self.revisions.get(source) != Some(&health.revision));
        changed
            .map(|(source, _)| *source)
            .filter(|source| !matches!(source, Source::Output | Source::RunningPods))
            .collect()
    }

    fn due_at(&self, changed: &[Source]) -> Instant {
        let due = |source: &Source| {
            self.scored_at.get(source).map_or_else(Instant::now, |at| *at + self.pacing.gap(*source))
        };
        changed.iter().map(due).fold(self.rescore_at, Instant::min)
    }

    fn score(&mut self, changed: &[Source], decided: &watch::Sender<Decided>) {
        let (started, now) = (Instant::now(), (self.clock)());
        let inputs = self.board.read();
        self.revisions = inputs.health.iter().map(|(source, health)| (*source, health.revision)).collect();
        let snapshot = self.assembler.snapshot(&inputs, now);
        drop(inputs);
        let scoring_started = Instant::now();
        let decision = Decision::new(snapshot, self.settings.clone());
        let scoring_time = scoring_started.elapsed();

        let previous = decided.borrow().decision.clone();
        let causes: Vec<&str> = match &previous {
            None => vec!["start"],
            Some(previous) if previous.sha256() == decision.sha256() => Vec::new(),
            Some(_) => {
                changed.iter().map(Into::into).chain((started >= self.rescore_at).then_some("time")).collect()
            }
        };
        let until_next_change = decision
            .ranking
            .next_change
            .map(|time| Duration::try_from(time.duration_since(now)).unwrap_or_default());
        self.rescore_at =
            started + until_next_change.into_iter().fold(self.pacing.rescore_interval, Duration::min);
        if previous.is_some() {
            self.scored_at.extend(changed.iter().map(|source| (*source, started)));
        }
        decided.send_modify(|decided| {
            decided.decision = Some(Arc::new(decision));
            decided.scorings += 1;
            decided.scoring_time += scoring_time;
            decided.causes.extend(causes.into_iter().map(|cause| (cause, decided.scorings)));
        });
    }
}
