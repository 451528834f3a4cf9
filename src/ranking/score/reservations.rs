//! Capacity that is already paid for goes before spot.

use super::candidate::Candidate;
use crate::{
    model::{Class, Market, Reason, Reservation, Settings, State, Term, Zone},
    ranking::{allocation::Buyer, snapshot::Snapshot},
};
use std::collections::BTreeMap;

/// The reserved groups of a class get one lift, so that they keep their order.
pub fn score(candidates: &mut [Candidate], snapshot: &Snapshot, settings: &Settings) {
    let mut reserved: BTreeMap<Option<Class>, Vec<(usize, &Reservation)>> = BTreeMap::new();
    for (index, candidate) in candidates.iter().enumerate() {
        if let Some(reservation) = fitting(candidate, snapshot) {
            reserved.entry(candidate.ranked.class).or_default().push((index, reservation));
        }
    }
    for (class, members) in reserved {
        let is_rival = |c: &&Candidate| {
            c.ranked.class == class && c.ranked.market == Market::Spot && c.ranked.state >= State::Held
        };
        let best_spot = candidates.iter().filter(is_rival).map(|c| c.ranked.score).max();
        let worst_member =
            members.iter().filter_map(|(index, _)| Some(candidates.get(*index)?.ranked.score)).min();
        let gap = best_spot
            .zip(worst_member)
            .map(|(spot, member)| spot - member + i64::from(settings.tier_width.max(1)));
        for (index, reservation) in members {
            let term = Term {
                reason: Reason::Reservation(reservation.clone().into()),
                points: gap.unwrap_or(0).max(0),
                share: None,
            };
            candidates.get_mut(index).into_iter().for_each(|candidate| candidate.ranked.add(term.clone()));
        }
    }
}

/// The reservation that the group's next instance would use.
fn fitting<'a>(candidate: &Candidate, snapshot: &'a Snapshot) -> Option<&'a Reservation> {
    let (group, os) = (candidate.group, candidate.ranked.os);
    if !candidate.ranked.uses_reservations
        || group.avoids_reservations
        || candidate.ranked.market != Market::OnDemand
    {
        return None;
    }
    // Auto Scaling launches where the group has fewest instances.
    let instances_in = |zone: &Zone| group.instances.iter().filter(|i| i.zone.as_ref() == Some(zone)).count();
    let fewest = group.zones.iter().map(instances_in).min()?;
    let (buyer, types) = (
        Buyer { group, os, market: Market::OnDemand, catalog: &snapshot.catalog },
        Vec::from_iter(&*group.types),
    );
    let next_type =
        |zone: &Zone| buyer.chances(zone, &types).first().map(|(instance_type, _)| (*instance_type).clone());
    snapshot.reservations.iter().find(|reservation| {
        reservation.available > 0
            && reservation.os == os
            && group.zones.contains(&reservation.zone)
            && instances_in(&reservation.zone) == fewest
            && next_type(&reservation.zone).as_ref() == Some(&reservation.instance_type)
    })
}
