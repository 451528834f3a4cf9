//! The recent failures and launches of groups that still exist, each with what it means.

use super::{
    classify::classify,
    recovery::{Failed, Successes},
};
use crate::{
    inputs::snapshot::Snapshot,
    model::{Backoff, Failure, GroupName, Origin, Settings},
    scheduling::node_template::NodeTemplate,
};
use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

/// A failed launch this long before a Backoff began is taken as its reason.
const BACKOFF_LAG: SignedDuration = SignedDuration::from_mins(15);
/// AWS retries a launch after up to 10 minutes, and has been seen to take 32. The autoscaler comes
/// back later than the first, since a hold lasts 10, and it stops AWS's retries by lowering the size.
const USUAL_RETRY: SignedDuration = SignedDuration::from_secs(10 * 60 + 30);
const SLOWEST_RETRY: SignedDuration = SignedDuration::from_mins(33);

pub struct Evidence<'a> {
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    pub groups: HashMap<&'a GroupName, &'a NodeTemplate<'a>>,
    /// Oldest first.
    pub failures: Vec<Failed<'a>>,
    pub successes: Successes<'a>,
}

impl<'a> Evidence<'a> {
    pub fn new(snapshot: &'a Snapshot, groups: &'a [NodeTemplate<'a>], settings: &'a Settings) -> Self {
        let is_quiet = snapshot.activities.failures.is_empty() && snapshot.backoffs.is_empty();
        let groups: HashMap<_, _> =
            groups.iter().filter(|_| !is_quiet).map(|template| (&template.group.name, template)).collect();
        let successes = Successes::new(&snapshot.activities, &groups);
        let recent = snapshot
            .activities
            .failures
            .iter()
            .filter(|failure| snapshot.now.duration_since(failure.last) < settings.lookback());
        let failed = |failure: &'a Failure| {
            let template = *groups.get(&failure.group)?;
            let diagnosis = classify(failure, template);
            let has_passed = diagnosis.may_be_passing && successes.beside(failure);
            (!has_passed).then_some(Failed { failure, template, diagnosis, began: failure.first })
        };
        let mut failures: Vec<_> = recent.filter_map(failed).collect();
        failures.sort_by_key(|failed| (failed.failure.first, failed.failure));
        link_retries(&mut failures, snapshot);
        failures.sort_by_key(|failed| (failed.failure.last, failed.failure));
        Self { snapshot, settings, groups, failures, successes }
    }

    /// Whether a failed launch tells why the autoscaler backed off.
    pub fn explains(&self, backoff: &Backoff) -> bool {
        let is_behind_it = |failed: &Failed| {
            failed.failure.group == backoff.group
                && backoff.since.duration_since(failed.failure.last) < BACKOFF_LAG
        };
        !backoff.timed_out && self.failures.iter().any(is_behind_it)
    }
}

/// Gives each retry the start of the scale-up that it repeats. `failures` are in the order of their starts.
fn link_retries(failures: &mut [Failed], snapshot: &Snapshot) {
    let mut runs: HashMap<&GroupName, (Timestamp, Timestamp)> = HashMap::default();
    for Failed { failure, template, began, .. } in
        failures.iter_mut().filter(|failed| failed.failure.origin == Origin::ScaleUp)
    {
        let (run_began, run_last) = runs.entry(&failure.group).or_insert((failure.first, failure.last));
        let gap = failure.first.duration_since(*run_last);
        let is_in_time =
            gap <= USUAL_RETRY || (gap <= SLOWEST_RETRY && template.group.is_short(&snapshot.catalog));
        if !is_in_time || failure.requested_at > Some(*run_last) {
            *run_began = failure.first;
        }
        (*began, *run_last) = (*run_began, failure.last.max(*run_last));
    }
}
