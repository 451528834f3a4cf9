//! `simulate`: reads the inputs, runs the model and prints the comparison.

use super::{flags::Shared, gather::Origin, output, values};
use crate::{
    inputs::snapshot::Snapshot,
    model::{Os, Preset},
    scheduling::node_template::NodeTemplate,
    simulation::{self, PodMix, Scenario, Shape, availability, history},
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
    /// What happens: growth, small pods that trickle in, or all spot running dry
    #[arg(long, value_parser = values::variant::<Shape>(), default_value = "growth")]
    scenario: Shape,
    /// The same seed gives the same result
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Made-up pods with 1 to 2, 2 to 4, 6 to 8, or 1 to 8 GiB for each vCPU [default: the snapshot's own demand, else all]
    #[arg(long, value_parser = values::variant::<PodMix>())]
    pod_mix: Option<PodMix>,
    /// Growth stops when the pods would fill about this many nodes, up to 5000
    #[arg(long, value_name = "N", default_value_t = 150, value_parser = value_parser!(u32).range(1..=5000))]
    nodes: u32,
    /// How long to run, after any growth; up to 2400h [default: 12h; 20m for dry-spot]
    #[arg(long, value_name = "DURATION", value_parser = run_length)]
    duration: Option<Duration>,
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
}

fn run_length(text: &str) -> Result<Duration, String> {
    Some(values::duration(text)?)
        .filter(|length| *length <= HOUR * 2400)
        .ok_or_else(|| "give at most 2400h".to_owned())
}

pub async fn simulate(flags: &SimulateFlags) -> anyhow::Result<()> {
    let (file, nodes) = flags.origin.load(&flags.shared).await?;
    let (duration, dry_percent) =
        if flags.scenario == Shape::DrySpot { (HOUR / 3, 100) } else { (HOUR * 12, 0) };
    let scenario = Scenario {
        shape: flags.scenario,
        seed: flags.seed,
        nodes: flags.nodes,
        pod_mix: flags.pod_mix,
        watch_pods: flags.shared.watch_pods(None),
        duration_seconds: flags.duration.unwrap_or(duration).as_secs(),
        dry_percent: flags.dry_percent.unwrap_or(dry_percent),
        silent_percent: flags.silent_percent,
        daily_drought_seconds: flags.daily_drought.as_secs(),
        returning: nodes.map_or_else(|| flags.shared.returning(None), |nodes| nodes.returning(&flags.shared)),
        availability: flags.availability.as_deref().map(traces).transpose()?.unwrap_or_default(),
        history: flags
            .price_history
            .as_deref()
            .map(|path| price_history(path, &file.inputs))
            .transpose()?
            .unwrap_or_default(),
    };
    let progress = output::progress("simulating");
    let comparison = simulation::compare(&file.inputs, &file.settings, scenario, |name| {
        progress.set_message(format!("simulating {name}"))
    })?;
    drop(progress);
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
