//! Minimum sizes that hold nodes, and fixed groups that could be smaller or go.

use crate::{
    model::*,
    pricing::Bill,
    recommendation::{
        alike_groups::{AlikeGroups, Member},
        change::Change,
        proposal::Proposal,
    },
};
use std::sync::Arc;

/// The groups with the highest minimums are tried, and no more than these.
const MOST_GROUPS: usize = 6;

/// One list of alternatives for each group.
pub fn options(sets: &[AlikeGroups], today: &Proposal) -> Vec<Vec<Change>> {
    let mut members =
        Vec::from_iter(sets.iter().flat_map(|set| set.members.iter().map(move |member| (set, member))));
    members.sort_by_key(|(_, member)| std::cmp::Reverse(member.group.min_size));
    let each = members.into_iter().map(|(set, member)| of_group(set, member, today));
    each.filter(|options| !options.is_empty()).take(MOST_GROUPS).collect()
}

fn of_group(set: &AlikeGroups, member: &Member, today: &Proposal) -> Vec<Change> {
    let group = member.group;
    let has_its_labels =
        |other: &Member| other.group.name != group.name && member.is_stood_in_for_by(&other.labels);
    let is_stood_in_for = member.is_replaceable
        && set.has_a_fallback(&[member], today)
        && set.in_market(Market::OnDemand).any(has_its_labels);
    // Where no other group takes its pods, a node in each zone is what keeps them up when a zone fails.
    let least = if is_stood_in_for { 0 } else { group.zones.len() as u32 };
    let shrinks = group.min_size == group.max_size && is_stood_in_for;
    let change = |min: u32| match min {
        0 if shrinks => Change::DropGroup(group.name.clone()),
        // A table usually has a fixed group first, so the autoscaler would fill it again up to its maximum.
        _ => Change::ResizeGroup {
            group: group.name.clone(),
            min,
            max: if shrinks { min } else { group.max_size },
        },
    };
    let mut sizes =
        vec![least, needed_by_commitments(set, group, today).max(least), (group.min_size / 2).max(least)];
    sizes.sort_unstable();
    sizes.dedup();
    let may_use_a_reservation = group.reservation_targets.is_some() || group.steering().use_reservations;
    sizes.into_iter().filter(|min| *min < group.min_size && !may_use_a_reservation).map(change).collect()
}

/// The fewest of its nodes with which no more of a commitment goes unused, even if the groups beside it shrink to nothing.
fn needed_by_commitments(set: &AlikeGroups, group: &Group, today: &Proposal) -> u32 {
    let unused_with = |size: u32| {
        let (mut snapshot, mut left) = (today.snapshot.clone(), size);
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
    let most = group.min_size.min(group.instances.len() as u32);
    let least_unused = unused_with(most);
    (0..most).find(|size| unused_with(*size) <= least_unused + 1e-6).unwrap_or(most)
}
