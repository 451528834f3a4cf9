//! The return to spot, as decisions alone: the state of a move, what to do next, and what earlier moves teach.

pub mod drain;
mod lessons;
mod machine;
mod outlook;
#[cfg(test)]
mod tests;

pub use lessons::Lessons;
pub use machine::{Action, Cordon, Seen, Undo};
pub use outlook::{NodeOutlook, Outlook};

use crate::{
    journal::Return,
    model::{GroupName, NodeName, PodUid, Requirement},
};
use drain::Relocation;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const VERSION: u32 = 1;

/// The last two are only ever told, since the node then has no state.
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
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Step {
    MakingRoom,
    Cordoned,
    Evicting,
    Emptied,
    Finished,
    Undone,
}

/// For each controller of pods, how often in a row moves have displaced its pods.
pub type Hops = BTreeMap<String, u8>;

/// All that a new leader needs to finish or undo a move. It is stored on the node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    version: u32,
    pub step: Step,
    /// When it last made progress.
    pub since: Timestamp,
    pub to: GroupName,
    pub new_nodes: u32,
    pub hourly_saving: f64,
    pub targets: Vec<GroupName>,
    pub only_on: Vec<Requirement>,
    pub placeholder_namespace: String,
    /// Set as evictions begin: the pods for which room was made.
    pub pods: BTreeSet<PodUid>,
    /// The pod whose turn it is, and the nodes that held room for it and the rest when its turn came.
    pub leaving: Option<PodUid>,
    pub rooms: BTreeSet<NodeName>,
    pub evicting_from: Option<Timestamp>,
    pub hops: Hops,
    pub evictions: u32,
}

impl Move {
    pub fn begin(relocation: Relocation, placeholder_namespace: &str, now: Timestamp) -> Self {
        Self {
            version: VERSION,
            step: Step::MakingRoom,
            since: now,
            hourly_saving: crate::model::numbers::rounded(relocation.hourly_saving()),
            to: relocation.to,
            new_nodes: relocation.new_nodes,
            targets: relocation.targets,
            only_on: relocation.only_on,
            placeholder_namespace: placeholder_namespace.to_owned(),
            pods: BTreeSet::new(),
            leaving: None,
            rooms: BTreeSet::new(),
            evicting_from: None,
            hops: Hops::new(),
            evictions: 0,
        }
    }

    /// `None` for a state that this release cannot read, which is then undone.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text)
            .ok()
            .filter(|state: &Self| state.version == VERSION && state.step <= Step::Emptied)
    }

    pub fn has_evicted_all(&self) -> bool {
        self.step >= Step::Evicting && self.evictions as usize >= self.pods.len()
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl Return {
    pub fn of(node: &NodeName, step: Step, state: Option<&Move>, undo: Option<&Undo>) -> Self {
        Self {
            node: node.clone(),
            step: step.to_string().into(),
            to: state.map(|state| state.to.clone()),
            hourly_saving: state.map(|state| state.hourly_saving),
            evictions: state.map_or(0, |state| state.evictions),
            why: undo.map(|undo| undo.to_string().into()),
            backs_off: undo.is_some_and(Undo::backs_off),
            evicting_from: state.and_then(|state| state.evicting_from),
            hops: state.map(|state| state.hops.clone()).unwrap_or_default(),
        }
    }
}
