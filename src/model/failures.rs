//! Evidence about launches, and the holds that follow from it.

use super::{Class, GroupName, InstanceId, Market, Pool, Quota, SubnetId, Zone};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize, Serializer};
use std::fmt;

/// Failures closer than this are AWS's retries of one launch: the autoscaler itself does not
/// come back to a group sooner.
pub const RETRY_GAP: SignedDuration = SignedDuration::from_mins(5);
/// Earlier failures lengthen a hold for this long, like the autoscaler's own backoff.
pub const FAILURE_MEMORY: SignedDuration = SignedDuration::from_hours(3);
/// An interruption stops counting after this long.
pub const INTERRUPTION_MEMORY: SignedDuration = SignedDuration::from_hours(4);
/// The autoscaler rewrites its status every loop; one older than this is ignored.
pub const STATUS_LIFETIME: SignedDuration = SignedDuration::from_mins(5);

/// `time + by`, stopping at the ends of time where `+` would panic.
pub fn shifted(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(if by.is_negative() { Timestamp::MIN } else { Timestamp::MAX })
}

/// Recent scaling activities.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Activities {
    pub failures: Vec<Failure>,
    pub launches: Vec<InstanceEvent>,
    pub interruptions: Vec<InstanceEvent>,
}

/// A failed or cancelled launch, with AWS's retries of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Failure {
    pub group: GroupName,
    pub last: Timestamp,
    pub first: Timestamp,
    pub zone: Option<Zone>,
    pub subnet: Option<SubnetId>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InstanceEvent {
    pub group: GroupName,
    pub at: Timestamp,
    pub instance: Option<InstanceId>,
    pub zone: Option<Zone>,
    pub subnet: Option<SubnetId>,
}

/// A Backoff that the autoscaler's status shows, or showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backoff {
    pub group: GroupName,
    pub since: Timestamp,
    pub last_seen: Timestamp,
    pub ongoing: bool,
    pub timed_out: bool,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    NoCapacity,
    NotOffered,
    Quota,
    SubnetFull,
    MaxPrice,
    Configuration,
    Unknown,
    LaunchSuspended,
    Deleting,
    Backoff,
    Timeout,
    Breaker,
}

/// Everything that would fail for the same reason.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reach {
    Pool(Pool),
    Quota(Market, Quota),
    Subnet(SubnetId),
    Group(GroupName),
    Spot(Class),
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pool(pool) => pool.fmt(f),
            Self::Quota(market, quota) => write!(f, "{market} {quota} families"),
            Self::Subnet(subnet) => subnet.fmt(f),
            Self::Group(group) => write!(f, "group {group}"),
            Self::Spot(class) => write!(f, "all {class} spot"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hold {
    pub cause: Cause,
    #[serde(serialize_with = "as_text")]
    pub reach: Reach,
    pub evidence: String,
    /// `None` while a state of the group lasts, such as a suspended Launch process.
    pub until: Option<Timestamp>,
    /// The zone of a full subnet, where AWS named it.
    #[serde(skip)]
    pub zone: Option<Zone>,
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} holds {}", self.cause, self.reach)?;
        if let Some(until) = self.until {
            write!(f, " until {until:.0}")?;
        }
        write!(f, ": {}", self.evidence)
    }
}

fn as_text<S: Serializer>(value: &impl fmt::Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}
