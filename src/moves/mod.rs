//! Moving pods off a node, as decisions alone: what may be evicted, which nodes are worth it, and the steps.

mod backoffs;
mod eviction;
mod machine;
mod outlook;
mod pace;
pub mod planner;
mod situation;
mod state;
#[cfg(test)]
mod tests;
mod undo;
mod workload;

pub use backoffs::Backoffs;
pub use eviction::{ControllerPod, EvictionBlocker, EvictionPolicy, NodePods, PodToMove};
pub use machine::{Action, Cordon, Need, Seen};
pub use outlook::{NodeOutlook, Outlook};
pub use pace::{free_slots, pause};
pub use situation::Situation;
pub use state::{Departure, Hops, Move, Relocation, Step};
pub use undo::Undo;
pub use workload::Eviction;
