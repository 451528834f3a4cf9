//! Which group grows next for each kind of pod. The autoscaler only compares groups that a pod could
//! run on, so the top of the whole ranking says little.

use crate::{
    inputs::snapshot::Snapshot,
    model::{Arch, Class, GroupName, Os, Pods, Preset, RankedGroup, Ranking, Taint, text::some_of},
    scheduling::{expander, node_template::NodeTemplate},
};
use serde::Serialize;
use std::{collections::BTreeMap, fmt};

/// The pods that some groups compete for. Ordinary pods sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodClass<'a> {
    taints: &'a [Taint],
    os: Os,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Ordinary(Arch),
    /// A pod that selects no architecture can land on either.
    AnyArch,
    Accelerated(Class),
}

impl<'a> PodClass<'a> {
    /// `None` where it is not known which pods the group takes.
    pub fn of(group: &'a RankedGroup) -> Option<Self> {
        let class = group.class.filter(|_| !group.has_unknown_taints)?;
        let kind =
            if class.accelerator.is_some() { Kind::Accelerated(class) } else { Kind::Ordinary(class.arch) };
        Some(Self { taints: &group.taints, os: group.os, kind })
    }
}

impl fmt::Display for PodClass<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let os = if self.os == Os::Windows { "Windows " } else { "" };
        match self.kind {
            Kind::Ordinary(arch) => write!(f, "{arch} {os}pods"),
            Kind::AnyArch => write!(f, "{os}pods that select no architecture"),
            Kind::Accelerated(class) => write!(f, "{class} {os}pods"),
        }?;
        if self.taints.is_empty() { Ok(()) } else { write!(f, " for taint {}", some_of(self.taints, 3)) }
    }
}

/// The groups that compete for one class of pods, best first.
pub struct EligibleGroups<'a> {
    pub pod_class: PodClass<'a>,
    pub groups: Vec<&'a RankedGroup>,
}

pub fn eligible_groups(ranking: &Ranking) -> Vec<EligibleGroups<'_>> {
    let mut all: BTreeMap<PodClass, Vec<&RankedGroup>> = BTreeMap::new();
    for (group, pod_class) in ranking.groups.iter().filter_map(|group| Some((group, PodClass::of(group)?))) {
        all.entry(pod_class).or_default().push(group);
        if matches!(pod_class.kind, Kind::Ordinary(_)) {
            all.entry(PodClass { kind: Kind::AnyArch, ..pod_class }).or_default().push(group);
        }
    }
    all.retain(|pod_class, groups| {
        pod_class.kind != Kind::AnyArch
            || groups.windows(2).any(|pair| pair.first().map(|a| a.class) != pair.last().map(|b| b.class))
    });
    all.into_iter().map(|(pod_class, groups)| EligibleGroups { pod_class, groups }).collect()
}

impl<'a> EligibleGroups<'a> {
    /// The groups with room that tie at the top of some table. `None` is a group that it does not match.
    pub fn first_by(&self, priority: impl Fn(&RankedGroup) -> Option<i64>) -> Vec<&'a RankedGroup> {
        expander::priority(
            &self.groups,
            |group| priority(group),
            |group| Some(**group).filter(|group| !group.at_maximum),
        )
    }

    pub fn first(&self) -> Vec<&'a RankedGroup> {
        self.first_by(|group| Some(group.priority))
    }
}

#[derive(Serialize)]
pub struct FirstChoice {
    pub pods: String,
    /// Several that tie, or none if all are at their maximum.
    pub groups: Vec<GroupName>,
}

pub fn first_choices(ranking: &Ranking) -> Vec<FirstChoice> {
    let choice = |eligible: &EligibleGroups| FirstChoice {
        pods: eligible.pod_class.to_string(),
        groups: names(&eligible.first()),
    };
    eligible_groups(ranking).iter().map(choice).collect()
}

/// How many pods could run in only one group, and of how many. Those of DaemonSets never make a group grow.
pub fn pods_with_one_group(snapshot: &Snapshot, pods: &Pods) -> (usize, usize) {
    let (templates, mut shapes) =
        (Vec::from_iter(NodeTemplate::of_all(snapshot, Preset::Balanced)), BTreeMap::new());
    pods.iter()
        .filter(|pod| !pod.spec.is_daemon)
        .for_each(|pod| *shapes.entry(&pod.spec.shape).or_insert(0) += 1);
    let tied = shapes.iter().filter(|(shape, _)| {
        templates.iter().filter(|template| template.fit(shape).is_possible()).take(2).count() == 1
    });
    (tied.map(|(_, count)| count).sum(), shapes.values().sum())
}

/// Sorted, so that the same tie always reads the same.
pub fn names(groups: &[&RankedGroup]) -> Vec<GroupName> {
    let mut names: Vec<_> = groups.iter().map(|group| group.name.clone()).collect();
    names.sort();
    names
}

/// Each group's next node beside its place in the ranking, in the snapshot's order.
pub fn with_templates<'a>(
    snapshot: &'a Snapshot,
    ranking: &'a Ranking,
) -> Vec<(NodeTemplate<'a>, &'a RankedGroup)> {
    let ranked: foldhash::HashMap<_, _> = ranking.groups.iter().map(|group| (&group.name, group)).collect();
    let both =
        |template: NodeTemplate<'a>| ranked.get(&template.group.name).map(|ranked| (template, *ranked));
    NodeTemplate::of_all(snapshot, Preset::Balanced).filter_map(both).collect()
}
