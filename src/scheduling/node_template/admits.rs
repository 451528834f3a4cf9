//! Whether a pod could run on a group's next node, by its shape alone. The ranking knows no more of a pod than that.

use super::NodeTemplate;
use crate::{
    model::PodShape,
    scheduling::fit::{self, Fit, Obstacle, enough},
};

impl<'a> NodeTemplate<'a> {
    pub fn fit<'s>(&self, pod: &'s PodShape) -> Fit<'s>
    where
        'a: 's,
    {
        self.fit_at_any_size(pod).and(|| {
            enough(self.first_room.map(|room| room.holds(pod.requests.resources())), Obstacle::TooLarge)
        })
    }

    /// By all but CPU, memory and pod slots.
    fn fit_at_any_size<'s>(&self, pod: &'s PodShape) -> Fit<'s>
    where
        'a: 's,
    {
        let other = pod.requests.other.iter().map(|(name, wanted)| {
            enough(self.other_resource(name).map(|amount| amount >= *wanted as f64), Obstacle::Resource(name))
        });

        self.admits(pod).and(|| Fit::all(other))
    }

    /// By taints and labels alone.
    pub fn admits<'s>(&self, pod: &'s PodShape) -> Fit<'s>
    where
        'a: 's,
    {
        self.is_tolerated_by(pod).and(|| fit::by_labels(pod, |key| self.label(key)))
    }

    pub fn is_tolerated_by(&self, pod: &PodShape) -> Fit<'a> {
        fit::by_taints(pod, self.lasting_taints())
            .and(|| if self.is_incomplete() { Fit::Unknown } else { Fit::Yes })
    }
}
