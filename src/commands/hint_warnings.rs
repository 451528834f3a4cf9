//! Hints that are valid, but probably do not do what their writer meant. `lint` and `doctor` both name them.

use crate::{
    inputs::{
        hints::{Hints, Key, Problem},
        snapshot::Snapshot,
    },
    model::{Preset, ShortNames},
    scheduling::node_template::NodeTemplate,
};

/// Without a snapshot, nothing is said of what matches no group.
pub fn of(hints: &Hints, snapshot: Option<&Snapshot>, now: jiff::Timestamp) -> Vec<Problem> {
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
