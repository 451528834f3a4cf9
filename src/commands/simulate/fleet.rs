//! Nodes and the scheduler.

use super::{Seconds, workload::Pod};
use crate::model::{Group, NodeCount, Pool, Resources};
use std::collections::BTreeMap;

/// From the request to a node that takes pods. An assumption: EKS nodes take about this long.
pub const BOOT_TIME: Seconds = 60;

pub struct Node {
    pub group: usize,
    pub pool: Pool,
    pub units: f64,
    pub allocatable: Resources,
    pub free: Resources,
    pub ready_at: Seconds,
    /// Each with the time at which it started.
    pub pods: Vec<(Pod, Seconds)>,
    pub idle_since: Option<Seconds>,
}

impl Node {
    /// The larger of its requested CPU and memory shares, as the autoscaler measures it.
    pub fn utilisation(&self) -> f64 {
        let [cpu, memory] = self.free.shares_of(self.allocatable);
        1.0 - cpu.min(memory)
    }
}

#[derive(Default)]
pub struct Fleet {
    pub nodes: Vec<Node>,
    pub pending: Vec<Pod>,
    /// How long each pod waited for its first node.
    pub waits: Vec<Seconds>,
}

impl Fleet {
    /// Puts each pending pod on the emptiest ready node that holds it, as the scheduler does.
    pub fn schedule(&mut self, now: Seconds) {
        let mut too_large = Vec::new();
        for pod in std::mem::take(&mut self.pending) {
            let emptiness = |node: &Node| node.free.shares_of(node.allocatable).iter().sum::<f64>();
            let is_worth_a_look = !too_large.contains(&pod.request);
            let fitting = self
                .nodes
                .iter_mut()
                .take_while(|_| is_worth_a_look)
                .filter(|node| node.ready_at <= now && node.free.holds(pod.request));
            if let Some(node) = fitting.max_by(|a, b| emptiness(a).total_cmp(&emptiness(b))) {
                node.free -= pod.request;
                node.pods.push((pod, now));
                self.waits.push(now - pod.arrived);
            } else {
                too_large.extend(is_worth_a_look.then_some(pod.request));
                self.pending.push(pod);
            }
        }
    }

    /// Ends the pods whose time is up. None ages before `since`.
    pub fn finish_pods(&mut self, since: Seconds, now: Seconds) {
        for node in &mut self.nodes {
            for (pod, _) in
                node.pods.extract_if(.., |(pod, started)| since.max(*started) + pod.lifetime <= now)
            {
                node.free += pod.request;
            }
        }
    }

    /// Removes a node if all its pods fit on the others.
    pub fn drain(&mut self, index: usize, now: Seconds) -> Option<Node> {
        let mut room: Vec<_> = self
            .nodes
            .iter()
            .enumerate()
            .map(|(other, node)| (other != index && node.ready_at <= now).then_some(node.free))
            .collect();
        let mut place = |(pod, started): &(Pod, Seconds)| {
            let (target, free) = room.iter_mut().enumerate().find_map(|(target, free)| {
                Some((target, free.as_mut().filter(|free| free.holds(pod.request))?))
            })?;
            *free -= pod.request;
            Some((target, *pod, *started))
        };
        let moves: Vec<_> = self.nodes.get(index)?.pods.iter().map(&mut place).collect::<Option<_>>()?;
        for (target, pod, started) in moves {
            let node = self.nodes.get_mut(target)?;
            node.free -= pod.request;
            node.pods.push((pod, started));
        }
        Some(self.nodes.remove(index))
    }

    pub fn running_units(&self) -> f64 {
        self.nodes.iter().map(|node| node.allocatable.units() - node.free.units()).sum()
    }

    pub fn requested_units(&self) -> f64 {
        self.running_units() + self.pending.iter().map(|pod| pod.request.units()).sum::<f64>()
    }

    /// The helper only sees a node once it has joined.
    pub fn joined(&self, groups: &[Group], now: Seconds) -> Vec<NodeCount> {
        let mut counts: BTreeMap<(usize, &Pool), u32> = BTreeMap::new();
        for node in self.nodes.iter().filter(|node| node.ready_at <= now) {
            *counts.entry((node.group, &node.pool)).or_default() += 1;
        }
        let alike = |((group, pool), count): ((usize, &Pool), u32)| NodeCount {
            group: groups.get(group).map(|group| group.name.clone()),
            market: Some(pool.market),
            instance_type: Some(pool.instance_type.clone()),
            zone: Some(pool.zone.clone()),
            count,
        };
        counts.into_iter().map(alike).collect()
    }
}
