//! Why a node stays where it is.

use crate::{
    model::{Cause, GroupName, HOURS_PER_MONTH, PodName, Workload, Zone},
    moves::EvictionBlocker,
};
use jiff::Timestamp;
use std::{fmt, sync::Arc};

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
    DoNotDisrupt,
    HeavyDaemons,
    FullerZone(Zone),
    HoldsEveryReplica(Arc<Workload>),
    Empty,
    MovedTwice(PodName),
    Pod(PodName, EvictionBlocker),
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
    UnsureOfResource(String),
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
            Self::DoNotDisrupt => "it is annotated karpenter.sh/do-not-disrupt",
            Self::HeavyDaemons => "its DaemonSets alone pass the autoscaler's utilization threshold, so it would never be removed",
            Self::FullerZone(zone) => {
                return write!(f, "its group has more nodes in {zone}, and AWS would terminate one of those to even out the zones");
            }
            Self::HoldsEveryReplica(workload) => {
                return write!(f, "it holds every replica of {workload}, and with no disruption budget a drain would evict them all at once");
            }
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
            Self::Pod(pod, blocker) => return f.write_str(&blocker.describe(pod)),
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
            Self::UnsureOfResource(name) => {
                return write!(f, "not all of its instance types are sure to have enough {name}");
            }
            Self::NoSpotLabel => "no label marks its nodes as spot",
            Self::SavesTooLittle => "the pods would not cost a fifth less there",
            Self::Full => "it has no room left below its maximum size",
            Self::Held(cause) => return write!(f, "it is held ({})", cause.in_words()),
        })
    }
}
