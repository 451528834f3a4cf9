//! Packs pods onto new nodes of one size, as the autoscaler does, and values the room that is left.

use crate::model::Resources;

/// Pods of one size, and how many.
pub type Batch = (Resources, f64);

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
pub fn pack(batches: &[Batch], room: Resources, later: Resources) -> Option<Packing> {
    let mut left: Vec<Batch> =
        batches.iter().copied().filter(|(pod, count)| room.holds(*pod) && *count > 0.0).collect();
    let mut packing = Packing {
        nodes: 0.0,
        units: left.iter().map(|(pod, count)| units(*pod) * count).sum(),
        spare_units: 0.0,
    };
    let mut on_one_node = Vec::with_capacity(left.len());
    while !left.is_empty() {
        let mut free = room;
        on_one_node.clear();
        on_one_node.extend(left.iter().map(|(pod, count)| {
            let placed = if free.holds(*pod) { times(free, *pod).floor().clamp(1.0, *count) } else { 0.0 };
            free -= *pod * placed;
            placed
        }));
        let alike = left
            .iter()
            .zip(&on_one_node)
            .map(|((_, count), placed)| (count / placed).floor())
            .fold(f64::INFINITY, f64::min);
        left.iter_mut().zip(&on_one_node).for_each(|((_, count), placed)| *count -= placed * alike);
        left.retain(|(_, count)| *count > 0.0);
        packing.nodes += alike;
        // Pods come whole, so on average half a pod's room stays unused.
        packing.spare_units += alike * (times(free, later) - 0.5).max(0.0) * units(later);
    }
    (packing.nodes > 0.0).then_some(packing)
}

/// Takes a pod's requests off the first of `rooms` that holds them, and gives that room's key.
pub fn first_fit<'r, K>(
    rooms: impl IntoIterator<Item = (K, &'r mut Resources)>,
    pod: Resources,
) -> Option<K> {
    let (key, free) = rooms.into_iter().find(|(_, free)| free.holds(pod))?;
    *free -= pod;
    Some(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOM: Resources = Resources { pods: 10.0, ..Resources::pod(4000.0, 16384.0) };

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
            assert_eq!(pack(&batches, ROOM, batches[0].0).map(|packing| packing.nodes), nodes, "{batches:?}");
        }
    }

    #[test]
    fn leftover_room_counts_only_as_far_as_later_pods_can_use_it() {
        let pod = Resources::pod(1000.0, 2048.0);
        // Three more would fit, less a half, at 1.25 units each. The 8 GiB beyond those are of no use.
        assert_eq!(
            pack(&[(pod, 1.0)], ROOM, pod),
            Some(Packing { nodes: 1.0, units: 1.25, spare_units: 2.5 * 1.25 })
        );
        assert_eq!(pack(&[(pod, 4.0)], ROOM, pod).unwrap().spare_units, 0.0);
    }
}
