//! The journal in words: `history` for a terminal, and the lines of the status page's timeline.

mod bill;
mod lines;

pub use bill::bill_card;

use super::terminal::{Screen, Style, dollars};
use crate::{
    journal::{
        Balance, Baseline, HEARTBEAT,
        story::{History, Incident},
    },
    model::{
        Cause, HOURS_PER_MONTH, ShortNames,
        text::{counted, some_of},
    },
};
use jiff::Timestamp;
use lines::lines;
use smol_str::SmolStr;
use std::collections::BTreeSet;

pub struct Line {
    pub time: Timestamp,
    pub text: String,
}

/// An incident with its lines, or the lines between two incidents.
pub struct Chapter {
    pub headline: Option<String>,
    pub lines: Vec<Line>,
}

pub fn clock(time: Timestamp) -> String {
    time.strftime("%b %d %H:%M:%S").to_string()
}

pub fn cause_in_words(cause: &str) -> &str {
    cause.parse().map_or(cause, |known: Cause| known.in_words())
}

/// Four places for the cents that one node costs, and two for more.
pub fn an_hour(amount: f64) -> String {
    if amount.abs() < 1.0 {
        format!("{}${:.4} an hour", if amount < 0.0 { "-" } else { "" }, amount.abs())
    } else {
        format!("{} an hour", dollars(amount))
    }
}

pub fn against(baseline: Baseline) -> &'static str {
    match baseline {
        Baseline::SpotFirst => "a static spot-first table",
        Baseline::OriginalTable => "your original table",
        Baseline::DryRun => "your live table",
    }
}

pub fn balance(balance: &Balance) -> Vec<String> {
    let Balance {
        estimated_saving: total,
        estimated_hourly_saving: hourly,
        fallback_hourly_extra_cost: extra,
        ..
    } = *balance;
    let would = if balance.against == Baseline::DryRun { "would have" } else { "has" };
    let outcome = if total < 0.0 {
        format!("cost {} more than", dollars(-total))
    } else {
        format!("saved {} against", dollars(total))
    };
    let rate = match hourly {
        ..0.0 => format!("{} more", an_hour(-hourly)),
        0.0 => "it makes no difference".to_owned(),
        _ => format!("{} less", an_hour(hourly)),
    };
    let left_out = (balance.nodes_left_out > 0).then(|| {
        let covered = counted(balance.estimated_nodes, "running node");
        let why = "joined before then, for no waiting pod, or without a price";
        format!("It covers {covered}, and leaves out {} that {why}.", balance.nodes_left_out)
    });
    let estimate = format!(
        "Estimate, for the ranking alone: since {}, it {would} {outcome} {}; now {rate}.",
        clock(balance.since),
        against(balance.against)
    );
    let fallback = format!(
        "Still running: {} bought on-demand in place of spot, at {} more than spot ({} a month).",
        counted(balance.fallback_nodes, "node"),
        an_hour(extra),
        dollars(extra * HOURS_PER_MONTH)
    );
    let has_fallback = balance.fallback_nodes > 0;
    let caveat = (has_fallback && balance.against != Baseline::DryRun).then(|| {
    "The estimate counts such a node as a loss where that table had spot left to try, even spot that would have failed. \
     Where that table would have bought on-demand too, it counts as no difference.".to_owned()
});
    let moves = (balance.moves > 0)
        .then(|| format!("Moves have emptied {}.", counted(balance.moves as usize, "node")));
    [estimate]
        .into_iter()
        .chain(left_out)
        .chain(moves)
        .chain(has_fallback.then_some(fallback))
        .chain(caveat)
        .collect()
}

fn of_workloads(workloads: &BTreeSet<&SmolStr>) -> String {
    if workloads.is_empty() { String::new() } else { format!(" of {}", some_of(workloads, 5)) }
}

