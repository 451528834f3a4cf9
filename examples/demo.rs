//! `make demo`: the real controller against a real API server and a stand-in for AWS.

#[allow(dead_code, reason = "the demo uses a part of what the tests do")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use serde_json::json;
use support::{
    ago,
    aws::World,
    control_plane::ControlPlane,
    fleet::{self, DRY},
    helper::Helper,
    machines::{APPS, Machines, workload},
    ranking::Ranking,
    rig::Rig,
};

struct Demo {
    helper: Helper,
    rig: Rig,
    groups: Vec<String>,
    ranking: Ranking,
}

impl Demo {
    fn best(&self) -> String {
        self.ranking.best(&self.groups).to_owned()
    }

    /// Waits until the ConfigMap shows the reaction, then prints each group that moved.
    async fn reaction(&mut self, has_reacted: impl Fn(&Ranking) -> bool) {
        let new = self.rig.until("the ranking to react", has_reacted).await;
        let mut moved: Vec<_> =
            self.groups.iter().filter(|group| self.ranking.of(group) != new.of(group)).collect();
        moved.sort_by_key(|group| -new.of(group));
        for group in moved {
            println!("   {:>5} -> {:<5} {group}", self.ranking.of(group), new.of(group));
        }
        self.ranking = new;
        println!("   The autoscaler would now grow {}.", self.best());
    }
}

const SHORT_WAITS: [&str; 3] =
    ["--return-after=0s", "--return-timeout=1m", "--asg-discoverer-refresh-interval=1s"];

async fn moves() {
    println!(
        "\n6. In a second cluster, with the real scheduler, a shortage has left three pods on an on-demand node."
    );
    println!("   The controller runs with --return-to-spot and a returnToSpot rule:");
    let mut rig = Rig::on(ControlPlane::start(false).await, "kube-system", World::small()).await;
    rig.plane().start_workers();
    rig.kube
        .create("/api/v1/namespaces", &json!({"metadata": {"name": "ca-priority-helper-placeholders"}}))
        .await;
    rig.hints(json!({"rules": "- {match: {market: on-demand}, returnToSpot: true}"})).await;
    let machines = Machines::new(&rig);
    let story = async {
        machines.fallback(1).await;
        let mut helper = rig.controller(&[&["--return-to-spot"][..], &SHORT_WAITS].concat()).await;
        helper.logs("is gone").await;
        helper.stop().await;

        println!("\n   $ ca-priority-helper history");
        rig.run(&["history"]).await.ok().lines().for_each(|line| println!("   {line}"));
        println!(
            "\n   At least {} of the 3 pods were serving throughout.",
            machines.worst("web").fewest_serving
        );
        consolidation(&rig, &machines).await;
    };
    machines.during(story).await;
}

async fn consolidation(rig: &Rig, machines: &Machines<'_>) {
    println!(
        "\n7. Later, three Deployments of two pods share three nodes. Each node is over half full, so the autoscaler keeps them all."
    );
    rig.kube.delete(&format!("{APPS}/deployments/web")).await;
    rig.kube.delete(&format!("{APPS}/replicasets")).await;
    machines.on_demand_nodes(3).await;
    let apps = ["api", "cart", "search"];
    for app in apps {
        machines.deploy("deployments", &workload(app, 2)).await;
    }
    println!("   The controller runs with --consolidate and a consolidate rule:");
    rig.hints(json!({"rules": "- {match: {}, consolidate: true}"})).await;
    let mut helper = rig.controller(&[&["--consolidate"][..], &SHORT_WAITS].concat()).await;
    helper.logs("is gone").await;
    helper.stop().await;
    helper
        .log()
        .lines()
        .filter_map(|line| line.split_once("move: "))
        .for_each(|(_, step)| println!("   {step}"));
    let fewest = apps.map(|app| machines.worst(app).fewest_serving).into_iter().min().unwrap();
    println!(
        "\n   Nothing was bought, and each Deployment had at least {fewest} of its 2 pods serving throughout."
    );
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!("Starting etcd, kube-apiserver, an AWS stand-in and the controller, all on loopback...");
    let (world, nodes) = fleet::demo();
    let groups = world.names();
    let rig = Rig::on(ControlPlane::start(false).await, "kube-system", world).await;
    rig.kube.add_nodes(nodes).await;
    let (helper, ranking) = rig.publishing(&["--failure-poll-interval=1s"]).await;
    let mut demo = Demo { helper, rig, groups, ranking };

    println!("\n1. The controller wrote ConfigMap kube-system/cluster-autoscaler-priority-expander:\n");
    demo.ranking.text.lines().for_each(|line| println!("   {line}"));

    let crowded = demo.best();
    println!("\n2. Eight nodes join {crowded}, the top pool:");
    let nodes = demo.rig.aws.world().launch(&crowded, 8);
    let fleet_size = demo.helper.metric(&format!("group_nodes{{group=\"{crowded}\"}}")).await.unwrap() + 8.0;
    demo.rig.kube.add_nodes(nodes).await;
    demo.helper.reaches(&format!("group_nodes{{group=\"{crowded}\"}}"), fleet_size).await;
    demo.helper.reaches("in_sync", 1.0).await;
    demo.reaction(|_| true).await;

    println!("\n3. A hint gives the groups that match '^spot-r5-' a bonus of 200:");
    let before = demo.ranking.of("spot-r5-b");
    demo.rig.hints(json!({"bonus": "200: ['^spot-r5-']"})).await;
    demo.reaction(|ranking| ranking.of("spot-r5-b") > before).await;

    let dry = demo.best();
    println!("\n4. The pool of {dry} runs dry, and one launch fails:");
    demo.rig.aws.world().fail_launch(&dry, ago(1), DRY);
    demo.reaction(|ranking| ranking.above("od-m5-a", &dry)).await;
    println!("\n   $ ca-priority-helper plan --group {dry}");
    demo.rig.run(&["plan", "--group", &dry]).await.ok().lines().for_each(|line| println!("   {line}"));

    println!("\n5. A later launch in that pool succeeds, so the hold ends early:");
    demo.rig.aws.world().succeed_launch(&dry, ago(0));
    demo.reaction(|ranking| ranking.above(&dry, "od-m5-a")).await;

    demo.helper.stop().await;
    println!("\nThe controller logged one line for each write:");
    for (_, message) in
        demo.helper.log().lines().filter_map(|line| line.split_once("published the ranking: "))
    {
        println!("   {message}");
    }
    drop(demo);
    moves().await;
    println!("\nEverything is stopped and removed.");
}
