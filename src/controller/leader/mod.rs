//! Leader election. Only the monotonic clock is trusted: the pods' wall clocks need not agree.

mod role;
#[cfg(test)]
mod tests;

pub use role::Role;

use crate::cluster::{KubeError, LeaseRecord, LeaseStore};
use futures::StreamExt;
use std::time::Duration;
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};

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

/// The pod's name and a random part, so that a restarted process is not taken for its former self.
pub fn identity() -> String {
    let pod = std::env::var("POD_NAME").ok().filter(|name| !name.is_empty());
    format!(
        "{}_{:08x}",
        pod.unwrap_or_else(|| gethostname::gethostname().to_string_lossy().into_owned()),
        fastrand::u32(..)
    )
}

pub struct Election<S> {
    pub lease: S,
    pub identity: String,
    pub timings: Timings,
}

/// The Lease as last read, and when its content last changed.
struct Observed {
    lease: LeaseRecord,
    changed_at: Instant,
}

impl<S: LeaseStore> Election<S> {
    pub async fn run(&self, role: &watch::Sender<Role>) {
        // The watch only says when to look, so a stale or broken one costs at most a retry period.
        let mut changes =
            self.lease.holders().filter(|holder| std::future::ready(holder.as_ref() != Some(&self.identity)));
        let (mut observed, mut last_error) = (None, None);
        loop {
            let started = Instant::now();
            let attempt =
                timeout(self.timings.renew_deadline / 2, self.attempt(&mut observed, started)).await;
            let attempt = attempt.unwrap_or_else(|_| Err(KubeError::unanswered(self.lease.permission())));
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
        let lease = self.lease.fetch().await?;
        let is_unchanged = |old: &&Observed| {
            (&old.lease.holder, old.lease.renewed, old.lease.duration)
                == (&lease.holder, lease.renewed, lease.duration)
        };
        let changed_at =
            observed.as_ref().filter(is_unchanged).map_or_else(Instant::now, |old| old.changed_at);
        let seen = observed.insert(Observed { lease, changed_at });
        let other = seen.lease.holder.clone().filter(|holder| *holder != self.identity);
        Ok(if other.is_some() && Instant::now() < self.expiry(seen) {
            Role::Standby { leader: other }
        } else if self.lease.take(&seen.lease).await? {
            Role::Leader { until: started + self.timings.renew_deadline }
        } else {
            Role::Standby { leader: None }
        })
    }

    /// The holder's own duration, counted from when this process last saw the Lease change.
    fn expiry(&self, observed: &Observed) -> Instant {
        observed.changed_at + observed.lease.duration.unwrap_or(self.timings.lease_duration)
    }

    /// To be called once nothing can write any more.
    pub async fn release(&self) {
        match timeout(RELEASE_TIMEOUT, self.lease.release()).await {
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
