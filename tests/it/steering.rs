//! Rules, tags and reservations, where they depend on AWS. The rest is unit tests.

use crate::{
    discovery::group,
    support::{aws::World, fleet::Market, rig::Rig},
};
use serde_json::json;

#[tokio::test]
async fn a_windows_group_has_windows_prices_and_bands() {
    let mut world = World::small();
    world.set_spot_price("m5.xlarge", "us-east-1a", "Windows", 0.25);
    world.set_on_demand_price("m5.xlarge", "Windows", 0.376);
    world.set_band("m5.xlarge", "Windows", 3, 30);
    for (name, market) in [("windows-spot", Market::Spot), ("windows-od", Market::OnDemand)] {
        world.add(name, market, &["m5.xlarge"], "a");
        world.tag(name, "ca-priority-helper/os", "windows");
    }
    let plan = Rig::new(world).await.run(&["plan", "-o", "json"]).await.json();
    assert_eq!(
        ["windows-spot", "windows-od", "spot-m5-a", "od-m5-a"]
            .map(|name| group(&plan, name)["hourly_price"].as_f64().unwrap()),
        [0.25, 0.376, 0.0712, 0.192]
    );
    assert_eq!(
        group(&plan, "windows-spot")["terms"][2],
        json!({"name": "risk", "points": -450, "detail": "advisor band 3 of 4"})
    );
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
    rig.run(&["plan"]).await.ok();
    assert_eq!(rig.aws.count("DescribeCapacityReservations"), 0);

    rig.aws.world().tag("od-m5-a", "ca-priority-helper/use-reservations", "true");
    let (_helper, ranking) = rig.publishing(&[]).await;
    assert!(ranking.above("od-m5-a", "spot-m5-a"));
    rig.aws.world().reservations[0]["AvailableInstanceCount"] = json!(0);
    let nodes = rig.aws.world().launch("od-m5-a", 1);
    rig.kube.add_nodes(nodes).await;
    rig.until("spot to lead again", |ranking| ranking.above("spot-m5-a", "od-m5-a")).await;
}
