//! The output ConfigMap as the publisher needs it, and the newest state known of it.

use crate::{
    cluster::{Access, Cluster, KubeError, Permission},
    model::Source,
    ranking::{
        decision::Checksum,
        record::{ANNOTATION, PRIORITIES_KEY},
    },
    sources::{Inputs, Published},
};
use std::collections::VecDeque;

/// More writes than a watch ever lags behind.
const SUPERSEDED_KEPT: usize = 64;

pub trait OutputStore: Send + Sync + 'static {
    fn permission(&self) -> Permission;

    fn read(&self) -> impl Future<Output = Result<Option<Published>, KubeError>> + Send;

    /// Returns the new resource version. Fails with 409 or 404 if the ConfigMap no longer has `version`.
    fn write(
        &self,
        version: Option<&str>,
        document: &str,
        annotation: &str,
    ) -> impl Future<Output = Result<String, KubeError>> + Send;
}

pub struct KubeOutput {
    pub cluster: Cluster,
    pub name: String,
}

impl OutputStore for KubeOutput {
    fn permission(&self) -> Permission {
        Access::WriteOutput.permission(&self.cluster.namespace, Some(&self.name))
    }

    async fn read(&self) -> Result<Option<Published>, KubeError> {
        Ok(self.cluster.config_map(&self.name).await?.as_ref().map(Published::from))
    }

    async fn write(
        &self,
        version: Option<&str>,
        document: &str,
        annotation: &str,
    ) -> Result<String, KubeError> {
        let (key, annotation) = ((PRIORITIES_KEY, document), (ANNOTATION, annotation));
        self.cluster.write_config_map(Access::WriteOutput, &self.name, version, key, annotation).await
    }
}

/// Merges what the watch delivers with the replies to this process's own calls, which are often newer.
#[derive(Default)]
pub struct Live {
    newest: Option<Published>,
    pub watch_revision: u64,
    /// Versions that were written over, which the watch may yet deliver.
    superseded: VecDeque<String>,
}

impl Live {
    pub fn sha256(&self) -> Option<Checksum> {
        self.newest.as_ref()?.sha256
    }

    pub fn version(&self) -> Option<&str> {
        self.newest.as_ref().map(|newest| &*newest.resource_version)
    }

    pub fn take_from_watch(&mut self, inputs: &Inputs) {
        let revision = inputs.revision(&[Source::Output]);
        let is_superseded =
            inputs.published.as_ref().is_some_and(|seen| self.superseded.contains(&seen.resource_version));
        if std::mem::replace(&mut self.watch_revision, revision) != revision && !is_superseded {
            self.newest = inputs.published.clone();
        }
    }

    pub fn take_from_reply(&mut self, newest: Option<Published>) {
        let older = std::mem::replace(&mut self.newest, newest);
        if let Some(older) = older.filter(|older| Some(older) != self.newest.as_ref()) {
            self.superseded.push_front(older.resource_version);
            self.superseded.truncate(SUPERSEDED_KEPT);
        }
    }
}
