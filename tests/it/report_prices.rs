//! `report` on nodes whose market, accelerators or price take some working out.

use crate::{
    report::{close, named},
    support::{
        aws::World,
        fleet::{self, Market},
        rig::Rig,
    },
};
use serde_json::{Value, json};

async fn report(rig: &Rig) -> Value {
    rig.run(&["report", "-o", "json"]).await.json()
}

#[tokio::test]
async fn a_group_that_is_a_quarter_on_demand_costs_the_same_however_it_is_labelled() {
    let mut world = World::priced();
    world.set_spot_price("m5.xlarge", "us-east-1a", "Linux/UNIX", 0.08);
    world.add("blend", Market::Spot, &["m5.xlarge"], "a")["MixedInstancesPolicy"]["InstancesDistribution"]
        ["OnDemandPercentageAboveBaseCapacity"] = json!(25);
    let nodes = world.launch("blend", 4);
    let rig = Rig::new(world).await;
    for (key, spot, on_demand, guesses) in [
        ("eks.amazonaws.com/capacityType", "SPOT", "ON_DEMAND", 0),
        ("node.kubernetes.io/lifecycle", "spot", "normal", 0),
        ("aws.amazon.com/spot", "true", "false", 0),
        ("node-role.kubernetes.io/spot-worker", "true", "", 0),
        ("lifecycle", "Ec2Spot", "", 1),
        ("other", "", "", 4),
    ] {
        rig.kube.delete("/api/v1/nodes").await;
        let labelled = nodes.iter().cloned().zip([spot, spot, spot, on_demand]).map(|(mut node, value)| {
            node["metadata"]["labels"].as_object_mut().unwrap().remove("eks.amazonaws.com/capacityType");
            node["metadata"]["labels"][key] = json!(value);
            node
        });
        rig.kube.add_nodes(labelled).await;
        let report = report(&rig).await;
        close(&report["totals"]["hourly_cost"], 0.432);
        assert_eq!(report["nodes"].to_string().matches("a guess").count(), guesses, "{key}");
    }
}
