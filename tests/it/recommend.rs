//! `recommend` on a live cluster, and the files that it writes.

use crate::support::{
    aws::{Fault, NODEGROUP, World},
    cases,
    fleet::{self, Market},
    helper,
    kube::{HINTS, OUTPUT},
    kubelet::{app_of, is_ready},
    machines::{APPS, Machines, ON_DEMAND_GROUP, SPOT_GROUP, workload},
    rig::Rig,
    tool,
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const ODD_TAG: &str = "${var.x} %{ if } \"q\" \\ # é: [y]\nz";

/// A spot group of a dear and often interrupted type, with a label, a taint and an odd tag.
fn world() -> World {
    let mut world = World::empty();
    world.describe_type("m5.xlarge", 4, 16.0);
    world.set_on_demand_price("m5.xlarge", "Linux", 0.192);
    world.set_band("m5.xlarge", "Linux", 4, 10);
    fleet::ZONES.iter().for_each(|zone| world.set_spot_price("m5.xlarge", zone, "Linux/UNIX", 0.17));
    cases::add_region(&mut world);
    world.add("spot-old", Market::Spot, &["m5.xlarge"], "abc");
    world.tag("spot-old", "note", ODD_TAG);
    world.tag("spot-old", "eks:cluster-name", "prod");
    world.tag("spot-old", "eks:nodegroup-name", "spot-old");
    let taints = json!([{"key": "team", "value": "no", "effect": "NoSchedule"}]);
    world.nodegroups.insert("spot-old".to_owned(), json!({"labels": {"team": "no"}, "taints": taints}));
    world
}

async fn running() -> Rig {
    let mut rig = Rig::alone(world()).await;
    rig.plane().start_workers();
    let (machines, mut web) = (Machines::for_real_autoscaler(&rig), workload("web", 12));
    web["spec"]["template"]["spec"]["nodeSelector"] = json!({"team": "no"});
    web["spec"]["template"]["spec"]["tolerations"] = json!([{"key": "team", "operator": "Exists"}]);
    let story = async {
        for _ in 0..4 {
            machines.add_node("spot-old").await;
        }
        machines.deploy("deployments", &web).await;
    };
    machines.during(story).await;
    rig.plane().stop_workers();
    rig
}

async fn tofu(rig: &Rig, args: &[&str], input: &str) -> String {
    let mut command = tokio::process::Command::new(tool("tofu"));
    let input = std::fs::File::open(rig.file("input", input)).unwrap();
    helper::run(command.env_clear().current_dir(rig.dir.path()).args(args).stdin(input)).await.ok()
}

#[tokio::test]
async fn it_reads_prices_in_bulk_writes_nothing_and_gives_groups_that_are_ready_to_paste() {
    let rig = running().await;
    let advice = rig.run(&["recommend", "-o", "json"]).await.json();
    let calls =
        ["DescribeSpotPriceHistory", "GetProducts", "DescribeInstanceTypes"].map(|call| rig.aws.count(call));
    assert!(calls.iter().all(|count| (1..15).contains(count)), "{calls:?} for 250 types");
    let number = |field: &str| advice[field].as_f64().unwrap();
    assert!((number("monthly_cost") - 4.0 * 0.17 * 730.0).abs() < 0.01);
    assert!(
        number("monthly_cost_after") < 0.7 * number("monthly_cost") && number("risk_after") <= number("risk"),
        "{advice:#}"
    );
    let fleet = advice["fleet"].as_array().unwrap();
    assert_eq!(Vec::from_iter(fleet.iter().map(|group| &group["is_new"])), [false, true]);
    let line = &advice["changes"][0];
    assert_eq!(
        [&line["new_groups"], &line["nodes_drained"], &line["evictions_once"]],
        [1, 4, 12],
        "{line:#}"
    );

    let eksctl: Value = serde_yaml::from_str(&rig.run(&["recommend", "-o", "eksctl"]).await.ok()).unwrap();
    let groups = eksctl["managedNodeGroups"].as_array().unwrap();
    assert_eq!(groups.len(), 1);
    for group in groups {
        let listed = fleet.iter().find(|one| one["name"] == group["name"]).unwrap();
        assert_eq!(group["instanceTypes"], listed["instance_types"]);
        assert_eq!(group["subnets"], json!(["subnet-0a", "subnet-0b", "subnet-0c"]));
        assert_eq!((&group["labels"], &group["tags"]["note"]), (&json!({"team": "no"}), &json!(ODD_TAG)));
        assert_eq!(group["taints"], json!([{"key": "team", "value": "no", "effect": "NoSchedule"}]));
        assert_eq!(group["tags"]["k8s.io/cluster-autoscaler/node-template/taint/team"], "no:NoSchedule");
        assert_eq!(group["tags"]["k8s.io/cluster-autoscaler/prod"], "owned");
    }

    let terraform = rig.run(&["recommend", "-o", "terraform"]).await.ok();
    assert_eq!(tofu(&rig, &["fmt", "-"], &terraform).await, terraform);
    assert!(
        terraform.contains("CAUTION: arn:aws:iam::123456789012:role/spot-old could not be read"),
        "{terraform}"
    );
    // The rest of the file needs the AWS provider.
    rig.file("groups.tf", terraform.split("\nresource ").next().unwrap());
    let encoded = tofu(&rig, &["console"], "jsonencode(local.copies)").await;
    let read: Value = serde_json::from_str(
        &serde_json::from_str::<String>(&encoded.replace("$${", "${").replace("%%{", "%{")).unwrap(),
    )
    .unwrap();
    for group in groups {
        let same = &read[group["name"].as_str().unwrap()];
        assert_eq!(
            (&same["auto_scaling_group_tags"]["note"], &same["labels"], &same["instance_types"]),
            (&group["tags"]["note"], &group["labels"], &group["instanceTypes"])
        );
    }
    assert_eq!(rig.writes(), []);

    rig.aws.world().tag("spot-old", "made-with-ca-priority-helper", "terraform");
    rig.aws.fail(NODEGROUP, Fault::Deny);
    rig.run(&["recommend", "-o", "terraform"]).await.fails(1, "a new file would lose that group");
    rig.aws.mend();

    let user_data = "LS1ub2RlLWxhYmVscz1la3MuYW1hem9uYXdzLmNvbS9jYXBhY2l0eVR5cGU9U1BPVA==";
    for (data, why) in [
        (json!({"InstanceType": "m5.xlarge"}), "sets the instance type"),
        (json!({"UserData": user_data}), "of that one group"),
    ] {
        let template = rig.aws.world().template("own", data);
        rig.aws.world().nodegroups.get_mut("spot-old").unwrap()["launchTemplate"] =
            json!({"id": template["LaunchTemplateId"], "version": template["Version"]});
        let file = rig.run(&["recommend", "-o", "eksctl"]).await.ok().replace("\n# ", " ");
        assert!(
            file.contains("managedNodeGroups: []") && file.contains("Copy spot-old as") && file.contains(why),
            "{file}"
        );
    }
}

#[tokio::test]
async fn a_snapshot_and_the_report_give_the_same_advice() {
    let rig = running().await;
    let live = rig.run(&["recommend", "-o", "json"]).await.json();
    let file = rig.file("snapshot.json", rig.run(&["snapshot"]).await.ok());
    let stored =
        helper::run(helper::isolated().args(["recommend", "-o", "json", "--from", &file])).await.json();
    let after = |advice: &Value| advice["monthly_cost_after"].as_f64().unwrap();
    assert!((after(&stored) / after(&live) - 1.0).abs() < 0.05, "{stored:#} {live:#}");
    assert_eq!(rig.run(&["report", "-o", "json", "--recommend"]).await.json()["changes"], live["changes"]);
    let (page, top) =
        (rig.run(&["report", "-o", "html"]).await.ok(), live["changes"][0]["change"].as_str().unwrap());
    assert!(page.contains(top), "{top}");

    rig.kube.delete(&format!("{APPS}/deployments/web")).await;
    rig.kube.delete("/api/v1/namespaces/default/pods?gracePeriodSeconds=0").await;
    rig.run(&["recommend"]).await.fails(1, "no running workloads");
}

#[tokio::test]
async fn the_tickets_commands_for_kubectl_run_as_they_stand_and_so_does_the_way_back() {
    let mut rig = Rig::alone(World::small()).await;
    rig.plane().start_workers();
    rig.hints(json!({"rules": "- {match: {zone: nowhere}, malus: 1} # it's $(the owner's)"})).await;
    let machines = Machines::new(&rig);
    let story = async {
        let nodes = machines.fallback(2).await;
        let mut single = workload("single", 1);
        single["spec"]["template"]["spec"] = fleet::pod("100m", "100Mi")["spec"].take();
        machines.deploy("deployments", &single).await;
        let mut notebook = fleet::pod("10m", "10Mi");
        (notebook["metadata"], notebook["spec"]["nodeName"]) =
            (json!({"name": "notebook", "labels": {"app": "notebook"}}), json!(nodes[0]));
        rig.kube.create("/api/v1/namespaces/default/pods", &notebook).await;
        machines.is_whole("notebook", 1).await;
        let ticket = rig.run(&["recommend", "-o", "markdown"]).await.ok();
        let line = ticket
            .split("\n## ")
            .skip(1)
            .find(|section| section.contains(&format!("Move the pods of {ON_DEMAND_GROUP}")))
            .expect(&ticket);
        let (steps, way_back) = line.split_once("### The way back").unwrap();
        let rules = rig.kube.config_map(HINTS).await["data"]["rules"].take();

        // The stand-in for the autoscaler buys nodes only for moves.
        machines.removes_nodes.set(false);
        for _ in 0..2 {
            machines.add_node(SPOT_GROUP).await;
        }
        run_kubectl_blocks(steps, &rig).await;
        assert!(
            rig.kube.config_map(OUTPUT).await["data"]["priorities"].as_str().unwrap().contains(SPOT_GROUP)
        );
        assert_eq!(rig.kube.config_map(HINTS).await["data"]["rules"], rules);
        let is_on_demand =
            |pod: &Value| nodes.iter().any(|node| pod["spec"]["nodeName"] == **node) && is_ready(pod);
        let left = machines.availability.pods(is_on_demand);
        assert_eq!(BTreeSet::from_iter(left.iter().map(app_of)), ["notebook", "single"].into());
        assert_eq!([machines.worst("web").fewest_serving, machines.worst("single").fewest_serving], [5, 1]);

        run_kubectl_blocks(way_back, &rig).await;
        let template = rig.kube.get(&format!("{APPS}/deployments/single")).await["spec"]["template"].take();
        assert!(!template.to_string().contains("ON_DEMAND"));
    };
    machines.during(story).await;
}

async fn run_kubectl_blocks(markdown: &str, rig: &Rig) {
    let blocks =
        markdown.split("```sh\n").skip(1).map(|rest| textwrap::dedent(rest.split("```").next().unwrap()));
    for commands in blocks.filter(|block| block.contains("kubectl")) {
        helper::run(&mut rig.shell(&commands)).await.ok();
    }
}
