//! What would return to spot, and what blocks the rest. This is its JSON form too.

use super::planner::{GroupNode, Verdict};
use crate::model::{GroupName, HOURS_PER_MONTH, NodeName};
use serde::Serialize;

#[derive(Clone, Default, Serialize)]
pub struct Outlook {
    pub enabled: bool,
    /// Every on-demand node of a ranked group.
    pub nodes: Vec<NodeOutlook>,
}

#[derive(Clone, Serialize)]
pub struct NodeOutlook {
    pub node: NodeName,
    pub group: GroupName,
    pub to: Option<GroupName>,
    pub new_nodes: Option<u32>,
    pub monthly_saving: Option<f64>,
    pub blocked_by: Option<String>,
    #[serde(skip)]
    pub verdict: Verdict,
}

impl NodeOutlook {
    pub fn new(running: &GroupNode, verdict: Verdict) -> Self {
        let relocation = verdict.as_ref().ok();
        Self {
            node: running.name.into(),
            group: running.group.name.clone(),
            to: relocation.map(|one| one.to.clone()),
            new_nodes: relocation.map(|one| one.new_nodes),
            monthly_saving: relocation.map(|one| one.hourly_saving() * HOURS_PER_MONTH),
            blocked_by: verdict.as_ref().err().map(ToString::to_string),
            verdict,
        }
    }
}
