//! The names of the inputs, as logs, metrics and snapshots give them.

use serde::{Deserialize, Serialize};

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
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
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
    /// Savings Plans and Reserved Instances, for moves.
    Commitments,
    Activities,
    /// What EKS says of managed node groups that have no nodes.
    Eks,
    AutoscalerStatus,
    Pods,
    /// All pods, for moves. The ranking reads only those of `Pods`, which have no node.
    RunningPods,
    /// The published ConfigMap itself, watched for drift.
    Output,
}

impl Source {
    /// Whether no ranking can be published without it.
    pub fn is_required(self) -> bool {
        matches!(self, Self::Groups | Self::Nodes | Self::Hints | Self::Output)
    }

    pub fn is_awaited_by_the_ranking(self) -> bool {
        !matches!(self, Self::RunningPods | Self::Commitments)
    }

    /// Whether a release before this one had no permission for it, so that a denial must raise no alarm.
    pub fn may_be_denied(self) -> bool {
        matches!(self, Self::Pods | Self::Eks | Self::Commitments)
    }

    /// The sources that must have loaded or failed before this one starts.
    pub fn starts_after(self) -> &'static [Self] {
        match self {
            // Nodes and rules can say that a group runs Windows, or that it uses reservations.
            Self::SpotPrices | Self::OnDemandPrices | Self::Reservations => &[Self::Nodes, Self::Hints],
            Self::Eks => &[Self::Nodes],
            // Rates are read for the types that have a price.
            Self::Commitments => &[Self::OnDemandPrices],
            // The memory of earlier demand is in the output's annotation.
            Self::Pods => &[Self::Output],
            _ => &[],
        }
    }

    /// The source that must have loaded before this one starts.
    pub fn needs(self) -> Option<Self> {
        match self {
            Self::SpotPrices
            | Self::OnDemandPrices
            | Self::InstanceTypes
            | Self::Reservations
            | Self::Eks => Some(Self::Groups),
            // The last good hints are in the output's annotation.
            Self::Hints => Some(Self::Output),
            _ => None,
        }
    }
}
