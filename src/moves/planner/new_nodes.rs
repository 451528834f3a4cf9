//! The new nodes for pods that find no free room: cheap enough, and of a group that the ranking would choose over their own.

use super::{
    Blocker,
    blocker::Refusal,
    candidate::Candidate,
    found::NewNodes,
    target::{Load, Target},
    waves::Waves,
};
use crate::{
    inputs::snapshot::Snapshot,
    model::*,
    pricing::{Prices, allocation::Buyer},
    ranking::score,
    scheduling::{Packing, Trial, expander, node_template::is_zone_label},
};
use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

/// A group that ranks higher, as for less risk, may cost this share more than the cheapest.
const PREMIUM_FOR_RANK: f64 = 0.25;

impl<'a> Waves<'a> {
    fn added_cost(&self, target: &Target, count: u32, price: f64) -> f64 {
        price * f64::from(count) * self.planner.bookings.uncommitted_share(target.ranked, count)
    }

    /// For `load`, which is the part of the members' pods that has no room yet. They may be expected to cost `most`.
    pub(super) fn new_nodes_for<'t>(
        &'t self,
        members: &[&Candidate<'a>],
        load: &Load<'t>,
        trial: &Trial<'t>,
        most: f64,
    ) -> Result<NewNodes, Blocker> {
        let (planner, policy) = (&self.planner, self.policy);
        let owns = Vec::from_iter(members.iter().filter_map(|one| planner.target(&one.node.group.name)));
        let is_of_use = |target: &&Target| {
            let ranked = target.ranked;
            let is_better = |one: &&Candidate| planner.is_better(policy, target, &one.node, one.hourly_cost);
            ranked.state >= State::Held
                && policy.may_use(ranked)
                && !target.template.group.purchase.is_blended()
                && owns.iter().all(|own| target.is_of_kind(own))
                && (!policy.needs_a_better_group || members.iter().all(is_better))
        };
        let (mut offers, mut refusals, mut tries_left) =
            (Vec::new(), Vec::new(), self.groups_tried_for_a_node);
        for target in planner.targets.iter().filter(is_of_use) {
            let offer = self.could_be_cheap(target, load, most).and_then(|()| {
                if owns.iter().any(|own| {
                    own.ranked.name != target.ranked.name && planner.stay_on_demand(own, target, load)
                }) {
                    return Err(Refusal::RanksLower);
                }
                tries_left -= 1;
                self.offer(target, members, load, trial, most)
            });
            match offer {
                Ok(offer) => offers.push(offer),
                Err(refusal) => {
                    refusals.push((refusal, std::cmp::Reverse(refusals.len()), &target.ranked.name))
                }
            }
            if tries_left == 0 {
                break;
            }
        }
        if offers.is_empty() {
            // A group that is set aside for other pods is not worth naming. Nor is a dear one, where any group will do.
            refusals.retain(|(refusal, ..)| {
                *refusal != Refusal::OtherTaints
                    && (policy.needs_a_better_group || *refusal != Refusal::SavesTooLittle)
            });
            let no_room = if policy.is_for_a_saving { Blocker::NoCheaperRoom } else { Blocker::NoOtherRoom };
            let closest = refusals.into_iter().max();
            return Err(closest.map_or(no_room, |(refusal, _, group)| {
                Blocker::Target(group.clone().into(), refusal.into())
            }));
        }
        self.best_offer(offers, &owns, load)
    }

    /// The checks that need no packing. No packing needs fewer nodes than the sum of the requests does.
    fn could_be_cheap(&self, target: &Target, load: &Load, most: f64) -> Result<(), Refusal> {
        target.can_stand_in(load)?;
        let requested = load.pods.iter().map(|(_, shape)| shape.requests.resources()).sum::<Resources>();
        let fewest = |room| requested.shares_of(room).into_iter().fold(1.0, f64::max).ceil() as u32;
        match target.ranked.hourly_price.zip(target.template.least_allocatable()) {
            Some((price, room)) if self.added_cost(target, fewest(room), price) <= most => Ok(()),
            // A group that the pods cannot use at any price is not said to be too dear.
            _ if self.policy.needs_a_better_group => {
                Err(target.misfit(load).unwrap_or(Refusal::SavesTooLittle))
            }
            _ => Err(Refusal::SavesTooLittle),
        }
    }

