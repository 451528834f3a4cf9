//! Evidence about launches: scaling activities, and the autoscaler's backoffs.

use super::{GroupName, InstanceId, SubnetId, Zone};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Like failures closer than this are kept as one: the autoscaler does not come back to a group sooner.
pub const RETRY_GAP: SignedDuration = SignedDuration::from_mins(5);
/// Earlier failures lengthen a hold for this long, like the autoscaler's own backoff.
pub const FAILURE_MEMORY: SignedDuration = SignedDuration::from_hours(3);
/// An interruption stops counting after this long.
pub const INTERRUPTION_MEMORY: SignedDuration = SignedDuration::from_hours(4);
/// The autoscaler rewrites its status every loop; one older than this is ignored.
pub const STATUS_LIFETIME: SignedDuration = SignedDuration::from_mins(5);

/// Only so many of a group's newest launches are kept.
pub const LAUNCHES_PER_GROUP: usize = 30;

/// `time + by`, stopping at the ends of time where `+` would panic.
pub fn shifted(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(if by.is_negative() { Timestamp::MIN } else { Timestamp::MAX })
}

/// Recent scaling activities.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activities {
    pub failures: Vec<Failure>,
    pub launches: Vec<InstanceEvent>,
    /// Launches that have an instance, and are not finished.
    pub starting: Vec<InstanceEvent>,
    pub interruptions: Vec<InstanceEvent>,
    /// Instances that a health check found gone. Without Capacity Rebalancing, that is all a spot loss shows.
    pub vanished: Vec<InstanceEvent>,
}

/// A failed or cancelled launch, with AWS's retries of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Failure {
    pub group: GroupName,
    pub last: Timestamp,
    pub first: Timestamp,
    pub zone: Option<Zone>,
    pub subnet: Option<SubnetId>,
    pub message: String,
    #[serde(default)]
    pub origin: Origin,
    /// When the resize behind it was asked for. AWS names none for a retry.
    #[serde(default)]
    pub requested_at: Option<Timestamp>,
}

/// Who wanted a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    #[default]
    ScaleUp,
    /// To level zones, replace an instance at risk or fill a warm pool. No pod waits for it.
    Aws,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct InstanceEvent {
    pub group: GroupName,
    pub at: Timestamp,
    pub instance: Option<InstanceId>,
    pub zone: Option<Zone>,
    pub subnet: Option<SubnetId>,
}

/// A Backoff that the autoscaler's status shows, or showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backoff {
    pub group: GroupName,
    pub since: Timestamp,
    pub last_seen: Timestamp,
    pub ongoing: bool,
    pub timed_out: bool,
    /// AWS throttled or denied the resize, which says nothing of capacity.
    #[serde(default)]
    pub refused: bool,
}
