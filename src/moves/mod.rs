//! Moving pods off a node, as decisions alone: what may be evicted, which nodes are worth it, and the steps.

mod backoffs;
mod context;
mod eviction_blocker;
mod eviction_rules;
mod machine;
mod outlook;
mod pace;
mod placeholders;
pub mod planner;
mod situation;
mod state;
#[cfg(test)]
mod tests;
mod under_way;
mod undo;
mod workload;

pub use backoffs::Backoffs;
pub use context::{Action, Cordon, MoveContext, Need};
pub use eviction_blocker::EvictionBlocker;
pub use eviction_rules::{ControllerPod, EvictionRules, NodePods, PodToMove};
pub use outlook::{Consolidation, NodeOutlook, Outlook, Pin};
pub use pace::{free_slots, pause};
pub use situation::Situation;
pub use state::{Departure, Hops, Move, Relocation, Step};
pub use under_way::UnderWay;
pub use undo::{Pauses, Undo};
pub use workload::Eviction;
