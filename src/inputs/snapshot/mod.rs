//! Every input of one decision, as plain data with its own `now`.

mod file;
mod lenient;
mod redact;

pub use file::SnapshotFile;

use super::hints::Hints;
use crate::model::{
    Activities, Backoff, Catalog, Demand, Group, GroupName, NodeCount, Region, Reservation, SharedTraits,
    Source,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub now: Timestamp,
    pub region: Region,
    pub groups: Arc<Vec<Group>>,
    pub nodes: Arc<Vec<NodeCount>>,
    pub catalog: Catalog,
    #[serde(default)]
    pub hints: Arc<Hints>,
    #[serde(default)]
    pub reservations: Arc<Vec<Reservation>>,
    #[serde(default)]
    pub activities: Arc<Activities>,
    #[serde(default)]
    pub backoffs: Arc<Vec<Backoff>>,
    /// What the nodes of each group have in common.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_traits: Arc<BTreeMap<GroupName, SharedTraits>>,
    #[serde(default, skip_serializing_if = "Demand::is_empty")]
    pub demand: Arc<Demand>,
    /// The table that the user wrote by hand. It has no bearing on the ranking.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original_priorities: Option<Arc<str>>,
    /// The sources that could not be read, and why.
    #[serde(default)]
    pub gaps: BTreeMap<Source, String>,
}
