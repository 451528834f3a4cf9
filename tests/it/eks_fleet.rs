//! A night's shortage on a fleet as Terraform makes it, from the user's own table to the advice afterwards.

use crate::support::{
    ago,
    eks_fleet::{EksFleet, pod_on},
    ensure, eventually,
    fleet::pod,
    kube::OUTPUT,
    repo,
    rig::Rig,
};
use serde_json::{Value, json};

async fn join(rig: &Rig, nodes: Vec<Value>) {
    let pods = rig.kube.in_namespace("v1", "pods");
    for node in &nodes {
        let pod = rig.kube.create(&pods, &pod_on(node)).await;
        let ready =
            json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        rig.kube.merge_status(&format!("{pods}/{}", pod["metadata"]["name"].as_str().unwrap()), &ready).await;
        rig.kube.add_ready_node(node).await;
    }
}

#[tokio::test]
async fn a_shortage_is_explained_and_only_nodes_that_can_move_are_advised() {
    let fleet = EksFleet::read();
    let (world, nodes) = fleet.world();
    let rig = Rig::new(world).await;
    join(&rig, nodes).await;
    let joined = jiff::Timestamp::now();
    let manifest = std::fs::read_to_string(repo("tests/data/eks-fleet-priorities.yaml")).unwrap();
    let table = serde_yaml::from_str::<Value>(&manifest).unwrap()["data"]["priorities"].take();
    rig.kube.set_data(OUTPUT, json!({"priorities": table})).await;
    rig.hints(
        json!({"tiers": table, "rules": "- {match: {nodegroup: 'od-fallback-*'}, returnToSpot: true}"}),
    )
    .await;
    eventually("the nodes to be older than the journal", async || ensure(ago(2) > joined, ())).await;

    let flags = ["--failure-poll-interval=500ms", "--asg-discoverer-refresh-interval=1s"];
    let mut helper = rig.controller(&flags).await;
    helper.reaches("in_sync", 1.0).await;
    let mut waiting = pod("3", "12Gi");
    waiting["spec"]["nodeSelector"] = json!({"kubernetes.io/arch": "amd64"});
    rig.kube.add_waiting_pods(&waiting, 38).await;
    let committed = fleet.launch(&mut rig.aws.world(), "od-sp", 4);
    join(&rig, committed).await;
    for group in ["spot-gp-2xl", "spot-gp-4xl", "spot-mem-2xl"] {
        rig.aws.world().scale_up(fleet.full_name(group), ago(0), "abc");
    }
    helper.reaches(r#"holds{cause="breaker"}"#, 1.0).await;
    let held = jiff::Timestamp::now();
    eventually("the breaker to be older than the nodes", async || ensure(ago(2) > held, ())).await;
    let fallback = fleet.launch(&mut rig.aws.world(), "od-fallback-2xl", 15);
    let dear = fallback[0]["metadata"]["name"].as_str().unwrap().to_owned();
    join(&rig, fallback).await;
    helper.reaches("fallback_nodes", 15.0).await;
    let plan = rig.run(&["plan"]).await.ok();
    assert!(plan.starts_with("amd64 pods go to on-demand od-fallback-2xl: it beats od-fallback-mem on cost, while od-sp is at its"), "{plan}");
    let rows =
        plan.lines().skip_while(|line| !line.starts_with("PRIORITY")).take_while(|line| !line.is_empty());
    assert_eq!(rows.count(), 1 + 24, "{plan}");
    assert!(helper.stop().await.success());
    let (history, why) = (rig.run(&["history"]).await.ok(), rig.run(&["why", &dear]).await.ok());
    assert!(history.contains("od-fallback-2xl launched 15 on-demand nodes"), "{history}");
    assert!(history.contains("counts such a node as a loss"), "{history}");
    assert!(
        why.contains("od-sp ranked higher, but was at its maximum") && why.contains("UnfulfillableCapacity"),
        "{why}"
    );

    rig.erase_activities().await;
    rig.kube.delete(&rig.kube.in_namespace("v1", "pods?fieldSelector=spec.nodeName=")).await;
    let report = rig.run(&["report", "--return-after=0s", "-o", "json"]).await.json();

    let [advice] = &report["advice"].as_array().unwrap()[..] else { panic!("{}", report["return_to_spot"]) };
    assert_eq!(
        (advice["group"].as_str(), &advice["nodes"]),
        (Some(fleet.full_name("od-fallback-2xl")), &json!(18))
    );
    assert_eq!(advice["top_tier"], json!([fleet.full_name("spot-gp-2xl")]), "not a size larger");
    let returning = report["return_to_spot"]["nodes"].as_array().unwrap();
    assert_eq!(returning.iter().filter(|node| node["to"].is_string()).count(), 18);

    let group_of = |node: &Value| node["node"].as_str().unwrap().split('.').next().unwrap().to_owned();
    let mut listed: Vec<_> = report["drain"].as_array().unwrap().iter().map(group_of).collect();
    listed.dedup();
    assert_eq!(
        listed[..8].join(" "),
        "od-fallback-2xl gpu-od-a10 od-sp stateful-a stateful-b stateful-c system windows"
    );
}
