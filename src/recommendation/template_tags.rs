//! The `node-template` tags by which the autoscaler learns what an empty group's nodes are like.

use crate::model::*;
use smol_str::SmolStr;
use std::collections::{BTreeMap, BTreeSet};

pub type GroupTags = BTreeMap<String, String>;

/// A group may have 50 tags in all. These labels are for pods that do not run now, such as a nightly Job's.
const MOST_UNSELECTED_LABELS: usize = 10;

/// eksctl writes a taint's tag without its effect, and the autoscaler passes over such a tag.
pub fn is_ignored(key: &str, value: &str) -> bool {
    key.strip_prefix(TEMPLATE_PREFIX).is_some_and(|end| end.starts_with("taint/")) && !value.contains(':')
}

/// The autoscaler also asks EKS for labels and taints. But it may lack the permission, and it skips a taint without a value.
pub fn tags_for(
    nodes: &ManagedGroup,
    resources: &OtherResources,
    selected: &BTreeSet<&SmolStr>,
) -> GroupTags {
    let (needed, others): (Vec<_>, Vec<_>) = nodes.labels.iter().partition(|(key, _)| selected.contains(key));
    let labels = needed.into_iter().chain(others.into_iter().take(MOST_UNSELECTED_LABELS));
    let labels = labels.map(|(key, value)| (format!("label/{key}"), value.to_string()));
    let os = nodes.os.filter(|os| *os != Os::Linux).map(|os| (format!("label/{OS_LABEL}"), os.to_string()));
    let taints = nodes
        .taints
        .iter()
        .map(|one| (format!("taint/{}", one.key), format!("{}:{}", one.value, one.effect)));
    let resources = resources.iter().map(|(name, amount)| {
        let is_bytes = name == EPHEMERAL_STORAGE || name.starts_with("hugepages-");
        (
            format!("resources/{name}"),
            if is_bytes { format!("{}Mi", amount >> 20) } else { amount.to_string() },
        )
    });
    let all = labels.chain(os).chain(taints).chain(resources);
    all.map(|(key, value)| (format!("{TEMPLATE_PREFIX}{key}"), value)).collect()
}

/// What each of a group's nodes has beyond CPU, memory and pod slots, such as its disk and `pod-eni`.
pub fn resources_of(nodes: &SharedTraits) -> OtherResources {
    let mut each = nodes.allocatable.values().map(|room| room.other.clone());
    let mut least = each.next().unwrap_or_default();
    for other in each {
        least.retain(|name, amount| other.get(name).map(|own| *amount = (*amount).min(*own)).is_some());
    }
    least.retain(|name, _| !name.starts_with("attachable-volumes-"));
    least
}
