//! Packs pods onto new nodes of one size, as the autoscaler does, and values the room that is left.
//!
//! The scorer does this for every type of every group at each change, so it counts shapes and never single pods.
//! `new_nodes` packs real pods under all of the scheduler's filters, which would be far too slow here.

use crate::model::Resources;
use crate::model::{EPHEMERAL_STORAGE, PodShape, Spacing, Topology};

/// Pods of one shape.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Batch {
    pub pod: Resources,
    pub count: f64,
    /// The ephemeral storage that each requests.
    pub disk_bytes: f64,
    pub limit: Option<NodeLimit>,
}

/// A node takes at most `most` pods of all the batches with this `id`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeLimit {
    pub id: u32,
    pub most: f64,
}

impl Batch {
    /// A spread shares `replicas` pods, in this batch and in others, among `zones` zones.
    pub fn of(shape: &PodShape, count: f64, replicas: f64, zones: usize) -> Self {
        let limit = |Spacing { id, over, most, .. }| {
            let even_share =
                if over == Topology::Zones { (replicas / zones.max(1) as f64).ceil() } else { 1.0 };
            NodeLimit { id, most: (even_share - 1.0 + f64::from(most)).max(1.0) }
        };
        Self {
            pod: Resources { pods: 1.0, ..shape.requests.resources() },
            count,
            disk_bytes: shape.requests.other.get(EPHEMERAL_STORAGE).map_or(0.0, |bytes| *bytes as f64),
            limit: shape.spacing.map(limit),
        }
    }
}

/// What one new node has for pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Room {
    pub resources: Resources,
    pub disk_bytes: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Packing {
    pub nodes: f64,
    /// The units that the packed pods request.
    pub units: f64,
    /// The units of later pods that would fit into what these leave.
    pub spare_units: f64,
}

impl Packing {
    /// `credit` is how much of the spare room counts as used, because later pods will fill it.
    pub fn nodes_per_unit(self, credit: f64) -> f64 {
        self.nodes / (self.units + credit * self.spare_units)
    }
}

/// What a price is divided by: a pod's accelerators if it has any, else vCPU + GiB/8.
pub fn units(pod: Resources) -> f64 {
    // A pod without requests still takes a slot, so it cannot count as nothing.
    const LEAST: f64 = 0.01;
    if pod.accelerators > 0.0 { pod.accelerators } else { pod.units().max(LEAST * pod.pods) }
}

/// How many times `pod` goes into `room`, as a fraction.
fn times(room: Resources, pod: Resources) -> f64 {
    let each = room.with(pod, |room, pod| if pod > 0.0 { room / pod } else { f64::INFINITY });
    each.millicpu.min(each.memory_bytes).min(each.accelerators).min(each.pods)
}

/// First fit, with `batches` sorted largest first. `later` is the mean of the pods expected afterwards.
///
/// `None` if none of the pods fits. Nodes that fill alike are counted at once, so the work does not grow with the pods.
pub fn pack(batches: &[Batch], room: Room, later: Resources) -> Option<Packing> {
    let mut left: Vec<Batch> = batches
        .iter()
        .copied()
        .filter(|batch| room.resources.holds(batch.pod) && batch.count > 0.0)
        .collect();
    let mut packing = Packing {
        nodes: 0.0,
        units: left.iter().map(|batch| units(batch.pod) * batch.count).sum(),
        spare_units: 0.0,
    };
    let (mut placed, mut most_spare_by_a_rule) = (Vec::with_capacity(left.len()), 0.0);
    while !left.is_empty() {
        let (free, is_stopped_by_a_rule) = fill_one_node(&left, room, &mut placed);
        let alike = left
            .iter()
            .zip(&placed)
            .map(|(batch, placed)| (batch.count / placed).floor())
            .fold(f64::INFINITY, f64::min);
        left.iter_mut().zip(&placed).for_each(|(batch, placed)| batch.count -= placed * alike);
        left.retain(|batch| batch.count > 0.0);
        packing.nodes += alike;
        // Pods come whole, so on average half a pod's room stays unused.
        let spare_units = (times(free, later) - 0.5).max(0.0) * units(later);
        if is_stopped_by_a_rule || most_spare_by_a_rule > 0.0 {
            // Later pods fill about one node. They do not fill a row of nearly empty ones.
            most_spare_by_a_rule = spare_units.max(most_spare_by_a_rule);
        } else {
            packing.spare_units += alike * spare_units;
        }
    }
    packing.spare_units += most_spare_by_a_rule;
    (packing.nodes > 0.0).then_some(packing)
}

