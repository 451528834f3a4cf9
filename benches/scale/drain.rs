//! A drain rule: on the shop and the publisher with the real autoscaler, and its pace in a cluster of 1,000 nodes.

use crate::{
    measure::{peak_mib, show},
    moves::prepare_for_placeholders,
    shop::run::{AUTOSCALER_FLAGS, MOVE_FLAGS, print_why_nodes_stay, settle},
    support::{
        autoscaler::Real,
        aws::World,
        cases::{self, PUBLISHER, SHOP},
        control_plane::ControlPlane,
        ensure,
        fleet::{Market, pod},
        kubelet::{app_of, is_ready, path_of},
        machines::{APPS, Machines, ON_DEMAND_GROUP, items, workload},
        rig::Rig,
        within,
    },
};
use serde_json::json;
use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

async fn running(world: World) -> Rig {
    let mut rig = Rig::on(ControlPlane::start(false).await, "kube-system", world).await;
    rig.plane().start_workers();
    rig
}

/// Retires the groups whose names have `old` in them. The publisher has only one, so it gets a second like it.
async fn retire(case: &str, old: &str) {
    let mut world = cases::world(case);
    if case == PUBLISHER {
        let group = json!({"name": "arm-blue", "instanceTypes": ["m8g.4xlarge"], "availabilityZones": crate::support::fleet::ZONES, "maxSize": 24,
            "tags": {"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/prod": "owned"}, "labels": {}});
        cases::add_region(&mut world);
        cases::add_node_group(&mut world, &group);
        world.groups[0]["MinSize"] = json!(0);
    }
    let rig = running(world).await;
    let mut machines = Machines::for_real_autoscaler(&rig);
    machines.follows_a_watch = true;
    let size = || {
        let world = rig.aws.world();
        let groups =
            world.groups.iter().filter(|group| group["AutoScalingGroupName"].as_str().unwrap().contains(old));
        groups.map(|group| group["Instances"].as_array().unwrap().len()).sum::<usize>()
    };
    let story = async {
        cases::open(case, &rig, &machines).await;
        let (before, mut wanted, mut databases) = (size(), HashMap::new(), Vec::new());
        for kind in ["deployments", "statefulsets"] {
            for one in items(&rig.kube, &format!("/apis/apps/v1/{kind}")).await {
                let app = one["spec"]["template"]["metadata"]["labels"]["app"].as_str().unwrap().to_owned();
                if one["spec"]["strategy"]["type"] == "Recreate" {
                    databases.push(app.clone());
                }
                wanted.insert(app, one["spec"]["replicas"].as_u64().unwrap() as usize);
            }
        }
        rig.hints(json!({"rules": format!("- {{match: {{name: {old}}}, drain: true}}")})).await;
        // The autoscaler then removes only empty nodes, so that every eviction is a move's.
        let flags = [&AUTOSCALER_FLAGS[..], &["--scale-down-utilization-threshold=0.15"]].concat();
        let (stated, placeholders) =
            (format!("--autoscaler-flags={}", flags.join(" ")), prepare_for_placeholders(&rig).await);
        let own = [
            "--return-to-spot",
            "--restart-single-replicas",
            "--return-concurrency=3",
            &stated,
            placeholders,
        ];
        let (helper, _) = rig.publishing(&[&own[..], &MOVE_FLAGS].concat()).await;
        let _autoscaler = Real::start(&rig, &flags);
        settle(&rig, &machines, Duration::from_secs(90)).await;
        // The owner then does what `plan` says, and accepts that the single databases restart.
        let unaided = size();
        for pod in machines.availability.pods(|pod| databases.iter().any(|app| app == app_of(pod))) {
            let consent = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"});
            rig.kube.patch(&path_of(&pod), &json!({"metadata": {"annotations": consent}})).await;
        }
        settle(&rig, &machines, Duration::from_secs(90)).await;
        let (log, endings) = (helper.log(), machines.availability.endings());
        log.lines()
            .filter(|line| line.contains("was undone after") || line.contains("WARN"))
            .for_each(|line| eprintln!("{line}"));
        print_why_nodes_stay(&helper.api().await["controller"]["return_to_spot"]["drain"]["nodes"], |_| true);
        let harmful = endings.iter().filter(|one| {
            one.app != "overprovisioning"
                && !databases.contains(&one.app)
                && one.breaks_a_promise(&log, wanted.get(&one.app).copied().unwrap_or(0))
        });
        show(
            &format!(
                "Drain of {old} in the {case}: nodes before, after, and once single databases may restart; evictions; those that left another workload short; moves undone"
            ),
            format!(
                "{before}, {unaided}, {}; {}; {}; {}",
                size(),
                log.matches("move: evicted").count(),
                harmful.count(),
                log.matches("was undone after").count()
            ),
        );
    };
    machines.during(story).await;
}

pub async fn cases() {
    if std::env::var_os("AUTOSCALER").is_none() {
        return show("Drains", "not run: set AUTOSCALER to a cluster-autoscaler binary");
    }
    futures::join!(retire(SHOP, "spot-general-2xl"), retire(PUBLISHER, "arm-green"));
}

/// A fifth of the nodes are drained onto the free room of the others, 50 at a time and with the default waits.
pub async fn pace() {
    const DRAINED: usize = 200;
    let mut world = World::small();
    world.add("od-old", Market::OnDemand, &["m5.xlarge"], "a");
    world.nodegroups.insert("od-old".to_owned(), json!({"labels": {"eks.amazonaws.com/nodegroup": "old"}}));
    let rig = running(world).await;
    let mut machines = Machines::new(&rig);
    machines.follows_a_watch = true;
    let story = async {
        for number in 0..1000 {
            machines.add_node(if number < DRAINED { "od-old" } else { ON_DEMAND_GROUP }).await;
        }
        for number in 0..500 {
            let mut deployment = workload(&format!("app-{number}"), 20);
            deployment["spec"]["template"]["spec"] = pod("250m", "256Mi")["spec"].take();
            rig.kube.create(&format!("{APPS}/deployments"), &deployment).await;
        }
        within(Duration::from_secs(3600), "10,000 Ready pods", async || {
            tokio::time::sleep(Duration::from_secs(10)).await;
            ensure(machines.availability.count(is_ready) == 10_000, ())
        })
        .await;
        rig.hints(json!({"rules": "- {match: {name: od-old}, drain: true}"})).await;
        let flags = [
            "--return-to-spot",
            "--return-after=0s",
            "--return-concurrency=50",
            prepare_for_placeholders(&rig).await,
        ];
        let (helper, started) = (rig.controller(&flags).await, Instant::now());
        let count = |text| helper.log().matches(text).count();
        while count("is empty after") < DRAINED && started.elapsed() < Duration::from_mins(25) {
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
        helper
            .log()
            .lines()
            .filter(|line| line.contains("was undone after") || line.contains("WARN"))
            .for_each(|line| eprintln!("{line}"));
        let (emptied, hours) = (count("is empty after"), started.elapsed().as_secs_f64() / 3600.0);
        show(
            "Drain at 1,000 nodes of 10 pods: nodes emptied; in an hour; moves undone; peak memory",
            format!(
                "{emptied}; {:.0}; {}; {:.0} MiB",
                emptied as f64 / hours,
                count("was undone after"),
                peak_mib(helper.pid()).unwrap()
            ),
        );
    };
    machines.during(story).await;
}
