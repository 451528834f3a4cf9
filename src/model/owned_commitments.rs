//! The Savings Plans and Reserved Instances that AWS lists for the account. It does not tell how much of them one cluster uses.

use super::{ByProduct, InstanceType, Os, Price, Zone};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnedCommitments {
    pub reading: CommitmentsReading,
    /// The active ones that apply in this region.
    pub found: Vec<Owned>,
    /// What a new Compute Savings Plan charges, for one year with nothing upfront. Only `recommend` reads these.
    pub one_year_rates: ByProduct<Price>,
}

impl OwnedCommitments {
    pub fn is_awaited(&self) -> bool {
        self.reading == CommitmentsReading::Awaited
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CommitmentsReading {
    /// As in a controller that moves no node.
    #[default]
    NotAsked,
    Awaited,
    Whole,
    /// `found` may still have those of one kind.
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum CommitmentKind {
    #[strum(to_string = "Savings Plan")]
    SavingsPlan,
    #[strum(to_string = "Reserved Instances")]
    ReservedInstances,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owned {
    pub kind: CommitmentKind,
    /// Dollars at its own rates, with any upfront payment spread over its term.
    pub hourly: f64,
    pub types: CoveredTypes,
    pub zone: Option<Zone>,
    pub os: Option<Os>,
    pub ends: Timestamp,
    /// For the types that were asked about, where they could be read.
    #[serde(default)]
    pub rates: ByProduct<Price>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CoveredTypes {
    All,
    Family(SmolStr),
    One(InstanceType),
}

impl CoveredTypes {
    pub fn include(&self, instance_type: &InstanceType) -> bool {
        match self {
            Self::All => true,
            Self::Family(family) => instance_type.family() == family,
            Self::One(own) => own == instance_type,
        }
    }
}

impl Owned {
    /// A node whose zone is unknown may be in any.
    pub fn could_cover(&self, os: Os, instance_type: &InstanceType, zone: Option<&Zone>) -> bool {
        self.types.include(instance_type)
            && self.os.is_none_or(|own| own == os)
            && self.zone.as_ref().zip(zone).is_none_or(|(own, zone)| own == zone)
    }

    pub fn rate(&self, os: Os, instance_type: &InstanceType) -> Option<Price> {
        self.rates.get(&os)?.get(instance_type).copied()
    }
}
