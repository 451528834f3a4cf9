//! Simulates sets of changes, side by side, and never the same run twice.

use super::{change::Change, proposal::Proposal, sample::Sample};
use crate::simulation::{Forecast, Swing, side_by_side};
use std::{cell::RefCell, ops::Range};

/// A seed decides when each workload's day begins, and which pools AWS prefers.
const SEARCH_SEEDS: Range<u64> = 101..105;
const FINAL_SEEDS: Range<u64> = 201..213;
/// A run with moves takes a hundred times as long.
const SEEDS_WITH_MOVES: usize = 2;
/// A large cluster takes longer, and varies less from seed to seed.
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

    /// Good enough to choose by. For a large cluster, the figures are those of its sample.
    pub fn roughly(&self, sets: &[Vec<Change>], counts_moves: bool) -> Vec<Forecast> {
        let runs = |set| self.runs(set, Scope::SampleWithoutMoves, SEARCH_SEEDS);
        let without_moves = self.means(&Vec::from_iter(sets.iter().map(|set| runs(set))));
        if counts_moves { self.with_moves(sets, without_moves, SEARCH_SEEDS, 1.0) } else { without_moves }
    }

    /// For the whole cluster, on seeds that the search has not seen.
    pub fn closely(&self, sets: &[Vec<Change>]) -> Vec<Forecast> {
        let seeds = if self.sample.is_some() { SEEDS_OF_A_LARGE_CLUSTER } else { usize::MAX };
        let runs = |set| self.runs(set, Scope::WholeWithoutMoves, FINAL_SEEDS.take(seeds));
        let without_moves = self.means(&Vec::from_iter(sets.iter().map(|set| runs(set))));
        self.with_moves(
            sets,
            without_moves,
            FINAL_SEEDS,
            self.sample.as_ref().map_or(1.0, |sample| sample.share),
        )
    }

    /// Adds the difference that moves make on a few seeds of the sample, which is `share` of what `forecasts` are for.
    fn with_moves(
        &self,
        sets: &[Vec<Change>],
        forecasts: Vec<Forecast>,
        seeds: Range<u64>,
        share: f64,
    ) -> Vec<Forecast> {
        let pair = |set: &Vec<Change>| {
            let count = if self.today.with(set).moves_nodes() { SEEDS_WITH_MOVES } else { 0 };
            [Scope::SampleWithoutMoves, Scope::Sample]
                .map(|scope| self.runs(set, scope, seeds.clone().take(count)))
        };
        let pairs = self.means(&Vec::from_iter(sets.iter().flat_map(pair)));
        forecasts
            .iter()
            .zip(pairs.as_chunks().0)
            .map(|(one, [off, on])| one.changed_like(*off, *on, share))
            .collect()
    }

    fn runs(&self, changes: &[Change], scope: Scope, seeds: impl Iterator<Item = u64>) -> Vec<Run> {
        let is_whole = scope == Scope::SampleWithoutMoves && self.sample.is_none();
        let scope = if is_whole { Scope::WholeWithoutMoves } else { scope };
        seeds.map(|seed| Run { changes: changes.to_vec(), scope, seed }).collect()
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
