//! `--preset=classic` against the Go helper's recorded answers.

use crate::support::{
    aws::World,
    fleet::{self, Market},
    repo,
    rig::Rig,
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Deserialize)]
struct Recording {
    flags: Vec<String>,
    hints: Value,
    groups: Vec<Group>,
    advisor_r: BTreeMap<String, u8>,
    on_demand_price: BTreeMap<String, f64>,
    spot_price: BTreeMap<String, BTreeMap<String, f64>>,
    expected_priority: BTreeMap<String, i64>,
}

#[derive(Deserialize)]
struct Group {
    name: String,
    launch: String,
    spot: bool,
    zone: String,
    types: Vec<String>,
    nodes: BTreeMap<String, usize>,
}

fn add(world: &mut World, group: &Group) -> Vec<Value> {
    let (name, zone, first) = (&group.name, &group.zone[9..], &group.types[0]);
    let market = if group.spot { Market::Spot } else { Market::OnDemand };
    match &*group.launch {
        "mixed" => {
            world.add(name, market, &group.types.iter().map(String::as_str).collect::<Vec<_>>(), zone);
        }
        "template" => {
            let data = json!({"InstanceType": first, "InstanceMarketOptions": group.spot.then(|| json!({"MarketType": "spot"}))});
            let template = world.template(name, data);
            world.bare_group(name, zone)["LaunchTemplate"] = template;
        }
        _ => {
            world.configurations.push(json!({"LaunchConfigurationName": name, "InstanceType": first, "SpotPrice": group.spot.then_some("9")}));
            world.bare_group(name, zone)["LaunchConfigurationName"] = json!(name);
        }
    }
    let node = |instance_type: &String| {
        let mut node = fleet::node(&format!("i-{:x}", fastrand::u64(..)), instance_type, &group.zone, market);
        node["metadata"]["labels"]["eks.amazonaws.com/capacityType"] = Value::Null;
        node["metadata"]["labels"]["kubernetes.io/tenant"] =
            json!(if group.spot { "spot" } else { "ondemand" });
        node
    };
    group
        .nodes
        .iter()
        .flat_map(|(instance_type, count)| std::iter::repeat_n(instance_type, *count))
        .map(node)
        .collect()
}

#[tokio::test]
async fn classic_gives_every_group_the_go_helpers_priority() {
    for number in 1..=4 {
        let text = std::fs::read_to_string(repo(&format!("tests/data/parity/fleet-{number}.json"))).unwrap();
        let recording: Recording = serde_json::from_str(&text).unwrap();
        let mut world = World::empty();
        for (name, price) in &recording.on_demand_price {
            world.describe_type(name, 4, 16.0);
            world.set_on_demand_price(name, "Linux", *price);
            world.set_band(name, "Linux", recording.advisor_r[name], 60);
            recording.spot_price[name]
                .iter()
                .for_each(|(zone, price)| world.set_spot_price(name, zone, "Linux/UNIX", *price));
        }
        let nodes: Vec<_> = recording.groups.iter().flat_map(|group| add(&mut world, group)).collect();
        let rig = Rig::new(world).await;
        rig.kube.add_nodes(nodes).await;
        rig.hints(recording.hints).await;
        let flags: Vec<_> = recording.flags.iter().map(String::as_str).chain(["--preset=classic"]).collect();
        let (_helper, ranking) = rig.publishing(&flags).await;
        let priorities: BTreeMap<_, _> =
            recording.groups.iter().map(|group| (group.name.clone(), ranking.of(&group.name))).collect();
        assert_eq!(priorities, recording.expected_priority, "fleet {number}");
    }
}
