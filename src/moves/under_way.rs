//! Gathers what each move under way needs to see, and asks it for its next step.

use super::{
    Action, Blocker, Cordon, GroupNode, Move, Situation, Step, Undo,
    context::MoveContext,
    destination::Destinations,
    move_filter::MoveFilter,
    planner::{Planner, Policy},
};
use crate::{model::*, scheduling::Scheduler};
use foldhash::HashMap;
use std::{
    cell::{Cell, OnceCell},
    sync::Arc,
};

pub struct UnderWay<'a> {
    pub name: &'a str,
    pub cordon: Cordon,
    pub state: &'a Move,
}

impl Situation {
    /// One for each move. At most one of them begins a turn.
    pub fn next_actions<'a>(
        &'a self,
        scheduler: Scheduler<'a>,
        moves: &[UnderWay],
        placeholders: &[Placeholder],
    ) -> Vec<Action> {
        let (nodes, mut rules) = (self.nodes(), self.rules(&self.cluster));
        rules.scheduler = scheduler;
        let by_name = HashMap::from_iter(nodes.iter().map(|one| (one.name, one)));
        let (planner, draft) = (Planner::new(self, &nodes, &rules), OnceCell::new());
        let has_a_turn_begun = Cell::new(false);
        let next = |&UnderWay { name, cordon, state }: &UnderWay| {
            let pods = rules.pods_on(name);
            let Some(own) = by_name.get(name).copied() else {
                // An instance leaves its group before its node goes.
                let is_being_removed = state.step >= Step::Evicting
                    && pods.running().next().is_none()
                    && self.now <= shifted(state.since, state.longest_wait(self.settings.timeout));
                return if is_being_removed { Action::Wait } else { Action::Undo(Undo::NodeWent) };
            };
            let is_own =
                |one: &&Placeholder| &*one.for_node == name && one.purpose != PlaceholderPurpose::NoScaleDown;
            let placeholders = &Vec::from_iter(placeholders.iter().filter(is_own).cloned());
            let filter = MoveFilter { rules: &rules, stored: Some(&state.most_together) };
            let destinations = &Destinations {
                planner: &planner,
                nodes: &by_name,
                draft: &draft,
                own,
                state,
                placeholders,
                filter,
            };
            // Pods that wait for its own group could use the node that a consolidation takes away.
            let own_group = Policy::of(state.reason).waits_until_quiet.then_some(&own.group.name);
            let action = state.next(&MoveContext {
                rules: &rules,
                backoffs: &self.backoffs,
                destinations,
                cordon,
                is_wanted: self.wants(state.reason, planner.ranked(&own.group.name)),
                blockers: self.blockers_in_mid_move(own, state, &planner, &by_name),
                is_target_held: state.to.as_ref().is_some_and(|to| planner.is_held(to)),
                are_sources_fresh: self.are_sources_fresh,
                do_others_wait: state
                    .to
                    .iter()
                    .chain(own_group)
                    .any(|group| planner.do_others_wait_for(group)),
                is_another_turn_open: has_a_turn_begun.get()
                    || self.moves.iter().any(|(other, state)| &**other != name && state.turn.is_some()),
                lost_partner: state
                    .together_with
                    .iter()
                    .find(|node| by_name.contains_key(&***node) && !self.moves.contains_key(*node)),
                pods: &pods,
                placeholders,
                preemptible: self.preemptible(),
            });
            has_a_turn_begun.update(|has| has || matches!(action, Action::Replace(_)));
            let Action::CreatePlaceholders(lacking) = action else { return action };
            destinations.aim_placeholders(lacking).map_or_else(Action::Undo, Action::CreatePlaceholders)
        };
        moves.iter().map(next).collect()
    }

    /// As far as the watch of pods shows them. It drops those that have failed.
    pub fn watched_placeholders(&self) -> Vec<Placeholder> {
        // One on a broken node is not Ready, but it has started, and waiting for it would not help.
        let is_broken =
            |node: &NodeName| self.cluster.nodes.get(&**node).is_none_or(|node| node.is_unhealthy);
        let placeholder = |pod: &Arc<Pod>| {
            Some(Placeholder {
                purpose: pod
                    .placeholder_purpose()
                    .filter(|_| pod.name.namespace == self.settings.placeholder_namespace)?,
                name: pod.name.name.clone(),
                for_node: pod.workload().map_or("", |node| &node.name).into(),
                runs_on: pod.node.clone().filter(|node| pod.ready_since().is_some() || is_broken(node)),
                has_failed: false,
            })
        };
        self.cluster.pods.placeholders().iter().filter_map(placeholder).collect()
    }

    /// With the other moves counted as made. The nodes that they buy count only once they are there.
    fn blockers_in_mid_move(
        &self,
        own: &GroupNode,
        state: &Move,
        planner: &Planner,
        nodes: &HashMap<&str, &GroupNode>,
    ) -> Vec<Blocker> {
        let mut bookings = planner.bookings.clone();
        for (other, state) in self.moves.iter().filter(|(other, _)| &***other != own.name) {
            nodes.get(&**other).into_iter().for_each(|node| bookings.book_move(node, state));
        }
        bookings.forget_launches();
        let mut blockers = planner.blockers_in_mid_move(Policy::of(state.reason), own, &bookings);
        blockers.extend(bookings.unbalances_zones(own).filter(|_| state.step < Step::Evicting));
        blockers
    }
}
