//! The colour in which the status page draws each term.

use crate::model::Reason;

/// Prints as its label in the legend.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum TermColour {
    Market,
    #[strum(to_string = "cost of the pods")]
    UnitPrice,
    #[strum(to_string = "instance price and size")]
    Size,
    Risk,
    #[strum(to_string = "pool spread")]
    PoolSpread,
    #[strum(to_string = "zone spread")]
    ZoneSpread,
    #[strum(to_string = "interruptions and dry tries")]
    Interruptions,
    #[strum(to_string = "hints and reservations")]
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
