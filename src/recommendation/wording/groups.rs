//! The words for changes to groups. These evict pods, so the steps say how to do that safely.

use super::Words;
use crate::{
    inputs::snapshot::running::{AlikePods, Replica},
    model::{
        text::{counted, some_of},
        *,
    },
    recommendation::{new_group::NewGroup, proposal::Proposal},
};
use std::collections::{BTreeMap, BTreeSet};

fn then_delete(groups: &[GroupName]) -> &'static str {
    if groups.len() == 1 { "and then delete the group" } else { "and then delete the groups" }
}

pub fn replacement(
    add: &[NewGroup],
    drop: &[GroupName],
    drain: &[GroupName],
    before: &Proposal,
    names: &ShortNames,
) -> Words {
    let (spot, old) =
        (counted(add.iter().filter(|group| group.is_spot).count(), "spot group"), [drop, drain].concat());
    let summary = match &old[..] {
        [] => format!("Add {spot}"),
        [only] => format!("Replace {} with {spot} of other types", names.of(only)),
        _ => format!("Replace {} with {spot} of other types", counted(old.len(), "spot group")),
    };
    let table = if before.helper.is_some() { "the hint tiers" } else { "your priority table" };
    let step = |alike: &[NewGroup]| {
        let (first, which) = (alike.first()?, some_of(alike.iter().map(|group| &group.name), usize::MAX));
        let place = first.priority.map(|priority| format!(", at {priority} in {table}")).unwrap_or_default();
        Some(format!("Add {which}{place}: {}.", some_of(&first.types, usize::MAX)))
    };
    let alike = add.chunk_by(|a, b| (&a.types, a.is_spot, a.priority) == (&b.types, b.is_spot, b.priority));
    let drains = [
        (drop, then_delete(drop)),
        (drain, "and keep the groups, since the new ones lack some of their labels"),
    ];
    Words {
        summary,
        steps: alike.filter_map(step).collect(),
        drains: drains
            .into_iter()
            .filter(|(groups, _)| !groups.is_empty())
            .map(|(groups, and_then)| draining(groups, and_then, before, names))
            .collect(),
        caution: caution(&old, before, names),
    }
}

pub fn deletion(name: &GroupName, before: &Proposal, names: &ShortNames) -> Words {
    let why =
        if before.snapshot.hints.commitments.is_empty() { "" } else { "; your commitments do not need it" };
    let group = std::slice::from_ref(name);
    Words {
        summary: format!("Delete the fixed group {}{why}", names.of(name)),
        steps: Vec::new(),
        drains: vec![draining(group, then_delete(group), before, names)],
        caution: caution(group, before, names),
    }
}

pub fn drain(name: &GroupName, before: &Proposal, names: &ShortNames) -> Words {
    let (group, and_then) =
        (std::slice::from_ref(name), "and do so again after a spot shortage, unless moves are on");
    Words {
        summary: format!("Drain {} once, so that its pods go to spot", names.of(name)),
        steps: Vec::from_iter(before.group(name).filter(|group| group.tags.is_managed()).map(|_| {
            format!("Check that the autoscaler may call eks:DescribeNodegroup, or it cannot grow {} from zero for pods that select its labels.", names.of(name))
        })),
        drains: vec![draining(group, and_then, before, names)],
        caution: caution(group, before, names),
    }
}

/// EKS cannot change a node group's types, so a tool that is told to would delete the group with its pods on it.
pub fn switching(switched: &[(GroupName, InstanceType)], before: &Proposal, names: &ShortNames) -> Words {
    let groups = Vec::from_iter(switched.iter().map(|(group, _)| group.clone()));
    let which = some_of(groups.iter().map(|group| names.of(group)), 3);
    let types = some_of(BTreeSet::from_iter(switched.iter().map(|(_, first)| first)), 3);
    let step = |(group, first): &(GroupName, InstanceType)| {
        format!("Make a copy of {} with {first} as its first type, and the same priority.", names.of(group))
    };
    Words {
        summary: format!("Switch {which} to {types}, of the same size"),
        steps: switched.iter().map(step).collect(),
        drains: vec![draining(&groups, then_delete(&groups), before, names)],
        caution: caution(&groups, before, names),
    }
}

