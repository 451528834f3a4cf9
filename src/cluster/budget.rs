//! PodDisruptionBudgets: which pods each covers, and whether it allows an eviction now.

use super::{Meta, Slim};
use crate::model::Requirement;
use serde::Deserialize;
use smol_str::SmolStr;
use std::collections::BTreeMap;

pub type Budget = Slim<BudgetSpec, BudgetStatus>;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct BudgetSpec {
    /// An absent one selects nothing, and an empty one everything.
    selector: Option<Selector>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    match_labels: BTreeMap<SmolStr, SmolStr>,
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    pub disruptions_allowed: i32,
}

impl Budget {
    /// For a pod of its own namespace.
    pub fn covers(&self, pod: &Meta) -> bool {
        self.spec.selector.as_ref().is_some_and(|selector| {
            selector.match_labels.iter().all(|(key, value)| pod.label(key) == Some(value))
                && selector
                    .match_expressions
                    .iter()
                    .all(|wanted| wanted.accepts(pod.label(&wanted.key)) != Some(false))
        })
    }
}
