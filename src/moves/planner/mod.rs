//! Turns a node into a move: where each of its pods goes, which nodes are bought, and what that saves.
//! Whatever is unknown counts against a move.

mod bookings;
mod candidate;
mod found;
mod new_nodes;
mod pins;
mod planned_nodes;
mod policy;
mod rooms;
mod target;
#[cfg(test)]
pub mod tests;
mod thin_nodes;
mod verdict;
mod waves;
mod zone_balance;

pub use policy::Policy;
pub use thin_nodes::fit_elsewhere;
pub use verdict::{NodeOutlook, Pin};
pub use waves::{Extent, Plan};

use super::{Blocker, EvictionRules, GroupNode, PodToMove, Situation, blocker};
use crate::{
    inputs::{demand::is_stuck, snapshot::Snapshot},
    model::{Group, GroupName, RankedGroup, Resources, State},
    ranking::{decision::Decision, next::with_templates},
    scheduling::{Incoming, node_template::NodeTemplate},
};
use bookings::Bookings;
use foldhash::HashMap;
use jiff::Timestamp;
use std::cmp::Reverse;
use target::{Load, Target};

pub struct Planner<'a> {
    situation: &'a Situation,
    snapshot: &'a Snapshot,
    pub rules: &'a EvictionRules<'a>,
    /// In the ranking's order.
    targets: Vec<Target<'a>>,
    places: HashMap<&'a GroupName, usize>,
    /// The indices of the spot groups that cannot be had for now.
    held_spot: Vec<usize>,
    pub bookings: Bookings<'a>,
}

impl<'a> Planner<'a> {
    /// `nodes` are all those of ranked groups, since each group's running nodes show what its next one will be like.
    pub fn new(situation: &'a Situation, nodes: &[GroupNode<'a>], rules: &'a EvictionRules<'a>) -> Self {
        let Decision { snapshot, ranking, .. } = &*situation.decision;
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
        let numbered = || targets.iter().enumerate();
        let places = numbered().map(|(place, target)| (&target.ranked.name, place)).collect();
        let held_spot =
            numbered().filter(|(_, target)| target.is_held_spot()).map(|(place, _)| place).collect();
        Self {
            situation,
            snapshot,
            rules,
            targets,
            places,
            held_spot,
            bookings: Bookings::new(snapshot, nodes),
        }
    }

    fn target(&self, group: &GroupName) -> Option<&Target<'a>> {
        self.targets.get(*self.places.get(group)?)
    }

    pub fn ranked(&self, group: &GroupName) -> Option<&'a RankedGroup> {
        self.target(group).map(|target| target.ranked)
    }

    /// A move is known before the watch shows its node's annotation.
    pub fn is_moving(&self, one: &GroupNode) -> bool {
        one.node.move_annotation.is_some() || self.situation.moves.contains_key(one.name)
    }

    fn load<'l>(
        &self,
        running: &GroupNode<'l>,
        own: &'l Target,
        daemons: Resources,
        pods: Vec<Incoming<'l>>,
    ) -> Load<'l> {
        let taints = running.node.offer.taints.iter();
        let own_taints = taints.filter(|taint| !self.rules.autoscaler.ignored_taints.contains(&taint.key));
        Load {
            pods,
            daemons,
            instance_type: running.node.instance_type.as_ref(),
            taints: own.template.lasting_taints().chain(own_taints).collect(),
        }
    }

    /// Whether pods of the group `own` may go to running nodes of `target`.
    fn accepts(&self, policy: &Policy, own: &Target, target: &Target, load: &Load) -> bool {
        let is_own = target.ranked.name == own.ranked.name;
        let suits = || target.is_of_kind(own) && target.can_stand_in(load).is_ok();
        policy.may_use(target.ranked) && (is_own || (suits() && !self.stay_on_demand(own, target, load)))
    }

    pub fn accepts_pod(&self, policy: &Policy, from: &GroupNode, to: &Group, one: &PodToMove) -> bool {
        self.target(&from.group.name).zip(self.target(&to.name)).is_some_and(|(own, target)| {
            let load = self.load(from, own, Resources::default(), vec![(&*one.pod, &*one.shape)]);
            self.accepts(policy, own, target, &load)
        })
    }

    /// Pods go from on-demand to spot only where the owner's tiers and the ranking both prefer that.
    fn stay_on_demand(&self, own: &Target, target: &Target, load: &Load) -> bool {
        let (from, to) = (own.ranked, target.ranked);
        if from.on_demand_percent == 0 || to.on_demand_percent == 100 {
            return false;
        }
        let is_in_a_higher_tier = |one: &Target| one.tier() > target.tier();
        if from.state != State::Disabled {
            return is_in_a_higher_tier(own) || !(to.priority > from.priority || to.would_outrank(from));
        }
        // Its own group is out of the ranking, so what counts is where the tiers would put these pods now.
        let could_take_them = |other: &Target| {
            let RankedGroup { on_demand_percent, state, at_maximum, .. } = *other.ranked;
            (on_demand_percent, at_maximum) == (100, false)
                && state != State::Disabled
                && other.is_of_kind(own)
                && other.can_stand_in(load).is_ok()
                && load.pods.iter().all(|(_, shape)| other.template.fit(shape).is_possible())
        };
        self.targets.iter().any(|other| is_in_a_higher_tier(other) && could_take_them(other))
    }

    /// Their scale-up comes first, and they would take the room that is made.
    pub fn do_others_wait_for(&self, group: &GroupName) -> bool {
        self.have_others_waited_for(group, Timestamp::MAX)
    }

    /// Since `time` or longer.
    pub fn have_others_waited_for(&self, group: &GroupName, time: Timestamp) -> bool {
        let waiting = self.snapshot.demand.waiting.iter().filter(|pods| pods.since <= time);
        let mut others =
            waiting.filter(|pods| !is_stuck(pods.since, self.rules.now) && !pods.shape.is_placeholder());
        self.target(group)
            .is_some_and(|target| others.any(|pods| target.template.fit(&pods.shape).is_possible()))
    }

    pub fn is_held(&self, group: &GroupName) -> bool {
        self.ranked(group).is_none_or(|ranked| !ranked.holds.is_empty())
    }
}
