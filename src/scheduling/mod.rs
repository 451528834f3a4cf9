//! Where a pod can run, how many new nodes some pods need, and which group the autoscaler would grow.
//!
//! An answer is yes, no with the reason, or unknown. The ranking treats unknown as yes, since the autoscaler
//! filters anyway. Advice and moves treat it as no.

mod counted;
mod draft;
pub mod expander;
pub mod fit;
mod neighbours;
mod new_nodes;
pub mod node_template;
pub mod packing;
mod place;
mod scheduler;
mod selected_labels;
mod trial;

pub use draft::{Draft, Host, Pick, Search};
pub use new_nodes::{Misfit, Packing};
pub use place::{Place, PlannedNode};
pub use scheduler::Scheduler;
pub use trial::{FurtherFilter, Incoming, Trial};
