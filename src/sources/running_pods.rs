//! Watches every pod. It runs only where moves are on, and no ranking depends on it.

use super::{Board, watch};
use crate::{
    cluster::{Change, Watch, WatchedPod},
    model::{PodUid, Pods, Source},
};
use futures::future::BoxFuture;
use std::{collections::HashSet, sync::Arc};

pub fn task(board: &Board, pods: Watch<WatchedPod>) -> BoxFuture<'static, ()> {
    // A listing updates the pods in place, since a second copy would double their memory.
    let mut listed = HashSet::<PodUid>::new();
    watch::task(board, Source::RunningPods, pods, move |board, change| {
        let is_listing = matches!(change, Change::ListingBegan | Change::Expired | Change::Listed(_));
        board.edit_running_pods(is_listing, |pods: &mut Arc<Pods>| match change {
            Change::ListingBegan | Change::Expired => {
                listed.clear();
                false
            }
            Change::Listed(watched) => {
                listed.insert(watched.pod.uid.clone());
                apply(Arc::make_mut(pods), watched)
            }
            Change::ListingEnded => {
                let listed = std::mem::take(&mut listed);
                let gone = Vec::from_iter(
                    pods.iter().map(|pod| pod.uid.clone()).filter(|uid| !listed.contains(uid)),
                );
                gone.iter().for_each(|uid| _ = Arc::make_mut(pods).remove(uid));
                true
            }
            Change::Applied(watched) => apply(Arc::make_mut(pods), watched),
            Change::Deleted(watched) => Arc::make_mut(pods).end(&watched.pod),
        });
        (!is_listing).then_some(Ok(()))
    })
}

fn apply(pods: &mut Pods, WatchedPod { pod, has_finished }: WatchedPod) -> bool {
    if has_finished { pods.end(&pod) } else { pods.insert(pod) }
}
