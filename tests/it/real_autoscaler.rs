//! Fallback and moves with the real cluster-autoscaler, which `AUTOSCALER` names.

use crate::{
    return_to_spot::{installed, start},
    support::{
        ago,
        autoscaler::Real,
        availability::Worst,
        cases, ensure,
        fleet::{Market, pod},
        kube::OUTPUT,
        kubelet::{Behaviour, is_ready},
        machines::{APPS, MARKET, Machines, Spot, items, workload},
        rig::Rig,
        within,
    },
};
use serde_json::{Value, json};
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
            machines.kubelet.set("web", Behaviour::seconds(20, 3));
            let helper = start(&rig, &["--return-timeout=3m"]).await;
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
            assert_eq!(machines.worst("web"), Worst { fewest_serving: 3, most_terminating: 1 });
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

#[tokio::test]
#[ignore = "needs AUTOSCALER"]
async fn the_story_of_a_shortage_in_the_shop_has_its_cause_its_harm_and_its_cost() {
    let mut rig = Rig::alone(cases::world(cases::SHOP)).await;
    rig.plane().start_workers();
    let mut machines = Machines::for_real_autoscaler(&rig);
    machines.follows_a_watch = true;
    machines
        .during(async {
            cases::open(cases::SHOP, &rig, &machines).await;
            rig.kube.set_data(OUTPUT, json!({"priorities": cases::table()})).await;
            rig.hints(json!({"tiers": cases::table(), "commitments": "- {hourly: 3.32, discount: 28%}"}))
                .await;
            let _helper = rig.publishing(&[]).await;
            let _autoscaler = Real::start(&rig, &["--scale-down-enabled=false"]);

            machines.spot.set(Spot::Dry);
            // The story gives a volume's zone only as a possible reason for on-demand, so such pods keep their nodes.
            let with_volumes = machines
                .availability
                .pods(|pod| pod["spec"]["volumes"].to_string().contains("persistentVolumeClaim"));
            let (groups, mut lost) = (rig.aws.world().groups.clone(), 0);
            for group in &groups {
                let name = group["AutoScalingGroupName"].as_str().unwrap();
                let nodes = group["Instances"].as_array().unwrap().iter().map(|one| &one["InstanceId"]);
                let is_lost = |node: &&Value| {
                    name.contains("spot-general")
                        && with_volumes.iter().all(|pod| pod["spec"]["nodeName"] != **node)
                };
                for node in nodes.filter(is_lost) {
                    rig.aws.world().interrupt(name, ago(0));
                    machines.remove_node(&json!({"metadata": {"name": node}})).await;
                    lost += 1;
                }
            }
            let (history, nodes) =
                within(PATIENCE, "the pods to run on new nodes that the journal has", async || {
                    ensure(machines.availability.pods(|pod| !is_ready(pod)).is_empty(), "some pods wait")?;
                    let history = rig.run(&["history", "-o", "json"]).await.json();
                    let events = history["events"].as_array().unwrap();
                    let nodes = Vec::from_iter(
                        events.iter().filter_map(|event| Some(event["node"].as_str()?.to_owned())),
                    );
                    let bought = items(&rig.kube, "/api/v1/nodes").await.len() + lost - 60;
                    ensure(bought > 0 && nodes.len() == bought, (bought, &history))?;
                    Ok((history, nodes))
                })
                .await;
            let mut told = rig.run(&["history"]).await.ok();
            for node in &nodes {
                told += &rig.run(&["why", node]).await.ok();
            }
            println!("{told}");
            let incident = &history["incidents"][0];
            assert_eq!(
                (&incident["interruptions"], &incident["fallback_nodes"]),
                (&json!(lost), &json!(nodes.len()))
            );
            assert!(incident["hourly_extra_cost"].as_f64() > Some(0.15 * nodes.len() as f64), "{incident}");
        })
        .await;
}
