//! Moving pods off a node, as decisions alone: what may be evicted, which nodes are worth it, and the steps.
//!
//! ```text
//! make room ─► cordon ─► start replacements ─► wait until they have served ─► evict ─► the autoscaler removes the node
//!                              └── any trouble: put the pods back in their ReplicaSets, and uncordon
//! ```

mod action;
mod backoffs;
mod blocker;
mod context;
mod crowding;
mod destination;
mod eviction_blocker;
mod eviction_rules;
mod fences;
mod group_node;
mod machine;
mod move_filter;
mod outlook;
mod pace;
mod placeholders;
pub mod planner;
mod replacements;
mod situation;
mod state;
mod surge;
mod take_turn;
#[cfg(test)]
mod tests;
mod turn;
mod under_way;
mod undo;
mod workload;

pub use action::{Action, Handover};
pub use backoffs::Backoffs;
pub use blocker::Blocker;
pub use context::Cordon;
pub use eviction_blocker::EvictionBlocker;
pub use eviction_rules::{ControllerPod, EvictionRules, NodePods, PodToMove, favours_on_demand};
pub use fences::{Fence, replacement_labels};
pub use group_node::GroupNode;
pub use outlook::{Consolidation, Outlook};
pub use pace::{free_slots, pause};
pub use planner::{NodeOutlook, Pin};
pub use replacements::{PodToPutBack, Replacements, with_replacements};
pub use situation::Situation;
pub use state::{Departure, Hops, Move, Relocation, Step};
pub use under_way::UnderWay;
pub use undo::{Setback, Undo};
pub use workload::{Eviction, turn_length};
