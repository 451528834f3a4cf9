//! The journal on the status page: the sums, and the latest lines.

use crate::{
    journal::Balance,
    journal::Journal,
    model::shifted,
    views::{
        history::{self, Chapter},
        html::card,
    },
};
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

const REACH: SignedDuration = SignedDuration::from_hours(24);
const CHAPTERS_SHOWN: usize = 20;
const LINES_IN_A_CHAPTER: usize = 30;

pub struct Timeline {
    pub bill: Markup,
    pub card: Markup,
    pub balance: Balance,
}

pub fn timeline(journal: &Journal, not_stored: Option<&str>, now: Timestamp) -> Timeline {
    let history = journal.history(shifted(now, -REACH));
    let chapters = history::chapters(&history, &journal.names);
    let card = card(
        "Timeline",
        html! {
            @for line in history::balance(&history.balance) { p { (line) } }
            @if let Some(why) = not_stored { p.faint { "A restart will lose this: " (why) } }
            ul.scroll.timeline {
                @for Chapter { headline, lines } in chapters.iter().rev().take(CHAPTERS_SHOWN) {
                    li {
                        @if let Some(headline) = headline { b.warn { (headline) } }
                        @for line in lines.iter().rev().take(LINES_IN_A_CHAPTER) { div { time { (history::clock(line.time)) } span { (line.text) } } }
                        @if lines.len() > LINES_IN_A_CHAPTER { small { "The command history has the earlier lines." } }
                    }
                }
            }
            small { "Newest first, in UTC." }
        },
    );
    Timeline { bill: history::bill_card(history.bill.as_ref()), card, balance: history.balance }
}
