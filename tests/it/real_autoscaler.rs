//! Fallback and moves with the real cluster-autoscaler, which `AUTOSCALER` names.

use crate::{
    return_to_spot::{installed, start},
    support::{
        autoscaler::Real,
        availability::Worst,
        ensure,
        fleet::{Market, pod},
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

/// Waits until that many pods run, and gives how many of them are on spot nodes.
async fn on_spot_once_running(rig: &Rig, count: usize) -> usize {
    within(PATIENCE, &format!("{count} running pods"), async || {
        let spot = items(&rig.kube, &format!("/api/v1/nodes?labelSelector={MARKET}=SPOT")).await;
        let pods = items(&rig.kube, "/api/v1/namespaces/default/pods").await;
        let nodes: Vec<_> = pods.iter().map(|pod| &pod["spec"]["nodeName"]).collect();
        ensure(nodes.len() == count && nodes.iter().all(|node| node.is_string()), &nodes)?;
        Ok(nodes.iter().filter(|name| spot.iter().any(|node| node["metadata"]["name"] == ***name)).count())
    })
    .await
}

#[tokio::test]
#[ignore = "needs AUTOSCALER"]
async fn it_buys_spot_first_and_falls_back_to_on_demand_when_spot_is_dry() {
    let rig = installed().await;
    let machines = Machines::for_real_autoscaler(&rig);
    machines
        .during(async {
            machines.on_demand_nodes(1).await;
            machines.deploy("deployments", &workload("web", 3)).await;
            let helper = start(&rig, &["--return-to-spot=false"]).await;
            helper.reaches("in_sync", 1.0).await;
            let _autoscaler = Real::start(&rig, &["--scale-down-enabled=false"]);
            let scale = async |replicas: usize| {
                rig.kube
                    .patch(&format!("{APPS}/deployments/web"), &json!({"spec": {"replicas": replicas}}))
                    .await;
                on_spot_once_running(&rig, replicas).await
            };
            assert_eq!(scale(6).await, 3);

            machines.spot.set(Spot::Dry);
            let before = items(&rig.kube, "/api/v1/nodes").await.len();
            // The spot node that it has bought holds seven at most.
            assert!(scale(13).await <= 7);
            assert!(items(&rig.kube, "/api/v1/nodes").await.len() > before);
            let holds = helper.api().await["holds"].to_string();
            assert!(holds.contains("no-capacity"), "{holds}");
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
            within(PATIENCE, "the move to finish", async || ensure(helper.log().contains("is gone"), ()))
                .await;
            assert!(
                machines.node(&node).await.is_null() && !helper.log().contains("undone"),
                "{}",
                helper.log()
            );
            assert_eq!(on_spot_once_running(&rig, 3).await, 3);
            assert_eq!(helper.metric("return_evictions_total").await, Some(3.0));
            assert_eq!(machines.worst("web"), Worst { fewest_ready: 2, most_terminating: 1 });
        })
        .await;
}

/// The autoscaler thinks that a pod of 14 GiB fits an empty group of 16 GiB nodes. The kubelet keeps too much for that.
#[tokio::test]
#[ignore = "needs AUTOSCALER"]
async fn after_a_cpu_heavy_burst_it_buys_memory_optimised_nodes_for_pods_of_14_gib() {
    let rig = installed().await;
    rig.aws.world().add("spot-r5-a", Market::Spot, &["r5.xlarge"], "a");
    let machines = Machines::for_real_autoscaler(&rig);
    machines
        .during(async {
            machines.on_demand_nodes(1).await;
            let helper = start(&rig, &["--return-to-spot=false"]).await;
            helper.reaches("in_sync", 1.0).await;
            let deploy = async |app: &str, cpu: &str, memory: &str| {
                let mut deployment = workload(app, 4);
                deployment["spec"]["template"]["spec"] = pod(cpu, memory)["spec"].take();
                rig.kube.create(&format!("{APPS}/deployments"), &deployment).await;
            };
            deploy("encoder", "7", "1Gi").await;
            rig.until("c5 to be first", |ranking| ranking.above("spot-c5-a", "spot-r5-a")).await;
            rig.kube.patch(&format!("{APPS}/deployments/encoder"), &json!({"spec": {"replicas": 0}})).await;

            deploy("cache", "500m", "14Gi").await;
            rig.until("r5 to be first", |ranking| ranking.above("spot-r5-a", "spot-c5-a")).await;
            let before = items(&rig.kube, "/api/v1/nodes").await;
            let _autoscaler = Real::start(&rig, &["--scale-down-enabled=false"]);
            on_spot_once_running(&rig, 4).await;
            let mut bought = items(&rig.kube, "/api/v1/nodes").await;
            bought
                .retain(|node| before.iter().all(|old| old["metadata"]["name"] != node["metadata"]["name"]));
            let types =
                bought.iter().map(|node| &node["metadata"]["labels"]["node.kubernetes.io/instance-type"]);
            assert_eq!(Vec::from_iter(types), ["r5.xlarge"; 2]);
        })
        .await;
}
