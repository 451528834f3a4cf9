//! The files and steps of `recommend`, applied by tools that are not ours: OpenTofu, the AWS CLI and moto.

use crate::support::{
    aws::World,
    cases,
    fleet::{self, Market},
    helper::{self, Helper},
    machines::{Machines, workload},
    moto::Moto,
    repo,
    rig::Rig,
    tool,
};
use serde_json::{Value, json};
use std::fs;

const TEMPLATE_TAG: &str = "k8s.io/cluster-autoscaler/node-template/";

struct Cluster<'r> {
    rig: &'r Rig,
    moto: Moto<'r>,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Cluster<'_> {
    async fn recommend(&self, form: &str) -> String {
        helper::run(&mut self.moto.helper(&["recommend", "-o", form])).await.ok()
    }

    async fn advice(&self) -> Value {
        serde_json::from_str(&self.recommend("json").await).unwrap()
    }

    /// By its name, or the start that Terraform has added digits to.
    async fn nodegroup(&self, name: &str) -> Value {
        let names = self.moto.aws("eks list-nodegroups", json!({"clusterName": "prod"})).await;
        let is_it =
            |full: &&Value| *full == name || full.as_str().unwrap().starts_with(&format!("{name}-20"));
        let which =
            json!({"clusterName": "prod", "nodegroupName": list(&names["nodegroups"]).iter().find(is_it)});
        self.moto.aws("eks describe-nodegroup", which).await["nodegroup"].take()
    }

    async fn auto_scaling_group(&self, nodegroup: &Value) -> Value {
        let which =
            json!({"AutoScalingGroupNames": [nodegroup["resources"]["autoScalingGroups"][0]["name"]]});
        self.moto.aws("autoscaling describe-auto-scaling-groups", which).await["AutoScalingGroups"][0].take()
    }

    async fn template_tag(&self, nodegroup: &Value) -> impl Fn(&str) -> Value + use<> {
        let tags = self.auto_scaling_group(nodegroup).await["Tags"].take();
        move |end| {
            let found = list(&tags).iter().find(|tag| tag["Key"] == format!("{TEMPLATE_TAG}{end}"));
            found.map(|tag| tag["Value"].clone()).unwrap_or_default()
        }
    }

    async fn policies(&self, nodegroup: &Value) -> (Vec<String>, Value) {
        let role = nodegroup["nodeRole"].as_str().unwrap().rsplit('/').next().unwrap();
        let ask = async |command: &str, input| self.moto.aws(&format!("iam {command}"), input).await;
        let attached = ask("list-attached-role-policies", json!({"RoleName": role})).await;
        let mut attached = Vec::from_iter(
            list(&attached["AttachedPolicies"]).iter().map(|one| one["PolicyArn"].to_string()),
        );
        attached.sort();
        let name = ask("list-role-policies", json!({"RoleName": role})).await["PolicyNames"][0].clone();
        let inline = match name {
            Value::Null => name,
            _ => {
                ask("get-role-policy", json!({"RoleName": role, "PolicyName": name})).await["PolicyDocument"]
                    .take()
            }
        };
        (attached, inline)
    }

    /// Its instances join as the nodes that its definition makes them, and Cilium has started on each.
    async fn join(&self, nodegroup: &Value) {
        let market = if nodegroup["capacityType"] == "SPOT" { Market::Spot } else { Market::OnDemand };
        let mut labels = nodegroup["labels"].clone();
        labels["eks.amazonaws.com/nodegroup"] = nodegroup["nodegroupName"].clone();
        let lasting = list(&nodegroup["taints"]).iter().filter(|taint| taint["effect"] == "NO_SCHEDULE");
        let taints =
            Vec::from_iter(lasting.map(|taint| json!({"key": taint["key"], "effect": "NoSchedule"})));
        for instance in list(&self.auto_scaling_group(nodegroup).await["Instances"]) {
            let [id, instance_type, zone] = ["InstanceId", "InstanceType", "AvailabilityZone"]
                .map(|field| instance[field].as_str().unwrap());
            let node = fleet::node(id, instance_type, zone, market);
            let mut node =
                self.rig.aws.world().as_registered(node, &json!({"labels": labels, "taints": taints}));
            node["status"]["allocatable"]["vpc.amazonaws.com/pod-eni"] = json!("18");
            self.rig.kube.add_ready_node(&node).await;
        }
    }

    async fn deploy(&self, machines: &Machines<'_>, role: &str) {
        self.join(&self.nodegroup(role).await).await;
        let mut app = workload(role, 18);
        app["spec"]["template"]["spec"]["nodeSelector"] = json!({"role": role});
        app["spec"]["template"]["spec"]["tolerations"] = json!([{"key": "apps", "operator": "Exists"}]);
        machines.during(machines.deploy("deployments", &app)).await;
    }

    /// Runs those commands of the line that call the AWS CLI. A new group is made by the Terraform file.
    async fn follow(&self, line: &Value, name: &str) {
        for commands in list(&line["commands"]).iter().filter_map(Value::as_str) {
            if commands.contains("eksctl create nodegroup") {
                self.rig.file("copies.tf", self.recommend("terraform").await);
                let applied =
                    self.moto.shell("tofu fmt -check -diff copies.tf && tofu apply -auto-approve").await.ok();
                let changes_a_copy = |line: &str| line.contains(".copy[") && line.contains("Modifying");
                assert!(
                    applied.contains(" 0 destroyed") && !applied.lines().any(changes_a_copy),
                    "{applied}"
                );
                let new = self.nodegroup(name).await;
                assert_eq!(new["scalingConfig"], json!({"minSize": 1, "desiredSize": 1, "maxSize": 1}));
            } else if commands.contains("kubectl wait") {
                self.moto.shell(commands).await.fails(1, "no matching resources");
                assert_eq!(self.nodegroup(name).await["scalingConfig"]["maxSize"], 1, "it has no node yet");
                self.join(&self.nodegroup(name).await).await;
                self.moto.shell(commands).await.ok();
            } else if commands.contains("aws ") {
                self.moto.shell(commands).await.ok();
            }
        }
    }

    async fn is_a_true_copy(&self, original: &str, copy: &str) -> Value {
        let (original, copy) = (self.nodegroup(original).await, self.nodegroup(copy).await);
        let sorted =
            |value: &Value| std::collections::BTreeSet::from_iter(list(value).iter().map(Value::to_string));
        for field in ["amiType", "launchTemplate", "diskSize"] {
            assert_eq!(copy[field], original[field], "{field}");
        }
        for field in ["subnets", "taints"] {
            assert_eq!(sorted(&copy[field]), sorted(&original[field]), "{field}");
        }
        let (mut labels, mut tags) = (original["labels"].clone(), original["tags"].clone());
        labels["node-lifecycle"] = json!("spot");
        (tags["Name"], tags["made-with-ca-priority-helper"]) =
            (copy["nodegroupName"].clone(), json!("terraform"));
        assert_eq!((&copy["labels"], &copy["tags"], &copy["capacityType"]), (&labels, &tags, &json!("SPOT")));
        assert_eq!((list(&copy["instanceTypes"]).len(), &copy["scalingConfig"]["maxSize"]), (4, &json!(20)));
        assert_ne!(copy["nodeRole"], original["nodeRole"]);
        assert_eq!(self.policies(&copy).await, self.policies(&original).await);
        copy
    }
}

