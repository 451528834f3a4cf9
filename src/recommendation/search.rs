//! Chooses changes one kind after another, each on top of those chosen so far.

use super::{
    Request,
    alike_groups::AlikeGroups,
    change::Change,
    judge::Judge,
    options::{groups::Needs, on_demand, pins, settings, sizes},
    proposal::Proposal,
};
use crate::{model::*, simulation::Forecast};

/// How often `search` tells of its progress.
pub const STEPS: u64 = 8;
/// Runs of the same cluster differ by about this share of the bill, so a smaller saving may be chance.
const LEAST_SAVING: f64 = 0.01;
const LEAST_DOLLARS: f64 = 10.0;
/// What an eviction is taken to cost when two changes are compared. It makes the calmer of two near equals win.
const DOLLARS_FOR_AN_EVICTION: f64 = 0.05;
/// Runs of the same cluster differ in risk by about this much.
pub const SAME_RISK: f64 = 0.001;
/// The search aims this far below the limit of risk, since other seeds would give a slightly different figure.
pub const ROOM_FOR_CHANCE: f64 = 0.003;
/// Of the alternatives that gain at a first look, only so many are simulated on all seeds.
const SHORT_LIST: usize = 3;
/// One point of risk above the aim weighs as much as a tenth of the bill.
const WEIGHT_OF_EXCESS_RISK: f64 = 10.0;
/// New groups may add this much to the largest zone's share of the capacity, which differs as much by chance.
const MOST_ADDED_TO_A_ZONE: f64 = 0.05;
/// Only so many sets of alike groups get new groups, the largest first.
const MOST_SETS: usize = 4;

pub fn least_saving(monthly_cost: f64) -> f64 {
    (monthly_cost * LEAST_SAVING).max(LEAST_DOLLARS)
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

/// With what it did at the time when it was chosen.
#[derive(Clone)]
struct Chosen {
    change: Change,
    saving: f64,
    added_risk: f64,
}

#[derive(Clone)]
struct Search<'a> {
    judge: &'a Judge<'a>,
    today: Forecast,
    chosen: Vec<Chosen>,
    so_far: Forecast,
    /// Moves are slow to simulate, so the changes before them are chosen as if they were off.
    counts_moves: bool,
}

