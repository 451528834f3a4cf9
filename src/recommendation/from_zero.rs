//! What must be in place before a group may have no node, since the autoscaler then has none to learn from.

use super::{
    action::{Action, Flag},
    alike_groups::{self, own_labels},
    least_size,
    proposal::Proposal,
    template_tags::{GroupTags, is_ignored, resources_of, tags_for},
    workloads,
};
use crate::{model::*, scheduling::node_template::NodeTemplate};
use smol_str::SmolStr;
use std::collections::{BTreeMap, BTreeSet};

/// Empty for a group without nodes, since only those show what its tags should say.
fn missing_tags(template: &NodeTemplate, selected: &BTreeSet<&SmolStr>, cluster: &Proposal) -> GroupTags {
    let group = template.group;
    let Some(shown) = cluster.snapshot.node_traits.get(&group.name) else { return GroupTags::new() };
    let is_selected =
        |key: &SmolStr| (names_one_group(key) || key == CAPACITY_TYPE_LABEL) && selected.contains(key);
    let mut labels = own_labels(group, selected, cluster);
    labels.extend(shown.labels.iter().filter(|label| is_selected(&label.0)).map(|label| (**label).clone()));
    let mut taints = shown.taints.clone();
    taints.retain(|taint| !cluster.cluster.autoscaler.ignored_taints.contains(&taint.key));
    let nodes = ManagedGroup { labels, taints, os: Some(template.os), ..ManagedGroup::default() };

    let on_the_node_group = cluster.definition(&group.name).map(|own| &own.tags);
    let is_there = |key: &str| {
        group.tags.get(key).is_some_and(|value| !is_ignored(key, value))
            || (key.starts_with(&format!("{TEMPLATE_PREFIX}resources/"))
                && on_the_node_group.is_some_and(|tags| tags.contains_key(key)))
    };
    tags_for(&nodes, &resources_of(shown), selected).into_iter().filter(|(key, _)| !is_there(key)).collect()
}

/// EKS tells the autoscaler of a taint such as Cilium's, but not that it passes, so no pod would seem to fit the group.
fn startup_taints(definition: &NodeGroupDefinition) -> impl Iterator<Item = SmolStr> {
    let is_unknown = |taint: &Taint| !taint.key.contains("cluster-autoscaler.kubernetes.io/");
    let bars = definition.taints.iter().filter_map(DefinedTaint::as_a_bar);
    bars.filter(move |taint| taint.is_passing() && is_unknown(taint)).map(|taint| taint.key)
}

/// The actions that a line with these must begin with.
pub fn first_steps(actions: &[Action], before: &Proposal) -> Vec<Action> {
    let after = before.with(actions);
    let may_be_emptied = |template: &NodeTemplate| {
        let group = template.group;
        group.min_size == 0
            && !group.instances.is_empty()
            && actions.iter().any(|action| action.may_empty(&group.name))
    };
    let emptied =
        Vec::from_iter(NodeTemplate::of_all(&after.snapshot, Preset::Balanced).filter(may_be_emptied));

    let selected = alike_groups::selected_labels(before);
    let tags = emptied.iter().map(|one| (one.group.name.clone(), missing_tags(one, &selected, before)));
    let tags = BTreeMap::from_iter(tags.filter(|(_, missing)| !missing.is_empty()));

    let copied = after.added_groups.iter().skip(before.added_groups.len()).map(|new| &new.copy_of);
    let groups = emptied.iter().map(|one| &one.group.name).chain(copied);
    let mut taints =
        BTreeSet::from_iter(groups.filter_map(|name| before.definition(name)).flat_map(startup_taints));
    taints.retain(|key| !before.cluster.autoscaler.ignored_taints.contains(key));

    let is_needed = |one: &&NodeTemplate| {
        one.group.usual_market() == Market::OnDemand
            && least_size::is_needed_by_the_autoscaler(one.group, &after)
    };
    // Where it runs on demand, it keeps its own node. A shortage of spot would take its node and leave no other.
    let is_on_spot = before.on_spot_today.iter().any(workloads::is_the_autoscaler);
    let for_the_autoscaler = emptied.iter().filter(|_| is_on_spot).find(is_needed);
    let for_the_autoscaler = for_the_autoscaler
        .and_then(|one| before.group(&one.group.name))
        .map(|group| Action::Resize { group: group.name.clone(), min: 1, max: group.max_size });

    let tagging = (!tags.is_empty()).then_some(Action::AddTags(tags));
    let flags = taints.into_iter().map(|key| Action::SetFlag(Flag::StartupTaint(key)));
    tagging.into_iter().chain(flags).chain(for_the_autoscaler).collect()
}
