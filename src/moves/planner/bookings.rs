//! The sizes of groups as they will be once the moves so far are made, so that no two count on the same room.

use super::{Blocker, GroupNode};
use crate::{
    inputs::snapshot::Snapshot,
    model::*,
    moves::{Move, Step},
    pricing::{Bill, NodePrice, Prices},
};
use foldhash::HashMap;
use std::cmp::Reverse;

#[derive(Clone)]
pub struct Bookings<'a> {
    snapshot: &'a Snapshot,
    added: HashMap<GroupName, u32>,
    /// In each group's own units of size.
    removed: HashMap<GroupName, u32>,
    nodes_by_zone: HashMap<&'a GroupName, HashMap<&'a Zone, u32>>,
    /// The nodes of moves that may yet be undone. They are still in `nodes_by_zone`.
    may_leave: HashMap<(GroupName, Zone), u32>,
    /// Without the nodes that are leaving.
    bill: Bill<'a>,
}

impl<'a> Bookings<'a> {
    pub fn new(snapshot: &'a Snapshot, nodes: &[GroupNode]) -> Self {
        let mut bill = Bill::of_cluster(snapshot);
        let leaving = nodes.iter().filter(|one| is_leaving(one));
        leaving.filter_map(|one| one.price(snapshot)).for_each(|price| bill.add(price, -1.0));
        let mut nodes_by_zone = HashMap::<_, HashMap<_, u32>>::default();
        for alike in snapshot.nodes.iter() {
            if let Some((group, zone)) = alike.group.as_ref().zip(alike.zone.as_ref()) {
                *nodes_by_zone.entry(group).or_default().entry(zone).or_default() += alike.count;
            }
        }
        Self {
            snapshot,
            added: HashMap::default(),
            removed: HashMap::default(),
            nodes_by_zone,
            may_leave: HashMap::default(),
            bill,
        }
    }

    /// Counts a move as made.
    pub fn book(&mut self, source: &GroupNode, to: Option<&GroupName>, new_nodes: u32) {
        place_of(source).into_iter().for_each(|place| *self.may_leave.entry(place).or_default() += 1);
        if let Some(to) = to {
            *self.added.entry(to.clone()).or_default() += new_nodes;
            self.committable_price(to).into_iter().for_each(|price| self.bill.add(price, new_nodes.into()));
        }
        *self.removed.entry(source.group.name.clone()).or_default() += self.weight(source);
        if let Some(price) = source.price(self.snapshot).filter(|_| !is_leaving(source)) {
            self.bill.add(price, -1.0);
        }
    }

    /// Once a move's room is made, the new nodes are in their group's size already.
    pub fn book_move(&mut self, node: &GroupNode, state: &Move) {
        self.book(node, state.to.as_ref(), if state.step == Step::MakingRoom { state.new_nodes } else { 0 });
        if let Some(place) = place_of(node).filter(|_| state.step == Step::Emptied) {
            self.may_leave.entry(place.clone()).and_modify(|nodes| *nodes = nodes.saturating_sub(1));
            self.count_as_gone(&place, 1);
        }
    }

    /// Takes all moves so far to have ended well.
    pub fn settle(&mut self) {
        std::mem::take(&mut self.may_leave)
            .iter()
            .for_each(|(place, nodes)| self.count_as_gone(place, *nodes));
    }

    fn count_as_gone(&mut self, (group, zone): &(GroupName, Zone), gone: u32) {
        if let Some(nodes) = self.nodes_by_zone.get_mut(group).and_then(|zones| zones.get_mut(zone)) {
            *nodes = nodes.saturating_sub(gone);
        }
    }