fn line_with_a_group(advice: &Value) -> Option<&Value> {
    list(&advice["changes"]).iter().find(|line| line["new_groups"] != 0)
}

/// eksctl cannot be run here, so this holds its file to the rules in its source.
async fn check_for_eksctl(cluster: &Cluster<'_>, original: &str) -> Value {
    let file: Value = serde_yaml::from_str(&cluster.recommend("eksctl").await).unwrap();
    let ([group], original) = (list(&file["managedNodeGroups"]), cluster.nodegroup(original).await) else {
        panic!("{file}")
    };
    assert_eq!((&group["subnets"], &group["availabilityZones"]), (&original["subnets"], &Value::Null));
    let kind = if group["privateNetworking"] == true { "private" } else { "public" };
    let known = &file["vpc"]["subnets"][kind];
    assert!(list(&group["subnets"]).iter().all(|id| known[id.as_str().unwrap()]["id"] == *id), "{file:#}");
    assert!(file["vpc"]["id"].is_string() && file["vpc"]["securityGroup"].is_string(), "{file:#}");
    assert!(group["launchTemplate"].is_null() || (group["volumeSize"].is_null() && group["ssh"].is_null()));
    assert_eq!(group["launchTemplate"]["id"], original["launchTemplate"]["id"]);
    assert_eq!(list(&group["iam"]["attachPolicyARNs"]).len(), cluster.policies(&original).await.0.len());
    group.clone()
}

