//! From pods that wait to the ranking. The rules of scoring are unit tests.

use crate::support::{
    ago,
    aws::World,
    ensure, eventually,
    fleet::{self, Market, pod},
    helper::{isolated, run},
    kube::OUTPUT,
    ranking::Ranking,
    repo,
    rig::Rig,
};
use serde::Deserialize;
use serde_json::{Value, json};

const SECRETS: [&str; 4] = ["secret-name", "secret-value", "secret-note", "secret-owner"];

/// Compute, general and memory types of one size, at the same share of their on-demand prices.
fn shapes() -> World {
    let mut world = World::empty();
    for (name, gib, on_demand) in [("c5", 16.0, 0.34), ("m5", 32.0, 0.384), ("r5", 64.0, 0.504)] {
        let instance_type = format!("{name}.2xlarge");
        world.describe_type(&instance_type, 8, gib);
        world.set_on_demand_price(&instance_type, "Linux", on_demand);
        world.set_band(&instance_type, "Linux", 0, 60);
        world.set_spot_price(&instance_type, fleet::ZONES[0], "Linux/UNIX", on_demand * 0.4);
        world.add(name, Market::Spot, &[&instance_type], "a");
    }
    world
}

fn leads(group: &str) -> impl Fn(&Ranking) -> bool {
    move |ranking| ["c5", "m5", "r5"].iter().all(|other| *other == group || ranking.above(group, other))
}

#[tokio::test]
async fn the_ranking_follows_the_waiting_pods_and_their_memory_survives_a_restart() {
    let rig = Rig::new(shapes()).await;
    let (mut helper, first) = rig.publishing(&[]).await;
    assert!(leads("m5")(&first), "{first:?}");
    assert!(helper.get("/").await.1.contains("Ranked for an assumed ordinary mix of pods"));

    rig.kube.add_waiting_pods(&pod("1", "1Gi"), 14).await;
    rig.until("compute to lead", leads("c5")).await;
    assert!(rig.run(&["plan"]).await.ok().contains("Ranked for 14 waiting pods (14.0 vCPU, 14.0 GiB)."));
    helper.logs("pods ranked_for=").await;

    rig.kube.delete_pods().await;
    rig.kube.add_waiting_pods(&pod("1", "8Gi"), 56).await;
    rig.until("memory to lead", leads("r5")).await;
    rig.kube.delete_pods().await;
    eventually("the pods to be remembered", async || {
        let demand = &helper.api().await["demand"];
        ensure(demand["basis"] == "remembered", demand)
    })
    .await;
    let remembered = rig.after_a_hint_edit().await;
    assert!(leads("r5")(&remembered), "{remembered:?}");
    helper.stop().await;
    let (_helper, _) = rig.publishing(&[]).await;
    assert_eq!(rig.after_a_hint_edit().await.text, remembered.text);
    assert_eq!(rig.run(&["plan", "-o", "yaml"]).await.ok(), rig.ranking().await.unwrap().text);
}

