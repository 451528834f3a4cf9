//! A cluster whose nodes are real kubelets. A stand-in for the autoscaler starts and stops them.

use super::irsa;
use crate::support::{
    autoscaler::{self, StandIn, holds_room},
    aws::World,
    control_plane::{ADMIN_TOKEN, ControlPlane, Guard, free_port},
    ensure, eventually,
    fleet::{DISCOVERY, Market, zone},
    helper::run,
    machines::{items, workload},
    repo,
    rig::Rig,
};
use serde_json::{Value, json};
use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs,
    path::PathBuf,
    sync::atomic::{AtomicU8, Ordering},
    time::Duration,
};

pub const SYSTEM: &str = "system";
pub const ON_DEMAND: &str = "apps-on-demand";
pub const OLD_SPOT: &str = "apps-spot-v1";
pub const NEW_SPOT: &str = "apps-spot-v2";
/// The label and the taint of these groups, by which the apps and the helper keep to their own nodes.
pub const FOR_APPS: &str = "apps";
const APP_GROUPS: [&str; 3] = [ON_DEMAND, OLD_SPOT, NEW_SPOT];
pub const BUSYBOX: &str = "localhost/busybox:1";
pub const PODS: &str = "/api/v1/pods";

pub struct Cluster {
    nodes: RefCell<BTreeMap<String, Guard>>,
    pub rig: Rig,
}

/// A kubelet cannot offer more than its machine has, so the types are small.
fn world() -> World {
    let mut world = World::empty();
    for (name, spot_price) in [("m5.large", 0.036), ("m6i.large", 0.04)] {
        world.describe_type(name, 2, 8.0);
        world.set_on_demand_price(name, "Linux", 0.096);
        world.set_spot_price(name, &zone('a'), "Linux/UNIX", spot_price);
        world.set_band(name, "Linux", 0, 60);
    }
    world.add(SYSTEM, Market::OnDemand, &["m5.large"], "a")["MinSize"] = json!(1);
    world.add(ON_DEMAND, Market::OnDemand, &["m5.large"], "a");
    world.add(OLD_SPOT, Market::Spot, &["m5.large"], "a");
    world.add(NEW_SPOT, Market::Spot, &["m6i.large"], "a");
    for group in APP_GROUPS {
        for (kind, value) in [("label", "true"), ("taint", "true:NoSchedule")] {
            world.tag(group, &format!("k8s.io/cluster-autoscaler/node-template/{kind}/{FOR_APPS}"), value);
        }
    }
    world
}

impl Cluster {
    /// With three nodes. It gives those of `ON_DEMAND` and `OLD_SPOT`.
    pub async fn start() -> (Self, String, String) {
        assert!(
            std::env::var_os("E2E_IMAGES").is_some(),
            "only `make e2e` keeps these kubelets from the machine"
        );
        let rig = Rig::on(ControlPlane::for_real_pods().await, "kube-system", world()).await;
        autoscaler::tag_markets(&rig);
        irsa::start(&rig).await;
        let cluster = Self { nodes: RefCell::default(), rig };
        let (_, on_demand, spot) =
            tokio::join!(cluster.launch(SYSTEM), cluster.launch(ON_DEMAND), cluster.launch(OLD_SPOT));

        // The helper and `doctor` read the autoscaler's flags from this. Its pod does nothing.
        let mut deployment = workload("cluster-autoscaler", 1);
        let flags = ["--expander=priority,least-waste", &format!("--node-group-auto-discovery={DISCOVERY}")];
        let command = ["sh", "-c", "sleep inf", "./cluster-autoscaler"];
        deployment["spec"]["template"]["spec"]["containers"] =
            json!([{"name": "cluster-autoscaler", "image": BUSYBOX, "command": command, "args": flags}]);
        let kube = &cluster.rig.kube;
        kube.create(&kube.in_namespace("apps/v1", "deployments"), &deployment).await;
        (cluster, on_demand, spot)
    }

    fn folder_of(&self, node: &str) -> PathBuf {
        self.rig.dir.path().join(node)
    }

