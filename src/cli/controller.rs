//! With no subcommand: checks the flags, connects, and runs the controller.

use super::{
    Usage,
    flags::{ControllerFlags, Shared},
    gather::{self, NO_TAGS},
};
use crate::{
    aws::Aws,
    controller::{self, Config, Mode, leader::Timings},
    sources::{Intervals, SourceConfig},
};
use anyhow::bail;

pub async fn run(shared: &Shared, flags: &ControllerFlags) -> anyhow::Result<()> {
    let discovery = shared.discovery(None).ok_or_else(|| Usage(NO_TAGS.to_owned()))?;
    if [&discovery.hints_configmap, &discovery.status_configmap].contains(&&shared.output_configmap) {
        bail!(Usage(
            "--output-configmap must differ from --hints-configmap and --status-configmap".to_owned()
        ));
    }
    if [&discovery.hints_configmap, &discovery.status_configmap, &shared.output_configmap]
        .contains(&&discovery.journal_configmap)
    {
        bail!(Usage("--journal-configmap must differ from the other ConfigMaps".to_owned()));
    }
    let intervals = Intervals {
        advisor: flags.spot_advisor_refresh_interval,
        groups: flags.asg_discoverer_refresh_interval,
        prices: flags.pricer_refresh_interval,
        activities: flags.failure_poll_interval,
    };
    let settings = gather::settings(shared, None);
    if discovery.moves.moves_nodes()
        && !(discovery.watches_pods(&settings) && settings.learns_from_failures())
    {
        bail!(Usage("--return-to-spot and --consolidate must see waiting pods and failed launches, so each needs --preset=balanced, --watch-pods and a --failure-hold".to_owned()));
    } else if discovery.moves.placeholder_namespace.starts_with("kube-") {
        bail!(Usage("--placeholder-namespace must be a namespace of its own: the right to create pods in a system one is as good as cluster-admin".to_owned()));
    }
    let config = Config {
        sources: SourceConfig {
            running_pods_mib: (discovery.moves.moves_nodes() && !flags.dry_run)
                .then_some(flags.pod_memory_limit.into()),
            ..shared.sources(discovery, intervals)
        },
        settings,
        listen: flags.listen,
        mode: mode(flags)?,
        min_write_interval: flags.min_write_interval,
        rescore_interval: flags.scorer_refresh_interval,
    };
    let aws = Aws::connect().await?;
    if let Some(prices) = &shared.on_demand_prices {
        prices.read(&aws.region).map_err(anyhow::Error::msg)?;
    }
    controller::run(aws, shared.cluster().await?, config).await
}

fn mode(flags: &ControllerFlags) -> Result<Mode, Usage> {
    if flags.leader_elect_resource_lock != "leases" {
        tracing::warn!(
            "--leader-elect-resource-lock={} is no longer a kind of lock; using a Lease",
            flags.leader_elect_resource_lock
        );
    }
    let timings = Timings {
        lease_duration: flags.leader_elect_lease_duration,
        renew_deadline: flags.leader_elect_renew_deadline,
        retry_period: flags.leader_elect_retry_period,
    };
    let elected =
        flags.leader_elect.then(|| timings.check()).transpose().map_err(|why| Usage(why.to_owned()))?;
    Ok(match elected {
        _ if flags.dry_run => {
            tracing::info!("dry run: nothing will be written; the status page shows the ranking");
            Mode::DryRun
        }
        Some(timings) => Mode::Elected(timings),
        None => {
            tracing::warn!("running unelected, so run only one replica");
            Mode::Unelected
        }
    })
}
