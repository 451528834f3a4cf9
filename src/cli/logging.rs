//! Logs go to stderr, one line each.

use super::flags::{LogFormat, Shared};
use crate::{
    model::text::{json_for_a_terminal, one_line},
    sources::file,
};
use std::io::{self, Write};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

/// A command puts what it could not read in its own output, so it logs less than the controller.
pub fn start(flags: &Shared, is_controller: bool) {
    let own = match flags.verbosity {
        0 if !is_controller => LevelFilter::ERROR,
        0..4 => LevelFilter::INFO,
        _ => LevelFilter::DEBUG,
    };
    // The libraries' warnings repeat errors that are logged with their fix, and their debug lines hold headers.
    let libraries = if flags.verbosity >= 6 { LevelFilter::INFO } else { LevelFilter::OFF };
    let format = flags.log_format;
    let lines = fmt::layer().with_writer(move || SingleLines(format)).with_ansi(false).with_target(false);
    let lines = match flags.log_format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let filter = Targets::new()
        .with_default(libraries)
        .with_target(env!("CARGO_CRATE_NAME"), own)
        .with_target(file::LOG_TARGET, LevelFilter::WARN);
    tracing_subscriber::registry().with(lines).with(filter).init();
}

/// Gets one whole event in each write, so that no name or message can start a line of its own.
struct SingleLines(LogFormat);

impl Write for SingleLines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let line = match self.0 {
            LogFormat::Text => one_line(text.trim_end()).into_owned(),
            LogFormat::Json => json_for_a_terminal(text.trim_end()).into_owned(),
        };
        // A closed stderr is no reason to stop ranking.
        let _ = io::stderr().write_all((line + "\n").as_bytes());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
