//! A pool's price before discounts, and what stands in for one that AWS did not give.

use crate::model::{Catalog, InstanceType, Market, Os, Zone};

/// Spot's saving where the advisor gives none.
pub const USUAL_SAVING_PERCENT: i32 = 60;

/// A pool's hourly price and, if it had to be derived from the other market, the saving assumed.
pub fn list_price(
    catalog: &Catalog,
    os: Os,
    market: Market,
    instance_type: &InstanceType,
    zone: &Zone,
) -> Option<(f64, Option<i32>)> {
    if let Some(price) = catalog.price(os, market, instance_type, zone) {
        return Some((price.hourly(), None));
    }
    let advised = catalog.rating(os, instance_type).and_then(|rating| rating.saving_percent);
    let saving = advised.map_or(USUAL_SAVING_PERCENT, |saving| saving.clamp(-100, 95));
    let spot_share = 1.0 - f64::from(saving) / 100.0;
    let dearest_spot =
        catalog.spot(os, instance_type).and_then(|zones| zones.values().map(|p| p.hourly()).reduce(f64::max));
    let derived = match market {
        Market::OnDemand => dearest_spot? / spot_share,
        // Never below the type's other zones, or a pool would win because its price is unknown.
        Market::Spot => {
            let from_on_demand = catalog
                .price(os, Market::OnDemand, instance_type, zone)
                .map(|price| price.hourly() * spot_share);
            from_on_demand.into_iter().chain(dearest_spot).reduce(f64::max)?
        }
    };
    Some((derived, Some(saving)))
}
