//! Rules, tags and reservations, where they depend on AWS. The rest is unit tests.

use crate::{
    discovery::group,
    support::{aws::World, ensure, eventually, fleet::Market, rig::Rig},
};
use serde_json::json;

#[tokio::test]
async fn a_windows_group_has_windows_prices_and_bands() {
    let mut world = World::small();
    world.set_spot_price("m5.xlarge", "us-east-1a", "Windows", 0.25);
    world.set_on_demand_price("m5.xlarge", "Windows", 0.376);
    world.set_band("m5.xlarge", "Windows", 3, 30);
    let told = ["by-our-tag", "by-autoscaler-tag", "by-image", "by-nodes", "by-rule"];
    for name in told {
        world.add(name, Market::Spot, &["m5.xlarge"], "a");
        if name == "by-image" {
            world.templates.last_mut().unwrap()["LaunchTemplateData"]["ImageId"] = json!("ami-windows");
        }
    }
    world.add("windows-od", Market::OnDemand, &["m5.xlarge"], "a");
    world.tag("windows-od", "ca-priority-helper/os", "windows");
    world.tag("by-our-tag", "ca-priority-helper/os", "windows");
    world.tag(
        "by-autoscaler-tag",
        "k8s.io/cluster-autoscaler/node-template/label/kubernetes.io/os",
        "windows",
    );
    let mut nodes = world.launch("by-nodes", 1);
    nodes[0]["metadata"]["labels"]["kubernetes.io/os"] = json!("windows");
    let rig = Rig::new(world).await;
    rig.kube.add_nodes(nodes).await;
    rig.hints(json!({"rules": "- {match: {name: by-rule}, os: windows}"})).await;
    let prices = |plan: &serde_json::Value, names: &[&str]| {
        Vec::from_iter(names.iter().map(|name| group(plan, name)["hourly_price"].as_f64().unwrap()))
    };
    let plan = rig.run(&["plan", "-o", "json"]).await.json();
    assert_eq!(prices(&plan, &told), [0.25; 5]);
    assert_eq!(prices(&plan, &["windows-od", "spot-m5-a", "od-m5-a"]), [0.376, 0.0712, 0.192]);
    assert_eq!(
        group(&plan, "by-image")["terms"][2]["detail"],
        "AWS interrupts about 18% of such instances a month (3 on its scale of 0 to 4)"
    );
    let classic = rig.run(&["plan", "-o", "json", "--preset=classic"]).await.json();
    assert_eq!(prices(&classic, &told), [0.25, 0.0712, 0.0712, 0.0712, 0.25]);
}

#[tokio::test]
async fn a_group_is_priced_as_windows_as_soon_as_its_first_node_says_so() {
    let mut world = World::small();
    world.set_spot_price("m5.xlarge", "us-east-1a", "Windows", 0.25);
    let mut nodes = world.launch("spot-m5-a", 1);
    nodes[0]["metadata"]["labels"]["kubernetes.io/os"] = json!("windows");
    let rig = Rig::new(world).await;
    let (helper, _) = rig.publishing(&[]).await;
    rig.kube.add_nodes(nodes).await;
    eventually("its price", async || {
        ensure(group(&helper.api().await, "spot-m5-a")["hourly_price"] == 0.25, ())
    })
    .await;
}

#[tokio::test]
async fn an_open_reservation_goes_before_spot_until_it_is_used_up() {
    let reservation = json!({
        "InstanceType": "m5.xlarge", "AvailabilityZone": "us-east-1a", "InstancePlatform": "Linux/UNIX", "Tenancy": "default",
        "State": "active", "InstanceMatchCriteria": "open", "AvailableInstanceCount": 1,
    });
    let mut world = World::small();
    world.reservations.push(reservation.clone());
    for (field, value) in [
        ("State", "expired"),
        ("InstanceMatchCriteria", "targeted"),
        ("Tenancy", "dedicated"),
        ("InstancePlatform", "SUSE Linux"),
    ] {
        world.reservations.push(reservation.clone());
        world.reservations.last_mut().unwrap()[field] = json!(value);
    }
    let rig = Rig::new(world).await;
    rig.publishing(&[]).await.0.stop().await;
    assert_eq!(rig.aws.count("DescribeCapacityReservations"), 0);

    rig.aws.world().tag("od-m5-a", "ca-priority-helper/use-reservations", "true");
    let (_helper, ranking) = rig.publishing(&[]).await;
    assert!(ranking.above("od-m5-a", "spot-m5-a"));
    rig.aws.world().reservations[0]["AvailableInstanceCount"] = json!(0);
    let nodes = rig.aws.world().launch("od-m5-a", 1);
    rig.kube.add_nodes(nodes).await;
    rig.until("spot to lead again", |ranking| ranking.above("spot-m5-a", "od-m5-a")).await;
}

#[tokio::test]
async fn a_group_for_reservations_only_is_held_while_none_has_room() {
    let mut world = World::small();
    world.group("od-m5-a")["CapacityReservationSpecification"] =
        json!({"CapacityReservationPreference": "capacity-reservations-only"});
    let rig = Rig::new(world).await;
    let causes = async || {
        Vec::from_iter(
            rig.run(&["plan", "-o", "json"]).await.json()["holds"]
                .as_array()
                .unwrap()
                .iter()
                .map(|hold| hold["cause"].clone()),
        )
    };
    assert_eq!(causes().await, ["no-reservation"]);
    rig.aws.world().reservations.push(json!({
        "State": "active", "InstanceMatchCriteria": "open", "InstancePlatform": "Linux/UNIX",
        "InstanceType": "m5.xlarge", "AvailabilityZone": "us-east-1a", "AvailableInstanceCount": 1,
    }));
    assert!(causes().await.is_empty());
}
