//! Names that AWS gives to things, each with a type of its own.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use std::fmt;

// Most names are short enough to be stored inline, which spares scoring a cache miss for each.
macro_rules! name_type {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(SmolStr);

        impl std::ops::Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

name_type! {
    /// An Auto Scaling group's name, which is the id that the autoscaler matches.
    GroupName,
    /// An EKS node group's name, which is not the name of its Auto Scaling group.
    NodeGroupName,
    /// One install of the helper: the namespace and name of the ConfigMap that it writes.
    Install,
    NodeName, PodUid, InstanceType, InstanceId,
    /// What EKS calls `amiType`.
    ImageType,
    ClusterName, LaunchTemplateId, PolicyArn, RoleArn, SecurityGroupId, VpcId,
    PlacementGroup,
    Region,
    ReservationId,
    SubnetId,
    Zone,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Market {
    Spot,
    OnDemand,
}

impl std::borrow::Borrow<str> for NodeName {
    fn borrow(&self) -> &str {
        self
    }
}

impl Install {
    pub fn of(namespace: &str, output_configmap: &str) -> Self {
        Self(format!("{namespace}/{output_configmap}").into())
    }
}

impl Zone {
    /// For a Local Zone such as `us-west-2-lax-1a`, the name under which AWS lists its prices.
    pub fn local_area(&self) -> Option<Region> {
        let area = self.strip_suffix(|last: char| last.is_ascii_lowercase())?;
        (area.split('-').count() >= 5).then(|| area.into())
    }
}

impl Market {
    /// As EKS writes it in the label `eks.amazonaws.com/capacityType`.
    pub fn capacity_type(self) -> &'static str {
        if self == Self::Spot { "SPOT" } else { "ON_DEMAND" }
    }

    /// From the value of one of the labels that give a node's market.
    pub fn of_label(value: &str) -> Option<Self> {
        match value {
            "reserved" | "CAPACITY_BLOCK" | "false" => Some(Self::OnDemand),
            "true" => Some(Self::Spot),
            other => Self::parse(other),
        }
    }

    /// Reads every spelling that node labels and people use.
    pub fn parse(text: &str) -> Option<Self> {
        match &*text.to_ascii_lowercase().replace(['-', '_', ' '], "") {
            "spot" | "ec2spot" => Some(Self::Spot),
            "ondemand" | "normal" => Some(Self::OnDemand),
            _ => None,
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Os {
    #[default]
    Linux,
    Windows,
}

/// An instance type in a zone, in one market.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Pool {
    pub market: Market,
    pub instance_type: InstanceType,
    pub zone: Zone,
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} in {}", self.market, self.instance_type, self.zone)
    }
}
