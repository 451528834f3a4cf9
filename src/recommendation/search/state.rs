//! The changes that have been chosen so far, and the ways to add to them or give some up.

use super::{LEAST_SAVING, SAME_RISK, aim_for, combinations, least_saving};
use crate::{
    model::*,
    recommendation::{Request, alike_groups::AlikeGroups, change::Change, judge::Judge, proposal::Proposal},
    simulation::Forecast,
};

/// What an eviction is taken to cost when two changes are compared. It makes the calmer of two near equals win.
const DOLLARS_FOR_AN_EVICTION: f64 = 0.05;
/// One point of risk above the aim weighs as much as a tenth of the bill.
const WEIGHT_OF_EXCESS_RISK: f64 = 10.0;
/// Of the alternatives that gain at a first look, only so many are simulated on all seeds.
const SHORT_LIST: usize = 4;
/// New groups may add this much to the largest zone's share of the capacity. Chance adds up to half of it.
const MOST_ADDED_TO_A_ZONE: f64 = 0.1;
/// How often the groups are chosen again after giving up a change. Each time takes some seconds.
const MOST_TRADES: usize = 2;

/// With what it did at the time when it was chosen.
#[derive(Clone)]
struct Chosen {
    change: Change,
    saving: f64,
    added_risk: f64,
}

#[derive(Clone)]
pub struct Search<'a> {
    judge: &'a Judge<'a>,
    today: Forecast,
    chosen: Vec<Chosen>,
    pub so_far: Forecast,
    /// Moves are slow to simulate, so the changes before them are chosen as if they were off.
    counts_moves: bool,
}

impl<'a> Search<'a> {
    pub fn new(judge: &'a Judge<'a>) -> Self {
        let today = judge.closely(&[Vec::new()], false).pop().unwrap_or_default();
        Self { judge, today, chosen: Vec::new(), so_far: today, counts_moves: false }
    }

    fn changes(&self) -> Vec<Change> {
        self.chosen.iter().map(|one| one.change.clone()).collect()
    }

    /// The changes so far with each of these on top.
    fn with_each(&self, further: &[Vec<Change>]) -> Vec<Vec<Change>> {
        further.iter().map(|further| [self.changes(), further.clone()].concat()).collect()
    }

    pub fn proposal(&self) -> Proposal {
        self.judge.today.with(&self.changes())
    }

    pub fn measure(&mut self, counts_moves: bool) {
        self.counts_moves = counts_moves;
        self.so_far = self.judge.closely(&[self.changes()], counts_moves).pop().unwrap_or_default();
    }

    fn badness(&self, forecast: &Forecast, most_risk: f64) -> f64 {
        forecast.monthly_cost
            + self.today.monthly_cost * WEIGHT_OF_EXCESS_RISK * (forecast.risk - most_risk).max(0.0)
            + forecast.evictions_a_day * HOURS_PER_MONTH / 24.0 * DOLLARS_FOR_AN_EVICTION
    }

    pub fn would_gain_by(&self, forecast: &Forecast, most_risk: f64) -> bool {
        let bar = self.badness(&self.so_far, most_risk) - least_saving(self.today.monthly_cost);
        forecast.places_the_pods_of(&self.today) && self.badness(forecast, most_risk) < bar
    }

    pub fn is_within(&self, most_risk: f64) -> bool {
        self.so_far.risk <= most_risk + SAME_RISK
    }

    fn take(&mut self, change: Change) {
        let before = self.so_far;
        self.chosen.push(Chosen { change, saving: 0.0, added_risk: 0.0 });
        self.measure(self.counts_moves);
        if let Some(new) = self.chosen.last_mut() {
            (new.saving, new.added_risk) =
                (before.monthly_cost - self.so_far.monthly_cost, self.so_far.risk - before.risk);
        }
    }

    pub fn give_up(&mut self, is_meant: impl Fn(&Change) -> bool) -> Vec<Change> {
        let given_up =
            self.chosen.extract_if(.., |one| is_meant(&one.change)).map(|one| one.change).collect();
        self.measure(self.counts_moves);
        given_up
    }

    /// What each alternative would give on top of the changes so far, by a first look.
    fn guesses(&self, alternatives: &[Vec<Change>]) -> Vec<Forecast> {
        let before = self.judge.roughly(&[self.changes()]).pop().unwrap_or_default();
        let each = self.judge.roughly(&self.with_each(alternatives));
        each.into_iter().map(|after| self.so_far.changed_like(before, after)).collect()
    }

    fn crowds_a_zone(&self, changes: &[Change], forecast: &Forecast) -> bool {
        changes.iter().any(|change| !change.new_groups().is_empty())
            && forecast.largest_zone > self.so_far.largest_zone + MOST_ADDED_TO_A_ZONE
    }

