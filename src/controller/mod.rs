//! The long-running job: wires sources, election, reconciler and admin server, and shuts them down.

mod admin;
mod decide;
mod events;
mod hints_map;
pub mod leader;
mod notices;
mod overview;
mod publish;
mod reverts;

use crate::{
    aws::Aws,
    cluster::Cluster,
    model::{Settings, Source},
    sources::{self, SourceConfig, tasks::Tasks},
};
use anyhow::Context;
use leader::{Election, Role, Timings};
use overview::Overview;
use std::{net::SocketAddr, time::Duration};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

#[derive(Clone)]
pub struct Config {
    pub sources: SourceConfig,
    pub settings: Settings,
    pub listen: SocketAddr,
    pub mode: Mode,
    pub min_write_interval: Duration,
    pub rescore_interval: Duration,
}

#[derive(Clone, Copy)]
pub enum Mode {
    Elected(Timings),
    Unelected,
    DryRun,
}

pub async fn run(aws: Aws, cluster: Cluster, config: Config) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let listener = TcpListener::bind(config.listen).await;
    let listener = listener
        .with_context(|| format!("cannot listen on {}; give --listen a free address", config.listen))?;
    let identity = leader::identity();
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        identity,
        region = &*aws.region,
        namespace = cluster.namespace,
        listen = %listener.local_addr()?,
        "starting"
    );

    let mut tasks = Tasks::default();
    let board = sources::spawn(&mut tasks, &aws, &cluster, &config.sources, &config.settings);
    let (role, election) = match config.mode {
        Mode::Elected(timings) => {
            (Role::Standby { leader: None }, Some(Election::new(&cluster, &identity, timings)))
        }
        Mode::Unelected => (Role::Unelected, None),
        Mode::DryRun => (Role::DryRun, None),
    };
    let overview = Overview::new(identity, role, board, aws);
    if let Some(election) = election.clone() {
        let overview = overview.clone();
        tasks.spawn("election", async move {
            // A pod that cannot reach AWS must not keep the Lease from one that can.
            overview.board.wait_until(|inputs| inputs.has_loaded(Source::Groups)).await;
            election.run(&overview.role).await;
        });
    }
    let output = &config.sources.output_configmap;
    tasks.spawn(
        "notices",
        notices::run(overview.clone(), events::Recorder::new(&cluster, output, &overview.identity)),
    );
    tasks.spawn(
        "hints creator",
        hints_map::keep(overview.clone(), cluster.clone(), config.sources.discovery.hints_configmap.clone()),
    );
    tasks.spawn("admin server", admin::serve(listener, overview.clone()));
    tasks.spawn(
        "reconciler",
        decide::run(overview, publish::Publisher::new(&cluster, output, config.min_write_interval), config),
    );

    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        death = tasks.first_death() => Err(death),
    };
    tracing::info!("stopping");
    tasks.stop().await;
    if let Some(election) = election {
        election.release().await;
    }
    outcome
}