/// Puts into `placed` how many pods of each batch one node takes. Gives the room that is left, and
/// whether a limit or the disk kept off a pod for which there was room.
fn fill_one_node(batches: &[Batch], room: Room, placed: &mut Vec<f64>) -> (Resources, bool) {
    let (mut free, mut is_stopped_by_a_rule) = (room, false);
    placed.clear();
    for batch in batches {
        let by_size = if free.resources.holds(batch.pod) {
            times(free.resources, batch.pod).floor().clamp(1.0, batch.count)
        } else {
            0.0
        };
        // A pod that asks for more disk than a node is thought to have must still go somewhere.
        let disk_bytes = batch.disk_bytes.min(room.disk_bytes);
        let by_disk = if disk_bytes > 0.0 { (free.disk_bytes / disk_bytes).floor() } else { f64::INFINITY };
        let by_limit = batch.limit.map_or(f64::INFINITY, |limit| {
            let earlier = batches
                .iter()
                .zip(&*placed)
                .filter(|(other, _)| other.limit.is_some_and(|other| other.id == limit.id));
            limit.most - earlier.map(|(_, placed)| placed).sum::<f64>()
        });
        let count = by_size.min(by_disk).min(by_limit).max(0.0);
        is_stopped_by_a_rule |= count < by_size;
        free.resources -= batch.pod * count;
        free.disk_bytes -= disk_bytes * count;
        placed.push(count);
    }
    (free.resources, is_stopped_by_a_rule)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOM: Room =
        Room { resources: Resources { pods: 10.0, ..Resources::pod(4000.0, 16384.0) }, disk_bytes: 18.0 };

    fn plain(batches: &[(Resources, f64)]) -> Vec<Batch> {
        batches.iter().map(|&(pod, count)| Batch { pod, count, disk_bytes: 0.0, limit: None }).collect()
    }

    #[test]
    fn the_scarcest_resource_decides_the_number_of_nodes() {
        for (batches, nodes) in [
            (vec![(Resources::pod(1000.0, 1024.0), 9.0)], Some(3.0)),
            (vec![(Resources::pod(100.0, 8192.0), 9.0)], Some(5.0)),
            (vec![(Resources::pod(0.0, 0.0), 21.0)], Some(3.0)),
            (
                vec![(Resources::pod(3000.0, 1024.0), 1000.0), (Resources::pod(500.0, 1024.0), 2008.0)],
                Some(1001.0),
            ),
            (vec![(Resources::pod(4001.0, 1024.0), 1.0)], None),
        ] {
            assert_eq!(
                pack(&plain(&batches), ROOM, batches[0].0).map(|packing| packing.nodes),
                nodes,
                "{batches:?}"
            );
        }
    }

    #[test]
    fn leftover_room_counts_only_as_far_as_later_pods_can_use_it() {
        let pod = Resources::pod(1000.0, 2048.0);
        // Three more would fit, less a half, at 1.25 units each. The 8 GiB beyond those are of no use.
        assert_eq!(
            pack(&plain(&[(pod, 1.0)]), ROOM, pod),
            Some(Packing { nodes: 1.0, units: 1.25, spare_units: 2.5 * 1.25 })
        );
        assert_eq!(pack(&plain(&[(pod, 4.0)]), ROOM, pod).unwrap().spare_units, 0.0);
    }

    #[test]
    fn spacing_and_disk_keep_pods_apart() {
        let spaced = |id, over, count| {
            Batch::of(
                &PodShape {
                    spacing: Some(Spacing { id, over, most: 1, is_also_over_zones: false }),
                    ..PodShape::plain(100, 128)
                },
                count,
                count,
                3,
            )
        };
        let on_disk = |disk_bytes| Batch { disk_bytes, limit: None, ..spaced(1, Topology::Nodes, 6.0) };
        for (batches, nodes) in [
            (vec![spaced(1, Topology::Nodes, 4.0), spaced(1, Topology::Nodes, 2.0)], 6.0),
            (vec![spaced(1, Topology::Nodes, 4.0), spaced(2, Topology::Nodes, 2.0)], 4.0),
            (vec![spaced(1, Topology::Zones, 6.0)], 3.0),
            (vec![on_disk(10.0)], 6.0),
            (vec![on_disk(6.0)], 2.0),
            (vec![on_disk(100.0)], 6.0),
        ] {
            let packing = pack(&batches, ROOM, batches[0].pod).unwrap();
            assert_eq!(packing.nodes, nodes, "{batches:?}");
            assert!(packing.spare_units < ROOM.resources.units(), "{packing:?}");
        }
    }
}
