//! What reaches the ConfigMap, and when.

use crate::support::{
    aws::{ADVISOR, GROUPS, SPOT, World},
    ensure, eventually,
    fleet::Market,
    kube::{HINTS, OUTPUT},
    rig::Rig,
};
use serde_json::json;

fn output_writes(rig: &Rig) -> usize {
    rig.writes().iter().filter(|(_, _, name, status)| name == OUTPUT && *status < 300).count()
}

#[tokio::test]
async fn the_first_write_is_the_only_one_while_nothing_changes() {
    let rig = Rig::new(World::small()).await;
    let fast = ["spot-advisor", "asg-discoverer", "pricer", "scorer"]
        .map(|name| format!("--{name}-refresh-interval=200ms"));
    let (helper, ranking) = rig.publishing(&fast.each_ref().map(String::as_str)).await;
    insta::assert_snapshot!(ranking.text);
    for action in [GROUPS, SPOT, ADVISOR] {
        rig.aws.more_calls(action, 4).await;
    }
    helper.reaches("scorings_total", 8.0).await;
    assert_eq!(output_writes(&rig), 1);
    assert!(rig.aws.calls_of(ADVISOR)[1].headers.contains_key("if-none-match"));
    assert_eq!(helper.metric("source_errors_total{source=\"advisor\"}").await, Some(0.0));
    let hints = eventually("the hints ConfigMap", async || {
        Some(rig.kube.config_map(HINTS).await).filter(|map| !map.is_null()).ok_or(String::new())
    })
    .await;
    assert!(hints["data"].is_null());
}