#[tokio::test]
async fn pods_that_the_autoscaler_would_add_no_node_for_do_not_sway_it() {
    let rig = Rig::new(shapes()).await;
    let (helper, before) = rig.publishing(&[]).await;
    let class = json!({"metadata": {"generateName": "expendable-"}, "value": -11});
    let class = rig.kube.create("/apis/scheduling.k8s.io/v1/priorityclasses", &class).await;
    let with = |field: &str, value: Value| {
        let mut pod = pod("1", "8Gi");
        pod["spec"][field] = value;
        pod
    };
    let in_no_zone = json!([{"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["us-east-1z"]}]}]);
    for unserved in [
        pod("1", "500Gi"),
        with("priorityClassName", class["metadata"]["name"].clone()),
        with("nodeSelector", json!({"pool": "nowhere"})),
        with(
            "affinity",
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": in_no_zone}}}),
        ),
        with(
            "containers",
            json!([{"name": "a", "image": "i", "resources": {"limits": {"nvidia.com/gpu": 1, "memory": "50Gi"}}}]),
        ),
    ] {
        rig.kube.add_waiting_pods(&unserved, 3).await;
    }
    rig.kube.add_waiting_pod(&pod("1", "8Gi"), ago(3600)).await;
    rig.kube.create(&rig.kube.in_namespace("v1", "pods"), &pod("1", "8Gi")).await;
    assert_eq!(rig.run(&["plan", "-o", "json"]).await.json()["demand"]["basis"], "assumed");
    assert_eq!(rig.after_a_hint_edit().await.text, before.text);

    // One watch delivers in order, so once this pod counts, all the others have been seen.
    rig.kube.add_waiting_pods(&pod("1", "1Gi"), 1).await;
    eventually("the one pod that counts", async || {
        let demand = &helper.api().await["demand"];
        ensure(
            demand["basis"] == "waiting"
                && demand["pods"] == 1
                && demand["requests"]["memory_bytes"] == 1_073_741_824.0,
            demand,
        )
    })
    .await;
}

#[tokio::test]
async fn nothing_that_names_a_pod_leaves_it_and_a_snapshot_replays_its_demand() {
    let rig = Rig::new(shapes()).await;
    let (helper, _) = rig.publishing(&["-v=4"]).await;
    let telling = |kind: &str, cpu| {
        let mut pod = pod(cpu, "1Gi");
        let owner = json!([{"apiVersion": "apps/v1", "kind": kind, "name": SECRETS[3], "uid": SECRETS[3], "controller": true}]);
        pod["metadata"] = json!({"generateName": SECRETS[0], "annotations": {"a": SECRETS[2]}, "labels": {"a": SECRETS[2]}, "ownerReferences": owner});
        pod["spec"]["containers"][0]["env"] = json!([{"name": "A", "value": SECRETS[1]}]);
        pod
    };
    rig.kube.add_waiting_pods(&telling("DaemonSet", "910m"), 2).await;
    rig.kube.add_waiting_pods(&telling("ReplicaSet", "1"), 7).await;
    eventually("all the pods", async || ensure(helper.api().await["demand"]["pods"] == 7, ())).await;
    rig.after_a_hint_edit().await;
    let (snapshot, account) =
        (rig.run(&["snapshot"]).await.ok(), rig.run(&["plan", "--group=c5"]).await.ok());
    // 8 vCPU, less 0.09 for the kubelet and 0.91 for the one DaemonSet.
    assert!(account.contains("room for 7.00 vCPU"), "{account}");
    let replayed =
        run(isolated().args(["plan", "-o", "yaml", "--from", &rig.file("snapshot.json", &snapshot)])).await;
    assert_eq!(replayed.ok(), rig.ranking().await.unwrap().text);
    let stored = rig.kube.config_map(OUTPUT).await.to_string();
    for text in
        [snapshot, account, stored, helper.log(), helper.get("/").await.1, helper.get("/api/ranking").await.1]
    {
        assert!(!SECRETS.iter().any(|secret| text.contains(secret)), "{text}");
    }
}

#[tokio::test]
async fn with_the_first_releases_permissions_it_ranks_says_what_it_assumed_and_raises_no_alarm() {
    let mut rig = Rig::new(shapes()).await;
    let text = std::fs::read_to_string(repo("tests/data/rbac-v1.yaml")).unwrap();
    let roles =
        serde_yaml::Deserializer::from_str(&text).map(|document| Value::deserialize(document).unwrap());
    rig.act_with(roles.flat_map(|role| role["rules"].as_array().unwrap().clone()).collect()).await;
    rig.kube.add_waiting_pods(&pod("1", "1Gi"), 14).await;
    let (helper, ranking) = rig.publishing(&[]).await;
    assert!(leads("m5")(&ranking), "{ranking:?}");
    helper.logs("ranking without pods: Kubernetes denied list and watch pods").await;
    assert_eq!(helper.api().await["demand"]["basis"], "assumed");
    let metrics = helper.get("/metrics").await.1;
    assert!(
        !metrics
            .lines()
            .any(|line| line.starts_with("ca_priority_helper_source_stale") && !line.ends_with(" 0.0")),
        "{metrics}"
    );
    assert!(rig.run(&["doctor"]).await.ok().contains("warn  permissions on pods"));
    assert!(rig.run(&["plan"]).await.ok().contains("Ranked for an assumed ordinary mix of pods"));
}

#[tokio::test]
async fn only_pods_without_a_node_are_watched_and_none_when_that_is_off() {
    let mut rig = Rig::new(shapes()).await;
    for flag in ["--watch-pods=false", "--preset=classic"] {
        rig.publishing(&[flag]).await.0.stop().await;
        assert!(!rig.requests().iter().any(|(_, resource, ..)| resource == "pods"), "{flag}");
    }
    let (_helper, _) = rig.publishing(&[]).await;
    let plane = rig.plane();
    let last = eventually("a watch of pods", async || {
        let is_it = |entry: &Value| entry["objectRef"]["resource"] == "pods" && entry["verb"] == "watch";
        plane.audit_log().into_iter().rfind(is_it).ok_or_else(String::new)
    })
    .await;
    assert!(last["requestURI"].as_str().unwrap().contains("fieldSelector=spec.nodeName%3D&"), "{last}");
}

#[tokio::test]
async fn a_groups_nodes_tell_its_taints_labels_and_room() {
    let mut world = shapes();
    let mut nodes = world.launch("c5", 2);
    for (index, node) in nodes.iter_mut().enumerate() {
        let taint = |key: &str| json!({"key": key, "value": "ci", "effect": "NoSchedule"});
        node["spec"]["taints"] = json!([
            taint("dedicated"),
            taint(&format!("only-{index}")),
            taint("ToBeDeletedByClusterAutoscaler")
        ]);
        node["metadata"]["labels"]["team"] = json!("ci");
        node["status"] = json!({"allocatable": {"cpu": "7200m", "memory": "10496Mi", "pods": "113"}});
    }
    let rig = Rig::new(world).await;
    rig.kube.add_nodes(nodes).await;
    rig.kube.add_waiting_pods(&pod("1", "1Gi"), 2).await;
    let mut own = pod("1", "1Gi");
    (own["spec"]["nodeSelector"], own["spec"]["tolerations"]) =
        (json!({"team": "ci"}), json!([{"key": "dedicated", "operator": "Exists"}]));
    rig.kube.add_waiting_pods(&own, 3).await;
    let account = rig.run(&["plan", "--group=c5"]).await.ok();
    for says in [
        "room for 7.00 vCPU, 10.0 GiB and 110 pods",
        "taints    dedicated=ci\n",
        "2 waiting pods: the pods do not tolerate its taint dedicated=ci",
        "running 3 waiting pods",
    ] {
        assert!(account.contains(says), "{says} in {account}");
    }
    assert!(
        rig.run(&["plan", "--group=m5"]).await.ok().contains("3 waiting pods: the pods ask for another team")
    );
}

#[tokio::test]
async fn pods_that_each_need_their_own_node_get_small_ones() {
    let mut world = World::empty();
    for (size, vcpus) in [("large", 2), ("4xlarge", 16)] {
        let (instance_type, price) = (format!("m6i.{size}"), 0.048 * f64::from(vcpus));
        world.describe_type(&instance_type, vcpus, 4.0 * f64::from(vcpus));
        world.set_on_demand_price(&instance_type, "Linux", price);
        world.add(size, Market::OnDemand, &[&instance_type], "a");
    }
    let nodes = world.launch("4xlarge", 40);
    let rig = Rig::new(world).await;
    rig.kube.add_nodes(nodes).await;
    let replicas = json!({"labelSelector": {"matchLabels": {"app": "secret-name"}}, "topologyKey": "kubernetes.io/hostname"});
    let mut pods = [(); 4].map(|()| pod("900m", "512Mi"));
    pods[1]["spec"]["affinity"] =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [replicas]}});
    pods[2]["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    pods[3]["spec"]["containers"][0]["resources"]["requests"]["ephemeral-storage"] = json!("10Gi");

    let mut firsts = Vec::new();
    for mut pod in pods {
        pod["metadata"]["labels"] = json!({"app": "secret-name"});
        rig.kube.add_waiting_pods(&pod, 14).await;
        firsts.push(rig.run(&["plan", "-o", "json"]).await.json()["next"][0]["groups"].take());
        assert!(!rig.run(&["snapshot"]).await.ok().contains("secret-name"));
        rig.kube.delete_pods().await;
    }
    assert_eq!(json!(firsts), json!([["4xlarge"], ["large"], ["large"], ["large"]]));
}

#[tokio::test]
async fn a_waiting_pod_is_tied_to_the_zone_of_its_volume() {
    let rig = Rig::new(shapes()).await;
    let in_zone =
        json!({"key": "topology.ebs.csi.aws.com/zone", "operator": "In", "values": [fleet::ZONES[1]]});
    let spec = json!({
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"},
        "claimRef": {"namespace": rig.kube.namespace, "name": "secret-name"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]}},
    });
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": rig.kube.namespace}, "spec": spec});
    rig.kube.create("/api/v1/persistentvolumes", &volume).await;
    let mut pod = pod("1", "1Gi");
    pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "secret-name"}}]);
    rig.kube.add_waiting_pods(&pod, 1).await;

    let demand = rig.run(&["snapshot"]).await.json()["inputs"]["demand"].take();
    let selector =
        json!([{"key": "topology.kubernetes.io/zone", "operator": "In", "values": [fleet::ZONES[1]]}]);
    assert_eq!(demand["waiting"][0]["shape"]["selector"], selector);
    assert!(!demand.to_string().contains("secret-name"));
}

