//! The default preset: price per unit, and spread relative to the size of the fleet.

use super::{
    candidate::{Candidate, MarketPools},
    census::Census,
    prices::{self, Quote},
};
use crate::{
    model::{Assumption, Band, Catalog, Market, Reason, Settings, Spec, State, Term},
    ranking::list_price::USUAL_SAVING_PERCENT,
};

/// A node suits a fleet if it is at most this share of it, or no larger than an m5.4xlarge.
const FITTING_SHARE: f64 = 0.1;
const ALWAYS_FITTING_UNITS: f64 = 24.0;

pub fn score(candidates: &mut [Candidate], catalog: &Catalog, census: &Census, settings: &Settings) {
    let quotes: Vec<Vec<Quote>> = candidates.iter_mut().map(|candidate| quotes(candidate, catalog)).collect();
    let scale = PriceScale::new(candidates, &quotes);
    let spread = Spread::new(candidates, census, settings);
    let fitting_units = (census.units(catalog) * FITTING_SHARE).max(ALWAYS_FITTING_UNITS);
    for (candidate, quotes) in candidates.iter_mut().zip(&quotes) {
        let is_accelerated = is_accelerated(candidate);
        let Candidate { group, markets, ranked, .. } = candidate;
        for (bought, quote) in markets.iter().zip(quotes) {
            ranked.add(if quote.saves_nothing {
                bought.term(Reason::SpotWithoutSaving, (settings.bonus_for_spot as f64).min(0.0))
            } else {
                bought.market_term(settings)
            });
            if bought.market == Market::Spot {
                let mean_band = bought.mean(|instance_type, _| {
                    let rating = catalog.rating(group.steering().os, instance_type);
                    if rating.is_none() {
                        ranked.assumptions.insert(Assumption::WorstBand(instance_type.clone()));
                    }
                    rating.map_or(Band::WORST, |rating| rating.band).number()
                });
                ranked.add(
                    bought
                        .term(Reason::Risk { mean_band }, -mean_band * settings.malus_for_probability as f64),
                );
            }
            scale.terms(bought, quote, is_accelerated, settings).for_each(|term| ranked.add(term));
            oversize(bought, catalog, fitting_units, settings).into_iter().for_each(|term| ranked.add(term));
            spread.terms(bought).for_each(|term| ranked.add(term));
        }
    }
}

fn quotes(candidate: &mut Candidate, catalog: &Catalog) -> Vec<Quote> {
    let mut assumed = Default::default();
    let quotes: Vec<_> = candidate
        .markets
        .iter()
        .map(|bought| prices::quote(candidate, bought, catalog, &mut assumed))
        .collect();
    let blend = |price: fn(&Quote) -> Option<f64>| {
        let parts =
            candidate.markets.iter().zip(&quotes).map(|(bought, quote)| Some(price(quote)? * bought.share()));
        parts.sum::<Option<f64>>().filter(|sum| *sum > 0.0)
    };
    let (hourly, per_unit) = (blend(|q| q.hourly.of_known()), blend(|q| q.per_unit.of_known()));
    candidate.ranked.hourly_price = hourly;
    candidate.ranked.unit_price = per_unit;
    candidate.ranked.assumptions = assumed;
    quotes
}

/// A node that is large for the fleet stays mostly empty, however cheap its units are.
fn oversize(
    bought: &MarketPools,
    catalog: &Catalog,
    fitting_units: f64,
    settings: &Settings,
) -> Option<Term> {
    let units = bought.mean(|instance_type, _| catalog.spec(instance_type).map_or(0.0, Spec::units));
    let points = -100.0 * settings.malus_for_oversize as f64 * (units / fitting_units).ln();
    (units > fitting_units).then(|| bought.term(Reason::Oversize { units, fitting_units }, points))
}

fn is_accelerated(candidate: &Candidate) -> bool {
    candidate.ranked.class.is_some_and(|class| class.accelerator.is_some())
}

/// The range of prices in the fleet.
#[derive(Default)]
struct PriceScale {
    lowest_per_unit: f64,
    highest_per_unit: f64,
    /// An accelerator is so much dearer than a vCPU that it cannot stand in for one unpriced pool.
    highest_per_ordinary_unit: f64,
    highest_hourly: f64,
}

