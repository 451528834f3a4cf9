//! A watch as a stream of plain changes.

use super::{KubeError, Permission};
use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api, Resource,
    runtime::watcher::{self, Error, Event},
};
use serde::de::DeserializeOwned;
use std::{fmt::Debug, time::Duration};

/// The API server ends each watch after this long, and it is resumed. That is its sign of life.
pub(super) const WATCH_SECONDS: u32 = 20;
/// A watch's connection that is silent for this long is dead.
pub const WATCH_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 3);

/// A watch begins with a listing, and lists again after it has expired.
#[derive(Debug)]
pub enum WatchUpdate<T> {
    ListingBegan,
    Listed(T),
    ListingEnded,
    Applied(T),
    Deleted(T),
    Expired,
}

/// The stream goes on after an error, by trying again at once.
pub struct Watch<T> {
    pub permission: Permission,
    pub changes: BoxStream<'static, Result<WatchUpdate<T>, KubeError>>,
}

impl<T: 'static> Watch<T> {
    pub(super) fn new<K>(
        permission: Permission,
        api: Api<K>,
        config: watcher::Config,
        keep: fn(K) -> T,
    ) -> Self
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let needed = permission.clone();
        let changes = watcher::watcher(api, config.timeout(WATCH_SECONDS)).map(move |event| match event {
            Ok(Event::Init) => Ok(WatchUpdate::ListingBegan),
            Ok(Event::InitApply(object)) => Ok(WatchUpdate::Listed(keep(object))),
            Ok(Event::InitDone) => Ok(WatchUpdate::ListingEnded),
            Ok(Event::Apply(object)) => Ok(WatchUpdate::Applied(keep(object))),
            Ok(Event::Delete(object)) => Ok(WatchUpdate::Deleted(keep(object))),
            Err(Error::WatchError(status)) if status.code == 410 => Ok(WatchUpdate::Expired),
            Err(error) => Err(explain(&needed, error)),
        });
        Self { permission, changes: changes.boxed() }
    }
}

/// RBAC can only limit a list or watch to one name if the request selects that name.
pub(super) fn by_name(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

fn explain(permission: &Permission, error: Error) -> KubeError {
    match error {
        Error::InitialListFailed(error) | Error::WatchStartFailed(error) | Error::WatchFailed(error) => {
            KubeError::new(permission, &error)
        }
        Error::WatchError(status) => KubeError::new(permission, &kube::Error::Api(status)),
        other => {
            KubeError::Unreachable { permission: Box::new(permission.clone()), detail: other.to_string() }
        }
    }
}
