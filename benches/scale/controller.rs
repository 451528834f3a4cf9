//! The controller at 5,000 nodes and 500 groups.

use crate::{
    fleet,
    measure::{Writes, cpu_seconds, peak_mib, show, spread},
    support::{
        ago,
        aws::{ACTIVITIES, ADVISOR, GROUPS, TEMPLATES},
        ensure, eventually,
        fleet::DRY,
        helper::Helper,
        kube::OUTPUT,
        rig::Rig,
    },
};
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tokio::time::sleep;

const QUIET_SPELL: Duration = Duration::from_millis(1200);

fn aws_calls(rig: &Rig) -> usize {
    rig.aws.calls().iter().filter(|call| call.action != ADVISOR).count()
}

pub async fn run(rig: &mut Rig, nodes: &[Value]) {
    let mut writes = Writes::watch(&rig.kube).await;
    let (started, calls, templates) = (Instant::now(), aws_calls(rig), rig.aws.count(TEMPLATES));
    let mut helper = rig.controller(&[]).await;
    show("First write after the start", format!("{:.2?}", writes.next_with("priorities").await - started));
    sleep(QUIET_SPELL * 3).await;
    show(
        "AWS calls at the start",
        format!(
            "{}, of which {} for templates",
            aws_calls(rig) - calls,
            rig.aws.count(TEMPLATES) - templates
        ),
    );
    show("Peak memory after the start", format!("{:.1} MiB", peak_mib(helper.pid()).unwrap()));

    hints(rig, &helper, &mut writes, "500 groups").await;
    heartbeats(rig, &helper, nodes).await;
    burst(rig, &helper, &mut writes).await;
    relist(rig, &helper).await;
    show(
        "Peak memory after the burst and a relisting",
        format!("{:.1} MiB", peak_mib(helper.pid()).unwrap()),
    );

    helper.stop().await;
    warm_scoring(rig, "500 groups").await;
    refresh(rig).await;
}

pub async fn hints(rig: &Rig, helper: &Helper, writes: &mut Writes, size: &str) {
    let before = scoring_totals(helper).await;
    let (mut from_request, mut from_stored) = (Vec::new(), Vec::new());
    for n in 0..21 {
        sleep(QUIET_SPELL).await;
        let (marker, sent) = (format!("{}-{n:02}", fleet::name(n)), Instant::now());
        rig.hints(json!({"bonus": format!("{}: ['^{}', '{marker}']", 5000 + n, fleet::name(n))})).await;
        let stored = Instant::now();
        let arrived = writes.next_with(&marker).await;
        from_request.push(arrived - sent);
        from_stored.push(arrived.saturating_duration_since(stored));
    }
    let after = scoring_totals(helper).await;
    show(&format!("Hint edit to the ConfigMap at {size}, from sending the edit"), spread(from_request));
    show("The same, from the edit being stored", spread(from_stored));
    show(
        &format!("Scoring and rendering {size} after an idle second, on cold caches"),
        mean_scoring(before, after),
    );
}

pub async fn warm_scoring(rig: &Rig, size: &str) {
    let mut helper = rig.controller(&["--dry-run", "--scorer-refresh-interval=1ms"]).await;
    helper.reaches("scorings_total", 10.0).await;
    let before = scoring_totals(&helper).await;
    sleep(Duration::from_secs(3)).await;
    show(
        &format!("Scoring and rendering {size}, repeatedly"),
        mean_scoring(before, scoring_totals(&helper).await),
    );
    helper.stop().await;
}

async fn scoring_totals(helper: &Helper) -> (f64, f64) {
    let text = helper.get("/metrics").await.1;
    let value =
        |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap();
    (value("ca_priority_helper_scoring_seconds_total"), value("ca_priority_helper_scorings_total"))
}

fn mean_scoring(before: (f64, f64), after: (f64, f64)) -> String {
    format!("mean {:.2} ms", (after.0 - before.0) / (after.1 - before.1) * 1000.0)
}

async fn heartbeats(rig: &Rig, helper: &Helper, nodes: &[Value]) {
    sleep(QUIET_SPELL).await;
    let before = helper.metric("scorings_total").await.unwrap();
    for node in &nodes[..1000] {
        let path = format!("/api/v1/nodes/{}/status", node["metadata"]["name"].as_str().unwrap());
        rig.kube.patch(&path, &json!({"status": {"conditions": fleet::conditions()}})).await;
    }
    sleep(QUIET_SPELL).await;
    show("Scorings caused by 1,000 node heartbeats", helper.metric("scorings_total").await.unwrap() - before);
}