    /// That of a group's next node, where a commitment could pay for it.
    fn committable_price(&self, name: &GroupName) -> Option<NodePrice<'a>> {
        let mut groups = self.snapshot.groups.iter().take_while(|_| self.bill.has_commitments());
        let group =
            groups.find(|group| group.name == *name).filter(|group| group.on_demand_percent() == 100)?;
        Prices::of_group(self.snapshot, group, group.image_os.unwrap_or_default()).of_type(
            Market::OnDemand,
            group.types.first()?,
            group.zones.first()?,
        )
    }

    /// The share of that many new nodes' price that would be added to the bill.
    pub fn uncommitted_share(&self, group: &RankedGroup, new_nodes: u32) -> f64 {
        let price = (group.market == Market::OnDemand).then(|| self.committable_price(&group.name)).flatten();
        price.map_or(1.0, |price| 1.0 - self.bill.room_for(price, new_nodes.into()))
    }

    /// Whether some commitment would go unused without this node.
    pub fn is_committed(&self, source: &GroupNode) -> bool {
        // A node that is leaving is off the bill already, so it is put back to be judged.
        let needs = |price| {
            if is_leaving(source) { self.bill.with(price, 1.0).needs(price) } else { self.bill.needs(price) }
        };
        self.bill.has_commitments() && source.price(self.snapshot).is_some_and(needs)
    }

    fn weight(&self, source: &GroupNode) -> u32 {
        source.node.instance_type.as_ref().map_or(1, |own| source.group.weight(own, &self.snapshot.catalog))
    }

    /// The listing of groups can be ten minutes old, so where the watched nodes are fewer, those count.
    pub fn size_without(&self, source: &GroupNode, ranked: &RankedGroup) -> u32 {
        let group = source.group;
        let size =
            if group.counts_instances() { group.desired.min(ranked.nodes as u32) } else { group.desired };
        size.saturating_sub(self.removed.get(&group.name).copied().unwrap_or(0) + self.weight(source))
    }

    /// How many more nodes the group may have.
    pub fn room(&self, group: &Group, ranked: &RankedGroup) -> u32 {
        let room = group.room(&self.snapshot.catalog).min(group.max_size.saturating_sub(ranked.nodes as u32));
        room.saturating_sub(self.added.get(&group.name).copied().unwrap_or(0))
    }

    /// The zones in which AWS would launch the group's next nodes, since they have the fewest.
    pub fn emptiest_zones<'g>(&self, group: &'g Group) -> Vec<&'g Zone> {
        let fewest = group.zones.iter().map(|zone| self.nodes_in(group, zone)).min();
        group.zones.iter().filter(|zone| Some(self.nodes_in(group, zone)) == fewest).collect()
    }

    pub fn nodes_in(&self, group: &Group, zone: &Zone) -> u32 {
        self.nodes_by_zone.get(&group.name).and_then(|zones| zones.get(zone)).copied().unwrap_or(0)
    }

    /// AWS keeps a group's zones within one node of each other. Taking a node from any but the fullest
    /// would make it terminate one there, with no regard for that node's pods.
    pub fn unbalances_zones(&self, source: &GroupNode) -> Option<Blocker> {
        let zones = self
            .nodes_by_zone
            .get(&source.group.name)
            .filter(|_| !source.group.is_zone_balancing_suspended)?;
        let own_zone = source.node.zone.as_ref()?;
        // Any move may be undone, so those in its own zone count as made, and those in other zones do not.
        let own =
            zones.get(own_zone)?.saturating_sub(self.may_leave.get(&place_of(source)?).copied().unwrap_or(0));
        let others = zones.iter().filter(|(zone, _)| **zone != own_zone);
        let (fullest, most) = others.max_by_key(|(zone, nodes)| (**nodes, Reverse(**zone)))?;
        (*most > own).then(|| Blocker::FullerZone((*fullest).clone()))
    }
}

fn place_of(one: &GroupNode) -> Option<(GroupName, Zone)> {
    Some((one.group.name.clone(), one.node.zone.clone()?))
}

/// By a move, by a drain or by the autoscaler.
fn is_leaving(one: &GroupNode) -> bool {
    one.node.is_cordoned || one.node.move_annotation.is_some()
}
