//! Capacity reservations that an ordinary on-demand launch would use.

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
    let is_open = reservation.state()?.as_str() == "active"
        && reservation.instance_match_criteria()?.as_str() == "open"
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
    };
    (is_open && usable.available > 0).then_some(usable)
}
