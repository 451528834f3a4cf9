//! Seeded running clusters: nodes of a fleet's groups, and workloads with constraints on them.

use serde_json::{Value, json};

const ZONE: &str = "topology.kubernetes.io/zone";
const CAPACITY_TYPE: &str = "eks.amazonaws.com/capacityType";
const A_WEEK_AGO: &str = "2022-07-05T00:00:00Z";
/// What one DaemonSet takes on each node, in millicores and MiB.
const DAEMON: [u64; 2] = [200, 300];
/// A pod is offered to this many of the newest nodes, so that older ones keep gaps, as they do in a cluster that has run for a while.
const OPEN_NODES: usize = 5;
const ON_DEMAND_SHARE: f64 = 0.1;

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    None,
    OneOnANode,
    SpreadOverZones,
    NotSafeToEvict,
}

struct Node {
    name: String,
    zone: String,
    free: [u64; 2],
    workloads: Vec<usize>,
    stored: Value,
}

struct Draw {
    inputs: Value,
    random: fastrand::Rng,
    nodes: Vec<Node>,
}

fn selector(name: &str) -> Value {
    json!([{"key": "app", "operator": "In", "values": [name]}])
}

fn alike_pods(kind: &str, id: usize, [millicpu, mib]: [u64; 2], rule: Rule, nodes: &[&str]) -> Value {
    let name = format!("app-{id}");
    let workload = json!({"namespace": "apps", "kind": kind, "name": name});
    let mut spec = json!({
        "controller": {"kind": "replicated", "id": id, "workload": workload},
        "shape": {"requests": {"millicpu": millicpu, "mib": mib, "pods": 1}},
        "is_daemon": kind == "DaemonSet",
    });
    match rule {
        Rule::None => {}
        Rule::NotSafeToEvict => spec["safe_to_evict"] = json!("false"),
        Rule::OneOnANode => {
            spec["shape"]["spacing"] = json!({"id": id, "over": "nodes", "most": 1});
            spec["rules"] = json!({"anti_affinity": [{"selector": selector(&name), "namespaces": ["apps"], "topology_key": "kubernetes.io/hostname"}]});
        }
        Rule::SpreadOverZones => {
            spec["shape"]["spacing"] = json!({"id": id, "over": "zones", "most": 1});
            spec["rules"] = json!({"spread": [{"selector": selector(&name), "topology_key": ZONE, "max_skew": 1, "min_domains": 1, "honours_node_affinity": true, "honours_taints": false}]});
        }
    }
    let replicas = Vec::from_iter(nodes.iter().map(|node| json!({"node": node, "created": A_WEEK_AGO})));
    json!({"namespace": "apps", "labels": {"app": name}, "spec": spec, "replicas": replicas})
}

impl Draw {
    /// Of a random group, in its emptiest zone.
    fn launch(&mut self) {
        let is_spot = self.random.f64() > ON_DEMAND_SHARE;
        let (catalog, name) = (self.inputs["catalog"].clone(), format!("i-{:05}", self.nodes.len()));
        let groups = self.inputs["groups"].as_array_mut().unwrap().iter_mut();
        let in_market =
            Vec::from_iter(groups.filter(|group| (group["purchase"]["on_demand_percent"] == 0) == is_spot));
        let group = self.random.choice(in_market).unwrap();
        let instance_type = self.random.choice(group["types"].as_array().unwrap()).unwrap().clone();
        let nodes_in = |zone: &&Value| {
            group["instances"].as_array().unwrap().iter().filter(|one| one["zone"] == **zone).count()
        };
        let zone = group["zones"]
            .as_array()
            .unwrap()
            .iter()
            .min_by_key(nodes_in)
            .unwrap()
            .as_str()
            .unwrap()
            .to_owned();
        group["instances"]
            .as_array_mut()
            .unwrap()
            .push(json!({"id": name, "instance_type": instance_type, "zone": zone}));
        group["desired"] = json!(group["desired"].as_u64().unwrap() + 1);
        let spec = &catalog["specs"][instance_type.as_str().unwrap()];
        let [millicpu, mib] = [
            spec["vcpus"].as_f64().unwrap() * 1000.0 - 90.0,
            spec["memory_gib"].as_f64().unwrap() * 988.0 - 1000.0,
        ]
        .map(|amount| amount as u64);
        let labels = json!([
            [CAPACITY_TYPE, if is_spot { "SPOT" } else { "ON_DEMAND" }],
            ["kubernetes.io/arch", "amd64"],
            ["kubernetes.io/os", "linux"],
            ["node.kubernetes.io/instance-type", instance_type],
            [ZONE, zone]
        ]);
        let stored = json!({
            "instance": name, "hostname": name, "instance_type": instance_type, "zone": zone, "created": A_WEEK_AGO,
            "market": if is_spot { "spot" } else { "on-demand" },
            "offer": {"labels": labels, "allocatable": {"millicpu": millicpu, "mib": mib, "pods": 58}},
        });
        self.nodes.push(Node {
            name,
            zone,
            free: [millicpu - DAEMON[0], mib - DAEMON[1]],
            workloads: Vec::new(),
            stored,
        });
    }

