//! How long pods have waited for a node.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use std::collections::{BTreeMap, BTreeSet};

/// A new node usually takes its pods sooner than this.
const LONG_SECONDS: u32 = 90;
/// Pods that began to wait within this many seconds are counted together.
const COHORT_SECONDS: i64 = 5;
/// That is 25 minutes of them, which is longer than any pod counts as waiting.
const COHORTS_KEPT: usize = 300;
const WORKLOADS_KEPT: usize = 10;

pub(super) fn cohort(since: Timestamp) -> Timestamp {
    Timestamp::from_second(since.as_second() - since.as_second().rem_euclid(COHORT_SECONDS)).unwrap_or(since)
}

/// Of the pods that began to wait at one time, those whose wait is over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub pods: u32,
    pub longest_seconds: u32,
    /// Each as `namespace/name`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub workloads: BTreeSet<SmolStr>,
}

impl Wait {
    pub fn is_long(&self) -> bool {
        self.longest_seconds >= LONG_SECONDS
    }

    /// Takes in another count of the same pods, such as another replica's. Says whether that changed anything.
    pub fn raise_to(&mut self, other: &Self) -> bool {
        let before = (self.pods, self.longest_seconds, self.workloads.len());
        self.pods = self.pods.max(other.pods);
        self.longest_seconds = self.longest_seconds.max(other.longest_seconds);
        for workload in &other.workloads {
            if self.workloads.len() < WORKLOADS_KEPT {
                self.workloads.insert(workload.clone());
            }
        }
        before != (self.pods, self.longest_seconds, self.workloads.len())
    }
}

/// Of the waits that have ended since the process started.
#[derive(Clone, Debug, Default)]
pub struct Waits {
    pub pods: u64,
    pub seconds: f64,
    /// The latest ones, by when they began.
    pub cohorts: BTreeMap<Timestamp, Wait>,
}

impl Waits {
    pub fn add(&mut self, workload: Option<SmolStr>, since: Timestamp, now: Timestamp) {
        let seconds = now.duration_since(since).as_secs_f64().max(0.0);
        (self.pods, self.seconds) = (self.pods + 1, self.seconds + seconds);
        let wait = self.cohorts.entry(cohort(since)).or_default();
        let (pods, longest_seconds) = (wait.pods + 1, seconds as u32);
        wait.raise_to(&Wait { pods, longest_seconds, workloads: workload.into_iter().collect() });
        if self.cohorts.len() > COHORTS_KEPT {
            let oldest_short = self.cohorts.iter().min_by_key(|(since, wait)| (wait.is_long(), **since));
            let since = oldest_short.map(|(since, _)| *since).unwrap_or_default();
            self.cohorts.remove(&since);
        }
    }
}
