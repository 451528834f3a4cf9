//! What can go wrong with a request. Each error names the permission that the request needs.

use super::Permission;
use crate::model::text::error_chain;
use std::time::Duration;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum KubeError {
    #[error("Kubernetes denied {permission}; grant that to this account in a Role or ClusterRole")]
    Denied { permission: Box<Permission> },
    #[error("Kubernetes cannot {permission}: {message}")]
    Refused { permission: Box<Permission>, code: u16, message: String },
    #[error("cannot reach Kubernetes to {permission}: {detail}")]
    Unreachable { permission: Box<Permission>, detail: String },
}

impl KubeError {
    pub(super) fn new(permission: &Permission, error: &kube::Error) -> Self {
        let permission = Box::new(permission.clone());
        match error {
            // An admission policy or a quota also answers 403, and then its own words matter.
            kube::Error::Api(status) if status.code == 403 && status.message.contains(" cannot ") => {
                Self::Denied { permission }
            }
            kube::Error::Api(status) => {
                Self::Refused { permission, code: status.code, message: status.message.clone() }
            }
            other => Self::Unreachable { permission, detail: error_chain(other) },
        }
    }

    pub fn unanswered(permission: &Permission) -> Self {
        Self::Unreachable { permission: Box::new(permission.clone()), detail: "no answer in time".to_owned() }
    }

    pub fn has_code(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }

    /// The object changed or went between reading and writing, so it must be read again.
    pub fn is_overtaken(&self) -> bool {
        self.has_code(409) || self.has_code(404)
    }
}

/// Makes one request, with a deadline.
pub(super) async fn request<T>(
    permission: &Permission,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, KubeError> {
    match tokio::time::timeout(REQUEST_TIMEOUT, call).await {
        Ok(result) => result.map_err(|error| KubeError::new(permission, &error)),
        Err(_) => Err(KubeError::unanswered(permission)),
    }
}

/// For a permission that is optional.
pub(super) fn unless_denied(outcome: Result<(), KubeError>) -> Result<(), KubeError> {
    if matches!(outcome, Err(KubeError::Denied { .. })) { Ok(()) } else { outcome }
}
