//! What the planner says of one node, or of one workload. This is its JSON form too.

use crate::{
    inputs::snapshot::Snapshot,
    model::{GroupName, HOURS_PER_MONTH, MoveReason, NodeName, Workload},
    moves::{Blocker, EvictionBlocker, GroupNode, Relocation},
};
use serde::{Serialize, Serializer, ser::SerializeStruct};

/// Where a node's pods can go, or everything that keeps it, with the lasting blockers first.
/// Boxed, since nearly all of the thousands of nodes in a plan stay.
pub type Verdict = Result<Box<Relocation>, Vec<Blocker>>;

/// A workload whose pods keep nodes that could otherwise be emptied.
#[derive(Clone, Serialize)]
pub struct Pin {
    pub workload: Workload,
    pub nodes: usize,
    pub monthly_cost: f64,
    pub why: String,
    #[serde(skip)]
    pub blocker: EvictionBlocker,
}

#[derive(Clone)]
pub struct NodeOutlook {
    pub node: NodeName,
    pub group: GroupName,
    /// After discounts, and before commitments.
    pub hourly_cost: Option<f64>,
    pub verdict: Verdict,
}

impl NodeOutlook {
    pub fn new(node: &GroupNode, snapshot: &Snapshot, verdict: Verdict) -> Self {
        Self {
            node: node.name.into(),
            group: node.group.name.clone(),
            hourly_cost: node.price(snapshot).map(|price| price.paid()),
            verdict,
        }
    }

    pub fn blockers(&self) -> impl Iterator<Item = String> {
        let has_remedies = !self.first_blocker().is_some_and(Blocker::is_final);
        let all = self.verdict.as_ref().err().into_iter().flatten();
        all.map(move |blocker| if has_remedies { blocker.explained() } else { blocker.to_string() })
    }

    /// An hour's, where only the lack of a rule keeps it.
    pub fn saving_but_for_a_rule(&self) -> Option<f64> {
        if let Blocker::NotOptedIn(saving) = self.first_blocker()? { *saving } else { None }
    }

    /// The one that lasts the longest.
    pub fn first_blocker(&self) -> Option<&Blocker> {
        self.verdict.as_ref().err()?.first()
    }
}

impl Relocation {
    /// A return always names the spot group that it goes to, also where it buys nothing there.
    pub fn named_group(&self) -> Option<&GroupName> {
        self.to.as_ref().or(self.group_with_room.as_ref().filter(|_| self.reason == MoveReason::ReturnToSpot))
    }
}

/// The texts are made only when they are asked for, since the controller keeps thousands of these.
impl Serialize for NodeOutlook {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (relocation, blockers) = (self.verdict.as_deref().ok(), Vec::from_iter(self.blockers()));
        let mut fields = serializer.serialize_struct("NodeOutlook", 8)?;
        fields.serialize_field("node", &self.node)?;
        fields.serialize_field("group", &self.group)?;
        fields.serialize_field("to", &relocation.and_then(Relocation::named_group))?;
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
