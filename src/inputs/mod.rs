//! What a decision is made from, and the forms in which users write and store it.

pub mod demand;
pub mod hints;
mod like_shapes;
pub mod snapshot;
pub mod table;
pub mod waits;
