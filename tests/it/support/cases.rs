//! The clusters of `tests/data`, running.

use super::{
    aws::World,
    eks_fleet::EksFleet,
    ensure,
    fleet::Market,
    kubelet::is_ready,
    machines::{Machines, items},
    read_maybe_gzipped, repo,
    rig::Rig,
    within,
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;

/// 13 managed groups, 60 nodes, and workloads as teams write them.
pub const SHOP: &str = "shop";
/// One on-demand group of 12 large nodes, with many single databases.
pub const PUBLISHER: &str = "publisher";

/// Hundreds of pods start, and other tests may be opening their clusters on the same few cores.
const TIME_TO_OPEN: Duration = Duration::from_secs(600);

fn read(case: &str, file: &str) -> String {
    std::fs::read_to_string(repo(&format!("tests/data/{case}/{file}.yaml"))).unwrap()
}

fn fleet(case: &str) -> Value {
    serde_yaml::from_str(&read(case, "fleet")).unwrap()
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().map(|text| text.as_str().unwrap())
}

/// Terraform adds 26 digits to it.
pub fn nodegroup_name(short: &str) -> String {
    format!("{short}-20250611452795162000000016")
}

/// Of the Auto Scaling group, to which EKS adds an id, and of the node group.
fn names(group: &Value) -> (String, String) {
    let nodegroup = nodegroup_name(group["name"].as_str().unwrap());
    (format!("eks-{nodegroup}-13deef86-ab10-31d0-f646-e1f40a097c97"), nodegroup)
}

/// The table that the shop's owner wrote.
pub fn table() -> String {
    fleet(SHOP)["table"].as_str().unwrap().to_owned()
}

/// Its groups, as yet without nodes, at the prices of the EKS fleet.
pub fn world(case: &str) -> World {
    let mut world = EksFleet::read().prices();
    for group in fleet(case)["groups"].as_array().unwrap() {
        let (name, nodegroup) = names(group);
        let zones: String = texts(&group["zones"]).filter_map(|zone| zone.chars().last()).collect();
        let market = if group["market"] == "spot" { Market::Spot } else { Market::OnDemand };
        let added = world.add(&name, market, &Vec::from_iter(texts(&group["types"])), &zones);
        (added["MinSize"], added["MaxSize"]) = (group["min"].clone(), group["max"].clone());
        world.tag(&name, "eks:cluster-name", "prod");
        world.tag(&name, "eks:nodegroup-name", &nodegroup);
        let taint = |text: &str| {
            let [key, value, effect] = Vec::from_iter(text.split(['=', ':']))[..] else { panic!("{text}") };
            json!({"key": key, "value": value, "effect": effect})
        };
        let mut labels = group["labels"].clone();
        labels["eks.amazonaws.com/nodegroup"] = json!(nodegroup);
        let taints = Vec::from_iter(texts(&group["taints"]).map(taint));
        world.nodegroups.insert(name, json!({"labels": labels, "taints": taints}));
    }
    world
}

/// Gives the nodes' names.
pub async fn launch(case: &str, machines: &Machines<'_>) -> Vec<String> {
    let mut nodes = Vec::new();
    for group in fleet(case)["groups"].as_array().unwrap() {
        for _ in 0..group["nodes"].as_u64().unwrap() {
            nodes.push(machines.add_node(&names(group).0).await);
        }
    }
    nodes
}

/// Launches its nodes and applies its workloads. Returns once every pod is Ready.
pub async fn open(case: &str, rig: &Rig, machines: &Machines<'_>) {
    open_edited(case, rig, machines, |_| {}).await;
}

pub async fn open_edited(case: &str, rig: &Rig, machines: &Machines<'_>, edit: impl Fn(&mut Value)) {
    launch(case, machines).await;
    let mut all = objects(&read(case, "workloads"));
    all.iter_mut().for_each(edit);
    // The scheduler can miss a claim being bound, and would then try its pod again only after five minutes.
    let is_storage = |object: &Value| {
        ["Namespace", "PersistentVolume", "PersistentVolumeClaim"].iter().any(|kind| object["kind"] == *kind)
    };
    let (storage, workloads): (Vec<_>, Vec<_>) = all.into_iter().partition(is_storage);
    create(rig, &storage).await;
    within(TIME_TO_OPEN, "its claims to be bound", async || {
        let claims = items(&rig.kube, "/api/v1/persistentvolumeclaims").await;
        let unbound = claims.iter().filter(|claim| claim["status"]["phase"] != "Bound");
        ensure(unbound.clone().count() == 0, Vec::from_iter(unbound.map(|claim| &claim["metadata"]["name"])))
    })
    .await;
    create(rig, &workloads).await;
    let is_ready_and_counted = async || {
        let waiting = machines.availability.count(|pod| !is_ready(pod));
        ensure(waiting == 0, format!("{waiting} pods are not Ready"))?;
        let workloads = [
            items(&rig.kube, "/apis/apps/v1/deployments").await,
            items(&rig.kube, "/apis/apps/v1/statefulsets").await,
        ];
        let is_short =
            |one: &&Value| one["status"]["readyReplicas"].as_u64().unwrap_or(0) != one["spec"]["replicas"];
        let short =
            Vec::from_iter(workloads.iter().flatten().filter(is_short).map(|one| &one["metadata"]["name"]));
        ensure(short.is_empty(), short)?;
        ensure(items(&rig.kube, "/api/v1/pods").await.iter().all(is_ready), "a pod is not Ready")
    };
    within(TIME_TO_OPEN, "its pods", is_ready_and_counted).await;
}

async fn create(rig: &Rig, objects: &[Value]) {
    for namespace in objects.chunk_by(|a, b| a["metadata"]["namespace"] == b["metadata"]["namespace"]) {
        let file = rig.file(
            "objects.json",
            json!({"apiVersion": "v1", "kind": "List", "items": namespace}).to_string(),
        );
        let own = namespace[0]["metadata"]["namespace"].as_str().unwrap_or("default");
        rig.kubectl(&["-n", own, "create", "--validate=false", "-f", &file]).await.ok();
    }
}

fn objects(manifests: &str) -> Vec<Value> {
    serde_yaml::Deserializer::from_str(manifests)
        .map(|document| Value::deserialize(document).unwrap())
        .collect()
}

/// Adds the region's other types, as `recommend --demo` has them.
pub fn add_region(world: &mut World) {
    let demo: Value =
        serde_json::from_str(&read_maybe_gzipped(&repo("src/inputs/snapshot/shop.json.gz"))).unwrap();
    let (catalog, number) = (&demo["inputs"]["catalog"], |value: &Value| value.as_f64().unwrap());
    for (name, spec) in catalog["specs"].as_object().unwrap() {
        if world.instance_types.iter().any(|known| known["InstanceType"] == *name) {
            continue;
        }
        world.describe_type(name, number(&spec["vcpus"]) as u32, number(&spec["memory_gib"]));
        let arch = if spec["arch"] == "arm64" { "arm64" } else { "x86_64" };
        world.instance_types.last_mut().unwrap()["ProcessorInfo"]["SupportedArchitectures"] = json!([arch]);
        world.set_on_demand_price(name, "Linux", number(&catalog["on_demand_prices"]["linux"][name]));
        let rating = &catalog["advisor"]["ratings"]["linux"][name];
        world.set_band(
            name,
            "Linux",
            number(&rating["band"]) as u8,
            rating["saving_percent"].as_i64().unwrap_or(0) as i32,
        );
        for (zone, price) in catalog["spot_prices"]["linux"][name].as_object().unwrap() {
            world.set_spot_price(name, zone, "Linux/UNIX", number(price));
        }
    }
}

/// Makes a group of an eksctl file's `managedNodeGroups`, as EKS would.
pub fn add_node_group(world: &mut World, group: &Value) {
    let (name, nodegroup) = names(group);
    let zones: String = texts(&group["subnets"]).filter_map(|subnet| subnet.chars().last()).collect();
    let market = if group["spot"] == true { Market::Spot } else { Market::OnDemand };
    let added = world.add(&name, market, &Vec::from_iter(texts(&group["instanceTypes"])), &zones);
    let least = json!(group["minSize"].as_u64().unwrap_or(0));
    (added["MinSize"], added["DesiredCapacity"], added["MaxSize"]) =
        (least.clone(), least, group["maxSize"].clone());
    let tags =
        group["tags"].as_object().unwrap().iter().map(|(key, value)| json!({"Key": key, "Value": value}));
    world.group(&name)["Tags"] = tags.collect();
    world.tag(&name, "eks:cluster-name", "prod");
    world.tag(&name, "eks:nodegroup-name", &nodegroup);
    let mut labels = group["labels"].clone();
    labels["eks.amazonaws.com/nodegroup"] = json!(nodegroup);
    world.nodegroups.insert(name, json!({"labels": labels, "taints": group["taints"]}));
}
