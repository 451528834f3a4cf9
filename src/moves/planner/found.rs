//! The room that has been found for the pods of some nodes.

use crate::{model::*, scheduling::Packing};

pub struct Found {
    /// `None` stands for a new node.
    pub rooms: Vec<(Pod, Option<NodeName>)>,
    pub new_nodes: Option<NewNodes>,
}

impl Found {
    pub fn hourly_cost(&self) -> f64 {
        self.new_nodes.as_ref().map_or(0.0, |new| new.hourly_cost)
    }
}

#[derive(Clone)]
pub struct NewNodes {
    pub group: GroupName,
    pub packing: Packing,
    /// Set where the pods need this one of the group's zones.
    pub zone: Option<Zone>,
    /// How many nodes AWS may launch before one is in that zone.
    pub launches: u32,
    /// What they are expected to add to the bill.
    pub hourly_cost: f64,
}
