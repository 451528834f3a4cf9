//! The strategies that are compared.

use super::ranker::Ranker;
use crate::{
    inputs::snapshot::Snapshot,
    model::*,
    ranking::{baseline, score},
};

pub const YOURS: &str = "yours";
pub const RETURN_TO_SPOT: &str = "return to spot";
pub const CONSOLIDATION: &str = "consolidation";
pub const ORIGINAL: &str = "original table";
pub const STATIC: &str = "static spot-first";

pub struct Strategy {
    pub name: &'static str,
    pub description: &'static str,
    pub(super) ranker: Ranker,
    pub(super) moves: Option<MoveSettings>,
    /// How many times less often than the controller it looks for moves. That search is most of a run's work.
    pub(super) planning_interval_factor: u64,
}

/// `own` is compared too where it, or the snapshot's hints, make it differ from both presets.
pub fn all(snapshot: &Snapshot, own: &Settings, moves: &MoveSettings) -> Vec<Strategy> {
    let strategy = |name, description, ranker| Strategy {
        name,
        description,
        ranker,
        moves: None,
        planning_interval_factor: 1,
    };
    let presets = [Preset::Classic, Preset::Balanced].map(Settings::of);
    let is_own = !snapshot.hints.is_empty() || snapshot.keeps_table(own.preset) || !presets.contains(own);
    let [classic, balanced] =
        presets.map(|preset| Ranker::helper(preset, snapshot.hints.for_a_preset().into()));
    let yours = || Ranker::helper(own.clone(), snapshot.hints.clone());
    let moving =
        |name, description, moves| Strategy { moves: Some(moves), ..strategy(name, description, yours()) };
    let mut all = vec![
        strategy(
            STATIC,
            "a fixed table with every spot group above every on-demand one",
            Ranker::fixed(baseline::spot_first(snapshot)),
        ),
        strategy(
            "least-waste alone",
            "no table: the autoscaler takes the group that the pods fill best, at any price",
            Ranker::fixed(vec![None; snapshot.groups.len()]),
        ),
        strategy("classic", "the helper with the Go helper's scoring, without your tiers and rules", classic),
        strategy("balanced", "the helper's defaults, without your tiers and rules", balanced),
    ];
    all.extend(is_own.then(|| strategy(YOURS, "the helper with your settings, hints and flags", yours())));
    let ranking = std::cell::LazyCell::new(|| score::rank(snapshot, own));
    let is_selected =
        |reason| ranking.groups.iter().any(|group| group.is_selected_for(reason) || group.is_drained);
    all.extend(moves.return_to_spot.then(|| {
        let description = if is_selected(MoveReason::ReturnToSpot) {
            "the helper as you have it, and moves from on-demand to spot"
        } else {
            "nothing moves, since no returnToSpot rule selects a group; give --hints a file with such a rule"
        };
        moving(RETURN_TO_SPOT, description, MoveSettings { consolidates: false, ..moves.clone() })
    }));
    all.extend(moves.consolidates.then(|| {
        let description = if is_selected(MoveReason::Consolidation) {
            "the helper as you have it, and moves to free room and to cheaper nodes"
        } else {
            "no node is consolidated, since no consolidate rule selects a group; give --hints a file with such a rule"
        };
        moving(CONSOLIDATION, description, moves.clone())
    }));
    all.extend(baseline::original(snapshot).map(|table| {
        strategy(ORIGINAL, "the table that you wrote, without the helper", Ranker::fixed(table))
    }));
    all
}
