//! Reads the JSON of `recommend`.

use serde_json::Value;

/// Whether any line has a change of one of these kinds.
pub fn has(advice: &Value, kinds: &[&str]) -> bool {
    let mut all =
        advice["changes"].as_array().unwrap().iter().flat_map(|line| line["kinds"].as_array().unwrap());
    all.any(|kind| kinds.iter().any(|one| kind == one))
}

/// `autoscaler_flags` or `helper_flags`, as they are typed.
pub fn flags(advice: &Value, field: &str) -> Vec<String> {
    advice[field]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| format!("--{name}={}", value.as_str().unwrap()))
        .collect()
}

pub fn drains(advice: &Value, group: &Value) -> bool {
    advice["drained_groups"].as_array().unwrap().contains(group)
}
