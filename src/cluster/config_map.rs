//! Reads, watches and writes ConfigMaps by name.

use super::{Access, Cluster, KubeError, MANAGER, Permission, Watch, request, watch::by_name};
use k8s_openapi::api::core::v1 as api;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct ConfigMap {
    pub name: String,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub data: BTreeMap<String, String>,
    pub binary_data: BTreeMap<String, Vec<u8>>,
    /// Each field manager, with the keys of `data` that it has written.
    writers: Vec<(String, Vec<String>)>,
}

impl ConfigMap {
    pub fn writers_of(&self, key: &str) -> impl Iterator<Item = &str> {
        self.writers
            .iter()
            .filter(move |(_, keys)| keys.iter().any(|own| own == key))
            .map(|(manager, _)| &**manager)
    }
}

fn plain(object: api::ConfigMap) -> ConfigMap {
    let writers = object.metadata.managed_fields.into_iter().flatten().filter_map(|entry| {
        let fields = entry.fields_v1?.0;
        let keys = fields.get("f:data")?.as_object()?.keys().filter_map(|key| key.strip_prefix("f:"));
        Some((entry.manager?, keys.map(str::to_owned).collect()))
    });
    ConfigMap {
        name: object.metadata.name.unwrap_or_default(),
        resource_version: object.metadata.resource_version.unwrap_or_default(),
        labels: object.metadata.labels.unwrap_or_default(),
        annotations: object.metadata.annotations.unwrap_or_default(),
        data: object.data.unwrap_or_default(),
        binary_data: object.binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).collect(),
        writers: writers.collect(),
    }
}

fn named(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

impl Cluster {
    pub async fn config_map(&self, name: &str) -> Result<Option<ConfigMap>, KubeError> {
        let permission =
            Permission::cluster_wide(&["get"], "", "configmaps").within(&self.namespace, Some(name));
        Ok(request(&permission, self.namespaced().get_opt(name)).await?.map(plain))
    }

    pub fn watch_config_map(&self, access: Access, name: &str) -> Watch<ConfigMap> {
        Watch::new(
            access.permission(&self.namespace, Some(name)),
            kube::Api::namespaced(self.watch_client.clone(), &self.namespace),
            by_name(name),
            plain,
        )
    }

    /// Applies no fields, so that it takes nothing from a user who creates the ConfigMap at the same moment.
    pub async fn create_empty_config_map(&self, access: Access, name: &str) -> Result<(), KubeError> {
        self.patch_config_map(access, name, Patch::Apply(named(name))).await.map(drop)
    }

    /// Sets some keys and one annotation, and returns the new resource version.
    ///
    /// It fails with 409 or 404 unless the ConfigMap still has `version`. With none, the ConfigMap is created.
    pub async fn write_config_map(
        &self,
        access: Access,
        name: &str,
        version: Option<&str>,
        data: BTreeMap<&str, &str>,
        (annotation, note): (&str, &str),
    ) -> Result<String, KubeError> {
        let mut body = named(name);
        body["metadata"]["annotations"] = json!({annotation: note});
        body["data"] = json!(data);
        let patch = match version {
            Some(version) => {
                body["metadata"]["resourceVersion"] = json!(version);
                Patch::Strategic(body)
            }
            None => Patch::Apply(body),
        };
        self.patch_config_map(access, name, patch).await
    }

    /// Sets one text and one binary key, unless it no longer has `version`.
    pub async fn write_binary_config_map(
        &self,
        access: Access,
        name: &str,
        version: &str,
        (key, text): (&str, &str),
        (binary_key, bytes): (&str, Vec<u8>),
    ) -> Result<String, KubeError> {
        let body = json!({
            "metadata": {"resourceVersion": version},
            "data": {key: text, binary_key: null},
            "binaryData": {key: null, binary_key: k8s_openapi::ByteString(bytes)},
        });
        self.patch_config_map(access, name, Patch::Merge(body)).await
    }

    async fn patch_config_map(
        &self,
        access: Access,
        name: &str,
        patch: Patch<Value>,
    ) -> Result<String, KubeError> {
        // Skipping validation, and asking for only the metadata back, each spare the API server a pass over the data.
        let params = PatchParams::apply(MANAGER).validation_ignore();
        let (api, permission) =
            (self.namespaced::<api::ConfigMap>(), access.permission(&self.namespace, Some(name)));
        let written = request(&permission, api.patch_metadata(name, &params, &patch)).await?;
        Ok(written.metadata.resource_version.unwrap_or_default())
    }
}
