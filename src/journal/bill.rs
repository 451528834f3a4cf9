//! The measured bill: its present rate, its sums for each day, and the changes that may explain it.

use super::{HEARTBEAT, Journal, date, hours_by_day};
use crate::{
    inputs::{hints::Key, snapshot::Snapshot},
    model::{
        HOURS_PER_MONTH,
        numbers::{ratio, rounded},
        shifted,
    },
    pricing::HourlyBill,
};
use jiff::{Timestamp, ToSpan, civil::Date};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::cmp::Ordering;

const MARKS_KEPT: usize = 100;
/// With more of the nodes unpriced, as while prices load, the bill would look like a saving.
const MOST_UNPRICED: f64 = 0.1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BillRecord {
    now: Option<HourlyBill>,
    /// By the running pods, without those of DaemonSets. `None` where they cannot be read.
    requested_units: Option<f64>,
    /// The first 24 hours that were measured, since the first date may have had only minutes.
    first_day: BillSums,
    first_date: Option<Date>,
    marks: Vec<Mark>,
    setup: Option<Setup>,
}

/// What an owner changes to change the bill. The digests only tell that something has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Setup {
    are_moves_on: bool,
    groups: usize,
    digest_of_groups: u32,
    digest_of_commitments: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub time: Timestamp,
    pub change: SetupChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum SetupChange {
    #[strum(to_string = "moves turned on")]
    MovesOn,
    #[strum(to_string = "moves turned off")]
    MovesOff,
    #[strum(to_string = "group added")]
    GroupAdded,
    #[strum(to_string = "group removed")]
    GroupRemoved,
    #[strum(to_string = "group changed")]
    GroupChanged,
    #[strum(to_string = "commitments changed")]
    CommitmentsChanged,
    #[serde(other)]
    #[strum(to_string = "something changed")]
    Unknown,
}

/// Over the hours in which a controller watched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BillSums {
    hours: f64,
    cost: f64,
    unused_commitment: f64,
    /// Each hour counts by its share on spot.
    spot_hours: f64,
    /// These three are of the hours in which the pods' requests were known.
    hours_with_requests: f64,
    cost_with_requests: f64,
    requested_unit_hours: f64,
}

impl std::ops::Add for BillSums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            hours: self.hours + other.hours,
            cost: self.cost + other.cost,
            unused_commitment: self.unused_commitment + other.unused_commitment,
            spot_hours: self.spot_hours + other.spot_hours,
            hours_with_requests: self.hours_with_requests + other.hours_with_requests,
            cost_with_requests: self.cost_with_requests + other.cost_with_requests,
            requested_unit_hours: self.requested_unit_hours + other.requested_unit_hours,
        }
    }
}

/// The means over some time. A unit is one vCPU, or 8 GiB.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct BillFigures {
    pub hourly_cost: f64,
    pub monthly_cost: f64,
    pub requested_units: Option<f64>,
    pub hourly_cost_per_unit: Option<f64>,
    pub spot_share: f64,
    pub hourly_unused_commitment: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct BillPeriod {
    /// Its first day.
    pub date: Date,
    pub measured_hours: f64,
    #[serde(flatten)]
    pub figures: BillFigures,
}

/// The field `bill` of `history`.
#[derive(Clone, Debug, Serialize)]
pub struct BillHistory {
    #[serde(flatten)]
    pub now: BillFigures,
    pub unpriced_nodes: u32,
    /// The first 24 hours, or as many as there have been.
    pub first_day: Option<BillPeriod>,
    /// The seven days before today.
    pub last_week: Option<BillPeriod>,
    /// Oldest first, however far back `--since` goes.
    pub days: Vec<BillPeriod>,
    pub marks: Vec<Mark>,
}

impl BillHistory {
    /// A part of a day is no comparison, since the load has its day and night.
    pub fn whole_first_day(&self) -> Option<BillPeriod> {
        self.first_day.filter(BillPeriod::is_a_whole_day)
    }

    pub fn last_whole_day(&self) -> Option<BillPeriod> {
        let first = self.whole_first_day()?.date;
        self.days.iter().rfind(|day| day.date > first && day.is_a_whole_day()).copied()
    }
}

impl BillPeriod {
    /// A restart of the controller leaves a small gap.
    fn is_a_whole_day(&self) -> bool {
        self.measured_hours >= 23.0
    }
}

impl BillSums {
    fn of(bill: HourlyBill, requested_units: Option<f64>, hours: f64) -> Self {
        let hours_with_requests = if requested_units.is_some() { hours } else { 0.0 };
        Self {
            hours,
            cost: bill.hourly_cost * hours,
            unused_commitment: bill.hourly_unused_commitment * hours,
            spot_hours: bill.spot_share * hours,
            hours_with_requests,
            cost_with_requests: bill.hourly_cost * hours_with_requests,
            requested_unit_hours: requested_units.unwrap_or(0.0) * hours,
        }
    }

