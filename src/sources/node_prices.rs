//! The prices and sizes of types that nodes have and the ranked groups do not.

use crate::{
    aws::{Aws, AwsError},
    model::*,
};
use std::sync::Arc;

/// Adds them to the catalog, and gives the sources that failed. `has_price_file` keeps the Pricing API out of it.
pub async fn add_to<'n>(
    catalog: &mut Catalog,
    nodes: impl Iterator<Item = &'n Node> + Clone,
    aws: &Aws,
    has_price_file: bool,
) -> Vec<(Source, AwsError)> {
    let lacking = |is_known: &dyn Fn(Os, &InstanceType) -> bool| {
        let mut products = Products::new();
        let in_use = nodes
            .clone()
            .filter_map(|node| Some((node.os.unwrap_or_default(), node.instance_type.as_ref()?)));
        for (os, instance_type) in in_use.filter(|(os, instance_type)| !is_known(*os, instance_type)) {
            products.entry(os).or_default().insert(instance_type.clone());
        }
        products
    };
    let spot = lacking(&|os, t| catalog.spot(os, t).is_some());
    let on_demand = lacking(&|os, t| has_price_file || catalog.on_demand(os, t).is_some());
    let sizes = Vec::from_iter(types_of(&lacking(&|_, t| catalog.spec(t).is_some())));
    let (spot, on_demand, specs) =
        tokio::join!(aws.spot_prices(&spot), aws.on_demand_prices(&on_demand), aws.specs(&sizes));
    let outcomes = [
        (Source::SpotPrices, spot.map(|prices| merge(&mut catalog.spot_prices, prices))),
        (Source::OnDemandPrices, on_demand.map(|prices| merge(&mut catalog.on_demand_prices, prices))),
        (Source::InstanceTypes, specs.map(|specs| Arc::make_mut(&mut catalog.specs).extend(specs))),
    ];
    outcomes.into_iter().filter_map(|(source, outcome)| Some((source, outcome.err()?))).collect()
}

pub(super) fn merge<T: Clone>(known: &mut Arc<ByProduct<T>>, more: ByProduct<T>) {
    for (os, types) in more {
        Arc::make_mut(known).entry(os).or_default().extend(types);
    }
}
