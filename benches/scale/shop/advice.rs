//! Does to the shop what `recommend` says, as its owner would.

use crate::support::{machines::Machines, rig::Rig, shop};
use serde_json::{Value, json};

pub struct Advice {
    /// The bill afterwards, as a share of the bill before.
    pub promised: f64,
    pub autoscaler_flags: Vec<String>,
    /// `None` where no line needs the helper.
    pub helper_flags: Option<Vec<String>>,
    pub table: String,
}

/// Makes the new groups from the eksctl file, and shrinks or deletes the old ones.
pub async fn follow(rig: &Rig, machines: &Machines<'_>) -> Advice {
    let recommend = async |form: &str| rig.run(&["recommend", "--swing=40-100", "-o", form]).await.ok();
    let advice: Value = serde_json::from_str(&recommend("json").await).unwrap();
    let eksctl: Value = serde_yaml::from_str(&recommend("eksctl").await).unwrap();
    let lines = advice["changes"].as_array().unwrap();
    lines
        .iter()
        .for_each(|line| eprintln!("{:.0} {}", line["monthly_saving"].as_f64().unwrap(), line["change"]));
    let has = |kinds: &[&str]| {
        lines
            .iter()
            .flat_map(|line| line["kinds"].as_array().unwrap())
            .any(|kind| kinds.iter().any(|one| kind == one))
    };
    assert!(!has(&["free-workloads"]), "this benchmark cannot edit workloads");

    let groups = rig.aws.world().groups.clone();
    for group in groups {
        let name = group["AutoScalingGroupName"].as_str().unwrap();
        let kept = advice["fleet"].as_array().unwrap().iter().find(|one| one["name"] == name);
        let most = kept.map_or(0, |kept| kept["max_size"].as_u64().unwrap() as usize);
        let (instances, first) = (
            group["Instances"].as_array().unwrap(),
            "/MixedInstancesPolicy/LaunchTemplate/Overrides/0/InstanceType",
        );
        let new_type = kept
            .map(|kept| &kept["instance_types"][0])
            .filter(|wanted| Some(*wanted) != group.pointer(first));
        for instance in instances.iter().skip(if new_type.is_some() { 0 } else { most }) {
            machines.remove_node(&json!({"metadata": {"name": instance["InstanceId"]}})).await;
        }
        let Some(kept) = kept else {
            rig.aws.world().groups.retain(|other| other["AutoScalingGroupName"] != name);
            continue;
        };
        rig.aws.world().group(name)["MinSize"] = kept["min_size"].clone();
        rig.aws.world().group(name)["MaxSize"] = json!(most);
        if let Some(new_type) = new_type {
            *rig.aws.world().group(name).pointer_mut(first).unwrap() = new_type.clone();
            for _ in instances.iter().take(most) {
                machines.add_node(name).await;
            }
        }
    }
    eksctl["managedNodeGroups"]
        .as_array()
        .unwrap()
        .iter()
        .for_each(|group| shop::add_node_group(&mut rig.aws.world(), group));

    let flags = |field: &str| {
        // The benchmark's waits are shorter still.
        let lasting = advice[field]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(name, _)| !name.ends_with("-time") && !name.ends_with("-after-add"));
        Vec::from_iter(lasting.map(|(name, value)| format!("--{name}={}", value.as_str().unwrap())))
    };
    let needs_the_helper = has(&["run-helper", "merge-tiers", "drop-tiers", "return-to-spot", "consolidate"]);
    Advice {
        promised: advice["monthly_cost_after"].as_f64().unwrap() / advice["monthly_cost"].as_f64().unwrap(),
        autoscaler_flags: flags("autoscaler_flags"),
        helper_flags: needs_the_helper.then(|| flags("helper_flags")),
        table: if has(&["drop-tiers"]) {
            "none".to_owned()
        } else {
            advice["priorities"].as_str().map_or_else(shop::table, str::to_owned)
        },
    }
}
