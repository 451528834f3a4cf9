//! `doctor`: runs the checks and prints one line for each.

use super::{Findings, flags::Shared, gather, output, running::Running, values};
use crate::{
    aws::Aws,
    commands::doctor::{self, Subject, Verdict},
    model::text::error_chain,
    sources::autoscaler_flags,
    views::terminal::Style,
};
use clap::Args;

#[derive(Args, Debug)]
pub struct DoctorFlags {
    /// Check the Kubernetes permissions of this service account in the namespace, not your own
    #[arg(long, value_name = "NAME", value_parser = values::object_name)]
    service_account: Option<String>,
    #[command(flatten)]
    pub shared: Shared,
}

pub async fn doctor(flags: &DoctorFlags) -> anyhow::Result<()> {
    let progress = output::progress("checking");
    let shared = &flags.shared;
    let cluster = shared.cluster().await.map_err(|error| error_chain(error.as_ref()));
    let output = match &cluster {
        Ok(cluster) => cluster.config_map(&shared.output_configmap).await.map_err(|error| error.to_string()),
        Err(why) => Err(why.clone()),
    };
    let running = match &cluster {
        Ok(cluster) => Running::find(cluster, shared, output.as_ref().ok().and_then(Option::as_ref)).await,
        Err(_) => None,
    };
    let stored = running.as_ref().map(|running| &running.discovery);
    let tags = match (shared.tags(stored), &cluster) {
        (None, Ok(cluster)) => autoscaler_flags::discovery_tags(cluster).await,
        (known, _) => known,
    };
    let checks = doctor::examine(Subject {
        aws: Aws::connect().await,
        cluster,
        output,
        output_configmap: &shared.output_configmap,
        hints_configmap: shared.hints_configmap(stored),
        status_configmap: shared.status_configmap(stored),
        journal_configmap: shared.journal_configmap(stored),
        tags: tags.ok_or(gather::NO_TAGS),
        settings: gather::settings(shared, running.as_ref()),
        is_dry_run: running.as_ref().is_some_and(|running| running.is_dry_run),
        moves: shared.moves(stored),
        watch_pods: shared.watch_pods(stored),
        advisor: &shared.spot_advisor_url,
        on_demand_prices: shared.on_demand_prices.as_ref(),
        service_account: flags.service_account.as_deref(),
    })
    .await;
    drop(progress);

    let labels = [
        (Verdict::Pass, "ok", Style::Good),
        (Verdict::Warn, "warn", Style::Caution),
        (Verdict::Fail, "FAIL", Style::Bad),
        (Verdict::NotRun, "skip", Style::Faint),
    ];
    let [good, warned, failed, skipped] =
        labels.map(|(verdict, ..)| checks.iter().filter(|check| check.verdict == verdict).count());
    output::shown(|screen| {
        for check in &checks {
            if let Some((_, label, style)) = labels.iter().find(|(verdict, ..)| *verdict == check.verdict) {
                screen.line(format!("{label:4}  {}: {}", check.name, check.detail), Some(*style));
            }
        }
        screen.heading(format!("{good} ok, {warned} to look at, {failed} wrong, {skipped} not checked"));
    })?;
    if failed == 0 { Ok(()) } else { Err(Findings.into()) }
}