async fn copies_are_true_and_a_second_file_destroys_nothing(made_by: &str, prepare: impl Fn(&Rig)) {
    let mut world = World::empty();
    cases::add_region(&mut world);
    let mut rig = Rig::alone(world).await;
    rig.plane().start_workers();
    for name in ["network.tf", made_by] {
        rig.file(name, fs::read(repo("tests/data/moto").join(name)).unwrap());
    }
    prepare(&rig);
    let (cluster, machines) =
        (Cluster { rig: &rig, moto: Moto::start(&rig).await }, Machines::for_real_autoscaler(&rig));
    let providers = tool("terraform-providers").display().to_string();
    cluster
        .moto
        .shell(&format!("tofu init -plugin-dir '{providers}' && tofu apply -auto-approve"))
        .await
        .ok();
    cluster.deploy(&machines, "apps").await;

    let advice = cluster.advice().await;
    let line = line_with_a_group(&advice).unwrap_or_else(|| panic!("{advice:#}"));
    assert_eq!(advice["autoscaler_flags"]["startup-taint"], "node.cilium.io/agent-not-ready");
    let for_eksctl = check_for_eksctl(&cluster, "apps").await;
    assert_eq!(
        [&for_eksctl["amiFamily"], &for_eksctl["privateNetworking"]],
        [&json!("Bottlerocket"), &json!(true)]
    );
    assert_eq!(
        for_eksctl["iam"]["attachPolicy"]["Statement"][0]["Resource"],
        "arn:aws:s3:::logs/${aws:userid}/*"
    );
    let ticket = cluster.recommend("markdown").await;
    for earlier in list(&advice["changes"]).iter().take_while(|one| *one != line) {
        cluster.follow(earlier, "").await;
    }
    cluster.follow(line, "apps-spot").await;
    let first_file = fs::read_to_string(rig.dir.path().join("copies.tf")).unwrap();
    assert!(!format!("{ticket}{first_file}").contains("secret-of-the-user-data"));
    let copy = cluster.is_a_true_copy("apps", "apps-spot").await;
    for nodegroup in [&copy, &cluster.nodegroup("apps").await] {
        let ends = [
            "taint/apps",
            "resources/ephemeral-storage",
            "resources/vpc.amazonaws.com/pod-eni",
            "label/role",
        ];
        let tag = cluster.template_tag(nodegroup).await;
        assert_eq!(ends.map(&tag), [":NoSchedule", "18432Mi", "18", "apps"]);
        assert_eq!(tag("taint/node.cilium.io/agent-not-ready"), Value::Null);
    }

    let again = cluster.advice().await;
    assert_eq!(line_with_a_group(&again), None);
    rig.file("copies.tf", cluster.recommend("terraform").await);
    cluster.moto.shell("tofu plan -detailed-exitcode -target aws_autoscaling_group_tag.copy").await.ok();

    cluster.deploy(&machines, "edge").await;
    let for_eksctl = check_for_eksctl(&cluster, "edge").await;
    let fields = ["privateNetworking", "volumeSize", "disablePodIMDS"].map(|field| &for_eksctl[field]);
    assert_eq!(fields, [&json!(false), &json!(50), &json!(true)]);
    let advice = cluster.advice().await;
    cluster.follow(line_with_a_group(&advice).unwrap(), "edge-spot").await;
    cluster.is_a_true_copy("edge", "edge-spot").await;

    // Neither a file that knows of no group, nor what a failed run leaves, can take the groups away.
    let whole = fs::read(rig.dir.path().join("copies.tf")).unwrap();
    for (args, says) in [(["--demo"], "prevent_destroy"), (["--from=missing.json"], "copies.tf line 1")] {
        let ran = helper::run(helper::isolated().args(["recommend", "-o", "terraform"]).args(args)).await;
        rig.file("copies.tf", ran.out);
        cluster.moto.shell("tofu plan").await.fails(1, says);
    }
    rig.file("copies.tf", whole);

    the_other_commands_work(&cluster).await;
    let policies = cluster.policies(&copy).await;
    cluster.moto.shell("tofu apply -auto-approve -var has_apps=false").await.ok();
    assert_eq!(
        cluster.policies(&cluster.nodegroup("apps-spot").await).await,
        policies,
        "the original has gone"
    );
}

