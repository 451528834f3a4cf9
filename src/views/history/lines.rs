//! The journal's entries in words, with like ones in one line.

use super::{Line, an_hour, cause_in_words, clock};
use crate::{
    journal::{Entry, Event},
    model::{
        Cause, ShortNames,
        numbers::sum,
        text::{counted, some_of},
    },
    views::{moves, terminal::dollars},
};
use jiff::SignedDuration;
use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    mem::discriminant,
};

/// Like entries of one group within this time are told in one line.
const ONE_GO: SignedDuration = SignedDuration::from_mins(2);
/// Sources that fail for one cause notice it within seconds of each other.
const ONE_OUTAGE: SignedDuration = SignedDuration::from_secs(15);

/// What entries must have in common to be told in one line. `None` for one that is always told alone.
fn likeness(entry: &Entry) -> Option<impl Hash + Eq + '_> {
    let (cause, launch) = match &entry.event {
        Event::Launch(launch) => (None, Some((launch.market, launch.hourly_extra.is_some()))),
        Event::Hold { cause, .. } | Event::HoldEnded { cause, .. } => (Some(&**cause), None),
        Event::Outage { error, .. } => (Some(&**error), None),
        Event::FirstChoice { .. }
        | Event::Move(_)
        | Event::Takeover { .. }
        | Event::JournalDamaged { .. }
        | Event::Unknown => return None,
        _ => (None, None),
    };
    // One shortage holds the pools of several groups.
    let group = entry.group.as_ref().filter(|_| cause != Some(&*Cause::NoCapacity.to_string()));
    Some((discriminant(&entry.event), group, cause, launch))
}

/// Whether it is a first choice of which no group grew before another took its place. `all` has the later entries too.
fn is_an_idle_choice(entry: &Entry, all: &[Entry]) -> bool {
    let Event::FirstChoice { pods, groups, market: Some(_) } = &entry.event else { return false };
    let later = all.iter().skip(all.partition_point(|other| other.time < entry.time));
    let is_its_successor = |other: &Entry| {
        other.time > entry.time
            && matches!(&other.event, Event::FirstChoice { pods: theirs, .. } if theirs == pods)
    };
    let mut meanwhile = later.take_while(|other| !is_its_successor(other));
    !meanwhile.any(|other| other.launch().is_some() && other.group.iter().any(|group| groups.contains(group)))
}

/// `entries` are a part of `all`.
pub(super) fn lines(entries: &[Entry], all: &[Entry], names: &ShortNames) -> Vec<Line> {
    let (mut bunches, mut latest) = (Vec::<(&Entry, Vec<&Entry>)>::new(), HashMap::new());
    for entry in entries.iter().filter(|entry| !is_an_idle_choice(entry, all)) {
        let bunch = likeness(entry).and_then(|likeness| bunches.get_mut::<usize>(*latest.get(&likeness)?));
        let is_about_a_source = matches!(entry.event, Event::Outage { .. } | Event::OutageEnded { .. });
        let within = if is_about_a_source { ONE_OUTAGE } else { ONE_GO };
        match bunch.filter(|(first, _)| entry.time.duration_since(first.time) < within) {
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
            format!(
                "the pools of {}",
                some_of(BTreeSet::from_iter(all.iter().flat_map(|entry| &entry.group)), 3)
            )
        } else {
            reach.to_owned()
        }
    };
    let sources = || {
        each(|event| match event {
            Event::Outage { source, .. } | Event::OutageEnded { source } => Some(source.to_string()),
            _ => None,
        })
    };
    Some(match &first.event {
        Event::Interruption { .. } => {
            format!("AWS interrupted {} of {group}", counted(all.len(), "spot node"))
        }
        Event::Wait(_) => {
            let waits = || all.iter().filter_map(|entry| entry.wait());
            let pods = counted(waits().map(|wait| wait.pods as usize).sum(), "pod");
            format!(
                "{pods}{} began to wait for a node, and waited up to {} s",
                super::of_workloads(&waits().flat_map(|wait| &wait.workloads).collect()),
                waits().map(|wait| wait.longest_seconds).max()?
            )
        }
        Event::StaleScaleUp { seconds } => format!(
            "The autoscaler counted on the failed scale-up of {group} for {seconds} s more, and meanwhile asked no other group for those nodes"
        ),
        Event::Takeover { process, started, version } => {
            format!("The controller {process} began to lead (version {version}, started {})", clock(*started))
        }
        Event::Outage { error, .. } => format!("Cannot read {}: {error}", sources()),
        Event::OutageEnded { .. } => format!("Can read {} again", sources()),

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
        Event::Move(told) => moves::step(told),
        Event::JournalDamaged { why } => {
            format!("The stored journal could not be read, and was replaced: {why}")
        }
        Event::Unknown => return None,
    })
}
