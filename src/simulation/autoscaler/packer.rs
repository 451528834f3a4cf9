//! The autoscaler's bin packing: first fit, on nodes that do not exist yet.
//!
//! It has to err as the autoscaler does: it goes by a group's first type, in one zone, and takes unknown for yes.
//! A move may count only on what is sure, so the planner's packing in `scheduling` cannot stand in for it.

use crate::{
    model::*,
    scheduling::{Incoming, Place, Scheduler, Trial, expander},
    simulation::groups::GroupModel,
};

pub struct Packer<'a> {
    trial: Trial<'a>,
    nodes: Vec<(&'a GroupModel<'a>, Place<'a>, Resources)>,
}

impl<'a> Packer<'a> {
    pub fn new(scheduler: &'a Scheduler<'a>) -> Self {
        Self { trial: Trial::new(scheduler), nodes: Vec::new() }
    }

    pub fn add_node(&mut self, model: &'a GroupModel<'a>, zone: &'a Zone) {
        self.nodes.push((
            model,
            self.trial.plan(model.planned(zone)),
            model.template.first_room.unwrap_or_default(),
        ));
    }

    fn suits(trial: &Trial<'a>, (pod, shape): Incoming<'a>) -> impl Fn(&GroupModel, Place<'a>) -> bool {
        let by_other_pods = trial.among_other_pods(pod);
        move |model, place| {
            model.can_take(shape) && place.is_selected_by(shape).and(|| by_other_pods(place)).is_possible()
        }
    }

    /// Says whether one of its nodes took the pod.
    pub fn place(&mut self, incoming @ (pod, shape): Incoming<'a>) -> bool {
        let wanted = shape.requests.resources();
        let mut with_room = self.nodes.iter_mut().filter(|(.., free)| free.holds(wanted));
        let found = {
            let suits = Self::suits(&self.trial, incoming);
            with_room.find(|(model, place, _)| suits(model, *place))
        };
        let Some((_, place, free)) = found else { return false };
        *free -= wanted;
        self.trial.place(pod, *place);
        true
    }

    /// How many further nodes of a group, up to `most`, the pods need that fit it, and how much those would waste.
    pub fn new_nodes_for(
        &self,
        pods: &[Incoming<'a>],
        model: &'a GroupModel<'a>,
        zone: &'a Zone,
        most: usize,
    ) -> Option<(usize, f64)> {
        let (mut packer, room) =
            (Self { trial: self.trial.clone(), nodes: Vec::new() }, model.template.first_room?);
        for pod in pods.iter().filter(|(_, shape)| model.can_take(shape)) {
            let next = packer.trial.next_planned(model.planned(zone));
            if !packer.place(*pod)
                && packer.nodes.len() < most
                && Self::suits(&packer.trial, *pod)(model, next)
            {
                packer.add_node(model, zone);
                packer.place(*pod);
            }
        }
        let (nodes, requested) =
            (packer.nodes.len(), packer.nodes.iter().map(|(.., free)| room - *free).sum());
        (nodes > 0).then(|| (nodes, expander::waste(requested, room, nodes as f64)))
    }
}
