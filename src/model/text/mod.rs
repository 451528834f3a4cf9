//! Helpers for text that every room uses.

mod escape;
mod typed;
mod wording;

pub use escape::*;
pub use typed::*;
pub use wording::*;
