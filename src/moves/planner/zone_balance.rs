//! How one group's nodes lie over its zones, with those that are to come and go.
//!
//! AWS keeps the zones within one node of each other. It launches in the emptiest, and where they have become uneven
//! it terminates a node in the fullest, with no regard for that node's pods.

use crate::model::{Group, Zone};
use std::{cmp::Reverse, collections::BTreeMap};

#[derive(Clone)]
pub struct ZoneBalance {
    is_suspended: bool,
    zones: BTreeMap<Zone, ZoneNodes>,
    /// Those that moves are to cause.
    pub launches: u32,
}

#[derive(Clone, Copy, Default)]
pub struct ZoneNodes {
    pub nodes: u32,
    /// Those of them that moves take. Any move may yet be undone, unless its node is among the `emptied`.
    pub moving: u32,
    pub emptied: u32,
    /// Those that the autoscaler means to remove by itself.
    pub unneeded: u32,
}

impl ZoneBalance {
    pub fn of(group: &Group) -> Self {
        let zones = group.zones.iter().map(|zone| (zone.clone(), ZoneNodes::default())).collect();
        Self { is_suspended: group.is_zone_balancing_suspended, zones, launches: 0 }
    }

    pub fn zone(&mut self, zone: &Zone) -> &mut ZoneNodes {
        self.zones.entry(zone.clone()).or_default()
    }

    pub fn has_nodes_in(&self, zone: &Zone) -> bool {
        self.zones.get(zone).is_some_and(|own| own.nodes > 0)
    }

    /// Where AWS may launch the next node.
    pub fn emptiest_zones(&self) -> impl Iterator<Item = &Zone> {
        let fewest = self.zones.values().map(|own| own.nodes).min();
        self.zones.iter().filter(move |(_, own)| Some(own.nodes) == fewest).map(|(zone, _)| zone)
    }

    /// Puts one more node in the emptiest zone, and gives that zone with its number of nodes.
    fn launch(&mut self) -> Option<(&Zone, u32)> {
        let (zone, own) = self.zones.iter_mut().min_by_key(|(_, own)| own.nodes)?;
        own.nodes += 1;
        Some((zone, own.nodes))
    }

    /// The likely zones of that many further nodes.
    pub fn next_zones(&self, count: u32) -> Vec<Zone> {
        let mut balance = self.clone();
        let launched = (0..self.launches + count).filter_map(|_| Some(balance.launch()?.0.clone()));
        launched.skip(self.launches as usize).collect()
    }

    /// A zone that could end two nodes ahead of `zone`, with so many more nodes leaving that one and so many more launches.
    /// Whatever is not sure counts against `zone`: every node that may leave it does, and every launch is elsewhere.
    pub fn zone_left_fuller(&self, zone: &Zone, more_leaving: u32, more_launches: u32) -> Option<&Zone> {
        let own = self.zones.get(zone).filter(|_| !self.is_suspended)?;
        let left = own.nodes.saturating_sub(own.moving + own.unneeded + more_leaving);
        let filled_to = match self.launches + more_launches {
            0 => 0,
            launches => {
                let mut balance = self.clone();
                (0..launches).filter_map(|_| Some(balance.launch()?.1)).max().unwrap_or(0)
            }
        };
        let others = self.zones.iter().filter(|(other, _)| *other != zone);
        let after =
            others.map(|(other, own)| (own.nodes.max(filled_to).saturating_sub(own.emptied), Reverse(other)));
        after.max().filter(|(most, _)| *most > left + 1).map(|(_, Reverse(other))| other)
    }

    /// Whether more launches could leave too few nodes in a zone that moves take from. `also_leaving` has the zone of each further node that they take.
    pub fn is_unbalanced_by(&self, more_launches: u32, also_leaving: &[&Zone]) -> bool {
        self.zones.iter().any(|(zone, own)| {
            let more_leaving = also_leaving.iter().filter(|other| **other == zone).count() as u32;
            own.moving + more_leaving > 0
                && self.zone_left_fuller(zone, more_leaving, more_launches).is_some()
                && self.zone_left_fuller(zone, more_leaving, 0).is_none()
        })
    }

    /// Takes all of it to have happened.
    pub fn settle(&mut self) {
        for _ in 0..std::mem::take(&mut self.launches) {
            self.launch();
        }
        for own in self.zones.values_mut() {
            *own = ZoneNodes {
                nodes: own.nodes.saturating_sub(own.moving),
                unneeded: own.unneeded,
                ..ZoneNodes::default()
            };
        }
    }
}
