//! Holds, derived afresh from evidence each time, so that every process reaches the same ones.

mod breaker;
mod classify;
mod recovery;

use crate::{model::*, ranking::snapshot::Snapshot};
use breaker::DryTry;
use classify::{Diagnosis, classify};
use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use recovery::Successes;
use std::{collections::BTreeMap, sync::Arc};

/// A failed launch this long before a Backoff began is taken as its reason.
const BACKOFF_LAG: SignedDuration = SignedDuration::from_mins(15);

#[derive(Default)]
pub struct Holds(BTreeMap<Reach, Arc<Hold>>);

impl Holds {
    pub fn derive(snapshot: &Snapshot, settings: &Settings) -> Self {
        let mut holds = Self::default();
        if !settings.learns_from_failures() {
            return holds;
        }
        let evidence = Evidence::new(snapshot, settings);
        let mut dry_tries = Vec::new();
        let mut all = evidence.failure_holds(&mut dry_tries);
        all.extend(
            snapshot.backoffs.iter().filter_map(|backoff| evidence.backoff_hold(backoff, &mut dry_tries)),
        );
        all.extend(breaker::holds(
            &dry_tries,
            &evidence.successes.on_spot(&snapshot.catalog),
            settings,
            snapshot.now,
        ));
        all.extend(snapshot.groups.iter().filter_map(stopped_hold));
        // Of several holds on one reach, the last to end is the one that matters.
        all.retain(|hold| hold.until.is_none_or(|until| until > snapshot.now));
        all.sort_by_key(|hold| (hold.until.unwrap_or(Timestamp::MAX), hold.cause));
        holds.0.extend(all.into_iter().map(|hold| (hold.reach.clone(), Arc::new(hold))));
        holds
    }

    /// The holds that keep `group` from launching in one of its pools.
    pub fn on(
        &self,
        group: &Group,
        market: Market,
        instance_type: &InstanceType,
        zone: &Zone,
        catalog: &Catalog,
    ) -> Vec<&Arc<Hold>> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let pool = Pool { market, instance_type: instance_type.clone(), zone: zone.clone() };
        let reaches = [
            Some(Reach::Group(group.name.clone())),
            Some(Reach::Pool(pool)),
            Some(Reach::Quota(market, instance_type.quota(market))),
            (market == Market::Spot).then(|| Reach::Spot(catalog.class(instance_type))),
        ];
        let mut holds: Vec<_> = reaches.iter().flatten().filter_map(|reach| self.0.get(reach)).collect();

        let full: Vec<_> =
            group.subnets.iter().filter_map(|subnet| self.0.get(&Reach::Subnet(subnet.clone()))).collect();
        let all_are_full = full.len() == group.subnets.len();
        // With more subnets than zones, the zone may have another one with room.
        let one_for_each_zone = group.subnets.len() <= group.zones.len();
        holds.extend(
            full.into_iter()
                .filter(|hold| all_are_full || (one_for_each_zone && hold.zone.as_ref() == Some(zone))),
        );
        holds
    }

    pub fn into_list(self) -> Vec<Arc<Hold>> {
        self.0.into_values().collect()
    }
}

struct Evidence<'a> {
    snapshot: &'a Snapshot,
    settings: &'a Settings,
    groups: HashMap<&'a GroupName, &'a Group>,
    /// Recent failures of groups that still exist, oldest first.
    failures: Vec<(&'a Failure, &'a Group, Diagnosis)>,
    successes: Successes<'a>,
}

impl<'a> Evidence<'a> {
    fn new(snapshot: &'a Snapshot, settings: &'a Settings) -> Self {
        let groups: HashMap<_, _> = snapshot.groups.iter().map(|group| (&group.name, group)).collect();
        let recent = snapshot
            .activities
            .failures
            .iter()
            .filter(|f| snapshot.now.duration_since(f.last) < settings.lookback());
        let mut failures: Vec<_> = recent
            .filter_map(|f| groups.get(&f.group).map(|group| (f, *group, classify(f, group))))
            .collect();
        failures.sort_by_key(|(failure, ..)| (failure.last, *failure));
        let times = failures
            .iter()
            .map(|(failure, ..)| failure.last)
            .chain(snapshot.backoffs.iter().map(|b| b.since));
        let successes =
            Successes::new(&snapshot.activities.launches, &groups, times.min().unwrap_or(Timestamp::MAX));
        Self { snapshot, settings, groups, failures, successes }
    }

