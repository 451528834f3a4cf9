//! The Helm chart on the real API server, and the files in `config/`.

use crate::support::{
    ago,
    aws::World,
    control_plane::ADMIN_TOKEN,
    ensure, eventually,
    fleet::DRY,
    helper::{Helper, Ran, isolated, run},
    kube::{HINTS, Kube, LEASE, OUTPUT},
    repo,
    rig::Rig,
    tool,
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use tokio::process::Command;

pub const CHART: &str = "charts/ca-priority-helper";
const RELEASE: &str = "x-ca-priority-helper";

pub async fn helm(rig: Option<&Rig>, args: &str) -> Ran {
    let home = tempfile::tempdir().unwrap();
    let mut command = Command::new(tool("helm"));
    command.env_clear().env("HOME", home.path()).current_dir(repo("")).args(args.split_whitespace());
    if let Some(rig) = rig {
        command.env("KUBECONFIG", rig.kubeconfig(ADMIN_TOKEN)).args(["-n", &rig.kube.namespace]);
    }
    run(&mut command).await
}

/// Starts the controller as its pod would: with the Deployment's arguments and the account's token.
async fn as_pod(rig: &mut Rig) -> Helper {
    let helper = start_as_pod(rig).await;
    helper.reaches("leader", 1.0).await;
    helper.reaches("in_sync", 1.0).await;
    helper
}

pub async fn start_as_pod(rig: &mut Rig) -> Helper {
    rig.act_as(RELEASE).await;
    let deployment = rig.kube.get(&rig.kube.in_namespace("apps/v1", &format!("deployments/{RELEASE}"))).await;
    let args: Vec<String> =
        serde_json::from_value(deployment["spec"]["template"]["spec"]["containers"][0]["args"].clone())
            .unwrap();
    Helper::start(rig.bare().args(args)).await
}

pub async fn may(kube: &Kube, verb: &str, resource: &str, name: &str) -> bool {
    let group = if resource == "leases" { "coordination.k8s.io" } else { "" };
    let attributes = json!({"verb": verb, "group": group, "resource": resource, "name": name, "namespace": kube.namespace});
    let review = json!({"spec": {"user": format!("system:serviceaccount:{}:{RELEASE}", kube.namespace), "resourceAttributes": attributes}});
    kube.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await["status"]["allowed"]
        == true
}

fn forbidden(rig: &Rig) -> Vec<(String, String, String, u64)> {
    rig.requests().into_iter().filter(|request| request.3 == 403).collect()
}

#[tokio::test]
async fn the_chart_is_complete_with_least_privilege_and_leaves_the_ranking_in_place() {
    let mut rig = Rig::alone(World::small()).await;
    rig.aws.world().fail_launch("spot-c5-a", ago(0), DRY);
    let notes = helm(Some(&rig), &format!("install x {CHART} --set clusterName=prod")).await.ok();
    assert!(notes.contains("--expander=priority,least-waste"));
    let mut helper = as_pod(&mut rig).await;
    eventually("an Event and the hints", async || {
        ensure(
            rig.kube.events("HoldStarted").await.len() == 1 && !rig.kube.config_map(HINTS).await.is_null(),
            (),
        )
    })
    .await;
    rig.kube.delete(&rig.kube.config_map_path(OUTPUT)).await;
    let ranking = rig.after_a_hint_edit().await;
    assert!(ranking.above("od-m5-a", "spot-c5-a"));
    assert!(helper.stop().await.success() && helper.log().contains("released the Lease"));
    assert_eq!(forbidden(&rig), []);
    assert!(!run(rig.bare().arg("doctor")).await.ok().contains("FAIL"));

    assert!(run(rig.bare().arg("history")).await.ok().contains("spot-c5-a failed to launch"));
    assert!(may(&rig.kube, "patch", "leases", LEASE).await && may(&rig.kube, "watch", "pods", "").await);
    let denied = "get secrets a, list secrets -, patch nodes a, delete nodes a, get pods a, create pods -, delete pods a, list configmaps -, create configmaps -, get configmaps aws-auth, \
        create configmaps aws-auth, patch configmaps aws-auth, update configmaps aws-auth, patch configmaps cluster-autoscaler-status, \
        create leases -, create leases cluster-autoscaler, patch leases cluster-autoscaler, update leases cluster-autoscaler";
    for words in denied.split(", ").map(|right| right.split(' ').collect::<Vec<_>>()) {
        assert!(!may(&rig.kube, words[0], words[1], words[2].trim_matches('-')).await, "{words:?}");
    }

    // Hints in the chart meet no ConfigMap that the helper made.
    let published = rig.ranking().await.unwrap().text;
    helm(Some(&rig), &format!("upgrade x {CHART} --set clusterName=prod --set hints.bonus.5000=od-"))
        .await
        .ok();
    assert_eq!(rig.ranking().await.unwrap().text, published);
    let mut helper = as_pod(&mut rig).await;
    let published = rig.until("the chart's hints", |ranking| ranking.above("od-m5-a", "spot-m5-a")).await;
    helper.stop().await;
    helm(Some(&rig), "uninstall x").await.ok();
    assert_eq!(rig.ranking().await.unwrap().text, published.text);
}

#[tokio::test]
async fn the_chart_works_in_any_namespace_and_its_pods_meet_the_restricted_standard() {
    let mut rig = Rig::new(World::small()).await;
    let values = json!({
        "clusterName": "prod", "region": "us-east-1", "proxy": {"httpsProxy": "http://proxy:3128", "noProxy": [".internal"]},
        "flags": {"base-priority": 2_000_000, "ignore-availability-zones": false, "failure-hold": "0s", "watch-pods": false, "auto-discover-asg-by-tags": ["asg:k8s.io/cluster-autoscaler/prod"]},
        "hints": {"rules": [{"match": {"market": "on-demand"}, "priority": 3_000_000}], "malus": "50: [c5]\n"},
        "serviceAccount": {"annotations": {"eks.amazonaws.com/role-arn": "arn"}}, "extraEnv": [{"name": "EXTRA", "value": "1"}],
        "report": {"rbac": {"create": true, "subjects": [{"kind": "ServiceAccount", "name": "finops", "namespace": rig.kube.namespace}]}},
        "grafanaDashboard": {"enabled": true},
    });
    helm(Some(&rig), &format!("install x {CHART} -f {}", rig.file("values.json", values.to_string())))
        .await
        .ok();
    let _helper = as_pod(&mut rig).await;
    let ranking = rig.ranking().await.unwrap();
    assert_eq!([ranking.of("od-m5-a"), ranking.of("spot-m5-a")], [3_000_000, 2_000_100]);

    let kube = &rig.kube;
    kube.patch(
        &format!("/api/v1/namespaces/{}", kube.namespace),
        &json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    )
    .await;
    let deployment = kube.get(&kube.in_namespace("apps/v1", &format!("deployments/{RELEASE}"))).await;
    let spec = &deployment["spec"]["template"]["spec"];
    kube.create(
        &kube.in_namespace("v1", "pods?dryRun=All"),
        &json!({"metadata": {"name": "a"}, "spec": spec}),
    )
    .await;
    let names: Vec<_> =
        spec["containers"][0]["env"].as_array().unwrap().iter().map(|variable| &variable["name"]).collect();
    assert_eq!(names, ["POD_NAME", "AWS_REGION", "HTTPS_PROXY", "NO_PROXY", "EXTRA"]);
    assert!(!may(kube, "list", "pods", "").await);

    kube.create(&kube.in_namespace("v1", "serviceaccounts"), &json!({"metadata": {"name": "finops"}})).await;
    rig.act_as("finops").await;
    rig.run(&["report"]).await.ok();
    rig.run(&["report", "--emit-vpas"]).await.ok();
    assert_eq!(forbidden(&rig), []);
}

#[tokio::test]
async fn optional_parts_render_and_wrong_values_are_refused() {
    let all = "--set clusterName=prod,serviceMonitor.enabled=true,prometheusRule.enabled=true,grafanaDashboard.enabled=true,onDemandPrices=x";
    helm(None, &format!("lint --strict {CHART} {all}")).await.ok();
    let rendered = helm(None, &format!("template x {CHART} {all}")).await.ok();
    let objects: Vec<_> = serde_yaml::Deserializer::from_str(&rendered)
        .map(|document| Value::deserialize(document).unwrap())
        .collect();
    let field = |pointer: &str| objects.iter().find_map(|object| object.pointer(pointer)).unwrap();
    assert_eq!(field("/spec/groups/0/rules").as_array().unwrap().len(), 10);
    assert_eq!(field("/spec/endpoints/0/port"), field("/spec/ports/0/name"));
    assert!(serde_json::from_str::<Value>(field("/data/ca-priority-helper.json").as_str().unwrap()).unwrap()["panels"].is_array());
    assert_eq!(field("/spec/template/spec/volumes/0/configMap/name"), "x-ca-priority-helper-prices");
    assert!(rendered.contains("--on-demand-prices=/etc/ca-priority-helper/on-demand-prices.csv"));

    for (values, says) in [
        ("region=a", "set clusterName"),
        ("clusterName=a,flags.base-priorty=1", "base-priorty"),
        ("clusterName=a,image.digest=abc", "digest"),
        ("clusterName=a,flags.return-to-spot=true", "returnToSpot.enabled"),
        (
            "clusterName=a,returnToSpot.enabled=true,returnToSpot.namespace=kube-system",
            "namespace of their own",
        ),
        ("clusterName=a,flags.failure-hold=10", "failure-hold"),
        ("clusterName=a,flags.leader-elect=false", "replicaCount=1"),
        ("clusterName=a,hints.bonus=x,flags.hints-configmap=y", "not both"),
    ] {
        helm(None, &format!("template x {CHART} --set {values}")).await.fails(1, says);
    }
}

async fn rendered(values: &str) -> Vec<Value> {
    let text = helm(None, &format!("template x {CHART} --set clusterName=prod,{values}")).await.ok();
    serde_yaml::Deserializer::from_str(&text).map(|document| Value::deserialize(document).unwrap()).collect()
}

#[tokio::test]
async fn a_digest_pins_the_image_and_common_labels_reach_all_but_selectors() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let objects = rendered(&format!(r"image.digest={digest},commonLabels.team=core,commonLabels.app\.kubernetes\.io/name=other,grafanaDashboard.enabled=true")).await;
    assert!(objects.len() > 7 && objects.iter().all(|object| object["metadata"]["labels"]["team"] == "core"));
    let spec = &objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"];
    let (labels, selector) =
        (&spec["template"]["metadata"]["labels"], spec["selector"]["matchLabels"].as_object().unwrap());
    assert!(
        labels["team"] == "core"
            && selector.len() == 2
            && selector.iter().all(|(key, value)| labels[key] == *value)
    );
    assert_eq!(spec["template"]["spec"]["containers"][0]["image"], format!("ca-priority-helper@{digest}"));
}

