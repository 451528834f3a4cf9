//! PodDisruptionBudgets, and the label selectors that they and pods have.

use super::Slim;
use crate::model::{Budget, LabelSelector, Requirement};
use serde::Deserialize;
use smol_str::SmolStr;
use std::collections::BTreeMap;

pub type BudgetObject = Slim<BudgetSpec, BudgetStatus>;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct BudgetSpec {
    selector: Option<Selector>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Selector {
    match_labels: BTreeMap<SmolStr, SmolStr>,
    match_expressions: Vec<Requirement>,
}

impl Selector {
    pub(super) fn slim(&self) -> LabelSelector {
        let labels = self.match_labels.iter().map(|(key, value)| Requirement::equals(key, value));
        LabelSelector(labels.chain(self.match_expressions.iter().cloned()).collect())
    }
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
