//! The broad reasons why one group beats another.

use super::{RankedGroup, Reason, State};
use strum::{EnumCount, VariantArray};

/// Prints as in "it beats the next group on …".
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, EnumCount, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Advantage {
    Cost,
    #[strum(to_string = "node size")]
    Size,
    Risk,
    Spread,
    #[strum(to_string = "recent failures")]
    Failures,
    #[strum(to_string = "your hints")]
    Hints,
}

impl Advantage {
    fn of(reason: &Reason) -> Option<Self> {
        Some(match reason {
            Reason::Base
            | Reason::Accelerator
            | Reason::Architecture
            | Reason::Hold(_)
            | Reason::Unreadable(_) => return None,
            Reason::Market(_)
            | Reason::SpotWithoutSaving
            | Reason::UnitPrice { .. }
            | Reason::Commitment { .. }
            | Reason::Reservation(_) => Self::Cost,
            Reason::Price { .. } | Reason::Oversize { .. } | Reason::NoFit => Self::Size,
            Reason::Risk { .. } => Self::Risk,
            Reason::PoolSpread { .. }
            | Reason::PoolShare { .. }
            | Reason::SpotSpread
            | Reason::ZoneNodes { .. }
            | Reason::ZoneSpread { .. } => Self::Spread,
            Reason::Interruptions { .. } | Reason::NextTry { .. } => Self::Failures,
            Reason::Hint { .. } | Reason::Rule { .. } | Reason::Tag => Self::Hints,
        })
    }
}

/// What a group would rank by if nothing were held.
#[derive(Clone, Copy, Debug)]
pub struct Merit {
    tier: Option<i64>,
    points: [f32; Advantage::COUNT],
}

impl Merit {
    pub fn of(group: &RankedGroup) -> Self {
        let mut points = [0.0; Advantage::COUNT];
        for (kind, term) in group.terms.iter().filter_map(|term| Some((Advantage::of(&term.reason)?, term))) {
            points.get_mut(kind as usize).into_iter().for_each(|sum| *sum += term.points as f32);
        }
        Self { tier: group.tier.as_ref().map(|tier| tier.priority), points }
    }

    pub fn exceeds(&self, other: &Self) -> bool {
        (self.tier, self.points.iter().sum::<f32>()) > (other.tier, other.points.iter().sum())
    }

    /// Where its lead is largest. `None` where the user's tiers decide.
    pub fn lead_over(&self, other: &Self) -> Option<Advantage> {
        let leads =
            self.points.iter().zip(other.points).map(|(own, other)| own - other).zip(Advantage::VARIANTS);
        leads.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, kind)| *kind).filter(|_| self.tier == other.tier)
    }
}

impl RankedGroup {
    /// Whether nothing but a hold keeps it from ranking above `other`.
    pub fn would_outrank(&self, other: &Self) -> bool {
        self.state == State::Held
            && self.priority < other.priority
            && other.overridden_by.is_none()
            && Merit::of(self).exceeds(&Merit::of(other))
    }
}
