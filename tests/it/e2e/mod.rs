//! The image and the chart under real kubelets, serving real requests. `make e2e` runs these, in namespaces of its own.

mod apps;
mod cluster;
mod irsa;

use crate::{
    chart::{CHART, helm},
    docs::blocks,
    support::{
        autoscaler::SCALE_DOWN_DISABLED,
        ensure, eventually,
        helper::run,
        kube::OUTPUT,
        machines::{is_isolated, items},
        repo,
        rig::Rig,
        within,
    },
};
use apps::{App, NO_PROBE, SINGLE, STATEFUL, WEB, are_whole, requests_during};
use cluster::{Cluster, NEW_SPOT, OLD_SPOT, ON_DEMAND, PODS, SYSTEM};
use serde_json::{Value, json};
use std::{path::Path, time::Duration};

const RELEASE: &str = "ca-priority-helper";
const ROLE: &str = "arn:aws:iam::123456789012:role/ca-priority-helper";
const LONGEST_MOVE: Duration = Duration::from_secs(600);

/// Runs the `helm install` of the manual in that checkout.
async fn install(rig: &Rig, checkout: &Path) {
    let commands = blocks(checkout.join("docs/install.md").to_str().unwrap(), "sh");
    let mut shell = rig.shell(commands.iter().find(|block| block.starts_with("helm install")).unwrap());
    shell.current_dir(checkout).envs([("REPOSITORY", "localhost/ca-priority-helper"), ("ROLE_ARN", ROLE)]);
    run(&mut shell).await.ok();
    await_rollout(rig).await;
}

/// Every wait of a move is a third of the default, and no node is too young.
async fn turn_moves_on(rig: &Rig, chart: &Path, rule: Value) {
    let values = json!({
        "returnToSpot": {"enabled": true, "restartSingleReplicas": true},
        "flags": {"consolidate": true, "return-after": "0s", "return-timeout": "200s"},
        "hints": {"rules": [rule]},
    });
    let values = rig.file("values.yaml", values.to_string());
    helm(Some(rig), &format!("upgrade {RELEASE} {} --reuse-values -f {values}", chart.display())).await.ok();
}

async fn await_rollout(rig: &Rig) {
    rig.kubectl(&["rollout", "status", "deployment", RELEASE, "--timeout=3m"]).await.ok();
    eventually("the old pods to go", async || {
        let pods = helpers(rig).await;
        ensure(pods.len() == 2, pods.len())
    })
    .await;
}

async fn helpers(rig: &Rig) -> Vec<Value> {
    items(&rig.kube, &format!("{PODS}?labelSelector=app.kubernetes.io/name={RELEASE}")).await
}

async fn in_the_pod(rig: &Rig, arguments: &str) -> String {
    run(&mut rig
        .shell(&format!("kubectl -n kube-system exec deploy/{RELEASE} -- ca-priority-helper {arguments}")))
    .await
    .ok()
}

/// The manual's three checks.
async fn check_the_install(rig: &Rig) {
    let block = blocks("docs/install.md", "sh").into_iter().find(|block| block.contains("doctor")).unwrap();
    let lines = Vec::from_iter(block.lines().map(|line| line.split('#').next().unwrap()));
    let [outside, inside, port_forward] = lines[..] else { panic!("{block}") };
    run(rig.bare().args(outside.split_whitespace().skip(1))).await.ok();
    println!("\n$ {inside}\n{}", run(&mut rig.shell(inside)).await.ok());
    let _forwarding = rig.shell(&format!("exec {port_forward} >/dev/null")).spawn().unwrap();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    eventually("the status page", async || {
        let page = client
            .get("http://127.0.0.1:8080/")
            .send()
            .await
            .map_err(|error| error.to_string())?
            .text()
            .await
            .unwrap();
        ensure(page.contains(NEW_SPOT), page)
    })
    .await;
    let assumed = rig.aws.calls_of("AssumeRoleWithWebIdentity");
    assert!(!assumed.is_empty() && assumed.iter().all(|call| call.params["RoleArn"] == ROLE));
}

