//! Where the replacements of one move may run. The scheduler picks their nodes, so a move checks each choice.

use super::{
    GroupNode, Move, PodToMove,
    move_filter::MoveFilter,
    planner::{Planner, Policy, fit_elsewhere},
    undo::Objection,
};
use crate::{
    model::*,
    scheduling::{Draft, Place, Trial, fit::Fit},
};
use foldhash::HashMap;
use std::{cell::OnceCell, sync::Arc};

pub struct Destinations<'a> {
    pub planner: &'a Planner<'a>,
    /// Those of ranked groups.
    pub nodes: &'a HashMap<&'a str, &'a GroupNode<'a>>,
    /// The cluster as it is. It is made only if it is needed.
    pub draft: &'a OnceCell<Draft>,
    pub own: &'a GroupNode<'a>,
    pub state: &'a Move,
    pub placeholders: &'a [Placeholder],
    pub filter: MoveFilter<'a>,
}

impl<'a> Destinations<'a> {
    pub fn cluster(&self) -> &'a ClusterState {
        self.planner.rules.cluster
    }

    pub fn draft(&self) -> &'a Draft {
        self.draft.get_or_init(|| Draft::new(self.cluster().clone()))
    }

    /// By the scheduler's filters and the move's own.
    pub fn trial(&self) -> Trial<'_> {
        Trial::new(&self.planner.rules.scheduler).with_filter(&self.filter)
    }

    /// The pod's own placeholder, if the watch shows it.
    pub fn room_of(&self, pod: &Pod) -> Option<&'a Pod> {
        let purpose = PlaceholderPurpose::RoomFor(pod.uid.clone());
        let node = self.placeholders.iter().find(|one| one.purpose == purpose)?.runs_on.as_ref()?;
        let mut on_node = self.cluster().pods.on(node).iter();
        on_node.find(|one| one.placeholder_purpose().as_ref() == Some(&purpose)).map(|one| &**one)
    }

    /// By the node alone, whatever runs on it.
    pub fn objection_to_node(&self, one: &PodToMove, name: &str) -> Option<Objection> {
        let Some(there) = self.nodes.get(name) else { return Some(Objection::OtherGroup) };
        let node = there.node;
        if node.is_cordoned
            || node.is_unhealthy
            || node.is_deletion_candidate
            || self.planner.is_moving(there)
        {
            return Some(Objection::GoingAway);
        }
        // The plan chose that group for these very pods, so a later ranking for other pods does not unchoose it.
        let is_planned = self.state.to.as_ref() == Some(&there.group.name);
        let is_accepted =
            || self.planner.accepts_pod(Policy::of(self.state.reason), self.own, there.group, one);
        (!is_planned && !is_accepted()).then_some(Objection::OtherGroup)
    }

    /// Room aside. `trial` has neither the pod nor its replacement.
    pub fn objection<'t>(&self, trial: &Trial<'t>, one: &'t PodToMove, name: &str) -> Option<Objection>
    where
        'a: 't,
    {
        self.objection_to_node(one, name).or_else(|| {
            let place = Place::named(name, self.cluster())?;
            let fit =
                Trial::by_node((&one.pod, &one.shape), place).and(|| trial.by_other_pods(&one.pod, place));
            (fit != Fit::Yes).then_some(Objection::Unsuitable)
        })
    }

    /// Whether a placeholder on this node holds room that the pod could use now.
    pub fn suits(&self, one: &PodToMove, name: &str) -> bool {
        self.objection(&self.trial().without([&*one.pod]), one, name).is_none()
    }

    /// Whether it would still be underutilized with this pod, and the plan did not choose it.
    pub fn is_thin_and_unplanned(&self, pod: &Arc<Pod>, name: &str) -> bool {
        let is_room = self.placeholders.iter().any(|one| {
            matches!(one.purpose, PlaceholderPurpose::RoomFor(_)) && one.runs_on.as_deref() == Some(name)
        });
        let with_pod = || [self.cluster().pods.on(name), std::slice::from_ref(pod)].concat();
        !is_room && self.nodes.get(name).is_some_and(|there| self.planner.may_be_drained(there, &with_pod()))
    }

    /// Whether the autoscaler would remove it as it is.
    pub fn would_be_drained(&self, name: &str) -> bool {
        let pods = self.cluster().pods.on(name);
        self.nodes.get(name).is_some_and(|there| self.planner.may_be_drained(there, pods))
            && fit_elsewhere(self.draft(), name)
    }

    /// Whether some node that the pod may go to still has room for its replacement.
    pub fn has_room_for(&self, one: &PodToMove) -> bool {
        let trial = self.trial().without([&*one.pod].into_iter().chain(self.room_of(&one.pod)));
        self.nodes.values().any(|there| {
            let place = Place::Real { name: there.name, node: there.node };
            trial.by_resources(&one.pod, place) == Fit::Yes
                && self.objection(&trial, one, there.name).is_none()
        })
    }
}
