//! Which running nodes could be replaced by cheaper ones. Whatever is unknown counts against a move.

mod blocker;
mod bookings;
mod candidate;
mod group_node;
mod new_nodes;
mod pins;
mod replacement;
mod rooms;
mod target;
#[cfg(test)]
pub mod tests;
mod waves;

pub use blocker::Blocker;
pub use group_node::GroupNode;

use super::{Backoffs, EvictionRules, Move, NodePods, Relocation, Step};
use crate::{
    inputs::{demand::is_stuck, snapshot::Snapshot},
    model::{GroupName, Market, MoveReason, Node, NodeName, Os, Pool, Resources, Settings, State, shifted},
    pricing,
    ranking::{decision::Decision, next::with_templates},
    scheduling::{Incoming, node_template::NodeTemplate},
};

use bookings::Bookings;
use foldhash::{HashMap, HashSet};
use jiff::SignedDuration;
use std::cmp::Reverse;
use target::{Load, Target};

/// A move disturbs pods, so it must save at least this share of the node's cost.
const LEAST_SAVING: f64 = 0.2;
const TARGETS_KEPT: usize = 6;
/// Packing a node's pods onto a group is the costly step, so this many failed tries are shared among all nodes.
/// A node of a small cluster tries every group, and one of a huge cluster those that rank highest.
const FAILED_TRIES_IN_ALL: usize = 20_000;
const LEAST_FAILED_TRIES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Advice for a person, to any cheaper group.
    DrainByHand,
    /// From on-demand to spot, with nobody watching.
    Return { least_age: SignedDuration },
    /// To free room or to cheaper nodes of any market, with nobody watching.
    Consolidate { least_age: SignedDuration },
}

impl Purpose {
    pub fn of(reason: MoveReason, least_age: SignedDuration) -> Self {
        if reason == MoveReason::Consolidation {
            Self::Consolidate { least_age }
        } else {
            Self::Return { least_age }
        }
    }

    /// `None` for advice to a person.
    fn least_age(self) -> Option<SignedDuration> {
        match self {
            Self::DrainByHand => None,
            Self::Return { least_age } | Self::Consolidate { least_age } => Some(least_age),
        }
    }
}

/// Where a node's pods can go, or everything that keeps it, with the lasting blockers first.
pub type Verdict = Result<Relocation, Vec<Blocker>>;

/// Judges nodes one after another.
pub struct Planner<'a> {
    snapshot: &'a Snapshot,
    settings: &'a Settings,
    rules: &'a EvictionRules<'a>,
    purpose: Purpose,
    /// In the ranking's order.
    targets: Vec<Target<'a>>,
    places: HashMap<&'a GroupName, usize>,
    failed_tries_for_a_node: usize,
    /// The nodes on which moves under way have planned room.
    awaiting_pods: HashSet<NodeName>,
    pub bookings: Bookings<'a>,
}

/// A node whose price is known.
struct Source<'s, 'a> {
    own: &'s Target<'a>,
    pool: Pool,
    os: Os,
    hourly_cost: f64,
    /// The cheaper groups of its kind that rank above its own. Consolidation has no use for them.
    better: Vec<&'s Target<'a>>,
}

impl<'a> Planner<'a> {
    /// `nodes` are all those of ranked groups, since each group's running nodes show what its next one will be like.
    pub fn new(
        decision: &'a Decision,
        nodes: &[GroupNode<'a>],
        rules: &'a EvictionRules<'a>,
        purpose: Purpose,
    ) -> Self {
        let Decision { snapshot, ranking, settings, .. } = decision;
        // The oldest comes last and wins, since a new node may not have its DaemonSets' pods yet.
        let examples: HashMap<_, _> = nodes.iter().rev().map(|one| (&one.group.name, one.name)).collect();
        let target = |(mut template, ranked): (NodeTemplate<'a>, _)| {
            template.example_node = examples.get(&template.group.name).copied();
            template.ignored_taints = &rules.autoscaler.ignored_taints;
            Target::new(ranked, template)
        };
        let mut targets = Vec::from_iter(with_templates(snapshot, ranking).into_iter().map(target));
        targets.sort_by_key(|Target { ranked, .. }| {
            (Reverse((ranked.priority, ranked.state, ranked.score)), &ranked.name)
        });
        let places = targets.iter().enumerate().map(|(place, target)| (&target.ranked.name, place)).collect();
        let failed_tries_for_a_node = (FAILED_TRIES_IN_ALL / nodes.len().max(1)).max(LEAST_FAILED_TRIES);
        Self {
            snapshot,
            settings,
            awaiting_pods: HashSet::default(),
            rules,
            purpose,
            targets,
            places,
            failed_tries_for_a_node,
            bookings: Bookings::new(snapshot, nodes),
        }
    }

    fn target(&self, group: &GroupName) -> Option<&Target<'a>> {
        self.targets.get(*self.places.get(group)?)
    }

