//! The manual's commands, typed as they stand.

use crate::support::{
    aws::World,
    ensure, eventually,
    fleet::{DISCOVERY, Market},
    helper,
    kube::OUTPUT,
    machines::{Machines, workload},
    repo,
    rig::Rig,
};
use serde_json::json;
use std::fs;

/// A debug build takes many minutes over this.
const TOO_SLOW: &str = "--duration 168h";
const NODE: &str = "ip-10-0-1-23.ec2.internal";

pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(repo(page)).unwrap();
    text.split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().replace("\\\n", ""))
        .collect()
}

async fn run_commands_of(page: &str, rig: &Rig) -> usize {
    let text = blocks(page, "sh").concat();
    let lines =
        text.lines().filter_map(|line| line.split('#').next()?.trim().strip_prefix("ca-priority-helper "));
    let lines = Vec::from_iter(lines.filter(|line| !line.contains(TOO_SLOW)));
    for line in &lines {
        let (words, file) = line.split_once(" > ").unwrap_or((line, "output"));
        let ran = helper::run(rig.bare().current_dir(rig.dir.path()).args(words.split_whitespace())).await;
        // This cluster has no chart installed and no VerticalPodAutoscaler, which these two rightly say.
        let has_findings = ran.code == 1
            && (ran.out.contains("FAIL  permissions") || ran.err.contains("VerticalPodAutoscaler"));
        assert!(ran.code == 0 || has_findings, "{page}: {line}: {ran:?}");
        rig.file(file, ran.out);
    }
    lines.len()
}

#[tokio::test]
async fn every_command_in_the_manual_runs() {
    let mut world = World::small();
    world.add("spot-general", Market::Spot, &["m5.xlarge"], "abc");
    world.tag("spot-general", "team", "data");
    let mut rig = Rig::alone(world).await;
    rig.plane().start_workers();
    let machines = Machines::for_real_autoscaler(&rig);
    machines.add_node("spot-general").await;
    machines.during(machines.deploy("deployments", &workload("web", 2))).await;
    rig.plane().stop_workers();
    let mut autoscaler = workload("cluster-autoscaler", 1);
    autoscaler["spec"]["template"]["spec"]["containers"][0]["command"] =
        json!(["./cluster-autoscaler", format!("--node-group-auto-discovery={DISCOVERY}")]);
    rig.kube.create(&rig.kube.in_namespace("apps/v1", "deployments"), &autoscaler).await;
    rig.kube.set_data(OUTPUT, json!({"priorities": "50: ['.*spot.*']"})).await;
    std::os::unix::fs::symlink(repo("config"), rig.dir.path().join("config")).unwrap();
    rig.file("values.yaml", &blocks("docs/adopting.md", "yaml")[0]);

    // There is no controller yet, so these find the groups by the autoscaler's tags.
    let mut count =
        run_commands_of("docs/adopting.md", &rig).await + run_commands_of("docs/recommend.md", &rig).await;

    let _helper = rig.publishing(&[]).await;
    let node = rig.aws.world().launch("spot-general", 1).remove(0);
    rig.kube
        .add_nodes([
            json!({"metadata": {"name": NODE, "labels": node["metadata"]["labels"]}, "spec": node["spec"]}),
        ])
        .await;
    eventually("the node's launch", async || ensure(rig.run(&["why", NODE]).await.code == 0, ())).await;
    for page in
        fs::read_dir(repo("docs")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap())
    {
        if page.ends_with(".md") && !["adopting.md", "recommend.md"].contains(&&*page) {
            count += run_commands_of(&format!("docs/{page}"), &rig).await;
        }
    }
    assert!(count > 25, "{count}");
}