impl PriceScale {
    fn new(candidates: &[Candidate], quotes: &[Vec<Quote>]) -> Self {
        let mut scale = Self { lowest_per_unit: f64::INFINITY, ..Self::default() };
        for (candidate, quotes) in
            candidates.iter().zip(quotes).filter(|(c, _)| c.ranked.state != State::Disabled)
        {
            for quote in quotes {
                scale.highest_hourly = scale.highest_hourly.max(quote.hourly.of_known().unwrap_or(0.0));
                let Some(per_unit) = quote.per_unit.of_known() else { continue };
                scale.lowest_per_unit = scale.lowest_per_unit.min(per_unit);
                scale.highest_per_unit = scale.highest_per_unit.max(per_unit);
                if !is_accelerated(candidate) {
                    scale.highest_per_ordinary_unit = scale.highest_per_ordinary_unit.max(per_unit);
                }
            }
        }
        if scale.highest_per_unit == 0.0 {
            (scale.lowest_per_unit, scale.highest_per_unit) = (1.0, 1.0);
        }
        scale
    }

    fn terms(
        &self,
        bought: &MarketPools,
        quote: &Quote,
        is_accelerated: bool,
        settings: &Settings,
    ) -> impl Iterator<Item = Term> {
        let hourly = quote.hourly.with_gaps_at(self.highest_hourly);
        let has_price_term = !(bought.market == Market::Spot && settings.ignore_availability_zones);
        let price =
            bought.term(Reason::Price { hourly }, -(hourly * settings.malus_for_price as f64).trunc());

        let per_unit = quote.per_unit.with_gaps_at(match (quote.per_unit.of_known(), bought.market) {
            (Some(_), _) if !is_accelerated => self.highest_per_ordinary_unit,
            // Where nothing is known of either market, on-demand is still the dearer one.
            (None, Market::OnDemand) => {
                self.highest_per_unit / (1.0 - f64::from(USUAL_SAVING_PERCENT) / 100.0)
            }
            _ => self.highest_per_unit,
        });
        // Each price is rounded before subtracting, so that a new lowest price moves every group by the same points.
        let level = |price: f64| (100.0 * settings.malus_for_unit_price as f64 * price.ln()).round();
        let reason = Reason::UnitPrice { times_lowest: per_unit / self.lowest_per_unit };
        let unit_price = bought.term(reason, level(self.lowest_per_unit) - level(per_unit));
        has_price_term.then_some(price).into_iter().chain([unit_price])
    }
}

/// Spread is counted in steps: one node, or 1% of the fleet if that is more.
struct Spread<'a> {
    census: &'a Census<'a>,
    settings: &'a Settings,
    step: f64,
    emptiest_zone: u64,
    worst_spot_points: f64,
}

impl<'a> Spread<'a> {
    fn new(candidates: &[Candidate], census: &'a Census<'a>, settings: &'a Settings) -> Self {
        let ranked =
            || candidates.iter().filter(|c| c.ranked.state != State::Disabled && !c.markets.is_empty());
        let mut spread = Self {
            census,
            settings,
            step: (census.total as f64 / 100.0).max(1.0),
            emptiest_zone: ranked()
                .flat_map(|c| c.group.zones.iter())
                .map(|zone| census.zone(zone))
                .min()
                .unwrap_or(0),
            worst_spot_points: 0.0,
        };
        let spot_markets = ranked().flat_map(|c| &c.markets).filter(|bought| bought.market == Market::Spot);
        let points = |bought| spread.pool(bought).1 + spread.zone(bought).map_or(0.0, |zone| zone.1);
        spread.worst_spot_points = spot_markets.map(points).fold(0.0, f64::min);
        spread
    }

    fn pool(&self, bought: &MarketPools) -> (Reason, f64) {
        let by_zone = !self.settings.ignore_availability_zones;
        let nodes = bought
            .mean(|instance_type, zone| self.census.spot(instance_type, by_zone.then_some(zone)) as f64);
        (
            Reason::PoolSpread { nodes },
            (-nodes / self.step * self.settings.malus_for_nodes_distribution as f64).round(),
        )
    }

    fn zone(&self, bought: &MarketPools) -> Option<(Reason, f64)> {
        let above_emptiest =
            bought.mean(|_, zone| self.census.zone(zone).saturating_sub(self.emptiest_zone) as f64);
        let points = -above_emptiest / self.step * self.settings.malus_for_nodes_distribution_az_only as f64;
        (!self.settings.ignore_availability_zones)
            .then(|| (Reason::ZoneSpread { above_emptiest }, points.round()))
    }

    fn terms(&self, bought: &MarketPools) -> impl Iterator<Item = Term> {
        let own = match bought.market {
            Market::Spot => self.pool(bought),
            Market::OnDemand => (Reason::SpotSpread, self.worst_spot_points),
        };
        [Some(own), self.zone(bought)]
            .into_iter()
            .flatten()
            .map(|(reason, points)| bought.term(reason, points))
    }
}
