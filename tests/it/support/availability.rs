//! Follows every change of every pod, so that not even the shortest outage of an app goes unseen.

use super::{
    kube::Kube,
    kubelet::{app_of, is_serving, is_terminating},
};
use reqwest::Method;
use serde_json::Value;
use std::{cell::RefCell, collections::HashMap};

/// The worst that one app has been through.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Worst {
    pub fewest_serving: usize,
    pub most_terminating: usize,
}

#[derive(Clone, Debug)]
pub struct Ending {
    /// As `namespace/name`.
    pub pod: String,
    pub app: String,
    /// Through the Eviction API.
    pub was_evicted: bool,
    /// How many pods of its app were still Ready.
    pub ready_after: usize,
}

impl Ending {
    /// Whether a move caused it, and its workload of `wanted` replicas then lacked more than moves allow.
    pub fn breaks_a_promise(&self, helpers_log: &str, wanted: usize) -> bool {
        let told = helpers_log.lines().find(|line| line.contains(&format!("move: evicted {} ", self.pod)));
        told.is_some_and(|line| self.ready_after + usize::from(!line.contains("has served")) < wanted.max(1))
    }
}

#[derive(Default)]
pub struct Availability {
    pods: RefCell<HashMap<String, Value>>,
    worst: RefCell<HashMap<String, Worst>>,
    endings: RefCell<Vec<Ending>>,
}

impl Availability {
    pub fn now(&self, app: &str) -> Worst {
        let pods = self.pods.borrow();
        let count =
            |holds: fn(&Value) -> bool| pods.values().filter(|pod| app_of(pod) == app && holds(pod)).count();
        Worst { fewest_serving: count(is_serving), most_terminating: count(is_terminating) }
    }

    pub fn pods(&self, is_meant: impl Fn(&Value) -> bool) -> Vec<Value> {
        self.pods.borrow().values().filter(|pod| is_meant(pod)).cloned().collect()
    }

    pub fn count(&self, is_meant: fn(&Value) -> bool) -> usize {
        self.pods.borrow().values().filter(|pod| is_meant(pod)).count()
    }

    /// Each pod of an app, other than a DaemonSet, that has begun to terminate.
    pub fn endings(&self) -> Vec<Ending> {
        self.endings.borrow().clone()
    }

    /// Counts the app's worst from now on.
    pub fn begin(&self, app: &str) {
        self.worst.borrow_mut().insert(app.to_owned(), self.now(app));
    }

    pub fn worst(&self, app: &str) -> Worst {
        self.worst.borrow()[app]
    }

    /// Never returns. The API server drops a watch that is read too slowly, so it is resumed.
    pub async fn follow(&self, kube: &Kube) {
        let mut version = "0".to_owned();
        loop {
            let path = format!("/api/v1/pods?watch=true&resourceVersion={version}");
            let (mut response, mut buffer) = (kube.request(Method::GET, &path).send().await.unwrap(), vec![]);
            while let Ok(Some(chunk)) = response.chunk().await {
                buffer.extend(chunk);
                while let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
                    let event: Value = serde_json::from_slice(&Vec::from_iter(buffer.drain(..=end))).unwrap();
                    version = event["object"]["metadata"]["resourceVersion"].as_str().unwrap().to_owned();
                    self.apply(event);
                }
            }
        }
    }

    fn apply(&self, mut event: Value) {
        let pod = event["object"].take();
        let (app, uid) = (app_of(&pod).to_owned(), pod["metadata"]["uid"].to_string());
        let is_workload = !app.is_empty() && pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet";
        let was_running = self.pods.borrow().get(&uid).is_some_and(|before| !is_terminating(before));
        let ending = (was_running && is_workload && (is_terminating(&pod) || event["type"] == "DELETED"))
            .then(|| {
                let name = |field: &str| pod["metadata"][field].as_str().unwrap();
                (
                    format!("{}/{}", name("namespace"), name("name")),
                    pod["status"]["conditions"].to_string().contains("EvictionByEvictionAPI"),
                )
            });
        if event["type"] == "DELETED" {
            self.pods.borrow_mut().remove(&uid);
        } else {
            self.pods.borrow_mut().insert(uid, pod);
        }
        let ending = ending.map(|(pod, was_evicted)| Ending {
            pod,
            was_evicted,
            ready_after: self.now(&app).fewest_serving,
            app: app.clone(),
        });
        self.endings.borrow_mut().extend(ending);
        if let Some(worst) = self.worst.borrow_mut().get_mut(&app) {
            let now = self.now(&app);
            worst.fewest_serving = worst.fewest_serving.min(now.fewest_serving);
            worst.most_terminating = worst.most_terminating.max(now.most_terminating);
        }
    }
}
