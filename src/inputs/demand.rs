//! Keeps count of waiting pods as they come and go, and remembers those that went.

use super::{
    like_shapes::{self, Pods},
    waits::{Waits, cohort},
};
use crate::model::{Daemon, Demand, PodShape, RememberedPods, WaitingPods};
use jiff::{SignedDuration, Timestamp};
use std::{collections::BTreeMap, sync::Arc};

/// The autoscaler gives a new node 15 minutes. A pod that has waited longer is held up by something else.
pub const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(20);
const MEMORY_HALF_LIFE: SignedDuration = SignedDuration::from_hours(6);
/// A DaemonSet that put no pod on any node for this long, while others did, has been deleted.
const DAEMON_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

/// Bounds on what a snapshot holds, and so on the work of a scoring and the size of the annotation.
const WAITING_KEPT: usize = 48;
const REMEMBERED_KEPT: usize = 24;
const DAEMONS_KEPT: usize = 32;
/// More are tracked than kept, since shapes that have been merged cannot be told apart again.
const REMEMBERED_TRACKED: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct DemandTracker {
    waiting: BTreeMap<(Timestamp, Arc<PodShape>), u32>,
    remembered: BTreeMap<Arc<PodShape>, f64>,
    remembered_at: Option<Timestamp>,
    daemons: BTreeMap<u32, Daemon>,
    pub waits: Waits,
}

/// Rounded, so that the order in which pods left makes no difference, and those that have faded away go.
fn weighed(remembered: impl IntoIterator<Item = (Arc<PodShape>, f64)>) -> Vec<Pods> {
    let rounded = |(shape, weight): (_, f64)| Pods {
        shape,
        weight: (weight * 1e3).round() / 1e3,
        since: Timestamp::UNIX_EPOCH,
    };
    remembered.into_iter().map(rounded).filter(|pods| pods.weight > 0.0).collect()
}

pub fn is_stuck(since: Timestamp, now: Timestamp) -> bool {
    now.duration_since(since) >= STUCK_AFTER
}

impl DemandTracker {
    /// Returns the shape as the tracker holds it, so that replicas share one copy.
    pub fn arrive(&mut self, shape: Arc<PodShape>, since: Timestamp) -> Arc<PodShape> {
        let entry = self.waiting.entry((cohort(since), shape));
        let shared = entry.key().1.clone();
        *entry.or_default() += 1;
        shared
    }

    /// A pod is remembered only now, when it is known not to have been stuck.
    pub fn leave(&mut self, shape: &Arc<PodShape>, since: Timestamp, now: Timestamp) {
        self.forget(shape, since);
        if !is_stuck(cohort(since), now) {
            self.remember(shape.clone(), 1.0, cohort(since));
        }
    }

