//! The read-only commands that do more than print a decision.

pub mod doctor;
pub mod hint_warnings;
pub mod report;
