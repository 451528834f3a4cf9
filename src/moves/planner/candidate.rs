//! A node that a policy might empty, and what keeps it whatever room there is.

use super::{
    Blocker, GroupNode, Planner, Policy,
    blocker::Refusal,
    bookings::Bookings,
    target::{Load, Target},
};
use crate::{model::*, moves::NodePods, pricing, scheduling::Incoming};
use foldhash::HashSet;

/// A node's pods must have stayed the same for `--return-after` divided by this. By default that is the autoscaler's own ten minutes.
const QUIET_DIVISOR: i32 = 3;
/// With more groups to go to, finding a pod that suits none of them would take too long for what it tells.
const MOST_GROUPS_CHECKED: usize = 20;

pub struct Candidate<'a> {
    pub node: GroupNode<'a>,
    pub hourly_cost: f64,
    pub class: Option<Class>,
    pub pods: NodePods,
    /// The autoscaler would drain it if its pods fit on free room, and has not yet had the time to.
    pub is_left_to_autoscaler: bool,
    pub blockers: Vec<Blocker>,
}

impl<'a> Planner<'a> {
    fn hourly_cost(&self, running: &GroupNode, own: &Target) -> Option<f64> {
        pricing::hourly(
            self.snapshot,
            running.group,
            running.node.os.unwrap_or(own.template.os),
            &running.pool()?,
        )
    }

    /// Whether a group is cheaper than the node for its size, and ranks above the node's own or would but for a hold.
    pub(super) fn is_better(
        &self,
        policy: &Policy,
        target: &Target,
        running: &GroupNode,
        hourly_cost: f64,
    ) -> bool {
        let spec = running.node.instance_type.as_ref().and_then(|own| self.snapshot.catalog.spec(own));
        let (Some(own), Some(spec), ranked) = (self.target(&running.group.name), spec, target.ranked) else {
            return false;
        };
        target.is_of_kind(own)
            && policy.may_use(ranked)
            && ranked
                .unit_price
                .is_some_and(|price| price * spec.units() <= policy.most_to_pay(hourly_cost, 0))
            && ((ranked.state == State::Healthy && ranked.priority > own.ranked.priority)
                || ranked.would_outrank(own.ranked))
    }

    /// Why no better group could take the pods, whatever room it has. One that is set aside by a taint does not count.
    fn lack_of_a_better_group(
        &self,
        policy: &Policy,
        running: &GroupNode,
        own: &Target,
        pods: &NodePods,
    ) -> Option<Blocker> {
        let incoming = pods.to_move.iter().map(|one| (&*one.pod, &*one.shape)).collect();
        let (load, hourly_cost) =
            (self.load(running, own, pods.daemons, incoming), self.hourly_cost(running, own)?);
        let better = self.targets.iter().filter(|one| {
            self.is_better(policy, one, running, hourly_cost)
                && one.can_stand_in(&load) != Err(Refusal::OtherTaints)
        });
        let better = Vec::from_iter(better.take(MOST_GROUPS_CHECKED + 1));
        let Some(best) = better.first() else { return Some(Blocker::NothingBetter) };
        let suits_none =
            |(_, shape): &&Incoming| better.iter().all(|one| !one.template.fit(shape).is_possible());
        let stuck = *load.pods.iter().find(suits_none).filter(|_| better.len() <= MOST_GROUPS_CHECKED)?;
        let refusal = best.misfit(&Load { pods: vec![stuck], ..load })?;
        Some(Blocker::Target(best.ranked.name.clone().into(), refusal.into()))
    }

    pub(super) fn is_young(&self, node: &Node) -> bool {
        node.created
            .is_none_or(|created| shifted(created, self.situation.settings.least_age) > self.rules.now)
    }

    /// What would stop a move that is under way, leaving aside its pods and its own marks on the node.
    pub fn blockers_in_mid_move(
        &self,
        policy: &Policy,
        node: &GroupNode,
        bookings: &Bookings,
    ) -> Vec<Blocker> {
        let mut blockers = self.node_blockers(policy, node, bookings);
        blockers.retain(|blocker| *blocker != Blocker::Cordoned);
        blockers
    }