    async fn launch(&self, group: &str) -> String {
        static NUMBER: AtomicU8 = AtomicU8::new(1);
        let mut node = self.rig.aws.world().launch_ready(group);
        let name = node["metadata"]["name"].as_str().unwrap().to_owned();
        let mut flags = vec![
            format!("--provider-id={}", node["spec"]["providerID"].as_str().unwrap()),
            format!("--kubeconfig={}", self.rig.kubeconfig(ADMIN_TOKEN).display()),
            format!("--port={}", free_port()),
        ];
        if group != SYSTEM {
            node["metadata"]["labels"][FOR_APPS] = json!("true");
            flags.push(format!("--register-with-taints={FOR_APPS}=true:NoSchedule"));
        }
        let labels = node["metadata"]["labels"].as_object().unwrap();
        flags.extend(
            labels.iter().map(|(key, value)| format!("--node-labels={key}={}", value.as_str().unwrap())),
        );

        let folder = self.folder_of(&name);
        fs::create_dir(&folder).unwrap();
        let [isolate, script] =
            ["isolate", "node"].map(|name| repo(&format!("scripts/e2e/{name}.sh")).display().to_string());
        let number = NUMBER.fetch_add(1, Ordering::Relaxed).to_string();
        let command =
            [&[isolate, name.clone(), script, folder.display().to_string(), number][..], &flags].concat();
        let guard = Guard::running(&command, fs::File::create(folder.join("log")).unwrap());
        self.nodes.borrow_mut().insert(name.clone(), guard);
        eventually("a kubelet to take pods", async || {
            let node = self.node(&name).await;
            ensure(
                !node.is_null() && !node["spec"]["taints"].to_string().contains("not-ready"),
                &node["status"]["conditions"],
            )
        })
        .await;
        name
    }

    /// `Null` once it has gone.
    pub async fn node(&self, name: &str) -> Value {
        self.rig.kube.get(&format!("/api/v1/nodes/{name}")).await
    }

    /// Never returns. It grows the group that ranks first for placeholders that wait, and removes emptied nodes.
    pub async fn autoscale(&self) {
        let kube = &self.rig.kube;
        let lacks_a_node =
            |pod: &Value| holds_room(pod) && pod["status"]["conditions"][0]["reason"] == "Unschedulable";
        loop {
            let (nodes, pods) = (items(kube, "/api/v1/nodes").await, items(kube, PODS).await);
            let has_died = |node: &Value| node["spec"]["taints"].to_string().contains("unreachable");
            assert!(!nodes.iter().any(has_died), "a kubelet has died");
            for node in nodes.iter().filter(|node| StandIn::would_remove(node, &pods)) {
                let name = node["metadata"]["name"].as_str().unwrap();
                self.nodes.borrow_mut().remove(name);
                self.rig.aws.world().terminate(name);
                kube.delete(&format!("/api/v1/nodes/{name}")).await;
            }
            if pods.iter().any(lacks_a_node) {
                let groups = APP_GROUPS.map(str::to_owned);
                self.launch(self.rig.ranking().await.unwrap().best(&groups)).await;
                eventually("the placeholders to take the new node", async || {
                    ensure(!items(kube, PODS).await.iter().any(lacks_a_node), ())
                })
                .await;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// With SIGKILL, as the kernel does to a container that is out of memory. Even a forced delete sends SIGTERM first.
    pub async fn kill(&self, pod: &Value) {
        let socket = self.folder_of(pod["spec"]["nodeName"].as_str().unwrap()).join("containerd.sock");
        let id = pod["status"]["containerStatuses"][0]["containerID"]
            .as_str()
            .unwrap()
            .replace("containerd://", "");
        run(&mut self.rig.shell(&format!("ctr -a {} -n k8s.io task kill -s KILL {id}", socket.display())))
            .await
            .ok();
    }
}

impl Drop for Cluster {
    /// Nothing outlasts the run, so a failure prints what would explain it.
    fn drop(&mut self) {
        if std::thread::panicking() {
            let commands = format!(
                "tail -n 15 {}/i-*/log; kubectl get nodes,pods -A -o wide; kubectl get events -A --sort-by=.lastTimestamp | tail -n 60
                kubectl -n kube-system logs -l app.kubernetes.io/instance=ca-priority-helper --prefix --tail=80",
                self.rig.dir.path().display()
            );
            drop(self.rig.shell(&commands).into_std().status());
        }
    }
}
