//! Each fault that `doctor` names, planted one at a time.

use crate::support::{
    ago,
    aws::{ADVISOR, Fault, GROUPS, World},
    fleet::{DISCOVERY, Market},
    helper::{Helper, Ran, run},
    kube::{HINTS, OUTPUT, STATUS},
    repo,
    rig::Rig,
};
use serde_json::{Value, json};

/// Replaces the autoscaler's Deployment with one that has the right flags and then `extra`.
async fn autoscaler(rig: &Rig, extra: &[&str]) {
    deploy(rig, "ca", extra, |_| {}).await;
}

async fn deploy(rig: &Rig, name: &str, extra: &[&str], edit: impl FnOnce(&mut Value)) {
    let right = [
        "./cluster-autoscaler",
        "--expander",
        "priority,least-waste",
        "--namespace=$(NS)",
        &format!("--node-group-auto-discovery={DISCOVERY}"),
    ]
    .map(str::to_owned);
    let env = json!([{"name": "NS", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]);
    let container = json!({"name": "main", "image": "example.com/mirror/ca:v1.34.0", "command": right, "args": extra, "env": env});
    let template = json!({"metadata": {"labels": {"app": "ca"}}, "spec": {"containers": [container]}});
    let deployments = rig.kube.in_namespace("apps/v1", "deployments");
    rig.kube.delete(&format!("{deployments}/{name}")).await;
    let mut spec = json!({"selector": {"matchLabels": {"app": "ca"}}, "template": template});
    edit(&mut spec);
    rig.kube.create(&deployments, &json!({"metadata": {"name": name}, "spec": spec})).await;
}

async fn healthy() -> Rig {
    let rig = Rig::new(World::small()).await;
    autoscaler(&rig, &[]).await;
    rig
}

/// Asserts the exit code, and that the lines which are not `ok` are exactly those that start so.
#[track_caller]
fn finds(ran: Ran, code: i32, expected: &[&str]) {
    let findings: Vec<_> = ran
        .out
        .lines()
        .filter(|line| ["FAIL", "warn", "skip"].iter().any(|label| line.starts_with(label)))
        .collect();
    let is_as_expected = findings.len() == expected.len()
        && findings.iter().zip(expected).all(|(line, start)| line.starts_with(start));
    assert!(
        ran.code == code && is_as_expected,
        "wanted {expected:?}, got {}:\n{}{}",
        ran.code,
        ran.out,
        ran.err
    );
}

#[tokio::test]
async fn a_sound_set_up_passes_and_nothing_is_changed() {
    let rig = healthy().await;
    finds(rig.run(&["doctor"]).await, 0, &[]);
    assert_eq!(rig.writes(), []);
    let (_helper, _) = rig.publishing(&[]).await;
    finds(run(rig.bare().args(["doctor", "--namespace", &rig.kube.namespace])).await, 0, &[]);
}

#[tokio::test]
async fn on_a_first_try_it_finds_the_groups_unaided_and_names_a_rule_that_matches_none() {
    let rig = healthy().await;
    rig.hints(json!({"rules": "- {match: {nodegroup: 'od-*'}, bonus: 1}\n- {match: {nodegroup: 'gpu-*'}, bonus: 1}"})).await;
    let ran = run(rig.bare().args(["doctor", "--namespace", &rig.kube.namespace])).await;
    assert!(ran.out.contains("finds 4 groups") && ran.out.contains("matches no group"), "{}", ran.out);
    finds(ran, 0, &["warn  hints: rules, line 2"]);
}

#[tokio::test]
async fn inside_a_pod_it_takes_that_pods_flags() {
    let rig = healthy().await;
    let prices =
        format!("--on-demand-prices={}", rig.file("prices.csv", "m5.xlarge,0.192\nc5.2xlarge,0.34\n"));
    rig.aws.fail("GetProducts", Fault::Deny);
    let pod = format!("helper-{}", rig.kube.namespace);
    let helper = Helper::start(rig.command(&[&prices]).env("POD_NAME", &pod)).await;
    helper.reaches("in_sync", 1.0).await;
    finds(run(rig.bare().arg("doctor").env("POD_NAME", &pod)).await, 0, &[]);
    let in_another_pod = run(rig.command(&["doctor"]).env("POD_NAME", "other")).await;
    finds(in_another_pod, 1, &["FAIL  pricing:GetProducts"]);
}

#[tokio::test]
async fn each_missing_aws_permission_is_named() {
    let rig = healthy().await;
    let policy: Value =
        serde_json::from_str(&std::fs::read_to_string(repo("config/iam-policy.json")).unwrap()).unwrap();
    for permission in policy["Statement"][0]["Action"]
        .as_array()
        .unwrap()
        .iter()
        .map(|action| action.as_str().unwrap())
        .filter(|action| !action.starts_with("eks:"))
    {
        rig.aws.fail(permission.split_once(':').unwrap().1, Fault::Deny);
        rig.run(&["doctor"])
            .await
            .fails(1, &format!("FAIL  {permission}: AWS denied {permission}; allow it"));
        rig.aws.mend();
    }
    rig.aws.fail("DescribeImages", Fault::Fail);
    finds(rig.run(&["doctor"]).await, 0, &["skip  ec2:DescribeImages: not checked"]);
}

#[tokio::test]
async fn faults_of_the_feed_discovery_and_connections_are_found() {
    let rig = healthy().await;
    rig.aws.fail(ADVISOR, Fault::Fail);
    rig.aws.fail(GROUPS, Fault::Empty);
    finds(
        rig.run(&["doctor"]).await,
        1,
        &[
            "FAIL  spot advisor: cannot fetch",
            "FAIL  discovery: no Auto Scaling group",
            "skip  autoscaler's groups",
        ],
    );
    rig.aws.mend();
    finds(
        run(rig.command(&["doctor"]).env_remove("AWS_REGION")).await,
        1,
        &["FAIL  AWS region", "skip  AWS permissions", "skip  autoscaler's groups"],
    );
    finds(rig.run(&["doctor", "--kubeconfig=nowhere"]).await, 1, &["FAIL  Kubernetes", "skip  permissions"]);
    rig.aws.world().templates.remove(0);
    finds(rig.run(&["doctor"]).await, 0, &["warn  discovery"]);
}

#[tokio::test]
async fn an_autoscaler_that_will_not_follow_is_found() {
    let rig = healthy().await;
    for (flag, code, line) in [
        ("--expander=least-waste", 1, "FAIL  autoscaler's expander"),
        ("--expander=priority, least-waste", 1, "FAIL  autoscaler's expander"),
        ("--expander=$(FROM_A_CONFIGMAP)", 0, "skip  autoscaler's expander"),
        ("--balance-similar-node-groups=$(FROM_A_CONFIGMAP)", 0, "skip  autoscaler's balancing"),
        ("--node-group-auto-discovery=$(FROM_A_CONFIGMAP)", 0, "skip  autoscaler's groups"),
        ("--expander=priority", 0, "warn  autoscaler's expander"),
        ("--expander=least-waste,priority", 0, "warn  autoscaler's expander"),
        ("--namespace=elsewhere", 1, "FAIL  autoscaler's namespace: it reads namespace elsewhere"),
        ("--balance-similar-node-groups", 0, "warn  autoscaler's balancing"),
        ("--nodes=0:5:extra", 1, "FAIL  autoscaler's groups: it manages groups that are not ranked (extra)"),
        ("--node-group-auto-discovery=asg:tag=other", 1, "FAIL  autoscaler's groups: it does not manage"),
    ] {
        autoscaler(&rig, &[flag]).await;
        finds(rig.run(&["doctor"]).await, code, &[line]);
    }
    autoscaler(&rig, &["--balance-similar-node-groups=false"]).await;
    finds(
        rig.run(&["doctor", "--output-configmap=other"]).await,
        1,
        &["FAIL  autoscaler's namespace: it reads ConfigMap"],
    );
    let status = format!("time: {}\nnodeGroups: [{{name: stray}}]", ago(0));
    rig.kube.set_data(STATUS, json!({"status": status})).await;
    finds(
        rig.run(&["doctor"]).await,
        1,
        &["FAIL  autoscaler's groups: it manages groups that are not ranked (stray)"],
    );
}

#[tokio::test]
async fn another_writer_and_bad_hints_are_found() {
    let rig = healthy().await;
    rig.kube.set_data(OUTPUT, json!({"priorities": "1: [a]"})).await;
    finds(rig.run(&["doctor"]).await, 0, &["warn  other writers"]);
    let (_helper, _) = rig.publishing(&[]).await;
    finds(rig.run(&["doctor"]).await, 0, &[]);
    rig.kube
        .patch(
            &rig.kube.config_map_path(OUTPUT),
            &json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "ca"}}}),
        )
        .await;
    rig.kube.set_data(HINTS, json!({"bonsu": ""})).await;
    finds(
        rig.run(&["doctor"]).await,
        1,
        &[
            "FAIL  hints: unknown key",
            "warn  other writers: the ConfigMap has another writer (Helm release ca)",
        ],
    );
}

