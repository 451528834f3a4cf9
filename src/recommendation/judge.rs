//! Simulates sets of changes, side by side, and never the same run twice.

use super::{change::Change, proposal::Proposal, sample::Sample};
use crate::simulation::{DailyLoad, Forecast, side_by_side};
use std::{cell::RefCell, ops::Range};

/// A seed decides when each workload's day begins, and which pools AWS prefers.
const SEEDS: Range<u64> = 101..109;
/// For a first look, and for runs with moves, which take fifty times as long.
const FEW_SEEDS: usize = 2;

#[derive(Clone)]
struct Run {
    changes: Vec<Change>,
    has_moves: bool,
    /// Of the whole of a large cluster, and not of its sample.
    is_whole: bool,
    seed: u64,
}

/// The order of the changes makes no difference.
impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        (self.has_moves, self.is_whole, self.seed, self.changes.len())
            == (other.has_moves, other.is_whole, other.seed, other.changes.len())
            && self.changes.iter().all(|one| other.changes.contains(one))
    }
}

pub struct Judge<'a> {
    pub today: &'a Proposal,
    pub sample: Option<Sample>,
    load: DailyLoad,
    done: RefCell<Vec<(Run, Forecast)>>,
}

fn runs(changes: &[Change], has_moves: bool, seeds: usize) -> Vec<Run> {
    // Without moves, all settings for them only say that the helper runs.
    let plain = |change: &Change| match change {
        Change::RestartSingleReplicas if !has_moves => None,
        _ if !has_moves && change.turns_moves_on() => {
            Some(Change::RunHelper).filter(|helper| !changes.contains(helper))
        }
        other => Some(other.clone()),
    };
    let changes = Vec::from_iter(changes.iter().filter_map(plain));
    SEEDS.take(seeds).map(|seed| Run { changes: changes.clone(), has_moves, is_whole: false, seed }).collect()
}

impl<'a> Judge<'a> {
    pub fn new(today: &'a Proposal, load: DailyLoad) -> Self {
        Self { today, sample: Sample::of(today), load, done: RefCell::default() }
    }

    /// Good enough to pass over most alternatives.
    pub fn roughly(&self, sets: &[Vec<Change>]) -> Vec<Forecast> {
        self.means(sets.iter().map(|set| runs(set, false, FEW_SEEDS)))
    }

    /// On all seeds without moves. `counts_moves` adds the difference that those make on a few seeds.
    pub fn closely(&self, sets: &[Vec<Change>], counts_moves: bool) -> Vec<Forecast> {
        let three = |set: &Vec<Change>| {
            let few = if counts_moves && self.today.with(set).moves_nodes() { FEW_SEEDS } else { 0 };
            // A cheaper type of the same size changes no move, so sets that differ only by one share these slow runs.
            let shaping =
                Vec::from_iter(set.iter().filter(|one| !matches!(one, Change::SwitchTypes(_))).cloned());
            [runs(&shaping, true, few), runs(&shaping, false, few), runs(set, false, usize::MAX)]
        };
        let means = self.means(sets.iter().flat_map(three));
        means.as_chunks().0.iter().map(|[on, off, all]| all.changed_like(*off, *on)).collect()
    }

    /// A small cluster packs worse than a large one, so a sample is good enough to choose by, but not to promise by.
    pub fn wholly(&self, sets: &[Vec<Change>]) -> Vec<Forecast> {
        let sampled = self.closely(sets, true);
        let Some(sample) = &self.sample else { return sampled };
        let whole = |set: &Vec<Change>| {
            Vec::from_iter(runs(set, false, 1).into_iter().map(|run| Run { is_whole: true, ..run }))
        };
        let each = self.means(sets.iter().map(whole)).into_iter().zip(self.closely(sets, false)).zip(sampled);
        each.map(|((whole, off), on)| {
            let mut forecast = whole.changed_like(off, on);
            forecast.evictions_a_day =
                (whole.evictions_a_day + (on.evictions_a_day - off.evictions_a_day) / sample.share).max(0.0);
            // Risk depends on the pools that a seed prefers, whatever the cluster's size, so it needs all the seeds.
            forecast.risk = on.risk;
            forecast
        })
        .collect()
    }

    /// The mean of each list of runs.
    fn means(&self, lists: impl Iterator<Item = Vec<Run>>) -> Vec<Forecast> {
        let known = |run: &Run| {
            self.done.borrow().iter().find(|(done, _)| done == run).map(|(_, forecast)| *forecast)
        };
        let (lists, mut due) = (Vec::from_iter(lists), Vec::new());
        for run in lists.iter().flatten() {
            if known(run).is_none() && !due.contains(run) {
                due.push(run.clone());
            }
        }
        let (today, sample, load) = (self.today, self.sample.as_ref(), self.load);
        let forecasts = side_by_side(&due, |Run { changes, has_moves, is_whole, seed }| {
            let mut proposal = today.with(changes);
            if let Some(moves) = proposal.helper.as_mut().filter(|_| !has_moves) {
                (moves.return_to_spot, moves.consolidates) = (false, false);
            }
            match sample.filter(|_| !is_whole) {
                Some(sample) => sample.take(proposal).forecast(load, *seed),
                None => proposal.forecast(load, *seed),
            }
        });
        self.done.borrow_mut().extend(due.into_iter().zip(forecasts));
        lists.iter().map(|runs| Forecast::mean(&Vec::from_iter(runs.iter().filter_map(known)))).collect()
    }
}
