//! The `priorities` document: how we write it, and how the autoscaler reads it.

mod read;
mod write;

pub use read::Reading;
pub use write::{TooLarge, looks_like_ours, pattern, write};
