//! The page at `/`. It is whole without JavaScript, which only refreshes it in place.

mod moves;
mod rows;
mod sources;
mod timeline;

pub use moves::MovesView;
pub use sources::{Freshness, SourceView};
pub use timeline::{Timeline, timeline};

use super::{
    TableWrite, caveats, holds,
    html::{self, card, figure, notes},
    next,
    reorder::other_choice,
    terminal::percent,
};
use crate::{
    journal::Balance,
    model::text::counted,
    model::{
        CommitmentUse, HOURS_PER_MONTH, Market, NodeCount, NodesByName, Source, State, numbers::sum,
        text::rough,
    },
    pricing::CommitmentNotice,
    ranking::{decision::Decision, reorder::OtherChoice},
    views::terminal::whole_dollars,
};
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RoleView {
    Unelected,
    DryRun,
    Leader,
    Standby,
}

#[derive(Serialize)]
pub struct ControllerView {
    pub identity: String,
    pub role: RoleView,
    pub leader: Option<String>,
    pub in_sync: bool,
    pub publish_problem: Option<String>,
    pub sources: Vec<SourceView>,
    pub changes: Vec<TableWrite>,
    pub return_to_spot: MovesView,
    /// Only in a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_choices: Option<Vec<OtherChoice>>,
}

pub fn page(
    decision: Option<&Decision>,
    nodes: &NodesByName,
    controller: &ControllerView,
    Timeline { bill, card: timeline, balance }: Timeline,
    filter: &str,
    now: Timestamp,
) -> String {
    let ranking =
        decision.map(|decision| card("Ranking", rows::ranking(decision, filter))).unwrap_or_default();
    let leads = controller.leader.as_ref() == Some(&controller.identity);
    let body = html! {
            div #alarm role="status" { p #offline hidden {} p #paused hidden { "Updates are paused while text is selected." } div #warning { (warning(controller)) } }
        header {
                h1 { "ca-priority-helper" }

                form {
                    input type="search" name="q" value=(filter) aria-label="Filter" placeholder="Group, node, type, zone, taint or hold";
                    " " button { "Filter" }
                }
            }
            main {
            // Whoever types a filter wants to see its matches at once, whatever else is going on.
            @if let Some(decision) = decision.filter(|_| !filter.is_empty()) {
                (ranking)
                (moves::nodes_found(nodes, decision, &controller.return_to_spot, leads, filter))
            }
            @if let Some(decision) = decision {
                (bill)
                (caveats::notice(CommitmentNotice::of(&decision.snapshot).as_ref()))
            }
            (summary(decision, controller, &balance))
                @if let Some(decision) = decision {
                (card("What grows next", html! { @for sentence in next::sentences(decision, now) { div.warn[sentence.is_unusual] { (sentence.text) } } }))
            }
                div.split {
                    div {
                        @if let Some(decision) = decision {
                            (shadow(decision, controller))
    (holds(decision, now))
                        (moves::card(&controller.return_to_spot, leads, decision.names()))
                            (notes("Hint problems", decision.snapshot.hint_problems()))
                            (notes("Warnings", decision.ranking.warnings().map(|text| decision.names().within(text))))
                            (commitments(&decision.ranking.commitments))
                            @if filter.is_empty() { (ranking) }
                            (timeline)
                        (notes("Assumptions", decision.snapshot.gaps.iter().map(|(source, why)| format!("{source}: {why}")).chain(decision.ranking.missing_data().iter().map(ToString::to_string))))
                        } @else {
                            (card("No ranking yet", html! { "The controller is waiting for its sources, and leaves the ConfigMap alone." }))
                        (timeline)
                        }
                    }
                    aside {
                        @if let Some(decision) = decision.filter(|decision| !decision.snapshot.nodes.is_empty()) { (spread(&decision.snapshot.nodes)) }
                        (card("Latest changes", changes(controller, now)))
                        (card("Sources", sources::table(&controller.sources)))
                    }
                }
                small { "As of " (format!("{now:.0}")) ". " a href="api/ranking" { "JSON" } " · " a href="api/history" { "History" } " · " a href="metrics" { "Metrics" } }
            }
        };
    let head = html! { noscript { meta http-equiv="refresh" content="15"; } };
    html::page("ca-priority-helper", head, body, include_str!("refresh.js"))
}

/// All that makes the rest of the page doubtful, in one place.
fn warning(controller: &ControllerView) -> Markup {
    let troubles: Vec<_> = controller
        .publish_problem
        .iter()
        .map(|problem| format!("Not published: {problem}."))
        .chain(sources::trouble(&controller.sources))
        .collect();
    html! { @if !troubles.is_empty() { p { (troubles.join(" ")) } } }
}

