//! `plan` and `snapshot` against a running controller.

use crate::{
    discovery::group,
    support::{
        ago,
        aws::{Fault, GROUPS, World},
        fleet::{self, DRY},
        helper::{isolated, run},
        kube::OUTPUT,
        rig::Rig,
    },
};
use serde_json::json;

#[tokio::test]
async fn plan_a_replayed_snapshot_and_the_controller_agree_byte_for_byte() {
    let (mut world, nodes) = fleet::demo();
    world.fail_launch("spot-c5-a", ago(60), DRY);
    world.fail_launch("spot-c5-b", ago(60), "Key arn:aws:kms:us-east-1:123456789012:key/1 does not exist");
    world.interrupt("spot-m5-b", ago(60));
    world.tag("od-m5-a", "account", "123456789012");
    world.tag("od-m5-b", "account", "210987654321");
    let rig = Rig::new(world).await;
    rig.kube.add_nodes(nodes).await;
    rig.kube
        .set_data(
            "my-hints",
            json!({"malus": "40: [r5]", "rules": "- {match: {tags: {account: 123456789012}}, bonus: 5000}"}),
        )
        .await;
    let (mut helper, published) =
        rig.publishing(&["--base-priority=3000", "--tier-width=5", "--hints-configmap=my-hints"]).await;
    assert!(published.above("od-m5-a", "spot-m5-a") && published.above("spot-m5-a", "od-m5-b"));
    helper.stop().await;
    let writes = rig.writes().len();

    // No flags but the namespace: the rest comes from the annotation.
    let as_user = async |args: &[&str]| {
        run(rig.bare().args(args).args(["--namespace", &rig.kube.namespace])).await.ok()
    };
    assert_eq!(as_user(&["plan", "-o", "yaml"]).await, published.text);
    let snapshot = as_user(&["snapshot"]).await;
    for secret in ["123456789012", "210987654321", "c2VjcmV0", "not-a-secret"] {
        assert!(!snapshot.contains(secret), "{secret}");
    }
    let replayed =
        run(isolated().args(["plan", "-o", "yaml", "--from", &rig.file("snapshot.json", snapshot)])).await;
    assert_eq!(replayed.ok(), published.text);
    assert_ne!(as_user(&["plan", "-o", "yaml", "--base-priority=1000"]).await, published.text);
    assert_eq!(rig.writes().len(), writes);
}

#[tokio::test]
async fn diff_reads_the_live_configmap_as_the_autoscaler_does() {
    let rig = Rig::new(World::small()).await;
    rig.hints(json!({"tiers": "none"})).await;
    rig.kube.set_data(OUTPUT, json!({"priorities": "10: ['spot-']\n1100: [m5-a$]\n-5: ['.*']"})).await;
    let plan = rig.run(&["plan", "--diff", "-o", "json"]).await.json();
    let step =
        |name: &str, from: i64| json!({"group": name, "from": from, "to": group(&plan, name)["priority"]});
    assert_eq!(plan["diff"], json!([step("spot-m5-b", 10), step("spot-c5-a", 10), step("od-m5-a", 1100)]));

    rig.kube.set_data(OUTPUT, json!({"priorities": "10: ['a**']"})).await;
    assert!(rig.run(&["plan", "--diff"]).await.err.contains("no usable ranking"));
    let (_helper, _) = rig.publishing(&[]).await;
    assert_eq!(rig.run(&["plan", "--diff"]).await.ok(), "No group would move.\n");
    assert_eq!(rig.run(&["plan", "--diff", "--base-priority=9000"]).await.ok(), "No group would move.\n");
    let tried = rig
        .run(&["plan", "--diff", "--hints", &rig.file("hints.yaml", "malus: {5000: spot-m5-a}")])
        .await
        .ok();
    assert_eq!(
        tried.lines().last().unwrap().split_whitespace().collect::<Vec<_>>(),
        ["spot-m5-a", "1", "4", "down", "3"]
    );
}

#[tokio::test]
async fn a_command_that_cannot_rank_says_why() {
    let mut rig = Rig::new(World::small()).await;
    run(rig.bare().args(["plan", "--namespace", &rig.kube.namespace]))
        .await
        .fails(2, "give --auto-discover-asg-by-tags");
    rig.aws.fail(GROUPS, Fault::Deny);
    rig.run(&["snapshot"]).await.fails(1, "AWS denied autoscaling:DescribeAutoScalingGroups");
    rig.aws.mend();
    rig.act_with(json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}, {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}])).await;
    rig.run(&["plan"]).await.fails(1, "Kubernetes denied list and watch configmaps");
}
