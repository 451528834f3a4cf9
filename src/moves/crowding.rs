//! Keeps a workload's replicas from ending closer together than they were.

use crate::model::{ClusterState, HOSTNAME_LABEL, Pod, ZONE_LABEL};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, hash::Hash};

/// One node may hold this share of a workload that states no wish, since a Deployment's default `maxUnavailable`
/// accepts that loss. Without it, a large workload would keep every node that it has ever spread over.
const SHARE_ON_A_NODE: u32 = 4;

/// How many of a workload's replicas a move may leave in one place.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MostTogether {
    pub(super) on_a_node: u32,
    /// `None` where its zones do not matter.
    pub(super) in_a_zone: Option<u32>,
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
