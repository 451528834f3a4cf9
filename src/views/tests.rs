//! Wording that depends on a case which no snapshot of the output has.

use super::{change_summary, history, holds, html, next, terminal::Screen};
use crate::{
    inputs::{snapshot::SnapshotFile, waits::Wait},
    journal::{Entry, Event, Journal, Service},
    model::*,
    ranking::decision::Decision,
};
use jiff::{SignedDuration, Timestamp};
use std::sync::Arc;

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

fn demo() -> Decision {
    let file = SnapshotFile::demo().unwrap();
    Decision::new(file.inputs, file.settings)
}

#[test]
fn a_page_spells_out_escapes_and_changes_of_direction_and_keeps_its_lines() {
    let page = html::page("a\u{202e}b", maud::html! {}, maud::html! { pre { "c\x1b[2J\nd" } }, "");
    assert!(page.contains(r"a\u{202e}b") && page.contains("c\\u{1b}[2J\nd"), "{page}");
}

#[test]
fn the_countdown_runs_until_a_group_is_free_of_all_its_holds() {
    let hold = |seconds, is_sliding| {
        Arc::new(Hold {
            is_sliding,
            ..Hold::new(Cause::Backoff, Reach::Everything, String::new(), Some(at(seconds)))
        })
    };
    let group = |holds| RankedGroup { holds, ..demo().ranking.groups.remove(0) };
    let (twice, once) = (group(vec![hold(59, false), hold(480, false)]), group(vec![hold(900, false)]));
    assert_eq!(holds::time_until_free(&[&once, &twice], at(0)), "8 minutes left");
    assert_eq!(holds::time_until_free(&[&group(vec![hold(59, true)])], at(0)), "while it lasts");
}

#[test]
fn other_numbers_in_the_same_order_are_no_change() {
    let (before, mut after) = (demo().ranking, demo().ranking);
    after.groups.iter_mut().for_each(|group| group.priority += 7);
    assert!(change_summary(Some(&before), &after).starts_with("the order is the same"));
    let gone = after.groups.remove(0).name;
    assert!(change_summary(Some(&before), &after).starts_with(&format!("{gone} is removed; top tier")));
}

#[test]
fn plan_says_where_selectors_leave_the_ranking_no_choice() {
    let decision = demo();
    let pods = |selector: Vec<Requirement>| {
        let (mut pods, shape) = (Pods::default(), PodShape { selector, ..PodShape::plain(100, 128) });
        pods.insert(Pod {
            spec: PodSpec { shape: shape.into(), ..PodSpec::default() }.into(),
            ..Pod::default()
        });
        pods
    };
    let one_pool = [(INSTANCE_TYPE_LABEL, "c5.2xlarge"), (ZONE_LABEL, "us-east-1b")];
    let tied = pods(one_pool.map(|(key, value)| Requirement::equals(key, value)).into());
    assert!(next::lack_of_choice(&decision, Some(&tied)).unwrap().contains("1 of 1 running pod"));
    assert_eq!(next::lack_of_choice(&decision, Some(&pods(Vec::new()))), None);
}

fn journal_of(events: Vec<(i64, Event)>) -> Journal {
    let mut journal = Journal::new(at(0));
    for (seconds, event) in events {
        journal.record(Entry { time: at(seconds), group: Some("spot".into()), event });
    }
    journal
}

fn told(journal: &Journal) -> Vec<String> {
    let chapters = history::chapters(&journal.history(Timestamp::MIN), &journal.names).into_iter();
    chapters
        .flat_map(|one| one.headline.into_iter().chain(one.lines.into_iter().map(|line| line.text)))
        .collect()
}

#[test]
fn outages_share_a_line_only_with_the_same_cause_and_time_and_an_idle_first_choice_has_none() {
    let outage = |source: &str, error: &str| Event::Outage { source: source.into(), error: error.into() };
    let choice =
        Event::FirstChoice { pods: "pods".into(), groups: vec!["spot".into()], market: Some(Market::Spot) };
    let journal = journal_of(vec![
        (0, choice),
        (0, outage("groups", "timeout")),
        (3, outage("eks", "timeout")),
        (4, outage("advisor", "denied")),
        (90, outage("nodes", "timeout")),
    ]);
    assert_eq!(
        told(&journal),
        ["Cannot read eks, groups: timeout", "Cannot read advisor: denied", "Cannot read nodes: timeout"]
    );
}

#[test]
fn an_incident_counts_short_waits_too_and_names_their_workloads() {
    let until = Some(at(1000) + SignedDuration::from_mins(10));
    let hold = Event::Hold { cause: "breaker".into(), reach: "all spot".into(), evidence: "".into(), until };
    let mut journal = journal_of(vec![(1000, hold)]);
    let wait = |since, pods, longest_seconds, workload: &str| {
        (at(since), Wait { pods, longest_seconds, workloads: [workload.into()].into() })
    };
    let waits =
        [wait(100, 50, 30, "shop/earlier"), wait(990, 8, 120, "shop/web"), wait(1020, 27, 40, "shop/api")];
    journal.observe_service(Service { waits: waits.into(), ..Service::default() }, None, at(1200));
    let lines = told(&journal);
    assert!(lines[0].contains("35 pods of shop/api, shop/web waited, for up to 120 s"), "{lines:?}");
    assert!(!lines.concat().contains("earlier"), "{lines:?}");
}

#[test]
fn the_bill_compares_whole_days_marks_a_change_and_says_when_nobody_measures_it() {
    let (shop, mut journal) = (SnapshotFile::shop().unwrap().inputs, Journal::new(at(0)));
    for minute in (0..=9 * 24 * 60).step_by(10) {
        let has_grown = minute >= 4 * 24 * 60;
        journal.settle(at(minute * 60));
        journal.measure(&shop, Some(if has_grown { 400.0 } else { 300.0 }), has_grown);
    }
    let shown = |now| {
        let mut screen = Screen::default();
        history::show(&mut screen, &journal.history(Timestamp::MIN), &journal.names, now);
        Vec::from_iter(screen.finish().split_whitespace()).join(" ")
    };
    let text = shown(journal.settled_at);
    assert!(
        text.contains("Against the first day, Jan 09 cost the same") && text.contains("25% less for each"),
        "{text}"
    );
    assert!(text.contains("moves turned on"), "{text}");
    let later = shown(journal.settled_at + SignedDuration::from_hours(1));
    assert!(later.contains("No controller has measured the bill since Jan 10 00:00:00"), "{later}");
    let card = history::bill_card(journal.bill_history().as_ref()).into_string();
    assert!(card.matches("<rect").count() == 9 && card.contains("▼ Jan 05: moves turned on"), "{card}");
}

#[test]
fn one_shortage_is_one_row_and_a_later_one_has_its_own() {
    let hold = |(group, zone, until): (&str, &str, i64)| {
        let hold = Hold::new(Cause::NoCapacity, Reach::Everything, String::new(), Some(at(until)));
        Arc::new(Hold { zone: Some(zone.into()), failed: [group.into()].into(), ..hold })
    };
    let all = [("m5", "a", 60), ("m5", "b", 60), ("c5", "a", 130), ("r5", "c", 600)].map(hold);
    let rows = Vec::from_iter(
        holds::rows(&all, at(0)).into_iter().map(|row| format!("{}; {}", row.what, row.time_left)),
    );
    assert_eq!(
        rows,
        ["the pools of c5, m5 in a, b; 2 minutes left", "the pools of r5 in c; 10 minutes left"]
    );
}
