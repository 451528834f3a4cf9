//! The pods that have no node yet, and how long pods have waited.

use super::{Seconds, setup::Setup};
use crate::{inputs::demand::DemandTracker, inputs::demand::is_stuck, model::*};
use jiff::Timestamp;
use std::sync::Arc;

pub struct Waiting {
    pub uid: PodUid,
    pub spec: Arc<PodSpec>,
    since: Seconds,
    is_first: bool,
    /// The scheduler has found no node for it.
    pub is_unschedulable: bool,
    /// Every group that could run it has been at its maximum size, so no ranking could have shortened its wait.
    pub had_no_group: bool,
}

#[derive(Default)]
pub struct Queue {
    pub waiting: Vec<Waiting>,
    /// The unschedulable pods as the helper's watch would count them.
    pub tracker: DemandTracker,
    pub waits: Vec<Seconds>,
    /// Pods whose time was up before they had a node.
    pub never_placed: usize,
    /// Of those, the ones that were waiting for long when the run ended.
    pub stuck: usize,
    pub without_a_group: usize,
    /// Of any pod so far. A pod that has no higher one can preempt nothing.
    pub lowest_priority: i32,
}

impl Queue {
    pub fn new(setup: &Setup) -> Self {
        let (mut tracker, stored) = (DemandTracker::default(), &setup.snapshot.demand);
        // What waited before says nothing of made-up pods.
        let remembered = if setup.cluster.is_some() { stored.remembered.clone() } else { Vec::new() };
        tracker.resume(&Demand { waiting: Vec::new(), remembered, ..(**stored).clone() }, setup.time(0));
        Self { tracker, lowest_priority: i32::MAX, ..Self::default() }
    }

    pub fn see_priority(&mut self, priority: i32) {
        self.lowest_priority = self.lowest_priority.min(priority);
    }

    pub fn see_daemon(&mut self, pod: &Pod, seen: Timestamp) {
        if let Some(controller) = &pod.spec.controller {
            self.tracker.see_daemon(Daemon { id: controller.id, shape: pod.spec.shape.clone(), seen });
        }
    }

    pub fn push(&mut self, uid: PodUid, spec: Arc<PodSpec>, is_first: bool, since: Seconds) {
        self.waiting.push(Waiting {
            uid,
            spec,
            since,
            is_first,
            is_unschedulable: false,
            had_no_group: false,
        });
    }

    pub fn put_back(&mut self, pod: Waiting, setup: &Setup) {
        if !pod.is_unschedulable && pod.spec.priority >= EXPENDABLE_BELOW {
            self.tracker.arrive(pod.spec.shape.clone(), setup.time(pod.since));
        }
        self.waiting.push(Waiting { is_unschedulable: true, ..pod });
    }

    pub fn end_wait(&mut self, pod: &Waiting, setup: &Setup, now: Seconds) {
        if pod.is_unschedulable && pod.spec.priority >= EXPENDABLE_BELOW {
            self.tracker.leave(&pod.spec.shape, setup.time(pod.since), setup.time(now));
        }
        // A replacement that finds a node at once has not waited for capacity. A pod with a negative priority is meant to wait.
        if pod.had_no_group {
            self.without_a_group += usize::from(!pod.spec.is_placeholder);
        } else if pod.spec.priority >= 0 && (pod.is_first || pod.is_unschedulable) {
            self.waits.push(now - pod.since);
        }
    }

    pub fn give_up(&mut self, uid: &PodUid, setup: &Setup, now: Seconds) {
        if let Some(index) = self.waiting.iter().position(|pod| pod.uid == *uid) {
            let pod = self.waiting.remove(index);
            self.never_placed += usize::from(pod.is_unschedulable && pod.spec.priority >= 0);
            self.end_wait(&pod, setup, now);
        }
    }

    /// Ends the run.
    pub fn give_up_all(&mut self, setup: &Setup, now: Seconds) {
        for pod in std::mem::take(&mut self.waiting) {
            self.never_placed += usize::from(pod.spec.priority >= 0);
            self.stuck +=
                usize::from(pod.spec.priority >= 0 && is_stuck(setup.time(pod.since), setup.time(now)));
            self.end_wait(&pod, setup, now);
        }
    }
}
