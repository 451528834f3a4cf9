//! A node that consolidation might empty, and what keeps it whatever room there is.

use crate::{
    model::*,
    moves::{
        Backoffs, NodePods,
        planner::{Blocker, GroupNode, Planner},
    },
};

/// A node's pods must have stayed the same for `--return-after` divided by this. By default that is the autoscaler's own ten minutes.
const QUIET_DIVISOR: i32 = 3;

pub struct Candidate<'a> {
    pub node: GroupNode<'a>,
    pub hourly_cost: f64,
    pub class: Option<Class>,
    pub pods: NodePods,
    /// The autoscaler would drain it if its pods fit on free room, and has not yet had the time to.
    pub is_underutilized: bool,
    pub blockers: Vec<Blocker>,
}

impl<'a> Planner<'a> {
    pub(super) fn candidate(
        &self,
        running: &GroupNode<'a>,
        backoffs: &Backoffs,
    ) -> Result<Candidate<'a>, Vec<Blocker>> {
        let (rules, source) = (self.rules, self.source(running).ok_or_else(|| vec![Blocker::UnknownPrice])?);
        if !rules.are_pods_known {
            return Err(vec![Blocker::UnknownPods]);
        }
        let (pods, autoscaler) = (rules.pods_on(running.name), rules.autoscaler);
        let changed_at = rules.cluster.pods.changed_at(running.name);
        let has_changed_within = |length| changed_at.is_some_and(|at| shifted(at, length) > rules.now);
        let would_be_drained = running.node.offer.allocatable.as_ref().is_some_and(|room| {
            autoscaler.would_drain(
                running.group,
                rules.cluster.pods.on(running.name),
                room.resources(),
                rules.cluster,
            )
        });
        let mut blockers = self.node_blockers(running, &source, &self.bookings);
        blockers.extend(self.pod_blockers(running, &pods, backoffs));
        let was_moved =
            pods.to_move.iter().find(|one| backoffs.hops(&one.pod) > 0 && !one.pod.spec.is_overprovisioning);
        blockers.extend(
            [
                was_moved.map(|one| Blocker::MovedLately(one.pod.name.clone())),
                self.purpose
                    .least_age()
                    .is_some_and(|age| has_changed_within(age / QUIET_DIVISOR))
                    .then_some(Blocker::ChangedLately),
                (would_be_drained && running.node.is_deletion_candidate).then_some(Blocker::LeftToAutoscaler),
                backoffs.node_paused_until(running.name, rules.now).map(Blocker::BackingOff),
                self.do_others_wait_for(std::slice::from_ref(&running.group.name))
                    .then_some(Blocker::OthersWaiting),
            ]
            .into_iter()
            .flatten(),
        );
        blockers.sort_by_key(Blocker::order);
        let time_to_drain =
            autoscaler.unneeded_time_for(running.group).saturating_add(autoscaler.delay_after_add);
        Ok(Candidate {
            node: running.clone(),
            hourly_cost: source.hourly_cost,
            class: source.own.ranked.class,
            is_underutilized: would_be_drained && has_changed_within(time_to_drain),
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
