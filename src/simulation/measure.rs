//! The figures by which strategies are compared.

use super::{
    Seconds,
    autoscaler::Try,
    cloud::Cloud,
    fleet::Fleet,
    mover::Tally,
    nodes::{self, Alike, BOOT_TIME},
    setup::Setup,
    strategy::Strategy,
};
use crate::{
    inputs::snapshot::Snapshot,
    model::{
        Band, HOURS_PER_MONTH, InstanceType, Market, Os, Pool, Spec,
        numbers::{ratio, sum},
    },
    pricing::Bill,
};
use serde::Serialize;
use std::collections::BTreeMap;

pub const SAMPLE_INTERVAL: Seconds = 60;
const TWO_HOURS: Seconds = 7200;
const TRIES_LISTED: usize = 50;
const POINTS_PLOTTED: usize = 120;

/// The seven figures from `monthly_cost` on are means from the end of growth on, and `None` if there was never a node.
#[derive(Serialize)]
pub struct Outcome {
    pub name: &'static str,
    pub description: &'static str,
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
    /// A pod that never got a node counts with its wait so far, unless no group had room for it.
    pub mean_wait_seconds: f64,
    pub longest_wait_seconds: Seconds,
    pub pods_never_placed: usize,
    #[serde(skip)]
    pub pods_stuck: usize,
    /// Pods that waited while every group that could run them was at its maximum size.
    pub pods_without_a_group: usize,
    /// What the running pods requested, as a mean over the whole run.
    pub requested_units: f64,
    /// By the autoscaler and by moves, in the whole run.
    pub evictions: usize,
    pub failed_tries: usize,
    #[serde(skip)]
    pub evictions_once_grown: usize,
    pub first_on_demand_try_seconds: Option<Seconds>,
    /// Of what droughts left on demand, the share of the cost that was gone two hours after them.
    pub fallback_gone: Option<f64>,
    #[serde(rename = "returns")]
    pub moves: Option<Tally>,
    pub first_tries: Vec<Try>,
    pub timeline: Vec<Sample>,
}

#[derive(Clone, Default, Serialize)]
pub struct Sample {
    pub at_seconds: Seconds,
    pub nodes: usize,
    pub pending_pods: usize,
    pub moving_nodes: usize,
    /// Since the start.
    pub evictions: usize,
    pub hourly_cost: f64,
    pub units: f64,
    pub requested_units: f64,
    pub largest_pool: f64,
    pub largest_zone: f64,
    /// At list prices.
    #[serde(skip)]
    pub hourly_on_demand: f64,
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
    /// What the last sample's figures of the nodes depend on: their revision, the prices and the hour.
    measured: Option<(u64, usize, Seconds)>,
    /// The hourly cost of the on-demand nodes that droughts left: at their ends, and two hours later.
    fallback: [f64; 2],
    fallback_at_last_end: f64,
}

/// The bill for a month of the nodes that a run starts with, as `report` gives it, and how many have no price from AWS.
pub fn starting_bill(setup: &Setup) -> (f64, usize) {
    let (machines, coverage) = (nodes::at_the_start(setup), Bill::of_cluster(setup.snapshot).coverage());
    let prices =
        machines.iter().filter_map(|(.., one)| nodes::prices(one.alike(), setup.snapshot).quoted(&one.pool));
    let costs = Vec::from_iter(prices.map(|price| coverage.cost_of(price)));
    ((costs.iter().sum::<f64>() + coverage.hourly_unused()) * HOURS_PER_MONTH, machines.len() - costs.len())
}

/// The pools that some alike nodes count in, each with its part of them.
fn priced_as((index, pool, os): Alike, count: u32, setup: &Setup) -> Vec<(Option<usize>, Pool, Os, f64)> {
    let group = index.and_then(|index| setup.snapshot.groups.get(index));
    let unproven = group.filter(|group| setup.unproven_groups.contains(&group.name));
    let types = unproven.map_or(std::slice::from_ref(&pool.instance_type), |group| &group.types);
    let part = |one: &InstanceType| {
        (
            index,
            Pool { instance_type: one.clone(), ..pool.clone() },
            os,
            f64::from(count) / types.len() as f64,
        )
    };
    types.iter().map(part).collect()
}

