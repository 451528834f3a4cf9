//! Cuts the journal into incidents, each from what led to a first failure to the end of its last hold.

use super::{Balance, BillHistory, Day, Entry, Event, Journal, hours};
use crate::inputs::demand::STUCK_AFTER;
use crate::model::{GroupName, NodeName, numbers::rounded, shifted};
use jiff::{SignedDuration, Timestamp, civil::Date};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Trouble that starts again within this time belongs to the same incident.
const LULL: SignedDuration = SignedDuration::from_mins(2);
/// Interruptions this shortly before the first failure are what the failed launches were to replace.
const LEAD: SignedDuration = SignedDuration::from_mins(10);

#[derive(Serialize)]
pub struct Incident<'a> {
    pub began: Timestamp,
    /// `None` while a hold lasts.
    pub ended: Option<Timestamp>,
    /// The groups whose launches failed.
    pub groups: BTreeSet<&'a GroupName>,
    pub interruptions: usize,
    /// The pods that waited for a node, and the longest wait.
    pub waiting_pods: u32,
    pub longest_wait_seconds: u32,
    pub waiting_workloads: BTreeSet<&'a smol_str::SmolStr>,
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
    pub bill: Option<BillHistory>,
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
            bill: self.bill_history(),
            balance: self.balance(),
            incidents,
            events: self
                .entries
                .get(self.entries.partition_point(|entry| entry.time < since)..)
                .unwrap_or_default(),
            days: self.days.range(super::date(since)..).map(|(date, day)| (*date, *day)).collect(),
        }
    }

    pub(super) fn incidents(&self) -> Vec<Incident<'_>> {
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
        let mut free_from = 0;
        for (start, end, _) in &mut spans {
            (*start, free_from) = (self.lead_up(free_from, *start), *end + 1);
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

    /// The index of the earliest entry since `from` that belongs to the trouble at the index `start`.
    fn lead_up(&self, from: usize, start: usize) -> usize {
        let Some((first, earlier)) = self.entries.get(from..=start).and_then(<[Entry]>::split_last) else {
            return start;
        };
        let belongs = |entry: &Entry| {
            let before = first.time.duration_since(entry.time);
            match entry.event {
                Event::Interruption { .. } => before <= LEAD,
                Event::Wait(ref wait) => {
                    before < STUCK_AFTER && before.as_secs() <= wait.longest_seconds.into()
                }
                Event::StaleScaleUp { seconds } => before.as_secs() <= seconds.into(),
                _ => false,
            }
        };
        earlier.iter().position(belongs).map_or(start, |index| from + index)
    }

    fn incident<'a>(
        &self,
        entries: &'a [Entry],
        ended: Option<Timestamp>,
        final_costs: &BTreeMap<(&NodeName, Timestamp), f64>,
    ) -> Option<Incident<'a>> {
        let troubled =
            entries.iter().filter(|entry| matches!(entry.event, Event::Failure { .. } | Event::Hold { .. }));
        let waits = || entries.iter().filter_map(Entry::wait);
        let mut incident = Incident {
            began: entries.first()?.time,
            ended,
            groups: troubled.filter_map(|entry| entry.group.as_ref()).collect(),
            interruptions: entries
                .iter()
                .filter(|entry| matches!(entry.event, Event::Interruption { .. }))
                .count(),
            waiting_pods: waits().map(|wait| wait.pods).fold(0, u32::saturating_add),
            longest_wait_seconds: waits().map(|wait| wait.longest_seconds).max().unwrap_or(0),
            waiting_workloads: waits().flat_map(|wait| &wait.workloads).collect(),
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
