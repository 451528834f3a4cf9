//! Each change in words: what it is, how to make it, and what to watch for.

use super::{
    change::{Change, Flag, Remedy},
    new_group::NewGroup,
    proposal::Proposal,
};
use crate::{
    inputs::{hints::Effect, snapshot::running::AlikePods},
    model::{
        text::{counted, some_of},
        *,
    },
};
use std::collections::{BTreeMap, BTreeSet};

const NAMES_SHOWN: usize = 5;

pub struct Words {
    pub summary: String,
    pub steps: Vec<String>,
    pub caution: Option<String>,
}

impl Change {
    /// `before` is the cluster with the earlier lines of the list applied.
    pub fn in_words(&self, before: &Proposal, names: &ShortNames) -> Words {
        let (summary, mut steps, caution) = match self {
            Self::ReplaceGroups { add, drop } => replacement(add, drop, before, names),
            Self::DropGroup(name) => deletion(name, before, names),
            Self::DrainGroup(name) => {
                let (step, caution) = draining(std::slice::from_ref(name), "and leave them to the autoscaler", before, names);
                let again = "Do so again after a spot shortage, unless moves are on.".to_owned();
(format!("Drain {} once, so that its pods go to spot", names.of(name)), vec![step, again], caution)
            }
            Self::SwitchTypes(groups) => switching(groups, names),
            Self::ResizeGroup { group, min, max } => resizing(before.group(group), names.of(group), *min, *max),
            Self::AutoscalerFlag(flag) => {
                let words = flag.words().into_iter().map(|(name, value)| format!("--{name}={value}"));
                (format!("Give the autoscaler {}", Vec::from_iter(words).join(" ")), Vec::new(), flag.caution(before))
            }
            Self::RunHelper => ("Let ca-priority-helper rank the groups".to_owned(), Vec::new(), None),
            Self::MergeTiers { lower, upper } => (format!("Merge tier {lower} of your table into tier {upper}"), Vec::new(), None),
            Self::DropTiers => ("Let the helper rank all groups together, with the hint tiers: none".to_owned(), Vec::new(), None),
            Self::ReturnToSpot => moving("the return to spot", "return-to-spot", "returnToSpot", before),
            Self::Consolidate => moving("consolidation", "consolidate", "consolidate", before),
            Self::RestartSingleReplicas => (
                "Let moves restart single replicas".to_owned(),
                vec!["Set the chart's returnToSpot.restartSingleReplicas=true and flags.restart-single-replicas=true.".to_owned()],
                Some("Two pods of such a Deployment then run side by side for a while.".to_owned()),
            ),
            Self::FreeWorkloads { remedy, workloads } => remedy.in_words(workloads),
        };
        if self.needs_the_helper() && before.helper.is_none() {
            let keeps = if before.table.is_some() { " It keeps the order of your table." } else { "" };
            steps.insert(0, format!("Install ca-priority-helper.{keeps}"));
        }
        Words { summary, steps, caution }
    }
}

type Parts = (String, Vec<String>, Option<String>);

fn replacement(add: &[NewGroup], drop: &[GroupName], before: &Proposal, names: &ShortNames) -> Parts {
    let spot = counted(add.iter().filter(|group| group.is_spot).count(), "spot group");
    let summary = match drop {
        [] => format!("Add {spot}"),
        [only] => format!("Replace {} with {spot} of other types", names.of(only)),
        _ => format!("Replace {} with {spot} of other types", counted(drop.len(), "spot group")),
    };
    let step = |alike: &[NewGroup]| {
        let types = alike.first().map(|group| some_of(&group.types, usize::MAX)).unwrap_or_default();
        format!("Add {}: {types}.", some_of(alike.iter().map(|group| &group.name), usize::MAX))
    };
    let mut steps =
        Vec::from_iter(add.chunk_by(|a, b| (&a.types, a.is_spot) == (&b.types, b.is_spot)).map(step));
    let and_then = if drop.len() == 1 { "and then delete the group" } else { "and then delete the groups" };
    let (draining, caution) = draining(drop, and_then, before, names);
    steps.extend((!drop.is_empty()).then_some(draining));
    (summary, steps, caution)
}

