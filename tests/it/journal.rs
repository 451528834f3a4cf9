//! The journal, `history` and `why`, with real restarts and takeovers.

use crate::support::aws::{Fault, GROUPS};
use crate::support::{
    ago,
    aws::World,
    browser::Browser,
    ensure, eventually,
    fleet::{self, DRY},
    helper::{Helper, run},
    kube::JOURNAL,
    rig::Rig,
};
use serde_json::{Value, json};

const QUICK: [&str; 4] = [
    "--failure-poll-interval=500ms",
    "--leader-elect-lease-duration=6s",
    "--leader-elect-renew-deadline=5s",
    "--leader-elect-retry-period=500ms",
];

async fn rig() -> Rig {
    Rig::new(World::by_zone(&["m5.xlarge", "c5.2xlarge"])).await
}

async fn shortage(rig: &Rig, helper: &Helper) {
    for group in ["spot-m5-a", "spot-m5-b", "spot-c5-c"] {
        rig.aws.world().fail_launch(group, ago(0), DRY);
    }
    eventually("the breaker", async || ensure(helper.get("/api/history").await.1.contains("breaker"), ()))
        .await;
}

async fn join(rig: &Rig, group: &str, name: &str) {
    let mut nodes = rig.aws.world().launch(group, 1);
    nodes[0]["metadata"]["name"] = json!(name);
    rig.kube.add_nodes(nodes).await;
}

/// Waits until the stored journal has that many failures, breakers and launches.
async fn stored(rig: &Rig, counts: [usize; 3]) -> Value {
    eventually("the stored journal", async || {
        let ran = rig.run(&["history", "--since=2h", "-o", "json"]).await;
        let history: Value = serde_json::from_str(&ran.out).map_err(|_| ran.err)?;
        let count = |field: &str, value: &str| {
            history["events"].as_array().unwrap().iter().filter(|event| event[field] == value).count()
        };
        ensure(
            [count("kind", "failure"), count("cause", "breaker"), count("kind", "launch")] == counts,
            &history,
        )
        .map(|()| history.clone())
    })
    .await
}

