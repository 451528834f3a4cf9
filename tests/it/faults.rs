//! In each fault the process stays up, the ranking stays right, and a hint edit still lands.

use crate::support::{
    aws::{ADVISOR, Fault, GROUPS, PRICING, SPOT, TEMPLATES, World},
    ensure, eventually,
    helper::Helper,
    kube::OUTPUT,
    rig::Rig,
};
use serde_json::json;

const FAST: [&str; 3] = [
    "--asg-discoverer-refresh-interval=300ms",
    "--pricer-refresh-interval=300ms",
    "--spot-advisor-refresh-interval=300ms",
];

fn body(text: impl AsRef<[u8]>) -> Fault {
    Fault::Body(text.as_ref().into())
}

async fn source_is_up(helper: &Helper, source: &str, up: bool) {
    let series = format!("source_up{{source=\"{source}\"}}");
    eventually(&series, async || ensure(helper.metric(&series).await == Some(up.into()), up)).await;
}

async fn survives(source: &str, action: &str, faults: &[(Fault, &str)]) {
    let rig = Rig::new(World { page_size: Some(2), ..World::small() }).await;
    let (helper, good) = rig.publishing(&FAST).await;
    for (fault, says) in faults {
        rig.aws.fail(action, fault.clone());
        source_is_up(&helper, source, false).await;
        helper.logs(says).await;
        assert_eq!(rig.after_a_hint_edit().await.text, good.text, "{says}");
        assert_eq!((helper.get("/healthz").await.0, helper.get("/readyz").await.0), (200, 200));
        rig.aws.mend();
        source_is_up(&helper, source, true).await;
    }
}

#[tokio::test]
async fn a_failing_group_listing_keeps_the_last_one() {
    let faults = [
        (Fault::Deny, "AWS denied autoscaling:DescribeAutoScalingGroups; allow it"),
        (Fault::ThrottleLaterPages, "AWS throttled autoscaling:DescribeAutoScalingGroups"),
        (Fault::Fail, "InternalFailure"),
        (Fault::RepeatToken, "its pages never end"),
        (Fault::Empty, "no Auto Scaling group in us-east-1 matches"),
        (body("<html>Sign in</html>"), "unreadable reply"),
    ];
    survives("groups", GROUPS, &faults).await;
}

#[tokio::test]
async fn a_listing_cut_short_by_an_empty_page_removes_no_group() {
    let rig = Rig::new(World { page_size: Some(2), ..World::small() }).await;
    let (helper, good) = rig.publishing(&[FAST[0], "--min-write-interval=0s"]).await;
    rig.aws.fail(GROUPS, Fault::CutShortOnce);
    rig.aws.more_calls(GROUPS, 8).await;
    assert_eq!(rig.after_a_hint_edit().await.text, good.text);
    assert!(!helper.log().contains("removed"));
}

#[tokio::test]
async fn failing_spot_prices_keep_the_last_ones() {
    let faults = [
        (Fault::Deny, "AWS denied ec2:DescribeSpotPriceHistory"),
        (Fault::ThrottleLaterPages, "AWS throttled"),
        (Fault::Empty, "returned nothing"),
    ];
    survives("spot-prices", SPOT, &faults).await;
}

