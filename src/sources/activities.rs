//! Polls scaling activities account-wide, so that the cost does not grow with the number of groups.

use super::{
    Board, FetchError, activity_log,
    poll::{Polled, backoff},
};
use crate::{
    aws::{Activity, Aws, AwsError, Cursor, Outcome, Pace},
    model::{GroupName, Source, shifted},
};
use jiff::{SignedDuration, Timestamp};
use std::{collections::HashMap, time::Duration};
use tokio::time::Instant;

/// Covers activities that AWS lists late, and a clock that differs from AWS's.
const OVERLAP: SignedDuration = SignedDuration::from_mins(5);
/// After the account-wide call times out, it is left alone for this long.
const FALLBACK_TIME: Duration = Duration::from_secs(300);
/// With polls further apart than this, as in a command that reads once, older pages are not put off until the next.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(300);
const MAX_FALLBACK_GROUPS: usize = 10;
/// The newest come first, so what is cut is the oldest.
const MAX_PAGES: usize = 50;
const MAX_UNREAD: usize = 8;
/// Each poll reads only so many older pages, so that the next poll of new ones is not late.
const OLDER_PAGES_PER_POLL: usize = 5;

#[derive(PartialEq)]
enum Listing {
    CaughtUp,
    Throttled,
}

pub struct Poller {
    aws: Aws,
    interval: Duration,
    lookback: SignedDuration,
    /// When the last complete account-wide poll began.
    complete_at: Option<Timestamp>,
    /// The start of each activity that a complete poll has seen, and whether it was unfinished.
    seen: HashMap<String, (Timestamp, bool)>,
    /// The older parts of listings that were cut short, newest last.
    unread: Vec<Cursor>,
    fallback_until: Option<Instant>,
}

impl Poller {
    pub fn new(aws: &Aws, interval: Duration, lookback: SignedDuration) -> Self {
        Self {
            aws: aws.clone(),
            interval,
            lookback,
            complete_at: None,
            seen: HashMap::new(),
            unread: Vec::new(),
            fallback_until: None,
        }
    }

    async fn account_wide(
        &mut self,
        horizon: Timestamp,
        found: &mut Vec<Activity>,
    ) -> Result<Listing, AwsError> {
        let (began, mut listing) = (Timestamp::now(), Listing::CaughtUp);
        // An unfinished launch may yet be cancelled, and keeps the start time that it has.
        let oldest_unfinished =
            self.seen.values().filter(|(_, unfinished)| *unfinished).map(|(start, _)| *start).min();
        let since =
            self.complete_at.into_iter().map(|at| shifted(at, -OVERLAP)).chain(oldest_unfinished).min();
        let since = since.unwrap_or(horizon).max(horizon);
        self.seen.retain(|_, (start, _)| *start >= since);
        let mut awaited = self.seen.values().filter(|(_, unfinished)| *unfinished).count();
        let mut pages = self.aws.activities(None, since, Pace::Polling);
        for _ in 0..MAX_PAGES {
            let page = match pages.next().await {
                Ok(Some(page)) => page,
                Ok(None) => break,
                // The newest have been read, and starting again from the first page would only be throttled again.
                Err(error @ AwsError::Throttled { .. })
                    if self.interval < LONGEST_DEFERRAL
                        && found.last().is_some_and(|last| last.is_finished) =>
                {
                    if self.unread.is_empty() {
                        tracing::warn!(
                            "{error}; the older activities will be read after each poll of the new ones"
                        );
                    }
                    self.unread.push(pages.rest);
                    self.unread.drain(..self.unread.len().saturating_sub(MAX_UNREAD));
                    listing = Listing::Throttled;
                    break;
                }
                Err(error) => return Err(error),
            };
            let was_unfinished =
                |activity: &Activity| self.seen.get(&activity.id).map(|(_, unfinished)| *unfinished);
            awaited = awaited.saturating_sub(page.iter().filter(|a| was_unfinished(a) == Some(true)).count());
            let was_read_before = |last: &Activity| {
                last.is_finished && (was_unfinished(last) == Some(false) || last.event.at < since)
            };
            let has_caught_up = awaited == 0 && page.last().is_some_and(was_read_before);
            found.extend(page);
            if has_caught_up {
                break;
            }
        }
        self.seen.retain(|_, (_, unfinished)| !*unfinished);
        self.seen.extend(found.iter().map(|a| (a.id.clone(), (a.event.at, a.outcome == Outcome::Launching))));
        self.complete_at = Some(began);
        Ok(listing)
    }

