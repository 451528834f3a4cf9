//! From inputs to the published document. Everything here is a pure function: no I/O and no clock.

pub mod decision;
pub mod document;
pub mod hints;
pub mod record;
pub mod score;
pub mod snapshot;
