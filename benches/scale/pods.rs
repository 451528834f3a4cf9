//! The controller with 50,000 running pods, and bursts of waiting ones.

use crate::{
    fleet,
    measure::{Writes, cpu_seconds, peak_mib, show, spread},
    support::{ensure, eventually, helper::Helper, rig::Rig},
};
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tokio::time::sleep;

const QUIET_SPELL: Duration = Duration::from_millis(1500);

/// As large as a running pod, with requests that no other burst has.
fn waiting(millicpu: usize, mib: usize) -> Value {
    let mut pod = fleet::pod(0, &Value::Null);
    (pod["metadata"]["name"], pod["metadata"]["generateName"]) = (Value::Null, json!("waiting-"));
    pod["spec"]["containers"][0]["resources"]["requests"] =
        json!({"cpu": format!("{millicpu}m"), "memory": format!("{mib}Mi")});
    pod
}

pub async fn run(rig: &Rig) {
    let nodes = fleet::nodes(&mut rig.aws.world(), 5000);
    rig.kube.add_nodes(nodes.clone()).await;
    let pods = rig.kube.in_namespace("v1", "pods");
    rig.kube.create_all(&pods, (0..50_000).map(|n| fleet::pod(n, &nodes[n % nodes.len()]))).await;
    let mut writes = Writes::watch(&rig.kube).await;

    for (round, flags) in [&[][..], &["--min-write-interval=0s"]].into_iter().enumerate() {
        let (mut helper, _) = rig.publishing(flags).await;
        bursts(rig, &mut writes, round, flags.first().unwrap_or(&"default flags")).await;
        helper.stop().await;
    }

    let (helper, _) = rig.publishing(&[]).await;
    sleep(QUIET_SPELL).await;
    let before = helper.metric("scorings_total").await.unwrap();
    for n in 0..1000 {
        rig.kube
            .patch(
                &format!("{pods}/service-{}-5d8f7c9b6-{n}/status", n / 25),
                &json!({"status": {"phase": "Running"}}),
            )
            .await;
    }
    sleep(QUIET_SPELL).await;
    show(
        "Scorings caused by 1,000 changes to running pods",
        helper.metric("scorings_total").await.unwrap() - before,
    );

    let (cpu, started) = (cpu_seconds(helper.pid()), Instant::now());
    for kind in 0..20 {
        rig.kube.add_waiting_pods(&waiting(100 + 50 * kind, 4000 - 100 * kind), 100).await;
    }
    show(
        "2,000 pods of 20 shapes begin to wait",
        format!("{:.2} CPU seconds in {:.1?}", cpu_seconds(helper.pid()) - cpu, started.elapsed()),
    );
    peak("Peak memory with 50,000 running and 2,000 waiting pods", &helper).await;
    drop(helper);
    peak("The same after a start that lists them", &rig.publishing(&["--leader-elect=false"]).await.0).await;
}

async fn peak(what: &str, helper: &Helper) {
    eventually("the waiting pods", async || ensure(helper.api().await["demand"]["basis"] == "waiting", ()))
        .await;
    helper.get("/metrics").await;
    helper.get("/").await;
    show(what, format!("{:.1} MiB", peak_mib(helper.pid()).unwrap()));
}

/// The annotation of each write holds the demand behind it, which shows when a write is for the whole burst.
async fn bursts(rig: &Rig, writes: &mut Writes, round: usize, flags: &str) {
    let (mut from_first, mut from_last) = (Vec::new(), Vec::new());
    for n in 0..11 {
        // Within one of the helper's five-second cohorts, so that the burst is counted as one entry.
        let (millicpu, since) = (700 + 20 * round + n, jiff::Timestamp::now());
        let pod = waiting(millicpu, if n % 2 == 0 { 500 } else { 6000 });
        sleep(QUIET_SPELL).await;
        let began = Instant::now();
        futures::future::join_all((0..20).map(|_| rig.kube.add_waiting_pod(&pod, since))).await;
        let ended = Instant::now();
        let arrived = writes.next_with(r#"\"count\":20,"#).await;
        from_first.push(arrived - began);
        from_last.push(arrived.saturating_duration_since(ended));
        rig.kube
            .delete(&rig.kube.in_namespace("v1", "pods?gracePeriodSeconds=0&fieldSelector=spec.nodeName%3D"))
            .await;
        sleep(QUIET_SPELL).await;
        writes.drain();
    }
    show(
        &format!("A burst of 20 pods to the ranking for all of them, at {flags}: from creating the first"),
        spread(from_first),
    );
    show("The same, from the last being unschedulable", spread(from_last));
}

/// Each pod waits for 20 s, as it would for a node.
pub async fn trickle(rig: &Rig, nodes: Vec<Value>) {
    rig.kube.add_nodes(nodes).await;
    let mut writes = Writes::watch(&rig.kube).await;
    let _helper = rig.publishing(&[]).await;
    sleep(QUIET_SPELL).await;
    writes.drain();
    let (mut ticks, mut random) =
        (tokio::time::interval(Duration::from_millis(500)), fastrand::Rng::with_seed(1));
    for n in 0..120 {
        ticks.tick().await;
        let mut pod = waiting(250 * random.usize(1..5), 512 * random.usize(1..9));
        pod["metadata"]["name"] = json!(format!("waiting-{n}"));
        rig.kube.add_waiting_pod(&pod, jiff::Timestamp::now()).await;
        if n >= 40 {
            let placed = format!("pods/waiting-{}?gracePeriodSeconds=0", n - 40);
            rig.kube.delete(&rig.kube.in_namespace("v1", &placed)).await;
        }
    }
    let groups = rig.aws.world().groups.len();
    show(
        &format!("Writes in a minute of two new pods a second, of 32 shapes, at {groups} groups"),
        writes.drain().len(),
    );
}
