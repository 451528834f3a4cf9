//! What keeps a node's pods where they are, as `report` reads it from a real API server.

use crate::support::{ago, aws::World, fleet, kubelet, rig::Rig};
use serde_json::{Value, json};

/// The pods here are small, so by default no move would put them on a node of their own.
pub const NO_NODE_IS_THIN: &str = "--autoscaler-flags=--scale-down-utilization-threshold=0.01";

/// A node's name, what sets its pod apart, and the group that it moves to or why it stays.
pub fn cases() -> Vec<(&'static str, Value, &'static str)> {
    let spec = |spec| json!({"spec": spec});
    let annotated = |key: &str, value, mut pod: Value| {
        pod["metadata"]["annotations"] = json!({key: value});
        pod
    };
    let safe = |value, pod| annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", value, pod);
    let owned_by = |api, kind, name| {
        let owner = json!({"apiVersion": api, "kind": kind, "name": name, "uid": name, "controller": true});
        json!({"metadata": {"ownerReferences": [owner]}})
    };
    let scratch = || spec(json!({"volumes": [{"name": "scratch", "emptyDir": {}}]}));
    let claim =
        |name| spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}));
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "apart"}}}]);
    let prefers = |operator, value| {
        let market =
            json!({"key": "eks.amazonaws.com/capacityType", "operator": operator, "values": [value]});
        let terms = json!([{"weight": 1, "preference": {"matchExpressions": [market]}}]);
        spec(
            json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}}),
        )
    };
    let local_disk = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "local", "resources": {"requests": {"storage": "1Gi"}}});
    let none = || json!({});
    vec![
        ("plain", none(), "spot-m5-"),
        ("bare", json!({"metadata": {"ownerReferences": []}}), "has no controller"),
        ("unsafe", safe("false", none()), "safe-to-evict=false"),
        ("on-completion", safe("on-completion", none()), "safe-to-evict=on-completion"),
        ("do-not-disrupt", annotated("karpenter.sh/do-not-disrupt", "true", none()), "do-not-disrupt"),
        ("alone", none(), "is the only replica"),
        ("alone-but-safe", safe("true", none()), "spot-m5-"),
        ("job", owned_by("batch/v1", "Job", "job"), "belongs to a running Job"),
        ("job-but-safe", safe("true", owned_by("batch/v1", "Job", "safe")), "spot-m5-"),
        ("workflow", owned_by("argoproj.io/v1alpha1", "Workflow", "workflow"), "custom controller"),
        ("kruise", owned_by("apps.kruise.io/v1beta1", "StatefulSet", "kruise"), "custom controller"),
        ("likes-on-demand", prefers("In", "ON_DEMAND"), "prefers on-demand"),
        ("dislikes-spot", prefers("NotIn", "SPOT"), "prefers on-demand"),
        ("likes-spot", prefers("In", "SPOT"), "spot-m5-"),
        ("slow-to-stop", spec(json!({"terminationGracePeriodSeconds": 7200})), "grace period of 2h"),
        ("sibling-down", none(), "has 1 of 2 pods Ready"),
        ("scratch", scratch(), "has local storage"),
        ("vouched", safe("true", scratch()), "spot-m5-"),
        (
            "listed",
            annotated("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes", "scratch", scratch()),
            "spot-m5-",
        ),
        (
            "ephemeral",
            spec(
                json!({"volumes": [{"name": "disk", "ephemeral": {"volumeClaimTemplate": {"spec": local_disk}}}]}),
            ),
            "generic ephemeral volume",
        ),
        ("in-b", claim("us-east-1b"), "spot-m5-b"),
        ("in-c", claim("us-east-1c"), "ask for another topology.ebs.csi.aws.com/zone"),
        ("unbound", claim("other"), "zone is unknown"),
        (
            "apart",
            spec(
                json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}}),
            ),
            "spot-m5-",
        ),
        ("own-scheduler", spec(json!({"schedulerName": "batch"})), "another scheduler"),
        (
            "on-demand",
            spec(json!({"nodeSelector": {"eks.amazonaws.com/capacityType": "ON_DEMAND"}})),
            "ask for another eks.amazonaws.com/capacityType",
        ),
        ("budgeted", none(), "no disruption budget left"),
        ("heavy-daemons", none(), "DaemonSets alone"),
        ("kept", none(), "scale-down-disabled"),
        ("cordoned", none(), "it is cordoned"),
    ]
}

/// The nodes of the cases that can move.
pub fn movable() -> Vec<&'static str> {
    let cases = cases().into_iter().filter(|(.., verdict)| verdict.starts_with("spot-"));
    let mut names: Vec<_> = cases.map(|(name, ..)| name).collect();
    names.sort();
    names
}

