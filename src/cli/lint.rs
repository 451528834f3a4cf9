//! `lint`: checks a hints file before it reaches the cluster.

use super::{Findings, flags::Shared, gather, output};
use crate::{
    commands::hint_warnings, inputs::snapshot::Snapshot, model::text::counted, sources::file,
    views::terminal::Style,
};
use clap::Args;
use std::{path::PathBuf, sync::Arc};

#[derive(Args, Debug)]
pub struct LintFlags {
    /// A hints file, a ConfigMap manifest or the chart's values; - is standard input
    file: PathBuf,
    /// Also warn of patterns and rules that match no group in this snapshot
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    #[command(flatten)]
    pub shared: Shared,
}

pub fn lint(flags: &LintFlags) -> anyhow::Result<()> {
    let hints = super::hints_file::hints_file(&flags.file)?;
    let snapshot = flags
        .from
        .as_deref()
        .map(gather::snapshot_file)
        .transpose()?
        .map(|file| Snapshot { hints: Arc::new(hints.clone()), ..file.inputs });
    let warnings = hint_warnings::of(&hints, snapshot.as_ref(), jiff::Timestamp::now());

    let errors = snapshot.as_ref().map_or_else(|| hints.problems.clone(), Snapshot::hint_problems);

    let name = file::name(&flags.file);
    output::shown(|screen| {
        for (problems, kind, style) in
            [(&errors, "error", Style::Bad), (&warnings, "warning", Style::Caution)]
        {
            problems
                .iter()
                .for_each(|problem| screen.line(format!("{name}: {kind}: {problem}"), Some(style)));
        }
        let counts = [
            (hints.pattern_count(), "pattern"),
            (hints.rules.len(), "rule"),
            (errors.len(), "error"),
            (warnings.len(), "warning"),
        ];
        screen.line(format!("{name}: {}", counts.map(|(count, noun)| counted(count, noun)).join(", ")), None);
    })?;
    if errors.is_empty() { Ok(()) } else { Err(Findings.into()) }
}
