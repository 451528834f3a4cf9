//! `lint`: checks a hints file before it reaches the cluster.

use super::{Findings, flags::Shared, gather, output};
use crate::{
    inputs::{
        hints::{Hints, Key, Problem},
        snapshot::Snapshot,
    },
    model::{Preset, ShortNames, text::counted},
    scheduling::node_template::NodeTemplate,
    sources::file,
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
    let warnings = warnings(&hints, snapshot.as_ref(), jiff::Timestamp::now());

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

fn warnings(hints: &Hints, snapshot: Option<&Snapshot>, now: jiff::Timestamp) -> Vec<Problem> {
    let mut warnings = Vec::new();
    let mut warn = |key, line, message| warnings.push(Problem { key: Some(key), line: Some(line), message });
    for one in hints.commitments.iter().filter(|one| !one.is_in_force(now)) {
        warn(Key::Commitments, one.line, format!("{} has ended; remove it", one.summary));
    }
    for rule in &hints.rules {
        let matches_any = |snapshot: &Snapshot| {
            NodeTemplate::of_all(snapshot, Preset::Balanced).any(|template| {
                template.is_selected_by(rule)
                    && template.group.markets().any(|(market, _)| rule.conditions.allow_market(market))
            })
        };
        if rule.until.is_some_and(|until| until <= now) {
            warn(Key::Rules, rule.line, format!("{} has ended; remove it", rule.summary));
        } else if !snapshot.is_none_or(matches_any) {
            warn(Key::Rules, rule.line, format!("{} matches no group", rule.summary));
        }
    }
    for hint in hints.priorities.hints().iter().filter(|hint| hint.value < 0) {
        let message = format!(
            "'{}' at {} demotes nothing, since a group counts at its highest match; use malus",
            hint.pattern, hint.value
        );
        warn(Key::Priorities, hint.line, message);
    }
    for (snapshot, (key, table)) in
        snapshot.into_iter().flat_map(|snapshot| hints.tables().map(|table| (snapshot, table)))
    {
        for hint in table.unmatched(snapshot.groups.iter().map(|group| &*group.name)) {
            warn(key, hint.line, format!("pattern '{}' matches no group", hint.pattern));
        }
    }
    if let Some(snapshot) = snapshot.filter(|_| hints.has_tiers()) {
        let left_out = snapshot.groups.iter().filter(|group| hints.matches(group).tier().is_none());
        let line = hints.tiers.hints().first().map_or(1, |hint| hint.line);
        let names = ShortNames::new(&snapshot.groups);
        left_out.for_each(|group| {
            warn(Key::Tiers, line, format!("no entry matches {}, so it comes last", names.of(&group.name)))
        });
    }
    warnings.extend(hints.table_under_the_floor());
    warnings.sort_by_key(|warning| warning.line);
    warnings
}
