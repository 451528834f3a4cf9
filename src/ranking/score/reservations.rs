//! Capacity that is already paid for goes before spot.

use super::{above_spot, candidate::Candidate};
use crate::{
    inputs::snapshot::Snapshot,
    model::{Market, Reason, Reservation, Settings, Zone},
    pricing::allocation::Buyer,
};

pub fn score(candidates: &mut [Candidate], snapshot: &Snapshot, settings: &Settings) {
    let reason =
        |candidate: &Candidate| Some(Reason::Reservation(fitting(candidate, snapshot)?.clone().into()));
    let reasons = candidates.iter().map(reason).collect();
    above_spot::lift(candidates, reasons, |candidate| candidate.ranked.class, settings);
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
