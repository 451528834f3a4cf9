//! The flags behind `MoveSettings`. Each is optional, so that it can override the controller's.

use super::values;
use crate::{
    model::{Concurrency, MoveSettings, Window},
    sources::autoscaler_flags::Autoscaler,
};
use clap::Args;
use jiff::SignedDuration;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Moves")]
pub struct MoveFlags {
    /// Move the pods of on-demand nodes back to spot, for groups that a returnToSpot rule selects; this evicts pods [default: false]
    #[arg(long, value_name = "BOOL", value_parser = values::boolean, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    return_to_spot: Option<bool>,
    /// Empty nodes whose pods fit on free room or on cheaper new nodes, for groups that a consolidate rule selects; this evicts pods [default: false]
    #[arg(long, value_name = "BOOL", value_parser = values::boolean, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    consolidate: Option<bool>,
    /// Also move the only replica of a Deployment, so that two of its pods run for a few minutes [default: false]
    #[arg(long, value_name = "BOOL", value_parser = values::boolean, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    restart_single_replicas: Option<bool>,
    /// The least age of a node that is moved; consolidation also waits until its pods have been the same for a third of this [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = values::signed_duration)]
    return_after: Option<SignedDuration>,
    /// How many nodes move at once, up to 50, or what share of them; an emptied node that waits to be removed counts only in a consolidation [default: 1; 10% with --consolidate]
    #[arg(long, value_name = "NODES")]
    return_concurrency: Option<Concurrency>,
    /// Start moves only at this time of day in UTC, such as 22:00-06:00 [default: any]
    #[arg(long, value_name = "FROM-TO")]
    return_window: Option<Window>,
    /// How long to wait for room; every other wait of a move is in proportion, such as the tenth of it for which a replacement must have been Ready [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = values::interval)]
    return_timeout: Option<std::time::Duration>,
    /// The namespace for placeholder pods, which should hold nothing else [default: ca-priority-helper-placeholders]
    #[arg(long, value_name = "NAME", value_parser = values::object_name)]
    placeholder_namespace: Option<String>,
    /// The image of a placeholder [default: registry.k8s.io/pause:3.10]
    #[arg(long, value_name = "IMAGE")]
    placeholder_image: Option<String>,
    /// A PriorityClass that keeps placeholders from preempting other pods; the chart makes one [default: none]
    #[arg(long, value_name = "NAME", value_parser = values::object_name)]
    placeholder_priority_class: Option<String>,
    /// cluster-autoscaler's flags, where its Deployment cannot be read, such as "--skip-nodes-with-local-storage=false" [default: read from its Deployment]
    #[arg(long, value_name = "FLAGS", value_parser = autoscaler_flags, allow_hyphen_values = true)]
    autoscaler_flags: Option<String>,
}

fn autoscaler_flags(text: &str) -> Result<String, String> {
    if !text.is_empty() && !text.trim_start().starts_with('-') {
        return Err(
            "write them as on the autoscaler's command line, such as --skip-nodes-with-local-storage=false"
                .to_owned(),
        );
    }
    Autoscaler::stated(text).settings().map(|_| text.to_owned())
}

impl MoveFlags {
    pub fn over(&self, stored: Option<&MoveSettings>) -> MoveSettings {
        let (flags, stored) = (self.clone(), stored.cloned().unwrap_or_default());
        MoveSettings {
            return_to_spot: flags.return_to_spot.unwrap_or(stored.return_to_spot),
            least_age: flags.return_after.unwrap_or(stored.least_age),
            concurrency: flags.return_concurrency.or(stored.concurrency),
            consolidates: flags.consolidate.unwrap_or(stored.consolidates),
            restarts_single_replicas: flags
                .restart_single_replicas
                .unwrap_or(stored.restarts_single_replicas),
            window: flags.return_window.or(stored.window),
            timeout: flags
                .return_timeout
                .and_then(|timeout| timeout.try_into().ok())
                .unwrap_or(stored.timeout),
            placeholder_namespace: flags.placeholder_namespace.unwrap_or(stored.placeholder_namespace),
            placeholder_image: flags.placeholder_image.unwrap_or(stored.placeholder_image),
            autoscaler_flags: flags.autoscaler_flags.or(stored.autoscaler_flags),
            placeholder_priority_class: flags
                .placeholder_priority_class
                .or(stored.placeholder_priority_class),
        }
    }
}
