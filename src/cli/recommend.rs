//! `recommend`: reads the inputs, searches for changes and prints them in the chosen form.

use super::{
    flags::Shared,
    gather::{self, LiveNodes, Origin},
    output, values,
};
use crate::{
    inputs::snapshot::SnapshotFile,
    recommendation::{self, Recommendation, Request},
    simulation::{DailyLoad, Swing},
    views::recommendation::{eksctl, terraform},
};
use anyhow::Context;
use clap::{Args, ValueEnum};
use std::time::Duration;

#[derive(Args, Debug)]
pub struct RecommendFlags {
    /// The form of the result; eksctl and terraform give the new groups, and html is one self-contained page
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,
    /// The share of the capacity that may be interrupted in a month, such as 15% [default: as much as today]
    #[arg(long, value_name = "SHARE", value_parser = values::share)]
    max_risk: Option<f64>,
    /// Also consider Graviton types; every image must then be built for arm64 too
    #[arg(long)]
    graviton: bool,
    /// How far workloads shrink and swell each day: a share of their replicas, or a range such as 40-100 for a cluster at its peak [default: 30%]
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
    Html,
    Eksctl,
    Terraform,
}

pub async fn recommend(flags: &RecommendFlags) -> anyhow::Result<()> {
    let (file, live) = flags.origin.load_with_demo(&flags.shared, SnapshotFile::shop).await?;
    let request = Request {
        load: DailyLoad { swing: flags.swing.unwrap_or_default(), ramp_seconds: flags.ramp.as_secs() },
        max_risk: flags.max_risk,
        allows_graviton: flags.graviton,
    };
    let recommendation = search(file, live.as_ref(), &flags.shared, request).await?.context(
        "no running workloads are known, and every saving is simulated on those; use an account that may list pods, also for a snapshot",
    )?;
    match flags.output {
        Format::Table => output::shown(|screen| recommendation.show(screen)),
        Format::Json => output::json(&recommendation),
        Format::Html => output::text(&recommendation.page()),
        Format::Eksctl => output::text(&eksctl::config(&recommendation)),
        Format::Terraform => output::text(&terraform::config(&recommendation)),
    }
}

/// `None` where no running workloads are known.
pub async fn search(
    mut file: SnapshotFile,
    live: Option<&LiveNodes>,
    flags: &Shared,
    request: Request,
) -> anyhow::Result<Option<Recommendation>> {
    let Some(cluster) = gather::running_cluster(&mut file, live, flags).await? else { return Ok(None) };
    if let Some(live) = live {
        live.add_region(flags, &mut file).await;
    }
    Ok(Some(recommendation::recommend(&file, &cluster, request, output::bar("simulating changes"))))
}
