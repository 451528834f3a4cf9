//! One thing that an owner does, and what it does to a copy of the cluster. A line is a list of these.

use super::{
    new_group::NewGroup,
    proposal::{Emptying, Proposal},
    remedy::Remedy,
    table::Table,
    template_tags::GroupTags,
};
use crate::{inputs::hints::Key, model::*};
use jiff::SignedDuration;
use smol_str::SmolStr;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    SetFlag(Flag),
    SetTable(Table),
    Resize {
        group: GroupName,
        min: u32,
        max: u32,
    },
    /// Installs the helper if need be, with that setting on.
    RunHelper(Option<HelperSetting>),
    /// For every group.
    AddRule(MoveReason),
    AddGroup(Box<NewGroup>),
    /// Those by which the autoscaler grows each group from zero.
    AddTags(BTreeMap<GroupName, GroupTags>),
    /// By a node selector for that label.
    KeepOnDemand {
        workloads: BTreeSet<Workload>,
        label: (SmolStr, SmolStr),
    },
    /// With the helper, if that is missing. It takes a part of `Drain` off the owner's hands, and no promise rests on it.
    AddDrainRule(Vec<GroupName>),
    Drain(Emptying),
    Free {
        remedy: Remedy,
        workloads: BTreeSet<Workload>,
    },
    RemoveSelector {
        workloads: BTreeSet<Workload>,
        keys: BTreeSet<SmolStr>,
    },
    LowerRequests(Oversized),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Flag {
    ScaleDown,
    Threshold(f64),
    /// For both of its waits.
    Waits(SignedDuration),
    EvictLocalStorage,
    EvictSystemPods,
    IgnoreDaemonSets,
    PriorityExpander,
    StartupTaint(SmolStr),
}

/// Each is named as its flag is.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum HelperSetting {
    ReturnToSpot,
    Consolidate,
    RestartSingleReplicas,
}

impl Flag {
    /// The names of the flags, without dashes in front, and their values.
    pub fn words(&self) -> Vec<(&'static str, String)> {
        let one = |name, value: &dyn ToString| vec![(name, value.to_string())];
        match self {
            Self::ScaleDown => one("scale-down-enabled", &true),
            Self::Threshold(share) => one("scale-down-utilization-threshold", &share),
            Self::Waits(wait) => ["scale-down-unneeded-time", "scale-down-delay-after-add"]
                .map(|name| (name, format!("{}m", wait.as_mins())))
                .into(),
            Self::EvictLocalStorage => one("skip-nodes-with-local-storage", &false),
            Self::EvictSystemPods => one("skip-nodes-with-system-pods", &false),
            Self::IgnoreDaemonSets => one("ignore-daemonsets-utilization", &true),
            Self::PriorityExpander => one("expander", &"priority,least-waste"),
            Self::StartupTaint(key) => one("startup-taint", key),
        }
    }

    pub fn as_typed(&self) -> String {
        Vec::from_iter(self.words().into_iter().map(|(name, value)| format!("--{name}={value}"))).join(" ")
    }

    fn apply(&self, autoscaler: &mut AutoscalerSettings) {
        match *self {
            Self::ScaleDown => autoscaler.removes_nodes = true,
            Self::Threshold(share) => autoscaler.utilization_threshold = share,
            Self::Waits(wait) => (autoscaler.unneeded_time, autoscaler.delay_after_add) = (wait, wait),
            Self::EvictLocalStorage => autoscaler.skips_local_storage = false,
            Self::EvictSystemPods => autoscaler.skips_system_pods = false,
            Self::IgnoreDaemonSets => autoscaler.ignores_daemonsets = true,
            Self::PriorityExpander => autoscaler.follows_priorities = Some(true),
            Self::StartupTaint(ref key) => autoscaler.ignored_taints.push(key.clone()),
        }
    }
}

pub fn rule_for_every_group(reason: MoveReason) -> String {
    format!("{{match: {{}}, {}: true}}", reason.rule())
}

impl Proposal {
    pub fn with(&self, actions: &[Action]) -> Self {
        let mut changed = self.clone();
        actions.iter().for_each(|action| action.apply(&mut changed));
        changed
    }
}

