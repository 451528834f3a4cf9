//! Plain tables and paragraphs that fit 100 columns. Outside text cannot drive the terminal.

use crate::model::text::one_line;
use anstyle::AnsiColor;
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, presets::NOTHING};
use std::fmt::{Display, Write};

pub const WIDTH: usize = 100;

#[derive(Clone, Copy)]
pub enum Style {
    Heading,
    Faint,
    Good,
    Caution,
    Bad,
}

impl From<Style> for anstyle::Style {
    fn from(style: Style) -> Self {
        match style {
            Style::Heading => Self::new().bold(),
            Style::Faint => Self::new().dimmed(),
            Style::Good => AnsiColor::Green.on_default(),
            Style::Caution => AnsiColor::Yellow.on_default(),
            Style::Bad => AnsiColor::Red.on_default(),
        }
    }
}

/// Text being laid out for a terminal. It always has colour, which is stripped on output where it is not wanted.
#[derive(Default)]
pub struct Screen {
    text: String,
}

impl Screen {
    pub fn finish(self) -> String {
        self.text
    }

    fn push(&mut self, line: &str, style: Option<Style>) {
        let style = style.map(anstyle::Style::from).unwrap_or_default();
        let _ = writeln!(self.text, "{style}{line}{style:#}");
    }

    pub fn blank(&mut self) {
        self.text.push('\n');
    }

    pub fn heading(&mut self, text: impl Display) {
        if !self.text.is_empty() {
            self.blank();
        }
        self.paragraph("", text, Some(Style::Heading));
    }

    /// One line, however long, for output that is read a line at a time.
    pub fn line(&mut self, text: impl Display, style: Option<Style>) {
        self.push(&one_line(&text.to_string()), style);
    }

    /// Wraps `text` after `lead`, with later lines indented as far.
    pub fn paragraph(&mut self, lead: &str, text: impl Display, style: Option<Style>) {
        self.wrap(lead, &" ".repeat(lead.chars().count()), text, style);
    }

    fn wrap(&mut self, lead: &str, indent: &str, text: impl Display, style: Option<Style>) {
        let text = text.to_string();
        let options = textwrap::Options::new(WIDTH)
            .initial_indent(lead)
            .subsequent_indent(indent)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for line in textwrap::wrap(&one_line(&text), options) {
            self.push(line.trim_end(), style);
        }
    }

    /// A paragraph whose later lines are indented.
    pub fn hanging(&mut self, text: impl Display, style: Option<Style>) {
        self.wrap("", "  ", text, style);
    }

    /// A heading and its items, or nothing if there are none.
    pub fn list<T: Display>(
        &mut self,
        heading: &str,
        items: impl IntoIterator<Item = T>,
        style: Option<Style>,
    ) {
        for (index, item) in items.into_iter().enumerate() {
            if index == 0 {
                self.heading(heading);
            }
            self.paragraph("- ", item, style);
        }
    }

    /// A table of at most that many rows, and a line that says what `elsewhere` has the rest.
    pub fn first_rows(&mut self, headings: &[&str], rows: Vec<Vec<String>>, most: usize, elsewhere: &str) {
        let more = rows.len().saturating_sub(most);
        self.table(headings, rows.into_iter().take(most));
        if more > 0 {
            self.paragraph("", format!("and {more} more; {elsewhere} has them all"), Some(Style::Faint));
        }
    }

    /// A heading that starts with `>` is that of a column of numbers, which is never wrapped.
    pub fn table(&mut self, headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        let mut table = Table::new();
        table
            .load_style(NOTHING)
            .force_no_tty()
            .set_width(WIDTH as u16)
            .set_content_arrangement(ContentArrangement::Dynamic);
        table.set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
        for row in rows {
            table.add_row(row.iter().map(|cell| one_line(cell)));
        }
        for (index, (column, heading)) in table.column_iter_mut().zip(headings).enumerate() {
            column.set_padding((if index == 0 { 0 } else { 2 }, 0));
            if heading.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        for (index, line) in table.lines().enumerate() {
            self.push(line.trim_end(), (index == 0).then_some(Style::Faint));
        }
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// A dash where there is nothing to show.
pub fn or_dash<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| "-".to_owned(), show)
}

pub fn whole_dollars(amount: f64) -> String {
    dollars(amount.round()).replace(".00", "")
}

pub fn dollars(amount: f64) -> String {
    let cents = (amount.abs() * 100.0).round() as u64;
    let whole = (cents / 100).to_string();
    let thousands: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{}${}.{:02}", if amount < 0.0 && cents > 0 { "-" } else { "" }, thousands.join(","), cents % 100)
}
