//! The cluster of a run, and what Kubernetes' controllers and kubelets do to it.

use super::{
    Seconds,
    cloud::Cloud,
    demand::{DemandChange, ReplicaId},
    nodes::{self, Machine},
    queue::Queue,
    setup::Setup,
};
use crate::{
    inputs::snapshot::Snapshot,
    model::*,
    moves::{Fence, PodToPutBack},
    scheduling::Draft,
};
use foldhash::HashMap;
use smol_str::{SmolStr, format_smolstr};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

/// From getting a node to being Ready. An assumption: it covers pulling an image and a first probe.
const START_TIME: Seconds = 30;

/// More pods than this are without a node only where whole groups are drained. Those come a few at a time, as in a
/// real drain. Packing them all at once would take minutes.
const PENDING_AT_THE_START: usize = 1000;
const PENDING_IN_A_SCAN: usize = 40;

pub struct Fleet<'a> {
    pub setup: &'a Setup<'a>,
    /// It has only the nodes that have joined.
    pub draft: Draft,
    pub machines: BTreeMap<NodeName, Machine>,
    /// Each with the zone in which the autoscaler expects it, which is not always where AWS has put it.
    pub booting: VecDeque<(NodeName, Zone)>,
    pub queue: Queue,
    /// These two rise with each change, so that nothing is worked out twice for the same cluster.
    pub revision: u64,
    pub revision_of_nodes: u64,
    /// Of the workloads' pods that have a node.
    pub requested_units: f64,
    pub evictions: usize,
    /// The latest pod of each replica, by its name.
    replicas: HashMap<SmolStr, PodUid>,
    /// Pods that are not Ready yet, and when they will be.
    starting: VecDeque<(Seconds, PodUid)>,
    /// Those that keep the replacement of the open turn off some nodes, with its workload.
    pub fences: Option<(Arc<Workload>, Vec<Fence>)>,
    /// Pods that have no node at the start, and have not been handed to the scheduler yet.
    to_come: VecDeque<Pod>,
    serial: u64,
}

fn replica_name(id: ReplicaId) -> SmolStr {
    format_smolstr!("pod-{id:07}")
}

fn requested_units(pod: &Pod) -> f64 {
    let is_workload =
        pod.node.is_some() && !pod.spec.is_daemon && !pod.spec.is_placeholder && pod.isolation.is_none();
    if is_workload { pod.spec.shape.requests.resources().units() } else { 0.0 }
}

impl<'a> Fleet<'a> {
    pub fn new(setup: &'a Setup<'a>, cloud: &mut Cloud) -> Self {
        let (machines, booting, replicas, starting, fences, to_come) = Default::default();
        let (draft, queue) = (Draft::new(setup.listed.clone()), Queue::new(setup));
        let mut fleet = Self {
            setup,
            draft,
            machines,
            booting,
            queue,
            revision: 0,
            revision_of_nodes: 0,
            requested_units: 0.0,
            evictions: 0,
            replicas,
            starting,
            fences,
            to_come,
            serial: 0,
        };
        for (name, node, machine) in nodes::at_the_start(setup) {
            cloud.enrol(&name, &machine);
            fleet.draft.put_node(name.clone(), node.into());
            fleet.machines.insert(name, machine);
        }
        // A rollout would never end here, so all of a workload's pods count as one revision.
        let (mut revisions, mut at_once) = (HashMap::default(), 0..PENDING_AT_THE_START);
        for (id, pod) in setup.schedule.running.iter().enumerate() {
            let mut pod = Pod { name: PodName { name: replica_name(id), ..pod.name.clone() }, ..pod.clone() };
            if let Some(Controller { id, workload, .. }) = pod.spec.controller.clone() {
                let (newest, size) = revisions.entry(workload.clone()).or_insert((id, 0));
                *size += 1;
                fleet.draft.replicas_of(&workload).desired = *size;
                if id != *newest {
                    Arc::make_mut(&mut pod.spec).controller.iter_mut().for_each(|own| own.id = *newest);
                }
            }
            match pod.node {
                Some(_) => drop(fleet.add(Pod { state: PodState::Ready { since: pod.created }, ..pod })),
                None if at_once.next().is_some() => drop(fleet.create(&pod, true, 0)),
                None => fleet.to_come.push_back(pod),
            }
        }
        fleet
    }

    pub fn pods(&self) -> &Pods {
        &self.draft.cluster().pods
    }

    pub fn add(&mut self, pod: Pod) -> PodUid {
        (self.serial, self.revision) = (self.serial + 1, self.revision + 1);
        let uid = PodUid::from(&*format_smolstr!("{}", self.serial));
        self.requested_units += requested_units(&pod);
        self.replicas.insert(pod.name.name.clone(), uid.clone());
        self.queue.see_priority(pod.spec.priority);
        self.draft.put_pod(Pod { uid: uid.clone(), ..pod });
        uid
    }

