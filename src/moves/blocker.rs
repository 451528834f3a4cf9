//! Why a node stays where it is, and what would change that.

use crate::{
    model::{
        Cause, GroupName, HOURS_PER_MONTH, LEAST_MONTHLY_SAVING_FOR_A_POD, MoveReason, Pod, PodName,
        Workload, Zone,
    },
    moves::EvictionBlocker,
};
use jiff::Timestamp;
use std::sync::Arc;

/// The controller can hold several for each pod of the cluster, so what would make a variant larger than `Pod` is boxed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Blocker {
    #[error("its price is unknown")]
    UnknownPrice,
    #[error("no label says whether it is spot")]
    UnknownMarket,
    #[error("it is being moved")]
    Moving,
    #[error("it is younger than --return-after")]
    TooYoung,
    #[error("its pods changed within a third of --return-after")]
    ChangedLately,
    #[error("it is underutilized, so the autoscaler is about to remove it")]
    LeftToAutoscaler,
    #[error("the autoscaler has --scale-down-enabled=false, so it would never be removed")]
    NoScaleDown,
    #[error("it is to take the pods of another node")]
    TakesPods,
    #[error("pod {0} has been moved lately")]
    MovedLately(Box<PodName>),
    #[error("a replacement in {0} has failed, so its pods are left alone until {1:.0}")]
    ReplacementFailed(Arc<Workload>, Timestamp),
    #[error("pod {0} is out of its ReplicaSet")]
    LeftIsolated(Box<PodName>),
    #[error("another move is taking a pod of {0}")]
    AwaitsOtherMove(Arc<Workload>),
    #[error("spot is short, so no spot node is given up")]
    SpotIsHeld,
    #[error("its pods would go to a node so empty that the autoscaler would drain it")]
    DestinationIsThin,
    #[error("its pods fit neither on free room nor on any other group's new nodes")]
    NoOtherRoom,
    #[error("{} empties it", match .0 { MoveReason::Drain => "a drain rule", MoveReason::Consolidation => "consolidation", MoveReason::ReturnToSpot => "the return to spot" })]
    MovedBy(MoveReason),
    #[error("{0} other nodes move first, and the plan ends with those")]
    Later(usize),
    #[error("its pods fit neither on free room nor on new nodes that cost a fifth less")]
    NoCheaperRoom,
    #[error("emptying it would save under ${LEAST_MONTHLY_SAVING_FOR_A_POD} a month for each pod evicted")]
    NotWorthEvictions,
    #[error("no consolidate rule selects its group")]
    NotSelected,
    #[error("it is cordoned, or being removed")]
    Cordoned,
    #[error("it is annotated scale-down-disabled")]
    ScaleDownDisabled,
    #[error("it is annotated karpenter.sh/do-not-disrupt")]
    DoNotDisrupt,
    #[error("its group would fall below its minimum size")]
    AtMinimum,
    #[error("it is part of its group's on-demand base or share, so AWS would replace it")]
    OnDemandBase,
    #[error("it may use a capacity reservation")]
    Reserved,
    #[error("a commitment pays for it, and would go unused")]
    Committed,
    #[error("a Savings Plan or Reserved Instances may pay for it")]
    MayBeCommitted,
    #[error("no cheaper spot group that suits its pods ranks above its own")]
    NothingBetter,
    #[error("its pods cannot be read")]
    UnknownPods,
    #[error("its DaemonSets alone pass the autoscaler's utilization threshold, so it would never be removed")]
    HeavyDaemons,
    #[error("its group has more nodes in {0}, and AWS would terminate one of those to even out the zones")]
    FullerZone(Zone),
    #[error("it has no pod to move, so the autoscaler will remove it")]
    Empty,
    #[error("pod {0} has been moved twice lately")]
    MovedTwice(Box<PodName>),
    #[error("{}", .1.describe(&.0.name))]
    Pod(Arc<Pod>, EvictionBlocker),
    /// Of the groups that rank above it, the one that came closest.
    #[error("{0} will not do: {1}")]
    Target(Box<GroupName>, Box<Refusal>),
    /// With the saving an hour, where nothing else stands in the way.
    #[error("no returnToSpot rule selects its group{}", .0.map(|saving| format!("; moving it would save ${:.0} a month", saving * HOURS_PER_MONTH)).unwrap_or_default())]
    NotOptedIn(Option<f64>),
    #[error("other pods are waiting for the same groups")]
    OthersWaiting,
    #[error("its last move was undone, so it is left alone until {0:.0}")]
    BackingOff(Timestamp),
}

