//! Node counts by pool, zone and group.

use crate::model::{Catalog, GroupName, InstanceType, Market, NodeCount, Zone};
use foldhash::HashMap;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Census<'a> {
    pub total: u64,
    types: BTreeMap<&'a InstanceType, u64>,
    /// A zone of `None` counts all zones.
    spot: HashMap<(&'a InstanceType, Option<&'a Zone>), u64>,
    zones: HashMap<&'a Zone, u64>,
    groups: HashMap<&'a GroupName, u64>,
}

impl<'a> Census<'a> {
    pub fn new(nodes: &'a [NodeCount]) -> Self {
        let mut census = Self::default();
        for alike in nodes {
            let count = u64::from(alike.count);
            census.total += count;
            if let Some(zone) = &alike.zone {
                *census.zones.entry(zone).or_default() += count;
            }
            if let Some(instance_type) = &alike.instance_type {
                *census.types.entry(instance_type).or_default() += count;
            }
            if let Some(group) = &alike.group {
                *census.groups.entry(group).or_default() += count;
            }
            if let (Some(Market::Spot), Some(instance_type)) = (alike.market, &alike.instance_type) {
                for zone in alike.zone.iter().map(Some).chain([None]) {
                    *census.spot.entry((instance_type, zone)).or_default() += count;
                }
            }
        }
        census
    }

    /// Spot nodes of a type in `zone`, or in all zones.
    pub fn spot(&self, instance_type: &InstanceType, zone: Option<&Zone>) -> u64 {
        self.spot.get(&(instance_type, zone)).copied().unwrap_or(0)
    }

    /// The size of the whole fleet, as far as its types are known.
    pub fn units(&self, catalog: &Catalog) -> f64 {
        self.types
            .iter()
            .filter_map(|(instance_type, count)| Some(catalog.spec(instance_type)?.units() * *count as f64))
            .sum()
    }

    pub fn zone(&self, zone: &Zone) -> u64 {
        self.zones.get(zone).copied().unwrap_or(0)
    }

    pub fn group(&self, group: &GroupName) -> u64 {
        self.groups.get(group).copied().unwrap_or(0)
    }
}
