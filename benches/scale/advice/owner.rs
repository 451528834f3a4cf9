//! An owner who takes the printed steps in order. Commands for kubectl run as they stand, and those for AWS, eksctl and Helm are played.

use crate::{
    moves::prepare_for_placeholders,
    shop::run::settle,
    support::{
        autoscaler::Real, cases, ensure, eventually, helper::Helper, machines::Machines, rig::Rig, within,
    },
};
use serde_json::{Value, json};
use std::time::Duration;

const AUTOSCALER: &str = "/apis/apps/v1/namespaces/kube-system/deployments/cluster-autoscaler";
/// They come last, and so win over any that a step gives.
const SHORT_WAITS: [&str; 3] = [
    "--scale-down-unneeded-time=8s",
    "--scale-down-delay-after-add=8s",
    "--node-delete-delay-after-taint=1s",
];
/// The autoscaler takes up to a minute to learn of a node that joins at once, and adds no other meanwhile, so a move must wait longer.
const HELPER_FLAGS: [&str; 3] =
    ["--return-after=30s", "--return-timeout=90s", "--asg-discoverer-refresh-interval=3s"];
const AT_REST: Duration = Duration::from_secs(40);

pub struct Owner<'a> {
    rig: &'a Rig,
    machines: &'a Machines<'a>,
    autoscaler: Option<Real>,
    /// As it runs: those of its Deployment that bear on scaling, and the short waits.
    autoscaler_flags: Vec<String>,
    helper: Option<Helper>,
    helper_flags: Vec<&'static str>,
    pub groups_file: Value,
}

fn value_of<'c>(option: &str, command: &'c str) -> &'c str {
    command.split_whitespace().skip_while(|word| *word != option).nth(1).unwrap().trim_matches('\'')
}

impl<'a> Owner<'a> {
    pub async fn new(rig: &'a Rig, machines: &'a Machines<'a>) -> Self {
        let (autoscaler, autoscaler_flags, helper, groups_file) = Default::default();
        let helper_flags = [&HELPER_FLAGS[..], &[prepare_for_placeholders(rig).await]].concat();
        let mut owner =
            Self { rig, machines, autoscaler, autoscaler_flags, helper, helper_flags, groups_file };
        owner.restart_autoscaler(&[]).await;
        owner
    }

    pub async fn settle(&self) {
        settle(self.rig, self.machines, AT_REST).await;
    }

    pub async fn follow(&mut self, line: &Value) {
        for (step, commands) in
            line["steps"].as_array().unwrap().iter().zip(line["commands"].as_array().unwrap())
        {
            let (step, commands) = (step.as_str().unwrap(), commands.as_str().unwrap());
            eprintln!("{:.0} {step:.150}", jiff::Timestamp::now());
            self.take_step(step, commands).await;
        }
        self.settle().await;
        let log = self.helper.as_ref().map(Helper::log).unwrap_or_default();
        log.lines()
            .filter(|one| one.contains("was undone") || one.contains("WARN"))
            .for_each(|one| eprintln!("{one}"));
    }

    async fn take_step(&mut self, step: &str, commands: &str) {
        if step.contains("Run ca-priority-helper plan until") {
            self.wait_for_the_drain_rule().await;
        }
        let first_command = commands.lines().find(|line| !line.starts_with('#'));
        match first_command.and_then(|line| line.split_whitespace().next()) {
            None if step.starts_with("Give the autoscaler") => {
                let flags = step.split_whitespace().filter(|word| word.starts_with("--"));
                self.restart_autoscaler(&Vec::from_iter(flags.map(|flag| flag.trim_end_matches(',')))).await;
            }
            None if step.contains("Install ca-priority-helper") => self.restart_helper().await,
            None if step.starts_with("Add the node selector") => self.add_node_selector(step).await,
            None => panic!("this benchmark cannot do that: {step}"),
            Some("tag()") => self.tag(commands),
            // The eksctl file has the same tags.
            _ if step.starts_with("See that the Auto Scaling group") => {}
            _ if step.starts_with("Wait until the node") => {
                let name = commands.split(['=', ' ']).nth(1).unwrap();
                let (wait, sizes) = commands.split_once("&&").unwrap();
                let wait = wait.replacen(name, &cases::nodegroup_name(name), 1);
                let tried = async || self.rig.shell(&wait).output().await.unwrap();
                eventually("its node", async || {
                    Some(tried().await).filter(|ran| ran.status.success()).ok_or(wait.clone())
                })
                .await;
                self.resize(&sizes.replace("\"$nodegroup\"", name));
                self.restart_autoscaler(&[]).await;
            }
            Some("aws") => {
                self.resize(commands);
                self.restart_autoscaler(&[]).await;
            }
            Some("eksctl") => {
                let mut groups = self.groups_file["managedNodeGroups"].as_array().unwrap().iter();
                let group = groups.find(|group| group["name"] == value_of("--include", commands)).unwrap();
                cases::add_node_group(&mut self.rig.aws.world(), group);
                self.restart_autoscaler(&[]).await;
            }
            Some("helm") => {
                self.helper_flags.extend(value_of("--set", commands).split(',').map(|value| match value {
                    "returnToSpot.enabled=true" => "--return-to-spot",
                    "returnToSpot.restartSingleReplicas=true" => "--restart-single-replicas",
                    "flags.consolidate=true" => "--consolidate",
                    other => panic!("the chart has no {other}"),
                }));
                self.restart_helper().await;
            }
            Some(_) => self.run_in_a_shell(commands).await,
        }
    }

