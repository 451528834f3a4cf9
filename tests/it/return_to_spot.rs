//! The return to spot, as the chart's account, with the real scheduler and controller manager.

use crate::{
    chart::{CHART, helm},
    drain,
    safe_moves::page_says,
    support::{
        DEADLINE,
        autoscaler::holds_room,
        aws::World,
        browser::Browser,
        ensure, eventually,
        fleet::pod,
        helper::{Helper, run},
        kube::JOURNAL,
        kubelet::Behaviour,
        machines::{Machines, Spot, items},
        rig::Rig,
    },
};
use futures::FutureExt;
use serde_json::{Value, json};

pub const ACCOUNT: &str = "x-ca-priority-helper";
pub const PLACEHOLDERS: &str = "/api/v1/namespaces/x-ca-priority-helper-placeholders/pods";
pub const RULE: &str = "- {match: {market: on-demand}, returnToSpot: true}";
const VALUES: &str = "clusterName=prod,flags.return-after=0s,flags.return-timeout=60s,flags.failure-poll-interval=500ms,\
    flags.asg-discoverer-refresh-interval=1s,flags.leader-elect-lease-duration=5s,flags.leader-elect-renew-deadline=4s,flags.leader-elect-retry-period=500ms";

pub async fn installed() -> Rig {
    installed_with("replicaCount=0").await
}

pub async fn installed_with(values: &str) -> Rig {
    let mut rig = Rig::alone(World::small()).await;
    rig.plane().start_workers();
    helm(
        Some(&rig),
        &format!("install x {CHART} --set {VALUES},returnToSpot.enabled=true,replicaCount=0,{values}"),
    )
    .await
    .ok();
    rig.act_as(ACCOUNT).await;
    rig.hints(json!({"rules": RULE})).await;
    rig
}

/// Those of the chart's Deployment.
pub async fn arguments(rig: &Rig) -> Vec<String> {
    let mut deployment =
        rig.kube.get(&rig.kube.in_namespace("apps/v1", &format!("deployments/{ACCOUNT}"))).await;
    serde_json::from_value(deployment["spec"]["template"]["spec"]["containers"][0]["args"].take()).unwrap()
}

pub async fn start(rig: &Rig, extra: &[&str]) -> Helper {
    Helper::start(rig.bare().args(arguments(rig).await).args(extra)).await
}

/// Without the journal, the next controller has nothing to back off from.
pub async fn forget(rig: &Rig, mut helper: Helper) {
    assert!(helper.stop().await.success());
    rig.kube.delete(&rig.kube.config_map_path(JOURNAL)).await;
}

/// The placeholders that hold room.
pub async fn rooms(rig: &Rig) -> Vec<Value> {
    items(&rig.kube, PLACEHOLDERS).await.into_iter().filter(holds_room).collect()
}

pub async fn placeholders_exist(rig: &Rig) -> Vec<Value> {
    eventually("the placeholders", async || {
        Some(rooms(rig).await).filter(|pods| pods.len() == 3).ok_or(String::new())
    })
    .await
}

