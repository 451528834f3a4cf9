//! Builders for groups, prices, activities and nodes, in the shapes that AWS and EKS give them.

use super::aws::World;
use jiff::Timestamp;
use serde_json::{Value, json};

pub const DISCOVERY: &str = "asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/prod";
pub const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
pub const DRY: &str = "Could not launch Spot Instances. UnfulfillableCapacity - There is no capacity available that matches your request. Launching EC2 instance failed.";

#[derive(Clone, Copy, PartialEq)]
pub enum Market {
    Spot,
    OnDemand,
}

/// Name, vCPUs, GiB, on-demand price, band, and the spot price in each zone.
type TypeFacts = (&'static str, u32, f64, f64, u8, [f64; 3]);

/// Sizes and on-demand prices are AWS's; the bands and spot prices are made up, in a usual range.
const TYPES: [TypeFacts; 7] = [
    ("m5.xlarge", 4, 16.0, 0.192, 0, [0.0712, 0.0745, 0.0803]),
    ("m6i.xlarge", 4, 16.0, 0.192, 1, [0.0651, 0.0689, 0.0674]),
    ("c5.2xlarge", 8, 16.0, 0.34, 0, [0.1368, 0.1291, 0.1446]),
    ("r5.xlarge", 4, 32.0, 0.252, 0, [0.1012, 0.1105, 0.0967]),
    ("m5a.xlarge", 4, 16.0, 0.172, 2, [0.0779, 0.0741, 0.0792]),
    ("m6g.xlarge", 4, 16.0, 0.154, 0, [0.0633, 0.0648, 0.0621]),
    ("g4dn.xlarge", 4, 16.0, 0.526, 1, [0.2104, 0.2231, 0.1987]),
];

pub fn zone(letter: char) -> String {
    format!("us-east-1{letter}")
}

/// Each type has from 1 to 10 shares of spare capacity, whatever its price and band, and each share is as likely.
fn by_spare_capacity<'t>(types: &[&'t str], seed: u64, launch: u64) -> &'t str {
    let shares = |name: &&'t str| {
        let own =
            name.bytes().fold(seed, |seed, byte| fastrand::Rng::with_seed(seed ^ u64::from(byte)).u64(..));
        std::iter::repeat_n(*name, 1 + (own % 10) as usize)
    };
    fastrand::Rng::with_seed(seed ^ launch << 32)
        .choice(Vec::from_iter(types.iter().flat_map(shares)))
        .unwrap()
}

impl World {
    pub fn empty() -> Self {
        Self {
            region: "us-east-1".to_owned(),
            advisor: json!({"instance_types": {}, "spot_advisor": {}}),
            ..Self::default()
        }
    }

    /// A few instance types with their prices and bands, and no groups.
    pub fn priced() -> Self {
        let mut world = Self::empty();
        for (name, vcpus, gib, on_demand, band, spot) in TYPES {
            world.describe_type(name, vcpus, gib);
            world.set_on_demand_price(name, "Linux", on_demand);
            world.set_band(name, "Linux", band, (100.0 - 100.0 * spot[0] / on_demand).round() as i32);
            ZONES
                .iter()
                .zip(spot)
                .for_each(|(zone, price)| world.set_spot_price(name, zone, "Linux/UNIX", price));
        }
        world
    }

    /// Three spot groups and one on demand.
    pub fn small() -> Self {
        let mut world = Self::priced();
        world.add("spot-m5-a", Market::Spot, &["m5.xlarge"], "a");
        world.add("spot-m5-b", Market::Spot, &["m5.xlarge"], "b");
        world.add("spot-c5-a", Market::Spot, &["c5.2xlarge"], "a");
        world.add("od-m5-a", Market::OnDemand, &["m5.xlarge"], "a");
        world
    }

    /// One spot group for each of `types` in each zone, and one on-demand group in each zone.
    pub fn by_zone(types: &[&str]) -> Self {
        let mut world = Self::priced();
        for letter in ["a", "b", "c"] {
            for name in types {
                world.add(
                    &format!("spot-{}-{letter}", name.split('.').next().unwrap()),
                    Market::Spot,
                    &[name],
                    letter,
                );
            }
            world.add(&format!("od-m5-{letter}"), Market::OnDemand, &["m5.xlarge"], letter);
        }
        world
    }

