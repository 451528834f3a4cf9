//! What earlier moves forbid. It is read from the journal, so a new leader backs off as the old one would.

use super::{Hops, Step, drain::Blocker, machine::owner_key};
use crate::{
    journal::{Entry, Event},
    model::{NodeName, PodOrigin, Residents, shifted},
};
use jiff::{SignedDuration, Timestamp};
use std::collections::BTreeMap;

/// The scheduler may put an evicted pod on another on-demand node, so one more move is allowed.
const MOST_HOPS: u8 = 2;
/// These are multiples of the timeout.
const NODE_REST: i32 = 6;
const HOP_MEMORY: i32 = 6;
const MEMORY: i32 = 300;
const MOST_DOUBLINGS: u32 = 4;
const ONE_SECOND: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub struct Lessons {
    /// After a move was undone, no other starts before this.
    pub paused_until: Option<Timestamp>,
    resting: BTreeMap<NodeName, (u32, Timestamp)>,
    /// Of recent moves: whose pods they evicted, from when, and until when replacements could appear.
    evictions: Vec<(Hops, Option<Timestamp>, Timestamp)>,
}

/// How often the pod's forebears were moved, if it replaces a pod of a move.
pub(super) fn replaces(pod: PodOrigin, hops: &Hops, evicting_from: Option<Timestamp>) -> Option<u8> {
    hops.get(&owner_key(pod)?)
        .copied()
        .filter(|_| evicting_from.is_some_and(|from| shifted(pod.created, ONE_SECOND) >= from))
}

impl Lessons {
    pub fn of(entries: &[Entry], timeout: SignedDuration, now: Timestamp) -> Self {
        let (mut lessons, mut in_a_row) = (Self::default(), 0_u32);
        let after = |time, times: i32, doublings: u32| {
            shifted(time, timeout.saturating_mul(times << doublings.min(MOST_DOUBLINGS)))
        };
        for Entry { time, event, .. } in entries.iter().filter(|entry| after(entry.time, MEMORY, 0) > now) {
            let Event::Return(told) = event else { continue };
            let step = told.step.parse().ok();
            if told.backs_off {
                let (undone, until) = lessons.resting.entry(told.node.clone()).or_insert((0, *time));
                (*until, *undone) = (after(*time, NODE_REST, *undone), *undone + 1);
                // No move starts in a pause, so those undone during one ran side by side: one failure.
                in_a_row += u32::from(lessons.paused_until.is_none_or(|until| until <= *time));
                let pause = after(*time, 1, in_a_row.saturating_sub(1));
                lessons.paused_until = lessons.paused_until.max(Some(pause));
            } else if step == Some(Step::Finished) {
                in_a_row = 0;
            }
            let has_just_evicted =
                step == Some(Step::Emptied) || (step == Some(Step::Undone) && told.evicting_from.is_some());
            if has_just_evicted && after(*time, HOP_MEMORY, 0) > now {
                lessons.evictions.push((told.hops.clone(), told.evicting_from, shifted(*time, timeout / 5)));
            }
        }
        lessons.paused_until.take_if(|until| *until <= now);
        lessons.resting.retain(|_, (_, until)| *until > now);
        lessons
    }

    pub(super) fn hops(&self, pod: PodOrigin) -> u8 {
        self.evictions
            .iter()
            .filter(|(.., until)| pod.created <= *until)
            .filter_map(|(hops, from, _)| replaces(pod, hops, *from))
            .max()
            .unwrap_or(0)
    }

    pub fn forbids(&self, node: &str, residents: Option<&Residents>) -> Option<Blocker> {
        self.rests(node).or_else(|| self.circles(residents?))
    }

    pub fn rests(&self, node: &str) -> Option<Blocker> {
        self.resting.get(node).map(|(_, until)| Blocker::BackingOff(*until))
    }

    pub fn circles(&self, residents: &Residents) -> Option<Blocker> {
        residents
            .pods
            .iter()
            .find(|pod| self.hops(pod.origin) >= MOST_HOPS)
            .map(|pod| Blocker::MovedTwice(pod.name.clone()))
    }
}
