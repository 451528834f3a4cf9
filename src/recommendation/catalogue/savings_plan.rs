//! A Compute Savings Plan for the on-demand use that is always there. It is a purchase, so it is in none of the totals.

use crate::{
    inputs::snapshot::Snapshot,
    model::*,
    pricing::{self, Prices, Unstated},
    recommendation::{
        list::{LEAST_SAVING, List},
        proposal::Proposal,
    },
};
use serde::Serialize;

/// A year's commitment must not rest on less than a week, with its weekend.
const FEWEST_HOURS: usize = 7 * 24;
const HOURS_IN_A_YEAR: f64 = 8760.0;

/// For one year, with nothing upfront.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PlanToBuy {
    pub hourly_commitment: f64,
    pub yearly_commitment: f64,
    pub discount: f64,
    pub monthly_saving: f64,
    /// What was subtracted, at the rates of those commitments.
    pub hourly_owned: f64,
    pub days_seen: usize,
}

/// Why a plan that might be worth buying cannot be priced.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unpriced {
    #[error("AWS's rates were not read; that takes savingsplans:DescribeSavingsPlansOfferingRates")]
    NoRates,
    #[error("the groups' sizes are not known for a whole week")]
    TooLittlePast,
}

/// The lowest hour's on-demand cost as a share of the present hour's, and how many hours that goes back.
fn lowest_share(today: &Snapshot) -> Option<(f64, usize)> {
    let mut hourly = Vec::<f64>::new();
    for group in today.groups.iter().filter(|group| group.usual_market() == Market::OnDemand) {
        let (past, price) = (today.past_sizes.get(&group.name), pricing::hourly_for_a_node(group, today));
        if let Some((past, price)) = past.zip(price) {
            hourly.resize(hourly.len().max(past.hours()), 0.0);
            hourly.iter_mut().zip(past.each_hour()).for_each(|(cost, size)| *cost += price * f64::from(size));
        }
    }
    let share = numbers::ratio(hourly.iter().copied().reduce(f64::min)?, *hourly.first()?)?;
    Some((share, hourly.len())).filter(|_| hourly.len() >= FEWEST_HOURS)
}

/// An hour of the on-demand nodes: at list prices, after `discount` rules, and at a new plan's rates if those are known.
fn on_demand_costs(after: &Snapshot) -> (f64, f64, Option<f64>) {
    let (mut list, mut paid, mut planned) = (0.0, 0.0, Some(0.0));
    for alike in after.nodes.iter().filter(|alike| alike.market == Some(Market::OnDemand)) {
        let Some((instance_type, zone)) = alike.instance_type.clone().zip(alike.zone.clone()) else {
            continue;
        };
        let (os, count) = (alike.os.unwrap_or_default(), f64::from(alike.count));
        let rate =
            after.owned_commitments.one_year_rates.get(&os).and_then(|rates| rates.get(&instance_type));
        let group = after.groups.iter().find(|group| Some(&group.name) == alike.group.as_ref());
        let pool = Pool { market: Market::OnDemand, instance_type, zone };
        if let Some(price) = Prices::of_node(after, group, &pool, os).of_pool(&pool) {
            (list, paid) = (list + price.list * count, paid + price.paid() * count);
            planned = planned.zip(rate).map(|(sum, rate)| sum + rate.hourly() * count);
        }
    }
    (list, paid, planned)
}

/// Each as its dollars an hour, and the share of the list price that its rates are, if that is stated.
fn owned(after: &Snapshot) -> Option<Vec<(f64, Option<f64>)>> {
    let Unstated::Found(unstated) = Unstated::of(after) else { return None };
    let applies = |one: &&Owned| Unstated::Found(vec![one]).nodes(after).next().is_some();
    let stated = after.hints.commitments.iter().filter(|one| one.is_in_force(after.now));
    let unstated = unstated.into_iter().filter(applies).map(|one| (one.hourly, None));
    Some(stated.map(|one| (one.hourly, Some(1.0 - one.discount))).chain(unstated).collect())
}

/// `Ok(None)` where none is worth buying.
pub fn to_buy(today: &Proposal, list: &List) -> Result<Option<PlanToBuy>, Unpriced> {
    let after = &list.afterwards().unwrap_or(today).snapshot;
    let ((at_list, paid, planned), least) = (on_demand_costs(after), list.today.monthly_cost * LEAST_SAVING);
    let Some(owned) = owned(after).filter(|_| at_list > 0.0) else { return Ok(None) };
    let left_of = |floor: f64, rate: f64| {
        floor - numbers::sum(owned.iter().map(|(hourly, own)| hourly / own.unwrap_or(rate)))
    };
    let simulated_floor = list.least_hourly_on_demand().min(at_list);
    // No one-year plan takes off as much as half.
    if left_of(simulated_floor, 0.5) * 0.5 * HOURS_PER_MONTH < least {
        return Ok(None);
    }
    let rate = planned.ok_or(Unpriced::NoRates)? / at_list;
    let (share, hours) = lowest_share(&today.snapshot).ok_or(Unpriced::TooLittlePast)?;
    let hourly_commitment =
        (left_of(simulated_floor.min(at_list * share), rate) * rate * 100.0).floor() / 100.0;
    let monthly_saving = hourly_commitment / rate * (paid / at_list - rate) * HOURS_PER_MONTH;
    Ok((hourly_commitment > 0.0 && monthly_saving >= least).then(|| PlanToBuy {
        hourly_commitment,
        yearly_commitment: hourly_commitment * HOURS_IN_A_YEAR,
        discount: 1.0 - rate,
        monthly_saving,
        hourly_owned: numbers::sum(owned.iter().map(|(hourly, _)| *hourly)),
        days_seen: hours / 24,
    }))
}
