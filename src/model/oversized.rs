//! Workloads that request far more than their VerticalPodAutoscaler recommends.

use super::{Amounts, Workload};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Oversized {
    pub workload: Workload,
    pub requests: Vec<LowerRequest>,
}

/// In millicores or MiB.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LowerRequest {
    pub container: SmolStr,
    pub resource: Requested,
    pub from: u64,
    pub to: u64,
}

/// Prints as Kubernetes names it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Requested {
    Cpu,
    Memory,
}

impl Requested {
    pub fn quantity(self, amount: u64) -> String {
        format!("{amount}{}", if self == Self::Cpu { "m" } else { "Mi" })
    }
}

impl Oversized {
    fn total(&self, amount: impl Fn(&LowerRequest) -> u64) -> Amounts {
        let of = |resource| {
            let own = self.requests.iter().filter(|one| one.resource == resource);
            own.map(&amount).fold(0, u64::saturating_add)
        };
        Amounts { millicpu: of(Requested::Cpu), mib: of(Requested::Memory), ..Amounts::default() }
    }

    /// What each of its pods would no longer request.
    pub fn freed(&self) -> Amounts {
        self.total(|one| one.from.saturating_sub(one.to))
    }

    /// Not so where the VerticalPodAutoscaler has lowered the pod's requests by itself.
    pub fn holds_for(&self, pod: &Amounts) -> bool {
        let written = self.total(|one| one.from);
        // Each container's memory was rounded up by itself.
        pod.millicpu >= written.millicpu && pod.mib + self.requests.len() as u64 >= written.mib
    }
}