    fn figures(&self) -> Option<BillFigures> {
        let mean = |sum| ratio(sum, self.hours).map(rounded);
        Some(BillFigures {
            hourly_cost: mean(self.cost)?,
            monthly_cost: mean(self.cost * HOURS_PER_MONTH)?,
            requested_units: ratio(self.requested_unit_hours, self.hours_with_requests).map(rounded),
            hourly_cost_per_unit: ratio(self.cost_with_requests, self.requested_unit_hours).map(rounded),
            spot_share: mean(self.spot_hours)?,
            hourly_unused_commitment: mean(self.unused_commitment)?,
        })
    }

    fn period(&self, date: Date) -> Option<BillPeriod> {
        Some(BillPeriod { date, measured_hours: rounded(self.hours), figures: self.figures()? })
    }
}

fn digest(parts: impl Iterator<Item = String>) -> u32 {
    let whole = parts.fold(Sha256::new(), |digest, part| digest.chain_update(part)).finalize();
    whole.iter().take(4).fold(0, |short, byte| short << 8 | u32::from(*byte))
}

impl Setup {
    fn of(snapshot: &Snapshot, are_moves_on: bool) -> Self {
        let groups = snapshot.groups.iter().map(|group| {
            // AWS adds to the types of a group that selects them by their attributes.
            let types = if group.price_protection.is_some() { &[] } else { &group.types[..] };
            let types = String::from_iter(types.iter().map(|name| &**name));
            format!(
                "{} {} {} {} {types}",
                group.name, group.min_size, group.max_size, group.purchase.on_demand_percent
            )
        });
        Self {
            are_moves_on,
            groups: snapshot.groups.len(),
            digest_of_groups: digest(groups),
            digest_of_commitments: digest(snapshot.hints.texts.get(&Key::Commitments).cloned().into_iter()),
        }
    }

    fn changes_to(&self, new: &Self) -> impl Iterator<Item = SetupChange> + use<> {
        let of_groups = match new.groups.cmp(&self.groups) {
            Ordering::Greater => SetupChange::GroupAdded,
            Ordering::Less => SetupChange::GroupRemoved,
            Ordering::Equal => SetupChange::GroupChanged,
        };
        let of_moves = if new.are_moves_on { SetupChange::MovesOn } else { SetupChange::MovesOff };
        let all = [
            (of_moves, new.are_moves_on != self.are_moves_on),
            (of_groups, new.digest_of_groups != self.digest_of_groups),
            (SetupChange::CommitmentsChanged, new.digest_of_commitments != self.digest_of_commitments),
        ];
        all.into_iter().filter_map(|(change, is_made)| is_made.then_some(change))
    }
}

impl Journal {
    /// From `settled_at` on, the bill runs at this rate. Says whether there is something new to store.
    pub fn measure(&mut self, snapshot: &Snapshot, requested_units: Option<f64>, are_moves_on: bool) -> bool {
        // A plan's real rates are read only with moves on, so they would make a step in the bill where moves begin.
        let as_stated = Snapshot { owned_commitments: Default::default(), ..snapshot.clone() };
        let (bill, setup, record) =
            (HourlyBill::of(&as_stated), Setup::of(snapshot, are_moves_on), &mut self.bill);
        let now =
            Some(bill).filter(|one| f64::from(one.unpriced_nodes) <= f64::from(one.nodes) * MOST_UNPRICED);
        let is_news = record.now != now
            || record.setup.as_ref() != Some(&setup)
            || record.requested_units.is_some() != requested_units.is_some();
        let changes = record.setup.iter().flat_map(|before| before.changes_to(&setup));
        record.marks.extend(changes.map(|change| Mark { time: self.settled_at, change }));
        record.marks.drain(..record.marks.len().saturating_sub(MARKS_KEPT));
        (record.now, record.requested_units, record.setup) = (now, requested_units.map(rounded), Some(setup));
        is_news
    }

    pub fn is_measuring(&self) -> bool {
        self.bill.now.is_some()
    }

    /// Nobody knows the bill of a time in which no controller ran, so that time is left out.
    pub(super) fn accrue_bill(&mut self, from: Timestamp, to: Timestamp) {
        let Some(bill) = self.bill.now else { return };
        for (date, hours) in hours_by_day(from, to.min(shifted(from, HEARTBEAT * 2))) {
            let day = self.days.entry(date).or_default();
            let BillRecord { first_day, requested_units, .. } = self.bill;
            day.bill = day.bill + BillSums::of(bill, requested_units, hours);
            let still_first = hours.min(24.0 - first_day.hours).max(0.0);
            self.bill.first_day = first_day + BillSums::of(bill, requested_units, still_first);
            self.bill.first_date.get_or_insert(date);
        }
    }

