//! Nodes and the scheduler.

use super::spacing::{Place, Replicas};
use super::{Seconds, setup::Setup, workload::Pod};
use crate::{
    inputs::{demand::DemandTracker, snapshot::Snapshot},
    journal::estimate::Alternative,
    model::{Group, NodeCount, Pool, Resources, utilization},
    scheduling::packing,
};
use std::collections::BTreeMap;

/// From the request to a node that takes pods. An assumption: EKS nodes take about this long.
pub const BOOT_TIME: Seconds = 60;

pub struct Node {
    pub id: usize,
    pub is_cordoned: bool,
    pub is_scale_down_disabled: bool,
    pub group: usize,
    pub pool: Pool,
    pub units: f64,
    /// What the kubelet and DaemonSets leave.
    pub allocatable: Resources,
    pub free: Resources,
    pub ready_at: Seconds,
    pub pods: Vec<Pod>,
    pub idle_since: Option<Seconds>,
    /// By the helper's own estimate.
    pub instead: Option<Alternative>,
}

impl Node {
    pub fn place(&self) -> Place<'_> {
        Place { node: self.id, zone: &self.pool.zone }
    }

    pub fn takes_pods(&self, now: Seconds) -> bool {
        self.ready_at <= now && !self.is_cordoned
    }

    pub fn utilization(&self) -> f64 {
        // The model's autoscaler counts CPU and memory on every node.
        utilization(self.allocatable - self.free, Resources { accelerators: 0.0, ..self.allocatable })
    }
}

pub struct Fleet<'a> {
    setup: &'a Setup<'a>,
    pub nodes: Vec<Node>,
    pub pending: Vec<Pod>,
    /// The pending pods as the helper's watch would count them.
    pub tracker: DemandTracker,
    /// How long each pod waited for its first node.
    pub waits: Vec<Seconds>,
    /// Pods whose time was up before they had a node.
    pub never_placed: usize,
    pub nodes_launched: usize,
}

impl<'a> Fleet<'a> {
    pub fn new(setup: &'a Setup<'a>) -> Self {
        let mut tracker = DemandTracker::default();
        setup.snapshot.demand.daemons.iter().for_each(|daemon| _ = tracker.see_daemon(daemon.clone()));
        Self {
            setup,
            nodes: Vec::new(),
            pending: Vec::new(),
            tracker,
            waits: Vec::new(),
            never_placed: 0,
            nodes_launched: 0,
        }
    }

    /// Puts each pending and each new pod on the emptiest ready node that can take it, as the scheduler does.
    pub fn schedule(&mut self, arriving: impl Iterator<Item = Pod>, now: Seconds) {
        let (menu, mut without_room) = (&self.setup.menu, Vec::new());
        let mut replicas = Replicas::on(self.nodes.iter(), self.setup);
        let waiting = std::mem::take(&mut self.pending).into_iter().map(|pod| (pod, true));
        for (pod, was_waiting) in waiting.chain(arriving.map(|pod| (pod, false))) {
            let (request, is_worth_a_look) = (menu.request(pod.kind), !without_room.contains(&pod.kind));
            let emptiness = |node: &Node| node.free.shares_of(node.allocatable).iter().sum::<f64>();
            let open = self.nodes.iter_mut().enumerate().rev().take_while(|_| is_worth_a_look);
            let mut open = Vec::from_iter(open.filter(|(_, node)| {
                node.takes_pods(now)
                    && menu.runs_on(pod.kind, node.group)
                    && replicas.allow(pod.kind, node.place())
            }));
            open.sort_by(|a, b| emptiness(b.1).total_cmp(&emptiness(a.1)));
            let emptiest =
                packing::first_fit(open.into_iter().map(|(index, node)| (index, &mut node.free)), request);
            let chosen = emptiest.or_else(|| is_worth_a_look.then(|| self.preempt_for(pod, now))?);
            if let Some(node) = chosen.and_then(|index| self.nodes.get_mut(index)) {
                replicas.add(pod.kind, node.place());
                node.pods.push(pod);
                self.end_wait(pod, was_waiting, now);
                continue;
            }
            without_room.extend(is_worth_a_look.then_some(pod.kind));
            self.pending.push(pod);
            if let Some(kind) = menu.kinds.get(pod.kind).filter(|_| !was_waiting) {
                self.tracker.arrive(kind.shape.clone(), self.setup.time(pod.arrives));
            }
        }
    }