#[tokio::test]
async fn a_node_a_hint_a_price_a_band_and_a_new_group_each_move_the_ranking() {
    let rig = Rig::new(World::small()).await;
    let (helper, first) =
        rig.publishing(&["--pricer-refresh-interval=300ms", "--spot-advisor-refresh-interval=300ms"]).await;
    assert!(first.above("spot-m5-a", "spot-m5-b"));

    let (nodes, launched) = (rig.aws.world().launch("spot-m5-a", 6), std::time::Instant::now());
    rig.kube.add_nodes(nodes).await;
    rig.until("nodes to count", |ranking| ranking.above("spot-m5-b", "spot-m5-a")).await;
    assert!(helper.logs("cause=nodes").await.contains(" from place "));
    // New nodes bring on a listing of the groups, which would otherwise share a write with a later step.
    eventually("the groups to be listed again", async || {
        let since_launch = launched.elapsed().as_secs_f64();
        let age = helper.metric(r#"source_age_seconds{source="groups"}"#).await;
        ensure(age.is_some_and(|age| age < since_launch), age)
    })
    .await;

    rig.hints(json!({"bonus": "5000: ['^od-']"})).await;
    rig.until("the hint", |ranking| ranking.above("od-m5-a", "spot-m5-b")).await;
    assert!(helper.logs("top tier: od-m5-a cause=").await.contains("hints"));

    rig.aws.world().set_spot_price("c5.2xlarge", "us-east-1a", "Linux/UNIX", 0.07);
    rig.until("the price", |ranking| ranking.above("spot-c5-a", "spot-m5-b")).await;
    helper.logs("cause=spot-prices").await;

    rig.aws.world().set_band("c5.2xlarge", "Linux", 4, 70);
    rig.until("the band", |ranking| ranking.above("spot-m5-b", "spot-c5-a")).await;

    rig.aws.world().add("spot-r5-c", Market::Spot, &["r5.xlarge"], "c");
    let nodes = rig.aws.world().launch("spot-r5-c", 1);
    rig.kube.add_nodes(nodes).await;
    helper.logs("spot-r5-c is new").await;
}

#[tokio::test]
async fn a_newly_seen_type_is_priced_at_once() {
    let rig = Rig::new(World::small()).await;
    rig.hints(json!({"rules": "- {match: {arch: arm64}, bonus: 1}"})).await;
    let (helper, _) = rig.publishing(&["--asg-discoverer-refresh-interval=300ms"]).await;
    rig.aws.world().add("spot-m6g-c", Market::Spot, &["m6g.xlarge"], "c");
    rig.until("the cheapest group to lead", |ranking| ranking.above("spot-m6g-c", "spot-m5-a")).await;
    eventually("all its facts", async || ensure(helper.metric("assumptions").await == Some(0.0), ())).await;
    assert_eq!(rig.aws.count(SPOT), 2);
}

#[tokio::test]
async fn other_keys_survive_and_an_edit_or_deletion_is_repaired() {
    let rig = Rig::new(World::small()).await;
    let path = rig.kube.config_map_path(OUTPUT);
    rig.kube.set_data(OUTPUT, json!({"priorities": "1: [old]", "notes": "mine"})).await;
    rig.kube
        .patch(&path, &json!({"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}}))
        .await;
    let (helper, good) = rig.publishing(&[]).await;
    for edit in [json!("{{{"), json!(null)] {
        rig.kube.set_data(OUTPUT, json!({"priorities": edit})).await;
        rig.until("the repair", |ranking| ranking.text == good.text).await;
    }
    let map = rig.kube.config_map(OUTPUT).await;
    assert_eq!(
        [&map["data"]["notes"], &map["metadata"]["labels"]["team"], &map["metadata"]["annotations"]["note"]],
        ["mine", "a", "b"]
    );
    rig.kube.delete(&path).await;
    rig.until("it to be created again", |ranking| ranking.text == good.text).await;
    helper.logs("cause=drift").await;
    assert_eq!(helper.metric("reverts_total").await, Some(3.0));
}

#[tokio::test]
async fn a_tool_that_keeps_reverting_is_named_and_backed_off_from() {
    let rig = Rig::new(World::small()).await;
    let (helper, good) = rig.publishing(&["--min-write-interval=0s"]).await;
    for _ in 0..6 {
        rig.until("the repair", |ranking| ranking.text == good.text).await;
        rig.kube.set_data(OUTPUT, json!({"priorities": "1: [git]"})).await;
    }
    helper.logs("something keeps reverting").await;
    assert!(helper.get("/readyz").await.1.contains("GitOps"));
    rig.until("the delayed repair", |ranking| ranking.text == good.text).await;
}

#[tokio::test]
async fn quick_changes_of_our_own_are_not_taken_for_reverts() {
    let rig = Rig::new(World::small()).await;
    let (helper, _) = rig.publishing(&["--min-write-interval=0s"]).await;
    for bonus in 1..=40 {
        rig.hints(json!({"bonus": format!("{bonus}00: [spot-m5-a]")})).await;
    }
    rig.until("the last edit", |ranking| ranking.of("spot-m5-a") == 5100).await;
    assert_eq!(helper.metric("reverts_total").await, Some(0.0));
}

#[tokio::test]
async fn bad_hints_are_skipped_alone_and_broken_ones_keep_their_last_value_across_a_restart() {
    let rig = Rig::new(World::small()).await;
    rig.hints(json!({"bonus": "\u{feff}\"5000\": ^od-\r\n", "priorities": "9000:\n- 'a**'\n- c5"})).await;
    let (mut helper, good) = rig.publishing(&[]).await;
    assert!(good.of("spot-c5-a") == 9000 && good.above("od-m5-a", "spot-m5-a") && !good.text.contains("a**"));

    rig.hints(json!({"bonus": "5000: [^od-"})).await;
    helper.logs("its last good value stays in force").await;
    let events = eventually("two Events", async || {
        Some(rig.kube.events("InvalidHint").await).filter(|events| events.len() == 2).ok_or(String::new())
    })
    .await;
    assert!(
        events.iter().any(|event| event.starts_with("Warning hints: priorities, line 2: pattern 'a**'")),
        "{events:?}"
    );
    helper.stop().await;
    assert_eq!(helper.log().matches("'a**'").count(), 1);

    let (_helper, restarted) = rig.publishing(&[]).await;
    assert_eq!((restarted.text, output_writes(&rig)), (good.text, 1));
    assert!(!rig.writes().iter().any(|(_, _, name, _)| name == HINTS));
}

#[tokio::test]
async fn a_document_past_the_configmaps_limit_is_refused_and_the_last_good_one_stays() {
    let rig = Rig::new(World::small()).await;
    let (helper, good) = rig.publishing(&[]).await;
    // Each quote is doubled in the document.
    let patterns: Vec<_> = (0..600).map(|n| format!("{n}{}", "'".repeat(1000))).collect();
    rig.hints(json!({"priorities": json!({"50": patterns}).to_string()})).await;
    assert!(helper.logs("over a ConfigMap's limit of 1 MiB").await.contains("the last good ranking stays"));
    assert_eq!(rig.ranking().await.unwrap().text, good.text);
    assert_eq!(rig.after_a_hint_edit().await.text, good.text);
}

#[tokio::test]
async fn a_dry_run_scores_and_serves_but_writes_nothing() {
    let rig = Rig::new(World::small()).await;
    rig.hints(json!({"bonus": "1: ['(']"})).await;
    let mut helper = rig.controller(&["--dry-run"]).await;
    helper.reaches("scorings_total", 1.0).await;
    helper.logs("pattern '(' is skipped").await;
    rig.kube.delete(&rig.kube.config_map_path(HINTS)).await;
    helper.reaches("scorings_total", 2.0).await;
    assert_eq!(helper.get("/readyz").await, (200, "ready: dry-run, ranking 4 groups\n".to_owned()));
    assert!(helper.stop().await.success());
    assert_eq!(rig.writes(), []);
}

#[tokio::test]
async fn a_name_cannot_forge_a_log_line() {
    let mut world = World::small();
    world.add("evil\n2026 ERROR forged", Market::Spot, &["m6g.xlarge"], "a");
    world.tag("evil\n2026 ERROR forged", "ca-priority-helper/bonus", "1");
    let rig = Rig::new(world).await;
    for format in ["text", "json"] {
        rig.kube.delete(&rig.kube.config_map_path(OUTPUT)).await;
        let (helper, ranking) = rig.publishing(&["--log-format", format, "--leader-elect=false"]).await;
        assert!(ranking.above("evil\n2026 ERROR forged", "spot-m5-a"));
        let line = helper.logs("published the ranking").await;
        assert!(line.contains(r"evil\n2026 ERROR forged"), "{line}");
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&line).is_ok_and(|line| line["cause"] == "start"),
            format == "json"
        );
    }
}
