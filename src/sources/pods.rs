//! Watches the pods that have no node, and keeps count of the demand.

use super::{Board, Inputs, watch};
use crate::{
    cluster::{Unplaced, UnplacedPod, Watch, WatchUpdate},
    inputs::demand::{DemandTracker, is_stuck},
    model::{Daemon, PodShape, Source},
};
use futures::future::BoxFuture;
use jiff::Timestamp;
use smol_str::SmolStr;
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

/// The pods that the tracker counts as waiting, by uid.
#[derive(Default)]
struct Counted(HashMap<SmolStr, WaitingPod>);

struct WaitingPod {
    shape: Arc<PodShape>,
    since: Timestamp,
    workload: Option<SmolStr>,
}

impl Counted {
    /// Says whether the demand changed.
    fn update(&mut self, tracker: &mut DemandTracker, UnplacedPod { uid, state, .. }: UnplacedPod) -> bool {
        let now = Timestamp::now();
        match state {
            Unplaced::Daemon { id, shape, created } => {
                tracker.see_daemon(Daemon { id, shape: shape.into(), seen: created })
            }
            // The scheduler updates a waiting pod's message at each try.
            Unplaced::Waiting { since, .. } if self.0.get(&uid).is_some_and(|known| known.since == since) => {
                false
            }
            Unplaced::Waiting { shape, since, workload } if !is_stuck(since, now) => {
                self.remove(tracker, &uid);
                self.0
                    .insert(uid, WaitingPod { shape: tracker.arrive(shape.into(), since), since, workload });
                true
            }
            Unplaced::Waiting { .. } => {
                self.0.remove(&uid).map(|pod| tracker.forget(&pod.shape, pod.since)).is_some()
            }
            Unplaced::Other => self.remove(tracker, &uid),
        }
    }

    fn remove(&mut self, tracker: &mut DemandTracker, uid: &SmolStr) -> bool {
        let Some(WaitingPod { shape, since, workload }) = self.0.remove(uid) else { return false };
        let now = Timestamp::now();
        tracker.leave(&shape, since, now);
        if !shape.is_placeholder() {
            tracker.waits.add(workload, since, now);
        }
        true
    }

    fn end_listing(&mut self, inputs: &mut Inputs, listed: &HashSet<SmolStr>) -> bool {
        let gone: Vec<_> = self.0.keys().filter(|uid| !listed.contains(*uid)).cloned().collect();
        gone.iter().for_each(|uid| _ = self.remove(&mut inputs.tracker, uid));
        if let Some(record) = inputs.record.as_ref().filter(|_| !inputs.has_loaded(Source::Pods)) {
            inputs.tracker.resume(&record.demand, Timestamp::now());
        }
        !gone.is_empty()
    }
}

pub fn task(board: &Board, pods: Watch<UnplacedPod>) -> BoxFuture<'static, ()> {
    let (mut counted, mut listed) = (Counted::default(), HashSet::new());
    watch::task(board, Source::Pods, pods, move |board, change| {
        let is_listing =
            matches!(change, WatchUpdate::ListingBegan | WatchUpdate::Expired | WatchUpdate::Listed(_));
        board.update(Source::Pods, |inputs| match change {
            WatchUpdate::ListingBegan | WatchUpdate::Expired => {
                listed.clear();
                false
            }
            WatchUpdate::Listed(pod) => {
                listed.insert(pod.uid.clone());
                counted.update(&mut inputs.tracker, pod)
            }
            WatchUpdate::ListingEnded => counted.end_listing(inputs, &std::mem::take(&mut listed)),
            WatchUpdate::Applied(pod) => counted.update(&mut inputs.tracker, pod),
            // A pod that is given a node leaves the selection, and so also comes as deleted.
            WatchUpdate::Deleted(pod) => counted.remove(&mut inputs.tracker, &pod.uid),
        });
        (!is_listing).then_some(Ok(()))
    })
}