impl Search<'_> {
    fn changes(&self) -> Vec<Change> {
        self.chosen.iter().map(|one| one.change.clone()).collect()
    }

    fn proposal(&self) -> Proposal {
        self.judge.today.with(&self.changes())
    }

    fn badness(&self, forecast: &Forecast, most_risk: f64) -> f64 {
        forecast.monthly_cost
            + self.today.monthly_cost * WEIGHT_OF_EXCESS_RISK * (forecast.risk - most_risk).max(0.0)
            + forecast.evictions_a_day * HOURS_PER_MONTH / 24.0 * DOLLARS_FOR_AN_EVICTION
    }

    fn would_gain_by(&self, forecast: &Forecast, most_risk: f64) -> bool {
        let bar = self.badness(&self.so_far, most_risk) - least_saving(self.today.monthly_cost);
        forecast.places_the_pods_of(&self.today) && self.badness(forecast, most_risk) < bar
    }

    fn take(&mut self, change: Change) {
        let before = self.so_far;
        self.so_far = self
            .judge
            .closely(&[[self.changes(), vec![change.clone()]].concat()], self.counts_moves)
            .pop()
            .unwrap_or_default();
        self.chosen.push(Chosen {
            change,
            saving: before.monthly_cost - self.so_far.monthly_cost,
            added_risk: self.so_far.risk - before.risk,
        });
    }

    /// Takes the best of the alternatives, if it is better than none by enough.
    fn choose(&mut self, mut options: Vec<Change>, most_risk: f64) {
        let badness = |forecast: &Forecast| self.badness(forecast, most_risk);
        let sets = |options: &[Change]| {
            Vec::from_iter(options.iter().map(|option| [self.changes(), vec![option.clone()]].concat()))
        };
        if !self.counts_moves && !options.is_empty() {
            let bar = self.judge.roughly(&[self.changes()]).first().map_or(0.0, badness)
                - least_saving(self.today.monthly_cost) / 3.0;
            let mut judged = Vec::from_iter(self.judge.roughly(&sets(&options)).into_iter().zip(options));
            judged.retain(|(forecast, _)| badness(forecast) < bar);
            judged.sort_by(|a, b| badness(&a.0).total_cmp(&badness(&b.0)));
            options = judged.into_iter().take(SHORT_LIST).map(|(_, option)| option).collect();
        }
        let forecasts = self.judge.closely(&sets(&options), self.counts_moves);
        let judged = options.into_iter().zip(forecasts);
        let crowds_a_zone = |change: &Change, forecast: &Forecast| {
            !change.new_groups().is_empty()
                && forecast.largest_zone > self.so_far.largest_zone + MOST_ADDED_TO_A_ZONE
        };
        let better = judged.filter(|(change, forecast)| {
            self.would_gain_by(forecast, most_risk) && !crowds_a_zone(change, forecast)
        });
        if let Some((change, _)) = better.min_by(|a, b| badness(&a.1).total_cmp(&badness(&b.1))) {
            self.take(change);
        }
    }

    /// Single replicas can pin so many nodes that moves only pay once those are dealt with, so both are tried together.
    fn choose_moves(&mut self, kind: Option<Change>) {
        let mut trial = self.clone();
        kind.into_iter().for_each(|change| trial.take(change));
        for options in [pins::restarts, pins::second_replicas] {
            trial.choose(options(&trial.proposal()), f64::INFINITY);
        }
        if self.would_gain_by(&trial.so_far, f64::INFINITY) {
            *self = trial;
        }
    }

    fn choose_groups(&mut self, sets: &[AlikeGroups], request: Request, most_risk: f64) {
        for set in sets.iter().take(MOST_SETS) {
            // Pods that have only on-demand nodes today are often databases. They get spot only where the user
            // allows more risk, and never behind a taint, which says that their nodes were set apart on purpose.
            let may_have_spot = set.in_market(Market::Spot).next().is_some()
                || (request.max_risk.is_some() && set.taints.is_empty());
            let mut archs = vec![set.class.arch];
            archs.extend((request.allows_graviton && set.class.arch != Arch::Arm64).then_some(Arch::Arm64));
            let (needs, so_far) = (Needs::of(set, self.judge.today), self.proposal());
            let options =
                archs.into_iter().filter(|_| may_have_spot).flat_map(|arch| needs.options(arch, &so_far));
            self.choose(options.collect(), most_risk);
        }
    }

    fn measure(&mut self, counts_moves: bool) {
        self.counts_moves = counts_moves;
        self.so_far = self.judge.closely(&[self.changes()], counts_moves).pop().unwrap_or_default();
    }

    /// Chooses the new groups again, for the risk that the moves leave them, and as the helper would rank them.
    fn choose_groups_again(&mut self, sets: &[AlikeGroups], request: Request, most_risk: f64) {
        let excess = self.so_far.risk - most_risk;
        self.measure(false);
        let aim = self.so_far.risk - excess;
        self.chosen.retain(|one| one.change.new_groups().is_empty());
        self.measure(false);
        self.choose_groups(sets, request, aim);
        self.measure(true);
    }

    /// Gives up the change that saved the least for the risk that it added. Says whether there was one.
    fn shed_a_change(&mut self, most_risk: f64) -> bool {
        let excess = self.so_far.risk - most_risk;
        let price = |one: &Chosen| one.saving / one.added_risk.min(excess);
        let has_dependents = |one: &Chosen| {
            one.change.turns_moves_on() && self.chosen.iter().any(|other| other.change.only_helps_moves())
        };
        let risky =
            self.chosen.iter().enumerate().filter(|(_, one)| one.added_risk > 0.0 && !has_dependents(one));
        let Some((index, _)) = risky.min_by(|a, b| price(a.1).total_cmp(&price(b.1))) else { return false };
        self.chosen.remove(index);
        self.measure(self.counts_moves);
        true
    }

    fn shed_risk(&mut self, most_risk: f64) {
        while self.so_far.risk > most_risk + SAME_RISK && self.shed_a_change(most_risk) {}
    }

    /// The largest saving first. A change that was chosen only for its lower risk shares a line with the one that needs it.
    fn lines(self) -> Vec<Vec<Change>> {
        let least = least_saving(self.today.monthly_cost);
        let total = |line: &[Chosen], of: fn(&Chosen) -> f64| line.iter().map(of).sum::<f64>();
        // What only helps moves cannot come before them, so it shares their line where it saves more than they do.
        let belong_together = |a: &Chosen, b: &Chosen| {
            a.change.turns_moves_on() && b.change.only_helps_moves() && b.saving > a.saving
        };
        let all = self.chosen.chunk_by(belong_together).map(<[_]>::to_vec);
        let (mut lines, offsetting): (Vec<_>, Vec<_>) =
            all.partition(|line| total(line, |one| one.saving) >= least);
        let riskiest = lines
            .iter_mut()
            .max_by(|a, b| total(a, |one| one.added_risk).total_cmp(&total(b, |one| one.added_risk)));
        riskiest.into_iter().for_each(|line| line.extend(offsetting.concat()));
        lines.sort_by(|a, b| total(b, |one| one.saving).total_cmp(&total(a, |one| one.saving)));
        lines.into_iter().map(|line| line.into_iter().map(|one| one.change).collect()).collect()
    }
}

