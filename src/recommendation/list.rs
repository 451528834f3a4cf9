//! Puts the chosen changes in order, and measures each on top of those before it.

use super::{
    change::Change,
    judge::Judge,
    options::groups::room_for_spot_groups,
    search::{SAME_RISK, least_saving},
};
use crate::simulation::Forecast;
use std::cmp::Reverse;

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

    fn without(&self, index: usize, judge: &Judge) -> Self {
        self.edited(judge, |lines| drop(lines.remove(index)))
    }

    /// With a later line made a part of an earlier one.
    fn joined(&self, earlier: usize, later: usize, judge: &Judge) -> Self {
        self.edited(judge, |lines| {
            let changes = lines.remove(later);
            lines.get_mut(earlier).into_iter().for_each(|line| line.extend(changes.iter().cloned()));
        })
    }

    fn added_risks(&self) -> impl Iterator<Item = (usize, f64)> {
        self.steps().map(|(before, after)| after.risk - before.risk).enumerate()
    }

    /// The line that should pay for the last one, which only lowers risk: one that adds risk, and keeps its place if it can.
    fn payer(&self) -> Option<usize> {
        let mut savings = self.savings();
        let price = savings.pop()?;
        let merit = |(index, added_risk): (usize, f64)| {
            let left = savings.get(index)? + price;
            Some((
                added_risk > SAME_RISK,
                left > savings.get(index + 1).copied().unwrap_or(0.0),
                Reverse(index),
            ))
        };
        self.added_risks().filter_map(merit).max().map(|(.., Reverse(index))| index)
    }

    /// The next better list, or `None` if nothing is wrong with this one. Each step shortens the list or raises an earlier saving, so the steps end.
    fn mended(&self, judge: &Judge, most_risk: f64) -> Option<Self> {
        let (today, savings) = (self.today(), self.savings());
        let is_within = |list: &Self| list.afterwards().risk <= most_risk + SAME_RISK;
        if let Some(index) = self.steps().position(|(_, after)| !after.places_the_pods_of(&today)) {
            return Some(self.without(index, judge));
        }
        if !is_within(self) {
            return Some(self.without(self.added_risks().max_by(|a, b| a.1.total_cmp(&b.1))?.0, judge));
        }
        if let Some(index) = savings.array_windows().position(|[first, second]| second > first) {
            // Ahead of a drain, moves would do its work and take its saving, which the user can have without them.
            let has = |index: usize, is_meant: fn(&Change) -> bool| {
                self.lines.get(index).into_iter().flatten().any(is_meant)
            };
            if index > 0
                && has(index, |one| matches!(one, Change::DrainGroup(_)))
                && has(index + 1, Change::turns_moves_on)
            {
                return Some(self.joined(index - 1, index, judge));
            }
            let swapped = self.edited(judge, |lines| lines.swap(index, index + 1));
            let is_better = swapped.savings().get(index) > savings.get(index);
            return Some(if is_better { swapped } else { self.joined(index, index + 1, judge) });
        }
        let last = savings.len().checked_sub(1)?;
        if savings.last() >= Some(&least_saving(today.monthly_cost)) {
            return None;
        }
        // An earlier line can make a later one useless. But it may still be what keeps the risk, or the number of groups, down.
        let shorter = self.without(last, judge);
        let adds_groups = shorter.lines.iter().flatten().any(|change| !change.new_groups().is_empty());
        let has_room =
            !adds_groups || room_for_spot_groups(judge.today, shorter.lines.iter().flatten()).is_some();
        Some(if is_within(&shorter) && has_room { shorter } else { self.joined(self.payer()?, last, judge) })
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
