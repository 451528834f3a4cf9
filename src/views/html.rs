//! What the self-contained pages share. Maud escapes every value, so names and labels stay text.

use crate::model::text;
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub fn page(title: &str, head: Markup, body: Markup, script: &'static str) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
                (head)
            }
            body {
                (body)
                script { (PreEscaped(script)) }
            }
        }
    };
    text::many_lines(&page.into_string()).into_owned()
}

/// A longer text is wrapped, so that it cannot push the figures beside it out of view.
const LONG_CELL: usize = 40;
/// A word such as `on-demand` stays on one line.
const SHORT_CELL: usize = 12;
pub const SORTING_SCRIPT: &str = include_str!("sort.js");

pub const SORTING_AND_COPYING_SCRIPT: &str = concat!(include_str!("sort.js"), include_str!("copy.js"));

/// A file or some commands, below a button that copies them.
pub fn to_copy(text: &str) -> Markup {
    html! { button.copy type="button" { "Copy" } pre.scroll { (text) } }
}

/// A headline figure.
pub fn figure(label: &str, value: &str) -> Markup {
    html! { div.figure { b { (value) } span { (label) } } }
}

/// One bar for each `(label, value, the value as text)`, on a scale that ends at the largest.
pub fn bars(rows: &[(String, f64, String)]) -> Markup {
    let largest = rows.iter().map(|row| row.1).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        div.bars {
            @for (label, value, shown) in rows {
                span title=(label) { (label) }
                div.track { i style=(width(value / largest)) {} }
                span.n { (shown) }
            }
        }
    }
}

/// The largest values first. The rest share one bar, so that the bars always add up to the whole.
pub fn largest_bars(mut values: Vec<(String, f64)>, show: impl Fn(f64) -> String) -> Markup {
    const MOST: usize = 8;
    values.sort_by(|a, b| b.1.total_cmp(&a.1));
    if values.len() > MOST {
        let rest = values.split_off(MOST - 1);
        values.push((format!("({} others)", rest.len()), rest.iter().map(|(_, value)| value).sum()));
    }
    bars(&Vec::from_iter(values.into_iter().map(|(label, value)| (label, value, show(value)))))
}

fn width(share: f64) -> String {
    format!("width:{:.1}%", share.clamp(0.0, 1.0) * 100.0)
}

pub fn card(title: &str, content: Markup) -> Markup {
    html! { section.card data-key=(title) { h2 { (title) } (content) } }
}

/// A card of things that need attention, or nothing if there are none.
pub fn notes<T: std::fmt::Display>(title: &str, items: impl IntoIterator<Item = T>) -> Markup {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    html! {
        @if !items.is_empty() {
            section.card.caution data-key=(title) { h2 { (title) } ul.scroll { @for item in items { li { (item) } } } }
        }
    }
}

/// Takes the same headings and cells as a terminal table. A click on a heading sorts by it.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Markup {
    table_with(headings, rows, |heading| html! { button type="button" { (heading) } })
}

/// For a page that refreshes itself, which would undo any sorting.
pub fn fixed_table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Markup {
    table_with(headings, rows, |heading| html! { (heading) })
}

fn table_with(
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
    label: fn(&str) -> Markup,
) -> Markup {
    let is_number = |heading: &str| heading.starts_with('>');
    html! {
        div.scroll {
            table.sortable {
                thead { tr { @for heading in headings {
                    th.n[is_number(heading)] scope="col" { (label(heading.trim_start_matches('>'))) }
                } } }
                tbody { @for row in rows {
                    tr { @for (cell, heading) in row.iter().zip(headings) { td.n[is_number(heading)].long[cell.len() > LONG_CELL].short[cell.len() <= SHORT_CELL] { (cell) } } }
                } }
            }
        }
    }
}
