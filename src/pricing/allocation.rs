//! Which of a group's pools AWS launches in. The scorer and the simulator both ask here.

use super::list_price::list_price;
use crate::model::{Band, Catalog, Group, InstanceType, Market, Os, PoolChoice, Zone};

/// AWS does not publish how it weighs price against spare capacity. These make a pool half as likely
/// for each 9% that it costs more, and for each band. A group's own nodes then correct the guess.
const PRICE_AVERSION: f64 = 8.0;
const BAND_AVERSION: f64 = 0.7;
/// Pools under this share of a zone's likeliest are left out, as are all but the likeliest few.
const NEGLIGIBLE: f64 = 0.01;
const POOLS_KEPT: usize = 8;
/// AWS's default for `SpotInstancePools`.
const USUAL_SPOT_POOLS: u32 = 2;

/// How a group buys in one market.
#[derive(Clone, Copy)]
pub struct Buyer<'a> {
    pub group: &'a Group,
    pub os: Os,
    pub market: Market,
    pub catalog: &'a Catalog,
}

impl<'a> Buyer<'a> {
    /// Those of `available` that a launch in `zone` may take, likeliest first, with chances that add up to 1.
    pub fn chances(self, zone: &Zone, available: &[&'a InstanceType]) -> Vec<(&'a InstanceType, f64)> {
        let mut priced: Vec<_> = self
            .protected(zone, available)
            .into_iter()
            .map(|t| (t, self.price(self.market, t, zone)))
            .collect();
        // A price that AWS gave wins over one that was derived, and that over none.
        let certainty = |price: Option<(f64, bool)>| price.map(|(_, is_derived)| !is_derived);
        let amount = |price: Option<(f64, bool)>| price.map_or(f64::INFINITY, |(amount, _)| amount);
        let choice = self.group.purchase.choice(self.market);
        let taken = match choice {
            PoolChoice::First => Some(1),
            PoolChoice::Cheapest => {
                priced.sort_by(|a, b| {
                    certainty(b.1)
                        .cmp(&certainty(a.1))
                        .then(amount(a.1).total_cmp(&amount(b.1)))
                        .then(a.0.cmp(b.0))
                });
                let spot_pools = self.group.purchase.spot_pools.unwrap_or(USUAL_SPOT_POOLS).max(1);
                Some(if self.market == Market::Spot { spot_pools as usize } else { 1 })
            }
            PoolChoice::Any | PoolChoice::MostCapacity => (priced.len() == 1).then_some(1),
        };
        if let Some(taken) = taken {
            priced.truncate(taken);
            return priced
                .iter()
                .map(|(instance_type, _)| (*instance_type, 1.0 / priced.len() as f64))
                .collect();
        }
        let dearest =
            priced.iter().filter_map(|(_, price)| Some((*price)?.0)).reduce(f64::max).unwrap_or(1.0);
        let price_aversion = if choice == PoolChoice::MostCapacity { 0.0 } else { PRICE_AVERSION };
        let appeal = |(instance_type, price): &(&'a InstanceType, Option<(f64, bool)>)| {
            let band = self.catalog.rating(self.os, instance_type).map_or(Band::WORST, |rating| rating.band);
            let band = if self.market == Market::Spot { band.number() } else { 0.0 };
            (
                *instance_type,
                -price_aversion * price.map_or(dearest, |(amount, _)| amount).ln() - BAND_AVERSION * band,
            )
        };
        let mut chances: Vec<_> = priced.iter().map(appeal).collect();
        chances.sort_by(|a, b| b.1.total_cmp(&a.1));
        let best = chances.first().map_or(0.0, |(_, appeal)| *appeal);
        chances.truncate(POOLS_KEPT);
        chances.iter_mut().for_each(|(_, chance)| *chance = (*chance - best).exp());
        chances.retain(|(_, chance)| *chance >= NEGLIGIBLE);
        let total: f64 = chances.iter().map(|(_, chance)| chance).sum();
        chances.iter_mut().for_each(|(_, chance)| *chance /= total);
        chances
    }

    /// The types that a launch in `zone` may well take. Where AWS reads no price, that is any of them.
    pub fn possible_types(self, zone: &Zone) -> Vec<&'a InstanceType> {
        let all = Vec::from_iter(self.group.types.iter());
        match self.group.purchase.choice(self.market) {
            PoolChoice::MostCapacity => self.protected(zone, &all),
            _ => self.chances(zone, &all).into_iter().map(|(instance_type, _)| instance_type).collect(),
        }
    }

    /// The list price for each unit of the group's capacity, and whether it was derived.
    fn price(self, market: Market, instance_type: &InstanceType, zone: &Zone) -> Option<(f64, bool)> {
        let (price, derived) = list_price(self.catalog, self.os, market, instance_type, zone)?;
        Some((price / f64::from(self.group.weight(instance_type, self.catalog)), derived.is_some()))
    }

    /// Leaves out what price protection excludes. Its yardstick is the cheapest C, M or R type
    /// of the current generation, if there is one.
    fn protected(self, zone: &Zone, available: &[&'a InstanceType]) -> Vec<&'a InstanceType> {
        let Some(protection) = self.group.price_protection else { return available.to_vec() };
        let limit = if self.market == Market::Spot { protection.spot } else { protection.on_demand };
        let lowest = |only_c_m_r: bool| {
            let types = self.group.types.iter().filter(|t| {
                !only_c_m_r
                    || (t.is_c_m_or_r() && !self.catalog.spec(t).is_some_and(|spec| spec.is_old_generation))
            });
            types.filter_map(|t| Some(self.price(limit.of, t, zone)?.0)).reduce(f64::min)
        };
        let Some(most) =
            lowest(true).or_else(|| lowest(false)).map(|lowest| lowest * f64::from(limit.percent) / 100.0)
        else {
            return available.to_vec();
        };
        let within: Vec<_> = available
            .iter()
            .copied()
            .filter(|t| self.price(self.market, t, zone).is_some_and(|(price, _)| price <= most))
            .collect();
        if within.is_empty() { available.to_vec() } else { within }
    }
}