#[tokio::test]
async fn fallback_nodes_return_one_at_a_time_and_the_deployment_never_lacks_a_pod() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            let nodes = machines.fallback(2).await;
            let mut off = start(&rig, &["--return-to-spot=false"]).await;
            off.reaches("in_sync", 1.0).await;
            let plan = rig.run(&["plan"]).await.ok();
            assert!(
                plan.contains(
                    "Return to spot is off. It would empty 2 nodes, for a forecast saving of $172 a month."
                ),
                "{plan}"
            );
            off.stop().await;
            assert!(!rig.writes().iter().any(|(_, resource, ..)| resource == "nodes" || resource == "pods"));

            let mut helper = start(&rig, &[]).await;
            helper.logs("Making room on spot-m5-b").await;
            let mut browser = Browser::start().await;
            browser.open(&format!("{}/?q=od-m5-a", helper.url)).await;
            browser.screenshot("status-moving.png").await;
            let found = "document.querySelector('[data-key=Nodes]')?.innerText";
            browser.until(&format!("/{}\\s+od-m5-a\\s+\\w/.test({found})", nodes[1])).await;
            helper.reaches(r#"return_steps_total{step="finished"}"#, 1.0).await;
            let log = helper.log();
            assert_eq!(
                log.split("is empty after").next().unwrap().matches("Making room").count(),
                1,
                "{log}"
            );
            helper.reaches(r#"return_steps_total{step="finished"}"#, 2.0).await;
            futures::future::join_all(nodes.iter().map(|node| machines.gone(node))).await;
            machines.settled(6).await;
            assert_eq!(machines.worst("web").fewest_serving, 6);
            assert_eq!(helper.metric("return_evictions_total").await, Some(6.0));
            browser
                .until("/is gone; the forecast saving was \\$85.78 a month/.test(document.body.innerText)")
                .await;
            assert_eq!(browser.exceptions, [json!(null); 0]);
            helper.stop().await;
            let why = rig.run(&["why", &nodes[0]]).await.ok();
            assert!(
                why.contains("is gone; the forecast") && why.contains("no longer in the cluster"),
                "{why}"
            );

            for reason in ["Started", "Cordoned", "Evicting", "Emptied", "Finished"] {
                assert_eq!(rig.kube.events(&format!("Return{reason}")).await.len(), 2, "{reason}");
            }
            let of_node = rig
                .kubectl(&[
                    "get",
                    "events",
                    "-A",
                    &format!("--field-selector=involvedObject.name={}", nodes[0]),
                ])
                .await
                .ok();
            assert!(of_node.contains("ReturnCordoned"), "{of_node}");
            let of_app = rig.kubectl(&["-n", "default", "describe", "deployment", "web"]).await.ok();
            assert_eq!(
                ["ReplacementStarted", "PodMoved"].map(|reason| of_app.matches(reason).count()),
                [6, 6],
                "{of_app}"
            );
            let history = rig.run(&["history", "-o", "json"]).await.json();
            assert_eq!(
                history["events"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|event| event["kind"] == "return")
                    .count(),
                10
            );
            assert!(
                !rig.writes().iter().any(|(verb, _, name, _)| verb == "delete" && name.starts_with("web-"))
            );
        })
        .await;
}

#[tokio::test]
async fn a_move_whose_leader_is_killed_at_any_step_is_finished_by_the_next() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            for line in ["Making room", "starting a replacement", "evicted default/web", "is empty after"] {
                machines.removes_nodes.set(false);
                let node = machines.fallback(1).await.remove(0);
                let first = start(&rig, &[]).await;
                first.logs(line).await;
                first.signal("KILL");
                let second = start(&rig, &[]).await;
                second.reaches("leader", 1.0).await;
                machines.removes_nodes.set(true);
                machines.gone(&node).await;
                machines.settled(3).await;
                assert!(
                    machines.worst("web").fewest_serving == 3 && !second.log().contains("undone"),
                    "{line}: {}",
                    second.log()
                );
                forget(&rig, second).await;
            }
        })
        .await;
}

#[tokio::test]
async fn where_spot_is_dry_or_runs_dry_in_mid_move_every_pod_goes_on_running() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            machines.fallback(1).await;
            let pods = machines.settled(3).await;
            for (spot, flag, why) in [
                (Spot::Silent, "--return-timeout=4s", "not ready in time"),
                (Spot::Dry, "--v=0", "a hold began"),
            ] {
                machines.spot.set(spot);
                let helper = start(&rig, &[flag]).await;
                helper.logs(why).await;
                helper.logs("paused: a move was undone").await;
                if spot == Spot::Dry {
                    eventually("plan to know of the back-off", async || {
                        let plan = rig.run(&["plan"]).await.ok();
                        ensure(plan.contains("its last move was undone"), plan)
                    })
                    .await;
                    page_says(&helper, "stays: its last move was undone").await;
                    page_says(&helper, "was undone after 0 evictions").await;
                    let report = rig.run(&["report", "-o", "json"]).await.json();
                    let why = &report["return_to_spot"]["nodes"][0]["blocked_by"];
                    assert!(why.as_str().unwrap().starts_with("its last move was undone"), "{why}");
                }
                forget(&rig, helper).await;
                assert_eq!(machines.settled(3).await, pods);
            }

            rig.erase_activities().await;
            machines.spot.set(Spot::Plenty);
            machines.kubelet.set("web", Behaviour::NEVER_READY);
            let helper = start(&rig, &[]).await;
            helper.logs("starting a replacement").await;
            machines.spot.set(Spot::Silent);
            rig.kube.delete("/api/v1/nodes?labelSelector=eks.amazonaws.com/capacityType=SPOT").await;
            helper.logs("was undone after 0 evictions").await;
            assert_eq!((machines.settled(3).await, machines.worst("web").fewest_serving), (pods, 3));
        })
        .await;
}