    fn place(&mut self, id: usize, wanted: [u64; 2], rule: Rule, zone: &str) -> String {
        loop {
            let suits = |node: &&mut Node| {
                (0..2).all(|resource| node.free[resource] >= wanted[resource])
                    && node.workloads.len() < 50
                    && (rule != Rule::OneOnANode || !node.workloads.contains(&id))
                    && (rule != Rule::SpreadOverZones || node.zone == zone)
            };
            let reach = if matches!(rule, Rule::OneOnANode | Rule::SpreadOverZones) {
                6 * OPEN_NODES
            } else {
                OPEN_NODES
            };
            let open = Vec::from_iter(self.nodes.iter_mut().rev().take(reach).filter(suits));
            if let Some(node) = self.random.choice(open) {
                node.free = [node.free[0] - wanted[0], node.free[1] - wanted[1]];
                node.workloads.push(id);
                return node.name.clone();
            }
            self.launch();
        }
    }
}

/// A snapshot with about that many nodes. `inputs` is a fleet without any.
///
/// A quarter of the Deployments have one replica. Of the others, a sixth each have anti-affinity and a zone spread,
/// and one in twenty may not be evicted. `millicpu` are the sizes of pods.
pub fn draw(mut inputs: Value, settings: &Value, nodes: usize, millicpu: &[u64], seed: u64) -> Value {
    for group in inputs["groups"].as_array_mut().unwrap() {
        let market = if group["purchase"]["on_demand_percent"] == 0 { "SPOT" } else { "ON_DEMAND" };
        group["tags"] =
            json!({format!("k8s.io/cluster-autoscaler/node-template/label/{CAPACITY_TYPE}"): market});
        group["instances"] = json!([]);
    }
    let zones: Vec<String> = serde_json::from_value(inputs["groups"][0]["zones"].clone()).unwrap();
    let mut draw = Draw { inputs, random: fastrand::Rng::with_seed(seed), nodes: Vec::new() };
    let (mut pods, mut workloads) = (Vec::new(), Vec::new());
    while draw.nodes.len() < nodes {
        let (id, random) = (pods.len(), &mut draw.random);
        let replicas = if random.u8(..4) == 0 { 1 } else { random.usize(2..=20) };
        let rule = match random.u8(..60) {
            _ if replicas == 1 => Rule::None,
            0..10 => Rule::OneOnANode,
            10..20 => Rule::SpreadOverZones,
            20..23 => Rule::NotSafeToEvict,
            _ => Rule::None,
        };
        let millicpu = *random.choice(millicpu).unwrap();
        let wanted = [millicpu, millicpu * random.choice([1, 2, 2, 3, 4, 4, 6]).unwrap()];
        let nodes = Vec::from_iter(
            zones.iter().cycle().take(replicas).map(|zone| draw.place(id, wanted, rule, zone)),
        );
        let alike =
            alike_pods("Deployment", id, wanted, rule, &Vec::from_iter(nodes.iter().map(String::as_str)));
        workloads.push(json!({"workload": alike["spec"]["controller"]["workload"], "replicas": {"desired": replicas, "max_surge": replicas.div_ceil(4)}}));
        pods.push(alike);
    }
    pods.push(alike_pods(
        "DaemonSet",
        pods.len(),
        DAEMON,
        Rule::None,
        &Vec::from_iter(draw.nodes.iter().map(|node| &*node.name)),
    ));
    let nodes = Value::Object(draw.nodes.into_iter().map(|node| (node.name, node.stored)).collect());
    let cluster = json!({"nodes": nodes, "pods": pods, "workloads": workloads, "budgets": {}});
    json!({"version": 1, "settings": settings, "inputs": draw.inputs, "cluster": cluster})
}

pub fn size(snapshot: &Value) -> String {
    let workloads = snapshot["cluster"]["pods"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|alike| alike["spec"]["is_daemon"] == false);
    let pods: usize = workloads.map(|alike| alike["replicas"].as_array().unwrap().len()).sum();
    format!("{} nodes and {pods} pods", snapshot["cluster"]["nodes"].as_object().unwrap().len())
}
