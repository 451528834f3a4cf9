//! The output ConfigMap as the publisher needs it, and the newest state known of it.

use crate::{
    cluster::{Access, Cluster, KubeError, Permission},
    model::Source,
    ranking::{
        decision::{Checksum, Document},
        record::{ANNOTATION, ORIGINAL_KEY, PRIORITIES_KEY},
    },
    sources::{Inputs, Published},
};
use std::{collections::VecDeque, sync::Arc};

/// More writes than a watch ever lags behind.
const SUPERSEDED_KEPT: usize = 64;

#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub document: &'a str,
    pub annotation: &'a str,
    /// A table to keep. It goes in the same patch as the document that replaces it, so it cannot be lost between two.
    pub original: Option<&'a str>,
}

pub trait OutputStore: Send + Sync + 'static {
    fn permission(&self) -> Permission;

    fn read(&self) -> impl Future<Output = Result<Option<Published>, KubeError>> + Send;

    /// Returns the new resource version. Fails with 409 or 404 if the ConfigMap no longer has `version`.
    fn write(
        &self,
        version: Option<&str>,
        write: Write,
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

    async fn write(&self, version: Option<&str>, write: Write<'_>) -> Result<String, KubeError> {
        let data = [(PRIORITIES_KEY, write.document)]
            .into_iter()
            .chain(write.original.map(|table| (ORIGINAL_KEY, table)));
        self.cluster
            .write_config_map(
                Access::WriteOutput,
                &self.name,
                version,
                data.collect(),
                (ANNOTATION, write.annotation),
            )
            .await
    }
}

/// Merges what the watch delivers with the replies to this process's own calls, which are often newer.
#[derive(Default)]
pub struct Live {
    newest: Option<Published>,
    /// Outlives the ConfigMap, so that deleting that loses nothing.
    last_kept: Option<Arc<str>>,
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

    /// The user's table, if the ConfigMap does not yet have it under its own key.
    pub fn original_to_keep(&self) -> Option<Arc<str>> {
        match &self.newest {
            Some(newest) => newest.original.clone().filter(|_| !newest.is_original_kept),
            None => self.last_kept.clone(),
        }
    }

    pub fn written(&mut self, resource_version: String, document: &Document) {
        let original = self.newest.as_ref().map_or(&self.last_kept, |newest| &newest.original).clone();
        self.take_from_reply(Some(Published {
            resource_version,
            table: Some(document.text.as_str().into()),
            sha256: Some(document.sha256),
            stops_moves_until: self.newest.as_ref().and_then(|newest| newest.stops_moves_until),
            is_original_kept: original.is_some(),
            original,
        }));
    }

    fn replace(&mut self, newest: Option<Published>) -> Option<Published> {
        if let Some(newest) = &newest {
            self.last_kept = newest.original.clone().filter(|_| newest.is_original_kept);
        }
        std::mem::replace(&mut self.newest, newest)
    }

    pub fn take_from_watch(&mut self, inputs: &Inputs) {
        let revision = inputs.revision(&[Source::Output]);
        let is_superseded =
            inputs.published.as_ref().is_some_and(|seen| self.superseded.contains(&seen.resource_version));
        if std::mem::replace(&mut self.watch_revision, revision) != revision && !is_superseded {
            self.replace(inputs.published.clone());
        }
    }

    pub fn take_from_reply(&mut self, newest: Option<Published>) {
        let older = self.replace(newest);
        if let Some(older) = older.filter(|older| Some(older) != self.newest.as_ref()) {
            self.superseded.push_front(older.resource_version);
            self.superseded.truncate(SUPERSEDED_KEPT);
        }
    }
}