    /// A new pod like this one, which waits for the scheduler. `is_first` is false for a replacement.
    pub fn create(&mut self, like: &Pod, is_first: bool, now: Seconds) -> PodUid {
        let uid = self.add(Pod {
            node: None,
            state: PodState::NotReady,
            created: self.setup.time(now),
            ..like.clone()
        });
        self.queue.push(uid.clone(), like.spec.clone(), is_first, now);
        uid
    }

    pub fn bind(&mut self, pod: &Pod, node: NodeName, now: Seconds) {
        let bound = Pod { node: Some(node), ..pod.clone() };
        (self.requested_units, self.revision) =
            (self.requested_units + requested_units(&bound), self.revision + 1);
        self.starting.push_back((now + START_TIME, pod.uid.clone()));
        self.draft.put_pod(bound);
    }

    pub fn delete(&mut self, uid: &PodUid, now: Seconds) {
        let Some(pod) = self.pods().get(uid).cloned() else { return };
        (self.requested_units, self.revision) =
            (self.requested_units - requested_units(&pod), self.revision + 1);
        match pod.node {
            None => self.queue.give_up(uid, self.setup, now),
            // The helper's watch sees a pod terminate, and learns from that when its node last changed.
            Some(_) => {
                let grace_ends = shifted(self.setup.time(now), pod.spec.grace);
                self.draft.put_pod(Pod { state: PodState::Terminating { grace_ends }, ..(*pod).clone() });
            }
        }
        self.draft.remove_pod(uid);
    }

    /// Ends a pod, as a preemption does. Its controller makes another at once.
    pub fn displace(&mut self, pod: &Pod, now: Seconds) {
        self.delete(&pod.uid, now);
        if !pod.spec.is_placeholder && pod.isolation.is_none() {
            self.create(pod, false, now);
        }
    }

    pub fn evict(&mut self, pod: &Pod, now: Seconds) {
        self.evictions += usize::from(!pod.spec.is_placeholder);
        self.displace(pod, now);
    }

    fn set_isolation(&mut self, pod: &Pod, isolation: Option<Isolation>) {
        let changed = Pod { isolation: isolation.map(Box::new), ..pod.clone() };
        (self.requested_units, self.revision) =
            (self.requested_units - requested_units(pod) + requested_units(&changed), self.revision + 1);
        self.draft.put_pod(changed);
    }

    /// Takes a pod out of its ReplicaSet, which makes another at once.
    pub fn isolate(&mut self, pod: &Pod, isolation: Isolation, now: Seconds) {
        self.set_isolation(pod, Some(isolation));
        self.create(pod, false, now);
    }

    /// The ReplicaSet deletes the replacement or, where it has been scaled in and has none, the pod itself.
    pub fn put_back(&mut self, PodToPutBack { pod, replacement, .. }: &PodToPutBack, now: Seconds) {
        match replacement {
            Some(replacement) => {
                self.set_isolation(pod, None);
                self.replicas.insert(replacement.name.name.clone(), pod.uid.clone());
                self.delete(&replacement.uid, now);
            }
            None => self.delete(&pod.uid, now),
        }
    }

    fn resize(&mut self, pod: &Pod, by: i32) {
        if let Some(replicas) = pod.workload().map(|workload| self.draft.replicas_of(workload)) {
            replicas.desired = replicas.desired.saturating_add_signed(by);
            // Made-up pods belong to Deployments with the default `maxSurge` of 25%.
            if self.setup.cluster.is_none() {
                replicas.max_surge = replicas.desired.div_ceil(4);
            }
        }
    }

    pub fn apply(&mut self, change: &DemandChange, now: Seconds) {
        let kinds = &self.setup.schedule.kinds;
        let ending = match *change {
            DemandChange::Start { kind, replica } => {
                let Some(like) = kinds.get(kind) else { return };
                self.resize(like, 1);
                let name = PodName { name: replica_name(replica), ..like.name.clone() };
                return drop(self.create(&Pod { name, ..like.clone() }, true, now));
            }
            DemandChange::End { replica } => Vec::from_iter(
                self.replicas.remove(&replica_name(replica)).and_then(|uid| self.pods().get(&uid).cloned()),
            ),
            DemandChange::ScaleIn { kind, count } => {
                let all = kinds
                    .get(kind)
                    .and_then(Pod::workload)
                    .map_or(&[][..], |workload| self.pods().of(workload));
                first_to_be_scaled_in(all, count)
            }
            DemandChange::Cordon { ref node, is_cordoned } => {
                self.revision += 1;
                return self.draft.edit_node(node, |node| node.is_cordoned = is_cordoned);
            }
            DemandChange::Evict { replica, ref node } => {
                let pod = self.replicas.get(&replica_name(replica)).and_then(|uid| self.pods().get(uid));
                let pod = pod.filter(|pod| pod.node.as_ref() == Some(node)).cloned();
                return pod.iter().for_each(|pod| self.evict(pod, now));
            }
        };
        for pod in ending {
            self.resize(&pod, -1);
            self.delete(&pod.uid, now);
        }
    }

