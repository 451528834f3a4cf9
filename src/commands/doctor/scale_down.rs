//! The autoscaler's settings that would defeat a move: it must buy nodes for placeholders, and remove emptied ones.

use super::{Check, Verdict};
use crate::sources::autoscaler_flags::{Autoscaler, is_off};

/// `placeholder_priority` is an error where it cannot be read.
pub fn examine(autoscaler: &Autoscaler, placeholder_priority: &Result<i32, String>) -> Vec<Check> {
    let name = &autoscaler.name;
    let enabled = autoscaler.check("scale-down", "scale-down-enabled", |value| match value.is_some_and(is_off) {
        true => (
            Verdict::Fail,
            format!("{name} has --scale-down-enabled=false, so a move would buy a node and free none; remove that flag"),
        ),
        false => (Verdict::Pass, format!("{name} removes emptied nodes")),
    });
    let cutoff = autoscaler.check("priority cutoff", "expendable-pods-priority-cutoff", |value| {
        let cutoff = value.and_then(|value| value.parse().ok()).unwrap_or(crate::model::EXPENDABLE_BELOW);
        match placeholder_priority {
            Err(why) => (Verdict::NotRun, why.clone()),
            Ok(priority) if *priority >= cutoff => {
                (Verdict::Pass, format!("{name} buys nodes for placeholders, whose priority is {priority}"))
            }
            Ok(priority) => (
                Verdict::Fail,
                format!(
                    "{name} has --expendable-pods-priority-cutoff={cutoff}, so it buys no node for placeholders, whose priority is {priority}; lower that flag, or give --placeholder-priority-class a class of {cutoff} with preemptionPolicy: Never"
                ),
            ),
        }
    });
    vec![enabled, cutoff]
}
