//! A group on its way through the scorer: the pools it has left, and its terms so far.

use super::{census::Census, holds::Holds};
use crate::{
    model::*,
    ranking::{hints::Rule, snapshot::Snapshot},
};
use std::sync::Arc;

pub struct Candidate<'a> {
    pub group: &'a Group,

    /// The rules in force that select it, whatever their market.
    pub rules: Vec<&'a Rule>,
    /// One for each market that it buys in. None if it is unreadable.
    pub markets: Vec<MarketPools<'a>>,
    /// The hold that demotes it.
    pub demoted_by: Option<Arc<Hold>>,
    pub pin: Option<i64>,
    pub ranked: RankedGroup,
}

/// The pools in which a group can buy in one market, and that market's share of its instances.
pub struct MarketPools<'a> {
    pub market: Market,
    pub percent: u8,
    /// Never empty. Zone by zone, with each zone's types in the group's order.
    pub pools: Vec<(&'a InstanceType, &'a Zone)>,
}

impl MarketPools<'_> {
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
        self.pools.iter().map(|(instance_type, zone)| value(instance_type, zone)).sum::<f64>()
            / self.pools.len() as f64
    }

    pub fn market_term(&self, settings: &Settings) -> Term {
        let points = match self.market {
            Market::Spot => settings.bonus_for_spot as f64,
            Market::OnDemand => -(settings.malus_for_ondemand as f64),
        };
        self.term(Reason::Market(self.market), points)
    }
}

impl<'a> Candidate<'a> {
    pub fn new(
        group: &'a Group,
        snapshot: &Snapshot,
        settings: &Settings,
        holds: &Holds,
        rules: &[&'a Rule],
        census: &Census,
    ) -> Self {
        // The autoscaler, too, models a group on its first type.
        let class = group.types.first().map(|first| snapshot.catalog.class(first));
        let mut candidate = Self {
            group,
            rules: rules
                .iter()
                .copied()
                .filter(|rule| rule.conditions.select(group, class.map(|c| c.arch)))
                .collect(),
            markets: Vec::with_capacity(1),
            demoted_by: None,
            pin: None,
            ranked: RankedGroup {
                name: group.name.clone(),
                priority: 0,
                score: 0,
                state: State::Healthy,
                market: group.next_market(),
                on_demand_percent: group.on_demand_percent(),
                types: group.types.clone(),
                zones: group.zones.clone(),
                nodes: census.group(&group.name),
                hourly_price: None,
                unit_price: None,
                terms: Vec::with_capacity(8),
                holds: Vec::new(),
                assumptions: Default::default(),
                overridden_by: None,
                warnings: group.steering().warnings.clone(),
                class,
                entry: Entry::None,
            },
        };
        candidate.ranked.add(Term::new(Reason::Base, settings.base_priority as f64));
        if let Some(why) = candidate.why_unreadable() {
            candidate.ranked.state = State::Unreadable;
            candidate.ranked.warnings.push(format!("ranked last: {why}"));
        } else if settings.preset == Preset::Classic {
            candidate.add_market(group.next_market(), 100, snapshot, holds);
        } else {
            group
                .markets()
                .for_each(|(market, percent)| candidate.add_market(market, percent, snapshot, holds));
        }
        if group.steering().disabled {
            candidate.ranked.state = State::Disabled;
        }
        candidate
    }

    pub fn why_unreadable(&self) -> Option<&'a str> {
        let group = self.group;
        let no_pools = group.types.is_empty() || group.zones.is_empty();
        group.unreadable.as_deref().or(no_pools.then_some("it has no instance type or no zone"))
    }

    /// A group with pools left is scored on those. One with none is scored on all its pools, so that
    /// held groups keep their order among themselves.
    fn add_market(&mut self, market: Market, percent: u8, snapshot: &Snapshot, holds: &Holds) {
        let group = self.group;
        let all = || group.zones.iter().flat_map(|zone| group.types.iter().map(move |t| (t, zone)));
        let mut pools = Vec::with_capacity(group.zones.len() * group.types.len());
        let mut last_to_end: Option<&Arc<Hold>> = None;
        for (instance_type, zone) in all() {
            let mut is_free = true;
            for hold in holds.on(group, market, instance_type, zone, &snapshot.catalog) {
                is_free = false;
                if !self.ranked.holds.iter().any(|known| Arc::ptr_eq(known, hold)) {
                    self.ranked.holds.push(hold.clone());
                }
                let end = |hold: &Hold| hold.until.unwrap_or(jiff::Timestamp::MAX);
                last_to_end = last_to_end.filter(|last| end(last) >= end(hold)).or(Some(hold));
            }
            pools.extend(is_free.then_some((instance_type, zone)));
        }
        if pools.is_empty() {
            pools.extend(all());
            self.demoted_by = last_to_end.cloned();
            self.ranked.state = State::Held;
        }
        self.markets.push(MarketPools { market, percent, pools });
    }
}
