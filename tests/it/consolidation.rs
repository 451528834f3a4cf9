//! Consolidation and restarts, with the chart's permissions, the real scheduler and the real controllers.

use crate::{
    chart::{CHART, helm},
    return_to_spot::{installed_with, start},
    support::{
        eventually,
        kubelet::Behaviour,
        machines::{APPS, MARKET, Machines, items, workload},
        rig::Rig,
    },
};
use serde_json::{Value, json};

async fn installed(values: &str) -> Rig {
    let rig = installed_with(&format!("flags.consolidate=true{values}")).await;
    // The stand-in for the autoscaler grows only that one group.
    rig.hints(json!({"rules": "- {match: {}, consolidate: true}", "tiers": "{50: [spot-m5-a], 10: ['.*']}"}))
        .await;
    rig
}

/// Too large for the autoscaler to find its node underutilized.
fn solo() -> Value {
    let mut solo = workload("solo", 1);
    solo["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("2500m");
    solo
}

#[tokio::test]
async fn a_node_is_emptied_onto_free_room_one_pod_at_a_time_and_nothing_is_bought() {
    let rig = installed("").await;
    let machines = Machines::new(&rig);
    let story = async {
        let nodes = machines.on_demand_nodes(3).await;
        machines.deploy("deployments", &workload("web", 6)).await;
        let plan = rig.run(&["plan", "--return-after=0s", "--consolidate=false"]).await.ok();
        assert!(
            plan.contains("Consolidation (off, so nothing moves): $140.16 a month, for 2 evictions"),
            "{plan}"
        );

        machines.kubelet.set("web", Behaviour::seconds(2, 1));
        let helper = start(&rig, &["--return-to-spot=false"]).await;
        helper.logs("is gone").await;
        let left = items(&rig.kube, "/api/v1/nodes").await;
        assert_eq!(
            left.iter().filter(|node| nodes.iter().any(|name| node["metadata"]["name"] == **name)).count(),
            2
        );
        assert_eq!((left.len(), machines.worst("web").fewest_ready), (3, 5), "{}", helper.log());
        assert_eq!(helper.metric("return_evictions_total").await, Some(2.0));
        // Spot would be cheaper still, but both nodes that are left have a pod that has just been moved.
        let outlook = eventually("the next plan", async || {
            let plan = helper.api().await["controller"]["return_to_spot"]["consolidation"].to_string();
            if plan.matches("has been moved lately").count() == 4 { Ok(plan) } else { Err(plan) }
        })
        .await;
        assert!(!outlook.contains("being moved") && helper.get("/").await.1.contains("Consolidation"));
        let balance =
            serde_json::from_str::<Value>(&helper.get("/api/history").await.1).unwrap()["balance"].take();
        assert_eq!((&balance["moves"], &balance["moves_hourly_saving"]), (&json!(1), &json!(0.192)));
        machines.settled(6).await;
    };
    machines.during(story).await;
}

#[tokio::test]
async fn a_single_replica_is_restarted_onto_a_cheaper_node_and_is_never_down() {
    let rig = installed(",returnToSpot.restartSingleReplicas=true").await;
    let machines = Machines::new(&rig);
    let story = async {
        let node = machines.on_demand_nodes(1).await.remove(0);
        machines.deploy("deployments", &solo()).await;
        let plan = rig
            .run(&["plan", "-o", "json", "--return-after=0s", "--restart-single-replicas=false"])
            .await
            .json();
        let pin = &plan["return_to_spot"]["consolidation"]["pins"][0];
        assert!(pin["workload"]["name"] == "solo" && pin["monthly_cost"].as_f64() > Some(50.0), "{pin}");

        machines.kubelet.set("solo", Behaviour::seconds(3, 1));
        let helper = start(&rig, &["--return-to-spot=false"]).await;
        machines.gone(&node).await;
        machines.settled(1).await;
        let pod = items(&rig.kube, "/api/v1/namespaces/default/pods").await.remove(0);
        assert_eq!(
            machines.node(pod["spec"]["nodeName"].as_str().unwrap()).await["metadata"]["labels"][MARKET],
            "SPOT"
        );
        assert_eq!(machines.worst("solo").fewest_ready, 1, "{}", helper.log());
        assert_eq!(rig.kube.get(&format!("{APPS}/deployments/solo")).await["metadata"]["generation"], 2);
    };
    machines.during(story).await;
}

#[tokio::test]
async fn a_restart_whose_new_pod_never_starts_leaves_the_old_one_running() {
    let rig = installed(",returnToSpot.restartSingleReplicas=true").await;
    let machines = Machines::new(&rig);
    let story = async {
        let node = machines.on_demand_nodes(1).await.remove(0);
        machines.deploy("deployments", &solo()).await;
        machines.kubelet.set("solo", Behaviour::NEVER_READY);
        let helper = start(
            &rig,
            &[
                "--return-to-spot=false",
                "--return-timeout=20s",
                "--autoscaler-flags=--scale-down-utilization-threshold=0.9",
            ],
        )
        .await;
        helper.logs("its old pod runs on").await;
        rig.after_a_hint_edit().await;
        let after = machines.node(&node).await;
        assert_eq!((&after["spec"]["unschedulable"], machines.worst("solo").fewest_ready), (&Value::Null, 1));
        // At this threshold the autoscaler would evict the only pod that works, so the node stays protected.
        assert_eq!(after["metadata"]["annotations"][crate::support::autoscaler::SCALE_DOWN_DISABLED], "true");
        rig.kubectl(&["-n", "default", "rollout", "undo", "deployment/solo"]).await.ok();
        eventually("the failure to be remembered", async || {
            let plan = helper.api().await["controller"]["return_to_spot"].to_string();
            if plan.contains("has stalled lately") { Ok(()) } else { Err(plan) }
        })
        .await;
    };
    machines.during(story).await;
}

#[tokio::test]
async fn the_account_may_change_nothing_of_a_deployment_but_that_one_annotation() {
    let patch = async |rig: &Rig, name: &str, patch: Value| {
        let account = format!("--as=system:serviceaccount:kube-system:{}", crate::return_to_spot::ACCOUNT);
        rig.kubectl(&[
            "-n",
            "default",
            "patch",
            "deployment",
            name,
            &account,
            "--dry-run=server",
            "--type=merge",
            "-p",
            &patch.to_string(),
        ])
        .await
    };
    let of_pods = |metadata: Value| json!({"spec": {"template": {"metadata": metadata}}});
    let restart =
        || of_pods(json!({"annotations": {"kubectl.kubernetes.io/restartedAt": "2027-01-01T00:00:00Z"}}));
    let without = installed("").await;
    without.kube.create(&format!("{APPS}/deployments"), &solo()).await;
    patch(&without, "solo", restart()).await.fails(1, "forbidden");
    drop(without);

    let rig = installed(",returnToSpot.restartSingleReplicas=true").await;
    let mut annotated = solo();
    annotated["spec"]["template"]["metadata"]["annotations"] = json!({"own": "x"});
    rig.kube.create_all(&format!("{APPS}/deployments"), [annotated, workload("web", 2)]).await;
    eventually("the policy", async || {
        let ran = patch(&rig, "web", restart()).await;
        if ran.err.contains("of one replica") { Ok(()) } else { Err(ran.err) }
    })
    .await;
    patch(&rig, "solo", restart()).await.ok();
    for change in [
        json!({"spec": {"replicas": 0}}),
        json!({"spec": {"paused": true}}),
        json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}),
        json!({"spec": {"template": {"spec": {"serviceAccountName": "admin"}}}}),
        json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "other"}]}}}}),
        json!({"metadata": {"labels": {"a": "b"}}}),
        json!({"metadata": {"finalizers": ["example.com/x"]}}),
        of_pods(json!({"labels": {"a": "b"}})),
        of_pods(json!({"annotations": {"other": "x"}})),
        of_pods(json!({"annotations": {"own": null}})),
    ] {
        patch(&rig, "solo", change).await.fails(1, "only the annotation restartedAt");
    }
}

#[tokio::test]
async fn the_chart_refuses_a_flag_without_its_permission_and_restarts_without_their_policy() {
    for (values, why) in [
        ("flags.consolidate=true", "set returnToSpot.enabled=true"),
        (
            "returnToSpot.enabled=true,flags.restart-single-replicas=true",
            "set returnToSpot.restartSingleReplicas=true",
        ),
        (
            "returnToSpot.enabled=true,returnToSpot.restartSingleReplicas=true",
            "needs a ValidatingAdmissionPolicy",
        ),
    ] {
        helm(None, &format!("template x {CHART} --set clusterName=prod,{values}")).await.fails(1, why);
    }
}
