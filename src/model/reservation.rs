//! Capacity reservations and capacity blocks, and which groups can use them.

use super::{Group, InstanceType, Node, Os, PlacementGroup, ReservationId, Zone};
use serde::{Deserialize, Serialize};

/// Room in an active reservation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reservation {
    pub instance_type: InstanceType,
    pub zone: Zone,
    pub os: Os,
    pub available: u32,
    #[serde(default)]
    pub id: Option<ReservationId>,
    /// It is targeted, a capacity block, dedicated or on an Outpost, so only a group that names it can use it.
    #[serde(default)]
    pub must_be_named: bool,
    #[serde(default)]
    pub placement_group: Option<PlacementGroup>,
}

impl Reservation {
    /// AWS does not say which instances fill an open reservation, so any that could is taken to.
    pub fn could_hold(&self, node: &Node, group: &Group, os: Os) -> bool {
        self.admits(group)
            && (self.os, Some(&self.instance_type), Some(&self.zone))
                == (os, node.instance_type.as_ref(), node.zone.as_ref())
    }

    pub fn admits(&self, group: &Group) -> bool {
        match &group.reservation_targets {
            Some(targets) => self.id.as_ref().is_some_and(|id| targets.contains(id)),
            None => {
                !self.must_be_named
                    && !group.avoids_reservations
                    && (self.placement_group.is_none() || self.placement_group == group.placement_group)
            }
        }
    }
}