#[tokio::test]
async fn room_that_a_workload_takes_in_mid_move_is_made_again_before_the_next_eviction() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            let node = machines.fallback_without_surge(1).await.remove(0);
            machines.kubelet.set("web", Behaviour::NEVER_READY);
            let helper = start(&rig, &[]).await;
            helper.logs("evicted default/web").await;
            let (held, pods) = (rooms(&rig).await, "/api/v1/namespaces/default/pods");
            assert_eq!(held.len(), 2);

            machines.spot.set(Spot::Silent);
            let mut spec = pod("2500m", "1Gi")["spec"].take();
            spec["nodeSelector"] = json!({"kubernetes.io/hostname": held[0]["spec"]["nodeName"]});
            rig.kube.create(pods, &json!({"metadata": {"name": "intruder"}, "spec": spec})).await;
            eventually("new placeholders that wait", async || {
                let again = rooms(&rig).await;
                ensure(again.len() == 2 && again.iter().all(|pod| pod["spec"]["nodeName"].is_null()), again)
            })
            .await;
            machines.kubelet.set("web", Behaviour::USUAL);
            machines.budget_is_free().await;
            assert_eq!(helper.metric("return_evictions_total").await, Some(1.0));

            machines.spot.set(Spot::Plenty);
            machines.gone(&node).await;
            rig.kube.delete(&format!("{pods}/intruder")).await;
            machines.settled(3).await;
            assert!(
                machines.worst("web").fewest_serving == 2 && !helper.log().contains("undone"),
                "{}",
                helper.log()
            );
        })
        .await;
}

/// An eviction that is cut off can still use up the budget, for two minutes.
#[tokio::test]
async fn a_slow_eviction_is_not_cut_off_and_does_not_keep_a_stopping_leader_from_undoing() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    let mute = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    // They are called in turn, so each eviction takes 24 s.
    let webhooks = ["a", "b", "c"].map(|name| {
        json!({
            "name": format!("{name}.example.com"),
            "clientConfig": {"url": format!("https://{}", mute.local_addr().unwrap())},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"]}],
            "timeoutSeconds": 8, "failurePolicy": "Ignore", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        })
    });
    let slow = json!({"metadata": {"name": "slow"}, "webhooks": webhooks});
    rig.kube.create("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", &slow).await;
    machines
        .during(async {
            machines.fallback_without_surge(1).await;
            let mut helper = start(&rig, &["--return-timeout=150s"]).await;
            helper.logs("evicted default/web").await;
            let calls: Vec<_> = std::iter::from_fn(|| mute.accept().now_or_never()).collect();
            assert!(!calls.is_empty() && !helper.log().contains("pods/eviction"), "{}", helper.log());

            let _next_eviction = tokio::time::timeout(DEADLINE, mute.accept()).await.unwrap();
            assert!(helper.stop().await.success());
            assert!(helper.log().contains("the controller is stopping"), "{}", helper.log());
            // A placeholder keeps the autoscaler off the node for that eviction's sake, until a successor deletes it.
            rig.hints(json!({"rules": ""})).await;
            let _successor = start(&rig, &[]).await;
            machines.settled(3).await;
        })
        .await;
}

