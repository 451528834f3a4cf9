//! The journal in words: `history` for a terminal, and the lines of the status page's timeline.

use super::terminal::{Screen, Style, dollars};
use crate::{
    journal::{
        Balance, Baseline, Entry, Event,
        story::{History, Incident},
    },
    model::{
        Cause, HOURS_PER_MONTH, ShortNames,
        numbers::sum,
        text::{counted, some_of},
    },
};
use jiff::{SignedDuration, Timestamp};
use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    mem::discriminant,
};

/// Like entries of one group within this time are told in one line.
const ONE_GO: SignedDuration = SignedDuration::from_mins(2);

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
    let rate = format!("{} {}", an_hour(hourly.abs()), if hourly < 0.0 { "more" } else { "less" });
    let estimate = format!(
        "Estimate: since {}, the helper {would} {outcome} {}; now {rate}.",
        clock(balance.since),
        against(balance.against)
    );
    let fallback = format!(
        "Still running: {} bought on-demand while spot was held, at {} more than spot ({} a month).",
        counted(balance.fallback_nodes, "node"),
        an_hour(extra),
        dollars(extra * HOURS_PER_MONTH)
    );
    let has_fallback = balance.fallback_nodes > 0;
    let caveat = (has_fallback && hourly < 0.0 && balance.against != Baseline::DryRun).then(|| {
        "The estimate counts them as a loss, even where that table would have left their pods waiting."
            .to_owned()
    });
    let moves = (balance.moves > 0).then(|| {
        format!(
            "Beside that, {} took {} off the bill in all, and saved an estimated {} so far.",
            counted(balance.moves as usize, "move"),
            an_hour(balance.moves_hourly_saving),
            dollars(balance.estimated_saving_by_moves)
        )
    });
    [estimate].into_iter().chain(moves).chain(has_fallback.then_some(fallback)).chain(caveat).collect()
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
    format!("Incident from {}, {end}.{who} {outcome}.", clock(incident.began))
}

/// What entries must have in common to be told in one line. `None` for one that is always told alone.
fn likeness(entry: &Entry) -> Option<impl Hash + Eq + '_> {
    let (cause, launch) = match &entry.event {
        Event::Launch(launch) => (None, Some((launch.market, launch.hourly_extra.is_some()))),
        Event::Hold { cause, .. } | Event::HoldEnded { cause, .. } => (Some(cause), None),
        Event::Failure { .. } | Event::FallbackEnded { .. } => (None, None),
        _ => return None,
    };
    Some((discriminant(&entry.event), &entry.group, cause, launch))
}

fn lines(entries: &[Entry], names: &ShortNames) -> Vec<Line> {
    let (mut bunches, mut latest) = (Vec::<(&Entry, Vec<&Entry>)>::new(), HashMap::new());
    for entry in entries {
        let bunch = likeness(entry).and_then(|likeness| bunches.get_mut::<usize>(*latest.get(&likeness)?));
        match bunch.filter(|(first, _)| entry.time.duration_since(first.time) < ONE_GO) {
            Some((_, all)) => all.push(entry),
            None => {
                latest.extend(likeness(entry).map(|likeness| (likeness, bunches.len())));
                bunches.push((entry, vec![entry]));
            }
        }
    }
    let mut last_quoted = "";
    bunches
        .iter()
        .filter_map(|(first, all)| {
            Some(Line { time: first.time, text: names.within(words(first, all, &mut last_quoted)?) })
        })
        .collect()
}

fn words<'a>(first: &'a Entry, all: &[&Entry], last_quoted: &mut &'a str) -> Option<String> {
    let group = first.group.as_deref().unwrap_or_default();
    let each = |of: fn(&Event) -> Option<String>| {
        some_of(all.iter().filter_map(|entry| of(&entry.event)).collect::<BTreeSet<_>>(), 3)
    };
    let held = |reach: &str| {
        if all.len() > 1 {
            format!("the pools of {group} in {}", counted(all.len(), "zone"))
        } else {
            reach.to_owned()
        }
    };
    Some(match &first.event {
        Event::Failure { message, .. } => {
            let zones = each(|event| {
                if let Event::Failure { zone: Some(zone), .. } = event {
                    Some(zone.to_string())
                } else {
                    None
                }
            });
            let why = if std::mem::replace(last_quoted, message) == &**message {
                ", for the same reason".to_owned()
            } else {
                format!(". AWS: \"{message}\"")
            };
            format!("{group} failed to launch{}{zones}{why}", if zones.is_empty() { "" } else { " in " })
        }
        Event::Hold { cause, reach, .. } => format!("Hold on {} ({})", held(reach), cause_in_words(cause)),
        Event::HoldEnded { reach, .. } => format!("The hold on {} ended", held(reach)),
        Event::FirstChoice { pods, market: None, .. } => format!("{pods} have no group left to grow"),
        Event::FirstChoice { pods, groups, market: Some(market) } => {
            format!("First choice for {pods}: {} ({market})", some_of(groups, 3))
        }
        Event::Launch(launch) => {
            let launches = || all.iter().filter_map(|entry| entry.launch());
            let types = each(|event| {
                if let Event::Launch(launch) = event {
                    Some(launch.instance_type.as_ref()?.to_string())
                } else {
                    None
                }
            });
            let price = launch
                .hourly_price
                .map(|_| format!(", {}", an_hour(sum(launches().filter_map(|one| one.hourly_price)))))
                .unwrap_or_default();
            let extra = launch.hourly_extra.map(|_| {
                format!(
                    ", of which {} is extra",
                    an_hour(sum(launches().filter_map(|one| one.hourly_extra))).replace(" an hour", "")
                )
            });
            let nodes = some_of(launches().map(|one| &one.node), 1);
            format!(
                "{group} launched {} ({types}{price}{}): {nodes}",
                counted(all.len(), &format!("{} node", launch.market)),
                extra.unwrap_or_default()
            )
        }
        Event::FallbackEnded { .. } => {
            let costs = all.iter().filter_map(|entry| {
                if let Event::FallbackEnded { extra_cost, .. } = entry.event {
                    Some(extra_cost)
                } else {
                    None
                }
            });
            format!(
                "{} of {group} went, having cost {} extra",
                counted(all.len(), "fallback node"),
                dollars(sum(costs))
            )
        }
        Event::Return(told) => super::returning::step(told),
        Event::JournalDamaged { why } => {
            format!("The stored journal could not be read, and was replaced: {why}")
        }
        Event::Unknown => return None,
    })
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
        chapters.push(Chapter { headline: None, lines: lines(before, names) });
        chapters.push(Chapter {
            headline: Some(names.within(headline(incident))),
            lines: lines(incident.entries, names),
        });
    }
    chapters.push(Chapter { headline: None, lines: lines(rest, names) });
    chapters.retain(|chapter| !chapter.lines.is_empty());
    chapters
}

pub fn show(screen: &mut Screen, history: &History, names: &ShortNames) {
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
