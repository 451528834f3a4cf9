//! The measured bill, as a table and over time.

use crate::{
    journal::{BillFigures, BillHistory, BillPeriod},
    model::{HOURS_PER_MONTH, text::counted},
    views::{
        html::{self, card},
        terminal::{Screen, dollars, or_dash, percent, whole_dollars},
    },
};
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use maud::{Markup, html};

const HEADINGS: [&str; 6] =
    ["WHEN", ">COST/MONTH", ">REQUESTED UNITS", ">FOR EACH UNIT", ">ON SPOT", ">UNUSED COMMITMENT"];
const KEY: &str = "A month is 730 hours at that rate, for all nodes, after the discounts and commitments that your hints state. A unit is one vCPU or 8 GiB.";
const NOT_MEASURED: &str = "The bill has not been measured: that takes a controller of 0.3.0 or later, and a price for nine nodes in ten.";
const DAYS_IN_A_TERMINAL: usize = 14;
const DAYS_ON_A_PAGE: usize = 60;
const BAR_WIDTH: f64 = 24.0;

fn day(date: Date) -> String {
    date.strftime("%b %d").to_string()
}

fn for_a_unit(figures: &BillFigures) -> Option<f64> {
    Some(figures.hourly_cost_per_unit? * HOURS_PER_MONTH)
}

fn earlier(bill: &BillHistory) -> impl Iterator<Item = (String, BillFigures)> {
    let first =
        bill.whole_first_day().map(|first| (format!("First day, {}", day(first.date)), first.figures));
    bill.last_week.map(|week| ("Last 7 days".to_owned(), week.figures)).into_iter().chain(first)
}

fn headline(bill: &BillHistory, stopped_at: Option<Timestamp>) -> String {
    let change = |now: f64, then: f64| match (now / then - 1.0) * 100.0 {
        ..=-0.5 => format!("{:.0}% less", (1.0 - now / then) * 100.0),
        more @ 0.5..f64::INFINITY => format!("{more:.0}% more"),
        _ => "the same".to_owned(),
    };
    let against = bill.whole_first_day().zip(bill.last_whole_day()).map(|(first, last)| {
        let each = for_a_unit(&last.figures).zip(for_a_unit(&first.figures));
        let each = each.map(|(last, first)| format!(", and {} for each requested unit", change(last, first)));
        format!(
            " Against the first day, {} cost {}{}.",
            day(last.date),
            change(last.figures.hourly_cost, first.figures.hourly_cost),
            each.unwrap_or_default()
        )
    });
    let subject = match stopped_at {
        Some(time) => {
            format!("No controller has measured the bill since {} UTC. It was then", super::clock(time))
        }
        None => "The bill is now".to_owned(),
    };
    let unpriced = (bill.unpriced_nodes > 0).then(|| {
        format!(" It leaves out {} without a price.", counted(bill.unpriced_nodes as usize, "node"))
    });
    let (hour, month) = (dollars(bill.now.hourly_cost), whole_dollars(bill.now.monthly_cost));
    format!(
        "{subject} {hour} an hour, or {month} a month.{}",
        String::from_iter(against.into_iter().chain(unpriced))
    )
}

fn rows(bill: &BillHistory) -> impl Iterator<Item = Vec<String>> {
    [("Latest".to_owned(), bill.now)].into_iter().chain(earlier(bill)).map(|(when, figures)| {
        vec![
            when,
            whole_dollars(figures.monthly_cost),
            or_dash(figures.requested_units, |units| format!("{units:.0}")),
            or_dash(for_a_unit(&figures), dollars),
            percent(figures.spot_share),
            whole_dollars(figures.hourly_unused_commitment * HOURS_PER_MONTH),
        ]
    })
}

fn marks_on(date: Date, bill: &BillHistory) -> String {
    let that_day = bill.marks.iter().filter(|mark| TimeZone::UTC.to_datetime(mark.time).date() == date);
    Vec::from_iter(indexmap::IndexSet::<_>::from_iter(that_day.map(|mark| mark.change.to_string())))
        .join(", ")
}

/// The latest days, each with its share of the highest bill among them.
fn latest(bill: &BillHistory, most: usize) -> Vec<(&BillPeriod, f64)> {
    let days = || bill.days.iter().skip(bill.days.len().saturating_sub(most));
    let highest = days().map(|one| one.figures.hourly_cost).fold(f64::MIN_POSITIVE, f64::max);
    days().map(|one| (one, one.figures.hourly_cost / highest)).collect()
}

pub fn show(screen: &mut Screen, bill: Option<&BillHistory>, stopped_at: Option<Timestamp>) {
    let Some(bill) = bill else { return screen.heading(NOT_MEASURED) };
    screen.heading(headline(bill, stopped_at));
    screen.blank();
    screen.table(&HEADINGS, rows(bill));
    screen.blank();
    let row = |(one, share): (&BillPeriod, f64)| {
        vec![
            day(one.date),
            whole_dollars(one.figures.monthly_cost),
            or_dash(for_a_unit(&one.figures), dollars),
            "█".repeat((share * BAR_WIDTH).round() as usize),
            marks_on(one.date, bill),
        ]
    };
    screen.table(
        &["DAY", ">COST/MONTH", ">FOR EACH UNIT", "BILL", "CHANGES"],
        latest(bill, DAYS_IN_A_TERMINAL).into_iter().map(row),
    );
    screen.paragraph("", KEY, Some(crate::views::terminal::Style::Faint));
}

fn plot(bill: &BillHistory) -> Markup {
    let days = latest(bill, DAYS_ON_A_PAGE);
    let width = (800.0 / days.len().max(1) as f64).min(60.0);
    let label = |one: &BillPeriod| {
        let each = for_a_unit(&one.figures)
            .map(|each| format!(", {} for each unit", dollars(each)))
            .unwrap_or_default();
        format!(
            "{}: {} a month{each}. {}",
            day(one.date),
            whole_dollars(one.figures.monthly_cost),
            marks_on(one.date, bill)
        )
    };
    let marked = Vec::from_iter(
        days.iter()
            .map(|(one, _)| (one.date, marks_on(one.date, bill)))
            .filter(|(_, marks)| !marks.is_empty()),
    );
    html! {
        svg viewBox="0 0 800 130" role="img" aria-label="The bill of each day" {
            @for (index, (one, share)) in days.iter().enumerate() {
                @let (left, height) = (index as f64 * width, 96.0 * share);
                rect x=(left) y=(112.0 - height) width=(width * 0.85) height=(height) { title { (label(one)) } }
                @if marked.iter().any(|(date, _)| *date == one.date) {
                    text x=(left + width * 0.42) y=(108.0 - height) text-anchor="middle" { "▼" }
                }
                @if index % (60.0 / width).ceil() as usize == 0 { text x=(left) y="126" { (day(one.date)) } }
            }
        }
        p.legend { @for (date, marks) in &marked { span { "▼ " (day(*date)) ": " (marks) } } }
    }
}

pub fn bill_card(bill: Option<&BillHistory>) -> Markup {
    let content = bill.map(|bill| {
        html! {
            p { b { (headline(bill, None)) } }
            (html::fixed_table(&HEADINGS, rows(bill)))
            @if bill.days.len() > 1 { (plot(bill)) }
            small { (KEY) }
        }
    });
    card("The bill", content.unwrap_or_else(|| html! { (NOT_MEASURED) }))
}
