//! The changes that are worth simulating. Each list holds alternatives, of which at most one is chosen.

pub mod groups;
pub mod on_demand;
pub mod pins;
pub mod settings;
mod shapes;
pub mod sizes;
