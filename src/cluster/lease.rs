//! Compare-and-swap on a Lease, as client-go does it.

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

pub struct LeaseLock {
    pub api: Api<Lease>,
    pub name: String,
    pub identity: String,
    pub duration_seconds: i32,
}

pub fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

impl LeaseLock {
    /// Reads the Lease, creating it empty if it is absent.
    ///
    /// Server-side apply lets RBAC limit `create` to this name. Applying no fields takes nothing
    /// from a contender that got there first.
    pub async fn fetch(&self) -> kube::Result<Lease> {
        if let Some(lease) = self.api.get_opt(&self.name).await? {
            return Ok(lease);
        }
        let empty =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": self.name}});
        self.api
            .patch(&self.name, &PatchParams::apply("ca-priority-helper-create"), &Patch::Apply(empty))
            .await
    }

    /// Takes or renews the Lease. `None` if it is no longer as `seen`.
    pub async fn take(&self, seen: &Lease) -> kube::Result<Option<Lease>> {
        let now = MicroTime(Timestamp::now());
        let mut spec = json!({"holderIdentity": self.identity, "leaseDurationSeconds": self.duration_seconds, "renewTime": now});
        if holder(seen) != Some(&self.identity) {
            let transitions = seen.spec.as_ref().and_then(|spec| spec.lease_transitions);
            spec["acquireTime"] = json!(now);
            spec["leaseTransitions"] = json!(transitions.map_or(0, |count| count.saturating_add(1)));
        }
        self.swap(seen, spec).await
    }

    /// Frees the Lease if this process holds it, and says whether it did.
    pub async fn release(&self) -> kube::Result<bool> {
        let Some(lease) =
            self.api.get_opt(&self.name).await?.filter(|lease| holder(lease) == Some(&self.identity))
        else {
            return Ok(false);
        };
        let spec = json!({"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": MicroTime(Timestamp::now())});
        Ok(self.swap(&lease, spec).await?.is_some())
    }

    async fn swap(&self, seen: &Lease, spec: Value) -> kube::Result<Option<Lease>> {
        let patch = json!({"metadata": {"resourceVersion": seen.metadata.resource_version}, "spec": spec});
        let params =
            PatchParams { field_manager: Some("ca-priority-helper".to_owned()), ..PatchParams::default() };
        match self.api.patch(&self.name, &params, &Patch::Merge(patch)).await {
            Ok(lease) => Ok(Some(lease)),
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
