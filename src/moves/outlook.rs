//! What would return to spot, and what blocks the rest. This is its JSON form too.

use super::planner::{GroupNode, Verdict};
use crate::model::{GroupName, HOURS_PER_MONTH, NodeName};
use serde::{Serialize, Serializer, ser::SerializeStruct};

#[derive(Clone, Default, Serialize)]
pub struct Outlook {
    pub enabled: bool,
    /// Every on-demand node of a ranked group.
    pub nodes: Vec<NodeOutlook>,
    /// Set where the autoscaler's flags could not be read.
    pub assumption: Option<String>,
}

#[derive(Clone)]
pub struct NodeOutlook {
    pub node: NodeName,
    pub group: GroupName,
    pub verdict: Verdict,
}

impl NodeOutlook {
    pub fn new(node: &GroupNode, verdict: Verdict) -> Self {
        Self { node: node.name.into(), group: node.group.name.clone(), verdict }
    }

    pub fn blockers(&self) -> impl Iterator<Item = String> {
        self.verdict.as_ref().err().into_iter().flatten().map(ToString::to_string)
    }
}

/// The texts are made only when they are asked for, since the controller keeps thousands of these.
impl Serialize for NodeOutlook {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (relocation, blockers) = (self.verdict.as_ref().ok(), Vec::from_iter(self.blockers()));
        let mut fields = serializer.serialize_struct("NodeOutlook", 7)?;
        fields.serialize_field("node", &self.node)?;
        fields.serialize_field("group", &self.group)?;
        fields.serialize_field("to", &relocation.map(|one| &one.to))?;
        fields.serialize_field("new_nodes", &relocation.map(|one| one.new_nodes))?;
        fields.serialize_field(
            "monthly_saving",
            &relocation.map(|one| one.hourly_saving() * HOURS_PER_MONTH),
        )?;
        fields.serialize_field("blocked_by", &blockers.first())?;
        fields.serialize_field("blockers", &blockers)?;
        fields.end()
    }
}
