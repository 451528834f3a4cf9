//! The answer to whether a pod can run on a node, and the two filters that need only labels and taints.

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
    /// It is cordoned, or not Ready.
    TakesNoPods,
    HostPort,
    AttachLimit,
    PodAffinity,
    AntiAffinity,
    Spread(&'a str),
    /// Not the scheduler's, but a further filter's. It names a topology key.
    CloserTogether(&'a str),
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Taint(taint) => write!(f, "the pods do not tolerate its taint {taint}"),
            Self::Label(key) => write!(f, "the pods ask for another {key}"),
            Self::Resource(name) => write!(f, "it has too little {name}"),
            Self::TakesNoPods => write!(f, "it is cordoned or not Ready"),
            Self::HostPort => write!(f, "a host port is taken there"),
            Self::AttachLimit => write!(f, "it can attach no more volumes"),
            Self::PodAffinity => write!(f, "it is not beside the pods that a required affinity names"),
            Self::AntiAffinity => write!(f, "a required anti-affinity rules it out"),
            Self::Spread(key) => write!(f, "it would break a required spread over {key}"),
            Self::CloserTogether(key) => write!(f, "replicas would end closer together, by {key}"),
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

    pub fn and(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::No(_) => self,
            Self::Yes => other(),
            Self::Unknown => Some(other()).filter(|other| !other.is_possible()).unwrap_or(self),
        }
    }

    pub fn all(fits: impl Iterator<Item = Self>) -> Self {
        fits.fold(Self::Yes, |all, next| all.and(|| next))
    }

    fn or(self, other: Self) -> Self {
        if other == Self::Yes || (other == Self::Unknown && !self.is_possible()) { other } else { self }
    }
}

pub(super) fn enough(is_enough: Option<bool>, obstacle: Obstacle) -> Fit {
    match is_enough {
        Some(true) => Fit::Yes,
        Some(false) => Fit::No(obstacle),
        None => Fit::Unknown,
    }
}

pub(super) fn by_taints<'a>(pod: &PodShape, taints: impl IntoIterator<Item = &'a Taint>) -> Fit<'a> {
    taints
        .into_iter()
        .find(|taint| !pod.tolerates(taint))
        .map_or(Fit::Yes, |taint| Fit::No(Obstacle::Taint(taint)))
}

/// A node's value for one label.
pub enum LabelValues<'a> {
    Absent,
    /// A planned node will have one of these.
    OneOf(Vec<&'a str>),
    Unknown,
}

/// By the pod's node selector and required node affinity.
pub(super) fn by_labels<'a, 'l>(pod: &'a PodShape, label: impl Fn(&str) -> LabelValues<'l>) -> Fit<'a> {
    let meets = |requirement: &'a Requirement| {
        let is_met = match label(&requirement.key) {
            LabelValues::Absent => requirement.accepts(None),
            LabelValues::OneOf(values) => {
                let answers = values.into_iter().map(|value| requirement.accepts(Some(value)));
                answers.reduce(|a, b| a.filter(|_| a == b)).unwrap_or(Some(false))
            }
            LabelValues::Unknown => None,
        };
        enough(is_met, Obstacle::Label(&requirement.key))
    };
    let meets_all = |requirements: &'a Vec<Requirement>| Fit::all(requirements.iter().map(meets));
    meets_all(&pod.selector).and(|| pod.affinity.iter().map(meets_all).reduce(Fit::or).unwrap_or(Fit::Yes))
}
