//! Which instance types a new group gets.

use super::alike_groups::AlikeGroups;
use crate::model::*;
use std::{cmp::Reverse, collections::BTreeMap};

/// With fewer types, a spot group runs dry too often. It has the smaller number only where no more exist.
const SPOT_TYPES: usize = 4;
const FEWEST_SPOT_TYPES: usize = 3;
/// What each band of the advisor adds to a type's price when types are compared: usually, and under `--max-risk`.
const BAND_SURCHARGE: f64 = 0.1;
const CAUTIOUS_BAND_SURCHARGE: f64 = 1.0;

/// Types with the same vCPUs and memory, which the autoscaler can treat as one.
pub struct SpotShape {
    pub spec: Spec,
    pub types: Vec<InstanceType>,
    /// The mean over its types and zones.
    pub hourly_price: f64,
    /// The same with a surcharge for risk.
    pub weighed_price: f64,
}

/// The current types that could take the place of a group's own, in each of `zones`.
fn stand_ins<'c>(
    group: &Group,
    os: Os,
    zones: &[Zone],
    catalog: &'c Catalog,
) -> Vec<(&'c InstanceType, &'c Spec)> {
    // The other families are built for special work, which no request of a pod tells of.
    let is_ordinary = group.types.iter().all(|own| own.is_c_m_or_r() || own.is_burstable());
    let Some(first) = group.types.first().filter(|_| is_ordinary) else { return Vec::new() };
    // What all its types have, such as local disks, was chosen on purpose.
    let needs = Vec::from_iter(
        first.extras().chars().filter(|c| group.types.iter().all(|own| own.extras().contains(*c))),
    );
    let suits = |(name, spec): &(&InstanceType, &Spec)| {
        let is_offered_in = |zone: &Zone| {
            catalog.is_offered(os, name, zone) && catalog.price(os, Market::Spot, name, zone).is_some()
        };
        catalog.spec(first).is_some_and(|own| own.vcpus == spec.vcpus)
            && spec.suits_any_pod(name)
            && needs.iter().all(|letter| name.extras().contains(*letter))
            && zones.iter().all(is_offered_in)
    };
    catalog.specs.iter().filter(suits).collect()
}

/// The cheapest on-demand type of the group's size that is no older and no slower, if that is cheaper than its own.
pub fn cheaper_on_demand(group: &Group, os: Os, catalog: &Catalog) -> Option<InstanceType> {
    let price = |name: &InstanceType| catalog.on_demand(os, name).map(Price::hourly);
    let own = group.types.first()?;
    let (size, own_price) = (catalog.spec(own)?, price(own)?);
    let is_as_good = |(name, spec): &(&InstanceType, &Spec)| {
        spec.arch == size.arch && spec.memory_gib >= size.memory_gib && name.is_no_slower_than(own)
    };
    let priced = stand_ins(group, os, &group.zones, catalog).into_iter().filter(is_as_good);
    let cheaper =
        priced.filter_map(|(name, _)| Some((name, price(name).filter(|price| *price < own_price)?)));
    let order = |name: &InstanceType| Reverse(name.generation());
    cheaper.min_by(|a, b| a.1.total_cmp(&b.1).then(order(a.0).cmp(&order(b.0)))).map(|(name, _)| name.clone())
}

/// The generation that the owner has settled on. A group that goes back from it does not lower it for the next.
pub fn generation_of(set: &AlikeGroups) -> Option<u32> {
    set.groups().filter_map(|group| group.types.iter().filter_map(InstanceType::generation).min()).max()
}

/// One for each amount of memory, with the vCPUs of `like`.
pub fn spot_shapes(
    set: &AlikeGroups,
    like: &Group,
    arch: Arch,
    is_cautious: bool,
    catalog: &Catalog,
) -> Vec<SpotShape> {
    let (os, zones) = (set.os, set.zones());
    let surcharge = if is_cautious { CAUTIOUS_BAND_SURCHARGE } else { BAND_SURCHARGE };
    let oldest = generation_of(set).map(|own| own.saturating_sub(1));
    let mut by_memory = BTreeMap::<_, Vec<_>>::new();
    for (name, spec) in stand_ins(like, os, &zones, catalog) {
        let prices = zones.iter().filter_map(|zone| catalog.price(os, Market::Spot, name, zone));
        let price = numbers::sum(prices.map(Price::hourly)) / zones.len() as f64;
        let band = catalog.rating(os, name).map_or(Band::WORST, |rating| rating.band);
        if spec.arch == arch && name.generation() >= oldest {
            let weighed = price * (1.0 + surcharge * band.number());
            by_memory
                .entry((spec.memory_gib * 1024.0) as u64)
                .or_default()
                .push((name, spec, price, weighed));
        }
    }
    let shape = |mut all: Vec<(&InstanceType, &Spec, f64, f64)>| {
        all.sort_by(|a, b| a.3.total_cmp(&b.3));
        all.truncate(SPOT_TYPES);
        let count = all.len() as f64;
        Some(SpotShape {
            spec: *all.get(FEWEST_SPOT_TYPES - 1)?.1,
            types: all.iter().map(|one| one.0.clone()).collect(),
            hourly_price: numbers::sum(all.iter().map(|one| one.2)) / count,
            weighed_price: numbers::sum(all.iter().map(|one| one.3)) / count,
        })
    };
    by_memory.into_values().filter_map(shape).collect()
}