#[tokio::test]
async fn missing_permissions_fail_and_what_may_not_be_read_is_not_passed() {
    let mut rig = healthy().await;
    let denied = [
        "FAIL  permissions on nodes",
        "FAIL  permissions on configmaps/",
        "FAIL  permissions on configmaps/",
        "FAIL  permissions on leases/",
        "FAIL  permissions on events",
        "FAIL  permissions on configmaps/",
        "warn  permissions on pods",
        "warn  permissions on configmaps/",
        "warn  permissions on persistentvolumes",
    ];
    finds(rig.run(&["doctor", "--service-account=nobody"]).await, 1, &denied);
    rig.act_with(json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}])).await;
    let unchecked = [
        "skip  hints",
        "skip  other writers",
        "skip  autoscaler's flags: not checked: Kubernetes denied list deployments",
        "skip  autoscaler's groups",
    ];
    finds(
        rig.run(&["doctor"]).await,
        1,
        &[&["FAIL  permissions on nodes: this account may not watch;"], &denied[1..], &unchecked].concat(),
    );
}

fn container(spec: &mut Value) -> &mut Value {
    &mut spec["template"]["spec"]["containers"][0]
}

#[tokio::test]
async fn an_autoscaler_that_cannot_start_or_is_stopped_fails() {
    let rig = healthy().await;
    autoscaler(&rig, &["--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled, k8s.io/cluster-autoscaler/prod"]).await;
    finds(rig.run(&["doctor"]).await, 1, &["FAIL  autoscaler's discovery", "skip  autoscaler's groups"]);
    deploy(&rig, "ca", &[], |spec| spec["replicas"] = json!(0)).await;
    finds(rig.run(&["doctor"]).await, 1, &["FAIL  autoscaler's replicas"]);
    for (expander, code, expected) in
        [("priority,least-waste", 1, &["FAIL  autoscaler's expander"][..]), ("priority", 0, &[])]
    {
        let old =
            |spec: &mut Value| container(spec)["image"] = json!("example.com:5000/ca:v1.21.3@sha256:00");
        deploy(&rig, "ca", &[&format!("--expander={expander}")], old).await;
        finds(rig.run(&["doctor"]).await, code, expected);
    }
    for (expander, code, expected) in [
        ("priority, least-waste", 1, &["FAIL  autoscaler's expander"][..]),
        ("'priority,least-waste'", 0, &[]),
    ] {
        let script = format!(
            "exec ./cluster-autoscaler \\\n --namespace=$(NS) --node-group-auto-discovery={DISCOVERY} --expander={expander}"
        );
        deploy(&rig, "ca", &[], |spec| container(spec)["command"] = json!(["/bin/sh", "-c", script])).await;
        finds(rig.run(&["doctor"]).await, code, expected);
    }
}

