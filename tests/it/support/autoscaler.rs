//! Whatever resizes the groups in a test: a small stand-in, or the real cluster-autoscaler.

use super::{
    control_plane::ADMIN_TOKEN,
    fleet::DISCOVERY,
    kubelet::{app_of, is_terminating},
    rig::Rig,
};
use serde_json::{Value, json};
use std::{cell::RefCell, fs, process::Stdio};
use tokio::process::{Child, Command};

pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

/// Grows a spot group for placeholders, and removes cordoned on-demand nodes once they are empty.
#[derive(Default)]
pub struct StandIn {
    /// The uids of the placeholders that it has asked a node for.
    served: RefCell<Vec<Value>>,
}

/// The other placeholders request nothing.
pub fn holds_room(pod: &Value) -> bool {
    pod["metadata"]["name"].as_str().is_some_and(|name| name.starts_with("room-for-"))
}

impl StandIn {
    /// The group to add a node to, which takes three of the placeholders that the scheduler could not place.
    pub fn wants_a_node(&self, pods: &[Value]) -> Option<&'static str> {
        let placeholders = pods.iter().filter(|pod| holds_room(pod));
        let (bound, mut waiting): (Vec<_>, Vec<_>) =
            placeholders.partition(|pod| pod["spec"]["nodeName"].is_string());
        waiting.retain(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable");
        let (uid, mut served) = (|pod: &&Value| pod["metadata"]["uid"].clone(), self.served.borrow_mut());
        // A newer placeholder can take the room that was added for an older one, which then needs a node again.
        for pod in &bound {
            let on_its_node =
                pods.iter().filter(|other| other["spec"]["nodeName"] == pod["spec"]["nodeName"]);
            if on_its_node.filter(|other| holds_room(other) || !app_of(other).is_empty()).count() >= 3
                && !served.contains(&uid(pod))
            {
                let displaced = waiting.iter().map(uid).find(|one| served.contains(one));
                served.retain(|one| Some(one) != displaced.as_ref());
                served.extend([uid(pod)]);
            }
        }
        let uids = Vec::from_iter(waiting.iter().map(uid).filter(|one| !served.contains(one)));
        served.extend(uids.iter().take(3).cloned());
        let first = waiting.iter().find(|pod| uids.first() == Some(&uid(pod)))?;
        Some(if first["spec"]["affinity"].to_string().contains("us-east-1b") {
            "spot-m5-b"
        } else {
            "spot-m5-a"
        })
    }

    /// Like the real autoscaler, it does not wait for pods that are terminating.
    pub fn would_remove(node: &Value, pods: &[Value]) -> bool {
        let runs_here =
            |pod: &Value| pod["spec"]["nodeName"] == node["metadata"]["name"] && !is_terminating(pod);
        node["spec"]["unschedulable"] == true
            && node["metadata"]["annotations"][SCALE_DOWN_DISABLED] != "true"
            && !pods.iter().any(runs_here)
    }
}

/// The program that `AUTOSCALER` names, with short timers. It reaches only the rig's servers.
pub struct Real {
    _child: Child,
    log: String,
}

impl Real {
    pub fn start(rig: &Rig, flags: &[&str]) -> Self {
        let program = std::env::var("AUTOSCALER").expect("set AUTOSCALER to a cluster-autoscaler binary");
        let (url, region) = (&rig.aws.url, rig.aws.world().region.clone());
        let endpoint = |service| {
            format!(
                "[ServiceOverride \"{service}\"]\nService={service}\nRegion={region}\nURL={url}\nSigningRegion={region}\n"
            )
        };
        let cloud_config = rig.file("cloud.conf", ["autoscaling", "ec2", "eks"].map(endpoint).concat());
        let log = rig.file("autoscaler.log", "");
        let fixed = "--cloud-provider=aws --aws-use-static-instance-list --address=127.0.0.1:0 --leader-elect=false \
            --expander=priority,least-waste --scan-interval=2s --scale-down-unneeded-time=4s \
            --scale-down-delay-after-add=4s --unremovable-node-recheck-timeout=2s --v=2";
        let child = Command::new(program)
            .env_clear()
            .envs([("AWS_REGION", &*region), ("AWS_EC2_METADATA_DISABLED", "true")])
            .envs([("AWS_ACCESS_KEY_ID", "autoscaler"), ("AWS_SECRET_ACCESS_KEY", "not-a-secret")])
            .args(fixed.split_whitespace())
            .arg(format!("--cloud-config={cloud_config}"))
            .arg(format!("--kubeconfig={}", rig.kubeconfig(ADMIN_TOKEN).display()))
            .arg(format!("--namespace={}", rig.kube.namespace))
            .arg(format!("--node-group-auto-discovery={DISCOVERY}"))
            .args(flags)
            .stdin(Stdio::null())
            .stderr(fs::File::create(&log).unwrap())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Self { _child: child, log }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the autoscaler's log ---\n{}", lines[lines.len().saturating_sub(60)..].join("\n"));
        }
    }
}

/// The autoscaler and the helper both learn from this tag what an empty group's nodes are labelled.
pub fn tag_markets(rig: &Rig) {
    let is_managed = |group: &&mut Value| group["Tags"].to_string().contains("eks:nodegroup-name");
    for group in rig.aws.world().groups.iter_mut().filter(|group| !is_managed(group)) {
        let is_spot = group["MixedInstancesPolicy"]["InstancesDistribution"]["OnDemandPercentageAboveBaseCapacity"]
            == 0;
        group["Tags"].as_array_mut().unwrap().push(json!({
            "Key": "k8s.io/cluster-autoscaler/node-template/label/eks.amazonaws.com/capacityType",
            "Value": if is_spot { "SPOT" } else { "ON_DEMAND" },
        }));
    }
}