    fn offer<'t>(
        &self,
        target: &'t Target,
        members: &[&Candidate],
        load: &Load<'t>,
        trial: &Trial<'t>,
        most: f64,
    ) -> Result<NewNodes, Refusal> {
        let (planner, policy, ranked) = (&self.planner, self.policy, target.ranked);
        let (packing, zone, launches) = self.packing(target, load, trial)?;
        let cost = |price| self.added_cost(target, packing.nodes, price);
        let hourly_cost = cost(ranked.hourly_price.ok_or(Refusal::SavesTooLittle)?);
        // Whichever type AWS picks, the bill must not rise.
        let could_cost_more = || {
            cost(dearest_likely_price(target, planner.snapshot))
                >= members.iter().map(|one| one.hourly_cost).sum()
        };
        let of_this_group = members.iter().filter(|one| one.node.group.name == ranked.name);
        let also_leaving = Vec::from_iter(of_this_group.filter_map(|one| one.node.node.zone.as_ref()));
        let balance = planner.bookings.zones_of(&ranked.name);
        // A move waits until nothing at all is wrong with the group.
        let hold = ranked.demoted_by().or(ranked.holds.first().map(|hold| &**hold));
        if ranked.market == Market::Spot && target.spot_label.is_none() {
            Err(Refusal::NoSpotLabel)
        } else if hourly_cost > most || (policy.is_for_a_saving && could_cost_more()) {
            Err(Refusal::SavesTooLittle)
        } else if planner.bookings.room(target.template.group, ranked) < launches {
            Err(Refusal::Full)
        } else if let Some(hold) = hold {
            Err(Refusal::Held(hold.cause))
        } else if balance.is_some_and(|balance| balance.is_unbalanced_by(launches, &also_leaving)) {
            Err(Refusal::UnevenZones)
        } else {
            Ok(NewNodes { group: ranked.name.clone(), packing, zone, launches, hourly_cost })
        }
    }

    /// Also the one zone that the pods need, if they do, and how many nodes AWS may launch until one is there.
    ///
    /// They can have one node in such a zone, if it is among those that AWS fills next.
    fn packing<'t>(
        &self,
        target: &'t Target,
        load: &Load<'t>,
        trial: &Trial<'t>,
    ) -> Result<(Packing, Option<Zone>, u32), Refusal> {
        let group = target.template.group;
        let refusal = match target.nodes_for(load, trial, &group.zones) {
            Err(refusal @ Refusal::UnsureOfZone(..)) => refusal,
            in_any_zone => return in_any_zone.map(|packing| (packing.clone(), None, packing.nodes)),
        };
        let balance = self.planner.bookings.zones_of(&group.name).filter(|balance| balance.launches == 0);
        let Some(balance) = balance else { return Err(refusal) };
        // For a pod that itself asks for a zone, the autoscaler grows a group only if the node that it takes as a
        // template is there. For an empty group it takes the first zone.
        let conditions =
            load.pods.iter().flat_map(|(_, shape)| shape.affinity.iter().flatten().chain(&shape.selector));
        let asks_for_a_zone = conditions.into_iter().any(|one| is_zone_label(&one.key));
        let is_known_there = |zone: &Zone| {
            balance.has_nodes_in(zone) || (target.ranked.nodes == 0 && group.zones.first() == Some(zone))
        };
        let next = Vec::from_iter(balance.emptiest_zones());
        let open = group
            .zones
            .iter()
            .filter(|zone| next.contains(zone) && (!asks_for_a_zone || is_known_there(zone)));
        let in_zone = |zone: &'t Zone| {
            let packing = target.nodes_for(load, trial, std::slice::from_ref(zone)).ok()?;
            (packing.nodes == 1).then(|| (packing, Some(zone.clone()), next.len() as u32))
        };
        open.into_iter().find_map(in_zone).ok_or(refusal)
    }

    /// Within the owner's highest tier, the price has the first word, since that is what the evictions are for.
    fn best_offer(
        &self,
        mut offers: Vec<NewNodes>,
        owns: &[&Target],
        load: &Load,
    ) -> Result<NewNodes, Blocker> {
        let cheapest = offers.iter().min_by(|a, b| a.hourly_cost.total_cmp(&b.hourly_cost));
        let ranks_lower = cheapest.map_or(Blocker::NoCheaperRoom, |one| {
            Blocker::Target(one.group.clone().into(), Refusal::RanksLower.into())
        });
        let ranking = self.ranking_for(load);
        let ranked = |name: &GroupName| ranking.groups.iter().find(|group| group.name == *name);
        let standing = |name: &GroupName| ranked(name).map(|group| (group.priority, group.score));
        let ranks_above = |offer: &NewNodes| {
            owns.iter().all(|own| {
                own.ranked.name == offer.group || standing(&offer.group) > standing(&own.ranked.name)
            })
        };
        offers.retain(|offer| self.policy.needs_a_better_group || ranks_above(offer));
        let tier = |offer: &NewNodes| self.planner.target(&offer.group).and_then(Target::tier);
        let in_tier = expander::priority(&offers, |offer| tier(offer), |offer| Some(*offer));
        let least = in_tier.iter().map(|offer| offer.hourly_cost).fold(f64::INFINITY, f64::min);
        let cheap = in_tier.into_iter().filter(|offer| offer.hourly_cost <= least * (1.0 + PREMIUM_FOR_RANK));
        cheap.max_by_key(|offer| standing(&offer.group)).cloned().ok_or(ranks_lower)
    }

    /// What the helper would publish if these pods were waiting, and no others were expected. It weighs risk and concentration beside the price.
    fn ranking_for(&self, load: &Load) -> Cow<'a, Ranking> {
        let decision = &*self.planner.situation.decision;
        // In a huge cluster, the nodes that come late in the plan make do with the present ranking.
        if self.rankings_left.get() == 0 {
            return Cow::Borrowed(&decision.ranking);
        }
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
        Cow::Owned(score::rank(&Snapshot { demand: demand.into(), ..snapshot.clone() }, &decision.settings))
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
