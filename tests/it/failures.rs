//! From a failed launch to the ranking, through both watchers. The rules themselves are unit tests.

use crate::support::{
    ago,
    aws::{ACTIVITIES, Fault, World},
    ensure, eventually,
    fleet::{DRY, Market},
    kube::STATUS,
    ranking::Ranking,
    rig::Rig,
};
use serde_json::json;

const FAST: [&str; 1] = ["--failure-poll-interval=200ms"];

fn fleet() -> World {
    let mut world = World::by_zone(&["m5.xlarge", "m6i.xlarge", "c5.2xlarge", "r5.xlarge"]);
    world.add("twin-a", Market::Spot, &["m5.xlarge"], "a");
    world.add("multi-a", Market::Spot, &["m5.xlarge", "m5a.xlarge"], "a");
    for zone in ["a", "b", "c"] {
        world.add(&format!("gpu-{zone}"), Market::Spot, &["g4dn.xlarge"], zone);
    }
    // Each is the dearest of its class, so a group of that class below it is demoted.
    world.add("floor", Market::OnDemand, &["r5.xlarge"], "d");
    world.add("gpu-floor", Market::OnDemand, &["g4dn.xlarge"], "d");
    world
}

fn demoted(rig: &Rig, ranking: &Ranking) -> Vec<String> {
    let mut names = rig.aws.world().names();
    names.retain(|name| ranking.above(if name.starts_with("gpu") { "gpu-floor" } else { "floor" }, name));
    names.sort();
    names
}

async fn until_demoted(rig: &Rig, expected: &[&str]) -> Ranking {
    rig.until(&format!("{expected:?} to be demoted"), |ranking| demoted(rig, ranking) == expected).await
}

fn yaml_status(seconds_ago: i64, group: &str, state: &str) -> serde_json::Value {
    let time = ago(seconds_ago).strftime("%F %T%.f +0000 UTC").to_string();
    json!({"status": format!("time: {time}\nautoscalerStatus: Running\nnodeGroups:\n- name: {group}\n  scaleUp: {{status: {state}}}\n")})
}

#[tokio::test]
async fn at_default_flags_each_cause_demotes_what_would_fail_too() {
    let ordinary_spot: Vec<_> = ["c5", "m5", "m6i", "r5"]
        .iter()
        .flat_map(|t| ["a", "b", "c"].map(|zone| format!("spot-{t}-{zone}")))
        .collect();
    let ordinary_spot: Vec<_> =
        ["multi-a"].into_iter().chain(ordinary_spot.iter().map(String::as_str)).chain(["twin-a"]).collect();
    let in_subnet_b = ["gpu-b", "od-m5-b", "spot-c5-b", "spot-m5-b", "spot-m6i-b", "spot-r5-b"];
    let shortage = "We currently do not have sufficient m5.xlarge capacity in the Availability Zone you requested (us-east-1c).";
    let cases: [(&[&str], &str, &[&str]); 6] = [
        (&["spot-m5-a"], DRY, &["spot-m5-a", "twin-a"]),
        (&["spot-m5-a"], "Max spot instance count exceeded. Launching EC2 instance failed.", &ordinary_spot),
        (
            &["spot-m5-b"],
            "There are not enough free addresses in subnet 'subnet-0b' to satisfy the requested number of instances.",
            &in_subnet_b,
        ),
        (&["od-m5-c"], shortage, &["od-m5-c"]),
        (&["spot-m5-a", "spot-c5-b", "spot-r5-c"], DRY, &ordinary_spot),
        (&["gpu-a", "gpu-b", "gpu-c"], DRY, &["gpu-a", "gpu-b", "gpu-c"]),
    ];
    let rig = Rig::new(fleet()).await;
    let (_helper, healthy) = rig.publishing(&[]).await;
    // Each case's failures come with the successes that end the case before.
    let mut recovering: &[&str] = &[];
    for (number, (groups, message, expected)) in cases.into_iter().enumerate() {
        let seconds_ago = 60 - 2 * number as i64;
        recovering.iter().for_each(|group| _ = rig.aws.world().succeed_launch(group, ago(seconds_ago + 1)));
        for group in groups {
            rig.aws.world().fail_launch(group, ago(seconds_ago), message);
        }
        until_demoted(&rig, expected).await;
        recovering = groups;
    }
    recovering.iter().for_each(|group| _ = rig.aws.world().succeed_launch(group, ago(0)));
    rig.until("full recovery", |ranking| ranking.text == healthy.text).await;
}

