//! `report` on a fleet whose costs are worked out by hand.
//!
//! | node      | pool                         | price  | on demand | allocatable units |
//! |-----------|------------------------------|--------|-----------|-------------------|
//! | spot      | spot m5.xlarge, zone a       | 0.0712 | 0.192     | 4 + 16/8 = 6      |
//! | dear      | on-demand m5.xlarge          | 0.192  | 0.192     | 6                 |
//! | loose     | spot r5.xlarge, c, no group  | 0.0967 | 0.252     | 6                 |
//! | unpriced  | spot z9.large                | none   | none      | 6                 |

use crate::{
    status_page::HOSTILE,
    support::{
        ago,
        aws::{ACTIVITIES, Fault, GROUPS, SPOT, World},
        browser::Browser,
        ensure, eventually,
        fleet::{self, DRY, Market},
        helper::run,
        kube::Kube,
        rig::Rig,
    },
};
use serde::Deserialize;
use serde_json::{Value, json};

const TOTAL: f64 = 0.0712 + 0.192 + 0.0967;
const FORMULA: &str = "=HYPERLINK(\"x\");@SUM(1)";

fn container(name: &str, cpu: &str, memory: &str) -> Value {
    json!({"name": name, "image": "i", "resources": {"requests": {"cpu": cpu, "memory": memory}}})
}

fn owned_by(kind: &str, name: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1", "controller": true}])
}

async fn add_pod(kube: &Kube, metadata: Value, spec: Value, status: Value) {
    let pods = kube.in_namespace("v1", "pods");
    kube.create(&pods, &json!({"metadata": metadata, "spec": spec})).await;
    kube.patch(&format!("{pods}/{}/status", metadata["name"].as_str().unwrap()), &json!({"status": status}))
        .await;
}

