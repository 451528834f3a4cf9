//! PodDisruptionBudgets.

use super::{Slim, selectors::Selector};
use crate::model::Budget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;

pub type BudgetObject = Slim<BudgetSpec, BudgetStatus>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetSpec {
    max_unavailable: Option<IntOrString>,
    selector: Option<Selector>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    disruptions_allowed: i32,
    current_healthy: i32,
    desired_healthy: i32,
}

impl BudgetObject {
    /// `None` for a budget without a selector, which covers no pod.
    pub fn slim(&self) -> Option<Budget> {
        let selector = self.spec.selector.as_ref()?.slim();
        // Kubernetes allows an eviction under such a budget once there is a spare pod, but its owner means none.
        let is_zero = self.spec.max_unavailable.as_ref().is_some_and(|most| pods_among(most, 1) == 0);
        Some(Budget {
            selector,
            allows_an_eviction: !is_zero && self.status.disruptions_allowed > 0,
            forbids_replacing: is_zero || self.status.current_healthy < self.status.desired_healthy,
        })
    }
}

/// A number of pods, or a share of the replicas, which Kubernetes rounds up.
pub(super) fn pods_among(amount: &IntOrString, replicas: u32) -> u32 {
    match amount {
        IntOrString::Int(pods) => (*pods).try_into().unwrap_or(0),
        IntOrString::String(share) => {
            let percent = share.strip_suffix('%').and_then(|number| number.parse::<u32>().ok());
            replicas.saturating_mul(percent.unwrap_or(0)).div_ceil(100)
        }
    }
}
