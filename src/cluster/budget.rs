//! PodDisruptionBudgets.

use super::{Slim, selectors::Selector};
use crate::model::Budget;
use serde::Deserialize;

pub type BudgetObject = Slim<BudgetSpec, BudgetStatus>;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct BudgetSpec {
    selector: Option<Selector>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    disruptions_allowed: i32,
}

impl BudgetObject {
    /// `None` for a budget without a selector, which covers no pod.
    pub fn slim(&self) -> Option<Budget> {
        let selector = self.spec.selector.as_ref()?.slim();
        Some(Budget { selector, allows_an_eviction: self.status.disruptions_allowed > 0 })
    }
}
