//! Tells a person's edit, which is repaired at once, from a tool that keeps reverting the ConfigMap.

use std::time::Duration;
use tokio::time::Instant;

const REPAIRED_AT_ONCE: u32 = 5;
/// An edit this long after our last write is not counted as one more in a row.
const UNRELATED_AFTER: Duration = Duration::from_secs(60);
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Reverts {
    pub total: u64,
    in_a_row: u32,
    written_at: Option<Instant>,
    repair_at: Option<Instant>,
}

impl Reverts {
    pub fn written(&mut self, now: Instant) {
        (self.written_at, self.repair_at) = (Some(now), None);
    }

    /// When to repair the edit that is in the ConfigMap now. Asking again does not count it again.
    pub fn repair_at(&mut self, now: Instant) -> Instant {
        *self.repair_at.get_or_insert_with(|| {
            self.total += 1;
            self.in_a_row = if self.written_at.is_some_and(|at| now - at < UNRELATED_AFTER) {
                self.in_a_row + 1
            } else {
                1
            };
            let doublings = self.in_a_row.checked_sub(REPAIRED_AT_ONCE + 1);
            now + doublings
                .map_or(Duration::ZERO, |doublings| (FIRST_WAIT * (1 << doublings.min(10))).min(LONGEST_WAIT))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_back_off_in_a_fight_and_are_prompt_again_after_it() {
        let (mut reverts, mut now) = (Reverts::default(), Instant::now());
        let mut wait_after = |seconds| {
            reverts.written(now);
            let edited = now + Duration::from_secs(seconds);
            now = reverts.repair_at(edited);
            assert_eq!(reverts.repair_at(now), now);
            (now - edited).as_secs()
        };
        assert_eq!([2; 13].map(&mut wait_after), [0, 0, 0, 0, 0, 5, 10, 20, 40, 80, 160, 300, 300]);
        assert_eq!(wait_after(60), 0);
    }
}
