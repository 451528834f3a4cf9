//! What happened, and what it cost. The journal also holds what it has already seen, so that a process
//! which takes it over records nothing twice.

mod bill;
mod entry;
pub mod estimate;
mod interruptions;
mod launches;
mod moments;
mod moves;
mod observe;
mod purchase;
mod service;
pub mod story;
#[cfg(test)]
mod tests;

pub use bill::{BillFigures, BillHistory, BillPeriod};
pub use entry::*;
pub use launches::NodeChanges;
pub use moments::Moments;
pub use service::{Outage, Service};

use crate::{
    model::{
        GroupName, NodeName, ShortNames,
        numbers::{rounded, sum},
        shifted,
    },
    moves::Backoffs,
};
use estimate::Alternative;
use jiff::{SignedDuration, Timestamp, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const ROUTINE_KEPT: usize = 2000;
const OTHERS_KEPT: usize = 1500;
const DAYS_KEPT: usize = 400;
/// The leader writes at least this often while sums grow, so a reader may carry them forward this far.
pub const HEARTBEAT: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    pub began: Timestamp,
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// Up to this time some entries are gone, and count only in `days`.
    #[serde(default)]
    pub folded_until: Option<Timestamp>,
    /// In UTC. The oldest also holds all days before it.
    pub days: BTreeMap<Date, Day>,
    /// The time up to which the running nodes' dollars are in `days`.
    pub settled_at: Timestamp,
    /// One for each running node that was launched since it began.
    pub accounts: BTreeMap<NodeName, Account>,
    /// In the ranked groups, at the last look.
    #[serde(default)]
    pub running_nodes: usize,
    #[serde(default)]
    pub baseline: Baseline,
    /// So that it can be read without asking AWS.
    #[serde(default)]
    pub names: ShortNames,
    /// Kept apart from the entries, so that a busy hour cannot push it out. `None` until a move has needed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backoffs: Option<Backoffs>,
    #[serde(default)]
    bill: bill::BillRecord,
    seen: observe::Seen,
}

/// What savings are estimated against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Baseline {
    #[default]
    SpotFirst,
    OriginalTable,
    /// The user's table did the buying, and the ranking is the alternative.
    DryRun,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Day {
    pub launches: u64,
    pub fallback_launches: u64,
    pub failures: u64,
    pub interruptions: u64,
    pub holds: u64,
    /// Those that finished.
    pub moves: u64,
    pub estimated_saving: f64,
    pub fallback_extra_cost: f64,
    pub bill: bill::BillSums,
}

/// The bill is left out, since it is compared day by day.
impl std::ops::AddAssign for Day {
    fn add_assign(&mut self, other: Self) {
        self.launches += other.launches;
        self.fallback_launches += other.fallback_launches;
        self.failures += other.failures;
        self.interruptions += other.interruptions;
        self.holds += other.holds;
        self.moves += other.moves;
        self.estimated_saving += other.estimated_saving;
        self.fallback_extra_cost += other.fallback_extra_cost;
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// The node's own time, which tells it from a later one of the same name.
    pub created: Timestamp,
    pub launched: Timestamp,
    pub group: GroupName,
    pub hourly_saving: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hourly_extra: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instead: Option<Alternative>,
    /// No saving could be estimated for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_left_out: bool,
}

/// The sums as they stand.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Balance {
    pub since: Timestamp,
    pub against: Baseline,
    pub estimated_saving: f64,
    pub estimated_hourly_saving: f64,
    /// The running nodes that the estimate covers, and those that it does not.
    pub estimated_nodes: usize,
    pub nodes_left_out: usize,
    pub fallback_nodes: usize,
    pub fallback_hourly_extra_cost: f64,
    pub moves: u64,
    pub fallback_extra_cost: f64,
}

fn date(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}

pub fn hours(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64().max(0.0) / 3600.0
}

/// Cuts a time at each midnight. It goes back no further than days are kept.
fn hours_by_day(from: Timestamp, to: Timestamp) -> impl Iterator<Item = (Date, f64)> {
    let mut from = from.max(shifted(to, -SignedDuration::from_hours(24 * DAYS_KEPT as i64)));
    std::iter::from_fn(move || {
        let midnight =
            date(from).tomorrow().and_then(|next| TimeZone::UTC.to_timestamp(next.into())).unwrap_or(to);
        let start = std::mem::replace(&mut from, midnight);
        (start < to).then(|| (date(start), hours(start, midnight.min(to))))
    })
}

impl Journal {
    pub fn new(now: Timestamp) -> Self {
        Self {
            began: now,
            entries: Vec::new(),
            folded_until: None,
            days: BTreeMap::new(),
            settled_at: now,
            accounts: BTreeMap::new(),
            running_nodes: 0,
            baseline: Baseline::default(),
            names: ShortNames::default(),
            backoffs: None,
            bill: Default::default(),
            seen: Default::default(),
        }
    }

