//! A share of a large cluster's nodes and workloads, which is quick enough to simulate many times.

use super::proposal::Proposal;
use crate::{inputs::snapshot::running::AlikePods, model::*};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// A cluster of up to twice this size is simulated whole.
const NODES: usize = 50;
/// A workload that would keep this many replicas is thinned. Smaller ones are kept whole or left out, since
/// their size decides how they scale and whether they may be evicted.
const FEWEST_THINNED: f64 = 8.0;

pub struct Sample {
    pub share: f64,
    nodes_left_out: BTreeSet<NodeName>,
    /// The share of each kind's replicas that is kept, in the order of the cluster's pods.
    pods_kept: Vec<f64>,
}

impl Sample {
    /// `None` for a small cluster.
    pub fn of(today: &Proposal) -> Option<Self> {
        let cluster = &today.cluster;
        let share = Some(NODES as f64 / cluster.nodes.len() as f64).filter(|share| *share < 0.5)?;
        let membership = Membership::new(&today.snapshot.groups);
        let group_of = |name: &NodeName| Some(&membership.group_of(cluster.nodes.get(name)?)?.name);

        let mut nodes = Vec::from_iter(&cluster.nodes);
        nodes.sort_by_key(|(name, node)| (group_of(name), &node.zone, &node.instance_type));
        let is_kept = |index: usize| ((index + 1) as f64 * share).floor() > (index as f64 * share).floor();
        let nodes_left_out = (0..)
            .zip(nodes)
            .filter(|(index, _)| !is_kept(*index))
            .map(|(_, (name, _))| name.clone())
            .collect();

        // Kinds that run on the same nodes and are of one size lie together, so that each sort gets its share.
        let mut kinds = Vec::from_iter(cluster.pods.iter().enumerate());
        kinds.sort_by_key(|(_, alike)| {
            let shape = &alike.spec.shape;
            (
                &shape.selector,
                &shape.tolerations,
                shape.requests.millicpu,
                alike.replicas.len(),
                shape.requests.mib,
            )
        });
        let part = |place: usize, alike: &AlikePods| match alike.replicas.len() as f64 * share {
            _ if alike.spec.is_daemon => 1.0,
            FEWEST_THINNED.. => share,
            _ => f64::from(is_kept(place)),
        };
        let kept =
            BTreeMap::from_iter((0..).zip(kinds).map(|(place, (index, alike))| (index, part(place, alike))));
        Some(Self { share, nodes_left_out, pods_kept: kept.into_values().collect() })
    }

    /// A pod whose node is left out starts without one, and the scheduler puts it where pods that are left out ran.
    pub fn take(&self, mut proposal: Proposal) -> Proposal {
        proposal.drain(&self.nodes_left_out);
        let scaled = |count: u32, share: f64| (f64::from(count) * share).ceil() as u32;
        for (alike, part) in proposal.cluster.pods.iter_mut().zip(&self.pods_kept) {
            alike.replicas.sort_by_key(|one| one.node.is_none());
            alike.replicas.truncate(scaled(alike.replicas.len() as u32, *part) as usize);
            let workload =
                alike.spec.controller.as_ref().map(|one| &*one.workload).filter(|_| *part == self.share);
            let sizes = proposal.cluster.workloads.iter_mut().filter(|one| Some(&one.workload) == workload);
            for bounds in sizes.flat_map(|one| &mut one.bounds) {
                *bounds = ReplicaBounds { min: scaled(bounds.min, *part), max: scaled(bounds.max, *part) };
            }
        }
        for group in Arc::make_mut(&mut proposal.snapshot.groups) {
            group.min_size = (f64::from(group.min_size) * self.share).round() as u32;
            group.max_size = scaled(group.max_size, self.share);
            group.purchase.on_demand_base = scaled(group.purchase.on_demand_base, self.share);
        }
        Arc::make_mut(&mut proposal.snapshot.hints)
            .commitments
            .iter_mut()
            .for_each(|one| one.hourly *= self.share);
        proposal
    }
}
