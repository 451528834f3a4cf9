//! The pools in which a group would buy, after holds, each with its share of the coming instances.

use super::{
    census::Census,
    choices::{Choice, Choices},
    holds::Holds,
};
use crate::{
    model::{Hold, InstanceType, Market, PoolChoice, Preset, Reason, Settings, Term, Zone},
    pricing::allocation::Buyer,
    scheduling::node_template::NodeTemplate,
};
use std::sync::Arc;

/// The guess at AWS's choice weighs as much as this many of the group's own nodes in a zone.
const GUESS_IN_NODES: f64 = 2.0;

#[derive(Clone, Copy)]
pub struct PoolShare<'a> {
    pub instance_type: &'a InstanceType,
    pub zone: &'a Zone,
    pub share: f64,
}

/// Where a group buys in one market, and that market's share of its instances.
pub struct MarketPools<'a> {
    pub market: Market,
    pub percent: u8,
    /// Never empty, and zone by zone. The shares add up to 1. Under `classic` they are equal, and in the group's order.
    pub pools: Vec<PoolShare<'a>>,
    /// Every hold that touches one of its pools, once for each zone.
    pub holds: Vec<Arc<Hold>>,
    /// Whether holds leave it no pool.
    pub is_held: bool,
}

impl<'a> MarketPools<'a> {
    /// A group with pools left is scored on those. One with none is scored on all its pools, so that
    /// held groups keep their order among themselves.
    pub fn new(
        buyer: Buyer<'a>,
        template: &NodeTemplate,
        percent: u8,
        preset: Preset,
        holds: &Holds,
        choices: &mut Choices<'a>,
        census: &Census,
    ) -> Self {
        let Buyer { group, market, .. } = buyer;
        let mut touching: Vec<Arc<Hold>> = Vec::new();
        let mut choose = choices.of(buyer);
        let free = group.zones.iter().map(|zone| {
            let here = holds.on(template, market, zone);
            touching.extend(here.iter().copied().cloned());
            (zone, choose(zone, &here))
        });
        let mut zones: Vec<_> = free.filter(|(_, choice)| !choice.free.is_empty()).collect();
        let is_held = zones.is_empty();
        if is_held {
            zones = group.zones.iter().map(|zone| (zone, choose(zone, &[]))).collect();
        }
        // Auto Scaling keeps a group's zones level, so each gets the same share.
        let mut pools = Vec::new();
        for (zone, choice) in &zones {
            let chances = match preset {
                Preset::Classic => choice.free.iter().map(|t| (*t, 1.0 / choice.free.len() as f64)).collect(),
                Preset::Balanced => corrected(buyer, zone, choice, census),
            };
            pools.extend(chances.into_iter().map(|(instance_type, chance)| PoolShare {
                instance_type,
                zone,
                share: chance / zones.len() as f64,
            }));
        }
        Self { market, percent, pools, holds: touching, is_held }
    }

    pub fn share(&self) -> f64 {
        f64::from(self.percent) / 100.0
    }

    /// A term weighted by this market's share of the group.
    pub fn term(&self, reason: Reason, points: f64) -> Term {
        Term {
            share: (self.percent < 100).then_some((self.market, self.percent)),
            ..Term::new(reason, points * self.share())
        }
    }

    pub fn mean(&self, mut value: impl FnMut(&InstanceType, &Zone) -> f64) -> f64 {
        self.pools.iter().map(|pool| pool.share * value(pool.instance_type, pool.zone)).sum()
    }

    pub fn market_term(&self, settings: &Settings) -> Term {
        let points = match self.market {
            Market::Spot => settings.bonus_for_spot as f64,
            Market::OnDemand => -(settings.malus_for_ondemand as f64),
        };
        self.term(Reason::Market(self.market), points)
    }
}

/// Where AWS chooses by spare capacity, which only it knows, the group's own nodes show what it chose.
fn corrected<'a>(
    buyer: Buyer<'a>,
    zone: &Zone,
    choice: &Choice<'a>,
    census: &Census,
) -> Vec<(&'a InstanceType, f64)> {
    let available = &choice.free;
    let mut chances = choice.chances.get_or_init(|| buyer.chances(zone, available)).clone();
    let choice = buyer.group.purchase.choice(buyer.market);
    if matches!(choice, PoolChoice::First | PoolChoice::Cheapest) || available.len() == 1 {
        return chances;
    }
    chances.iter_mut().for_each(|(_, chance)| *chance *= GUESS_IN_NODES);
    let own = census
        .of_group(&buyer.group.name)
        .iter()
        .filter(|alike| alike.market == Some(buyer.market) && alike.zone.as_ref() == Some(zone));
    for alike in own {
        let is_its_type = |instance_type: &InstanceType| Some(instance_type) == alike.instance_type.as_ref();
        match chances.iter_mut().find(|(instance_type, _)| is_its_type(instance_type)) {
            Some((_, chance)) => *chance += f64::from(alike.count),
            None => chances
                .extend(available.iter().find(|t| is_its_type(t)).map(|t| (*t, f64::from(alike.count)))),
        }
    }
    let total: f64 = chances.iter().map(|(_, chance)| chance).sum();
    chances.iter_mut().for_each(|(_, chance)| *chance /= total);
    chances
}
