//! Cuts the journal into incidents, each from a first failure to the end of its last hold.

use super::{Balance, Day, Entry, Event, Journal, hours};
use crate::model::{GroupName, NodeName, numbers::rounded, shifted};
use jiff::{SignedDuration, Timestamp, civil::Date};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Trouble that starts again within this time belongs to the same incident.
const LULL: SignedDuration = SignedDuration::from_mins(2);

#[derive(Serialize)]
pub struct Incident<'a> {
    pub began: Timestamp,
    /// `None` while a hold lasts.
    pub ended: Option<Timestamp>,
    /// The groups whose launches failed.
    pub groups: BTreeSet<&'a GroupName>,
    pub fallback_nodes: usize,
    pub fallback_nodes_running: usize,
    /// What its fallback nodes have cost beyond spot so far, and go on costing.
    pub extra_cost: f64,
    pub hourly_extra_cost: f64,
    #[serde(skip)]
    pub entries: &'a [Entry],
}

/// The JSON of `history` and `/api/history`. Fields may be added; none may change or go.
#[derive(Serialize)]
pub struct History<'a> {
    version: u32,
    pub since: Timestamp,
    pub as_of: Timestamp,
    pub folded_until: Option<Timestamp>,
    pub balance: Balance,
    /// Each is whole, also where it began before `since`.
    pub incidents: Vec<Incident<'a>>,
    pub events: &'a [Entry],
    pub days: BTreeMap<Date, Day>,
}

impl Journal {
    pub fn history(&self, since: Timestamp) -> History<'_> {
        let mut incidents = self.incidents();
        incidents.retain(|incident| incident.ended.is_none_or(|ended| ended >= since));
        History {
            version: 1,
            since,
            as_of: self.settled_at,
            folded_until: self.folded_until.filter(|until| *until >= since),
            balance: self.balance(),
            incidents,
            events: self
                .entries
                .get(self.entries.partition_point(|entry| entry.time < since)..)
                .unwrap_or_default(),
            days: self.days.range(super::date(since)..).map(|(date, day)| (*date, *day)).collect(),
        }
    }

    fn incidents(&self) -> Vec<Incident<'_>> {
        let mut spans: Vec<(usize, usize, Timestamp)> = Vec::new();
        let mut open = BTreeSet::new();
        for (index, entry) in self.entries.iter().enumerate() {
            let was_quiet = open.is_empty();
            let is_trouble = match &entry.event {
                Event::Failure { .. } => true,
                // A suspended group can stay so for months, and is no incident.
                Event::Hold { reach, until: Some(_), .. } => open.insert(reach) || !was_quiet,
                Event::HoldEnded { reach, .. } => open.remove(reach),
                Event::Launch(launch) => launch.hourly_extra.is_some(),
                _ => false,
            };
            match spans.last_mut().filter(|(.., last)| !was_quiet || entry.time <= shifted(*last, LULL)) {
                Some((_, end, last)) if is_trouble => (*end, *last) = (index, entry.time),
                None if is_trouble => spans.push((index, index, entry.time)),
                _ => {}
            }
        }
        let ended: BTreeMap<_, _> = self
            .entries
            .iter()
            .filter_map(|entry| match &entry.event {
                Event::FallbackEnded { node, launched, extra_cost } => Some(((node, *launched), *extra_cost)),
                _ => None,
            })
            .collect();
        let lasting = spans.len().checked_sub(1).filter(|_| !open.is_empty());
        let incident = |(number, (start, end, last)): (usize, (usize, usize, Timestamp))| {
            let is_over = Some(number) != lasting;
            self.incident(
                self.entries.get(start..if is_over { end + 1 } else { self.entries.len() })?,
                is_over.then_some(last),
                &ended,
            )
        };
        spans.into_iter().enumerate().filter_map(incident).collect()
    }

    fn incident<'a>(
        &self,
        entries: &'a [Entry],
        ended: Option<Timestamp>,
        final_costs: &BTreeMap<(&NodeName, Timestamp), f64>,
    ) -> Option<Incident<'a>> {
        let troubled =
            entries.iter().filter(|entry| matches!(entry.event, Event::Failure { .. } | Event::Hold { .. }));
        let mut incident = Incident {
            began: entries.first()?.time,
            ended,
            groups: troubled.filter_map(|entry| entry.group.as_ref()).collect(),
            fallback_nodes: 0,
            fallback_nodes_running: 0,
            extra_cost: 0.0,
            hourly_extra_cost: 0.0,
            entries,
        };
        for (time, node, extra) in entries
            .iter()
            .filter_map(|entry| Some((entry.time, &entry.launch()?.node, entry.launch()?.hourly_extra?)))
        {
            let final_cost = final_costs.get(&(node, time));
            incident.fallback_nodes += 1;
            incident.extra_cost = rounded(
                incident.extra_cost + final_cost.copied().unwrap_or(extra * hours(time, self.settled_at)),
            );
            if final_cost.is_none() {
                incident.fallback_nodes_running += 1;
                incident.hourly_extra_cost = rounded(incident.hourly_extra_cost + extra);
            }
        }
        Some(incident)
    }
}