#[tokio::test]
async fn a_shortage_is_told_once_across_a_restart_and_a_takeover() {
    let rig = rig().await;
    join(&rig, "spot-m5-c", "older").await;
    let created = jiff::Timestamp::now();
    eventually("the node to be older than the journal", async || ensure(ago(2) > created, ())).await;
    let (mut first, _) = rig.publishing(&QUICK).await;
    rig.kube.add_waiting_pods(&fleet::pod("1", "4Gi"), 6).await;
    shortage(&rig, &first).await;
    join(&rig, "od-m5-a", "dear").await;
    first.reaches("fallback_nodes", 1.0).await;
    assert_eq!(first.metric(r#"hourly_cost_dollars{group="od-m5-a",market="on-demand"}"#).await, Some(0.192));
    assert!(first.metric("fallback_hourly_extra_dollars").await > Some(0.1));
    assert!(first.stop().await.success());
    assert_eq!(rig.run(&["why", "dear", "-o", "json"]).await.json()["group"], "od-m5-a");

    let (second, _) = rig.publishing(&QUICK).await;
    second.reaches("leader", 1.0).await;
    let (third, _) = rig.publishing(&QUICK).await;
    join(&rig, "od-m5-b", "dearer").await;
    third.reaches("fallback_nodes", 2.0).await;
    second.signal("KILL");
    third.reaches("leader", 1.0).await;
    join(&rig, "od-m5-c", "dearest").await;
    let history = stored(&rig, [3, 1, 3]).await;
    assert_eq!(
        (&history["incidents"][0]["fallback_nodes"], &history["incidents"][1]),
        (&json!(3), &Value::Null)
    );
    assert!(history["events"].as_array().unwrap().iter().all(
        |event| event["time"].is_string() && (event["group"].is_string() || event["kind"] == "takeover")
    ));

    // Both commands work without AWS.
    let told = async |args: &[&str]| run(rig.command(args).env_remove("AWS_REGION")).await;
    let (story, why) = (told(&["history"]).await.ok(), told(&["why", "dear"]).await.ok());
    println!("{story}\n{why}");
    assert_eq!(story.matches("began to lead").count(), 3);
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        words(&story).contains("spot-c5-c, spot-m5-a, spot-m5-b could not launch. 3 nodes bought on-demand")
            && story.contains("Estimate, for the ranking alone:")
    );
    assert!(
        words(&why).contains(DRY)
            && why.contains("6 waiting pods")
            && why.contains("more than the spot that it stands in for")
    );
    told(&["why", "older"]).await.fails(1, "has nothing on \"older\"");

    let mut browser = Browser::start().await;
    browser.open(&third.url).await;
    browser.until("/3 nodes bought on-demand[^]*od-m5-a launched 1 on-demand node/.test(document.querySelector('[data-key=Timeline]').innerText)").await;
    browser.eval("document.querySelector('[data-key=Timeline]').scrollIntoView()").await;
    browser.screenshot("timeline.png").await;
    rig.kube.delete("/api/v1/nodes").await;
    eventually("the fallback nodes to go", async || {
        ensure(third.metric("fallback_nodes").await == Some(0.0), ())
    })
    .await;
}

#[tokio::test]
async fn a_damaged_journal_is_reported_and_replaced_and_a_newer_one_is_left_alone() {
    let rig = rig().await;
    rig.kube.set_data(JOURNAL, json!({"version": "2"})).await;
    let (mut helper, _) = rig.publishing(&QUICK).await;
    helper.logs("kept in memory only").await;
    helper.stop().await;
    rig.run(&["history"]).await.fails(1, "use a newer");

    rig.kube
        .patch(
            &rig.kube.config_map_path(JOURNAL),
            &json!({"data": {"version": "1"}, "binaryData": {"journal.json.gz": "H4sIAAAA"}}),
        )
        .await;
    rig.run(&["history"]).await.fails(1, "it is damaged");
    assert!(rig.run(&["doctor"]).await.out.contains("warn  journal: it is damaged"));
    let (helper, _) = rig.publishing(&QUICK).await;
    helper.logs("it is damaged").await;
    assert!(stored(&rig, [0, 0, 0]).await["events"].to_string().contains("journal-damaged"));
    rig.after_a_hint_edit().await;
}

#[tokio::test]
async fn without_the_permission_it_lives_in_memory_and_nothing_is_stale() {
    let mut rig = rig().await;
    let others = [crate::support::kube::OUTPUT, crate::support::kube::HINTS, crate::support::kube::STATUS];
    rig.act_with(json!([
        {"apiGroups": ["", "coordination.k8s.io"], "resources": ["nodes", "pods", "leases", "events"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": others, "verbs": ["*"]},
    ]))
    .await;
    let (helper, _) = rig.publishing(&QUICK).await;
    shortage(&rig, &helper).await;
    join(&rig, "od-m5-a", "dear").await;
    helper.reaches("fallback_nodes", 1.0).await;
    assert!(helper.get("/").await.1.contains("A restart will lose this: Kubernetes denied"));
    assert!(
        helper.api().await["controller"]["sources"]
            .as_array()
            .unwrap()
            .iter()
            .all(|source| source["stale"] == false)
    );
    assert_eq!(
        (helper.log().matches("in memory only").count(), rig.kube.config_map(JOURNAL).await),
        (1, Value::Null)
    );
}

#[tokio::test]
async fn doctor_and_history_say_for_as_long_as_the_journal_cannot_be_stored() {
    let rig = rig().await;
    let (helper, _) = rig.publishing(&QUICK).await;
    stored(&rig, [0, 0, 0]).await;
    rig.kube.patch(&rig.kube.config_map_path(JOURNAL), &json!({"immutable": true})).await;
    shortage(&rig, &helper).await;
    let until_history_warns = async |warns: bool| {
        eventually("history's warning", async || {
            let ran = rig.run(&["history"]).await;
            ensure(
                ran.code == 0
                    && (ran.err.contains("cannot store its journal") && ran.err.contains("immutable"))
                        == warns,
                ran,
            )
        })
        .await;
    };
    until_history_warns(true).await;
    assert!(rig.run(&["doctor"]).await.out.contains("warn  journal: the controller cannot store"));

    rig.kube.delete(&rig.kube.config_map_path(JOURNAL)).await;
    stored(&rig, [3, 1, 0]).await;
    until_history_warns(false).await;
}

#[tokio::test]
async fn the_story_has_its_cause_its_harm_and_an_outage_and_is_shown_after_a_restart_in_that_outage() {
    let rig = rig().await;
    let flags = [&QUICK[..], &["--asg-discoverer-refresh-interval=1s"]].concat();
    let (mut first, _) = rig.publishing(&flags).await;
    (0..12).for_each(|_| rig.aws.world().interrupt("spot-m5-a", ago(170)));
    rig.kube.add_waiting_pod(&fleet::pod("1", "4Gi"), ago(160)).await;
    first.reaches("longest_pod_wait_seconds", 160.0).await;
    shortage(&rig, &first).await;
    rig.kube.delete_pods().await;
    first.reaches("pod_wait_seconds_total", 160.0).await;
    assert_eq!(first.metric("pod_waits_total").await, Some(1.0));

    let tells = async |pattern: &str| {
        eventually(pattern, async || {
            let story = Vec::from_iter(rig.run(&["history"]).await.out.split_whitespace()).join(" ");
            ensure(regex::Regex::new(pattern).unwrap().is_match(&story), story)
        })
        .await;
    };
    rig.aws.fail(GROUPS, Fault::Deny);
    tells(r"AWS interrupted 12 spot nodes\. .* could not launch\. 1 pod waited, for up to [12]\d\d s\..* Cannot read groups: ").await;
    first.stop().await;

    let (second, mut browser) = (rig.controller(&flags).await, Browser::start().await);
    browser.open(&second.url).await;
    browser.until("/No ranking yet[^]*AWS interrupted 12 spot nodes/.test(document.body.innerText)").await;
    rig.aws.mend();
    tells("Cannot read groups.*(began to lead.*Can read groups again|Can read groups again.*began to lead)")
        .await;
    let story = rig.run(&["history"]).await.ok();
    println!("{story}");
    assert_eq!(story.matches("Cannot read groups").count(), 1);
}