#[tokio::test]
async fn with_twelve_dry_spot_groups_the_fourth_try_is_on_demand() {
    let rig = Rig::new(World::by_zone(&["m5.xlarge", "m6i.xlarge", "c5.2xlarge", "r5.xlarge"])).await;
    let (helper, mut ranking) = rig.publishing(&FAST).await;
    let groups = rig.aws.world().names();
    for _ in 0..3 {
        let tried = ranking.best(&groups);
        assert!(tried.starts_with("spot-"));
        rig.aws.world().fail_launch(tried, ago(0), DRY);
        ranking = rig.until("the demotion", |ranking| ranking.above("od-m5-a", tried)).await;
    }
    assert!(ranking.best(&groups).starts_with("od-"), "{ranking:?}");
    assert_eq!(helper.metric("holds{cause=\"breaker\"}").await, Some(1.0));
    eventually("four Events", async || ensure(rig.kube.events("HoldStarted").await.len() == 4, ())).await;
}

#[tokio::test]
async fn a_restart_reaches_the_same_holds_and_a_launch_that_is_cancelled_late_is_seen() {
    let rig = Rig::new(fleet()).await;
    rig.aws.world().fail_launch("spot-c5-a", ago(24 * 3600), DRY);
    rig.aws.world().fail_launch("spot-r5-a", ago(60), DRY);
    let (mut old, held) = rig.publishing(&FAST).await;
    assert_eq!(demoted(&rig, &held), ["spot-r5-a"]);
    old.stop().await;
    let (new, same) = rig.publishing(&FAST).await;
    assert_eq!((same.text, new.metric("writes_total").await), (held.text.clone(), Some(0.0)));

    // A launch that began long ago and is cancelled only now.
    rig.aws.world().activity("spot-m5-b", ago(20 * 60), "PreInService", "Launching a new EC2 instance: i-1");
    drop(new);
    let (new, _) = rig.publishing(&["--failure-poll-interval=200ms", "--leader-elect=false"]).await;
    rig.aws.more_calls(ACTIVITIES, 2).await;
    let cancel = json!({"StatusCode": "Cancelled", "EndTime": ago(5), "StatusMessage": "Client.InvalidKMSKey.InvalidState"});
    rig.aws.world().activities[2].as_object_mut().unwrap().extend(cancel.as_object().unwrap().clone());
    until_demoted(&rig, &["spot-m5-b", "spot-r5-a"]).await;
    new.logs("holds group spot-m5-b").await;
    rig.aws.world().succeed_launch("spot-m5-b", ago(0));
    until_demoted(&rig, &["spot-r5-a"]).await;
    eventually("an Event", async || {
        ensure(rig.kube.events("HoldEnded").await == ["Normal the hold on group spot-m5-b has ended"], ())
    })
    .await;
}

#[tokio::test]
async fn a_backoff_in_either_status_format_outlasts_the_status_and_a_stale_one_is_ignored() {
    let rig = Rig::new(fleet()).await;
    rig.kube.set_data(STATUS, yaml_status(400, "spot-r5-a", "Backoff")).await;
    let (helper, ranking) = rig.publishing(&[]).await;
    assert_eq!(demoted(&rig, &ranking), [""; 0]);
    rig.kube.set_data(STATUS, yaml_status(1, "spot-m5-a", "Backoff")).await;
    until_demoted(&rig, &["spot-m5-a"]).await;
    let text = format!(
        "Cluster-autoscaler status at {} +0000 UTC:\n\nNodeGroups:\n  Name:        od-m5-b\n  ScaleUp:     Backoff (ready=0)\n",
        ago(0).strftime("%F %T")
    );
    rig.kube.set_data(STATUS, json!({"status": text})).await;
    let held = until_demoted(&rig, &["od-m5-b", "spot-m5-a"]).await;
    rig.kube.set_data(STATUS, json!({"status": "{{{ not a status"})).await;
    helper.logs("holds no status that can be read").await;
    rig.kube.delete(&rig.kube.config_map_path(STATUS)).await;
    helper.logs("the source works again").await;
    assert_eq!(rig.after_a_hint_edit().await.text, held.text);
}