/// Pods and custom resources are cluster-wide to the report, so each test has a control plane of its own.
async fn cluster() -> Rig {
    let mut world = World::small();
    world.add(FORMULA, Market::OnDemand, &["m5.xlarge"], "b")["MaxSize"] = json!(1);
    let mut nodes = [world.launch("spot-m5-a", 1), world.launch(FORMULA, 1)].concat();
    nodes.extend([
        fleet::node("i-1", "r5.xlarge", "us-east-1c", Market::Spot),
        fleet::node("i-2", "z9.large", "us-east-1c", Market::Spot),
    ]);
    for (node, name) in nodes.iter_mut().zip(["spot", "dear", "loose", "unpriced"]) {
        node["metadata"]["name"] = json!(name);
        node["status"] = json!({"allocatable": {"cpu": "4", "memory": "16Gi"}});
    }
    for seconds in [600, 7200, 90_000] {
        world.succeed_launch("spot-m5-a", ago(seconds));
    }
    world.interrupt("spot-m5-b", ago(20_000));
    world.vanish("spot-m5-b", ago(21_000));
    world.vanish("od-m5-a", ago(21_000));
    world.activity("od-m5-a", ago(700), "Successful", "Launching a new EC2 instance into warm pool: i-8");
    world.activity("spot-m5-a", ago(500), "Successful", "Terminating EC2 instance: i-9");
    world.fail_launch("spot-c5-a", ago(40_000), DRY);
    world.page_size = Some(2);
    let rig = Rig::alone(world).await;
    let kube = &rig.kube;
    kube.add_nodes(nodes).await;
    kube.create(
        "/apis/node.k8s.io/v1/runtimeclasses",
        &json!({"metadata": {"name": "vm"}, "handler": "vm", "overhead": {"podFixed": {"cpu": "250m"}}}),
    )
    .await;

    // 2 + 8/8 = 3 units each: half a node.
    for (name, node) in [("web-1", "spot"), ("web-2", "unpriced")] {
        let metadata = json!({"name": name, "labels": {"team": "shop", "pod-template-hash": "abc"}, "ownerReferences": owned_by("ReplicaSet", "web-abc")});
        let restarted = json!([{"name": "app", "image": "i", "imageID": "", "ready": true, "restartCount": 3, "lastState": {"terminated": {"exitCode": 1, "finishedAt": format!("{:.0}", ago(60))}}}]);
        let spec = json!({"nodeName": node, "containers": [container("app", "1900m", "6656Mi"), container("proxy", "100m", "1.5Gi")]});
        add_pod(kube, metadata, spec, json!({"phase": "Running", "containerStatuses": restarted})).await;
    }
    // CPU: the init container beside the first sidecar (0.5 + 2), plus overhead, is 2.75. Memory: 4 + 1 + 1 GiB. So 3.5 units.
    let sidecar = |name, cpu| {
        let mut sidecar = container(name, cpu, "1Gi");
        sidecar["restartPolicy"] = json!("Always");
        sidecar
    };
    let init = [sidecar("first", "500m"), container("migrate", "2", "1Gi"), sidecar("second", "100m")];
    let spec = json!({"nodeName": "dear", "runtimeClassName": "vm", "initContainers": init, "containers": [container("db", "1", "4Gi")]});
    add_pod(
        kube,
        json!({"name": "db-0", "ownerReferences": owned_by("StatefulSet", HOSTILE), "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}), spec, json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
    )
    .await;
    add_pod(
        kube,
        json!({"name": "done"}),
        json!({"nodeName": "loose", "containers": [container("job", "4", "1Gi")]}),
        json!({"phase": "Succeeded"}),
    )
    .await;
    add_pod(
        kube,
        json!({"name": "odd"}),
        json!({"nodeName": "loose", "containers": [container("a", "0", "129M"), container("b", "0", "1e3")]}),
        json!({"phase": "Running"}),
    )
    .await;
    add_pod(
        kube,
        json!({"name": "waiting"}),
        json!({"containers": [container("big", "64", "1Gi")]}),
        json!({}),
    )
    .await;
    rig
}

/// Serves a kind that the real API server lacks, as a custom resource.
pub async fn define(kube: &Kube, group: &str, version: &str, kind: &str, plural: &str, scope: &str) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [{"name": version, "served": true, "storage": true, "schema": schema}]});
    let metadata = json!({"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}});
    kube.create(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        &json!({"metadata": metadata, "spec": spec}),
    )
    .await;
    eventually(plural, async || {
        ensure(kube.status(&format!("/apis/{group}/{version}/{plural}")).await == Some(200), ())
    })
    .await;
}

async fn add_vpa(kube: &Kube) {
    define(kube, "autoscaling.k8s.io", "v1", "VerticalPodAutoscaler", "verticalpodautoscalers", "Namespaced")
        .await;
    let vpa = json!({
        "apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "metadata": {"name": "no-deployment"},
        "spec": {"targetRef": {"kind": "Deployment", "name": "web"}},
        "status": {"recommendation": {"containerRecommendations": [{"containerName": "app", "target": {"cpu": "400m"}}]}},
    });
    kube.create(&kube.in_namespace("autoscaling.k8s.io/v1", "verticalpodautoscalers"), &vpa).await;
}

#[track_caller]
pub fn close(value: &Value, expected: f64) {
    assert!(
        value.as_f64().is_some_and(|value| (value - expected).abs() < 1e-12),
        "{value} is not {expected}"
    );
}

pub fn named<'a>(rows: &'a Value, name: &str) -> &'a Value {
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {rows:#}"))
}

