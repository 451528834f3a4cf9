//! How many instances a group had in each hour of the last weeks.

use super::shifted;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Whole weeks, so that each weekday counts alike. AWS keeps scaling activities for six.
pub const PAST_SIZES_REACH: SignedDuration = SignedDuration::from_hours(28 * 24);

/// Newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PastSizes(Vec<Run>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Run {
    hours: u32,
    size: u32,
}

impl PastSizes {
    /// Goes back from `now` to `since`. Each change is a launch, as 1, or a termination, as -1.
    pub fn of(size_now: u32, mut changes: Vec<(Timestamp, i32)>, since: Timestamp, now: Timestamp) -> Self {
        changes.sort();
        let (mut runs, mut size, mut time) = (Vec::<Run>::new(), i64::from(size_now), now);
        while time > since {
            while let Some((_, change)) = changes.pop_if(|(at, _)| *at > time) {
                size -= i64::from(change);
            }
            let then = size.try_into().unwrap_or(0);
            match runs.last_mut().filter(|last| last.size == then) {
                Some(last) => last.hours += 1,
                None => runs.push(Run { hours: 1, size: then }),
            }
            time = shifted(time, -SignedDuration::from_hours(1));
        }
        Self(runs)
    }

    /// Newest first.
    pub fn each_hour(&self) -> impl Iterator<Item = u32> {
        let all = self.0.iter().flat_map(|run| std::iter::repeat_n(run.size, run.hours as usize));
        all.take(PAST_SIZES_REACH.as_hours() as usize)
    }

    pub fn hours(&self) -> usize {
        self.each_hour().count()
    }

    pub fn mean(&self) -> Option<f64> {
        super::numbers::ratio(self.each_hour().map(f64::from).sum(), self.hours() as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_counted_back_from_the_present_one() {
        let ago = |minutes: i64| Timestamp::UNIX_EPOCH - SignedDuration::from_mins(minutes);
        let changes = vec![(ago(30), 1), (ago(150), -1), (ago(40), 1), (ago(250), 1), (ago(260), 1)];
        let past = PastSizes::of(2, changes, ago(360), ago(0));
        assert_eq!(Vec::from_iter(past.each_hour()), [2, 0, 0, 1, 1, 0]);
    }
}
