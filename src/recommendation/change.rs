//! One thing that a user could change, and what it does to the cluster.

use super::{new_group::NewGroup, proposal::Proposal};
use crate::{inputs::snapshot::running::Replica, model::*};
use jiff::SignedDuration;
use std::{collections::BTreeSet, sync::Arc};

#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Change {
    ReplaceGroups {
        add: Vec<NewGroup>,
        drop: Vec<GroupName>,
        /// These have labels that the new groups lack, so they stay, without nodes.
        drain: Vec<GroupName>,
    },
    DropGroup(GroupName),
    /// An on-demand group's nodes are drained once, so that their pods go to spot. The group stays.
    DrainGroup(GroupName),
    /// On-demand groups get a cheaper type of the same size as their first.
    SwitchTypes(Vec<(GroupName, InstanceType)>),
    ResizeGroup {
        group: GroupName,
        min: u32,
        max: u32,
    },
    AutoscalerFlag(Flag),
    RunHelper,
    MergeTiers {
        lower: i64,
        upper: i64,
    },
    DropTiers,
    ReturnToSpot,
    Consolidate,
    RestartSingleReplicas,
    FreeWorkloads {
        remedy: Remedy,
        workloads: BTreeSet<Workload>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    ScaleDown,
    Threshold(f64),
    /// For both of its waits.
    Waits(SignedDuration),
    EvictLocalStorage,
    EvictSystemPods,
    IgnoreDaemonSets,
}

/// What lets a workload's pods be evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    RemoveAnnotation,
    ListLocalVolumes,
    AddBudget,
    LoosenBudget,
    AddReplica,
}

impl Flag {
    /// The names of the flags, without dashes in front, and their values.
    pub fn words(self) -> Vec<(&'static str, String)> {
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
        }
    }

    fn apply(self, autoscaler: &mut AutoscalerSettings) {
        match self {
            Self::ScaleDown => autoscaler.removes_nodes = true,
            Self::Threshold(share) => autoscaler.utilization_threshold = share,
            Self::Waits(wait) => (autoscaler.unneeded_time, autoscaler.delay_after_add) = (wait, wait),
            Self::EvictLocalStorage => autoscaler.skips_local_storage = false,
            Self::EvictSystemPods => autoscaler.skips_system_pods = false,
            Self::IgnoreDaemonSets => autoscaler.ignores_daemonsets = true,
        }
    }
}

impl Change {
    pub fn apply(&self, proposal: &mut Proposal) {
        match self {
            Self::ReplaceGroups { add, drop, drain } => {
                drain.iter().for_each(|name| proposal.drain_group(name));
                drop.iter().for_each(|name| proposal.drop_group(name));
                proposal.add_groups(add);
            }
            Self::DropGroup(name) => proposal.drop_group(name),
            Self::DrainGroup(name) => proposal.drain_group(name),
            Self::SwitchTypes(groups) => {
                groups.iter().for_each(|(group, first)| proposal.change_type(group, first))
            }
            Self::ResizeGroup { group, min, max } => proposal.resize(group, *min, *max),
            Self::AutoscalerFlag(flag) => flag.apply(&mut proposal.cluster.autoscaler),
            Self::RunHelper => drop(proposal.helper.get_or_insert_default()),
            Self::MergeTiers { lower, upper } => {
                proposal.helper.get_or_insert_default();
                proposal.table.iter_mut().for_each(|table| table.merge(*lower, *upper));
            }
            Self::DropTiers => {
                proposal.helper.get_or_insert_default();
                proposal.table = None;
            }
            Self::ReturnToSpot => {
                proposal.helper.get_or_insert_default().return_to_spot = true;
                proposal.add_missing_rule(MoveReason::ReturnToSpot);
            }
            Self::Consolidate => {
                proposal.helper.get_or_insert_default().consolidates = true;
                proposal.add_missing_rule(MoveReason::Consolidation);
            }
            Self::RestartSingleReplicas => {
                proposal.helper.get_or_insert_default().restarts_single_replicas = true;
            }
            Self::FreeWorkloads { remedy, workloads } => remedy.apply(workloads, proposal),
        }
    }

    pub fn needs_the_helper(&self) -> bool {
        use Change::*;
        matches!(
            self,
            RunHelper | MergeTiers { .. } | DropTiers | ReturnToSpot | Consolidate | RestartSingleReplicas
        )
    }

    pub fn turns_moves_on(&self) -> bool {
        matches!(self, Self::ReturnToSpot | Self::Consolidate)
    }

    pub fn only_helps_moves(&self) -> bool {
        matches!(self, Self::RestartSingleReplicas | Self::FreeWorkloads { remedy: Remedy::AddReplica, .. })
    }

    /// Those that lose their nodes, but stay.
    pub fn drained_groups(&self) -> &[GroupName] {
        match self {
            Self::ReplaceGroups { drain, .. } => drain,
            Self::DrainGroup(name) => std::slice::from_ref(name),
            _ => &[],
        }
    }

    pub fn new_groups(&self) -> &[NewGroup] {
        if let Self::ReplaceGroups { add, .. } = self { add } else { &[] }
    }
}

impl Remedy {
    fn apply(self, workloads: &BTreeSet<Workload>, proposal: &mut Proposal) {
        let cluster = &mut proposal.cluster;
        for alike in &mut cluster.pods {
            if !alike.spec.controller.as_ref().is_some_and(|one| workloads.contains(&one.workload)) {
                continue;
            }
            let spec = Arc::make_mut(&mut alike.spec);
            let mut no_budgets = Vec::new();
            let budgets = match &mut cluster.budgets {
                Some(all) => all.entry(alike.namespace.clone()).or_default(),
                None => &mut no_budgets,
            };
            match self {
                Self::RemoveAnnotation => (spec.safe_to_evict, spec.do_not_disrupt) = (None, false),
                Self::ListLocalVolumes => spec.has_local_storage = false,
                // A snapshot lacks the labels that a new budget would select by. This has the same effect here.
                Self::AddBudget => spec.safe_to_evict = Some(SafeToEvict::True),
                Self::LoosenBudget => {
                    for budget in budgets.iter_mut().filter(|budget| budget.selector.selects(&alike.labels)) {
                        (budget.allows_an_eviction, budget.forbids_replacing) = (true, false);
                    }
                }
                Self::AddReplica => {
                    alike
                        .replicas
                        .extend(alike.replicas.first().map(|first| Replica { node: None, ..first.clone() }));
                }
            }
        }
    }
}