    /// `None` until nearly all nodes have a price.
    pub fn bill_history(&self) -> Option<BillHistory> {
        let (now, today) = (self.bill.now?, date(self.settled_at));
        let days = Vec::from_iter(self.days.iter().filter_map(|(date, day)| day.bill.period(*date)));
        let week =
            || self.days.range(today.saturating_sub(7.days())..today).filter(|(_, day)| day.bill.hours > 0.0);
        let sums = week().fold(BillSums::default(), |sums, (_, day)| sums + day.bill);
        Some(BillHistory {
            now: BillSums::of(now, self.bill.requested_units, 1.0).figures()?,
            unpriced_nodes: now.unpriced_nodes,
            first_day: self.bill.first_date.and_then(|date| self.bill.first_day.period(date)),
            last_week: week().next().and_then(|(first, _)| sums.period(*first)),
            days,
            marks: self.bill.marks.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inputs::snapshot::SnapshotFile;
    use jiff::SignedDuration;
    use std::sync::Arc;

    #[test]
    fn each_day_has_the_mean_of_the_hours_that_were_watched_and_growth_hides_no_saving() {
        let small = SnapshotFile::shop().unwrap().inputs;
        let mut doubled = small.clone();
        Arc::make_mut(&mut doubled.nodes).iter_mut().for_each(|alike| alike.count *= 2);
        Arc::make_mut(&mut doubled.groups)[0].min_size += 1;
        let [low, high] = [&small, &doubled].map(|snapshot| HourlyBill::of(snapshot).hourly_cost);

        let start: Timestamp = "2027-01-01T00:00:00Z".parse().unwrap();
        let mut journal = Journal::new(start);
        // No controller runs from noon of the second day to noon of the third.
        for minutes in (0..=72 * 60).step_by(10).filter(|at| !(36 * 60 + 1..60 * 60).contains(at)) {
            journal.settle(start + SignedDuration::from_mins(minutes));
            match minutes < 18 * 60 {
                true => journal.measure(&small, Some(100.0), false),
                false => journal.measure(&doubled, Some(400.0), true),
            };
        }
        let bill = journal.bill_history().unwrap();
        let (first, week) = (bill.first_day.unwrap(), bill.last_week.unwrap());
        assert!((first.figures.hourly_cost - (0.75 * low + 0.25 * high)).abs() < 1e-5, "{first:?}");
        assert_eq!((first.figures.requested_units, bill.now.hourly_cost), (Some(175.0), high));
        assert!((48.0..48.4).contains(&week.measured_hours), "{week:?}");
        assert!(bill.now.hourly_cost_per_unit < first.figures.hourly_cost_per_unit);
        let marks = Vec::from_iter(bill.marks.iter().map(|mark| mark.change));
        assert_eq!(marks, [SetupChange::MovesOn, SetupChange::GroupChanged]);
    }

    #[test]
    fn the_first_day_is_24_hours_whenever_it_begins_and_only_whole_days_are_compared() {
        let shop = SnapshotFile::shop().unwrap().inputs;
        let start: Timestamp = "2027-01-01T23:50:00Z".parse().unwrap();
        let mut journal = Journal::new(start);
        let mut run = |minutes: std::ops::RangeInclusive<i64>, units| {
            for minute in minutes.step_by(10) {
                journal.settle(start + SignedDuration::from_mins(minute));
                journal.measure(&shop, Some(units), false);
            }
            journal.bill_history().unwrap()
        };
        assert_eq!(run(0..=710, 100.0).whole_first_day(), None);
        let bill = run(720..=36 * 60, 200.0);
        assert_eq!(bill.whole_first_day().unwrap().figures.requested_units, Some(150.0));
        assert_eq!(bill.last_whole_day().unwrap().date, jiff::civil::date(2027, 1, 2));
    }

    #[test]
    fn nothing_is_measured_while_prices_are_missing() {
        let (mut journal, mut snapshot) =
            (Journal::new(Timestamp::UNIX_EPOCH), SnapshotFile::shop().unwrap().inputs);
        // The ranking derives these from the spot prices, but that is a guess.
        Arc::make_mut(&mut snapshot.catalog.on_demand_prices).clear();
        journal.measure(&snapshot, None, false);
        journal.settle(Timestamp::UNIX_EPOCH + SignedDuration::from_mins(5));
        assert!(journal.bill_history().is_none() && journal.days.is_empty());
    }
}
