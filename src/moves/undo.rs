//! Why a move is given up.

use super::planner::Blocker;
use crate::model::{NodeName, PodName, Workload};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Undo {
    #[error("moving it was turned off")]
    TurnedOff,
    #[error("the controller is stopping")]
    Stopping,
    #[error("its stored state cannot be read")]
    Unreadable,
    #[error("someone else cordoned or uncordoned it")]
    CordonChanged,
    #[error("{0}")]
    Blocked(Blocker),
    #[error("a hold began on the groups that were to take its pods")]
    Held,
    #[error("the room for its pods was not ready in time")]
    NoRoom,
    #[error("the free room that was planned for pod {0} is gone")]
    RoomTaken(PodName),
    #[error("it was to share new nodes with {0}, which now stays")]
    PartnerStays(NodeName),
    #[error("a placeholder could preempt {0}")]
    CouldPreempt(PodName),
    #[error("a node that was to take its pods has gone, or is not Ready")]
    RoomLost,
    #[error("a pod arrived for which no room was made")]
    NewPod,
    #[error("an evicted pod found no node")]
    PodsPending,
    #[error("{0} did not get its Ready pods back in time")]
    NotReplaced(Arc<Workload>),
    #[error(
        "the new pod of {0} was not Ready in time; its old pod runs on, and `kubectl rollout undo` ends the restart"
    )]
    RestartStalled(Arc<Workload>),
    #[error("pod {0} is still there, long after its grace period")]
    StuckTerminating(PodName),
    #[error("no eviction was allowed for too long")]
    EvictionRefused,
    #[error("the autoscaler did not remove it")]
    NotRemoved,
    #[error("it went before it was emptied")]
    NodeWent,
    #[error("{0}")]
    Refused(String),
}

impl Undo {
    pub fn pauses(&self) -> Pauses {
        match self {
            Self::TurnedOff | Self::Stopping | Self::Unreadable | Self::NodeWent => Pauses::Nothing,
            Self::RoomTaken(_) | Self::PartnerStays(_) | Self::Blocked(Blocker::FullerZone(_)) => {
                Pauses::ItsNode
            }
            _ => Pauses::AllMoves,
        }
    }
}

/// What would likely end the same way if it were tried again at once.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Pauses {
    #[default]
    Nothing,
    ItsNode,
    AllMoves,
}
