//! An on-demand group whose pods could run on the spot groups that there are. The autoscaler keeps its nodes while they are full.

use super::{Change, Kind, can_be_emptied, for_each_group};
use crate::{
    model::{Group, Market, Spec},
    recommendation::{
        Request,
        alike_groups::{AlikeGroups, Member},
        least_size::needed_by_commitments,
        prerequisites::{Actions, Targets},
        proposal::Proposal,
        workloads::{self},
    },
};

pub fn changes(so_far: &Proposal, _: Request) -> Vec<Change> {
    for_each_group(so_far, |set, member, name| to_spot(set, member, name, so_far))
}

/// The pods of a group that a commitment needs are left to moves, which take only the nodes beyond that.
pub fn could_go_to_spot(set: &AlikeGroups, member: &Member, so_far: &Proposal) -> bool {
    member.market() == Market::OnDemand
        && can_be_emptied(member, so_far)
        && has_pods_for_spot(member.group, so_far)
        && needed_by_commitments(set, member.group, so_far) == 0
}

/// Pods that must stay on demand leave some room free in each zone, which other pods fill again after any drain.
fn has_pods_for_spot(group: &Group, so_far: &Proposal) -> bool {
    let (facts, nodes) = (so_far.workload_facts(), so_far.nodes_of(|one| one.name == group.name));
    let (mut staying, mut leaving) = (0.0, 0.0);
    for (alike, count) in so_far.pods_on(&nodes).into_iter().filter(|(alike, _)| !alike.spec.is_daemon) {
        let stays =
            facts.needs_keeping_on_demand(alike) || workloads::market_keys(&alike.spec).next().is_some();
        *if stays { &mut staying } else { &mut leaving } +=
            alike.spec.shape.requests.resources().units() * count as f64;
    }
    let of_a_node =
        group.types.first().and_then(|first| so_far.snapshot.catalog.spec(first)).map_or(0.0, Spec::capacity);
    leaving > f64::min(staying, of_a_node * group.zones.len() as f64)
}

pub fn to_spot(set: &AlikeGroups, member: &Member, name: &str, so_far: &Proposal) -> Option<Change> {
    let spot = Vec::from_iter(set.in_market(Market::Spot).filter(|one| one.can_grow()).map(|one| one.group));
    if spot.is_empty() || !could_go_to_spot(set, member, so_far) {
        return None;
    }
    let actions = Actions::on(so_far).empty(set, &[member], Targets::Present(spot))?;
    let why = if so_far.snapshot.hints.commitments.is_empty() {
        ""
    } else {
        "; your other nodes use up your commitments"
    };
    Some(Change::new(Kind::DrainGroup, format!("Move the pods of {name} to spot{why}"), actions))
}
