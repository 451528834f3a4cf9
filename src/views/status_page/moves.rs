//! The return to spot on the status page.

use crate::{
    journal::Return,
    model::ShortNames,
    moves::Outlook,
    views::{html, returning},
};
use maud::{Markup, html};
use serde::Serialize;

const ROWS_SHOWN: usize = 50;

#[derive(Serialize)]
pub struct ReturnView {
    /// Only of the groups that a rule selects.
    #[serde(flatten)]
    pub outlook: Outlook,
    pub pause: Option<String>,
    pub moving: Vec<Return>,
}

pub fn card(ReturnView { outlook, pause, moving }: &ReturnView, leads: bool, names: &ShortNames) -> Markup {
    html! {
        @if outlook.enabled || !moving.is_empty() {
            (html::card(returning::title(outlook), html! {
                @for told in moving { p { b { (names.within(returning::step(told))) } } }
                @if !leads { p.faint { "Only the leader moves nodes. The timeline has its steps." } }
                @else if let Some(why) = pause { p.warn { "No move starts for now: " (why) } }
                @else if outlook.nodes.is_empty() { p.faint { "There is no on-demand node to move." } }
                @if let Some(assumption) = &outlook.assumption { p.warn { "Note: " (assumption) } }
                ul.scroll { @for row in returning::rows(outlook, names).iter().take(ROWS_SHOWN) {
                    @if let [count, example, fate, saving] = &row[..] {
                        li { (example) @if count != "1" { " (one of " (count) ")" } " " (fate) @if saving != "-" { ", for " (saving) " a month" } }
                    }
                } }
            }))
        }
    }
}
