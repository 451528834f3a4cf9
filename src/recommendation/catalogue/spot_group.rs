//! One more spot group: the first for pods that run on demand, or one of cheaper types.

use super::{Change, Kind, can_be_emptied, emptying::could_go_to_spot};
use crate::{
    model::{text::some_of, *},
    recommendation::{
        Request,
        alike_groups::{AlikeGroups, Member},
        catalogue::LEAST_SAVING,
        new_group::NewGroup,
        prerequisites::{Actions, Targets},
        proposal::Proposal,
        types::{self, SpotShape},
    },
};

/// The share of a node that is left for pods, after the system and the room that no pod fits in.
const USABLE: f64 = 0.85;
/// A spot group is emptied for the new one only if that is cheaper by this share.
const LEAST_GAIN: f64 = 0.1;

pub fn changes(so_far: &Proposal, request: Request) -> Vec<Change> {
    let names = ShortNames::new(&so_far.snapshot.groups);
    AlikeGroups::of(so_far).iter().filter_map(|set| for_set(set, &names, so_far, request)).collect()
}

/// The shape that would hold the set's pods for the least, by their requests alone.
fn best_shape(set: &AlikeGroups, like: &Group, so_far: &Proposal, request: Request) -> Option<SpotShape> {
    let pods = so_far.pods_on(&set.nodes(so_far));
    let requested: Resources =
        pods.iter().map(|(alike, count)| alike.spec.shape.requests.resources() * *count as f64).sum();
    let cost = |shape: &SpotShape| {
        let size =
            PodShape::plain(u64::from(shape.spec.vcpus) * 1000, (shape.spec.memory_gib * 1024.0) as u64);
        let [cpu, memory] = requested.shares_of(size.requests.resources());
        shape.weighed_price * cpu.max(memory / USABLE)
    };
    let arch = if request.allows_graviton && set.os == Os::Linux { Arch::Arm64 } else { set.class.arch };
    let shapes = types::spot_shapes(set, like, arch, request.max_risk.is_some(), &so_far.snapshot.catalog);
    shapes.into_iter().min_by(|a, b| cost(a).total_cmp(&cost(b)))
}

pub fn for_set(set: &AlikeGroups, names: &ShortNames, so_far: &Proposal, request: Request) -> Option<Change> {
    let has_spot = set.in_market(Market::Spot).next().is_some();
    let is_for_the_system = set.taints.iter().any(|taint| taint.key == SYSTEM_TAINT);
    let is_new = |one: &Member| so_far.is_added(&one.group.name);
    // Another family has another model of accelerator.
    if set.class.accelerator.is_some() || is_for_the_system || set.in_market(Market::Spot).any(is_new) {
        return None;
    }
    let could_go = |one: &&Member| match one.market() {
        Market::Spot => can_be_emptied(one, so_far),
        Market::OnDemand => !has_spot && could_go_to_spot(set, one, so_far),
    };
    let mut sources = Vec::from_iter(set.members.iter().filter(could_go));
    let present = sources.iter().filter(|one| !is_new(one));
    let original = *present.max_by(|a, b| a.share_of_the_bill.total_cmp(&b.share_of_the_bill))?;
    let shape = best_shape(set, original.group, so_far, request)?;
    sources.retain(|one| shape.hourly_price / shape.spec.capacity() < one.unit_price * (1.0 - LEAST_GAIN));
    if numbers::sum(sources.iter().map(|one| one.share_of_the_bill)) < LEAST_SAVING {
        return None;
    }
    let mut new = NewGroup::copy(original, set, (Market::Spot, shape.types, set.zones()), so_far)?;
    new.max_size = new.max_size.max(sources.iter().map(|one| 2 * one.group.desired).sum());
    let which = some_of(sources.iter().map(|one| names.of(&one.group.name)), 3);
    let summary = match has_spot {
        true => format!("Add a spot group of cheaper types, {}, for the pods of {which}", new.name),
        false => format!("Add a spot group, {}, for the pods of {which} that can bear it", new.name),
    };
    let subject = set.groups().next()?.name.to_string();
    Some(Change {
        kind: Kind::AddSpotGroup,
        subject,
        summary,
        actions: Actions::on(so_far).empty(set, &sources, Targets::New(new.into()))?,
    })
}