#[tokio::test]
async fn the_figures_match_a_fleet_worked_out_by_hand() {
    let rig = cluster().await;
    let kube = &rig.kube;
    add_vpa(kube).await;
    let api = "metrics.k8s.io/v1beta1";
    define(kube, "metrics.k8s.io", "v1beta1", "PodMetrics", "pods", "Namespaced").await;
    define(kube, "metrics.k8s.io", "v1beta1", "NodeMetrics", "nodes", "Cluster").await;
    let containers = json!([{"usage": {"cpu": "400000000n", "memory": "9Gi"}}, {"usage": {"cpu": "100000u", "memory": "0"}}]);
    kube.create(&kube.in_namespace(api, "pods"), &json!({"apiVersion": api, "kind": "PodMetrics", "metadata": {"name": "web-1"}, "containers": containers})).await;
    let usage = json!({"apiVersion": api, "kind": "NodeMetrics", "metadata": {"name": "spot"}, "usage": {"cpu": "1", "memory": "12582912Ki"}});
    kube.create(&format!("/apis/{api}/nodes"), &usage).await;

    let report = rig
        .run(&["report", "-o", "json", "--by-label=team", "--high-utilization=60%", "--low-utilization=0.55"])
        .await
        .json();
    let totals = &report["totals"];
    assert_eq!(
        (&report["missing"], &totals["nodes"], &totals["unpriced_nodes"]),
        (&json!({}), &json!(4), &json!(1))
    );
    let odd = 0.0967 * (129_001_000.0 / 1_073_741_824.0 / 8.0) / 6.0;
    let allocated = 0.0712 / 2.0 + 0.192 * 3.5 / 6.0 + odd;
    for (field, expected) in [
        ("hourly_cost", TOTAL),
        ("monthly_cost", TOTAL * 730.0),
        ("hourly_on_demand_cost", 0.636),
        ("hourly_saving", 0.636 - TOTAL),
        ("spot_share", 0.75),
        ("hourly_allocated_cost", allocated),
        ("hourly_idle_cost", TOTAL - allocated),
        ("hourly_slack_cost", 0.0712 * 1.5 / 6.0),
    ] {
        close(&totals[field], expected);
    }
    assert!(named(&report["nodes"], "unpriced")["hourly_cost"].is_null());
    close(&named(&report["nodes"], "dear")["utilization"], 2.75 / 4.0);
    close(&named(&report["zones"], "us-east-1c")["hourly_cost"], 0.0967);
    close(&named(&report["markets"], "spot")["hourly_cost"], 0.0712 + 0.0967);
    close(&named(&report["namespaces"], "kube-system")["hourly_cost"], allocated);
    close(&named(&report["workloads"], "kube-system/Pod/odd")["hourly_cost"], odd);
    close(&named(&report["labels"], "shop")["hourly_cost"], 0.0356);
    assert_eq!(named(&report["workloads"], "kube-system/Deployment/web")["unpriced_pods"], 1);

    let groups = &report["groups"];
    close(&named(groups, "spot-m5-a")["memory_used"], 0.75);
    close(&named(groups, "(none)")["average_utilization"], (0.5 + 129_001_000.0 / 17_179_869_184.0) / 2.0);
    assert_eq!(
        [&named(groups, FORMULA)["flags"], &named(groups, "spot-m5-a")["flags"]],
        [&json!(["high-utilization", "at-max-size"]), &json!(["low-utilization"])]
    );

    let health = &report["health"];
    assert_eq!(
        ["launched", "failed_launches", "terminated", "interrupted"]
            .map(|field| health[field].as_u64().unwrap()),
        [2, 1, 4, 2]
    );
    assert_eq!(
        (health["pending_pods"].as_array().unwrap().len(), &health["pending_pods"][0]["name"]),
        (1, &json!("kube-system/waiting"))
    );
    assert_eq!(
        health["restarts"],
        json!([{"workload": "kube-system/Deployment/web", "restarts": 6, "pods_restarted_since": 2}])
    );
    assert_eq!(rig.run(&["report", "-o", "json", "--since=1h"]).await.json()["health"]["launched"], 1);

    close(&report["right_sizing"][0]["hourly_saving"], 0.0712 * 1.5 / 6.0);
    close(&report["right_sizing"][0]["recommended"]["memory_bytes"], 6.5 * 1_073_741_824.0);
    let advice = &report["advice"];
    assert_eq!(
        (advice.as_array().unwrap().len(), &advice[0]["group"], &advice[0]["top_tier"]),
        (1, &json!(FORMULA), &json!(["spot-m5-a"])),
        "{}",
        report["return_to_spot"]
    );
    close(&advice[0]["hourly_cost_in_top_tier"], 0.0712);
    assert_eq!(rig.writes(), []);
}

