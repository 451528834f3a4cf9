//! A comparison as a terminal table and as a page with plots.

use super::{
    html::{self, card, notes},
    terminal::{Screen, Style, dollars, or_dash, percent},
};
use crate::{
    model::{
        HOURS_PER_MONTH,
        numbers::ratio,
        text::{counted, rough, some_of},
    },
    simulation::{
        Comparison, ORIGINAL, RETURNING, STATIC, Shape, YOURS, cheapest_first,
        measure::{Outcome, Sample},
    },
};
use maud::{Markup, html};

const HEADINGS: [&str; 10] = [
    "STRATEGY",
    ">A MONTH",
    ">VS STATIC",
    ">RISK",
    ">WAIT",
    ">LONGEST",
    ">FAILED",
    ">NODES",
    ">POOL",
    ">ZONE",
];
const KEY: &str = "These figures are simulated, at list prices less your discount rules, without commitments. A MONTH is the bill for the nodes. \
    RISK is the share of capacity interrupted in a month, by the advisor's bands. WAIT is a pod's mean wait for a node. \
    FAILED counts scale-ups that met a dry pool. POOL and ZONE are the largest one's share of the capacity.";
/// Earlier lines are wider, so that one which a later line covers still shows at its edges.
const LINE_WIDTHS: [f64; 7] = [7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0];

impl Comparison {
    fn title(&self) -> String {
        let scenario = &self.scenario;
        let length = time(scenario.duration_seconds);
        let what = match scenario.shape {
            Shape::Growth => {
                format!("growth to about {} nodes, then {length} of changing demand", scenario.nodes)
            }
            Shape::Trickle => format!("small pods trickling in for {length}"),
            Shape::DrySpot => format!("{length} with every spot pool dry"),
        };
        format!("Simulated: {what} ({}, seed {})", counted(self.groups, "group"), scenario.seed)
    }

    fn against_static(&self, outcome: &Outcome) -> Option<f64> {
        let fixed = self.strategies.iter().find(|other| other.name == STATIC)?;
        let change = ratio(outcome.monthly_cost?, fixed.monthly_cost?)? - 1.0;
        (fixed.pods_never_placed == outcome.pods_never_placed).then_some(change)
    }

    /// Names the cheapest strategy and its margin.
    fn verdict(&self) -> String {
        let ordered = cheapest_first(&self.strategies);
        let Some((best, bill)) = ordered.first().and_then(|best| Some((best, best.monthly_cost?))) else {
            return "No strategy got a node.".to_owned();
        };
        let named = |name| ordered.iter().skip(1).find(|other| other.name == name);
        let rival = named(ORIGINAL).or(named(STATIC)).or(ordered.get(1));
        let margin = match rival.and_then(|rival| Some((rival.name, rival.monthly_cost?))) {
            Some((name, other)) if other - bill < 0.5 => format!(", the same as {name}"),
            Some((name, other)) => format!(
                ", {} ({}) less than {name}",
                whole_dollars(other - bill),
                percent(1.0 - bill / other)
            ),
            None => "; the others left more pods without a node".to_owned(),
        };
        let [risk, wait] =
            [(|outcome| or_dash(outcome.monthly_risk, percent)) as fn(&Outcome) -> String, |outcome| {
                format!("{:.0}s", outcome.mean_wait_seconds)
            }]
            .map(|figure| {
                rival.map_or_else(
                    || figure(best),
                    |rival| format!("{} against {}", figure(best), figure(rival)),
                )
            });
        format!(
            "Cheapest: {}, at {} a month{margin}. Its risk is {risk}, and its wait {wait}.",
            best.name,
            whole_dollars(bill)
        )
    }

    fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.strategies.iter().map(|outcome| {
            vec![
                outcome.name.to_owned(),
                or_dash(outcome.monthly_cost, whole_dollars),
                or_dash(self.against_static(outcome), |change| format!("{:+.1}%", change * 100.0)),
                or_dash(outcome.monthly_risk, percent),
                format!("{:.0}s", outcome.mean_wait_seconds),
                format!("{}s", outcome.longest_wait_seconds),
                outcome.failed_tries.to_string(),
                or_dash(outcome.nodes, |nodes| format!("{nodes:.0}")),
                or_dash(outcome.largest_pool, percent),
                or_dash(outcome.largest_zone, percent),
            ]
        })
    }

    fn yours_against_original(&self) -> Option<String> {
        let named = |name| self.strategies.iter().find(|outcome| outcome.name == name);
        let (original, own) = (named(ORIGINAL)?, named(YOURS).or(named("balanced"))?);
        let change = ratio(own.monthly_cost?, original.monthly_cost?)? - 1.0;
        let direction = if change > 0.0 { "more" } else { "less" };
        Some(format!(
            "{ORIGINAL} is the one that you wrote; {} costs {} {direction} than that",
            own.name,
            percent(change.abs())
        ))
    }

    fn returns(&self) -> Option<String> {
        let named = |name| self.strategies.iter().find(|outcome| outcome.name == name);
        let (on, off) = (named(RETURNING)?, named(YOURS).or(named("balanced"))?);
        let tally = on.returns?;
        let gone = on.fallback_gone.zip(off.fallback_gone).map(|(on, off)| {
            format!(
                ". Two hours after a drought, {} of its on-demand cost was gone, against {} without",
                percent(on),
                percent(off)
            )
        });
        Some(format!(
            "{RETURNING} is {} with moves: {} finished and {} were undone ({} for a pod left pending), with {}{}",
            off.name,
            tally.finished,
            tally.undone,
            tally.left_a_pod_pending,
            counted(tally.evictions, "eviction"),
            gone.unwrap_or_default()
        ))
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
            format!(
                "{} left {} without a node: the groups were full or dry",
                outcome.name,
                counted(outcome.pods_never_placed, "pod")
            )
        };
        let mut remarks: Vec<_> = match self.scenario.shape {
            Shape::DrySpot => self.strategies.iter().map(fallback).collect(),
            _ => {
                self.strategies.iter().filter(|outcome| outcome.pods_never_placed > 0).map(stalled).collect()
            }
        };
        let is_not_compared =
            |outcome: &Outcome| outcome.monthly_cost.is_some() && self.against_static(outcome).is_none();
        remarks.extend(self.strategies.iter().any(is_not_compared).then(|| {
            format!("VS STATIC is blank where a strategy and {STATIC} did not place the same number of pods")
        }));
        remarks.push(format!(
            "every strategy was given the same {}: {}",
            counted(self.pods, "pod"),
            self.pod_source
        ));
        remarks.extend(self.strategies.iter().any(|outcome| outcome.name == YOURS).then(|| format!("{YOURS} has the snapshot's settings and hints, and any flags given; the presets have their defaults")));
        remarks.extend(self.yours_against_original());
        remarks.extend(self.returns());
        remarks.extend(
            (!self.scenario.watch_pods)
                .then(|| "the helper did not see the pods (--watch-pods=false)".to_owned()),
        );
        remarks.extend(
            (!self.left_out.is_empty())
                .then(|| format!("left out: {}", self.names.within(some_of(&self.left_out, 5)))),
        );
        remarks
    }

    pub fn show(&self, screen: &mut Screen) {
        screen.heading(self.title());
        screen.paragraph("", self.verdict(), Some(Style::Good));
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
            (card(&self.verdict(), html! { (html::table(&HEADINGS, self.rows())) small { (KEY) } }))
            (notes("Notes", self.remarks()))
            div.grid {
                (bars("The bill for a month", |outcome| outcome.monthly_cost, whole_dollars))
                (bars("Capacity interrupted in a month", |outcome| outcome.monthly_risk, percent))
                (bars("A pod's mean wait", |outcome| Some(outcome.mean_wait_seconds), |seconds| format!("{seconds:.0}s")))
                (self.plot("The bill, as a month's", |sample| sample.hourly_cost * HOURS_PER_MONTH, whole_dollars))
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
                @for ((index, outcome), width) in self.strategies.iter().enumerate().zip(LINE_WIDTHS) { polyline class={ "c" (index) } stroke-width=(width) points=(line(outcome)) {} }
            }
            p.legend { @for (index, outcome) in self.strategies.iter().enumerate() { span { i class={ "c" (index) } {} (outcome.name) } } }
        };
        card(&format!("{title}, over time"), plot)
    }
}

fn whole_dollars(amount: f64) -> String {
    dollars(amount.round()).replace(".00", "")
}

fn time(seconds: u64) -> String {
    rough(jiff::SignedDuration::from_secs(seconds.cast_signed())).replace(" 0m", "")
}