impl Action {
    pub fn apply(&self, proposal: &mut Proposal) {
        match self {
            Self::SetFlag(flag) => flag.apply(&mut proposal.cluster.autoscaler),
            Self::SetTable(table) => proposal.set_table(Some(table.clone())),
            Self::Resize { group, min, max } => {
                let groups = Arc::make_mut(&mut proposal.snapshot.groups).iter_mut();
                groups
                    .filter(|one| one.name == *group)
                    .for_each(|one| (one.min_size, one.max_size) = (*min, *max));
            }
            Self::RunHelper(setting) => {
                let moves = proposal.helper.get_or_insert_default();
                // The chart's switch for all moves also sets the flag of the return to spot.
                moves.return_to_spot |= setting.is_some();
                moves.consolidates |= *setting == Some(HelperSetting::Consolidate);
                moves.restarts_single_replicas |= *setting == Some(HelperSetting::RestartSingleReplicas);
            }
            Self::AddRule(reason) => {
                proposal.set_hint(Key::Rules, proposal.rules_with(&rule_for_every_group(*reason)));
            }
            Self::AddGroup(new) => {
                Arc::make_mut(&mut proposal.snapshot.managed_groups)
                    .insert(new.group_name(), new.nodes.clone());
                Arc::make_mut(&mut proposal.snapshot.groups).push(new.as_group());
                proposal.added_groups.push((**new).clone());
            }
            Self::AddTags(tags) => {
                for group in Arc::make_mut(&mut proposal.snapshot.groups) {
                    if let Some(added) = tags.get(&group.name) {
                        group.tags = (*group.tags).clone().into_iter().chain(added.clone()).collect();
                    }
                }
            }
            Self::KeepOnDemand { workloads, label } => keep_on_demand(workloads, label, proposal),
            Self::AddDrainRule(_) => proposal.may_have_the_helper = true,
            Self::Drain(emptying) => proposal.emptying = Some(emptying.clone()),
            Self::LowerRequests(oversized) => {
                let freed = oversized.freed();
                for alike in proposal
                    .pods_of(&self.workloads())
                    .filter(|alike| oversized.holds_for(&alike.spec.shape.requests))
                {
                    let requests = &mut Arc::make_mut(&mut Arc::make_mut(&mut alike.spec).shape).requests;
                    requests.millicpu = requests.millicpu.saturating_sub(freed.millicpu);
                    requests.mib = requests.mib.saturating_sub(freed.mib);
                }
                proposal.oversized.retain(|one| one != oversized);
            }
            Self::Free { remedy, workloads } => remedy.apply(workloads, proposal),
            Self::RemoveSelector { workloads, keys } => {
                for alike in proposal.pods_of(workloads) {
                    let shape = Arc::make_mut(&mut Arc::make_mut(&mut alike.spec).shape);
                    let terms = shape.affinity.iter_mut().chain([&mut shape.selector]);
                    terms.for_each(|conditions| conditions.retain(|one| !keys.contains(&one.key)));
                    if shape.affinity.iter().any(Vec::is_empty) {
                        shape.affinity.clear();
                    }
                }
            }
        }
        if !matches!(self, Self::Free { remedy, .. } if !remedy.restarts_pods()) {
            let restarted =
                proposal.pods_of(&self.workloads()).map(|alike| alike.replicas.len()).sum::<usize>();
            proposal.restarts += restarted;
        }
    }

    /// Whether the group could be left without a node because of it, if its minimum size allows that.
    pub fn may_empty(&self, name: &GroupName) -> bool {
        match self {
            Self::Resize { group, .. } => group == name,
            Self::Drain(emptying) => emptying.groups.contains(name),
            Self::SetFlag(flag) => !matches!(flag, Flag::PriorityExpander | Flag::StartupTaint(_)),
            Self::RunHelper(_) | Self::AddRule(_) | Self::Free { .. } | Self::LowerRequests(_) => true,
            Self::SetTable(_)
            | Self::AddGroup(_)
            | Self::AddTags(_)
            | Self::KeepOnDemand { .. }
            | Self::AddDrainRule(_)
            | Self::RemoveSelector { .. } => false,
        }
    }

    /// Those that it changes.
    pub fn workloads(&self) -> BTreeSet<Workload> {
        match self {
            Self::KeepOnDemand { workloads, .. }
            | Self::Free { workloads, .. }
            | Self::RemoveSelector { workloads, .. } => workloads.clone(),
            Self::LowerRequests(oversized) => [oversized.workload.clone()].into(),
            _ => BTreeSet::new(),
        }
    }
}

/// A pod that restarts on an on-demand node is taken to stay on the same one.
fn keep_on_demand(
    workloads: &BTreeSet<Workload>,
    (key, value): &(SmolStr, SmolStr),
    proposal: &mut Proposal,
) {
    let on_spot = proposal.nodes_of(|group| group.usual_market() == Market::Spot);
    for alike in proposal.pods_of(workloads) {
        Arc::make_mut(&mut Arc::make_mut(&mut alike.spec).shape)
            .selector
            .push(Requirement::equals(key, value));
        alike.replicas.iter_mut().for_each(|one| drop(one.node.take_if(|node| on_spot.contains(node))));
    }
}
