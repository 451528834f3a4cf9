//! What earlier moves forbid. The journal stores it, so a new leader backs off as the old one would.

use super::{Eviction, Hops, Move, Setback, Step, Undo};
use crate::model::{NodeName, Pod, shifted};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The scheduler may put an evicted pod on another on-demand node, so one more move is allowed.
const MOST_HOPS: u8 = 2;
/// These four are multiples of the timeout.
const WORKLOAD_PAUSE: i32 = 36;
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
    /// When a replacement last failed in each of these workloads.
    #[serde(alias = "stalled_restarts", skip_serializing_if = "BTreeMap::is_empty")]
    failed_workloads: BTreeMap<String, Timestamp>,
    /// The nodes whose moves were undone after some evictions, for as long as it would hurt if the autoscaler drained them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub half_emptied: BTreeSet<NodeName>,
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
    fn after(self, setback: Setback, first_length: SignedDuration, now: Timestamp) -> Self {
        let is_failure = setback == Setback::Failure;
        let doublings = if is_failure { self.failures.min(MOST_DOUBLINGS) } else { 0 };
        let until = shifted(now, first_length.saturating_mul(1 << doublings)).max(self.until);
        Self { until, failures: self.failures.saturating_add(is_failure.into()) }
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
fn hops_as_replacement(pod: &Pod, hops: &Hops, evicting_from: Timestamp) -> Option<u8> {
    // A pod's time is cut to whole seconds.
    let is_newer = shifted(pod.created, SignedDuration::from_secs(1)) >= evicting_from;
    is_newer.then(|| hops.get(&controller_key(pod)?).copied())?
}

impl Backoffs {
    /// Takes in that a move has reached a step, in this state. The controller and the simulator both keep their books here.
    pub fn note(
        &mut self,
        node: &NodeName,
        step: Step,
        state: Option<&Move>,
        undo: Option<&Undo>,
        timeout: SignedDuration,
        now: Timestamp,
    ) {
        let with_evictions = state.filter(|state| state.step >= Step::Evicting);
        let evicted = with_evictions.and_then(|state| Some((&state.hops, state.evicting_from?)));
        self.note_step(node, step, undo.map_or(Setback::None, Undo::setback), evicted, timeout, now);
        if let Some(workload) = undo.and_then(Undo::failed_workload) {
            self.failed_workloads.insert(workload.to_string(), now);
        }
        if step == Step::Undone && with_evictions.is_some() {
            self.half_emptied.insert(node.clone());
        }
        // A move's evictions outlast it, until their workloads have made up for them.
        if matches!(step, Step::Finished | Step::Undone) {
            self.await_evictions(state.iter().flat_map(|state| &state.awaited));
        }
    }

    /// The part of `note` that a journal's entry has the facts for. `evicted` is whose pods the move evicted, and since when.
    pub fn note_step(
        &mut self,
        node: &NodeName,
        step: Step,
        setback: Setback,
        evicted: Option<(&Hops, Timestamp)>,
        timeout: SignedDuration,
        now: Timestamp,
    ) {
        self.expire(timeout, now);
        if let Some((hops, from)) = evicted.filter(|_| matches!(step, Step::Emptied | Step::Undone)) {
            self.recent_moves.push(RecentMove { hops: hops.clone(), from, until: shifted(now, timeout / 5) });
        }
        if setback != Setback::None {
            let of_node = self.nodes.entry(node.clone()).or_default();
            *of_node = of_node.after(setback, timeout.saturating_mul(NODE_PAUSE), now);
            if setback != Setback::OfItsNode {
                self.pause_all(setback, timeout, now);
            }
        } else if step == Step::Finished {
            self.all_nodes.iter_mut().for_each(|backoff| backoff.failures = 0);
        }
    }

    fn pause_all(&mut self, setback: Setback, timeout: SignedDuration, now: Timestamp) {
        let mut of_all = self.all_nodes.unwrap_or_default();
        // No move starts during a pause, so those that fail during one ran side by side, and count once.
        of_all.failures =
            of_all.failures.saturating_sub(u32::from(of_all.until > now && setback == Setback::Failure));
        self.all_nodes = Some(of_all.after(setback, timeout, now));
    }

    pub fn workload_paused_until(
        &self,
        pod: &Pod,
        timeout: SignedDuration,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let workload = pod.workload().filter(|_| !self.failed_workloads.is_empty())?;
        let failed_at = self.failed_workloads.get(&workload.to_string())?;
        Some(shifted(*failed_at, timeout.saturating_mul(WORKLOAD_PAUSE))).filter(|until| *until > now)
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

    pub fn expire(&mut self, timeout: SignedDuration, now: Timestamp) {
        let is_older = |time, times| shifted(time, timeout.saturating_mul(times)) <= now;
        self.all_nodes.take_if(|backoff| is_older(backoff.until, FAILURE_MEMORY));
        self.nodes.retain(|_, backoff| !is_older(backoff.until, FAILURE_MEMORY));
        self.failed_workloads.retain(|_, at| !is_older(*at, WORKLOAD_PAUSE));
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
        self.failed_workloads.extend(other.failed_workloads);
        self.half_emptied.extend(other.half_emptied);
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
