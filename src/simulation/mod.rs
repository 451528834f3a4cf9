//! A seeded model of the autoscaler, the scheduler and AWS, driven by the real scorer and renderer.
//!
//! Every strategy serves the same pods and meets the same dry pools. No I/O and no clock.

mod autoscaler;
pub mod availability;
mod cloud;
mod cluster;
mod estimate;
mod fleet;
pub mod history;
pub mod measure;
mod menu;
mod mover;
mod ranker;
mod run;
mod setup;
mod spacing;
#[cfg(test)]
mod tests;
mod workload;

pub use menu::PodMix;

use crate::inputs::hints::Hints;
use crate::{
    inputs::snapshot::Snapshot,
    model::{Preset, ReturnSettings, Settings, ShortNames},
    ranking::baseline,
};
use history::History;
use measure::Outcome;
use mover::Mover;
use ranker::Ranker;
use serde::Serialize;
use setup::Setup;

pub const YOURS: &str = "yours";
pub const RETURNING: &str = "return to spot";
pub const ORIGINAL: &str = "original table";
pub const STATIC: &str = "static spot-first";

/// Seconds since the start of a run.
pub type Seconds = u64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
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
    pub returning: ReturnSettings,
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
        const DAY: Seconds = 24 * 3600;
        let start = FIRST_AT + now.checked_sub(FIRST_AT)? / DAY * DAY;
        (self.daily_drought_seconds > 0).then_some((start, start + self.daily_drought_seconds))
    }
}

#[derive(Serialize)]
pub struct Comparison {
    version: u32,
    pub scenario: Scenario,
    pub groups: usize,
    /// How many pods each strategy is given, and where they come from.
    pub pods: usize,
    pub pod_source: String,
    /// The strategy with the lowest bill, of those that placed the most pods.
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

/// `own` is compared too where it, or the snapshot's hints, make it differ from both presets.
pub fn compare(
    snapshot: &Snapshot,
    own: &Settings,
    scenario: Scenario,
    starting: impl Fn(&str),
) -> Result<Comparison, NothingToSimulate> {
    // The made-up fleet lacks the nodes that use the commitments today, so they would seem to have room.
    let snapshot = &Snapshot { hints: snapshot.hints.without_commitments().into(), ..snapshot.clone() };
    let setup = Setup::new(snapshot, &scenario)?;
    let original = baseline::original(snapshot).map(|table| (ORIGINAL, Ranker::fixed(table)));
    let presets = [Preset::Classic, Preset::Balanced].map(Settings::of);

    let returning =
        scenario.returning.is_on.then(|| (RETURNING, Ranker::helper(own.clone(), snapshot.hints.clone())));
    let own = (!snapshot.hints.is_empty() || snapshot.keeps_table(own.preset) || !presets.contains(own))
        .then(|| (YOURS, Ranker::helper(own.clone(), snapshot.hints.clone())));
    let [classic, balanced] = presets.map(|preset| Ranker::helper(preset, Hints::without_tiers().into()));
    let strategies = [
        (STATIC, Ranker::fixed(baseline::spot_first(snapshot))),
        ("least-waste alone", Ranker::fixed(vec![None; snapshot.groups.len()])),
        ("classic", classic),
        ("balanced", balanced),
    ];
    let run = |(name, ranker)| {
        starting(name);
        run::run(name, ranker, (name == RETURNING).then(|| Mover::new(&setup)), &setup)
    };

    let strategies: Vec<_> =
        strategies.into_iter().chain(own).chain(returning).chain(original).map(run).collect();
    let Setup { usable_groups, left_out, menu, workload, .. } = setup;
    let cheapest = cheapest_first(&strategies).first().map(|outcome| outcome.name);
    Ok(Comparison {
        version: 1,
        groups: usable_groups,
        pods: workload.pods.len(),
        pod_source: menu.description,
        cheapest,
        left_out,
        names: ShortNames::new(&snapshot.groups),
        strategies,
        scenario,
    })
}

/// A strategy that leaves pods without a node is not cheaper for it, so only those that placed the most compete.
pub fn cheapest_first(strategies: &[Outcome]) -> Vec<&Outcome> {
    let fewest = strategies.iter().map(|outcome| outcome.pods_never_placed).min();
    let mut served: Vec<_> = strategies
        .iter()
        .filter(|outcome| Some(outcome.pods_never_placed) == fewest && outcome.monthly_cost.is_some())
        .collect();
    served.sort_by(|a, b| a.monthly_cost.partial_cmp(&b.monthly_cost).unwrap_or(std::cmp::Ordering::Equal));
    served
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
