//! Checks each Kubernetes permission that the controller needs, with one line for each object.

use super::{Check, Subject, Verdict};
use crate::{
    cluster::{Access, Cluster, Target},
    model::Preset,
};
use strum::VariantArray;

pub async fn examine(cluster: &Cluster, subject: &Subject<'_>, hints_exist: bool) -> Vec<Check> {
    let is_needed = |access: &Access| match access {
        Access::CreateHints => !hints_exist,
        Access::WatchStatus => subject.settings.learns_from_failures(),
        Access::WatchPods | Access::ListVolumes => {
            subject.moves.moves_nodes() || (subject.watch_pods && subject.settings.preset == Preset::Balanced)
        }
        other => subject.moves.moves_nodes() || !Access::FOR_MOVES.contains(other),
    };
    let needed: Vec<_> = Access::VARIANTS.iter().copied().filter(is_needed).collect();
    let by_target = needed.chunk_by(|a, b| a.rule().1 == b.rule().1);
    let checks = futures::future::join_all(by_target.map(|accesses| check(cluster, subject, accesses))).await;
    checks.into_iter().flatten().collect()
}

async fn check(cluster: &Cluster, subject: &Subject<'_>, accesses: &[Access]) -> Option<Check> {
    let first = accesses.first()?;
    let config_map = match first.rule().1 {
        Target::OutputConfigmap => Some(subject.output_configmap),
        Target::HintsConfigmap => Some(subject.hints_configmap),
        Target::StatusConfigmap => Some(subject.status_configmap),
        Target::JournalConfigmap => Some(subject.journal_configmap),
        _ => None,
    };
    let namespace = if *first == Access::KeepPlaceholders {
        &subject.moves.placeholder_namespace
    } else {
        &cluster.namespace
    };
    let permission = first.permission(namespace, config_map);
    let object = permission.name.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
    let name = format!("permissions on {}{object}", permission.resource);
    let verbs: Vec<_> = accesses.iter().flat_map(|access| access.rule().0).copied().collect();
    let mut denied = Vec::new();
    for verb in &verbs {
        match cluster.allows(subject.service_account, verb, &permission).await {
            Ok(allowed) => denied.extend((!allowed).then_some(*verb)),
            Err(error) => return Some(Verdict::NotRun.on(name, error)),
        }
    }
    let who = subject
        .service_account
        .map_or("this account".to_owned(), |account| format!("service account {account}"));
    Some(if denied.is_empty() {
        Verdict::Pass.on(name, format!("{who} may {}", verbs.join(", ")))
    } else {
        let fix = "grant that in a Role or ClusterRole, as the chart does";
        let denied = denied.join(", ");
        match first {
            Access::WatchPods | Access::ListVolumes if subject.moves.moves_nodes() => Verdict::Fail.on(name, format!("{who} may not {denied}, so no node moves; {fix}")),
            Access::IsolatePods => Verdict::Warn.on(name, format!("{who} may not {permission}, so a move evicts each pod before its replacement starts; the chart grants that where it can limit it by a ValidatingAdmissionPolicy (docs/moves.md)")),
            _ if let Some(purpose) = first.optional_for() => Verdict::Warn.on(name, format!("{who} may not {permission}, so a move cannot {purpose}; {fix}")),
            Access::WatchPods => Verdict::Warn.on(name, format!("{who} may not {denied}, so groups are ranked for an assumed mix of pods; {fix}, or set --watch-pods=false")),
            Access::ListVolumes => Verdict::Warn.on(name, format!("{who} may not {denied}, so groups are also scored for waiting pods whose volumes are in another zone; {fix}")),
            Access::KeepJournal => Verdict::Warn.on(name, format!("{who} may not {denied}, so the journal is lost at each restart; {fix}")),
            _ if Access::FOR_MOVES.contains(first) => Verdict::Fail.on(name, format!("{who} may not {permission}, so no node moves; set returnToSpot.enabled in the chart")),
            _ => Verdict::Fail.on(name, format!("{who} may not {denied}; {fix}")),
        }
    })
}
