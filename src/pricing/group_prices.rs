//! What a group's nodes cost as they run now. The ranking has the price of its next node, which AWS picks anew.

use super::Prices;
use crate::{inputs::snapshot::Snapshot, model::*};

/// For an hour, after discounts and before commitments. The means of a group without nodes are those of its types.
pub struct GroupPrices {
    pub of_all_nodes: f64,
    pub for_a_node: Option<f64>,
    /// For each unit of capacity.
    pub for_a_unit: Option<f64>,
}

impl GroupPrices {
    pub fn of(group: &Group, os: Os, snapshot: &Snapshot) -> Self {
        let prices = Prices::of_group(snapshot, group, os);
        let priced = |(name, zone): (&InstanceType, &Zone)| {
            Some((
                prices.of_type(group.usual_market(), name, zone)?.paid(),
                snapshot.catalog.spec(name)?.capacity(),
            ))
        };
        let running =
            group.instances.iter().filter_map(|one| one.instance_type.as_ref().zip(one.zone.as_ref()));
        let mut nodes = Vec::from_iter(running.filter_map(priced));
        let of_all_nodes = numbers::sum(nodes.iter().map(|(price, _)| *price));
        if nodes.is_empty() {
            let offered =
                group.types.iter().flat_map(|name| group.zones.iter().map(move |zone| (name, zone)));
            nodes.extend(offered.filter_map(priced));
        }
        let cost = numbers::sum(nodes.iter().map(|(price, _)| *price));
        Self {
            of_all_nodes,
            for_a_node: numbers::ratio(cost, nodes.len() as f64),
            for_a_unit: numbers::ratio(cost, numbers::sum(nodes.iter().map(|(_, units)| *units))),
        }
    }
}
