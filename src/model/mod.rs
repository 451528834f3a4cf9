//! Plain data that every other room shares. No I/O, no clock, no client types.

mod catalog;
mod demand;
mod failures;
mod group;
mod ids;
mod instance;
mod node;
mod node_traits;
pub mod numbers;
pub mod quantity;
mod ranking;
mod resources;
mod scored_pods;
mod settings;
mod source;
mod tag_filter;
mod tags;
mod term;
pub mod text;

pub use catalog::*;
pub use demand::*;
pub use failures::*;
pub use group::*;
pub use ids::*;
pub use instance::*;
pub use node::*;
pub use node_traits::*;
pub use ranking::*;
pub use resources::*;
pub use scored_pods::*;
pub use settings::*;
pub use source::*;
pub use tag_filter::*;
pub use tags::*;
pub use term::*;
