//! Which nodes are emptied, and in which order.
//!
//! Each move is made on a draft of the cluster, so that no two count on the same room. Moves go in waves, as many
//! as may run at once. A node that takes pods in one wave is not emptied in a later one.

use super::{Blocker, GroupNode, Planner, Policy, candidate::Candidate, found::Found};
use crate::{
    model::*,
    moves::{NodeOutlook, Pin, Relocation, Step},
    scheduling::{Draft, Pick},
};
use foldhash::{HashMap, HashSet};
use std::{borrow::Cow, cell::Cell, cmp::Reverse, collections::BTreeMap, sync::Arc};

/// The first is where the scheduler will put the pods. The second leaves the most room for large ones.
pub const PICKS: [Pick; 2] = [Pick::Emptiest, Pick::Fullest];
const MOST_NODES_TOGETHER: usize = 5;
/// These four bound the time and memory that a huge cluster takes. The dearest waste is judged first, and the rest in later plans.
const MOST_MOVES: usize = 500;
const TRIES_TOGETHER: usize = 400;
const GROUPS_RANKED_IN_ALL: usize = 40_000;
/// Shared among all nodes, so a node of a small cluster tries every group, and one of a huge cluster those that rank highest.
const GROUPS_TRIED_IN_ALL: usize = 20_000;
const LEAST_GROUPS_TRIED: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// Only the first wave, and no reasons for the nodes that stay.
    NextMoves,
    Everything,
}

#[derive(Default)]
pub struct Plan {
    /// Under each policy that judged it. The nodes that move come first, in their order.
    pub nodes: Vec<(MoveReason, NodeOutlook)>,
    pub pins: Vec<Pin>,
}

impl Plan {
    pub fn take(&mut self, reason: MoveReason) -> Vec<NodeOutlook> {
        let mut taken = Vec::with_capacity(self.nodes.iter().filter(|(own, _)| *own == reason).count());
        taken.extend(self.nodes.extract_if(.., |(own, _)| *own == reason).map(|(_, one)| one));
        taken
    }
}

/// A node whose free room may be counted on.
pub(super) struct OpenNode {
    /// Its index among the planner's targets.
    pub group: usize,
    pub is_young: bool,
}

pub(super) struct Waves<'a> {
    pub planner: Planner<'a>,
    /// The one whose turn it is to choose nodes.
    pub policy: &'static Policy,
    pub draft: Draft,
    pub open_nodes: HashMap<NodeName, OpenNode>,
    pub nodes_planned: usize,
    pub rankings_left: Cell<usize>,
    pub groups_tried_for_a_node: usize,
    extent: Extent,
    /// How many nodes this wave still has room for, and how many each later one has.
    slots_left: usize,
    most_at_once: usize,
    is_first_wave: bool,
    wave: Vec<(GroupNode<'a>, Relocation)>,
    /// The nodes that this wave buys. Their spare room counts only for later waves.
    new_nodes: HashMap<NodeName, OpenNode>,
    /// The workloads that a move of this wave, or one under way, must have to itself.
    taken_workloads: HashSet<Arc<Workload>>,
    /// The nodes that take pods of earlier waves, or of moves under way.
    staying: HashSet<NodeName>,
    moving: HashMap<&'a str, MoveReason>,
    planned: Vec<(MoveReason, NodeOutlook)>,
}

/// The nodes that stay, each with the reason.
type Left<'a> = Vec<(Candidate<'a>, Blocker)>;

/// Sorts the largest saving for each pod first. The number breaks ties.
pub(super) fn order(hourly_saving: f64, pods: usize, number: usize) -> (Reverse<u64>, usize) {
    (Reverse((hourly_saving.max(0.0) / pods.max(1) as f64).to_bits()), number)
}

