//! The one watching loop: relisting, retries and health.

use super::{Board, FetchError, poll::backoff};
use crate::{cluster::KubeError, model::Source};
use futures::StreamExt;
use kube::{
    Api, Resource,
    runtime::watcher::{self, Error, Event},
};
use serde::de::DeserializeOwned;
use std::{fmt::Debug, pin::pin, time::Duration};
use tokio::time::{sleep, timeout};

/// A watch resumes without a word, so one that stays quiet for this long after an error works again.
const QUIET_MEANS_RECOVERED: Duration = Duration::from_secs(15);
const LONGEST_RETRY: Duration = Duration::from_secs(4);

/// RBAC can only limit a list or watch to one name if the request selects that name.
pub fn by_name(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

/// Hands each event to `handle`, which returns how the source stands, or `None` in mid-listing.
pub async fn run<K>(
    board: &Board,
    source: Source,
    right: &str,
    api: Api<K>,
    config: watcher::Config,
    mut handle: impl FnMut(Event<K>) -> Option<Result<(), FetchError>>,
) where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut events = pin!(watcher::watcher(api, config));
    let mut failures = 0;
    let mut standing = None;
    loop {
        match timeout(QUIET_MEANS_RECOVERED, events.next()).await {
            Ok(None) => return,
            Ok(Some(Ok(event))) => {
                standing = handle(event);
                if let Some(standing) = &standing {
                    failures = 0;
                    board.report(source, standing.clone());
                }
            }
            // An expired watch is routine: the watcher lists again.
            Ok(Some(Err(Error::WatchError(status)))) if status.code == 410 => {
                tracing::debug!(%source, "the watch expired")
            }
            Ok(Some(Err(error))) => {
                failures += 1;
                board.report(source, Err(explain(right, error).into()));
                sleep(backoff(Duration::from_millis(250), failures, LONGEST_RETRY)).await;
            }
            Err(_) => match &standing {
                Some(standing) if std::mem::take(&mut failures) > 0 => board.report(source, standing.clone()),
                Some(_) => {}
                None => board.report(source, Err(KubeError::unanswered(right).into())),
            },
        }
    }
}

fn explain(right: &str, error: Error) -> KubeError {
    match error {
        Error::InitialListFailed(error) | Error::WatchStartFailed(error) | Error::WatchFailed(error) => {
            KubeError::new(right, &error)
        }
        Error::WatchError(status) => KubeError::new(right, &kube::Error::Api(status)),
        other => KubeError::Unreachable { right: right.to_owned(), detail: other.to_string() },
    }
}
