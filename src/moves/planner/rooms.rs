//! Where the pods of some nodes could go: to free room first, and the rest to new nodes.

use super::{Blocker, candidate::Candidate, found::Found, target::Load, waves::Waves};
use crate::{
    model::*,
    moves::move_filter::MoveFilter,
    scheduling::{Draft, Incoming, Pick, Search, Trial},
};
use std::{
    cell::{LazyCell, OnceCell},
    sync::Arc,
};

/// One way to fill the free room.
struct Filling<'t> {
    trial: Trial<'t>,
    rooms: Vec<(Incoming<'t>, Option<&'t NodeName>)>,
}

impl<'t> Filling<'t> {
    fn left_over(&self) -> impl Iterator<Item = Incoming<'t>> {
        self.rooms.iter().filter(|(_, room)| room.is_none()).map(|(pod, _)| *pod)
    }

    fn units_left_over(&self) -> f64 {
        self.left_over().map(|(_, shape)| shape.requests.resources().units()).sum()
    }
}

impl<'a> Waves<'a> {
    /// `picks` are the ways to fill the free room that are tried, each only if the last leaves some pods out.
    pub(super) fn find_rooms(&self, members: &[&Candidate<'a>], picks: &[Pick]) -> Result<Found, Blocker> {
        let (planner, policy, scheduler) = (&self.planner, self.policy, self.draft.scheduler());
        let owns = Vec::from_iter(members.iter().filter_map(|one| planner.target(&one.node.group.name)));
        let (first, first_own) = members.first().zip(owns.first()).ok_or(Blocker::Empty)?;
        let evictions = members.iter().map(|one| one.pods.to_move.len()).sum();
        let most = policy.most_to_pay(members.iter().map(|one| one.hourly_cost).sum(), evictions);
        if most < 0.0 {
            return Err(Blocker::NotWorthEvictions);
        }

        // Earlier moves of this wave may have planned pods onto these nodes. Those must find other free room.
        let is_own =
            |pod: &Pod| members.iter().any(|one| one.pods.to_move.iter().any(|own| own.pod.uid == pod.uid));
        let on_them = members.iter().flat_map(|one| self.draft.cluster().pods.on(one.node.name));
        let with_shape = |pod: &'_ Arc<Pod>| scheduler.shape_with_volumes(pod).ok_or(Blocker::NoCheaperRoom);
        let to_move = Vec::from_iter(
            on_them.filter(|pod| !pod.spec.is_daemon && !pod.spec.is_placeholder && !pod.is_terminating()),
        );
        let shapes = to_move.iter().map(|pod| with_shape(pod)).collect::<Result<Vec<_>, _>>()?;
        let mut pods: Vec<Incoming> =
            to_move.iter().zip(&shapes).map(|(pod, shape)| (&***pod, &**shape)).collect();
        // AWS picks a new node's zone, so the pods that need a certain one get the free room first.
        let can_go_anywhere = |(pod, _): &Incoming| {
            is_own(pod)
                && pod.volumes.is_empty()
                && pod.spec.rules.spread.is_empty()
                && !pod.spec.prefers_other_zones
        };
        pods.sort_by(|a, b| {
            let by_size = b.1.requests.resources().by_size(&a.1.requests.resources());
            can_go_anywhere(a).cmp(&can_go_anywhere(b)).then(by_size).then(a.0.name.cmp(&b.0.name))
        });

        let load = planner.load(&first.node, first_own, first.pods.daemons, pods.clone());
        let accepted = vec![OnceCell::new(); planner.targets.len()];
        let is_accepted = |index: usize| {
            planner.targets.get(index).zip(accepted.get(index)).is_some_and(|(target, known)| {
                *known.get_or_init(|| owns.iter().all(|own| planner.accepts(policy, own, target, &load)))
            })
        };
        let is_open = |(name, _): &(&NodeName, _)| {
            let Some(open) = self.open_nodes.get(*name) else { return false };
            // A young node was bought because demand is rising, so its spare room is about to be used.
            !(open.is_young && policy.waits_until_quiet)
                && is_accepted(open.group)
                && members.iter().all(|one| one.node.name != &***name)
        };
        let open = LazyCell::new(|| Vec::from_iter(self.draft.hosts().filter(is_open)));
        let filter = MoveFilter { rules: planner.rules, stored: None };
        let fill = |pick| {
            let (mut trial, search) = (
                Trial::new(&scheduler).with_filter(&filter),
                Search { pick, must_be_sure: true, is_open: &|_, _| true },
            );
            let mut room_for = |pod| Draft::find_room_among(open.iter().copied(), &mut trial, pod, search);
            let rooms = pods.iter().map(|pod| (*pod, room_for(*pod))).collect();
            Some(Filling { trial, rooms }).filter(|filling| filling.left_over().all(|(pod, _)| is_own(pod)))
        };
        let mut fillings = Vec::<Filling>::new();
        for pick in picks {
            let is_settled = |one: &Filling| [0, pods.len()].contains(&one.left_over().count());
            if !fillings.iter().any(is_settled) {
                fillings.extend(fill(*pick));
            }
        }
        let filling = fillings
            .into_iter()
            .min_by(|a, b| a.units_left_over().total_cmp(&b.units_left_over()))
            .ok_or(Blocker::TakesPods)?;

        let rest = Load { pods: filling.left_over().collect(), ..load };
        let new_nodes = (!rest.pods.is_empty())
            .then(|| self.new_nodes_for(members, &rest, &filling.trial, most))
            .transpose()?;
        Ok(Found {
            rooms: filling.rooms.iter().map(|((pod, _), room)| ((*pod).clone(), room.cloned())).collect(),
            new_nodes,
        })
    }
}
