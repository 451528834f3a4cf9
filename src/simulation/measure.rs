//! The figures by which strategies are compared.

use super::{Seconds, autoscaler::Try, cloud::Cloud, fleet::Fleet, mover::Tally};
use crate::model::{
    HOURS_PER_MONTH, Market, Pool,
    numbers::{ratio, sum},
};
use serde::Serialize;
use std::collections::BTreeMap;

pub const SAMPLE_INTERVAL: Seconds = 60;
const TWO_HOURS: Seconds = 7200;
const TRIES_LISTED: usize = 50;
const POINTS_PLOTTED: usize = 120;

/// The first seven figures are means from the end of growth on, and `None` if there was never a node.
#[derive(Serialize)]
pub struct Outcome {
    pub name: &'static str,
    pub monthly_cost: Option<f64>,
    pub nodes: Option<f64>,
    pub cost_per_unit: Option<f64>,
    pub monthly_risk: Option<f64>,
    pub spot_share: Option<f64>,
    pub largest_pool: Option<f64>,
    pub largest_zone: Option<f64>,
    /// The whole run's bill over the unit-hours that running pods requested.
    pub cost_per_requested_unit: Option<f64>,
    /// What the controller would itself estimate that it saves, against the original table or else static spot-first.
    pub estimated_monthly_saving: Option<f64>,
    /// A pod that never got a node counts with its wait so far.
    pub mean_wait_seconds: f64,
    pub longest_wait_seconds: Seconds,
    pub pods_never_placed: usize,
    pub failed_tries: usize,
    pub first_on_demand_try_seconds: Option<Seconds>,
    /// Of what droughts left on demand, the share of the cost that was gone two hours after them.
    pub fallback_gone: Option<f64>,
    pub returns: Option<Tally>,
    pub first_tries: Vec<Try>,
    pub timeline: Vec<Sample>,
}

#[derive(Clone, Default, Serialize)]
pub struct Sample {
    pub at_seconds: Seconds,
    pub nodes: usize,
    pub pending_pods: usize,
    pub hourly_cost: f64,
    pub units: f64,
    pub requested_units: f64,
    pub largest_pool: f64,
    pub largest_zone: f64,
    #[serde(skip)]
    spot_units: f64,
    #[serde(skip)]
    units_at_risk: f64,
    #[serde(skip)]
    estimated_saving: f64,
    #[serde(skip)]
    is_grown: bool,
}

#[derive(Default)]
pub struct Meter {
    samples: Vec<Sample>,
    /// The hourly cost of the on-demand nodes that droughts left: at their ends, and two hours later.
    fallback: [f64; 2],
    fallback_at_last_end: f64,
}

impl Meter {
    pub fn sample(&mut self, fleet: &Fleet, cloud: &Cloud, now: Seconds, is_grown: bool) {
        let mut alike: BTreeMap<(usize, &Pool), (f64, f64)> = BTreeMap::new();
        for node in &fleet.nodes {
            let (count, units) = alike.entry((node.group, &node.pool)).or_default();
            (*count, *units) = (*count + 1.0, *units + node.units);
        }
        let mut sample = Sample {
            at_seconds: now,
            nodes: fleet.nodes.len(),
            pending_pods: fleet.pending.len(),
            requested_units: fleet.running_units(),
            is_grown,
            estimated_saving: sum(fleet.nodes.iter().filter_map(|node| {
                Some(node.instead.as_ref()?.hourly_cost - cloud.price(node.group, &node.pool)?)
            })),
            ..Sample::default()
        };
        let (mut pools, mut zones) = (BTreeMap::new(), BTreeMap::new());
        for ((group, pool), (count, units)) in alike {
            *pools.entry(pool).or_insert(0.0) += units;
            *zones.entry(&pool.zone).or_insert(0.0) += units;
            sample.hourly_cost += count * cloud.price(group, pool).unwrap_or(0.0);
            sample.units += units;
            if pool.market == Market::Spot {
                sample.spot_units += units;
                sample.units_at_risk += units * cloud.band(group, pool).monthly_risk();
            }
        }
        let share = |units: f64| ratio(units, sample.units).unwrap_or(0.0);
        (sample.largest_pool, sample.largest_zone) =
            (share(pools.into_values().fold(0.0, f64::max)), share(zones.into_values().fold(0.0, f64::max)));
        self.samples.push(sample);
    }

    pub fn follow_fallback(
        &mut self,
        fleet: &Fleet,
        cloud: &Cloud,
        drought: Option<(Seconds, Seconds)>,
        now: Seconds,
    ) {
        let Some((start, end)) = drought.map(|(start, end)| (start, end.next_multiple_of(SAMPLE_INTERVAL)))
        else {
            return;
        };
        // What is bought while the last holds run out counts against the second figure.
        let bought =
            fleet.nodes.iter().filter(|node| node.pool.market == Market::OnDemand && node.ready_at >= start);
        let cost = || sum(bought.filter_map(|node| cloud.price(node.group, &node.pool)));
        if now == end {
            self.fallback_at_last_end = cost();
        } else if now == end + TWO_HOURS {
            self.fallback = [self.fallback[0] + self.fallback_at_last_end, self.fallback[1] + cost()];
        }
    }

    pub fn finish(self, name: &'static str, fleet: Fleet, mut tries: Vec<Try>, now: Seconds) -> Outcome {
        let grown: Vec<_> =
            self.samples.iter().filter(|sample| sample.is_grown && sample.nodes > 0).collect();

        let total = |of: fn(&Sample) -> f64| sum(grown.iter().map(|sample| of(sample)));
        let mean = |of| ratio(total(of), grown.len() as f64);
        let per_unit = |of| ratio(total(of), total(|sample| sample.units));
        let waits: Vec<_> =
            fleet.waits.iter().copied().chain(fleet.pending.iter().map(|pod| now - pod.arrives)).collect();
        Outcome {
            name,
            monthly_cost: mean(|sample| sample.hourly_cost * HOURS_PER_MONTH),
            nodes: mean(|sample| sample.nodes as f64),
            cost_per_unit: per_unit(|sample| sample.hourly_cost),
            monthly_risk: per_unit(|sample| sample.units_at_risk),
            spot_share: per_unit(|sample| sample.spot_units),
            largest_pool: mean(|sample| sample.largest_pool),
            largest_zone: mean(|sample| sample.largest_zone),
            cost_per_requested_unit: ratio(
                sum(self.samples.iter().map(|s| s.hourly_cost)),
                sum(self.samples.iter().map(|s| s.requested_units)),
            ),
            estimated_monthly_saving: mean(|sample| sample.estimated_saving * HOURS_PER_MONTH)
                .filter(|_| fleet.nodes.iter().any(|node| node.instead.is_some())),
            mean_wait_seconds: waits.iter().sum::<Seconds>() as f64 / waits.len().max(1) as f64,
            longest_wait_seconds: waits.iter().copied().max().unwrap_or(0),
            pods_never_placed: fleet.never_placed + fleet.pending.len(),
            failed_tries: tries.iter().filter(|attempt| attempt.failed).count(),
            first_on_demand_try_seconds: tries
                .iter()
                .find(|attempt| attempt.market == Market::OnDemand)
                .map(|attempt| attempt.at_seconds),
            fallback_gone: ratio(self.fallback[1], self.fallback[0]).map(|left| 1.0 - left),
            returns: None,
            first_tries: tries.drain(..).take(TRIES_LISTED).collect(),
            timeline: self
                .samples
                .iter()
                .step_by(self.samples.len().div_ceil(POINTS_PLOTTED).max(1))
                .cloned()
                .collect(),
        }
    }
}