#[tokio::test]
async fn stopping_turning_off_or_a_lost_permission_leaves_nothing_and_anothers_cordon_stays() {
    let rig = installed().await;
    let machines = Machines::new(&rig);
    machines
        .during(async {
            let node = machines.fallback(1).await.remove(0);
            let is_cordoned = async || {
                rig.kube.get(&format!("/api/v1/nodes/{node}")).await["spec"]["unschedulable"] == true
            };
            machines.spot.set(Spot::Silent);
            let helper = start(&rig, &[]).await;
            let spec = placeholders_exist(&rig).await[0]["spec"].take();
            assert_eq!(
                (&spec["automountServiceAccountToken"], &spec["preemptionPolicy"]),
                (&json!(false), &json!("Never"))
            );
            forget(&rig, helper).await;
            assert!(items(&rig.kube, PLACEHOLDERS).await.is_empty());
            machines.settled(3).await;

            let helper = start(&rig, &[]).await;
            placeholders_exist(&rig).await;
            drop(helper);
            let found = run(rig
                .command(&["doctor", "--return-to-spot=false"])
                .env("KUBECONFIG", rig.kubeconfig("admin")))
            .await;
            found.fails(1, "3 placeholders left behind");
            found.fails(1, "was left in the middle of a move");
            helm(Some(&rig), &format!("upgrade x {CHART} --set {VALUES},replicaCount=0")).await.ok();
            let helper = start(&rig, &[]).await;
            helper.logs("was turned off").await;
            machines.settled(3).await;
            forget(&rig, helper).await;

            helm(
                Some(&rig),
                &format!("upgrade x {CHART} --set {VALUES},returnToSpot.enabled=true,replicaCount=0"),
            )
            .await
            .ok();
            machines.spot.set(Spot::Plenty);
            machines.kubelet.set("web", Behaviour::NEVER_READY);
            let helper = start(&rig, &[]).await;
            helper.logs("starting a replacement").await;
            helper.signal("STOP");
            for verb in ["uncordon", "cordon"] {
                rig.kubectl(&[verb, &node]).await.ok();
            }
            helper.signal("CONT");
            helper.logs("someone else cordoned").await;
            forget(&rig, helper).await;
            assert!(is_cordoned().await);
            rig.kubectl(&["uncordon", &node]).await.ok();
            machines.kubelet.set("web", Behaviour::USUAL);

            machines.fallback(1).await;
            machines.spot.set(Spot::Silent);
            let helper = start(&rig, &[]).await;
            placeholders_exist(&rig).await;
            let role =
                format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{ACCOUNT}-kube-system-return");
            let mut rules = rig.kube.get(&role).await["rules"].take();
            rules.as_array_mut().unwrap().retain(|rule| rule["resources"][0] != "pods/eviction");
            rig.kube.patch(&role, &json!({"rules": rules})).await;
            machines.spot.set(Spot::Plenty);
            helper.logs("undone after 0 evictions: Kubernetes denied create pods/eviction").await;
            machines.settled(3).await;
            forget(&rig, helper).await;
            start(&rig, &[]).await.logs("paused: Kubernetes denied create pods/eviction").await;
            machines.settled(3).await;
        })
        .await;
}

#[tokio::test]
async fn each_blocker_leaves_its_node_alone_and_is_shown() {
    let rig = Rig::new(World::small()).await;
    drain::plant(&rig).await;
    rig.hints(json!({"rules": RULE})).await;
    let namespace = format!("--placeholder-namespace={}", rig.kube.namespace);
    let flags = ["--return-after=0s", "--return-concurrency=50", &namespace, drain::NO_NODE_IS_THIN];
    for command in ["plan", "report"] {
        drain::assert_verdicts(
            &rig.run(&[&[command, "-o", "json"], &flags[..]].concat()).await.json()["return_to_spot"]["nodes"],
        );
    }
    let helper = rig.controller(&[&["--return-to-spot"], &flags[..]].concat()).await;
    helper.reaches("returning_nodes", drain::movable().len() as f64).await;
    let nodes = items(&rig.kube, "/api/v1/nodes").await;
    let moving =
        nodes.iter().filter(|node| node["metadata"]["annotations"]["ca-priority-helper/return"].is_string());
    assert_eq!(Vec::from_iter(moving.map(|node| &node["metadata"]["name"])), drain::movable());
    let page = helper.get("/?q=od-m5-a").await.1;
    assert!(
        drain::cases().iter().all(|(.., reason)| reason.starts_with("spot-") || page.contains(reason)),
        "{page}"
    );
}
