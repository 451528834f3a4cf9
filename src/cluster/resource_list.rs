//! A map of resource amounts, such as a container's `requests`.

use crate::model::{Amounts, MIB, Resources, quantity};
use serde::Deserialize;
use smol_str::SmolStr;
use std::collections::BTreeMap;

const ACCELERATOR_RESOURCES: [&str; 5] = [
    "nvidia.com/gpu",
    "amd.com/gpu",
    "aws.amazon.com/neuron",
    "aws.amazon.com/neuroncore",
    "habana.ai/gaudi",
];

/// CPU is kept in millicores, so that sums of requests are exact.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "BTreeMap<SmolStr, serde_json::Value>")]
pub struct ResourceList(BTreeMap<SmolStr, f64>);

/// A custom resource may hold bare numbers.
impl From<BTreeMap<SmolStr, serde_json::Value>> for ResourceList {
    fn from(map: BTreeMap<SmolStr, serde_json::Value>) -> Self {
        let read = |(name, value): (SmolStr, serde_json::Value)| {
            let amount = value.as_str().map_or_else(|| value.as_f64(), quantity::parse)?;
            // Kubernetes counts no finer than a nanocore, so this rounding only removes the float's error.
            let amount = if name == "cpu" { (amount * 1e9).round() / 1e6 } else { amount };
            Some((name, amount))
        };
        Self(map.into_iter().filter_map(read).collect())
    }
}

impl ResourceList {
    pub fn iter(&self) -> impl Iterator<Item = (&SmolStr, f64)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.0.get(name).copied()
    }

    /// Combines each amount in `other` with its own, which is 0 where it has none.
    pub(super) fn merge(&mut self, other: &Self, combine: impl Fn(f64, f64) -> f64) {
        for (name, amount) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            *own = combine(*own, *amount);
        }
    }

    /// What it lists, with the rest from `otherwise`.
    pub fn over(&self, otherwise: Resources) -> Resources {
        Resources {
            millicpu: self.get("cpu").unwrap_or(otherwise.millicpu),
            memory_bytes: self.get("memory").unwrap_or(otherwise.memory_bytes),
            accelerators: ACCELERATOR_RESOURCES
                .into_iter()
                .find_map(|name| self.get(name))
                .unwrap_or(otherwise.accelerators),
            pods: otherwise.pods,
        }
    }

    pub fn or_zero(&self) -> Resources {
        self.over(Resources::default())
    }

    /// `round` is up for a request and down for a node's room, so that a fit is never overstated.
    pub(super) fn amounts(&self, round: fn(f64) -> f64) -> Amounts {
        let whole = |name, unit: f64| round(self.get(name).unwrap_or(0.0) / unit) as u64;
        let other = self
            .0
            .iter()
            .filter(|(name, amount)| !["cpu", "memory", "pods"].contains(&name.as_str()) && **amount > 0.0);
        Amounts {
            millicpu: whole("cpu", 1.0),
            mib: whole("memory", MIB),
            pods: whole("pods", 1.0),
            other: other.map(|(name, amount)| (name.clone(), round(*amount) as u64)).collect(),
        }
    }
}
