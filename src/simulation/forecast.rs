//! One way to run a cluster, and what a day of it costs once it has settled.

use super::{
    DAY, SAME_SERVICE, Scenario, Seconds, Shape, Swing, measure, ranker::Ranker, run, setup::Setup,
    strategy::Strategy,
};
use crate::{
    inputs::snapshot::{Snapshot, running::RunningCluster},
    model::*,
    ranking::baseline,
};

/// How the workloads change in a day.
#[derive(Clone, Copy)]
pub struct DailyLoad {
    pub swing: Swing,
    /// From their most replicas to their fewest, or back.
    pub ramp_seconds: Seconds,
}

impl Default for DailyLoad {
    fn default() -> Self {
        Self { swing: Swing::default(), ramp_seconds: DAY / 2 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Forecast {
    pub monthly_cost: f64,
    /// The share of the capacity that is interrupted in a month.
    pub risk: f64,
    pub evictions_a_day: f64,
    /// The share of the capacity that is in the largest zone.
    pub largest_zone: f64,
    pods_without_a_node: f64,
    requested_units: f64,
}

impl Forecast {
    pub fn mean(all: &[Self]) -> Self {
        let mean = |of: fn(&Self) -> f64| all.iter().map(of).sum::<f64>() / all.len().max(1) as f64;
        Self {
            monthly_cost: mean(|one| one.monthly_cost),
            risk: mean(|one| one.risk),
            evictions_a_day: mean(|one| one.evictions_a_day),
            largest_zone: mean(|one| one.largest_zone),
            pods_without_a_node: mean(|one| one.pods_without_a_node),
            requested_units: mean(|one| one.requested_units),
        }
    }

    /// A cluster that leaves pods without a node is not cheaper for it.
    pub fn places_the_pods_of(&self, other: &Self) -> bool {
        self.pods_without_a_node <= other.pods_without_a_node
            && self.requested_units >= other.requested_units * (1.0 - SAME_SERVICE)
    }

    /// Changed as `from` changed into `to`.
    pub fn changed_like(self, from: Self, to: Self) -> Self {
        let scaled = |of: fn(&Self) -> f64| of(&self) * numbers::ratio(of(&to), of(&from)).unwrap_or(1.0);
        let shifted = |of: fn(&Self) -> f64| (of(&self) + of(&to) - of(&from)).max(0.0);
        Self {
            monthly_cost: scaled(|one| one.monthly_cost),
            risk: shifted(|one| one.risk),
            evictions_a_day: shifted(|one| one.evictions_a_day),
            largest_zone: shifted(|one| one.largest_zone),
            pods_without_a_node: shifted(|one| one.pods_without_a_node),
            requested_units: scaled(|one| one.requested_units),
        }
    }
}

fn two_days(DailyLoad { swing, ramp_seconds }: DailyLoad, seed: u64) -> Scenario {
    Scenario {
        shape: Shape::DayAndNight,
        seed,
        nodes: 0,
        swing,
        ramp_seconds,
        pod_mix: None,
        watch_pods: true,
        duration_seconds: 2 * DAY,
        dry_percent: 0,
        silent_percent: 0,
        daily_drought_seconds: 0,
        moves: MoveSettings::default(),
        history: Default::default(),
        availability: Default::default(),
    }
}

/// The bill for a month as `report` gives it, and how many nodes have no price.
pub fn present_bill(snapshot: &Snapshot, cluster: &RunningCluster) -> (f64, usize) {
    let scenario = Scenario { duration_seconds: 0, ..two_days(DailyLoad::default(), 0) };
    Setup::new(snapshot, Some(cluster), &scenario)
        .map(|setup| measure::starting_bill(&setup))
        .unwrap_or_default()
}

/// Without a `helper`, the autoscaler follows the user's table, or else takes spot first.
///
/// Only the second day is measured. Pods that have just been given new nodes fill them better than they will after a night.
pub fn forecast(
    snapshot: &Snapshot,
    cluster: &RunningCluster,
    helper: Option<(&Settings, &MoveSettings)>,
    load: DailyLoad,
    seed: u64,
) -> Forecast {
    let scenario = two_days(load, seed);
    let Ok(mut setup) = Setup::new(snapshot, Some(cluster), &scenario) else { return Forecast::default() };
    setup.schedule.grown_at = DAY;
    let ranker = match helper {
        Some((settings, _)) => Ranker::helper(settings.clone(), snapshot.hints.clone()),
        None => Ranker::fixed(baseline::original_or_spot_first(snapshot)),
    };
    let moves = helper.map(|(_, moves)| moves.clone()).filter(MoveSettings::moves_nodes);
    let outcome = run::run(&Strategy { name: "", description: "", ranker, moves, thrift: 10 }, &setup, || {});
    let second_day = || outcome.timeline.iter().filter(|sample| sample.at_seconds >= DAY);
    Forecast {
        monthly_cost: outcome.monthly_cost.unwrap_or(0.0),
        risk: outcome.monthly_risk.unwrap_or(0.0),
        evictions_a_day: outcome.evictions_once_grown as f64,
        largest_zone: outcome.largest_zone.unwrap_or(0.0),
        pods_without_a_node: (outcome.pods_stuck + setup.schedule.left_out) as f64,
        requested_units: numbers::sum(second_day().map(|sample| sample.requested_units))
            / second_day().count().max(1) as f64,
    }
}