    pub fn record(&mut self, entry: Entry) {
        let day = self.days.entry(date(entry.time)).or_default();
        match &entry.event {
            Event::Failure { .. } => day.failures += 1,
            Event::Interruption { .. } => day.interruptions += 1,
            Event::Hold { .. } => day.holds += 1,
            Event::Move(told) if told.is_the_last() => day.moves += 1,
            Event::Launch(launch) => {
                *day += Day {
                    launches: 1,
                    fallback_launches: launch.hourly_extra.is_some().into(),
                    ..Day::default()
                }
            }
            _ => {}
        }
        self.entries.insert(self.entries.partition_point(|earlier| earlier.time <= entry.time), entry);
    }

    /// Drops the oldest entries of each sort, until it has at most `share` of its usual number.
    pub fn fold(&mut self, share: f64) {
        for (is_routine, most) in [(true, ROUTINE_KEPT), (false, OTHERS_KEPT)] {
            let is_of_sort = |entry: &Entry| entry.is_routine() == is_routine;
            let over = self
                .entries
                .iter()
                .filter(|entry| is_of_sort(entry))
                .count()
                .saturating_sub((most as f64 * share) as usize);
            let last = self.entries.extract_if(.., |entry| is_of_sort(entry)).take(over).last();
            self.folded_until = self.folded_until.max(last.map(|entry| entry.time));
        }
        while self.days.len() > DAYS_KEPT
            && let Some((_, oldest)) = self.days.pop_first()
        {
            self.days.first_entry().into_iter().for_each(|mut next| *next.get_mut() += oldest);
        }
    }

    /// Reading makes a copy of each long name wherever it stands. This leaves one.
    pub fn share_names(&mut self) {
        let mut names = foldhash::HashSet::<GroupName>::default();
        let mut share = |name: &mut GroupName| match names.get(name) {
            Some(known) => *name = known.clone(),
            None => drop(names.insert(name.clone())),
        };
        for account in self.accounts.values_mut() {
            [&mut account.group]
                .into_iter()
                .chain(account.instead.as_mut().map(|instead| &mut instead.group))
                .for_each(&mut share);
        }
        for Entry { group, event, .. } in &mut self.entries {
            group.iter_mut().for_each(&mut share);
            if let Event::Launch(launch) = event {
                let choice = std::sync::Arc::make_mut(&mut launch.choice);
                let rivals = choice.ranking.iter_mut().map(|rival| &mut rival.group);
                rivals
                    .chain(&mut choice.runner_up)
                    .chain(&mut choice.passed_over)
                    .chain(&mut launch.instead)
                    .for_each(&mut share);
            }
        }
    }

    /// Adds hourly rates to each day from `from` to `to`.
    fn accrue(&mut self, from: Timestamp, to: Timestamp, saving: f64, extra: f64) {
        if saving == 0.0 && extra == 0.0 {
            return;
        }
        for (date, hours) in hours_by_day(from, to) {
            *self.days.entry(date).or_default() += Day {
                estimated_saving: saving * hours,
                fallback_extra_cost: extra * hours,
                ..Day::default()
            };
        }
    }

    pub fn settle(&mut self, now: Timestamp) {
        let Balance { estimated_hourly_saving, fallback_hourly_extra_cost, .. } = self.balance();
        self.accrue(self.settled_at, now, estimated_hourly_saving, fallback_hourly_extra_cost);
        self.accrue_bill(self.settled_at, now);
        self.settled_at = self.settled_at.max(now);
    }

    pub fn balance(&self) -> Balance {
        let extras = || self.accounts.values().filter_map(|account| account.hourly_extra);
        let estimated_nodes = self.accounts.values().filter(|account| !account.is_left_out).count();
        Balance {
            estimated_nodes,
            nodes_left_out: self.running_nodes.max(self.accounts.len()) - estimated_nodes,
            since: self.began,
            against: self.baseline,
            estimated_saving: rounded(sum(self.days.values().map(|day| day.estimated_saving))),
            estimated_hourly_saving: rounded(sum(self
                .accounts
                .values()
                .map(|account| account.hourly_saving))),
            moves: self.days.values().map(|day| day.moves).sum(),
            fallback_nodes: extras().count(),
            fallback_hourly_extra_cost: rounded(sum(extras())),
            fallback_extra_cost: rounded(sum(self.days.values().map(|day| day.fallback_extra_cost))),
        }
    }

    /// The latest launch of a node, by its name or its instance's id.
    pub fn launch_of(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().rev().find(|entry| {
            entry
                .launch()
                .is_some_and(|launch| &*launch.node == name || launch.instance.as_deref() == Some(name))
        })
    }
}
