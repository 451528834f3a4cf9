//! The advice on a cluster as teams run it.

use crate::support::{machines::Machines, rig::Rig, shop};
use serde_json::{Value, json};

fn blockers(node: &Value) -> Vec<&str> {
    node["blockers"].as_array().unwrap().iter().map(|one| one.as_str().unwrap()).collect()
}

fn nodes_with(outlook: &Value, text: &str) -> usize {
    let nodes = outlook["nodes"].as_array().unwrap().iter();
    nodes.filter(|node| blockers(node).iter().any(|blocker| blocker.contains(text))).count()
}

#[tokio::test]
async fn plan_and_report_give_every_blocker_and_follow_the_autoscalers_flags() {
    let mut rig = Rig::alone(shop::world()).await;
    rig.plane().start_workers();
    rig.hints(json!({"rules": "- {match: {market: on-demand}, returnToSpot: true}"})).await;
    let machines = Machines::for_real_autoscaler(&rig);
    machines.during(shop::open(&rig, &machines)).await;
    // No Job's pod may start between two readings that are compared.
    rig.plane().stop_workers();
    let outlook = async |command: &str, flags: &[&str]| {
        rig.run(&[&[command, "-o", "json", "--return-after=0s"], flags].concat()).await.json()["return_to_spot"].take()
    };

    let plan = outlook("plan", &[]).await;
    assert_eq!(plan, outlook("report", &[]).await);
    assert_eq!((plan["nodes"].as_array().unwrap().len(), &plan["assumption"]), (33, &Value::Null));
    assert_eq!(
        [nodes_with(&plan, "local storage"), nodes_with(&plan, "cannot be checked")],
        [0, 0],
        "{plan:#}"
    );
    assert_eq!(nodes_with(&plan, "below its minimum size"), 15);
    let several = plan["nodes"].as_array().unwrap().iter().filter(|node| blockers(node).len() > 1);
    assert!(
        several.clone().count() > 5 && several.clone().all(|node| node["blocked_by"] == node["blockers"][0]),
        "{plan:#}"
    );

    rig.kube.delete("/apis/apps/v1/namespaces/kube-system/deployments/cluster-autoscaler").await;
    let assumed = outlook("plan", &[]).await;
    assert!(assumed["assumption"].as_str().unwrap().contains("its defaults are assumed"));
    assert!(nodes_with(&assumed, "--skip-nodes-with-local-storage=false") > 5, "{assumed:#}");
    let stated =
        "--autoscaler-flags=--skip-nodes-with-local-storage=false --skip-nodes-with-system-pods=false";
    assert_eq!(outlook("plan", &[stated]).await, plan);
    rig.run(&["plan", "--autoscaler-flags=--skip-nodes-with-system-pods=no"])
        .await
        .fails(2, "is not true or false");
}
