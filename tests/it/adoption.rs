//! The move from a hand-written table, and the way back.

use crate::support::{eventually, ranking::Ranking};
use crate::{
    chart::{CHART, helm, start_as_pod},
    support::{
        aws::World,
        helper::{isolated, run},
        kube::OUTPUT,
        repo,
        rig::Rig,
    },
};
use serde_json::{Value, json};

const TABLE: &str = "# mine \r\n100:\r\n  - od-.*\r\n\r\n50: [\".*spot.*\"]   ";

fn manifest(rig: &Rig, table: &str) -> String {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": OUTPUT}, "data": {"priorities": table}});
    rig.file("table.json", object.to_string())
}

async fn data(rig: &Rig, key: &str) -> Value {
    rig.kube.config_map(OUTPUT).await["data"][key].clone()
}

#[tokio::test]
async fn the_users_table_is_kept_byte_for_byte_and_never_changed() {
    let rig = Rig::new(World::small()).await;
    rig.kube.set_data(OUTPUT, json!({"priorities": TABLE})).await;
    let (mut helper, ours) = rig.publishing(&[]).await;
    assert_eq!(data(&rig, "original-priorities").await, TABLE);

    rig.kube.set_data(OUTPUT, json!({"priorities": "1: [later]"})).await;
    rig.until("the repair", |ranking| ranking.text == ours.text).await;
    rig.kube.delete(&rig.kube.config_map_path(OUTPUT)).await;
    rig.after_a_hint_edit().await;
    helper.stop().await;
    let (_helper, _) = rig.publishing(&["--base-priority=2000"]).await;
    assert_eq!(data(&rig, "original-priorities").await, TABLE);

    let simulated = rig.run(&["simulate", "-o", "json", "--nodes=10", "--duration=0s"]).await.json();
    let original = simulated["strategies"].as_array().unwrap().last().unwrap();
    assert_eq!((&original["name"], &original["spot_share"]), (&json!("original table"), &json!(0.0)));
}

/// Whether the on-demand group is above a spot group, as `TABLE` has it and no score would.
fn has_the_tables_order(ranking: &Ranking) -> bool {
    ranking.above("od-m5-a", "spot-m5-a")
}

