//! Consolidation and drain rules, with the chart's permissions, the real scheduler and the real controllers.

use crate::{
    return_to_spot::{installed_with, start},
    support::{
        eventually,
        kubelet::Behaviour,
        machines::{Machines, ON_DEMAND_GROUP, items, workload},
        rig::Rig,
    },
};
use serde_json::{Value, json};

async fn installed() -> Rig {
    let rig = installed_with("flags.consolidate=true").await;
    // The stand-in for the autoscaler cannot grow the others.
    rig.hints(json!({"rules": "- {match: {}, consolidate: true}", "tiers": "{50: [spot-m5-a], 10: ['.*']}"}))
        .await;
    rig
}

#[tokio::test]
async fn a_node_is_emptied_onto_free_room_and_nothing_is_bought() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    let story = async {
        let nodes = machines.on_demand_nodes(3).await;
        for app in ["web", "api", "cart"] {
            machines.deploy("deployments", &workload(app, 2)).await;
        }
        let plan = rig.run(&["plan", "--return-after=0s", "--consolidate=false"]).await.ok();
        assert!(
            plan.contains(
                "Consolidation is off. It would empty 1 node, for a forecast saving of $140 a month."
            ),
            "{plan}"
        );

        machines.kubelet.set("web", Behaviour::seconds(2, 1));
        let helper = start(&rig, &["--return-to-spot=false"]).await;
        helper.logs("is gone").await;
        let left = items(&rig.kube, "/api/v1/nodes").await;
        assert_eq!(
            left.iter().filter(|node| nodes.iter().any(|name| node["metadata"]["name"] == **name)).count(),
            2
        );
        let serving = ["web", "api", "cart"].map(|app| machines.worst(app).fewest_serving);
        assert_eq!((left.len(), serving), (3, [2; 3]), "{}", helper.log());
        assert_eq!(helper.metric("return_evictions_total").await, Some(2.0));
        // Spot would be cheaper still, but both nodes that are left have a pod that has just been moved.
        let outlook = eventually("the next plan", async || {
            let plan = helper.api().await["controller"]["return_to_spot"]["consolidation"].to_string();
            if plan.matches("has been moved lately").count() == 4 { Ok(plan) } else { Err(plan) }
        })
        .await;
        assert!(!outlook.contains("being moved") && helper.get("/").await.1.contains("Consolidation"));
        let balance =
            serde_json::from_str::<Value>(&helper.get("/api/history").await.1).unwrap()["balance"].take();
        assert_eq!(balance["moves"], 1);
        machines.settled(6).await;
    };
    machines.during(story).await;
}

#[tokio::test]
async fn a_drain_rule_empties_a_spot_node_onto_dearer_ones_with_no_pod_missing() {
    let rig = installed_with("replicaCount=0").await;
    let machines = Machines::new(&rig);
    let story = async {
        let old = machines.add_node("spot-m5-b").await;
        machines.deploy("deployments", &workload("web", 3)).await;
        let new = machines.add_node(ON_DEMAND_GROUP).await;
        let hints = rig.file("hints.yaml", "rules: [{match: {name: spot-m5-b}, drain: true}]");
        let plan = rig.run(&["plan", "--return-after=0s", "--hints", &hints]).await.ok();
        assert!(plan.contains("The drain rule is off. It would empty 1 node."), "{plan}");

        rig.hints(json!({"rules": "- {match: {name: spot-m5-b}, drain: true}"})).await;
        let helper = start(&rig, &[]).await;
        helper.logs("to drain its group").await;
        machines.gone(&old).await;
        machines.settled(3).await;
        let moved = items(&rig.kube, &format!("/api/v1/pods?fieldSelector=spec.nodeName={new}")).await;
        assert_eq!((moved.len(), machines.worst("web").fewest_serving), (3, 3));
        assert!(rig.ranking().await.unwrap().above(ON_DEMAND_GROUP, "spot-m5-b"));
    };
    machines.during(story).await;
}
