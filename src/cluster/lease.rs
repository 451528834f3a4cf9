//! Compare-and-swap on a Lease, as client-go does it.

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use std::time::Duration;

/// Holds the holder's identity and its sickness. An earlier release leaves it as it finds it.
const SICKNESS_ANNOTATION: &str = "ca-priority-helper/sickness";

/// How much of what a ranking needs a replica cannot read. Zero is healthy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sickness(pub u32);

pub struct LeaseLock {
    pub api: Api<Lease>,
    pub name: String,
    pub identity: String,
    pub duration_seconds: i32,
}

/// A Lease as it was read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LeaseRecord {
    pub resource_version: Option<String>,
    pub holder: Option<String>,
    pub duration: Option<Duration>,
    /// Only ever compared with an earlier reading, never with this pod's clock.
    pub renewed: Option<Timestamp>,
    pub transitions: Option<i32>,
    /// As the holder reports it.
    pub sickness: Sickness,
}

pub fn record(lease: Lease) -> LeaseRecord {
    let spec = lease.spec.unwrap_or_default();
    let reported = || {
        let (identity, sickness) =
            lease.metadata.annotations.as_ref()?.get(SICKNESS_ANNOTATION)?.rsplit_once(' ')?;
        sickness.parse().ok().filter(|_| spec.holder_identity.as_deref() == Some(identity))
    };
    LeaseRecord {
        sickness: Sickness(reported().unwrap_or(0)),
        resource_version: lease.metadata.resource_version,
        holder: spec.holder_identity.filter(|holder| !holder.is_empty()),
        duration: spec
            .lease_duration_seconds
            .and_then(|seconds| seconds.try_into().ok())
            .map(Duration::from_secs),
        renewed: spec.renew_time.map(|time| time.0),
        transitions: spec.lease_transitions,
    }
}

impl LeaseLock {
    /// Reads the Lease, creating it empty if it is absent.
    ///
    /// Server-side apply lets RBAC limit `create` to this name. Applying no fields takes nothing
    /// from a contender that got there first.
    pub async fn fetch(&self) -> kube::Result<LeaseRecord> {
        if let Some(lease) = self.api.get_opt(&self.name).await? {
            return Ok(record(lease));
        }
        let empty =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": self.name}});
        self.api
            .patch(&self.name, &PatchParams::apply("ca-priority-helper-create"), &Patch::Apply(empty))
            .await
            .map(record)
    }

    /// Takes or renews the Lease. False if it is no longer as `seen`.
    pub async fn take(&self, seen: &LeaseRecord, sickness: Sickness) -> kube::Result<bool> {
        let now = MicroTime(Timestamp::now());
        let mut spec = json!({"holderIdentity": self.identity, "leaseDurationSeconds": self.duration_seconds, "renewTime": now});
        if seen.holder.as_ref() != Some(&self.identity) {
            spec["acquireTime"] = json!(now);
            spec["leaseTransitions"] = json!(seen.transitions.map_or(0, |count| count.saturating_add(1)));
        }
        self.swap(seen, spec, Some(format!("{} {}", self.identity, sickness.0))).await
    }

    /// Frees the Lease if this process holds it, and says whether it did.
    pub async fn release(&self) -> kube::Result<bool> {
        let Some(lease) = self
            .api
            .get_opt(&self.name)
            .await?
            .map(record)
            .filter(|lease| lease.holder.as_ref() == Some(&self.identity))
        else {
            return Ok(false);
        };
        let spec = json!({"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": MicroTime(Timestamp::now())});
        self.swap(&lease, spec, None).await
    }

    async fn swap(&self, seen: &LeaseRecord, spec: Value, sickness: Option<String>) -> kube::Result<bool> {
        let patch = json!({"metadata": {"resourceVersion": seen.resource_version, "annotations": {SICKNESS_ANNOTATION: sickness}}, "spec": spec});
        let params =
            PatchParams { field_manager: Some("ca-priority-helper".to_owned()), ..PatchParams::default() };
        match self.api.patch(&self.name, &params, &Patch::Merge(patch)).await {
            Ok(_) => Ok(true),
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(false),
            Err(error) => Err(error),
        }
    }
}