    /// All that can be told without reading the node's pods.
    fn node_blockers(&self, policy: &Policy, running: &GroupNode, bookings: &Bookings) -> Vec<Blocker> {
        let (GroupNode { node, group, .. }, is_on_demand) = (running, running.is_on_demand());
        let Some(own) = self.target(&group.name) else { return vec![Blocker::UnknownPrice] };
        let size_after = bookings.size_without(running, own.ranked);
        let mut held = self.held_spot.iter().filter_map(|index| self.targets.get(*index));
        let mut blockers = vec![
            (Blocker::NoScaleDown, !self.rules.autoscaler.removes_nodes),
            (Blocker::ScaleDownDisabled, node.is_scale_down_disabled),
            (Blocker::DoNotDisrupt, node.do_not_disrupt),
            (Blocker::Cordoned, node.is_cordoned),
            (Blocker::AtMinimum, size_after < group.min_size),
            (Blocker::SpotIsHeld, !is_on_demand && held.any(|target| target.is_of_kind(own))),
            (Blocker::TooYoung, self.is_young(node)),
        ];
        if policy.is_for_a_saving {
            let Some(hourly_cost) = self.hourly_cost(running, own) else {
                return vec![Blocker::UnknownPrice];
            };
            let has_a_better_group =
                || self.targets.iter().any(|one| self.is_better(policy, one, running, hourly_cost));
            let would_be_replaced = size_after < group.purchase.on_demand_base || group.purchase.is_blended();
            blockers.splice(
                ..0,
                [
                    (Blocker::NothingBetter, policy.needs_a_better_group && !has_a_better_group()),
                    (Blocker::Committed, bookings.is_committed(running)),
                    (Blocker::Reserved, is_on_demand && self.may_be_reserved(node, own)),
                    (Blocker::OnDemandBase, is_on_demand && would_be_replaced),
                    (Blocker::MayBeCommitted, is_on_demand && bookings.may_be_committed(node)),
                    (Blocker::UnknownMarket, running.is_market_guessed),
                ],
            );
        }
        blockers.into_iter().filter_map(|(blocker, holds)| holds.then_some(blocker)).collect()
    }

    fn may_be_reserved(&self, node: &Node, own: &Target) -> bool {
        let (group, os) = (own.template.group, node.os.unwrap_or(own.template.os));
        own.ranked.uses_reservations
            || group.reservation_targets.is_some()
            || self.snapshot.reservations.iter().any(|one| one.could_hold(node, group, os))
    }

    /// Replicas that are kept for the same reason are named once.
    fn pod_blockers(&self, running: &GroupNode, pods: &NodePods) -> Vec<Blocker> {
        let rules = self.rules;
        let of_pods = pods
            .running()
            .flat_map(|one| one.blockers.iter().map(move |blocker| (&one.pod, blocker.clone())));
        let of_terminating = pods.terminating.iter().filter_map(|pod| Some((pod, rules.long_grace(pod)?)));
        let mut named = HashSet::default();
        let counting = of_pods.chain(of_terminating).filter(|(pod, blocker)| {
            pod.workload().is_none_or(|workload| named.insert((workload, std::mem::discriminant(blocker))))
        });
        let mut blockers = Vec::from_iter(counting.map(|(pod, blocker)| Blocker::Pod(pod.clone(), blocker)));
        let is_never_removed = |room| rules.autoscaler.keeps_for_daemons(running.group, pods.daemons, room);
        if running.node.offer.allocatable.as_ref().is_some_and(|room| is_never_removed(room.resources())) {
            blockers.push(Blocker::HeavyDaemons);
        }
        blockers.extend(pods.holds_room.then_some(Blocker::TakesPods));
        blockers.extend(pods.isolated.first().map(|one| Blocker::LeftIsolated(one.pod.name.clone().into())));
        blockers
    }

    /// What earlier moves forbid, and what is better left to the autoscaler.
    fn reasons_to_wait(&self, policy: &Policy, running: &GroupNode, pods: &NodePods) -> Vec<Blocker> {
        let (backoffs, now, timeout) = (&self.situation.backoffs, self.rules.now, self.rules.timeout);
        let of_apps = || pods.to_move.iter().map(|one| &one.pod).filter(|pod| !pod.spec.is_overprovisioning);
        let failed = of_apps()
            .find_map(|pod| Some((pod.workload()?, backoffs.workload_paused_until(pod, timeout, now)?)));
        let mut blockers = vec![
            pods.to_move.is_empty().then_some(Blocker::Empty),
            of_apps()
                .find(|pod| backoffs.was_moved_twice(pod))
                .map(|pod| Blocker::MovedTwice(pod.name.clone().into())),
            failed.map(|(workload, until)| Blocker::ReplacementFailed(workload.clone(), until)),
            backoffs.node_paused_until(running.name, now).map(Blocker::BackingOff),
        ];
        if policy.waits_until_quiet {
            let quiet_for = self.situation.settings.least_age / QUIET_DIVISOR;
            blockers.extend([
                of_apps()
                    .find(|pod| backoffs.hops(pod) > 0)
                    .map(|pod| Blocker::MovedLately(pod.name.clone().into())),
                self.has_changed_within(running, quiet_for).then_some(Blocker::ChangedLately),
                (running.node.is_deletion_candidate && self.would_be_drained(running))
                    .then_some(Blocker::LeftToAutoscaler),
                self.do_others_wait_for(&running.group.name).then_some(Blocker::OthersWaiting),
            ]);
        }
        blockers.into_iter().flatten().collect()
    }

