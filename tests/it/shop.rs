//! The commands on clusters as teams run them.

use crate::support::{cases, machines::Machines, rig::Rig};
use serde_json::{Value, json};

fn blockers(node: &Value) -> Vec<&str> {
    node["blockers"].as_array().unwrap().iter().map(|one| one.as_str().unwrap()).collect()
}

fn nodes_with(outlook: &Value, text: &str) -> usize {
    let nodes = outlook["nodes"].as_array().unwrap().iter();
    nodes.filter(|node| blockers(node).iter().any(|blocker| blocker.contains(text))).count()
}

/// Its controllers are stopped, so that no Job's pod starts between two readings that are compared.
async fn at_a_standstill(case: &str) -> Rig {
    let mut world = cases::world(case);
    if case == cases::PUBLISHER {
        cases::add_region(&mut world);
    }
    let mut rig = Rig::alone(world).await;
    rig.plane().start_workers();
    let mut machines = Machines::for_real_autoscaler(&rig);
    machines.follows_a_watch = true;
    machines.during(cases::open(case, &rig, &machines)).await;
    rig.plane().stop_workers();
    rig
}

/// With moves off, and with all of them on.
async fn plan_and_report_fit_a_screen(rig: &Rig) {
    let rules = rig.file(
        "rules.yaml",
        "{commitments: [], rules: [{match: {}, returnToSpot: true}, {match: {}, consolidate: true}]}",
    );
    for flags in [&[][..], &["--hints", &rules, "--return-to-spot", "--consolidate"]] {
        let run = async |command| rig.run(&[&[command, "--return-after=0s"], flags].concat()).await.ok();
        let (plan, report) = (run("plan").await, run("report").await);
        assert!(plan.lines().count() <= 45, "{plan}");
        assert_eq!(plan.contains("Nodes that stay"), !flags.is_empty(), "{plan}");
        assert!(report.lines().count() <= 130, "{report}");
        assert!(report.lines().take(8).any(|line| line.ends_with("cost a month")), "{report}");
    }
}

#[tokio::test]
async fn the_publishers_output_fits_a_screen_and_offers_its_databases_no_second_replica() {
    let rig = at_a_standstill(cases::PUBLISHER).await;
    plan_and_report_fit_a_screen(&rig).await;
    let plan = rig.run(&["plan", "--terms", "--return-after=0s"]).await.ok();
    assert!(plan.contains("the ranking has no choice"), "{plan}");
    let row = plan.lines().find(|line| line.contains("is a single replica with a volume"));
    assert!(row.is_some_and(|row| row.ends_with('-')), "{plan}");
    let simulated = rig.run(&["simulate", "--duration=1h"]).await.ok();
    assert!(simulated.contains("There is no winner") && !simulated.contains(" *"), "{simulated}");
}

#[tokio::test]
async fn plan_and_report_give_every_blocker_and_follow_the_autoscalers_flags() {
    let rig = at_a_standstill(cases::SHOP).await;
    plan_and_report_fit_a_screen(&rig).await;
    let shrunk = rig.run(&["simulate", "--swing=40-100", "--ramp=1h", "--duration=14h"]).await.ok();
    assert!(
        shrunk.replace('\n', " ").contains("autoscaler removes the nodes that are underused"),
        "{shrunk}"
    );
    rig.hints(json!({"rules": "- {match: {market: on-demand}, returnToSpot: true}"})).await;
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
    assert_eq!(nodes_with(&plan, "below its minimum size"), 12);
    assert!(!plan.to_string().contains("other taints"), "{plan:#}");
    let several = plan["nodes"].as_array().unwrap().iter().filter(|node| blockers(node).len() > 1);
    assert!(
        several.clone().count() > 2 && several.clone().all(|node| node["blocked_by"] == node["blockers"][0]),
        "{plan:#}"
    );

    rig.kube.delete("/apis/apps/v1/namespaces/kube-system/deployments/cluster-autoscaler").await;
    let assumed = outlook("plan", &[]).await;
    assert!(assumed["assumption"].as_str().unwrap().contains("its defaults are assumed"));
    assert!(nodes_with(&assumed, "has local storage") > 5, "{assumed:#}");
    let stated =
        "--autoscaler-flags=--skip-nodes-with-local-storage=false --skip-nodes-with-system-pods=false";
    let first_blockers = |plan: &Value| {
        Vec::from_iter(plan["nodes"].as_array().unwrap().iter().map(|node| node["blocked_by"].clone()))
    };
    assert_eq!(first_blockers(&outlook("plan", &[stated]).await), first_blockers(&plan));
    rig.run(&["plan", "--autoscaler-flags=--skip-nodes-with-system-pods=no"])
        .await
        .fails(2, "is not true or false");
}

