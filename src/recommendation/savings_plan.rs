//! A Compute Savings Plan for the on-demand use that is always there. It is a purchase, so it is in none of the totals.

use crate::{
    inputs::snapshot::Snapshot,
    model::*,
    pricing::{GroupPrices, Prices, Unstated},
    recommendation::{catalogue::LEAST_SAVING, list::List, proposal::Proposal},
};
use serde::Serialize;

/// A year's commitment must not rest on less than a week, with its weekend.
const FEWEST_HOURS: usize = 7 * 24;
const HOURS_IN_A_YEAR: f64 = 8760.0;
/// No one-year plan takes off as much.
const BEYOND_ANY_DISCOUNT: f64 = 0.5;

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
    /// Nodes that an unstated one holds back may go to spot once it is stated, and a new plan would then go unused.
    #[error("this cluster's share of what you own already is unknown; state it in the hint commitments")]
    OwnedUnknown,
}

/// An hour of some alike on-demand nodes, after the changes.
struct OnDemand<'a> {
    group: Option<&'a GroupName>,
    list: f64,
    /// After `discount` rules.
    paid: f64,
    at_a_new_plans_rate: Option<f64>,
}

fn on_demand(after: &Snapshot) -> Vec<OnDemand<'_>> {
    let all = after.nodes.iter().filter(|alike| alike.market == Some(Market::OnDemand)).filter_map(|alike| {
        let (instance_type, zone) = alike.instance_type.clone().zip(alike.zone.clone())?;
        let (os, count) = (alike.os.unwrap_or_default(), f64::from(alike.count));
        let rate =
            after.owned_commitments.one_year_rates.get(&os).and_then(|rates| rates.get(&instance_type));
        let group = after.groups.iter().find(|group| Some(&group.name) == alike.group.as_ref());
        let pool = Pool { market: Market::OnDemand, instance_type, zone };
        let price = Prices::of_node(after, group, &pool, os).of_pool(&pool)?;
        Some(OnDemand {
            group: alike.group.as_ref(),
            list: price.list * count,
            paid: price.paid() * count,
            at_a_new_plans_rate: rate.map(|rate| rate.hourly() * count),
        })
    });
    all.collect()
}

/// For each past hour, newest first, what the on-demand groups cost as a share of what they cost now.
fn past_shares(today: &Snapshot) -> Vec<f64> {
    let mut hourly = Vec::<f64>::new();
    for group in today.groups.iter().filter(|group| group.usual_market() == Market::OnDemand) {
        let (past, price) = (
            today.past_sizes.get(&group.name),
            GroupPrices::of(group, group.image_os.unwrap_or_default(), today).for_a_node,
        );
        if let Some((past, price)) = past.zip(price) {
            hourly.resize(hourly.len().max(past.hours()), 0.0);
            hourly.iter_mut().zip(past.each_hour()).for_each(|(cost, size)| *cost += price * f64::from(size));
        }
    }
    let now = hourly.first().copied().unwrap_or(0.0);
    hourly.into_iter().filter_map(|cost| numbers::ratio(cost, now)).collect()
}

/// The list price of those nodes in the quietest past hour, had each shrunk as its own group did.
///
/// They have also taken pods from the other groups, so they shrink at least as much as all groups together.
fn lowest_hour(nodes: &[OnDemand], today: &Snapshot, shares_of_all: &[f64]) -> f64 {
    let mut hourly = vec![0.0; shares_of_all.len()];
    for alike in nodes {
        let present = today.groups.iter().find(|group| Some(&group.name) == alike.group);
        let own = alike.group.and_then(|name| today.past_sizes.get(name));
        let shares = match (present.map(|group| group.instances.len()), own) {
            (Some(now @ 1..), Some(own)) => {
                Vec::from_iter(own.each_hour().map(|then| f64::from(then) / now as f64))
            }
            // A group that is new or empty today has no past of its own.
            (None | Some(0), _) if alike.group.is_some() => shares_of_all.to_vec(),
            // Nothing shows that these nodes are always there.
            _ => Vec::new(),
        };
        hourly.iter_mut().zip(shares).for_each(|(cost, share)| *cost += alike.list * share.min(1.0));
    }
    let all = numbers::sum(nodes.iter().map(|alike| alike.list));
    hourly.iter().zip(shares_of_all).map(|(cost, share)| cost.min(all * share)).fold(all, f64::min)
}

/// Whether the hints, or the lack of any in AWS, tell what is committed already.
fn is_owned_known(today: &Snapshot) -> bool {
    let is_read = today.hints.settles_commitments(today.now)
        || today.owned_commitments.reading == CommitmentsReading::Whole;
    is_read && Unstated::of(today).nodes(today).next().is_none()
}

/// `Ok(None)` where none is worth buying.
pub fn to_buy(today: &Proposal, list: &List) -> Result<Option<PlanToBuy>, Unpriced> {
    let (after, today) = (&list.afterwards().unwrap_or(today).snapshot, &today.snapshot);
    let (nodes, least) = (on_demand(after), list.today.monthly_cost * LEAST_SAVING);
    let at_list = numbers::sum(nodes.iter().map(|alike| alike.list));
    let owned = || today.hints.commitments.iter().filter(|one| one.is_in_force(today.now));
    let covered = numbers::sum(owned().map(|one| one.hourly / (1.0 - one.discount)));
    let simulated_floor = list.least_hourly_on_demand().min(at_list);
    if (simulated_floor - covered) * BEYOND_ANY_DISCOUNT * HOURS_PER_MONTH <= least {
        return Ok(None);
    }
    if !is_owned_known(today) {
        return Err(Unpriced::OwnedUnknown);
    }
    let planned = nodes.iter().map(|alike| alike.at_a_new_plans_rate).sum::<Option<f64>>();
    let (rate, shares) = (planned.ok_or(Unpriced::NoRates)? / at_list, past_shares(today));
    if shares.len() < FEWEST_HOURS {
        return Err(Unpriced::TooLittlePast);
    }
    let floor = simulated_floor.min(lowest_hour(&nodes, today, &shares));
    let hourly_commitment = ((floor - covered) * rate * 100.0).floor() / 100.0;
    let paid = numbers::sum(nodes.iter().map(|alike| alike.paid));
    let monthly_saving = hourly_commitment / rate * (paid / at_list - rate) * HOURS_PER_MONTH;
    Ok((hourly_commitment > 0.0 && monthly_saving >= least).then(|| PlanToBuy {
        hourly_commitment,
        yearly_commitment: hourly_commitment * HOURS_IN_A_YEAR,
        discount: 1.0 - rate,
        monthly_saving,
        hourly_owned: numbers::sum(owned().map(|one| one.hourly)),
        days_seen: shares.len() / 24,
    }))
}
