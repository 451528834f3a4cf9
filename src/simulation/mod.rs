//! A seeded model of the autoscaler, the scheduler and AWS, driven by the real scorer and renderer.
//!
//! Every strategy serves the same pods and meets the same dry pools. No I/O and no clock.

mod autoscaler;
pub mod availability;
mod cloud;
mod demand;
mod estimate;
mod fleet;
mod forecast;
mod groups;
pub mod history;
pub mod measure;
mod mover;
mod nodes;
mod queue;
mod ranker;
mod run;
mod scheduler;
mod setup;
mod strategy;
#[cfg(test)]
pub mod tests;

use crate::{
    inputs::snapshot::{Snapshot, running::RunningCluster},
    model::{MoveSettings, Settings, ShortNames},
};
pub use demand::{DrainByHand, PodMix, Swing};
pub use forecast::{DailyLoad, Forecast, Premise, present_bill};
use history::History;
use measure::Outcome;
#[cfg(test)]
pub use mover::placeholder;
use serde::Serialize;
use setup::Setup;
use std::sync::atomic::{AtomicU64, Ordering};
pub use strategy::{ORIGINAL, STATIC, YOURS};

/// Ordinary waits for nodes make the pods of two strategies run for times that differ by less than this share.
const SAME_SERVICE: f64 = 0.01;

/// Seconds since the start of a run.
pub type Seconds = u64;

const DAY: Seconds = 24 * 3600;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    /// The running cluster, whose workloads shrink and swell each day
    DayAndNight,
    /// Pods of mixed sizes grow the fleet to --nodes, and then demand rises and falls
    Growth,
    /// Small pods come one at a time, and leave after some hours
    Trickle,
    /// One burst of pods while every spot pool is dry
    DrySpot,
}

#[derive(Clone, Debug, Serialize)]
pub struct Scenario {
    pub shape: Shape,
    pub seed: u64,
    pub nodes: u32,
    pub swing: Swing,
    /// How long the change between day and night takes.
    pub ramp_seconds: Seconds,
    /// `None` takes the snapshot's own demand, where it has any.
    pub pod_mix: Option<PodMix>,
    /// Whether the helper sees the pods.
    pub watch_pods: bool,
    /// How long the run lasts, once any growth is over.
    pub duration_seconds: Seconds,
    /// The chance that a spot pool is dry in any one hour.
    pub dry_percent: u8,
    /// Of the dry pools, those whose launches report no failure, so that the autoscaler times out.
    pub silent_percent: u8,
    /// How long all spot is dry each day.
    pub daily_drought_seconds: Seconds,
    #[serde(skip)]
    pub moves: MoveSettings,
    #[serde(skip)]
    pub history: History,
    #[serde(skip)]
    pub availability: availability::Availability,
}

impl Scenario {
    /// The start and the end of the latest daily drought to have begun.
    fn last_drought(&self, now: Seconds) -> Option<(Seconds, Seconds)> {
        // While demand rises: a drought in which no node is needed buys no on-demand.
        const FIRST_AT: Seconds = 9 * 3600;

        let start = FIRST_AT + now.checked_sub(FIRST_AT)? / DAY * DAY;
        (self.daily_drought_seconds > 0).then_some((start, start + self.daily_drought_seconds))
    }
}

#[derive(Serialize)]
pub struct Comparison {
    version: u32,
    /// The bill of the running cluster, as `report` gives it. `None` where the pods are made up.
    pub starting_monthly_cost: Option<f64>,
    pub commitment_notice: Option<crate::pricing::CommitmentNotice>,
    /// Nodes that it leaves out, since AWS gave no price for them.
    pub unpriced_nodes: usize,
    pub scenario: Scenario,
    pub groups: usize,
    /// How many pods each strategy is given, and where they come from.
    pub pods: usize,
    pub pod_source: String,
    /// Pending pods that no group could ever take.
    pub pods_left_out: usize,
    /// Set where the autoscaler's flags could not be read.
    pub assumption: Option<String>,
    /// The strategy with the lowest bill, of those that placed the most pods. `None` if another costs as little.
    pub cheapest: Option<&'static str>,
    /// Groups that the model's pods cannot use, each with the reason.
    pub left_out: Vec<String>,
    #[serde(skip)]
    pub names: ShortNames,
    pub strategies: Vec<Outcome>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "no group can be simulated: the model needs a Linux group without accelerators or taints, whose size and price are known"
)]
pub struct NothingToSimulate;

