//! Recorded prices and bands.

use crate::support::{read_maybe_gzipped, recorded};
use serde_json::Value;
use std::collections::BTreeMap;

type Row = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub struct Type {
    pub name: String,
    pub vcpus: f64,
    pub gib: f64,
    pub on_demand: f64,
    pub band: usize,
    pub spot: BTreeMap<String, f64>,
}

pub struct Period(pub Vec<Type>);

impl Type {
    /// As EC2 described the c, m and r families in March 2025.
    pub fn is_old_generation(&self) -> bool {
        self.name.as_bytes()[1] <= b'4'
    }
}

fn text(name: &str) -> String {
    read_maybe_gzipped(&recorded(name))
}

fn rows(name: &str) -> Vec<Row> {
    csv::Reader::from_reader(text(name).as_bytes()).deserialize().map(Result::unwrap).collect()
}

const HISTORY: &str = "spot-price-history-us-east-1-2021.csv.gz";
const HISTORY_SPLIT: &str = "2021-04-01";

/// The rows that follow the 2021 period's prices, as a `--price-history` file.
pub fn history_after_2021() -> String {
    text(HISTORY).lines().filter(|line| *line >= HISTORY_SPLIT).map(|line| format!("{line}\n")).collect()
}

impl Period {
    /// us-east-1 at the end of March 2021, with February's bands.
    pub fn of_2021() -> Self {
        let advisor: Value = serde_json::from_str(&text("spot-advisor-data-2021-02-10.json.gz")).unwrap();
        let band =
            |name: &str| Some(advisor["spot_advisor"]["us-east-1"]["Linux"][name]["r"].as_u64()? as usize);
        let march = rows(HISTORY).into_iter().filter(|row| &*row["timestamp"] < HISTORY_SPLIT);
        Self::of(
            "us-east-1",
            march.filter_map(|row| {
                Some((
                    row["instance_type"].clone(),
                    row["availability_zone"].clone(),
                    row["price"].parse().ok()?,
                    band(&row["instance_type"])?,
                ))
            }),
        )
    }

    /// SpotLake's snapshot of 12 July 2022, whose score runs from 3.0 (band 0) to 1.0 (band 4).
    pub fn of_2022(region: &str) -> Self {
        let own =
            rows("spotlake-snapshot-2022-07-12.csv.gz").into_iter().filter(|row| row["Region"] == region);
        let band = |row: &Row| {
            row["IF"]
                .parse::<f64>()
                .ok()
                .filter(|score| *score >= 1.0)
                .map(|score| ((3.0 - score) * 2.0) as usize)
        };
        Self::of(
            region,
            own.filter_map(|row| {
                Some((
                    row["InstanceType"].clone(),
                    row["AZ"].clone(),
                    row["SpotPrice"].parse().ok()?,
                    band(&row)?,
                ))
            }),
        )
    }

    /// The on-demand prices of April 2025 less the advisor's savings of June 2025, the same in three zones.
    pub fn of_2025(region: &str) -> Self {
        let advisor: Value = serde_json::from_str(&text("spot-advisor-data-2025-06-28.json.gz")).unwrap();
        let mut period = Self::of(region, std::iter::empty());
        for one in &mut period.0 {
            let rating = &advisor["spot_advisor"][region]["Linux"][&one.name];
            if let Some((band, saving)) = rating["r"].as_u64().zip(rating["s"].as_f64()) {
                one.band = band as usize;
                one.spot = ["a", "b", "c"]
                    .map(|zone| (format!("{region}{zone}"), one.on_demand * (1.0 - saving / 100.0)))
                    .into();
            }
        }
        period
    }

    /// Keeps the x86 types of the c, m and r families.
    fn of(region: &str, pools: impl Iterator<Item = (String, String, f64, usize)>) -> Self {
        let listed = rows("on-demand-prices-2025-04.csv")
            .into_iter()
            .filter(|row| row["region"] == region && row["architectures"].contains("x86_64"));
        let sized = |row: Row| {
            let [vcpus, gib, on_demand] =
                ["vcpu", "memory_gib", "price"].map(|column| row[column].parse().unwrap());
            (
                row["instance_type"].clone(),
                Type { name: row["instance_type"].clone(), vcpus, gib, on_demand, ..Type::default() },
            )
        };
        let mut types: BTreeMap<_, _> =
            listed.filter(|row| row["instance_type"].starts_with(['c', 'm', 'r'])).map(sized).collect();
        for (name, zone, price, band) in pools.filter(|pool| pool.2 > 0.0) {
            types.entry(name).and_modify(|known| {
                known.band = band;
                known.spot.insert(zone, price);
            });
        }
        Self(types.into_values().collect())
    }
}
