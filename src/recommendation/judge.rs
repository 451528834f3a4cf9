//! Simulates sets of changes, side by side, and never the same run twice.

use super::{change::Change, proposal::Proposal, sample::Sample};
use crate::simulation::{Forecast, Swing, side_by_side};
use std::{cell::RefCell, ops::Range};

/// A seed decides when each workload's day begins, and which pools AWS prefers.
const SEEDS: Range<u64> = 101..113;
const SEEDS_FOR_A_SHORT_LIST: usize = 3;
/// A run with moves takes a hundred times as long.
const SEEDS_WITH_MOVES: usize = 2;
/// A large cluster takes longer, and its bill varies less from seed to seed.
const SEEDS_OF_A_LARGE_CLUSTER: usize = 2;

/// How much of the cluster is simulated.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    WholeWithoutMoves,
    SampleWithoutMoves,
    Sample,
}

#[derive(Clone)]
struct Run {
    changes: Vec<Change>,
    scope: Scope,
    seed: u64,
}

/// The order of the changes makes no difference.
impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        (self.scope, self.seed, self.changes.len()) == (other.scope, other.seed, other.changes.len())
            && self.changes.iter().all(|one| other.changes.contains(one))
    }
}

pub struct Judge<'a> {
    pub today: &'a Proposal,
    pub sample: Option<Sample>,
    swing: Swing,
    done: RefCell<Vec<(Run, Forecast)>>,
}

impl<'a> Judge<'a> {
    pub fn new(today: &'a Proposal, swing: Swing) -> Self {
        Self { today, sample: Sample::of(today), swing, done: RefCell::default() }
    }

    fn without_moves(&self, sets: &[Vec<Change>], scope: Scope, seeds: usize) -> Vec<Forecast> {
        self.means(&Vec::from_iter(sets.iter().map(|set| self.runs(set, scope, seeds))))
    }

    /// Good enough to pass over most of many alternatives.
    pub fn roughly(&self, sets: &[Vec<Change>]) -> Vec<Forecast> {
        self.without_moves(sets, Scope::SampleWithoutMoves, SEEDS_FOR_A_SHORT_LIST)
    }

    /// Good enough to choose by. For a large cluster, the figures are those of its sample.
    pub fn closely(&self, sets: &[Vec<Change>], counts_moves: bool) -> Vec<Forecast> {
        let forecasts = self.without_moves(sets, Scope::SampleWithoutMoves, usize::MAX);
        if counts_moves { self.with_moves(sets, forecasts, 1.0) } else { forecasts }
    }

    /// For the whole cluster.
    pub fn wholly(&self, sets: &[Vec<Change>]) -> Vec<Forecast> {
        let Some(sample) = &self.sample else { return self.closely(sets, true) };
        let mut forecasts = self.without_moves(sets, Scope::WholeWithoutMoves, SEEDS_OF_A_LARGE_CLUSTER);
        // Risk depends on the pools that a seed prefers, whatever the cluster's size, so it needs all the seeds.
        forecasts
            .iter_mut()
            .zip(self.closely(sets, false))
            .for_each(|(whole, sampled)| whole.risk = sampled.risk);
        self.with_moves(sets, forecasts, sample.share)
    }

    /// Adds the difference that moves make on a few seeds of the sample, which is `share` of what `forecasts` are for.
    fn with_moves(&self, sets: &[Vec<Change>], forecasts: Vec<Forecast>, share: f64) -> Vec<Forecast> {
        let pair = |set: &Vec<Change>| {
            let count = if self.today.with(set).moves_nodes() { SEEDS_WITH_MOVES } else { 0 };
            [Scope::SampleWithoutMoves, Scope::Sample].map(|scope| self.runs(set, scope, count))
        };
        let pairs = self.means(&Vec::from_iter(sets.iter().flat_map(pair)));
        forecasts
            .iter()
            .zip(pairs.as_chunks().0)
            .map(|(one, [off, on])| one.changed_like(*off, *on, share))
            .collect()
    }

    fn runs(&self, changes: &[Change], scope: Scope, seeds: usize) -> Vec<Run> {
        let is_whole = scope == Scope::SampleWithoutMoves && self.sample.is_none();
        let scope = if is_whole { Scope::WholeWithoutMoves } else { scope };
        SEEDS.take(seeds).map(|seed| Run { changes: changes.to_vec(), scope, seed }).collect()
    }

    /// The mean of each list of runs.
    fn means(&self, lists: &[Vec<Run>]) -> Vec<Forecast> {
        let known = |run: &Run| {
            self.done.borrow().iter().find(|(done, _)| done == run).map(|(_, forecast)| *forecast)
        };
        let due = Vec::from_iter(lists.iter().flatten().filter(|run| known(run).is_none()).cloned());
        let (today, sample, swing) = (self.today, self.sample.as_ref(), self.swing);
        let forecasts = side_by_side(&due, |Run { changes, scope, seed }| {
            let mut proposal = today.with(changes);
            if let Some(moves) = proposal.helper.as_mut().filter(|_| *scope != Scope::Sample) {
                (moves.is_on, moves.consolidates) = (false, false);
            }
            match sample.filter(|_| *scope != Scope::WholeWithoutMoves) {
                Some(sample) => sample.take(proposal).forecast(swing, *seed),
                None => proposal.forecast(swing, *seed),
            }
        });
        self.done.borrow_mut().extend(due.into_iter().zip(forecasts));
        lists.iter().map(|runs| Forecast::mean(&Vec::from_iter(runs.iter().filter_map(known)))).collect()
    }
}
