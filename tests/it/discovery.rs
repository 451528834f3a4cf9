//! Every kind of group, and how often AWS is asked about it.

use crate::support::{
    aws::{Fault, GROUPS, PRICING, TEMPLATES, World},
    fleet::{self, Market},
    rig::Rig,
};
use serde_json::{Value, json};

pub fn group<'a>(plan: &'a Value, name: &str) -> &'a Value {
    plan["groups"]
        .as_array()
        .unwrap()
        .iter()
        .find(|group| group["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {plan:#}"))
}

pub fn every_kind() -> World {
    let mut world = World::priced();
    world.page_size = Some(3);
    world
        .configurations
        .push(json!({"LaunchConfigurationName": "lc", "InstanceType": "m5.xlarge", "SpotPrice": "0.2"}));
    world.bare_group("configuration", "a")["LaunchConfigurationName"] = json!("lc");
    world.bare_group("lost-configuration", "a")["LaunchConfigurationName"] = json!("gone");
    world.template("t", json!({"InstanceType": "m5.xlarge"}));
    world.template(
        "t",
        json!({"InstanceType": "c5.2xlarge", "InstanceMarketOptions": {"MarketType": "spot"}}),
    );
    world.template("t", json!({"InstanceType": "r5.xlarge"}));
    for (name, version) in [
        ("default", json!(null)),
        ("numbered", json!("2")),
        ("latest", json!("$Latest")),
        ("lost-version", json!("9")),
    ] {
        world.bare_group(name, "a")["LaunchTemplate"] =
            json!({"LaunchTemplateName": "t", "Version": version});
    }
    world.add("managed", Market::Spot, &["m5.xlarge", "c5.2xlarge"], "abc");
    world.add("no-percentage", Market::Spot, &["r5.xlarge", "m5.xlarge"], "a")["MixedInstancesPolicy"]["InstancesDistribution"] =
        json!(null);
    world.add("base", Market::Spot, &["m5.xlarge"], "a")["MixedInstancesPolicy"]["InstancesDistribution"]["OnDemandBaseCapacity"] =
        json!(1);
    world.add("local-zone", Market::Spot, &["m5.xlarge"], "a")["AvailabilityZones"] =
        json!(["us-east-1-bos-1a"]);
    world.set_spot_price("m5.xlarge", "us-east-1-bos-1a", "Linux/UNIX (Amazon VPC)", 0.15);
    let requirements = json!({"VCpuCount": {"Min": 4, "Max": 4}, "MemoryMiB": {"Min": 0, "Max": 16384}, "ExcludedInstanceTypes": ["g4dn.xlarge", "m5.xlarge"]});
    world.add("attributes", Market::Spot, &[], "a")["MixedInstancesPolicy"]["LaunchTemplate"]["Overrides"] =
        json!([{"InstanceRequirements": requirements}]);
    let in_template = world.template("arm", json!({"ImageId": "ami-arm", "InstanceRequirements": {"VCpuCount": {"Min": 2}, "MemoryMiB": {"Min": 0}}}));
    world.bare_group("template-attributes", "a")["LaunchTemplate"] = in_template;
    world.add("one-tag-only", Market::Spot, &["m5.xlarge"], "a")["Tags"].as_array_mut().unwrap().pop();
    world
}

#[tokio::test]
async fn every_kind_of_group_is_understood() {
    let rig = Rig::new(every_kind()).await;
    let plan = rig.run(&["plan", "-o", "json"]).await.json();
    for (name, market, types, price) in [
        ("configuration", "spot", json!(["m5.xlarge"]), 0.0712),
        ("default", "on-demand", json!(["m5.xlarge"]), 0.192),
        ("numbered", "spot", json!(["c5.2xlarge"]), 0.1368),
        ("latest", "on-demand", json!(["r5.xlarge"]), 0.252),
        // Nearly all m5.xlarge, which costs half as much.
        ("managed", "spot", json!(["m5.xlarge", "c5.2xlarge"]), 0.07555),
        ("no-percentage", "on-demand", json!(["r5.xlarge", "m5.xlarge"]), 0.252),
        ("base", "on-demand", json!(["m5.xlarge"]), 0.192),
        ("local-zone", "spot", json!(["m5.xlarge"]), 0.15),
        ("attributes", "spot", json!(["m5a.xlarge", "m6i.xlarge"]), 0.06645),
        ("template-attributes", "on-demand", json!(["m6g.xlarge"]), 0.154),
    ] {
        let group = group(&plan, name);
        assert_eq!(
            (&group["market"], &group["types"], &group["assumptions"]),
            (&json!(market), &types, &json!([])),
            "{name}"
        );
        assert!((group["hourly_price"].as_f64().unwrap() - price).abs() < 5e-5, "{group}");
    }
    let last: Vec<_> = plan["groups"].as_array().unwrap()[10..]
        .iter()
        .map(|group| group["warnings"][0].as_str().unwrap())
        .collect();
    assert_eq!(last.len(), 2, "a group without all the tags is not ranked");
    assert!(
        last[0].contains("launch configuration gone does not exist")
            && last[1].contains("template t version 9 does not exist"),
        "{last:?}"
    );
}