    /// Takes in the nodes that have booted and the pods that have become Ready.
    pub fn advance(&mut self, now: Seconds) {
        for pod in self.to_come.drain(..self.to_come.len().min(PENDING_IN_A_SCAN)).collect::<Vec<_>>() {
            self.create(&pod, true, now);
        }
        let has_booted = |name: &NodeName, machines: &BTreeMap<_, Machine>| {
            machines.get(name).is_none_or(|one| one.has_joined(now))
        };
        while let Some((name, _)) = self.booting.pop_front_if(|(name, _)| has_booted(name, &self.machines)) {
            self.join(name, now);
        }
        while let Some((_, uid)) = self.starting.pop_front_if(|(at, _)| *at <= now) {
            if let Some(pod) = self.pods().get(&uid) {
                self.draft.put_pod(Pod {
                    state: PodState::Ready { since: self.setup.time(now) },
                    ..(**pod).clone()
                });
            }
        }
    }

    pub fn next_node_name(&mut self) -> NodeName {
        // A run that goes on from another has that one's nodes.
        loop {
            self.serial += 1;
            let name = NodeName::from(&*format_smolstr!("new-{:07}", self.serial));
            if !self.machines.contains_key(&name) {
                return name;
            }
        }
    }

    pub fn launch(&mut self, name: NodeName, machine: Machine, expected_in: Zone) {
        self.booting.push_back((name.clone(), expected_in));
        self.machines.insert(name, machine);
        self.note_changed_nodes();
    }

    fn note_changed_nodes(&mut self) {
        (self.revision, self.revision_of_nodes) = (self.revision + 1, self.revision_of_nodes + 1);
    }

    fn join(&mut self, name: NodeName, now: Seconds) {
        let (setup, Some(Machine { group, pool, os, .. })) = (self.setup, self.machines.get(&name)) else {
            return;
        };
        let Some(group) = group.and_then(|index| setup.groups.get(index)) else { return };
        let node = Node {
            instance: Some((*name).into()),
            hostname: Some((*name).into()),
            instance_type: Some(pool.instance_type.clone()),
            zone: Some(pool.zone.clone()),
            market: Some(pool.market),
            os: Some(*os),
            created: Some(setup.time(now)),
            offer: group.offer(pool, &setup.asked_of_nodes),
            ..Node::default()
        };
        self.draft.put_node(name.clone(), node.into());
        for daemon in group.daemons.iter().flatten() {
            let created = setup.time(now);
            self.queue.see_daemon(daemon, created);
            self.add(Pod {
                node: Some(name.clone()),
                created,
                state: PodState::Ready { since: created },
                ..daemon.clone()
            });
        }
        self.note_changed_nodes();
    }

    /// Evicts all its pods at once, as the autoscaler does.
    pub fn drain_and_remove(&mut self, name: &NodeName, cloud: &mut Cloud, now: Seconds) {
        for pod in self.pods().on(name).to_vec().iter().filter(|pod| !pod.spec.is_daemon) {
            self.evict(pod, now);
        }
        self.draft.remove_node(name);
        self.machines.remove(name).into_iter().for_each(|machine| cloud.terminate(name, &machine));
        self.note_changed_nodes();
    }

    /// The helper only sees a node once it has joined.
    pub fn as_seen(&self, snapshot: &Snapshot, now: Seconds) -> Snapshot {
        let demand = if self.setup.scenario.watch_pods {
            self.queue.tracker.demand(snapshot.now)
        } else {
            Default::default()
        };
        let joined = nodes::count_alike(self.machines.values().filter(|machine| machine.has_joined(now)));
        Snapshot {
            nodes: nodes::node_counts(&joined, &snapshot.groups).into(),
            demand: demand.into(),
            ..snapshot.clone()
        }
    }
}

/// As the ReplicaSet controller picks: pods without a node, those not Ready, those beside the most replicas, and then the newest.
fn first_to_be_scaled_in(pods: &[Arc<Pod>], count: usize) -> Vec<Arc<Pod>> {
    let mut on_node = HashMap::<_, u32>::default();
    pods.iter().for_each(|pod| *on_node.entry(&pod.node).or_default() += 1);
    let mut in_order = Vec::from_iter(pods.iter().filter(|pod| pod.is_active_replica()).cloned());
    in_order.sort_by_cached_key(|pod| {
        (
            pod.node.is_some(),
            pod.ready_since().is_some(),
            Reverse((on_node.get(&pod.node), pod.created, pod.name.clone())),
        )
    });
    in_order.truncate(count);
    in_order
}
