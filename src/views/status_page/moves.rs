//! Moves on the status page.

use crate::{
    journal::MoveStep,
    model::ShortNames,
    moves::Outlook,
    views::{html, moves},
};
use maud::{Markup, html};
use serde::Serialize;

const ROWS_SHOWN: usize = 50;

#[derive(Serialize)]
pub struct MovesView {
    /// Only of the groups that a rule selects.
    #[serde(flatten)]
    pub outlook: Outlook,
    pub pause: Option<String>,
    pub moving: Vec<MoveStep>,
}

pub fn card(MovesView { outlook, pause, moving }: &MovesView, leads: bool, names: &ShortNames) -> Markup {
    let parts = moves::parts(outlook, names);
    html! {
        @if outlook.enabled || outlook.consolidation.is_some() || !moving.is_empty() {
            (html::card("Moves", html! {
                @for told in moving { p { b { (names.within(moves::step(told))) } } }
                @if !leads { p.faint { "Only the leader moves nodes. The timeline has its steps." } }
                @else if let Some(why) = pause { p.warn { "No move starts for now: " (why) } }
                @else if outlook.all_nodes().next().is_none() { p.faint { "There is no node to move." } }
                @if let Some(assumption) = &outlook.assumption { p.warn { "Note: " (assumption) } }
                @for part in &parts {
                    p { b { (part.title) } }
                    ul.scroll { @for row in part.rows.iter().take(ROWS_SHOWN) {
                        @if let [count, example, fate, saving] = &row[..] {
                            li { (example) @if count != "1" { " (" (count) " nodes in all)" } ": " (fate) @if saving != "-" { ", for " (saving) " a month" } }
                        }
                    } }
                }
            }))
        }
    }
}
