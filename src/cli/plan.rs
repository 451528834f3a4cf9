//! `plan` and `snapshot`.

use super::{
    Usage,
    flags::Shared,
    gather::{self, Origin},
    output,
};
use crate::{
    model::{RankedGroup, text::closest},
    ranking::{
        decision::{Decision, Explanation},
        document::Reading,
        record,
    },
    views::{self, Move},
};
use anyhow::{Context, bail};
use clap::{Args, ValueEnum};
use serde::Serialize;

#[derive(Args, Debug)]
pub struct PlanFlags {
    /// The form of the result; yaml is exactly the document that the controller would publish
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,
    /// Show what would move against the live ConfigMap
    #[arg(long, conflicts_with_all = ["group", "demo"])]
    diff: bool,
    /// Give one group's full account; an EKS node group's name will do
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    #[command(flatten)]
    origin: Origin,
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
}

pub async fn plan(flags: &PlanFlags) -> anyhow::Result<()> {
    if flags.output == Format::Yaml && (flags.diff || flags.group.is_some()) {
        bail!(Usage(
            "-o yaml is the whole document; use --diff and --group with -o table or -o json".to_owned()
        ));
    }
    let mut file = flags.origin.load(&flags.shared).await?;
    if !flags.shared.watch_pods(None) {
        file.inputs.demand = Default::default();
    }
    let mut decision = Decision::new(file.inputs, file.settings);
    let group = flags.group.as_deref().map(|name| find(&decision, name)).transpose()?.cloned();
    let diff = if flags.diff { Some(diff(&flags.shared, &decision).await?) } else { None };
    match flags.output {
        Format::Yaml => {
            decision.snapshot.gaps.iter().for_each(|(source, why)| {
                output::remark(format!("warning: ranking without {source}: {why}"))
            });
            decision
                .snapshot
                .hints
                .problems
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
            decision
                .ranking
                .groups
                .retain(|other| group.as_ref().is_none_or(|group| group.name == other.name));
            output::json(&Json { explanation: decision.explanation(), diff })?;
        }
        Format::Table => output::shown(|screen| match (&group, &diff) {
            (Some(group), _) => views::plan::account(screen, &decision, group),
            (None, Some(moves)) => views::plan::diff(screen, &decision, moves),
            (None, None) => views::plan::ranking(screen, &decision),
        })?,
    }
    Ok(decision.document.map(drop)?)
}

pub async fn snapshot(flags: &Shared) -> anyhow::Result<()> {
    let mut file = gather::live(flags).await?;
    file.inputs = file.inputs.redacted();
    file.inputs
        .gaps
        .iter()
        .for_each(|(source, why)| output::remark(format!("warning: the snapshot lacks {source}: {why}")));
    output::json(&file)
}

fn find<'a>(decision: &'a Decision, name: &str) -> anyhow::Result<&'a RankedGroup> {
    let groups = &decision.ranking.groups;
    let named = |name: &str| groups.iter().find(|group| &*group.name == name);
    let by_nodegroup =
        || named(&decision.snapshot.groups.iter().find(|group| group.nodegroup() == Some(name))?.name);
    named(name).or_else(by_nodegroup).with_context(|| {
        match closest(name, groups.iter().map(|group| &*group.name)) {
            Some(meant) => format!("no group is named {name:?}; did you mean {meant:?}?"),
            None => format!("no group is named {name:?}; run plan without --group to list them"),
        }
    })
}

async fn diff(flags: &Shared, decision: &Decision) -> anyhow::Result<Vec<Move>> {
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
    Ok(views::moves(|group| reading.priority(group), &decision.ranking))
}
