//! Which nodes could be emptied onto free room or onto cheaper new nodes, and in which order.
//!
//! Each move is made on a draft of the cluster, so that no two count on the same room. Moves go in waves, as many
//! as may run at once. A node that takes pods in one wave is not emptied in a later one.

use super::candidate::Candidate;
use super::rooms::Found;
use super::{Blocker, GroupNode, Planner, Verdict};
use crate::{
    model::*,
    moves::{Backoffs, Consolidation, NodeOutlook, Relocation},
    scheduling::Draft,
};
use foldhash::{HashMap, HashSet};
use std::{cell::Cell, collections::BTreeMap, sync::Arc};

/// In dollars, after commitments. An eviction is a disturbance, however safe it is.
pub const LEAST_MONTHLY_SAVING_FOR_A_POD: f64 = 10.0;
const MOST_NODES_TOGETHER: usize = 5;
/// These two bound the time that a huge cluster takes. The dearest waste is judged first, and the rest in later plans.
const TRIES_TOGETHER: usize = 400;
const GROUPS_RANKED_IN_ALL: usize = 40_000;

pub(super) struct Consolidator<'a> {
    pub planner: Planner<'a>,
    pub draft: Draft,
    /// For each node whose free room may be counted on: the index of its group among the planner's targets.
    pub group_of: HashMap<&'a str, usize>,
    pub rankings_left: Cell<usize>,
    /// How many nodes this wave still has room for, and how many each later one has.
    slots_left: usize,
    most_at_once: usize,
    is_first_wave: bool,
    wave: Vec<(GroupNode<'a>, Relocation)>,
    /// The nodes that have taken pods in earlier waves.
    staying: HashSet<NodeName>,
    verdicts: Vec<(GroupNode<'a>, Verdict)>,
}

/// Sorts the largest saving for each pod first. The number breaks ties.
pub(super) fn order(hourly_saving: f64, pods: usize, number: usize) -> (std::cmp::Reverse<u64>, usize) {
    (std::cmp::Reverse((hourly_saving.max(0.0) / pods.max(1) as f64).to_bits()), number)
}

impl<'a> Planner<'a> {
    /// `is_moving` and `is_selected` are asked of each node. `free_slots` is how many could begin now, of `most_at_once`.
    pub fn consolidate(
        self,
        nodes: &[GroupNode<'a>],
        is_moving: impl Fn(&GroupNode) -> bool,
        is_selected: impl Fn(&GroupNode) -> bool,
        backoffs: &Backoffs,
        [free_slots, most_at_once]: [usize; 2],
        names_pins: bool,
    ) -> Consolidation {
        let mut draft = Draft::new(self.rules.cluster.clone());
        // A young node was bought because demand is rising, so its spare room is about to be used.
        let has_lasting_room = |one: &&GroupNode| {
            let is_healthy =
                self.target(&one.group.name).is_some_and(|own| own.ranked.state == State::Healthy);
            is_healthy
                && !self.is_young(one.node)
                && !is_moving(one)
                && !one.node.is_deletion_candidate
                && one.node.hostname.is_some()
        };
        let open = nodes.iter().filter(has_lasting_room);
        let group_of =
            HashMap::from_iter(open.filter_map(|one| Some((one.name, *self.places.get(&one.group.name)?))));
        self.rules
            .cluster
            .nodes
            .keys()
            .filter(|name| !group_of.contains_key(&***name))
            .for_each(|name| draft.close(name));

        let (mut movable, mut pinned, mut verdicts) = (Vec::new(), Vec::new(), Vec::new());
        for node in nodes {
            let judged = match node {
                _ if is_moving(node) => Err(vec![Blocker::Moving]),
                _ if !is_selected(node) => Err(vec![Blocker::NotSelected]),
                _ => self.candidate(node, backoffs),
            };
            match judged {
                Err(blockers) => verdicts.push((node.clone(), Err(blockers))),
                Ok(candidate) if candidate.blockers.is_empty() => movable.push(candidate),
                Ok(candidate) => {
                    verdicts.push((node.clone(), Err(candidate.blockers.clone())));
                    pinned.extend(Some(candidate).filter(Candidate::is_pinned));
                }
            }
        }
        let mut consolidator = Consolidator {
            rankings_left: Cell::new(
                (GROUPS_RANKED_IN_ALL / self.targets.len().max(1)).max(MOST_NODES_TOGETHER),
            ),
            planner: self,
            slots_left: if free_slots > 0 { free_slots } else { most_at_once },
            is_first_wave: free_slots > 0,
            wave: Vec::new(),
            staying: HashSet::default(),
            verdicts: Vec::new(),
            draft,
            group_of,
            most_at_once,
        };
        let left = consolidator.one_by_one(movable);
        let left = consolidator.together(left);
        consolidator.end_wave();
        let pins = if names_pins { consolidator.pins(pinned) } else { Vec::new() };
        let left = left.into_iter().map(|(one, why)| (one.node, Err(vec![why])));
        let all = consolidator.verdicts.into_iter().chain(left).chain(verdicts);
        Consolidation {
            enabled: false,
            nodes: all.map(|(node, verdict)| NodeOutlook::new(&node, verdict)).collect(),
            pins,
        }
    }
}

impl<'a> Consolidator<'a> {
    /// Gives the nodes that stay, each with the reason.
    fn one_by_one(&mut self, candidates: Vec<Candidate<'a>>) -> Vec<(Candidate<'a>, Blocker)> {
        // A node is first queued with the most that it could save, and again with its true saving if that is less.
        let queued = |(number, one): (usize, Candidate<'a>)| {
            (order(one.hourly_cost, one.pods.to_move.len(), number), (one, false))
        };
        let mut queue = BTreeMap::from_iter(candidates.into_iter().enumerate().map(queued));
        let (mut left, mut in_thin_zones) = (Vec::new(), Vec::new());
        let mut has_moved = false;
        loop {
            // Once a wave has ended, other zones are the fullest.
            if has_moved && !in_thin_zones.is_empty() && (queue.is_empty() || self.wave.is_empty()) {
                self.end_wave();
                queue.extend(in_thin_zones.drain(..).map(|(key, one, _)| (key, (one, false))));
                has_moved = false;
            }
            let Some((key, (one, is_true_saving))) = queue.pop_first() else { break };
            match self.judge(&[&one]) {
                Err(why @ Blocker::FullerZone(_)) => in_thin_zones.push((key, one, why)),
                Err(why) => left.push((one, why)),
                Ok(found) if found.new_nodes.is_none() && one.is_underutilized => {
                    self.make(&[&one], &found);
                    left.push((one, Blocker::LeftToAutoscaler));
                }
                Ok(found) => {
                    let true_key =
                        order(one.hourly_cost - found.hourly_cost(), one.pods.to_move.len(), key.1);
                    if !is_true_saving && queue.first_key_value().is_some_and(|(next, _)| *next < true_key) {
                        queue.insert(true_key, (one, true));
                        continue;
                    }
                    self.add_to_wave(&[&one], found);
                    has_moved = true;
                }
            }
        }
        left.into_iter().chain(in_thin_zones.into_iter().map(|(_, one, why)| (one, why))).collect()
    }

    /// Tries the thinnest nodes of a kind with their next neighbours, since one new node may take the pods of several.
    fn together(&mut self, all: Vec<(Candidate<'a>, Blocker)>) -> Vec<(Candidate<'a>, Blocker)> {
        let could_join = |(_, why): &(Candidate, Blocker)| {
            matches!(why, Blocker::NoCheaperRoom | Blocker::Target(..) | Blocker::FullerZone(_))
        };
        let (mut open, mut left): (Vec<_>, Vec<_>) = all.into_iter().partition(could_join);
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
    fn judge(&self, members: &[&Candidate<'a>]) -> Result<Found, Blocker> {
        let mut bookings = std::borrow::Cow::Borrowed(&self.planner.bookings);
        for Candidate { node, .. } in members {
            let blocker = self.staying.contains(node.name).then_some(Blocker::TakesPods);
            let blocker = blocker
                .or_else(|| self.planner.blocker_in_mid_move(node, &bookings))
                .or_else(|| bookings.unbalances_zones(node));
            blocker.map_or(Ok(()), Err)?;
            if members.len() > 1 {
                bookings.to_mut().book(node, None, 0);
            }
        }
        let found = self.find_rooms(members)?;
        match &found.new_nodes {
            Some(new) if self.planner.do_others_wait_for(std::slice::from_ref(&new.group)) => {
                Err(Blocker::OthersWaiting)
            }
            _ => Ok(found),
        }
    }

    /// Makes the move on the draft.
    pub(super) fn make(&mut self, members: &[&Candidate<'a>], found: &Found) {
        let mut new_nodes = found.new_nodes.as_ref();
        for Candidate { node, .. } in members {
            // A cordoned node counts for a spread until it is gone, so it stays in the draft.
            self.draft.edit_node(&node.name.into(), |node| node.is_cordoned = true);
            let new = new_nodes.take();
            self.planner.bookings.book(node, new.map(|new| &new.group), new.map_or(0, |new| new.count));
        }
        found.rooms.iter().for_each(|(pod, room)| self.draft.move_pod(pod, room.clone()));
    }

    fn add_to_wave(&mut self, members: &[&Candidate<'a>], found: Found) {
        self.make(members, &found);
        let (new, all_cost) =
            (found.new_nodes.as_ref(), members.iter().map(|one| one.hourly_cost).sum::<f64>());
        for (index, one) in members.iter().enumerate() {
            let others = members.iter().filter(|other| other.node.name != one.node.name);
            let relocation = Relocation {
                reason: MoveReason::Consolidation,
                to: new.map(|new| new.group.clone()),
                new_nodes: new.filter(|_| index == 0).map_or(0, |new| new.count),
                hourly_cost: one.hourly_cost,
                hourly_cost_there: found.hourly_cost() * one.hourly_cost / all_cost,
                targets: Vec::from_iter(new.map(|new| new.group.clone())),
                only_on: new.map(|new| new.only_on.clone()).unwrap_or_default(),
                planned_rooms: one.pods.to_move.iter().map(|one| (one.pod.uid.clone(), None)).collect(),
                together_with: others.map(|other| other.node.name.into()).collect(),
                is_next: self.is_first_wave,
            };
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
                *room = self.draft.cluster().pods.get(uid).and_then(|pod: &Arc<Pod>| pod.node.clone());
                self.staying.extend(room.clone());
            }
            self.verdicts.push((node, Ok(relocation)));
        }
        self.planner.bookings.settle();
        (self.slots_left, self.is_first_wave) = (self.most_at_once, false);
    }
}