    pub fn forget(&mut self, shape: &Arc<PodShape>, since: Timestamp) {
        let key = (cohort(since), shape.clone());
        match self.waiting.get_mut(&key) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.waiting.remove(&key)),
        }
    }

    /// Weights are faded by when pods began to wait, not by a clock, so that two replicas reach the same ones.
    fn remember(&mut self, shape: Arc<PodShape>, count: f64, since: Timestamp) {
        // A placeholder asks for spot and for particular types, which says nothing about later pods.
        if shape.is_placeholder() {
            return;
        }
        let faded = |from: Timestamp, to: Timestamp| {
            0.5_f64.powf(to.duration_since(from).as_secs_f64() / MEMORY_HALF_LIFE.as_secs_f64())
        };
        let (before, after) = self.remembered_at.map_or((since, since), |at| (at, at.max(since)));
        if after > before {
            let fading = faded(before, after);
            self.remembered.values_mut().for_each(|weight| *weight *= fading);
        }
        self.remembered_at = Some(after);
        if self.remembered.len() >= REMEMBERED_TRACKED {
            for pods in
                like_shapes::merged(weighed(std::mem::take(&mut self.remembered)), REMEMBERED_TRACKED / 2)
            {
                *self.remembered.entry(pods.shape).or_default() += pods.weight;
            }
        }
        *self.remembered.entry(shape).or_default() += count * faded(since, after);
    }

    /// Says whether this changes what DaemonSets take.
    pub fn see_daemon(&mut self, daemon: Daemon) -> bool {
        let known = self.daemons.len();
        self.daemons.retain(|_, other| daemon.seen.duration_since(other.seen) < DAEMON_LIFETIME);
        let has_forgotten = self.daemons.len() < known;
        if self.daemons.len() >= DAEMONS_KEPT && !self.daemons.contains_key(&daemon.id) {
            return has_forgotten;
        }
        let shape = daemon.shape.clone();
        self.daemons.insert(daemon.id, daemon).is_none_or(|old| old.shape != shape) || has_forgotten
    }

    /// Takes over from an earlier process, once the pods that wait now have arrived.
    pub fn resume(&mut self, stored: &Demand, now: Timestamp) {
        for RememberedPods { shape, weight } in &stored.remembered {
            self.remember(shape.clone(), *weight, stored.remembered_at.unwrap_or(now));
        }
        for WaitingPods { shape, count, since } in
            stored.waiting.iter().filter(|pods| !is_stuck(pods.since, now))
        {
            let gone = count.saturating_sub(self.waiting.get(&(*since, shape.clone())).copied().unwrap_or(0));
            if gone > 0 {
                self.remember(shape.clone(), gone.into(), *since);
            }
        }
        for daemon in stored.daemons.iter().take(DAEMONS_KEPT) {
            self.daemons.entry(daemon.id).or_insert_with(|| daemon.clone());
        }
    }

    pub fn demand(&self, now: Timestamp) -> Demand {
        let waiting = self.waiting.iter().rev().take_while(|((since, _), _)| !is_stuck(*since, now));
        let waiting = waiting.map(|((since, shape), count)| Pods {
            shape: shape.clone(),
            weight: f64::from(*count),
            since: *since,
        });
        let mut waiting: Vec<WaitingPods> =
            like_shapes::merged(waiting.collect(), WAITING_KEPT).into_iter().map(Into::into).collect();
        waiting.sort_by_key(|pods| std::cmp::Reverse((pods.since, pods.count)));

        let remembered = like_shapes::merged(weighed(self.remembered.clone()), REMEMBERED_KEPT).into_iter();
        let mut remembered: Vec<_> =
            remembered.map(|Pods { shape, weight, .. }| RememberedPods { shape, weight }).collect();
        remembered.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        Demand {
            waiting,
            remembered,
            remembered_at: self.remembered_at,
            daemons: self.daemons.values().cloned().collect(),
            expects_no_more: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minute: i64) -> Timestamp {
        Timestamp::from_second(minute * 60).unwrap()
    }

    fn shape(millicpu: u64) -> Arc<PodShape> {
        Arc::new(PodShape::plain(millicpu, 1024))
    }

    fn remembered(tracker: &DemandTracker) -> Vec<(u64, f64)> {
        tracker
            .demand(at(0))
            .remembered
            .iter()
            .map(|pods| (pods.shape.requests.millicpu, pods.weight))
            .collect()
    }

    #[test]
    fn pods_that_left_fade_by_half_in_six_hours_and_stuck_ones_are_never_remembered() {
        let mut tracker = DemandTracker::default();
        for (millicpu, since, left) in [(1, 0, 1), (1, 0, 1), (1, 0, 1), (9, 300, 320), (2, 360, 361)] {
            tracker.arrive(shape(millicpu), at(since));
            assert_eq!(tracker.demand(at(left)).waiting.len(), usize::from(millicpu != 9));
            tracker.leave(&shape(millicpu), at(since), at(left));
        }
        assert_eq!((remembered(&tracker), tracker.waiting.len()), (vec![(1, 1.5), (2, 1.0)], 0));
    }

    #[test]
    fn placeholders_count_while_they_wait_and_are_not_remembered() {
        let toleration = crate::model::Toleration {
            key: Some(crate::model::PLACEHOLDER_KEY.into()),
            ..Default::default()
        };
        let (mut tracker, placeholder) = (
            DemandTracker::default(),
            Arc::new(PodShape { tolerations: vec![toleration], ..PodShape::plain(1, 1) }),
        );
        tracker.arrive(placeholder.clone(), at(0));
        let stored = tracker.demand(at(0));
        tracker.leave(&placeholder, at(0), at(1));
        tracker.resume(&stored, at(1));
        assert_eq!((stored.waiting.len(), remembered(&tracker)), (1, vec![]));
    }

    #[test]
    fn a_new_process_remembers_the_pods_that_left_meanwhile_and_counts_none_twice() {
        let (mut old, mut new) = (DemandTracker::default(), DemandTracker::default());
        (0..5).for_each(|_| drop(old.arrive(shape(1), at(0))));
        old.leave(&shape(1), at(0), at(1));
        let stored = old.demand(at(1));
        old.leave(&shape(1), at(0), at(2));
        (0..3).for_each(|_| drop(new.arrive(shape(1), at(0))));
        new.resume(&stored, at(3));
        assert_eq!((new.demand(at(3)), remembered(&new)), (old.demand(at(3)), vec![(1, 2.0)]));
    }

    #[test]
    fn any_number_of_shapes_gives_a_bounded_demand_that_counts_every_pod() {
        let mut tracker = DemandTracker::default();
        for millicpu in [7; 10].into_iter().chain(100..3000) {
            tracker.arrive(shape(millicpu), at(0));
            tracker.arrive(shape(millicpu), at(0));
            tracker.leave(&shape(millicpu), at(0), at(1));
        }
        let demand = tracker.demand(at(1));
        assert!(
            demand.waiting.len() <= 48 && demand.remembered.len() <= 24 && tracker.remembered.len() <= 256
        );
        assert_eq!(demand.waiting.iter().map(|pods| pods.count).sum::<u32>(), 2910);
        assert_eq!(demand.remembered.iter().map(|pods| pods.weight).sum::<f64>(), 2910.0);
    }

    #[test]
    fn a_daemon_set_counts_once_and_is_forgotten_a_day_after_its_last_pod() {
        let mut tracker = DemandTracker::default();
        let mut see = |id, millicpu, minute| {
            tracker.see_daemon(Daemon { id, shape: shape(millicpu), seen: at(minute) })
        };
        assert_eq!(
            [see(1, 50, 0), see(1, 50, 1), see(2, 50, 2), see(2, 70, 3), see(2, 70, 1441)],
            [true, false, true, true, true]
        );
        assert_eq!(tracker.daemons.keys().collect::<Vec<_>>(), [&2]);
    }
}
