//! Every kind of change. Each says where it applies, and which actions make it.

mod emptying;
mod flags;
mod minimum_sizes;
mod moves;
mod on_demand_group;
mod pins;
mod ranking;
mod requests;
mod selectors;
mod spot_group;

pub use spot_group::changes as spot_groups;

use super::{
    Request,
    action::Action,
    alike_groups::{AlikeGroups, Member},
    new_group::NewGroup,
    proposal::Proposal,
};
use crate::model::ShortNames;

/// What a change must save, as a share of today's bill.
pub const LEAST_SAVING: f64 = 0.02;

/// In the order in which they are tried: the least work first.
pub const KINDS: [fn(&Proposal, Request) -> Vec<Change>; 10] = [
    minimum_sizes::changes,
    flags::changes,
    ranking::changes,
    emptying::changes,
    moves::changes,
    spot_group::changes,
    on_demand_group::changes,
    pins::changes,
    selectors::changes,
    requests::changes,
];

/// Its names are part of the JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    ResizeGroup,
    AutoscalerFlag,
    RunHelper,
    DrainGroup,
    Consolidate,
    ReturnToSpot,
    RestartSingleReplicas,
    AddSpotGroup,
    AddOnDemandGroup,
    FreeWorkloads,
    RemoveSelector,
    LowerRequests,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub kind: Kind,
    /// Tells it from the other changes of its module, so that each is tried once.
    pub subject: String,
    pub summary: String,
    pub actions: Vec<Action>,
}

impl Change {
    /// For one whose summary depends on no earlier line.
    fn new(kind: Kind, summary: String, actions: Vec<Action>) -> Self {
        Self { kind, subject: summary.clone(), summary, actions }
    }

    pub fn new_groups(&self) -> impl Iterator<Item = &NewGroup> {
        self.actions
            .iter()
            .filter_map(|action| if let Action::AddGroup(new) = action { Some(&**new) } else { None })
    }
}

/// Asks for a change to each group that costs enough for one to matter, the dearest first.
fn for_each_group(
    so_far: &Proposal,
    change: impl Fn(&AlikeGroups, &Member, &str) -> Option<Change>,
) -> Vec<Change> {
    let (sets, names) = (AlikeGroups::of(so_far), ShortNames::new(&so_far.snapshot.groups));
    let mut members =
        Vec::from_iter(sets.iter().flat_map(|set| set.members.iter().map(move |one| (set, one))));
    // No line changes a group that an earlier one adds.
    members.retain(|(_, one)| one.share_of_the_bill >= LEAST_SAVING && !so_far.is_added(&one.group.name));
    members.sort_by(|a, b| b.1.share_of_the_bill.total_cmp(&a.1.share_of_the_bill));
    members.into_iter().filter_map(|(set, one)| change(set, one, names.of(&one.group.name))).collect()
}

/// Whether its nodes would go once they are empty.
fn can_be_emptied(member: &Member, so_far: &Proposal) -> bool {
    member.is_replaceable && !member.group.instances.is_empty() && so_far.cluster.autoscaler.removes_nodes
}
