//! The Go helper's formula, number for number. Like that program, it leaves out what it does not know.

use super::{candidate::Candidate, census::Census, pools::MarketPools, prices};
use crate::{
    model::{Assumption, Catalog, Market, Reason, Settings, Term},
    pricing::NodePrice,
};
use std::collections::BTreeSet;

pub fn score(candidates: &mut [Candidate], catalog: &Catalog, census: &Census, settings: &Settings) {
    for candidate in candidates {
        let Some(bought) = candidate.markets.first() else { continue };
        let mut assumed = BTreeSet::new();
        let (terms, dearest) = terms(candidate, bought, catalog, census, settings, &mut assumed);
        terms.into_iter().for_each(|term| candidate.ranked.add(term));
        candidate.ranked.assumptions = assumed;
        candidate.ranked.hourly_price = dearest.map(|dearest| dearest.hourly);
        candidate.ranked.unit_price = dearest.and_then(|dearest| dearest.per_unit);
    }
}

#[derive(Clone, Copy)]
struct Dearest {
    hourly: f64,
    per_unit: Option<f64>,
}

fn terms(
    candidate: &Candidate,
    bought: &MarketPools,
    catalog: &Catalog,
    census: &Census,
    settings: &Settings,
    assumed: &mut BTreeSet<Assumption>,
) -> (Vec<Term>, Option<Dearest>) {
    let os = candidate.ranked.os;
    // A group's zone is its first.
    let in_first_zone = bought.pools.chunk_by(|a, b| a.zone == b.zone).next().unwrap_or_default();
    let pools: &Vec<_> = &in_first_zone.iter().map(|pool| (pool.instance_type, pool.zone)).collect();
    let is_spot = bought.market == Market::Spot;
    let mut terms = vec![bought.market_term(settings)];

    if is_spot {
        let mut bands = Vec::new();
        for (instance_type, _) in pools {
            match catalog.rating(os, instance_type) {
                Some(rating) => bands.push(rating.band.number()),
                None => drop(assumed.insert(Assumption::NoRiskTerm((*instance_type).clone()))),
            }
        }
        if !bands.is_empty() {
            let mean_band = bands.iter().sum::<f64>() / bands.len() as f64;
            terms.push(Term::new(
                Reason::Risk { mean_band },
                -mean_band * settings.malus_for_probability as f64,
            ));
        }
        let in_pool = pools
            .iter()
            .map(|(t, zone)| census.spot(t, (!settings.ignore_availability_zones).then_some(zone)).nodes);
        let nodes = in_pool.sum::<u64>() as f64;
        terms.push(Term::new(
            Reason::PoolSpread { nodes },
            -nodes * settings.malus_for_nodes_distribution as f64,
        ));
    } else if let Some((_, zone)) = pools.first() {
        let nodes = census.zone(zone).nodes;
        let points = -(nodes as f64) * settings.malus_for_nodes_distribution_az_only as f64;
        terms.push(Term::new(Reason::ZoneNodes { nodes }, points));
    }

    let priced = pools.iter().filter_map(|(instance_type, zone)| {
        // The Go helper knows no Local Zone's own on-demand price.
        let price = if is_spot {
            catalog.price(os, Market::Spot, instance_type, zone)
        } else {
            catalog.on_demand(os, instance_type)
        };
        let Some(price) = price else {
            assumed.insert(Assumption::NoPriceTerm((*instance_type).clone()));
            return None;
        };
        let quoted = candidate.prices.of_type(bought.market, instance_type, zone)?;
        let hourly = prices::to_score(NodePrice { list: price.hourly(), ..quoted }, assumed);
        Some(Dearest { hourly, per_unit: catalog.spec(instance_type).map(|spec| hourly / spec.units()) })
    });
    let dearest = priced.max_by(|a, b| a.hourly.total_cmp(&b.hourly));
    if let Some(Dearest { hourly, .. }) = dearest
        && !(is_spot && settings.ignore_availability_zones)
    {
        terms.push(Term::new(Reason::Price { hourly }, -(hourly * settings.malus_for_price as f64).trunc()));
    }
    (terms, dearest)
}
