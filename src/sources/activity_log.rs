//! Folds overlapping pages of scaling activities into a small record. Adding one twice changes nothing.

use super::{Board, board::replace};
use crate::{
    aws::{Activity, Ending, Outcome},
    model::{Activities, Failure, InstanceEvent, LAUNCHES_PER_GROUP, RETRY_GAP, Source},
    ranking::record::Record,
};
use jiff::Timestamp;
use std::collections::BTreeSet;

/// Bounds on what is kept of one group, newest first. A hold stops doubling long before.
const FAILURES_PER_GROUP: usize = 50;
const LOSSES_PER_GROUP: usize = 500;

/// Adds the activities that were stored with the last write, for as long as AWS's own are incomplete.
pub fn carry_over(board: &Board) {
    board.update(Source::Activities, |inputs| {
        let Some(Record { activities: carried, .. }) = &inputs.record else { return false };
        let mut all = (*inputs.facts.activities).clone();
        all.failures.extend(carried.failures.iter().cloned());
        all.launches.extend(carried.launches.iter().cloned());
        replace(&mut inputs.facts.activities, merged(&all, &[], Timestamp::MIN))
    });
}

pub fn merged(before: &Activities, new: &[Activity], forget_before: Timestamp) -> Activities {
    let Activities { mut failures, mut launches, mut starting, mut interruptions, mut vanished } =
        before.clone();
    for Activity { event, outcome, .. } in new {
        let InstanceEvent { group, zone, subnet, .. } = event.clone();
        match *outcome {
            // A request that is still waiting for its instance shows nothing yet.
            Outcome::Launching if event.instance.is_some() => starting.push(event.clone()),
            Outcome::Launched => launches.push(event.clone()),
            Outcome::Terminated(Ending::Interrupted) => interruptions.push(event.clone()),
            Outcome::Terminated(Ending::Vanished) => vanished.push(event.clone()),
            Outcome::Failed { ref message, at, origin, requested_at } => failures.push(Failure {
                group,
                first: at,
                last: at,
                zone,
                subnet,
                message: message.clone(),
                origin,
                requested_at,
            }),
            _ => {}
        }
    }
    let finished: BTreeSet<_> = new
        .iter()
        .filter(|activity| activity.is_finished)
        .map(|activity| (&activity.event.instance, activity.event.at))
        .collect();
    starting.retain(|event| !finished.contains(&(&event.instance, event.at)));
    fn likeness(failure: &Failure) -> impl Ord + '_ {
        (&failure.group, &failure.zone, &failure.subnet, &failure.message, failure.origin)
    }
    failures.sort_by(|a, b| likeness(a).cmp(&likeness(b)).then(a.first.cmp(&b.first)));
    failures.dedup_by(|retry, run| {
        let is_retry = likeness(retry) == likeness(run) && retry.first.duration_since(run.last) < RETRY_GAP;
        if is_retry {
            (run.last, run.requested_at) =
                (run.last.max(retry.last), run.requested_at.max(retry.requested_at));
        }
        is_retry
    });
    failures.retain(|failure| failure.last >= forget_before);
    let recent = |mut events: Vec<InstanceEvent>, limit| {
        events.retain(|event| event.at >= forget_before);
        newest(events, limit, |a, b| a.group == b.group)
    };
    Activities {
        failures: newest(failures, FAILURES_PER_GROUP, |a, b| a.group == b.group),
        launches: recent(launches, LAUNCHES_PER_GROUP),
        starting: recent(starting, LAUNCHES_PER_GROUP),
        interruptions: recent(interruptions, LOSSES_PER_GROUP),
        vanished: recent(vanished, LOSSES_PER_GROUP),
    }
}

/// Items sort by group and then by time.
fn newest<T: Ord + Clone>(mut items: Vec<T>, limit: usize, same_group: fn(&T, &T) -> bool) -> Vec<T> {
    items.sort();
    items.dedup();
    items
        .chunk_by(same_group)
        .flat_map(|group| group.iter().skip(group.len().saturating_sub(limit)))
        .cloned()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed(second: i64) -> Activity {
        let at = Timestamp::from_second(second).unwrap();
        let event = InstanceEvent { group: "a".into(), at, instance: None, zone: None, subnet: None };
        let outcome =
            Outcome::Failed { message: "dry".into(), at, origin: Default::default(), requested_at: None };
        Activity { id: second.to_string(), event, outcome, is_finished: true }
    }

    #[test]
    fn retries_of_one_launch_fold_into_one_failure_whatever_the_overlap() {
        let all: Vec<_> = (1000..4000).chain([4299, 5]).map(failed).collect();
        let since = Timestamp::from_second(100).unwrap();
        let at_once = merged(&Activities::default(), &all, since);
        let runs: Vec<_> =
            at_once.failures.iter().map(|f| (f.first.as_second(), f.last.as_second())).collect();
        assert_eq!(runs, [(1000, 3999), (4299, 4299)]);
        let in_pieces = [&all[2000..], &all[..2500], &all[100..200]]
            .iter()
            .fold(Activities::default(), |log, new| merged(&log, new, since));
        assert_eq!(in_pieces, at_once);
    }
}
