//! What the publisher tells the other tasks.

use crate::{ranking::decision::Checksum, views::TableWrite};
use std::collections::VecDeque;

/// What the publisher knows and has done.
#[derive(Clone, Default)]
pub struct Publication {
    /// Of the document in the ConfigMap.
    pub live: Option<Checksum>,
    /// Of a newer one with the same order, whose write can wait.
    pub deferred: Option<Checksum>,
    pub problem: Option<String>,
    /// This process's latest writes, newest first.
    pub changes: VecDeque<TableWrite>,
    pub writes: u64,
    pub write_errors: u64,
    pub reverts: u64,
}