/// Without a `cluster`, the pods are made up. `progress` is told how many steps are done, and of how many.
pub fn compare(
    snapshot: &Snapshot,
    cluster: Option<&RunningCluster>,
    own: &Settings,
    scenario: Scenario,
    progress: impl Fn(u64, u64) + Sync,
) -> Result<Comparison, NothingToSimulate> {
    let snapshot = &if cluster.is_some() { snapshot.clone() } else { setup::without_its_cluster(snapshot) };
    let (setup, all) =
        (Setup::new(snapshot, cluster, &scenario)?, strategy::all(snapshot, own, &scenario.moves));
    let (steps_done, steps) = (AtomicU64::new(0), all.len() as u64 * run::STEPS);
    let step_done = || progress(steps_done.fetch_add(1, Ordering::Relaxed) + 1, steps);
    let run = |strategy| Ok(run::run(strategy, &Setup::new(snapshot, cluster, &scenario)?, step_done).0);
    let strategies = side_by_side(&all, run).into_iter().collect::<Result<Vec<_>, _>>()?;
    let (starting_monthly_cost, unpriced_nodes) = cluster.map(|_| measure::starting_bill(&setup)).unzip();
    let Setup { left_out, schedule, autoscaler, .. } = setup;
    Ok(Comparison {
        version: 1,
        starting_monthly_cost,
        commitment_notice: cluster.and_then(|_| crate::pricing::CommitmentNotice::of(setup.snapshot)),
        unpriced_nodes: unpriced_nodes.unwrap_or(0),
        groups: snapshot.groups.len() - left_out.len(),
        pods: schedule.pod_count(),
        pod_source: schedule.description,
        pods_left_out: schedule.left_out,
        assumption: autoscaler.assumption(),
        cheapest: if let [alone] = equally_cheap(&strategies)[..] { Some(alone.name) } else { None },
        left_out,
        names: ShortNames::new(&snapshot.groups),
        strategies,
        scenario,
    })
}

/// On a thread for each core, since each run holds a copy of the cluster. The results are in the order of the items.
pub fn side_by_side<'i, I: Sync, O: Send>(items: &'i [I], work: impl Fn(&'i I) -> O + Sync) -> Vec<O> {
    let (cores, next) = (std::thread::available_parallelism().map_or(1, usize::from), AtomicU64::new(0));
    let take_next = || {
        let index = next.fetch_add(1, Ordering::Relaxed) as usize;
        Some((index, work(items.get(index)?)))
    };
    let mut results = std::thread::scope(|scope| {
        let threads =
            Vec::from_iter((0..cores).map(|_| scope.spawn(|| Vec::from_iter(std::iter::from_fn(take_next)))));
        let joined = threads.into_iter().map(|thread| thread.join());
        Vec::from_iter(joined.flat_map(|own| own.unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

impl Outcome {
    /// A strategy that leaves pods without a node, or lets them wait for hours, is not cheaper for it.
    pub fn placed_the_same_pods_as(&self, other: &Self) -> bool {
        let (least, most) = (
            self.requested_units.min(other.requested_units),
            self.requested_units.max(other.requested_units),
        );
        self.pods_never_placed == other.pods_never_placed && least >= most * (1.0 - SAME_SERVICE)
    }
}

/// Only those compete that placed the same pods as the one that placed the most.
pub fn cheapest_first(strategies: &[Outcome]) -> Vec<&Outcome> {
    let by_service = |a: &&Outcome, b: &&Outcome| {
        b.pods_never_placed.cmp(&a.pods_never_placed).then(a.requested_units.total_cmp(&b.requested_units))
    };
    let best = strategies.iter().max_by(by_service);
    let competes = |one: &&Outcome| {
        one.monthly_cost.is_some() && best.is_some_and(|best| one.placed_the_same_pods_as(best))
    };
    let mut served = Vec::from_iter(strategies.iter().filter(competes));
    // Where the user's own table is as cheap as any, nothing is gained by leaving it.
    served.sort_by_key(|one| {
        (one.monthly_cost.map(|cost| (cost * 100.0).round() as u64), one.name != ORIGINAL)
    });
    served
}

/// The cheapest, and those that cost so little more that chance could have put them first.
pub fn equally_cheap(strategies: &[Outcome]) -> Vec<&Outcome> {
    const SAME_BILL: f64 = 0.005;
    let mut all = cheapest_first(strategies);
    let least = all.first().and_then(|best| best.monthly_cost);
    all.retain(|one| one.monthly_cost <= least.map(|least| least * (1.0 + SAME_BILL)));
    all
}

/// The index that lies at `share`, from 0 to 1, of the way through the weights.
fn pick_weighted(mut weights: impl Iterator<Item = f64> + Clone, share: f64) -> usize {
    let mut left = share * weights.clone().sum::<f64>();
    let is_reached = |weight: f64| {
        left -= weight;
        left < 0.0
    };
    weights.position(is_reached).unwrap_or(0)
}
