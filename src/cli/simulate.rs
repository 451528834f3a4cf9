//! `simulate`: reads the inputs, runs the model and prints the comparison.

use super::{
    flags::Shared,
    gather::{self, Origin},
    output, values,
};
use crate::{
    inputs::snapshot::Snapshot,
    model::{Os, Preset},
    scheduling::node_template::NodeTemplate,
    simulation::{self, PodMix, Scenario, Shape, Swing, availability, history},
    sources::file,
};
use anyhow::{anyhow, ensure};
use clap::{Args, ValueEnum, value_parser};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Args, Debug)]
pub struct SimulateFlags {
    /// The form of the result; html is one self-contained page with plots
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,
    /// How far workloads shrink and swell each day: a share of their replicas, or a range such as 40-100 for a cluster at its peak [default: 30%, and only for workloads with an HPA]
    #[arg(long, value_name = "PERCENT", conflicts_with_all = ["demo", "pod_mix", "nodes"])]
    swing: Option<Swing>,
    /// How long workloads take to go from their most replicas to their fewest, or back, up to 12h; 0s is a scheduled change
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| values::at_most(12, text), default_value = "12h")]
    ramp: Duration,
    /// The same seed gives the same result
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// How long to run, after any growth; up to 2400h [default: 72h; 12h with made-up pods; 20m for dry-spot]
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| values::at_most(2400, text))]
    duration: Option<Duration>,
    #[command(flatten)]
    pub origin: Origin,
    #[command(flatten)]
    pub shared: Shared,
    #[command(flatten)]
    made_up: BenchmarkFlags,
}

pub const FOR_BENCHMARKS: &str = "For benchmarks: made-up pods, droughts and recordings";

#[derive(Args, Debug)]
#[command(next_help_heading = FOR_BENCHMARKS)]
struct BenchmarkFlags {
    /// What happens; all but day-and-night have made-up pods [default: day-and-night where the running pods are known, else growth]
    #[arg(long, value_parser = values::variant::<Shape>())]
    scenario: Option<Shape>,
    /// Made-up pods with 1 to 2, 2 to 4, 6 to 8, or 1 to 8 GiB for each vCPU [default: like those that waited in the cluster, else all]
    #[arg(long, value_parser = values::variant::<PodMix>())]
    pod_mix: Option<PodMix>,
    /// Made-up pods that would fill about this many nodes, up to 5000 [default: 150]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=5000))]
    nodes: Option<u32>,
    /// The chance that a spot pool is dry in any one hour [default: 0; 100 for dry-spot]
    #[arg(long, value_name = "PERCENT", value_parser = value_parser!(u8).range(..=100))]
    dry_percent: Option<u8>,
    /// How long all spot is dry each day, the first time 9 hours into the run
    #[arg(long, value_name = "DURATION", value_parser = values::duration, default_value = "0s")]
    daily_drought: Duration,
    /// The share of dry pools that report no failure, so that the autoscaler waits 15 minutes
    #[arg(long, value_name = "PERCENT", default_value_t = 0, value_parser = value_parser!(u8).range(..=100))]
    silent_percent: u8,
    /// A CSV file of time, instance type, zone and price that spot prices follow, from its first row on
    #[arg(long, value_name = "FILE")]
    price_history: Option<PathBuf>,
    /// A file of recorded traces that say when spot pools are dry
    #[arg(long, value_name = "FILE")]
    availability: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Table,
    Json,
    Html,
}

impl SimulateFlags {
    fn asks_for_made_up_pods(&self) -> bool {
        self.made_up.pod_mix.is_some()
            || self.made_up.nodes.is_some()
            || self.made_up.scenario.is_some_and(|shape| shape != Shape::DayAndNight)
    }

    fn asks_for_the_cluster(&self) -> bool {
        self.swing.is_some() || self.made_up.scenario == Some(Shape::DayAndNight)
    }
}

pub async fn simulate(flags: &SimulateFlags) -> anyhow::Result<()> {
    ensure!(!(flags.asks_for_made_up_pods() && flags.asks_for_the_cluster()),
  super::Usage("--swing and day-and-night start from the running cluster, while --pod-mix, --nodes and the other scenarios make pods up; give one or the other".to_owned()));
    let (mut file, nodes) = flags.origin.load(&flags.shared).await?;
    let cluster = match flags.asks_for_made_up_pods() {
        true => None,
        false => gather::running_cluster(&mut file, nodes.as_ref(), &flags.shared).await?,
    };
    ensure!(
        cluster.is_some() || !flags.asks_for_the_cluster(),
        "no running workloads are known; take the snapshot with an account that may list pods, or leave out --swing and --scenario"
    );
    let shape =
        flags.made_up.scenario.unwrap_or(if cluster.is_some() { Shape::DayAndNight } else { Shape::Growth });
    let (duration, dry_percent) = match shape {
        Shape::DayAndNight => (HOUR * 72, 0),
        Shape::DrySpot => (HOUR / 3, 100),
        Shape::Growth | Shape::Trickle => (HOUR * 12, 0),
    };
    let scenario = Scenario {
        shape,
        seed: flags.seed,
        nodes: cluster
            .as_ref()
            .map_or(flags.made_up.nodes.unwrap_or(150), |cluster| cluster.nodes.len() as u32),
        swing: flags.swing.unwrap_or_default(),
        ramp_seconds: flags.ramp.as_secs(),
        pod_mix: flags.made_up.pod_mix,
        watch_pods: flags.shared.watch_pods(None),
        duration_seconds: flags.duration.unwrap_or(duration).as_secs(),
        dry_percent: flags.made_up.dry_percent.unwrap_or(dry_percent),
        silent_percent: flags.made_up.silent_percent,
        daily_drought_seconds: flags.made_up.daily_drought.as_secs(),
        moves: nodes.map_or_else(|| flags.shared.moves(None), |nodes| nodes.moves(&flags.shared)),
        availability: flags.made_up.availability.as_deref().map(traces).transpose()?.unwrap_or_default(),
        history: flags
            .made_up
            .price_history
            .as_deref()
            .map(|path| price_history(path, &file.inputs))
            .transpose()?
            .unwrap_or_default(),
    };
    let comparison = simulation::compare(
        &file.inputs,
        cluster.as_ref(),
        &file.settings,
        scenario,
        output::bar("simulating"),
    )?;
    match flags.output {
        Format::Json => output::json(&comparison),
        Format::Html => output::text(&comparison.page()),
        Format::Table => output::shown(|screen| comparison.show(screen)),
    }
}

fn traces(path: &Path) -> anyhow::Result<availability::Availability> {
    availability::parse(&file::read(path, availability::MAX_MIB)?)
        .map_err(|why| anyhow!("{}: {why}", file::name(path)))
}

fn price_history(path: &Path, snapshot: &Snapshot) -> anyhow::Result<history::History> {
    let name = file::name(path);
    let mut history =
        history::parse(&file::read(path, history::MAX_MIB)?).map_err(|why| anyhow!("{name}: {why}"))?;
    let linux: Vec<_> = NodeTemplate::of_all(snapshot, Preset::Balanced)
        .filter(|template| template.os == Os::Linux)
        .map(|template| template.group)
        .collect();
    let in_use = |change: &history::PriceChange| {
        linux
            .iter()
            .any(|group| group.zones.contains(&change.zone) && group.types.contains(&change.instance_type))
    };
    history.0.retain(in_use);
    ensure!(
        !history.0.is_empty(),
        "{name} has no price for any pool of these groups; check its instance types and zone names"
    );
    Ok(history)
}
