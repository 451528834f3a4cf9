//! Gets a command its inputs: from a file, the built-in fleet, or one reading of the controller's sources.

use super::hints_file::HintsFile;
use super::{Usage, flags::Shared, output, running::Running};
use crate::{
    aws::Aws,
    cluster::{Cluster, KubeError, objects::Scope},
    inputs::snapshot::{Snapshot, SnapshotError, SnapshotFile, running::RunningCluster},
    model::{MoveSettings, Settings, Source, text},
    moves::{Backoffs, Situation},
    ranking::{decision::Decision, record::Discovery},
    sources::{self, Assembler, Board, Intervals, Waiting, autoscaler_flags, file, tasks::Tasks},
};
use anyhow::{Context, bail};
use clap::Args;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub const NO_TAGS: &str = "give --auto-discover-asg-by-tags, such as \
    asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/CLUSTER";

#[derive(Args, Debug)]
pub struct Origin {
    /// Use a snapshot file, at its own time and with no network; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "demo")]
    from: Option<PathBuf>,
    /// Use a built-in example
    #[arg(long)]
    demo: bool,
    #[command(flatten)]
    pub hints: HintsFile,
}

impl Origin {
    pub fn is_a_snapshot(&self) -> bool {
        self.from.is_some()
    }

    /// The settings are the stored ones with the flags on top.
    pub async fn load(&self, flags: &Shared) -> anyhow::Result<(SnapshotFile, Option<LiveNodes>)> {
        self.load_with_demo(flags, SnapshotFile::demo).await
    }

    pub async fn load_with_demo(
        &self,
        flags: &Shared,
        demo: fn() -> Result<SnapshotFile, SnapshotError>,
    ) -> anyhow::Result<(SnapshotFile, Option<LiveNodes>)> {
        let (mut file, nodes) = match &self.from {
            Some(path) => (snapshot_file(path)?, None),
            None if self.demo => (demo()?, None),
            None => live(flags).await.map(|(file, nodes)| (file, Some(nodes)))?,
        };
        file.settings = flags.scoring.over(&file.settings);
        use_price_file(flags, &mut file.inputs)?;
        self.hints.apply_to(&mut file.inputs);
        Ok((file, nodes))
    }
}

pub fn snapshot_file(path: &Path) -> anyhow::Result<SnapshotFile> {
    SnapshotFile::parse(&file::read(path, SnapshotFile::MAX_MIB)?)
        .with_context(|| format!("cannot use {}", file::name(path)))
}

/// The running controller's settings with the flags on top.
pub fn settings(flags: &Shared, running: Option<&Running>) -> Settings {
    flags.scoring.over(&running.map(|running| running.settings.clone()).unwrap_or_default())
}

/// A snapshot of the cluster, or an error if a source that a ranking needs cannot be read.
pub async fn live(flags: &Shared) -> anyhow::Result<(SnapshotFile, LiveNodes)> {
    let live = Live::connect(flags).await?;
    live.running.clone()?;
    if live.discovery_for(flags).await.is_none() {
        bail!(Usage(live.no_tags()));
    }
    let (file, board) = live.read(flags).await?;
    match file.inputs.gaps.iter().find(|(source, _)| source.is_required()) {
        Some((_, why)) => bail!("{why}"),
        None => Ok((file, LiveNodes { live, board })),
    }
}

/// What a simulation starts from, with any `--autoscaler-flags` applied. `None` where no running workloads are known.
pub async fn running_cluster(
    file: &mut SnapshotFile,
    live: Option<&LiveNodes>,
    flags: &Shared,
) -> anyhow::Result<Option<RunningCluster>> {
    if let Some(live) = live {
        live.add_cluster(flags, file).await;
    }
    let mut cluster = file.cluster.take().filter(RunningCluster::has_workloads);
    if let Some((cluster, stated)) = cluster.as_mut().zip(flags.moves(None).autoscaler_flags) {
        cluster.autoscaler =
            autoscaler_flags::Autoscaler::stated(&stated).settings().map_err(anyhow::Error::msg)?;
    }
    Ok(cluster)
}

/// What a snapshot leaves out.
pub struct LiveNodes {
    pub live: Live,
    pub board: Board,
}

impl LiveNodes {
    pub fn moves(&self, flags: &Shared) -> MoveSettings {
        self.live.moves(flags)
    }