impl<'a> Planner<'a> {
    /// The policies choose nodes one after another, each among the groups that `selects` gives it.
    pub fn plan(
        self,
        nodes: &[GroupNode<'a>],
        policies: &[&'static Policy],
        selects: impl Fn(&Policy, &RankedGroup) -> bool,
        extent: Extent,
    ) -> Plan {
        let is_selected = |planner: &Self, policy: &Policy, node: &GroupNode| {
            policy.applies_to(node)
                && planner.ranked(&node.group.name).is_some_and(|group| selects(policy, group))
        };
        let snapshot = self.snapshot;
        let has_nodes = |policy: &&Policy| nodes.iter().any(|node| is_selected(&self, policy, node));
        let policies = Vec::from_iter(policies.iter().copied().filter(has_nodes));
        let Some(first) = policies.first() else { return Plan::default() };
        let (mut waves, mut staying, mut pinned) =
            (Waves::new(self, nodes, first, extent), Vec::new(), Vec::new());
        for policy in policies {
            waves.policy = policy;
            let (mut movable, mut blocked) = (Vec::new(), Vec::new());
            for node in nodes.iter().filter(|node| is_selected(&waves.planner, policy, node)) {
                match waves.candidate(node) {
                    Err(blockers) => blocked.push(NodeOutlook::new(node, snapshot, Err(blockers))),
                    Ok(candidate) if candidate.blockers.is_empty() => movable.push(candidate),
                    Ok(candidate) => {
                        blocked.push(NodeOutlook::new(node, snapshot, Err(candidate.blockers.clone())));
                        if policy.waits_until_quiet && candidate.is_pinned() {
                            pinned
                                .push((order(candidate.hourly_cost, candidate.pods.to_move.len(), 0), node));
                        }
                    }
                }
            }
            let left = waves.one_by_one(movable);
            let left = waves.together(left);
            let left =
                left.into_iter().map(|(one, why)| NodeOutlook::new(&one.node, snapshot, Err(vec![why])));
            staying.extend(left.chain(blocked).map(|one| (policy.reason, one)));
        }
        waves.end_wave();
        waves.policy = Policy::of(MoveReason::Consolidation);
        pinned.sort_by_key(|(order, _)| *order);
        let pinned = pinned.into_iter().map(|(_, node)| node).take(MOST_MOVES);
        let (pins, mut without_room) =
            if extent == Extent::Everything { waves.pins(pinned) } else { Default::default() };
        for (_, one) in staying.iter_mut().filter(|(reason, _)| *reason == MoveReason::Consolidation) {
            if let (Err(blockers), Some(why)) = (&mut one.verdict, without_room.remove(&*one.node)) {
                blockers.insert(0, why);
            }
        }
        Plan { nodes: waves.planned.into_iter().chain(staying).collect(), pins }
    }
}

impl<'a> Waves<'a> {
    fn new(
        mut planner: Planner<'a>,
        nodes: &[GroupNode<'a>],
        policy: &'static Policy,
        extent: Extent,
    ) -> Self {
        let (situation, cluster) = (planner.situation, planner.rules.cluster);
        let mut draft = Draft::new(cluster.clone());
        let (mut open_nodes, mut taken_workloads, mut staying) =
            (HashMap::default(), HashSet::default(), HashSet::default());
        for one in nodes {
            if let Some(state) = situation.moves.get(one.name) {
                planner.bookings.book_move(one, state);
                staying.extend(
                    state.planned_rooms.values().flatten().filter(|_| state.step < Step::Emptied).cloned(),
                );
            } else if planner.has_just_become_thin(one) {
                planner.bookings.book_unneeded(one);
            }
            let is_healthy = planner.ranked(&one.group.name).is_some_and(|own| own.state == State::Healthy);
            if planner.is_moving(one) {
                draft.close(one.name);
                taken_workloads
                    .extend(cluster.pods.on(one.name).iter().filter_map(|pod| pod.workload().cloned()));
            } else if let Some(group) = planner.places.get(&one.group.name)
                && is_healthy
                && !one.node.is_deletion_candidate
                && one.node.hostname.is_some()
            {
                open_nodes.insert(
                    one.name.into(),
                    OpenNode { group: *group, is_young: planner.is_young(one.node) },
                );
            }
        }
        let (free_slots, most_at_once) =
            (situation.free_slots(), situation.settings.most_at_once(cluster.nodes.len()));
        Self {
            rankings_left: Cell::new(
                (GROUPS_RANKED_IN_ALL / planner.targets.len().max(1)).max(MOST_NODES_TOGETHER),
            ),
            groups_tried_for_a_node: (GROUPS_TRIED_IN_ALL / nodes.len().max(1)).max(LEAST_GROUPS_TRIED),
            slots_left: if free_slots > 0 { free_slots } else { most_at_once },
            is_first_wave: free_slots > 0,
            nodes_planned: 0,
            wave: Vec::new(),
            new_nodes: HashMap::default(),
            moving: HashMap::default(),
            planned: Vec::new(),
            planner,
            policy,
            draft,
            open_nodes,
            extent,
            most_at_once,
            taken_workloads,
            staying,
        }
    }

    fn candidate(&self, node: &GroupNode<'a>) -> Result<Candidate<'a>, Vec<Blocker>> {
        match self.moving.get(node.name) {
            _ if self.planner.is_moving(node) => Err(vec![Blocker::Moving]),
            Some(reason) => Err(vec![Blocker::MovedBy(*reason)]),
            None if self.has_ended() => Err(vec![Blocker::Later(self.moving.len())]),
            None => self.planner.candidate(self.policy, node),
        }
    }

    fn has_ended(&self) -> bool {
        (self.extent == Extent::NextMoves && !self.is_first_wave) || self.moving.len() >= MOST_MOVES
    }

    fn one_by_one(&mut self, candidates: Vec<Candidate<'a>>) -> Left<'a> {
        // A node is first queued with the most that it could save, and again with its true saving if that is less.
        let queued = |(number, one): (usize, Candidate<'a>)| {
            (order(one.hourly_cost, one.pods.to_move.len(), number), (one, false))
        };
        let mut queue = BTreeMap::from_iter(candidates.into_iter().enumerate().map(queued));
        let (mut left, mut for_a_later_wave) = (Vec::new(), Vec::new());
        let mut has_moved = !self.wave.is_empty();
        loop {
            // Once a wave has ended, other zones are the fullest, its workloads are free, and its new nodes have room.
            if has_moved && !for_a_later_wave.is_empty() && (queue.is_empty() || self.wave.is_empty()) {
                if !self.wave.is_empty() {
                    self.end_wave();
                }
                queue.extend(for_a_later_wave.drain(..).map(|(key, one, _)| (key, (one, false))));
                has_moved = false;
            }
            let Some((key, (one, is_true_saving))) = queue.pop_first() else { break };
            match self.judge(&[&one]) {
                Err(why @ (Blocker::FullerZone(_) | Blocker::AwaitsOtherMove(_))) => {
                    for_a_later_wave.push((key, one, why))
                }
                Err(why @ Blocker::DestinationIsThin) if !self.new_nodes.is_empty() => {
                    for_a_later_wave.push((key, one, why))
                }
                Err(why) => left.push((one, why)),
                Ok(found) if found.new_nodes.is_none() && one.is_left_to_autoscaler => {
                    self.make(&[&one], &found);
                    left.push((one, Blocker::LeftToAutoscaler));
                }
                Ok(found) => {
                    let true_key =
                        order(one.hourly_cost - found.hourly_cost(), one.pods.to_move.len(), key.1);
                    let is_overtaken = queue.first_key_value().is_some_and(|(next, _)| *next < true_key);
                    if is_overtaken && !is_true_saving && self.policy.waits_until_quiet {
                        queue.insert(true_key, (one, true));
                        continue;
                    }
                    self.add_to_wave(&[&one], found);
                    has_moved = true;
                }
            }
        }
        left.into_iter().chain(for_a_later_wave.into_iter().map(|(_, one, why)| (one, why))).collect()
    }

    /// Tries the thinnest nodes of a kind with their next neighbours, since one new node may take the pods of several.
    fn together(&mut self, mut open: Left<'a>) -> Left<'a> {
        let could_join = |(_, why): &(Candidate, Blocker)| {
            use Blocker::{DestinationIsThin, FullerZone, NoCheaperRoom, Target};
            matches!(why, NoCheaperRoom | Target(..) | FullerZone(_) | DestinationIsThin)
        };
        let mut left = Vec::from_iter(open.extract_if(.., |one| !could_join(one)));
        open.sort_by(|(a, _), (b, _)| {
            b.kind().cmp(&a.kind()).then(b.load_for_a_dollar().total_cmp(&a.load_for_a_dollar()))
        });
        let mut tries_left = TRIES_TOGETHER;
        while let Some((first, why)) = open.pop() {
            let neighbours =
                open.iter().rev().map(|(one, _)| one).take_while(|one| one.kind() == first.kind());
            let most = self.most_at_once.min(MOST_NODES_TOGETHER).min(tries_left + 1);
            let members = Vec::from_iter([&first].into_iter().chain(neighbours).take(most));
            tries_left -= members.len() - 1;
            let worth = |some: &[&Candidate], found: &Found| {
                let saving = some.iter().map(|one| one.hourly_cost).sum::<f64>() - found.hourly_cost();
                order(saving, some.iter().map(|one| one.pods.to_move.len()).sum(), some.len())
            };
            let each = (2..=members.len())
                .filter_map(|count| members.get(..count))
                .filter_map(|some| Some((some, self.judge(some).ok()?)));
            let best = each.min_by_key(|(some, found)| worth(some, found)).map(|(some, _)| some);
            if best.is_some_and(|some| some.len() > self.slots_left) {
                self.end_wave();
            }
            match best.and_then(|some| Some((some, self.judge(some).ok()?))) {
                Some((some, found)) => {
                    self.add_to_wave(some, found);
                    open.truncate(open.len() + 1 - some.len());
                }
                None => left.push((first, why)),
            }
        }
        left
    }

    /// Whether these nodes could be emptied now, after the moves so far.
    fn judge(&mut self, members: &[&Candidate<'a>]) -> Result<Found, Blocker> {
        self.may_go(members)?;
        let mut found = self.find_rooms(members, &PICKS)?;
        if self.leads_to_a_thin_node(members, &found) {
            // Where no pod found free room, another way to fill that changes nothing.
            if found.rooms.iter().all(|(_, room)| room.is_none()) {
                return Err(Blocker::DestinationIsThin);
            }
            found = self.find_rooms(members, &[Pick::Fullest]).map_err(|_| Blocker::DestinationIsThin)?;
            if self.leads_to_a_thin_node(members, &found) {
                return Err(Blocker::DestinationIsThin);
            }
        }
        match &found.new_nodes {
            Some(new) if self.planner.do_others_wait_for(&new.group) => Err(Blocker::OthersWaiting),
            _ => Ok(found),
        }
    }

    /// What the moves so far have changed about the nodes themselves.
    fn may_go(&self, members: &[&Candidate<'a>]) -> Result<(), Blocker> {
        if self.has_ended() {
            return Err(Blocker::Later(self.moving.len()));
        }
        let (mut bookings, mut of_members) = (Cow::Borrowed(&self.planner.bookings), HashSet::default());
        for Candidate { node, pods, .. } in members {
            if self.staying.contains(node.name) {
                return Err(Blocker::TakesPods);
            }
            bookings.unbalances_zones(node).map_or(Ok(()), Err)?;
            let going_alone = pods.to_move.iter().filter(|one| one.must_go_alone());
            let workloads = Vec::from_iter(going_alone.filter_map(|one| one.pod.workload()));
            if let Some(taken) =
                workloads.iter().find(|one| self.taken_workloads.contains(**one) || of_members.contains(*one))
            {
                return Err(Blocker::AwaitsOtherMove((*taken).clone()));
            }
            of_members.extend(workloads);
            self.planner
                .blockers_in_mid_move(self.policy, node, &bookings)
                .into_iter()
                .next()
                .map_or(Ok(()), Err)?;
            if members.len() > 1 {
                bookings.to_mut().book_removal(node);
            }
        }
        Ok(())
    }

    fn leads_to_a_thin_node(&mut self, members: &[&Candidate<'a>], found: &Found) -> bool {
        let made = self.make_on_draft(members, found);
        let is_thin = self.has_a_thin_destination(&made, found.new_nodes.as_ref().map(|new| &new.group));
        self.take_back(members, made);
        is_thin
    }

    /// Counts the move as made, on the draft and in the bookings.
    pub(super) fn make(&mut self, members: &[&Candidate<'a>], found: &Found) {
        let names = self.make_on_draft(members, found).new_nodes;
        members.iter().for_each(|one| self.planner.bookings.book_removal(&one.node));
        if let Some(new) = &found.new_nodes {
            self.planner.bookings.book_launches(&new.group, new.packing.nodes, new.launches);
            if let Some(&group) = self.planner.places.get(&new.group) {
                self.new_nodes
                    .extend(names.into_iter().map(|name| (name, OpenNode { group, is_young: true })));
            }
        }
    }

    fn add_to_wave(&mut self, members: &[&Candidate<'a>], found: Found) {
        self.make(members, &found);
        let (new, all_cost) =
            (found.new_nodes.as_ref(), members.iter().map(|one| one.hourly_cost).sum::<f64>());
        let target = new.and_then(|new| self.planner.target(&new.group));
        let first_room = found.rooms.iter().find_map(|(_, room)| self.open_nodes.get(room.as_ref()?));
        let with_room = first_room.and_then(|open| self.planner.targets.get(open.group));
        for (index, one) in members.iter().enumerate() {
            let others = members.iter().filter(|other| other.node.name != one.node.name);
            let relocation = Relocation {
                reason: self.policy.reason,
                to: new.map(|new| new.group.clone()),
                new_nodes: new.filter(|_| index == 0).map_or(0, |new| new.packing.nodes),
                hourly_cost: one.hourly_cost,
                hourly_cost_there: found.hourly_cost()
                    * numbers::ratio(one.hourly_cost, all_cost).unwrap_or(1.0),
                only_on: target.map(|target| target.only_on_it()).unwrap_or_default(),
                zone: new.and_then(|new| new.zone.clone()),
                group_with_room: with_room.map(|target| target.ranked.name.clone()),
                planned_rooms: one.pods.to_move.iter().map(|one| (one.pod.uid.clone(), None)).collect(),
                together_with: others.map(|other| other.node.name.into()).collect(),
                time_to_remove: self.planner.rules.autoscaler.time_to_remove(one.node.group),
                is_next: self.is_first_wave,
            };
            self.taken_workloads
                .extend(one.pods.to_move.iter().filter_map(|one| one.pod.workload().cloned()));
            self.moving.insert(one.node.name, self.policy.reason);
            self.wave.push((one.node.clone(), relocation));
        }
        self.slots_left = self.slots_left.saturating_sub(members.len());
        if self.slots_left == 0 {
            self.end_wave();
        }
    }

    /// Only now is it settled where each pod goes, since a later move of the wave can pass a pod on.
    fn end_wave(&mut self) {
        for (node, mut relocation) in std::mem::take(&mut self.wave) {
            for (uid, room) in &mut relocation.planned_rooms {
                let node = self.draft.cluster().pods.get(uid).and_then(|pod: &Arc<Pod>| pod.node.clone());
                *room = node.filter(|node| !self.new_nodes.contains_key(node));
                self.staying.extend(room.clone());
            }
            self.planned.push((
                relocation.reason,
                NodeOutlook::new(&node, self.planner.snapshot, Ok(relocation.into())),
            ));
        }
        self.planner.bookings.settle();
        self.open_nodes.extend(self.new_nodes.drain());
        self.taken_workloads.clear();
        (self.slots_left, self.is_first_wave) = (self.most_at_once, false);
    }
}
