//! A comparison as a terminal table and as a page with plots.

use super::{
    Comparison, Shape,
    measure::{Outcome, Sample},
};
use crate::{
    model::text::{counted, rough, some_of},
    views::{
        html::{self, card, notes},
        terminal::{Screen, Style, or_dash, percent},
    },
};
use maud::{Markup, html};

const HEADINGS: [&str; 10] = [
    "STRATEGY",
    ">NODES",
    ">$/UNIT",
    ">$/REQUESTED",
    ">RISK",
    ">POOL",
    ">ZONE",
    ">WAIT",
    ">LONGEST",
    ">FAILED",
];
const KEY: &str = "These figures are simulated. A unit is vCPU + GiB/8, for an hour, as bought and as pods requested it. \
    RISK is the share of capacity interrupted in a month, by the advisor's bands. POOL and ZONE are the largest one's share of the nodes. \
    WAIT is a pod's mean wait for a node. FAILED counts scale-ups that met a dry pool.";

impl Comparison {
    fn title(&self) -> String {
        let scenario = &self.scenario;
        let length = time(scenario.duration_seconds);
        let what = match scenario.shape {
            Shape::Growth => format!("growth to {} nodes, then {length} of changing demand", scenario.nodes),
            Shape::Trickle => format!("small pods trickling in for {length}"),
            Shape::DrySpot => format!("{length} with every spot pool dry"),
        };
        format!("Simulated: {what} ({}, seed {})", counted(self.groups, "group"), scenario.seed)
    }

    fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.strategies.iter().map(|outcome| {
            let prices =
                [outcome.cost_per_unit, outcome.cost_per_requested_unit].map(|price| or_dash(price, dollars));
            let shares = [outcome.monthly_risk, outcome.largest_pool, outcome.largest_zone]
                .map(|share| or_dash(share, percent));
            let waits = [
                format!("{:.0}s", outcome.mean_wait_seconds),
                format!("{}s", outcome.longest_wait_seconds),
                outcome.failed_tries.to_string(),
            ];
            let start = [outcome.name.to_owned(), or_dash(outcome.nodes, |nodes| format!("{nodes:.0}"))];
            start.into_iter().chain(prices).chain(shares).chain(waits).collect()
        })
    }

    fn remarks(&self) -> Vec<String> {
        let fallback = |outcome: &Outcome| match outcome.first_on_demand_try_seconds {
            Some(at) => format!("{} first tried on-demand after {at}s", outcome.name),
            None => format!(
                "{} never tried on-demand, and left {} pending",
                outcome.name,
                counted(outcome.pods_never_placed, "pod")
            ),
        };
        let stalled = |outcome: &Outcome| {
            format!("{} could not place all pods within two hours: the groups were full or dry", outcome.name)
        };
        let mut remarks: Vec<_> = match self.scenario.shape {
            Shape::DrySpot => self.strategies.iter().map(fallback).collect(),
            _ => self
                .strategies
                .iter()
                .filter(|outcome| outcome.longest_wait_seconds > 7200)
                .map(stalled)
                .collect(),
        };
        remarks
            .extend((!self.left_out.is_empty()).then(|| format!("left out: {}", some_of(&self.left_out, 5))));
        remarks
    }

    pub fn show(&self, screen: &mut Screen) {
        screen.heading(self.title());
        screen.blank();
        screen.table(&HEADINGS, self.rows());
        screen.list("Notes", self.remarks(), None);
        screen.blank();
        screen.paragraph("", KEY, Some(Style::Faint));
    }

    pub fn page(&self) -> String {
        let bars = |title: &str, value: fn(&Outcome) -> Option<f64>, show: fn(f64) -> String| {
            let row = |outcome: &Outcome| {
                (outcome.name.to_owned(), value(outcome).unwrap_or(0.0), or_dash(value(outcome), show))
            };
            card(title, html::bars(&self.strategies.iter().map(row).collect::<Vec<_>>()))
        };
        let whole = |number: f64| format!("{number:.0}");
        let body = html! {
            header { h1 { (self.title()) } }
            (card("Strategies", html! { (html::table(&HEADINGS, self.rows())) small { (KEY) } }))
            (notes("Notes", self.remarks()))
            div.grid {
                (bars("Cost per unit bought", |outcome| outcome.cost_per_unit, dollars))
                (bars("Cost per unit requested", |outcome| outcome.cost_per_requested_unit, dollars))
                (bars("Capacity interrupted in a month", |outcome| outcome.monthly_risk, percent))
                (self.plot("Cost per unit bought", |sample| sample.hourly_cost / sample.units, dollars))
                (self.plot("Largest pool", |sample| sample.largest_pool, percent))
                (self.plot("Largest zone", |sample| sample.largest_zone, percent))
                (self.plot("Nodes", |sample| sample.nodes as f64, whole))
                (self.plot("Pending pods", |sample| sample.pending_pods as f64, whole))
            }
        };
        html::page("ca-priority-helper simulation", html! {}, body, html::SORTING_SCRIPT)
    }

    /// One line for each strategy, over time.
    fn plot(&self, title: &str, value: fn(&Sample) -> f64, show: fn(f64) -> String) -> Markup {
        let samples = || self.strategies.iter().flat_map(|outcome| &outcome.timeline);
        let end = samples().map(|sample| sample.at_seconds).max().unwrap_or(0).max(1);
        let top = samples().map(value).fold(f64::MIN_POSITIVE, f64::max);
        let (x, y) = (|share: f64| 56.0 + 360.0 * share, |share: f64| 160.0 - 150.0 * share);
        let line = |outcome: &Outcome| {
            let drawn = outcome.timeline.iter().filter(|sample| value(sample).is_finite());
            drawn
                .map(|sample| {
                    format!("{:.1},{:.1} ", x(sample.at_seconds as f64 / end as f64), y(value(sample) / top))
                })
                .collect::<String>()
        };
        let plot = html! {
            svg viewBox="0 0 440 182" role="img" aria-label=(title) {
                @for share in [0.0, 0.5, 1.0] {
                    line x1=(x(0.0)) x2=(x(1.0)) y1=(y(share)) y2=(y(share)) {}
                    text x="50" y=(y(share) + 4.0) text-anchor="end" { (show(top * share)) }
                    text x=(x(share)) y="176" text-anchor="middle" { (time((end as f64 * share) as u64)) }
                }
                @for (index, outcome) in self.strategies.iter().enumerate() { polyline class={ "c" (index) } points=(line(outcome)) {} }
            }
            p.legend { @for (index, outcome) in self.strategies.iter().enumerate() { span { i class={ "c" (index) } {} (outcome.name) } } }
        };
        card(&format!("{title}, over time"), plot)
    }
}

fn dollars(price: f64) -> String {
    format!("{price:.5}")
}

fn time(seconds: u64) -> String {
    rough(jiff::SignedDuration::from_secs(seconds.cast_signed())).replace(" 0m", "")
}
