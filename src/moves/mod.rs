//! Moving pods off a node, as decisions alone: what may be evicted, which nodes are worth it, and the steps.
//!
//! ```text
//! make room ─► cordon ─► start replacements ─► wait until they have served ─► evict ─► the autoscaler removes the node
//!                              └── any trouble: put the pods back in their ReplicaSets, and uncordon
//! ```

mod action;
mod backoffs;
mod context;
mod crowding;
mod destination;
mod eviction_blocker;
mod eviction_rules;
mod fences;
mod machine;
mod outlook;
mod pace;
mod placeholders;
pub mod planner;
mod situation;
mod state;
mod surge;
#[cfg(test)]
mod tests;
mod turn;
mod under_way;
mod undo;
mod workload;

pub use action::{Action, Handover};
pub use backoffs::Backoffs;
pub use context::Cordon;
pub use eviction_blocker::EvictionBlocker;
pub use eviction_rules::{ControllerPod, EvictionRules, NodePods, PodToMove, favours_on_demand};
pub use fences::{Fence, replacement_labels};
pub use outlook::{Consolidation, NodeOutlook, Outlook, Pin};
pub use pace::{free_slots, pause};
pub use situation::Situation;
pub use state::{Departure, Hops, Move, Relocation, Step};
pub use surge::{PodToPutBack, Replacements, with_replacements};
pub use turn::turn_length;
pub use under_way::UnderWay;
pub use undo::{Setback, Undo};
pub use workload::Eviction;
