//! The flags behind `Settings`. Each is optional, so that it can override stored settings.

use super::values;
use crate::model::{Preset, Settings};
use clap::Args;
use jiff::SignedDuration;

#[derive(Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Scoring")]
pub struct ScoringFlags {
    /// The scoring formula
    #[arg(long, value_parser = values::variant::<Preset>(), hide_possible_values = true, value_name = "balanced|classic")]
    pub preset: Option<Preset>,
    /// The score that every group starts from
    #[arg(long, value_name = "POINTS")]
    base_priority: Option<i64>,
    /// Added to a spot group
    #[arg(long, value_name = "POINTS")]
    bonus_for_spot: Option<i64>,
    /// Taken from an on-demand group
    #[arg(long, value_name = "POINTS")]
    malus_for_ondemand: Option<i64>,
    /// Taken from a spot group for each step on AWS's scale of interruption rates, from 0 (under 5% a month) to 4 (over 20%)
    #[arg(long, value_name = "POINTS")]
    malus_for_probability: Option<i64>,
    /// Taken from a spot group for each node in its pool; under balanced, for each 1% of the capacity of a fleet over 100 nodes
    #[arg(long, value_name = "POINTS")]
    malus_for_nodes_distribution: Option<i64>,
    /// The same for nodes in a group's zone; under balanced, for those above the emptiest zone
    #[arg(long, value_name = "POINTS")]
    malus_for_nodes_distribution_az_only: Option<i64>,
    /// Taken for each dollar that one instance costs an hour
    #[arg(long, value_name = "POINTS")]
    malus_for_price: Option<i64>,
    /// Taken for each 1% by which the pods would cost more on it than on the cheapest group (balanced only)
    #[arg(long, value_name = "POINTS")]
    malus_for_unit_price: Option<i64>,
    /// Taken for each 1% by which a group's nodes are larger than suits the fleet's size (balanced only)
    #[arg(long, value_name = "POINTS")]
    malus_for_oversize: Option<i64>,
    /// A group less than this far below a better one ties with it, so that the best fit wins (balanced only)
    #[arg(long, value_name = "POINTS")]
    tier_width: Option<u32>,
    /// Order the groups within each tier of the tiers hint by their scores; false leaves a tier a tie, so that only failures move anything
    #[arg(long, value_name = "BOOL", value_parser = values::boolean, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub rank_within_tiers: Option<bool>,
    /// Count a spot type's nodes over all zones, and leave out spot's price term
    #[arg(long, value_name = "BOOL", value_parser = values::boolean, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_availability_zones: Option<bool>,
    /// How long a first failed launch demotes the groups that would fail too; 0s turns off all learning from failures
    #[arg(long, value_name = "DURATION", value_parser = values::signed_duration, help_heading = "Failures")]
    failure_hold: Option<SignedDuration>,
    /// The length at which a hold stops doubling
    #[arg(long, value_name = "DURATION", value_parser = values::signed_duration, help_heading = "Failures")]
    failure_hold_max: Option<SignedDuration>,
    /// How long a group is demoted after the autoscaler gave up waiting for its nodes
    #[arg(long, value_name = "DURATION", value_parser = values::signed_duration, help_heading = "Failures")]
    timeout_hold: Option<SignedDuration>,
    /// How many spot groups of one class must run dry before all its spot is demoted; 0 turns the breaker off
    #[arg(long, value_name = "GROUPS", help_heading = "Failures")]
    breaker_threshold: Option<u32>,
    /// How long the breaker lasts at most, after the last of them
    #[arg(long, value_name = "DURATION", value_parser = values::signed_duration, help_heading = "Failures")]
    breaker_hold: Option<SignedDuration>,
    /// Taken from a spot group times the share of its pool that was interrupted lately
    #[arg(long, value_name = "POINTS", help_heading = "Failures")]
    malus_for_interruptions: Option<i64>,
}

impl ScoringFlags {
    /// `stored` with these flags on top. A change of preset also changes what was at its default.
    pub fn over(&self, stored: &Settings) -> Settings {
        let preset = self.preset.unwrap_or(stored.preset);
        let (old_defaults, defaults) = (Settings::of(stored.preset), Settings::of(preset));
        macro_rules! settings {
            ($($field:ident),*) => {
                Settings {
                    preset,
                    $($field: self.$field.unwrap_or(if stored.$field == old_defaults.$field { defaults.$field } else { stored.$field })),*
                }
            };
        }
        settings!(
            base_priority,
            bonus_for_spot,
            malus_for_ondemand,
            malus_for_probability,
            malus_for_nodes_distribution,
            malus_for_nodes_distribution_az_only,
            malus_for_price,
            malus_for_unit_price,
            malus_for_oversize,
            malus_for_interruptions,
            tier_width,
            rank_within_tiers,
            ignore_availability_zones,
            failure_hold,
            failure_hold_max,
            timeout_hold,
            breaker_threshold,
            breaker_hold
        )
    }
}

/// Adds each preset's default to a scoring flag's help, from the settings themselves.
pub fn with_default(arg: clap::Arg) -> clap::Arg {
    let default = |preset| {
        let settings = serde_json::to_value(Settings::of(preset)).ok()?;
        let text = settings.get(arg.get_id().as_str())?.to_string().replace('"', "");
        Some(text.parse::<SignedDuration>().map_or(text, |duration| format!("{duration:#}")))
    };
    let Some((balanced, classic)) = default(Preset::Balanced).zip(default(Preset::Classic)) else {
        return arg;
    };
    let differs = balanced != classic && arg.get_id() != "preset";
    let defaults = if differs { format!("{balanced}; {classic} under classic") } else { balanced };
    let help =
        format!("{} [default: {defaults}]", arg.get_help().map(ToString::to_string).unwrap_or_default());
    arg.help(help).allow_negative_numbers(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_preset_brings_its_defaults_and_keeps_what_the_user_set() {
        let stored = Settings { base_priority: 7, ..Settings::default() };
        let flags = ScoringFlags { preset: Some(Preset::Classic), tier_width: Some(3), ..Default::default() };
        assert_eq!(
            flags.over(&stored),
            Settings { base_priority: 7, tier_width: 3, ..Settings::of(Preset::Classic) }
        );
    }
}