    /// Adds the running cluster to the file, with a warning for whatever cannot be read.
    pub async fn add_cluster(&self, flags: &Shared, file: &mut SnapshotFile) {
        let (Live { cluster, aws, .. }, settings, _progress) =
            (&self.live, self.moves(flags), output::progress("reading pods"));
        let (nodes, pods) = match futures::try_join!(cluster.nodes(), cluster.pods(Scope::All)) {
            Ok(both) => both,
            Err(error) => {
                return output::remark(format!("warning: the running workloads are left out: {error}"));
            }
        };
        let ((listed, error), autoscaler, bounds, oversized) = tokio::join!(
            cluster.listed_state(),
            autoscaler_flags::settings(cluster, &settings),
            cluster.replica_bounds(),
            cluster.oversized()
        );
        let (catalog, has_price_file) = (&mut file.inputs.catalog, flags.on_demand_prices.is_some());
        let failed =
            sources::node_prices::add_to(catalog, nodes.values().map(|node| &**node), aws, has_price_file)
                .await;
        let of_kubernetes = error
            .iter()
            .chain(bounds.as_ref().err())
            .chain(oversized.as_ref().err())
            .map(ToString::to_string);
        for why in of_kubernetes.chain(failed.iter().map(|(_, error)| error.to_string())) {
            output::remark(format!("warning: a part of the running cluster is left out: {why}"));
        }
        let state = crate::model::ClusterState { nodes: nodes.into(), pods: pods.into(), ..listed };
        let running = RunningCluster::of(&state, autoscaler, &bounds.unwrap_or_default());
        file.cluster = Some(RunningCluster { oversized: oversized.unwrap_or_default(), ..running });
    }

    /// Adds what `recommend` needs beyond the running cluster: the region's other types, reservations, rates and past sizes.
    pub async fn add_region(&self, flags: &Shared, file: &mut SnapshotFile) {
        let (snapshot, _progress) = (&mut file.inputs, output::progress("reading the region's prices"));
        let systems = crate::scheduling::node_template::products(snapshot, crate::model::Preset::Balanced)
            .into_keys()
            .collect();
        let (aws, has_price_file) = (&self.live.aws, flags.on_demand_prices.is_some());
        if let Err(error) =
            sources::region_types::add_to(&mut snapshot.catalog, systems, aws, has_price_file).await
        {
            output::remark(format!("warning: some of the region's types or prices are left out: {error}"));
        }
        self.live.add_reservations(snapshot).await;
        // A new group's type has a rate of its own.
        if !snapshot.owned_commitments.found.is_empty() {
            self.live.add_commitments(snapshot).await;
        }
        if let Ok(rates) = aws.one_year_rates(&sources::commitments::priced_products(&snapshot.catalog)).await
        {
            Arc::make_mut(&mut snapshot.owned_commitments).one_year_rates = rates;
        }
        if snapshot.past_sizes.is_empty() {
            self.live.add_past_sizes(snapshot).await;
        }
    }

    pub async fn situation(&self, flags: &Shared, decision: &Decision) -> Situation {
        let _progress = output::progress("reading pods");
        let mut snapshot = decision.snapshot.clone();
        self.live.add_reservations(&mut snapshot).await;
        let (mut situation, pods) = (
            self.live.situation(flags, Decision::new(snapshot, decision.settings.clone())).await.0,
            self.live.cluster.pods(Scope::All).await,
        );
        (situation.are_pods_known, situation.cluster.nodes) = (pods.is_ok(), self.board.read().nodes.clone());
        situation.cluster.pods = pods.unwrap_or_default().into();
        situation
    }
}

pub struct Live {
    pub aws: Aws,
    pub cluster: Cluster,
    running: Result<Option<Running>, KubeError>,
}

impl Live {
    pub async fn connect(flags: &Shared) -> anyhow::Result<Self> {
        let _progress = output::progress("connecting");
        let (aws, cluster) = (Aws::connect().await?, flags.cluster().await?);
        match cluster.config_map(&flags.output_configmap).await {
            Err(error) if !matches!(error, KubeError::Denied { .. }) => Err(error.into()),
            Err(denied) => Ok(Self { running: Err(denied), aws, cluster }),
            Ok(output) => {
                Ok(Self { running: Ok(Running::find(&cluster, flags, output.as_ref()).await), aws, cluster })
            }
        }
    }

    pub fn discovery(&self) -> Option<&Discovery> {
        Some(&self.running.as_ref().ok()?.as_ref()?.discovery)
    }

    /// By the flags, else as the controller has it, else by the tags that the autoscaler has.
    async fn discovery_for(&self, flags: &Shared) -> Option<Discovery> {
        match flags.discovery(self.discovery()) {
            None => Some(flags.discovery_by(autoscaler_flags::discovery_tags(&self.cluster).await?, None)),
            known => known,
        }
    }

