//! Why a node stays where it is.

use crate::model::{Anchor, Cause, GroupName, PodName};
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    UnknownPrice,
    UnknownMarket,
    Cordoned,
    ScaleDownDisabled,
    AtMinimum,
    OnDemandBase,
    Reserved,
    NothingBetter,
    UnknownPods,
    Pod(PodName, Anchor),
    /// Of the groups that rank above it, the one that came closest.
    Target(GroupName, Refusal),
}

/// Why one group will not do. Later ones came closer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    OtherTaints,
    OtherAccelerator,
    Misfit(String),
    Unsure,
    SavesTooLittle,
    Full,
    Held(Cause),
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UnknownPrice => "its price is unknown",
            Self::UnknownMarket => "no label says whether it is spot",
            Self::Cordoned => "it is cordoned, or being removed",
            Self::ScaleDownDisabled => "it is annotated scale-down-disabled",
            Self::AtMinimum => "its group would fall below its minimum size",
            Self::OnDemandBase => {
                "it is part of its group's on-demand base or share, so AWS would replace it"
            }
            Self::Reserved => "it may use a capacity reservation",
            Self::NothingBetter => "no cheaper group of its kind ranks above its own",
            Self::UnknownPods => "its pods cannot be read",
            Self::Pod(pod, anchor) => return write!(f, "pod {pod} {anchor}"),
            Self::Target(group, refusal) => return write!(f, "{group} will not do: {refusal}"),
        })
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OtherTaints => "it has other taints",
            Self::OtherAccelerator => "it has another model of accelerator",
            Self::Misfit(obstacle) => obstacle,
            Self::Unsure => "its next node's zone, labels or taints are not sure to suit the pods",
            Self::SavesTooLittle => "the pods would not cost a fifth less there",
            Self::Full => "it has no room left below its maximum size",
            Self::Held(cause) => return write!(f, "it is held ({})", cause.in_words()),
        })
    }
}
