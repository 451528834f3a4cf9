//! The fleet's nodes and their capacity, by pool, zone and group.

use crate::model::{Catalog, GroupName, InstanceType, Market, NodeCount, Spec, Zone};
use foldhash::HashMap;

/// The units of an m5.xlarge, for a node whose size is unknown.
const USUAL_NODE_UNITS: f64 = 6.0;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub nodes: u64,
    pub units: f64,
}

#[derive(Default)]
pub struct Census<'a> {
    pub total: Tally,
    /// A zone of `None` counts all zones.
    spot: HashMap<(&'a InstanceType, Option<&'a Zone>), Tally>,
    zones: HashMap<&'a Zone, Tally>,
    groups: HashMap<&'a GroupName, Vec<&'a NodeCount>>,
}

/// Rounded to eighths of a unit, so that sums are exact and do not depend on their order.
pub fn capacity(spec: Option<&Spec>) -> f64 {
    spec.map_or(USUAL_NODE_UNITS, |spec| (spec.capacity() * 8.0).round() / 8.0)
}

impl<'a> Census<'a> {
    pub fn new(nodes: &'a [NodeCount], catalog: &Catalog) -> Self {
        let mut census = Self::default();
        for alike in nodes {
            let units =
                f64::from(alike.count) * capacity(alike.instance_type.as_ref().and_then(|t| catalog.spec(t)));
            let add = |tally: &mut Tally| {
                *tally = Tally { nodes: tally.nodes + u64::from(alike.count), units: tally.units + units }
            };
            add(&mut census.total);
            if let Some(zone) = &alike.zone {
                add(census.zones.entry(zone).or_default());
            }
            if let Some(group) = &alike.group {
                census.groups.entry(group).or_default().push(alike);
            }
            if let (Some(Market::Spot), Some(instance_type)) = (alike.market, &alike.instance_type) {
                for zone in alike.zone.iter().map(Some).chain([None]) {
                    add(census.spot.entry((instance_type, zone)).or_default());
                }
            }
        }
        census
    }

    /// Spot nodes of a type in `zone`, or in all zones.
    pub fn spot(&self, instance_type: &InstanceType, zone: Option<&Zone>) -> Tally {
        self.spot.get(&(instance_type, zone)).copied().unwrap_or_default()
    }

    pub fn zone(&self, zone: &Zone) -> Tally {
        self.zones.get(zone).copied().unwrap_or_default()
    }

    pub fn of_group(&self, group: &GroupName) -> &[&'a NodeCount] {
        self.groups.get(group).map_or(&[], Vec::as_slice)
    }

    pub fn mean_node_units(&self) -> f64 {
        if self.total.nodes == 0 { USUAL_NODE_UNITS } else { self.total.units / self.total.nodes as f64 }
    }
}