    async fn read_older(&mut self, found: &mut Vec<Activity>) {
        let Some(cursor) = self.unread.pop() else { return };
        let mut pages = self.aws.activities(None, cursor, Pace::Polling);
        for _ in 0..OLDER_PAGES_PER_POLL {
            match pages.next().await {
                Ok(page) => found.extend(page.into_iter().flatten()),
                // The token has expired.
                Err(AwsError::Refused { .. }) => return self.unread.push(pages.rest.restarted()),
                Err(_) => break,
            }
        }
        if pages.has_more() {
            self.unread.push(pages.rest);
        }
    }

    /// Only a group that is trying to launch can fail to.
    async fn busy_groups(
        &self,
        board: &Board,
        horizon: Timestamp,
        found: &mut Vec<Activity>,
    ) -> Result<(), AwsError> {
        board.wait_until(|inputs| inputs.has_loaded(Source::Groups)).await;
        let mut busy: Vec<GroupName> = {
            let inputs = board.read();
            let busy = inputs.facts.groups.iter().filter(|group| {
                group.is_short(&inputs.facts.catalog) || inputs.scaling.contains_key(&group.name)
            });
            busy.map(|group| group.name.clone()).collect()
        };
        fastrand::shuffle(&mut busy);
        let calls: Vec<_> = busy
            .iter()
            .take(MAX_FALLBACK_GROUPS)
            .map(|name| self.aws.activities(Some(name), horizon, Pace::Polling))
            .map(|mut pages| async move { pages.next().await })
            .collect();
        let mut outcome = Ok(());
        for reply in futures::future::join_all(calls).await {
            match reply {
                Ok(page) => found.extend(page.into_iter().flatten()),
                // The group has been deleted since it was listed.
                Err(AwsError::Refused { .. }) => {}
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }
}

/// A failed poll is never retried sooner than a good one, because the rate limit is shared with the autoscaler.
pub fn retry_delay(interval: Duration, failures: u32) -> Duration {
    backoff(interval.saturating_mul(2), failures, interval.saturating_mul(12))
}

impl Polled for Poller {
    fn interval(&self) -> Duration {
        self.interval
    }

    fn retry_delay(&self, failures: u32) -> Duration {
        retry_delay(self.interval, failures)
    }

    async fn refresh(&mut self, board: &Board) -> Result<(), FetchError> {
        let horizon = shifted(Timestamp::now(), -self.lookback);
        let mut found = Vec::new();
        let mut outcome = Ok(());
        self.fallback_until.take_if(|until| *until <= Instant::now());
        if self.fallback_until.is_none() {
            let listing = self.account_wide(horizon, &mut found).await;
            if listing.as_ref().is_ok_and(|listing| *listing == Listing::CaughtUp) {
                self.read_older(&mut found).await;
            }
            outcome = listing.map(drop);
            if matches!(outcome, Err(AwsError::TimedOut { .. })) {
                tracing::warn!(
                    "listing the account's scaling activities timed out; polling only the groups that are scaling for 5 minutes"
                );
                self.fallback_until = Some(Instant::now() + FALLBACK_TIME);
            }
        }
        if self.fallback_until.is_some() {
            outcome = self.busy_groups(board, horizon, &mut found).await;
        }
        // Pages come newest first, so even the part read before an error is sound.
        let activities = activity_log::merged(&board.read().facts.activities, &found, horizon);
        board.set(Source::Activities, activities, |facts| &mut facts.activities);
        if outcome.is_err() || !self.unread.is_empty() {
            activity_log::carry_over(board);
        }
        Ok(outcome?)
    }
}
