//! The page at `/`. It is whole without JavaScript, which only refreshes it in place.

use super::{
    Change,
    html::{self, card, figure, notes},
    reorder::other_choice,
    term_colour::TermColour,
    terminal::{or_dash, percent},
};
use crate::{
    model::{
        Market, NodeCount, RankedGroup, Source, State,
        numbers::sum,
        text::{rough, some_of},
    },
    ranking::{decision::Decision, reorder::OtherChoice},
};
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use serde::Serialize;
use std::collections::BTreeMap;
use strum::VariantArray;

#[derive(Serialize)]
pub struct ControllerView {
    pub identity: String,
    pub role: &'static str,
    pub leader: Option<String>,
    pub in_sync: bool,
    pub publish_problem: Option<String>,
    pub sources: Vec<SourceView>,
    pub changes: Vec<Change>,
    /// Only in a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_choices: Option<Vec<OtherChoice>>,
}

#[derive(Serialize)]
pub struct SourceView {
    pub name: Source,
    /// `None` until it has been read.
    pub age_seconds: Option<u64>,
    pub stale: bool,
    pub error: Option<String>,
}

pub fn page(
    decision: Option<&Decision>,
    controller: &ControllerView,
    filter: &str,
    now: Timestamp,
) -> String {
    let body = html! {
            header {
                h1 { "ca-priority-helper" }
                b #offline .warn hidden { "The controller does not answer; this is its last page." }
                form {
                    input type="search" name="q" value=(filter) aria-label="Filter" placeholder="Filter by name, type, zone, tag or held";
                    " " button { "Filter" }
                }
            }
            main {
                (summary(decision, controller))
                (notes("Not published", &controller.publish_problem))
                div.split {
                    div {
                        @if let Some(decision) = decision {
                            (shadow(decision, controller))
    (holds(decision, now))
                            (notes("Hint problems", &decision.snapshot.hints.problems))
                            (notes("Warnings", decision.ranking.warnings()))
                            (card("Ranking", tiers(decision, filter)))
                            (notes("Assumptions", decision.snapshot.gaps.iter().map(|(source, why)| format!("{source}: {why}")).chain(decision.ranking.missing_data().iter().map(ToString::to_string))))
                        } @else {
                            (card("No ranking yet", html! { "The controller is waiting for its sources, and leaves the ConfigMap alone." }))
                        }
                    }
                    aside {
                        @if let Some(decision) = decision.filter(|decision| !decision.snapshot.nodes.is_empty()) { (spread(&decision.snapshot.nodes)) }
                        (card("Latest changes", changes(controller, now)))
                        (card("Sources", sources(controller)))
                    }
                }
                small { "As of " (format!("{now:.0}")) ". " a href="api/ranking" { "JSON" } " · " a href="metrics" { "Metrics" } }
            }
        };
    let head = html! { noscript { meta http-equiv="refresh" content="15"; } };
    html::page("ca-priority-helper", head, body, include_str!("refresh.js"))
}

fn summary(decision: Option<&Decision>, controller: &ControllerView) -> Markup {
    html! {
        div.figures {
            @if let Some(Decision { ranking, snapshot, settings, .. }) = decision {
                @let nodes = |spot_only: bool| sum(snapshot.nodes.iter().filter(|n| !spot_only || n.market == Some(Market::Spot)).map(|n| f64::from(n.count)));
                (figure(&format!("groups in {}, {}", snapshot.region, settings.preset), &ranking.groups.len().to_string()))
                (figure(&format!("nodes, {} spot", percent(nodes(true) / nodes(false).max(1.0))), &nodes(false).to_string()))
                (figure("demoted by holds", &ranking.groups.iter().filter(|group| group.state == State::Held).count().to_string()))
                (figure("the published ConfigMap", if controller.in_sync { "in sync" } else { "differs" }))
            }
            (figure(&controller.leader.as_ref().map_or("nobody is known to lead".to_owned(), |leader| format!("{leader} leads")), controller.role))
        }
    }
}

fn shadow(decision: &Decision, controller: &ControllerView) -> Markup {
    html! {
        @if let Some(choices) = &controller.other_choices {
            (card("Dry run: where it would choose otherwise", html! {
                @if choices.is_empty() { "Every first choice is the same as the live table's." }
                ul { @for choice in choices { li { (other_choice(choice, decision.names())) } } }
            }))
        }
    }
}

fn holds(decision: &Decision, now: Timestamp) -> Markup {
    let holds = &decision.ranking.holds;
    html! {
        @if !holds.is_empty() {
            section.card.caution {
                h2 { "Holds" }
                ul.scroll { @for hold in holds {
                    li {
                        b { (hold.reach) } " · " (hold.cause) " · "
                        span.warn { (hold.until.map_or("while it lasts".to_owned(), |until| rough(until.duration_since(now)) + " left")) }
                        br; small { (hold.evidence) }
                    }
                } }
            }
        }
    }
}

fn drawn_terms(group: &RankedGroup) -> impl Iterator<Item = (&'static str, TermColour, f64)> {
    let sums = group.points_by_reason().into_iter().filter(|(_, points)| *points != 0);
    sums.filter_map(|(reason, points)| Some((reason.name(), TermColour::of(reason)?, points as f64)))
}

