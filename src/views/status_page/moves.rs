//! Moves on the status page, and the nodes that the filter finds.

use crate::{
    journal::MoveStep,
    model::{Membership, NodesByName, ShortNames, text::counted},
    moves::Outlook,
    ranking::decision::Decision,
    views::{html, moves},
};
use maud::{Markup, html};
use serde::Serialize;

const NODES_SHOWN: usize = 100;

#[derive(Serialize)]
pub struct MovesView {
    /// Only of the groups that a rule selects.
    #[serde(flatten)]
    pub outlook: Outlook,
    pub pause: Option<String>,
    pub moving: Vec<MoveStep>,
    #[serde(skip)]
    pub are_moves_on: bool,
}

pub fn card(view: &MovesView, leads: bool, names: &ShortNames) -> Markup {
    let MovesView { outlook, pause, moving, are_moves_on } = view;
    let tables = [
        (
            moves::STAYING_TITLE,
            &moves::STAYING_HEADINGS[..],
            moves::staying(outlook.fates(false).into_values(), names),
        ),
        (moves::PINS_TITLE, &moves::PIN_HEADINGS, moves::pins(outlook)),
    ];
    html! {
        @if *are_moves_on || !moving.is_empty() {
            (html::card("Moves", html! {
                @for told in moving { p { b { (names.within(moves::step(told))) } } }
                @if !leads { p.faint { "Only the leader moves nodes. The timeline has its steps." } }
                @else if let Some(why) = pause { p.warn { "No move starts for now: " (why) } }
                @else if outlook.all_nodes().next().is_none() { p.faint { "There is no node to move." } }
                @for line in moves::summaries(outlook) { p { (line) } }
                @if let Some(assumption) = &outlook.assumption { p.warn { "Note: " (assumption) } }
                @for (title, headings, rows) in tables.into_iter().filter(|(.., rows)| !rows.is_empty()) {
                    p { b { (title) } }
                    (html::fixed_table(headings, rows))
                }
                small { "The filter finds any node, by its name, group or reason." }
            }))
        }
    }
}

/// Those whose name, instance, group or fate has every word of the filter.
pub fn nodes_found(
    nodes: &NodesByName,
    decision: &Decision,
    view: &MovesView,
    leads: bool,
    filter: &str,
) -> Markup {
    let (membership, fates, names) =
        (Membership::new(&decision.snapshot.groups), view.outlook.fates(false), decision.names());
    let filter = filter.to_lowercase();
    let mut found = Vec::from_iter(nodes.iter().filter_map(|(name, node)| {
        let group = membership.group_of(node).map(|group| names.of(&group.name));
        let fate = match (view.moving.iter().find(|told| *told.node == **name), fates.get(&**name)) {
            (Some(told), _) => moves::step(told),
            (None, Some(one)) => moves::fate(one),
            _ if group.is_none() => "stays: it is in no ranked group".to_owned(),
            _ if !view.are_moves_on => "stays: moves are off".to_owned(),
            _ if !leads => "only the leader knows".to_owned(),
            _ if let Some(why) = &view.pause => format!("stays: {why}"),
            _ => "stays: no rule selects it for a kind of move that is on".to_owned(),
        };
        let row = vec![name.to_string(), group.unwrap_or("-").to_owned(), names.within(fate)];
        let text =
            format!("{} {}", row.join(" "), node.instance.as_deref().unwrap_or_default()).to_lowercase();
        filter.split_whitespace().all(|word| text.contains(word)).then_some(row)
    }));
    found.sort_by(|a, b| natord::compare(&a.concat(), &b.concat()));
    let more = found.len().saturating_sub(NODES_SHOWN);
    html! {
        @if !found.is_empty() {
            (html::card("Nodes", html! {
                (html::fixed_table(&["NODE", "GROUP", "FATE"], found.into_iter().take(NODES_SHOWN)))
                @if more > 0 { small { "The filter also finds " (counted(more, "other node")) "." } }
            }))
        }
    }
}
