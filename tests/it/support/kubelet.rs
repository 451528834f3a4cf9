//! A stand-in for the kubelets. Pods take time to start and to stop, and some never become Ready, serve late or crash.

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
    /// From Ready to serving, as for a pod without a readiness probe.
    pub serves_in: Duration,
    /// From Ready to a crash, from which it never recovers.
    pub crashes_in: Option<Duration>,
    /// From SIGTERM to its exit. The pod's grace period cuts this short.
    pub stops_in: Duration,
}

impl Behaviour {
    pub const USUAL: Self = Self {
        starts_in: Some(Duration::from_millis(500)),
        serves_in: Duration::ZERO,
        crashes_in: None,
        stops_in: Duration::from_millis(500),
    };
    pub const NEVER_READY: Self = Self { starts_in: None, ..Self::USUAL };

    pub fn seconds(to_start: u64, to_stop: u64) -> Self {
        Self {
            starts_in: Some(Duration::from_secs(to_start)),
            stops_in: Duration::from_secs(to_stop),
            ..Self::USUAL
        }
    }
}

#[derive(Default)]
pub struct Kubelet {
    behaviours: RefCell<HashMap<String, Behaviour>>,
    /// When each pod was first seen, by its uid and whether it was terminating.
    first_seen: RefCell<HashMap<(String, bool), Instant>>,
    /// By uid: when it made each pod Ready, and how that pod goes on.
    made_ready: RefCell<HashMap<String, (Instant, Behaviour)>>,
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

/// Kubernetes cannot see that a Ready pod does not serve yet, so the stand-in notes it in a condition of its own.
pub fn is_serving(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    is_ready(pod) && !conditions.any(|one| one["type"] == "Serving" && one["status"] == "False")
}

fn serving(does: bool) -> Value {
    json!({"type": "Serving", "status": if does { "True" } else { "False" }})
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
                && let Some(status) = self.next_status(pod, behaviour, has_started)
            {
                kube.merge_status(&path, &status).await;
            }
        }
    }

    fn next_status(&self, pod: &Value, behaviour: Behaviour, has_started: bool) -> Option<Value> {
        let (uid, mut made_ready) = (pod["metadata"]["uid"].as_str().unwrap(), self.made_ready.borrow_mut());
        let mut status = running(has_started, Timestamp::now());
        match made_ready.get(uid) {
            None if is_ready(pod) => return None,
            None if has_started => {
                made_ready.insert(uid.to_owned(), (Instant::now(), behaviour));
                status["status"]["conditions"].as_array_mut()?.push(serving(behaviour.serves_in.is_zero()));
            }
            None if pod["status"]["phase"] == "Pending" => {}
            Some((at, own)) if is_ready(pod) && own.crashes_in.is_some_and(|time| at.elapsed() >= time) => {
                let name = &pod["spec"]["containers"][0]["name"];
                status = running(false, Timestamp::now());
                status["status"]["containerStatuses"] =
                    json!([{"name": name, "image": "i", "imageID": "i", "ready": false, "restartCount": 1}]);
            }
            Some((at, own)) if is_ready(pod) && !is_serving(pod) && at.elapsed() >= own.serves_in => {
                status = json!({"status": {"conditions": [serving(true)]}});
            }
            _ => return None,
        }
        Some(status)
    }
}
