//! The election on a paused clock, with the Lease in memory. The real Lease is in `tests/it/failover.rs`.

use super::*;
use crate::cluster::{Access, Permission};
use futures::stream::{self, BoxStream};
use std::sync::Arc;
use tokio::{task::JoinHandle, time::sleep};

const SECOND: Duration = Duration::from_secs(1);
const TIMINGS: Timings = Timings {
    lease_duration: Duration::from_secs(15),
    renew_deadline: Duration::from_secs(10),
    retry_period: Duration::from_secs(2),
};

type Stored = Arc<watch::Sender<LeaseRecord>>;

struct MemoryLease {
    stored: Stored,
    identity: String,
    is_reachable: watch::Sender<bool>,
    permission: Permission,
}

impl MemoryLease {
    fn swap(&self, seen: &LeaseRecord, holder: Option<String>, sickness: Sickness) -> bool {
        self.stored.send_if_modified(|lease| {
            let is_as_seen = lease == seen;
            if is_as_seen {
                let renewed = Some(lease.renewed.unwrap_or_default() + SECOND);
                *lease = LeaseRecord {
                    holder,
                    sickness,
                    renewed,
                    duration: Some(TIMINGS.lease_duration),
                    ..Default::default()
                };
            }
            is_as_seen
        })
    }
}

impl LeaseStore for MemoryLease {
    fn permission(&self) -> &Permission {
        &self.permission
    }

    async fn fetch(&self) -> Result<LeaseRecord, KubeError> {
        self.is_reachable.subscribe().wait_for(|is_reachable| *is_reachable).await.unwrap();
        let lease = self.stored.borrow().clone();
        // Gives a rival the time to read the same state.
        sleep(SECOND / 100).await;
        Ok(lease)
    }

    async fn take(&self, seen: &LeaseRecord, sickness: Sickness) -> Result<bool, KubeError> {
        Ok(self.swap(seen, Some(self.identity.clone()), sickness))
    }

    async fn release(&self) -> Result<bool, KubeError> {
        let seen = self.fetch().await?;
        Ok(seen.holder.as_ref() == Some(&self.identity) && self.swap(&seen, None, Sickness(0)))
    }

    fn holders(&self) -> BoxStream<'static, Option<String>> {
        let next = async |mut changes: watch::Receiver<LeaseRecord>| {
            changes.changed().await.ok()?;
            let holder = changes.borrow().holder.clone();
            Some((holder, changes))
        };
        stream::unfold(self.stored.subscribe(), next).boxed()
    }
}

/// A checkup that is never overdue.
fn checked(sickness: u32) -> Checkup {
    Checkup { sickness: Sickness(sickness), at: Instant::now() + SECOND * 86_400 }
}

struct Pod {
    election: Arc<Election<MemoryLease>>,
    role: watch::Sender<Role>,
    task: JoinHandle<()>,
    checkup: watch::Sender<Checkup>,
}

impl Pod {
    fn start(stored: &Stored, identity: &str) -> Self {
        let lease = MemoryLease {
            stored: stored.clone(),
            identity: identity.to_owned(),
            is_reachable: watch::Sender::new(true),
            permission: Access::HoldLease.permission("test", None),
        };
        let checkup = watch::Sender::new(checked(0));
        let election = Arc::new(Election {
            lease,
            checkup: checkup.subscribe(),
            identity: identity.to_owned(),
            timings: TIMINGS,
        });
        let role = watch::Sender::new(Role::Standby { leader: None });
        let (running, announced) = (election.clone(), role.clone());
        Self { election, role, checkup, task: tokio::spawn(async move { running.run(&announced).await }) }
    }

    fn leads(&self) -> bool {
        self.role.borrow().may_write()
    }
}

/// A leader that has just renewed, and its standby.
async fn pair() -> (Pod, Pod) {
    let stored = Stored::default();
    let leader = Pod::start(&stored, "one");
    sleep(SECOND).await;
    let standby = Pod::start(&stored, "two");
    sleep(SECOND * 59 + SECOND / 10).await;
    assert!(leader.leads() && !standby.leads());
    (leader, standby)
}

#[tokio::test(start_paused = true)]
async fn of_pods_that_start_together_one_leads_and_goes_on_leading() {
    let stored = Stored::default();
    let pods = ["a", "b", "c"].map(|name| Pod::start(&stored, name));
    sleep(SECOND).await;
    let first = pods.each_ref().map(Pod::leads);
    assert_eq!(first.iter().filter(|leads| **leads).count(), 1);
    for _ in 0..600 {
        sleep(SECOND).await;
        assert_eq!(pods.each_ref().map(Pod::leads), first);
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_stops_at_its_deadline_before_the_standby_starts() {
    let (leader, standby) = pair().await;
    leader.election.lease.is_reachable.send_replace(false);
    for second in 1..30 {
        sleep(SECOND).await;
        assert_eq!((leader.leads(), standby.leads()), (second < 10, second >= 15), "after {second} s");
    }
    leader.election.lease.is_reachable.send_replace(true);
    sleep(SECOND * 60).await;
    assert_eq!(*leader.role.borrow(), Role::Standby { leader: Some("two".to_owned()) });
}

#[tokio::test(start_paused = true)]
async fn a_released_lease_is_taken_without_waiting_for_a_retry() {
    let (leader, standby) = pair().await;
    leader.task.abort();
    leader.election.release().await;
    sleep(SECOND / 10).await;
    assert!(standby.leads());
}

#[tokio::test(start_paused = true)]
async fn a_new_pod_waits_the_holders_own_duration_whatever_time_the_holder_wrote() {
    for renewed in [jiff::Timestamp::UNIX_EPOCH, "2999-01-01T00:00:00Z".parse().unwrap()] {
        let lease = LeaseRecord {
            holder: Some("other".to_owned()),
            duration: Some(SECOND * 100),
            renewed: Some(renewed),
            ..Default::default()
        };
        let pod = Pod::start(&Arc::new(watch::Sender::new(lease)), "one");
        sleep(SECOND * 99).await;
        assert!(!pod.leads());
        sleep(SECOND * 2).await;
        assert!(pod.leads());
    }
}

#[tokio::test(start_paused = true)]
async fn a_sick_or_stuck_leader_gives_way_and_the_two_never_lead_at_once() {
    for is_stuck in [false, true] {
        let (leader, standby) = pair().await;
        leader.checkup.send_replace(if is_stuck { Checkup::healthy() } else { checked(20) });
        for _ in 0..if is_stuck { 550 } else { 320 } {
            sleep(SECOND / 10).await;
            assert!(!(leader.leads() && standby.leads()));
        }
        assert!(standby.leads());
        leader.checkup.send_replace(checked(0));
        sleep(SECOND * 600).await;
        assert!(standby.leads());
    }
}

#[tokio::test(start_paused = true)]
async fn a_fault_that_both_share_or_a_short_one_moves_nothing() {
    let (leader, standby) = pair().await;
    for (of_leader, of_standby, seconds) in [(20, 0, 6), (0, 0, 60), (20, 20, 600), (20, 0, 100), (0, 0, 60)]
    {
        leader.checkup.send_replace(checked(of_leader));
        standby.checkup.send_replace(checked(of_standby));
        for _ in 0..seconds {
            sleep(SECOND).await;
            assert!(leader.leads(), "{of_leader} against {of_standby}");
        }
    }
}
