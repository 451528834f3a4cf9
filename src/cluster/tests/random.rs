//! Small random nodes and pods. They draw on few values, so that their rules often meet.

use fastrand::Rng;
use serde_json::{Value, json};

pub const NODES: [&str; 4] = ["n0", "n1", "n2", "n3"];
pub const NAMESPACES: [&str; 2] = ["red", "blue"];
pub const CLAIMS: usize = 4;
const ZONE: &str = "topology.kubernetes.io/zone";
const HOSTNAME: &str = "kubernetes.io/hostname";
const ZONES: [&str; 3] = ["a", "b", "c"];
const APPS: [&str; 2] = ["web", "db"];
const DRIVER: &str = "ebs.csi.aws.com";

fn one_in(random: &mut Rng, count: u8) -> bool {
    random.u8(..count) == 0
}

fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

/// Namespaces, bound claims, and each node's limit of one attached volume. Each comes with its collection.
pub fn fixed_objects() -> Vec<(String, Value)> {
    let mut objects = Vec::new();
    for namespace in NAMESPACES {
        objects.push((
            "/api/v1/namespaces".to_owned(),
            json!({"metadata": {"name": namespace, "labels": {"team": namespace}}}),
        ));
        for number in 0..CLAIMS {
            let (claim, volume) = (format!("data-{number}"), format!("{namespace}-{number}"));
            let terms = json!([{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ZONES[..=number.min(2)]}]}]);
            let spec = json!({
                "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": {"driver": DRIVER, "volumeHandle": volume},
                "claimRef": {"namespace": namespace, "name": claim}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
            });
            objects.push((
                "/api/v1/persistentvolumes".to_owned(),
                json!({"metadata": {"name": volume}, "spec": spec}),
            ));
            let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": volume});
            let claims = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims");
            objects.push((claims, json!({"metadata": {"name": claim}, "spec": spec})));
        }
    }
    objects.extend(NODES.map(|name| {
        let drivers = json!([{"name": DRIVER, "nodeID": name, "allocatable": {"count": 1}}]);
        (
            "/apis/storage.k8s.io/v1/csinodes".to_owned(),
            json!({"metadata": {"name": name}, "spec": {"drivers": drivers}}),
        )
    }));
    objects
}

pub fn node(name: &str, random: &mut Rng) -> Value {
    let room = json!({
        "cpu": pick(random, &["2", "8"]), "memory": "16Gi", "pods": pick(random, &["4", "20", "20"]),
        "ephemeral-storage": "10Gi", "example.com/dongle": pick(random, &["0", "2"]),
    });
    let labels = json!({HOSTNAME: name, "pool": pick(random, &["x", "y"])});
    let mut node =
        json!({"metadata": {"name": name, "labels": labels}, "spec": {}, "status": {"allocatable": room}});
    if !one_in(random, 8) {
        node["metadata"]["labels"][ZONE] = json!(pick(random, &ZONES));
    }
    if one_in(random, 6) {
        node["spec"] = json!({"unschedulable": true, "taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]});
    } else if one_in(random, 5) {
        node["spec"]["taints"] =
            json!([{"key": "dedicated", "effect": pick(random, &["NoSchedule", "PreferNoSchedule"])}]);
    }
    node
}

fn selector(random: &mut Rng) -> Value {
    match random.u8(..10) {
        0 => Value::Null,
        1 => {
            json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [pick(random, &APPS)]}]})
        }
        _ => json!({"matchLabels": {"app": pick(random, &APPS)}}),
    }
}

fn required_terms(random: &mut Rng) -> Value {
    let mut term = |_| {
        let mut term = json!({"labelSelector": selector(random), "topologyKey": pick(random, &[HOSTNAME, HOSTNAME, ZONE])});
        match random.u8(..8) {
            0 => term["namespaces"] = json!([pick(random, &NAMESPACES)]),
            1 => term["namespaceSelector"] = json!({"matchLabels": {"team": pick(random, &NAMESPACES)}}),
            2 if term["labelSelector"]["matchLabels"].is_object() => term["namespaceSelector"] = json!({}),
            _ => {}
        }
        (term, one_in(random, 4))
    };
    let ((first, has_second), (second, _)) = (term(0), term(1));
    json!({"requiredDuringSchedulingIgnoredDuringExecution": if has_second { vec![first, second] } else { vec![first] }})
}

fn spread(key: &str, random: &mut Rng) -> Value {
    let selector = if one_in(random, 12) { json!({}) } else { selector(random) };
    let is_required = !one_in(random, 8);
    json!({
        "topologyKey": key, "maxSkew": pick(random, &[1, 1, 2]),
        "whenUnsatisfiable": if is_required { "DoNotSchedule" } else { "ScheduleAnyway" },
        "minDomains": (is_required && one_in(random, 4)).then_some(3),
        "matchLabelKeys": (!selector.is_null() && one_in(random, 4)).then_some(["version"]),
        "nodeAffinityPolicy": pick(random, &[None, Some("Ignore")]),
        "nodeTaintsPolicy": pick(random, &[None, Some("Honor")]),
        "labelSelector": selector,
    })
}

pub fn pod(random: &mut Rng) -> Value {
    let mut container = json!({"name": "app", "image": "i", "resources": {"requests": {"cpu": pick(random, &["0", "100m", "100m", "1500m"])}}});
    if one_in(random, 6) {
        container["resources"]["limits"] =
            json!({pick(random, &["ephemeral-storage", "example.com/dongle"]): "1"});
        container["resources"]["limits"]
            .get_mut("ephemeral-storage")
            .into_iter()
            .for_each(|size| *size = json!("6Gi"));
    }
    if one_in(random, 4) {
        let (protocol, address) =
            (pick(random, &["TCP", "TCP", "UDP"]), pick(random, &[None, Some("10.0.0.1"), Some("10.0.0.2")]));
        container["ports"] =
            json!([{"containerPort": 80, "hostPort": 80, "protocol": protocol, "hostIP": address}]);
    }
    let mut spec = json!({"containers": [container]});
    // Most pods can use one node or few, so that the scheduler's answer says something about each.
    match random.u8(..4) {
        0 | 1 => spec["nodeSelector"] = json!({HOSTNAME: pick(random, &NODES[..3])}),
        2 => spec["nodeSelector"] = json!({"pool": pick(random, &["x", "y"])}),
        _ => {}
    }
    if one_in(random, 2) {
        spec["tolerations"] = json!([{"key": "dedicated", "operator": "Exists"}]);
    }
    if one_in(random, 4) {
        spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{}", random.usize(..CLAIMS))}}]);
    }
    for (field, rarity) in [("podAffinity", 6), ("podAntiAffinity", 5)] {
        if one_in(random, rarity) {
            spec["affinity"][field] = required_terms(random);
        }
    }
    let keys = Vec::from_iter([HOSTNAME, ZONE].into_iter().filter(|_| one_in(random, 3)));
    spec["topologySpreadConstraints"] = keys.into_iter().map(|key| spread(key, random)).collect();
    let labels = json!({"app": pick(random, &APPS), "version": pick(random, &["1", "1", "2"])});
    json!({"metadata": {"generateName": "pod-", "namespace": pick(random, &["red", "red", "blue"]), "labels": labels}, "spec": spec})
}
