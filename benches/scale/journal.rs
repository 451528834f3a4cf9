//! The controller with the journal of a busy week: 5,000 nodes, of which a fifth are replaced each hour.
//!
//! The controller first records a real shortage and real launches. Those entries are then repeated
//! over a week, under new names and times, as the journal that the measured process takes over.

use crate::{
    fleet,
    measure::{Writes, cpu_seconds, peak_mib, show},
    support::{ago, fleet::DRY, helper::Helper, kube::JOURNAL, rig::Rig},
};
use aws_smithy_types::base64;
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tokio::time::sleep;

const KEY: &str = "journal.json.gz";
const WEEK: i64 = 7 * 24 * 3600;
const LAUNCHES_IN_A_WEEK: u64 = 1000 * 24 * 7;
/// As many as the journal keeps of each sort.
const KEPT: [usize; 2] = [2000, 1500];

async fn stored(rig: &Rig) -> (Value, usize) {
    let bytes =
        base64::decode(rig.kube.config_map(JOURNAL).await["binaryData"][KEY].as_str().unwrap()).unwrap();
    (
        serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(&bytes[..]))).unwrap(),
        bytes.len(),
    )
}

/// A shortage, and 500 nodes in 20 s under changing pods.
async fn busy_spell(rig: &Rig, helper: &Helper, round: usize) {
    (0..12).for_each(|n| _ = rig.aws.world().fail_launch(&fleet::name(round * 20 + n), ago(0), DRY));
    helper.reaches("holds{cause=\"breaker\"}", 1.0).await;
    let (nodes, mut pace) =
        (fleet::nodes(&mut rig.aws.world(), 500), tokio::time::interval(Duration::from_millis(40)));
    for (n, node) in nodes.into_iter().enumerate() {
        pace.tick().await;
        rig.kube.add_nodes([node]).await;
        if n % 25 == 0 {
            rig.kube.add_waiting_pods(&crate::support::fleet::pod(&format!("{}m", 300 + n), "2Gi"), 5).await;
        }
    }
    sleep(Duration::from_secs(15)).await;
}

fn a_week_of(mut journal: Value, nodes: &[Value]) -> Value {
    let mut random = fastrand::Rng::with_seed(1);
    let is_routine = |entry: &Value| {
        entry["kind"] == "first-choice" || (entry["kind"] == "launch" && entry["hourly_extra"].is_null())
    };
    let (routine, others): (Vec<_>, Vec<_>) =
        journal["entries"].as_array().unwrap().iter().cloned().partition(is_routine);
    let mut entries = Vec::new();
    for (mut entry, reach) in routine
        .iter()
        .cycle()
        .take(KEPT[0])
        .map(|e| (e.clone(), 7200))
        .chain(others.iter().cycle().take(KEPT[1]).map(|e| (e.clone(), WEEK)))
    {
        entry["time"] = json!(ago(random.i64(600..reach)));
        if entry["kind"] == "launch" {
            (entry["node"], entry["instance"]) = (
                json!(format!("ip-10-{}-{}-{}.ec2.internal", random.u8(..), random.u8(..), random.u8(..))),
                json!(format!("i-0{:016x}", random.u64(..))),
            );
        }
        entries.push(entry);
    }
    let accounts: Vec<_> = journal["accounts"].as_object().unwrap().values().cloned().collect();
    for (node, mut account) in nodes.iter().zip(accounts.into_iter().cycle()) {
        (account["created"], account["launched"]) =
            (node["metadata"]["creationTimestamp"].clone(), json!(ago(random.i64(600..WEEK))));
        account["hourly_saving"] = json!(f64::from(random.u16(..)) / 1e6);
        journal["accounts"][node["metadata"]["name"].as_str().unwrap()] = account;
    }
    for day in 1..=7 {
        journal["days"][ago(day * 86_400).strftime("%F").to_string()] =
            json!({"launches": LAUNCHES_IN_A_WEEK / 7});
    }
    (journal["began"], journal["entries"]) = (json!(ago(WEEK)), json!(entries));
    journal
}

pub async fn run(rig: &Rig) {
    let flags = ["--failure-poll-interval=1s", "--asg-discoverer-refresh-interval=10s"];
    let nodes = fleet::nodes(&mut rig.aws.world(), 4000);
    rig.kube.add_nodes(nodes).await;
    let (mut helper, _) = rig.publishing(&flags).await;
    busy_spell(rig, &helper, 0).await;
    helper.stop().await;
    let nodes = rig.kube.get("/api/v1/nodes").await["items"].take();
    let mut zipper = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    serde_json::to_writer(
        std::io::BufWriter::new(&mut zipper),
        &a_week_of(stored(rig).await.0, nodes.as_array().unwrap()),
    )
    .unwrap();
    rig.kube
        .patch(
            &rig.kube.config_map_path(JOURNAL),
            &json!({"binaryData": {KEY: base64::encode(zipper.finish().unwrap())}}),
        )
        .await;

    let (mut helper, _) = rig.publishing(&flags[..1]).await;
    let cpu = cpu_seconds(helper.pid());
    busy_spell(rig, &helper, 1).await;
    show(
        "With a week's journal: CPU for 500 more nodes and a shortage",
        format!("{:.1} s", cpu_seconds(helper.pid()) - cpu),
    );
    crate::controller::hints(
        rig,
        &helper,
        &mut Writes::watch(&rig.kube).await,
        "500 groups, with a week's journal",
    )
    .await;
    helper.get("/metrics").await;
    helper.get("/").await;
    show("Peak memory", format!("{:.1} MiB", peak_mib(helper.pid()).unwrap()));
    helper.stop().await;
    let (journal, bytes) = stored(rig).await;
    let (entries, accounts) =
        (journal["entries"].as_array().unwrap().len(), journal["accounts"].as_object().unwrap().len());
    show(
        "The stored journal",
        format!("{} KiB, with {entries} entries and {accounts} running nodes", bytes >> 10),
    );
    let started = Instant::now();
    let lines = rig.run(&["history", "--since=168h"]).await.ok().lines().count();
    show("`history --since=168h`", format!("{:.2?}, {lines} lines", started.elapsed()));
}
