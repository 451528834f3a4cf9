//! One way to run a cluster: what it costs once it has settled, and what it is like by then.

use super::{
    DAY, DrainByHand, SAME_SERVICE, Scenario, Seconds, Shape, Swing, measure, ranker::Ranker, run,
    setup::Setup, strategy::Strategy,
};
use crate::{
    inputs::snapshot::{Snapshot, running::RunningCluster},
    model::*,
    ranking::baseline,
};
use std::collections::{BTreeMap, BTreeSet};

const HOUR: Seconds = 3600;
/// Under a steady load, this is time enough for a drain, and for several waves of moves.
const SETTLED_AFTER: Seconds = 6 * HOUR;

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
    /// These two are of the time until it has settled.
    pub evictions_at_first: f64,
    pub nodes_removed: f64,
    /// How many workloads change their size.
    pub swinging_workloads: usize,
    /// The least that its on-demand nodes cost in any hour, at list prices.
    pub least_hourly_on_demand: f64,
    /// The list price of the nodes at the end that an unstated commitment could cover.
    pub hourly_maybe_committed: f64,
    pods_without_a_node: usize,
    requested_units: f64,
}

impl Forecast {
    /// A cluster that leaves pods without a node is not cheaper for it.
    pub fn places_the_pods_of(&self, other: &Self) -> bool {
        self.pods_without_a_node <= other.pods_without_a_node
    }

    /// Nor is one whose pods spend more of the day waiting.
    pub fn serves_the_requests_of(&self, other: &Self) -> bool {
        self.requested_units >= other.requested_units * (1.0 - SAME_SERVICE)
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

/// What a forecast starts from.
pub struct Premise<'a> {
    pub snapshot: &'a Snapshot,
    pub cluster: &'a RunningCluster,
    /// Without it, the autoscaler follows the user's table, if there is one.
    pub helper: Option<(&'a Settings, &'a MoveSettings)>,
    /// Spot groups that do not exist yet. Their nodes count at the mean of their types.
    pub unproven_groups: BTreeSet<GroupName>,
    pub drain: Option<DrainByHand<'a>>,
    pub load: DailyLoad,
    pub seed: u64,
}

impl Premise<'_> {
    fn strategy(&self) -> Strategy {
        let (snapshot, follows) = (self.snapshot, self.cluster.autoscaler.follows_priorities != Some(false));
        let ranker = match self.helper.filter(|_| follows) {
            Some((settings, _)) => Ranker::helper(settings.clone(), snapshot.hints.clone()),
            None => Ranker::fixed(baseline::original(snapshot).filter(|_| follows).unwrap_or_default()),
        };
        let moves = self.helper.map(|(_, moves)| moves.clone()).filter(MoveSettings::moves_nodes);
        Strategy { name: "", description: "", ranker, moves, planning_interval_factor: 10 }
    }

    /// Also gives the cluster as it is at the end. `None` if no group can be simulated.
    pub fn forecast(&self) -> Option<(Forecast, Snapshot, RunningCluster)> {
        let (snapshot, cluster, scenario) = (self.snapshot, self.cluster, two_days(self.load, self.seed));
        let mut setup = Setup::new(snapshot, Some(cluster), &scenario).ok()?;
        setup.unproven_groups.clone_from(&self.unproven_groups);
        let schedule = &mut setup.schedule;
        // Pods that have just been given new nodes fill them better than they will after a night, so the second day counts.
        (schedule.grown_at, schedule.ends_at) =
            if schedule.changes.is_empty() { (SETTLED_AFTER, SETTLED_AFTER + HOUR) } else { (DAY, 2 * DAY) };
        schedule.end_as_it_began();
        self.drain.into_iter().for_each(|drain| schedule.add_drain(drain));

        let (outcome, fleet, cloud) = run::run(&self.strategy(), &setup, || {});
        let (schedule, state) = (&setup.schedule, fleet.draft.cluster());
        let settled = || outcome.timeline.iter().filter(|sample| sample.at_seconds >= schedule.grown_at);
        let days_measured = (schedule.ends_at - schedule.grown_at) as f64 / DAY as f64;
        let forecast = Forecast {
            monthly_cost: outcome.monthly_cost.unwrap_or(0.0),
            risk: outcome.monthly_risk.unwrap_or(0.0),
            evictions_a_day: outcome.evictions_once_grown as f64 / days_measured,
            evictions_at_first: (outcome.evictions - outcome.evictions_once_grown) as f64,
            nodes_removed: cluster.nodes.keys().filter(|name| !fleet.machines.contains_key(*name)).count()
                as f64,
            swinging_workloads: schedule.kinds.len(),
            least_hourly_on_demand: settled()
                .map(|sample| sample.hourly_on_demand)
                .reduce(f64::min)
                .unwrap_or(0.0),
            hourly_maybe_committed: 0.0,
            pods_without_a_node: outcome.pods_stuck + schedule.left_out,
            requested_units: numbers::sum(settled().map(|sample| sample.requested_units))
                / settled().count().max(1) as f64,
        };
        let bounds = cluster.workloads.iter().filter_map(|one| Some((one.workload.clone(), one.bounds?)));
        let cluster = RunningCluster::of(state, cluster.autoscaler.clone(), &BTreeMap::from_iter(bounds));
        let Snapshot { now, groups, .. } = cloud.snapshot;
        let nodes = count_nodes(cluster.nodes.values(), &groups).into();
        let snapshot = Snapshot { now, groups, nodes, ..snapshot.clone() };
        let hourly_maybe_committed = crate::pricing::Unstated::of(&snapshot).hourly_list_price(&snapshot);
        Some((Forecast { hourly_maybe_committed, ..forecast }, snapshot, cluster))
    }
}
