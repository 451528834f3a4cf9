//! Warns of groups with accelerators that any pod may land on.

use super::{Check, Verdict};
use crate::aws::Aws;
use crate::{
    cluster::{Cluster, NodeObject, OfferPool, objects},
    inputs::snapshot::Snapshot,
    model::{
        Group, Node, Preset, shared_traits,
        text::{counted, some_of},
    },
    scheduling::node_template::NodeTemplate,
};
use std::collections::BTreeMap;

const NAME: &str = "accelerator groups";

/// `None` in a fleet without accelerators.
pub async fn taints(aws: &Aws, cluster: &Cluster, groups: &[Group]) -> Option<Check> {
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
    let node_traits = shared_traits(nodes.iter(), &groups);
    let mut managed_groups = BTreeMap::new();
    for group in groups.iter().filter(|group| !node_traits.contains_key(&group.name)) {
        if let Some(names) = group.tags.eks_names()
            && let Ok(Some(described)) = aws.managed_group(names).await
        {
            managed_groups.insert(group.name.clone(), described);
        }
    }
    let snapshot = Snapshot {
        node_traits: node_traits.into(),
        managed_groups: managed_groups.into(),
        groups: groups.into(),
        ..Snapshot::default()
    };
    let (unknown, open): (Vec<_>, Vec<_>) = NodeTemplate::of_all(&snapshot, Preset::Balanced)
        .filter(|template| template.taints().is_empty())
        .partition(NodeTemplate::is_incomplete);
    let names =
        |templates: &[NodeTemplate]| some_of(templates.iter().map(|template| &template.group.name), 4);
    Some(if open.is_empty() && unknown.is_empty() {
        Verdict::Pass.on(NAME, format!("{}, each with a taint", counted(snapshot.groups.len(), "group")))
    } else if open.is_empty() {
        Verdict::NotRun.on(
            NAME,
            format!(
                "the taints of {} are unknown: there is no node to show them, and EKS did not answer",
                names(&unknown)
            ),
        )
    } else {
        let fix = "add one, such as nvidia.com/gpu=true:NoSchedule";
        Verdict::Warn.on(
            NAME,
            format!(
                "no taint on {}, so ordinary pods can start these nodes and keep them running; {fix}",
                names(&open)
            ),
        )
    })
}
