//! Watches every pod. It runs only where moves are on, and no ranking depends on it.

use super::{Board, FetchError, watch};
use crate::{
    cluster::{Watch, WatchUpdate, WatchedPod},
    model::{Label, Pod, PodSpec, PodUid, Pods, Requirement, Source},
};
use futures::future::BoxFuture;
use std::{collections::HashSet, sync::Arc};

/// Adding up the pods' memory takes a few milliseconds, so it is done once for this many changes.
const CHANGES_BETWEEN_SUMS: u32 = 256;

/// Keeps the pods within a limit of memory. Moves pause while any pod is left out, and the ranking goes on.
#[derive(Default)]
struct Keeper {
    limit_mib: usize,
    /// A listing updates the pods in place, since a second copy would double their memory.
    listed: HashSet<PodUid>,
    left_out: HashSet<PodUid>,
    is_full: bool,
    changes: u32,
}

pub fn task(board: &Board, pods: Watch<WatchedPod>, limit_mib: usize) -> BoxFuture<'static, ()> {
    let mut keeper = Keeper { limit_mib, ..Keeper::default() };
    watch::task(board, Source::RunningPods, pods, move |board, change| {
        let is_listing =
            matches!(change, WatchUpdate::ListingBegan | WatchUpdate::Expired | WatchUpdate::Listed(_));
        board.edit_running_pods(is_listing, |pods| keeper.apply(pods, change));
        (!is_listing).then(|| keeper.outcome())
    })
}

impl Keeper {
    /// Says whether the pods have changed.
    fn apply(&mut self, pods: &mut Arc<Pods>, change: WatchUpdate<WatchedPod>) -> bool {
        match change {
            WatchUpdate::ListingBegan | WatchUpdate::Expired => {
                (self.listed, self.left_out) = Default::default();
                false
            }
            WatchUpdate::Listed(watched) => {
                self.listed.insert(watched.pod.uid.clone());
                self.update(Arc::make_mut(pods), watched)
            }
            WatchUpdate::ListingEnded => {
                let listed = std::mem::take(&mut self.listed);
                let gone = Vec::from_iter(
                    pods.iter().map(|pod| pod.uid.clone()).filter(|uid| !listed.contains(uid)),
                );
                gone.iter().for_each(|uid| _ = Arc::make_mut(pods).remove(uid));
                true
            }
            WatchUpdate::Applied(watched) => self.update(Arc::make_mut(pods), watched),
            WatchUpdate::Deleted(watched) => {
                self.update(Arc::make_mut(pods), WatchedPod { has_finished: true, ..watched })
            }
        }
    }

    fn update(&mut self, pods: &mut Pods, WatchedPod { pod, has_finished }: WatchedPod) -> bool {
        self.changes = self.changes.wrapping_add(1);
        if self.changes.is_multiple_of(CHANGES_BETWEEN_SUMS) {
            self.is_full = estimated_bytes(pods) >> 20 >= self.limit_mib;
        }
        self.left_out.remove(&pod.uid);
        if has_finished {
            pods.end(&pod)
        } else if self.is_full && pods.get(&pod.uid).is_none() {
            self.left_out.insert(pod.uid)
        } else {
            pods.insert(pod)
        }
    }

    fn outcome(&self) -> Result<(), FetchError> {
        if self.left_out.is_empty() {
            return Ok(());
        }
        let limit = self.limit_mib;
        Err(format!("the cluster's pods need more than {limit} MiB, so no node is moved; raise --pod-memory-limit, and the pod's memory limit by as much").into())
    }
}

/// Replicas share one spec and most labels. The sizes are those of the structs, their indices, and what the allocator adds.
fn estimated_bytes(pods: &Pods) -> usize {
    let of_spec = |spec: &PodSpec| {
        let shape = &spec.shape;
        let conditions: usize =
            shape.affinity.iter().chain([&shape.selector]).map(|all| Requirement::entries(all)).sum();
        1000 + 150 * (spec.entries() + conditions + shape.tolerations.len() + shape.requests.other.len())
    };
    // What several pods hold is divided among them.
    let of_label = |label: &Label| 8 + (80 + label.0.len() + label.1.len()) / Arc::strong_count(label);
    let of_pod = |pod: &Arc<Pod>| {
        let labels: usize = pod.labels.entries().iter().map(of_label).sum();
        let spec = of_spec(&pod.spec) / Arc::strong_count(&pod.spec);
        470 + 100 * pod.volumes.len() + labels / pod.labels.holders() + spec
    };
    pods.iter().map(of_pod).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pods_past_the_limit_are_left_out_and_fail_the_source_until_they_are_gone() {
        let pod = |number: u32| WatchedPod {
            pod: Pod { uid: number.to_string().as_str().into(), ..Pod::default() },
            has_finished: false,
        };
        let (mut keeper, mut pods) = (Keeper { limit_mib: 1, ..Keeper::default() }, Arc::default());
        (0..2000).for_each(|number| _ = keeper.apply(&mut pods, WatchUpdate::Applied(pod(number))));
        assert!((700..1000).contains(&pods.iter().count()), "{}", pods.iter().count());
        assert!(keeper.outcome().unwrap_err().message.contains("raise --pod-memory-limit"));
        (500..2000).for_each(|number| _ = keeper.apply(&mut pods, WatchUpdate::Deleted(pod(number))));
        assert_eq!((keeper.outcome(), pods.iter().count()), (Ok(()), 500));
    }

    #[test]
    fn fifty_thousand_replicas_with_a_label_of_their_own_fit_the_default_limit() {
        use crate::model::{Controller, ControllerKind, Labels, Workload};
        let mut pods = Pods::default();
        for number in 0..50_000 {
            let (app, name) = (format!("service-{}", number / 25), format!("service-pod-{number}"));
            let workload = Arc::new(Workload::new("shop", "StatefulSet", &app));
            let controller = Some(Controller { kind: ControllerKind::Replicated, id: 1, workload });
            let own = ("statefulset.kubernetes.io/pod-name", &*name);
            pods.insert(Pod {
                uid: name.as_str().into(),
                labels: Labels::from_iter([("app", &*app), ("team", "checkout"), own]),
                spec: Arc::new(PodSpec { controller, ..PodSpec::default() }),
                ..Pod::default()
            });
        }
        let replicas = pods.of(&Workload::new("shop", "StatefulSet", "service-7"));
        assert_eq!(replicas[3].labels.get("statefulset.kubernetes.io/pod-name"), Some("service-pod-178"));
        assert!(replicas.iter().all(|pod| Arc::ptr_eq(&pod.spec, &replicas[0].spec)));
        assert!(estimated_bytes(&pods) >> 20 < 40, "{}", estimated_bytes(&pods));
    }
}
