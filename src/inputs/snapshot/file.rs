//! The stored form of a snapshot. Every later release must open every version written so far.

use super::{Snapshot, lenient::Lenient};
use crate::model::Settings;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SnapshotFile {
    version: u32,
    pub settings: Settings,
    pub inputs: Snapshot,
    /// `None` where the pods could not be listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<super::running::RunningCluster>,
    /// Set where a controller was ranking the groups: its settings for moves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub controller: Option<crate::model::MoveSettings>,
    /// Never stored, since a copy that is made from old or redacted facts would not be a true one.
    #[serde(skip)]
    pub definitions: crate::model::Definitions,
}

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("it is not valid JSON ({0}); take it again with `ca-priority-helper snapshot`")]
    NotJson(serde_json::Error),
    #[error("it has no format version, so it is not a snapshot; take one with `ca-priority-helper snapshot`")]
    NotASnapshot,
    #[error(
        "it has format version {0}, and this release reads version {VERSION}; use a newer ca-priority-helper"
    )]
    Newer(u64),
    #[error("{0}; correct that, or take the snapshot again")]
    Broken(String),
}

impl SnapshotFile {
    pub const MAX_MIB: u64 = 64;

    pub fn new(settings: Settings, inputs: Snapshot) -> Self {
        Self {
            version: VERSION,
            settings,
            inputs,
            cluster: None,
            controller: None,
            definitions: Default::default(),
        }
    }

    pub fn demo() -> Result<Self, SnapshotError> {
        let inputs = serde_json::from_str(include_str!("demo.json")).map_err(SnapshotError::NotJson)?;
        Ok(Self::new(Settings::default(), inputs))
    }

    /// The cluster of `tests/data/shop`, with the c, m and r types of us-east-1 at about the prices of 2025.
    pub fn shop() -> Result<Self, SnapshotError> {
        let unzipped = flate2::read::GzDecoder::new(&include_bytes!("shop.json.gz")[..]);
        serde_json::from_reader(unzipped).map_err(SnapshotError::NotJson)
    }

    pub fn parse(text: &str) -> Result<Self, SnapshotError> {
        let json: serde_json::Value = serde_json::from_str(text).map_err(SnapshotError::NotJson)?;
        match json.get("version").and_then(|version| u64::deserialize(Lenient(version)).ok()) {
            None | Some(0) => return Err(SnapshotError::NotASnapshot),
            Some(version) if version > u64::from(VERSION) => return Err(SnapshotError::Newer(version)),
            Some(_) => {}
        }
        let file: Self = serde_path_to_error::deserialize(Lenient(&json))
            .map_err(|error| SnapshotError::Broken(format!("at {}: {}", error.path(), error.inner())))?;
        file.check().map_err(SnapshotError::Broken)?;
        Ok(file)
    }

    fn check(&self) -> Result<(), String> {
        let mut names = BTreeSet::new();
        for group in self.inputs.groups.iter() {
            if !names.insert(&group.name) {
                return Err(format!("group {:?} is listed twice", &*group.name));
            } else if group.purchase.on_demand_percent > 100 {
                return Err(format!("group {:?} has an on_demand_percent over 100", &*group.name));
            }
        }
        if self.inputs.demand.remembered.iter().any(|pods| !(0.0..1e12).contains(&pods.weight)) {
            return Err("a weight in its demand is impossible".to_owned());
        }
        let catalog = &self.inputs.catalog;
        let mut specs = catalog.specs.iter().chain(&catalog.advisor.sizes);
        match specs.find(|(_, spec)| spec.vcpus == 0 || !(0.01..1e6).contains(&spec.memory_gib)) {
            Some((instance_type, _)) => Err(format!("the size of {instance_type} is impossible")),
            None if names.is_empty() => Err("it has no groups".to_owned()),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn demo_json() -> Value {
        serde_json::to_value(SnapshotFile::demo().unwrap()).unwrap()
    }

    fn quote_scalars(value: &mut Value) {
        match value {
            Value::Number(_) | Value::Bool(_) => *value = value.to_string().into(),
            Value::Array(items) => items.iter_mut().for_each(quote_scalars),
            Value::Object(fields) => fields.values_mut().for_each(quote_scalars),
            _ => {}
        }
    }

    #[test]
    fn quoted_numbers_read_like_plain_ones() {
        let mut json = demo_json();
        quote_scalars(&mut json);
        assert_eq!(SnapshotFile::parse(&json.to_string()).unwrap(), SnapshotFile::demo().unwrap());
    }

    #[test]
    fn a_fault_is_refused_by_name() {
        for (pointer, value, says) in [
            ("/version", json!(2), "format version 2"),
            ("/version", json!(null), "not a snapshot"),
            ("/inputs/groups/1/desired", json!("many"), "at inputs.groups[1].desired"),
            ("/inputs/groups", json!([]), "no groups"),
            ("/inputs/catalog/on_demand_prices/linux/m5.xlarge", json!(-1), "not an hourly price"),
            ("/inputs/catalog/specs/m5.xlarge/vcpus", json!(0), "size of m5.xlarge"),
        ] {
            let mut json = demo_json();
            *json.pointer_mut(pointer).unwrap() = value;
            let error = SnapshotFile::parse(&json.to_string()).unwrap_err().to_string();
            assert!(error.contains(says), "{error}");
        }
    }
}
