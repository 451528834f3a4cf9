//! Whether a pod could run on a group's next node. It is not a scheduler: it knows nothing of
//! volumes, of other pods, or of spread constraints.
//!
//! Scoring treats unknown as yes, since the autoscaler filters anyway. Advice must treat it as no.

use super::node_template::{LabelValues, NodeTemplate};
use crate::model::{PodShape, Requirement, Taint};
use std::fmt;

#[derive(Debug, PartialEq)]
pub enum Fit<'a> {
    Yes,
    Unknown,
    No(Obstacle<'a>),
}

#[derive(Debug, PartialEq)]
pub enum Obstacle<'a> {
    Taint(&'a Taint),
    Label(&'a str),
    Resource(&'a str),
    TooLarge,
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Taint(taint) => write!(f, "the pods do not tolerate its taint {taint}"),
            Self::Label(key) => write!(f, "the pods ask for another {key}"),
            Self::Resource(name) => write!(f, "it has too little {name}"),
            Self::TooLarge => write!(f, "its nodes are too small"),
        }
    }
}

impl Fit<'_> {
    pub fn is_possible(&self) -> bool {
        !matches!(self, Self::No(_))
    }

    pub fn obstacle(&self) -> Option<&Obstacle<'_>> {
        if let Self::No(obstacle) = self { Some(obstacle) } else { None }
    }

    fn and(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::No(_) => self,
            Self::Yes => other(),
            Self::Unknown => Some(other()).filter(|other| !other.is_possible()).unwrap_or(self),
        }
    }

    fn all(fits: impl Iterator<Item = Self>) -> Self {
        fits.fold(Self::Yes, |all, next| all.and(|| next))
    }

    fn or(self, other: Self) -> Self {
        if other == Self::Yes || (other == Self::Unknown && !self.is_possible()) { other } else { self }
    }
}

fn enough(is_enough: Option<bool>, obstacle: Obstacle) -> Fit {
    match is_enough {
        Some(true) => Fit::Yes,
        Some(false) => Fit::No(obstacle),
        None => Fit::Unknown,
    }
}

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
    pub fn fit_at_any_size<'s>(&self, pod: &'s PodShape) -> Fit<'s>
    where
        'a: 's,
    {
        let other = pod.requests.other.iter().map(|(name, wanted)| {
            enough(self.other_resource(name).map(|amount| amount >= *wanted as f64), Obstacle::Resource(name))
        });

        self.admits(pod).and(|| Fit::all(other))
    }

    /// By taints and labels alone.
    pub(super) fn admits<'s>(&self, pod: &'s PodShape) -> Fit<'s>
    where
        'a: 's,
    {
        let taints = match self.taints().iter().find(|taint| !pod.tolerates(taint)) {
            Some(taint) => Fit::No(Obstacle::Taint(taint)),
            None if self.is_incomplete() => Fit::Unknown,
            None => Fit::Yes,
        };
        let meets_all =
            |requirements: &'s Vec<Requirement>| Fit::all(requirements.iter().map(|one| self.meets(one)));
        taints
            .and(|| meets_all(&pod.selector))
            .and(|| pod.affinity.iter().map(meets_all).reduce(Fit::or).unwrap_or(Fit::Yes))
    }

    fn meets<'s>(&self, requirement: &'s Requirement) -> Fit<'s> {
        let answers: Vec<_> = match self.label(&requirement.key) {
            LabelValues::Absent => vec![requirement.accepts(None)],
            LabelValues::OneOf(values) => {
                values.into_iter().map(|value| requirement.accepts(Some(value))).collect()
            }
            LabelValues::Unknown => vec![None],
        };
        if answers.iter().all(|answer| *answer == Some(false)) {
            Fit::No(Obstacle::Label(&requirement.key))
        } else if answers.iter().all(|answer| *answer == Some(true)) {
            Fit::Yes
        } else {
            Fit::Unknown
        }
    }
}