fn tiers(decision: &Decision, filter: &str) -> Markup {
    let tags: BTreeMap<_, _> =
        decision.snapshot.groups.iter().map(|group| (&group.name, &group.tags)).collect();
    let tags_of = |group: &RankedGroup| -> Vec<String> {
        tags.get(&group.name)
            .into_iter()
            .flat_map(|tags| tags.iter().map(|(key, value)| format!("{key}={value}")))
            .collect()
    };
    let filter = filter.to_lowercase();
    let is_shown = |group: &&RankedGroup| {
        let (types, zones) = (some_of(&*group.types, usize::MAX), some_of(&*group.zones, usize::MAX));
        let text = format!(
            "{} {} {} {types} {zones} {}",
            group.name,
            group.market_label(),
            group.state,
            tags_of(group).join(" ")
        )
        .to_lowercase();
        filter.split_whitespace().all(|word| text.contains(word))
    };
    let shown: Vec<_> = decision.ranking.groups.iter().filter(is_shown).collect();
    // One scale for both sides of the axis; the bonus side is a third as wide.
    let extent = |group: &&RankedGroup| {
        let side = |sign: f64| drawn_terms(group).map(|(.., points)| (points * sign).max(0.0)).sum::<f64>();
        side(-1.0).max(side(1.0) * 3.0)
    };
    // From the median, since one GPU group would shrink all other bars to nothing. Longer bars are squeezed in.
    let mut extents: Vec<_> = shown.iter().map(extent).collect();
    extents.sort_by(f64::total_cmp);
    let scale = extents.get(extents.len() / 2).map_or(1.0, |median| (median * 2.0).max(1.0));
    html! {
        @if let Some(pods) = decision.ranking.demand { p { "Ranked for " (pods) "." } }
        p.legend { @for colour in TermColour::VARIANTS { span { i style=(colour.css()) {} (colour) } } }
        div.row.faint { span { "Group (" (shown.len()) " of " (decision.ranking.groups.len()) ")" } span { "Market" } span.n { "$/unit" } span.n { "Nodes" } span.terms { span.n { "malus\u{a0}" } span { "\u{a0}bonus" } } span.n { "Score" } }
        @for tier in shown.chunk_by(|a, b| a.priority == b.priority) {
            div.tier {
                b { (or_dash(tier.first(), |first| first.priority.to_string())) }
                div { @for group in tier { (group_row(group, &tags_of(group), scale)) } }
            }
        }
    }
}

fn group_row(group: &RankedGroup, tags: &[String], scale: f64) -> Markup {
    let bar = |sign: f64, full: f64| {
        html! {
            span.track { @for (name, colour, points) in drawn_terms(group).filter(|(.., points)| points * sign > 0.0) {
                i class=(name) style=(format!("{};width:{:.1}%", colour.css(), points.abs() / full * 100.0)) title=(format!("{name} {points:+}")) {}
            } }
        }
    };
    html! {
        details data-group=(group.name) {
            summary.row {
                span.name {
                    (group.name)
                    @if group.state != State::Healthy { " " b.warn { (group.state) } }
                    small { (some_of(&*group.types, 3)) " · " (some_of(&*group.zones, 3)) }
                    @if let Some(cause) = &group.overridden_by { small.warn { (cause) } }
                }
                span { (group.market_label()) }
                span.n { (or_dash(group.scored_unit_price(), |price| format!("{price:.5}"))) }
                span.n { (group.nodes) }
                span.terms { (bar(-1.0, scale)) (bar(1.0, scale / 3.0)) }
                span.n { (group.score) }
            }
            table {
                @for term in &group.terms { tr { td { (term.reason.name()) } td.n { (format!("{:+}", term.points)) } td { (term) } } }
                @for assumption in &group.assumptions { tr { td { "assumed" } td {} td { (assumption) } } }
                @if !tags.is_empty() { tr.faint { td { "tags" } td {} td { (tags.join(", ")) } } }
            }
        }
    }
}

fn spread(nodes: &[NodeCount]) -> Markup {
    let total = nodes.iter().map(|alike| f64::from(alike.count)).sum::<f64>();
    let chart = |label: fn(&NodeCount) -> Option<String>| {
        let mut counts: BTreeMap<String, f64> = BTreeMap::new();
        for alike in nodes {
            *counts.entry(label(alike).unwrap_or_else(|| "unlabelled".to_owned())).or_default() +=
                f64::from(alike.count);
        }
        let mut rows: Vec<_> = counts
            .into_iter()
            .map(|(label, count)| (label, count, format!("{count} · {:.0}%", count / total * 100.0)))
            .collect();
        rows.sort_by(|a, b| b.1.total_cmp(&a.1));
        rows.truncate(8);
        html::bars(&rows)
    };
    html! {
        (card("Nodes by zone", chart(|alike| Some(alike.zone.as_ref()?.to_string()))))
        (card("Largest pools", chart(|alike| Some(format!("{} {} {}", alike.instance_type.as_ref()?, alike.zone.as_ref()?, alike.market?)))))
    }
}

fn changes(controller: &ControllerView, now: Timestamp) -> Markup {
    html! {
        @if controller.changes.is_empty() { span.faint { "This pod has written nothing. Only the leader writes." } }
        ul { @for change in controller.changes.iter().take(5) {
            li { b { (change.causes.join(", ")) } " · " (rough(now.duration_since(change.time))) " ago" br; small { (change.summary) } }
        } }
    }
}

fn sources(controller: &ControllerView) -> Markup {
    let age = |seconds: u64| {
        if seconds == 0 {
            "current".to_owned()
        } else {
            rough(SignedDuration::from_secs(seconds.cast_signed())) + " old"
        }
    };
    html! {
        table { @for source in &controller.sources {
            tr {
                td { (source.name) @if let Some(error) = &source.error { br; small.warn { (error) } } }
                td.n.warn[source.error.is_some()].good[source.error.is_none()] { (source.age_seconds.map_or("not read".to_owned(), age)) }
            }
        } }
    }
}