    pub fn describe_type(&mut self, name: &str, vcpus: u32, gib: f64) {
        self.instance_types.push(json!({
            "InstanceType": name,
            "VCpuInfo": {"DefaultVCpus": vcpus},
            "MemoryInfo": {"SizeInMiB": (gib * 1024.0) as u64},
            "ProcessorInfo": {"SupportedArchitectures": [if name.contains("g.") { "arm64" } else { "x86_64" }]},
            "GpuInfo": name.starts_with('g').then(|| json!({"Gpus": [{"Name": "T4", "Count": 1}]})),
        }));
        self.advisor["instance_types"][name] = json!({"cores": vcpus, "ram_gb": gib});
    }

    pub fn set_band(&mut self, name: &str, os: &str, band: u8, saving: i32) {
        self.advisor["spot_advisor"][&self.region][os][name] = json!({"r": band, "s": saving});
    }

    pub fn set_spot_price(&mut self, name: &str, zone: &str, product: &str, price: f64) {
        self.spot_prices.push(json!({
            "InstanceType": name, "AvailabilityZone": zone, "ProductDescription": product,
            "SpotPrice": format!("{price:.6}"), "Timestamp": Timestamp::from_second(1_700_000_000 + self.spot_prices.len() as i64).unwrap(),
        }));
    }

