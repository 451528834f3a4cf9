//! A stand-in for the kubelets. Pods take time to start and to stop, and some never become Ready.

use super::kube::Kube;
use jiff::Timestamp;
use serde_json::{Value, json};
use std::{
    cell::RefCell,
    collections::HashMap,
    time::{Duration, Instant},
};

/// How the pods of one app behave. Apps are told apart by their label `app`.
#[derive(Clone, Copy, Debug)]
pub struct Behaviour {
    /// From running to Ready. `None` for a pod that never passes its readiness probe.
    pub starts_in: Option<Duration>,
    /// From SIGTERM to its exit. The pod's grace period cuts this short.
    pub stops_in: Duration,
}

impl Behaviour {
    pub const USUAL: Self =
        Self { starts_in: Some(Duration::from_millis(500)), stops_in: Duration::from_millis(500) };
    pub const NEVER_READY: Self = Self { starts_in: None, ..Self::USUAL };

    pub fn seconds(to_start: u64, to_stop: u64) -> Self {
        Self { starts_in: Some(Duration::from_secs(to_start)), stops_in: Duration::from_secs(to_stop) }
    }
}

#[derive(Default)]
pub struct Kubelet {
    behaviours: RefCell<HashMap<String, Behaviour>>,
    /// When each pod was first seen, by its uid and whether it was terminating.
    first_seen: RefCell<HashMap<(String, bool), Instant>>,
}

pub fn app_of(pod: &Value) -> &str {
    pod["metadata"]["labels"]["app"].as_str().unwrap_or_default()
}

pub fn is_terminating(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

pub fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    !is_terminating(pod) && conditions.any(|one| one["type"] == "Ready" && one["status"] == "True")
}

pub fn path_of(pod: &Value) -> String {
    let text = |field: &str| pod["metadata"][field].as_str().unwrap();
    format!("/api/v1/namespaces/{}/pods/{}", text("namespace"), text("name"))
}

/// The status of a pod whose containers run.
pub fn running(is_ready: bool, since: Timestamp) -> Value {
    let status = if is_ready { "True" } else { "False" };
    let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": format!("{since:.0}")});
    json!({"status": {"phase": "Running", "conditions": [ready]}})
}

impl Kubelet {
    /// Pods that are Ready already stay Ready.
    pub fn set(&self, app: &str, behaviour: Behaviour) {
        self.behaviours.borrow_mut().insert(app.to_owned(), behaviour);
    }

    pub async fn turn(&self, kube: &Kube, pods: &[Value], nodes: &[Value]) {
        for pod in pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
            let (path, uid) = (path_of(pod), pod["metadata"]["uid"].as_str().unwrap());
            let behaviour = self.behaviours.borrow().get(app_of(pod)).copied().unwrap_or(Behaviour::USUAL);
            let key = (uid.to_owned(), is_terminating(pod));
            let elapsed = self.first_seen.borrow_mut().entry(key).or_insert_with(Instant::now).elapsed();
            let grace = pod["metadata"]["deletionGracePeriodSeconds"].as_u64().map(Duration::from_secs);
            let has_node = nodes.iter().any(|node| node["metadata"]["name"] == pod["spec"]["nodeName"]);
            let has_started = behaviour.starts_in.is_some_and(|time| elapsed >= time);
            if !has_node || grace.is_some_and(|grace| elapsed >= behaviour.stops_in.min(grace)) {
                kube.delete(&format!("{path}?gracePeriodSeconds=0")).await;
            } else if grace.is_none()
                && !is_ready(pod)
                && (has_started || pod["status"]["phase"] == "Pending")
            {
                kube.merge_status(&path, &running(has_started, Timestamp::now())).await;
            }
        }
    }
}
