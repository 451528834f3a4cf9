//! Makes a new group from a present one.

mod definition;
mod labels;

pub use definition::definition_of;

use super::{
    alike_groups::{AlikeGroups, Member, selected_labels},
    new_group::{MADE_WITH_TAG, Maker, NewGroup, is_automatic_tag},
    proposal::Proposal,
    template_tags,
};
use crate::model::{text::some_of, *};
use labels::Labels;
use std::collections::{BTreeMap, BTreeSet};

/// EKS's default quota.
const MOST_GROUPS: usize = 30;
/// Terraform takes a name of 36 characters as the start of a longer one. The rest is for what is appended here.
const LONGEST_STEM: usize = 24;

/// `None` if a present group goes by that name.
fn name_for(original: &Group, suffix: &str, so_far: &Proposal) -> Option<NodeGroupName> {
    let [shortest, ..] = aliases(original);
    let stem = shortest.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(LONGEST_STEM);
    let name = format!("{}-{suffix}", String::from_iter(stem)).trim_matches('-').to_owned();
    let is_taken = |other: &Group| aliases(other).contains(&&*name);
    (!so_far.snapshot.groups.iter().any(is_taken)).then(|| (*name).into())
}

/// The original's subnets, and for each zone that it lacks, those of a group beside it.
fn subnets_for(zones: &[Zone], original: &Group, set: &AlikeGroups) -> Vec<SubnetId> {
    let (mut missing, mut subnets) = (BTreeSet::from_iter(zones), BTreeSet::new());
    let mut others = Vec::from_iter(set.groups());
    // One with fewer zones brings fewer subnets for zones that have one already.
    others.sort_by_key(|group| group.zones.len());
    for group in [original].into_iter().chain(others) {
        if group.zones.iter().filter(|zone| missing.remove(zone)).count() > 0 {
            subnets.extend(group.subnets.iter().cloned());
        }
    }
    Vec::from_iter(subnets)
}

fn repeats_a_group(set: &AlikeGroups, (market, types, zones): &Choice, so_far: &Proposal) -> bool {
    let is_the_same = |other: &Group| {
        // An on-demand group launches its first type.
        let own = other.types.iter().take(if *market == Market::Spot { usize::MAX } else { 1 });
        other.usual_market() == *market
            && types.iter().all(|name| own.clone().any(|one| one == name))
            && zones.iter().all(|zone| other.zones.contains(zone))
    };
    let mut added = so_far.added_groups.iter().filter(|new| new.nodes.taints == set.taints);
    set.groups().any(is_the_same) || added.any(|new| is_the_same(&new.as_group()))
}

/// The zones are the original's, or all of its set.
type Choice = (Market, Vec<InstanceType>, Vec<Zone>);

impl NewGroup {
    /// `None` where it would repeat a present group, or the cluster has no room for another.
    pub fn copy(original: &Member, set: &AlikeGroups, choice: Choice, so_far: &Proposal) -> Option<Self> {
        let (group, snapshot) = (original.group, &so_far.snapshot);
        if so_far.is_added(&group.name)
            || repeats_a_group(set, &choice, so_far)
            || snapshot.groups.iter().filter(|group| group.tags.is_managed()).count() >= MOST_GROUPS
        {
            return None;
        }
        let (market, types, zones) = choice;
        let first = types.first()?;
        let suffix = match market {
            Market::Spot if market != group.usual_market() => "spot",
            Market::OnDemand if group.types.contains(first) => "fallback",
            _ => first.family(),
        };
        let (name, arch) = (name_for(group, suffix, so_far)?, snapshot.catalog.class(first).arch);
        let (labels, subnets) =
            (Labels::of_a_copy(original, market, so_far), subnets_for(&zones, group, set));
        let has_other_types = *types != *group.types;
        let has_other_zones = zones.iter().any(|zone| !group.zones.contains(zone));
        let changed_fields = [
            (market != group.usual_market())
                .then(|| format!("the capacity type to {}", market.capacity_type())),
            has_other_types.then(|| format!("the instance types to {}", some_of(&types, usize::MAX))),
            (arch != set.class.arch).then(|| format!("the image to one for {arch}")),
            has_other_zones.then(|| format!("the subnets to {}", some_of(&subnets, usize::MAX))),
        ];
        let changed_labels = labels.changed.iter().map(|(key, value)| format!("the label {key} to {value}"));

        let nodes = ManagedGroup {
            labels: labels.all.clone(),
            taints: set.taints.clone(),
            os: Some(set.os),
            disk_bytes: original.resources.get(EPHEMERAL_STORAGE).copied(),
            ..ManagedGroup::default()
        };
        let carried = |tags: &BTreeMap<String, String>| {
            carried_tags(tags, &name, &labels, has_other_types, has_other_zones)
        };
        let mut tags = template_tags::tags_for(&nodes, &original.resources, &selected_labels(so_far));
        tags.extend(carried(&group.tags));
        if group.tags.is_managed() {
            tags.insert(
                format!("{TEMPLATE_PREFIX}label/{CAPACITY_TYPE_LABEL}"),
                market.capacity_type().to_owned(),
            );
        }
        let definition = definition_of(group, so_far).and_then(|own| {
            let copy = NodeGroupDefinition {
                name: name.clone(),
                market,
                types: if has_other_types { types.clone() } else { own.types.clone() },
                subnets: if has_other_zones { subnets } else { own.subnets.clone() },
                tags: carried(&own.tags),
                ..own.clone()
            };
            definition::completed(copy, own, (arch != set.class.arch).then_some(arch), &labels)
        });
        Some(Self {
            copy_of: group.name.clone(),
            original: ShortNames::new(&snapshot.groups).of(&group.name).to_owned(),
            maker: Maker::of(group),
            is_arm: arch == Arch::Arm64,
            min_size: 0,
            max_size: group.max_size,
            changed_fields: changed_fields.into_iter().flatten().chain(changed_labels).collect(),
            name,
            market,
            types,
            zones,
            nodes,
            tags,
            definition,
        })
    }
}

/// All but those that would be untrue of the copy.
fn carried_tags(
    tags: &BTreeMap<String, String>,
    name: &NodeGroupName,
    labels: &Labels,
    has_other_types: bool,
    has_other_zones: bool,
) -> BTreeMap<String, String> {
    let is_untrue = |key: &str| match key.strip_prefix(TEMPLATE_PREFIX).and_then(|rest| rest.split_once('/'))
    {
        Some(("label", label)) => {
            let is_about_the_type = label.ends_with("/instance-type") || label.ends_with(ARCH_LABEL);
            names_one_group(label)
                || label == CAPACITY_TYPE_LABEL
                || labels.changed.contains_key(label)
                || (has_other_types && is_about_the_type)
                || (has_other_zones && crate::scheduling::node_template::is_zone_label(label))
        }
        Some(("resources", resource)) => has_other_types && ["cpu", "memory", "pods"].contains(&resource),
        _ => is_automatic_tag(key) || key == MADE_WITH_TAG,
    };
    let renamed = |(key, value): (&String, &String)| {
        (key.clone(), if key == "Name" { name.to_string() } else { value.clone() })
    };
    tags.iter()
        .filter(|(key, value)| !is_untrue(key) && !template_tags::is_ignored(key, value))
        .map(renamed)
        .collect()
}
