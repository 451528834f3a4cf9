//! Where a placeholder may run. It cannot carry its pod's affinity, spread or host ports, so its node affinity has to stand in for those.

use super::{EvictionRules, Move, PodToMove, Situation, Step, Undo, planner::GroupNode};
use crate::{
    model::*,
    scheduling::{
        Draft, Host, Pick, Place, PlannedNode, Search, Trial, fit::Fit, node_template::NodeTemplate,
    },
};
use jiff::SignedDuration;
use smol_str::SmolStr;
use std::{collections::BTreeSet, sync::Arc};

/// Bounds a placeholder's manifest. One that lands on a further unsuitable node is made again.
const NODES_EXCLUDED: usize = 500;

pub struct Aim<'a> {
    pub situation: &'a Situation,
    pub rules: &'a EvictionRules<'a>,
    pub state: &'a Move,
    /// That of the group which the move buys from.
    pub template: Option<&'a NodeTemplate<'a>>,
    /// Those that the move may use.
    pub nodes: Vec<&'a GroupNode<'a>>,
}

impl Aim<'_> {
    /// Gives each pod the shape of its placeholder.
    pub fn all(&self, mut pods: Vec<PodToMove>) -> Result<Vec<PodToMove>, Undo> {
        let pins = if self.state.reason == MoveReason::Consolidation {
            self.pins(&pods)?
        } else {
            vec![None; pods.len()]
        };
        for (one, pin) in pods.iter_mut().zip(pins) {
            let conditions = pin.map_or_else(
                || self.on_new_nodes(&one.pod),
                |host| vec![Requirement::equals(HOSTNAME_LABEL, &host)],
            );
            Arc::make_mut(&mut one.shape).selector.extend(conditions);
        }
        Ok(pods)
    }

    /// The host name of a running node for each pod: the planned one if that still has room, else another. `None` is a new node.
    fn pins(&self, pods: &[PodToMove]) -> Result<Vec<Option<SmolStr>>, Undo> {
        let draft = Draft::new(self.rules.cluster.clone());
        let (mut trial, mut pins) = (Trial::new(&self.rules.scheduler), vec![None; pods.len()]);
        let staying = foldhash::HashSet::from_iter(
            self.nodes.iter().filter(|one| !self.situation.is_moving(one)).map(|one| one.name),
        );
        for is_second_choice in [false, true] {
            for (PodToMove { pod, shape, .. }, pin) in
                pods.iter().zip(&mut pins).filter(|(_, pin)| pin.is_none())
            {
                let (planned, own) = (
                    self.state.planned_rooms.get(&pod.uid),
                    pod.node.as_ref().and_then(|name| draft.host(name)),
                );
                let is_for_a_new_node = planned == Some(&None);
                let is_alike = |host: &Host| {
                    own.is_some_and(|own| {
                        own.node.offer.taints == host.node.offer.taints
                            && [ARCH_LABEL, OS_LABEL]
                                .iter()
                                .all(|key| own.node.label(key) == host.node.label(key))
                    })
                };
                let is_open = |name: &NodeName, host: &Host| {
                    // While room is being made, the free room is spoken for by other pods of the plan.
                    let may_look_further =
                        is_second_choice && !(is_for_a_new_node && self.state.step == Step::MakingRoom);
                    staying.contains(&**name)
                        && (planned.and_then(Option::as_ref) == Some(name)
                            || (may_look_further && is_alike(host)))
                };
                let room = draft.find_room(
                    &mut trial,
                    (pod, shape),
                    Search { pick: Pick::Emptiest, must_be_sure: true, is_open: &is_open },
                );
                *pin = room.and_then(|name| draft.host(name)?.node.hostname.clone());
                if is_second_choice && pin.is_none() && !is_for_a_new_node {
                    return Err(Undo::RoomTaken(pod.name.clone()));
                }
            }
        }
        Ok(pins)
    }

    /// Keeps it in the groups that the move buys from, and off the zones and nodes that its pod cannot use.
    fn on_new_nodes(&self, pod: &Pod) -> Vec<Requirement> {
        let (state, Some(template)) = (self.state, self.template) else { return self.state.only_on.clone() };
        let trial = Trial::new(&self.rules.scheduler).without([pod]);
        let in_zone = |zone| {
            Place::Planned(PlannedNode {
                template,
                zone: Some(zone),
                number: 0,
                daemons: Resources::default(),
            })
        };
        let mut zones = BTreeSet::from_iter(
            self.situation.decision.snapshot.groups.iter().flat_map(|group| group.zones.iter()),
        );
        zones.retain(|zone| !trial.by_other_pods(pod, in_zone(zone)).is_possible());
        // A node's time is cut to whole seconds.
        let was_in_the_plan = |one: &GroupNode| {
            (state.reason, state.step) == (MoveReason::Consolidation, Step::MakingRoom)
                && one.group.name == template.group.name
                && one
                    .node
                    .created
                    .is_none_or(|created| shifted(created, SignedDuration::from_secs(1)) <= state.since)
        };
        let is_unsuitable = |one: &&&GroupNode| {
            let place = Place::Real { name: one.name, node: one.node };
            one.node.zone.as_ref().is_none_or(|zone| !zones.contains(zone))
                && (was_in_the_plan(one)
                    || self.situation.is_moving(one)
                    || trial.by_other_pods(pod, place) != Fit::Yes)
        };
        let nodes = self
            .nodes
            .iter()
            .filter(is_unsuitable)
            .filter_map(|one| one.node.hostname.clone())
            .take(NODES_EXCLUDED);
        let not_in = |key: &str, values: Vec<SmolStr>| {
            (!values.is_empty()).then(|| Requirement { key: key.into(), operator: Operator::NotIn, values })
        };
        let exclusions = [
            not_in(ZONE_LABEL, zones.iter().map(|zone| (***zone).into()).collect()),
            not_in(HOSTNAME_LABEL, nodes.collect()),
        ];
        state.only_on.iter().cloned().chain(exclusions.into_iter().flatten()).collect()
    }
}
