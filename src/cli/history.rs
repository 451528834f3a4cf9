//! `history` and `why`, which read the controller's journal and need no AWS access.

use super::{flags::Shared, output, running::Running, values};
use crate::{
    journal::{HEARTBEAT, Journal},
    model::{shifted, text::closest},
    sources::stored_journal,
    views,
};
use anyhow::{Context, bail, ensure};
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

#[derive(Args, Debug)]
pub struct WhyFlags {
    /// A node's name, or its instance's id
    node: String,
    /// The form of the result
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Table,
    Json,
}

async fn read(flags: &Shared) -> anyhow::Result<Journal> {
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

pub async fn why(flags: &WhyFlags) -> anyhow::Result<()> {
    let (journal, node) = (read(&flags.shared).await?, flags.node.trim_start_matches("node/"));
    match (
        journal.launch_of(node).and_then(|entry| Some((entry, entry.launch()?))),
        journal.accounts.get(node),
        flags.output,
    ) {
        (Some((entry, _)), _, Format::Json) => output::json(entry),
        (Some((entry, launch)), _, Format::Table) => {
            output::shown(|screen| views::why::launch(screen, &journal, entry, launch))
        }
        (None, Some(account), Format::Json) => output::json(account),
        (None, Some(account), Format::Table) => {
            output::shown(|screen| views::why::account(screen, &journal, node, account))
        }
        (None, None, _) => {
            let near = closest(node, journal.accounts.keys().map(|name| &**name))
                .map(|name| format!(" The nearest name is {name:?}."));
            bail!(
                "the journal has no launch of {node:?}. It has the nodes of ranked groups that joined after {:.0}, each from about 10 s after it joined.{}",
                journal.began,
                near.unwrap_or_default()
            )
        }
    }
}
