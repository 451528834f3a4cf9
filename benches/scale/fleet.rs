//! The benchmark's fleet: 40 types, 80 launch templates, and objects as large as real ones.

use crate::support::{aws::World, fleet::ZONES};
use serde_json::{Value, json};

const TEMPLATES: usize = 80;

pub fn world(groups: usize) -> World {
    let mut world = World::empty();
    let mut random = fastrand::Rng::with_seed(1);
    let families = ["m5", "m5a", "m6i", "m6a", "c5", "c5a", "c6i", "r5", "r5a", "r6i"];
    let sizes = [("large", 2), ("xlarge", 4), ("2xlarge", 8), ("4xlarge", 16)];
    let mut types = Vec::new();
    for (family, (size, vcpus)) in families.iter().flat_map(|family| sizes.map(|size| (family, size))) {
        let name = format!("{family}.{size}");
        let gib = f64::from(vcpus)
            * if family.starts_with('c') {
                2.0
            } else if family.starts_with('m') {
                4.0
            } else {
                8.0
            };
        let on_demand = (f64::from(vcpus) + gib / 8.0) * 0.032;
        world.describe_type(&name, vcpus, gib);
        world.set_on_demand_price(&name, "Linux", on_demand);
        world.set_band(&name, "Linux", random.u8(0..3), 60);
        ZONES.iter().for_each(|zone| {
            world.set_spot_price(&name, zone, "Linux/UNIX", on_demand * (0.3 + 0.2 * random.f64()))
        });
        types.push(name);
    }
    // As large as the real feed: 33 regions of some 500 types, for two operating systems.
    let others: serde_json::Map<_, _> =
        (0..500).map(|n| (format!("x{n}i.12xlarge"), json!({"r": n % 5, "s": 60}))).collect();
    for region in 0..32 {
        world.advisor["spot_advisor"][format!("region-{region}")] =
            json!({"Linux": others, "Windows": others});
    }
    world.advisor["spot_advisor"]["us-east-1"]["Windows"] = json!(others);

    let mut templates: Vec<_> = (0..TEMPLATES)
        .map(|n| {
            world.template(&format!("shared-{n}"), json!({"ImageId": "ami-1", "UserData": "A".repeat(4000)}))
        })
        .collect();
    templates.iter_mut().step_by(2).for_each(|template| template["Version"] = json!("$Latest"));
    for n in 0..groups {
        let (name, market) = (name(n), if n % 10 == 9 { 100 } else { 0 });
        let overrides: Vec<_> = (0..=n % 3)
            .map(|extra| json!({"InstanceType": types[(n / 3 + extra * 4) % types.len()]}))
            .collect();
        world.bare_group(&name, ["a", "b", "c"][(n + n / 120) % 3])["MixedInstancesPolicy"] = json!({
            "LaunchTemplate": {"LaunchTemplateSpecification": templates[n % TEMPLATES], "Overrides": overrides},
            "InstancesDistribution": {"OnDemandPercentageAboveBaseCapacity": market, "SpotAllocationStrategy": "price-capacity-optimized"},
        });
        world.tag(&name, "eks:cluster-name", "prod");
        world.tag(&name, "team", "platform");
    }
    world
}

pub fn name(group: usize) -> String {
    format!("eks-pool-{group:04}-6ec4f0a2-93d1-7b5e-20c8-d41a7e9b53f6")
}

/// Launches `count` nodes over the first 500 groups, each with what a kubelet reports.
pub fn nodes(world: &mut World, count: usize) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).flat_map(|_| world.launch(&name(random.usize(..500)), 1)).map(full_size).collect()
}

/// As after a long shortage: one node in each spot group, and the rest in the on-demand ones.
pub fn mostly_on_demand(world: &mut World, count: usize) -> Vec<Value> {
    let groups = (0..500).filter(|n| n % 10 != 9).chain((9..500).step_by(10).cycle());
    let named = |mut node: Value| {
        node["metadata"]["labels"]["kubernetes.io/hostname"] = node["metadata"]["name"].clone();
        let mut node = full_size(node);
        node["status"]["conditions"][3]["status"] = json!("True");
        node
    };
    groups.take(count).flat_map(|group| world.launch(&name(group), 1)).map(named).collect()
}

pub fn conditions() -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let condition = |kind| json!({"type": kind, "status": "False", "reason": "KubeletHasSufficient", "message": "kubelet has sufficient resources available", "lastHeartbeatTime": now, "lastTransitionTime": "2026-01-01T00:00:00Z"});
    ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(condition).into()
}

fn full_size(mut node: Value) -> Value {
    for n in 0..16 {
        node["metadata"]["labels"][format!("example.com/label-number-{n}")] =
            json!("a-value-of-the-usual-length");
    }
    node["metadata"]["annotations"] = json!({"node.alpha.kubernetes.io/ttl": "0", "volumes.kubernetes.io/controller-managed-attach-detach": "true"});
    let image = |n: u32| {
        let repository = format!("registry.example.com/platform/team/service-number-{n}");
        json!({"names": [format!("{repository}@sha256:{n:064x}"), format!("{repository}:v1.2.3")], "sizeBytes": 123_456_789})
    };
    let resources =
        json!({"cpu": "3920m", "memory": "15123456Ki", "pods": "58", "ephemeral-storage": "18242267924"});
    node["status"] = json!({
        "capacity": resources, "allocatable": resources, "conditions": conditions(), "images": (0..40).map(image).collect::<Vec<_>>(),
        "addresses": [{"type": "InternalIP", "address": "10.0.0.10"}, {"type": "Hostname", "address": "ip-10-0-0-10.ec2.internal"}],
        "nodeInfo": {"kernelVersion": "6.1.102-111.182.amzn2023.x86_64", "osImage": "Amazon Linux 2023", "kubeletVersion": "v1.34.1-eks-a737599"},
    });
    node
}

pub fn pod(n: usize, node: &Value) -> Value {
    let app = format!("service-{}", n / 25);
    let container = |name: &str| {
        let env: Vec<_> = (0..12)
            .map(|n| json!({"name": format!("SETTING_NUMBER_{n}"), "value": "a-value-of-the-usual-length"}))
            .collect();
        json!({"name": name, "image": format!("registry.example.com/{app}:v1"), "env": env, "resources": {"requests": {"cpu": "150m", "memory": "512Mi"}}})
    };
    json!({
        "metadata": {
            "name": format!("{app}-5d8f7c9b6-{n}"), "labels": {"app": app, "team": format!("team-{}", n % 20), "pod-template-hash": "5d8f7c9b6"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-5d8f7c9b6"), "uid": "1", "controller": true}],
        },
        "spec": {"nodeName": node["metadata"]["name"], "containers": [container("app"), container("proxy")]},
    })
}
