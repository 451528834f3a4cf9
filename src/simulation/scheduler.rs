//! kube-scheduler: its real filters, the emptiest node in place of its scoring, and preemption.

use super::{Seconds, fleet::Fleet};
use crate::{
    model::*,
    scheduling::{Draft, Host, Pick, Place, Search, Trial},
};
use std::sync::Arc;

#[derive(Default)]
pub struct Scheduling {
    looked_at_revision: Option<u64>,
}

impl Scheduling {
    pub fn run(&mut self, fleet: &mut Fleet, now: Seconds) {
        // A pod that has been placed can let in one that was passed over, by a spread or an affinity.
        while !fleet.queue.waiting.is_empty()
            && self.looked_at_revision.replace(fleet.revision) != Some(fleet.revision)
        {
            let (mut waiting, mut without_room) =
                (std::mem::take(&mut fleet.queue.waiting), Vec::<Arc<Pod>>::new());
            waiting.sort_by_key(|one| std::cmp::Reverse(one.spec.priority));
            for one in waiting {
                let Some(pod) = fleet.pods().get(&one.uid).cloned() else { continue };
                let is_alike =
                    |other: &Arc<Pod>| Arc::ptr_eq(&other.spec, &pod.spec) && other.volumes == pod.volumes;
                let is_worth_a_look = !without_room.iter().any(is_alike);
                if let Some(node) = is_worth_a_look.then(|| node_for(&pod, fleet, now)).flatten() {
                    fleet.bind(&pod, node, now);
                    fleet.queue.end_wait(&one, fleet.setup, now);
                } else {
                    without_room.extend(is_worth_a_look.then_some(pod));
                    fleet.queue.put_back(one, fleet.setup);
                }
            }
        }
    }
}

fn node_for(pod: &Arc<Pod>, fleet: &mut Fleet, now: Seconds) -> Option<NodeName> {
    let own_fences = fleet.fences.as_ref().filter(|(workload, _)| pod.workload() == Some(workload));
    let fences = own_fences.map_or(&[][..], |(_, fences)| fences);
    let is_open = |_: &NodeName, host: &Host| {
        !fences.iter().any(|fence| fence.closes(&host.node, fleet.draft.cluster()))
    };
    let search = Search { pick: Pick::Emptiest, must_be_sure: false, is_open: &is_open };
    if let Some(mut nodes) = fleet.draft.rooms_for(std::slice::from_ref(pod), search) {
        return nodes.pop();
    }
    let may_preempt = !pod.spec.is_placeholder && pod.spec.priority > fleet.queue.lowest_priority;
    let (node, victims) = may_preempt.then(|| victims_for(pod, &fleet.draft))??;
    victims.iter().for_each(|victim| fleet.displace(victim, now));
    Some(node)
}

/// The node whose victims have the lowest priority.
fn victims_for(pod: &Pod, draft: &Draft) -> Option<(NodeName, Vec<Arc<Pod>>)> {
    let (scheduler, wanted) = (draft.scheduler(), pod.spec.shape.requests.resources());
    let shape = scheduler.shape_with_volumes(pod).unwrap_or_else(|| pod.spec.shape.clone());
    let on_node = |(name, host): (&NodeName, &Host)| {
        let is_lower = |other: &&Arc<Pod>| other.spec.priority < pod.spec.priority && !other.spec.is_daemon;
        let mut lower = Vec::from_iter(draft.cluster().pods.on(name).iter().filter(is_lower));
        lower.sort_by_key(|other| other.spec.priority);
        let mut free = host.free;
        let last = lower.iter().position(|victim| {
            free += victim.spec.shape.requests.resources();
            free.holds(wanted)
        })?;
        lower.truncate(last + 1);
        let trial = Trial::new(&scheduler).without(lower.iter().map(|victim| &***victim));
        let fits = trial.fit((pod, &shape), Place::Real { name, node: &host.node }).is_possible();
        fits.then(|| (name.clone(), Vec::from_iter(lower.into_iter().cloned())))
    };
    draft
        .hosts()
        .filter_map(on_node)
        .min_by_key(|(_, victims)| victims.last().map(|victim| victim.spec.priority))
}
