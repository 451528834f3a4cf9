//! How long pods have waited for a node.

use super::demand::cohort;
use jiff::Timestamp;
use std::collections::BTreeMap;

/// A new node usually takes its pods sooner than this.
const LONG_SECONDS: u32 = 90;
const COHORTS_KEPT: usize = 200;

/// By when the pods began to wait: how many waited long, and the longest wait in seconds.
pub type LongWaits = BTreeMap<Timestamp, (u32, u32)>;

/// Of the waits that have ended since the process started.
#[derive(Clone, Debug, Default)]
pub struct Waits {
    pub pods: u64,
    pub seconds: f64,
    pub long: LongWaits,
}

impl Waits {
    pub fn add(&mut self, since: Timestamp, now: Timestamp) {
        let seconds = now.duration_since(since).as_secs_f64().max(0.0);
        (self.pods, self.seconds) = (self.pods + 1, self.seconds + seconds);
        if seconds as u32 >= LONG_SECONDS {
            let (pods, longest) = self.long.entry(cohort(since)).or_default();
            (*pods, *longest) = (*pods + 1, (*longest).max(seconds as u32));
        }
        if self.long.len() > COHORTS_KEPT {
            self.long.pop_first();
        }
    }
}
