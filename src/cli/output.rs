//! Results go to stdout; progress goes to stderr, and only on a terminal.

use crate::model::text::{json_for_a_terminal, one_line};
use crate::views::terminal::Screen;
use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish};
use std::{
    io::{self, BufWriter, Write},
    time::Duration,
};

/// Prints what `draw` lays out, in colour where a terminal wants it.
pub fn shown(draw: impl FnOnce(&mut Screen)) -> anyhow::Result<()> {
    let mut screen = Screen::default();
    draw(&mut screen);
    write_to(anstream::stdout(), |out| out.write_all(screen.finish().as_bytes()))
}

pub fn write(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    write_to(io::stdout().lock(), content)
}

/// A reader that has gone, such as `head`, is not an error.
fn write_to(
    stdout: impl Write,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    let mut stdout = BufWriter::new(stdout);
    match content(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}

pub fn text(text: &str) -> anyhow::Result<()> {
    write(|out| out.write_all(text.as_bytes()))
}

/// Each write of serde_json has whole characters.
struct SafeJson<'a>(&'a mut dyn Write);

impl Write for SafeJson<'_> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        self.0.write_all(json_for_a_terminal(&String::from_utf8_lossy(json)).as_bytes()).map(|()| json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    write(|out| {
        serde_json::to_writer_pretty(SafeJson(out), value)?;
        writeln!(out)
    })
}

/// A line on stderr.
pub fn remark(text: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", one_line(&text.to_string()));
}

/// Disappears when dropped.
pub fn progress(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message).with_finish(ProgressFinish::AndClear);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    spinner
}

/// Gives the function that is told how many steps are done, and of how many. The bar disappears when that is dropped.
pub fn bar(message: &'static str) -> impl Fn(u64, u64) {
    let style = indicatif::ProgressStyle::with_template("{msg} {bar:30} {percent}%");
    let bar = progress(message).with_style(style.unwrap_or_else(|_| indicatif::ProgressStyle::default_bar()));
    move |done, all| {
        bar.set_length(all);
        bar.set_position(done);
    }
}
