//! `history`, which reads the controller's journal and needs no AWS access.

use super::{flags::Shared, output, running::Running, values};
use crate::{
    journal::{HEARTBEAT, Journal},
    model::shifted,
    sources::stored_journal,
    views,
};
use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use jiff::{SignedDuration, Timestamp};

#[derive(Args, Debug)]
pub struct HistoryFlags {
    /// The form of the result
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,
    /// How far back to go
    #[arg(long, value_name = "DURATION", value_parser = values::signed_duration, default_value = "24h")]
    since: SignedDuration,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Format {
    Table,
    Json,
}

pub async fn read(flags: &Shared) -> anyhow::Result<Journal> {
    let cluster = flags.cluster().await?;
    let output = cluster.config_map(&flags.output_configmap).await.unwrap_or_default();
    let running = Running::find(&cluster, flags, output.as_ref()).await;
    stored_journal::not_stored(output.as_ref())
        .into_iter()
        .for_each(|why| output::remark(format!("warning: {why}")));
    let name = flags.journal_configmap(running.as_ref().map(|running| &running.discovery));
    let stored = cluster.config_map(name).await?.unwrap_or_default();
    let journal = stored_journal::decode(&stored).with_context(|| {
        format!("cannot read the journal in ConfigMap {name}, which the ranking does not depend on")
    })?;
    ensure!(
        journal.is_some() || !running.as_ref().is_some_and(|running| running.is_dry_run),
        "a dry run stores no journal; see its status page, or /api/history"
    );
    let mut journal = journal.with_context(|| {
        format!("there is no journal in ConfigMap {}/{name}; `doctor` checks that the controller may write it, and its status page shows the one in memory", cluster.namespace)
    })?;
    // After that long without a write, the controller may have stopped.
    journal.settle(Timestamp::now().min(shifted(journal.settled_at, HEARTBEAT * 2)));
    Ok(journal)
}

pub async fn history(flags: &HistoryFlags) -> anyhow::Result<()> {
    let journal = read(&flags.shared).await?;
    let history = journal.history(shifted(Timestamp::now(), -flags.since));
    match flags.output {
        Format::Json => output::json(&history),
        Format::Table => {
            output::shown(|screen| views::history::show(screen, &history, &journal.names, Timestamp::now()))
        }
    }
}
