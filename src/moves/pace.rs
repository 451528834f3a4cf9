//! When further moves may begin.

use super::{Backoffs, Move, Step};
use crate::model::{MoveReason, MoveSettings, Window, shifted};
use jiff::Timestamp;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Pause {
    #[error("moves start only from {0}")]
    OutsideWindow(Window),
    #[error("a move was undone, so none starts before {0:.0}")]
    BackingOff(Timestamp),
    #[error("emptied nodes wait for the autoscaler, which removes none for some minutes after each scale-up")]
    AwaitingRemoval,
}

/// A move that only waits for the autoscaler disturbs nothing, so it takes no slot. But a consolidation keeps its slot
/// until its node is gone, or much of a cluster could be cordoned, and paid for twice.
pub fn free_slots<'a>(moves: impl Iterator<Item = &'a Move>, settings: &MoveSettings, nodes: usize) -> usize {
    let busy = moves
        .filter(|state| state.step != Step::Emptied || state.reason == MoveReason::Consolidation)
        .count();
    settings.most_at_once(nodes).saturating_sub(busy)
}

/// Each move causes a scale-up. Without a pause now and then, the autoscaler would never remove an emptied node.
pub fn pause<'a>(
    mut moves: impl Iterator<Item = &'a Move>,
    backoffs: &Backoffs,
    settings: &MoveSettings,
    now: Timestamp,
) -> Option<Pause> {
    let has_waited_long = |state: &Move| {
        let patience =
            state.time_to_remove.max(settings.timeout.saturating_mul(2)).saturating_add(settings.timeout);
        state.step == Step::Emptied && now > shifted(state.since, patience)
    };
    let closed = settings.window.filter(|window| !window.is_open(now)).map(Pause::OutsideWindow);
    closed
        .or(backoffs.paused_until(now).map(Pause::BackingOff))
        .or(moves.any(has_waited_long).then_some(Pause::AwaitingRemoval))
}
