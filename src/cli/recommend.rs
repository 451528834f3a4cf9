//! `recommend`: reads the inputs, prices the changes and prints them in the chosen form.

use super::{
    flags::Shared,
    gather::{self, LiveNodes, Origin},
    output, values,
};
use crate::{
    inputs::snapshot::SnapshotFile,
    recommendation::{self, Places, Recommendation, Request},
    simulation::{DailyLoad, Swing},
    sources,
    views::recommendation::{eksctl, markdown, terraform},
};
use anyhow::Context;
use clap::{Args, ValueEnum};
use std::time::Duration;

#[derive(Args, Debug)]
pub struct RecommendFlags {
    /// The form of the result; markdown is a ticket with the commands, eksctl and terraform give the new groups, and html is one self-contained page
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,
    /// Leave out any line that would take the share of the capacity that is interrupted in a month above this, such as 15% [default: no limit]
    #[arg(long, value_name = "SHARE", value_parser = values::share)]
    max_risk: Option<f64>,
    /// Also consider Graviton types; every image must then be built for arm64 too
    #[arg(long)]
    graviton: bool,
    /// How far workloads shrink and swell each day: a share of their replicas, or a range such as 40-100 for a cluster at its peak [default: 30%, and only for workloads with an HPA]
    #[arg(long, value_name = "PERCENT")]
    swing: Option<Swing>,
    /// How long workloads take to go from their most replicas to their fewest, or back, up to 12h; 0s is a scheduled change
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| values::at_most(12, text), default_value = "12h")]
    ramp: Duration,
    #[command(flatten)]
    pub origin: Origin,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Table,
    Json,
    Markdown,
    Html,
    Eksctl,
    Terraform,
}

pub async fn recommend(flags: &RecommendFlags) -> anyhow::Result<()> {
    let result = print_advice(flags).await;
    if result.is_err() && matches!(flags.output, Format::Terraform) {
        output::text(terraform::AFTER_A_FAILURE)?;
    }
    result
}

async fn print_advice(flags: &RecommendFlags) -> anyhow::Result<()> {
    let (file, live) = flags.origin.load_with_demo(&flags.shared, SnapshotFile::shop).await?;
    let request = Request {
        load: DailyLoad { swing: flags.swing.unwrap_or_default(), ramp_seconds: flags.ramp.as_secs() },
        max_risk: flags.max_risk,
        allows_graviton: flags.graviton,
    };
    let mut recommendation = advise(file, live.as_ref(), &flags.shared, request).await?.context(
        "no running workloads are known, and every saving is simulated on those; use an account that may list pods, also for a snapshot",
    )?;
    if flags.origin.is_a_snapshot() {
        recommendation.warnings.insert(0, "A snapshot hides the names of workloads and nodes. Run this against the cluster before you follow any step".to_owned());
    }
    if let Some(live) = live.filter(|_| !matches!(flags.output, Format::Table | Format::Json)) {
        let _progress = output::progress("reading roles and subnets");
        recommendation.surroundings =
            sources::definitions::surroundings(&recommendation.file_entries(), &live.live.aws).await;
    }
    match flags.output {
        Format::Table => output::shown(|screen| recommendation.show(screen)),
        Format::Json => output::json(&recommendation),
        Format::Markdown => output::text(&markdown::ticket(&recommendation)),
        Format::Html => output::text(&recommendation.page()),
        Format::Eksctl => output::text(&eksctl::config(&recommendation)),
        Format::Terraform => {
            output::text(&terraform::complete_config(&recommendation).map_err(anyhow::Error::msg)?)
        }
    }
}

/// `None` where no running workloads are known.
pub async fn advise(
    mut file: SnapshotFile,
    live: Option<&LiveNodes>,
    flags: &Shared,
    request: Request,
) -> anyhow::Result<Option<Recommendation>> {
    let Some(cluster) = gather::running_cluster(&mut file, live, flags).await? else { return Ok(None) };
    if let Some(live) = live {
        live.add_region(flags, &mut file).await;
        let _progress = output::progress("reading node groups");
        file.definitions = sources::definitions::read(&file.inputs.groups, &live.live.aws).await;
    }
    let places = Places {
        namespace: live
            .map_or(flags.namespace.as_deref().unwrap_or("kube-system"), |live| &live.live.cluster.namespace)
            .to_owned(),
        output_configmap: flags.output_configmap.clone(),
        hints_configmap: flags.hints_configmap(live.and_then(|live| live.live.discovery())).to_owned(),
    };
    Ok(Some(recommendation::recommend(&file, &cluster, request, &places, output::bar("simulating changes"))))
}
