//! Plain data that every other room shares. No I/O, no clock, no client types.

mod catalog;
mod failures;
mod group;
mod ids;
mod instance;
mod node;
pub mod numbers;
mod ranking;
mod resources;
mod settings;
mod source;
mod tag_filter;
mod tags;
mod term;
pub mod text;

pub use catalog::*;
pub use failures::*;
pub use group::*;
pub use ids::*;
pub use instance::*;
pub use node::*;
pub use ranking::*;
pub use resources::*;
pub use settings::*;
pub use source::*;
pub use tag_filter::*;
pub use tags::*;
pub use term::*;
