//! Spot prices from EC2, and on-demand prices from the Pricing API.

use super::{Action, Aws, AwsError, named};
use crate::model::{
    InstanceType, OnDemandPrices, Os, Price, Products, Region, SpotPrices, Zone, only, types_of,
};
use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_pricing::types::{Filter, FilterType};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use std::{collections::BTreeMap, time::SystemTime};

const SPOT_TYPES_PER_CALL: usize = 100;
/// An `ANY_OF` value holds 1,024 characters, and no type's name has more than 24.
const PRICED_TYPES_PER_CALL: usize = 40;
/// The Pricing API's rate limit is low.
const CONCURRENT_PRICE_CALLS: usize = 4;

/// Where the Pricing API for `region` lives.
pub fn pricing_region(region: &str) -> Option<&'static str> {
    match region.split('-').collect::<Vec<_>>()[..] {
        [_, partition, ..] if partition == "gov" || partition.starts_with("iso") => None,
        ["cn", ..] => Some("cn-northwest-1"),
        ["eusc", ..] => Some("eusc-de-east-1"),
        ["eu", ..] => Some("eu-central-1"),
        ["ap", ..] => Some("ap-south-1"),
        _ => Some("us-east-1"),
    }
}

fn spot_products(os: Os) -> [&'static str; 2] {
    match os {
        Os::Linux => ["Linux/UNIX", "Linux/UNIX (Amazon VPC)"],
        Os::Windows => ["Windows", "Windows (Amazon VPC)"],
    }
}

impl Aws {
    /// The price in force in each pool.
    pub async fn spot_prices(&self, products: &Products) -> Result<SpotPrices, AwsError> {
        let types: Vec<_> = types_of(products).into_iter().collect();
        let descriptions: Vec<_> =
            products.keys().flat_map(|os| spot_products(*os)).map(str::to_owned).collect();
        let mut newest: BTreeMap<(Os, InstanceType, Zone), (Option<DateTime>, Price)> = BTreeMap::new();
        for batch in types.chunks(SPOT_TYPES_PER_CALL) {
            let request = self
                .ec2
                .describe_spot_price_history()
                .start_time(SystemTime::now().into())
                .set_product_descriptions(Some(descriptions.clone()))
                .set_instance_types(Some(batch.iter().map(|name| (&**name).into()).collect()));
            let mut pages =
                self.pages(Action::DescribeSpotPriceHistory, request.into_paginator().send(), |page| {
                    page.next_token()
                });
            while let Some(page) = pages.next().await? {
                for (pool, row) in page.spot_price_history().iter().filter_map(spot_row) {
                    newest
                        .entry(pool)
                        .and_modify(|kept| *kept = if row > *kept { row } else { *kept })
                        .or_insert(row);
                }
            }
        }
        let mut prices = SpotPrices::new();
        for ((os, instance_type, zone), (_, price)) in newest {
            prices.entry(os).or_default().entry(instance_type).or_default().insert(zone, price);
        }
        Ok(only(&prices, products))
    }

    pub async fn on_demand_prices(&self, products: &Products) -> Result<OnDemandPrices, AwsError> {
        self.on_demand_prices_in(&self.region, products).await
    }

    /// Asks in batches, and type by type for a batch that is refused or finds nothing. `area` is a region, or that of a Local Zone.
    pub async fn on_demand_prices_in(
        &self,
        area: &Region,
        products: &Products,
    ) -> Result<OnDemandPrices, AwsError> {
        let mut prices = OnDemandPrices::new();
        for (os, types) in products {
            for batch in types.iter().cloned().collect::<Vec<_>>().chunks(PRICED_TYPES_PER_CALL) {
                let mut found = match self.priced(area, *os, batch).await {
                    Err(error) if error.is_about_the_request() && batch.len() > 1 => Vec::new(),
                    other => other?,
                };
                if found.is_empty() && batch.len() > 1 {
                    let singly: Vec<_> = batch.chunks(1).map(|one| self.priced(area, *os, one)).collect();
                    found = stream::iter(singly).buffered(CONCURRENT_PRICE_CALLS).try_concat().await?;
                }
                for (instance_type, price) in found {
                    // A type can have several products, such as one for a Local Zone at a higher price.
                    let kept = prices.entry(*os).or_default().entry(instance_type).or_insert(price);
                    *kept = if price < *kept { price } else { *kept };
                }
            }
        }
        Ok(prices)
    }

