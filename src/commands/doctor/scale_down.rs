//! The autoscaler's settings that would defeat a move: it must buy nodes for placeholders, and remove emptied ones.

use super::{Check, Verdict};
use crate::{
    model::{AUTOSCALING_OPTION, Group, MoveSettings},
    sources::autoscaler_flags::{Autoscaler, is_off},
};
use jiff::SignedDuration;

const DEFAULT_WAIT: SignedDuration = SignedDuration::from_mins(10);

/// `placeholder_priority` is an error where it cannot be read.
pub fn examine(
    autoscaler: &Autoscaler,
    settings: &MoveSettings,
    placeholder_priority: &Result<i32, String>,
    groups: &[Group],
) -> Vec<Check> {
    let name = &autoscaler.name;
    let enabled = autoscaler.check("scale-down", "scale-down-enabled", |value| match value.is_some_and(is_off) {
        true => (
            Verdict::Fail,
            format!("{name} has --scale-down-enabled=false, so a move would buy a node and free none; remove that flag"),
        ),
        false => (Verdict::Pass, format!("{name} removes emptied nodes")),
    });
    let wait = |title, flag| {
        autoscaler.check(title, flag, |value| judge_wait(&format!("{name} has --{flag}"), value, settings))
    };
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
    let tagged = groups.iter().filter_map(|group| {
        let value = group.tags.get(&format!("{AUTOSCALING_OPTION}scaledownunneededtime"))?;
        let (verdict, detail) =
            judge_wait(&format!("{} is tagged scaledownunneededtime", group.name), Some(value), settings);
        (verdict != Verdict::Pass).then(|| verdict.on("autoscaler's unneeded time", detail))
    });
    let waits = [
        wait("unneeded time", "scale-down-unneeded-time"),
        wait("delay after add", "scale-down-delay-after-add"),
    ];
    [enabled, cutoff].into_iter().chain(waits).chain(tagged).collect()
}

fn judge_wait(setting: &str, value: Option<&str>, settings: &MoveSettings) -> (Verdict, String) {
    let Ok(wait) = value.map_or(Ok(DEFAULT_WAIT), str::parse::<SignedDuration>) else {
        return (
            Verdict::NotRun,
            format!("{setting}={}, which is not a duration", value.unwrap_or_default()),
        );
    };
    let (has, longest) = (format!("{setting}={wait:#}"), settings.longest_wait_for_removal());
    if wait < longest {
        (Verdict::Pass, format!("{has}, within the {longest:#} that a move waits for its node to go"))
    } else {
        let fix = "shorten it, or raise --return-timeout, of which that wait is six times";
        (
            Verdict::Fail,
            format!(
                "{has}, but a move is undone if its emptied node is still there after {longest:#}; {fix}"
            ),
        )
    }
}