/// Starts every pod on the one node for apps that is not `other`.
async fn deploy_away_from(rig: &Rig, other: &str, all: &[App]) {
    rig.kubectl(&["cordon", other]).await.ok();
    for app in all {
        apps::deploy(&rig.kube, *app).await;
    }
    are_whole(&rig.kube, all).await;
    rig.kubectl(&["uncordon", other]).await.ok();
}

async fn drain_by_hand(rig: &Rig, node: &str) {
    rig.kubectl(&["drain", node, "--timeout=3m"]).await.ok();
    rig.kubectl(&["uncordon", node]).await.ok();
}

async fn await_a_surge(rig: &Rig) {
    within(LONGEST_MOVE, "a pod outside its ReplicaSet", async || {
        ensure(items(&rig.kube, "/api/v1/namespaces/default/pods").await.iter().any(is_isolated), ())
    })
    .await;
}

async fn await_removal(cluster: &Cluster, node: &str) {
    within(LONGEST_MOVE, "the node to go", async || {
        let node = cluster.node(node).await;
        ensure(node.is_null(), &node["metadata"]["annotations"])
    })
    .await;
}

/// No cordon, placeholder or annotation of a move.
async fn nothing_is_marked(rig: &Rig) {
    eventually("nothing to be left marked", async || {
        for object in [items(&rig.kube, "/api/v1/nodes").await, items(&rig.kube, PODS).await].concat() {
            let metadata = &object["metadata"];
            let marks = format!("{} {}", metadata["labels"], metadata["annotations"]);
            let is_marked =
                ["ca-priority-helper/", SCALE_DOWN_DISABLED].iter().any(|mark| marks.contains(mark));
            ensure(!is_marked && object["spec"]["unschedulable"] != true, (&metadata["name"], marks))?;
        }
        Ok(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root; run `make e2e`"]
async fn moves_leave_no_request_unserved_where_kubectl_drain_does() {
    let (cluster, on_demand, old_spot) = Cluster::start().await;
    let (rig, all) = (&cluster.rig, [SINGLE, NO_PROBE, STATEFUL]);
    install(rig, &repo("")).await;
    check_the_install(rig).await;
    deploy_away_from(rig, &old_spot, &all).await;

    let [single, no_probe, _] =
        requests_during("kubectl drain", &rig.kube, all, drain_by_hand(rig, &on_demand)).await;
    assert!(
        single.unserved > 0 && no_probe.unserved > 0,
        "the control shows no gap, so none would be noticed"
    );
    drain_by_hand(rig, &old_spot).await;
    are_whole(&rig.kube, &all).await;

    let consolidation = async {
        turn_moves_on(rig, &repo(CHART), json!({"match": {"name": ON_DEMAND}, "consolidate": true})).await;
        await_rollout(rig).await;
        await_a_surge(rig).await;
        let holder = rig.kube.get(&rig.kube.lease_path()).await["spec"]["holderIdentity"].to_string();
        let pods = helpers(rig).await;
        cluster
            .kill(pods.iter().find(|pod| holder.contains(pod["metadata"]["name"].as_str().unwrap())).unwrap())
            .await;
        await_removal(&cluster, &on_demand).await;
    };
    let drain_rule = async {
        turn_moves_on(rig, &repo(CHART), json!({"match": {"name": OLD_SPOT}, "drain": true})).await;
        await_removal(&cluster, &old_spot).await;
    };
    let moves = async {
        [
            requests_during("Consolidation, with the leader killed", &rig.kube, all, consolidation).await,
            requests_during("The drain rule, onto a new node", &rig.kube, all, drain_rule).await,
        ]
    };
    let requests =
        tokio::select! { requests = moves => requests, () = cluster.autoscale() => unreachable!() };
    assert!(requests.as_flattened().iter().all(|app| app.unserved == 0), "{requests:?}");

    nothing_is_marked(rig).await;
    let restarts = |pod: &Value| pod["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap();
    assert_eq!(helpers(rig).await.iter().map(restarts).sum::<u64>(), 1, "only the leader that was killed");
    println!(
        "\n$ history\n{}\n$ doctor\n{}",
        in_the_pod(rig, "history").await,
        in_the_pod(rig, "doctor").await
    );
}

/// The time, kind and step of each.
fn events_in(history: &str) -> Vec<[Value; 3]> {
    let history: Value = serde_json::from_str(history).unwrap();
    history["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| ["time", "kind", "step"].map(|key| event[key].clone()))
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root; run `make e2e`"]
async fn an_upgrade_and_an_uninstall_in_the_middle_of_moves_leave_nothing_behind() {
    const OWN_TABLE: &str = "50: ['.*spot.*']\n10: ['.*']\n";
    let (cluster, on_demand, old_spot) = Cluster::start().await;
    let (rig, all) = (&cluster.rig, [WEB, STATEFUL]);
    let old = repo(&std::env::var("E2E_OLD_RELEASE").unwrap());
    rig.kube.set_data(OUTPUT, json!({"priorities": OWN_TABLE})).await;
    install(rig, &old).await;
    deploy_away_from(rig, &old_spot, &all).await;

    let mut before = Vec::new();
    let story = async {
        turn_moves_on(rig, &old.join(CHART), json!({"match": {"name": ON_DEMAND}, "consolidate": true}))
            .await;
        await_rollout(rig).await;
        within(LONGEST_MOVE, "the old release to evict", async || {
            tokio::time::sleep(Duration::from_secs(1)).await;
            before = events_in(&in_the_pod(rig, "history -o json").await);
            ensure(before.iter().any(|[.., step]| step == "evicting"), &before)
        })
        .await;
        assert_eq!(cluster.node(&on_demand).await["metadata"]["annotations"][SCALE_DOWN_DISABLED], "true");

        helm(Some(rig), &format!("upgrade {RELEASE} {CHART} --reuse-values")).await.ok();
        await_rollout(rig).await;
        assert_eq!(
            in_the_pod(rig, "--version").await.trim(),
            concat!("ca-priority-helper ", env!("CARGO_PKG_VERSION"))
        );
        eventually("the old release's marks to go", async || {
            let node = cluster.node(&on_demand).await;
            ensure(
                node["spec"]["unschedulable"] != true && !node.to_string().contains(SCALE_DOWN_DISABLED),
                node,
            )
        })
        .await;

        // The replicas are now on two nodes, and no move would put them on one again.
        drain_by_hand(rig, &old_spot).await;
        turn_moves_on(rig, &repo(CHART), json!({"match": {"name": ON_DEMAND}, "drain": true})).await;
        await_a_surge(rig).await;
        helm(Some(rig), &format!("uninstall {RELEASE}")).await.ok();
        nothing_is_marked(rig).await;
    };
    let requests =
        requests_during("An upgrade and an uninstall, each during a move", &rig.kube, all, story).await;
    assert!(requests.iter().all(|app| app.unserved == 0), "{requests:?}");

    let ranking = rig.ranking().await.unwrap();
    assert!(ranking.above(NEW_SPOT, SYSTEM) && ranking.above(SYSTEM, ON_DEMAND), "{ranking:?}");
    assert_eq!(rig.kube.config_map(OUTPUT).await["data"]["original-priorities"], OWN_TABLE);
    println!("\n$ history\n{}", rig.run(&["history"]).await.ok());
    let after = events_in(&rig.run(&["history", "-o", "json"]).await.ok());
    assert!(after.starts_with(&before), "{before:?}\n{after:?}");
    assert!(
        after.iter().filter(|[.., step]| step == "undone").count() >= 2,
        "no move was cut short: {after:?}"
    );
}
