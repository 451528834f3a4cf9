//! Replacing a node by new ones of a better group, as a return to spot or a drain by hand does.

use super::{
    Blocker, GroupNode, LEAST_SAVING, Planner, Source, TARGETS_KEPT, Verdict,
    blocker::Refusal,
    target::{self, Target},
};
use crate::{
    moves::{Backoffs, NodePods, PodToMove, Relocation},
    scheduling::{Trial, expander},
};
use std::cmp::Reverse;

impl Planner<'_> {
    /// What that many new nodes of a group would cost.
    fn offer(&self, target: &Target, source: &Source, new_nodes: u32) -> Result<(u32, f64), Refusal> {
        let ranked = target.ranked;
        let hourly_cost = ranked.hourly_price.ok_or(Refusal::SavesTooLittle)? * f64::from(new_nodes);
        // A return waits until nothing at all is wrong with the group.
        let any_hold = ranked.holds.first().filter(|_| self.is_return()).map(|hold| &**hold);
        match ranked.demoted_by().or(any_hold) {
            _ if self.is_return() && target.spot_label.is_none() => Err(Refusal::NoSpotLabel),
            _ if hourly_cost > source.hourly_cost * (1.0 - LEAST_SAVING) => Err(Refusal::SavesTooLittle),
            _ if self.bookings.room(target.template.group, ranked) < new_nodes => Err(Refusal::Full),
            Some(hold) => Err(Refusal::Held(hold.cause)),
            None => Ok((new_nodes, hourly_cost)),
        }
    }

    /// `None` where no group is better. The error is that of the group which came closest.
    fn relocation(
        &self,
        running: &GroupNode,
        source: &Source,
        pods: &NodePods,
    ) -> Option<Result<Relocation, Blocker>> {
        let mut in_order: Vec<&PodToMove> = pods.to_move.iter().collect();
        in_order.sort_by(|a, b| b.shape.requests.resources().by_size(&a.shape.requests.resources()));
        let load = self.load(
            running,
            source,
            pods.daemons,
            in_order.into_iter().map(|one| (&*one.pod, &*one.shape)).collect(),
        );
        let (mut usable, mut closest) = (Vec::<(&Target, (u32, f64))>::new(), None::<(&Target, Refusal)>);
        let mut failed_tries = 0;
        for target in &source.better {
            // One placeholder must suit them all, so they must share the label that marks spot.
            let shares_label =
                || usable.first().is_none_or(|(first, _)| first.spot_label == target.spot_label);
            // What is wrong with one node of it is wrong with more, so packing could only give a better explanation.
            let is_explained =
                |refusal| !usable.is_empty() || closest.as_ref().is_some_and(|(_, known)| *known >= refusal);
            if self.offer(target, source, 1).is_err_and(is_explained) {
                continue;
            }
            let outcome = target
                .nodes_for(&load, &Trial::new(&self.rules.scheduler), &target.ranked.zones)
                .and_then(|new_nodes| self.offer(target, source, new_nodes));
            failed_tries += usize::from(outcome.as_ref().is_err_and(Refusal::takes_packing_to_find));
            match outcome {
                Ok(offer) if !self.is_return() || shares_label() => usable.push((target, offer)),
                Err(refusal) if closest.as_ref().is_none_or(|(_, closest)| refusal > *closest) => {
                    closest = Some((target, refusal))
                }
                _ => {}
            }
            if usable.len() == TARGETS_KEPT || failed_tries == self.failed_tries_for_a_node {
                break;
            }
        }
        // The ranking is not yet for these pods. Once they wait, it turns to the size that suits them, within the user's tier.
        let tier = |target: &Target| target.ranked.tier.as_ref().map(|tier| tier.priority);
        let first_tier = usable.first().map(|(first, _)| tier(first));
        let in_tier =
            expander::priority(&usable, |(target, _)| Some(tier(target)) == first_tier, |one| Some(**one));
        let Some(&(best, (new_nodes, hourly_cost_there))) =
            expander::least_waste(in_tier, |(_, (_, cost))| *cost).first()
        else {
            return closest
                .map(|(target, refusal)| Err(Blocker::Target(target.ranked.name.clone(), refusal)));
        };
        let targets = Vec::from_iter(usable.iter().map(|(target, _)| *target));
        Some(Ok(Relocation {
            to: Some(best.ranked.name.clone()),
            new_nodes,
            hourly_cost: source.hourly_cost,
            hourly_cost_there,
            targets: targets.iter().map(|target| target.ranked.name.clone()).collect(),
            only_on: target::only_on(&targets),

            ..Relocation::default()
        }))
    }

    fn judge(&self, running: &GroupNode, backoffs: &Backoffs) -> Verdict {
        if running.node.move_annotation.is_some() {
            return Err(vec![Blocker::Moving]);
        }
        let source = self.source(running).ok_or_else(|| vec![Blocker::UnknownPrice])?;
        let (mut blockers, mut relocation) = (self.node_blockers(running, &source, &self.bookings), None);
        if self.rules.are_pods_known {
            let pods = self.rules.pods_on(running.name);
            blockers.extend(self.pod_blockers(running, &pods, backoffs));
            relocation = self
                .relocation(running, &source, &pods)
                .and_then(|outcome| outcome.map_err(|why| blockers.push(why)).ok());
        } else {
            blockers.push(Blocker::UnknownPods);
        }
        blockers.extend(self.bookings.unbalances_zones(running));
        blockers.extend(backoffs.node_paused_until(running.name, self.rules.now).map(Blocker::BackingOff));
        if self.is_return() && !self.is_opted_in(&running.group.name) {
            blockers.push(Blocker::NotOptedIn(
                relocation.as_ref().filter(|_| blockers.is_empty()).map(Relocation::hourly_saving),
            ));
        } else if self.is_return()
            && relocation.as_ref().is_some_and(|to| self.do_others_wait_for(&to.targets))
        {
            blockers.push(Blocker::OthersWaiting);
        }
        blockers.sort_by_key(Blocker::order);
        relocation.filter(|_| blockers.is_empty()).ok_or(blockers)
    }

    /// The nodes that can move come in the order in which they should: the dearest first, since room is limited.
    pub fn judge_all<'n>(
        mut self,
        mut left: Vec<GroupNode<'n>>,
        backoffs: &Backoffs,
    ) -> Vec<(GroupNode<'n>, Verdict)> {
        let cost = |one: &GroupNode| one.price(self.snapshot).map(|price| price.paid());
        left.sort_by_cached_key(|one| Reverse(cost(one).unwrap_or(0.0).to_bits()));
        let (mut verdicts, mut is_first_round, mut is_last_round) = (Vec::new(), true, false);
        // Each move can make another zone the fullest, so the nodes of the other zones wait for further rounds.
        while !left.is_empty() {
            let judged = verdicts.len();
            for node in std::mem::take(&mut left) {
                if !is_last_round && self.bookings.unbalances_zones(&node).is_some() {
                    left.push(node);
                    continue;
                }
                let verdict = self
                    .judge(&node, backoffs)
                    .map(|relocation| Relocation { is_next: is_first_round, ..relocation });
                verdict.iter().for_each(|relocation| {
                    self.bookings.book(&node, relocation.to.as_ref(), relocation.new_nodes)
                });
                verdicts.push((node, verdict));
            }
            (is_first_round, is_last_round) = (false, verdicts.len() == judged);
            self.bookings.settle();
        }
        verdicts
    }
}