    async fn priced(
        &self,
        area: &Region,
        os: Os,
        types: &[InstanceType],
    ) -> Result<Vec<(InstanceType, Price)>, AwsError> {
        let action = Action::GetProducts;
        let names = types.iter().map(|name| &**name).collect::<Vec<_>>().join(",");
        let mut terms = vec![
            ("regionCode", &**area),
            ("instanceType", &names),
            ("operatingSystem", if os == Os::Windows { "Windows" } else { "Linux" }),
            ("tenancy", "Shared"),
            ("capacitystatus", "Used"),
            ("preInstalledSw", "NA"),
            ("marketoption", "OnDemand"),
        ];
        // Two other Windows products carry the Linux price.
        terms.extend((os == Os::Windows).then_some(("operation", "RunInstances:0002")));
        let filter = |(field, value): (&str, &str)| {
            let kind = if value.contains(',') { FilterType::AnyOf } else { FilterType::TermMatch };
            Filter::builder().r#type(kind).field(field).value(value).build()
        };
        let filters = terms.into_iter().map(filter).collect::<Result<_, _>>();
        let filters = filters.map_err(|error| AwsError::Failed { action, detail: error.to_string() })?;
        let client = self.pricing.as_ref().ok_or(AwsError::NoPricingApi)?;
        let request =
            client.get_products().service_code("AmazonEC2").set_filters(Some(filters)).max_results(100);

        let pages = self.pages(action, request.into_paginator().send(), |page| page.next_token());
        let mut found = pages
            .collect(|page| page.price_list().iter().filter_map(|item| on_demand_row(item)).collect())
            .await?;
        found.retain(|(name, _)| types.contains(name));
        Ok(found)
    }
}

type SpotRow = ((Os, InstanceType, Zone), (Option<DateTime>, Price));

fn spot_row(row: &aws_sdk_ec2::types::SpotPrice) -> Option<SpotRow> {
    let description = row.product_description()?.as_str();
    let os = [Os::Linux, Os::Windows].into_iter().find(|os| spot_products(*os).contains(&description))?;
    let pool = (os, row.instance_type()?.as_str().into(), named(row.availability_zone())?);
    Some((pool, (row.timestamp, Price::parse(row.spot_price()?)?)))
}

fn on_demand_row(item: &str) -> Option<(InstanceType, Price)> {
    #[derive(Deserialize)]
    struct Item {
        product: serde_json::Value,
        terms: Terms,
    }
    /// Leaves out the reserved terms, which are most of an item.
    #[derive(Deserialize)]
    struct Terms {
        #[serde(rename = "OnDemand")]
        on_demand: BTreeMap<String, serde_json::Value>,
    }
    let item: Item = serde_json::from_str(item).ok()?;
    let dimensions =
        item.terms.on_demand.values().filter_map(|term| term.get("priceDimensions")?.as_object());
    let price = dimensions.flat_map(|dimensions| dimensions.values()).find_map(|dimension| {
        let per_unit = dimension.get("pricePerUnit")?;
        Price::parse(per_unit.get("USD").or(per_unit.get("CNY"))?.as_str()?)
    })?;
    Some((item.product.pointer("/attributes/instanceType")?.as_str()?.into(), price))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_partition_has_its_own_pricing_endpoint_or_none() {
        for (region, home) in [
            ("us-west-2", Some("us-east-1")),
            ("eu-west-1", Some("eu-central-1")),
            ("cn-north-1", Some("cn-northwest-1")),
            ("eusc-de-east-1", Some("eusc-de-east-1")),
            ("us-gov-west-1", None),
            ("us-isob-east-1", None),
        ] {
            assert_eq!(super::pricing_region(region), home, "{region}");
        }
    }
}
