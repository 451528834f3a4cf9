//! Does to the shop what `recommend` says, as its owner would.

use crate::support::{
    advice::{drains, flags, has},
    cases, ensure, helper,
    kubelet::is_ready,
    machines::{Machines, items},
    rig::Rig,
    within,
};
use serde_json::{Value, json};
use std::time::Duration;

const FIRST_TYPE: &str = "/MixedInstancesPolicy/LaunchTemplate/Overrides/0/InstanceType";

pub struct Advice {
    /// The bill afterwards, as a share of the bill before.
    pub promised: f64,
    pub autoscaler_flags: Vec<String>,
    /// `None` where no line needs the helper.
    pub helper_flags: Option<Vec<String>>,
    pub table: String,
    pub drops_tiers: bool,
    fleet: Vec<Value>,
    nodes_to_drain: Vec<String>,
}

/// Asks for the list, and makes the new groups from its eksctl file.
pub async fn begin(rig: &Rig, machines: &Machines<'_>) -> Advice {
    let file = rig.file("before.json", rig.run(&["snapshot"]).await.ok());
    let recommend = async |form: &str| {
        let words = ["recommend", "--swing=40-100", "--ramp=0s", "--from", &file, "-o", form];
        helper::run(helper::isolated().args(words)).await.ok()
    };
    let advice: Value = serde_json::from_str(&recommend("json").await).unwrap();
    let eksctl: Value = serde_yaml::from_str(&recommend("eksctl").await).unwrap();
    for line in advice["changes"].as_array().unwrap() {
        eprintln!("{:.0} {}", line["monthly_saving"].as_f64().unwrap(), line["change"]);
    }

    let (fleet, groups) = (advice["fleet"].as_array().unwrap().clone(), rig.aws.world().groups.clone());
    let mut nodes_to_drain = Vec::new();
    for group in groups {
        let (name, instances) = (&group["AutoScalingGroupName"], group["Instances"].as_array().unwrap());
        let kept = fleet.iter().find(|one| one["name"] == *name);
        let most = kept
            .filter(|_| !drains(&advice, name))
            .map_or(0, |kept| kept["max_size"].as_u64().unwrap() as usize);
        let new_type = kept
            .map(|kept| &kept["instance_types"][0])
            .filter(|wanted| Some(*wanted) != group.pointer(FIRST_TYPE));
        let leaving = instances.iter().skip(if new_type.is_some() { 0 } else { most });
        nodes_to_drain.extend(leaving.map(|one| one["InstanceId"].as_str().unwrap().to_owned()));
        if let Some((new_type, name)) = new_type.zip(name.as_str()) {
            *rig.aws.world().group(name).pointer_mut(FIRST_TYPE).unwrap() = new_type.clone();
            for _ in instances.iter().take(most) {
                machines.add_node(name).await;
            }
        }
    }
    for group in eksctl["managedNodeGroups"].as_array().unwrap() {
        cases::add_node_group(&mut rig.aws.world(), group);
    }
    for node in &nodes_to_drain {
        rig.kube.patch(&format!("/api/v1/nodes/{node}"), &json!({"spec": {"unschedulable": true}})).await;
    }
    add_second_replicas(rig, &advice).await;

    // The benchmark's waits are shorter still.
    let mut autoscaler_flags = flags(&advice, "autoscaler_flags");
    autoscaler_flags.retain(|flag| !flag.contains("-time=") && !flag.contains("-after-add="));
    let needs_the_helper =
        has(&advice, &["run-helper", "merge-tiers", "drop-tiers", "return-to-spot", "consolidate"]);
    Advice {
        promised: advice["monthly_cost_after"].as_f64().unwrap() / advice["monthly_cost"].as_f64().unwrap(),
        autoscaler_flags,
        helper_flags: needs_the_helper.then(|| flags(&advice, "helper_flags")),
        table: advice["priorities"].as_str().map_or_else(cases::table, str::to_owned),
        drops_tiers: has(&advice, &["drop-tiers"]),
        fleet,
        nodes_to_drain,
    }
}

/// A snapshot hides the names of workloads, so this takes every single replica that the line could mean.
async fn add_second_replicas(rig: &Rig, advice: &Value) {
    let mut lines = advice["changes"].as_array().unwrap().iter();
    let Some(line) = lines.find(|line| line["workloads"] != json!([])) else { return };
    assert!(line["change"].to_string().contains("a second replica"), "this benchmark cannot do that: {line}");
    for one in items(&rig.kube, "/apis/apps/v1/deployments").await {
        let [namespace, name] = ["namespace", "name"].map(|field| one["metadata"][field].as_str().unwrap());
        if one["spec"]["replicas"] == 1 && name != "cluster-autoscaler" {
            let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}");
            rig.kube.patch(&path, &json!({"spec": {"replicas": 2}})).await;
        }
    }
}

impl Advice {
    /// Drains the cordoned nodes one at a time while the autoscaler runs, and then shrinks or deletes their groups.
    pub async fn finish(&self, rig: &Rig, machines: &Machines<'_>) {
        for node in &self.nodes_to_drain {
            let is_leaving = |pod: &Value| {
                pod["spec"]["nodeName"] == **node
                    && pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet"
            };
            for pod in machines.availability.pods(is_leaving) {
                let [namespace, name] =
                    ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
                rig.kube.delete(&format!("/api/v1/namespaces/{namespace}/pods/{name}")).await;
            }
            within(Duration::from_secs(300), "a drained node's pods to run elsewhere", async || {
                let unsettled = machines.availability.pods(|pod| is_leaving(pod) || !is_ready(pod));
                ensure(
                    unsettled.is_empty(),
                    Vec::from_iter(unsettled.iter().map(|pod| &pod["metadata"]["name"])),
                )
            })
            .await;
        }
        for name in &self.nodes_to_drain {
            let node = machines.node(name).await;
            if !node.is_null() {
                machines.remove_node(&node).await;
            }
        }
        let is_planned = |group: &Value, one: &Value| {
            let (own, name) =
                (group["AutoScalingGroupName"].as_str().unwrap(), one["name"].as_str().unwrap());
            own == name || own.starts_with(&format!("eks-{name}-2025"))
        };
        rig.aws.world().groups.retain_mut(|group| {
            let planned = self.fleet.iter().find(|one| is_planned(group, one));
            if let Some(planned) = planned {
                (group["MinSize"], group["MaxSize"]) =
                    (planned["min_size"].clone(), planned["max_size"].clone());
            }
            planned.is_some()
        });
    }
}