/// The figures that follow from the nodes alone.
fn of_nodes(fleet: &Fleet, cloud: &Cloud) -> Sample {
    let alike = nodes::count_alike(fleet.machines.values());
    let snapshot = &Snapshot {
        nodes: nodes::node_counts(&alike, &cloud.snapshot.groups).into(),
        ..cloud.snapshot.clone()
    };
    let coverage = Bill::of_cluster(snapshot).coverage();
    let mut sample =
        Sample { nodes: fleet.machines.len(), hourly_cost: coverage.hourly_unused(), ..Sample::default() };
    let (mut pools, mut zones, mut paid) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    let priced_as =
        Vec::from_iter(alike.into_iter().flat_map(|(key, count)| priced_as(key, count, fleet.setup)));
    for (group, pool, os, count) in &priced_as {
        let (key, os) = ((*group, pool, *os), *os);
        let units = count * snapshot.catalog.spec(&pool.instance_type).map_or(0.0, Spec::capacity);
        *pools.entry(pool).or_insert(0.0) += units;
        *zones.entry(&pool.zone).or_insert(0.0) += units;
        sample.units += units;
        if let Some(price) = nodes::price(key, snapshot) {
            sample.hourly_cost += count * coverage.cost_of(price);
            sample.hourly_on_demand += if pool.market == Market::OnDemand { count * price.list } else { 0.0 };
            paid.insert(key, price.paid());
        }
        if pool.market == Market::Spot {
            let band =
                snapshot.catalog.rating(os, &pool.instance_type).map_or(Band::WORST, |rating| rating.band);
            sample.spot_units += units;
            sample.units_at_risk += units * band.monthly_risk();
        }
    }
    let share = |units: f64| ratio(units, sample.units).unwrap_or(0.0);
    Sample {
        largest_pool: share(pools.into_values().fold(0.0, f64::max)),
        largest_zone: share(zones.into_values().fold(0.0, f64::max)),
        estimated_saving: sum(fleet
            .machines
            .values()
            .filter_map(|one| Some(one.instead.as_ref()?.hourly_cost - paid.get(&one.alike())?))),
        ..sample
    }
}

impl Meter {
    pub fn sample(&mut self, fleet: &Fleet, cloud: &Cloud, now: Seconds, is_grown: bool) {
        let basis = (fleet.revision_of_nodes, cloud.prices_applied, now / 3600);
        let unchanged = self.samples.last().filter(|_| self.measured == Some(basis)).cloned();
        self.measured = Some(basis);
        self.samples.push(Sample {
            at_seconds: now,
            pending_pods: fleet.queue.waiting.iter().filter(|pod| !pod.spec.is_placeholder).count(),
            moving_nodes: fleet.draft.hosts().filter(|(_, host)| host.node.move_annotation.is_some()).count(),
            evictions: fleet.evictions,
            // A sum that pods are added to and taken from gathers rounding errors.
            requested_units: crate::model::numbers::rounded(fleet.requested_units),
            is_grown,
            ..unchanged.unwrap_or_else(|| of_nodes(fleet, cloud))
        });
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
        let bought = fleet.machines.values().filter(|one| {
            one.pool.market == Market::OnDemand && one.launched_at.is_some_and(|at| at + BOOT_TIME >= start)
        });
        let cost = || sum(bought.filter_map(|one| cloud.price(one.group?, &one.pool)));
        if now == end {
            self.fallback_at_last_end = cost();
        } else if now == end + TWO_HOURS {
            self.fallback = [self.fallback[0] + self.fallback_at_last_end, self.fallback[1] + cost()];
        }
    }

    pub fn finish(self, strategy: &Strategy, fleet: &Fleet, mut tries: Vec<Try>) -> Outcome {
        let grown: Vec<_> =
            self.samples.iter().filter(|sample| sample.is_grown && sample.nodes > 0).collect();

        let total = |of: fn(&Sample) -> f64| sum(grown.iter().map(|sample| of(sample)));
        let mean = |of| ratio(total(of), grown.len() as f64);
        let per_unit = |of| ratio(total(of), total(|sample| sample.units));
        let (waits, requested) =
            (&fleet.queue.waits, sum(self.samples.iter().map(|sample| sample.requested_units)));
        Outcome {
            name: strategy.name,
            description: strategy.description,
            monthly_cost: mean(|sample| sample.hourly_cost * HOURS_PER_MONTH),
            nodes: mean(|sample| sample.nodes as f64),
            cost_per_unit: per_unit(|sample| sample.hourly_cost),
            monthly_risk: per_unit(|sample| sample.units_at_risk),
            spot_share: per_unit(|sample| sample.spot_units),
            largest_pool: mean(|sample| sample.largest_pool),
            largest_zone: mean(|sample| sample.largest_zone),
            cost_per_requested_unit: ratio(sum(self.samples.iter().map(|s| s.hourly_cost)), requested),
            estimated_monthly_saving: mean(|sample| sample.estimated_saving * HOURS_PER_MONTH)
                .filter(|_| fleet.machines.values().any(|one| one.instead.is_some())),
            mean_wait_seconds: waits.iter().sum::<Seconds>() as f64 / waits.len().max(1) as f64,
            longest_wait_seconds: waits.iter().copied().max().unwrap_or(0),
            pods_never_placed: fleet.queue.never_placed,
            pods_stuck: fleet.queue.stuck,
            pods_without_a_group: fleet.queue.without_a_group,
            requested_units: requested / self.samples.len().max(1) as f64,
            evictions: fleet.evictions,
            evictions_once_grown: fleet.evictions - grown.first().map_or(0, |sample| sample.evictions),
            failed_tries: tries.iter().filter(|attempt| attempt.failed).count(),
            first_on_demand_try_seconds: tries
                .iter()
                .find(|attempt| attempt.market == Market::OnDemand)
                .map(|attempt| attempt.at_seconds),
            fallback_gone: ratio(self.fallback[1], self.fallback[0]).map(|left| 1.0 - left),
            moves: None,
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
