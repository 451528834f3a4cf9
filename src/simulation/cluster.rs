//! The model's nodes and pods as the controller's watches would show them.

use super::{
    Seconds,
    fleet::{self, Fleet},
    setup::Setup,
    workload,
};
use crate::{
    model::{
        Amounts, ClusterState, Controller, ControllerKind, MIB, Node, NodeName, NodeOffer, Pod, PodName,
        PodSpec, PodState, PodUid, Replicas, Workload,
    },
    scheduling::{Place, PlannedNode, fit::LabelValues},
};
use foldhash::HashMap;
use smol_str::SmolStr;
use std::{collections::BTreeSet, sync::Arc};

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

    /// It has the labels that the pods ask about, and its room is what its DaemonSets leave.
    fn node(&self, node: &fleet::Node) -> Option<Node> {
        let (template, room) = (self.setup.templates.get(node.group)?, node.allocatable);
        let place =
            Place::Planned(PlannedNode { template, zone: Some(&node.pool.zone), number: 0, daemons: room });
        let shapes = self.setup.menu.kinds.iter().map(|kind| &kind.shape);
        let keys = shapes
            .flat_map(|shape| shape.affinity.iter().flatten().chain(&shape.selector))
            .map(|one| &one.key);
        let label = |key: &SmolStr| match place.label(key) {
            LabelValues::OneOf(values) => Some(Arc::new((key.clone(), (*values.first()?).into()))),
            _ => None,
        };
        let labels = Arc::new(BTreeSet::from_iter(keys).into_iter().filter_map(label).collect());
        let wanted = self.setup.menu.kinds.iter().flat_map(|kind| kind.shape.requests.other.keys());
        let other =
            wanted.filter_map(|name| Some((name.clone(), template.other_resource(name)? as u64))).collect();
        let allocatable = Amounts {
            millicpu: room.millicpu as u64,
            mib: (room.memory_bytes / MIB) as u64,
            pods: room.pods as u64,
            other,
        };
        Some(Node {
            instance: Some((*node_name(node.id)).into()),
            instance_type: Some(node.pool.instance_type.clone()),
            zone: Some(node.pool.zone.clone()),
            market: Some(node.pool.market),
            created: Some(self.setup.time(node.ready_at)),
            is_cordoned: node.is_cordoned,
            offer: NodeOffer {
                labels,
                taints: template.taints().to_vec(),
                allocatable: Some(allocatable.into()),
            },
            ..Node::default()
        })
    }

    pub fn catch_up(&mut self, fleet: &Fleet, now: Seconds) {
        let shown = |node: &fleet::Node| {
            let name = node_name(node.id);
            let known =
                self.state.nodes.get(&*name).filter(|known| known.is_cordoned == node.is_cordoned).cloned();
            Some(((*name).into(), known.or_else(|| self.node(node).map(Arc::new))?))
        };
        self.state.nodes =
            Arc::new(fleet.nodes.iter().filter(|node| node.ready_at <= now).filter_map(shown).collect());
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
            ..Pod::default()
        })
    }
}
