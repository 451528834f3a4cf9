//! Pods that select an instance type or a group, and so cannot go to a cheaper one.

use super::{Change, Kind, can_be_emptied, emptying, for_each_group, on_demand_group, spot_group};
use crate::{
    inputs::snapshot::running::AlikePods,
    model::{text::some_of, *},
    recommendation::{
        Request,
        action::Action,
        alike_groups::{AlikeGroups, Member},
        prerequisites::{Actions, Targets},
        proposal::Proposal,
        workloads,
    },
};
use smol_str::SmolStr;
use std::collections::BTreeSet;

fn particular_keys(alike: &AlikePods) -> impl Iterator<Item = &SmolStr> {
    let conditions = alike.spec.shape.affinity.iter().flatten().chain(&alike.spec.shape.selector);
    let requiring = conditions.filter(|one| one.accepts(None) != Some(true));
    requiring.map(|one| &one.key).filter(|key| key.ends_with("/instance-type") || names_one_group(key))
}

fn to_a_cheaper_group(set: &AlikeGroups, member: &Member, freed: &Proposal) -> Option<Vec<Action>> {
    let is_cheaper = |other: &&Member| other.unit_price < member.unit_price && other.can_grow();
    let cheaper = Vec::from_iter(set.in_market(member.market()).filter(is_cheaper).map(|one| one.group));
    (!cheaper.is_empty()).then(|| Actions::on(freed).empty(set, &[member], Targets::Present(cheaper)))?
}

/// The pods stay where they are until their group is emptied, so that is part of the line.
fn for_group(group: &GroupName, name: &str, so_far: &Proposal, request: Request) -> Option<Change> {
    let mut pods = so_far.workload_pods_on(&so_far.nodes_of(|one| one.name == *group));
    pods.retain(|alike| workloads::is_replicated(alike) && particular_keys(alike).next().is_some());
    let keys = BTreeSet::from_iter(pods.iter().flat_map(|alike| particular_keys(alike)).cloned());
    let workloads = Some(workloads::named(pods)).filter(|all| !all.is_empty())?;
    let summary = format!(
        "Stop selecting {} in {}, which keeps pods on {name}",
        some_of(&keys, 2),
        some_of(workloads.iter().map(|one| &one.name), 2)
    );
    let removal = Action::RemoveSelector { workloads, keys };
    let freed = &so_far.with(std::slice::from_ref(&removal));
    let sets = AlikeGroups::of(freed);
    let (set, member) =
        sets.iter().find_map(|set| Some((set, set.members.iter().find(|one| one.group.name == *group)?)))?;
    let with_a_new_group = || {
        let on_spot = spot_group::for_set(set, &ShortNames::new(&freed.snapshot.groups), freed, request);
        Some(on_spot.or_else(|| on_demand_group::for_group(set, member, name, freed))?.actions)
    };
    let on_spot = emptying::to_spot(set, member, name, freed).map(|change| change.actions);
    let mut actions = on_spot.or_else(|| to_a_cheaper_group(set, member, freed)).or_else(with_a_new_group)?;
    // The selector may be all that keeps a pod on demand, so the patch for that comes first.
    let after_the_patch =
        actions.iter().rposition(|one| matches!(one, Action::KeepOnDemand { .. })).map_or(0, |at| at + 1);
    actions.insert(after_the_patch, removal);
    Some(Change { kind: Kind::RemoveSelector, subject: group.to_string(), summary, actions })
}

pub fn changes(so_far: &Proposal, request: Request) -> Vec<Change> {
    for_each_group(so_far, |_, member, name| {
        can_be_emptied(member, so_far).then(|| for_group(&member.group.name, name, so_far, request))?
    })
}
