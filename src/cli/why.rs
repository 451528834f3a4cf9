//! `why NODE`: what the journal knows of a node's launch and moves, and what the planner would do with it now.

use super::{flags::Shared, gather, hints_file::HintsFile, history, output};
use crate::{
    journal::Journal,
    model::{Membership, NodeName, text::closest, text::error_chain},
    ranking::decision::Decision,
    views::why::{NodeStory, Present},
};
use anyhow::bail;
use clap::Args;

#[derive(Args, Debug)]
pub struct WhyFlags {
    /// A node's name, or its instance's id
    node: String,
    /// The form of the result
    #[arg(short, long, value_enum, default_value = "table")]
    output: history::Format,
    #[command(flatten)]
    pub hints: HintsFile,
    #[command(flatten)]
    pub shared: Shared,
}

/// Also gives the node's name. `None` if the cluster has no such node.
async fn present(
    wanted: &str,
    WhyFlags { hints, shared: flags, .. }: &WhyFlags,
) -> anyhow::Result<(Option<(NodeName, Present)>, Vec<NodeName>)> {
    let (mut file, live) = gather::live(flags).await?;
    hints.apply_to(&mut file.inputs);
    let nodes = live.board.read().nodes.clone();
    let found =
        nodes.iter().find(|(name, node)| &***name == wanted || node.instance.as_deref() == Some(wanted));
    let Some((name, node)) = found else {
        return Ok((None, nodes.keys().map(|name| (**name).into()).collect()));
    };
    let name = NodeName::from(&**name);
    let decision = Decision::new(file.inputs, file.settings);
    let group = Membership::new(&decision.snapshot.groups).group_of(node).map(|group| group.name.clone());
    let outlook = live.situation(flags, &decision).await.outlook_with_previews();
    Ok((Some((name.clone(), Present::new(&name, group, &outlook, decision.names().clone()))), Vec::new()))
}

pub async fn why(flags: &WhyFlags) -> anyhow::Result<()> {
    let typed = flags.node.trim_start_matches("node/");
    let (journal, cluster) = (history::read(&flags.shared).await, present(typed, flags).await);
    let (journal, (found, others), unread) = match (journal, cluster) {
        (Err(error), Err(_)) => return Err(error),
        (journal, Ok(cluster)) => (journal.ok(), cluster, None),
        (journal, Err(error)) => (journal.ok(), Default::default(), Some(error_chain(error.as_ref()))),
    };
    let (name, present) = found.unzip();
    let story = NodeStory::new(name.as_deref().unwrap_or(typed), journal.as_ref(), present, unread);
    if story.is_empty() {
        let known = journal.iter().flat_map(|journal: &Journal| journal.accounts.keys()).chain(&others);
        let near =
            closest(typed, known.map(|name| &**name)).map(|name| format!(" The nearest name is {name:?}."));
        let cluster = story.unread.map_or("the cluster has no such node".to_owned(), |why| {
            format!("the cluster cannot be read ({why})")
        });
        bail!("the journal has nothing on {typed:?}, and {cluster}.{}", near.unwrap_or_default());
    }
    match flags.output {
        history::Format::Json => output::json(&story),
        history::Format::Table => output::shown(|screen| story.show(screen)),
    }
}
