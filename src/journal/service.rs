//! Records how the cluster was served: long waits, scale-ups that the autoscaler wrongly counted on, and outages of sources.

use super::{Entry, Event, Journal, observe::MESSAGE_LENGTH};
use crate::{
    inputs::{snapshot::Snapshot, waits::Wait},
    model::{GroupName, Origin, Source, shifted, text::clipped},
};
use jiff::{SignedDuration, Timestamp};
use smol_str::ToSmolStr;
use std::{collections::BTreeMap, mem::discriminant};

/// The autoscaler's status can be one scan old, and so proves nothing sooner than this after a failure.
const STATUS_LAG: SignedDuration = SignedDuration::from_secs(15);

/// What the controller knows beside a decision.
#[derive(Default)]
pub struct Service {
    pub waits: BTreeMap<Timestamp, Wait>,
    /// The groups whose scale-up the autoscaler's status shows as in progress.
    pub in_progress: Vec<GroupName>,
    /// `None` for a source that works. One that has not shown either is left out.
    pub sources: BTreeMap<Source, Option<Outage>>,
}

pub struct Outage {
    pub since: Timestamp,
    pub error: String,
}

/// When the group's latest scale-up failed, if pods have waited since then and nothing has come.
fn failed_at(group: &GroupName, snapshot: &Snapshot) -> Option<Timestamp> {
    let activities = &snapshot.activities;
    let failures =
        activities.failures.iter().filter(|one| one.group == *group && one.origin == Origin::ScaleUp);
    let at =
        failures.map(|one| one.requested_at.map_or(one.first, |requested| requested.max(one.first))).max()?;
    let has_launched =
        activities.launches.iter().chain(&activities.starting).any(|one| one.group == *group && one.at >= at);
    (!has_launched && snapshot.demand.waiting.iter().any(|pods| pods.since <= at)).then_some(at)
}

impl Journal {
    /// Says whether there is something new to store. There is no snapshot until the required sources have answered.
    pub fn observe_service(&mut self, service: Service, snapshot: Option<&Snapshot>, now: Timestamp) -> bool {
        let mut is_news = false;
        let incidents = self.incidents().into_iter().map(|one| (one.began, one.ended.unwrap_or(now)));
        let incidents = Vec::from_iter(incidents);
        for (time, wait) in service.waits {
            let over = shifted(time, SignedDuration::from_secs(wait.longest_seconds.into()));
            if wait.is_long() || incidents.iter().any(|(began, ended)| *began <= over && time <= *ended) {
                is_news |= self.record_or_raise(Entry { time, group: None, event: Event::Wait(wait) });
            }
        }
        for group in service.in_progress {
            if let Some(time) = snapshot
                .and_then(|snapshot| failed_at(&group, snapshot))
                .filter(|at| now.duration_since(*at) > STATUS_LAG)
            {
                let event = Event::StaleScaleUp { seconds: now.duration_since(time).as_secs() as u32 };
                is_news |= self.record_or_raise(Entry { time, group: Some(group), event });
            }
        }
        for (source, outage) in service.sources {
            let source = source.to_smolstr();
            let (time, event) = match outage {
                Some(Outage { since, error }) if self.seen.outages.insert(source.clone()) => {
                    (since, Event::Outage { source, error: clipped(&error, MESSAGE_LENGTH).into() })
                }
                None if self.seen.outages.remove(&source) => (now, Event::OutageEnded { source }),
                _ => continue,
            };
            self.record(Entry { time, group: None, event });
            is_news = true;
        }
        if is_news {
            self.fold(1.0);
        }
        is_news
    }

    /// Every replica gives these entries the same time, so one that is known only has its figures raised.
    fn record_or_raise(&mut self, new: Entry) -> bool {
        let from = self.entries.partition_point(|entry| entry.time < new.time);
        let mut of_that_time = self.entries.iter_mut().skip(from).take_while(|entry| entry.time == new.time);
        let known = of_that_time
            .find(|entry| entry.group == new.group && discriminant(&entry.event) == discriminant(&new.event));
        match (known.map(|entry| &mut entry.event), &new.event) {
            (Some(Event::Wait(known)), Event::Wait(wait)) => known.raise_to(wait),
            (Some(Event::StaleScaleUp { seconds }), Event::StaleScaleUp { seconds: longer }) => {
                let is_longer = *longer > *seconds;
                *seconds = (*seconds).max(*longer);
                is_longer
            }
            // It may have been recorded before, and folded away.
            _ if Some(new.time) <= self.folded_until => false,
            _ => {
                self.record(new);
                true
            }
        }
    }
}