#[tokio::test]
async fn with_its_savings_plan_the_report_and_the_metrics_give_the_true_bill() {
    let rig = at_a_standstill(cases::SHOP).await;
    let plan_of = |hourly: f64| json!({"commitments": format!("- {{hourly: {hourly}, discount: 28%}}")});
    let monthly = |report: &Value, field: &str| report["totals"][field].as_f64().unwrap();

    rig.hints(plan_of(3.32)).await;
    let report = rig.run(&["report", "-o", "json"]).await.json();
    // The plan's $3.32 an hour buy what lists at $4.61.
    let saved = monthly(&report, "monthly_cost") - monthly(&report, "monthly_discounted_cost");
    assert!((saved - 942.51).abs() < 0.01, "{saved}");
    assert_eq!(report["commitments"][0]["hourly_used"], 3.32);
    let plan = rig.run(&["plan"]).await.ok();
    assert!(plan.contains("Savings Plan ($3.32 an hour): $3.32 is used (100%)"), "{plan}");

    rig.hints(plan_of(20.0)).await;
    let report = rig.run(&["report", "-o", "json", "--return-after=0s"]).await.json();
    assert_eq!(nodes_with(&report["return_to_spot"], "a commitment pays for it"), 33);
    let spot = report["markets"].as_array().unwrap().iter().find(|one| one["name"] == "spot").unwrap();
    let bill = report["totals"]["hourly_discounted_cost"].as_f64().unwrap();
    assert!((bill - 20.0 - spot["hourly_cost"].as_f64().unwrap()).abs() < 1e-6, "{bill}");

    let family =
        rig.file("family.yaml", "commitments: [{hourly: 1, discount: 40%, match: {instanceType: r6i}}]");
    let snapshot = rig.file("snapshot.json", rig.run(&["snapshot"]).await.ok());
    rig.run(&["lint", &family, "--from", &snapshot]).await.fails(1, "for the whole family, write 'r6i.*'");

    // A node of no group, and of a type that no group has.
    rig.aws.world().set_on_demand_price("x2idn.16xlarge", "Linux", 100.0);
    let labels = json!({"node.kubernetes.io/instance-type": "x2idn.16xlarge", "topology.kubernetes.io/zone": "us-east-1a"});
    let lone =
        rig.kube.add_ready_node(&json!({"metadata": {"name": "lone", "labels": labels}, "status": {}})).await;
    let plan = rig.run(&["plan"]).await.ok();
    assert!(plan.contains("($20.00 an hour): $20.00 is used"), "{plan}");
    rig.kube.delete(&format!("/api/v1/nodes/{lone}")).await;

    let (helper, _) = rig.publishing(&[]).await;
    helper.reaches(r#"commitment_hourly_dollars{commitment="1"}"#, 20.0).await;
    let metrics = helper.get("/metrics").await.1;
    let is_cost = |line: &&str| {
        ["hourly_cost_dollars{", "commitment_unused_hourly_dollars{"]
            .iter()
            .any(|name| line.starts_with(&format!("ca_priority_helper_{name}")))
    };
    let sum: f64 = metrics
        .lines()
        .filter(is_cost)
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum();
    assert!((sum - bill).abs() < 1e-6, "{sum} against {bill}");
    assert!(helper.get("/").await.1.contains("a month is paid for nothing"));
}

#[tokio::test]
async fn simulate_starts_from_the_reports_bill_live_and_from_a_snapshot_that_names_nothing() {
    let rig = at_a_standstill(cases::SHOP).await;
    rig.hints(json!({"tiers": cases::table(), "commitments": "- {hourly: 3.32, discount: 28%}"})).await;
    // A node of no group, and of a type that no group has.
    rig.aws.world().set_on_demand_price("x2idn.16xlarge", "Linux", 7.0);
    let labels = json!({"node.kubernetes.io/instance-type": "x2idn.16xlarge", "topology.kubernetes.io/zone": "us-east-1a"});
    rig.kube.add_ready_node(&json!({"metadata": {"name": "lone", "labels": labels}, "status": {}})).await;
    let bill = rig.run(&["report", "-o", "json"]).await.json()["totals"]["monthly_discounted_cost"]
        .as_f64()
        .unwrap();

    let snapshot = rig.run(&["snapshot"]).await.ok();
    for name in ["storefront", "payments", "kafka", "argocd", "istio", "fluent-bit", "\"lone\""] {
        assert!(!snapshot.contains(name), "{name}");
    }
    let file = rig.file("snapshot.json", &snapshot);
    for origin in [&[][..], &["--from", &file]] {
        let simulated =
            rig.run(&[&["simulate", "-o", "json", "--duration=3h"], origin].concat()).await.json();
        assert!((simulated["starting_monthly_cost"].as_f64().unwrap() - bill).abs() < 0.01, "{bill}");
        assert_eq!(
            (&simulated["scenario"]["shape"], &simulated["assumption"]),
            (&json!("day-and-night"), &Value::Null)
        );
        for outcome in simulated["strategies"].as_array().unwrap() {
            assert_eq!(
                (&outcome["timeline"][0]["nodes"], &outcome["pods_never_placed"]),
                (&json!(61), &json!(0))
            );
        }
    }
    let made_up = rig.run(&["simulate", "--from", &file, "--nodes=5", "--duration=0s"]).await.ok();
    assert!(made_up.contains("made-up pods") && !made_up.contains("As it runs now"), "{made_up}");
    rig.run(&["simulate", "--scenario=trickle", "--swing=10"]).await.fails(2, "give one or the other");
}
