//! The state of one move, as its node's annotation stores it.

use super::Eviction;
use crate::model::{
    ClusterState, GroupName, Install, MoveReason, NodeName, PodUid, Pods, REMOVAL_WAIT, Requirement,
    numbers::rounded,
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Version 1 had no owner and no `awaited`, and kept the pods that it had evicted in `pods`.
/// Up to version 2, every move was a return to spot.
const VERSION: u32 = 3;

/// The last two are only ever told, since the node then has no state.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Step {
    MakingRoom,
    Cordoned,
    Evicting,
    Emptied,
    Finished,
    Undone,
}

/// For each controller of pods, how often in a row moves have displaced its pods.
pub type Hops = BTreeMap<String, u8>;

/// For each pod, the running node that has room for it, or `None` for a new node.
pub type PlannedRooms = BTreeMap<PodUid, Option<NodeName>>;

/// Where a node's pods would go. Costs are after discounts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Relocation {
    pub reason: MoveReason,
    /// The group of the new nodes. `None` where nothing is bought.
    pub to: Option<GroupName>,
    pub new_nodes: u32,
    pub hourly_cost: f64,
    pub hourly_cost_there: f64,
    /// Every group that would do, and what keeps a placeholder on those.
    pub targets: Vec<GroupName>,
    pub only_on: Vec<Requirement>,
    /// False where it has to wait for earlier moves.
    pub is_next: bool,
    /// The rest is set by consolidation alone.
    pub planned_rooms: PlannedRooms,
    /// The other nodes whose pods share the new ones. Only the first of them all has those in `new_nodes`.
    pub together_with: Vec<NodeName>,
}

impl Relocation {
    pub fn hourly_saving(&self) -> f64 {
        self.hourly_cost - self.hourly_cost_there
    }
}

/// All that a new leader needs to finish or undo a move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub(super) version: u32,
    /// The install that began it. No other touches it.
    pub owner: Option<Install>,
    pub step: Step,
    /// When it last made progress, or was last waiting for something that still had time.
    pub since: Timestamp,
    #[serde(default)]
    pub reason: MoveReason,
    pub to: Option<GroupName>,
    pub new_nodes: u32,
    pub hourly_saving: f64,
    pub targets: Vec<GroupName>,
    pub only_on: Vec<Requirement>,
    pub placeholder_namespace: String,
    /// From the cordon on: the pods for which room was made, and that still run on the node.
    pub pods: BTreeSet<PodUid>,
    /// The pod whose turn it is, and the nodes that held room for it and the rest when its turn came.
    pub leaving: Option<PodUid>,
    pub rooms: BTreeSet<NodeName>,
    /// When the latest turn began. It is cleared once that pod has left.
    pub turn_began: Option<Timestamp>,
    pub evicting_from: Option<Timestamp>,
    pub hops: Hops,
    pub evictions: u32,
    /// Its evictions that have not been made up for, and the one that is about to be made.
    #[serde(default)]
    pub awaited: Vec<Eviction>,
    /// Someone else has evicted one of its pods, as `kubectl drain` does, so an undo leaves the cordon.
    #[serde(default)]
    pub is_drained_by_others: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub planned_rooms: PlannedRooms,
    /// The other nodes whose pods share its new ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub together_with: Vec<NodeName>,
    /// Pods whose Deployments have been restarted, and when. Each runs on until its replacement is Ready.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub restarted: BTreeMap<PodUid, Timestamp>,
}

/// How a pod has left the node, as far as that can be told from the cluster.
#[derive(Clone, Copy, PartialEq)]
pub enum Departure {
    StillRuns,
    /// It finished, or its controller deleted it.
    WithoutEviction,
    /// Also a pod whose end nobody saw.
    Evicted,
}

impl Move {
    pub fn begin(
        relocation: Relocation,
        owner: Install,
        placeholder_namespace: &str,
        now: Timestamp,
    ) -> Self {
        Self {
            version: VERSION,
            owner: Some(owner),
            step: Step::MakingRoom,
            since: now,
            hourly_saving: rounded(relocation.hourly_saving()),
            to: relocation.to,
            new_nodes: relocation.new_nodes,
            targets: relocation.targets,
            only_on: relocation.only_on,
            placeholder_namespace: placeholder_namespace.to_owned(),
            pods: BTreeSet::new(),
            leaving: None,
            rooms: BTreeSet::new(),
            turn_began: None,
            evicting_from: None,
            hops: Hops::new(),
            evictions: 0,
            awaited: Vec::new(),
            is_drained_by_others: false,
            reason: relocation.reason,
            planned_rooms: relocation.planned_rooms,
            together_with: relocation.together_with,
            restarted: BTreeMap::new(),
        }
    }