    pub fn set_on_demand_price(&mut self, name: &str, os: &str, price: f64) {
        let mut add = |operation: &str, price: f64| {
            self.products.push(json!({
                "product": {"attributes": {"instanceType": name, "operatingSystem": os, "operation": operation, "regionCode": self.region}},
                "terms": {"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": {"unit": "Hrs", "pricePerUnit": {"USD": format!("{price:.10}")}}}}}},
            }));
        };
        if os == "Windows" {
            add("RunInstances:0800", price / 2.0);
            add("RunInstances:0002", price);
        } else {
            add("RunInstances", price);
        }
    }

    /// Adds a version of a template, and gives the reference to it.
    pub fn template(&mut self, name: &str, data: Value) -> Value {
        let version = 1 + self.templates.iter().filter(|other| other["LaunchTemplateName"] == name).count();
        let id = format!("lt-{name}");
        self.templates.push(json!({"LaunchTemplateId": id, "LaunchTemplateName": name, "VersionNumber": version, "DefaultVersion": version == 1, "LaunchTemplateData": data}));
        json!({"LaunchTemplateId": id, "LaunchTemplateName": name, "Version": version.to_string()})
    }

    /// A group with the discovery tags and nothing to launch. `zones` is letters, such as `"ab"`.
    pub fn bare_group(&mut self, name: &str, zones: &str) -> &mut Value {
        self.groups.push(json!({
            "AutoScalingGroupName": name,
            "AutoScalingGroupARN": format!("arn:aws:autoscaling:us-east-1:123456789012:autoScalingGroup:1:autoScalingGroupName/{name}"),
            "MinSize": 0, "MaxSize": 1000, "DesiredCapacity": 0, "Instances": [],
            "AvailabilityZones": zones.chars().map(zone).collect::<Vec<_>>(),
            "VPCZoneIdentifier": zones.chars().map(|letter| format!("subnet-0{letter}")).collect::<Vec<_>>().join(","),
            "Tags": [{"Key": "k8s.io/cluster-autoscaler/enabled", "Value": "true"}, {"Key": "k8s.io/cluster-autoscaler/prod", "Value": "owned"}],
        }));
        self.groups.last_mut().unwrap()
    }

    /// A group as EKS makes one: the types are in the overrides, and none in the template.
    pub fn add(&mut self, name: &str, market: Market, types: &[&str], zones: &str) -> &mut Value {
        let template = self.template(
            &format!("{:04}", self.templates.len()),
            json!({"ImageId": "ami-1", "UserData": "c2VjcmV0LXVzZXItZGF0YQ=="}),
        );
        let group = self.bare_group(name, zones);
        group["MixedInstancesPolicy"] = json!({
            "LaunchTemplate": {"LaunchTemplateSpecification": template, "Overrides": types.iter().map(|name| json!({"InstanceType": name})).collect::<Vec<_>>()},
            "InstancesDistribution": {
                "OnDemandPercentageAboveBaseCapacity": if market == Market::Spot { 0 } else { 100 },
                "SpotAllocationStrategy": "price-capacity-optimized",
            },
        });
        group
    }

    pub fn group(&mut self, name: &str) -> &mut Value {
        self.groups.iter_mut().find(|group| group["AutoScalingGroupName"] == name).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        self.groups.iter().map(|group| group["AutoScalingGroupName"].as_str().unwrap().to_owned()).collect()
    }

    pub fn tag(&mut self, group: &str, key: &str, value: &str) {
        self.group(group)["Tags"].as_array_mut().unwrap().push(json!({"Key": key, "Value": value}));
    }

    /// Launches instances of a group made by `add`, in its first pool, and gives their nodes.
    pub fn launch(&mut self, name: &str, count: usize) -> Vec<Value> {
        let (seed, group) = (self.spare_capacity_seed, self.group(name));
        let policy = &group["MixedInstancesPolicy"];
        let market = if policy["InstancesDistribution"]["OnDemandPercentageAboveBaseCapacity"] == 0 {
            Market::Spot
        } else {
            Market::OnDemand
        };
        let types = policy["LaunchTemplate"]["Overrides"].as_array().unwrap().iter();
        let types = Vec::from_iter(types.map(|one| one["InstanceType"].as_str().unwrap()));
        let size = group["Instances"].as_array().unwrap().len() as u64;
        let by_capacity =
            seed.filter(|_| market == Market::Spot).map(|seed| by_spare_capacity(&types, seed, size));
        let instance_type = by_capacity.unwrap_or(types[0]).to_owned();
        let zone = group["AvailabilityZones"][0].as_str().unwrap().to_owned();
        group["DesiredCapacity"] = json!(group["DesiredCapacity"].as_u64().unwrap() + count as u64);
        let launch = |_| {
            let id = format!("i-0{:016x}", fastrand::u64(..));
            let instance = json!({"InstanceId": id, "InstanceType": instance_type, "AvailabilityZone": zone, "LifecycleState": "InService", "HealthStatus": "Healthy"});
            group["Instances"].as_array_mut().unwrap().push(instance);
            node(&id, &instance_type, &zone, market)
        };
        (0..count).map(launch).collect()
    }

    /// Launches one instance in the group's emptiest zone, as AWS does. Its node is as a kubelet registers it.
    pub fn launch_ready(&mut self, name: &str) -> Value {
        let (mut node, group) = (self.launch(name, 1).remove(0), self.group(name));
        let zones = group["AvailabilityZones"].as_array().unwrap().clone();
        let (new, others) = group["Instances"].as_array_mut().unwrap().split_last_mut().unwrap();
        let instances_in =
            |zone: &&Value| others.iter().filter(|one| one["AvailabilityZone"] == **zone).count();
        let zone = zones.iter().min_by_key(instances_in).unwrap().as_str().unwrap();
        let id = new["InstanceId"].as_str().unwrap().to_owned();
        new["AvailabilityZone"] = json!(zone);
        node["spec"]["providerID"] = json!(format!("aws:///{zone}/{id}"));
        node["metadata"]["labels"]["topology.kubernetes.io/zone"] = json!(zone);
        self.as_registered(node, &self.nodegroups.get(name).cloned().unwrap_or_default())
    }

    /// With its room, the kubelet's labels, and the `labels` and `taints` of `of_eks`.
    pub fn as_registered(&self, mut node: Value, of_eks: &Value) -> Value {
        let (id, instance_type) = (
            node["metadata"]["name"].clone(),
            &node["metadata"]["labels"]["node.kubernetes.io/instance-type"].clone(),
        );
        let info = self.instance_types.iter().find(|info| info["InstanceType"] == *instance_type).unwrap();
        let is_arm = info["ProcessorInfo"]["SupportedArchitectures"][0] == "arm64";
        node["spec"]["taints"] = of_eks["taints"].clone();
        let labels = &mut node["metadata"]["labels"];
        labels.as_object_mut().unwrap().extend(of_eks["labels"].as_object().cloned().unwrap_or_default());
        labels["kubernetes.io/arch"] = json!(if is_arm { "arm64" } else { "amd64" });
        (labels["kubernetes.io/os"], labels["kubernetes.io/hostname"]) = (json!("linux"), id);
        let room = json!({
            "cpu": format!("{}m", info["VCpuInfo"]["DefaultVCpus"].as_u64().unwrap() * 1000 - 80),
            "memory": format!("{}Mi", info["MemoryInfo"]["SizeInMiB"].as_u64().unwrap() * 9 / 10),
            "ephemeral-storage": "18Gi",
            "pods": "58",
        });
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": format!("{:.0}", Timestamp::now())});
        node["status"] = json!({"allocatable": room, "capacity": room, "conditions": [ready]});
        node
    }

    /// Records an activity in the group's first zone.
    pub fn activity(&mut self, name: &str, at: Timestamp, status: &str, description: &str) -> &mut Value {
        let group = self.group(name);
        let details = json!({"Availability Zone": group["AvailabilityZones"][0], "Subnet ID": group["VPCZoneIdentifier"].as_str().unwrap().split(',').next()});
        self.activities.push(json!({
            "ActivityId": format!("activity-{}", self.activities.len()), "AutoScalingGroupName": name, "StartTime": at, "StatusCode": status,
            "Description": description, "Details": details.to_string(),
            "Cause": "an instance was started in response to a difference between desired and actual capacity",
        }));
        self.activities.last_mut().unwrap()
    }

    pub fn fail_launch(&mut self, name: &str, at: Timestamp, message: &str) -> &mut Value {
        let activity = self.activity(
            name,
            at,
            "Failed",
            &format!("Launching a new EC2 instance.  Status Reason: {message}"),
        );
        activity["StatusMessage"] = json!(message);
        activity
    }

    /// A scale-up as Auto Scaling makes it: it fails in each of the zones `dry`, and goes on to the next.
    pub fn scale_up(&mut self, name: &str, at: Timestamp, dry: &str) {
        let zones = self.group(name)["AvailabilityZones"].as_array().unwrap().clone();
        for zone in zones {
            let is_dry = zone.as_str().unwrap().ends_with(|letter| dry.contains(letter));
            let activity =
                if is_dry { self.fail_launch(name, at, DRY) } else { self.succeed_launch(name, at) };
            activity["Details"] = json!(json!({"Availability Zone": zone}).to_string());
            activity["Cause"] = json!(format!(
                "At {at:.0} a user request explicitly set group desired capacity changing the desired capacity from 0 to 1.  At {at:.0} {}",
                activity["Cause"].as_str().unwrap()
            ));
            if !is_dry {
                return;
            }
        }
    }

    /// A spot loss as a group without Capacity Rebalancing shows it.
    pub fn vanish(&mut self, name: &str, at: Timestamp) {
        self.interrupt(name, at);
        self.activities.last_mut().unwrap()["Cause"] = json!(
            "an instance was taken out of service in response to an EC2 health check indicating it has been terminated or stopped."
        );
    }

    pub fn succeed_launch(&mut self, name: &str, at: Timestamp) -> &mut Value {
        self.activity(name, at, "Successful", "Launching a new EC2 instance: i-0123456789abcdef0")
    }

    pub fn interrupt(&mut self, name: &str, at: Timestamp) {
        let description = format!("Terminating EC2 instance: i-{:017x}", self.activities.len());
        self.activity(name, at, "Successful", &description)["Cause"] = json!(
            "an instance was taken out of service in response to an EC2 Spot Instance interruption notice."
        );
    }
}

