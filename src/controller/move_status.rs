//! What the mover tells the other tasks.

use crate::{
    journal::MoveStep,
    moves::{Outlook, Step},
};
use std::collections::BTreeMap;

/// What this process knows and has done.
#[derive(Clone, Default)]
pub struct MoveStatus {
    pub outlook: Outlook,
    /// Why no move starts.
    pub pause: Option<String>,
    pub moving: Vec<MoveStep>,
    pub steps: BTreeMap<Step, u64>,
    pub evictions: u64,
}