async fn the_other_commands_work(Cluster { rig, moto }: &Cluster<'_>) {
    let plan = helper::run(&mut moto.helper(&["plan", "-o", "json"])).await.json();
    let first_choices =
        Vec::from_iter(list(&plan["next"]).iter().map(|next| next["groups"][0].as_str().unwrap()));
    assert!(first_choices.len() == 2 && first_choices.iter().all(|name| name.contains("-spot-")), "{plan:#}");

    let controller = Helper::start(&mut moto.helper(&[])).await;
    controller.reaches("in_sync", 1.0).await;
    rig.until("moto's groups", |ranking| first_choices.iter().all(|name| ranking.text.contains(name))).await;

    let said = helper::run(&mut moto.helper(&["doctor"])).await.out;
    assert!(said.contains("finds 4 groups"), "{said}");
}

#[tokio::test]
async fn with_the_providers_own_resources() {
    copies_are_true_and_a_second_file_destroys_nothing("without-the-module.tf", |_| {}).await;
}

#[tokio::test]
#[ignore = "needs EKS_MODULES"]
async fn with_the_eks_module() {
    let modules = std::env::var("EKS_MODULES").expect("set EKS_MODULES to a folder with the two modules");
    let copy_the_modules = |rig: &Rig| {
        let each = ["eks", "kms"].map(|name| format!("{modules}/terraform-aws-{name}"));
        assert!(
            std::process::Command::new("cp")
                .arg("-R")
                .args(each)
                .arg(rig.dir.path())
                .status()
                .unwrap()
                .success()
        );
        let main = fs::read_to_string(rig.dir.path().join("terraform-aws-eks/main.tf")).unwrap();
        let from_the_registry = regex::Regex::new(r#""terraform-aws-modules/kms/aws"\n.*"#).unwrap();
        rig.file(
            "terraform-aws-eks/main.tf",
            &*from_the_registry.replace(&main, r#""../terraform-aws-kms""#),
        );
        // moto does not echo all that the module sets, so each plan would change or replace these.
        for (folder, kind) in
            [(".", "aws_eks_cluster"), ("modules/eks-managed-node-group", "aws_eks_node_group")]
        {
            let block = format!(
                "resource \"{kind}\" \"this\" {{\n  lifecycle {{\n    ignore_changes = all\n  }}\n}}\n"
            );
            rig.file(&format!("terraform-aws-eks/{folder}/override.tf"), block);
        }
    };
    copies_are_true_and_a_second_file_destroys_nothing("with-the-module.tf", copy_the_modules).await;
}
