//! Leader election. How long a takeover takes is measured by the benchmark.

#[path = "../../src/cluster/lease.rs"]
mod lease;

use crate::support::{
    ago,
    aws::{ACTIVITIES, Fault, GROUPS, StandIn, World},
    control_plane::ADMIN_TOKEN,
    ensure, eventually,
    fleet::DRY,
    helper::Helper,
    kube::LEASE,
    rig::Rig,
};
use futures::future::join_all;
use lease::LeaseLock;
use serde_json::{Value, json};

const QUICK: [&str; 3] = [
    "--leader-elect-lease-duration=5s",
    "--leader-elect-renew-deadline=4s",
    "--leader-elect-retry-period=500ms",
];
/// With these, nothing but a release or a deletion can explain a takeover within a test's patience.
const SLOW: [&str; 3] = [
    "--leader-elect-lease-duration=1h",
    "--leader-elect-renew-deadline=30m",
    "--leader-elect-retry-period=10m",
];

async fn pod(rig: &Rig, name: &str, flags: &[&str]) -> Helper {
    let helper = Helper::start(rig.command(flags).env("POD_NAME", name)).await;
    helper.reaches("ready", 1.0).await;
    helper
}

async fn pair(rig: &Rig, flags: &[&str]) -> (Helper, Helper) {
    let leader = pod(rig, "one", flags).await;
    leader.reaches("writes_total", 1.0).await;
    let standby = pod(rig, "two", flags).await;
    standby.logs("standing by leader=\"one_").await;
    (leader, standby)
}

async fn held_by(rig: &Rig, pod: &str) -> Value {
    eventually(&format!("{pod} to hold the Lease"), async || {
        let spec = rig.kube.get(&rig.kube.lease_path()).await["spec"].clone();
        ensure(spec["holderIdentity"].as_str().is_some_and(|holder| holder.starts_with(pod)), &spec)
            .map(|()| spec)
    })
    .await
}

#[tokio::test]
async fn a_warm_standby_writes_nothing_until_sigterm_releases_the_lease() {
    let rig = Rig::new(World::small()).await;
    let (mut leader, standby) = pair(&rig, &SLOW).await;
    rig.after_a_hint_edit().await;
    standby.reaches("scorings_total", 2.0).await;
    assert_eq!(standby.get("/readyz").await, (200, "ready: standby, ranking 4 groups\n".to_owned()));
    assert_eq!([standby.metric("writes_total").await, standby.metric("leader").await], [Some(0.0); 2]);
    assert!(leader.stop().await.success());
    rig.after_a_hint_edit().await;
    assert_eq!(held_by(&rig, "two").await["leaseTransitions"], 1);
}

#[tokio::test]
async fn a_killed_leaders_lease_expires() {
    let rig = Rig::new(World::small()).await;
    let (leader, _standby) = pair(&rig, &QUICK).await;
    leader.signal("KILL");
    rig.after_a_hint_edit().await;
    held_by(&rig, "two").await;
}

#[tokio::test]
async fn a_leader_that_wakes_from_sigstop_neither_writes_nor_retakes_the_lease() {
    let rig = Rig::new(World::small()).await;
    // It would write a different ranking if it could.
    let leader = pod(&rig, "one", &[&QUICK[..], &["--base-priority=5000"]].concat()).await;
    leader.reaches("writes_total", 1.0).await;
    let _standby = pod(&rig, "two", &[]).await;
    leader.signal("STOP");
    let taken_over = rig.after_a_hint_edit().await;
    leader.signal("CONT");
    leader.logs("lost the Lease").await;
    leader.reaches("scorings_total", 2.0).await;
    assert_eq!(rig.after_a_hint_edit().await.text, taken_over.text);
    assert_eq!(
        [leader.metric("writes_total").await, leader.metric("write_errors_total").await],
        [Some(1.0), Some(0.0)]
    );
    assert_eq!(held_by(&rig, "two").await["leaseTransitions"], 1);
}

#[tokio::test]
async fn an_empty_or_deleted_lease_is_taken() {
    let rig = Rig::new(World::small()).await;
    rig.kube
        .create(
            &rig.kube.in_namespace("coordination.k8s.io/v1", "leases"),
            &json!({"metadata": {"name": LEASE}}),
        )
        .await;
    let _helper = pod(&rig, "one", &SLOW).await;
    held_by(&rig, "one").await;
    rig.after_a_hint_edit().await;
    rig.kube.delete(&rig.kube.lease_path()).await;
    held_by(&rig, "one").await;
    rig.after_a_hint_edit().await;
}