    fn failure_holds(&self, dry_tries: &mut Vec<DryTry<'a>>) -> Vec<Hold> {
        let mut by_reach: BTreeMap<&Reach, Vec<(&Failure, &Diagnosis)>> = BTreeMap::new();
        for (failure, group, diagnosis) in &self.failures {
            let mut has_recovered = false;
            for reach in &diagnosis.reach {
                if self.successes.ended(reach, &group.name, failure.last) {
                    has_recovered = true;
                } else {
                    by_reach.entry(reach).or_default().push((failure, diagnosis));
                }
            }
            if (diagnosis.cause, diagnosis.market, has_recovered) == (Cause::NoCapacity, Market::Spot, false)
            {
                dry_tries.extend(self.dry_try(group, failure.last, self.settings.failure_hold));
            }
        }
        by_reach.into_iter().filter_map(|(reach, failures)| self.failure_hold(reach, &failures)).collect()
    }

    /// The hold runs from the last failure, and doubles with each separate one before it.
    fn failure_hold(&self, reach: &Reach, oldest_first: &[(&Failure, &Diagnosis)]) -> Option<Hold> {
        let (latest, diagnosis) = oldest_first.last()?;
        let (mut separate, mut began) = (1_u32, latest.first);
        for (failure, _) in
            oldest_first.iter().rev().take_while(|(f, _)| latest.last.duration_since(f.last) < FAILURE_MEMORY)
        {
            separate += u32::from(began.duration_since(failure.last) >= RETRY_GAP);
            began = began.min(failure.first);
        }
        let first = self.settings.failure_hold;
        let length =
            first.saturating_mul(1 << (separate - 1).min(30)).min(self.settings.failure_hold_max.max(first));
        let repeats = if separate > 1 { format!(" (failure {separate} in a row)") } else { String::new() };
        let message = if latest.message.is_empty() { "AWS gave no reason" } else { &latest.message };
        Some(Hold {
            cause: diagnosis.cause,
            reach: reach.clone(),
            evidence: format!("{} failed to launch at {:.0}{repeats}: {message}", latest.group, latest.last),
            until: Some(shifted(latest.last, length)),
            zone: diagnosis.zone.clone(),
        })
    }

    fn backoff_hold(&self, backoff: &Backoff, dry_tries: &mut Vec<DryTry<'a>>) -> Option<Hold> {
        let group = *self.groups.get(&backoff.group)?;
        let reach = Reach::Group(group.name.clone());
        let is_explained = !backoff.timed_out
            && self
                .failures
                .iter()
                .any(|(f, ..)| f.group == group.name && backoff.since.duration_since(f.last) < BACKOFF_LAG);
        let (cause, length) = match (backoff.timed_out, is_explained) {
            (true, _) => (Cause::Timeout, self.settings.timeout_hold),
            (false, false) => (Cause::Backoff, self.settings.failure_hold),
            // The failed launch has holds of its own, and those a new process can find again.
            (false, true) if backoff.ongoing => {
                (Cause::Backoff, STATUS_LIFETIME.min(self.settings.failure_hold))
            }
            (false, true) => return None,
        };
        if self.successes.ended(&reach, &group.name, backoff.last_seen) {
            return None;
        }
        if !is_explained && group.next_market() == Market::Spot {
            dry_tries.extend(self.dry_try(group, backoff.since, length));
        }
        let reason = if backoff.timed_out { ", because its nodes did not arrive in time" } else { "" };
        let evidence = format!("the autoscaler's status showed Backoff from {:.0}{reason}", backoff.since);
        Some(Hold { cause, reach, evidence, until: Some(shifted(backoff.last_seen, length)), zone: None })
    }

    fn dry_try(&self, group: &'a Group, at: Timestamp, hold: SignedDuration) -> Option<DryTry<'a>> {
        Some(DryTry {
            class: self.snapshot.catalog.class(group.types.first()?),
            group: &group.name,
            at,
            hold,
        })
    }
}

fn stopped_hold(group: &Group) -> Option<Hold> {
    let (cause, evidence) = match group.stopped? {
        Stopped::LaunchSuspended => (Cause::LaunchSuspended, "its Launch process is suspended"),
        Stopped::Deleting => (Cause::Deleting, "it is being deleted"),
    };
    Some(Hold {
        cause,
        reach: Reach::Group(group.name.clone()),
        evidence: evidence.to_owned(),
        until: None,
        zone: None,
    })
}