#[tokio::test]
async fn the_values_cover_every_flag() {
    let help = run(isolated().arg("--help")).await.ok();
    let flags = regex::Regex::new(r"(?m)^ {2,6}(?:-\w, )?--([\w-]+)").unwrap();
    let flags: BTreeSet<_> = flags
        .captures_iter(&help)
        .map(|found| found[1].to_owned())
        .filter(|flag| flag != "help" && flag != "version")
        .collect();
    let schema: Value =
        serde_json::from_str(&std::fs::read_to_string(repo(CHART).join("values.schema.json")).unwrap())
            .unwrap();
    assert_eq!(
        schema["properties"]["flags"]["properties"]
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<BTreeSet<_>>(),
        flags
    );
}

#[tokio::test]
async fn config_manifests_is_up_to_date() {
    let command = format!("template ca-priority-helper {CHART} -n kube-system --set clusterName=my-cluster");
    let rendered = helm(None, &command).await.ok();
    // Helm's versions differ in their empty lines.
    let lines = rendered.lines().filter(|line| !line.trim().is_empty());
    let expected = lines
        .fold(format!("# Made by `make generated` with: helm {command}\n"), |text, line| text + line + "\n");
    let path = repo("config/manifests.yaml");
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&path, &expected).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == expected, "run `make generated`");
}

#[tokio::test]
async fn the_iam_policy_is_exactly_the_calls_that_the_controller_makes() {
    let mut world = crate::discovery::every_kind();
    world.tag("default", "ca-priority-helper/use-reservations", "true");
    world.tag("default", "eks:cluster-name", "prod");
    world.tag("default", "eks:nodegroup-name", "default");
    let rig = Rig::new(world).await;
    let (_helper, _) = rig.publishing(&[]).await;
    let permission = |call: crate::support::aws::Call| {
        let service =
            call.headers.get("authorization")?.to_str().unwrap().split('/').nth(3).unwrap().to_owned();
        Some(format!("{service}:{}", call.action))
    };
    let policy: Value =
        serde_json::from_str(&std::fs::read_to_string(repo("config/iam-policy.json")).unwrap()).unwrap();
    let allowed: BTreeSet<String> = serde_json::from_value(policy["Statement"][0]["Action"].clone()).unwrap();
    assert_eq!(rig.aws.calls().into_iter().filter_map(permission).collect::<BTreeSet<_>>(), allowed);
}
