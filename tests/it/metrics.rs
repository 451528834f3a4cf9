//! `/metrics`, Events, and the chart's alerts and dashboard.

use crate::support::{aws::World, ensure, eventually, fleet::Market, helper::run, repo, rig::Rig, tool};
use serde_json::json;
use std::collections::BTreeSet;
use tokio::process::Command;

fn names_in(text: &str) -> BTreeSet<&str> {
    regex::Regex::new(r"ca_priority_helper_(\w+)")
        .unwrap()
        .captures_iter(text)
        .map(|found| found.get(1).unwrap().as_str())
        .collect()
}

#[tokio::test]
async fn metrics_pass_promtool_match_the_docs_and_follow_the_groups() {
    let mut world = World::small();
    world.add("odd\"} 1\n\\", Market::Spot, &["m5.xlarge"], "c");
    let rig = Rig::new(world).await;
    let (helper, ranking) = rig.publishing(&["--asg-discoverer-refresh-interval=300ms"]).await;
    let text = helper.get("/metrics").await.1;
    run(Command::new(tool("promtool"))
        .args(["check", "metrics"])
        .stdin(std::fs::File::open(rig.file("metrics", &text)).unwrap()))
    .await
    .ok();
    assert_eq!(
        helper.metric(r#"group_priority{group="odd\"} 1\n\\"}"#).await,
        Some(ranking.of("odd\"} 1\n\\") as f64)
    );
    for (series, value) in [
        (r#"group_term_points{group="od-m5-a",term="market"}"#, -500.0),
        (r#"aws_calls_total{action="pricing:GetProducts",outcome="ok"}"#, 1.0),
        (r#"source_age_seconds{source="nodes"}"#, 0.0),
        ("leader", 1.0),
        ("writes_total", 1.0),
    ] {
        assert_eq!(helper.metric(series).await, Some(value), "{series}");
    }
    let read = |path: &str| std::fs::read_to_string(repo(path)).unwrap();
    assert_eq!(names_in(&read("docs/metrics.md")), names_in(&text));
    for file in ["alerts.yaml", "dashboard.json"] {
        assert!(
            names_in(&read(&format!("charts/ca-priority-helper/files/{file}"))).is_subset(&names_in(&text)),
            "{file}"
        );
    }

    rig.aws.world().groups.remove(0);
    eventually("its series to go", async || {
        ensure(!helper.get("/metrics").await.1.contains("spot-m5-a"), ())
    })
    .await;
}

#[tokio::test]
async fn the_alert_rules_are_valid_and_fire_when_they_should() {
    let promtool = async |args: [&str; 3]| {
        run(Command::new(tool("promtool")).current_dir(repo("")).args(args)).await.ok()
    };
    assert!(
        promtool(["check", "rules", "charts/ca-priority-helper/files/alerts.yaml"])
            .await
            .contains("10 rules")
    );
    assert!(promtool(["test", "rules", "tests/data/alerts-test.yaml"]).await.contains("SUCCESS"));
}

#[tokio::test]
async fn a_changed_top_tier_is_an_event_and_a_flood_of_them_is_limited() {
    let rig = Rig::new(World::small()).await;
    let (helper, _) = rig.publishing(&["--min-write-interval=0s"]).await;
    eventually("the first Event", async || {
        ensure(rig.kube.events("TopTierChanged").await == ["Normal the top tier is now spot-m5-a"], ())
    })
    .await;
    for (round, top) in ["od-m5-a", "spot-c5-a"].iter().cycle().take(8).enumerate() {
        // The logged problem shows that this round has been noticed.
        rig.hints(json!({"bonus": format!("5000: [{top}, '({round}']")})).await;
        helper.logs(&format!("'({round}'")).await;
    }
    let events = rig.kube.events("TopTierChanged").await;
    assert!((2..=4).contains(&events.len()), "{events:?}");
}