    async fn run_in_a_shell(&self, commands: &str) {
        let ran = tokio::time::timeout(Duration::from_mins(30), self.rig.shell(commands).output());
        let output = ran.await.expect("the commands did not end").unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        errors.lines().filter(|line| line.starts_with("error")).for_each(|line| eprintln!("{line}"));
        assert!(output.status.success(), "{commands}\n{errors}");
    }

    /// To Deployments for which the step has no script.
    async fn add_node_selector(&self, step: &str) {
        let (key, value) = value_of("selector", step).split_once('=').unwrap();
        let patch = json!({"spec": {"template": {"spec": {"nodeSelector": {key: value}}}}});
        for name in step.split_once(": ").unwrap().1.trim_end_matches('.').split(", ") {
            let path = format!("/apis/apps/v1/namespaces/{}", name.replace('/', "/deployments/"));
            assert!(!self.rig.kube.patch(&path, &patch).await.is_null(), "{path}");
        }
    }

    fn tag(&self, commands: &str) {
        let calls = commands.split_once("\n}\n").unwrap().1.replace("\\\n", "");
        for call in calls.split("&&") {
            let words = shlex::split(call).unwrap();
            for (key, value) in words[2..].iter().map(|pair| pair.split_once('=').unwrap()) {
                self.rig.aws.world().tag(
                    &words[1],
                    &format!("k8s.io/cluster-autoscaler/node-template/{key}"),
                    value,
                );
            }
        }
    }

    fn resize(&self, command: &str) {
        let (mut world, start) =
            (self.rig.aws.world(), format!("eks-{}-", value_of("--nodegroup-name", command)));
        let mut groups = world.groups.iter_mut();
        let group =
            groups.find(|group| group["AutoScalingGroupName"].as_str().unwrap().starts_with(&start)).unwrap();
        for (field, setting) in
            ["MinSize", "MaxSize"].into_iter().zip(value_of("--scaling-config", command).split(','))
        {
            group[field] = json!(setting.split_once('=').unwrap().1.parse::<u64>().unwrap());
        }
    }

    async fn wait_for_the_drain_rule(&self) {
        within(Duration::from_mins(30), "the drain rule to have done what it can", async || {
            self.settle().await;
            let nodes =
                self.rig.run(&["plan", "-o", "json"]).await.json()["return_to_spot"]["drain"]["nodes"].take();
            ensure(nodes.as_array().unwrap().iter().all(|node| !node["blocked_by"].is_null()), nodes)
        })
        .await;
        eprintln!(
            "the drain rule emptied {} nodes",
            self.helper.as_ref().unwrap().log().matches("is gone").count()
        );
    }

    /// It then lists the groups at once, and not within a minute. Its Deployment gets the flags too, since that is where `recommend` reads them.
    async fn restart_autoscaler(&mut self, further: &[&str]) {
        let mut containers =
            self.rig.kube.get(AUTOSCALER).await["spec"]["template"]["spec"]["containers"].take();
        let words = containers[0]["command"].as_array_mut().unwrap();
        words.extend(further.iter().map(|flag| json!(flag)));
        let scaling = words.iter().filter_map(Value::as_str).filter(|word| {
            ["--expander", "--scale-down", "--skip-nodes", "--ignore-", "--balance"]
                .iter()
                .any(|start| word.starts_with(start))
        });
        // Without a flag of its own, this version takes a group at random.
        self.autoscaler_flags =
            ["--expander=random"].into_iter().chain(scaling).chain(SHORT_WAITS).map(str::to_owned).collect();
        self.rig
            .kube
            .patch(AUTOSCALER, &json!({"spec": {"template": {"spec": {"containers": containers}}}}))
            .await;
        self.autoscaler = None;
        self.autoscaler =
            Some(Real::start(self.rig, &Vec::from_iter(self.autoscaler_flags.iter().map(String::as_str))));
        if self.helper.is_some() {
            self.restart_helper().await;
        }
    }

    async fn restart_helper(&mut self) {
        self.helper = None;
        let stated = format!("--autoscaler-flags={}", self.autoscaler_flags.join(" "));
        self.helper = Some(self.rig.publishing(&[&self.helper_flags[..], &[&stated]].concat()).await.0);
    }
}