    pub fn moves(&self, flags: &Shared) -> MoveSettings {
        flags.moves(self.discovery())
    }

    /// As yet without nodes and pods, which `plan` and `report` each have their own way to read.
    pub async fn situation(&self, flags: &Shared, decision: Decision) -> (Situation, Option<KubeError>) {
        let settings = self.moves(flags);
        let ((cluster, error), autoscaler, backoffs) = tokio::join!(
            self.cluster.listed_state(),
            autoscaler_flags::settings(&self.cluster, &settings),
            self.backoffs(flags)
        );
        (Situation { autoscaler, backoffs, ..Situation::new(decision.into(), cluster, settings) }, error)
    }

    /// Without a journal that can be read, no back-off is known.
    async fn backoffs(&self, flags: &Shared) -> Backoffs {
        let stored = self.cluster.config_map(flags.journal_configmap(self.discovery())).await.ok().flatten();
        let journal = stored.and_then(|stored| sources::stored_journal::decode(&stored).ok()?);
        journal
            .map(|journal| journal.backoffs(self.moves(flags).timeout, jiff::Timestamp::now()))
            .unwrap_or_default()
    }

    /// The source reads them only where a tag or rule asks. Advice needs them always.
    pub async fn add_reservations(&self, snapshot: &mut Snapshot) {
        match self.aws.reservations().await {
            Ok(reservations) => snapshot.reservations = Arc::new(reservations),
            Err(error) => drop(snapshot.gaps.insert(Source::Reservations, error.to_string())),
        }
    }

    async fn add_commitments(&self, snapshot: &mut Snapshot) {
        let (read, _) =
            sources::commitments::read(&self.aws, &snapshot.catalog, &snapshot.owned_commitments).await;
        snapshot.owned_commitments = read.into();
    }

    pub async fn add_past_sizes(&self, snapshot: &mut Snapshot) {
        let _progress = output::progress("reading the last weeks' launches");
        match sources::past_sizes::read(snapshot, &self.aws).await {
            Ok(sizes) => snapshot.past_sizes = sizes.into(),
            Err(error) => output::remark(format!("warning: the groups' usual sizes are unknown: {error}")),
        }
    }

    fn no_tags(&self) -> String {
        format!(
            "no controller's settings were found in namespace {}, nor the autoscaler's tags; {NO_TAGS}",
            self.cluster.namespace
        )
    }

    /// Runs the controller's own sources until each has answered or failed once. What failed is a gap.
    pub async fn read(&self, flags: &Shared) -> anyhow::Result<(SnapshotFile, Board)> {
        let running = self.running.as_ref().ok().and_then(Option::as_ref);
        let settings = settings(flags, running);
        let mut tasks = Tasks::default();
        let board = match self.discovery_for(flags).await {
            Some(discovery) => sources::spawn(
                &mut tasks,
                &self.aws,
                &self.cluster,
                &flags.sources(discovery, Intervals::ONCE),
                &settings,
            ),
            None => Board::default(),
        };
        let progress = output::progress("reading");
        let reading =
            |awaited: &[Source]| progress.set_message(format!("reading {}", text::some_of(awaited, 4)));
        tokio::select! {
            () = board.first_inputs(Waiting::UntilAnswered, reading) => {}
            death = tasks.first_death() => return Err(death),
        }
        let mut snapshot = Assembler::new(&self.aws.region).snapshot(&board.read(), jiff::Timestamp::now());
        if board.read().health.is_empty() {
            snapshot.gaps.insert(Source::Groups, self.no_tags());
        }
        use_price_file(flags, &mut snapshot)?;
        progress.set_message("reading Savings Plans");
        self.add_commitments(&mut snapshot).await;
        let mut file = SnapshotFile::new(settings, snapshot);
        file.controller =
            running.filter(|running| !running.is_dry_run).map(|running| running.discovery.moves.clone());
        Ok((file, board))
    }
}

/// A file that the user named and that cannot be read is an error, not a gap.
fn use_price_file(flags: &Shared, snapshot: &mut Snapshot) -> anyhow::Result<()> {
    if let Some(prices) = &flags.on_demand_prices {
        snapshot.catalog.on_demand_prices =
            Arc::new(prices.read(&snapshot.region).map_err(anyhow::Error::msg)?);
        snapshot.gaps.remove(&Source::OnDemandPrices);
    }
    Ok(())
}
