//! Fallback and moves with the real cluster-autoscaler, which `AUTOSCALER` names.

use crate::{
    return_to_spot::{installed, start},
    support::{
        autoscaler::Real,
        availability::Worst,
        ensure,
        kubelet::Behaviour,
        machines::{APPS, MARKET, Machines, Spot, items, workload},
        rig::Rig,
        within,
    },
};
use serde_json::json;
use std::time::Duration;

/// The autoscaler lists its groups once a minute, and no flag changes that.
const PATIENCE: Duration = Duration::from_secs(400);

/// Waits until that many pods have a node, and all of those nodes are in this market.
async fn all_run_on(rig: &Rig, market: &str, count: usize) {
    within(PATIENCE, &format!("{count} pods on {market}"), async || {
        let nodes = items(&rig.kube, &format!("/api/v1/nodes?labelSelector={MARKET}={market}")).await;
        let pods = items(&rig.kube, "/api/v1/namespaces/default/pods").await;
        let placed: Vec<_> = pods.iter().map(|pod| &pod["spec"]["nodeName"]).collect();
        let is_there =
            |name: &&serde_json::Value| nodes.iter().any(|node| node["metadata"]["name"] == **name);
        ensure(placed.len() == count && placed.iter().all(is_there), placed)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs AUTOSCALER"]
async fn it_buys_spot_first_and_falls_back_to_on_demand_when_spot_is_dry() {
    let rig = installed().await;
    let machines = Machines::for_real_autoscaler(&rig);
    machines
        .during(async {
            // It does nothing in a cluster without a Ready node.
            machines.on_demand_nodes(0).await;
            machines
                .add_node_with("od-m5-a", |node| {
                    node["spec"]["taints"] =
                        json!([{"key": "node.kubernetes.io/memory-pressure", "effect": "NoSchedule"}])
                })
                .await;
            let helper = start(&rig, &["--return-to-spot=false"]).await;
            helper.reaches("in_sync", 1.0).await;
            let _autoscaler =
                Real::start(&rig, &["--scale-down-enabled=false", "--ignore-taint=node.kubernetes.io/other"]);
            rig.kube.create(&format!("{APPS}/deployments"), &workload("web", 3)).await;
            all_run_on(&rig, "SPOT", 3).await;

            machines.spot.set(Spot::Dry);
            rig.kube.delete(&format!("/api/v1/nodes?labelSelector={MARKET}=SPOT")).await;
            all_run_on(&rig, "ON_DEMAND", 3).await;
            assert!(helper.log().contains("no capacity"), "{}", helper.log());
        })
        .await;
}

#[tokio::test]
#[ignore = "needs AUTOSCALER"]
async fn it_buys_room_for_placeholders_leaves_a_half_emptied_node_alone_and_removes_an_empty_one() {
    let rig = installed().await;
    let machines = Machines::for_real_autoscaler(&rig);
    machines
        .during(async {
            let node = machines.on_demand_nodes(1).await.remove(0);
            machines.deploy("deployments", &workload("web", 3)).await;
            // Far longer than the autoscaler's unneeded time, in which it would evict the last pod itself.
            machines.kubelet.set("web", Behaviour::seconds(40, 3));
            let helper = start(&rig, &["--return-timeout=5m"]).await;
            helper.reaches("in_sync", 1.0).await;
            let _autoscaler = Real::start(&rig, &[]);
            all_run_on(&rig, "SPOT", 3).await;
            within(PATIENCE, "the move to finish", async || ensure(helper.log().contains("is gone"), ()))
                .await;
            assert!(
                machines.node(&node).await.is_null() && !helper.log().contains("undone"),
                "{}",
                helper.log()
            );
            assert_eq!(helper.metric("return_evictions_total").await, Some(3.0));
            assert_eq!(machines.worst("web"), Worst { fewest_ready: 2, most_terminating: 1 });
        })
        .await;
}
