//! A malus for pools and zones that already hold much of the fleet's capacity.

use super::{census::Census, pools::MarketPools};
use crate::model::{Market, Reason, Settings, Term, Zone};

/// Where a group would buy, and how much capacity it is about to buy there.
#[derive(Clone, Copy)]
pub struct Purchase<'p, 'a> {
    pub bought: &'p MarketPools<'a>,
    pub units: f64,
}

/// Spread is counted in steps: one average node, or 1% of the fleet's capacity if that is more.
pub struct Spread<'a> {
    census: &'a Census<'a>,
    settings: &'a Settings,
    /// With what the waiting pods will add.
    fleet_units: f64,
    step: f64,
    emptiest_zone: f64,
    worst_spot_points: f64,
}

impl<'a> Spread<'a> {
    pub fn new<'z>(
        purchases: &[Purchase],
        zones: impl Iterator<Item = &'z Zone>,
        waiting_units: f64,
        census: &'a Census<'a>,
        settings: &'a Settings,
    ) -> Self {
        let fleet_units = census.total.units + waiting_units;
        let mut spread = Self {
            census,
            settings,
            fleet_units,
            step: (fleet_units / 100.0).max(census.mean_node_units()),
            emptiest_zone: zones.map(|zone| census.zone(zone).units).reduce(f64::min).unwrap_or(0.0),
            worst_spot_points: 0.0,
        };
        let spot = purchases.iter().filter(|purchase| purchase.bought.market == Market::Spot);
        let points = |purchase: &Purchase| {
            spread.pool(*purchase).1 + spread.zone(*purchase).map_or(0.0, |zone| zone.1)
        };
        spread.worst_spot_points = spot.map(points).fold(0.0, f64::min);
        spread
    }

    pub fn terms(&self, purchase: Purchase) -> impl Iterator<Item = Term> {
        let own = match purchase.bought.market {
            Market::Spot => self.pool(purchase),
            Market::OnDemand => (Reason::SpotSpread, self.worst_spot_points),
        };
        [Some(own), self.zone(purchase)]
            .into_iter()
            .flatten()
            .map(move |(reason, points)| purchase.bought.term(reason, points))
    }

    /// The first new node finds its pool as it is now and the last finds it full, so half of them count.
    fn pool(&self, Purchase { bought, units }: Purchase) -> (Reason, f64) {
        let by_zone = !self.settings.ignore_availability_zones;
        let present =
            bought.mean(|instance_type, zone| self.census.spot(instance_type, by_zone.then_some(zone)).units);
        let coming: f64 = bought.pools.iter().map(|pool| pool.share * pool.share * units / 2.0).sum();
        let points = -(present + coming) / self.step * self.settings.malus_for_nodes_distribution as f64;
        (Reason::PoolShare { share: self.share(present + coming) }, points.round())
    }

    fn zone(&self, Purchase { bought, units }: Purchase) -> Option<(Reason, f64)> {
        let zones = bought.pools.chunk_by(|a, b| a.zone == b.zone).count() as f64;
        let above = bought.mean(|_, zone| (self.census.zone(zone).units - self.emptiest_zone).max(0.0))
            + units / zones / 2.0;
        let points = -above / self.step * self.settings.malus_for_nodes_distribution_az_only as f64;
        (!self.settings.ignore_availability_zones)
            .then(|| (Reason::ZoneSpread { above_emptiest: self.share(above) }, points.round()))
    }

    fn share(&self, units: f64) -> f64 {
        if self.fleet_units > 0.0 { (units / self.fleet_units).min(1.0) } else { 0.0 }
    }
}
