//! Patches the `priorities` key when its SHA-256 differs from the live value's.

use super::reverts::Reverts;
use crate::{
    cluster::{Cluster, KubeError, MANAGER, request},
    controller::{leader::Role, overview::Overview},
    model::Source,
    ranking::{
        decision::{Checksum, Document},
        record::{ANNOTATION, PRIORITIES_KEY},
    },
    sources::{Published, backoff},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use std::{collections::VecDeque, time::Duration};
use tokio::time::{Instant, timeout_at};

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const CONFLICT_RETRIES: usize = 3;

pub enum Outcome {
    InSync,
    Written(Reason),
    NotLeading,
    Waiting { until: Instant, problem: Option<String> },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    NewRanking,
    Repair,
}

pub struct Publisher {
    api: Api<ConfigMap>,
    name: String,
    right: String,
    /// The newest state known, from the watch or from this process's own calls.
    live: Option<Published>,
    watch_revision: u64,
    /// Versions that were written over, which the watch may yet deliver.
    superseded: VecDeque<String>,
    /// What the ConfigMap last held that this process agreed with.
    agreed: Option<Checksum>,
    reverts: Reverts,
    min_interval: Duration,
    pub quiet_until: Instant,
    failures: u32,
    failed: Option<(Instant, String)>,
}

impl Publisher {
    pub fn new(cluster: &Cluster, name: &str, min_interval: Duration) -> Self {
        Self {
            api: cluster.namespaced(),
            name: name.to_owned(),
            right: format!("get, create and patch configmaps named {name} in {}", cluster.namespace),
            live: None,
            watch_revision: 0,
            superseded: VecDeque::new(),
            agreed: None,
            reverts: Reverts::default(),
            min_interval,
            quiet_until: Instant::now(),
            failures: 0,
            failed: None,
        }
    }

    pub async fn sync(
        &mut self,
        overview: &Overview,
        document: &Document,
        annotation: impl FnOnce() -> String,
    ) -> Outcome {
        self.catch_up(overview);
        if self.holds(document) {
            (self.agreed, self.failed) = (Some(document.sha256), None);
            return Outcome::InSync;
        } else if !overview.role().may_write() {
            self.agreed = None;
            return Outcome::NotLeading;
        } else if let Some((until, problem)) =
            self.failed.clone().filter(|(until, _)| Instant::now() < *until)
        {
            return Outcome::Waiting { until, problem: Some(problem) };
        }
        let reason = if self.agreed == Some(document.sha256) { Reason::Repair } else { Reason::NewRanking };
        if reason == Reason::Repair {
            let until = self.reverts.repair_at(Instant::now());
            overview.progress.send_if_modified(|progress| {
                std::mem::replace(&mut progress.reverts, self.reverts.total) != self.reverts.total
            });
            if until > Instant::now() {
                let problem = format!(
                    "something keeps reverting ConfigMap {}, so repairs are backing off; \
                     take it out of GitOps, and unset expanderPriorities in the autoscaler's chart",
                    self.name
                );
                return Outcome::Waiting { until, problem: Some(problem) };
            }
        }
        if Instant::now() < self.quiet_until {
            return Outcome::Waiting { until: self.quiet_until, problem: None };
        }
        match self.write(overview, document, &annotation()).await {
            Ok(Some(wrote)) => {
                (self.agreed, self.failed, self.failures) = (Some(document.sha256), None, 0);
                self.reverts.written(Instant::now());
                self.quiet_until = Instant::now() + self.min_interval;
                if wrote { Outcome::Written(reason) } else { Outcome::InSync }
            }
            Ok(None) => Outcome::NotLeading,
            Err(error) => {
                self.failures += 1;
                overview.progress.send_modify(|progress| progress.write_errors += 1);
                let until = Instant::now()
                    + backoff(Duration::from_millis(250), self.failures, Duration::from_secs(5));
                let problem = format!("cannot publish the ranking: {error}");
                self.failed = Some((until, problem.clone()));
                Outcome::Waiting { until, problem: Some(problem) }
            }
        }
    }

    fn catch_up(&mut self, overview: &Overview) {
        let inputs = overview.board.read();
        let revision = inputs.revision(&[Source::Output]);
        let is_superseded =
            inputs.published.as_ref().is_some_and(|seen| self.superseded.contains(&seen.resource_version));
        if std::mem::replace(&mut self.watch_revision, revision) != revision && !is_superseded {
            self.live = inputs.published.clone();
        }
    }

    fn holds(&self, document: &Document) -> bool {
        self.live.as_ref().and_then(|live| live.sha256) == Some(document.sha256)
    }

    /// Says whether it wrote, or `None` if the lead was lost first.
    async fn write(
        &mut self,
        overview: &Overview,
        document: &Document,
        annotation: &str,
    ) -> Result<Option<bool>, KubeError> {
        let mut retries = CONFLICT_RETRIES;
        loop {
            let deadline = match overview.role() {
                role if !role.may_write() => return Ok(None),
                Role::Leader { until } => until,
                _ => Instant::now() + WRITE_TIMEOUT,
            };
            let timed_out = || KubeError::unanswered(&self.right);
            let result = timeout_at(deadline, request(&self.right, self.patch(document, annotation)))
                .await
                .map_err(|_| timed_out())?;
            let (newest, wrote) = match result {
                Ok(resource_version) => {
                    (Some(Published { resource_version, sha256: Some(document.sha256) }), true)
                }
                Err(error) if retries > 0 && (error.has_code(409) || error.has_code(404)) => (
                    request(&self.right, self.api.get_opt(&self.name)).await?.as_ref().map(Published::from),
                    false,
                ),
                Err(error) => return Err(error),
            };
            let older = std::mem::replace(&mut self.live, newest);
            if let Some(older) = older.filter(|older| Some(older) != self.live.as_ref()) {
                self.superseded.push_front(older.resource_version);
                self.superseded.truncate(64);
            }
            if wrote || self.holds(document) {
                return Ok(Some(wrote));
            }
            retries -= 1;
        }
    }

    /// Gives the new resource version. Creation is by server-side apply, so that RBAC can limit `create` to the name.
    async fn patch(&self, document: &Document, annotation: &str) -> kube::Result<String> {
        let mut body = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": self.name, "annotations": {ANNOTATION: annotation}},
            "data": {PRIORITIES_KEY: document.text},
        });
        let patch = match &self.live {
            Some(live) => {
                body["metadata"]["resourceVersion"] = json!(live.resource_version);
                Patch::Strategic(body)
            }
            None => Patch::Apply(body),
        };
        // Each of these choices spares the API server a pass over the whole document.
        let params = PatchParams::apply(MANAGER).validation_ignore();
        let written = self.api.patch_metadata(&self.name, &params, &patch).await?;
        Ok(written.metadata.resource_version.unwrap_or_default())
    }
}
