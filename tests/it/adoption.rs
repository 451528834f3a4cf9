//! The move from a hand-written table, and the way back.

use crate::support::{aws::World, kube::OUTPUT, rig::Rig};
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
