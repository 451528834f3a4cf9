//! Kubernetes quantities, and the resources that cost money.

use crate::model::{GIB, Resources};
use serde::Deserialize;
use std::collections::BTreeMap;

const ACCELERATOR_RESOURCES: [&str; 5] = [
    "nvidia.com/gpu",
    "amd.com/gpu",
    "aws.amazon.com/neuron",
    "aws.amazon.com/neuroncore",
    "habana.ai/gaudi",
];
const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", 1024.0),
    ("Mi", 1024.0 * 1024.0),
    ("Gi", GIB),
    ("Ti", GIB * 1024.0),
    ("Pi", GIB * 1024.0 * 1024.0),
    ("Ei", GIB * GIB),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

fn parse(text: &str) -> Option<f64> {
    let (number, scale) = SUFFIXES
        .iter()
        .find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, *scale)))
        .unwrap_or((text, 1.0));
    let number: f64 = number.parse().ok()?;
    // Dividing keeps 100m at exactly 0.1.
    Some(if scale < 1.0 { number / (1.0 / scale).round() } else { number * scale })
        .filter(|value| value.is_finite() && *value >= 0.0)
}

/// A map such as `requests`, in which a resource may be absent. A custom resource may hold bare numbers.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(from = "BTreeMap<String, serde_json::Value>")]
pub struct ResourceList {
    cpu: Option<f64>,
    memory: Option<f64>,
    accelerators: Option<f64>,
}

impl From<BTreeMap<String, serde_json::Value>> for ResourceList {
    fn from(map: BTreeMap<String, serde_json::Value>) -> Self {
        let read =
            |name: &str| map.get(name).and_then(|value| value.as_str().map_or_else(|| value.as_f64(), parse));
        Self {
            cpu: read("cpu"),
            memory: read("memory"),
            accelerators: ACCELERATOR_RESOURCES.into_iter().find_map(read),
        }
    }
}

impl ResourceList {
    /// What it lists, with the rest from `otherwise`.
    pub fn over(self, otherwise: Resources) -> Resources {
        Resources {
            // Kubernetes counts no finer than a nanocore, so this rounding only removes the float's error.
            millicpu: self.cpu.map_or(otherwise.millicpu, |cpu| (cpu * 1e9).round() / 1e6),
            memory_bytes: self.memory.unwrap_or(otherwise.memory_bytes),
            accelerators: self.accelerators.unwrap_or(otherwise.accelerators),
            pods: otherwise.pods,
        }
    }

    pub fn or_zero(self) -> Resources {
        self.over(Resources::default())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_form_of_quantity_is_read() {
        for (text, value) in [
            ("100m", 0.1),
            ("1.5Gi", 1_610_612_736.0),
            ("1e3", 1000.0),
            ("1E3", 1000.0),
            ("12e-1", 1.2),
            ("129M", 129_000_000.0),
            ("1E", 1e18),
            ("2Ki", 2048.0),
            ("250000000n", 0.25),
            ("500u", 0.0005),
            ("+.5", 0.5),
            ("7k", 7000.0),
        ] {
            assert_eq!(super::parse(text), Some(value), "{text}");
        }
        for text in ["", "Gi", "1K", "inf", "NaN", "-1", "1e999"] {
            assert_eq!(super::parse(text), None, "{text}");
        }
    }
}
