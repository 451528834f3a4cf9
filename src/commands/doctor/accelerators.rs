//! Warns of groups with accelerators that any pod may land on.

use super::{Check, Verdict};
use crate::{
    cluster::{Cluster, NodeObject, OfferPool, objects},
    inputs::snapshot::Snapshot,
    model::{
        Group, Node, Preset, shared_traits,
        text::{counted, some_of},
    },
    scheduling::node_template::NodeTemplate,
};

const NAME: &str = "accelerator groups";

/// `None` in a fleet without accelerators.
pub async fn taints(cluster: &Cluster, groups: &[Group]) -> Option<Check> {
    let has_accelerators =
        |group: &&Group| group.types.first().is_some_and(|first| first.class_by_name().accelerator.is_some());
    let groups: Vec<_> = groups.iter().filter(has_accelerators).cloned().collect();
    groups.first()?;
    let (mut nodes, mut offers) = (Vec::new(), OfferPool::default());
    let listing = objects::list(cluster, objects::NODES, |node: NodeObject| {
        nodes.push(Node { offer: node.offer(&mut offers), ..node.facts() })
    });
    if let Err(error) = listing.await {
        return Some(Verdict::NotRun.on(NAME, error));
    }
    let snapshot = Snapshot {
        node_traits: shared_traits(nodes.iter(), &groups).into(),
        groups: groups.into(),
        ..Snapshot::default()
    };
    let label = |template: NodeTemplate| {
        format!(
            "{}{}",
            template.group.name,
            if template.is_incomplete() { " (it has no node to show one)" } else { "" }
        )
    };
    let open: Vec<_> = NodeTemplate::of_all(&snapshot, Preset::Balanced)
        .filter(|template| template.taints().is_empty())
        .map(label)
        .collect();
    Some(if open.is_empty() {
        Verdict::Pass.on(NAME, format!("{}, each with a taint", counted(snapshot.groups.len(), "group")))
    } else {
        let fix = "add one, such as nvidia.com/gpu=true:NoSchedule";
        Verdict::Warn.on(
            NAME,
            format!(
                "no taint on {}, so ordinary pods can start these nodes and keep them running; {fix}",
                some_of(open, 4)
            ),
        )
    })
}