    fn has_changed_within(&self, running: &GroupNode, length: jiff::SignedDuration) -> bool {
        self.rules
            .cluster
            .pods
            .changed_at(running.name)
            .is_some_and(|at| shifted(at, length) > self.rules.now)
    }

    /// Whether the autoscaler may yet remove it. One that has been thin for longer has pods that fit nowhere else.
    pub(super) fn has_just_become_thin(&self, running: &GroupNode) -> bool {
        self.has_changed_within(running, self.rules.autoscaler.time_to_remove(running.group))
            && self.would_be_drained(running)
    }

    /// If its pods fit elsewhere.
    fn would_be_drained(&self, running: &GroupNode) -> bool {
        let (cluster, room) = (self.rules.cluster, running.node.offer.allocatable.as_ref());
        room.is_some_and(|room| {
            self.rules.autoscaler.would_drain(
                running.group,
                cluster.pods.on(running.name),
                room.resources(),
                cluster,
            )
        })
    }

    pub(super) fn candidate(
        &self,
        policy: &Policy,
        running: &GroupNode<'a>,
    ) -> Result<Candidate<'a>, Vec<Blocker>> {
        let mut blockers = self.node_blockers(policy, running, &self.bookings);
        let own = self.target(&running.group.name).filter(|_| blockers != [Blocker::UnknownPrice]);
        let Some(own) = own else { return Err(blockers) };
        if !self.rules.are_pods_known {
            blockers.push(Blocker::UnknownPods);
            return Err(blockers);
        }
        let pods = self.rules.pods_on(running.name);
        let lack = policy
            .needs_a_better_group
            .then(|| self.lack_of_a_better_group(policy, running, own, &pods))
            .flatten();
        // Where the pods have nowhere to go, mending any other blocker would change nothing.
        if lack == Some(Blocker::NothingBetter) {
            // A node that is paid for makes its own group rank high, which is the better explanation.
            blockers.retain(|blocker| matches!(blocker, Blocker::Committed | Blocker::Reserved));
            blockers.push(Blocker::NothingBetter);
            return Err(blockers);
        }
        blockers.extend(self.pod_blockers(running, &pods));
        blockers.extend(self.reasons_to_wait(policy, running, &pods));
        // A node with no other blocker is searched for room, which tells the same more exactly.
        if !blockers.is_empty() {
            blockers.extend(lack);
        }
        // A remedy is of no use while another blocker has none, so those come first.
        blockers.sort_by_cached_key(|blocker| (blocker.order(), blocker.remedy().is_some()));
        // It has room for every kind of blocker, and a plan holds one for each node.
        blockers.shrink_to_fit();
        Ok(Candidate {
            node: running.clone(),
            hourly_cost: self.hourly_cost(running, own).unwrap_or(0.0),
            class: own.ranked.class,
            is_left_to_autoscaler: policy.waits_until_quiet && self.has_just_become_thin(running),
            pods,
            blockers,
        })
    }
}

impl Candidate<'_> {
    /// Only nodes of one kind can share a new node.
    pub fn kind(&self) -> (Option<Class>, Option<Os>, &[Taint]) {
        (self.class, self.node.node.os, &self.node.node.offer.taints)
    }

    pub fn load_for_a_dollar(&self) -> f64 {
        self.pods.to_move.iter().map(|one| one.shape.requests.resources().units()).sum::<f64>()
            / self.hourly_cost
    }

    /// Whether pods keep it, and nothing else that lasts.
    pub fn is_pinned(&self) -> bool {
        let lasting = || self.blockers.iter().filter(|blocker| blocker.order() <= 1);
        lasting().next().is_some() && lasting().all(|blocker| matches!(blocker, Blocker::Pod(..)))
    }
}
