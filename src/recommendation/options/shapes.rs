//! Which sizes of spot node would hold some pods cheaply. This is only a first guess, which keeps the simulations few.

use crate::{model::*, pricing::allocation::Buyer};
use std::collections::BTreeMap;

/// With fewer types, a spot group runs dry too often.
const FEWEST_TYPES: usize = 4;
const MOST_TYPES: usize = 8;
/// A further type is taken if it is within this factor of the last one that was needed.
const NEARLY_AS_GOOD: f64 = 1.03;

/// Types with the same vCPUs and memory, which the autoscaler can treat as one.
pub struct Shape {
    pub spec: Spec,
    /// The best first.
    pub types: Vec<InstanceType>,
    /// The likely hourly price of a node, with a surcharge for its risk.
    pub price: f64,
}

/// `band_surcharge` is the share of its price that each band of the advisor adds to a type.
pub fn offered(catalog: &Catalog, os: Os, arch: Arch, zones: &[Zone], band_surcharge: f64) -> Vec<Shape> {
    let price = |instance_type: &InstanceType| {
        // EC2 has a spot price for a type only in the zones that offer it.
        let prices = zones.iter().map(|zone| Some(catalog.spot(os, instance_type)?.get(zone)?.hourly()));
        let band = catalog.rating(os, instance_type).map_or(Band::WORST, |rating| rating.band);
        Some(prices.sum::<Option<f64>>()? / zones.len() as f64 * (1.0 + band_surcharge * band.number()))
    };
    let mut by_size = BTreeMap::<_, Vec<_>>::new();
    for (name, spec) in
        catalog.specs.iter().filter(|(name, spec)| spec.arch == arch && spec.suits_any_pod(name))
    {
        let size = (spec.vcpus, (spec.memory_gib * 1024.0) as u64);
        by_size.entry(size).or_default().extend(price(name).map(|price| (price, name, *spec)));
    }
    let shape = |mut all: Vec<(f64, &InstanceType, Spec)>| {
        // A spot type that costs more than on-demand at that size would only make up the number.
        let on_demand = all
            .iter()
            .filter_map(|one| catalog.on_demand(os, one.1))
            .map(Price::hourly)
            .fold(f64::INFINITY, f64::min);
        all.retain(|one| {
            zones.iter().all(|zone| {
                catalog.price(os, Market::Spot, one.1, zone).is_some_and(|spot| spot.hourly() < on_demand)
            })
        });
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (dearest, _, spec) = *all.get(FEWEST_TYPES - 1)?;
        let good = all.iter().take(MOST_TYPES).filter(|one| one.0 <= dearest * NEARLY_AS_GOOD);
        let types = Vec::from_iter(good.map(|one| one.1.clone()));
        let group = Group { purchase: Purchase::only(Market::Spot), ..Group::default() };
        let (buyer, available) =
            (Buyer { group: &group, os, market: Market::Spot, catalog }, Vec::from_iter(&types));
        let chances = zones.iter().flat_map(|zone| buyer.chances(zone, &available));
        let likely = chances.map(|(name, chance)| Some(chance * price(name)?)).sum::<Option<f64>>()?
            / zones.len() as f64;
        // The dearer types are what is launched when the cheap ones are dry.
        let mean = types.iter().filter_map(price).sum::<f64>() / types.len() as f64;
        Some(Shape { spec, price: (likely + mean) / 2.0, types })
    };
    by_size.into_values().filter_map(shape).collect()
}

/// About how many nodes with this `room` the pods need, where each kind is given with its count and whether it wants a node to itself.
pub fn nodes_needed(pods: &[(Resources, usize, bool)], room: Resources) -> f64 {
    let total: Resources = pods.iter().map(|(requests, count, _)| *requests * *count as f64).sum();
    // The last pod seldom fits, so about half a pod's room stays empty on each node.
    let usable = room - total * (0.5 / total.pods.max(1.0));
    let [cpu, memory] = total.shares_of(usable);
    let kept_apart = pods.iter().filter(|(.., is_apart)| *is_apart).map(|(_, count, _)| *count).max();
    cpu.max(memory).max(total.pods / usable.pods).max(kept_apart.unwrap_or(0) as f64)
}