#[tokio::test]
async fn odd_activities_harm_nothing_and_retries_count_once() {
    let mut world = fleet();
    for second in 0..2500 {
        world.fail_launch("spot-m5-a", ago(10 + second / 10), DRY);
    }
    world.activity("spot-c5-a", ago(5), "Failed", "Launching a new EC2 instance")["Details"] =
        json!("not JSON");
    world.fail_launch("spot-r5-b", ago(5), DRY)["Details"] = json!("{}");
    world.fail_launch("spot-r5-c", ago(5), DRY)["AutoScalingGroupName"] = json!("deleted");
    world.activity("spot-c5-b", ago(5), "Failed", "Terminating EC2 instance: i-1");
    world.activity("spot-c5-c", ago(5), "SomethingNew", "Launching a new EC2 instance");
    let rig = Rig::new(world).await;
    let (helper, ranking) = rig.publishing(&FAST).await;
    assert_eq!(demoted(&rig, &ranking), ["spot-c5-a", "spot-m5-a", "spot-r5-b", "twin-a"]);
    for hold in helper.api().await["holds"].as_array().unwrap() {
        assert!(hold["until"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap() < ago(-600), "{hold}");
    }
    rig.aws.more_calls(ACTIVITIES, 5).await;
    let later_pages =
        rig.aws.calls_of(ACTIVITIES).iter().filter(|call| call.params.contains_key("NextToken")).count();
    assert_eq!(later_pages, 25, "the repeats are paged through once");
}

#[tokio::test]
async fn interruptions_count_once_each_against_their_pool() {
    let rig = Rig::new(fleet()).await;
    let (helper, before) = rig.publishing(&FAST).await;
    rig.aws.world().activity("spot-m5-a", ago(9), "Successful", "Launching a new EC2 instance: i-2")["Cause"] =
        json!("an instance was launched in response to an EC2 instance rebalance recommendation.");
    rig.aws.world().interrupt("spot-m5-a", ago(5));
    rig.until("the malus", |ranking| ranking.of("twin-a") < before.of("twin-a")).await;
    rig.aws.more_calls(ACTIVITIES, 3).await;
    assert_eq!(
        helper.metric("group_term_points{group=\"twin-a\",term=\"interruptions\"}").await,
        Some(-100.0)
    );
}

#[tokio::test]
async fn polls_are_account_wide_and_fall_back_to_busy_groups_on_a_timeout() {
    let mut world = fleet();
    world.group("spot-c5-a")["DesiredCapacity"] = json!(2);
    let rig = Rig::new(world).await;
    let (helper, _) = rig.publishing(&FAST).await;
    rig.aws.more_calls(ACTIVITIES, 2).await;
    let last = rig.aws.calls_of(ACTIVITIES).pop().unwrap().params;
    let since: jiff::Timestamp = last["Filters.member.1.Values.member.1"].parse().unwrap();
    assert!(!last.contains_key("AutoScalingGroupName") && ago(600) < since && since < ago(60), "{last:?}");

    rig.aws.fail(ACTIVITIES, Fault::HangAccountWide);
    helper.logs("polling only the groups that are scaling").await;
    rig.kube.set_data(STATUS, yaml_status(0, "spot-r5-b", "InProgress")).await;
    rig.aws.world().fail_launch("spot-c5-a", ago(0), DRY);
    rig.aws.world().fail_launch("spot-r5-b", ago(0), DRY);
    until_demoted(&rig, &["spot-c5-a", "spot-r5-b"]).await;
    let asked: std::collections::BTreeSet<_> = rig
        .aws
        .calls_of(ACTIVITIES)
        .into_iter()
        .filter_map(|mut call| call.params.remove("AutoScalingGroupName"))
        .collect();
    assert_eq!(Vec::from_iter(asked), ["spot-c5-a", "spot-r5-b"]);
}

#[tokio::test]
async fn without_the_permission_or_when_throttled_the_rest_works() {
    let rig = Rig::new(fleet()).await;
    rig.aws.fail(ACTIVITIES, Fault::Deny);
    let (helper, _) = rig.publishing(&FAST).await;
    let line =
        helper.logs("ranking without activities: AWS denied autoscaling:DescribeScalingActivities").await;
    assert!(
        line.contains("assumed-role/helper/1") && line.trim_end().ends_with("policy allows it."),
        "{line}"
    );
    rig.aws.fail(ACTIVITIES, Fault::Throttle);
    helper.logs("AWS throttled").await;
    rig.kube.set_data(STATUS, yaml_status(0, "spot-m5-a", "Backoff")).await;
    until_demoted(&rig, &["spot-m5-a"]).await;
}

#[tokio::test]
async fn classic_reads_neither_activities_nor_the_status() {
    let rig = Rig::new(fleet()).await;
    rig.aws.world().fail_launch("spot-m5-a", ago(0), DRY);
    let (_helper, ranking) = rig.publishing(&["--preset=classic"]).await;
    assert!(ranking.above("spot-m5-a", "od-m5-a"));
    assert_eq!(
        (rig.aws.count(ACTIVITIES), rig.requests().iter().any(|(_, _, name, _)| name == STATUS)),
        (0, false)
    );
}

#[tokio::test]
async fn a_throttled_first_read_is_resumed_after_the_new_failures() {
    let mut world = fleet();
    world.fail_launch("spot-r5-a", ago(400), DRY);
    (0..1500).for_each(|n| {
        _ = world.activity("floor", ago(60 + n / 10), "Successful", "Terminating EC2 instance: i-1")
    });
    world.fail_launch("spot-c5-a", ago(5), DRY);
    let rig = Rig::new(world).await;
    rig.aws.fail(ACTIVITIES, Fault::ThrottleEveryThird);
    let (_helper, first) = rig.publishing(&FAST).await;
    assert!(demoted(&rig, &first).contains(&"spot-c5-a".to_owned()));
    until_demoted(&rig, &["spot-c5-a", "spot-r5-a"]).await;
}

#[tokio::test]
async fn a_throttled_call_ends_its_poll_however_long_the_backlog() {
    let rig = Rig::new(fleet()).await;
    rig.aws.fail(ACTIVITIES, Fault::ThrottleLaterPages);
    let (_helper, _) = rig.publishing(&FAST).await;
    // Each batch is over a page, and there are more of them than the backlog holds.
    for batch in 0..12 {
        {
            let (mut world, at) = (rig.aws.world(), ago(60 - batch));
            (0..101)
                .for_each(|_| _ = world.activity("floor", at, "Successful", "Terminating EC2 instance: i-1"));
        }
        rig.aws.more_calls(ACTIVITIES, 3).await;
    }
    let throttled: Vec<_> =
        rig.aws.calls_of(ACTIVITIES).iter().map(|call| call.params.contains_key("NextToken")).collect();
    assert!(throttled.iter().filter(|was| **was).count() >= 12, "{throttled:?}");
    assert!(!throttled.windows(2).any(|pair| pair == [true, true]), "{throttled:?}");
}

#[tokio::test]
async fn a_restart_that_cannot_read_activities_keeps_the_holds() {
    let rig = Rig::new(fleet()).await;
    rig.aws.world().fail_launch("spot-r5-a", ago(60), DRY);
    let (mut old, held) = rig.publishing(&FAST).await;
    old.stop().await;
    rig.aws.fail(ACTIVITIES, Fault::Deny);
    let (_new, same) = rig.publishing(&FAST).await;
    assert_eq!((demoted(&rig, &same), same.text), (vec!["spot-r5-a".to_owned()], held.text));
}
