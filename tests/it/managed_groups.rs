//! Managed node groups that have no node to show their labels and taints.

use crate::support::{
    aws::{Fault, NODEGROUP, World},
    ensure, eventually,
    fleet::Market,
    helper::Helper,
    rig::Rig,
};
use serde_json::{Value, json};

/// `batch` is the cheapest group, and is tainted.
fn world() -> World {
    let mut world = World::priced();
    world.add("batch", Market::Spot, &["m5.xlarge"], "a");
    world.add("general", Market::OnDemand, &["m5.xlarge"], "a");
    manage(&mut world, "batch");
    world
}

fn manage(world: &mut World, group: &str) {
    world.tag(group, "eks:cluster-name", "prod");
    world.tag(group, "eks:nodegroup-name", group);
    let taints = json!([{"key": "batch", "value": "true", "effect": "NoSchedule"}, {"key": "soft", "effect": "PreferNoSchedule"}]);
    world.nodegroups.insert(group.to_owned(), json!({"labels": {"team": "data"}, "taints": taints}));
}

fn batch(ranking: &Value) -> &Value {
    ranking["groups"].as_array().unwrap().iter().find(|group| group["name"] == "batch").unwrap()
}

async fn shows_the_taint(helper: &Helper, nodes: u64) {
    eventually("the taint", async || {
        let ranking = helper.api().await;
        let is_tainted =
            ranking["next"][1] == json!({"pods": "amd64 pods for taint batch=true", "groups": ["batch"]});
        ensure(is_tainted && batch(&ranking)["nodes"] == nodes, &ranking["next"])
    })
    .await;
}

#[tokio::test]
async fn eks_tells_of_an_empty_groups_taints() {
    let rig = Rig::new(world()).await;
    rig.aws.fail(NODEGROUP, Fault::Throttle);
    let helper = rig.controller(&[]).await;
    rig.aws.more_calls(NODEGROUP, 1).await;
    rig.aws.mend();
    rig.until("a ranking", |_| true).await;
    shows_the_taint(&helper, 0).await;

    let plan = rig.run(&["plan", "-o", "json"]).await.json();
    let next = json!([{"pods": "amd64 pods", "groups": ["general"]}, {"pods": "amd64 pods for taint batch=true", "groups": ["batch"]}]);
    assert_eq!(plan["next"], next);
}

#[tokio::test]
async fn without_the_permission_they_are_unknown_until_a_node_has_shown_them() {
    let rig = Rig::new(world()).await;
    rig.aws.fail(NODEGROUP, Fault::Deny);
    let (mut helper, _) = rig.publishing(&[]).await;
    let plan = rig.run(&["plan"]).await.ok();
    assert!(
        plan.contains("amd64 pods go to on-demand general")
            && plan.contains("unknown which pods can run on batch"),
        "{plan}"
    );

    let mut node = rig.aws.world().launch_ready("batch");
    node["metadata"]["labels"]["eks.amazonaws.com/nodegroup"] = json!("batch");
    let name = rig.kube.add_ready_node(&node).await;
    shows_the_taint(&helper, 1).await;
    rig.kube.delete(&format!("/api/v1/nodes/{name}")).await;
    shows_the_taint(&helper, 0).await;

    rig.after_a_hint_edit().await;
    helper.stop().await;
    let (helper, _) = rig.publishing(&["--base-priority=2000"]).await;
    shows_the_taint(&helper, 0).await;
    assert_eq!(batch(&rig.run(&["plan", "-o", "json"]).await.json())["has_unknown_taints"], false);
}

#[tokio::test]
async fn doctor_asks_for_no_taint_that_an_empty_group_has() {
    let mut world = world();
    world.add("gpu", Market::OnDemand, &["g4dn.xlarge"], "a");
    manage(&mut world, "gpu");
    let rig = Rig::new(world).await;
    rig.publishing(&[]).await.0.stop().await;
    let said = rig.run(&["doctor"]).await.out;
    assert!(said.contains("1 group, each with a taint"), "{said}");

    rig.aws.fail(NODEGROUP, Fault::Deny);
    let said = rig.run(&["doctor"]).await.out;
    assert!(
        said.contains("AWS denied eks:DescribeNodegroup") && said.contains("taints of gpu are unknown"),
        "{said}"
    );
    assert!(!said.contains("add one"), "{said}");
}

#[tokio::test]
async fn doctor_names_the_tag_for_a_taint_that_the_autoscaler_would_skip() {
    let mut world = world();
    world
        .nodegroups
        .insert("batch".to_owned(), json!({"taints": [{"key": "batch", "effect": "NoSchedule"}]}));
    let rig = Rig::new(world).await;
    let said = rig.run(&["doctor"]).await.out;
    assert!(said.contains("k8s.io/cluster-autoscaler/node-template/taint/batch=:NoSchedule"), "{said}");

    rig.aws.world().tag("batch", "k8s.io/cluster-autoscaler/node-template/taint/batch", ":NoSchedule");
    let said = rig.run(&["doctor"]).await.out;
    assert!(!said.contains("without a value"), "{said}");
}

#[tokio::test]
async fn a_node_groups_own_resource_tags_win_over_those_of_its_auto_scaling_group() {
    const CPU: &str = "k8s.io/cluster-autoscaler/node-template/resources/cpu";
    let mut world = world();
    world.tag("batch", CPU, "3");
    world.nodegroups.get_mut("batch").unwrap()["tags"] = json!({CPU: "1700m"});
    let said = Rig::new(world).await.run(&["plan", "--group", "batch"]).await.ok();
    assert!(said.contains("1.50 vCPU"), "{said}");
}
