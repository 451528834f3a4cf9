//! The region's instance types that a new group could have, with their prices. Only `recommend` needs these.

use super::node_prices::merge;
use crate::{
    aws::{Aws, AwsError},
    model::*,
};
use std::{collections::BTreeSet, sync::Arc};

/// Adds them to the catalog. `has_price_file` keeps the Pricing API out of it.
pub async fn add_to(
    catalog: &mut Catalog,
    systems: BTreeSet<Os>,
    aws: &Aws,
    has_price_file: bool,
) -> Result<(), AwsError> {
    let mut specs = aws.current_specs().await?;
    specs.retain(|name, spec| spec.suits_any_pod(name));
    let products = Products::from_iter(systems.into_iter().map(|os| (os, specs.keys().cloned().collect())));
    let unpriced = if has_price_file { Products::new() } else { products.clone() };
    let (spot, on_demand, offerings) =
        tokio::join!(aws.spot_prices(&products), aws.on_demand_prices(&unpriced), aws.offerings());
    // The permission is optional, since spot prices also tell nearly always where a type is offered.
    if let Ok(mut offered) = offerings {
        let names = specs.keys().chain(catalog.specs.keys()).collect::<BTreeSet<_>>().into_iter();
        let each = names.map(|name| (name.clone(), offered.remove(name).unwrap_or_default()));
        catalog.offerings = Arc::new(each.collect());
    }
    Arc::make_mut(&mut catalog.specs).extend(specs);
    merge(&mut catalog.spot_prices, spot?);
    merge(&mut catalog.on_demand_prices, on_demand?);
    Ok(())
}
