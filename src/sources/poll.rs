//! The one polling loop: pacing, early refreshes and jittered retries.

use super::{Board, FetchError};
use crate::{inputs::snapshot::Snapshot, model::Source};
use futures::future::BoxFuture;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

/// How long changes to other sources pile up before a source looks at them.
const GATHER: Duration = Duration::from_millis(500);

/// Of an error that lasts, such as a denial.
const LONGEST_RETRY: Duration = Duration::from_secs(600);

pub trait Polled: Send + 'static {
    /// The sources whose changes can make it refresh early.
    const FOLLOWS: &[Source] = &[];

    fn interval(&self) -> Duration;

    /// Fetches, and puts the result on the board. An empty or malformed reply is an error.
    fn refresh(&mut self, board: &Board) -> impl Future<Output = Result<(), FetchError>> + Send;

    /// After a refresh that worked: when its data was fetched. `None` if it had nothing to ask.
    fn fetched_at(&self) -> Option<Instant> {
        Some(Instant::now())
    }

    /// Asks for an early refresh, by giving the least time to leave after the last one.
    fn early(&mut self, _: &Board) -> Option<Duration> {
        None
    }

    fn retry_delay(&self, failures: u32) -> Duration {
        backoff(Duration::from_secs(1), failures, self.interval().min(Duration::from_secs(60)))
    }
}

/// A source that only fetches one field of the snapshot on an interval.
pub struct Simple<T, F> {
    pub source: Source,
    pub interval: Duration,
    pub fetch: F,
    pub field: fn(&mut Snapshot) -> &mut Arc<T>,
}

impl<T, F, Fetching, E> Polled for Simple<T, F>
where
    T: PartialEq + 'static,
    F: FnMut() -> Fetching + Send + 'static,
    Fetching: Future<Output = Result<T, E>> + Send,
    FetchError: From<E>,
{
    fn interval(&self) -> Duration {
        self.interval
    }

    async fn refresh(&mut self, board: &Board) -> Result<(), FetchError> {
        board.set(self.source, (self.fetch)().await?, self.field);
        Ok(())
    }
}

pub fn task(board: &Board, source: Source, mut polled: impl Polled) -> BoxFuture<'static, ()> {
    board.register(source, Some(polled.interval()));
    let board = board.clone();
    Box::pin(async move {
        board.wait_to_start(source).await;
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let outcome = polled.refresh(&board).await;
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            let is_lasting = outcome.as_ref().is_err_and(|error| error.is_lasting);
            if outcome.is_ok() {
                board.fetched(source, polled.fetched_at());
            }
            board.report(source, outcome);
            if failures > 0 {
                let least = if is_lasting {
                    backoff(Duration::from_secs(1), failures, LONGEST_RETRY)
                } else {
                    Duration::ZERO
                };
                sleep(polled.retry_delay(failures).max(least)).await;
            } else {
                // The jitter keeps two replicas from calling together. It only shortens the interval, which is a promise.
                let due = started + polled.interval().mul_f64(1.0 - fastrand::f64() / 20.0);
                let _ = timeout_at(due, wanted_early(&mut polled, &board)).await;
            }
        }
    })
}

async fn wanted_early<P: Polled>(source: &mut P, board: &Board) {
    let finished = Instant::now();
    loop {
        let seen = board.read().revision(P::FOLLOWS);
        if let Some(gap) = source.early(board) {
            return sleep_until(finished + gap).await;
        }
        board.wait_until(|inputs| inputs.revision(P::FOLLOWS) != seen).await;
        sleep(GATHER).await;
    }
}

/// `first`, doubled for each further failure up to `longest`, less up to a quarter at random.
pub fn backoff(first: Duration, failures: u32, longest: Duration) -> Duration {
    first
        .saturating_mul(1 << failures.saturating_sub(1).min(20))
        .min(longest)
        .mul_f64(1.0 - fastrand::f64() / 4.0)
}
