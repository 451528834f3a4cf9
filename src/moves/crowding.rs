//! Keeps a workload's replicas from ending closer together than they were.

use super::EvictionRules;
use crate::{
    model::{ClusterState, HOSTNAME_LABEL, PlaceholderPurpose, Pod, ZONE_LABEL},
    scheduling::{
        FurtherFilter, Place, Trial,
        fit::{Fit, Obstacle},
    },
};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, hash::Hash, sync::Arc};

/// One node may hold this share of a workload that states no wish, since a Deployment's default `maxUnavailable`
/// accepts that loss. Without it, a large workload would keep every node that it has ever spread over.
const SHARE_ON_A_NODE: u32 = 4;

/// How many of a workload's replicas a move may leave in one place.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MostTogether {
    on_a_node: u32,
    /// `None` where its zones do not matter.
    in_a_zone: Option<u32>,
}

/// By workload. A move stores them, since its own first steps change what they would be counted as.
pub type Limits = BTreeMap<String, MostTogether>;

fn most_alike<T: Eq + Hash>(all: impl Iterator<Item = T>) -> u32 {
    let mut counts = HashMap::<T, u32>::default();
    all.for_each(|one| *counts.entry(one).or_default() += 1);
    counts.into_values().max().unwrap_or(0)
}

impl MostTogether {
    /// A workload that asks to be spread gets no closer at all. Any other that has several zones keeps at least two.
    pub fn as_it_runs(pod: &Pod, cluster: &ClusterState) -> Self {
        let replicas = pod.workload().map_or(&[][..], |workload| cluster.pods.of(workload));
        let nodes =
            || replicas.iter().filter(|one| one.is_active_replica()).filter_map(|one| one.node.as_ref());
        let zones = nodes().filter_map(|name| cluster.nodes.get(&**name)?.zone.as_ref());
        let (count, on_a_node, in_a_zone) =
            (nodes().count() as u32, most_alike(nodes()).max(1), most_alike(zones));
        let rules = &pod.spec.rules;
        let requires = |key: &str| {
            rules.anti_affinity.iter().any(|term| term.topology_key == key)
                || rules.spread.iter().any(|one| one.topology_key == key)
        };
        let asks_for_nodes = pod.spec.prefers_other_nodes || requires(HOSTNAME_LABEL);
        let asks_for_zones = pod.spec.prefers_other_zones || requires(ZONE_LABEL);
        Self {
            on_a_node: if asks_for_nodes { on_a_node } else { on_a_node.max(count / SHARE_ON_A_NODE) },
            in_a_zone: (1..count)
                .contains(&in_a_zone)
                .then(|| if asks_for_zones { in_a_zone } else { count - 1 }),
        }
    }
}

/// What a move asks of a replacement's node, beyond what the scheduler does.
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