fn deletion(name: &GroupName, before: &Proposal, names: &ShortNames) -> Parts {
    let why =
        if before.snapshot.hints.commitments.is_empty() { "" } else { "; your commitments do not need it" };
    let (step, caution) = draining(std::slice::from_ref(name), "and then delete the group", before, names);
    (format!("Delete the fixed group {}{why}", names.of(name)), vec![step], caution)
}

fn switching(groups: &[(GroupName, InstanceType)], names: &ShortNames) -> Parts {
    let which = some_of(groups.iter().map(|(group, _)| names.of(group)), 3);
    let types = some_of(BTreeSet::from_iter(groups.iter().map(|(_, first)| first)), 3);
    let step = |(group, first): &(GroupName, InstanceType)| {
        format!("Put {first} first among the types of {}.", names.of(group))
    };
    let caution = "EKS cannot change a node group's types, so the group is replaced and all its pods are evicted. Do one group at a time.";
    (
        format!("Switch {which} to {types}, of the same size"),
        groups.iter().map(step).collect(),
        Some(caution.to_owned()),
    )
}

/// The step, which ends with `and_then`, and its caution.
fn draining(
    groups: &[GroupName],
    and_then: &str,
    before: &Proposal,
    names: &ShortNames,
) -> (String, Option<String>) {
    let nodes = before.nodes_of(|group| groups.contains(&group.name));
    let pods = Vec::from_iter(before.pods_on(&nodes).into_iter().filter(|(alike, _)| !alike.spec.is_daemon));
    let step = format!(
        "Cordon the {} of {}, drain them one at a time ({}), {and_then}.",
        counted(nodes.len(), "node"),
        some_of(groups.iter().map(|name| names.of(name)), usize::MAX),
        counted(pods.iter().map(|(_, count)| count).sum(), "pod"),
    );
    let sizes = sizes(before);
    let is_fragile = |(alike, _): &&(&AlikePods, usize)| {
        let is_replaced =
            |one: &Controller| one.kind == ControllerKind::Replicated && sizes.get(&*one.workload) > Some(&1);
        alike.spec.safe_to_evict.map_or(
            alike.spec.do_not_disrupt || !alike.spec.controller.as_ref().is_some_and(is_replaced),
            |value| value != SafeToEvict::True,
        )
    };
    let fragile: usize = pods.iter().filter(is_fragile).map(|(_, count)| count).sum();
    let caution = format!(
        "During the drain of {}, {} would be down or lose work: single replicas, Jobs, and pods that are not safe to evict.",
        some_of(groups.iter().map(|name| names.of(name)), 1),
        counted(fragile, "pod")
    );
    (step, (fragile > 0).then_some(caution))
}

fn sizes(proposal: &Proposal) -> BTreeMap<&Workload, usize> {
    let mut sizes = BTreeMap::new();
    for alike in &proposal.cluster.pods {
        alike
            .spec
            .controller
            .iter()
            .for_each(|one| *sizes.entry(&*one.workload).or_default() += alike.replicas.len());
    }
    sizes
}

fn resizing(group: Option<&Group>, name: &str, min: u32, max: u32) -> Parts {
    let old = group.map_or(0, |group| group.min_size);
    if min == max {
        let caution =
            "EKS does not wait for disruption budgets when a group shrinks, so drain the nodes first.";
        (
            format!("Shrink the fixed group {name} from {old} nodes to {min}"),
            Vec::new(),
            Some(caution.to_owned()),
        )
    } else {
        (format!("Lower the minimum size of {name} from {old} to {min}"), Vec::new(), None)
    }
}

fn moving(what: &str, flag: &str, rule: &str, before: &Proposal) -> Parts {
    let is_that_rule = |effect: &Effect| match effect {
        Effect::Consolidate(_) => rule == "consolidate",
        Effect::ReturnToSpot(_) => rule != "consolidate",
        _ => false,
    };
    let mut steps = vec![format!("Set the chart's returnToSpot.enabled=true and flags.{flag}=true.")];
    if !before.snapshot.hints.rules.iter().any(|one| is_that_rule(&one.effect)) {
        steps.push(format!("Add the rule {{match: {{}}, {rule}: true}} to the hints."));
    }
    (format!("Turn on {what}"), steps, None)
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
    fn in_words(self, workloads: &BTreeSet<Workload>) -> Parts {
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
        (summary, vec![step], caution.map(str::to_owned))
    }
}
