//! The default preset: what the pods would cost on each group, beside risk and spread.

use super::{
    candidate::Candidate,
    census::Census,
    pools::MarketPools,
    prices::{self, Quote},
    spread::{Purchase, Spread},
    workload::{Workload, Workloads},
};
use crate::{
    model::{
        Assumption, Band, Catalog, DemandBasis, Market, Reason, ScoredPods, Settings, Spec, State, Term,
    },
    pricing::list_price::USUAL_SAVING_PERCENT,
};

/// A node suits a fleet if it is at most this share of it, or no larger than an m5.4xlarge.
const FITTING_SHARE: f64 = 0.1;
const ALWAYS_FITTING_UNITS: f64 = 24.0;
/// A node is this much larger than the pods that fill it, for its reserves and DaemonSets.
const NODE_PER_REQUEST: f64 = 1.25;

/// One group's quote for each of its markets, and the pods that they are for.
struct Offer {
    quotes: Vec<Quote>,
    pods: ScoredPods,
}

pub fn score(
    candidates: &mut [Candidate],
    workloads: &mut Workloads,
    catalog: &Catalog,
    census: &Census,
    settings: &Settings,
) {
    let offers: Vec<_> = candidates
        .iter_mut()
        .map(|candidate| offer(candidate, &workloads.of(&candidate.template), catalog))
        .collect();
    let waiting = |pods: ScoredPods, units: f64| if pods.basis == DemandBasis::Waiting { units } else { 0.0 };
    let overall = workloads.overall();
    let waiting_units = waiting(overall, overall.requests.units());

    let ranked =
        || candidates.iter().zip(&offers).filter(|(candidate, _)| candidate.ranked.state != State::Disabled);
    let scale = PriceScale::new(ranked());
    let purchases = ranked().flat_map(|(candidate, offer)| {
        candidate
            .markets
            .iter()
            .zip(&offer.quotes)
            .map(|(bought, quote)| Purchase { bought, units: waiting(offer.pods, quote.units_bought) })
    });
    let zones = ranked().filter(|(c, _)| !c.markets.is_empty()).flat_map(|(c, _)| c.group.zones.iter());
    let spread = Spread::new(&purchases.collect::<Vec<_>>(), zones, waiting_units, census, settings);

    for (candidate, offer) in candidates.iter_mut().zip(&offers) {
        let has_accelerators = candidate.template.has_accelerators();
        let Candidate { markets, ranked, .. } = candidate;
        // Pods that would fill a node justify it, however small the fleet is.
        let fitting_units = (census.total.units * FITTING_SHARE)
            .max(ALWAYS_FITTING_UNITS)
            .max(waiting(offer.pods, offer.pods.requests.units() * NODE_PER_REQUEST));
        for (bought, quote) in markets.iter().zip(&offer.quotes) {
            ranked.add(if quote.saves_nothing {
                bought.term(Reason::SpotWithoutSaving, (settings.bonus_for_spot as f64).min(0.0))
            } else {
                bought.market_term(settings)
            });
            if bought.market == Market::Spot {
                let mean_band = bought.mean(|instance_type, _| {
                    let rating = catalog.rating(ranked.os, instance_type);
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
            scale
                .terms(bought, quote, offer.pods, has_accelerators, settings)
                .for_each(|term| ranked.add(term));
            oversize(bought, catalog, fitting_units, settings).into_iter().for_each(|term| ranked.add(term));
            spread
                .terms(Purchase { bought, units: waiting(offer.pods, quote.units_bought) })
                .for_each(|term| ranked.add(term));
        }
    }
}

fn offer(candidate: &mut Candidate, workload: &Workload, catalog: &Catalog) -> Offer {
    let mut assumed = Default::default();
    let quotes: Vec<_> = candidate
        .markets
        .iter()
        .map(|bought| prices::quote(candidate, bought, workload, catalog, &mut assumed))
        .collect();
    let blend = |price: fn(&Quote) -> Option<f64>| {
        let parts =
            candidate.markets.iter().zip(&quotes).map(|(bought, quote)| Some(price(quote)? * bought.share()));
        parts.sum::<Option<f64>>().filter(|sum| *sum > 0.0)
    };
    let prices = (
        blend(|q| q.hourly.of_known()),
        blend(|q| q.per_unit.of_known()),
        blend(|q| q.per_requested_unit.of_known()),
    );
    let ranked = &mut candidate.ranked;
    (ranked.hourly_price, ranked.unit_price, ranked.requested_unit_price) = prices;
    ranked.assumptions = assumed;
    Offer { quotes, pods: workload.pods }
}

/// Room that is left over earns credit, but on a node that is large for the fleet it would stay empty.
fn oversize(
    bought: &MarketPools,
    catalog: &Catalog,
    fitting_units: f64,
    settings: &Settings,
) -> Option<Term> {
    let units = bought.mean(|instance_type, _| catalog.spec(instance_type).map_or(0.0, Spec::units));
    let term = bought.term(
        Reason::Oversize { units, fitting_units },
        -100.0 * settings.malus_for_oversize as f64 * (units / fitting_units).ln(),
    );
    (units > fitting_units && term.points != 0).then_some(term)
}

#[derive(Clone, Copy)]
struct CostRange {
    lowest: f64,
    highest: f64,
}

/// The range of prices in the fleet. An accelerator's cost is not comparable with a vCPU's, so each has its own.
struct PriceScale {
    ordinary: CostRange,
    accelerated: CostRange,
    highest_hourly: f64,
}

impl PriceScale {
    fn new<'c, 'a: 'c>(offers: impl Iterator<Item = (&'c Candidate<'a>, &'c Offer)> + Clone) -> Self {
        let range = |has_accelerators: bool| {
            let alike = offers
                .clone()
                .filter(|(candidate, _)| candidate.template.has_accelerators() == has_accelerators);
            let costs = alike
                .flat_map(|(_, offer)| &offer.quotes)
                .filter_map(|quote| quote.per_requested_unit.of_known());
            let [lowest, highest] =
                [f64::min, f64::max].map(|pick| costs.clone().reduce(pick).unwrap_or(1.0));
            CostRange { lowest, highest }
        };
        let hourly =
            offers.clone().flat_map(|(_, offer)| &offer.quotes).filter_map(|quote| quote.hourly.of_known());
        Self { ordinary: range(false), accelerated: range(true), highest_hourly: hourly.fold(0.0, f64::max) }
    }

    fn terms(
        &self,
        bought: &MarketPools,
        quote: &Quote,
        pods: ScoredPods,
        has_accelerators: bool,
        settings: &Settings,
    ) -> impl Iterator<Item = Term> {
        let hourly = quote.hourly.with_gaps_at(self.highest_hourly);
        let has_price_term = settings.malus_for_price != 0
            && !(bought.market == Market::Spot && settings.ignore_availability_zones);
        let price =
            bought.term(Reason::Price { hourly }, -(hourly * settings.malus_for_price as f64).trunc());

        let CostRange { lowest, highest } = if has_accelerators { self.accelerated } else { self.ordinary };
        let cost = quote.per_requested_unit.with_gaps_at(
            match (quote.per_requested_unit.of_known(), bought.market) {
                // Where nothing is known of either market, on-demand is still the dearer one.
                (None, Market::OnDemand) => highest / (1.0 - f64::from(USUAL_SAVING_PERCENT) / 100.0),
                _ => highest,
            },
        );
        // Each cost is rounded before subtracting, so that a new lowest cost moves every group by the same points.
        let level = |cost: f64| (100.0 * settings.malus_for_unit_price as f64 * cost.ln()).round();
        let unit_price =
            bought.term(Reason::UnitPrice { times_lowest: cost / lowest, pods }, level(lowest) - level(cost));
        has_price_term.then_some(price).into_iter().chain([unit_price])
    }
}
