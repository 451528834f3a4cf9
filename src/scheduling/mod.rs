//! Where a pod can run, how many new nodes some pods need, and which group the autoscaler would grow.

pub mod expander;
pub mod fit;
pub mod node_template;
pub mod packing;
