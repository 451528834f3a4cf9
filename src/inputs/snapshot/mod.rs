//! Every input of one decision, as plain data with its own `now`.

mod anonymise;
mod file;
mod lenient;
mod redact;
pub mod running;

pub use file::{SnapshotError, SnapshotFile};

use super::hints::{Commitment, Hints, Key, Problem};
use crate::model::{
    Activities, Backoff, Catalog, Demand, Group, GroupName, InstanceEvent, ManagedGroup, Market, NodeCount,
    Os, OwnedCommitments, PastSizes, Preset, Region, Reservation, SharedTraits, Source,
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
    pub owned_commitments: Arc<OwnedCommitments>,
    /// Only commands read these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub past_sizes: Arc<BTreeMap<GroupName, PastSizes>>,
    #[serde(default)]
    pub activities: Arc<Activities>,
    #[serde(default)]
    pub backoffs: Arc<Vec<Backoff>>,
    /// What the nodes of each group have in common.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_traits: Arc<BTreeMap<GroupName, SharedTraits>>,
    /// What is known of the managed node groups that have no nodes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub managed_groups: Arc<BTreeMap<GroupName, ManagedGroup>>,
    #[serde(default, skip_serializing_if = "Demand::is_empty")]
    pub demand: Arc<Demand>,
    /// The table that the user wrote by hand, to compare the ranking with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original_priorities: Option<Arc<str>>,
    /// The table that a first install found, read as the hint `tiers`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_table: Option<Arc<Hints>>,
    /// The sources that could not be read, and why.
    #[serde(default)]
    pub gaps: BTreeMap<Source, String>,
}

impl Snapshot {
    /// Whether it matches some on-demand node, or a group that could launch one.
    pub fn could_use(&self, commitment: &Commitment) -> bool {
        let conditions = &commitment.conditions;
        let allows = |os: Os| conditions.allow_traits(None, os);
        let matches_nodes = |alike: &NodeCount| {
            let pool = alike.instance_type.as_ref().zip(alike.zone.as_ref());
            alike.market != Some(Market::Spot)
                && allows(alike.os.unwrap_or_default())
                && pool.is_some_and(|(name, zone)| conditions.allow_pool(Market::OnDemand, name, zone))
        };
        let matches_group = |group: &Group| {
            group.purchase.on_demand_among(1) > 0
                && group.image_os.is_none_or(allows)
                && conditions.describe(group)
        };
        self.groups.iter().any(matches_group) || self.nodes.iter().any(matches_nodes)
    }

    fn unusable_commitments(&self) -> impl Iterator<Item = &Commitment> {
        self.hints.commitments.iter().filter(|one| one.is_in_force(self.now) && !self.could_use(one))
    }

    /// Then nothing tells which nodes are paid for.
    pub fn has_faulty_commitments(&self) -> bool {
        let is_ignored = !self.hints.states_commitments()
            && self.hints.problems.iter().any(|problem| problem.key == Some(Key::Commitments));
        is_ignored || self.unusable_commitments().next().is_some()
    }

    /// Those in the hints' own text, and those that show only beside the cluster.
    pub fn hint_problems(&self) -> Vec<Problem> {
        let problem = |one: &Commitment| Problem {
            key: Some(Key::Commitments),
            line: Some(one.line),
            message: format!(
                "{} matches no instance type and zone of any on-demand group or node; correct or remove it",
                one.summary
            ),
        };
        self.hints.problems.iter().cloned().chain(self.unusable_commitments().map(problem)).collect()
    }

    /// What is known of every managed node group, to remember for when it has no nodes and EKS does not answer.
    pub fn last_shown(&self) -> BTreeMap<GroupName, ManagedGroup> {
        let shown = |group: &Group| {
            let by_nodes = self.node_traits.get(&group.name).map(ManagedGroup::shown_by);
            Some((group.name.clone(), by_nodes.or_else(|| self.managed_groups.get(&group.name).cloned())?))
        };
        self.groups.iter().filter(|group| group.tags.is_managed()).filter_map(shown).collect()
    }

    /// The instances that AWS took back, with or without a notice.
    pub fn spot_losses(&self) -> impl Iterator<Item = &InstanceEvent> {
        let Activities { interruptions, vanished, .. } = &*self.activities;
        let unannounced =
            self.groups.iter().filter(|group| !vanished.is_empty() && group.loses_spot_unannounced());
        let unannounced = foldhash::HashSet::from_iter(unannounced.map(|group| &group.name));
        interruptions.iter().chain(vanished.iter().filter(move |event| unannounced.contains(&event.group)))
    }

    /// Whether the table that a first install found stands in for the hint `tiers`.
    pub fn keeps_table(&self, preset: Preset) -> bool {
        preset == Preset::Balanced && self.kept_table.is_some() && !self.hints.settles_tiers()
    }

    /// The hints whose `tiers` are in force.
    pub fn tiers(&self, preset: Preset) -> &Hints {
        self.kept_table.as_ref().filter(|_| self.keeps_table(preset)).unwrap_or(&self.hints)
    }
}