pub fn resizing(group: Option<&Group>, name: &str, min: u32, max: u32) -> Words {
    let old = group.map_or(0, |group| group.min_size);
    if min < max {
        return Words {
            summary: format!("Lower the minimum size of {name} from {old} to {min}"),
            ..Words::default()
        };
    }
    Words {
        summary: format!("Shrink the fixed group {name} from {old} nodes to {min}"),
        steps: vec![format!("Lower only the minimum size of {name} to {min}.")],
        drains: vec![
            format!(
                "Drain {} of {name}, one at a time and evenly over its zones. End each with aws autoscaling terminate-instance-in-auto-scaling-group --should-decrement-desired-capacity --instance-id ID.",
                counted(old.saturating_sub(min) as usize, "node")
            ),
            format!("Then lower its maximum size to {max}."),
        ],
        caution: Some("If you lower the size first, AWS picks the nodes to end, and does not wait for disruption budgets.".to_owned()),
    }
}

fn pods_on<'p>(nodes: &BTreeSet<NodeName>, before: &'p Proposal) -> Vec<(&'p AlikePods, usize)> {
    before.pods_on(nodes).into_iter().filter(|(alike, _)| !alike.spec.is_daemon).collect()
}

fn draining(groups: &[GroupName], and_then: &str, before: &Proposal, names: &ShortNames) -> String {
    let nodes = before.nodes_of(|group| groups.contains(&group.name));
    format!(
        "Cordon the {} of {}, drain them one at a time ({}), {and_then}.",
        counted(nodes.len(), "node"),
        some_of(groups.iter().map(|name| names.of(name)), usize::MAX),
        counted(pods_on(&nodes, before).iter().map(|(_, count)| count).sum(), "pod"),
    )
}

fn caution(groups: &[GroupName], before: &Proposal, names: &ShortNames) -> Option<String> {
    let nodes = before.nodes_of(|group| groups.contains(&group.name));
    let pods = pods_on(&nodes, before);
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
    let (cluster, which) =
        (before.cluster.listed_state(), some_of(groups.iter().map(|name| names.of(name)), 1));
    let is_held = |alike: &&AlikePods| {
        cluster.budgets_of(&alike.pod(&Default::default())).any(|budget| !budget.allows_an_eviction)
    };
    let held = pods.iter().map(|(alike, _)| *alike).filter(is_held).flat_map(|alike| &alike.spec.controller);
    let held = BTreeSet::from_iter(held.map(|one| &one.workload));
    let replicas = pods.iter().flat_map(|(alike, _)| &alike.replicas);
    let has_a_volume = |one: &&Replica| {
        one.node.as_ref().is_some_and(|node| nodes.contains(node))
            && one.volumes.iter().any(|volume| *volume != PodVolume::Ephemeral)
    };
    let spans_zones = groups.iter().filter_map(|name| before.group(name)).any(|group| group.zones.len() > 1);
    let with_volumes = replicas.filter(has_a_volume).count();
    let cautions = [
        (fragile > 0).then(|| format!(
            "During the drain of {which}, {} would be down or lose work: single replicas, Jobs, and pods that are not safe to evict.",
            counted(fragile, "pod")
        )),
        (spans_zones && with_volumes > 0).then(|| format!(
            "Before you drain {which}, make sure of room in the right zone for {} with a volume, since the autoscaler may not find that zone in a group that has several.",
            counted(with_volumes, "pod")
        )),
        (!held.is_empty()).then(|| format!("The drain of {which} will stop at {}, whose disruption budget allows no eviction.", some_of(&held, 3))),
    ];
    cautions.into_iter().flatten().reduce(|first, second| format!("{first} {second}"))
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
