//! What is worth knowing of a group at a glance, in a few words each.

use crate::model::Reason;
use crate::model::{Os, RankedGroup, Reach, State, text::some_of};
use std::collections::BTreeSet;

/// `amd64`, `arm64 GPU`, `amd64 Windows`.
pub fn kind(group: &RankedGroup) -> String {
    let os = if group.os == Os::Windows { " Windows" } else { "" };
    group.class.map_or("-".to_owned(), |class| format!("{class}{os}"))
}

/// The reasons why it may not grow.
pub fn troubles(group: &RankedGroup) -> Vec<String> {
    let state = match (group.state, group.demoted_by().or(group.holds.first().map(|hold| &**hold))) {
        (State::Held, Some(hold)) => Some(format!("held: {}", hold.cause.in_words())),
        (State::Healthy, Some(_)) => Some(partly_held(group)),
        (State::Healthy, None) => None,
        (other, _) => Some(other.to_string()),
    };
    state.into_iter().chain(group.at_maximum.then(|| "at its maximum".to_owned())).collect()
}

fn partly_held(group: &RankedGroup) -> String {
    let zones = group.holds.iter().map(|hold| match &hold.reach {
        Reach::Pools(pools) => Some(&pools.zone),
        Reach::Spot(_, zone) => zone.as_ref(),
        _ => hold.zone.as_ref(),
    });
    match zones.collect::<Option<BTreeSet<_>>>().filter(|zones| zones.len() < group.zones.len()) {
        Some(zones) => format!("partly held: {}", some_of(zones, 2)),
        None => "partly held".to_owned(),
    }
}

/// How it was set up.
pub fn settings(group: &RankedGroup) -> Vec<String> {
    let is_overridden = group.overridden_by.is_some() && group.state != State::Disabled;
    let is_discounted = group.assumptions.iter().any(|assumption| !assumption.is_missing_data());
    let badges = [
        (!group.taints.is_empty()).then(|| format!("taint {}", some_of(&group.taints, 2))),
        group.has_unknown_taints.then(|| "taints unknown".to_owned()),
        group
            .terms
            .iter()
            .any(|term| term.reason == Reason::Architecture)
            .then(|| "no arm64 node yet".to_owned()),
        is_overridden.then(|| "priority set by you".to_owned()),
        is_discounted.then(|| "discounted".to_owned()),
    ];
    badges.into_iter().flatten().collect()
}