#[tokio::test]
async fn in_every_output_names_stay_text() {
    let rig = cluster().await;
    let summary = rig.run(&["report"]).await.ok();
    assert!(
        summary.contains("$262.73+") && summary.lines().all(|line| line.chars().count() <= 100),
        "{summary}"
    );

    let text = rig.run(&["report", "-o", "csv"]).await.ok();
    let rows: Vec<std::collections::BTreeMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    assert!(rows.iter().any(|row| row["name"] == "'=HYPERLINK(\"x\");'@SUM(1)"));
    assert!(!rows.iter().flat_map(|row| row.values()).any(|cell| cell.starts_with(['=', '+', '-', '@'])));
    for kind in ["total", "group", "zone", "market", "namespace", "workload", "node"] {
        close(
            &json!(
                rows.iter()
                    .filter(|row| row["kind"] == kind)
                    .filter_map(|row| row["hourly_cost"].parse::<f64>().ok())
                    .sum::<f64>()
            ),
            TOTAL,
        );
    }

    let mut browser = Browser::start().await;
    browser
        .open(&format!("file://{}", rig.file("report.html", rig.run(&["report", "-o", "html"]).await.ok())))
        .await;
    browser.screenshot("report.png").await;
    assert!(browser.eval("document.body.innerText").await.as_str().unwrap().contains(HOSTILE));
    assert_eq!(
        browser.eval("[document.images.length, document.querySelectorAll('.bars i').length > 5]").await,
        json!([0, true])
    );
    let click = |column: usize| {
        let table = "[...document.querySelectorAll('section')].find(s => s.firstChild.textContent == 'By node').querySelector('table')";
        format!(
            "{table}.rows[0].cells[{column}].firstChild.click(); [...{table}.tBodies[0].rows].map(row => row.cells[0].textContent).join(' ')"
        )
    };
    assert_eq!(browser.eval(&click(5)).await, "dear loose spot unpriced");
    assert_eq!(browser.eval(&click(5)).await, "spot loose dear unpriced");
    assert_eq!(browser.eval(&click(0)).await, "dear loose spot unpriced");
    assert_eq!(
        (browser.requests.iter().filter(|url| !url.starts_with("data:")).count(), browser.exceptions.len()),
        (1, 0)
    );
}

#[tokio::test]
async fn a_part_that_cannot_be_read_is_named_and_the_rest_runs() {
    let mut rig = cluster().await;
    let says = |report: &Value, part: &str, why: &str| {
        assert!(
            report["missing"][part].as_str().is_some_and(|text| text.contains(why)),
            "{:#}",
            report["missing"]
        )
    };
    let report = run(rig.bare().args(["report", "-o", "json"])).await.json();
    says(&report, "usage", "no metrics API");
    says(&report, "right-sizing", "no VerticalPodAutoscaler resource");
    says(&report, "groups", "give --auto-discover-asg-by-tags");
    close(&report["totals"]["hourly_cost"], TOTAL);

    for (action, part) in [(GROUPS, "groups"), (ACTIVITIES, "scaling-history"), (SPOT, "spot-prices")] {
        rig.aws.fail(action, Fault::Deny);
        let report = rig.run(&["report", "-o", "json"]).await.json();
        says(&report, part, &format!(":{action}; allow it"));
        assert_eq!(report["totals"]["unpriced_nodes"], if action == SPOT { 3 } else { 1 });
        rig.aws.mend();
    }

    rig.act_with(json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}])).await;
    let report = rig.run(&["report", "-o", "json"]).await.json();
    says(&report, "pods", "Kubernetes denied list pods");
    close(&report["totals"]["hourly_cost"], TOTAL);
    assert!(report["totals"]["hourly_idle_cost"].is_null());
    rig.run(&["report", "--emit-vpas"]).await.fails(1, "denied list verticalpodautoscalers");
    rig.act_with(json!([])).await;
    assert!(rig.run(&["report"]).await.ok().contains("nodes: Kubernetes denied list nodes"));
}

