//! Where the pods that keep apart from their replicas are, and so where the next one may go.

use super::{fleet::Node, setup::Setup};
use crate::model::{Topology, Zone};
use foldhash::HashMap;

/// A node that runs, boots or is only planned.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub node: usize,
    pub zone: &'a Zone,
}

#[derive(Clone)]
pub struct Replicas<'a> {
    setup: &'a Setup<'a>,
    /// Both by the kind of pod first.
    on_node: HashMap<(usize, usize), u32>,
    in_zone: HashMap<(usize, Zone), u32>,
}

impl<'a> Replicas<'a> {
    pub fn on<'n>(nodes: impl Iterator<Item = &'n Node>, setup: &'a Setup<'a>) -> Self {
        let mut replicas = Self { setup, on_node: HashMap::default(), in_zone: HashMap::default() };
        let has_spacing = setup.menu.kinds.iter().any(|kind| kind.shape.spacing.is_some());
        for node in nodes.take_while(|_| has_spacing) {
            node.pods.iter().for_each(|pod| replicas.add(pod.kind, node.place()));
        }
        replicas
    }

    pub fn add(&mut self, kind: usize, place: Place) {
        match self.setup.menu.spacing(kind).map(|spacing| spacing.over) {
            Some(Topology::Nodes) => *self.on_node.entry((kind, place.node)).or_default() += 1,
            Some(Topology::Zones) => *self.in_zone.entry((kind, place.zone.clone())).or_default() += 1,
            None => {}
        }
    }

    pub fn allow(&self, kind: usize, place: Place) -> bool {
        let Some(spacing) = self.setup.menu.spacing(kind) else { return true };
        if spacing.over == Topology::Nodes {
            return self.on_node.get(&(kind, place.node)).is_none_or(|count| *count < spacing.most);
        }
        let count = |zone: &Zone| self.in_zone.get(&(kind, zone.clone())).copied().unwrap_or(0);
        count(place.zone) < self.setup.zones.iter().map(count).min().unwrap_or(0) + spacing.most
    }
}
