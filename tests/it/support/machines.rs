//! A cluster that runs: Auto Scaling, kubelets and an autoscaler, beside the real scheduler and controllers.

use super::{
    ago,
    autoscaler::{self, SCALE_DOWN_DISABLED, StandIn},
    availability::{Availability, Worst},
    ensure, eventually,
    fleet::{self, DRY},
    kube::Kube,
    kubelet::{Kubelet, app_of, is_ready},
    rig::Rig,
};
use serde_json::{Value, json};
use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashSet},
    time::Duration,
};

pub const SPOT_GROUP: &str = "spot-m5-a";
pub const ON_DEMAND_GROUP: &str = "od-m5-a";
pub const APPS: &str = "/apis/apps/v1/namespaces/default";
pub const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
pub const MARKET: &str = "eks.amazonaws.com/capacityType";

#[derive(Clone, Copy, PartialEq)]
pub enum Spot {
    Plenty,
    /// Nothing comes, and nothing says so.
    Silent,
    /// Each launch fails.
    Dry,
}

pub struct Machines<'a> {
    rig: &'a Rig,
    pub spot: Cell<Spot>,
    pub kubelet: Kubelet,
    /// Whether the stand-in for the autoscaler removes emptied nodes.
    pub removes_nodes: Cell<bool>,
    /// `None` where the real autoscaler runs.
    stand_in: Option<StandIn>,
    pub availability: Availability,
    /// Whether the kubelets go by a watch. It lags a little, but spares the cores that listing a large cluster takes.
    pub follows_a_watch: bool,
    /// For each group, the desired size at which its last launch failed.
    failed_at: RefCell<BTreeMap<String, u64>>,
}

pub async fn items(kube: &Kube, path: &str) -> Vec<Value> {
    kube.get(path).await["items"].as_array().cloned().unwrap_or_default()
}

pub fn is_isolated(pod: &Value) -> bool {
    pod["metadata"]["annotations"]["ca-priority-helper/isolated"].is_string()
}

