//! Checks of the hints, and of who else writes the output ConfigMap.

use super::{Check, Verdict};
use crate::{
    cluster::{ConfigMap, KubeError, MANAGER},
    commands::hint_warnings,
    inputs::{hints::Hints, snapshot::Snapshot},
    model::{
        Group,
        text::{counted, some_of},
    },
    ranking::record::PRIORITIES_KEY,
    sources::stored_journal,
};
use std::{collections::BTreeSet, sync::Arc};

/// Labels and annotations by which a tool marks what it will put back.
const OWNER_MARKS: [(&str, &str); 5] = [
    ("meta.helm.sh/release-name", "Helm release"),
    ("app.kubernetes.io/managed-by", "managed-by"),
    ("argocd.argoproj.io/tracking-id", "Argo CD application"),
    ("argocd.argoproj.io/instance", "Argo CD application"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux kustomization"),
];

pub fn hints(config_map: Result<Option<ConfigMap>, KubeError>, groups: Option<&[Group]>) -> Check {
    const NAME: &str = "hints";
    let data = match config_map {
        Ok(config_map) => config_map.unwrap_or_default().data,
        Err(error) => return Verdict::NotRun.on(NAME, error),
    };
    let hints = Arc::new(Hints::from_data(&data, &Default::default()));
    let now = jiff::Timestamp::now();
    let snapshot = groups.map(|groups| Snapshot {
        hints: hints.clone(),
        groups: groups.to_vec().into(),
        now,
        ..Snapshot::default()
    });
    let problems = snapshot.as_ref().map_or_else(|| hints.problems.clone(), Snapshot::hint_problems);
    let warnings = hint_warnings::of(&hints, snapshot.as_ref(), now);
    if problems.is_empty() && !warnings.is_empty() {
        Verdict::Warn.on(NAME, some_of(&warnings, 3))
    } else if problems.is_empty() {
        Verdict::Pass.on(
            NAME,
            format!(
                "{} and {}",
                counted(hints.pattern_count(), "pattern"),
                counted(hints.rules.len(), "rule")
            ),
        )
    } else {
        Verdict::Fail.on(NAME, some_of(&problems, 2))
    }
}

pub fn other_writers(output: &Result<Option<ConfigMap>, String>, is_dry_run: bool) -> Check {
    const NAME: &str = "other writers";
    let config_map = match output {
        Ok(Some(config_map)) => config_map,
        Ok(None) => {
            return Verdict::Pass.on(NAME, "the ConfigMap does not exist yet; the controller will create it");
        }
        Err(why) => return Verdict::NotRun.on(NAME, why),
    };
    let managers =
        config_map.writers_of(PRIORITIES_KEY).filter(|manager| *manager != MANAGER).map(str::to_owned);
    let marks = OWNER_MARKS.iter().filter_map(|(key, kind)| {
        let value = config_map.labels.get(*key).or(config_map.annotations.get(*key))?;
        Some(format!("{kind} {value}"))
    });
    let writers: BTreeSet<_> = managers.chain(marks).collect();
    if writers.is_empty() {
        return Verdict::Pass.on(NAME, "there is no sign of another writer of the ConfigMap");
    }
    let when = if is_dry_run { "before the dry run ends" } else { "stop it" };
    let fix = "take the ConfigMap out of GitOps, and unset expanderPriorities in the autoscaler's chart";
    Verdict::Warn
        .on(NAME, format!("the ConfigMap has another writer ({}); {when}: {fix}", some_of(writers, 4)))
}

/// Says nothing unless the journal cannot be read or stored.
pub fn journal(
    config_map: Result<Option<ConfigMap>, KubeError>,
    output: &Result<Option<ConfigMap>, String>,
) -> Option<Check> {
    let unreadable =
        config_map.ok().flatten().and_then(|stored| Some(stored_journal::decode(&stored).err()?.to_string()));
    let why = unreadable.or_else(|| stored_journal::not_stored(output.as_ref().ok()?.as_ref()))?;
    Some(Verdict::Warn.on("journal", format!("{why}; the ranking does not depend on it")))
}