#[tokio::test]
async fn a_booting_nodes_taint_does_not_turn_its_group_from_the_waiting_pods() {
    let mut world = shapes();
    let mut nodes = world.launch("c5", 1);
    nodes[0]["spec"]["taints"] = json!([{"key": "readiness.k8s.io/network", "effect": "NoSchedule"}]);
    let rig = Rig::new(world).await;
    rig.kube.add_nodes(nodes).await;
    rig.kube.add_waiting_pods(&pod("1", "1Gi"), 56).await;
    let next = rig.run(&["plan", "-o", "json"]).await.json()["next"].take();
    assert_eq!(next, json!([{"pods": "amd64 pods", "groups": ["c5"]}]));
}

#[tokio::test]
async fn pods_that_leave_the_order_as_it_is_cause_no_write() {
    let rig = Rig::new(shapes()).await;
    rig.kube.add_waiting_pods(&pod("1", "8Gi"), 56).await;
    let (helper, first) = rig.publishing(&[]).await;
    let published = helper.api().await["sha256"].take();
    rig.kube.add_waiting_pods(&pod("1", "7Gi"), 9).await;
    eventually("a new document that counts as in sync", async || {
        let ranking = helper.api().await;
        ensure(
            ranking["demand"]["pods"] == 65
                && ranking["sha256"] != published
                && helper.metric("in_sync").await == Some(1.0),
            ranking,
        )
    })
    .await;
    assert_eq!(rig.ranking().await.unwrap().text, first.text);
    rig.until("the new numbers", |ranking| ranking.text != first.text).await;
}
