//! What the election needs of the Lease, and the real one behind it.

use super::{
    Access, Cluster, KubeError, LeaseRecord, Permission, Sickness,
    lease::{LeaseLock, record},
    permission::LEASE_NAME,
    request,
    watch::by_name,
};
use futures::{StreamExt, stream::BoxStream};
use kube::runtime::{WatchStreamExt, watcher};
use std::{future::ready, time::Duration};

pub trait LeaseStore: Send + Sync + 'static {
    fn permission(&self) -> &Permission;

    /// Creates the Lease, empty, if it is absent.
    fn fetch(&self) -> impl Future<Output = Result<LeaseRecord, KubeError>> + Send;

    /// Takes or renews it, unless it is no longer as `seen`.
    fn take(
        &self,
        seen: &LeaseRecord,
        sickness: Sickness,
    ) -> impl Future<Output = Result<bool, KubeError>> + Send;

    /// Frees it if this process holds it, and says whether it did.
    fn release(&self) -> impl Future<Output = Result<bool, KubeError>> + Send;

    /// The holder after each change. Some may be missed.
    fn holders(&self) -> BoxStream<'static, Option<String>>;
}

pub struct KubeLease {
    lock: LeaseLock,
    permission: Permission,
}

impl Cluster {
    pub fn lease(&self, identity: &str, duration: Duration) -> KubeLease {
        let lock = LeaseLock {
            api: self.namespaced(),
            name: LEASE_NAME.to_owned(),
            identity: identity.to_owned(),
            duration_seconds: duration.as_secs_f64().ceil() as i32,
        };
        KubeLease { lock, permission: Access::HoldLease.permission(&self.namespace, None) }
    }
}

impl LeaseStore for KubeLease {
    fn permission(&self) -> &Permission {
        &self.permission
    }

    async fn fetch(&self) -> Result<LeaseRecord, KubeError> {
        request(&self.permission, self.lock.fetch()).await
    }

    async fn take(&self, seen: &LeaseRecord, sickness: Sickness) -> Result<bool, KubeError> {
        request(&self.permission, self.lock.take(seen, sickness)).await
    }

    async fn release(&self) -> Result<bool, KubeError> {
        request(&self.permission, self.lock.release()).await
    }

    fn holders(&self) -> BoxStream<'static, Option<String>> {
        let events = watcher(self.lock.api.clone(), by_name(LEASE_NAME)).default_backoff();
        let holder = |event| match event {
            Ok(watcher::Event::Apply(lease)) => Some(record(lease).holder),
            Ok(watcher::Event::Delete(_)) => Some(None),
            _ => None,
        };
        events.filter_map(move |event| ready(holder(event))).boxed()
    }
}
