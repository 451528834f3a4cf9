//! What the controller costs with moves on, and what very large pods cost it.

use crate::{
    fleet,
    measure::{peak_mib, show, spread},
    support::{ago, ensure, fleet::pod, helper::Helper, kubelet, machines::BUDGETS, rig::Rig, within},
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::{collections::BTreeMap, time::Duration};

const REPLICAS: usize = 25;

/// Makes what the chart would, and gives the flag for it.
pub async fn prepare_for_placeholders(rig: &Rig) -> &'static str {
    rig.kube
        .create("/api/v1/namespaces", &json!({"metadata": {"name": "ca-priority-helper-placeholders"}}))
        .await;
    let class = json!({"metadata": {"name": "placeholder"}, "value": -10, "preemptionPolicy": "Never"});
    rig.kube.create("/apis/scheduling.k8s.io/v1/priorityclasses", &class).await;
    "--placeholder-priority-class=placeholder"
}

/// As in a service mesh. Half of the workloads have anti-affinity, and half a required spread.
fn replica(number: usize, node: &Value) -> Value {
    let workload = number / REPLICAS;
    let (name, mut pod) = (format!("service-{workload}"), fleet::pod(number, node));
    pod["metadata"]["ownerReferences"][0]["uid"] = json!(name);
    let (spec, selector) = (&mut pod["spec"], json!({"matchLabels": {"app": name}}));
    spec["volumes"] = json!([{"name": "envoy", "emptyDir": {"medium": "Memory"}}]);
    spec["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 80}});
    if workload.is_multiple_of(2) {
        let terms = json!([{"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}]);
        spec["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    } else {
        spec["topologySpreadConstraints"] = json!([{"labelSelector": selector, "topologyKey": "topology.kubernetes.io/zone", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}]);
    }
    pod
}

/// By resource, since the API server also lists some for itself.
fn lists(metrics: &str) -> BTreeMap<String, u64> {
    let is_list =
        |line: &&str| line.starts_with("apiserver_request_total") && line.contains(r#"verb="LIST""#);
    let mut counts = BTreeMap::new();
    for line in metrics.lines().filter(is_list) {
        let resource = line.split_once(r#",resource=""#).unwrap().1.split('"').next().unwrap();
        *counts.entry(resource.to_owned()).or_default() +=
            line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    }
    counts
}

fn peak_memory(pid: u32) -> String {
    format!("{:.0} MiB", peak_mib(pid).unwrap())
}

/// Of the surveys since all pods were listed.
async fn judging_times(helper: &Helper, at_least: usize) -> Vec<f64> {
    within(Duration::from_secs(600), "the nodes to be judged", async || {
        let log = helper.log();
        let after_listing = log.split_once("moves start only from").ok_or("")?.1;
        let seconds = |line: &str| line.split_once("seconds=")?.1.parse::<f64>().ok();
        Some(Vec::from_iter(after_listing.lines().filter_map(seconds)))
            .filter(|all| all.len() >= at_least)
            .ok_or(String::new())
    })
    .await
}

/// Hints are edited throughout, so that some edits meet a plan that is being made.
async fn consolidation(rig: &Rig, window: &str) {
    rig.hints(json!({"rules": "- {match: {}, consolidate: true}"})).await;
    let never_removes = "--autoscaler-flags=--scale-down-utilization-threshold=0.01";
    let helper =
        rig.controller(&["--consolidate", "--return-after=0s", window, never_removes, "--v=4"]).await;
    let (known, mut edits) = (judging_times(&helper, 1).await.len(), Vec::new());
    let editing = async {
        loop {
            let started = std::time::Instant::now();
            rig.after_a_hint_edit().await;
            edits.push(started.elapsed());
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    let times =
        tokio::select! { times = judging_times(&helper, known + 2) => times, () = editing => unreachable!() };
    show(
        "Consolidation: a plan, the slowest time",
        format!("{:.2} s", times.iter().copied().fold(0.0, f64::max)),
    );
    show("Consolidation: a hint reaches the ConfigMap meanwhile", spread(edits));
    show("Consolidation: times that it took the Lease", helper.log().matches("took the Lease").count());
    show("Consolidation: peak memory", peak_memory(helper.pid()));
    let plan = helper.api().await["controller"]["return_to_spot"]["consolidation"]["nodes"].take();
    let all = plan.as_array().unwrap();
    show(
        "Consolidation: nodes judged; that could move",
        format!("{}; {}", all.len(), all.iter().filter(|one| one["blocked_by"].is_null()).count()),
    );
}

pub async fn run(rig: &Rig) {
    let nodes = fleet::mostly_on_demand(&mut rig.aws.world(), 5000);
    // A node that is not Ready says nothing of its group, so no node could move to that.
    stream::iter(&nodes)
        .for_each_concurrent(16, async |node| drop(rig.kube.add_ready_node(node).await))
        .await;
    let (kube, pods) = (&rig.kube, "/api/v1/namespaces/default/pods");
    let create = async |number: usize| {
        let created = kube.create(pods, &replica(number, &nodes[number % nodes.len()])).await;
        kube.merge_status(&kubelet::path_of(&created), &kubelet::running(true, ago(600))).await;
    };
    stream::iter(0..nodes.len() * 10).for_each_concurrent(16, create).await;
    rig.hints(json!({"rules": "- {match: {market: on-demand}, returnToSpot: true}"})).await;

    let (off, _) = rig.publishing(&[]).await;
    show("Moves off, 50,000 running pods: peak memory", peak_memory(off.pid()));
    drop(off);

    // Outside its window the controller judges every node, and moves none.
    let window = format!("--return-window={}-{}", ago(7200).strftime("%H:%M"), ago(3600).strftime("%H:%M"));
    let helper = rig.controller(&["--return-to-spot", "--return-after=0s", &window, "--v=4"]).await;
    let times = async |at_least| judging_times(&helper, at_least).await;
    times(2).await;
    let metrics =
        async || kube.request(reqwest::Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    let before = lists(&metrics().await);
    tokio::time::sleep(Duration::from_secs(60)).await;
    let mut listed = lists(&metrics().await);
    listed.retain(|resource, count| {
        *count -= before.get(resource).unwrap_or(&0);
        *count > 0
    });
    show("Moves on: lists in a quiet minute, by any client", format!("{listed:?}"));
    let churn = async {
        for number in 50_000..usize::MAX {
            create(number).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let known = times(0).await.len();
    let times = tokio::select! { times = times(known + 2) => times, () = churn => unreachable!() };
    show(
        "Moves on: judging every node, the slowest time",
        format!("{:.2} s", times.iter().copied().fold(0.0, f64::max)),
    );
    let outlook = helper.api().await["controller"]["return_to_spot"]["nodes"].take();
    let all = outlook.as_array().unwrap();
    show(
        "Moves on: nodes judged; that could move",
        format!("{}; {}", all.len(), all.iter().filter(|one| one["to"].is_string()).count()),
    );
    show("Moves on: peak memory, with ten new pods a second", peak_memory(helper.pid()));
    drop(helper);
    consolidation(rig, &window).await;

    // With these, every pod has two reasons to stay, and the controller keeps each for its pages.
    for name in ["first", "second"] {
        let budget = json!({"metadata": {"name": name}, "spec": {"selector": {}, "maxUnavailable": 0}});
        kube.create(BUDGETS, &budget).await;
    }
    rig.hints(json!({"rules": "- {match: {market: on-demand}, returnToSpot: true}"})).await;
    let helper = rig.controller(&["--return-to-spot", "--return-after=0s", &window, "--v=4"]).await;
    judging_times(&helper, 4).await;
    show("Moves on, and no pod may be evicted: peak memory", peak_memory(helper.pid()));
}

pub async fn large_pods(rig: &Rig) {
    let mut large = pod("1", "1Gi");
    let names = Vec::from_iter((0..10_000).map(|n| format!("ip-10-0-{n:05}.us-east-1.compute.internal")));
    let terms = json!([{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": names}]}]);
    large["spec"]["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    rig.kube.add_waiting_pods(&large, 500).await;
    let helper = rig.controller(&["--return-to-spot"]).await;
    within(Duration::from_secs(600), "both watches to have listed them", async || {
        let is_loaded = async |source: &str| {
            helper.metric(&format!("source_up{{source=\"{source}\"}}")).await == Some(1.0)
        };
        ensure(is_loaded("pods").await && is_loaded("running-pods").await, helper.log())
    })
    .await;
    show(
        &format!("Moves on, 500 pending pods of {} KB: peak memory", large.to_string().len() / 1000),
        peak_memory(helper.pid()),
    );
}
