//! One hold for each thing that failed, for as long as no launch shows that it is over.

use super::{evidence::Evidence, recovery::Failed};
use crate::model::{Cause, FAILURE_MEMORY, Hold, Origin, RETRY_GAP, Reach, shifted};
use std::collections::{BTreeMap, BTreeSet};

pub fn holds(evidence: &Evidence) -> Vec<Hold> {
    let mut by_reach: BTreeMap<&Reach, Vec<&Failed>> = BTreeMap::new();
    for failed in &evidence.failures {
        // A shortage that AWS met by itself, in a zone that it does not name, says nothing of the next scale-up.
        let is_vague = failed.failure.origin == Origin::Aws
            && failed.diagnosis.cause == Cause::NoCapacity
            && failed.diagnosis.zone.is_none();
        if !is_vague {
            by_reach.entry(&failed.diagnosis.reach).or_default().push(failed);
        }
    }
    by_reach.into_values().filter_map(|failures| hold(&failures, evidence)).collect()
}

/// The hold runs from the last failure, and doubles with each separate scale-up that failed before it.
fn hold(oldest_first: &[&Failed], Evidence { settings, successes, snapshot, .. }: &Evidence) -> Option<Hold> {
    let first = settings.failure_hold;
    let longest = settings.failure_hold_max.max(first);
    let still_in_force =
        oldest_first.iter().rev().take_while(|failed| shifted(failed.failure.last, longest) > snapshot.now);
    let (latest, reach) =
        still_in_force.clone().find_map(|failed| Some((failed, successes.left_of(failed)?)))?;
    let Failed { failure, diagnosis, .. } = latest;
    let remembered = oldest_first.iter().filter(|earlier| {
        failure.last.duration_since(earlier.failure.last) < FAILURE_MEMORY
            && successes.left_of(earlier).is_some()
    });
    let mut starts: Vec<_> = remembered
        .filter(|earlier| earlier.failure.origin == Origin::ScaleUp)
        .map(|earlier| earlier.began)
        .collect();
    starts.sort();
    // Groups that share the pools and fail together have met one shortage.
    starts.dedup_by(|later, earlier| later.duration_since(*earlier) < RETRY_GAP);
    let separate = starts.len().max(1);
    let length = first.saturating_mul(1 << (separate - 1).min(30)).min(longest);

    let repeats = if separate > 1 { format!(" (failure {separate} in a row)") } else { String::new() };
    let own = if failure.origin == Origin::Aws { ", in a launch of AWS's own" } else { "" };
    let message = if failure.message.is_empty() { "AWS gave no reason" } else { &failure.message };
    let evidence =
        format!("{} failed to launch at {:.0}{own}{repeats}: {message}", failure.group, failure.last);
    let lately = still_in_force.filter(|earlier| shifted(earlier.failure.last, length) > snapshot.now);
    let failed: BTreeSet<_> = lately.map(|earlier| earlier.failure.group.clone()).collect();
    Some(Hold {
        zone: diagnosis.zone.clone(),
        failed,
        ..Hold::new(diagnosis.cause, reach, evidence, Some(shifted(failure.last, length)))
    })
}