#[tokio::test]
async fn a_bad_advisor_reply_keeps_the_last_one() {
    let whole = World::small().advisor.to_string();
    let faults = [
        (body(&whole[..whole.len() / 2]), "EOF while parsing"),
        (body(""), "at line 1 column 0"),
        (body(r#"{"spot_advisor": {}}"#), "no ratings for us-east-1"),
        (body("<!DOCTYPE html><title>Blocked</title>"), "perhaps a proxy's"),
        (body(vec![b' '; (32 << 20) + 1]), "over the limit of 32 MiB"),
        (Fault::Fail, "503"),
    ];
    survives("advisor", ADVISOR, &faults).await;
}

#[tokio::test]
async fn calls_that_hang_time_out_and_the_ranking_stays() {
    let rig = Rig::new(World::small()).await;
    let (helper, good) = rig.publishing(&FAST).await;
    for action in [GROUPS, SPOT, ADVISOR] {
        rig.aws.fail(action, Fault::Hang);
        rig.aws.more_calls(action, 1).await;
    }
    assert_eq!(rig.after_a_hint_edit().await.text, good.text);
    helper.logs("autoscaling:DescribeAutoScalingGroups timed out").await;
    rig.aws.mend();
    source_is_up(&helper, "groups", true).await;
}

#[tokio::test]
async fn a_start_without_a_source_publishes_spot_first_and_says_what_it_assumed() {
    let start = async |(action, fault, says): (&str, Fault, &str)| {
        let rig = Rig::new(World::small()).await;
        let complete = rig.run(&["plan", "-o", "yaml"]).await.ok();
        rig.aws.fail(action, fault);
        let (helper, ranking) = rig.publishing(&FAST).await;
        assert!(
            ["spot-m5-a", "spot-m5-b", "spot-c5-a"].iter().all(|spot| ranking.above(spot, "od-m5-a")),
            "{ranking:?}"
        );
        helper.logs(says).await;
        assert_eq!(rig.after_a_hint_edit().await.text, ranking.text);
        rig.aws.mend();
        source_is_up(&helper, "advisor", true).await;
        eventually("the missing data", async || ensure(helper.metric("assumptions").await == Some(0.0), ()))
            .await;
        assert_eq!(rig.after_a_hint_edit().await.text, complete);
    };
    let cases = [
        (ADVISOR, Fault::Fail, "no interruption rate for c5.2xlarge: assumed the worst"),
        (SPOT, Fault::Deny, "no spot price for c5.2xlarge: assumed a spot saving of 60%"),
        (PRICING, Fault::Hang, "no on-demand price for m5.xlarge"),
    ];
    futures::future::join_all(cases.map(start)).await;
}

#[tokio::test]
async fn a_restart_during_an_outage_does_not_publish_a_worse_informed_ranking() {
    let rig = Rig::new(World::small()).await;
    let (mut helper, good) = rig.publishing(&[]).await;
    helper.stop().await;
    for action in [SPOT, PRICING, "DescribeInstanceTypes"] {
        rig.aws.fail(action, Fault::Deny);
    }
    rig.aws.fail(ADVISOR, body(r#"{"spot_advisor": {"elsewhere": {}}}"#));
    let (helper, ranking) = rig.publishing(&[]).await;
    helper.logs("assumed the values behind the last published ranking").await;
    assert_eq!([ranking.text, rig.after_a_hint_edit().await.text], [good.text.clone(), good.text]);
    eventually("an Event for each stale source", async || {
        ensure(rig.kube.events("SourceStale").await.len() == 4, ())
    })
    .await;
}

#[tokio::test]
async fn a_price_file_stands_in_for_the_pricing_api() {
    let mut world = World::small();
    world.region = "us-gov-west-1".to_owned();
    let rig = Rig::new(world).await;
    let gaps = &rig.run(&["plan", "-o", "json"]).await.json()["gaps"];
    assert!(gaps["on-demand-prices"].as_str().unwrap().contains("give --on-demand-prices FILE"), "{gaps}");
    let file = rig.file("prices.csv", "\u{feff}instance type,price\r\n\"m5.xlarge\",\"0.242\"\r\n");
    let (helper, _) = rig.publishing(&["--on-demand-prices", &file]).await;
    assert_eq!(crate::discovery::group(&helper.api().await, "od-m5-a")["hourly_price"], 0.242);
    assert_eq!(rig.aws.count(PRICING), 0);
    rig.run(&["--on-demand-prices", &rig.file("bad.csv", "m5.xlarge,dear")])
        .await
        .fails(1, "bad.csv: line 1: \"dear\" is not a price");
}

#[tokio::test]
async fn without_a_whole_group_listing_it_waits_and_leaves_the_configmap_alone() {
    let rig = Rig::new(World { page_size: Some(2), ..World::small() }).await;
    rig.kube.set_data(OUTPUT, json!({"priorities": "1: [mine]"})).await;
    for (action, fault, says) in [
        (GROUPS, Fault::Empty, "no Auto Scaling group"),
        (GROUPS, Fault::ThrottleLaterPages, "throttled"),
        (TEMPLATES, Fault::Deny, "denied ec2:DescribeLaunchTemplateVersions"),
    ] {
        rig.aws.fail(action, fault);
        let helper = rig.controller(&["--leader-elect=false"]).await;
        helper.reaches("source_errors_total{source=\"groups\"}", 2.0).await;
        let (status, why) = helper.get("/readyz").await;
        assert!(status == 503 && why.contains(says), "{why}");
        assert_eq!((helper.get("/healthz").await.0, helper.get("/api/ranking").await.0), (200, 503));
        assert!(helper.get("/").await.1.contains("No ranking yet"));
        assert_eq!(rig.ranking().await.unwrap().text, "1: [mine]");
        rig.aws.mend();
    }
}

#[tokio::test]
async fn a_denied_kubernetes_permission_is_logged_and_retried() {
    let mut rig = Rig::new(World::small()).await;
    rig.act_with(
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch"]}]),
    )
    .await;
    let helper = rig.controller(&["--leader-elect=false"]).await;
    let rbac = "/apis/rbac.authorization.k8s.io/v1";
    let grant = async |name: &str, role: &str| {
        let subjects =
            json!([{"kind": "Group", "name": format!("system:serviceaccounts:{}", rig.kube.namespace)}]);
        let binding = json!({"metadata": {"generateName": name}, "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects});
        rig.kube.create(&format!("{rbac}/clusterrolebindings"), &binding).await;
    };
    helper.logs("Kubernetes denied list and watch nodes; grant that").await;
    grant("nodes", "system:node-proxier").await;
    helper
        .logs("Kubernetes denied get, create and patch configmaps named cluster-autoscaler-priority-expander")
        .await;
    grant("all", "cluster-admin").await;
    rig.until("the first write", |ranking| ranking.above("spot-m5-a", "od-m5-a")).await;
}

#[tokio::test]
async fn the_api_server_restarts_and_watches_expire() {
    let mut rig = Rig::alone(World::small()).await;
    let (helper, good) = rig.publishing(&["-v=4"]).await;
    rig.plane().stop_api_server();
    source_is_up(&helper, "nodes", false).await;
    assert_eq!((helper.get("/healthz").await.0, helper.get("/readyz").await.0), (200, 200));
    rig.plane().start_api_server().await;
    assert_eq!(rig.after_a_hint_edit().await.text, good.text);

    // Nodes join unseen, and a restart then drops the history that the watch would resume from.
    helper.signal("STOP");
    rig.plane().stop_api_server();
    rig.plane().start_api_server().await;
    let nodes = rig.aws.world().launch("spot-m5-a", 6);
    rig.kube.add_nodes(nodes).await;
    rig.plane().stop_api_server();
    rig.plane().start_api_server().await;
    helper.signal("CONT");
    helper.logs("the watch expired source=nodes").await;
    rig.until("the relisting", |ranking| ranking.above("spot-m5-b", "spot-m5-a")).await;
    rig.after_a_hint_edit().await;
}

#[tokio::test]
async fn a_write_that_conflicts_is_tried_again_and_loses_nobodys_change() {
    let rig = Rig::new(World::small()).await;
    let (_helper, good) = rig.publishing(&["--min-write-interval=0s"]).await;
    let mut count = 0;
    eventually("a conflict", async || {
        let rival = async {
            for _ in 0..20 {
                count += 1;
                rig.kube.set_data(OUTPUT, json!({"count": count.to_string()})).await;
            }
        };
        assert_eq!(tokio::join!(rival, rig.after_a_hint_edit()).1.text, good.text);
        ensure(rig.writes().iter().any(|(_, _, name, status)| name == OUTPUT && *status == 409), ())
    })
    .await;
    assert_eq!(rig.kube.config_map(OUTPUT).await["data"]["count"], count.to_string());
}
