//! Small stand-ins for the kubelet and the autoscaler, beside the real scheduler and controllers.

use super::{ago, ensure, eventually, fleet::DRY, kube::Kube, rig::Rig};
use serde_json::{Value, json};
use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

pub const SPOT_GROUP: &str = "spot-m5-a";
pub const WEB: &str = "/apis/apps/v1/namespaces/default/deployments";
const MARKET: &str = "eks.amazonaws.com/capacityType";

#[derive(Clone, Copy, PartialEq)]
pub enum Spot {
    Plenty,
    /// Nothing comes, and nothing says so.
    Silent,
    /// The next launch fails, and then it is silent.
    Dry,
}

pub struct Machines<'a> {
    rig: &'a Rig,
    pub spot: Cell<Spot>,
    pub removes_nodes: Cell<bool>,
    /// While false, pods on spot nodes that are not placeholders stay unready, which uses up the budget.
    pub starts_replacements: Cell<bool>,
    /// The fewest ready pods of the Deployment at any look since `fallback`.
    pub fewest_ready: Cell<usize>,
    served: RefCell<Vec<Value>>,
}

pub async fn items(kube: &Kube, path: &str) -> Vec<Value> {
    kube.get(path).await["items"].as_array().cloned().unwrap_or_default()
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
}

fn is_web(pod: &&Value) -> bool {
    pod["metadata"]["labels"]["app"] == "web"
}

impl<'a> Machines<'a> {
    pub fn new(rig: &'a Rig) -> Self {
        Self {
            rig,
            spot: Spot::Plenty.into(),
            removes_nodes: true.into(),
            starts_replacements: true.into(),
            fewest_ready: 0.into(),
            served: RefCell::default(),
        }
    }

    /// Keeps the stand-ins going while `story` runs.
    pub async fn during<T>(&self, story: impl Future<Output = T>) -> T {
        let turns = async {
            loop {
                self.turn().await;
                tokio::time::sleep(Duration::from_millis(150)).await;
            }
        };
        tokio::select! { outcome = story => outcome, never = turns => never }
    }

