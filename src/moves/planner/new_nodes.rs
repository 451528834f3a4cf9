//! The new nodes for pods that find no free room: cheap enough, and of a group that the ranking would choose over their own.

use super::waves::Consolidator;
use crate::{
    inputs::snapshot::Snapshot,
    model::*,
    moves::planner::{
        Blocker, TARGETS_KEPT,
        blocker::Refusal,
        target::{Load, Target},
    },
    pricing::{Prices, allocation::Buyer},
    ranking::score,
    scheduling::{Trial, expander},
};
use std::{collections::BTreeMap, sync::Arc};

/// A group that ranks higher, as for less risk, may cost this share more than the cheapest.
const PREMIUM_FOR_RANK: f64 = 0.25;

#[derive(Clone)]
pub struct NewNodes {
    pub group: GroupName,
    pub count: u32,
    /// What they are expected to add to the bill.
    pub hourly_cost: f64,
    pub only_on: Vec<Requirement>,
}

impl Consolidator<'_> {
    /// They may be expected to cost `most`, and must cost less than `present_cost` whichever type AWS picks.
    pub(super) fn new_nodes_for<'t>(
        &'t self,
        load: &Load<'t>,
        trial: &Trial<'t>,
        owns: &[&Target],
        [most, present_cost]: [f64; 2],
    ) -> Result<NewNodes, Blocker> {
        let (planner, requested) =
            (&self.planner, load.pods.iter().map(|(_, shape)| shape.requests.resources()).sum::<Resources>());
        let cost = |target: &Target, count: u32, price: f64| {
            price * f64::from(count) * planner.bookings.uncommitted_share(target.ranked, count)
        };
        // No packing needs fewer nodes than the sum of the requests does.
        let could_be_cheap = |target: &&Target| {
            let is_usable =
                target.ranked.state == State::Healthy && !target.template.group.purchase.is_blended();
            let fewest = || {
                Some(
                    requested
                        .shares_of(target.template.least_allocatable()?)
                        .into_iter()
                        .fold(1.0, f64::max)
                        .ceil() as u32,
                )
            };
            is_usable
                && owns.iter().all(|own| target.is_of_kind(own))
                && target
                    .ranked
                    .hourly_price
                    .zip(fewest())
                    .is_some_and(|(price, count)| cost(target, count, price) <= most)
        };
        let offer = |target: &'t Target| {
            let (ranked, (zones, count, most_launches)) =
                (target.ranked, self.zones_and_nodes(target, load, trial)?);
            let hourly_cost = cost(target, count, ranked.hourly_price.ok_or(Refusal::SavesTooLittle)?);
            match ranked.holds.first() {
                _ if ranked.market == Market::Spot && target.spot_label.is_none() => {
                    Err(Refusal::NoSpotLabel)
                }
                _ if hourly_cost > most
                    || cost(target, most_launches, dearest_likely_price(target, planner.snapshot))
                        >= present_cost =>
                {
                    Err(Refusal::SavesTooLittle)
                }
                _ if planner.bookings.room(target.template.group, ranked) < most_launches => {
                    Err(Refusal::Full)
                }
                Some(hold) => Err(Refusal::Held(hold.cause)),
                None => Ok(NewNodes {
                    group: ranked.name.clone(),
                    count,
                    hourly_cost,
                    only_on: target.only_on_it(zones),
                }),
            }
        };
        let (mut offers, mut refusals) = (Vec::new(), Vec::new());
        let in_reach = planner
            .targets
            .iter()
            .take_while(|_| self.rankings_left.get() > 0)
            .filter(|target| load.suits(&target.template));
        for target in in_reach.filter(could_be_cheap).take(planner.failed_tries_for_a_node + TARGETS_KEPT) {
            match offer(target) {
                Ok(offer) => offers.push(offer),
                Err(refusal) => refusals.push((refusal, &target.ranked.name)),
            }
        }
        let Some(cheapest) =
            offers.iter().min_by(|a, b| a.hourly_cost.total_cmp(&b.hourly_cost)).map(|one| one.group.clone())
        else {
            let closest =
                refusals.into_iter().filter(|(refusal, _)| *refusal != Refusal::SavesTooLittle).max();
            return Err(closest
                .map_or(Blocker::NoCheaperRoom, |(refusal, group)| Blocker::Target(group.clone(), refusal)));
        };
        let ranking = self.ranking_for(load);

        let ranked = |name: &GroupName| ranking.groups.iter().find(|group| group.name == *name);
        let standing = |name: &GroupName| ranked(name).map(|group| (group.priority, group.score));
        let ranks_above = |offer: &NewNodes| {
            owns.iter().all(|own| {
                own.ranked.name == offer.group || standing(&offer.group) > standing(&own.ranked.name)
            })
        };
        offers.retain(ranks_above);
        // Within the user's tier, the price has the first word, since that is what the evictions are for.
        let tier =
            |offer: &NewNodes| ranked(&offer.group).and_then(|group| Some(group.tier.as_ref()?.priority));
        let in_tier = expander::priority(&offers, |offer| tier(offer), |offer| Some(*offer));
        let least = in_tier.iter().map(|offer| offer.hourly_cost).fold(f64::INFINITY, f64::min);
        let cheap = in_tier.into_iter().filter(|offer| offer.hourly_cost <= least * (1.0 + PREMIUM_FOR_RANK));
        let best = cheap.max_by_key(|offer| standing(&offer.group)).cloned();
        best.ok_or(Blocker::Target(cheapest, Refusal::RanksLower))
    }

    /// In which zones the new nodes may be, how many the pods need, and how many may be launched before those are there.
    ///
    /// Pods that need one zone can have one node there, if it is among those that AWS fills next.
    fn zones_and_nodes<'t>(
        &self,
        target: &'t Target,
        load: &Load<'t>,
        trial: &Trial<'t>,
    ) -> Result<(&'t [Zone], u32, u32), Refusal> {
        let (group, bookings) = (target.template.group, &self.planner.bookings);
        let in_any_zone =
            target.nodes_for(load, trial, &group.zones).map(|count| (&group.zones[..], count, count));
        let Err(refusal @ Refusal::UnsureOfZone(..)) = in_any_zone else { return in_any_zone };
        // The autoscaler grows a group for a zone only if a node that it copies is there. For an empty group it takes the first zone.
        let is_known_there = |zone: &&Zone| {
            bookings.nodes_in(group, zone) > 0
                || (target.ranked.nodes == 0 && group.zones.first() == Some(zone))
        };
        let next = bookings.emptiest_zones(group);
        let mut each = next.iter().copied().filter(is_known_there).map(std::slice::from_ref);
        let zone = each.find(|zone| target.nodes_for(load, trial, zone) == Ok(1)).ok_or(refusal)?;
        Ok((zone, 1, next.len() as u32))
    }

    /// What the helper would publish if these pods were waiting, and no others were expected. It weighs risk and concentration beside the price.
    fn ranking_for(&self, load: &Load) -> Ranking {
        let (snapshot, mut counts) = (self.planner.snapshot, BTreeMap::<&PodShape, u32>::new());
        self.rankings_left.update(|left| left.saturating_sub(1));
        load.pods.iter().for_each(|(_, shape)| *counts.entry(shape).or_default() += 1);
        let waiting = counts.into_iter().map(|(shape, count)| WaitingPods {
            shape: Arc::new(shape.clone()),
            count,
            since: snapshot.now,
        });
        let demand =
            Demand { waiting: waiting.collect(), expects_no_more: true, ..(*snapshot.demand).clone() };
        score::rank(&Snapshot { demand: demand.into(), ..snapshot.clone() }, self.planner.settings)
    }
}

/// Of the pools that AWS may well launch in.
fn dearest_likely_price(target: &Target, snapshot: &Snapshot) -> f64 {
    let (group, os, market) = (target.template.group, target.template.os, target.ranked.market);
    let (buyer, prices) =
        (Buyer { group, os, market, catalog: &snapshot.catalog }, Prices::of_group(snapshot, group, os));
    let pools = group
        .zones
        .iter()
        .flat_map(|zone| buyer.possible_types(zone).into_iter().map(move |one| (one, zone)));
    pools
        .map(|(one, zone)| prices.of_type(market, one, zone).map_or(f64::INFINITY, |price| price.paid()))
        .fold(0.0, f64::max)
}
