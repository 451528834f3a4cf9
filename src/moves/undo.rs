//! Why a move is given up.

use super::planner::Blocker;
use crate::model::{PodName, Workload};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Undo {
    #[error("the return to spot was turned off for it")]
    TurnedOff,
    #[error("the controller is stopping")]
    Stopping,
    #[error("its stored state cannot be read")]
    Unreadable,
    #[error("someone else cordoned or uncordoned it")]
    CordonChanged,
    #[error("{0}")]
    Blocked(Blocker),
    #[error("a hold began on the spot groups")]
    Held,
    #[error("the room on spot was not ready in time")]
    NoRoom,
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
    /// Whether trying again at once would likely end the same way.
    pub fn backs_off(&self) -> bool {
        !matches!(self, Self::TurnedOff | Self::Stopping | Self::Unreadable | Self::NodeWent)
    }
}