fn headline(incident: &Incident) -> String {
    let end = incident.ended.map_or("still going on".to_owned(), |ended| format!("until {}", clock(ended)));
    let who = if incident.groups.is_empty() {
        String::new()
    } else {
        format!(" {} could not launch.", some_of(&incident.groups, 3))
    };
    let cost = format!(
        "{} bought on-demand, for {} extra",
        counted(incident.fallback_nodes, "node"),
        dollars(incident.extra_cost)
    );
    let outcome = match (incident.fallback_nodes, incident.fallback_nodes_running) {
        (0, _) => "No on-demand was bought because of it".to_owned(),
        (_, 0) => format!("{cost}; none is left"),
        (_, running) => format!(
            "{cost} so far; {running} still running, at {} extra",
            an_hour(incident.hourly_extra_cost)
        ),
    };
    let cause = (incident.interruptions > 0)
        .then(|| format!(" AWS interrupted {}.", counted(incident.interruptions, "spot node")));
    let harm = (incident.waiting_pods > 0).then(|| {
        format!(
            " {}{} waited, for up to {} s.",
            counted(incident.waiting_pods as usize, "pod"),
            of_workloads(&incident.waiting_workloads),
            incident.longest_wait_seconds
        )
    });
    format!(
        "Incident from {}, {end}.{}{who}{} {outcome}.",
        clock(incident.began),
        cause.unwrap_or_default(),
        harm.unwrap_or_default()
    )
}

/// Oldest first.
pub fn chapters(history: &History, names: &ShortNames) -> Vec<Chapter> {
    let (mut chapters, mut rest) = (Vec::new(), history.events);
    for incident in &history.incidents {
        let (before, from) = rest.split_at(
            rest.iter()
                .position(|entry| incident.entries.as_ptr_range().contains(&std::ptr::from_ref(entry)))
                .unwrap_or(0),
        );
        rest = from
            .get(
                from.iter()
                    .take_while(|entry| incident.entries.as_ptr_range().contains(&std::ptr::from_ref(*entry)))
                    .count()..,
            )
            .unwrap_or_default();
        chapters.push(Chapter { headline: None, lines: lines(before, history.events, names) });
        chapters.push(Chapter {
            headline: Some(names.within(headline(incident))),
            lines: lines(incident.entries, history.events, names),
        });
    }
    chapters.push(Chapter { headline: None, lines: lines(rest, history.events, names) });
    chapters.retain(|chapter| !chapter.lines.is_empty());
    chapters
}

pub fn show(screen: &mut Screen, history: &History, names: &ShortNames, now: Timestamp) {
    bill::show(
        screen,
        history.bill.as_ref(),
        (now.duration_since(history.as_of) > HEARTBEAT).then_some(history.as_of),
    );
    screen.heading(format!("From {} to {} (UTC)", clock(history.since), clock(history.as_of)));
    balance(&history.balance).into_iter().for_each(|line| screen.hanging(line, None));
    if let Some(until) = history.folded_until {
        screen.heading(format!("Up to {}, some entries are left only as daily totals", clock(until)));
        let rows = history.days.iter().map(|(date, day)| {
            let counts =
                [day.launches, day.fallback_launches, day.failures, day.holds].map(|count| count.to_string());
            [&[date.to_string()][..], &counts, &[day.fallback_extra_cost, day.estimated_saving].map(dollars)]
                .concat()
        });
        screen.table(
            &["DAY", ">LAUNCHES", ">FALLBACK", ">FAILURES", ">HOLDS", ">EXTRA COST", ">ESTIMATED SAVING"],
            rows,
        );
    }
    let chapters = chapters(history, names);
    if chapters.is_empty() {
        screen.heading("Nothing happened in that time.");
    }
    for Chapter { headline, lines } in chapters {
        screen.blank();
        let indent = if headline.is_some() { "  " } else { "" };
        headline.into_iter().for_each(|headline| screen.paragraph("", headline, Some(Style::Caution)));
        lines
            .into_iter()
            .for_each(|line| screen.paragraph(&format!("{indent}{}  ", clock(line.time)), line.text, None));
    }
}
