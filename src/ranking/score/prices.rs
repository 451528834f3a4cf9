//! The price that a group is scored on: which pools AWS takes, discounts, and what stands in for gaps.

use super::candidate::{Candidate, MarketPools};
use crate::{
    model::{Assumption, Catalog, InstanceType, Market, Zone},
    ranking::{allocation, hints::Effect, list_price::list_price},
};
use std::collections::BTreeSet;

/// What is left of a price after a discount of 100%, since unit prices are compared by logarithm.
const LEAST_PAID: f64 = 0.01;

/// Means over the pools that AWS would take.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quote {
    pub hourly: PartialMean,
    pub per_unit: PartialMean,
    /// Spot that costs as much as the same types on demand, by prices that AWS gave.
    pub saves_nothing: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PartialMean {
    sum: f64,
    known: u32,
    unknown: u32,
}

impl PartialMean {
    fn add(&mut self, value: Option<f64>) {
        self.sum += value.unwrap_or(0.0);
        *(if value.is_some() { &mut self.known } else { &mut self.unknown }) += 1;
    }

    pub fn of_known(self) -> Option<f64> {
        (self.known > 0).then(|| self.sum / f64::from(self.known))
    }

    pub fn with_gaps_at(self, filler: f64) -> f64 {
        (self.sum + filler * f64::from(self.unknown)) / f64::from((self.known + self.unknown).max(1))
    }
}

pub fn quote(
    candidate: &Candidate,
    bought: &MarketPools,
    catalog: &Catalog,
    assumed: &mut BTreeSet<Assumption>,
) -> Quote {
    let os = candidate.group.steering().os;
    let mut quote = Quote::default();
    let (mut listed_spot, mut listed_on_demand) = (0.0, 0.0);
    for zone_pools in bought.pools.chunk_by(|a, b| a.1 == b.1) {
        for (instance_type, zone) in allocation::taken(candidate.group, bought.market, zone_pools, catalog) {
            let (list_price, derived) = list_price(catalog, os, bought.market, instance_type, zone).unzip();
            let paid = list_price
                .map(|price| discounted(price, candidate, bought.market, instance_type, zone, assumed));
            let per_unit = paid.zip(catalog.spec(instance_type)).map(|(paid, spec)| paid / spec.units());
            quote.hourly.add(paid);
            quote.per_unit.add(per_unit);
            if per_unit.is_none() {
                assumed.insert(Assumption::HighestUnitPrice((*instance_type).clone()));
            }
            if let Some(saving_percent) = derived.flatten() {
                let instance_type = (*instance_type).clone();
                assumed.insert(Assumption::DerivedPrice {
                    market: bought.market,
                    instance_type,
                    saving_percent,
                });
            } else if let (Market::Spot, Some(spot)) = (bought.market, list_price)
                && let Some(on_demand) = catalog.on_demand(os, instance_type)
            {
                listed_spot += spot;
                listed_on_demand += on_demand.hourly();
            }
        }
    }
    quote.saves_nothing = listed_spot > 0.0 && listed_spot >= listed_on_demand;
    quote
}

/// Applies the largest discount that covers the pool. Discounts do not add up.
pub fn discounted(
    price: f64,
    candidate: &Candidate,
    market: Market,
    instance_type: &InstanceType,
    zone: &Zone,
    assumed: &mut BTreeSet<Assumption>,
) -> f64 {
    let covering = candidate.rules.iter().filter_map(|rule| match rule.effect {
        Effect::Discount(off) if rule.conditions.allow_pool(market, instance_type, zone) => Some((off, rule)),
        _ => None,
    });
    let Some((off, rule)) = covering.max_by(|a, b| a.0.total_cmp(&b.0)) else { return price };
    assumed.insert(Assumption::Discount { rule: rule.summary.clone() });
    price * (1.0 - off).max(LEAST_PAID)
}
