//! Why a move is given up.

use super::Blocker;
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
    #[error("an earlier release began it")]
    Upgraded,
    #[error("someone else cordoned or uncordoned it")]
    CordonChanged,
    #[error("{0}")]
    Blocked(Blocker),
    #[error("a hold began on the group that was to take its pods")]
    Held,
    #[error("the room for pod {0} was not ready in time")]
    NoRoom(PodName),
    #[error("the controller's data was out of date for too long")]
    Stale,
    #[error("the free room that was planned for pod {0} is gone")]
    RoomTaken(PodName),
    #[error("it was to share new nodes with {0}, which now stays")]
    PartnerStays(NodeName),
    #[error("a placeholder could preempt {0}")]
    CouldPreempt(PodName),
    #[error("a pod arrived for which no room was made")]
    NewPod,
    #[error("the room for the new pod of {0} was taken")]
    ReplacementHasNoRoom(Arc<Workload>),
    #[error("{0} started no new pod; a quota or an admission policy may refuse it")]
    NoReplacement(Arc<Workload>),
    #[error("the new pod of {0} is on {1}, which {2}")]
    WrongNode(Arc<Workload>, NodeName, Objection),
    #[error("the new pod of {0} crashed")]
    ReplacementCrashed(Arc<Workload>),
    #[error("the new pod of {0} was deleted")]
    ReplacementWent(Arc<Workload>),
    #[error("the new pod of {0} was not Ready in time")]
    ReplacementNotReady(Arc<Workload>),
    #[error("a rollout of {0} began")]
    Deployed(Arc<Workload>),
    #[error("{0} was scaled")]
    ReplicasChanged(Arc<Workload>),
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

/// What an undo means for later moves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setback {
    /// Nothing happened that another move could meet too.
    None,
    /// It concerns this node alone, which is left alone for the usual time. Other moves go on.
    OfItsNode,
    /// The cluster changed under the move, as a busy one often does. Moves pause for the usual time.
    Change,
    /// The move itself went wrong, so each further one in a row doubles the pause.
    Failure,
}

impl Undo {
    pub fn setback(&self) -> Setback {
        use Undo::*;
        match self {
            TurnedOff | Stopping | Unreadable | Upgraded | NodeWent => Setback::None,
            // The autoscaler has taken other nodes from its zone meanwhile, as it does every evening.
            Blocked(Blocker::FullerZone(_)) => Setback::OfItsNode,
            Held | Blocked(_) | RoomTaken(_) | PartnerStays(_) | Deployed(_) | ReplicasChanged(_) => {
                Setback::Change
            }
            _ => Setback::Failure,
        }
    }

    /// The workload whose next replacement would likely fail in the same way, on any node.
    pub fn failed_workload(&self) -> Option<&Workload> {
        match self {
            Self::NoReplacement(workload)
            | Self::ReplacementCrashed(workload)
            | Self::ReplacementNotReady(workload) => Some(workload),
            _ => None,
        }
    }
}

/// Why a node will not do, though the scheduler may put the pod there.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Objection {
    #[error("is cordoned, not Ready or going away")]
    GoingAway,
    #[error("is not of a group that the pod may go to")]
    OtherGroup,
    #[error("would bring replicas closer together, or does not suit the pod")]
    Unsuitable,
    #[error("is so empty that the autoscaler would drain it")]
    WouldBeDrained,
}
