//! Goes through the catalogue once, and keeps each change that saves enough on top of those before it.

use super::{
    Request,
    catalogue::{self, Change, Kind, LEAST_SAVING},
    from_zero,
    proposal::Proposal,
};
use crate::{
    model::numbers,
    simulation::{self, DailyLoad, Forecast, side_by_side},
};
use std::ops::Range;

/// A seed decides the autoscaler's free choices, when each workload's day begins, and which pools AWS prefers.
const SEEDS: Range<u64> = 101..104;
/// Chance evens out within a larger cluster, so one seed is enough there.
const MOST_NODES_FOR_ALL_SEEDS: usize = 300;
/// As a share of today's bill.
const LEAST_SAVING_FOR_A_GROUP: f64 = 0.03;
const LEAST_DOLLARS: f64 = 10.0;
const MOST_NEW_GROUPS: usize = 4;

/// What a change does, as a mean over the seeds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    pub monthly_saving: f64,
    pub added_risk: f64,
    pub added_evictions_a_day: f64,
    pub nodes_drained: f64,
    pub evictions_once: f64,
}

#[derive(Clone)]
pub struct Priced {
    pub change: Change,
    /// With the earlier lines applied.
    pub before: Proposal,
    pub effect: Effect,
}

/// The cluster on one seed, after the lines so far.
#[derive(Clone)]
struct Course {
    seed: u64,
    cluster: Proposal,
    /// What it would go on to cost with no further change.
    unchanged: Forecast,
}

#[derive(Clone)]
pub struct List {
    load: DailyLoad,
    /// With the present bill, and not a simulated one.
    pub today: Forecast,
    /// Where the simulated day costs more than the present hour, savings shrink in proportion.
    scale: f64,
    courses: Vec<Course>,
    pub lines: Vec<Priced>,
    /// The changes that save enough, but add more risk than is allowed. Each has the risk that it would end at.
    pub too_risky: Vec<(Priced, f64)>,
}

/// In tenths of a point, as it is shown, so that a figure that is typed back as `--max-risk` means the same.
fn as_shown(risk: f64) -> i64 {
    (risk * 1000.0).round() as i64
}

fn mean<T>(all: &[T], of: impl Fn(&T) -> f64) -> f64 {
    numbers::sum(all.iter().map(of)) / all.len().max(1) as f64
}

impl Course {
    fn new(cluster: Proposal, load: DailyLoad, seed: u64) -> Self {
        let unchanged = cluster.forecast(load, seed).map(|(forecast, _)| forecast).unwrap_or_default();
        Self { seed, cluster, unchanged }
    }
}

impl List {
    pub fn empty(today: &Proposal, load: DailyLoad) -> Self {
        let is_large = today.cluster.nodes.len() > MOST_NODES_FOR_ALL_SEEDS;
        let seeds = Vec::from_iter(SEEDS.take(if is_large { 1 } else { usize::MAX }));
        let courses = side_by_side(&seeds, |seed| Course::new(today.clone(), load, *seed));
        let mut forecast = courses.first().map(|course| course.unchanged).unwrap_or_default();
        forecast.monthly_cost = simulation::present_bill(&today.snapshot, &today.cluster).0;
        forecast.risk = mean(&courses, |course| course.unchanged.risk);
        forecast.evictions_a_day = mean(&courses, |course| course.unchanged.evictions_a_day);
        let simulated = mean(&courses, |course| course.unchanged.monthly_cost);
        let scale = numbers::ratio(forecast.monthly_cost, simulated).unwrap_or(0.0).min(1.0);
        Self { load, today: forecast, scale, courses, lines: Vec::new(), too_risky: Vec::new() }
    }

    pub fn completed(mut self, request: Request, step_done: impl Fn()) -> Self {
        for kind in catalogue::KINDS {
            // The changes are asked for anew after each line, since their steps depend on what that has done.
            let mut tried = Vec::new();
            while let Some(so_far) = self.afterwards() {
                let mut changes = kind(so_far, request);
                changes.retain(|change| !tried.contains(&change.subject));
                let mut each = changes.into_iter().inspect(|change| tried.push(change.subject.clone()));
                if !each.any(|change| self.consider(change, request.max_risk)) {
                    break;
                }
            }
            step_done();
        }
        self
    }