async fn burst(rig: &Rig, helper: &Helper, writes: &mut Writes) {
    let nodes = fleet::nodes(&mut rig.aws.world(), 500);
    writes.drain();
    let (cpu, mut pace) = (cpu_seconds(helper.pid()), tokio::time::interval(Duration::from_millis(40)));
    for node in nodes {
        pace.tick().await;
        rig.kube.add_nodes([node]).await;
    }
    sleep(QUIET_SPELL * 2).await;
    let times = writes.drain();
    let closest = times.windows(2).map(|pair| pair[1] - pair[0]).min().unwrap();
    show(
        "500 nodes joining in 20 s",
        format!(
            "{} writes, at least {closest:.2?} apart; {:.2} CPU seconds",
            times.len(),
            cpu_seconds(helper.pid()) - cpu
        ),
    );
}

/// A node goes while the helper is frozen and the API server restarts, so only a relisting can show it.
async fn relist(rig: &mut Rig, helper: &Helper) {
    let counted = async || {
        helper.api().await["groups"]
            .as_array()
            .unwrap()
            .iter()
            .map(|group| group["nodes"].as_u64().unwrap())
            .sum::<u64>()
    };
    helper.signal("STOP");
    rig.plane().stop_api_server();
    rig.plane().start_api_server().await;
    let node = rig.kube.get("/api/v1/nodes?limit=1").await["items"][0]["metadata"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    rig.kube.delete(&format!("/api/v1/nodes/{node}")).await;
    rig.plane().stop_api_server();
    rig.plane().start_api_server().await;
    helper.signal("CONT");
    eventually("the relisting", async || {
        sleep(Duration::from_secs(1)).await;
        let nodes = counted().await;
        ensure(nodes == 5499, nodes)
    })
    .await;
    helper.get("/metrics").await;
    helper.get("/").await;
}

async fn refresh(rig: &Rig) {
    let flags = [
        "--asg-discoverer-refresh-interval=15s",
        "--pricer-refresh-interval=15s",
        "--failure-poll-interval=15s",
    ];
    let (mut helper, _) = rig.publishing(&flags).await;
    sleep(Duration::from_secs(5)).await;
    let before = aws_calls(rig);
    rig.aws.more_calls(GROUPS, 5).await;
    sleep(Duration::from_secs(5)).await;
    show("AWS calls for one refresh of groups, prices and activities", aws_calls(rig) - before);
    helper.stop().await;
}

/// Two replicas at default flags.
pub async fn pair(rig: &Rig) {
    let (mut leader, _) = rig.publishing(&[]).await;
    let (mut standby, _) = rig.publishing(&[]).await;
    let before = aws_calls(rig);
    sleep(Duration::from_secs(60)).await;
    show("AWS calls by a quiet pair in a minute", aws_calls(rig) - before);

    let mut writes = Writes::watch(&rig.kube).await;
    let mut times = Vec::new();
    for n in 0..8 {
        // Some failures come just after a poll, which is the worst case.
        rig.aws.more_calls(ACTIVITIES, 1).await;
        sleep(Duration::from_millis(100)).await;
        writes.drain();
        let failed = Instant::now();
        rig.aws.world().fail_launch(
            &fleet::name(n * 3),
            ago(0),
            if n < 2 { DRY } else { "The key pair does not exist" },
        );
        times.push(writes.next_with("priorities").await - failed);
    }
    show("Failed launch to the new ranking", spread(times));

    for signal in ["TERM", "KILL", "STOP"] {
        let stopped = Instant::now();
        leader.signal(signal);
        if signal == "TERM" {
            leader.logs("stopping").await;
        }
        rig.kube.set_data(OUTPUT, json!({"priorities": "1: [edited]"})).await;
        writes.next_with("[edited]").await;
        show(
            &format!("The standby's first write after the leader's SIG{signal}"),
            format!("{:.2?}", writes.next_with("eks-pool").await - stopped),
        );
        leader = std::mem::replace(&mut standby, rig.publishing(&[]).await.0);
    }
    standby.stop().await;
    leader.stop().await;
}