    /// `None` for a state that this release cannot read, which its owner then undoes.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text)
            .ok()
            .filter(|state: &Self| (1..=VERSION).contains(&state.version) && state.step <= Step::Emptied)
    }

    /// Also of a state that cannot be read otherwise.
    pub fn owner_in(text: &str) -> Option<Install> {
        #[derive(Deserialize)]
        struct Owned {
            owner: Option<Install>,
        }
        serde_json::from_str::<Owned>(text).ok()?.owner
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// How long its step may go without progress. `timeout` is the time allowed for making room.
    pub fn longest_wait(&self, timeout: SignedDuration) -> SignedDuration {
        match self.step {
            Step::MakingRoom => timeout,
            // The autoscaler would remove a new node that stays empty for ten minutes.
            Step::Cordoned | Step::Evicting => timeout / 2,
            _ => timeout.saturating_mul(REMOVAL_WAIT),
        }
    }

    /// A half-emptied node is one that the autoscaler would drain by itself, all pods at once.
    pub fn must_not_be_scaled_down(&self) -> bool {
        matches!(self.step, Step::Cordoned | Step::Evicting)
    }

    /// The state after counting the pods that have left the node since it was stored.
    pub fn after_departures(&self, departure: impl Fn(&PodUid) -> Departure, now: Timestamp) -> Self {
        let mut next = Self { version: VERSION, ..self.clone() };
        for (uid, departure) in self.pods.iter().map(|uid| (uid, departure(uid))) {
            if departure == Departure::StillRuns {
                continue;
            }
            next.pods.remove(uid);
            let was_leaving = next.leaving.take_if(|leaving| leaving == uid).is_some();
            let was_restarted = next.restarted.remove(uid).is_some();
            if was_leaving || was_restarted || self.awaited.iter().any(|eviction| eviction.pod == *uid) {
                // A pod can also end by itself while it waits for its eviction.
                next.evictions += u32::from(was_restarted || departure == Departure::Evicted);
                (next.turn_began, next.since) = (None, now);
            } else if self.version > 1 {
                next.is_drained_by_others |= departure == Departure::Evicted;
            }
        }
        if self.version == 1 {
            let evicted = self.pods.iter().filter(|uid| departure(uid) == Departure::Evicted);
            next.evictions = self.evictions.max(evicted.count() as u32);
        }
        next
    }

    /// The state of a move whose node has been removed, if it had evicted all its pods by then.
    pub fn as_finished(&self) -> Option<Self> {
        let is_last =
            self.step == Step::Evicting && self.pods.iter().all(|pod| self.leaving.as_ref() == Some(pod));
        match self.step {
            Step::Emptied => Some(self.clone()),
            _ => is_last.then(|| self.after_departures(|_| Departure::Evicted, self.since)),
        }
    }

    /// Ends the turn of a pod that was certainly not evicted. Its room is then made again before another try.
    pub fn not_evicted(&self, pod: &PodUid) -> Self {
        let mut next = Self { leaving: None, ..self.clone() };
        next.awaited.retain(|eviction| eviction.pod != *pod);
        next
    }

    /// Ends the turn of a pod whose Deployment has just been restarted.
    pub fn after_restart(&self, pod: &PodUid, now: Timestamp) -> Self {
        let mut next = Self { leaving: None, turn_began: None, since: now, ..self.clone() };
        next.restarted.insert(pod.clone(), now);
        next
    }

    /// Whether room is free that one of its pods still needs: a turn is under way, or a replacement has no node yet.
    pub fn has_unheld_room(&self, cluster: &ClusterState) -> bool {
        let is_unplaced = |eviction: &Eviction| {
            let placed = cluster
                .pods
                .of(&eviction.workload)
                .iter()
                .filter(|pod| pod.node.is_some() && !pod.is_terminating());
            let desired =
                cluster.replicas.get(&*eviction.workload).map_or(u32::MAX, |replicas| replicas.desired);
            (placed.count() as u32)
                < eviction.ready_before.min(desired) + u32::from(self.restarted.contains_key(&eviction.pod))
        };
        self.leaving.is_some() || self.awaited.iter().any(is_unplaced)
    }

    /// Its evictions whose pods have left the node.
    pub fn made_evictions(&self) -> impl Iterator<Item = &Eviction> {
        self.awaited.iter().filter(|eviction| !self.pods.contains(&eviction.pod))
    }
}

impl Departure {
    /// `on_node` may be a fresher reading than `watched`, which alone knows how pods that are gone ended.
    pub fn of(uid: &PodUid, on_node: &Pods, watched: &Pods) -> Self {
        if on_node.get(uid).is_some_and(|pod| !pod.is_terminating()) {
            Self::StillRuns
        } else if on_node.left_without_eviction(uid) || watched.left_without_eviction(uid) {
            Self::WithoutEviction
        } else {
            Self::Evicted
        }
    }
}
