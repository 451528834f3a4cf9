//! Chooses changes one kind after another, each on top of those chosen so far.

mod combinations;
mod state;

use super::{
    Request,
    alike_groups::AlikeGroups,
    change::{Change, Flag},
    judge::Judge,
    options::{on_demand, pins, settings, sizes},
};
use crate::simulation::Forecast;
use state::Search;

/// How often `search` tells of its progress.
pub const STEPS: u64 = 7;
/// Runs of the same cluster differ by about this share of the bill, so a smaller saving may be chance.
const LEAST_SAVING: f64 = 0.01;
const LEAST_DOLLARS: f64 = 10.0;
/// Runs of the same cluster differ in risk by about this much.
pub const SAME_RISK: f64 = 0.001;
/// The search aims this far below the limit of risk, since other seeds would give a slightly different figure.
pub const ROOM_FOR_CHANCE: f64 = 0.003;
/// Only so many sets of alike groups get new groups, the largest first.
const MOST_SETS: usize = 4;
/// For a change whose risk new groups may take away later.
const ANY_RISK: f64 = f64::INFINITY;

pub fn least_saving(monthly_cost: f64) -> f64 {
    (monthly_cost * LEAST_SAVING).max(LEAST_DOLLARS)
}

fn aim_for(most_risk: f64) -> f64 {
    (most_risk - ROOM_FOR_CHANCE).max(most_risk * 0.9)
}

/// A further saving that the user would have to allow.
pub struct Apart {
    pub needs_graviton: bool,
    /// As a share of the bill that the other changes leave.
    pub saving: f64,
    pub added_risk: f64,
}

pub struct Found {
    /// The largest saving first.
    pub lines: Vec<Vec<Change>>,
    pub apart: Vec<Apart>,
}

/// The autoscaler's threshold, minimum sizes, and the on-demand groups.
fn trim_groups(search: &mut Search, judge: &Judge, sets: &[AlikeGroups]) {
    search.choose(settings::scale_down(judge.today), ANY_RISK);
    search.choose(settings::thresholds(judge.today), ANY_RISK);
    sizes::options(sets, judge.today).into_iter().for_each(|options| search.choose(options, ANY_RISK));
    for set in sets.iter().take(MOST_SETS) {
        on_demand::drains(set, judge.today).into_iter().for_each(|options| search.choose(options, ANY_RISK));
        search.choose(on_demand::cheaper_types(set, &search.proposal()), ANY_RISK);
    }
}

/// The helper's ranking, the workloads, and the autoscaler's lesser flags.
fn tune(search: &mut Search, judge: &Judge, most_risk: f64) {
    search.choose(settings::helper(judge.today), most_risk);
    search.choose(settings::tiers(&search.proposal()), most_risk);
    pins::options(judge.today).into_iter().for_each(|options| search.choose(options, most_risk));
    settings::other_flags(&search.proposal())
        .into_iter()
        .for_each(|options| search.choose(options, most_risk));
}

pub fn search(judge: &Judge, request: Request, step_done: impl Fn()) -> Found {
    let (mut search, all_sets) = (Search::new(judge), AlikeGroups::of(judge.today));
    let sets = all_sets.get(..MOST_SETS).unwrap_or(&all_sets);
    let limit = |today: Forecast| request.max_risk.unwrap_or(0.0).max(today.risk);
    let most_risk = limit(search.so_far);
    trim_groups(&mut search, judge, &all_sets);
    step_done();

    let start = search.clone();
    let with_groups = |request: Request, most_risk: f64| {
        let mut search = start.clone();
        search.choose_groups(sets, request, aim_for(most_risk));
        search.trade_changes_for_risk(sets, request, most_risk);
        step_done();
        search
    };
    search = with_groups(request, most_risk);
    let with_allowed_groups = search.so_far;
    let on_graviton = with_groups(Request { allows_graviton: true, ..request }, most_risk).so_far;
    let at_any_risk = with_groups(Request { max_risk: Some(1.0), ..request }, ANY_RISK).so_far;
    tune(&mut search, judge, aim_for(most_risk).max(with_allowed_groups.risk));

    search.measure(true);
    let most_risk = limit(judge.closely(&[Vec::new()], true).pop().unwrap_or_default());
    let mut moving = search.clone();
    search.shed_risk(most_risk);
    step_done();
    // A higher threshold removes the nodes that consolidation would, with less care, so it must prove itself again.
    let threshold = moving.give_up(|change| matches!(change, Change::AutoscalerFlag(Flag::Threshold(_))));
    let helps = [pins::restarts, pins::second_replicas];
    moving.choose_moves(settings::consolidation(&moving.proposal()), helps);
    if let Some(change) = settings::return_to_spot(&moving.proposal()) {
        moving.choose_moves(Some(change), helps);
    }
    let with_all_moves = moving.so_far;
    step_done();
    if moving.proposal().moves_nodes() {
        if !moving.is_within(most_risk) {
            moving.choose_groups(sets, request, aim_for(most_risk));
        }
        moving.trade_changes_for_risk(sets, request, most_risk);
        moving.choose(threshold, most_risk);
    }
    step_done();

    let is_better = moving.is_within(most_risk) && search.would_gain_by(&moving.so_far, ANY_RISK);
    let best = if is_better { moving } else { search };
    let apart = |needs_graviton, from: Forecast, to: Forecast| {
        let saving = 1.0 - to.monthly_cost / from.monthly_cost;
        (saving >= 2.0 * LEAST_SAVING).then_some(Apart {
            needs_graviton,
            saving,
            added_risk: to.risk - from.risk,
        })
    };
    let apart = [
        apart(true, with_allowed_groups, on_graviton),
        apart(false, best.so_far, with_all_moves.changed_like(with_allowed_groups, at_any_risk)),
    ];
    Found { lines: best.lines(), apart: apart.into_iter().flatten().collect() }
}
