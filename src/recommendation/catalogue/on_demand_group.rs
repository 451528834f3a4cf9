//! A copy of an on-demand group with a cheaper type of the same size. EKS cannot change a node group's types.

use super::{Change, Kind, can_be_emptied, for_each_group};
use crate::{
    model::Market,
    recommendation::{
        Request,
        alike_groups::{AlikeGroups, Member},
        least_size::least_size,
        new_group::NewGroup,
        prerequisites::{Actions, Targets},
        proposal::Proposal,
        types,
    },
};

pub fn changes(so_far: &Proposal, _: Request) -> Vec<Change> {
    for_each_group(so_far, |set, member, name| for_group(set, member, name, so_far))
}

pub fn for_group(set: &AlikeGroups, member: &Member, name: &str, so_far: &Proposal) -> Option<Change> {
    let group = Some(member.group)
        .filter(|_| member.market() == Market::OnDemand && can_be_emptied(member, so_far))?;
    let cheaper = types::cheaper_on_demand(group, set.os, &so_far.snapshot.catalog)?;
    let mut new =
        NewGroup::copy(member, set, (Market::OnDemand, vec![cheaper.clone()], group.zones.to_vec()), so_far)?;
    new.min_size = least_size(set, member, false, so_far).min(group.min_size);
    let summary = format!("Add a copy of {name} with the cheaper {cheaper}, and empty {name}");
    Some(Change::new(
        Kind::AddOnDemandGroup,
        summary,
        Actions::on(so_far).empty(set, &[member], Targets::New(new.into()))?,
    ))
}
