//! The state of one move, as its node's annotation stores it.

use super::{Eviction, Replacements, crowding::Limits, turn::Turn};
use crate::model::{
    GroupName, Install, MoveReason, NodeName, PodUid, Pods, Requirement, Zone, numbers::rounded,
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Up to version 3, a move evicted each pod before its replacement started. Version 1 had no owner and no `awaited`.
const VERSION: u32 = 4;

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
    /// What keeps a placeholder on that group.
    pub only_on: Vec<Requirement>,
    /// Set where the pods need their new node in this one of the group's zones.
    pub zone: Option<Zone>,
    /// That of the free room which the first pod takes.
    pub group_with_room: Option<GroupName>,
    /// False where it has to wait for earlier moves.
    pub is_next: bool,
    pub planned_rooms: PlannedRooms,
    /// The other nodes whose pods share the new ones. Only the first of them all has those in `new_nodes`.
    pub together_with: Vec<NodeName>,
    /// How long the autoscaler's flags let it leave the node once that is empty.
    pub time_to_remove: SignedDuration,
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
    pub only_on: Vec<Requirement>,
    pub zone: Option<Zone>,
    pub placeholder_namespace: String,
    #[serde(default)]
    pub planned_rooms: PlannedRooms,
    /// The other nodes whose pods share its new ones.
    #[serde(default)]
    pub together_with: Vec<NodeName>,
    #[serde(default)]
    pub time_to_remove: SignedDuration,
    /// From the cordon on: the pods for which room was made, and that still run on the node.
    pub pods: BTreeSet<PodUid>,
    #[serde(default)]
    pub most_together: Limits,
    pub turn: Option<Turn>,
    #[serde(default)]
    pub replacements: Replacements,
    /// Those of them whose replacements have landed on a node that will not do.
    #[serde(default)]
    pub misplaced: BTreeSet<PodUid>,
    /// How often it has put a pod back, to try that one again.
    #[serde(default)]
    pub put_backs: u32,
    /// When an eviction, or taking a pod out of its ReplicaSet, last did not go through.
    pub refused_at: Option<Timestamp>,
    /// When its first turn began. Its replacements are younger than that.
    pub evicting_from: Option<Timestamp>,
    pub hops: Hops,
    pub evictions: u32,
    /// Its evictions that have not been made up for, and the one that is about to be made.
    #[serde(default)]
    pub awaited: Vec<Eviction>,
    /// Someone else has evicted one of its pods, as `kubectl drain` does, so an undo leaves the cordon.
    #[serde(default)]
    pub is_drained_by_others: bool,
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
            zone: relocation.zone,
            time_to_remove: relocation.time_to_remove,
            only_on: relocation.only_on,
            placeholder_namespace: placeholder_namespace.to_owned(),
            pods: BTreeSet::new(),
            most_together: Limits::new(),
            turn: None,
            replacements: Replacements::new(),
            misplaced: BTreeSet::new(),
            put_backs: 0,
            refused_at: None,
            evicting_from: None,
            hops: Hops::new(),
            evictions: 0,
            awaited: Vec::new(),
            is_drained_by_others: false,
            reason: relocation.reason,
            planned_rooms: relocation.planned_rooms,
            together_with: relocation.together_with,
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

    pub(super) fn is_of_an_earlier_release(&self) -> bool {
        self.version < VERSION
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
            // Each scale-up starts the autoscaler's delay again, so this is well beyond its own time.
            _ => self.time_to_remove.max(timeout.saturating_mul(2)).saturating_add(timeout.saturating_mul(4)),
        }
    }

    /// Whether it has evicted this pod, or may have.
    fn is_evicting(&self, uid: &PodUid) -> bool {
        (self.step == Step::Evicting && self.replacements.contains_key(uid))
            || self.turn.as_ref().is_some_and(|turn| turn.pod == *uid)
            || self.awaited.iter().any(|eviction| eviction.pod == *uid)
    }

    /// The state after counting the pods that have left the node since it was stored.
    pub fn after_departures(&self, departure: impl Fn(&PodUid) -> Departure, now: Timestamp) -> Self {
        let mut next = self.clone();
        for (uid, departure) in self.pods.iter().map(|uid| (uid, departure(uid))) {
            if departure == Departure::StillRuns {
                continue;
            }
            next.pods.remove(uid);
            next.replacements.remove(uid);
            if self.is_evicting(uid) {
                // A pod can also end by itself while it waits for its eviction.
                next.evictions += u32::from(departure == Departure::Evicted);
                next.since = now;
            } else if !self.is_of_an_earlier_release() {
                next.is_drained_by_others |= departure == Departure::Evicted;
            }
        }
        next
    }

    /// The state of a move whose node has been removed, if it had evicted all its pods by then.
    pub fn as_finished(&self) -> Option<Self> {
        let is_last = self.step == Step::Evicting && self.pods.iter().all(|pod| self.is_evicting(pod));
        match self.step {
            Step::Emptied => Some(self.clone()),
            _ => is_last.then(|| self.after_departures(|_| Departure::Evicted, self.since)),
        }
    }

    /// Ends the turn of a pod that was certainly not touched. Its room is then made again before another try.
    pub fn after_refusal(&self, pod: &PodUid, now: Timestamp) -> Self {
        let mut next = Self { turn: None, refused_at: Some(now), ..self.clone() };
        next.awaited.retain(|eviction| eviction.pod != *pod);
        next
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