/// Why one group will not do. Later ones came closer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Refusal {
    #[error("it has other taints")]
    OtherTaints,
    #[error("it has another model of accelerator")]
    OtherAccelerator,
    #[error("its labels and taints are unknown: it has no node, and EKS has not told of them")]
    NoNodes,
    #[error("{0}")]
    Misfit(String),
    #[error("its next node's zone, labels or resources are not sure to suit pod {0}")]
    Unsure(PodName),
    #[error("not all of its instance types are sure to have enough {0}")]
    UnsureOfResource(String),
    #[error("AWS picks the zone of its next node, and {1} suits pod {0} while another does not")]
    UnsureOfZone(PodName, Zone),
    #[error("no label marks its nodes as spot")]
    NoSpotLabel,
    #[error("the pods would not cost a fifth less there")]
    SavesTooLittle,
    #[error("it would not rank above the node's own group for these pods")]
    RanksLower,
    #[error("its new node could leave its zones uneven, and AWS would then terminate another")]
    UnevenZones,
    #[error("it has no room left below its maximum size")]
    Full,
    #[error("it is held ({})", .0.in_words())]
    Held(Cause),
}

impl Refusal {
    fn in_general(&self) -> String {
        match self {
            Self::Misfit(_) => "a pod cannot run there".to_owned(),
            Self::Unsure(_) => "its next node is not sure to suit a pod".to_owned(),
            Self::UnsureOfZone(_, zone) => format!("a pod needs {zone}, and AWS picks the zone"),
            plain => plain.to_string(),
        }
    }
}

impl Blocker {
    /// The reason and its remedy.
    pub fn explained(&self) -> String {
        self.remedy().map_or_else(|| self.to_string(), |remedy| format!("{self} ({remedy})"))
    }

    /// Without any name or time, so that it is the same for all nodes that stay for this reason.
    pub fn in_general(&self) -> String {
        match self {
            Self::Pod(_, blocker) => return format!("a pod {}", blocker.in_general()),
            Self::MovedLately(_) | Self::MovedTwice(_) => "a pod has been moved lately",
            Self::ReplacementFailed(..) => "a pod's replacement has failed lately",
            Self::LeftIsolated(_) => "a pod is out of its ReplicaSet",
            Self::AwaitsOtherMove(_) => "another move is taking one of its workloads",
            Self::Later(_) => "other nodes move first",
            Self::FullerZone(_) => "AWS would then even out the group's zones",
            Self::BackingOff(_) => "its last move was undone",
            Self::NotOptedIn(_) => "no returnToSpot rule selects its group",
            Self::Target(group, refusal) => return format!("{group} will not do: {}", refusal.in_general()),
            plain => return plain.to_string(),
        }
        .to_owned()
    }

    /// Only what works, and does no harm.
    pub fn remedy(&self) -> Option<String> {
        let remedy = match self {
            Self::Pod(_, blocker) => blocker.remedy()?,
            Self::UnknownMarket => "label its nodes node-lifecycle=spot or on-demand",
            Self::AtMinimum => "lower that, if recommend advises it",
            Self::MayBeCommitted => "state your share in the hint commitments",
            Self::HeavyDaemons => "give the autoscaler --ignore-daemonsets-utilization",
            Self::FullerZone(_) => "suspend the group's AZRebalance",
            Self::Target(_, refusal) => match &**refusal {
                Refusal::Full => "raise that",
                Refusal::UnsureOfZone(_, zone) => return Some(format!("add a group in {zone} alone")),
                _ => return None,
            },
            _ => return None,
        };
        Some(remedy.to_owned())
    }

    /// Whether it lasts and has no remedy, so that mending any other blocker would change nothing.
    pub fn is_final(&self) -> bool {
        self.order() == 0 && self.remedy().is_none()
    }

    /// Whether it says only that this kind of move is not for the node, so that another kind's reason tells more.
    pub fn is_beside_the_point(&self) -> bool {
        matches!(self, Self::NotSelected | Self::NotOptedIn(_) | Self::NothingBetter | Self::MovedBy(_))
    }

    /// Those that last until somebody changes something sort first, then those that pass by themselves.
    pub fn order(&self) -> u8 {
        match self {
            Self::Pod(_, EvictionBlocker::RunningJob) => 1,
            Self::FullerZone(_) => 2,
            Self::BackingOff(_) | Self::ReplacementFailed(..) => 3,
            Self::Pod(_, blocker) if blocker.is_passing() => 4,
            Self::TooYoung
            | Self::ChangedLately
            | Self::LeftToAutoscaler
            | Self::TakesPods
            | Self::MovedLately(_)
            | Self::MovedTwice(_)
            | Self::OthersWaiting
            | Self::LeftIsolated(_)
            | Self::AwaitsOtherMove(_)
            | Self::SpotIsHeld
            | Self::Empty => 4,
            Self::Target(_, refusal) if matches!(**refusal, Refusal::Held(_)) => 4,
            Self::NotOptedIn(_) | Self::NotSelected => 5,
            _ => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_blocker_is_small() {
        assert_eq!(size_of::<super::Blocker>(), 32);
    }
}
