//! The one watching loop: retries and health.

use super::{Board, FetchError, poll::backoff};
use crate::{
    cluster::{KubeError, WATCH_SILENCE, Watch, WatchUpdate},
    model::Source,
};
use futures::{StreamExt, future::BoxFuture};
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// A watch that resumes sends no event. One that outlasts the time in which a dead connection fails works again.
const QUIET_MEANS_RECOVERED: Duration = WATCH_SILENCE.saturating_add(Duration::from_secs(2));
const STALLED_LISTING: Duration = Duration::from_secs(15);
const LONGEST_RETRY: Duration = Duration::from_secs(4);
/// A permission may never be granted, so asking for it must not fill the audit log.
const LONGEST_RETRY_OF_DENIED: Duration = Duration::from_secs(60);

/// Hands each change to `handle`, which returns whether the data is usable, or `None` during a listing.
pub fn task<T: Send + 'static>(
    board: &Board,
    source: Source,
    mut watch: Watch<T>,
    mut handle: impl FnMut(&Board, WatchUpdate<T>) -> Option<Result<(), FetchError>> + Send + 'static,
) -> BoxFuture<'static, ()> {
    board.register(source, None);
    let board = board.clone();
    Box::pin(async move {
        board.wait_to_start(source).await;
        let (mut failures, mut last_outcome) = (0, None);
        loop {
            let patience = if last_outcome.is_some() { QUIET_MEANS_RECOVERED } else { STALLED_LISTING };
            match timeout(patience, watch.changes.next()).await {
                Ok(None) => return,
                Ok(Some(Ok(WatchUpdate::Expired))) => tracing::debug!(%source, "the watch expired"),
                Ok(Some(Ok(change))) => {
                    last_outcome = handle(&board, change);
                    if let Some(outcome) = &last_outcome {
                        failures = 0;
                        board.report(source, outcome.clone());
                    }
                }
                Ok(Some(Err(error))) => {
                    failures += 1;
                    let error = FetchError::from(error);
                    let longest = if error.is_lasting { LONGEST_RETRY_OF_DENIED } else { LONGEST_RETRY };
                    board.report(source, Err(error));
                    sleep(backoff(Duration::from_millis(250), failures, longest)).await;
                }
                Err(_) => match &last_outcome {
                    Some(outcome) if std::mem::take(&mut failures) > 0 => {
                        board.report(source, outcome.clone())
                    }
                    Some(_) => {}
                    None => board.report(source, Err(KubeError::unanswered(&watch.permission).into())),
                },
            }
        }
    })
}
