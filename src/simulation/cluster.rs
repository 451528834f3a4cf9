//! The model's pods as the controller's watch would show them.

use super::{Seconds, fleet::Fleet, setup::Setup, workload};
use crate::model::{
    ClusterState, Controller, ControllerKind, NodeName, Pod, PodName, PodSpec, PodState, PodUid, Replicas,
    Workload,
};
use foldhash::HashMap;
use std::sync::Arc;

/// From getting a node to being Ready. An assumption: it covers pulling an image and a first probe.
const START_TIME: Seconds = 30;

/// A pod's id and when it was created, which together tell it from its replacement.
type Key = (usize, Seconds);

pub fn node_name(id: usize) -> NodeName {
    id.to_string().as_str().into()
}

pub fn uid(pod: &workload::Pod) -> PodUid {
    key_uid((pod.id, pod.arrives))
}

fn key_uid((id, created): Key) -> PodUid {
    format!("{id}-{created}").as_str().into()
}

pub struct WatchedCluster<'a> {
    setup: &'a Setup<'a>,
    pub state: ClusterState,
    /// The pods of one kind are one Deployment, which is scaled up and down.
    deployments: Vec<Arc<Workload>>,
    /// Each pod's node and whether it is Ready, as last shown.
    shown: HashMap<Key, (Option<usize>, bool)>,
}

impl<'a> WatchedCluster<'a> {
    pub fn new(setup: &'a Setup<'a>) -> Self {
        let deployment = |kind: usize| Arc::new(Workload::new("", "Deployment", &kind.to_string()));
        Self {
            setup,
            state: ClusterState { budgets: Some(Arc::default()), ..ClusterState::default() },
            deployments: (0..setup.menu.kinds.len()).map(deployment).collect(),
            shown: HashMap::default(),
        }
    }

    pub fn catch_up(&mut self, fleet: &Fleet, now: Seconds) {
        let placed = fleet.nodes.iter().flat_map(|node| node.pods.iter().map(move |pod| (pod, Some(node))));
        let all = placed.chain(fleet.pending.iter().map(|pod| (pod, None)));
        let (mut before, mut sizes) = (std::mem::take(&mut self.shown), vec![0; self.deployments.len()]);
        for (pod, node) in all.filter(|(pod, _)| !self.setup.menu.is_placeholder(pod.kind)) {
            let ready_at =
                node.map(|node| node.ready_at.max(pod.arrives) + START_TIME).filter(|at| *at <= now);
            let (key, shown) = ((pod.id, pod.arrives), (node.map(|node| node.id), ready_at.is_some()));
            if before.remove(&key) != Some(shown)
                && let Some(changed) = self.pod(pod, shown.0, ready_at)
            {
                Arc::make_mut(&mut self.state.pods).insert(changed);
            }
            self.shown.insert(key, shown);
            sizes.get_mut(pod.kind).into_iter().for_each(|size| *size += 1);
        }
        for key in before.into_keys() {
            let pods = Arc::make_mut(&mut self.state.pods);
            pods.get(&key_uid(key)).cloned().into_iter().for_each(|gone| _ = pods.end(&gone));
        }
        let replicas = |(workload, desired): (&Arc<Workload>, u32)| {
            ((**workload).clone(), Replicas { desired, ..Replicas::default() })
        };
        self.state.replicas = Arc::new(self.deployments.iter().zip(sizes).map(replicas).collect());
    }

    fn pod(&self, pod: &workload::Pod, node: Option<usize>, ready_at: Option<Seconds>) -> Option<Pod> {
        let controller = Controller {
            kind: ControllerKind::Replicated,
            id: pod.kind as u32,
            workload: self.deployments.get(pod.kind)?.clone(),
        };
        let shape = self.setup.menu.kinds.get(pod.kind)?.shape.clone();
        Some(Pod {
            uid: uid(pod),
            node: node.map(node_name),
            created: self.setup.time(pod.arrives),
            name: PodName { name: (*uid(pod)).into(), ..Default::default() },
            state: ready_at.map_or(PodState::NotReady, |at| PodState::Ready { since: self.setup.time(at) }),
            spec: Arc::new(PodSpec { controller: Some(controller), shape, ..PodSpec::default() }),
            was_evicted: false,
        })
    }
}
