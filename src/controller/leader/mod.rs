//! Leader election. Only the monotonic clock is trusted: the pods' wall clocks need not agree.
//!
//! A replica contends only once it has a ranking. A leader that has not renewed within the deadline writes nothing.
//! The leader notes on the Lease which sources it cannot read, and a standby that stays healthier takes over.
//!
//! The compare-and-swap is written on kube's `Api<Lease>`, as client-go does it. kube-leader-election 0.44 takes a
//! Lease without its resource version, so two pods can both win, and it fails for ever on an empty Lease.

pub mod checkup;
mod role;
#[cfg(test)]
mod tests;

pub use role::Role;

use crate::cluster::{KubeError, LeaseRecord, LeaseStore, Sickness};
use checkup::Checkup;
use futures::StreamExt;
use std::{collections::VecDeque, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};

const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);
/// A standby takes the Lease from a leader that has been sicker for this long.
const SICKER_FOR: Duration = Duration::from_secs(10);
/// A standby goes by its worst over this time, the longest retry, so that a fault which both share moves nothing.
const CONVALESCENCE: Duration = Duration::from_secs(120);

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

/// A pod's host name is its own name, unless it uses the node's network.
pub fn pod_name() -> String {
    let given = std::env::var("POD_NAME").ok().filter(|name| !name.is_empty());
    given.unwrap_or_else(|| gethostname::gethostname().to_string_lossy().into_owned())
}

/// The pod's name and a random part, so that a restarted process is not taken for its former self.
pub fn identity() -> String {
    format!("{}_{:08x}", pod_name(), fastrand::u32(..))
}

pub struct Election<S> {
    pub lease: S,
    pub identity: String,
    pub timings: Timings,
    pub checkup: watch::Receiver<Checkup>,
}

/// The Lease as last read, and when its content last changed.
struct Observed {
    lease: LeaseRecord,
    changed_at: Instant,
}

/// What the election keeps between attempts.
#[derive(Default)]
struct Memory {
    observed: Option<Observed>,
    own_sickness: VecDeque<(Instant, Sickness)>,
    leader_sicker_since: Option<Instant>,
    /// After taking the Lease from a live leader, when that one's right to write has run out.
    may_write_at: Option<Instant>,
}

impl Memory {
    /// Whether the other pod that holds `lease` should give way to this one.
    fn is_healthier(&mut self, own: Sickness, lease: &LeaseRecord, is_standby: bool) -> bool {
        self.own_sickness.retain(|(at, _)| at.elapsed() < CONVALESCENCE);
        self.own_sickness.push_back((Instant::now(), own));
        let is_sicker = is_standby && self.own_sickness.iter().all(|(_, own)| *own < lease.sickness);
        self.leader_sicker_since = is_sicker.then(|| self.leader_sicker_since.unwrap_or_else(Instant::now));
        self.leader_sicker_since.is_some_and(|since| since.elapsed() >= SICKER_FOR)
    }
}

impl<S: LeaseStore> Election<S> {
    pub async fn run(&self, role: &watch::Sender<Role>) {
        // The watch only says when to look, so a stale or broken one costs at most a retry period.
        let mut changes =
            self.lease.holders().filter(|holder| std::future::ready(holder.as_ref() != Some(&self.identity)));
        let (mut memory, mut last_error) = (Memory::default(), None);
        loop {
            let started = Instant::now();
            let attempt = timeout(self.timings.renew_deadline / 2, self.attempt(&mut memory, started)).await;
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
            if let (Ok(Role::Standby { leader: Some(_) }), Some(observed)) = (&attempt, &memory.observed) {
                next = next.min(self.expiry(observed));
            }
            last_error = attempt.err();
            if let Ok(None) = timeout_at(next, changes.next()).await {
                return;
            }
        }
    }

    async fn attempt(&self, memory: &mut Memory, started: Instant) -> Result<Role, KubeError> {
        let lease = self.lease.fetch().await?;
        let is_unchanged = |old: &&Observed| {
            (&old.lease.holder, old.lease.renewed, old.lease.duration)
                == (&lease.holder, lease.renewed, lease.duration)
        };
        let changed_at =
            memory.observed.as_ref().filter(is_unchanged).map_or_else(Instant::now, |old| old.changed_at);
        let other = lease.holder.clone().filter(|holder| *holder != self.identity);
        let sickness = self.checkup.borrow().sickness();
        let is_healthier = memory.is_healthier(sickness, &lease, other.is_some());
        let seen = memory.observed.insert(Observed { lease, changed_at });
        if other.is_some() && Instant::now() < self.expiry(seen) {
            if !is_healthier {
                return Ok(Role::Standby { leader: other });
            }
            tracing::warn!(
                leader = other,
                "the leader cannot read sources that this pod can; taking the Lease"
            );
            // Set before the call, which may succeed without an answer.
            memory.may_write_at = Some(self.expiry(seen));
        }
        let is_held = self.lease.take(&seen.lease, sickness).await?;
        Ok(if is_held && memory.may_write_at <= Some(Instant::now()) {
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
