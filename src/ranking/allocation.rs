//! Which of a group's types AWS launches. The scorer and the simulator both ask here.

use super::list_price::list_price;
use crate::model::{Catalog, Group, InstanceType, Market, PoolChoice, Zone};

/// Those of one zone's `pools` that the group's allocation strategy may take.
pub fn taken<'p, 'a>(
    group: &Group,
    market: Market,
    pools: &'p [(&'a InstanceType, &'a Zone)],
    catalog: &Catalog,
) -> &'p [(&'a InstanceType, &'a Zone)] {
    let one = match group.purchase.choice(market) {
        PoolChoice::Any => None,
        PoolChoice::First => pools.first(),
        PoolChoice::Cheapest => {
            let priced = pools.iter().filter_map(|pool| {
                let (price, derived) = list_price(catalog, group.steering().os, market, pool.0, pool.1)?;
                // A price that AWS gave wins over one that was derived.
                Some((derived.is_some(), price / f64::from(group.weight(pool.0)), pool))
            });
            priced
                .min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then_with(|| a.2.cmp(b.2)))
                .map(|best| best.2)
        }
    };
    one.map_or(pools, std::slice::from_ref)
}
