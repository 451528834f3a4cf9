//! The admin's view of the API server, in plain JSON.

use super::control_plane::ADMIN_TOKEN;
use futures::{StreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};

pub const OUTPUT: &str = "cluster-autoscaler-priority-expander";
pub const HINTS: &str = "cluster-autoscaler-priority-hints";
pub const STATUS: &str = "cluster-autoscaler-status";
pub const JOURNAL: &str = "cluster-autoscaler-priority-journal";
pub const LEASE: &str = "cluster-autoscaler-priority-helper-leader-lease";

#[derive(Clone)]
pub struct Kube {
    http: reqwest::Client,
    url: String,
    pub namespace: String,
}

impl Kube {
    pub fn new(url: &str, namespace: &str) -> Self {
        let http =
            reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
        Self { http, url: url.to_owned(), namespace: namespace.to_owned() }
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(ADMIN_TOKEN)
    }

    pub async fn status(&self, path: &str) -> Option<u16> {
        Some(self.request(Method::GET, path).send().await.ok()?.status().as_u16())
    }

    async fn send(request: reqwest::RequestBuilder) -> Value {
        let response = request.send().await.unwrap();
        let (status, body) = (response.status(), response.json::<Value>().await.unwrap());
        assert!(status.is_success() || status == 404, "{status}: {body}");
        if status == 404 { Value::Null } else { body }
    }

    /// `Null` if there is no such object.
    pub async fn get(&self, path: &str) -> Value {
        Self::send(self.request(Method::GET, path)).await
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Value {
        let created = Self::send(self.request(Method::POST, collection).json(object)).await;
        assert!(!created.is_null(), "there is no {collection}");
        created
    }

    pub async fn create_all(&self, collection: &str, objects: impl IntoIterator<Item = Value>) {
        stream::iter(objects)
            .for_each_concurrent(16, async |object| drop(self.create(collection, &object).await))
            .await;
    }

    pub async fn patch(&self, path: &str, patch: &Value) -> Value {
        Self::send(
            self.request(Method::PATCH, path)
                .header("content-type", "application/merge-patch+json")
                .body(patch.to_string()),
        )
        .await
    }

    pub async fn delete(&self, path: &str) {
        Self::send(self.request(Method::DELETE, path)).await;
    }

    /// A path in this namespace, such as `in_namespace("apps/v1", "deployments")`.
    pub fn in_namespace(&self, api: &str, rest: &str) -> String {
        format!("/{}/{api}/namespaces/{}/{rest}", if api == "v1" { "api" } else { "apis" }, self.namespace)
    }

    pub fn config_map_path(&self, name: &str) -> String {
        self.in_namespace("v1", &format!("configmaps/{name}"))
    }

    pub fn lease_path(&self) -> String {
        self.in_namespace("coordination.k8s.io/v1", &format!("leases/{LEASE}"))
    }

    pub async fn config_map(&self, name: &str) -> Value {
        self.get(&self.config_map_path(name)).await
    }

    /// Merges `data` into the ConfigMap, which is created if need be.
    pub async fn set_data(&self, name: &str, data: Value) {
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
        while self.patch(&self.config_map_path(name), &object).await.is_null() {
            let created = self
                .request(Method::POST, &self.in_namespace("v1", "configmaps"))
                .json(&object)
                .send()
                .await
                .unwrap();
            assert!([201, 409].contains(&created.status().as_u16()), "{:?}", created.text().await);
        }
    }

    pub async fn add_nodes(&self, nodes: impl IntoIterator<Item = Value>) {
        self.create_all("/api/v1/nodes", nodes).await;
    }

    /// Gives its name.
    pub async fn add_ready_node(&self, node: &Value) -> String {
        self.create("/api/v1/nodes", node).await;
        // The API server taints a new node as not ready.
        let (name, taints) = (node["metadata"]["name"].as_str().unwrap(), &node["spec"]["taints"]);
        self.patch(&format!("/api/v1/nodes/{name}"), &json!({"spec": {"taints": taints}})).await;
        name.to_owned()
    }

    /// As a kubelet reports it: conditions of other types stay.
    pub async fn merge_status(&self, path: &str, status: &Value) {
        let request = self.request(Method::PATCH, &format!("{path}/status"));
        let request = request.header("content-type", "application/strategic-merge-patch+json");
        Self::send(request.body(status.to_string())).await;
    }

    /// Creates a pod, and marks it as the scheduler does when it finds no node.
    pub async fn add_waiting_pod(&self, pod: &Value, since: jiff::Timestamp) {
        let pods = self.in_namespace("v1", "pods");
        let name = self.create(&pods, pod).await["metadata"]["name"].as_str().unwrap().to_owned();
        let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": format!("{since:.0}")});
        self.patch(&format!("{pods}/{name}/status"), &json!({"status": {"conditions": [condition]}})).await;
    }

    pub async fn add_waiting_pods(&self, pod: &Value, count: usize) {
        stream::iter(0..count)
            .for_each_concurrent(16, |_| self.add_waiting_pod(pod, jiff::Timestamp::now()))
            .await;
    }

    pub async fn delete_pods(&self) {
        self.delete(&self.in_namespace("v1", "pods?gracePeriodSeconds=0")).await;
    }

    /// The type and message of each Event with this reason.
    pub async fn events(&self, reason: &str) -> Vec<String> {
        let list = self.get(&self.in_namespace("v1", &format!("events?fieldSelector=reason={reason}"))).await;
        list["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|event| {
                format!("{} {}", event["type"].as_str().unwrap(), event["message"].as_str().unwrap())
            })
            .collect()
    }
}
