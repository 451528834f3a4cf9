//! What keeps a node's pods where they are, as `report` reads it from a real API server.

use crate::support::{aws::World, fleet, rig::Rig};
use serde_json::{Value, json};

/// A node's name, its pod's spec and annotations, and the group that it moves to or why it stays.
pub fn cases() -> Vec<(&'static str, Value, Value, &'static str)> {
    let safe = |value| json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": value});
    let scratch = json!({"volumes": [{"name": "scratch", "emptyDir": {}}]});
    let claim = |name| json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]});
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "apart"}}}]);
    let none = || json!({});
    vec![
        ("plain", none(), none(), "spot-m5-"),
        ("bare", none(), none(), "has no controller"),
        ("unsafe", none(), safe("false"), "safe-to-evict=false"),
        ("scratch", scratch.clone(), none(), "has local storage"),
        ("vouched", scratch.clone(), safe("true"), "spot-m5-"),
        (
            "listed",
            scratch,
            json!({"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "scratch"}),
            "spot-m5-",
        ),
        ("in-b", claim("us-east-1b"), none(), "spot-m5-b"),
        ("in-c", claim("us-east-1c"), none(), "ask for another topology.ebs.csi.aws.com/zone"),
        ("unbound", claim("other"), none(), "zone is unknown"),
        (
            "apart",
            json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}}),
            none(),
            "required pod affinity",
        ),
        ("own-scheduler", json!({"schedulerName": "batch"}), none(), "another scheduler"),
        (
            "on-demand",
            json!({"nodeSelector": {"eks.amazonaws.com/capacityType": "ON_DEMAND"}}),
            none(),
            "ask for another eks.amazonaws.com/capacityType",
        ),
        ("budgeted", none(), none(), "no disruption budget left"),
        ("kept", none(), none(), "scale-down-disabled"),
        ("cordoned", none(), none(), "it is cordoned"),
    ]
}

/// One on-demand node for each case, and a spot node in each of two zones.
pub async fn plant(rig: &Rig) {
    let (kube, cases) = (&rig.kube, cases());
    let mut nodes = rig.aws.world().launch("od-m5-a", cases.len());
    for (node, (name, spec, annotations, _)) in nodes.iter_mut().zip(cases) {
        node["metadata"]["name"] = json!(name);
        node["metadata"]["annotations"] =
            json!({"cluster-autoscaler.kubernetes.io/scale-down-disabled": (name == "kept").to_string()});
        node["spec"]["unschedulable"] = json!(name == "cordoned");
        let mut pod = fleet::pod("1", "1Gi");
        pod["metadata"] = json!({"name": name, "annotations": annotations, "labels": {"app": name}});
        if name != "bare" {
            pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true}]);
        }
        pod["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        pod["spec"]["nodeName"] = json!(name);
        kube.create(&kube.in_namespace("v1", "pods"), &pod).await;
    }
    for group in ["spot-m5-a", "spot-m5-b"] {
        nodes.extend(rig.aws.world().launch(group, 1));
    }
    kube.add_nodes(nodes).await;
    let budget = json!({"metadata": {"name": "one"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "budgeted"}}}});
    kube.create(&kube.in_namespace("policy/v1", "poddisruptionbudgets"), &budget).await;
    for zone in ["us-east-1b", "us-east-1c"] {
        let terms = json!([{"matchExpressions": [{"key": "topology.ebs.csi.aws.com/zone", "operator": "In", "values": [zone]}]}]);
        let spec = json!({
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": zone},
            "claimRef": {"namespace": kube.namespace, "name": zone}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
        });
        kube.create(
            "/api/v1/persistentvolumes",
            &json!({"metadata": {"generateName": "volume-"}, "spec": spec}),
        )
        .await;
    }
}

#[track_caller]
pub fn assert_verdicts(rows: &Value) {
    for (name, .., expected) in cases() {
        let row = rows
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["node"] == name)
            .unwrap_or_else(|| panic!("no {name} in {rows:#}"));
        let field = if expected.starts_with("spot-") { "to" } else { "blocked_by" };
        assert!(
            row[field].as_str().is_some_and(|said| said.contains(expected)),
            "wanted {expected:?} in {row}"
        );
    }
}

#[tokio::test]
async fn the_report_lists_each_node_that_can_move_and_why_the_others_cannot() {
    let rig = Rig::new(World::small()).await;
    plant(&rig).await;
    let report = rig.run(&["report", "-o", "json"]).await.json();
    assert_verdicts(&report["drain"]);
    assert_eq!(report["advice"][0]["nodes"], 4);
    let text = rig.run(&["report"]).await.ok();
    assert!(text.contains("Nodes to drain") && text.contains("has no controller"), "{text}");
}
