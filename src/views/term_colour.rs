//! The colour in which the status page draws each term.

use crate::model::Reason;

/// Terms of one sort share a colour.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TermColour {
    Market,
    UnitPrice,
    Size,
    Risk,
    PoolSpread,
    ZoneSpread,
    Interruptions,
    Hints,
}

impl TermColour {
    /// `None` for a term that is not drawn: the base is the same for all, and a demotion would dwarf the rest.
    pub fn of(reason: &Reason) -> Option<Self> {
        Some(match reason {
            Reason::Base
            | Reason::Accelerator
            | Reason::Architecture
            | Reason::Hold(_)
            | Reason::Unreadable(_) => return None,
            Reason::Market(_) | Reason::SpotWithoutSaving => Self::Market,
            Reason::UnitPrice { .. } => Self::UnitPrice,
            Reason::Price { .. } | Reason::Oversize { .. } | Reason::NoFit => Self::Size,
            Reason::Risk { .. } => Self::Risk,
            Reason::PoolSpread { .. } | Reason::PoolShare { .. } | Reason::SpotSpread => Self::PoolSpread,
            Reason::ZoneNodes { .. } | Reason::ZoneSpread { .. } => Self::ZoneSpread,
            Reason::Interruptions { .. } | Reason::NextTry { .. } => Self::Interruptions,
            Reason::Hint { .. }
            | Reason::Rule { .. }
            | Reason::Tag
            | Reason::Reservation(_)
            | Reason::Commitment { .. } => Self::Hints,
        })
    }

    pub fn css(self) -> &'static str {
        match self {
            Self::Market => "--colour:#3f9e6b",
            Self::UnitPrice => "--colour:#3b7ddd",
            Self::Size => "--colour:#8fc1ee",
            Self::Risk => "--colour:#e08a1e",
            Self::PoolSpread => "--colour:#9265d1",
            Self::ZoneSpread => "--colour:#cfaeea",
            Self::Interruptions => "--colour:#d4569b",
            Self::Hints => "--colour:#8a8f3a",
        }
    }
}