    /// The cluster after the lines so far, on the first seed.
    pub fn afterwards(&self) -> Option<&Proposal> {
        self.courses.first().map(|course| &course.cluster)
    }

    /// At list prices, in the quietest simulated hour after the lines so far.
    pub fn least_hourly_on_demand(&self) -> f64 {
        self.courses
            .iter()
            .map(|course| course.unchanged.least_hourly_on_demand)
            .reduce(f64::min)
            .unwrap_or(0.0)
    }

    pub fn total(&self, of: impl Fn(&Effect) -> f64) -> f64 {
        numbers::sum(self.lines.iter().map(|line| of(&line.effect)))
    }

    pub fn monthly_cost(&self) -> f64 {
        self.today.monthly_cost - self.total(|effect| effect.monthly_saving)
    }

    pub fn risk(&self) -> f64 {
        (self.today.risk + self.total(|effect| effect.added_risk)).max(0.0)
    }

    pub fn is_riskier_than(&self, risk: f64) -> bool {
        as_shown(self.risk()) > as_shown(risk)
    }

    /// Says whether it became a line.
    fn consider(&mut self, change: Change, max_risk: Option<f64>) -> bool {
        let Some((line, clusters)) = self.price(change) else { return false };
        let risk = self.risk() + line.effect.added_risk;
        if max_risk.is_some_and(|most| as_shown(risk) > as_shown(most.max(self.risk()))) {
            self.too_risky.push((line, risk));
            return false;
        }
        let changed = Vec::from_iter(clusters.into_iter().zip(self.courses.iter().map(|course| course.seed)));
        self.courses =
            side_by_side(&changed, |(cluster, seed)| Course::new(cluster.clone(), self.load, *seed));
        self.lines.push(line);
        true
    }

    /// With the cluster that it leaves on each seed. `None` unless it saves enough, and places every pod, on all of them.
    pub fn price(&self, mut change: Change) -> Option<(Priced, Vec<Proposal>)> {
        let (new_groups, before) = (change.new_groups().count(), self.afterwards()?);
        if new_groups > 0 && before.added_groups.len() + new_groups > MOST_NEW_GROUPS {
            return None;
        }
        change.actions.splice(..0, from_zero::first_steps(&change.actions, before));
        let share = (LEAST_SAVING_FOR_A_GROUP * new_groups as f64).max(LEAST_SAVING);
        let least = (self.today.monthly_cost * share).max(LEAST_DOLLARS);
        let on_one_seed = |Course { seed, cluster, unchanged }: &Course| {
            let changed = cluster.with(&change.actions);
            let (forecast, settled) = changed.forecast(self.load, *seed)?;
            let removed = forecast.nodes_removed - unchanged.nodes_removed;
            let effect = Effect {
                monthly_saving: (unchanged.monthly_cost - forecast.monthly_cost) * self.scale,
                added_risk: forecast.risk - unchanged.risk,
                added_evictions_a_day: forecast.evictions_a_day - unchanged.evictions_a_day,
                nodes_drained: removed.max(changed.nodes_to_empty().len() as f64),
                evictions_once: (forecast.evictions_at_first - unchanged.evictions_at_first).max(0.0)
                    + changed.restarts as f64,
            };
            let keeps_what_may_be_paid_for =
                forecast.hourly_maybe_committed >= unchanged.hourly_maybe_committed - 1e-6;
            (effect.monthly_saving >= least
                && forecast.places_the_pods_of(unchanged)
                && (change.kind == Kind::LowerRequests || forecast.serves_the_requests_of(unchanged))
                && keeps_what_may_be_paid_for)
                .then_some((effect, settled))
        };
        // Most changes fail on the first seed already.
        let (first, others) = self.courses.split_first()?;
        let all = [Some(on_one_seed(first)?)].into_iter().chain(side_by_side(others, on_one_seed));
        let (effects, clusters): (Vec<_>, Vec<_>) = all.collect::<Option<_>>()?;
        let effect = Effect {
            monthly_saving: mean(&effects, |one| one.monthly_saving),
            added_risk: mean(&effects, |one| one.added_risk),
            added_evictions_a_day: mean(&effects, |one| one.added_evictions_a_day),
            nodes_drained: mean(&effects, |one| one.nodes_drained),
            evictions_once: mean(&effects, |one| one.evictions_once),
        };
        Some((Priced { change, before: before.clone(), effect }, clusters))
    }
}
