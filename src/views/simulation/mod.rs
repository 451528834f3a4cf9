//! A comparison as a terminal table and as a page with plots.

mod plot;

use super::{
    html::{self, card, notes},
    terminal::{Screen, Style, or_dash, percent},
};
use crate::{
    model::{
        HOURS_PER_MONTH,
        numbers::ratio,
        text::{counted, rough, some_of},
    },
    simulation::{
        Comparison, ORIGINAL, STATIC, Shape, YOURS, cheapest_first, equally_cheap,
        measure::{Outcome, Sample},
    },
    views::terminal::whole_dollars,
};
use maud::html;

const KEY: &str = "These figures are simulated. A MONTH is the bill for the nodes, after your discount rules. \
RISK is the share of capacity interrupted in a month, by the advisor's bands. WAIT is a pod's mean wait for a node. \
EVICTED counts the pods that the autoscaler or a move ended in the whole run, and FAILED the scale-ups that met a dry pool. \
POOL and ZONE are the largest one's share of the capacity.";

impl Comparison {
    fn title(&self) -> String {
        let scenario = &self.scenario;
        let length = time(scenario.duration_seconds);
        let what = match scenario.shape {
            Shape::DayAndNight => {
                format!("{length} of your cluster, from its {}", counted(scenario.nodes as usize, "node"))
            }
            Shape::Growth => {
                format!(
                    "made-up pods grow to about {} nodes, then {length} of changing demand",
                    scenario.nodes
                )
            }
            Shape::Trickle => format!("small made-up pods trickling in for {length}"),
            Shape::DrySpot => format!("made-up pods, and {length} with every spot pool dry"),
        };
        format!("Simulated: {what} ({}, seed {})", counted(self.groups, "group"), scenario.seed)
    }

    fn named(&self, name: &str) -> Option<&Outcome> {
        self.strategies.iter().find(|outcome| outcome.name == name)
    }

    /// What the others are compared with: the user's own table where there is one.
    fn baseline(&self) -> Option<&Outcome> {
        self.named(ORIGINAL).or(self.named(STATIC))
    }

    fn against_baseline(&self, outcome: &Outcome) -> Option<f64> {
        let baseline = self.baseline().filter(|baseline| baseline.placed_the_same_pods_as(outcome))?;
        Some(ratio(outcome.monthly_cost?, baseline.monthly_cost?)? - 1.0)
    }

    fn headings(&self) -> [&'static str; 11] {
        let against = if self.named(ORIGINAL).is_some() { ">VS TABLE" } else { ">VS STATIC" };
        [
            "STRATEGY", ">A MONTH", against, ">RISK", ">WAIT", ">LONGEST", ">EVICTED", ">FAILED", ">NODES",
            ">POOL", ">ZONE",
        ]
    }

    fn starting_point(&self) -> Option<String> {
        let today = self.starting_monthly_cost?;
        let cost = format!(
            "As it runs at this one moment, it costs {} a month, after the discounts and commitments that your hints state.",
            whole_dollars(today)
        );
        Some(cost + &self.why_doing_nothing_differs(today).unwrap_or_default())
    }

    fn why_doing_nothing_differs(&self, today: f64) -> Option<String> {
        let unchanged = self.baseline()?;
        let (cost, nodes) = unchanged.monthly_cost.zip(unchanged.nodes)?;
        let present = f64::from(self.scenario.nodes);
        let why = match nodes - present {
            ..=-0.5 => format!("removes the nodes that are underused, and {nodes:.0} are left on average"),
            0.5.. => {
                format!("adds nodes for pods that wait and at each day's peak, to {nodes:.0} on average")
            }
            _ => "replaces some nodes with those of other groups as the load changes".to_owned(),
        };
        ((cost / today - 1.0).abs() >= 0.01).then(|| {
            format!(
                " With {}, it comes to {}, since the simulated autoscaler {why}.",
                unchanged.name,
                whole_dollars(cost)
            )
        })
    }

    fn legend(&self) -> impl Iterator<Item = String> {
        self.strategies.iter().map(|outcome| format!("{}: {}", outcome.name, outcome.description))
    }

    /// Names the cheapest strategy and its margin, unless others cost the same.
    fn verdict(&self) -> String {
        let (ordered, equals) = (cheapest_first(&self.strategies), equally_cheap(&self.strategies));
        let Some((best, bill)) = ordered.first().and_then(|best| Some((best, best.monthly_cost?))) else {
            return "No strategy got a node.".to_owned();
        };
        let dearer = || ordered.iter().skip(equals.len());
        let named = |name| dearer().find(|other| other.name == name);
        let rival = named(ORIGINAL).or(named(STATIC)).or(dearer().next());
        let margin = rival.and_then(|rival| {
            let other = rival.monthly_cost?;
            Some(format!(
                ", {} ({}) less than {}",
                whole_dollars(other - bill),
                percent(1.0 - bill / other),
                rival.name
            ))
        });
        if equals.len() > 1 {
            let names = some_of(equals.iter().map(|one| one.name), usize::MAX);
            return format!(
                "There is no winner: {names} each cost about {} a month{}.",
                whole_dollars(bill),
                margin.unwrap_or_default()
            );
        }
        let margin = margin.unwrap_or_else(|| "; the others did not place the same pods".to_owned());
        let beside_the_rival = |figure: fn(&Outcome) -> String| match rival {
            Some(rival) => format!("{} against {}", figure(best), figure(rival)),
            None => figure(best),
        };
        let risk = beside_the_rival(|outcome| or_dash(outcome.monthly_risk, percent));
        let wait = beside_the_rival(|outcome| format!("{:.0}s", outcome.mean_wait_seconds));
        let evictions = beside_the_rival(|outcome| outcome.evictions.to_string());
        let risks = || self.strategies.iter().filter_map(|outcome| outcome.monthly_risk);
        let is_riskiest = best.monthly_risk.is_some_and(|own| {
            risks().all(|other| other <= own)
                && rival.is_some_and(|rival| rival.monthly_risk < Some(own - 0.001))
        });
        let caution = if is_riskiest { " It also has the most risk of all." } else { "" };
        format!(
            "Cheapest (*): {}, at {} a month{margin}. Its risk is {risk}, its wait {wait}, and its evictions {evictions}.{caution}",
            best.name,
            whole_dollars(bill)
        )
    }

    fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.strategies.iter().map(|outcome| {
            vec![
                format!("{}{}", outcome.name, if self.cheapest == Some(outcome.name) { " *" } else { "" }),
                or_dash(outcome.monthly_cost, whole_dollars),
                or_dash(self.against_baseline(outcome), |change| format!("{:+.1}%", change * 100.0)),
                or_dash(outcome.monthly_risk, percent),
                format!("{:.0}s", outcome.mean_wait_seconds),
                format!("{}s", outcome.longest_wait_seconds),
                outcome.evictions.to_string(),
                outcome.failed_tries.to_string(),
                or_dash(outcome.nodes, |nodes| format!("{nodes:.0}")),
                or_dash(outcome.largest_pool, percent),
                or_dash(outcome.largest_zone, percent),
            ]
        })
    }

    fn moves(&self, on: &Outcome) -> Option<String> {
        let off = self.named(YOURS).or(self.named("balanced"))?;
        let tally = on.moves?;
        let gone = on.fallback_gone.zip(off.fallback_gone).map(|(on, off)| {
            format!(
                ". Two hours after a drought, {} of its on-demand cost was gone, against {} without",
                percent(on),
                percent(off)
            )
        });
        Some(format!(
            "{} is {} with moves: {} finished and {} were undone ({} for a pod left pending), with {}{}",
            on.name,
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
            |outcome: &Outcome| outcome.monthly_cost.is_some() && self.against_baseline(outcome).is_none();
        remarks.extend(self.strategies.iter().any(is_not_compared).then(|| {
            let heading = self.headings()[2].trim_start_matches('>');
            format!("{heading} is blank where a strategy did not place the same pods as that table")
        }));
        let had_no_group =
            self.strategies.iter().map(|outcome| outcome.pods_without_a_group).max().filter(|most| *most > 0);
        remarks.extend(had_no_group.map(|most| format!("up to {} waited while every group that suits them was at its maximum size; WAIT leaves those out", counted(most, "pod"))));
        remarks.extend((self.pods_left_out > 0).then(|| {
            format!("left out: {} that no group could take", counted(self.pods_left_out, "pending pod"))
        }));
        remarks.extend((self.unpriced_nodes > 0).then(|| {
            format!(
                "the present cost leaves out {} for which AWS gave no price",
                counted(self.unpriced_nodes, "node")
            )
        }));
        remarks.extend(
            self.starting_monthly_cost
                .is_none()
                .then(|| "your present nodes and commitments are not in this run".to_owned()),
        );
        remarks.extend(self.assumption.clone());
        remarks.push(format!(
            "every strategy was given the same {}: {}",
            counted(self.pods, "pod"),
            self.pod_source
        ));
        remarks.extend(self.strategies.iter().filter_map(|outcome| self.moves(outcome)));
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
        self.starting_point().iter().for_each(|text| screen.paragraph("", text, None));
        super::caveats::show_notice(screen, self.commitment_notice.as_ref());
        screen.paragraph("", self.verdict(), Some(Style::Good));
        screen.blank();
        screen.table(&self.headings(), self.rows());
        screen.list("Strategies", self.legend(), None);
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
        let differences = |title: &str, value: fn(&Sample) -> f64, show: fn(f64) -> String| {
            plot::over_time(title, &self.strategies, self.baseline(), value, show)
        };
        let body = html! {
            header { h1 { (self.title()) } }
            @if let Some(text) = self.starting_point() { p { (text) } }
            (super::caveats::notice(self.commitment_notice.as_ref()))
            (card(&self.verdict(), html! { (html::table(&self.headings(), self.rows())) small { (KEY) } }))
            (notes("Strategies", self.legend()))
            (notes("Notes", self.remarks()))
            div.grid {
                (bars("The bill for a month", |outcome| outcome.monthly_cost, whole_dollars))
                (bars("Capacity interrupted in a month", |outcome| outcome.monthly_risk, percent))
                (bars("A pod's mean wait", |outcome| Some(outcome.mean_wait_seconds), |seconds| format!("{seconds:.0}s")))
                (bars("Evictions", |outcome| Some(outcome.evictions as f64), whole))
                (differences("The bill for a month", |sample| sample.hourly_cost * HOURS_PER_MONTH, whole_dollars))
                (differences("Nodes", |sample| sample.nodes as f64, whole))
                (differences("Largest pool", |sample| sample.largest_pool, percent))
                (differences("Largest zone", |sample| sample.largest_zone, percent))
                (plot::over_time("Evictions so far", &self.strategies, None, |sample| sample.evictions as f64, whole))
                (plot::over_time("Pending pods", &self.strategies, None, |sample| sample.pending_pods as f64, whole))
            }
        };
        html::page("ca-priority-helper simulation", html! {}, body, html::SORTING_SCRIPT)
    }
}

fn time(seconds: u64) -> String {
    rough(jiff::SignedDuration::from_secs(seconds.cast_signed())).replace(" 0m", "")
}
