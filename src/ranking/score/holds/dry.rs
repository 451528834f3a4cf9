//! Which spot groups are dry: a scale-up of theirs could not be filled in any of their zones.

use super::{evidence::Evidence, recovery::Failed};
use crate::{
    model::{Backoff, Cause, GroupName, Market, Origin, Settings, shifted},
    scheduling::node_template::NodeTemplate,
};
use jiff::{SignedDuration, Timestamp};
use std::collections::BTreeMap;

/// After failing in one zone, AWS goes on to the next within seconds.
const NEXT_ZONE_WITHIN: SignedDuration = SignedDuration::from_secs(45);

pub struct DryTry<'a> {
    pub template: &'a NodeTemplate<'a>,
    /// The scale-up's first failure, and its last.
    pub began: Timestamp,
    pub at: Timestamp,
    /// AWS reported no failure, so pods waited until the autoscaler gave up.
    pub timed_out: bool,
}

impl DryTry<'_> {
    /// When it stops counting towards the breaker.
    pub fn counts_until(&self, settings: &Settings) -> Timestamp {
        shifted(self.at, if self.timed_out { settings.timeout_hold } else { settings.failure_hold })
    }
}

/// Also gives the time at which a scale-up that AWS may still fill will count as dry.
pub fn tries<'a>(evidence: &Evidence<'a>) -> (Vec<DryTry<'a>>, Option<Timestamp>) {
    let snapshot = evidence.snapshot;
    let mut unfilled: BTreeMap<&GroupName, Vec<&Failed>> = BTreeMap::new();
    for failed @ Failed { failure, diagnosis, .. } in &evidence.failures {
        if (failure.origin, diagnosis.cause, diagnosis.market)
            == (Origin::ScaleUp, Cause::NoCapacity, Market::Spot)
            && !evidence.successes.filled(failed)
        {
            unfilled.entry(&failure.group).or_default().push(failed);
        }
    }
    let (mut tries, mut undecided) = (Vec::new(), Vec::new());
    for (name, mut failures) in unfilled {
        let Some(&Failed { failure, template, began, .. }) = failures.last().copied() else { continue };
        failures.retain(|failed| failed.began == began);
        let has_failed_in = |zone| {
            failures.iter().any(|failed| failed.diagnosis.zone.as_ref().is_none_or(|failed| failed == zone))
        };
        let is_given_up =
            |backoff: &Backoff| backoff.group == *name && backoff.since >= began && !backoff.refused;
        let launched = evidence.successes.of_group(name).next().map(|latest| latest.event.at);
        // A launch in between means that these are the failures of a later scale-up.
        let unfilled_since = if launched < Some(began) { began } else { failure.last };
        let decided_at = shifted(unfilled_since, NEXT_ZONE_WITHIN);
        if template.group.zones.iter().all(has_failed_in)
            || snapshot.backoffs.iter().any(is_given_up)
            || decided_at <= snapshot.now
        {
            tries.push(DryTry { template, began: unfilled_since, at: failure.last, timed_out: false });
        } else {
            undecided.push(decided_at);
        }
    }
    tries.extend(snapshot.backoffs.iter().filter_map(|backoff| of_backoff(backoff, evidence)));
    (tries, undecided.into_iter().min())
}

/// A Backoff with no failed launch behind it is a scale-up that brought no nodes.
fn of_backoff<'a>(backoff: &Backoff, evidence: &Evidence<'a>) -> Option<DryTry<'a>> {
    let template = *evidence.groups.get(&backoff.group)?;
    let has_launched =
        evidence.successes.of_group(&backoff.group).any(|success| success.event.at > backoff.last_seen);
    (template.group.next_market() == Market::Spot
        && !backoff.refused
        && !has_launched
        && !evidence.explains(backoff))
    .then_some(DryTry { template, began: backoff.since, at: backoff.since, timed_out: backoff.timed_out })
}
