//! Results go to stdout; progress goes to stderr, and only on a terminal.

use crate::views::terminal::Screen;
use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish};
use std::{
    io::{self, BufWriter, IsTerminal, Write},
    time::Duration,
};

/// Prints what `draw` lays out, in colour where a terminal wants it.
pub fn shown(draw: impl FnOnce(&mut Screen)) -> anyhow::Result<()> {
    let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    let mut screen = Screen::new(io::stdout().is_terminal() && !is_plain);
    draw(&mut screen);
    text(&screen.finish())
}

/// A reader that has gone, such as `head`, is not an error.
pub fn write(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    match content(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}

pub fn text(text: &str) -> anyhow::Result<()> {
    write(|out| out.write_all(text.as_bytes()))
}

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    write(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

/// A line on stderr.
pub fn remark(text: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", crate::model::text::one_line(&text.to_string()));
}

/// Disappears when dropped.
pub fn progress(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message).with_finish(ProgressFinish::AndClear);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    spinner
}
