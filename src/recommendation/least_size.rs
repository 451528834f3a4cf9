//! How far a group's minimum size may be lowered.

use super::{
    alike_groups::{AlikeGroups, Member},
    proposal::Proposal,
    workloads,
};
use crate::{
    model::*,
    pricing::{Bill, Unstated},
    scheduling::node_template::NodeTemplate,
};
use std::sync::Arc;

/// The smallest minimum size that costs the group no pod its place, and wastes no commitment.
pub fn least_size(set: &AlikeGroups, member: &Member, has_a_successor: bool, so_far: &Proposal) -> u32 {
    let group = member.group;
    let stands_in = |other: &Member| {
        member.is_stood_in_for_by(other)
            && other.can_grow()
            && (member.market() == Market::Spot || other.market() == Market::OnDemand)
            && group.zones.iter().all(|zone| other.group.zones.contains(zone))
    };
    let is_dispensable = has_a_successor || set.members.iter().any(stands_in);
    // Where no other group takes its pods, a node in each zone is what keeps them up when a zone fails.
    let for_its_pods = if is_dispensable { 0 } else { group.zones.len() as u32 };
    let for_the_autoscaler = u32::from(is_needed_by_the_autoscaler(group, so_far));
    for_its_pods.max(for_the_autoscaler).max(needed_by_commitments(set, group, so_far))
}

/// Nothing adds a node for the autoscaler's own pod, so one that can take it must always be there, and on demand if possible.
pub fn is_needed_by_the_autoscaler(group: &Group, so_far: &Proposal) -> bool {
    let mut pods = so_far.cluster.pods.iter();
    let Some(own) = pods.find(|alike| workloads::of(alike).is_some_and(workloads::is_the_autoscaler)) else {
        return false;
    };
    let suiting = NodeTemplate::of_all(&so_far.snapshot, Preset::Balanced)
        .filter(|template| template.fit(&own.spec.shape).is_possible())
        .map(|template| template.group);
    let (this, others): (Vec<_>, Vec<_>) = suiting.partition(|one| one.name == group.name);
    let is_as_safe = |other: &&Group| {
        other.min_size > 0
            && (other.usual_market() == Market::OnDemand || group.usual_market() == Market::Spot)
    };
    !this.is_empty() && !others.iter().any(is_as_safe)
}

/// The fewest of its nodes with which no more of a commitment goes unused, even if the groups beside it shrink to nothing.
pub fn needed_by_commitments(set: &AlikeGroups, group: &Group, so_far: &Proposal) -> u32 {
    let unused_with = |size: u32| {
        let (mut snapshot, mut left) = (so_far.snapshot.clone(), size);
        for alike in Arc::make_mut(&mut snapshot.nodes) {
            if alike.group.as_ref() == Some(&group.name) {
                alike.count = alike.count.min(left);
                left -= alike.count;
            } else if set
                .groups()
                .any(|other| Some(&other.name) == alike.group.as_ref() && other.min_size == 0)
            {
                alike.count = 0;
            }
        }
        Bill::of_cluster(&snapshot).coverage().hourly_unused()
    };
    let (most, unstated) = (group.instances.len() as u32, Unstated::of(&so_far.snapshot));
    if unstated.nodes(&so_far.snapshot).any(|(.., alike)| alike.group.as_ref() == Some(&group.name)) {
        return most;
    }
    let least_unused = unused_with(most);
    (0..most).find(|size| unused_with(*size) <= least_unused + 1e-6).unwrap_or(most)
}