#[tokio::test]
async fn a_missing_permission_for_attribute_based_groups_spoils_no_other() {
    let rig = Rig::new(every_kind()).await;
    rig.aws.fail("GetInstanceTypesFromInstanceRequirements", Fault::Deny);
    let plan = rig.run(&["plan", "-o", "json"]).await.json();
    assert!(
        group(&plan, "attributes")["warnings"][0]
            .as_str()
            .unwrap()
            .contains("AWS denied ec2:GetInstanceTypesFromInstanceRequirements")
    );
    assert_eq!(group(&plan, "managed")["state"], "healthy");
}

#[tokio::test]
async fn tags_beyond_the_servers_filters_must_match_too() {
    let mut world = World::small();
    for name in world.names() {
        ["a", "b", "c"].iter().for_each(|key| world.tag(&name, key, ""));
    }
    world.tag("spot-c5-a", "z", "1");
    world.tag("spot-m5-a", "z", "2");
    let plan = Rig::new(world)
        .await
        .run(&["plan", "-o", "json", "--auto-discover-asg-by-tags=asg:a,b,c,z=1"])
        .await
        .json();
    assert_eq!(
        (plan["groups"].as_array().unwrap().len(), &plan["groups"][0]["name"]),
        (1, &json!("spot-c5-a"))
    );
}

#[tokio::test]
async fn templates_are_read_once_and_moving_versions_are_followed_cheaply() {
    let mut world = World::by_zone(&["m5.xlarge"]);
    for n in 0..16 {
        let name = format!("t{}", n / 2);
        world.template(&name, json!({"InstanceType": "m5.xlarge"}));
        world.bare_group(&format!("moving-{n}"), "a")["LaunchTemplate"] =
            json!({"LaunchTemplateId": format!("lt-{name}"), "Version": "$Latest"});
    }
    let rig = Rig::new(world).await;
    let (_helper, _) = rig.publishing(&["--asg-discoverer-refresh-interval=300ms"]).await;
    rig.aws.world().template(
        "t0",
        json!({"InstanceType": "m5.xlarge", "InstanceMarketOptions": {"MarketType": "spot"}}),
    );
    rig.until("the new version", |ranking| ranking.above("moving-0", "moving-2")).await;
    rig.aws.more_calls(GROUPS, 3).await;
    let (single, account_wide): (Vec<_>, Vec<_>) = rig
        .aws
        .calls_of(TEMPLATES)
        .into_iter()
        .partition(|call| call.params.contains_key("LaunchTemplateId"));
    assert_eq!(single.len(), 6 + 8);
    assert!(account_wide.len() < rig.aws.count(GROUPS));
}

#[tokio::test]
async fn prices_are_asked_type_by_type_where_a_batch_is_refused() {
    let rig = Rig::new(World::small()).await;
    let batched = rig.run(&["plan", "-o", "yaml"]).await.ok();
    assert_eq!(rig.aws.count(PRICING), 1);
    rig.aws.fail(PRICING, Fault::RefuseAnyOf);
    let singly = rig.run(&["plan", "-o", "yaml"]).await;
    assert_eq!((singly.out, singly.err, rig.aws.count(PRICING)), (batched, String::new(), 1 + 3));
}

#[tokio::test]
async fn an_unlabelled_node_has_its_groups_market_and_fargate_is_not_counted() {
    let mut world = World::small();
    let mut nodes = world.launch("spot-m5-a", 2);
    nodes
        .iter_mut()
        .for_each(|node| node["metadata"]["labels"]["eks.amazonaws.com/capacityType"] = json!(null));
    for (name, label, value) in [
        ("fargate", "eks.amazonaws.com/compute-type", "fargate"),
        ("master", "node-role.kubernetes.io/control-plane", ""),
    ] {
        nodes.push(fleet::node(name, "m5.xlarge", "us-east-1a", Market::Spot));
        nodes.last_mut().unwrap()["metadata"]["labels"][label] = json!(value);
    }
    let rig = Rig::new(world).await;
    rig.kube.add_nodes(nodes).await;
    let counted = json!([{"group": "spot-m5-a", "market": "spot", "instance_type": "m5.xlarge", "zone": "us-east-1a", "count": 2}]);
    assert_eq!(rig.run(&["snapshot"]).await.json()["inputs"]["nodes"], counted);
}

#[tokio::test]
async fn heartbeats_cause_no_scoring_and_a_node_of_an_unknown_group_causes_one_listing() {
    let rig = Rig::new(World::small()).await;
    let (helper, _) = rig.publishing(&["--failure-poll-interval=200ms"]).await;
    rig.kube.add_nodes([fleet::node("i-0unknown", "m5.xlarge", "us-east-1a", Market::Spot)]).await;
    rig.aws.more_calls(GROUPS, 1).await;
    helper.reaches("writes_total", 2.0).await;
    let scorings = helper.metric("scorings_total").await.unwrap();
    for beat in 0..20 {
        rig.kube.patch("/api/v1/nodes/i-0unknown/status", &json!({"status": {"conditions": [{"type": "Ready", "status": "True", "message": beat.to_string()}]}})).await;
    }
    rig.aws.more_calls("DescribeScalingActivities", 10).await;
    assert_eq!((helper.metric("scorings_total").await, rig.aws.count(GROUPS)), (Some(scorings), 2));
}
