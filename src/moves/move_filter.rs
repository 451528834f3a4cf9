//! What a move asks of a replacement's node, beyond what the scheduler does.

use super::{
    EvictionRules,
    crowding::{Limits, MostTogether},
};
use crate::{
    model::{HOSTNAME_LABEL, PlaceholderPurpose, Pod, ZONE_LABEL},
    scheduling::{
        FurtherFilter, Place, Trial,
        fit::{Fit, Obstacle},
    },
};
use std::sync::Arc;

pub struct MoveFilter<'a> {
    pub rules: &'a EvictionRules<'a>,
    /// Those of a move under way.
    pub stored: Option<&'a Limits>,
}

impl MoveFilter<'_> {
    fn most_together(&self, pod: &Pod) -> Option<MostTogether> {
        let stored = || self.stored?.get(&pod.workload()?.to_string()).copied();
        stored().or_else(|| self.rules.most_together(pod))
    }

    /// The rooms on a node that are held for the pod's siblings. Of two rooms on one node, the lower uid keeps its place.
    fn rooms_of_siblings(&self, pod: &Pod, node: &str) -> usize {
        let pods = &self.rules.cluster.pods;
        let held_for = |one: &Arc<Pod>| match one.placeholder_purpose()? {
            PlaceholderPurpose::RoomFor(uid) => pods.get(&uid),
            _ => None,
        };
        let siblings =
            || pods.on(node).iter().filter_map(held_for).filter(|one| one.workload() == pod.workload());
        let has_room_there = siblings().any(|one| one.uid == pod.uid);
        siblings().filter(|one| one.is_active_replica() && (!has_room_there || one.uid < pod.uid)).count()
    }

    fn by_crowding<'t>(&self, trial: &Trial<'t>, pod: &Pod, place: Place<'t>) -> Fit<'t> {
        let (Some(workload), Some(most)) = (pod.workload(), self.most_together(pod)) else { return Fit::Yes };
        let (mut on_node, mut in_zone) = (0, 0);
        for other in trial.places_of(workload) {
            on_node += usize::from(other.is(&place));
            in_zone += usize::from(other.zone() == place.zone());
        }
        if let Place::Real { name, .. } = place {
            on_node += self.rooms_of_siblings(pod, name);
        }
        let own_zone =
            pod.node.as_ref().and_then(|name| self.rules.cluster.nodes.get(&**name)?.zone.as_ref());
        if on_node >= most.on_a_node as usize {
            Fit::No(Obstacle::CloserTogether(HOSTNAME_LABEL))
        } else if most.in_a_zone.is_some_and(|most| in_zone >= most as usize) && place.zone() != own_zone {
            Fit::No(Obstacle::CloserTogether(ZONE_LABEL))
        } else {
            Fit::Yes
        }
    }
}

impl FurtherFilter for MoveFilter<'_> {
    /// A replacement that starts first must also be schedulable while the old pod still counts.
    fn check<'t>(&self, trial: &Trial<'t>, pod: &'t Pod, place: Place<'t>) -> Fit<'t> {
        let rules = &pod.spec.rules;
        let old_pod_counts =
            (!rules.spread.is_empty() || !rules.affinity.is_empty()) && self.rules.can_surge(pod);
        self.by_crowding(trial, pod, place).and(|| {
            if old_pod_counts { trial.while_it_still_runs(pod).by_other_pods(pod, place) } else { Fit::Yes }
        })
    }

    fn depends_on_zone(&self, pod: &Pod) -> bool {
        self.most_together(pod).is_some_and(|most| most.in_a_zone.is_some())
    }
}
