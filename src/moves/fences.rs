//! Keeps a replacement off the nodes where it must not run.
//!
//! A move cannot tell the scheduler where to put a pod. But a running pod's anti-affinity keeps new pods out of its
//! whole domain, so one idle pod on a spot node closes all of spot, and one in a zone closes that zone.

use super::{PodToMove, destination::Destinations};
use crate::{
    model::*,
    scheduling::{Place, Trial, fit::Fit},
};
use smol_str::SmolStr;

/// Past this, the fullest of the wrong nodes stay open. The scheduler prefers empty ones.
const MOST_FENCES: usize = 20;

/// Closes every node that has the same value for that label as `node` has.
#[derive(Clone, Debug, PartialEq)]
pub struct Fence {
    pub node: NodeName,
    pub topology_key: SmolStr,
}

impl Fence {
    pub fn closes(&self, node: &Node, cluster: &ClusterState) -> bool {
        let own = cluster.nodes.get(&*self.node).and_then(|own| own.label(&self.topology_key));
        own.is_some() && own == node.label(&self.topology_key)
    }
}

/// The labels that the pod's replacement is sure to have too. Others, such as a database's role, are set later.
pub fn replacement_labels(pod: &Pod) -> Vec<(&str, &str)> {
    let keys = [TEMPLATE_HASH_LABEL, "rollouts-pod-template-hash", "statefulset.kubernetes.io/pod-name"];
    match keys.into_iter().find_map(|key| Some((key, pod.labels.get(key)?))) {
        Some(label) => vec![label],
        None => pod.labels.entries().iter().map(|label| (&*label.0, &*label.1)).collect(),
    }
}

impl Destinations<'_> {
    /// As few as leave open only the nodes that the pod may go to.
    pub fn fences_for(&self, one: &PodToMove) -> Vec<Fence> {
        let (pod, cluster) = (&one.pod, self.cluster());
        let wanted = self.trial().without([&**pod].into_iter().chain(self.room_of(pod)));
        let plain = Trial::new(&self.planner.rules.scheduler).without(self.room_of(pod));
        let as_scheduled = if one.can_surge { plain } else { plain.without([&**pod]) };
        let among_other_pods = as_scheduled.among_other_pods(pod);
        let (mut right, mut wrong) = (Vec::new(), Vec::new());
        for (name, node) in cluster.nodes.iter() {
            let place = Place::Real { name, node };
            let fit = Trial::by_node((pod, &one.shape), place)
                .and(|| as_scheduled.by_resources(pod, place))
                .and(|| among_other_pods(place));
            if let Fit::No(_) = fit {
                continue;
            }
            let is_wrong =
                self.objection(&wanted, one, name).is_some() || self.is_thin_and_unplanned(pod, name);
            if is_wrong { wrong.push((name, node)) } else { right.push(node) }
        }
        wrong.sort_by_cached_key(|(name, node)| {
            let room = node.offer.allocatable.as_ref().map(|room| room.resources()).unwrap_or_default();
            ((utilization(cluster.pods.requested_on(name), room) * 1000.0) as u32, *name)
        });

        let mut fences = Vec::<Fence>::new();
        for (name, node) in &wrong {
            if fences.len() < MOST_FENCES && !fences.iter().any(|fence| fence.closes(node, cluster)) {
                let has_it = |other: &Node, key: &str| other.label(key) == node.label(key);
                let keys = node.offer.labels.iter().map(|label| &*label.0).chain([HOSTNAME_LABEL]);
                // A daemon may yet give a new node a label that it lacks, but the standard ones come with the node.
                let may_get_it = |other: &Node, key: &str| {
                    other.label(key).is_none() && !standard_labels().any(|standard| standard == key)
                };
                let sparing = keys
                    .filter(|key| !right.iter().any(|other| has_it(other, key) || may_get_it(other, key)));
                // Among equals the host name wins, since it closes no node that joins later.
                let widest =
                    sparing.max_by_key(|key| wrong.iter().filter(|(_, other)| has_it(other, key)).count());
                fences.extend(widest.map(|key| Fence { node: (&***name).into(), topology_key: key.into() }));
            }
        }
        fences
    }
}
