//! Why a node stays where it is.

use crate::model::{Anchor, Cause, GroupName, HOURS_PER_MONTH, PodName};
use jiff::Timestamp;
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    UnknownPrice,
    UnknownMarket,
    Moving,
    TooYoung,
    Cordoned,
    ScaleDownDisabled,
    AtMinimum,
    OnDemandBase,
    Reserved,
    NothingBetter,
    UnknownPods,
    NotLookedAt,
    Empty,
    MovedTwice(PodName),
    Pod(PodName, Anchor),
    /// Of the groups that rank above it, the one that came closest.
    Target(GroupName, Refusal),
    /// Nothing else stands in the way. It holds the saving an hour.
    NotOptedIn(f64),
    OthersWaiting,
    BackingOff(Timestamp),
}

/// Why one group will not do. Later ones came closer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    OtherTaints,
    OtherAccelerator,
    Misfit(String),
    Unsure,
    NoSpotLabel,
    SavesTooLittle,
    Full,
    Held(Cause),
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UnknownPrice => "its price is unknown",
            Self::UnknownMarket => "no label says whether it is spot",
            Self::NotLookedAt => "only 100 nodes are looked at in one go",
            Self::Moving => "it is being moved",
            Self::TooYoung => "it is younger than --return-after",
            Self::Empty => "it has no pod to move, so the autoscaler will remove it",
            Self::OthersWaiting => "other pods are waiting for the same spot groups",
            Self::BackingOff(until) => {
                return write!(f, "its last move was undone, so it rests until {until:.0}");
            }
            Self::MovedTwice(pod) => return write!(f, "pod {pod} has been moved twice lately"),
            Self::NotOptedIn(saving) => {
                return write!(
                    f,
                    "no returnToSpot rule selects its group; moving it would save ${:.0} a month",
                    saving * HOURS_PER_MONTH
                );
            }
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
            Self::NoSpotLabel => "no label marks its nodes as spot",
            Self::SavesTooLittle => "the pods would not cost a fifth less there",
            Self::Full => "it has no room left below its maximum size",
            Self::Held(cause) => return write!(f, "it is held ({})", cause.in_words()),
        })
    }
}
