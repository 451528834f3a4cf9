//! Capacity that is already paid for goes before spot.

use super::candidate::Candidate;
use crate::{
    inputs::snapshot::Snapshot,
    model::{Class, Market, RankedGroup, Reason, Reservation, Settings, State, Term, Zone},
    pricing::allocation::Buyer,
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
        let worst_member = members
            .iter()
            .filter_map(|(index, _)| Some(before_maluses(&candidates.get(*index)?.ranked)))
            .min();
        let gap = best_spot.zip(worst_member).map(|(spot, member)| spot - member + settings.tier_step());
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

/// The lift is worked out without the user's maluses, so that it does not cancel them.
fn before_maluses(group: &RankedGroup) -> i64 {
    let own = group
        .terms
        .iter()
        .filter(|term| matches!(term.reason, Reason::Hint { .. } | Reason::Rule { .. } | Reason::Tag));
    group.score - own.map(|term| term.points.min(0)).sum::<i64>()
}

/// The reservation that the group's next instance would use.
fn fitting<'a>(candidate: &Candidate, snapshot: &'a Snapshot) -> Option<&'a Reservation> {
    let (group, os) = (candidate.group, candidate.ranked.os);
    if !candidate.ranked.uses_reservations || candidate.ranked.market != Market::OnDemand {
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
    // A group that names a reservation launches whichever of its types that is for.
    let is_launched = |reservation: &Reservation| match group.reservation_targets {
        Some(_) => group.types.contains(&reservation.instance_type),
        None => next_type(&reservation.zone).as_ref() == Some(&reservation.instance_type),
    };
    snapshot.reservations.iter().find(|reservation| {
        reservation.available > 0
            && reservation.admits(group)
            && reservation.os == os
            && group.zones.contains(&reservation.zone)
            && instances_in(&reservation.zone) == fewest
            && is_launched(reservation)
    })
}