    async fn turn(&self) {
        let kube = &self.rig.kube;
        let (pods, nodes) = (items(kube, "/api/v1/pods").await, items(kube, "/api/v1/nodes").await);
        self.fewest_ready
            .set(self.fewest_ready.get().min(pods.iter().filter(is_web).filter(|pod| is_ready(pod)).count()));
        for pod in &pods {
            let (metadata, node) = (&pod["metadata"], &pod["spec"]["nodeName"]);
            let path = format!(
                "/api/v1/namespaces/{}/pods/{}",
                metadata["namespace"].as_str().unwrap(),
                metadata["name"].as_str().unwrap()
            );
            let market = nodes
                .iter()
                .find(|one| one["metadata"]["name"] == *node)
                .map(|one| &one["metadata"]["labels"][MARKET]);
            if !metadata["deletionTimestamp"].is_null() || (node.is_string() && market.is_none()) {
                kube.delete(&format!("{path}?gracePeriodSeconds=0")).await;
            } else if market
                .is_some_and(|market| market != "SPOT" || !is_web(&pod) || self.starts_replacements.get())
                && !is_ready(pod)
            {
                kube.patch(&format!("{path}/status"), &json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}})).await;
            }
        }
        self.scale_up(&pods).await;
        let is_spent = |node: &&Value| {
            node["spec"]["unschedulable"] == true
                && node["metadata"]["labels"][MARKET] != "SPOT"
                && self.removes_nodes.get()
        };
        for name in nodes
            .iter()
            .filter(is_spent)
            .map(|node| &node["metadata"]["name"])
            .filter(|name| !pods.iter().any(|pod| pod["spec"]["nodeName"] == **name))
        {
            kube.delete(&format!("/api/v1/nodes/{}", name.as_str().unwrap())).await;
        }
    }

    /// One spot node for each three placeholders that the scheduler could not place.
    async fn scale_up(&self, pods: &[Value]) {
        let is_new = |pod: &&Value| {
            !is_web(pod)
                && !self.served.borrow().contains(&pod["metadata"]["uid"])
                && pod["spec"]["nodeName"].is_null()
        };
        let waiting: Vec<_> = pods
            .iter()
            .filter(is_new)
            .filter(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable")
            .take(3)
            .collect();
        match self.spot.get() {
            _ if waiting.is_empty() => {}
            Spot::Silent => {}
            Spot::Dry => {
                self.rig.aws.world().fail_launch(SPOT_GROUP, ago(0), DRY);
                self.spot.set(Spot::Silent);
            }
            Spot::Plenty => {
                self.served.borrow_mut().extend(waiting.iter().map(|pod| pod["metadata"]["uid"].clone()));
                self.add_node(SPOT_GROUP, false).await;
            }
        }
    }

    pub async fn add_node(&self, group: &str, is_cordoned: bool) -> String {
        let mut node = self.rig.aws.world().launch(group, 1).remove(0);
        let (name, labels) =
            (node["metadata"]["name"].as_str().unwrap().to_owned(), &mut node["metadata"]["labels"]);
        (labels["kubernetes.io/arch"], labels["kubernetes.io/os"], labels["kubernetes.io/hostname"]) =
            (json!("amd64"), json!("linux"), json!(name));
        let room = json!({"cpu": "3920m", "memory": "14Gi", "pods": "58"});
        (node["status"], node["spec"]["unschedulable"]) =
            (json!({"allocatable": room, "capacity": room}), json!(is_cordoned));
        self.rig.kube.add_nodes([node]).await;
        // The API server taints a new node as not ready.
        self.rig.kube.patch(&format!("/api/v1/nodes/{name}"), &json!({"spec": {"taints": null}})).await;
        name
    }

    /// Starts afresh with on-demand nodes, each with three pods of a Deployment that may lose one at a time.
    /// A cordoned spot node shows what its group's nodes are like.
    pub async fn fallback(&self, count: usize) -> Vec<String> {
        let kube = &self.rig.kube;
        kube.delete("/api/v1/nodes").await;
        kube.delete("/api/v1/namespaces/default/pods?gracePeriodSeconds=0").await;
        self.add_node(SPOT_GROUP, true).await;
        let mut names = Vec::new();
        for _ in 0..count {
            names.push(self.add_node("od-m5-a", false).await);
        }
        if kube.get(&format!("{WEB}/web")).await.is_null() {
            let (labels, spec) = (json!({"app": "web"}), super::fleet::pod("1100m", "2Gi")["spec"].take());
            let spec = json!({"replicas": count * 3, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
            kube.create(WEB, &json!({"metadata": {"name": "web"}, "spec": spec})).await;
            let budget = json!({"metadata": {"name": "web"}, "spec": {"minAvailable": count * 3 - 1, "selector": {"matchLabels": labels}}});
            kube.create("/apis/policy/v1/namespaces/default/poddisruptionbudgets", &budget).await;
        }
        self.settled(count * 3).await;
        self.budget_is_free().await;
        self.fewest_ready.set(count * 3);
        names
    }

    pub async fn budget_is_free(&self) {
        eventually("the budget", async || {
            let budget =
                self.rig.kube.get("/apis/policy/v1/namespaces/default/poddisruptionbudgets/web").await;
            ensure(budget["status"]["disruptionsAllowed"] == 1, budget)
        })
        .await;
    }

    /// Waits until that many pods run, with no placeholder, state or cordon left. Gives the pods' uids.
    pub async fn settled(&self, count: usize) -> Vec<Value> {
        eventually("all pods to run and nothing to be left behind", async || {
            let (pods, nodes) =
                (items(&self.rig.kube, "/api/v1/pods").await, items(&self.rig.kube, "/api/v1/nodes").await);
            let is_marked = |node: &&Value| {
                !node["metadata"]["annotations"]["ca-priority-helper/return"].is_null()
                    || (node["spec"]["unschedulable"] == true && node["metadata"]["labels"][MARKET] != "SPOT")
            };
            let marked: Vec<_> =
                nodes.iter().filter(is_marked).map(|node| &node["metadata"]["annotations"]).collect();
            let states: Vec<_> =
                pods.iter().map(|pod| (&pod["metadata"]["name"], &pod["status"]["phase"])).collect();
            ensure(
                pods.len() == count
                    && pods.iter().all(|pod| is_web(&pod) && is_ready(pod))
                    && marked.is_empty(),
                (states, marked),
            )?;
            Ok(pods.iter().map(|pod| pod["metadata"]["uid"].clone()).collect())
        })
        .await
    }

    pub async fn gone(&self, node: &str) {
        eventually("the node to go", async || {
            ensure(self.rig.kube.get(&format!("/api/v1/nodes/{node}")).await.is_null(), node)
        })
        .await;
    }
}
