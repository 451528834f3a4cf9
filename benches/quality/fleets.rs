//! Seeded fleets, drawn from one period's types.

use crate::periods::{Period, Type};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

const EVERYDAY_SIZES: [&str; 4] = ["large", "xlarge", "2xlarge", "4xlarge"];
const LARGE_SIZES: [&str; 4] = ["8xlarge", "12xlarge", "16xlarge", "24xlarge"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Eight types, each with a spot group in each zone, and an on-demand group in each zone.
    SingleType,
    /// Six spot groups over three zones, each with three to five types of one shape, and an on-demand group.
    MultiType,
    /// As `SingleType`, with one type of each size from large to 24xlarge.
    EverySize,
}

fn size(one: &Type) -> &str {
    one.name.split_once('.').unwrap().1
}

/// The `inputs` of a snapshot.
pub fn draw(period: &Period, kind: Kind, seed: u64) -> Value {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut zones =
        Vec::from_iter(period.0.iter().flat_map(|t| t.spot.keys().cloned()).collect::<BTreeSet<_>>());
    // One old zone offers so few types that it would decide the fleet.
    zones.retain(|zone| period.0.iter().filter(|t| t.spot.contains_key(zone)).count() >= 40);
    random.shuffle(&mut zones);
    zones.truncate(3);
    let has_size = |t: &Type| {
        EVERYDAY_SIZES.contains(&size(t)) || (kind == Kind::EverySize && LARGE_SIZES.contains(&size(t)))
    };
    let mut types: Vec<_> = period
        .0
        .iter()
        .filter(|t| has_size(t) && zones.iter().all(|zone| t.spot.contains_key(zone)))
        .collect();
    random.shuffle(&mut types);

    let mut groups = Vec::new();
    let mut add = |types: &[&Type], zones: &[String], on_demand_percent: u8| {
        let (name, types) =
            (format!("group-{}", groups.len()), Vec::from_iter(types.iter().map(|t| &t.name)));
        let purchase = json!({"on_demand_percent": on_demand_percent, "on_demand_choice": "first"});
        groups.push(json!({"name": name, "zones": zones, "types": types, "purchase": purchase, "desired": 0, "max_size": 5000}));
    };
    if kind == Kind::MultiType {
        let mut by_shape: BTreeMap<_, Vec<_>> = BTreeMap::new();
        types.iter().for_each(|t| by_shape.entry((&t.name[..1], size(t))).or_default().push(*t));
        let mut shapes: Vec<_> = by_shape.into_values().collect();
        random.shuffle(&mut shapes);
        shapes.truncate(6);
        shapes.iter_mut().for_each(|alike| alike.truncate(random.usize(3..=5)));
        shapes.iter().for_each(|alike| add(alike, &zones, 0));
        add(&shapes[0], &zones, 100);
        types = shapes.concat();
    } else {
        let mut seen = BTreeSet::new();
        types.retain(|t| kind == Kind::SingleType || seen.insert(size(t)));
        types.truncate(8);
        for zone in zones.chunks(1) {
            types.chunks(1).for_each(|one| add(one, zone, 0));
            add(&types[..1], zone, 100);
        }
    }
    let catalog = catalog(&types);
    json!({"now": "2022-07-12T00:00:00Z", "region": "recorded", "groups": groups, "nodes": [], "catalog": catalog})
}

/// With every type that has a spot price in its catalog.
pub fn in_its_region(mut inputs: Value, period: &Period) -> Value {
    inputs["catalog"] = catalog(&Vec::from_iter(period.0.iter().filter(|one| !one.spot.is_empty())));
    inputs
}

pub fn catalog(types: &[&Type]) -> Value {
    let table =
        |cell: fn(&Type) -> Value| Value::Object(types.iter().map(|t| (t.name.clone(), cell(t))).collect());
    let spec = |t: &Type| json!({"vcpus": t.vcpus, "memory_gib": t.gib, "arch": "amd64", "is_old_generation": t.is_old_generation()});
    json!({
        "specs": table(spec),
        "advisor": {"ratings": {"linux": table(|t| json!({"band": t.band}))}},
        "spot_prices": {"linux": table(|t| json!(t.spot))},
        "on_demand_prices": {"linux": table(|t| json!(t.on_demand))},
    })
}
