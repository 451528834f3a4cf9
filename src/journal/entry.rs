//! One line of the journal. This is both its stored form and that of `history -o json`.

use crate::{
    inputs::waits::Wait,
    model::{GroupName, InstanceId, InstanceType, Market, NodeName, Zone},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub time: Timestamp,
    pub group: Option<GroupName>,
    #[serde(flatten)]
    pub event: Event,
}

/// A cause is kept as text, so that one which a later release adds can still be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Event {
    Interruption {
        instance: Option<InstanceId>,
        zone: Option<Zone>,
    },
    /// It began at the entry's time. A short one is recorded only in an incident.
    Wait(Wait),
    /// The autoscaler went on expecting nodes from a scale-up that failed at the entry's time.
    StaleScaleUp {
        seconds: u32,
    },
    /// A process began to lead.
    Takeover {
        process: SmolStr,
        started: Timestamp,
        version: SmolStr,
    },
    Outage {
        source: SmolStr,
        error: Box<str>,
    },
    OutageEnded {
        source: SmolStr,
    },
    Failure {
        zone: Option<Zone>,
        message: Box<str>,
    },
    Hold {
        cause: SmolStr,
        reach: Box<str>,
        evidence: Box<str>,
        until: Option<Timestamp>,
    },
    HoldEnded {
        cause: SmolStr,
        reach: Box<str>,
    },
    FirstChoice {
        pods: SmolStr,
        groups: Vec<GroupName>,
        market: Option<Market>,
    },
    Launch(Box<Launch>),
    FallbackEnded {
        node: NodeName,
        launched: Timestamp,
        extra_cost: f64,
    },
    #[serde(rename = "return")]
    Move(Box<MoveStep>),
    JournalDamaged {
        why: Box<str>,
    },
    #[serde(other)]
    Unknown,
}

/// Dollars are after discounts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub node: NodeName,
    pub instance: Option<InstanceId>,
    pub instance_type: Option<InstanceType>,
    pub zone: Option<Zone>,
    pub market: Market,
    pub hourly_price: Option<f64>,
    /// For a fallback node: what it costs beyond the spot that was held or passed over.
    pub hourly_extra: Option<f64>,
    /// What the other table would have bought, and the estimated saving.
    pub instead: Option<GroupName>,
    pub hourly_saving: Option<f64>,
    /// The nodes of one scale-up share it.
    pub choice: Arc<Choice>,
}

/// One step of a move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveStep {
    pub node: NodeName,
    pub step: SmolStr,
    #[serde(default)]
    pub reason: crate::model::MoveReason,
    pub to: Option<GroupName>,
    pub hourly_saving: Option<f64>,
    pub evictions: u32,
    /// Why it was undone.
    pub why: Option<Box<str>>,
    pub backs_off: bool,
    pub evicting_from: Option<Timestamp>,
    pub hops: BTreeMap<String, u8>,
}

/// The ranking at the moment of a launch, among the groups that its pods could use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    /// In words.
    pub demand: SmolStr,
    pub waiting_pods: usize,
    pub priority: i64,
    /// The first few.
    pub ranking: Vec<Rival>,
    pub runner_up: Option<GroupName>,
    /// On what it led the runner-up: `cost`, `your tiers` and so on. `None` for a tie.
    pub lead: Option<SmolStr>,
    /// A group with room that ranked higher, and that the autoscaler did not take.
    pub passed_over: Option<GroupName>,
    /// The pods had a hard spread over zones, which explains that.
    pub has_zone_spread: bool,
    /// The best group that would have come first but for a hold.
    pub held: Option<Held>,
    /// No process was watching at the time, so this is the first ranking after it.
    pub is_from_later: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rival {
    pub group: GroupName,
    pub priority: i64,
    #[serde(default)]
    pub at_maximum: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub group: GroupName,
    pub cause: SmolStr,
    pub evidence: SmolStr,
    /// The failed launch behind a breaker, whose own evidence only names groups.
    pub aws_said: Option<SmolStr>,
}

impl Entry {
    pub fn launch(&self) -> Option<&Launch> {
        if let Event::Launch(launch) = &self.event { Some(launch) } else { None }
    }

    pub fn wait(&self) -> Option<&Wait> {
        if let Event::Wait(wait) = &self.event { Some(wait) } else { None }
    }

    /// These come in floods, and so are kept apart from the rest, which tell of trouble.
    pub fn is_routine(&self) -> bool {
        matches!(self.event, Event::FirstChoice { .. } | Event::Interruption { .. } | Event::Wait(_))
            || self.launch().is_some_and(|launch| launch.hourly_extra.is_none())
    }
}
