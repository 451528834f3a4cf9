//! From a ranking to text: the published document, and every explanation of it. No I/O.

mod changes;
mod document;
pub mod html;
pub mod plan;
mod reading;
pub mod status_page;
pub mod terminal;

pub use changes::{Change, Move, change_summary, moves};
pub use document::{TooLarge, document};
pub use reading::Reading;
