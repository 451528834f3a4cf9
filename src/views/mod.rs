//! What people read: terminal output, pages, and their wording. No I/O.

mod badges;
pub mod caveats;
mod changes;
pub mod history;
mod holds;
pub mod html;
pub mod moves;
mod next;
pub mod plan;
pub mod recommendation;
pub mod reorder;
pub mod simulation;
pub mod status_page;
mod term_colour;
pub mod terminal;
#[cfg(test)]
mod tests;
pub mod why;

pub use changes::{Move, TableWrite, change_summary, moves};
