//! From inputs to the published document. Everything here is a pure function: no I/O and no clock.

pub mod allocation;
pub mod baseline;
pub mod decision;
pub mod demand;
pub mod document;
pub mod hints;
pub mod list_price;
pub mod next;
pub mod packing;
pub mod paid;
pub mod placement;
pub mod record;
pub mod reorder;
pub mod score;
pub mod snapshot;
pub mod traits;
