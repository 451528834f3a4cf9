//! Where the pods of some nodes could go: to free room first, and the rest to new nodes.

use super::{
    candidate::Candidate,
    new_nodes::NewNodes,
    waves::{Consolidator, LEAST_MONTHLY_SAVING_FOR_A_POD},
};
use crate::{
    model::*,
    moves::planner::{
        Blocker, LEAST_SAVING,
        target::{Load, Target},
    },
    scheduling::{Incoming, Pick, Search, Trial},
};
use std::{cell::OnceCell, sync::Arc};

pub struct Found {
    /// `None` stands for a new node.
    pub rooms: Vec<(Pod, Option<NodeName>)>,
    pub new_nodes: Option<NewNodes>,
}

impl Found {
    pub fn hourly_cost(&self) -> f64 {
        self.new_nodes.as_ref().map_or(0.0, |new| new.hourly_cost)
    }
}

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

impl<'a> Consolidator<'a> {
    pub(super) fn find_rooms(&self, members: &[&Candidate<'a>]) -> Result<Found, Blocker> {
        let (planner, scheduler) = (&self.planner, self.draft.scheduler());
        let first = members.first().ok_or(Blocker::Empty)?;
        let source = planner.source(&first.node).ok_or(Blocker::UnknownPrice)?;
        let (hourly_cost, evictions) = members
            .iter()
            .fold((0.0, 0), |sum, one| (sum.0 + one.hourly_cost, sum.1 + one.pods.to_move.len()));
        let most_for_the_evictions =
            hourly_cost - evictions as f64 * LEAST_MONTHLY_SAVING_FOR_A_POD / HOURS_PER_MONTH;
        if most_for_the_evictions < 0.0 {
            return Err(Blocker::NotWorthEvictions);
        }

        // Earlier moves of this wave may have planned pods onto these nodes. Those must find other free room.
        let is_own =
            |pod: &Pod| members.iter().any(|one| one.pods.to_move.iter().any(|own| own.pod.uid == pod.uid));
        let on_them = members.iter().flat_map(|one| self.draft.cluster().pods.on(one.node.name));
        let with_shape = |pod: &'_ Arc<Pod>| scheduler.shape_with_volumes(pod).ok_or(Blocker::NoCheaperRoom);
        let to_move = Vec::from_iter(on_them.filter(|pod| !pod.spec.is_daemon && !pod.is_terminating()));
        let shapes = to_move.iter().map(|pod| with_shape(pod)).collect::<Result<Vec<_>, _>>()?;
        let mut pods: Vec<Incoming> =
            to_move.iter().zip(&shapes).map(|(pod, shape)| (&***pod, &**shape)).collect();
        // AWS picks a new node's zone, so the pods that need a certain one get the free room first.
        let can_go_anywhere =
            |(pod, _): &Incoming| is_own(pod) && pod.volumes.is_empty() && pod.spec.rules.spread.is_empty();
        pods.sort_by(|a, b| {
            let by_size = b.1.requests.resources().by_size(&a.1.requests.resources());
            can_go_anywhere(a).cmp(&can_go_anywhere(b)).then(by_size).then(a.0.name.cmp(&b.0.name))
        });

        let load = planner.load(&first.node, &source, first.pods.daemons, pods.clone());
        let owns = Vec::from_iter(members.iter().filter_map(|one| planner.target(&one.node.group.name)));
        let accepted = vec![OnceCell::new(); planner.targets.len()];
        let is_accepted = |index: &usize| {
            let both = planner.targets.get(*index).zip(accepted.get(*index));
            both.is_some_and(|(target, known)| {
                *known.get_or_init(|| owns.iter().all(|own| may_take_pods(target, own, &load)))
            })
        };
        let is_open = |name: &NodeName, _: &_| {
            members.iter().all(|one| one.node.name != &**name)
                && self.group_of.get(&**name).is_some_and(is_accepted)
        };
        let fill = |pick| {
            let (mut trial, search) =
                (Trial::new(&scheduler), Search { pick, must_be_sure: true, is_open: &is_open });
            let rooms =
                pods.iter().map(|pod| (*pod, self.draft.find_room(&mut trial, *pod, search))).collect();
            Some(Filling { trial, rooms }).filter(|filling| filling.left_over().all(|(pod, _)| is_own(pod)))
        };
        // The first is where the scheduler will put them. Tighter packing is only tried where that leaves some out.
        let as_scheduled = fill(Pick::Emptiest);
        let is_hopeless = as_scheduled.as_ref().is_some_and(|one| one.left_over().count() == pods.len());
        let is_whole = as_scheduled.as_ref().is_some_and(|one| one.left_over().next().is_none());
        let packed = (!is_whole && !is_hopeless).then(|| fill(Pick::Fullest)).flatten();
        let fillings = as_scheduled.into_iter().chain(packed);
        let filling = fillings
            .min_by(|a, b| a.units_left_over().total_cmp(&b.units_left_over()))
            .ok_or(Blocker::TakesPods)?;

        let rest = Load { pods: filling.left_over().collect(), ..load };
        let limits = [most_for_the_evictions.min(hourly_cost * (1.0 - LEAST_SAVING)), hourly_cost];
        let new_nodes = (!rest.pods.is_empty())
            .then(|| self.new_nodes_for(&rest, &filling.trial, &owns, limits))
            .transpose()?;
        Ok(Found {
            rooms: filling.rooms.iter().map(|((pod, _), room)| ((*pod).clone(), room.cloned())).collect(),
            new_nodes,
        })
    }
}

/// Whether free room in one group counts for pods from `own`. Pods go from on-demand to spot only where the ranking prefers that.
fn may_take_pods(target: &Target, own: &Target, load: &Load) -> bool {
    let adds_risk = target.ranked.on_demand_percent < 100 && own.ranked.on_demand_percent > 0;
    target.ranked.name == own.ranked.name
        || (target.is_of_kind(own)
            && !target.template.has_accelerators()
            && load.suits(&target.template)
            && (!adds_risk || target.ranked.priority > own.ranked.priority))
}
