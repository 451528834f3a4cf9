//! `plan` and `snapshot`.

use super::{
    Usage,
    flags::Shared,
    gather::{self, Origin},
    output,
};
use crate::{
    inputs::snapshot::SnapshotFile,
    model::{
        RankedGroup, aliases,
        text::{closest, some_of},
    },
    moves::{Outlook, Situation},
    ranking::{
        decision::{Decision, Explanation},
        document::Reading,
        record,
        reorder::Reorder,
    },
    views::{self, Move, plan::Detail},
};
use anyhow::{bail, ensure};
use clap::{Args, ValueEnum};
use serde::Serialize;

#[derive(Args, Debug)]
pub struct PlanFlags {
    /// The form of the result; yaml is exactly the document that the controller would publish
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,
    /// Show how the first choices and the order would differ from the live ConfigMap's
    #[arg(long, conflicts_with_all = ["group", "demo"])]
    diff: bool,
    /// Give one group's full account; the name that plan shows will do
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Show the terms of each score, every hold, and the nodes that would stay under moves that are off
    #[arg(long, conflicts_with_all = ["group", "diff"])]
    terms: bool,
    #[command(flatten)]
    pub origin: Origin,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    explanation: Explanation<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<Vec<Move>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    order: Option<Reorder>,
    #[serde(skip_serializing_if = "Option::is_none")]
    return_to_spot: Option<Outlook>,
}

pub async fn plan(flags: &PlanFlags) -> anyhow::Result<()> {
    if flags.output == Format::Yaml && (flags.diff || flags.group.is_some()) {
        bail!(Usage(
            "-o yaml is the whole document; use --diff and --group with -o table or -o json".to_owned()
        ));
    }
    let (mut file, nodes) = flags.origin.load(&flags.shared).await?;
    if !flags.shared.watch_pods(None) {
        file.inputs.demand = Default::default();
    }
    let mut decision = Decision::new(file.inputs, file.settings);
    let group = flags.group.as_deref().map(|name| find(&decision, name)).transpose()?.cloned();
    let live = if flags.diff { Some(live_table(&flags.shared).await?) } else { None };
    let order = live.as_ref().map(|live| Reorder::between(live, &decision.ranking));
    let situation = match nodes.filter(|_| flags.output != Format::Yaml && !flags.diff && group.is_none()) {
        Some(nodes) => Some(nodes.situation(&flags.shared, &decision).await),
        None => None,
    };
    let return_to_spot = situation.as_ref().map(Situation::outlook_with_previews);
    match flags.output {
        Format::Yaml => {
            decision.snapshot.gaps.iter().for_each(|(source, why)| {
                output::remark(format!("warning: ranking without {source}: {why}"))
            });
            decision
                .snapshot
                .hint_problems()
                .iter()
                .for_each(|problem| output::remark(format!("warning: hints: {problem}")));
            decision
                .ranking
                .warnings
                .iter()
                .for_each(|warning| output::remark(format!("warning: {warning}")));
            output::text(decision.document.as_ref().map_or("", |document| &document.text))?;
        }
        Format::Json => {
            let diff = live.map(|live| views::moves(|group| live.priority(group), &decision.ranking));
            decision
                .ranking
                .groups
                .retain(|other| group.as_ref().is_none_or(|group| group.name == other.name));
            output::json(&Json { explanation: decision.explanation(), diff, order, return_to_spot })?;
        }
        Format::Table => output::shown(|screen| match (&group, &order) {
            (Some(group), _) => views::plan::account(screen, &decision, group),
            (None, Some(order)) => views::reorder::show(screen, &decision, order),
            (None, None) => views::plan::ranking(
                screen,
                &decision,
                return_to_spot.as_ref().zip(situation.as_ref().map(|situation| &*situation.cluster.pods)),
                if flags.terms { Detail::Terms } else { Detail::OneLineEach },
            ),
        })?,
    }
    Ok(decision.document.map(drop)?)
}

pub async fn snapshot(flags: &Shared) -> anyhow::Result<()> {
    let (mut file, nodes) = gather::live(flags).await?;
    nodes.add_cluster(flags, &mut file).await;
    nodes.add_region(flags, &mut file).await;
    let mut file = file.redacted()?;
    if serde_json::to_vec_pretty(&file)?.len() as u64 > SnapshotFile::MAX_MIB << 20
        && file.cluster.take().is_some()
    {
        output::remark(format!(
            "warning: the running workloads are left out: --from reads at most {} MiB; run simulate on the live cluster",
            SnapshotFile::MAX_MIB
        ));
    }
    file.inputs
        .gaps
        .iter()
        .for_each(|(source, why)| output::remark(format!("warning: the snapshot lacks {source}: {why}")));
    output::json(&file)
}

/// By any name that it goes by. A full name is never ambiguous.
fn find<'a>(decision: &'a Decision, name: &str) -> anyhow::Result<&'a RankedGroup> {
    let groups = &decision.snapshot.groups;
    let known: Vec<_> =
        groups.iter().filter(|group| aliases(group).contains(&name)).map(|group| &*group.name).collect();
    let full = if let [one] = known[..] { one } else { name };
    if let Some(group) = decision.ranking.groups.iter().find(|group| &*group.name == full) {
        return Ok(group);
    }
    let short = |full| decision.names().of(full);
    ensure!(
        known.is_empty(),
        "several groups go by {name:?}; give one of {}",
        some_of(known.iter().map(|full| short(full)), 6)
    );
    let all = || groups.iter().map(|group| short(&group.name));
    let containing: Vec<_> = all().filter(|other| other.contains(name)).collect();
    let near = if containing.is_empty() { Vec::from_iter(closest(name, all())) } else { containing };
    ensure!(!near.is_empty(), "no group is named {name:?}; run plan without --group to list them");
    bail!(
        "no group is named {name:?}; did you mean {}?",
        some_of(near.iter().map(|name| format!("{name:?}")), 6)
    )
}

async fn live_table(flags: &Shared) -> anyhow::Result<Reading> {
    let name = &flags.output_configmap;
    let live = flags.cluster().await?.config_map(name).await?;
    let document = live.as_ref().and_then(|live| live.data.get(record::PRIORITIES_KEY)).map(String::as_str);
    let reading =
        document.ok_or_else(|| "there is none".to_owned()).and_then(Reading::of).unwrap_or_else(|why| {
            output::remark(format!(
                "warning: the autoscaler has no usable ranking in ConfigMap {name}: {why}"
            ));
            Reading::default()
        });
    Ok(reading)
}
