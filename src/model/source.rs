//! The names of the inputs, as logs, metrics and snapshots give them.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Groups,
    Nodes,
    Hints,
    Advisor,
    SpotPrices,
    OnDemandPrices,
    InstanceTypes,
    Reservations,
    Activities,
    AutoscalerStatus,
    /// The published ConfigMap itself, watched for drift.
    Output,
}

impl Source {
    /// Whether no ranking can be published without it.
    pub fn is_required(self) -> bool {
        matches!(self, Self::Groups | Self::Nodes | Self::Hints | Self::Output)
    }

    /// The source that must have loaded before this one starts.
    pub fn needs(self) -> Option<Self> {
        match self {
            Self::SpotPrices | Self::OnDemandPrices | Self::InstanceTypes | Self::Reservations => {
                Some(Self::Groups)
            }
            // The last good hints are in the output's annotation.
            Self::Hints => Some(Self::Output),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Groups => "groups",
            Self::Nodes => "nodes",
            Self::Hints => "hints",
            Self::Advisor => "advisor",
            Self::SpotPrices => "spot-prices",
            Self::OnDemandPrices => "on-demand-prices",
            Self::InstanceTypes => "instance-types",
            Self::Reservations => "reservations",
            Self::Activities => "activities",
            Self::AutoscalerStatus => "autoscaler-status",
            Self::Output => "output",
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
