//! A CSV file of spot prices over time.

use super::Seconds;
use crate::{
    inputs::table::{self, Column},
    model::{InstanceType, Price, Zone},
};
use jiff::Timestamp;

pub const MAX_MIB: u64 = 64;
const COLUMNS: [Column; 5] = [
    Column::required("time", &["timestamp", "time", "date"]),
    Column::required("instance type", &["instancetype", "type"]),
    Column::required("zone", &["availabilityzone", "zone", "az"]),
    Column::required("price", &["spotprice", "price"]),
    Column::optional("product", &["productdescription", "product", "os"]),
];

/// Oldest first. A run starts at the first row's time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History(pub Vec<PriceChange>);

#[derive(Clone, Debug, PartialEq)]
pub struct PriceChange {
    pub at: Seconds,
    pub instance_type: InstanceType,
    pub zone: Zone,
    pub price: Price,
}

pub fn parse(text: &str) -> Result<History, String> {
    let mut rows: Vec<(Timestamp, InstanceType, Zone, Price)> = Vec::new();
    table::read(text, &COLUMNS, |[time, instance_type, zone, price, product]| {
        let time = crate::model::text::time(time)
            .ok_or_else(|| format!("{time:?} is not a time; write it as 2021-03-02T01:39:04Z"))?;
        let (instance_type, zone, price) =
            (table::instance_type(instance_type)?, table::zone(zone)?, table::price(price)?);
        if product.is_empty() || product.to_lowercase().starts_with("linux") {
            rows.extend(price.map(|price| (time, instance_type, zone, price)));
        }
        Ok(())
    })?;
    rows.sort_by_key(|row| row.0);
    let start = rows
        .first()
        .ok_or("it has no Linux prices; write lines such as 2021-03-02T01:39:04Z,m5.large,us-east-1a,0.04")?
        .0;
    let change = |(time, instance_type, zone, price): (Timestamp, _, _, _)| PriceChange {
        at: time.duration_since(start).as_secs().unsigned_abs(),
        instance_type,
        zone,
        price,
    };
    Ok(History(rows.into_iter().map(change).collect()))
}