#[tokio::test]
async fn vpas_are_emitted_for_workloads_that_have_none_and_nothing_is_applied() {
    let rig = Rig::alone(World::empty()).await;
    let kube = &rig.kube;
    add_vpa(kube).await;
    for (plural, name, enabled) in [
        ("deployments", "web", "true"),
        ("deployments", "no", "true"),
        ("statefulsets", "no", ""),
        ("daemonsets", "agent", ""),
        ("deployments", "opted-out", "false"),
    ] {
        let template =
            json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container("a", "1", "1Gi")]}});
        let metadata = json!({"name": name, "annotations": {"autovpa.autoscaling.k8s.io/enabled": enabled}});
        kube.create(&kube.in_namespace("apps/v1", plural), &json!({"metadata": metadata, "spec": {"selector": {"matchLabels": {"a": "b"}}, "template": template}})).await;
    }
    let manifests = rig.run(&["report", "--emit-vpas"]).await.ok();
    assert_eq!(rig.writes(), []);
    let vpas =
        serde_yaml::Deserializer::from_str(&manifests).map(|document| Value::deserialize(document).unwrap());
    let made: Vec<_> = vpas
        .map(|vpa| {
            json!([
                vpa["metadata"]["name"],
                vpa["spec"]["targetRef"]["kind"],
                vpa["spec"]["updatePolicy"]["updateMode"]
            ])
        })
        .collect();
    assert_eq!(
        json!(made),
        json!([
            ["agent-daemonset", "DaemonSet", "Off"],
            ["no-deployment-2", "Deployment", "Off"],
            ["no-statefulset", "StatefulSet", "Off"]
        ])
    );

    rig.kubectl(&["create", "--validate=false", "-f", &rig.file("vpas.yaml", manifests)]).await.ok();
    assert_eq!(rig.run(&["report", "--emit-vpas"]).await.ok(), "");
}

#[tokio::test]
async fn the_page_leads_with_idle_cost_and_its_charts_and_tables_read_right() {
    let mut world = World::priced();
    let names = Vec::from_iter(
        (0..12).map(|number| format!("{}-{number}", "long".repeat(if number == 0 { 60 } else { 1 }))),
    );
    names.iter().for_each(|name| _ = world.add(name, fleet::Market::Spot, &["m5.xlarge"], "a"));
    let nodes = Vec::from_iter(names.iter().map(|name| world.launch_ready(name)));
    let rig = Rig::new(world).await;
    for node in &nodes {
        rig.kube.add_ready_node(node).await;
    }
    rig.kube.add_waiting_pods(&fleet::pod("1", "1Gi"), 40).await;
    let mut browser = Browser::start().await;
    let page = rig.file("report.html", rig.run(&["report", "-o", "html", "--recommend=false"]).await.ok());
    browser.open(&format!("file://{page}")).await;
    browser.eval("var card = title => document.querySelector(`[data-key='${title}']`), dollars = node => parseFloat(node.innerText.replace(/[$,]/g, ''))").await;

    assert_eq!(browser.eval("document.querySelector('.figures').innerText.includes('idle: room on nodes that no pod requests')").await, true);
    let sums = "[...document.querySelectorAll('.bars')].map(chart => Math.round([...chart.querySelectorAll('.n')].reduce((sum, one) => sum + dollars(one), 0)))";
    assert_eq!(browser.eval(sums).await, json!([624, 624, 624, 624]));
    assert_eq!(browser.eval("[...card('By group').querySelectorAll('th')].every(one => one.getBoundingClientRect().right < innerWidth)").await, true);
    let dashes = "[...document.querySelectorAll('th')].filter(one => [...one.closest('table').tBodies[0].rows].every(row => row.cells[one.cellIndex].innerText == '-')).length";
    assert_eq!(browser.eval(dashes).await, 0);

    // A pod's age cannot be set through the API, so three of the waits are written in.
    let sorted =
        "var list = card('Pending pods').querySelector('.scroll'), rows = list.querySelector('tbody').rows;
        ['100s', '1h 5m', '9m'].forEach((wait, index) => rows[index].cells[1].textContent = wait);
        list.scrollTop = 200; var before = list.scrollTop; list.querySelectorAll('th button')[1].click();
        [before, list.scrollTop, ...[...rows].slice(0, 3).map(row => row.cells[1].textContent)]";
    assert_eq!(browser.eval(sorted).await, json!([200, 0, "1h 5m", "9m", "100s"]));
}