/// A Deployment or StatefulSet whose pods have the label `app`. Three of them fill an m5.xlarge.
pub fn workload(app: &str, replicas: usize) -> Value {
    let (labels, spec) = (json!({"app": app}), fleet::pod("1100m", "2Gi")["spec"].take());
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    json!({"metadata": {"name": app}, "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}})
}

/// A move has to evict the pods of such a Deployment before their replacements start.
pub fn without_surge(mut deployment: Value) -> Value {
    deployment["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    deployment
}

impl<'a> Machines<'a> {
    pub fn new(rig: &'a Rig) -> Self {
        Self { stand_in: Some(StandIn::default()), ..Self::for_real_autoscaler(rig) }
    }

    pub fn for_real_autoscaler(rig: &'a Rig) -> Self {
        autoscaler::tag_markets(rig);
        Self {
            rig,
            spot: Spot::Plenty.into(),
            kubelet: Kubelet::default(),
            removes_nodes: true.into(),
            stand_in: None,
            availability: Availability::default(),
            follows_a_watch: false,
            failed_at: RefCell::default(),
        }
    }

    /// Keeps the cluster going while `story` runs.
    pub async fn during<T>(&self, story: impl Future<Output = T>) -> T {
        let turns = async {
            loop {
                self.turn().await;
                tokio::time::sleep(Duration::from_millis(150)).await;
            }
        };
        tokio::select! {
            outcome = story => outcome,
            never = turns => never,
            () = self.availability.follow(&self.rig.kube) => unreachable!(),
        }
    }

    async fn turn(&self) {
        let kube = &self.rig.kube;
        let (pods, nodes) = if self.follows_a_watch {
            self.watched()
        } else {
            (items(kube, "/api/v1/pods").await, items(kube, "/api/v1/nodes").await)
        };
        self.kubelet.turn(kube, &pods, &nodes).await;
        if let Some(stand_in) = &self.stand_in {
            if self.spot.get() != Spot::Silent
                && let Some(group) = stand_in.wants_a_node(&pods)
            {
                self.launch(group).await;
            }
            for node in
                nodes.iter().filter(|node| self.removes_nodes.get() && StandIn::would_remove(node, &pods))
            {
                self.remove_node(node).await;
            }
        } else {
            self.follow_desired_sizes().await;
        }
    }

    /// The pods that a kubelet has something to do for, and the names of the nodes.
    fn watched(&self) -> (Vec<Value>, Vec<Value>) {
        let world = self.rig.aws.world();
        let names = HashSet::<_>::from_iter(
            world
                .groups
                .iter()
                .flat_map(|group| group["Instances"].as_array().unwrap())
                .map(|one| one["InstanceId"].as_str()),
        );
        let pods = self
            .availability
            .pods(|pod| !is_ready(pod) || !names.contains(&pod["spec"]["nodeName"].as_str()));
        (pods, names.iter().map(|name| json!({"metadata": {"name": name}})).collect())
    }

    /// What Auto Scaling and EC2 do once the real autoscaler has resized a group.
    async fn follow_desired_sizes(&self) {
        let terminated = std::mem::take(&mut self.rig.aws.world().terminated);
        for instance in terminated {
            self.rig.kube.delete(&format!("/api/v1/nodes/{instance}")).await;
        }
        let groups = self.rig.aws.world().groups.clone();
        for group in groups {
            let (name, desired) =
                (group["AutoScalingGroupName"].as_str().unwrap(), group["DesiredCapacity"].as_u64().unwrap());
            let is_short = desired > group["Instances"].as_array().unwrap().len() as u64;
            if !is_short {
                self.failed_at.borrow_mut().remove(name);
            } else if self.failed_at.borrow().get(name) != Some(&desired) {
                // Adding a node raises the desired size by one again.
                self.rig.aws.world().group(name)["DesiredCapacity"] = json!(desired - 1);
                if !self.launch(name).await {
                    self.rig.aws.world().group(name)["DesiredCapacity"] = json!(desired);
                    self.failed_at.borrow_mut().insert(name.to_owned(), desired);
                }
            }
        }
    }

    async fn launch(&self, group: &str) -> bool {
        let spot = if group.contains("spot") { self.spot.get() } else { Spot::Plenty };
        match spot {
            Spot::Plenty => drop(self.add_node(group).await),
            Spot::Silent => {}
            Spot::Dry => drop(self.rig.aws.world().fail_launch(group, ago(0), DRY)),
        }
        spot == Spot::Plenty
    }

    pub async fn add_node(&self, group: &str) -> String {
        self.add_node_with(group, |_| {}).await
    }

    pub async fn add_node_with(&self, group: &str, edit: impl FnOnce(&mut Value)) -> String {
        let mut node = self.rig.aws.world().launch_ready(group);
        edit(&mut node);
        self.rig.kube.add_ready_node(&node).await
    }

    pub async fn remove_node(&self, node: &Value) {
        let name = node["metadata"]["name"].as_str().unwrap();
        self.rig.aws.world().terminate(name);
        self.rig.kube.delete(&format!("/api/v1/nodes/{name}")).await;
    }

    /// Starts afresh with on-demand nodes. A cordoned spot node shows what its group's nodes are like.
    pub async fn on_demand_nodes(&self, count: usize) -> Vec<String> {
        let kube = &self.rig.kube;
        for node in items(kube, "/api/v1/nodes").await {
            self.remove_node(&node).await;
        }
        kube.delete("/api/v1/namespaces/default/pods?gracePeriodSeconds=0").await;
        self.add_node_with(SPOT_GROUP, |node| {
            node["spec"]["unschedulable"] = json!(true);
            node["metadata"]["annotations"] = json!({SCALE_DOWN_DISABLED: "true"});
        })
        .await;
        let mut names = Vec::new();
        for _ in 0..count {
            names.push(self.add_node(ON_DEMAND_GROUP).await);
        }
        names
    }

    /// Creates one of `deployments` or `statefulsets`, and counts its worst from when it is Ready.
    pub async fn deploy(&self, collection: &str, workload: &Value) {
        self.rig.kube.create(&format!("{APPS}/{collection}"), workload).await;
        let replicas = workload["spec"]["replicas"].as_u64().unwrap() as usize;
        self.count_from(app_of(&workload["spec"]["template"]), replicas).await;
    }

    async fn count_from(&self, app: &str, replicas: usize) {
        self.is_whole(app, replicas).await;
        self.availability.begin(app);
    }

    pub async fn is_whole(&self, app: &str, replicas: usize) {
        eventually(&format!("{replicas} Ready pods of {app}"), async || {
            let now = self.availability.now(app);
            ensure(now == Worst { fewest_serving: replicas, most_terminating: 0 }, now)
        })
        .await;
    }

    pub fn worst(&self, app: &str) -> Worst {
        self.availability.worst(app)
    }

    /// On-demand nodes, each with three pods of the Deployment `web`, whose budget lets it lose one at a time.
    pub async fn fallback(&self, count: usize) -> Vec<String> {
        self.fallback_with(count, workload("web", count * 3)).await
    }

    pub async fn fallback_without_surge(&self, count: usize) -> Vec<String> {
        self.fallback_with(count, without_surge(workload("web", count * 3))).await
    }

    async fn fallback_with(&self, count: usize, web: Value) -> Vec<String> {
        let (kube, names) = (&self.rig.kube, self.on_demand_nodes(count).await);
        if kube.get(&format!("{APPS}/deployments/web")).await.is_null() {
            kube.create(&format!("{APPS}/deployments"), &web).await;
            let spec = json!({"minAvailable": count * 3 - 1, "selector": {"matchLabels": {"app": "web"}}});
            kube.create(BUDGETS, &json!({"metadata": {"name": "web"}, "spec": spec})).await;
        }
        self.settled(count * 3).await;
        self.budget_is_free().await;
        self.count_from("web", count * 3).await;
        names
    }

    pub async fn budget_is_free(&self) {
        eventually("the budget", async || {
            let budget = self.rig.kube.get(&format!("{BUDGETS}/web")).await;
            ensure(budget["status"]["disruptionsAllowed"] == 1, budget)
        })
        .await;
    }

    /// Waits until that many pods are Ready, with no placeholder, annotation or cordon left on any pod or node. Gives the pods' uids.
    pub async fn settled(&self, count: usize) -> Vec<Value> {
        eventually("all pods to run and nothing to be left behind", async || {
            let (pods, nodes) =
                (items(&self.rig.kube, "/api/v1/pods").await, items(&self.rig.kube, "/api/v1/nodes").await);
            let is_marked = |node: &&Value| {
                let annotations = node["metadata"]["annotations"].to_string();
                let is_held =
                    node["spec"]["unschedulable"] == true || annotations.contains(SCALE_DOWN_DISABLED);
                annotations.contains("ca-priority-helper/")
                    || (is_held && node["metadata"]["labels"][MARKET] != "SPOT")
            };
            let marked: Vec<_> =
                nodes.iter().filter(is_marked).map(|node| &node["metadata"]["annotations"]).collect();
            let states: Vec<_> = pods.iter().map(|pod| (&pod["metadata"]["name"], is_ready(pod))).collect();
            ensure(
                pods.len() == count
                    && pods.iter().all(|pod| !app_of(pod).is_empty() && is_ready(pod) && !is_isolated(pod))
                    && marked.is_empty(),
                (states, marked),
            )?;
            Ok(pods.iter().map(|pod| pod["metadata"]["uid"].clone()).collect())
        })
        .await
    }

    pub async fn node(&self, name: &str) -> Value {
        self.rig.kube.get(&format!("/api/v1/nodes/{name}")).await
    }

    /// Waits until a placeholder keeps the autoscaler off the node.
    pub async fn is_kept_from_scale_down(&self, node: &str) {
        eventually("a pod that may not be evicted", async || {
            let pods =
                items(&self.rig.kube, &format!("/api/v1/pods?fieldSelector=spec.nodeName={node}")).await;
            let stays = |pod: &Value| {
                pod["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
            };
            ensure(pods.iter().any(stays), node)
        })
        .await;
    }

    pub async fn gone(&self, node: &str) {
        eventually("the node to go", async || ensure(self.node(node).await.is_null(), node)).await;
    }
}
