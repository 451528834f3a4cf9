//! From inputs to the published document: scores, holds, and the table that the autoscaler reads.

pub mod baseline;
pub mod decision;
pub mod document;
pub mod next;
pub mod record;
pub mod reorder;
pub mod score;
