//! Chooses changes one kind after another, each on top of those chosen so far.

use super::{
    Request,
    alike_groups::AlikeGroups,
    change::Change,
    judge::Judge,
    options::{groups::Needs, pins, settings, sizes},
    proposal::Proposal,
};
use crate::{model::*, simulation::Forecast};

/// How often `search` tells of its progress.
pub const STEPS: u64 = 10;
/// Runs of the same cluster differ by about this share of the bill, so a smaller saving may be chance.
const LEAST_SAVING: f64 = 0.01;
const LEAST_DOLLARS: f64 = 10.0;
/// What an eviction is taken to cost when two changes are compared. It makes the calmer of two near equals win.
const DOLLARS_FOR_AN_EVICTION: f64 = 0.05;
/// New groups aim this far below the limit of risk, which leaves room for the changes that follow.
pub const ROOM_FOR_LATER_RISK: f64 = 0.008;
/// Those later changes leave this much for chance.
const ROOM_FOR_CHANCE: f64 = 0.002;
/// One point of risk above the aim weighs as much as a tenth of the bill.
const WEIGHT_OF_EXCESS_RISK: f64 = 10.0;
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

    /// Takes the best of the alternatives, if it is better than none by enough.
    fn choose(&mut self, options: Vec<Change>, most_risk: f64) {
        let badness = |forecast: &Forecast| {
            let excess_risk = (forecast.risk - most_risk).max(0.0);
            forecast.monthly_cost
                + self.today.monthly_cost * WEIGHT_OF_EXCESS_RISK * excess_risk
                + forecast.evictions_a_day * HOURS_PER_MONTH / 24.0 * DOLLARS_FOR_AN_EVICTION
        };
        let sets =
            Vec::from_iter(options.iter().map(|option| [self.changes(), vec![option.clone()]].concat()));
        let bar = badness(&self.so_far) - least_saving(self.today.monthly_cost);
        let judged = options.into_iter().zip(self.judge.roughly(&sets, self.counts_moves));
        let better = judged
            .filter(|(_, forecast)| forecast.places_the_pods_of(&self.today) && badness(forecast) < bar);
        if let Some((change, forecast)) = better.min_by(|a, b| badness(&a.1).total_cmp(&badness(&b.1))) {
            self.chosen.push(Chosen {
                change,
                saving: self.so_far.monthly_cost - forecast.monthly_cost,
                added_risk: forecast.risk - self.so_far.risk,
            });
            self.so_far = forecast;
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

    /// Gives up the change that saves the least for the risk that it adds, until the risk is allowed.
    fn shed_risk(&mut self, most_risk: f64) {
        while self.so_far.risk > most_risk && !self.chosen.is_empty() {
            let all = self.changes();
            let without = |left_out| Vec::from_iter(all.iter().filter(|one| *one != left_out).cloned());
            let forecasts = self.judge.roughly(&Vec::from_iter(all.iter().map(without)), self.counts_moves);
            let price = |forecast: &Forecast| {
                let mended = (self.so_far.risk - forecast.risk.max(most_risk)).max(f64::EPSILON);
                (forecast.monthly_cost - self.so_far.monthly_cost).max(1.0) / mended
            };
            let Some((index, forecast)) =
                forecasts.into_iter().enumerate().min_by(|a, b| price(&a.1).total_cmp(&price(&b.1)))
            else {
                break;
            };
            self.chosen.remove(index);
            self.so_far = forecast;
        }
    }

    /// The largest saving first. A change that was chosen only for its lower risk shares a line with the one that needs it.
    fn lines(self) -> Vec<Vec<Change>> {
        let least = least_saving(self.today.monthly_cost);
        let (saving, offsetting): (Vec<_>, Vec<_>) =
            self.chosen.into_iter().partition(|one| one.saving >= least);
        let mut lines = Vec::from_iter(saving.into_iter().map(|one| vec![one]));
        let total = |line: &[Chosen], of: fn(&Chosen) -> f64| line.iter().map(of).sum::<f64>();
        let riskiest = lines
            .iter_mut()
            .max_by(|a, b| total(a, |one| one.added_risk).total_cmp(&total(b, |one| one.added_risk)));
        riskiest.into_iter().for_each(|line| line.extend(offsetting.clone()));
        lines.sort_by(|a, b| total(b, |one| one.saving).total_cmp(&total(a, |one| one.saving)));
        lines.into_iter().map(|line| line.into_iter().map(|one| one.change).collect()).collect()
    }
}

pub fn search(judge: &Judge, request: Request, step_done: impl Fn()) -> Found {
    let today = judge.roughly(&[Vec::new()], false).pop().unwrap_or_default();
    let (mut search, sets) = (
        Search { judge, today, chosen: Vec::new(), so_far: today, counts_moves: false },
        AlikeGroups::of(judge.today),
    );
    let most_risk = request.max_risk.unwrap_or(0.0).max(today.risk);
    let below = |room: f64| (most_risk - room).max(most_risk * 0.8);

    // These may add risk for now, since new groups can take it away again.
    search.choose(settings::scale_down(judge.today), f64::INFINITY);
    search.choose(settings::thresholds(judge.today), f64::INFINITY);
    step_done();
    sizes::options(&sets, judge.today).into_iter().for_each(|options| search.choose(options, f64::INFINITY));
    step_done();

    let without_new_groups = search.clone();
    search.choose_groups(&sets, request, below(ROOM_FOR_LATER_RISK));
    search.shed_risk(most_risk);
    step_done();
    let apart = |other: Request, most_risk: f64| {
        let mut wider = without_new_groups.clone();
        wider.choose_groups(&sets, other, most_risk);
        let saving = search.so_far.monthly_cost - wider.so_far.monthly_cost;
        (saving >= 2.0 * least_saving(today.monthly_cost)).then(|| Apart {
            needs_graviton: other.allows_graviton && !request.allows_graviton,
            saving: saving / search.so_far.monthly_cost,
            added_risk: wider.so_far.risk - search.so_far.risk,
        })
    };
    let apart = [
        apart(Request { allows_graviton: true, ..request }, below(ROOM_FOR_LATER_RISK)),
        apart(Request { max_risk: Some(1.0), ..request }, f64::INFINITY),
    ];
    step_done();

    let aim = below(ROOM_FOR_CHANCE).max(search.so_far.risk);
    search.choose(settings::helper(judge.today), aim);
    search.choose(settings::tiers(&search.proposal()), aim);
    step_done();
    pins::options(judge.today).into_iter().for_each(|options| search.choose(options, aim));
    settings::other_flags(&search.proposal()).into_iter().for_each(|options| search.choose(options, aim));
    step_done();

    search.counts_moves = true;
    search.so_far = judge.roughly(&[search.changes()], true).pop().unwrap_or_default();
    for options in [settings::consolidation, settings::return_to_spot, pins::restarts, pins::second_replicas]
    {
        search.choose(options(&search.proposal()), aim.max(search.so_far.risk));
        step_done();
    }
    Found { lines: search.lines(), apart: apart.into_iter().flatten().collect() }
}
