//! Everything that a user can set about scoring.

use super::{FAILURE_MEMORY, INTERRUPTION_MEMORY};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// The cost of the pods that wait, spread relative to the fleet, tiers, and holds after failed launches
    #[default]
    Balanced,
    /// The Go helper's formula, number for number
    Classic,
}

/// Stored in snapshots and in the annotation, so a new field needs a serde default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub preset: Preset,
    pub base_priority: i64,
    pub bonus_for_spot: i64,
    pub malus_for_ondemand: i64,
    pub malus_for_probability: i64,
    pub malus_for_nodes_distribution: i64,
    pub malus_for_nodes_distribution_az_only: i64,
    pub malus_for_price: i64,
    pub malus_for_unit_price: i64,
    pub malus_for_oversize: i64,
    pub malus_for_interruptions: i64,
    pub tier_width: u32,
    #[serde(default = "yes")]
    pub rank_within_tiers: bool,
    pub ignore_availability_zones: bool,
    pub failure_hold: SignedDuration,
    pub failure_hold_max: SignedDuration,
    pub timeout_hold: SignedDuration,
    pub breaker_threshold: u32,
    pub breaker_hold: SignedDuration,
}

pub fn yes() -> bool {
    true
}

impl Settings {
    pub fn of(preset: Preset) -> Self {
        let by_preset = |balanced, classic| if preset == Preset::Balanced { balanced } else { classic };
        Self {
            preset,
            base_priority: 1000,
            bonus_for_spot: 100,
            malus_for_ondemand: 500,
            malus_for_probability: by_preset(75, 150),
            malus_for_nodes_distribution: by_preset(5, 10),
            malus_for_nodes_distribution_az_only: 10,
            malus_for_price: by_preset(0, 100),
            malus_for_unit_price: 7,
            malus_for_oversize: 5,
            malus_for_interruptions: 300,
            tier_width: 20,
            rank_within_tiers: true,
            ignore_availability_zones: false,
            failure_hold: match preset {
                Preset::Balanced => SignedDuration::from_mins(10),
                Preset::Classic => SignedDuration::ZERO,
            },
            failure_hold_max: SignedDuration::from_hours(1),
            timeout_hold: SignedDuration::from_mins(45),
            breaker_threshold: 3,
            breaker_hold: SignedDuration::from_mins(10),
        }
    }

    /// The least lead that puts a group in a tier of its own.
    pub fn tier_step(&self) -> i64 {
        self.tier_width.max(1).into()
    }

    pub fn learns_from_failures(&self) -> bool {
        self.failure_hold.is_positive()
    }

    /// How far back evidence can still change a score.
    pub fn lookback(&self) -> SignedDuration {
        let longest_hold =
            self.failure_hold.max(self.failure_hold_max).max(self.timeout_hold).max(self.breaker_hold);
        FAILURE_MEMORY.saturating_add(longest_hold).max(INTERRUPTION_MEMORY)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::of(Preset::default())
    }
}