fn publication(controller: &ControllerView) -> &'static str {
    let is_unknown =
        controller.sources.iter().any(|source| source.name == Source::Output && source.error.is_some());
    match controller.other_choices {
        _ if is_unknown => "unknown",
        Some(_) => "left alone",
        None if controller.in_sync => "in sync",
        None => "differs",
    }
}

/// This pod's role, and who writes the ConfigMap.
fn role(controller: &ControllerView) -> (&'static str, String) {
    let leader = controller.leader.as_ref();
    let who_leads = leader.map_or("nobody is known to lead".to_owned(), |leader| format!("{leader} leads"));
    match controller.role {
        RoleView::Unelected => ("only replica", "it writes, and needs no election".to_owned()),
        RoleView::DryRun => ("dry run", "it writes nothing".to_owned()),
        RoleView::Leader => ("leader", who_leads),
        RoleView::Standby => ("standby", who_leads),
    }
}

/// For what is only true for as long as the controller answers.
fn while_answering(text: &str) -> Markup {
    html! { span.if-answering { (text) } span.if-silent { "unknown" } }
}

fn summary(decision: Option<&Decision>, controller: &ControllerView, balance: &Balance) -> Markup {
    let (role, who_writes) = role(controller);
    html! {
        div.figures {
            @if let Some(Decision { ranking, snapshot, settings, .. }) = decision {
                @let nodes = |spot_only: bool| sum(snapshot.nodes.iter().filter(|n| !spot_only || n.market == Some(Market::Spot)).map(|n| f64::from(n.count)));
                (figure(&format!("groups in {}, {}", snapshot.region, settings.preset), &ranking.groups.len().to_string()))
                (figure(&format!("nodes, {} spot", percent(nodes(true) / nodes(false).max(1.0))), &nodes(false).to_string()))
                (figure("held after failed launches", &ranking.groups.iter().filter(|group| group.state == State::Held).count().to_string()))
                div.figure { b { (while_answering(publication(controller))) } span { "the published ConfigMap" } }
            }
            @if balance.fallback_nodes > 0 {
                @let label = format!("extra cost a month, for {}", counted(balance.fallback_nodes, "fallback node"));
                div.warn { (figure(&label, &whole_dollars(balance.fallback_hourly_extra_cost * HOURS_PER_MONTH))) }
            }
            div.figure { b { (while_answering(role)) } span { (who_writes) } }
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

/// Only one that goes unused needs attention.
fn commitments(all: &[CommitmentUse]) -> Markup {
    let lines = html! { @for one in all { div.warn[one.hourly_unused() >= 0.005] { (one) } } };
    html! { @if !all.is_empty() { (card("Commitments", lines)) } }
}

fn holds(decision: &Decision, now: Timestamp) -> Markup {
    let (rows, names) = (holds::rows(&decision.ranking.holds, now), decision.names());
    html! {
        @if !rows.is_empty() {
            section.card.caution data-key="Holds" {
                h2 { "Holds" }
                ul.scroll { @for row in rows {
                    li {
                        b { (names.within(row.what)) } " · " (row.cause.in_words()) " · " span.warn { (row.time_left) }
                        br; small { (names.within(row.evidence)) }
                    }
                } }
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
        let rows = Vec::from_iter(counts);
        html::largest_bars(rows, |count| format!("{count} · {:.0}%", count / total * 100.0))
    };
    html! {
        (card("Nodes by zone", chart(|alike| Some(alike.zone.as_ref()?.to_string()))))
        (card("Largest pools", chart(|alike| Some(format!("{} {} {}", alike.instance_type.as_ref()?, alike.zone.as_ref()?, alike.market?)))))
    }
}

fn changes(controller: &ControllerView, now: Timestamp) -> Markup {
    html! {
        @if controller.changes.is_empty() { span.faint { "This pod has not written the ConfigMap since it started"
                @match &controller.leader {
                    Some(leader) if *leader != controller.identity => { ", because " (leader) " leads." }
                    _ if controller.in_sync => ", because the ConfigMap already held this ranking.",
                    _ => ".",
                }
            } }
        ul { @for change in controller.changes.iter().filter(|write| !write.only_renumbers).take(5) {
            li { b { (change.causes.join(", ")) } " · " (rough(now.duration_since(change.time))) " ago" br; small { (change.summary) } }
        } }
    }
}
