//! Which running nodes could be replaced by cheaper ones. Whatever is unknown counts against a move.

mod blocker;
mod group_node;
mod target;
#[cfg(test)]
pub mod tests;

pub use blocker::Blocker;
pub use group_node::GroupNode;

use super::{Backoffs, EvictionPolicy, Move, NodeOutlook, NodePods, Step};
use crate::{
    inputs::{demand::is_stuck, snapshot::Snapshot},
    model::{AutoscalerSettings, Group, GroupName, Market, Os, Pool, Requirement, State, Zone, shifted},
    pricing,
    ranking::{decision::Decision, next::with_templates},
};
use blocker::Refusal;
use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use target::{Load, Site};

/// A move disturbs pods, so it must save at least this share of the node's cost.
const LEAST_SAVING: f64 = 0.2;
const TARGETS_KEPT: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Advice for a person, to any cheaper group.
    DrainByHand,
    /// From on-demand to spot, with nobody watching.
    Return { least_age: SignedDuration },
}

/// Costs are after discounts.
#[derive(Clone, Debug, PartialEq)]
pub struct Relocation {
    pub to: GroupName,
    pub new_nodes: u32,
    pub hourly_cost: f64,
    pub hourly_cost_there: f64,
    /// For a return: every group that would do, and what keeps a placeholder on those.
    pub targets: Vec<GroupName>,
    pub only_on: Vec<Requirement>,
}

impl Relocation {
    pub fn hourly_saving(&self) -> f64 {
        self.hourly_cost - self.hourly_cost_there
    }
}

pub type Verdict = Result<Relocation, Blocker>;

/// Judges nodes one after another, so that no two count on the same room.
pub struct Planner<'a> {
    snapshot: &'a Snapshot,
    purpose: Purpose,
    /// In the ranking's order.
    sites: Vec<Site<'a>>,
    places: HashMap<&'a GroupName, usize>,
    added: HashMap<GroupName, u32>,
    /// In each group's own units of size.
    removed: HashMap<GroupName, u32>,
    /// How many nodes each group will have in each zone, once the booked moves are made.
    nodes_by_zone: HashMap<&'a GroupName, HashMap<&'a Zone, u32>>,
    autoscaler: AutoscalerSettings,
}

/// A node that nothing but its pods could still hold back.
pub struct Screened<'s, 'a> {
    pool: Pool,
    hourly_cost: f64,
    better: Vec<&'s Site<'a>>,
}

impl<'a> Planner<'a> {
    pub fn new(Decision { snapshot, ranking, .. }: &'a Decision, purpose: Purpose) -> Self {
        let mut sites = Vec::from_iter(
            with_templates(snapshot, ranking)
                .into_iter()
                .map(|(template, ranked)| Site::new(ranked, template)),
        );
        sites.sort_by_key(|site| {
            std::cmp::Reverse((site.ranked.priority, site.ranked.state, site.ranked.score))
        });
        let places = sites.iter().enumerate().map(|(place, site)| (&site.ranked.name, place)).collect();
        let mut nodes_by_zone = HashMap::<_, HashMap<_, u32>>::default();
        for alike in snapshot.nodes.iter() {
            if let Some((group, zone)) = alike.group.as_ref().zip(alike.zone.as_ref()) {
                *nodes_by_zone.entry(group).or_default().entry(zone).or_default() += alike.count;
            }
        }
        let (added, removed) = Default::default();
        Self {
            snapshot,
            purpose,
            sites,
            places,
            added,
            removed,
            nodes_by_zone,
            autoscaler: AutoscalerSettings::default(),
        }
    }

