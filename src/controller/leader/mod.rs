//! Leader election. Only the monotonic clock is trusted: the pods' wall clocks need not agree.

use crate::{
    cluster::{
        Cluster, KubeError,
        lease::{LeaseLock, holder},
    },
    sources::by_name,
};
use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::runtime::{WatchStreamExt, watcher};
use std::{pin::pin, sync::Arc, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};

pub const LEASE_NAME: &str = "cluster-autoscaler-priority-helper-leader-lease";
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub struct Timings {
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

impl Timings {
    pub fn check(self) -> Result<Self, &'static str> {
        if self.renew_deadline >= self.lease_duration {
            Err(
                "--leader-elect-renew-deadline must be below --leader-elect-lease-duration, or two pods could lead at once",
            )
        } else if self.retry_period >= self.renew_deadline {
            Err(
                "--leader-elect-retry-period must be below --leader-elect-renew-deadline, or a leader could never renew in time",
            )
        } else {
            Ok(self)
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// Writes without a Lease.
    Unelected,
    DryRun,
    Leader {
        until: Instant,
    },
    Standby {
        leader: Option<String>,
    },
}

impl Role {
    /// Checked against the clock at each use, so that a process which was frozen finds out at once.
    pub fn may_write(&self) -> bool {
        match self {
            Self::Unelected => true,
            Self::Leader { until } => Instant::now() < *until,
            Self::DryRun | Self::Standby { .. } => false,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Unelected => "unelected",
            Self::DryRun => "dry-run",
            Self::Leader { .. } if self.may_write() => "leader",
            Self::Leader { .. } | Self::Standby { .. } => "standby",
        }
    }
}

/// The pod's name and a random part, so that a restarted process is not taken for its former self.
pub fn identity() -> String {
    let pod = std::env::var("POD_NAME").ok().filter(|name| !name.is_empty());
    format!(
        "{}_{:08x}",
        pod.unwrap_or_else(|| gethostname::gethostname().to_string_lossy().into_owned()),
        fastrand::u32(..)
    )
}

#[derive(Clone)]
pub struct Election {
    lock: Arc<LeaseLock>,
    timings: Timings,
    right: String,
}

/// The Lease as last read, and when its content last changed.
struct Observed {
    lease: Lease,
    changed_at: Instant,
}

impl Election {
    pub fn new(cluster: &Cluster, identity: &str, timings: Timings) -> Self {
        let duration_seconds = timings.lease_duration.as_secs_f64().ceil() as i32;
        let lock = LeaseLock {
            api: cluster.namespaced(),
            name: LEASE_NAME.to_owned(),
            identity: identity.to_owned(),
            duration_seconds,
        };
        let right =
            format!("get, list, watch, create and patch leases named {LEASE_NAME} in {}", cluster.namespace);
        Self { lock: Arc::new(lock), timings, right }
    }

    pub async fn run(self, role: &watch::Sender<Role>) {
        // The watch only says when to look, so a stale or broken one costs at most a retry period.
        let changes = watcher(self.lock.api.clone(), by_name(LEASE_NAME)).default_backoff().filter(|event| {
            std::future::ready(match event {
                Ok(watcher::Event::Apply(lease)) => holder(lease) != Some(&self.lock.identity),
                Ok(watcher::Event::Delete(_)) => true,
                _ => false,
            })
        });
        let mut changes = pin!(changes);
        let (mut observed, mut last_error) = (None, None);
        loop {
            let started = Instant::now();
            let attempt =
                timeout(self.timings.renew_deadline / 2, self.attempt(&mut observed, started)).await;
            let attempt = attempt.unwrap_or_else(|_| Err(KubeError::unanswered(&self.right)));
            let mut next = started + self.timings.retry_period;
            match &attempt {
                Ok(new) => announce(role, new.clone()),
                Err(error) => {
                    if last_error.as_ref() != Some(error) {
                        tracing::warn!("{error}; retrying");
                    }
                    if matches!(*role.borrow(), Role::Leader { until } if until <= Instant::now()) {
                        announce(role, Role::Standby { leader: None });
                    }
                }
            }
            if let (Ok(Role::Standby { leader: Some(_) }), Some(observed)) = (&attempt, &observed) {
                next = next.min(self.expiry(observed));
            }
            last_error = attempt.err();
            if let Ok(None) = timeout_at(next, changes.next()).await {
                return;
            }
        }
    }

    async fn attempt(&self, observed: &mut Option<Observed>, started: Instant) -> Result<Role, KubeError> {
        let explain = |error| KubeError::new(&self.right, &error);
        let lease = self.lock.fetch().await.map_err(explain)?;
        let changed_at = observed
            .as_ref()
            .filter(|old| old.lease.spec == lease.spec)
            .map_or_else(Instant::now, |old| old.changed_at);
        let seen = observed.insert(Observed { lease, changed_at });
        let other = holder(&seen.lease).filter(|holder| *holder != self.lock.identity);
        if other.is_some() && Instant::now() < self.expiry(seen) {
            return Ok(Role::Standby { leader: other.map(str::to_owned) });
        }
        Ok(match self.lock.take(&seen.lease).await.map_err(explain)? {
            Some(_) => Role::Leader { until: started + self.timings.renew_deadline },
            None => Role::Standby { leader: None },
        })
    }

    /// The holder's own duration since this process saw the Lease change; `renewTime` is never read.
    fn expiry(&self, observed: &Observed) -> Instant {
        let seconds =
            observed.lease.spec.as_ref().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
        observed.changed_at + seconds.map_or(self.timings.lease_duration, Duration::from_secs)
    }

    /// To be called once nothing can write any more.
    pub async fn release(&self) {
        match timeout(RELEASE_TIMEOUT, self.lock.release()).await {
            Ok(Ok(true)) => tracing::info!("released the Lease"),
            Ok(Ok(false)) => {}
            _ => tracing::warn!("could not release the Lease; a standby takes over when it expires"),
        }
    }
}

fn announce(role: &watch::Sender<Role>, new: Role) {
    match (role.send_replace(new.clone()), &new) {
        (Role::Leader { .. }, Role::Leader { .. }) => {}
        (_, Role::Leader { .. }) => tracing::info!("took the Lease; this pod now leads"),
        (Role::Leader { .. }, _) => tracing::warn!("lost the Lease; standing by"),
        (old, Role::Standby { leader: Some(leader) }) if old != new => tracing::info!(leader, "standing by"),
        _ => {}
    }
}
