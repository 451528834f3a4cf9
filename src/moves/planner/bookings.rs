//! The sizes of groups as they will be once the moves so far are made, so that no two count on the same room.

use super::{
    Blocker, GroupNode,
    zone_balance::{ZoneBalance, ZoneNodes},
};
use crate::{
    inputs::snapshot::Snapshot,
    model::*,
    moves::{Move, Step},
    pricing::{Bill, NodePrice, Prices, Unstated},
};
use foldhash::{HashMap, HashSet};

#[derive(Clone)]
pub struct Bookings<'a> {
    snapshot: &'a Snapshot,
    added: HashMap<GroupName, u32>,
    /// In each group's own units of size.
    removed: HashMap<GroupName, u32>,
    zones: HashMap<GroupName, ZoneBalance>,
    /// The nodes that the autoscaler is expected to remove by itself.
    unneeded: HashSet<NodeName>,
    /// Without the nodes that are leaving.
    bill: Bill<'a>,
    unstated: Unstated<'a>,
}

impl<'a> Bookings<'a> {
    pub fn new(snapshot: &'a Snapshot, nodes: &[GroupNode]) -> Self {
        let mut bill = Bill::of_cluster(snapshot);
        let leaving = nodes.iter().filter(|one| is_leaving(one));
        leaving.filter_map(|one| one.price(snapshot)).for_each(|price| bill.add(price, -1.0));
        let zones =
            snapshot.groups.iter().map(|group| (group.name.clone(), ZoneBalance::of(group))).collect();
        let mut bookings = Self {
            snapshot,
            added: HashMap::default(),
            removed: HashMap::default(),
            zones,
            unneeded: HashSet::default(),
            bill,
            unstated: Unstated::of(snapshot),
        };
        for one in nodes {
            bookings.zone_of(one).into_iter().for_each(|zone| zone.nodes += 1);
            if (one.node.is_being_drained || one.node.is_deletion_candidate)
                && one.node.move_annotation.is_none()
            {
                bookings.book_unneeded(one);
            }
        }
        bookings
    }

    pub fn book_unneeded(&mut self, one: &GroupNode) {
        let is_new = self.unneeded.insert(one.name.into());
        self.zone_of(one).into_iter().for_each(|zone| zone.unneeded += u32::from(is_new));
    }

    fn zone_of(&mut self, one: &GroupNode) -> Option<&mut ZoneNodes> {
        Some(self.zones.get_mut(&one.group.name)?.zone(one.node.zone.as_ref()?))
    }

    /// Counts a node as given up.
    pub fn book_removal(&mut self, source: &GroupNode) {
        let was_unneeded = self.unneeded.remove(source.name);
        if let Some(zone) = self.zone_of(source) {
            (zone.moving, zone.unneeded) =
                (zone.moving + 1, zone.unneeded.saturating_sub(was_unneeded.into()));
        }
        *self.removed.entry(source.group.name.clone()).or_default() += self.weight(source);
        if let Some(price) = source.price(self.snapshot).filter(|_| !is_leaving(source)) {
            self.bill.add(price, -1.0);
        }
    }

    /// Counts `nodes` as bought. AWS may have to launch more before they are in the right zone.
    pub fn book_launches(&mut self, group: &GroupName, nodes: u32, launches: u32) {
        *self.added.entry(group.clone()).or_default() += nodes;
        self.zones.get_mut(group).into_iter().for_each(|balance| balance.launches += launches);
        self.committable_price(group).into_iter().for_each(|price| self.bill.add(price, nodes.into()));
    }

    /// Once a move's room is made, the new nodes are in their group's size already.
    pub fn book_move(&mut self, node: &GroupNode, state: &Move) {
        self.book_removal(node);
        self.zone_of(node)
            .into_iter()
            .for_each(|zone| zone.emptied += u32::from(state.step == Step::Emptied));
        if let Some(to) = state.to.as_ref().filter(|_| state.step == Step::MakingRoom) {
            self.book_launches(to, state.new_nodes, state.new_nodes);
        }
    }

    /// A node that has joined would otherwise count twice in its zone.
    pub fn forget_launches(&mut self) {
        self.zones.values_mut().for_each(|balance| balance.launches = 0);
    }

    /// Takes all moves so far to have ended well.
    pub fn settle(&mut self) {
        self.zones.values_mut().for_each(ZoneBalance::settle);
    }

    /// That of a group's next node, where a commitment could pay for it.
    ///
    /// The ranking's price is a mean over pools, but the bill needs one pool to tell which commitments apply.
    fn committable_price(&self, name: &GroupName) -> Option<NodePrice<'a>> {
        if !self.bill.has_commitments() {
            return None;
        }
        let mut groups = self.snapshot.groups.iter();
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

    /// Of an on-demand node.
    pub fn may_be_committed(&self, node: &Node) -> bool {
        let instance_type = node.instance_type.clone().unwrap_or_default();
        self.unstated.could_cover(node.os.unwrap_or_default(), &instance_type, node.zone.as_ref())
    }

    fn weight(&self, source: &GroupNode) -> u32 {
        source.node.instance_type.as_ref().map_or(1, |own| source.group.weight(own, &self.snapshot.catalog))
    }

    /// The listing of groups can be ten minutes old, so where the watched nodes are fewer, those count.
    pub fn size_without(&self, source: &GroupNode, ranked: &RankedGroup) -> u32 {
        let removed = self.removed.get(&source.group.name).copied().unwrap_or(0) + self.weight(source);
        let group = source.group;
        let size =
            if group.counts_instances() { group.desired.min(ranked.nodes as u32) } else { group.desired };
        size.saturating_sub(removed)
    }

    /// The most that it may be after the moves so far.
    pub fn size_afterwards(&self, group: &Group, ranked: &RankedGroup) -> u32 {
        let of = |counts: &HashMap<GroupName, u32>| counts.get(&group.name).copied().unwrap_or(0);
        (group.desired.max(ranked.nodes as u32) + of(&self.added)).saturating_sub(of(&self.removed))
    }

    /// How many more nodes the group may have.
    pub fn room(&self, group: &Group, ranked: &RankedGroup) -> u32 {
        let room = group.room(&self.snapshot.catalog).min(group.max_size.saturating_sub(ranked.nodes as u32));
        room.saturating_sub(self.added.get(&group.name).copied().unwrap_or(0))
    }

    pub fn zones_of(&self, group: &GroupName) -> Option<&ZoneBalance> {
        self.zones.get(group)
    }

    pub fn unbalances_zones(&self, source: &GroupNode) -> Option<Blocker> {
        let (balance, zone) = (self.zones.get(&source.group.name)?, source.node.zone.as_ref()?);
        let is_counted = self.unneeded.contains(source.name);
        balance.zone_left_fuller(zone, u32::from(!is_counted), 0).cloned().map(Blocker::FullerZone)
    }
}

/// By a move, by a drain or by the autoscaler.
fn is_leaving(one: &GroupNode) -> bool {
    one.node.is_cordoned || one.node.move_annotation.is_some()
}