pub fn search(judge: &Judge, request: Request, step_done: impl Fn()) -> Found {
    let today = judge.closely(&[Vec::new()], false).pop().unwrap_or_default();
    let (mut search, sets) = (
        Search { judge, today, chosen: Vec::new(), so_far: today, counts_moves: false },
        AlikeGroups::of(judge.today),
    );
    let limit = |today: Forecast| request.max_risk.unwrap_or(0.0).max(today.risk);
    let aim = (limit(today) - ROOM_FOR_CHANCE).max(limit(today) * 0.9);

    // These may add risk for now, since new groups can take it away again.
    search.choose(settings::scale_down(judge.today), f64::INFINITY);
    search.choose(settings::thresholds(judge.today), f64::INFINITY);
    step_done();
    sizes::options(&sets, judge.today).into_iter().for_each(|options| search.choose(options, f64::INFINITY));
    for set in sets.iter().take(MOST_SETS) {
        on_demand::drains(set).into_iter().for_each(|options| search.choose(options, f64::INFINITY));
        search.choose(on_demand::cheaper_types(set, &search.proposal()), f64::INFINITY);
    }
    step_done();

    let start = search.clone();
    let with_groups = |request: Request, most_risk: f64| {
        let mut search = start.clone();
        search.choose_groups(&sets, request, most_risk);
        search.shed_risk(most_risk.max(limit(today)));
        search
    };
    search = with_groups(request, aim);
    step_done();
    let on_graviton = with_groups(Request { allows_graviton: true, ..request }, aim).so_far;
    let at_any_risk = with_groups(Request { max_risk: Some(1.0), ..request }, f64::INFINITY).so_far;
    let with_allowed_groups = search.so_far;
    step_done();

    let aim = aim.max(search.so_far.risk);
    search.choose(settings::helper(judge.today), aim);
    search.choose(settings::tiers(&search.proposal()), aim);
    pins::options(judge.today).into_iter().for_each(|options| search.choose(options, aim));
    settings::other_flags(&search.proposal()).into_iter().for_each(|options| search.choose(options, aim));
    search.shed_risk(limit(today));
    step_done();

    // Moves take pods from on-demand to spot, so they too may add risk for now.
    search.measure(true);
    let (most_risk, mut moving) =
        (limit(judge.closely(&[Vec::new()], true).pop().unwrap_or_default()), search.clone());
    moving.choose_moves(settings::consolidation(&moving.proposal()));
    step_done();
    settings::return_to_spot(&moving.proposal())
        .into_iter()
        .for_each(|change| moving.choose_moves(Some(change)));
    step_done();
    let with_all_moves = moving.so_far;
    for round in 0..3 {
        if moving.so_far.risk > most_risk + SAME_RISK && (round == 0 || moving.shed_a_change(most_risk)) {
            moving.choose_groups_again(&sets, request, most_risk - ROOM_FOR_CHANCE);
        }
    }
    step_done();
    let is_better = moving.so_far.risk <= most_risk + SAME_RISK
        && moving.so_far.monthly_cost < search.so_far.monthly_cost;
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
