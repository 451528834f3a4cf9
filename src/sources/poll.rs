//! The one polling loop: pacing, early refreshes and jittered retries.

use super::{Board, FetchError};
use crate::{model::Source, sources::tasks::Tasks};
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

/// How long changes to other sources pile up before a source looks at them.
const GATHER: Duration = Duration::from_millis(500);

pub trait Polled: Send + 'static {
    const SOURCE: Source;
    /// The sources whose changes can make it refresh early.
    const FOLLOWS: &[Source] = &[];

    fn interval(&self) -> Duration;

    /// Fetches, and puts the result on the board. An empty or malformed reply is an error.
    fn refresh(&mut self, board: &Board) -> impl Future<Output = Result<(), FetchError>> + Send;

    /// Asks for an early refresh, by giving the least time to leave after the last one.
    fn early(&mut self, _: &Board) -> Option<Duration> {
        None
    }

    fn retry_delay(&self, failures: u32) -> Duration {
        backoff(Duration::from_secs(1), failures, self.interval().min(Duration::from_secs(60)))
    }
}

pub fn spawn<P: Polled>(tasks: &mut Tasks, board: &Board, mut source: P) {
    board.register(P::SOURCE, Some(source.interval()));
    let board = board.clone();
    tasks.spawn(P::SOURCE.name(), async move {
        board.wait_to_start(P::SOURCE).await;
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let outcome = source.refresh(&board).await;
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            board.report(P::SOURCE, outcome);
            if failures > 0 {
                sleep(source.retry_delay(failures)).await;
            } else {
                // Only ever earlier, so that the interval is a bound; the two replicas still drift apart.
                let due = started + source.interval().mul_f64(1.0 - fastrand::f64() / 20.0);
                let _ = timeout_at(due, wanted_early(&mut source, &board)).await;
            }
        }
    });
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
