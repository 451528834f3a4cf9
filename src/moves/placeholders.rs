//! Where a placeholder may run. It cannot carry its pod's affinity, spread or host ports, so its node affinity has to stand in for those.

use super::{GroupNode, PodToMove, Step, Undo, destination::Destinations};
use crate::{
    model::*,
    scheduling::{Host, Pick, Search},
};
use jiff::SignedDuration;
use smol_str::SmolStr;
use std::sync::Arc;

/// Bounds a placeholder's manifest. One that lands on a further unsuitable node is made again.
const NODES_EXCLUDED: usize = 500;

impl Destinations<'_> {
    /// Gives each pod the shape of its placeholder.
    pub fn aim_placeholders(&self, mut pods: Vec<PodToMove>) -> Result<Vec<PodToMove>, Undo> {
        let pins = self.pins(&pods)?;
        for (one, pin) in pods.iter_mut().zip(pins) {
            let conditions = match pin {
                Some(host) => vec![Requirement::equals(HOSTNAME_LABEL, &host)],
                None => self.on_new_nodes(one),
            };
            Arc::make_mut(&mut one.shape).selector.extend(conditions);
        }
        Ok(pods)
    }

    /// The host name of a running node for each pod: the planned one if that still has room, else another. `None` is a new node.
    fn pins(&self, pods: &[PodToMove]) -> Result<Vec<Option<SmolStr>>, Undo> {
        let (draft, mut trial, mut pins) = (self.draft(), self.trial(), vec![None; pods.len()]);
        for is_second_choice in [false, true] {
            for (one, pin) in pods.iter().zip(&mut pins).filter(|(_, pin)| pin.is_none()) {
                let planned = self.state.planned_rooms.get(&one.pod.uid);
                let may_have_a_new_node = self.state.to.is_some();
                // While room is being made, the free room is spoken for by other pods of the plan.
                let may_look_further =
                    is_second_choice && !(planned == Some(&None) && self.state.step == Step::MakingRoom);
                let is_open = |name: &NodeName, _: &Host| {
                    let is_planned = planned.and_then(Option::as_ref) == Some(name);
                    (is_planned || (may_look_further && !self.is_thin_and_unplanned(&one.pod, name)))
                        && self.objection_to_node(one, name).is_none()
                };
                let search = Search { pick: Pick::Emptiest, must_be_sure: true, is_open: &is_open };
                let room = draft.find_room(&mut trial, (&one.pod, &one.shape), search);
                *pin = room.and_then(|name| draft.host(name)?.node.hostname.clone());
                if is_second_choice && pin.is_none() && !(may_have_a_new_node && planned == Some(&None)) {
                    return Err(Undo::RoomTaken(one.pod.name.clone()));
                }
            }
        }
        Ok(pins)
    }

    /// AWS picks a new node's zone. If it picks another than the planned one, all the placeholders move on together,
    /// and the autoscaler adds a further node. A zone in their affinity would not do: the autoscaler grows a group
    /// for a zone only if the node that it takes as a template is there.
    pub fn is_in_the_planned_zone(&self, pod: &Pod, node: &str) -> bool {
        let awaits_a_new_node =
            self.state.step == Step::MakingRoom && self.state.planned_rooms.get(&pod.uid) == Some(&None);
        let zone = self.state.zone.as_ref().filter(|_| awaits_a_new_node);
        zone.is_none_or(|zone| {
            self.nodes.get(node).is_some_and(|there| there.node.zone.as_ref() == Some(zone))
        })
    }

    /// Keeps it in the group that the move buys from, and off the nodes there that its pod cannot use.
    fn on_new_nodes(&self, one: &PodToMove) -> Vec<Requirement> {
        let state = self.state;
        let is_selected = |node: &Node| {
            state.only_on.iter().all(|wanted| wanted.accepts(node.label(&wanted.key)) != Some(false))
        };
        // A node's time is cut to whole seconds.
        let was_in_the_plan = |node: &Node| {
            state.step == Step::MakingRoom
                && node
                    .created
                    .is_none_or(|created| shifted(created, SignedDuration::from_secs(1)) <= state.since)
        };
        let is_unsuitable = |there: &&&GroupNode| {
            is_selected(there.node)
                && (was_in_the_plan(there.node)
                    || !self.is_in_the_planned_zone(&one.pod, there.name)
                    || !self.suits(one, there.name))
        };
        let mut nodes = Vec::from_iter(self.nodes.values().filter(is_unsuitable));
        nodes.sort_by_key(|there| (std::cmp::Reverse(there.node.created), there.name));
        let values =
            Vec::from_iter(nodes.iter().filter_map(|there| there.node.hostname.clone()).take(NODES_EXCLUDED));
        let exclusion = (!values.is_empty()).then(|| Requirement {
            key: HOSTNAME_LABEL.into(),
            operator: Operator::NotIn,
            values,
        });
        state.only_on.iter().cloned().chain(exclusion).collect()
    }
}