    /// Placeholders have the lowest priority, so a pod without room displaces them. Gives the node's index.
    fn preempt_for(&mut self, pod: Pod, now: Seconds) -> Option<usize> {
        let menu = &self.setup.menu;
        let (request, is_placeholder) = (menu.request(pod.kind), |pod: &Pod| menu.is_placeholder(pod.kind));
        let could_take_it = |node: &Node| {
            let held = node.pods.iter().filter(|pod| is_placeholder(pod)).map(|pod| menu.request(pod.kind));
            node.takes_pods(now)
                && menu.runs_on(pod.kind, node.group)
                && held.chain([node.free]).sum::<Resources>().holds(request)
        };
        let (index, node) = self
            .nodes
            .iter_mut()
            .enumerate()
            .find(|(_, node)| !is_placeholder(&pod) && could_take_it(node))?;
        while !node.free.holds(request) {
            let victim = node.pods.remove(node.pods.iter().rposition(is_placeholder)?);
            node.free += menu.request(victim.kind);
        }
        node.free -= request;
        Some(index)
    }

    fn end_wait(&mut self, pod: Pod, was_waiting: bool, now: Seconds) {
        // An evicted pod that finds a node at once has not waited for capacity, and nor has a placeholder.
        let is_first_start =
            self.setup.workload.pods.get(pod.id).is_some_and(|original| original.arrives == pod.arrives);
        if !self.setup.menu.is_placeholder(pod.kind) && (is_first_start || was_waiting) {
            self.waits.push(now - pod.arrives);
        }
        if let Some(kind) = self.setup.menu.kinds.get(pod.kind).filter(|_| was_waiting) {
            self.tracker.leave(&kind.shape, self.setup.time(pod.arrives), self.setup.time(now));
        }
    }

    /// Takes pods off their nodes, or out of the queue.
    pub fn remove_pods(&mut self, is_meant: impl Fn(&Pod) -> bool, now: Seconds) -> Vec<Pod> {
        let mut removed = Vec::new();
        for node in &mut self.nodes {
            for pod in node.pods.extract_if(.., |pod| is_meant(pod)) {
                node.free += self.setup.menu.request(pod.kind);
                removed.push(pod);
            }
        }
        for pod in self.pending.extract_if(.., |pod| is_meant(pod)).collect::<Vec<_>>() {
            self.never_placed += usize::from(!self.setup.menu.is_placeholder(pod.kind));
            self.end_wait(pod, true, now);
        }
        removed
    }

    /// Removes a node if all its pods fit on the others.
    pub fn drain(&mut self, index: usize, now: Seconds) -> Option<Node> {
        let menu = &self.setup.menu;
        let others =
            self.nodes.iter().enumerate().filter(|(other, node)| *other != index && node.takes_pods(now));
        let mut room: Vec<_> = others.map(|(other, node)| (other, node, node.free)).collect();
        let mut replicas = Replicas::on(room.iter().map(|(_, node, _)| *node), self.setup);
        let mut place = |pod: &Pod| {
            let usable = room.iter_mut().filter(|(_, node, _)| {
                menu.runs_on(pod.kind, node.group) && replicas.allow(pod.kind, node.place())
            });
            let (target, node) = packing::first_fit(
                usable.map(|(target, node, free)| ((*target, *node), free)),
                menu.request(pod.kind),
            )?;
            replicas.add(pod.kind, node.place());
            Some((target, *pod))
        };
        let moves: Vec<_> = self.nodes.get(index)?.pods.iter().map(&mut place).collect::<Option<_>>()?;
        for (target, pod) in moves {
            let node = self.nodes.get_mut(target)?;
            node.free -= menu.request(pod.kind);
            node.pods.push(pod);
        }
        Some(self.nodes.remove(index))
    }

    pub fn running_units(&self) -> f64 {
        let menu = &self.setup.menu;
        self.nodes
            .iter()
            .flat_map(|node| &node.pods)
            .filter(|pod| !menu.is_placeholder(pod.kind))
            .map(|pod| menu.request(pod.kind).units())
            .sum()
    }

    pub fn as_seen(&self, snapshot: &Snapshot, now: Seconds) -> Snapshot {
        let demand = if self.setup.scenario.watch_pods {
            self.tracker.demand(snapshot.now)
        } else {
            Default::default()
        };
        Snapshot {
            nodes: self.joined(&snapshot.groups, now).into(),
            demand: demand.into(),
            ..snapshot.clone()
        }
    }

    /// The helper only sees a node once it has joined.
    fn joined(&self, groups: &[Group], now: Seconds) -> Vec<NodeCount> {
        let mut counts: BTreeMap<(usize, &Pool), u32> = BTreeMap::new();
        for node in self.nodes.iter().filter(|node| node.ready_at <= now) {
            *counts.entry((node.group, &node.pool)).or_default() += 1;
        }
        let alike = |((group, pool), count): ((usize, &Pool), u32)| NodeCount {
            os: None,
            group: groups.get(group).map(|group| group.name.clone()),
            market: Some(pool.market),
            instance_type: Some(pool.instance_type.clone()),
            zone: Some(pool.zone.clone()),
            count,
        };
        counts.into_iter().map(alike).collect()
    }
}
