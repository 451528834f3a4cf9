//! Savings Plans and Reserved Instances that are read from AWS, the bill over time, and the last two lines of advice.

use crate::{
    report::define,
    return_to_spot::{RULE, installed, start},
    support::{
        ago,
        aws::{Fault, World},
        cases, ensure, eventually,
        fleet::{self, DRY},
        helper,
        machines::{APPS, Machines, ON_DEMAND_GROUP, workload},
        rig::Rig,
    },
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const PLANS: &str = "DescribeSavingsPlans";
const MAY_BE_PAID: &str = "may pay for it";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// Four full on-demand nodes, at $0.192 an hour each, beside spot groups that could take their pods.
async fn with_a_fallback(world: World) -> Rig {
    let mut rig = Rig::alone(world).await;
    rig.plane().start_workers();
    let machines = Machines::new(&rig);
    machines.during(machines.fallback(4)).await;
    rig.plane().stop_workers();
    rig
}

async fn advice(rig: &Rig, flags: &[&str]) -> Value {
    rig.run(&[&["recommend", "-o", "json"], flags].concat()).await.json()
}

async fn first_lines(rig: &Rig, command: &str) -> String {
    let out = rig.run(&[command]).await.ok();
    Vec::from_iter(out.lines().take(7).flat_map(str::split_whitespace)).join(" ")
}

#[tokio::test]
async fn a_plan_that_is_not_stated_only_holds_nodes_back_until_its_hint_is_pasted() {
    let mut world = World::small();
    world.buy_a_compute_plan(0.3);
    world.plan_discounts.insert("m5".to_owned(), 0.25);
    let rig = with_a_fallback(world).await;
    rig.hints(json!({"rules": RULE})).await;
    for command in ["plan", "report", "recommend"] {
        let said = first_lines(&rig, command).await;
        assert!(
            said.contains("$0.30 an hour of Savings Plans") && said.contains("{hourly: 0.30, discount: 25%"),
            "{said}"
        );
    }
    let plan = rig.run(&["plan", "-o", "json", "--return-after=0s"]).await.json();
    assert!(plan["next"][0]["groups"][0].as_str().unwrap().starts_with("spot"), "{plan:#}");
    assert_eq!(plan["return_to_spot"]["nodes"].to_string().matches(MAY_BE_PAID).count(), 8, "{plan:#}");
    let braked = advice(&rig, &[]).await;
    assert_eq!(braked["changes"], json!([]));
    let policy: Value = serde_json::from_str(include_str!("../../config/iam-policy.json")).unwrap();
    let allowed = policy["Statement"][1]["Action"].as_array().unwrap().iter();
    let allowed = allowed.map(|action| action.as_str().unwrap().split_once(':').unwrap().1.to_owned());
    let called = rig.aws.calls().into_iter().map(|call| call.action);
    let called =
        called.filter(|action| action.contains("SavingsPlan") || action.contains("ReservedInstances"));
    assert_eq!(BTreeSet::from_iter(called), BTreeSet::from_iter(allowed));

    let snapshot = rig.file("snapshot.json", rig.run(&["snapshot"]).await.ok());
    let stored =
        helper::run(helper::isolated().args(["recommend", "-o", "json", "--from", &snapshot])).await.json();
    assert_eq!(stored["commitment_notice"], braked["commitment_notice"]);

    // The real rate wins over the stated discount.
    let hint = braked["commitment_notice"]["hint"].as_str().unwrap().replace("25%", "50%");
    let stated = format!("--hints={}", rig.file("hints.yaml", hint));
    let report = rig.run(&["report", "-o", "json", &stated]).await.json();
    let expected = 0.0712 + 0.3 + (4.0 * 0.192 - 0.3 / 0.75);
    assert!((number(&report["totals"]["hourly_discounted_cost"]) - expected).abs() < 1e-4, "{report:#}");
    assert_eq!(
        (&report["commitments"][0]["kind"], &report["commitment_notice"]),
        (&json!("savings-plan"), &Value::Null)
    );

    rig.hints(json!({"commitments": "[]"})).await;
    let free = advice(&rig, &[]).await;
    assert!(
        free["commitment_notice"].is_null() && free["drained_groups"] == json!([ON_DEMAND_GROUP]),
        "{free:#}"
    );

    for only_on_spot_or_nowhere in ["{instanceType: 'm5a.*'}", "{os: windows}"] {
        let hint = format!("commitments: [{{hourly: 1, discount: 25%, match: {only_on_spot_or_nowhere}}}]");
        let lint = ["lint", &rig.file("hints.yaml", hint), "--from", &snapshot];
        helper::run(helper::isolated().args(lint)).await.fails(1, "matches no instance type");
    }
    rig.hints(json!({"commitments": "- {hourly: 0.3, discount: 25%, match: {instanceType: 'm6l.*'}}"})).await;
    let mistyped = advice(&rig, &[]).await;
    assert!(mistyped["warnings"][0].as_str().unwrap().contains("matches no instance type"), "{mistyped:#}");
    assert_eq!((&mistyped["changes"], &mistyped["monthly_cost"]), (&json!([]), &free["monthly_cost"]));
    for command in ["plan", "report", "doctor"] {
        assert!(
            rig.run(&[command]).await.out.replace("\n ", "").contains("commitments, line 1"),
            "{command}"
        );
    }
}

#[tokio::test]
async fn reserved_instances_hold_their_family_and_the_first_lines_say_what_could_not_be_seen() {
    let rig = with_a_fallback(World::small()).await;
    assert!(first_lines(&rig, "recommend").await.contains("another account in your organisation"));
    rig.aws.fail(PLANS, Fault::Deny);
    assert!(
        first_lines(&rig, "report")
            .await
            .contains("assume no Savings Plan or Reserved Instances: AWS denied")
    );

    let reserve = |instance_type: &str| {
        rig.aws.world().reserved_instances = vec![json!({
            "InstanceType": instance_type, "InstanceCount": 2, "Scope": "Region", "State": "active", "ProductDescription": "Linux/UNIX",
            "Duration": 31_536_000, "FixedPrice": 262.8, "RecurringCharges": [{"Amount": 0.03, "Frequency": "Hourly"}], "End": "2099-01-01T00:00:00Z",
        })];
    };
    reserve("r5.large");
    assert_eq!(advice(&rig, &[]).await["commitment_notice"]["keeps_nodes"], false);
    reserve("m5.large");
    let hint = "commitments:\n  - {hourly: 0.12, discount: 38%, match: {instanceType: \"m5.*\", os: linux}, until: 2099-01-01}\n";
    assert_eq!(advice(&rig, &[]).await["commitment_notice"]["hint"], hint);
    let said = rig.run(&["plan", &format!("--hints={}", rig.file("hints.yaml", hint))]).await.ok();
    assert!(said.contains("Reserved Instances ($0.12 an hour)") && said.contains("(100%)"), "{said}");
}

#[tokio::test]
async fn a_controller_with_moves_on_leaves_covered_nodes_alone_and_a_denial_raises_no_alarm() {
    let rig = installed().await;
    rig.aws.world().buy_a_compute_plan(1.0);
    let machines = Machines::new(&rig);
    let story = async {
        let nodes = machines.fallback(1).await;
        let is_held = async |helper: &helper::Helper, why: &str| {
            eventually("the node to be judged", async || {
                let outlook = helper.api().await["controller"]["return_to_spot"]["nodes"].take();
                ensure(outlook[0]["blockers"].to_string().contains(why), outlook)
            })
            .await;
        };
        rig.aws.fail(PLANS, Fault::Fail);
        let mut helper = start(&rig, &[]).await;
        is_held(&helper, MAY_BE_PAID).await;
        rig.aws.mend();
        helper.logs("$1.00 an hour of Savings Plans").await;
        is_held(&helper, MAY_BE_PAID).await;
        assert!(
            rig.kube.get(&format!("/api/v1/nodes/{}", nodes[0])).await["spec"]["unschedulable"].is_null()
        );
        helper.stop().await;

        rig.aws.fail(PLANS, Fault::Deny);
        let helper = start(&rig, &[]).await;
        helper.logs("is gone").await;
        assert_eq!(helper.metric("source_stale{source=\"commitments\"}").await, Some(0.0));
    };
    machines.during(story).await;
}

/// What AWS would charge for an hour of the instances that run, with a Compute Savings Plan.
fn true_bill(world: &World, plan: f64) -> f64 {
    let (mut spot, mut on_demand) = (0.0, 0.0);
    for group in &world.groups {
        let is_spot = group["MixedInstancesPolicy"]["InstancesDistribution"]["OnDemandPercentageAboveBaseCapacity"]
            == 0;
        for instance in group["Instances"].as_array().unwrap() {
            let is_its = |row: &&Value| {
                ["InstanceType", "AvailabilityZone"].iter().all(|field| row[field] == instance[field])
                    && row["ProductDescription"].as_str().unwrap().starts_with("Linux")
            };
            match is_spot {
                true => {
                    spot += world.spot_prices.iter().rfind(is_its).unwrap()["SpotPrice"]
                        .as_str()
                        .unwrap()
                        .parse::<f64>()
                        .unwrap()
                }
                false => on_demand += world.on_demand_price(instance["InstanceType"].as_str().unwrap()),
            }
        }
    }
    spot + plan + (on_demand - plan / 0.72).max(0.0)
}

#[tokio::test]
async fn history_follows_the_shops_bill_through_a_night_a_day_and_a_shortage() {
    const PLAN: f64 = 3.32;
    let rig = Rig::alone(cases::world(cases::SHOP)).await;
    let machines = Machines::for_real_autoscaler(&rig);
    let first_node = cases::launch(cases::SHOP, &machines).await.remove(0);
    let mut pod = fleet::pod("2", "8Gi");
    pod["spec"]["nodeName"] = json!(first_node);
    rig.kube.create("/api/v1/namespaces/default/pods", &pod).await;
    rig.hints(json!({"commitments": format!("- {{hourly: {PLAN}, discount: 28%}}")})).await;
    let helper = rig.controller(&["--asg-discoverer-refresh-interval=1s"]).await;

    let group = |short: &str| rig.aws.world().names().into_iter().find(|name| name.contains(short)).unwrap();
    let shrink = async |short: &str, left: usize| {
        let name = group(short);
        let instances = rig.aws.world().group(&name)["Instances"].as_array().unwrap().clone();
        for instance in instances.iter().skip(left) {
            machines.remove_node(&json!({"metadata": {"name": instance["InstanceId"]}})).await;
        }
    };
    let grow = async |short: &str, more: usize| {
        for _ in 0..more {
            machines.add_node(&group(short)).await;
        }
    };
    let measured = async || {
        let truth = true_bill(&rig.aws.world(), PLAN);
        eventually("history to give the bill", async || {
            let ran = rig.run(&["history", "-o", "json"]).await;
            let bill = serde_json::from_str::<Value>(&ran.out).map_err(|_| ran.err)?["bill"].take();
            let is_close =
                bill["hourly_cost"].as_f64().is_some_and(|cost| (cost / truth - 1.0).abs() < 0.002);
            ensure(is_close && bill["requested_units"] == 3.0, (truth, &bill)).map(|()| bill)
        })
        .await
    };
    let evening = measured().await;
    for (short, left) in [("spot-general-2xl", 3), ("od-fallback", 0), ("od-committed", 0), ("system", 1)] {
        shrink(short, left).await;
    }
    for zone in ["a", "b", "c"] {
        shrink(&format!("data-od-{zone}"), 1).await;
    }
    let night = measured().await;
    grow("spot-general-2xl", 14).await;
    grow("od-committed", 12).await;
    let day = measured().await;
    let dry = group("spot-general-2xl");
    rig.aws.world().fail_launch(&dry, ago(0), DRY);
    shrink("spot-general-2xl", 0).await;
    grow("od-fallback", 17).await;
    let shortage = measured().await;

    let [night_cost, day_cost, shortage_cost] =
        [&night, &day, &shortage].map(|bill| number(&bill["hourly_cost"]));
    assert!(
        night_cost < day_cost
            && day_cost < shortage_cost
            && number(&shortage["spot_share"]) < number(&day["spot_share"])
    );
    assert!(
        number(&night["hourly_unused_commitment"]) > 0.0 && evening["hourly_unused_commitment"] == 0.0,
        "{night}"
    );
    let mean = number(&shortage["first_day"]["hourly_cost"]);
    assert!(night_cost < mean && mean < shortage_cost, "{shortage:#}");
    assert!(
        rig.run(&["history"]).await.ok().starts_with(&format!("The bill is now ${shortage_cost:.2} an hour"))
    );
    assert!(helper.get("/").await.1.contains(&format!("The bill is now ${shortage_cost:.2} an hour")));

    let dry_run = rig.controller(&["--dry-run"]).await;
    eventually("a dry run's bill", async || {
        let history: Value = serde_json::from_str(&dry_run.get("/api/history").await.1).unwrap_or_default();
        ensure(history["bill"]["hourly_cost"] == shortage["hourly_cost"], history)
    })
    .await;
}

#[tokio::test]
async fn a_group_that_is_empty_at_night_has_its_usual_cost_and_gets_no_savings_plan() {
    let rig = with_a_fallback(World::small()).await;
    rig.hints(json!({"commitments": "[]"})).await;
    let on_demand = ["--max-risk=0%"];
    let plan = advice(&rig, &on_demand).await["savings_plan"].take();
    assert_eq!((&plan["hourly_commitment"], &plan["days_seen"]), (&json!(0.55), &json!(28)), "{plan}");

    // It has had its four nodes for eight hours of each day, until four hours from now.
    for (day, _) in (0..28).flat_map(|day| (0..4).map(move |node| (day, node))) {
        let mut world = rig.aws.world();
        world.succeed_launch(ON_DEMAND_GROUP, ago(day * 86_400 + 4 * 3600 - 60));
        world.activity(
            ON_DEMAND_GROUP,
            ago(day * 86_400 + 20 * 3600 - 60),
            "Successful",
            "Terminating EC2 instance: i-1",
        );
    }
    let found = advice(&rig, &on_demand).await;
    assert!((number(&found["usual_costs"][0]["usual_nodes"]) - 4.0 / 3.0).abs() < 0.01, "{found:#}");
    assert_eq!(found["savings_plan"], Value::Null);
    let said = first_lines(&rig, "report").await;
    assert!(
        said.contains("this one moment") && said.contains("usually costs $187 a month, not $561"),
        "{said}"
    );
}

#[tokio::test]
async fn lower_requests_are_priced_by_nodes_and_their_patch_runs_as_it_stands() {
    let rig = with_a_fallback(World::small()).await;
    let (kube, only_requests) = (&rig.kube, ["--max-risk=0%"]);
    // Without any spot, no line adds to the risk.
    kube.delete("/api/v1/nodes?labelSelector=eks.amazonaws.com/capacityType=SPOT").await;
    rig.aws.world().groups.retain(|group| group["AutoScalingGroupName"] == ON_DEMAND_GROUP);
    assert!(advice(&rig, &only_requests).await["notes"].to_string().contains("--emit-vpas"));
    define(kube, "autoscaling.k8s.io", "v1", "VerticalPodAutoscaler", "verticalpodautoscalers", "Namespaced")
        .await;
    kube.create(&format!("{APPS}/deployments"), &workload("idle", 0)).await;
    let (vpas, target) = (
        "/apis/autoscaling.k8s.io/v1/namespaces/default/verticalpodautoscalers",
        json!({"cpu": "200m", "memory": "524288k"}),
    );
    let status = |upper_bound: &str| {
        let advised = json!({"containerName": "app", "target": target, "upperBound": {"cpu": upper_bound, "memory": "1Gi"}});
        json!({"recommendation": {"containerRecommendations": [advised, {"containerName": "injected", "target": target}]}})
    };
    for name in ["web", "idle"] {
        let spec = json!({"targetRef": {"kind": "Deployment", "name": name}});
        let kind = "VerticalPodAutoscaler";
        kube.create(vpas, &json!({"apiVersion": "autoscaling.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec, "status": status("40")})).await;
    }
    let line = async || {
        let changes = advice(&rig, &only_requests).await["changes"].take();
        changes.as_array().unwrap().iter().find(|line| line["kinds"][0] == "lower-requests").cloned()
    };
    assert_eq!(line().await, None, "it is not sure of the CPU yet, and memory fills no node");

    kube.patch(&format!("{vpas}/web"), &json!({"status": status("400m")})).await;
    let found = line().await.unwrap();
    assert!((number(&found["monthly_saving"]) - 3.0 * 0.192 * 730.0).abs() < 1.0, "{found:#}");
    assert_eq!(found["workloads"], json!([{"namespace": "default", "kind": "Deployment", "name": "web"}]));
    let snapshot = rig.run(&["snapshot"]).await.ok();
    assert!(snapshot.contains("\"oversized\"") && !snapshot.contains("\"web\""));

    let hpas = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers";
    let spec = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "minReplicas": 12, "maxReplicas": 12});
    kube.create(hpas, &json!({"metadata": {"name": "web"}, "spec": spec})).await;
    assert_eq!(line().await, None, "by default, an HPA scales on CPU");

    kube.delete(&format!("{hpas}/web")).await;
    let pod = kube.get("/api/v1/namespaces/default/pods").await["items"][0]["metadata"]["name"].take();
    let protected = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
    kube.patch(&format!("/api/v1/namespaces/default/pods/{}", pod.as_str().unwrap()), &protected).await;
    let by_hand = line().await.unwrap();
    assert!(!by_hand["commands"].to_string().contains("kubectl"), "{by_hand:#}");

    // No controller runs here to roll the pods out.
    let commands = found["commands"]
        .as_array()
        .unwrap()
        .last()
        .unwrap()
        .as_str()
        .unwrap()
        .replace("--timeout 10m", "--watch=false");
    helper::run(&mut rig.shell(&commands)).await.ok();
    let container =
        kube.get(&format!("{APPS}/deployments/web")).await["spec"]["template"]["spec"]["containers"][0]
            .take();
    assert_eq!(
        (&container["resources"]["requests"], &container["image"]),
        (&json!({"cpu": "200m", "memory": "500Mi"}), &json!("i"))
    );
}
