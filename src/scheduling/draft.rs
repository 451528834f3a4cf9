//! A copy of the cluster that can be changed pod by pod, and searched for room.

use super::{Incoming, Place, Scheduler, Trial, counted::Counted, fit::Fit};
use crate::model::{ClusterState, Node, NodeName, Pod, PodUid, Replicas, Resources, Workload};
use std::{rc::Rc, sync::Arc};

pub struct Draft {
    cluster: ClusterState,
    /// Their order depends on no hash, so that a search gives the same answer each time.
    hosts: indexmap::IndexMap<NodeName, Host, foldhash::fast::RandomState>,
    counted: Rc<Counted>,
}

/// A node, and the room that its pods leave.
pub struct Host {
    pub node: Arc<Node>,
    pub allocatable: Resources,
    pub free: Resources,
    /// Kept here so that a search can pass over a node without looking at it.
    takes_pods: bool,
}

/// Which node to take, of those that a pod can run on.
#[derive(Clone, Copy, PartialEq)]
pub enum Pick {
    /// As the autoscaler does, when it asks whether a node's pods fit elsewhere.
    First,
    /// Much as the scheduler does.
    Emptiest,
    /// It leaves the most room for large pods.
    Fullest,
}

#[derive(Clone, Copy)]
pub struct Search<'s> {
    pub pick: Pick,
    /// Whether a node will not do where it is unknown if the pod can run there.
    pub must_be_sure: bool,
    pub is_open: &'s dyn Fn(&NodeName, &Host) -> bool,
}

impl Host {
    /// Higher is better. `free` is what would be left.
    fn score(&self, free: Resources, pick: Pick) -> f64 {
        let emptiness: f64 = free.shares_of(self.allocatable).iter().sum();
        match pick {
            Pick::First => 0.0,
            Pick::Fullest => -emptiness,

            // The scheduler weighs a `PreferNoSchedule` taint above any difference in room.
            Pick::Emptiest if self.node.is_deletion_candidate => emptiness - 2.0,
            Pick::Emptiest => emptiness,
        }
    }
}

impl Draft {
    pub fn new(cluster: ClusterState) -> Self {
        let mut nodes =
            Vec::from_iter(cluster.nodes.iter().map(|(name, node)| (NodeName::from(&**name), node.clone())));
        nodes.sort_by(|a, b| a.0.cmp(&b.0));
        let mut draft = Self { cluster, hosts: Default::default(), counted: Rc::default() };
        nodes.into_iter().for_each(|(name, node)| draft.put_host(name, node));
        draft
    }

    fn put_host(&mut self, name: NodeName, node: Arc<Node>) {
        let allocatable = node.offer.allocatable.as_ref().map(|room| room.resources()).unwrap_or_default();
        let free = allocatable - self.cluster.pods.requested_on(&name);
        self.hosts.insert(
            name,
            Host { takes_pods: !node.is_cordoned && !node.is_unhealthy, node, allocatable, free },
        );
    }

    pub fn cluster(&self) -> &ClusterState {
        &self.cluster
    }

