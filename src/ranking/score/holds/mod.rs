//! Holds, derived afresh from evidence each time, so that every process reaches the same ones.
//!
//! A group is dry when a scale-up could not be filled, and a hold reaches as far as its evidence.

mod backoffs;
mod breaker;
mod classify;
mod dry;
mod evidence;
mod failures;
mod recovery;

pub use breaker::DryRow;

use crate::model::Reservation;
use crate::{inputs::snapshot::Snapshot, model::*, scheduling::node_template::NodeTemplate};
use evidence::Evidence;
use jiff::Timestamp;
use std::{collections::BTreeMap, sync::Arc};

#[derive(Default)]
pub struct Holds {
    by_reach: BTreeMap<Reach, Arc<Hold>>,
    /// The dry tries that have not yet tripped a breaker for their whole class.
    pub rows: Vec<DryRow>,
    /// When a group that failed in some of its zones will count as dry.
    pub next_change: Option<Timestamp>,
}

impl Holds {
    pub fn derive(snapshot: &Snapshot, groups: &[NodeTemplate], settings: &Settings) -> Self {
        if !settings.learns_from_failures() {
            return Self::default();
        }
        let evidence = Evidence::new(snapshot, groups, settings);
        let (tries, next_change) = dry::tries(&evidence);
        let (mut all, rows) = breaker::judge(&tries, &evidence);
        all.extend(failures::holds(&evidence));
        all.extend(snapshot.backoffs.iter().filter_map(|backoff| backoffs::hold(backoff, &evidence)));
        all.extend(snapshot.groups.iter().filter_map(stopped_hold));
        all.extend(
            snapshot.groups.iter().filter_map(|group| reservation_hold(group, &snapshot.reservations)),
        );
        // Of several holds on one reach, the last to end is the one that matters.
        all.retain(|hold| hold.until.is_none_or(|until| until > snapshot.now));
        all.sort_by_key(|hold| (hold.until.unwrap_or(Timestamp::MAX), hold.cause));
        let by_reach = all.into_iter().map(|hold| (hold.reach.clone(), Arc::new(hold))).collect();
        Self { by_reach, rows, next_change }
    }

    /// The holds that keep a group from launching some of its types in a market and zone.
    pub fn on(&self, template: &NodeTemplate, market: Market, zone: &Zone) -> Vec<&Arc<Hold>> {
        let group = template.group;
        let is_full = |subnet: &SubnetId| self.by_reach.contains_key(&Reach::Subnet(subnet.clone()));
        let reaches = |hold: &Hold| match &hold.reach {
            Reach::Everything => true,
            Reach::MixedGroups => group.uses_ec2_fleet() || hold.failed.contains(&group.name),
            Reach::Group(name) => *name == group.name,
            Reach::Quota(held, _) => *held == market,
            Reach::Spot(class, only) => {
                market == Market::Spot
                    && Some(*class) == template.spot_class()
                    && only.as_ref().is_none_or(|only| only == zone)
            }
            Reach::Pools(pools) => {
                // Reserved capacity is there whatever the shortage outside it.
                let is_spared = pools.market == Some(Market::OnDemand) && group.reservation_targets.is_some();
                pools.zone == *zone
                    && !is_spared
                    && pools.market.is_none_or(|held| held == market)
                    && pools.os.is_none_or(|os| os == template.os)
            }
            Reach::Subnet(subnet) => {
                // With more subnets than zones, the zone may have another one with room.
                let is_its_only_one =
                    group.subnets.len() <= group.zones.len() && hold.zone.as_ref() == Some(zone);
                group.subnets.contains(subnet) && (is_its_only_one || group.subnets.iter().all(is_full))
            }
        };
        // Holds on one group sort last, and a large fleet can have thousands.
        let shared = self.by_reach.values().take_while(|hold| !matches!(hold.reach, Reach::Group(_)));
        shared
            .chain(self.by_reach.get(&Reach::Group(group.name.clone())))
            .filter(|hold| reaches(hold) && group.types.iter().any(|t| hold.reach.has_type(t)))
            .collect()
    }

    /// A breaker comes first.
    pub fn into_list(self) -> Vec<Arc<Hold>> {
        self.by_reach.into_values().collect()
    }
}

fn stopped_hold(group: &Group) -> Option<Hold> {
    let (cause, evidence) = match group.stopped? {
        Stopped::LaunchSuspended => (Cause::LaunchSuspended, "its Launch process is suspended"),
        Stopped::Deleting => (Cause::Deleting, "it is being deleted"),
    };
    Some(Hold::new(cause, Reach::Group(group.name.clone()), evidence.to_owned(), None))
}

/// A group that may launch only into reservations is no fallback once they are full.
fn reservation_hold(group: &Group, reservations: &[Reservation]) -> Option<Hold> {
    // The members of a resource group are not known, so any reservation might be one.
    let names_resource_group = group.reservation_targets.as_ref().is_some_and(Vec::is_empty);
    let has_room = |reservation: &Reservation| {
        reservation.available > 0
            && (names_resource_group || reservation.admits(group))
            && group.types.contains(&reservation.instance_type)
            && group.zones.contains(&reservation.zone)
    };
    let evidence = "it launches only into capacity reservations, and none is known to have room";
    (group.needs_reservation && !reservations.iter().any(has_room))
        .then(|| Hold::new(Cause::NoReservation, Reach::Group(group.name.clone()), evidence.to_owned(), None))
}
