//! The ranking: one row for each group, which opens to show its terms.

use crate::{
    model::{RankedGroup, text::some_of},
    ranking::decision::Decision,
    views::{badges, term_colour::TermColour, terminal::or_dash},
};
use maud::{Markup, html};
use std::collections::BTreeMap;
use std::collections::BTreeSet;

struct Row<'a> {
    group: &'a RankedGroup,
    name: &'a str,
    tags: Vec<String>,
}

impl Row<'_> {
    fn matches(&self, filter: &str) -> bool {
        let group = self.group;
        let holds = group.holds.iter().map(|hold| format!("{} {}", hold.cause, hold.cause.in_words()));
        let lists = [
            some_of(&*group.types, usize::MAX),
            some_of(&*group.zones, usize::MAX),
            some_of(&group.taints, usize::MAX),
        ];
        let facts =
            [group.name.to_string(), group.market_label(), group.state.to_string(), badges::kind(group)];
        let words = [
            &facts[..],
            &lists,
            &self.tags,
            &badges::troubles(group),
            &badges::settings(group),
            &Vec::from_iter(holds),
        ];
        let text = words.concat().join(" ").to_lowercase();
        filter.split_whitespace().all(|word| text.contains(word))
    }
}

/// The terms on one side of the axis: `sign` is -1 for what a group loses, and 1 for what it gains.
fn drawn_terms(group: &RankedGroup, sign: f64) -> impl Iterator<Item = (&'static str, TermColour, f64)> {
    let sums = group.points_by_reason().into_iter().filter(move |(_, points)| *points as f64 * sign > 0.0);
    sums.filter_map(|(reason, points)| Some((reason.name(), TermColour::of(reason)?, points as f64)))
}

/// The points that each side has room for. Their widths are in that ratio, so a point is as wide on both.
#[derive(Clone, Copy)]
struct Scale {
    lost: f64,
    gained: f64,
}

impl Scale {
    /// One huge term would shrink all other bars to nothing, so a bar far above the median is cut off.
    fn new(rows: &[Row]) -> Self {
        let extent =
            |row: &Row, sign| drawn_terms(row.group, sign).map(|(.., points)| points.abs()).sum::<f64>();
        let mut wholes: Vec<_> = rows.iter().map(|row| extent(row, -1.0) + extent(row, 1.0)).collect();
        wholes.sort_by(f64::total_cmp);
        let most = wholes.get(wholes.len() / 2).map_or(0.0, |median| median * 3.0).max(100.0);
        let [lost, gained] =
            [-1.0, 1.0].map(|sign| rows.iter().map(|row| extent(row, sign)).fold(0.0, f64::max).min(most));
        Self { lost: lost.max(gained / 3.0).max(1.0), gained: gained.max(lost / 3.0).max(1.0) }
    }
}

pub fn ranking(decision: &Decision, filter: &str) -> Markup {
    let tags: BTreeMap<_, _> =
        decision.snapshot.groups.iter().map(|group| (&group.name, &group.tags)).collect();
    let row = |group| Row {
        group,
        name: decision.names().of(&group.name),
        tags: tags
            .get(&group.name)
            .into_iter()
            .flat_map(|tags| tags.iter().map(|(key, value)| format!("{key}={value}")))
            .collect(),
    };
    let filter = filter.to_lowercase();
    let shown: Vec<_> = decision
        .ranking
        .groups
        .iter()
        .map(row)
        .filter(|row| filter.is_empty() || row.matches(&filter))
        .collect();
    let scale = Scale::new(&shown);
    let mut legend = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, colour, _) in
        shown.iter().flat_map(|row| drawn_terms(row.group, -1.0).chain(drawn_terms(row.group, 1.0)))
    {
        legend.entry(colour).or_default().insert(name);
    }
    html! {
        @if let Some(pods) = decision.ranking.demand { p { "Ranked for " (pods) ". Open a row for the reasons." } }
        p.legend { @for (colour, names) in &legend { span { i style=(colour.css()) {} (some_of(names, usize::MAX)) } } }
        div data-key="rows" style=(format!("--sides:minmax(0,{:.0}fr) minmax(0,{:.0}fr)", scale.lost, scale.gained)) {
            div.row.faint {
                span { "Priority" }
                span { "Group (" (shown.len()) " of " (decision.ranking.groups.len()) ")" }
                span { "Market" }
                span.n title="The cost of an hour, for each vCPU or 8 GiB that the pods request, or for each accelerator" { "Cost/unit" }
                span.n { "Nodes" }
                span.terms { span.n { "loses\u{a0}" } span { "\u{a0}gains" } }
                span.n { "Score" }
            }
            @for tie in shown.chunk_by(|a, b| a.group.priority == b.group.priority) {
                @for (index, row) in tie.iter().enumerate() { (details(row, index > 0, scale, decision)) }
            }
        }
    }
}

fn details(Row { group, name, tags }: &Row, is_tied: bool, scale: Scale, decision: &Decision) -> Markup {
    let bar = |sign: f64, full: f64| {
        html! {
            span.track { @for (name, colour, points) in drawn_terms(group, sign) {
                i class=(name) style=(format!("{};width:{:.1}%", colour.css(), (points.abs() / full * 100.0).min(100.0))) title=(format!("{name} {points:+}")) {}
            } }
        }
    };
    let fact = |label: &str, text: String| html! { tr { td { (label) } td {} td { (text) } } };
    html! {
        details.tied[is_tied] data-group=(group.name) {
            summary.row {
                b.priority { (group.priority) }
                span.name {
                    (name)
                    @for trouble in badges::troubles(group) { " " b.warn { (trouble) } }
                    small { (badges::kind(group)) " · " (some_of(&*group.types, 3)) " · " (some_of(&*group.zones, 3)) @for badge in badges::settings(group) { " · " (badge) } }
                }
                span { (group.market_label()) }
                span.n { (or_dash(group.scored_unit_price(), |price| format!("{price:.5}"))) }
                span.n { (group.nodes) }
                span.terms { (bar(-1.0, scale.lost)) (bar(1.0, scale.gained)) }
                span.n { (group.score) }
            }
            table {
                @if let Some(cause) = &group.overridden_by { (fact("priority", cause.clone())) }
                @if let Some(tier) = &group.tier { (fact("your tier", format!("{}, by '{}'", tier.priority, tier.pattern))) }
                @for term in &group.terms { tr { td { (term.reason.name()) } td.n { (format!("{:+}", term.points)) } td { (decision.names().within(term)) } } }
                @for assumption in &group.assumptions { (fact("assumed", assumption.to_string())) }
                @if **name != *group.name { (fact("full name", group.name.to_string())) }
                @if !tags.is_empty() { (fact("tags", tags.join(", "))) }
            }
        }
    }
}
