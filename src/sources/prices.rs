//! Spot prices, on-demand prices and sizes of the types in use. Each fails on its own.

use super::{Board, FetchError, poll::Polled};
use crate::{
    aws::{Action, Aws, AwsError},
    model::{LocalPrices, Preset, Products, Source, only, types_of},
    scheduling::node_template,
};
use std::time::Duration;
use tokio::time::Instant;

/// On-demand prices and sizes seldom change, and the Pricing API is slow.
const SLOW_FACTS_LIFETIME: Duration = Duration::from_secs(6 * 3600);

/// What a price source has asked about, so that it notices a newly seen type.
struct PriceQueries {
    aws: Aws,
    interval: Duration,
    preset: Preset,
    asked: Products,
    asked_all_at: Instant,
}

impl PriceQueries {
    fn in_use(&self, board: &Board) -> Products {
        node_template::products(&board.read().with_node_traits(), self.preset)
    }

    fn unasked(&self, in_use: &Products) -> Products {
        let mut unasked = in_use.clone();
        for (os, types) in &mut unasked {
            types.retain(|instance_type| {
                !self.asked.get(os).is_some_and(|asked| asked.contains(instance_type))
            });
        }
        unasked.retain(|_, types| !types.is_empty());
        unasked
    }

    /// For slow facts: all that is in use, and the part of it that is new or too old.
    fn due(&mut self, board: &Board) -> (Products, Products) {
        if self.asked_all_at.elapsed() > SLOW_FACTS_LIFETIME {
            (self.asked, self.asked_all_at) = (Products::new(), Instant::now());
        }
        let in_use = self.in_use(board);
        let due = self.unasked(&in_use);
        (in_use, due)
    }
}

/// No rows for some types is missing data. No rows for any type in use is a failure.
fn expect_rows(
    action: Action,
    is_empty: bool,
    asked: &Products,
    in_use: &Products,
) -> Result<(), FetchError> {
    if is_empty && asked == in_use && !asked.is_empty() {
        return Err(FetchError {
            message: format!("{action} returned nothing for the instance types in use"),
            is_lasting: true,
        });
    }
    Ok(())
}

macro_rules! price_source {
    ($name:ident, $refresh:ident) => {
        pub struct $name(PriceQueries);

        impl $name {
            pub fn new(aws: &Aws, interval: Duration, preset: Preset) -> Self {
                Self(PriceQueries {
                    aws: aws.clone(),
                    interval,
                    preset,
                    asked: Products::new(),
                    asked_all_at: Instant::now(),
                })
            }
        }

        impl Polled for $name {
            const FOLLOWS: &[Source] = &[Source::Groups, Source::Nodes, Source::Hints];

            fn interval(&self) -> Duration {
                self.0.interval
            }

            async fn refresh(&mut self, board: &Board) -> Result<(), FetchError> {
                $refresh(&mut self.0, board).await
            }

            fn fetched_at(&self) -> Option<Instant> {
                Some(self.0.asked_all_at)
            }

            fn early(&mut self, board: &Board) -> Option<Duration> {
                (!self.0.unasked(&self.0.in_use(board)).is_empty()).then_some(Duration::ZERO)
            }
        }
    };
}

price_source!(Spot, refresh_spot);
price_source!(OnDemand, refresh_on_demand);
price_source!(Sizes, refresh_sizes);

async fn refresh_spot(queries: &mut PriceQueries, board: &Board) -> Result<(), FetchError> {
    let in_use = queries.in_use(board);
    let fresh = queries.aws.spot_prices(&in_use).await?;
    expect_rows(Action::DescribeSpotPriceHistory, fresh.is_empty(), &in_use, &in_use)?;
    // A pool that a reply leaves out keeps its last price.
    let mut prices = only(&board.read().facts.catalog.spot_prices, &in_use);
    for (os, types) in fresh {
        for (instance_type, zones) in types {
            prices.entry(os).or_default().entry(instance_type).or_default().extend(zones);
        }
    }
    board.set(Source::SpotPrices, prices, |facts| &mut facts.catalog.spot_prices);
    (queries.asked, queries.asked_all_at) = (in_use, Instant::now());
    Ok(())
}

async fn refresh_on_demand(queries: &mut PriceQueries, board: &Board) -> Result<(), FetchError> {
    let (in_use, due) = queries.due(board);
    let fresh = queries.aws.on_demand_prices(&due).await.map_err(|error| match error {
        AwsError::TimedOut { .. } | AwsError::Failed { .. } => {
            format!("{error}; where the Pricing API cannot be reached, give --on-demand-prices FILE").into()
        }
        other => FetchError::from(other),
    })?;
    expect_rows(Action::GetProducts, fresh.is_empty(), &due, &in_use)?;
    let mut prices = only(&board.read().facts.catalog.on_demand_prices, &in_use);
    fresh.into_iter().for_each(|(os, types)| prices.entry(os).or_default().extend(types));
    board.set(Source::OnDemandPrices, prices, |facts| &mut facts.catalog.on_demand_prices);
    let are_all_due = due == in_use;
    queries.asked = in_use;
    refresh_local(queries, board, are_all_due).await
}

/// Local Zones have on-demand prices of their own.
async fn refresh_local(queries: &PriceQueries, board: &Board, are_all_due: bool) -> Result<(), FetchError> {
    let (in_use, known) = {
        let inputs = board.read();
        (
            node_template::local_products(&inputs.with_node_traits(), queries.preset),
            inputs.facts.catalog.local_prices.clone(),
        )
    };
    let mut local = LocalPrices::new();
    for (area, products) in in_use {
        let kept = known.get(&area).map(|prices| only(prices, &products)).unwrap_or_default();
        let is_whole =
            products.iter().all(|(os, types)| kept.get(os).is_some_and(|priced| priced.len() == types.len()));
        let prices = if is_whole && !are_all_due {
            kept
        } else {
            queries.aws.on_demand_prices_in(&area, &products).await?
        };
        local.insert(area, prices);
    }
    board.set(Source::OnDemandPrices, local, |facts| &mut facts.catalog.local_prices);
    Ok(())
}

async fn refresh_sizes(queries: &mut PriceQueries, board: &Board) -> Result<(), FetchError> {
    let (in_use, due) = queries.due(board);
    let fresh = queries.aws.specs(&types_of(&due).into_iter().collect::<Vec<_>>()).await?;
    expect_rows(Action::DescribeInstanceTypes, fresh.is_empty(), &due, &in_use)?;
    let mut specs = (*board.read().facts.catalog.specs).clone();
    specs.extend(fresh);
    board.set(Source::InstanceTypes, specs, |facts| &mut facts.catalog.specs);
    queries.asked = in_use;
    Ok(())
}
