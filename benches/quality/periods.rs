//! Recorded prices and bands, and the seeded fleets drawn from them.

use crate::support::{read_maybe_gzipped, recorded};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

type Row = BTreeMap<String, String>;

pub const EVERYDAY_SIZES: [&str; 4] = ["large", "xlarge", "2xlarge", "4xlarge"];
pub const ALL_SIZES: [&str; 8] =
    ["large", "xlarge", "2xlarge", "4xlarge", "8xlarge", "12xlarge", "16xlarge", "24xlarge"];
const TYPES_IN_A_FLEET: usize = 8;

#[derive(Clone, Default)]
pub struct Type {
    pub name: String,
    pub vcpus: f64,
    pub gib: f64,
    pub on_demand: f64,
    pub band: usize,
    pub spot: BTreeMap<String, f64>,
}

impl Type {
    pub fn units(&self) -> f64 {
        self.vcpus + self.gib / 8.0
    }
}

pub struct Period(Vec<Type>);

/// One spot group for each type in each zone, and an on-demand group of the first type in each zone.
pub struct Fleet {
    pub types: Vec<Type>,
    pub zones: Vec<String>,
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

    /// Draws three zones and eight types. With eight `sizes`, each type has a different one.
    pub fn fleet(&self, seed: u64, sizes: &[&str]) -> Fleet {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut zones: Vec<_> =
            self.0.iter().flat_map(|t| t.spot.keys().cloned()).collect::<BTreeSet<_>>().into_iter().collect();
        // One old zone offers so few types that it would decide the fleet.
        zones.retain(|zone| self.0.iter().filter(|t| t.spot.contains_key(zone)).count() >= 40);
        random.shuffle(&mut zones);
        zones.truncate(3);
        let size = |t: &Type| t.name.split_once('.').unwrap().1.to_owned();
        let mut types: Vec<_> = self
            .0
            .iter()
            .filter(|t| sizes.contains(&&*size(t)) && zones.iter().all(|zone| t.spot.contains_key(zone)))
            .cloned()
            .collect();
        random.shuffle(&mut types);
        let mut seen = BTreeSet::new();
        types.retain(|t| sizes.len() < TYPES_IN_A_FLEET || seen.insert(size(t)));
        types.truncate(TYPES_IN_A_FLEET);
        assert_eq!((types.len(), zones.len()), (TYPES_IN_A_FLEET, 3));
        Fleet { types, zones }
    }
}

impl Fleet {
    pub fn lowest_unit_price(&self) -> f64 {
        self.types
            .iter()
            .flat_map(|t| self.zones.iter().map(|zone| t.spot[zone] / t.units()))
            .fold(f64::INFINITY, f64::min)
    }

    pub fn snapshot(&self, settings: &Value, with_on_demand: bool) -> Value {
        let group = |t: &Type, zone: &String, percent: u8| json!({"name": format!("{}-{zone}-{percent}", t.name), "zones": [zone], "types": [t.name], "purchase": {"on_demand_percent": percent}, "desired": 0, "max_size": 5000});
        let spot = self.types.iter().flat_map(|t| self.zones.iter().map(move |zone| group(t, zone, 0)));
        let on_demand =
            self.zones.iter().filter(|_| with_on_demand).map(|zone| group(&self.types[0], zone, 100));
        let table = |cell: fn(&Type) -> Value| {
            Value::Object(self.types.iter().map(|t| (t.name.clone(), cell(t))).collect())
        };
        let catalog = json!({
            "specs": table(|t| json!({"vcpus": t.vcpus, "memory_gib": t.gib, "arch": "amd64"})),
            "advisor": {"ratings": {"linux": table(|t| json!({"band": t.band}))}},
            "spot_prices": {"linux": table(|t| json!(t.spot))},
            "on_demand_prices": {"linux": table(|t| json!(t.on_demand))},
        });
        let groups: Vec<_> = spot.chain(on_demand).collect();
        json!({"version": 1, "settings": settings, "inputs": {"now": "2022-07-12T00:00:00Z", "region": "recorded", "groups": groups, "nodes": [], "catalog": catalog}})
    }
}