/// A node as stock EKS labels it.
pub fn node(instance: &str, instance_type: &str, zone: &str, market: Market) -> Value {
    json!({
        "metadata": {"name": instance, "labels": {
            "node.kubernetes.io/instance-type": instance_type,
            "topology.kubernetes.io/zone": zone,
            "eks.amazonaws.com/capacityType": if market == Market::Spot { "SPOT" } else { "ON_DEMAND" },
        }},
        "spec": {"providerID": format!("aws:///{zone}/{instance}")},
    })
}

/// The demo's groups and their nodes.
pub fn demo() -> (World, Vec<Value>) {
    let mut world = World::by_zone(&["m5.xlarge", "c5.2xlarge", "r5.xlarge"]);
    let managed = "eks-batch-6ec4f0a2-93d1-7b5e-20c8-d41a7e9b53f6";
    world.add(managed, Market::Spot, &["m6i.xlarge", "m5a.xlarge"], "abc");
    world.tag(managed, "eks:nodegroup-name", "batch");
    world.add("spot-gpu-a", Market::Spot, &["g4dn.xlarge"], "a");
    let sizes = [
        ("spot-m5-a", 2),
        ("spot-m5-b", 2),
        ("spot-c5-b", 2),
        ("spot-r5-c", 3),
        ("od-m5-a", 1),
        ("od-m5-c", 1),
        (managed, 1),
    ];
    let nodes = sizes.into_iter().flat_map(|(name, count)| world.launch(name, count)).collect();
    (world, nodes)
}

/// A pod with no node and no constraints.
pub fn pod(cpu: &str, memory: &str) -> Value {
    let (requests, probe) = (json!({"cpu": cpu, "memory": memory}), json!({"tcpSocket": {"port": 80}}));
    let container =
        json!({"name": "app", "image": "i", "resources": {"requests": requests}, "readinessProbe": probe});
    json!({"metadata": {"generateName": "pod-"}, "spec": {"containers": [container]}})
}
