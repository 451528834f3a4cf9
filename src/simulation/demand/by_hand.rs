//! A person who cordons some nodes, drains them one after another, and uncordons them.

use super::{DemandChange, Schedule};
use crate::{
    model::{NodeName, Pod},
    simulation::Seconds,
};
use std::collections::{BTreeMap, BTreeSet};

/// Long enough for a new node to boot, and for the evicted pods to start on it.
const TIME_FOR_A_NODE: Seconds = 3 * 60;
/// Where that would take longer, several nodes are drained at once.
const LONGEST_DRAIN: Seconds = 2 * 3600;

#[derive(Clone, Copy)]
pub struct DrainByHand<'a> {
    pub nodes: &'a BTreeSet<NodeName>,
    pub evicts: &'a dyn Fn(&Pod) -> bool,
}

impl Schedule {
    pub fn add_drain(&mut self, DrainByHand { nodes, evicts }: DrainByHand) {
        let length = (nodes.len() as Seconds * TIME_FOR_A_NODE).min(LONGEST_DRAIN);
        let start_of = |number: Seconds| number * length / nodes.len() as Seconds;
        let starts = BTreeMap::from_iter(nodes.iter().zip((0..).map(start_of)));
        let cordons = |at, is_cordoned| {
            nodes.iter().map(move |node| (at, DemandChange::Cordon { node: node.clone(), is_cordoned }))
        };
        let evictions = self.running.iter().enumerate().filter_map(|(replica, pod)| {
            let node = pod.node.clone().filter(|_| evicts(pod))?;
            Some((*starts.get(&node)?, DemandChange::Evict { replica, node }))
        });
        self.changes.extend(cordons(0, true).chain(evictions).chain(cordons(length, false)));
        self.changes.sort_by_key(|(at, _)| *at);
    }
}
