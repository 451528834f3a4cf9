//! What a group's pools cost: for one instance, and for the pods that it is scored for.

use super::{
    candidate::Candidate,
    census,
    pools::{MarketPools, PoolShare},
    workload::Workload,
};
use crate::{
    model::{Assumption, Catalog, Market},
    pricing::NodePrice,
};
use std::collections::BTreeSet;

/// What is left of a price after a discount of 100%, since costs are compared by logarithm.
const LEAST_PAID: f64 = 0.01;

/// How much of the room that a scale-up leaves is counted as used, because later pods will fill it.
const SPARE_ROOM_CREDIT: f64 = 0.85;

/// Means over the pools that AWS would take.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quote {
    pub hourly: PartialMean,
    pub per_unit: PartialMean,
    /// The cost of the nodes that the pods need, for each unit that they request.
    pub per_requested_unit: PartialMean,
    /// The capacity of the nodes that the pods need.
    pub units_bought: f64,
    /// Spot that costs as much as the same types on demand, by prices that AWS gave.
    pub saves_nothing: bool,
}

/// A weighted mean of which some parts may be unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct PartialMean {
    mean: f64,
    known: f64,
    unknown: f64,
}

impl PartialMean {
    /// The mean moves towards each value, so that the mean of equal values is exactly that value.
    fn add(&mut self, value: Option<f64>, weight: f64) {
        let Some(value) = value else { return self.unknown += weight };
        self.known += weight;
        self.mean += (value - self.mean) * (weight / self.known);
    }

    pub fn of_known(self) -> Option<f64> {
        (self.known > 0.0).then_some(self.mean)
    }

    pub fn with_gaps_at(mut self, filler: f64) -> f64 {
        if self.unknown > 0.0 {
            self.add(Some(filler), self.unknown);
        }
        self.mean
    }
}

pub fn quote(
    candidate: &Candidate,
    bought: &MarketPools,
    workload: &Workload,
    catalog: &Catalog,
    assumed: &mut BTreeSet<Assumption>,
) -> Quote {
    let (os, market) = (candidate.ranked.os, bought.market);
    let mut quote = Quote::default();
    let (mut listed_spot, mut listed_on_demand) = (0.0, 0.0);
    for &PoolShare { instance_type, zone, share } in &bought.pools {
        let price = candidate.prices.of_type(market, instance_type, zone);
        let (list_price, derived) = price.map(|price| (price.list, price.assumed_saving)).unzip();
        let paid = price.map(|price| to_score(price, assumed));
        let spec = catalog.spec(instance_type);
        let packing = candidate
            .template
            .room(instance_type)
            .and_then(|room| workload.packed(&candidate.template, room));
        let nodes_per_unit = packing.map(|packing| packing.nodes_per_unit(SPARE_ROOM_CREDIT));
        quote.hourly.add(paid, share);
        quote.per_unit.add(paid.zip(spec).map(|(paid, spec)| paid / spec.units()), share);
        quote.per_requested_unit.add(paid.zip(nodes_per_unit).map(|(paid, nodes)| paid * nodes), share);
        quote.units_bought += share * packing.map_or(0.0, |packing| packing.nodes) * census::capacity(spec);
        if paid.and(spec).is_none() {
            assumed.insert(Assumption::HighestUnitPrice(instance_type.clone()));
        }
        if (market, derived) == (Market::OnDemand, Some(None))
            && zone.local_area().is_some()
            && catalog.local(os, instance_type, zone).is_none()
        {
            assumed.insert(Assumption::RegionalPrice(instance_type.clone(), zone.clone()));
        }
        if let Some(saving_percent) = derived.flatten() {
            assumed.insert(Assumption::DerivedPrice {
                market,
                instance_type: instance_type.clone(),
                saving_percent,
            });
        } else if let (Market::Spot, Some(spot)) = (market, list_price)
            && let Some(on_demand) = catalog.price(os, Market::OnDemand, instance_type, zone)
        {
            listed_spot += spot * share;
            listed_on_demand += on_demand.hourly() * share;
        }
    }
    quote.saves_nothing = listed_spot > 0.0 && listed_spot >= listed_on_demand;
    quote
}

/// The price that is paid, kept above zero. The discount is noted, so that the explanation names its rule.
pub fn to_score(price: NodePrice, assumed: &mut BTreeSet<Assumption>) -> f64 {
    assumed.extend(price.discount.map(|(_, rule)| Assumption::Discount { rule: rule.summary.clone() }));
    price.paid().max(price.list * LEAST_PAID)
}
