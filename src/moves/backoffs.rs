//! What earlier moves forbid. The journal stores it, so a new leader backs off as the old one would.

use super::{Eviction, Hops, Step};
use crate::model::{ClusterState, NodeName, Pod, shifted};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The scheduler may put an evicted pod on another on-demand node, so one more move is allowed.
const MOST_HOPS: u8 = 2;
/// These three are multiples of the timeout.
const NODE_PAUSE: i32 = 6;
const HOP_MEMORY: i32 = 6;
const FAILURE_MEMORY: i32 = 300;
const MOST_DOUBLINGS: u32 = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Backoffs {
    /// After a move was undone, no other starts for a while.
    all_nodes: Option<Backoff>,
    nodes: BTreeMap<NodeName, Backoff>,
    recent_moves: Vec<RecentMove>,
    /// When a restart of each of these Deployments stalled.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    stalled_restarts: BTreeMap<String, Timestamp>,
    /// Evictions that their workloads have not made up for. They outlast the moves that made them.
    pub awaited: Vec<Eviction>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Eq, Ord, Serialize, Deserialize)]
struct Backoff {
    until: Timestamp,
    failures: u32,
}

impl Backoff {
    /// Each further failure doubles the pause, up to 16 times its first length.
    fn after_failure(self, first_length: SignedDuration, now: Timestamp) -> Self {
        let length = first_length.saturating_mul(1 << self.failures.min(MOST_DOUBLINGS));
        Self { until: shifted(now, length), failures: self.failures.saturating_add(1) }
    }
}

/// Whose pods a move evicted, and in which time their replacements were created.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RecentMove {
    hops: Hops,
    from: Timestamp,
    until: Timestamp,
}

/// The key of a pod's controller in `Hops`.
pub(super) fn controller_key(pod: &Pod) -> Option<String> {
    pod.spec.controller.as_ref().map(|controller| format!("{:08x}", controller.id))
}

/// If the pod replaces one that a move evicted: how many moves in a row have displaced it and its forerunners.
pub(super) fn hops_as_replacement(pod: &Pod, hops: &Hops, evicting_from: Timestamp) -> Option<u8> {
    // A pod's time is cut to whole seconds.
    let is_newer = shifted(pod.created, SignedDuration::from_secs(1)) >= evicting_from;
    let of_workload = || hops.get(&pod.workload()?.to_string());
    is_newer.then(|| hops.get(&controller_key(pod)?).or_else(of_workload).copied())?
}

impl Backoffs {
    /// Takes in that a move has reached a step. `evicted` is whose pods it has evicted, and since when.
    pub fn note_step(
        &mut self,
        node: &NodeName,
        step: Step,
        pauses: super::Pauses,
        evicted: Option<(&Hops, Timestamp)>,
        timeout: SignedDuration,
        now: Timestamp,
    ) {
        self.expire(timeout, now);
        if let Some((hops, from)) = evicted.filter(|_| matches!(step, Step::Emptied | Step::Undone)) {
            self.recent_moves.push(RecentMove { hops: hops.clone(), from, until: shifted(now, timeout / 5) });
        }
        if pauses >= super::Pauses::ItsNode {
            let of_node = self.nodes.entry(node.clone()).or_default();
            *of_node = of_node.after_failure(timeout.saturating_mul(NODE_PAUSE), now);
        }
        if pauses == super::Pauses::AllMoves {
            self.pause_all(timeout, now);
        } else if step == Step::Finished {
            self.all_nodes.iter_mut().for_each(|backoff| backoff.failures = 0);
        }
    }

    fn pause_all(&mut self, timeout: SignedDuration, now: Timestamp) {
        let mut of_all = self.all_nodes.unwrap_or_default();
        // No move starts during a pause, so those that fail during one ran side by side, and count once.
        of_all.failures = of_all.failures.saturating_sub(u32::from(of_all.until > now));
        self.all_nodes = self.all_nodes.max(Some(of_all.after_failure(timeout, now)));
    }

    pub fn note_undo(&mut self, why: &super::Undo, now: Timestamp) {
        if let super::Undo::RestartStalled(workload) = why {
            self.stalled_restarts.insert(workload.to_string(), now);
        }
    }

    pub fn has_a_restart_stalled(&self, pod: &Pod) -> bool {
        pod.workload().is_some_and(|workload| self.stalled_restarts.contains_key(&workload.to_string()))
    }

    /// Keeps the latest eviction of each workload.
    pub fn await_evictions<'a>(&mut self, evictions: impl IntoIterator<Item = &'a Eviction>) {
        for eviction in evictions {
            match self.awaited.iter_mut().find(|known| known.workload == eviction.workload) {
                Some(known) if known.at < eviction.at => *known = eviction.clone(),
                Some(_) => {}
                None => self.awaited.push(eviction.clone()),
            }
        }
    }

    /// Forgets the evictions that have been made up for, and whatever else has run out.
    pub fn catch_up(&mut self, cluster: &ClusterState, timeout: SignedDuration, now: Timestamp) {
        self.awaited.retain(|eviction| !eviction.is_made_up_for(cluster, timeout, now));
        self.expire(timeout, now);
    }

    pub fn expire(&mut self, timeout: SignedDuration, now: Timestamp) {
        let is_older = |time, times| shifted(time, timeout.saturating_mul(times)) <= now;
        self.all_nodes.take_if(|backoff| is_older(backoff.until, FAILURE_MEMORY));
        self.nodes.retain(|_, backoff| !is_older(backoff.until, FAILURE_MEMORY));
        self.stalled_restarts.retain(|_, at| !is_older(*at, FAILURE_MEMORY));
        self.recent_moves.retain(|recent| !is_older(recent.until, HOP_MEMORY));
    }

    /// Keeps the stricter of the two in every respect.
    pub fn merge(&mut self, other: Self) {
        self.all_nodes = self.all_nodes.max(other.all_nodes);
        for (node, backoff) in other.nodes {
            let own = self.nodes.entry(node).or_default();
            *own = backoff.max(*own);
        }
        self.recent_moves.retain(|recent| !other.recent_moves.contains(recent));
        self.recent_moves.extend(other.recent_moves);
        self.stalled_restarts.extend(other.stalled_restarts);
        self.await_evictions(&other.awaited);
    }

    pub fn paused_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.all_nodes.map(|backoff| backoff.until).filter(|until| *until > now)
    }

    pub fn node_paused_until(&self, node: &str, now: Timestamp) -> Option<Timestamp> {
        self.nodes.get(node).map(|backoff| backoff.until).filter(|until| *until > now)
    }

    pub fn hops(&self, pod: &Pod) -> u8 {
        let recent = self.recent_moves.iter().filter(|recent| pod.created <= recent.until);
        recent.filter_map(|recent| hops_as_replacement(pod, &recent.hops, recent.from)).max().unwrap_or(0)
    }

    pub fn was_moved_twice(&self, pod: &Pod) -> bool {
        self.hops(pod) >= MOST_HOPS
    }
}