#[tokio::test]
async fn a_first_install_keeps_the_tables_order_until_the_user_gives_tiers() {
    for tiers in ["none", "1: ['.*']", TABLE] {
        let rig = Rig::new(World::small()).await;
        rig.kube.set_data(OUTPUT, json!({"priorities": TABLE})).await;
        let (mut helper, first) = rig.publishing(&[]).await;
        assert!(has_the_tables_order(&first), "{}", first.text);
        assert!(rig.run(&["plan"]).await.ok().contains("tiers: none"));

        rig.kube.delete(&rig.kube.config_map_path(OUTPUT)).await;
        rig.until("the repair", |ranking| ranking.text == first.text).await;
        helper.stop().await;
        let (mut helper, _) = rig.publishing(&[]).await;
        assert!(has_the_tables_order(&rig.after_a_hint_edit().await));

        rig.hints(json!({"tiers": tiers})).await;
        eventually("the choice to be stored", async || {
            let annotations = rig.kube.config_map(OUTPUT).await["metadata"]["annotations"].to_string();
            if annotations.contains(r#"keeps_table\":false"#) { Ok(()) } else { Err(annotations) }
        })
        .await;
        helper.stop().await;
        rig.hints(json!({"tiers": null})).await;
        let _helper = rig.controller(&[]).await;
        rig.until("the scores' order", |ranking| !has_the_tables_order(ranking)).await;
    }
}

#[tokio::test]
async fn neither_the_go_helpers_output_nor_an_earlier_installs_original_is_followed() {
    let earlier = json!({"priorities": "1: [old]", "original-priorities": TABLE});
    for data in [json!({"priorities": "437:\n- spot\n1098:\n- od-\n"}), earlier] {
        let rig = Rig::new(World::small()).await;
        rig.kube.set_data(OUTPUT, data).await;
        assert!(!has_the_tables_order(&rig.publishing(&[]).await.1));
    }
}

#[tokio::test]
async fn our_own_ranking_is_never_kept_as_the_users() {
    let rig = Rig::new(World::small()).await;
    let (mut helper, _) = rig.publishing(&["--preset=classic"]).await;
    helper.stop().await;
    let (_helper, ours) = rig.publishing(&[]).await;
    for edit in [ours.text.replace("1100", "7"), "{{{".to_owned()] {
        rig.kube.set_data(OUTPUT, json!({"priorities": edit})).await;
        rig.until("the repair", |ranking| ranking.text == ours.text).await;
    }
    assert_eq!(data(&rig, "original-priorities").await, Value::Null);
}

#[tokio::test]
async fn each_way_back_in_the_guide_restores_the_table() {
    for way in ["apply", "apply --server-side --force-conflicts", "patch"] {
        let rig = Rig::new(World::small()).await;
        let file = manifest(&rig, TABLE);
        let is_server_side = way.contains("server-side");
        rig.kubectl(&["apply", &format!("--server-side={is_server_side}"), "-f", &file]).await.ok();
        rig.publishing(&[]).await.0.stop().await;
        assert_ne!(data(&rig, "priorities").await, TABLE);

        if is_server_side {
            rig.kubectl(&["apply", "--server-side", "-f", &file]).await.fails(1, "conflict");
        }
        let copy = r#"[{"op":"copy","from":"/data/original-priorities","path":"/data/priorities"}]"#;
        let rest = if way == "patch" {
            vec!["configmap", OUTPUT, "--type=json", "-p", copy]
        } else {
            vec!["-f", &file]
        };
        rig.kubectl(&way.split(' ').chain(rest).collect::<Vec<_>>()).await.ok();
        assert_eq!(
            [data(&rig, "priorities").await, data(&rig, "original-priorities").await],
            [TABLE; 2],
            "{way}"
        );
    }
}

#[tokio::test]
async fn a_dry_run_with_the_charts_hints_is_found_by_commands_and_says_where_it_differs() {
    let mut rig = Rig::alone(World::small()).await;
    rig.kube.set_data(OUTPUT, json!({"priorities": TABLE})).await;
    let values = "clusterName: prod\nflags: {dry-run: true, tier-width: 1}\nhints:\n  tiers:\n    9: [c5]\n    1: ['.*']\n";
    helm(Some(&rig), &format!("install x {CHART} -f {}", rig.file("values.yaml", values))).await.ok();
    let helper = start_as_pod(&mut rig).await;
    helper.logs("dry run: amd64 pods would go to spot-c5-a, in place of od-m5-a").await;
    assert!(helper.get("/").await.1.contains("would go to spot-c5-a, in place of od-m5-a"));
    assert_eq!(helper.metric("dry_run").await, Some(1.0));

    let doctor = run(rig.bare().arg("doctor")).await.ok();
    assert!(doctor.contains("hints: 2 patterns") && doctor.contains("before the dry run ends"), "{doctor}");
    let plan = run(rig.bare().args(["plan", "-o", "json"])).await.json();
    assert_eq!(
        (&plan["groups"], &plan["settings"]["tier_width"]),
        (&helper.api().await["groups"], &json!(1))
    );

    rig.kube.set_data(OUTPUT, json!({"priorities": "1: [c5]"})).await;
    helper.logs("every first choice is the same").await;
    assert_eq!(rig.writes(), []);
}

const FLEET: &str = "tests/data/eks-fleet.json.gz";
const FLEETS_TABLE: &str = "tests/data/eks-fleet-priorities.yaml";

#[tokio::test]
async fn a_realistic_table_keeps_its_order_under_tiers_and_is_warned_of_under_priorities() {
    let rig = Rig::new(World::empty()).await;
    let table = std::fs::read_to_string(repo(FLEETS_TABLE)).unwrap();
    rig.kubectl(&[
        "create",
        "-f",
        &rig.file("table.yaml", table.replace("kube-system", &rig.kube.namespace)),
    ])
    .await
    .ok();
    let tiers = rig.file("tiers.yaml", table.replace("priorities:", "tiers:"));
    let plan = async |args: &[&str]| {
        run(rig.command(&[&["plan", "--from", FLEET], args].concat()).current_dir(repo(""))).await.ok()
    };

    assert_eq!(
        plan(&["--diff", "--hints", &tiers, "--rank-within-tiers=false"]).await,
        "No group would move.\n"
    );
    let within = plan(&["--diff", "--hints", &tiers]).await;
    assert!(
        within.contains("tie broken") && !within.contains(" up ") && !within.contains(" down "),
        "{within}"
    );
    insta::assert_snapshot!(
        "diff_of_a_table_under_priorities",
        plan(&["--diff", "--hints", FLEETS_TABLE]).await
    );
    insta::assert_snapshot!("plan_with_tiers", plan(&["--hints", &tiers]).await);
    assert!(
        run(isolated().arg("lint").arg(repo(FLEETS_TABLE))).await.ok().contains("put it under the key tiers")
    );
}

#[tokio::test]
async fn a_shortage_is_told_in_one_sentence_and_one_line_for_each_group() {
    let mut fleet: Value = serde_json::from_str(&crate::support::read_maybe_gzipped(&repo(FLEET))).unwrap();
    let (inputs, mut failures) = (&mut fleet["inputs"], Vec::new());
    let at = inputs["now"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
        - jiff::SignedDuration::from_secs(50);
    for group in inputs["groups"].as_array_mut().unwrap() {
        let name = group["name"].as_str().unwrap().to_owned();
        let dry_zones = if name.contains("spot-gp") { 3 } else { usize::from(name.contains("spot-arm-2xl")) };
        let failure = |zone| json!({"group": name, "first": at, "last": at, "zone": zone, "message": crate::support::fleet::DRY});
        failures.extend(group["zones"].as_array().unwrap().iter().take(dry_zones).map(failure));
        if name.contains("od-sp") {
            group["max_size"] = json!(6);
        }
    }
    inputs["activities"]["failures"] = json!(failures);
    let dir = tempfile::tempdir().unwrap();
    let (snapshot, tiers) = (dir.path().join("fleet.json"), dir.path().join("tiers.yaml"));
    std::fs::write(&snapshot, fleet.to_string()).unwrap();
    std::fs::write(
        &tiers,
        std::fs::read_to_string(repo(FLEETS_TABLE)).unwrap().replace("priorities:", "tiers:"),
    )
    .unwrap();
    let plan = async |args: &[&str]| {
        run(isolated().args(["plan", "--from"]).arg(&snapshot).arg("--hints").arg(&tiers).args(args)).await
    };

    insta::assert_snapshot!("plan_in_a_shortage", plan(&[]).await.ok());
    assert!(plan(&["--terms"]).await.ok().contains("UnfulfillableCapacity"));
    let full_name = &plan(&["--group", "od-sp", "-o", "json"]).await.json()["groups"][0]["name"];
    assert!(full_name.as_str().unwrap().starts_with("eks-od-sp-2025"));
    plan(&["--group", "fallback"]).await.fails(1, r#"did you mean "od-fallback-2xl", "od-fallback-mem"?"#);
    plan(&["--group", "od-fallbakc-2xl"]).await.fails(1, r#"did you mean "od-fallback-2xl"?"#);
}

#[tokio::test]
async fn a_values_file_gives_its_flags_and_names_groups_as_plan_shows_them() {
    let mut world = World::small();
    world.tag("od-m5-a", "eks:nodegroup-name", "od-committed-20250611452795162000000016");
    let rig = Rig::new(world).await;
    let values = "flags: {base-priority: 5000, dry-run: true}\nhints:\n  rules: [{match: {nodegroup: od-committed}, priority: 9999}, {match: {nodegroup: 'spot-c*'}, priority: 8888}]\n";
    let file = rig.file("values.yaml", values);
    let plan = async |more: &[&str]| {
        rig.run(&[&["plan", "-o", "json", "--hints", &file], more].concat()).await.json()
    };
    let ranking = plan(&[]).await;
    assert_eq!(
        (&ranking["settings"]["base_priority"], &ranking["groups"][0]["name"]),
        (&json!(5000), &json!("od-m5-a"))
    );
    assert_eq!(ranking["groups"][1]["priority"], 8888);
    assert_eq!(plan(&["--base-priority=7"]).await["settings"]["base_priority"], 7);

    let mistyped = rig.file("mistyped.yaml", values.replace("base-priority", "base-priorty"));
    rig.run(&["report", "--hints", &mistyped]).await.fails(1, r#""base-priorty", which is no flag"#);
}