#[tokio::test]
async fn several_autoscalers_may_share_out_the_groups_and_each_must_follow() {
    let rig = healthy().await;
    for name in World::small().names() {
        rig.aws.world().tag(&name, if name.starts_with("spot") { "first" } else { "second" }, "");
    }
    autoscaler(&rig, &["--node-group-auto-discovery=asg:tag=first"]).await;
    let status = format!("time: {}\nnodeGroups: [{{name: od-m5-a}}]", ago(0));
    rig.kube.set_data(STATUS, json!({"status": status})).await;
    for (expander, code, expected) in
        [("priority,random", 0, &[][..]), ("random", 1, &["FAIL  autoscaler's expander"])]
    {
        deploy(
            &rig,
            "second",
            &["--node-group-auto-discovery=asg:tag=second", &format!("--expander={expander}")],
            |_| {},
        )
        .await;
        finds(rig.run(&["doctor"]).await, code, expected);
    }
    autoscaler(&rig, &[]).await;
    deploy(
        &rig,
        "second",
        &["--node-group-auto-discovery=asg:tag=none", "--nodes=0:5:theirs", "--expander=random"],
        |_| {},
    )
    .await;
    finds(rig.run(&["doctor"]).await, 0, &["warn  another autoscaler"]);
}

#[tokio::test]
async fn an_accelerator_group_without_a_taint_is_warned_of() {
    let rig = healthy().await;
    rig.aws.world().add("gpu", Market::Spot, &["g4dn.xlarge"], "a");
    finds(rig.run(&["doctor"]).await, 0, &["warn  accelerator groups: no taint on gpu"]);
    let mut nodes = rig.aws.world().launch("gpu", 1);
    nodes[0]["spec"]["taints"] = json!([{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]);
    rig.kube.add_nodes(nodes).await;
    finds(rig.run(&["doctor"]).await, 0, &[]);
}

#[tokio::test]
async fn each_autoscaler_setting_that_defeats_a_move_is_named_only_where_moves_are_on() {
    let rig = healthy().await;
    let class = json!({"metadata": {"name": rig.kube.namespace}, "value": -10, "preemptionPolicy": "Never"});
    rig.kube.create("/apis/scheduling.k8s.io/v1/priorityclasses", &class).await;
    let class = format!("--placeholder-priority-class={}", rig.kube.namespace);
    let with_moves = ["doctor", "--return-to-spot", &class];
    finds(rig.run(&with_moves).await, 0, &[]);
    for (flag, finding) in [
        ("--scale-down-enabled=false", "FAIL  autoscaler's scale-down"),
        ("--expendable-pods-priority-cutoff=-9", "FAIL  autoscaler's priority cutoff"),
    ] {
        autoscaler(&rig, &[flag]).await;
        finds(rig.run(&with_moves).await, 1, &[finding]);
        finds(rig.run(&["doctor"]).await, 0, &[]);
    }
    autoscaler(&rig, &["--expendable-pods-priority-cutoff", "-9"]).await;
    finds(rig.run(&with_moves).await, 1, &["FAIL  autoscaler's priority cutoff"]);
    autoscaler(&rig, &["--scale-down-unneeded-time=2h", "--scale-down-delay-after-add=1h"]).await;
    finds(rig.run(&with_moves).await, 0, &[]);
}
