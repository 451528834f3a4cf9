//! Objects read with only the fields that are needed. A full Node or Pod is tens of kilobytes.

use crate::model::{TEMPLATE_HASH_LABEL, Workload};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use kube::{Resource, core::DynamicResourceScope};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use std::{borrow::Cow, collections::BTreeMap};

/// The fields beside `metadata` that are kept of one kind of object.
pub trait SlimKind {
    const GROUP: &str;
    const VERSION: &str;
    const KIND: &str;
    const PLURAL: &str;
}

/// `spec` and `status` are named fields: flattening would buffer all that is being skipped.
#[derive(Clone, Debug, Deserialize)]
pub struct Slim<Spec: Default, Status: Default = serde::de::IgnoredAny> {
    #[serde(default)]
    pub metadata: Meta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

/// Metadata without managed fields.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "KeptMeta")]
pub struct Meta(ObjectMeta);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KeptMeta {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    deletion_timestamp: Option<Time>,
    resource_version: Option<String>,
    creation_timestamp: Option<Time>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    owner_references: Option<Vec<OwnerReference>>,
}

impl From<KeptMeta> for Meta {
    fn from(kept: KeptMeta) -> Self {
        let KeptMeta {
            name,
            uid,
            deletion_timestamp,
            namespace,
            resource_version,
            creation_timestamp,
            labels,
            annotations,
            owner_references,
        } = kept;
        Self(ObjectMeta {
            name,
            uid,
            deletion_timestamp,
            namespace,
            resource_version,
            creation_timestamp,
            labels,
            annotations,
            owner_references,
            ..Default::default()
        })
    }
}

impl Meta {
    pub fn name(&self) -> &str {
        self.0.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.0.namespace.as_deref().unwrap_or_default()
    }

    pub fn resource_version(&self) -> &str {
        self.0.resource_version.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.0.uid.as_deref().unwrap_or_default()
    }

    /// For an object that is being deleted: when its grace period ends.
    pub fn deleted_at(&self) -> Option<jiff::Timestamp> {
        self.0.deletion_timestamp.as_ref().map(|time| time.0)
    }

    pub fn owner_uid(&self, kind: &str) -> Option<&str> {
        self.0.owner_references.as_deref()?.iter().find(|owner| owner.kind == kind).map(|owner| &*owner.uid)
    }

    pub(super) fn owners(&self) -> &[OwnerReference] {
        self.0.owner_references.as_deref().unwrap_or_default()
    }

    pub(super) fn controller(&self) -> Option<&OwnerReference> {
        self.0.owner_references.as_deref()?.iter().find(|owner| owner.controller == Some(true))
    }

    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.labels.iter().flatten().map(|(key, value)| (&**key, &**value))
    }

    pub fn created(&self) -> Option<jiff::Timestamp> {
        self.0.creation_timestamp.as_ref().map(|time| time.0)
    }

    /// The kind and name of what controls the object.
    pub fn owner(&self) -> Option<(&str, &str)> {
        let owner = self.controller().or(self.0.owner_references.as_deref()?.first())?;
        Some((&owner.kind, &owner.name))
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.0.labels.as_ref()?.get(key).map(String::as_str)
    }
}

impl<Spec: SlimKind + Default, Status: Default> Resource for Slim<Spec, Status> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        Spec::KIND.into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        Spec::GROUP.into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        Spec::VERSION.into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        Spec::PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata.0
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata.0
    }
}

pub(super) fn digest(uid: &str) -> u32 {
    Sha256::digest(uid).iter().take(4).fold(0, |id, byte| id << 8 | u32::from(*byte))
}

/// A Deployment or Argo Rollout names each of its ReplicaSets by itself and a hash, which is also a label.
/// So the workload is known from `labelled`, a pod or its ReplicaSet, without reading anything else.
pub fn workload_of(kind: &str, name: &str, labelled: &Meta) -> Workload {
    let parent = |(label, parent_kind)| {
        let parent_name = name.strip_suffix(labelled.label(label)?)?.strip_suffix('-')?;
        (kind == "ReplicaSet").then_some((parent_kind, parent_name))
    };
    let parents = [(TEMPLATE_HASH_LABEL, "Deployment"), ("rollouts-pod-template-hash", "Rollout")];
    let (kind, name) = parents.into_iter().find_map(parent).unwrap_or((kind, name));
    Workload::new(labelled.namespace(), kind, name)
}
