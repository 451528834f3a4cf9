//! Moving pods off a node, as decisions alone: what may be evicted, which nodes are worth it, and the steps.

mod backoffs;
mod eviction;
mod eviction_blocker;
mod machine;
mod outlook;
mod pace;
pub mod planner;
mod seen;
mod situation;
mod state;
#[cfg(test)]
mod tests;
mod undo;
mod workload;

pub use backoffs::Backoffs;
pub use eviction::{ControllerPod, EvictionPolicy, NodePods, PodToMove};
pub use eviction_blocker::EvictionBlocker;
pub use outlook::{NodeOutlook, Outlook};
pub use pace::{free_slots, pause};
pub use seen::{Action, Cordon, Need, Seen};
pub use situation::Situation;
pub use state::{Departure, Hops, Move, Relocation, Step};
pub use undo::Undo;
pub use workload::Eviction;