/// Creates a pod that has been running on `node` for a while.
pub async fn run_on(rig: &Rig, node: &str, mut pod: Value, is_ready: bool) {
    pod["spec"]["nodeName"] = json!(node);
    let created = rig.kube.create(&rig.kube.in_namespace("v1", "pods"), &pod).await;
    rig.kube.merge_status(&kubelet::path_of(&created), &kubelet::running(is_ready, ago(600))).await;
}

pub fn pod_of(kind: &str, name: &str, cpu: &str) -> Value {
    let mut pod = fleet::pod(cpu, "1Gi");
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true});
    pod["metadata"] =
        json!({"generateName": format!("{name}-"), "labels": {"app": name}, "ownerReferences": [owner]});
    pod
}

/// One on-demand node for each case, and a spot node in each of two zones.
/// Unless the case is about that, each pod has a Ready sibling on a node of no group.
pub async fn plant(rig: &Rig) {
    let kube = &rig.kube;
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    kube.add_ready_node(&json!({"metadata": {"name": "elsewhere"}, "status": ready})).await;
    for (name, traits, _) in cases() {
        let mut node = rig.aws.world().launch_ready("od-m5-a");
        node["metadata"]["name"] = json!(name);
        node["metadata"]["labels"]["kubernetes.io/hostname"] = json!(name);
        node["metadata"]["annotations"] =
            json!({"cluster-autoscaler.kubernetes.io/scale-down-disabled": (name == "kept").to_string()});
        node["spec"]["unschedulable"] = json!(name == "cordoned");
        kube.add_ready_node(&node).await;
        let mut pod = pod_of("ReplicaSet", name, "1");
        for (part, fields) in traits.as_object().unwrap() {
            pod[part].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        }
        if !name.starts_with("alone") {
            run_on(rig, "elsewhere", pod.clone(), name != "sibling-down").await;
        }
        run_on(rig, name, pod, true).await;
    }
    run_on(rig, "heavy-daemons", pod_of("DaemonSet", "agent", "2"), true).await;
    for group in ["spot-m5-a", "spot-m5-b"] {
        let node = rig.aws.world().launch_ready(group);
        kube.add_ready_node(&node).await;
    }
    let budget = json!({"metadata": {"name": "one"}, "spec": {"minAvailable": 2, "selector": {"matchLabels": {"app": "budgeted"}}}});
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
    let report = rig.run(&["report", "-o", "json", NO_NODE_IS_THIN]).await.json();
    assert_verdicts(&report["drain"]);
    assert_eq!(report["advice"][0]["nodes"], movable().len());

    let why = async |node: &str| rig.run(&["why", node, "--return-after=0s", NO_NODE_IS_THIN]).await;
    let bare = why("bare").await.ok();
    assert!(bare.contains("has no controller to replace it") && !bare.contains("safe-to-evict"), "{bare}");
    assert!(why("elsewhere").await.ok().contains("It is in no ranked group"));
    why("plian").await.fails(1, "The nearest name is \"plain\"");
    let hints = rig.file("hints.yaml", "rules: [{match: {}, returnToSpot: true}]");
    let plain =
        rig.run(&["why", "plain", "--hints", &hints, "--return-after=0s", NO_NODE_IS_THIN]).await.ok();
    assert!(plain.contains("Return to spot, if it were on: it would move to "), "{plain}");
}

/// One on-demand node with a pod whose sibling runs elsewhere, and one spot node.
async fn one_movable_node(rig: &Rig) {
    let nodes = ["od-m5-a", "spot-m5-a"].map(|group| rig.aws.world().launch_ready(group));
    for node in &nodes {
        let name = rig.kube.add_ready_node(node).await;
        run_on(rig, &name, pod_of("ReplicaSet", "web", "1"), true).await;
    }
}

async fn first_verdict(rig: &Rig) -> Value {
    rig.run(&["report", "-o", "json", NO_NODE_IS_THIN]).await.json()["drain"][0].take()
}

#[tokio::test]
async fn a_node_in_an_open_reservation_is_not_worth_draining_though_no_rule_names_reservations() {
    let rig = Rig::new(World::small()).await;
    one_movable_node(&rig).await;
    assert_eq!(first_verdict(&rig).await["blocked_by"], Value::Null);

    rig.aws.world().reservations.push(json!({
        "CapacityReservationId": "cr-1", "InstanceType": "m5.xlarge", "AvailabilityZone": "us-east-1a", "State": "active",
        "InstancePlatform": "Linux/UNIX", "InstanceMatchCriteria": "open", "AvailableInstanceCount": 0,
    }));
    let why = "it may use a capacity reservation";
    assert_eq!(first_verdict(&rig).await["blocked_by"], why);
    let plan = rig.run(&["plan", "-o", "json", "--return-after=0s"]).await.json();
    assert_eq!(plan["return_to_spot"]["nodes"][0]["blocked_by"], why);
}