    /// Those that are worth a closer look, by a guess for each.
    fn short_list(&self, mut guessed: Vec<(Vec<Change>, Forecast)>, most_risk: f64) -> Vec<Vec<Change>> {
        let badness = |forecast: &Forecast| self.badness(forecast, most_risk);
        let bar = badness(&self.so_far) - self.today.monthly_cost * LEAST_SAVING / 3.0;
        guessed.retain(|(changes, guess)| badness(guess) < bar && !self.crowds_a_zone(changes, guess));
        guessed.sort_by(|a, b| badness(&a.1).total_cmp(&badness(&b.1)));
        // Alternatives that differ only in a group that never grows have the same figures.
        guessed.dedup_by(|a, b| a.1 == b.1);
        guessed.into_iter().take(SHORT_LIST).map(|(changes, _)| changes).collect()
    }

    /// Takes the best of the alternatives, if it is better than none by enough.
    fn take_best(&mut self, alternatives: Vec<Vec<Change>>, most_risk: f64) {
        let badness = |forecast: &Forecast| self.badness(forecast, most_risk);
        let forecasts = self.judge.closely(&self.with_each(&alternatives), self.counts_moves);
        let judged = alternatives.into_iter().zip(forecasts);
        let better = judged.filter(|(changes, forecast)| {
            self.would_gain_by(forecast, most_risk) && !self.crowds_a_zone(changes, forecast)
        });
        if let Some((changes, _)) = better.min_by(|a, b| badness(&a.1).total_cmp(&badness(&b.1))) {
            changes.into_iter().for_each(|change| self.take(change));
        }
    }

    /// Takes at most one of them.
    pub fn choose(&mut self, options: Vec<Change>, most_risk: f64) {
        let mut alternatives = Vec::from_iter(options.into_iter().map(|option| vec![option]));
        if !self.counts_moves && !alternatives.is_empty() {
            let guesses = self.guesses(&alternatives);
            alternatives = self.short_list(alternatives.into_iter().zip(guesses).collect(), most_risk);
        }
        self.take_best(alternatives, most_risk);
    }

    /// Tries a kind of move together with what would free more nodes for it, since it may pay only then.
    pub fn choose_moves(&mut self, kind: Option<Change>, helps: [fn(&Proposal) -> Vec<Change>; 2]) {
        let mut trial = self.clone();
        kind.into_iter().for_each(|change| trial.take(change));
        for options in helps {
            trial.choose(options(&trial.proposal()), f64::INFINITY);
        }
        if self.would_gain_by(&trial.so_far, f64::INFINITY) {
            *self = trial;
        }
    }

    /// Chooses the new groups of all sets together, in place of any chosen before, for the risk that moves leave them.
    pub fn choose_groups(&mut self, sets: &[AlikeGroups], request: Request, most_risk: f64) {
        let (with_moves, counts_moves) = (self.so_far.risk, self.counts_moves);
        self.measure(false);
        let most_risk = most_risk - (with_moves - self.so_far.risk);
        self.give_up(|change| !change.new_groups().is_empty());
        let guessed =
            combinations::of(sets, request, self.judge.today, (&self.proposal(), self.so_far), |options| {
                self.guesses(options)
            });
        self.take_best(self.short_list(guessed, most_risk), most_risk);
        self.measure(counts_moves);
    }

    /// Gives up the change that saved the least for the risk that it added. Says whether there was one.
    fn shed_a_change(&mut self, most_risk: f64) -> bool {
        let excess = self.so_far.risk - most_risk;
        let price = |one: &Chosen| one.saving / one.added_risk.min(excess);
        let has_dependents = |one: &Chosen| {
            one.change.turns_moves_on() && self.chosen.iter().any(|other| other.change.only_helps_moves())
        };
        let risky = self.chosen.iter().filter(|one| one.added_risk > 0.0 && !has_dependents(one));
        let Some(least) = risky.min_by(|a, b| price(a).total_cmp(&price(b))).map(|one| one.change.clone())
        else {
            return false;
        };
        self.give_up(|change| *change == least);
        true
    }

    pub fn shed_risk(&mut self, most_risk: f64) {
        while !self.is_within(most_risk) && self.shed_a_change(most_risk) {}
    }

    /// Where even the safest groups leave too much risk, gives up other changes, and buys no more safety than the rest need.
    pub fn trade_changes_for_risk(&mut self, sets: &[AlikeGroups], request: Request, most_risk: f64) {
        for _ in 0..MOST_TRADES {
            if !self.is_within(most_risk) && self.shed_a_change(most_risk) {
                self.choose_groups(sets, request, aim_for(most_risk));
            }
        }
        self.shed_risk(most_risk);
    }

    /// The largest saving first.
    pub fn lines(self) -> Vec<Vec<Change>> {
        // What only helps moves cannot come before them, so it shares their line where it saves more than they do.
        let belong_together = |a: &Chosen, b: &Chosen| {
            a.change.turns_moves_on() && b.change.only_helps_moves() && b.saving > a.saving
        };
        let saving = |line: &[Chosen]| line.iter().map(|one| one.saving).sum::<f64>();
        let mut lines = Vec::from_iter(self.chosen.chunk_by(belong_together));
        lines.sort_by(|a, b| saving(b).total_cmp(&saving(a)));
        lines.into_iter().map(|line| line.iter().map(|one| one.change.clone()).collect()).collect()
    }
}
