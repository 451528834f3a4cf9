//! Real recordings through the real SDK and API server.
//!
//! They are not part of the repository, so these tests are ignored unless `make test` finds them.

use crate::{
    discovery::group,
    support::{ago, aws::World, fleet::Market, kube::STATUS, read_maybe_gzipped, recorded, rig::Rig},
};
use serde_json::{Value, json};

fn text(name: &str) -> String {
    read_maybe_gzipped(&recorded(name))
}

fn items(name: &str, key: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(&text(name)).unwrap()[key].as_array().unwrap().clone()
}

#[tokio::test]
#[ignore = "needs the recorded data"]
async fn both_advisor_feeds_are_read() {
    let rig = Rig::new(World::small()).await;
    for name in ["spot-advisor-data-2021-02-10.json.gz", "spot-advisor-data-2025-06-28.json.gz"] {
        let feed: Value = serde_json::from_str(&text(name)).unwrap();
        let snapshot =
            rig.run(&["snapshot", "--spot-advisor-url", recorded(name).to_str().unwrap()]).await.json();
        for os in ["Linux", "Windows"] {
            let rows = feed["spot_advisor"]["us-east-1"][os].as_object().unwrap();
            let expected: Value = rows
                .iter()
                .map(|(name, row)| (name.clone(), json!({"band": row["r"], "saving_percent": row["s"]})))
                .collect();
            assert!(
                rows.len() > 200
                    && snapshot["inputs"]["catalog"]["advisor"]["ratings"][os.to_lowercase()] == expected,
                "{name} {os}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs the recorded data"]
async fn api_replies_are_read() {
    let mut world = World::empty();
    world.instance_types = items("api/ec2-describe-instance-types-2025-03.json.gz", "InstanceTypes");
    world.spot_prices =
        items("api/ec2-describe-spot-price-history-m5.large-2021.json.gz", "SpotPriceHistory");
    world.products =
        vec![serde_json::from_str(&text("api/pricing-get-products-item-m5.large.json")).unwrap()];
    world.templates = items("api/ec2-describe-launch-template-versions.json", "LaunchTemplateVersions");
    world.bare_group("plain", "a")["LaunchTemplate"] = json!({"LaunchTemplateId": "lt-02c3094a20ba5f667"});
    let tags = world.group("plain")["Tags"].clone();
    for file in ["attribute-based", "mixed-instances"] {
        for mut group in items(&format!("api/autoscaling-describe-groups-{file}.json"), "AutoScalingGroups") {
            group["Tags"] = tags.clone();
            world.groups.push(group);
        }
    }
    world.template("05f69d0ff49a3bf33", json!({"ImageId": "ami-1"}));
    world.template("0d738e17104c32f39", json!({"InstanceType": "t3.micro"}));
    world.add("m5", Market::Spot, &["m5.large"], "d");
    world.add(
        "accelerated",
        Market::Spot,
        &["p3.8xlarge", "inf2.24xlarge", "f1.2xlarge", "vt1.6xlarge", "g5g.xlarge"],
        "a",
    );
    let mut failed: Value =
        serde_json::from_str(&text("api/autoscaling-scaling-activity-failed-spot.json")).unwrap();
    let dry = failed["AutoScalingGroupName"].as_str().unwrap().to_owned();
    world.add(&dry, Market::Spot, &["p2.xlarge"], "a")["AvailabilityZones"] =
        json!(["us-west-2a", "us-west-2b"]);
    (failed["StartTime"], failed["EndTime"]) = (json!(ago(30)), json!(ago(30)));
    world.activities.push(failed);
    let linux = world
        .spot_prices
        .iter()
        .filter(|row| row["ProductDescription"] == "Linux/UNIX" && row["AvailabilityZone"] == "us-east-1d");
    let newest: f64 = linux.max_by_key(|row| row["Timestamp"].as_str()).unwrap()["SpotPrice"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();

    let rig = Rig::new(world).await;
    let plan = rig.run(&["plan", "-o", "json"]).await.json();
    assert_eq!(group(&plan, "plain")["types"], json!(["t2.micro"]));
    assert_eq!(
        (&group(&plan, "m5")["hourly_price"], &group(&plan, "m5")["unit_price"]),
        (&json!(newest), &json!(newest / 3.0))
    );
    assert!(group(&plan, "c7n-public-test")["types"].as_array().unwrap().contains(&json!("m3.medium")));
    assert_eq!(
        (&group(&plan, "devx")["state"], &group(&plan, "devx")["market"]),
        (&json!("unreadable"), &json!("spot"))
    );
    assert_eq!(group(&plan, "custodian-suspend-force-recording")["holds"][0]["cause"], "launch-suspended");
    assert_eq!(
        (&group(&plan, &dry)["state"], &group(&plan, &dry)["holds"][0]["reach"]),
        (&json!("healthy"), &json!("spot p2.xlarge in us-west-2a"))
    );

    let catalog = &rig.run(&["snapshot"]).await.json()["inputs"]["catalog"];
    assert_eq!(catalog["on_demand_prices"]["linux"], json!({"m5.large": 0.096}));
    for (name, kind, count) in [
        ("p3.8xlarge", "gpu", 4),
        ("inf2.24xlarge", "neuron", 6),
        ("f1.2xlarge", "fpga", 1),
        ("vt1.6xlarge", "media", 2),
    ] {
        assert_eq!(catalog["specs"][name]["accelerators"], json!({"kind": kind, "count": count}), "{name}");
    }
    assert_eq!(catalog["specs"]["g5g.xlarge"]["arch"], "arm64");
}

#[tokio::test]
#[ignore = "needs the recorded data"]
async fn eks_nodes_are_read() {
    for (month, spot, on_demand) in [("10", 8, 0), ("12", 4, 1)] {
        let rig = Rig::new(World::small()).await;
        let mut nodes = items(&format!("kubernetes/nodes-eks-managed-spot-2023-{month}.json"), "items");
        nodes.iter_mut().for_each(|node| node["metadata"]["resourceVersion"] = Value::Null);
        rig.kube.add_nodes(nodes).await;
        let snapshot = rig.run(&["snapshot"]).await.json();
        let counts = snapshot["inputs"]["nodes"].as_array().unwrap();
        let count = |market: &str| {
            counts
                .iter()
                .filter(|alike| alike["market"] == market)
                .map(|alike| alike["count"].as_u64().unwrap())
                .sum::<u64>()
        };
        assert_eq!((count("spot"), count("on-demand")), (spot, on_demand));
        assert!(counts.iter().all(|alike| alike["instance_type"].is_string() && alike["zone"].is_string()));
    }
}

#[tokio::test]
#[ignore = "needs the recorded data"]
async fn the_autoscalers_statuses_are_read() {
    let rig = Rig::new(World::small()).await;
    let time = regex::Regex::new(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d").unwrap();
    for (name, in_backoff) in
        [("text-2021-05", vec![]), ("text-2021-11", vec![]), ("yaml-1.30", vec!["spot-c5-a", "spot-c5-b"])]
    {
        let config_map: Value =
            serde_yaml::from_str(&text(&format!("kubernetes/cluster-autoscaler-status-{name}.yaml")))
                .unwrap();
        let status = time.replace_all(
            config_map["data"]["status"].as_str().unwrap(),
            ago(5).strftime("%F %T").to_string(),
        );
        rig.kube.set_data(STATUS, json!({"status": status})).await;
        let inputs = &rig.run(&["snapshot"]).await.json()["inputs"];
        let groups: Vec<_> = inputs["backoffs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|backoff| backoff["group"].as_str().unwrap())
            .collect();
        assert_eq!((groups, &inputs["gaps"]), (in_backoff, &json!({})), "{name}");
        let listed = if name.starts_with("text") { "not ranked (eks-" } else { "not ranked (od-a, od-b" };
        rig.run(&["doctor"]).await.fails(1, listed);
    }
}
