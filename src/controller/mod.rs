//! The long-running job: starts the tasks that decide, publish, lead and serve, and stops them.
//!
//! ```text
//! sources ─► board ─► decider ─► decision ─┬─► publisher ─► ConfigMap
//!                                          ├─► admin server
//!                                          ├─► mover ─► nodes, pods (only where asked)
//!                                          ├─► journal ─► its ConfigMap
//!                                          └─► notices ─► log, Events
//! ```

mod admin;
mod decide;
mod events;
mod hints_map;
mod journal;
pub mod leader;
mod move_status;
mod moves;
mod notices;
mod overview;
mod publication;
mod publish;
mod requests;
mod shadow;
mod shared_journal;
#[cfg(test)]
mod tests;

use crate::{
    aws::Aws,
    cluster::Cluster,
    model::{Install, Settings},
    sources::{self, SourceConfig, tasks::Tasks},
};
use anyhow::Context;
use decide::{Decider, Pacing};
use journal::{Keeper, KubeJournal};
use leader::{
    Election, Role, Timings,
    checkup::{self, Checkup},
};
use moves::Mover;
use overview::Overview;
use publish::{KubeOutput, Publisher};
use std::{mem::ManuallyDrop, net::SocketAddr, sync::Arc, time::Duration};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

/// With the last write of the journal, this fits a pod's usual 30 s of grace.
const UNDO_WITHIN: Duration = Duration::from_secs(15);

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
    // The Lease has a thread and connections of its own, so that no amount of other work can make it lapse.
    let lease_thread = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("lease")
        .enable_all()
        .build()?;
    // It ends with the process: one runtime cannot be dropped inside another.
    let lease_thread = ManuallyDrop::new(lease_thread);
    let checkup = watch::Sender::new(Checkup::healthy());
    let (role, election) = match config.mode {
        Mode::Elected(timings) => {
            let _entered = lease_thread.enter();
            let lease = cluster.reopened()?.lease(&identity, timings.lease_duration);
            (
                Role::Standby { leader: None },
                Some(Arc::new(Election {
                    lease,
                    identity: identity.clone(),
                    timings,
                    checkup: checkup.subscribe(),
                })),
            )
        }
        Mode::Unelected => (Role::Unelected, None),
        Mode::DryRun => (Role::DryRun, None),
    };
    let (overview, senders) = Overview::new(identity, role, board.clone(), aws.calls);
    if let Some(election) = election.clone() {
        let (overview, role) = (overview.clone(), senders.role.clone());
        tasks.spawn("checkup", checkup::keep(board.clone(), checkup));
        tasks.spawn_on(lease_thread.handle(), "election", async move {
            // A pod that has nothing to publish must not keep the Lease from one that has.
            let _ = overview.decided.clone().wait_for(|decided| decided.decision.is_some()).await;
            election.run(&role).await;
        });
    }
    let SourceConfig { output_configmap, discovery, running_pods_mib, .. } = config.sources;
    if running_pods_mib.is_some() || discovery.watches_pods(&config.settings) {
        tasks
            .spawn("requests", requests::keep(overview.clone(), cluster.clone(), running_pods_mib.is_some()));
    }
    let pacing =
        Pacing { rescore_interval: config.rescore_interval, min_write_interval: config.min_write_interval };
    let decider = Decider::new(board, &aws.region, config.settings, pacing, jiff::Timestamp::now);
    let recorder = events::Recorder::new(&cluster, &output_configmap, &overview.identity);
    let mover = Mover::new(
        cluster.clone(),
        overview.clone(),
        senders.move_status.clone(),
        discovery.moves.clone(),
        events::Recorder::new(&cluster, &output_configmap, &overview.identity),
        Install::of(&cluster.namespace, &output_configmap),
    );
    let stop_moving = watch::Sender::new(false);
    let stopping = stop_moving.subscribe();
    tasks.spawn("mover", mover.run(stopping));
    let output = KubeOutput { cluster: cluster.clone(), name: output_configmap };
    let journal = KubeJournal { cluster: cluster.clone(), name: discovery.journal_configmap.clone() };
    let mut keeper =
        Keeper::new(journal, overview.clone(), senders.journal_stored.clone(), discovery.moves.moves_nodes());
    tasks.spawn("decider", decider.run(senders.decided.clone()));
    tasks.spawn(
        "hints creator",
        hints_map::keep(overview.clone(), cluster, discovery.hints_configmap.clone()),
    );
    tasks.spawn(
        "publisher",
        Publisher::new(
            output,
            overview.clone(),
            senders.publication.clone(),
            discovery,
            config.min_write_interval,
        )
        .run(),
    );
    if matches!(config.mode, Mode::DryRun) {
        tasks.spawn("shadow", shadow::run(overview.clone(), senders.other_choices.clone()));
    }
    tasks.spawn("notices", notices::run(overview.clone(), recorder));
    tasks.spawn("admin server", admin::serve(listener, overview));

    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        death = tasks.first_death() => Err(death),
        () = keeper.run() => Ok(()),
    };
    tracing::info!("stopping");
    // The Lease is still being renewed, so the mover may undo what it has begun.
    stop_moving.send_replace(true);
    if tokio::time::timeout(UNDO_WITHIN, stop_moving.closed()).await.is_err() {
        tracing::warn!("could not undo every move; the next leader will, and `doctor` finds what is left");
    }
    tasks.stop().await;
    keeper.finish().await;
    if let Some(election) = election {
        election.release().await;
    }
    outcome
}
