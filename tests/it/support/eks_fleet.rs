//! The fleet of `tests/data/eks-fleet.json.gz`, as AWS and Kubernetes would show it.

use super::{
    aws::World,
    fleet::{self, Market},
    read_maybe_gzipped, repo,
};
use serde_json::{Value, json};

const TAINT_TAG: &str = "k8s.io/cluster-autoscaler/node-template/taint/";

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().unwrap().iter()
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap())
}

pub struct EksFleet(Value);

impl EksFleet {
    pub fn read() -> Self {
        let text = read_maybe_gzipped(&repo("tests/data/eks-fleet.json.gz"));
        Self(serde_json::from_str::<Value>(&text).unwrap()["inputs"].take())
    }

    fn groups(&self) -> &[Value] {
        self.0["groups"].as_array().unwrap()
    }

    fn group(&self, short_name: &str) -> &Value {
        let start = format!("eks-{short_name}-");
        self.groups().iter().find(|group| group["name"].as_str().unwrap().starts_with(&start)).unwrap()
    }

    pub fn full_name(&self, short_name: &str) -> &str {
        self.group(short_name)["name"].as_str().unwrap()
    }

    /// Its instance types and their prices, and no groups.
    pub fn prices(&self) -> World {
        let (mut world, catalog) = (World::empty(), &self.0["catalog"]);
        for (name, spec) in entries(&catalog["specs"]) {
            world.describe_type(
                name,
                spec["vcpus"].as_u64().unwrap() as u32,
                spec["memory_gib"].as_f64().unwrap(),
            );
            world.instance_types.last_mut().unwrap()["ProcessorInfo"]["SupportedArchitectures"][0] =
                json!(if spec["arch"] == "arm64" { "arm64" } else { "x86_64" });
            world.set_on_demand_price(
                name,
                "Linux",
                catalog["on_demand_prices"]["linux"][name].as_f64().unwrap(),
            );
            let rating = &catalog["advisor"]["ratings"]["linux"][name];
            world.set_band(
                name,
                "Linux",
                rating["band"].as_u64().unwrap() as u8,
                rating["saving_percent"].as_i64().unwrap() as i32,
            );
        }
        for (name, zones) in entries(&catalog["spot_prices"]["linux"]) {
            entries(zones).for_each(|(zone, price)| {
                world.set_spot_price(name, zone, "Linux/UNIX", price.as_f64().unwrap())
            });
        }
        world
    }

    /// Its prices and groups, and the nodes that those have.
    pub fn world(&self) -> (World, Vec<Value>) {
        let (mut world, mut nodes) = (self.prices(), Vec::new());
        for group in self.groups() {
            let (name, types) = (group["name"].as_str().unwrap(), Vec::from_iter(texts(&group["types"])));
            let zones: String = texts(&group["zones"]).filter_map(|zone| zone.chars().last()).collect();
            let market =
                if group["purchase"]["on_demand_percent"] == 0 { Market::Spot } else { Market::OnDemand };
            let added = world.add(name, market, &types, &zones);
            added["MaxSize"] = group["max_size"].clone();
            added["Tags"] =
                entries(&group["tags"]).map(|(key, value)| json!({"Key": key, "Value": value})).collect();
            let launched = world.launch(name, group["instances"].as_array().unwrap().len());
            nodes.extend(launched.into_iter().map(|node| self.dressed(node, group)));
        }
        (world, nodes)
    }

    pub fn launch(&self, world: &mut World, short_name: &str, count: usize) -> Vec<Value> {
        let launched = world.launch(self.full_name(short_name), count);
        launched.into_iter().map(|node| self.dressed(node, self.group(short_name))).collect()
    }

    /// With the labels, taints and room that EKS would give it, and named after its node group.
    fn dressed(&self, mut node: Value, group: &Value) -> Value {
        let nodegroup = group["tags"]["eks:nodegroup-name"].as_str().unwrap();
        let spec = &self.0["catalog"]["specs"][group["types"][0].as_str().unwrap()];
        let (short_name, id) =
            (nodegroup.rsplit_once('-').unwrap().0, node["metadata"]["name"].as_str().unwrap());
        node["metadata"]["name"] = json!(format!("{short_name}.{}", &id[id.len() - 8..]));
        let labels = &mut node["metadata"]["labels"];
        labels["eks.amazonaws.com/nodegroup"] = json!(nodegroup);
        labels["kubernetes.io/arch"] = spec["arch"].clone();
        labels["kubernetes.io/os"] = json!(if short_name == "windows" { "windows" } else { "linux" });
        let taint = |(key, value): (&String, &Value)| {
            let (value, effect) = value.as_str()?.split_once(':')?;
            Some(json!({"key": key.strip_prefix(TAINT_TAG)?, "value": value, "effect": effect}))
        };
        node["spec"]["taints"] = entries(&group["tags"]).filter_map(taint).collect();
        let mut room = json!({
            "cpu": format!("{}m", spec["vcpus"].as_u64().unwrap() * 1000 - 90),
            "memory": format!("{:.0}Mi", spec["memory_gib"].as_f64().unwrap() * 1024.0 * 0.92),
            "pods": "58",
        });
        if let Some(count) = spec["accelerators"]["count"].as_u64() {
            room["nvidia.com/gpu"] = json!(count.to_string());
        }
        node["status"] = json!({"allocatable": room, "capacity": room});
        node
    }
}

/// A replica that may be evicted, fills most of the node, and asks for its architecture and tolerates its taints.
pub fn pod_on(node: &Value) -> Value {
    let (name, room) = (&node["metadata"]["name"], &node["status"]["allocatable"]);
    let most_of = |resource: &str, unit: &str| {
        let amount: u64 = room[resource].as_str().unwrap().trim_end_matches(unit).parse().unwrap();
        format!("{}{unit}", amount * 7 / 10)
    };
    let mut pod = fleet::pod(&most_of("cpu", "m"), &most_of("memory", "Mi"));
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true}]);
    pod["metadata"]["annotations"] = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"});
    let spec = &mut pod["spec"];
    (spec["nodeName"], spec["tolerations"]) = (name.clone(), node["spec"]["taints"].clone());
    spec["nodeSelector"] = json!({"kubernetes.io/arch": node["metadata"]["labels"]["kubernetes.io/arch"]});
    if room["nvidia.com/gpu"].is_string() {
        spec["containers"][0]["resources"]["limits"] = json!({"nvidia.com/gpu": "1"});
    }
    pod
}
