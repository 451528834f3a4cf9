//! Groups over several zones, and the other facts of AWS that decide where the next launch goes.

use crate::{
    discovery::group,
    support::{
        ago,
        aws::{ACTIVITIES, Fault, World},
        fleet::{DRY, Market},
        kube::STATUS,
        rig::Rig,
    },
};
use serde_json::{Value, json};

const FAST: [&str; 1] = ["--failure-poll-interval=200ms"];
const SPOT: [&str; 3] = ["m", "c", "r"];

fn regional() -> World {
    let mut world = World::priced();
    for (name, types) in SPOT.into_iter().zip([
        &["m5.xlarge", "m6i.xlarge", "m5a.xlarge"][..],
        &["c5.2xlarge"],
        &["r5.xlarge"],
    ]) {
        world.add(name, Market::Spot, types, "abc");
    }
    world.add("od", Market::OnDemand, &["m5.xlarge"], "abc");
    world
}

fn causes(ranking: &Value) -> Vec<&str> {
    ranking["holds"].as_array().unwrap().iter().map(|hold| hold["cause"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn spot_stays_first_while_another_zone_fills_it_and_falls_when_none_does() {
    let mut world = regional();
    SPOT.iter().for_each(|name| world.scale_up(name, ago(120), "a"));
    let rig = Rig::new(world).await;
    let (helper, ranking) = rig.publishing(&FAST).await;
    assert!(SPOT.iter().all(|name| ranking.above(name, "od")), "{ranking:?}");
    assert_eq!(causes(&helper.api().await), ["no-capacity"; 3]);

    SPOT.iter().for_each(|name| rig.aws.world().scale_up(name, ago(1), "abc"));
    rig.until("on-demand to lead", |ranking| SPOT.iter().all(|name| ranking.above("od", name))).await;
    helper.logs("breaker holds all amd64 spot").await;
    assert_eq!(causes(&helper.api().await)[..2], ["breaker", "no-capacity"]);

    rig.aws.world().activity("c", ago(0), "PreInService", "Launching a new EC2 instance: i-1");
    rig.until("a launch under way to end the breaker", |ranking| ranking.above("c", "od")).await;
}

#[tokio::test]
async fn launches_of_aws_own_and_refused_resizes_trip_no_breaker() {
    let mut world = regional();
    for minutes in [55, 44, 33, 22, 11, 2] {
        for (name, cause) in SPOT.into_iter().zip([
            "to aid in balancing the group's zones",
            "to balance instances in zones us-east-1b",
            "in response to an EC2 instance rebalance recommendation",
        ]) {
            world.fail_launch(name, ago(minutes * 60), DRY)["Cause"] =
                json!(format!("an instance was launched {cause}."));
        }
    }
    world.activity("m", ago(30), "Successful", "Launching a new EC2 instance into warm pool: i-1");
    let rig = Rig::new(world).await;
    let plan = rig.run(&["plan", "-o", "json"]).await.json();
    assert_eq!((causes(&plan), &plan["groups"][3]["name"]), (vec!["no-capacity"; 3], &json!("od")));

    rig.aws.world().activities.clear();
    let groups = SPOT.map(|name| json!({"name": name, "scaleUp": {"status": "Backoff", "backoffInfo": {"errorCode": "cloudProviderError"}}}));
    rig.kube
        .set_data(STATUS, json!({"status": json!({"time": ago(0), "nodeGroups": groups}).to_string()}))
        .await;
    assert_eq!(causes(&rig.run(&["plan", "-o", "json"]).await.json()), ["backoff"; 3]);
}

#[tokio::test]
async fn unfinished_terminations_hide_no_failure_and_vanished_instances_count() {
    let mut world = regional();
    world.page_size = Some(2);
    for n in 0..4 {
        world.activity(
            "od",
            ago(60),
            "MidTerminatingLifecycleAction",
            &format!("Terminating EC2 instance: i-{n}"),
        );
    }
    let rig = Rig::new(world).await;
    let (helper, before) = rig.publishing(&FAST).await;
    rig.aws.more_calls(ACTIVITIES, 4).await;
    rig.aws.world().scale_up("c", ago(0), "abc");
    (0..8).for_each(|_| rig.aws.world().vanish("r", ago(5)));
    rig.until("the hold and the malus", |ranking| {
        ranking.above("od", "c") && ranking.of("r") < before.of("r")
    })
    .await;
    assert_eq!(helper.metric("group_term_points{group=\"r\",term=\"interruptions\"}").await, Some(-80.0));
}

#[tokio::test]
async fn allocation_units_local_zones_and_images_are_read_as_aws_means_them() {
    let mut world = World::priced();
    for (name, pools, unit) in [
        ("two-pools", json!(null), json!(null)),
        ("one-pool", json!(1), json!(null)),
        ("by-vcpu", json!(1), json!("vcpu")),
    ] {
        let group = world.add(name, Market::Spot, &["c5.2xlarge", "m5.xlarge", "r5.xlarge"], "a");
        group["MixedInstancesPolicy"]["InstancesDistribution"] =
            json!({"OnDemandPercentageAboveBaseCapacity": 0, "SpotInstancePools": pools});
        group["DesiredCapacityType"] = unit;
    }
    world.add("local", Market::OnDemand, &["m5.xlarge"], "a")["AvailabilityZones"] =
        json!(["us-east-1-bos-1a"]);
    world.add("unlisted", Market::OnDemand, &["m5.xlarge"], "a")["AvailabilityZones"] =
        json!(["us-east-1-mia-1a"]);
    world.set_on_demand_price("m5.xlarge", "Linux", 0.24);
    world.products.last_mut().unwrap()["product"]["attributes"]["regionCode"] = json!("us-east-1-bos-1");
    let requirements = json!({"VCpuCount": {"Min": 2}, "MemoryMiB": {"Min": 0}});
    world.parameters.insert("/golden/image".to_owned(), "ami-arm".to_owned());
    let aliased = world.template(
        "aliased",
        json!({"ImageId": "resolve:ssm:/golden/image", "InstanceRequirements": requirements}),
    );
    world.bare_group("aliased", "a")["LaunchTemplate"] = aliased;
    world.add("own-image", Market::OnDemand, &[], "a")["MixedInstancesPolicy"]["LaunchTemplate"]["Overrides"] =
        json!([{"InstanceRequirements": requirements, "ImageId": "ami-arm"}]);

    let plan = Rig::new(world).await.run(&["plan", "-o", "json"]).await.json();
    for (name, price) in [
        ("two-pools", (0.0712 + 0.1012) / 2.0),
        ("one-pool", 0.0712),
        ("by-vcpu", 0.1368),
        ("local", 0.24),
        ("unlisted", 0.192),
        ("aliased", 0.154),
        ("own-image", 0.154),
    ] {
        assert!(
            (group(&plan, name)["hourly_price"].as_f64().unwrap() - price).abs() < 1e-9,
            "{}",
            group(&plan, name)
        );
    }
    assert_eq!(
        group(&plan, "unlisted")["assumptions"],
        json!(["no on-demand price for m5.xlarge in us-east-1-mia-1a: assumed its region's"])
    );
}

#[tokio::test]
async fn a_numbered_template_that_is_deleted_is_noticed() {
    let rig = Rig::new(regional()).await;
    let (helper, _) = rig.publishing(&["--asg-discoverer-refresh-interval=300ms"]).await;
    rig.aws.world().templates.remove(0);
    rig.until("the group to fall", |ranking| ranking.above("od", "m")).await;
    helper.logs("version 1 does not exist").await;
}

#[tokio::test]
async fn a_targeted_reservation_lifts_its_group_only_while_it_can_be_read() {
    let mut world = World::small();
    let reservation = |id: &str, field: &str, value: &str| {
        let mut reservation = json!({"CapacityReservationId": id, "InstanceType": "m5.xlarge", "AvailabilityZone": "us-east-1a", "InstancePlatform": "Linux/UNIX", "State": "active", "InstanceMatchCriteria": "open", "AvailableInstanceCount": 1});
        reservation[field] = json!(value);
        reservation
    };
    world.reservations = vec![
        reservation("cr-block", "InstanceMatchCriteria", "targeted"),
        reservation("cr-2", "PlacementGroupArn", "arn:aws:ec2:us-east-1:123456789012:placement-group/hpc"),
        reservation("cr-3", "OutpostArn", "arn:aws:outposts:us-east-1:123456789012:outpost/op-1"),
    ];
    let target = json!({"CapacityReservationTarget": {"CapacityReservationId": "cr-block"}});
    let template = world.template("block", json!({"InstanceType": "m5.xlarge", "InstanceMarketOptions": {"MarketType": "capacity-block"}, "CapacityReservationSpecification": target}));
    world.bare_group("block", "a")["LaunchTemplate"] = template;
    world.add("named", Market::OnDemand, &["m5.xlarge"], "a")["CapacityReservationSpecification"] =
        json!({"CapacityReservationTarget": {"CapacityReservationIds": ["cr-block"]}});
    ["block", "named", "od-m5-a"]
        .iter()
        .for_each(|name| world.tag(name, "ca-priority-helper/use-reservations", "true"));
    let rig = Rig::new(world).await;
    let (_helper, ranking) = rig.publishing(&FAST).await;
    assert_eq!(
        ["block", "named", "od-m5-a"].map(|name| ranking.above(name, "spot-m5-a")),
        [true, true, false]
    );

    rig.aws.fail("DescribeCapacityReservations", Fault::Deny);
    rig.aws.world().succeed_launch("block", ago(0));
    rig.until("the lift to end", |ranking| ranking.above("spot-m5-a", "block")).await;
}
