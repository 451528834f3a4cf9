//! Gathers what each move under way needs to see, and asks it for its next step.

use super::{
    Action, Cordon, EvictionRules, Move, MoveContext, Need, PodToMove, Situation, Step,
    placeholders::Aim,
    planner::{GroupNode, Planner, Purpose},
};
use crate::{
    model::*,
    scheduling::{Place, Scheduler, Trial, fit::Fit},
};
use foldhash::HashMap;
use std::{cell::LazyCell, sync::Arc};

pub struct UnderWay<'a> {
    pub name: &'a str,
    pub cordon: Cordon,
    pub state: &'a Move,
    pub placeholders: &'a [Placeholder],
}

impl Situation {
    /// One for each move. None knows of the others' actions, so of those that begin a turn, only one may be carried out.
    pub fn next_actions<'a>(&'a self, scheduler: Scheduler<'a>, moves: &[UnderWay]) -> Vec<Action> {
        let (nodes, mut rules) = (self.nodes(), self.rules(&self.cluster));
        rules.scheduler = scheduler;
        let by_name = HashMap::from_iter(nodes.iter().map(|one| (one.name, one)));
        let [returns, consolidations] = [MoveReason::ReturnToSpot, MoveReason::Consolidation].map(|reason| {
            let (nodes, rules) = (&nodes, &rules);
            LazyCell::new(move || {
                Planner::new(&self.decision, nodes, rules, Purpose::of(reason, self.settings.least_age))
            })
        });
        let is_making_room =
            |state: &Move| (state.reason, state.step) == (MoveReason::Consolidation, Step::MakingRoom);
        let is_unsettled =
            self.moves.values().any(|state| is_making_room(state) || state.has_unheld_room(&self.cluster));
        let next = |&UnderWay { name, cordon, state, placeholders }: &UnderWay| {
            let consolidates = state.reason == MoveReason::Consolidation;
            let planner: &Planner = if consolidates { &consolidations } else { &returns };
            let (own, pods, mut bookings) =
                (by_name.get(name).copied(), rules.pods_in_move(name, state), planner.bookings.clone());
            for (other, state) in self.moves.iter().filter(|(other, _)| &***other != name) {
                by_name.get(&**other).into_iter().for_each(|node| bookings.book_move(node, state));
            }
            let may_hold_room = |one: &&GroupNode| consolidates || one.market == Some(Market::Spot);
            let takes = |room: &NodeName, need: Need| {
                by_name
                    .get(&**room)
                    .copied()
                    .filter(may_hold_room)
                    .is_some_and(|room| meets(&rules, room, need))
            };
            let blocker = |own| {
                let unbalances = || bookings.unbalances_zones(own).filter(|_| state.step < Step::Evicting);
                planner.blocker_in_mid_move(own, &bookings).or_else(unbalances)
            };
            // Pods that wait for its own group could use the node that a consolidation takes away.
            let own_group = own.filter(|_| consolidates).map(|own| own.group.name.clone());
            let action = state.next(&MoveContext {
                rules: &rules,
                backoffs: &self.backoffs,
                cordon,
                // An instance leaves its group before its node goes.
                is_wanted: own.map_or(state.step >= Step::Evicting && pods.to_move.is_empty(), |own| {
                    self.settings.allows(state.reason) && planner.is_opted_in(&own.group.name)
                }),
                blocker: own.and_then(blocker),
                is_target_held: planner.is_any_held(&state.targets),
                are_sources_fresh: self.are_sources_fresh,
                do_others_wait: planner
                    .do_others_wait_for(&Vec::from_iter(state.targets.iter().cloned().chain(own_group))),
                // Consolidation leaves so little room to spare that its pods go one at a time, across all its moves.
                awaits_other_moves: consolidates && is_unsettled,
                lost_partner: state
                    .together_with
                    .iter()
                    .find(|node| by_name.contains_key(&***node) && !self.moves.contains_key(*node)),
                pods: &pods,
                placeholders,
                preemptible: self.preemptible(),
                takes: &takes,
            });
            let Action::CreatePlaceholders(lacking) = action else { return action };
            let (template, nodes) = (
                state.to.as_ref().and_then(|to| planner.template(to)),
                nodes.iter().filter(may_hold_room).collect(),
            );
            let aim = Aim { situation: self, rules: &rules, state, template, nodes };
            aim.all(lacking).map_or_else(Action::Undo, Action::CreatePlaceholders)
        };
        moves.iter().map(next).collect()
    }
}

fn meets(rules: &EvictionRules, room: &GroupNode, need: Need) -> bool {
    let place = Place::Real { name: room.name, node: room.node };
    let fit = match need {
        Need::IsReady => return !room.node.is_cordoned && !room.node.is_unhealthy,
        Need::Suits(PodToMove { pod, shape, .. }) => {
            let trial = Trial::new(&rules.scheduler).without([&**pod]);
            Trial::by_node((pod, shape), place).and(|| trial.by_other_pods(pod, place))
        }
        Need::HasRoomFor(PodToMove { pod, shape, .. }) => {
            // The watch may still show the placeholder that has just been deleted.
            let is_its_placeholder = |other: &&Arc<Pod>| other.labels.get(PLACEHOLDER_KEY) == Some(&pod.uid);
            let placeholder = rules.cluster.pods.on(room.name).iter().filter(is_its_placeholder);
            Trial::new(&rules.scheduler)
                .without(placeholder.chain([pod]).map(|one| &**one))
                .fit((pod, shape), place)
        }
    };
    fit == Fit::Yes
}
