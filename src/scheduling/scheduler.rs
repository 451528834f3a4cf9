//! The cluster as the scheduler's filters see it.

use super::{
    counted::{Counted, SpreadDomains},
    neighbours::Neighbours,
    place::Place,
};
use crate::model::{ClusterState, Pod, PodShape, PodVolume, SpreadConstraint, Volume};
use std::{rc::Rc, sync::Arc};

/// Each volume multiplies a pod's affinity terms by its own.
const MAX_TERMS: usize = 64;

pub struct Scheduler<'a> {
    pub cluster: &'a ClusterState,
    pub(super) counted: Rc<Counted>,
}

impl<'a> Scheduler<'a> {
    pub fn new(cluster: &'a ClusterState) -> Self {
        Self { cluster, counted: Rc::default() }
    }

    pub(super) fn place_of(&self, pod: &Pod) -> Option<Place<'a>> {
        Place::of(pod, self.cluster)
    }

    pub(super) fn volume(&self, pod: &Pod, volume: &PodVolume) -> Option<&'a Volume> {
        let PodVolume::Claim(name) = volume else { return None };
        self.cluster.volumes.get(&(pod.name.namespace.clone(), name.clone()))
    }

    /// The pod's shape with the zones of its volumes as affinity. `None` if it has a volume whose zone is unknown.
    pub fn shape_with_volumes(&self, pod: &Pod) -> Option<Arc<PodShape>> {
        let mut shape = pod.spec.shape.clone();
        for volume in pod.volumes.iter().filter(|volume| **volume != PodVolume::Ephemeral) {
            let terms = &self.volume(pod, volume)?.terms;
            let own = if shape.affinity.is_empty() { &[Vec::new()][..] } else { &shape.affinity };
            let both = own.iter().flat_map(|own| terms.iter().map(move |term| [&own[..], term].concat()));
            let affinity = both.take(MAX_TERMS).collect();
            Arc::make_mut(&mut shape).affinity = affinity;
        }
        Some(shape)
    }

    pub(super) fn neighbours(&self, pod: &Pod) -> Rc<Neighbours> {
        self.counted.neighbours(pod, self.cluster)
    }

    pub(super) fn spread_domains(&self, pod: &Pod, constraint: &SpreadConstraint) -> Rc<SpreadDomains> {
        self.counted.spread_domains(pod, constraint, self.cluster)
    }
}
