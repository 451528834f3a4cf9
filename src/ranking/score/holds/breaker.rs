//! When several spot groups of a class run dry in a row, the rest are not worth a try.

use crate::model::{Cause, Class, GroupName, Hold, Reach, Settings, shifted, text::some_of};
use jiff::{SignedDuration, Timestamp};
use std::collections::BTreeSet;

/// A spot group's own launch that ran dry or timed out.
pub struct DryTry<'a> {
    pub class: Class,
    pub group: &'a GroupName,
    pub at: Timestamp,
    /// How long it counts towards the breaker.
    pub hold: SignedDuration,
}

/// A spot launch that succeeded.
pub struct Launch<'a> {
    pub class: Class,
    pub group: &'a GroupName,
    pub at: Timestamp,
}

pub fn holds(tries: &[DryTry], launches: &[Launch], settings: &Settings, now: Timestamp) -> Vec<Hold> {
    let classes: BTreeSet<_> =
        tries.iter().map(|dry| dry.class).filter(|_| settings.breaker_threshold > 0).collect();
    classes.into_iter().filter_map(|class| tripped(class, tries, launches, settings, now)).collect()
}

fn tripped(
    class: Class,
    tries: &[DryTry],
    launches: &[Launch],
    settings: &Settings,
    now: Timestamp,
) -> Option<Hold> {
    let of_class = || tries.iter().filter(|dry| dry.class == class);
    let recent: BTreeSet<_> =
        of_class().map(|dry| dry.at).filter(|at| shifted(*at, settings.breaker_hold) > now).collect();
    recent.into_iter().rev().find_map(|last| {
        let within_one_hold = of_class().filter(|dry| dry.at <= last && shifted(dry.at, dry.hold) >= last);
        let within_one_hold: Vec<_> = within_one_hold.collect();
        // A launch in between shows that spot has not run out, unless its own group then ran dry.
        let ran_dry = |launch: &Launch| {
            within_one_hold.iter().any(|dry| dry.group == launch.group && dry.at >= launch.at)
        };
        let between =
            launches.iter().filter(|launch| launch.class == class && launch.at < last && !ran_dry(launch));
        let row_began = between.map(|launch| launch.at).max();
        let groups: BTreeSet<_> =
            within_one_hold.iter().filter(|dry| Some(dry.at) >= row_began).map(|dry| dry.group).collect();
        (groups.len() >= settings.breaker_threshold as usize).then(|| Hold {
            cause: Cause::Breaker,
            reach: Reach::Spot(class),
            evidence: format!("these ran dry or timed out, the last at {last:.0}: {}", some_of(groups, 3)),
            until: Some(shifted(last, settings.breaker_hold)),
            zone: None,
        })
    })
}
