//! Each change in words: what it is, how to make it, and what to watch for.

mod groups;

use super::{
    change::{Change, Flag, Remedy},
    proposal::Proposal,
};
use crate::{
    inputs::snapshot::running::AlikePods,
    model::{
        text::{counted, some_of},
        *,
    },
};
use std::collections::BTreeSet;

const NAMES_SHOWN: usize = 5;

#[derive(Default)]
pub struct Words {
    pub summary: String,
    pub steps: Vec<String>,
    /// These come after the other steps of all changes in the line, so that no pod is evicted twice.
    pub drains: Vec<String>,
    pub caution: Option<String>,
}

impl Words {
    fn new(summary: String, steps: Vec<String>, caution: Option<String>) -> Self {
        Self { summary, steps, drains: Vec::new(), caution }
    }
}

impl Change {
    /// `before` is the cluster with the earlier lines of the list applied.
    pub fn in_words(&self, before: &Proposal, names: &ShortNames) -> Words {
        let only = |summary: String| Words { summary, ..Words::default() };
        let mut words = match self {
            Self::ReplaceGroups { add, drop, drain } => groups::replacement(add, drop, drain, before, names),
            Self::DropGroup(name) => groups::deletion(name, before, names),
            Self::DrainGroup(name) => groups::drain(name, before, names),
            Self::SwitchTypes(switched) => groups::switching(switched, before, names),
            Self::ResizeGroup { group, min, max } => {
                groups::resizing(before.group(group), names.of(group), *min, *max)
            }
            Self::AutoscalerFlag(flag) => {
                let words = flag.words().into_iter().map(|(name, value)| format!("--{name}={value}"));
                Words::new(
                    format!("Give the autoscaler {}", Vec::from_iter(words).join(" ")),
                    Vec::new(),
                    flag.caution(before),
                )
            }
            Self::RunHelper => only("Let ca-priority-helper rank the groups".to_owned()),
            Self::MergeTiers { lower, upper } => {
                only(format!("Merge tier {lower} of your table into tier {upper}"))
            }
            Self::DropTiers => {
                only("Let the helper rank all groups together, with the hint tiers: none".to_owned())
            }
            Self::ReturnToSpot => {
                moving("the return to spot", "return-to-spot", MoveReason::ReturnToSpot, before)
            }
            Self::Consolidate => moving("consolidation", "consolidate", MoveReason::Consolidation, before),
            Self::RestartSingleReplicas => Words::new(
                "Let moves replace single replicas".to_owned(),
                vec!["Set the chart's returnToSpot.restartSingleReplicas=true.".to_owned()],
                Some("Two pods of such a Deployment then run side by side for a while.".to_owned()),
            ),
            Self::FreeWorkloads { remedy, workloads } => remedy.in_words(workloads),
        };
        if self.needs_the_helper() && before.helper.is_none() {
            let keeps = if before.table.is_some() { " It keeps the order of your table." } else { "" };
            words.steps.insert(0, format!("Install ca-priority-helper.{keeps}"));
        }
        words
    }
}

fn moving(what: &str, flag: &str, reason: MoveReason, before: &Proposal) -> Words {
    let mut steps = vec![format!("Set the chart's returnToSpot.enabled=true and flags.{flag}=true.")];
    steps.extend(before.missing_rule(reason).map(|rule| format!("Add the rule {rule} to the hints.")));
    Words::new(format!("Turn on {what}"), steps, None)
}

impl Flag {
    fn caution(self, before: &Proposal) -> Option<String> {
        match self {
            Self::EvictLocalStorage => {
                Some("A pod that is evicted loses what it has in an emptyDir.".to_owned())
            }
            Self::Waits(_) => Some("Load that returns within minutes then waits for a new node.".to_owned()),
            _ => {
                let cluster = before.cluster.listed_state();
                let is_exposed = |alike: &&AlikePods| {
                    let is_kept = alike.spec.safe_to_evict.is_some()
                        || alike.spec.is_daemon
                        || alike.spec.is_overprovisioning;
                    !is_kept && cluster.budgets_of(&alike.pod(&Default::default())).next().is_none()
                };
                let exposed =
                    before.cluster.pods.iter().filter(is_exposed).flat_map(|alike| &alike.spec.controller);
                let count = BTreeSet::from_iter(exposed.map(|one| &one.workload)).len();
                (count > 0).then(|| {
                    format!(
                        "The autoscaler evicts all pods of a node at once, so first protect the {} without a disruption budget.",
                        counted(count, "workload")
                    )
                })
            }
        }
    }
}

impl Remedy {
    fn in_words(self, workloads: &BTreeSet<Workload>) -> Words {
        let (which, names) = (counted(workloads.len(), "workload"), some_of(workloads, NAMES_SHOWN));
        let (summary, step, caution) = match self {
            Self::RemoveAnnotation => (
                format!("Allow the eviction of {which} now annotated against it"),
                format!("Remove the annotation safe-to-evict or do-not-disrupt from {names}."),
                Some("Do so only where a pod loses no work when it is evicted."),
            ),
            Self::ListLocalVolumes => (
                format!("Mark the local volumes of {which} as safe to lose"),
                format!(
                    "List them in the pod annotation cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes of {names}."
                ),
                Some("A pod that is evicted loses what it has in them."),
            ),
            Self::AddBudget => (
                format!("Give {which} in kube-system a disruption budget"),
                format!("Add a PodDisruptionBudget with maxUnavailable: 1 for {names}."),
                None,
            ),
            Self::LoosenBudget => (
                format!("Let the disruption budgets of {which} allow an eviction"),
                format!("Set maxUnavailable: 1 in the budget of {names}."),
                Some("A budget also allows none while one of its pods is not Ready, so look at that first."),
            ),
            Self::AddReplica => (
                format!("Give {which} a second replica, so that moves may evict one"),
                format!("Scale {names} to 2 replicas."),
                Some("Do so only where two pods can run side by side."),
            ),
        };
        Words::new(summary, vec![step], caution.map(str::to_owned))
    }
}
