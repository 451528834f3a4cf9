//! Puts the chosen changes in order, and measures each on top of those before it.

use super::{
    change::Change,
    judge::Judge,
    search::{SAME_RISK, least_saving},
};
use crate::simulation::Forecast;

pub struct List {
    /// A line has several changes where they are worth more together than one after the other.
    pub lines: Vec<Vec<Change>>,
    /// One for today, and then one for each line with all before it.
    pub forecasts: Vec<Forecast>,
}

impl List {
    fn of(lines: Vec<Vec<Change>>, judge: &Judge) -> Self {
        let sets = (0..=lines.len()).map(|count| Vec::from_iter(lines.iter().take(count).flatten().cloned()));
        Self { forecasts: judge.wholly(&Vec::from_iter(sets)), lines }
    }

    /// Each line's forecast before it and after it.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = (&Forecast, &Forecast)> + ExactSizeIterator {
        self.forecasts.iter().zip(self.forecasts.iter().skip(1))
    }

    fn savings(&self) -> Vec<f64> {
        self.steps().map(|(before, after)| before.monthly_cost - after.monthly_cost).collect()
    }

    pub fn today(&self) -> Forecast {
        self.forecasts.first().copied().unwrap_or_default()
    }

    pub fn afterwards(&self) -> Forecast {
        self.forecasts.last().copied().unwrap_or_default()
    }

    fn edited(&self, judge: &Judge, edit: impl FnOnce(&mut Vec<Vec<Change>>)) -> Self {
        let mut lines = self.lines.clone();
        edit(&mut lines);
        Self::of(lines, judge)
    }

    /// The next better list, or `None` if nothing is wrong with this one. Each step shortens the list or raises an earlier saving, so the steps end.
    fn mended(&self, judge: &Judge, most_risk: f64) -> Option<Self> {
        let (today, savings) = (self.today(), self.savings());
        let without = |index: usize| self.edited(judge, |lines| drop(lines.remove(index)));
        if let Some(index) = self.steps().position(|(_, after)| !after.places_the_pods_of(&today)) {
            return Some(without(index));
        }
        // An earlier line can make a later one useless, as consolidation does a higher threshold.
        let is_harmful = |(before, after): (&Forecast, &Forecast)| {
            after.monthly_cost > before.monthly_cost && after.risk > before.risk - SAME_RISK
        };
        if let Some(index) = self.steps().position(is_harmful) {
            return Some(without(index));
        }
        if let Some(index) = savings.array_windows().position(|[first, second]| second > first) {
            let swapped = self.edited(judge, |lines| lines.swap(index, index + 1));
            let join = |lines: &mut Vec<Vec<Change>>| {
                let joined = lines.drain(index..=index + 1).flatten().collect();
                lines.insert(index, joined);
            };
            return Some(if swapped.savings().get(index) > savings.get(index) {
                swapped
            } else {
                self.edited(judge, join)
            });
        }
        let last = savings.len().checked_sub(1)?;
        let excess_risk = self.afterwards().risk - most_risk - SAME_RISK;
        if savings.last() < Some(&least_saving(today.monthly_cost)) {
            return Some(without(last));
        }
        // What a line loses in dollars for each point of the excess that goes with it.
        let price = |(before, after): (&Forecast, &Forecast)| {
            (before.monthly_cost - after.monthly_cost)
                / (after.risk - before.risk).min(excess_risk).max(f64::EPSILON)
        };
        let cheapest = self.steps().map(price).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        cheapest.filter(|_| excess_risk > 0.0).map(|(index, _)| without(index))
    }
}

/// Every line saves enough, none saves more than the one before it, and together they keep to the limit of risk.
pub fn measured(judge: &Judge, lines: Vec<Vec<Change>>, max_risk: Option<f64>) -> List {
    let mut list = List::of(lines, judge);
    let most_risk = max_risk.unwrap_or(0.0).max(list.today().risk);
    while let Some(better) = list.mended(judge, most_risk) {
        list = better;
    }
    list
}