#[tokio::test]
async fn expiry_does_not_depend_on_the_holders_clock() {
    let rig = Rig::new(World::small()).await;
    let spec = |year: u32, seconds: u32| json!({"holderIdentity": "other", "leaseDurationSeconds": seconds, "renewTime": format!("{year}-01-01T00:00:00.000000Z")});
    let leases = rig.kube.in_namespace("coordination.k8s.io/v1", "leases");
    rig.kube.create(&leases, &json!({"metadata": {"name": LEASE}, "spec": spec(2001, 3600)})).await;
    let _helper = pod(&rig, "one", &QUICK).await;
    let reads =
        || rig.requests().iter().filter(|(verb, resource, ..)| verb == "get" && resource == "leases").count();
    eventually("it to look for longer than its own lease", async || ensure(reads() > 12, reads())).await;
    held_by(&rig, "other").await;
    rig.kube.patch(&rig.kube.lease_path(), &json!({"spec": spec(2099, 1)})).await;
    held_by(&rig, "one").await;
}

#[tokio::test]
async fn a_pod_that_cannot_list_groups_leaves_the_lease_to_others() {
    let rig = Rig::new(World::small()).await;
    rig.aws.fail(GROUPS, Fault::Deny);
    let helper = rig.controller(&QUICK).await;
    helper.reaches("source_errors_total{source=\"groups\"}", 2.0).await;
    assert!(rig.kube.get(&rig.kube.lease_path()).await.is_null());
    eventually("an Event that says why", async || {
        ensure(rig.kube.events("SourceStale").await.len() == 1, ())
    })
    .await;
}

#[tokio::test]
async fn each_of_200_races_for_a_free_lease_has_one_winner() {
    let rig = Rig::new(World::empty()).await;
    let kubeconfig = kube::config::Kubeconfig::read_from(rig.kubeconfig(ADMIN_TOKEN)).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
    config.proxy_url = None;
    let api = kube::Api::namespaced(kube::Client::try_from(config).unwrap(), &rig.kube.namespace);
    for race in 0..200 {
        // Even races start with no Lease, and odd ones with the Lease that the last winner released.
        let name = format!("race-{}", race / 2);
        let locks = [0, 1, 2, 3, 4].map(|n| LeaseLock {
            api: api.clone(),
            name: name.clone(),
            identity: format!("pod-{n}"),
            duration_seconds: 15,
        });
        let contend = async |lock: &LeaseLock| {
            let seen = lock.fetch().await.unwrap();
            seen.holder.is_none() && lock.take(&seen, lease::Sickness(0)).await.unwrap()
        };
        let won = join_all(locks.iter().map(contend)).await;
        assert_eq!(won.iter().filter(|won| **won).count(), 1, "race {race}");
        assert_eq!(
            join_all(locks.iter().map(async |lock| lock.release().await.unwrap())).await,
            won,
            "race {race}"
        );
    }
}

#[tokio::test]
async fn a_pod_that_is_not_ready_never_takes_the_lease() {
    let mut rig = Rig::new(World::small()).await;
    let own = rig.token.clone();
    rig.act_with(json!([{"apiGroups": ["", "coordination.k8s.io"], "resources": ["configmaps", "leases", "pods"], "verbs": ["*"]}])).await;
    let blind = Helper::start(rig.command(&SLOW).env("POD_NAME", "blind")).await;
    blind.reaches("source_errors_total{source=\"nodes\"}", 4.0).await;
    rig.token = own;
    pod(&rig, "ready", &SLOW).await.reaches("writes_total", 1.0).await;
}

#[tokio::test]
async fn a_leader_that_loses_aws_gives_way_to_a_standby_that_sees_the_failure() {
    let rig = Rig::new(World::small()).await;
    let flags = [&QUICK[..], &["--failure-poll-interval=200ms"]].concat();
    let own_aws = StandIn::start(std::net::Ipv4Addr::LOCALHOST, World::small()).await;
    let leader =
        Helper::start(rig.command(&flags).env("POD_NAME", "one").env("AWS_ENDPOINT_URL", &own_aws.url)).await;
    leader.reaches("writes_total", 1.0).await;
    let _standby = pod(&rig, "two", &flags).await;
    own_aws.fail(ACTIVITIES, Fault::Fail);
    rig.aws.world().fail_launch("spot-m5-a", ago(0), DRY);
    rig.until("the standby's hold", |ranking| ranking.above("od-m5-a", "spot-m5-a")).await;
    assert_eq!(leader.metric("leader").await, Some(0.0));
}
