//! Compares a decision with what the journal has already seen, and records the difference.

use super::{Entry, Event, Journal, Moments, NodeChanges};
use crate::{
    model::{
        Failure, GroupName, Hold, INTERRUPTION_MEMORY, Market, RETRY_GAP, Reach, Source, Zone, shifted,
        text::clipped,
    },
    ranking::{decision::Decision, next},
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, ToSmolStr};
use std::collections::{BTreeMap, BTreeSet};

const FAILURES_REMEMBERED: usize = 1000;
const HOLDS_REMEMBERED: usize = 1000;
pub(super) const MESSAGE_LENGTH: usize = 400;
/// Near-equal groups swap places with every burst of pods. A change of market is recorded at once.
const CHOICE_GAP: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Seen {
    failures: Vec<SeenFailure>,
    /// Failures that ended by this time are no longer told apart, and so count as seen.
    failures_until: Option<Timestamp>,
    /// By reach.
    holds: BTreeMap<Box<str>, SeenHold>,
    /// By the kind of pod.
    choices: BTreeMap<SmolStr, SeenChoice>,
    pub interruptions: super::interruptions::SeenInterruptions,
    /// The sources that cannot be read.
    pub outages: BTreeSet<SmolStr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SeenFailure {
    group: GroupName,
    zone: Option<Zone>,
    /// Enough of the message to tell two faults apart.
    length: usize,
    first: Timestamp,
    last: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SeenHold {
    cause: SmolStr,
    group: Option<GroupName>,
    until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct SeenChoice {
    groups: Vec<GroupName>,
    market: Option<Market>,
    since: Timestamp,
}

impl SeenFailure {
    /// AWS's retries lengthen a failure, and a new process may know only a part of it.
    fn is(&self, failure: &Failure) -> bool {
        (&self.group, &self.zone, self.length) == (&failure.group, &failure.zone, failure.message.len())
            && failure.first.duration_since(self.last) < RETRY_GAP
            && self.first.duration_since(failure.last) < RETRY_GAP
    }
}

impl Journal {
    /// Says whether there is something new to store.
    pub fn observe(
        &mut self,
        decision: &Decision,
        moments: &Moments,
        nodes: NodeChanges,
        now: Timestamp,
    ) -> bool {
        let before = (self.entries.len(), self.seen.clone());
        let have_nodes_left = !nodes.gone.is_empty();
        // A node that went while nobody watched may have gone at once, so that time is not counted for it.
        nodes.gone.iter().for_each(|node| self.close_account(node));
        self.settle(now);
        self.running_nodes = decision.ranking.groups.iter().map(|group| group.nodes as usize).sum();
        self.interruptions(&decision.snapshot);
        self.failures(&decision.snapshot.activities.failures, now);
        self.holds(decision);
        self.first_choices(decision, now);
        self.launches(&nodes.arrived, decision, moments);
        let has_entries = self.entries.len() > before.0;
        if has_entries {
            self.fold(1.0);
            self.names = decision
                .names()
                .with_earlier(&self.names, self.entries.iter().filter_map(|entry| entry.group.as_ref()));
        }
        has_entries || have_nodes_left || self.seen != before.1
    }

    fn failures(&mut self, failures: &[Failure], now: Timestamp) {
        let horizon =
            shifted(now, -INTERRUPTION_MEMORY).max(self.seen.failures_until.unwrap_or(Timestamp::MIN));
        self.seen.failures.retain(|seen| seen.last > horizon);
        for failure in failures.iter().filter(|failure| failure.last > horizon) {
            if let Some(seen) = self.seen.failures.iter_mut().find(|seen| seen.is(failure)) {
                seen.last = seen.last.max(failure.last);
                continue;
            }
            let Failure { group, zone, message, first, last, .. } = failure.clone();
            self.seen.failures.push(SeenFailure {
                group: group.clone(),
                zone: zone.clone(),
                length: message.len(),
                first,
                last,
            });
            self.record(Entry {
                time: first,
                group: Some(group),
                event: Event::Failure { zone, message: clipped(&message, MESSAGE_LENGTH).into() },
            });
        }
        self.seen.failures.sort_by_key(|seen| std::cmp::Reverse(seen.last));
        if let Some(forgotten) = self.seen.failures.get(FAILURES_REMEMBERED) {
            self.seen.failures_until = Some(forgotten.last);
            self.seen.failures.truncate(FAILURES_REMEMBERED);
        }
    }

    fn holds(&mut self, Decision { ranking, snapshot, .. }: &Decision) {
        let now = snapshot.now;
        let current: BTreeMap<Box<str>, &Hold> =
            ranking.holds.iter().map(|hold| (hold.reach.to_string().into(), &**hold)).collect();
        // Without the evidence, a hold that is missing has not been seen to end.
        let is_blind = snapshot.gaps.contains_key(&Source::Activities);
        let has_ended = |reach: &str, seen: &SeenHold| {
            !current.contains_key(reach) && (!is_blind || seen.until <= Some(now))
        };
        let ended: Vec<_> = self.seen.holds.extract_if(.., |reach, seen| has_ended(reach, seen)).collect();
        for (reach, SeenHold { cause, group, until }) in ended {
            self.record(Entry {
                time: until.unwrap_or(now).min(now),
                group,
                event: Event::HoldEnded { cause, reach },
            });
        }
        for (reach, hold) in current {
            if let Some(seen) = self.seen.holds.get_mut(&reach) {
                seen.until = hold.until;
            } else if self.seen.holds.len() < HOLDS_REMEMBERED {
                let group =
                    if let Reach::Group(group) = &hold.reach { Some(group) } else { hold.failed.first() }
                        .cloned();
                let (cause, evidence) =
                    (hold.cause.to_smolstr(), clipped(&hold.evidence, MESSAGE_LENGTH).into());
                self.seen.holds.insert(
                    reach.clone(),
                    SeenHold { cause: cause.clone(), group: group.clone(), until: hold.until },
                );
                self.record(Entry {
                    time: now,
                    group,
                    event: Event::Hold { cause, reach, evidence, until: hold.until },
                });
            }
        }
    }

    fn first_choices(&mut self, decision: &Decision, now: Timestamp) {
        let mut kinds = BTreeSet::new();
        for eligible in next::eligible_groups(&decision.ranking) {
            let (pods, first) = (eligible.pod_class.to_smolstr(), eligible.first());
            let (groups, market) = (
                next::names(&first).into_iter().take(4).collect::<Vec<_>>(),
                first.first().map(|group| group.market),
            );
            let is_news = |seen: &SeenChoice| {
                seen.groups != groups
                    && (seen.market != market || now.duration_since(seen.since) >= CHOICE_GAP)
            };
            kinds.insert(pods.clone());
            if self.seen.choices.get(&pods).is_none_or(is_news) {
                self.seen
                    .choices
                    .insert(pods.clone(), SeenChoice { groups: groups.clone(), market, since: now });
                self.record(Entry {
                    time: decision.snapshot.now,
                    group: groups.first().cloned(),
                    event: Event::FirstChoice { pods, groups, market },
                });
            }
        }
        self.seen.choices.retain(|pods, _| kinds.contains(pods));
    }
}
