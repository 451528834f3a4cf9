//! A seeded model of the autoscaler, the scheduler and AWS, driven by the real scorer and renderer.
//!
//! Every strategy meets the same stream of pods and the same dry pools. No I/O and no clock.

mod autoscaler;
mod cloud;
mod fleet;
pub mod history;
mod measure;
mod ranker;
mod run;
#[cfg(test)]
mod tests;
pub mod view;
mod workload;

use crate::{
    model::{Market, Preset, Settings},
    ranking::snapshot::Snapshot,
};
use history::History;
use measure::Outcome;
use ranker::Ranker;
use serde::Serialize;
use std::sync::Arc;

/// Seconds since the start of a run.
type Seconds = u64;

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
    /// How long the run lasts, once any growth is over.
    pub duration_seconds: Seconds,
    /// The chance that a spot pool is dry in any one hour.
    pub dry_percent: u8,
    /// Of the dry pools, those whose launches report no failure, so that the autoscaler times out.
    pub silent_percent: u8,
    #[serde(skip)]
    pub history: History,
}

#[derive(Serialize)]
pub struct Comparison {
    version: u32,
    scenario: Scenario,
    groups: usize,
    /// Groups that the model's pods cannot use, each with the reason.
    left_out: Vec<String>,
    strategies: Vec<Outcome>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "no group can be simulated: the model needs a Linux group without accelerators, whose size and price are known"
)]
pub struct NothingToSimulate;

/// `own` is compared too where it, or the snapshot's hints, make it differ from both presets.
pub fn compare(
    snapshot: &Snapshot,
    own: &Settings,
    scenario: Scenario,
    starting: impl Fn(&str),
) -> Result<Comparison, NothingToSimulate> {
    let (offers, left_out) = cloud::offers(snapshot);
    let menu =
        workload::menu(scenario.shape, |request| offers.iter().any(|offer| offer.template.holds(request)));
    if menu.is_empty() {
        return Err(NothingToSimulate);
    }
    let spot_first =
        snapshot.groups.iter().map(|group| if group.next_market() == Market::Spot { 50 } else { 10 });
    let presets = [Preset::Classic, Preset::Balanced].map(Settings::of);
    let has_hints = snapshot.hints.pattern_count() + snapshot.hints.rules.len() > 0;
    let own = (has_hints || !presets.contains(own))
        .then(|| ("yours", Ranker::helper(own.clone(), snapshot.hints.clone())));
    let [classic, balanced] = presets.map(|preset| Ranker::helper(preset, Arc::default()));
    let strategies = [
        ("static spot-first", Ranker::fixed(spot_first.collect())),
        ("least-waste alone", Ranker::fixed(vec![0; snapshot.groups.len()])),
        ("classic", classic),
        ("balanced", balanced),
    ];
    let run = |(name, ranker)| {
        starting(name);
        run::run(name, ranker, snapshot, &offers, &menu, &scenario)
    };
    let strategies = strategies.into_iter().chain(own).map(run).collect();
    Ok(Comparison { version: 1, groups: offers.len(), left_out, strategies, scenario })
}