    pub fn template(&self, group: &GroupName) -> Option<&NodeTemplate<'a>> {
        self.target(group).map(|target| &target.template)
    }

    fn is_return(&self) -> bool {
        matches!(self.purpose, Purpose::Return { .. })
    }

    fn consolidates(&self) -> bool {
        matches!(self.purpose, Purpose::Consolidate { .. })
    }

    fn is_unattended(&self) -> bool {
        self.purpose != Purpose::DrainByHand
    }

    fn source(&self, node: &GroupNode) -> Option<Source<'_, 'a>> {
        let (own, pool, catalog) = (self.target(&node.group.name)?, node.pool()?, &self.snapshot.catalog);
        let os = node.node.os.unwrap_or(own.template.os);
        let hourly_cost = pricing::hourly(self.snapshot, node.group, os, &pool)?;
        let (units, class) = (catalog.spec(&pool.instance_type)?.units(), catalog.class(&pool.instance_type));
        let is_better = |Target { ranked, template, .. }: &&Target| {
            (ranked.class, template.os) == (Some(class), os)
                && (!self.is_return() || (ranked.on_demand_percent == 0 && pool.market == Market::OnDemand))
                && ranked.unit_price.is_some_and(|price| price * units <= hourly_cost * (1.0 - LEAST_SAVING))
                && ((ranked.state == State::Healthy && ranked.priority > own.ranked.priority)
                    || ranked.would_outrank(own.ranked))
        };
        let better = self.targets.iter().take_while(|_| !self.consolidates()).filter(is_better).collect();
        Some(Source { own, pool, os, hourly_cost, better })
    }

    /// What would stop a move that is under way, leaving aside its pods and its own marks on the node.
    pub fn blocker_in_mid_move(&self, node: &GroupNode, bookings: &Bookings) -> Option<Blocker> {
        let Some(source) = self.source(node) else { return Some(Blocker::UnknownPrice) };
        self.node_blockers(node, &source, bookings).into_iter().find(|blocker| *blocker != Blocker::Cordoned)
    }

    fn is_young(&self, node: &Node) -> bool {
        self.purpose
            .least_age()
            .is_some_and(|age| node.created.is_none_or(|created| shifted(created, age) > self.rules.now))
    }

    /// All that can be told without reading the node's pods.
    fn node_blockers(&self, running: &GroupNode, source: &Source, bookings: &Bookings) -> Vec<Blocker> {
        let GroupNode { node, group, .. } = running;
        let size_after = bookings.size_without(running, source.own.ranked);
        let is_on_demand = source.pool.market == Market::OnDemand;
        let blockers = [
            (Blocker::NothingBetter, source.better.is_empty() && !self.consolidates()),
            (Blocker::NoScaleDown, !self.rules.autoscaler.removes_nodes),
            (Blocker::UnknownMarket, running.is_market_guessed),
            (Blocker::ScaleDownDisabled, node.is_scale_down_disabled),
            (Blocker::DoNotDisrupt, node.do_not_disrupt),
            (Blocker::Cordoned, node.is_cordoned),
            (Blocker::AtMinimum, size_after < group.min_size),
            (
                Blocker::OnDemandBase,
                is_on_demand && (size_after < group.purchase.on_demand_base || group.purchase.is_blended()),
            ),
            (Blocker::Reserved, is_on_demand && self.may_be_reserved(source)),
            (Blocker::Committed, bookings.is_committed(running)),
            (Blocker::TooYoung, self.is_young(node)),
        ];
        blockers.into_iter().filter_map(|(blocker, holds)| holds.then_some(blocker)).collect()
    }

    /// AWS does not say which instances fill an open reservation, so any that could is taken to.
    fn may_be_reserved(&self, Source { own, pool, os, .. }: &Source) -> bool {
        let group = own.template.group;
        own.ranked.uses_reservations
            || group.reservation_targets.is_some()
            || self.snapshot.reservations.iter().any(|one| {
                one.admits(group)
                    && (one.os, &one.instance_type, &one.zone) == (*os, &pool.instance_type, &pool.zone)
            })
    }

    /// Replicas that are kept for the same reason are named once.
    fn pod_blockers(&self, running: &GroupNode, pods: &NodePods, backoffs: &Backoffs) -> Vec<Blocker> {
        let rules = self.rules;
        let of_pods = pods
            .to_move
            .iter()
            .flat_map(|one| one.blockers.iter().map(move |blocker| (&one.pod, blocker.clone())));
        let of_terminating = pods.terminating.iter().filter_map(|pod| Some((pod, rules.long_grace(pod)?)));
        let mut named = HashSet::default();
        let counting = of_pods.chain(of_terminating).filter(|(pod, blocker)| {
            (self.is_unattended() || blocker.stops_a_drain_by_hand())
                && pod
                    .workload()
                    .is_none_or(|workload| named.insert((workload, std::mem::discriminant(blocker))))
        });
        let mut blockers =
            Vec::from_iter(counting.map(|(pod, blocker)| Blocker::Pod(pod.name.clone(), blocker)));
        let is_never_removed = |room| rules.autoscaler.keeps_for_daemons(running.group, pods.daemons, room);
        if running.node.offer.allocatable.as_ref().is_some_and(|room| is_never_removed(room.resources())) {
            blockers.push(Blocker::HeavyDaemons);
        }
        blockers.extend(
            (pods.holds_room || self.awaiting_pods.contains(running.name)).then_some(Blocker::TakesPods),
        );
        if self.is_unattended() {
            let moved_twice = pods
                .to_move
                .iter()
                .find(|one| !one.pod.spec.is_overprovisioning && backoffs.was_moved_twice(&one.pod));
            blockers.extend(moved_twice.map(|one| Blocker::MovedTwice(one.pod.name.clone())));
            let stalled =
                pods.to_move.iter().find(|one| one.is_restarted && backoffs.has_a_restart_stalled(&one.pod));
            blockers.extend(stalled.map(|one| Blocker::RestartStalled(one.pod.name.clone())));
            blockers.extend(pods.to_move.is_empty().then_some(Blocker::Empty));
        } else {
            // One that is short of pods is named for that already.
            blockers.extend(
                rules
                    .whole_workload_among(pods)
                    .filter(|workload| rules.readiness(workload).is_whole())
                    .map(Blocker::HoldsEveryReplica),
            );
        }
        blockers
    }

    fn load<'l>(
        &self,
        running: &GroupNode<'l>,
        source: &'l Source,
        daemons: Resources,
        pods: Vec<Incoming<'l>>,
    ) -> Load<'l> {
        let own_taints = running
            .node
            .offer
            .taints
            .iter()
            .filter(|taint| !self.rules.autoscaler.ignored_taints.contains(&taint.key));
        Load {
            pods,
            daemons,
            instance_type: &source.pool.instance_type,
            taints: source.own.template.lasting_taints().chain(own_taints).collect(),
        }
    }

    pub fn is_opted_in(&self, group: &GroupName) -> bool {
        let reason = if self.consolidates() { MoveReason::Consolidation } else { MoveReason::ReturnToSpot };
        self.target(group).is_some_and(|own| own.ranked.is_selected_for(reason))
    }

    /// Their scale-up comes first, and they would take the room that is made.
    pub fn do_others_wait_for(&self, groups: &[GroupName]) -> bool {
        let waiting = self.snapshot.demand.waiting.iter();
        let mut others =
            waiting.filter(|pods| !is_stuck(pods.since, self.rules.now) && !pods.shape.is_placeholder());
        others.any(|pods| {
            groups
                .iter()
                .filter_map(|group| self.template(group))
                .any(|one| one.fit(&pods.shape).is_possible())
        })
    }

    pub fn is_any_held(&self, groups: &[GroupName]) -> bool {
        groups.iter().any(|group| self.target(group).is_none_or(|target| !target.ranked.holds.is_empty()))
    }

    /// Counts a move under way.
    pub fn book_move(&mut self, node: &GroupNode, state: &Move) {
        self.awaiting_pods
            .extend(state.planned_rooms.values().flatten().filter(|_| state.step < Step::Emptied).cloned());
        self.bookings.book_move(node, state);
    }
}
