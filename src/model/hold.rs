//! A hold: what is not worth trying for a while, and why.

use super::{Class, GroupName, InstanceType, Market, Os, Quota, SubnetId, Zone, text::some_of};
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use std::{collections::BTreeSet, fmt};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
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
    NoReservation,
    LaunchSuspended,
    Deleting,
    Backoff,
    Timeout,
    Breaker,
}

impl Cause {
    /// Whether nodes cannot be had for a while. The other causes last until someone changes the group.
    pub fn is_a_shortage(self) -> bool {
        use Cause::*;
        matches!(self, NoCapacity | Quota | SubnetFull | MaxPrice | Unknown | Backoff | Timeout | Breaker)
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::NoCapacity => "no capacity",
            Self::NotOffered => "not offered in the zone",
            Self::Quota => "quota used up",
            Self::SubnetFull => "subnet full",
            Self::MaxPrice => "maximum price too low",
            Self::Configuration => "bad configuration",
            Self::Unknown => "a launch failed",
            Self::NoReservation => "no reserved room",
            Self::LaunchSuspended => "launches suspended",
            Self::Deleting => "being deleted",
            Self::Backoff => "the autoscaler backed off",
            Self::Timeout => "nodes did not arrive",
            Self::Breaker => "breaker",
        }
    }
}

/// The spot groups that can stand in for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpotClass {
    pub class: Class,
    pub os: Os,
}

impl fmt::Display for SpotClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{} spot", self.class, if self.os == Os::Windows { " Windows" } else { "" })
    }
}

/// Some types in one zone. A field that is `None` stands for any.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pools {
    pub market: Option<Market>,
    pub os: Option<Os>,
    pub types: BTreeSet<InstanceType>,
    pub zone: Zone,
}

/// Everything that would fail for the same reason. Holds are listed in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reach {
    /// In one zone, or in all.
    Spot(SpotClass, Option<Zone>),
    Everything,
    MixedGroups,
    Quota(Market, BTreeSet<Quota>),
    Subnet(SubnetId),
    Pools(Pools),
    /// Must stay last: `Holds::on` counts on that order.
    Group(GroupName),
}

impl Reach {
    /// For a group, market and zone that it reaches: whether it reaches this type there.
    pub fn has_type(&self, instance_type: &InstanceType) -> bool {
        match self {
            Self::Pools(pools) => pools.types.contains(instance_type),
            Self::Quota(market, quotas) => quotas.contains(&instance_type.quota(*market)),
            _ => true,
        }
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spot(class, None) => write!(f, "all {class}"),
            Self::Spot(class, Some(zone)) => write!(f, "all {class} in {zone}"),
            Self::Everything => write!(f, "every group"),
            Self::MixedGroups => write!(f, "every group with a mixed instances policy"),
            Self::Quota(market, quotas) => write!(f, "{market} {} families", some_of(quotas, 9)),
            Self::Subnet(subnet) => subnet.fmt(f),
            Self::Pools(Pools { market, os, types, zone }) => {
                market.map_or(Ok(()), |market| write!(f, "{market} "))?;
                write!(
                    f,
                    "{}{} in {zone}",
                    if *os == Some(Os::Windows) { "Windows " } else { "" },
                    some_of(types, 3)
                )
            }
            Self::Group(group) => write!(f, "group {group}"),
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
    /// Its cause goes on, so its end keeps moving later.
    #[serde(skip)]
    pub is_sliding: bool,
    /// The zone of a full subnet, where AWS named it.
    #[serde(skip)]
    pub zone: Option<Zone>,
    /// The groups whose own launches failed.
    #[serde(skip)]
    pub failed: BTreeSet<GroupName>,
}

impl Hold {
    pub fn new(cause: Cause, reach: Reach, evidence: String, until: Option<Timestamp>) -> Self {
        Self { cause, reach, evidence, until, is_sliding: false, zone: None, failed: BTreeSet::new() }
    }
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
