//! Keeps the journal in its ConfigMap, where that is allowed.

use crate::{
    cluster::{Access, Cluster, ConfigMap, KubeError},
    sources::stored_journal::{KEY, VERSION},
};

pub trait JournalStore: Send + Sync + 'static {
    fn read(&self) -> impl Future<Output = Result<Option<ConfigMap>, KubeError>> + Send;
    fn create(&self) -> impl Future<Output = Result<(), KubeError>> + Send;
    /// Returns the new resource version. Fails with 409 or 404 if it no longer has `version`.
    fn write(&self, version: &str, bytes: Vec<u8>) -> impl Future<Output = Result<String, KubeError>> + Send;
}

pub struct KubeJournal {
    pub cluster: Cluster,
    pub name: String,
}

impl JournalStore for KubeJournal {
    async fn read(&self) -> Result<Option<ConfigMap>, KubeError> {
        self.cluster.config_map(&self.name).await
    }

    async fn create(&self) -> Result<(), KubeError> {
        self.cluster.create_empty_config_map(Access::KeepJournal, &self.name).await
    }

    async fn write(&self, version: &str, bytes: Vec<u8>) -> Result<String, KubeError> {
        self.cluster
            .write_binary_config_map(Access::KeepJournal, &self.name, version, VERSION, (KEY, bytes))
            .await
    }
}