    pub fn scheduler(&self) -> Scheduler<'_> {
        Scheduler { cluster: &self.cluster, counted: self.counted.clone() }
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.get(name)
    }

    pub fn hosts(&self) -> impl Iterator<Item = (&NodeName, &Host)> {
        self.hosts.iter()
    }

    pub fn replicas_of(&mut self, workload: &Workload) -> &mut Replicas {
        Arc::make_mut(&mut self.cluster.replicas).entry(workload.clone()).or_default()
    }

    /// Adds a node, or changes one.
    pub fn put_node(&mut self, name: NodeName, node: Arc<Node>) {
        // Whether a node's pods count for a spread can depend on the node's state.
        let pods = self.cluster.pods.on(&name).to_vec();
        pods.iter().for_each(|pod| self.counted.note_pod(pod, -1, &self.cluster));
        self.counted.note_node(&name, -1, &self.cluster);
        Arc::make_mut(&mut self.cluster.nodes).insert((*name).into(), node.clone());
        self.counted.note_node(&name, 1, &self.cluster);
        pods.iter().for_each(|pod| self.counted.note_pod(pod, 1, &self.cluster));
        self.put_host(name, node);
    }

    pub fn edit_node(&mut self, name: &NodeName, edit: impl FnOnce(&mut Node)) {
        let Some(before) = self.host(name).map(|host| &*host.node) else { return };
        let mut after = before.clone();
        edit(&mut after);
        if after != *before {
            self.put_node(name.clone(), after.into());
        }
    }

    /// No search finds room on it from now on.
    pub fn close(&mut self, name: &str) {
        self.hosts.get_mut(name).into_iter().for_each(|host| host.takes_pods = false);
    }

    /// Its pods go with it.
    pub fn remove_node(&mut self, name: &str) {
        for pod in self.cluster.pods.on(name).to_vec() {
            self.remove_pod(&pod.uid);
        }
        self.counted.note_node(name, -1, &self.cluster);
        Arc::make_mut(&mut self.cluster.nodes).remove(name);
        self.hosts.swap_remove(name);
    }

    /// Adds a pod, or changes the one with its uid.
    pub fn put_pod(&mut self, pod: Pod) {
        let uid = pod.uid.clone();
        self.count(&uid, -1);
        if !self.counted.holds_with(&pod.spec.rules) {
            self.counted = Rc::default();
        }
        Arc::make_mut(&mut self.cluster.pods).insert(pod);
        self.count(&uid, 1);
    }

    /// Undoes `move_pod`, given the pod as the cluster had it.
    pub fn restore_pod(&mut self, pod: Arc<Pod>) {
        let uid = pod.uid.clone();
        self.count(&uid, -1);
        Arc::make_mut(&mut self.cluster.pods).restore(pod);
        self.count(&uid, 1);
    }

    pub fn move_pod(&mut self, pod: &Pod, to: Option<NodeName>) {
        self.put_pod(Pod { node: to, ..pod.clone() });
    }

    pub fn remove_pod(&mut self, uid: &PodUid) {
        self.count(uid, -1);
        if let Some(pod) = self.cluster.pods.get(uid).cloned() {
            Arc::make_mut(&mut self.cluster.pods).end(&pod);
        }
    }

    fn count(&mut self, uid: &PodUid, change: i32) {
        let Some(pod) = self.cluster.pods.get(uid) else { return };
        self.counted.note_pod(pod, change, &self.cluster);
        if let Some(host) = pod.node.as_ref().and_then(|node| self.hosts.get_mut(node)) {
            host.free -= pod.spec.shape.requests.resources() * f64::from(change);
        }
    }

    /// Finds a node other than its own for a pod, and puts it there in the trial. Without one, the trial is unchanged.
    pub fn find_room<'a>(
        &'a self,
        trial: &mut Trial<'a>,
        incoming: Incoming<'a>,
        search: Search,
    ) -> Option<&'a NodeName> {
        Self::find_room_among(self.hosts(), trial, incoming, search)
    }

    /// The same on some of the nodes, for a caller that has many pods for the same few.
    pub fn find_room_among<'a>(
        hosts: impl Iterator<Item = (&'a NodeName, &'a Host)>,
        trial: &mut Trial<'a>,
        incoming @ (pod, _): Incoming<'a>,
        search: Search,
    ) -> Option<&'a NodeName> {
        let (requests, gone_before) = (&pod.spec.shape.requests, trial.gone.len());
        let (wanted, mut best) = (requests.resources(), None::<(f64, &NodeName, Place)>);
        // The scheduler does not check a resource that the pod does not ask for, even on an overfull node.
        let has_room = |free: Resources| free.with(Resources::default(), f64::max).holds(wanted);
        trial.lift(pod);
        for (name, host) in hosts.filter(|(_, host)| host.takes_pods && has_room(host.free)) {
            let is_better =
                |free| best.is_none_or(|(score, ..)| host.score(free - wanted, search.pick) > score);
            if !is_better(host.free) || pod.node.as_ref() == Some(name) || !(search.is_open)(name, host) {
                continue;
            }
            let place = Place::Real { name, node: &host.node };
            let (by_node, free) = (Trial::by_node(incoming, place), || host.free - trial.placed_on(place));
            let Some(free) =
                by_node.is_possible().then(free).filter(|free| has_room(*free) && is_better(*free))
            else {
                continue;
            };
            let fit = by_node
                .and(|| if requests.other.is_empty() { Fit::Yes } else { trial.by_resources(pod, place) })
                .and(|| trial.by_other_pods(pod, place));
            if fit == Fit::Yes || (fit == Fit::Unknown && !search.must_be_sure) {
                best = Some((host.score(free - wanted, search.pick), name, place));
                if search.pick == Pick::First {
                    break;
                }
            }
        }
        match best {
            Some((_, _, place)) => trial.place(pod, place),
            None => trial.gone.truncate(gone_before),
        }
        best.map(|(_, name, _)| name)
    }

    /// A node for each of these pods, as they leave their own in this order. `None` if one of them finds none.
    pub fn rooms_for(&self, pods: &[Arc<Pod>], search: Search) -> Option<Vec<NodeName>> {
        let scheduler = self.scheduler();
        let shape = |pod: &Arc<Pod>| {
            scheduler
                .shape_with_volumes(pod)
                .or_else(|| (!search.must_be_sure).then(|| pod.spec.shape.clone()))
        };
        let (shapes, mut trial) =
            (pods.iter().map(shape).collect::<Option<Vec<_>>>()?, Trial::new(&scheduler));
        pods.iter()
            .zip(&shapes)
            .map(|(pod, shape)| self.find_room(&mut trial, (pod, shape), search).cloned())
            .collect()
    }
}