    fn site(&self, group: &GroupName) -> Option<&Site<'a>> {
        self.sites.get(*self.places.get(group)?)
    }

    /// All that can be told without reading the node's pods.
    pub fn screen(&self, running: &GroupNode, now: Timestamp) -> Result<Screened<'_, 'a>, Blocker> {
        let GroupNode { node, group, .. } = running;
        let (own, pool) = self.site(&group.name).zip(running.pool()).ok_or(Blocker::UnknownPrice)?;
        let os = node.os.unwrap_or(own.template.os);
        let hourly_cost = pricing::hourly(self.snapshot, group, os, &pool).ok_or(Blocker::UnknownPrice)?;
        let units = self.snapshot.catalog.spec(&pool.instance_type).ok_or(Blocker::UnknownPrice)?.units();
        let class = self.snapshot.catalog.class(&pool.instance_type);
        let is_better = |site: &&Site| {
            let ranked = site.ranked;
            let ranks_above = (ranked.state == State::Healthy && ranked.priority > own.ranked.priority)
                || ranked.would_outrank(own.ranked);
            (ranked.class, site.template.os) == (Some(class), os)
                && ranks_above
                && (self.purpose == Purpose::DrainByHand || ranked.on_demand_percent == 0)
                && ranked.unit_price.is_some_and(|price| price * units <= hourly_cost * (1.0 - LEAST_SAVING))
        };
        let better: Vec<_> = self.sites.iter().filter(is_better).collect();
        let size_after =
            self.size(group).saturating_sub(group.weight(&pool.instance_type, &self.snapshot.catalog));
        let is_on_demand = pool.market == Market::OnDemand;
        let blockers = [
            (Blocker::Moving, node.move_annotation.is_some()),
            (
                Blocker::NothingBetter,
                better.is_empty() || (self.purpose != Purpose::DrainByHand && !is_on_demand),
            ),
            (Blocker::UnknownMarket, running.is_market_guessed),
            (Blocker::ScaleDownDisabled, node.is_scale_down_disabled),
            (Blocker::DoNotDisrupt, node.do_not_disrupt),
            (Blocker::Cordoned, node.is_cordoned),
            (Blocker::AtMinimum, size_after < group.min_size),
            (
                Blocker::OnDemandBase,
                is_on_demand && (size_after < group.purchase.on_demand_base || group.purchase.is_blended()),
            ),
            (Blocker::Reserved, is_on_demand && self.may_be_reserved(own, os, &pool)),
            (
                Blocker::TooYoung,
                matches!(self.purpose, Purpose::Return { least_age } if node.created.is_none_or(|created| shifted(created, least_age) > now)),
            ),
        ];
        blockers
            .into_iter()
            .find(|(_, holds)| *holds)
            .map_or(Ok(Screened { pool, hourly_cost, better }), |(blocker, _)| Err(blocker))
    }

    /// The listing can be ten minutes old, so where the watched nodes are fewer, those count.
    fn size(&self, group: &Group) -> u32 {
        let counts_instances = group.weights.is_empty() && group.capacity_unit.is_none();
        let nodes = self
            .site(&group.name)
            .filter(|_| counts_instances)
            .map_or(u32::MAX, |site| site.ranked.nodes as u32);
        group.desired.min(nodes).saturating_sub(self.removed.get(&group.name).copied().unwrap_or(0))
    }

    /// AWS does not say which instances fill an open reservation, so any that could is taken to.
    fn may_be_reserved(&self, own: &Site, os: Os, pool: &Pool) -> bool {
        let group = own.template.group;
        let mut reservations = self.snapshot.reservations.iter();
        own.ranked.uses_reservations
            || group.reservation_targets.is_some()
            || reservations.any(|one| {
                one.admits(group)
                    && (one.os, &one.instance_type, &one.zone) == (os, &pool.instance_type, &pool.zone)
            })
    }

    fn room(&self, site: &Site) -> u32 {
        let group = site.template.group;
        let by_nodes = group.max_size.saturating_sub(site.ranked.nodes as u32);
        group
            .room(&self.snapshot.catalog)
            .min(by_nodes)
            .saturating_sub(self.added.get(&group.name).copied().unwrap_or(0))
    }

    /// AWS keeps a group's zones within one node of each other. Taking a node from any but the fullest
    /// would make it terminate one there, with no regard for that node's pods.
    pub fn unbalances_zones(&self, running: &GroupNode) -> Option<Blocker> {
        let zones = self
            .nodes_by_zone
            .get(&running.group.name)
            .filter(|_| !running.group.is_zone_balancing_suspended)?;
        let own = zones.get(running.node.zone.as_ref()?)?;
        let (fullest, most) =
            zones.iter().max_by_key(|(zone, nodes)| (**nodes, std::cmp::Reverse(**zone)))?;
        (most > own).then(|| Blocker::FullerZone((*fullest).clone()))
    }

    /// What in its pods keeps the node where it is.
    fn held_by_pods(
        &self,
        running: &GroupNode,
        pods: &NodePods,
        policy: &EvictionPolicy,
        backoffs: &Backoffs,
    ) -> Option<Blocker> {
        let is_return = self.purpose != Purpose::DrainByHand;
        let of_pods = pods
            .to_move
            .iter()
            .flat_map(|one| one.blockers.iter().map(move |blocker| (&one.pod, blocker.clone())));
        let of_terminating = pods.terminating.iter().filter_map(|pod| Some((pod, policy.long_grace(pod)?)));
        let blockers =
            of_pods.chain(of_terminating).filter(|(_, blocker)| is_return || blocker.stops_a_drain_by_hand());
        let first = blockers.min_by_key(|(_, blocker)| blocker.is_passing());
        let allocatable = running.node.offer.allocatable.as_ref().map(|room| room.resources());
        let is_never_removed = allocatable
            .is_some_and(|room| self.autoscaler.keeps_for_daemons(running.group, pods.daemons, room));
        let moved_twice = || pods.to_move.iter().find(|one| backoffs.was_moved_twice(&one.pod));
        match first {
            _ if is_never_removed => Some(Blocker::HeavyDaemons),
            Some((pod, blocker)) => Some(Blocker::Pod(pod.name.clone(), blocker)),
            None if !is_return => policy.whole_workload_among(pods).map(Blocker::HoldsEveryReplica),
            None if pods.to_move.is_empty() => Some(Blocker::Empty),
            None => moved_twice().map(|one| Blocker::MovedTwice(one.pod.name.clone())),
        }
    }

    fn judge(&self, running: &GroupNode, policy: Option<&EvictionPolicy>, backoffs: &Backoffs) -> Verdict {
        let now = policy.map_or(self.snapshot.now, |policy| policy.now);
        backoffs
            .node_paused_until(running.name, now)
            .map_or(Ok(()), |until| Err(Blocker::BackingOff(until)))?;
        let Screened { pool, hourly_cost, better } = self.screen(running, now)?;
        let policy = policy.ok_or(Blocker::UnknownPods)?;
        let pods = policy.pods_on(running.name);
        self.held_by_pods(running, &pods, policy, backoffs).map_or(Ok(()), Err)?;
        let is_return = self.purpose != Purpose::DrainByHand;
        let of_group = self.site(&running.group.name).map(|own| own.template.taints()).unwrap_or_default();
        let taints = [of_group, &running.node.offer.taints].concat();
        let load = Load::new(&pods, &pool.instance_type, &taints);
        let relocation = |site: &Site| {
            let new_nodes = site.nodes_for(&load)?;
            let hourly_cost_there = site.ranked.hourly_price.ok_or(Refusal::Unsure)? * f64::from(new_nodes);
            // A return waits until nothing at all is wrong with the group.
            match site.ranked.demoted_by().or(site
                .ranked
                .holds
                .first()
                .filter(|_| is_return)
                .map(|hold| &**hold))
            {
                _ if is_return && site.spot_label().is_none() => Err(Refusal::NoSpotLabel),
                _ if hourly_cost_there > hourly_cost * (1.0 - LEAST_SAVING) => Err(Refusal::SavesTooLittle),
                _ if self.room(site) < new_nodes => Err(Refusal::Full),
                Some(hold) => Err(Refusal::Held(hold.cause)),
                None => Ok(Relocation {
                    to: site.ranked.name.clone(),
                    new_nodes,
                    hourly_cost,
                    hourly_cost_there,
                    targets: Vec::new(),
                    only_on: Vec::new(),
                }),
            }
        };
        let mut closest: Option<(&Site, Refusal)> = None;
        let mut usable = better.iter().filter_map(|site| match relocation(site) {
            Ok(relocation) => Some((*site, relocation)),
            Err(refusal) => {
                if closest.as_ref().is_none_or(|(_, closest)| refusal > *closest) {
                    closest = Some((site, refusal));
                }
                None
            }
        });
        let Some((first, at_first)) = usable.next() else {
            return Err(closest.map_or(Blocker::NothingBetter, |(site, refusal)| {
                Blocker::Target(site.ranked.name.clone(), refusal)
            }));
        };
        let others = usable.filter(|(other, _)| !is_return || other.spot_label() == first.spot_label());
        let (mut sites, mut cheapest) = (vec![first], at_first);
        // The ranking is not yet for these pods. Once they wait, it turns to a size that suits them, within the user's tier.
        let tier = |site: &Site| site.ranked.tier.as_ref().map(|tier| tier.priority);
        for (other, there) in others.take(TARGETS_KEPT - 1) {
            sites.push(other);
            if tier(other) == tier(first) && there.hourly_cost_there < cheapest.hourly_cost_there {
                cheapest = there;
            }
        }
        if is_return { self.as_return(running, cheapest, &sites, now) } else { Ok(cheapest) }
    }

    pub fn is_opted_in(&self, group: &GroupName) -> bool {
        self.site(group).is_some_and(|own| own.ranked.returns_to_spot)
    }

    fn as_return(&self, running: &GroupNode, best: Relocation, sites: &[&Site], now: Timestamp) -> Verdict {
        let targets: Vec<_> = sites.iter().map(|site| site.ranked.name.clone()).collect();
        if !self.is_opted_in(&running.group.name) {
            Err(Blocker::NotOptedIn(best.hourly_saving()))
        } else if self.do_others_wait_for(&targets, now) {
            Err(Blocker::OthersWaiting)
        } else {
            Ok(Relocation { targets, only_on: target::only_on(sites), ..best })
        }
    }

    /// Their scale-up comes first, and they would take the room that is made.
    pub fn do_others_wait_for(&self, targets: &[GroupName], now: Timestamp) -> bool {
        let mut others = self
            .snapshot
            .demand
            .waiting
            .iter()
            .filter(|pods| !is_stuck(pods.since, now) && !pods.shape.is_placeholder());
        others.any(|pods| {
            targets
                .iter()
                .filter_map(|group| self.site(group))
                .any(|site| site.template.fit(&pods.shape).is_possible())
        })
    }

    pub fn is_any_held(&self, targets: &[GroupName]) -> bool {
        targets.iter().any(|group| self.site(group).is_none_or(|site| !site.ranked.holds.is_empty()))
    }

    /// Counts a move as made.
    fn book(&mut self, running: &GroupNode, to: &GroupName, new_nodes: u32) {
        let zones = self.nodes_by_zone.get_mut(&running.group.name);
        if let Some(nodes) =
            zones.zip(running.node.zone.as_ref()).and_then(|(zones, zone)| zones.get_mut(zone))
        {
            *nodes = nodes.saturating_sub(1);
        }
        *self.added.entry(to.clone()).or_default() += new_nodes;
        let weight = running
            .node
            .instance_type
            .as_ref()
            .map_or(1, |t| running.group.weight(t, &self.snapshot.catalog));
        *self.removed.entry(running.group.name.clone()).or_default() += weight;
    }

    /// Counts a move under way. Once its room is made, the new nodes are in their group's size already.
    pub fn book_move(&mut self, running: &GroupNode, state: &Move) {
        self.book(running, &state.to, if state.step == Step::MakingRoom { state.new_nodes } else { 0 });
    }

    /// The dearest nodes first, since room is limited.
    fn in_order<'r>(&self, mut nodes: Vec<GroupNode<'r>>) -> Vec<GroupNode<'r>> {
        let cost = |running: &GroupNode| {
            pricing::hourly(
                self.snapshot,
                running.group,
                running.node.os.unwrap_or_default(),
                &running.pool()?,
            )
        };
        nodes.sort_by_cached_key(|running| std::cmp::Reverse(cost(running).unwrap_or(0.0).to_bits()));
        nodes
    }

    /// Whether any node's verdict depends on its pods.
    pub fn needs_pods(&self, nodes: &[GroupNode]) -> bool {
        nodes.iter().any(|running| self.screen(running, self.snapshot.now).is_ok())
    }

    /// The nodes that can move come in the order in which they should. `policy` is `None` if the pods cannot be read.
    pub fn judge_all<'r>(
        mut self,
        nodes: Vec<GroupNode<'r>>,
        policy: Option<&EvictionPolicy>,
        backoffs: &Backoffs,
    ) -> Vec<(GroupNode<'r>, Verdict)> {
        let (mut verdicts, mut left) = (Vec::new(), self.in_order(nodes));
        // Each move can make another zone the fullest, so the nodes of the other zones get further turns.
        loop {
            let judged = verdicts.len();
            for running in std::mem::take(&mut left) {
                if self.unbalances_zones(&running).is_some() {
                    left.push(running);
                    continue;
                }
                let verdict = self.judge(&running, policy, backoffs);
                verdict
                    .iter()
                    .for_each(|relocation| self.book(&running, &relocation.to, relocation.new_nodes));
                verdicts.push((running, verdict));
            }
            if verdicts.len() == judged {
                break;
            }
        }
        for running in left {
            let verdict = self.judge(&running, policy, backoffs);
            let verdict =
                verdict.and_then(|relocation| self.unbalances_zones(&running).map_or(Ok(relocation), Err));
            verdicts.push((running, verdict));
        }
        verdicts
    }

    /// The same for the on-demand ones among `nodes`, as `plan` and the status page show it.
    pub fn outlooks(
        self,
        mut nodes: Vec<GroupNode>,
        policy: Option<&EvictionPolicy>,
        backoffs: &Backoffs,
    ) -> Vec<NodeOutlook> {
        nodes.retain(|running| running.market == Some(Market::OnDemand));
        let verdicts = self.judge_all(nodes, policy, backoffs).into_iter();
        verdicts.map(|(running, verdict)| NodeOutlook::new(&running, verdict)).collect()
    }
}
