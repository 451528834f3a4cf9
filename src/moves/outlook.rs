//! What would move, and what blocks the rest. This is its JSON form too.

use super::planner::{GroupNode, Verdict};
use crate::model::{GroupName, HOURS_PER_MONTH, NodeName, Workload};
use serde::{Serialize, Serializer, ser::SerializeStruct};

#[derive(Clone, Default, Serialize)]
pub struct Outlook {
    /// Whether the return to spot is on.
    pub enabled: bool,
    /// Every on-demand node of a ranked group.
    pub nodes: Vec<NodeOutlook>,
    /// Set where the autoscaler's flags could not be read.
    pub assumption: Option<String>,
    /// `None` where it has not been worked out.
    pub consolidation: Option<std::sync::Arc<Consolidation>>,
}

#[derive(Clone, Default, Serialize)]
pub struct Consolidation {
    pub enabled: bool,
    /// Every node of a ranked group. Those that would move come first, in their order.
    pub nodes: Vec<NodeOutlook>,
    pub pins: Vec<Pin>,
}

/// A workload whose pods keep nodes that could otherwise be emptied.
#[derive(Clone, Serialize)]
pub struct Pin {
    pub workload: Workload,
    pub nodes: usize,
    pub monthly_cost: f64,
    pub why: String,
}

impl Outlook {
    /// The moves to begin now. Returns wait while there are nodes to consolidate, since the two plans do not know of each other.
    pub fn to_begin(&self, free_slots: usize) -> Vec<(NodeOutlook, super::Relocation)> {
        let next = |nodes: &[NodeOutlook]| {
            let movable = nodes.iter().filter_map(|one| {
                Some((one, one.verdict.as_ref().ok().filter(|relocation| relocation.is_next)?))
            });
            Vec::from_iter(
                movable.take(free_slots).map(|(one, relocation)| (one.clone(), relocation.clone())),
            )
        };
        let consolidating =
            self.consolidation.as_ref().filter(|plan| plan.enabled).map(|plan| next(&plan.nodes));
        consolidating
            .filter(|nodes| !nodes.is_empty())
            .or_else(|| self.enabled.then(|| next(&self.nodes)))
            .unwrap_or_default()
    }

    pub fn all_nodes(&self) -> impl Iterator<Item = &NodeOutlook> {
        self.nodes
            .iter()
            .chain(self.consolidation.iter().filter(|plan| plan.enabled).flat_map(|plan| &plan.nodes))
    }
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
        let mut fields = serializer.serialize_struct("NodeOutlook", 8)?;
        fields.serialize_field("node", &self.node)?;
        fields.serialize_field("group", &self.group)?;
        fields.serialize_field("to", &relocation.map(|one| &one.to))?;
        fields.serialize_field("together_with", relocation.map_or(&[][..], |one| &one.together_with))?;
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
