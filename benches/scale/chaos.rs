//! A pair under seeded faults. `CHAOS_SEED` picks the faults.
//!
//! Throughout, the published document must be valid and rank every group. After each fault, a new
//! hint and a new failed launch must both reach it.

use crate::{
    measure::{show, spread},
    support::{
        ago,
        aws::{ACTIVITIES, Fault, GROUPS, World},
        control_plane::ControlPlane,
        fleet::DRY,
        helper::Helper,
        kube::OUTPUT,
        ranking::Ranking,
        rig::Rig,
    },
};
use serde_json::json;
use std::time::{Duration, Instant};
use strum::VariantArray;
use tokio::time::sleep;

const FLAGS: [&str; 5] = [
    "--leader-elect-lease-duration=3s",
    "--leader-elect-renew-deadline=2s",
    "--leader-elect-retry-period=400ms",
    "--failure-poll-interval=500ms",
    "--asg-discoverer-refresh-interval=1s",
];
const GROUP_NAMES: [&str; 4] = ["spot-m5-a", "spot-m5-b", "spot-c5-a", "od-m5-a"];
const ROUNDS: usize = 2;

#[derive(Clone, Copy, Debug, VariantArray)]
enum Trouble {
    Kill,
    Pause,
    AwsFails,
    AwsThrottles,
    AwsAnswersNothing,
    ApiServerRestarts,
    Overwritten,
    Deleted,
    BrokenHints,
}

/// Reads the document every 100 ms for a while. It may be absent or foreign only where the fault made it so.
async fn check_for(rig: &Rig, length: Duration, trouble: Trouble) -> usize {
    let (started, mut checks) = (Instant::now(), 0);
    while started.elapsed() < length {
        match (rig.kube.config_map(OUTPUT).await["data"]["priorities"].as_str(), trouble) {
            (None, Trouble::Deleted) | (Some("foreign"), Trouble::Overwritten) => {}
            (text, _) => {
                let ranking = Ranking::parse(text.unwrap()).unwrap();
                assert!(
                    GROUP_NAMES.iter().all(|name| ranking.of(name) >= 100),
                    "{trouble:?}: {}",
                    ranking.text
                );
            }
        }
        checks += 1;
        sleep(Duration::from_millis(100)).await;
    }
    checks
}

async fn leader_first(pair: &mut [Helper; 2]) {
    if pair[1].metric("leader").await == Some(1.0) {
        pair.reverse();
    }
}

pub async fn run() {
    let seed = std::env::var("CHAOS_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut troubles = Trouble::VARIANTS.repeat(ROUNDS);
    random.shuffle(&mut troubles);
    let mut rig = Rig::on(ControlPlane::start(false).await, "kube-system", World::small()).await;
    let mut pair = [rig.publishing(&FLAGS).await.0, rig.publishing(&FLAGS).await.0];
    let (mut recoveries, mut checks, mut dry) = (Vec::new(), 0, None);
    for &trouble in &troubles {
        leader_first(&mut pair).await;
        match trouble {
            Trouble::Kill => pair[0] = rig.controller(&FLAGS).await,
            Trouble::Pause => pair[0].signal("STOP"),
            Trouble::AwsFails => {
                [GROUPS, ACTIVITIES].iter().for_each(|action| rig.aws.fail(action, Fault::Fail))
            }
            Trouble::AwsThrottles => rig.aws.fail(ACTIVITIES, Fault::Throttle),
            Trouble::AwsAnswersNothing => rig.aws.fail(GROUPS, Fault::Empty),
            Trouble::ApiServerRestarts => {
                rig.plane().stop_api_server();
                rig.plane().start_api_server().await;
            }
            Trouble::Overwritten => rig.kube.set_data(OUTPUT, json!({"priorities": "foreign"})).await,
            Trouble::Deleted => rig.kube.delete(&rig.kube.config_map_path(OUTPUT)).await,
            Trouble::BrokenHints => rig.hints(json!({"priorities": "1: ['a**'"})).await,
        }
        checks += check_for(&rig, Duration::from_millis(random.u64(1000..5000)), trouble).await;
        pair[0].signal("CONT");
        rig.aws.mend();

        let mended = Instant::now();
        let next = GROUP_NAMES[usize::from(dry == Some(GROUP_NAMES[0]))];
        let recovered = dry.replace(next);
        recovered.iter().for_each(|name| _ = rig.aws.world().succeed_launch(name, ago(0)));
        rig.aws.world().fail_launch(next, ago(0), DRY);
        rig.after_a_hint_edit().await;
        rig.until(&format!("the right holds after {trouble:?}"), |ranking| {
            ranking.above("od-m5-a", next) && recovered.is_none_or(|name| ranking.above(name, "od-m5-a"))
        })
        .await;
        recoveries.push(mended.elapsed());
    }
    show(
        &format!(
            "{} faults with seed {seed}, and {checks} sound readings of the document: time to the right ranking",
            troubles.len()
        ),
        spread(recoveries),
    );
}
