//! What a move asks the controller, or the simulator, to do next.

use super::{Fence, Move, PodToMove, PodToPutBack, Undo};
use crate::model::{Isolation, Placeholder, Pod};
use std::sync::Arc;

#[derive(Debug, PartialEq)]
pub enum Action {
    Wait,
    CreatePlaceholders(Vec<PodToMove>),
    DeletePlaceholders(Vec<Placeholder>),
    /// Stores a new state. From `Cordoned` on, the node is cordoned in the same write.
    Advance(Box<Move>),
    Replace(Box<Handover>),
    /// Their replacements have served. If one is refused, the caller stores `Move::after_refusal`.
    EvictIsolated(Vec<Arc<Pod>>),
    /// Their Deployments were scaled, or their replacements are on the wrong nodes. The move goes on, and gives them another turn.
    PutBack(Vec<PodToPutBack>),
    Undo(Undo),
}

/// The start of one pod's turn. The caller takes the fields in order, without a pause, since the room is not held
/// between the placeholder's end and the replacement's start. If the last step is refused, it stores `Move::after_refusal`.
#[derive(Debug, PartialEq)]
pub struct Handover {
    /// To be stored first, so that no crash can lose what follows.
    pub next: Move,
    pub fences: Vec<Fence>,
    /// To be deleted.
    pub room: Placeholder,
    pub pod: Arc<Pod>,
    /// With this the pod is taken out of its ReplicaSet. Without it, the pod is evicted.
    pub isolation: Option<Isolation>,
}

impl From<Move> for Action {
    fn from(next: Move) -> Self {
        Self::Advance(Box::new(next))
    }
}
