//! Capacity reservations and capacity blocks. A full one matters too: some node is using it.

use super::{Action, Aws, AwsError, count, named};
use crate::model::{Os, Reservation};
use aws_sdk_ec2::types::{CapacityReservation, Filter};

impl Aws {
    pub async fn reservations(&self) -> Result<Vec<Reservation>, AwsError> {
        let active = Filter::builder().name("state").values("active").build();
        let request = self.ec2.describe_capacity_reservations().filters(active).max_results(1000);
        let pages =
            self.pages(Action::DescribeCapacityReservations, request.into_paginator().send(), |page| {
                page.next_token()
            });
        let mut reservations =
            pages.collect(|page| page.capacity_reservations().iter().filter_map(usable).collect()).await?;
        reservations.sort();
        Ok(reservations)
    }
}

fn usable(reservation: &CapacityReservation) -> Option<Reservation> {
    let is_open = reservation.instance_match_criteria()?.as_str() == "open"
        && reservation.outpost_arn().is_none_or(str::is_empty)
        && reservation.tenancy().is_none_or(|tenancy| tenancy.as_str() == "default");
    let usable = Reservation {
        instance_type: named(reservation.instance_type())?,
        zone: named(reservation.availability_zone())?,
        os: match reservation.instance_platform()?.as_str() {
            "Linux/UNIX" => Os::Linux,
            "Windows" => Os::Windows,
            _ => return None,
        },
        available: count(reservation.available_instance_count()),
        id: named(reservation.capacity_reservation_id()),
        must_be_named: !is_open,
        placement_group: named(reservation.placement_group_arn().and_then(|arn| arn.rsplit('/').next())),
    };
    (reservation.state()?.as_str() == "active").then_some(usable)
}
