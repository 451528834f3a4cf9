//! A group that does not exist yet: a copy of a present one, with a few fields changed.

mod definition;
mod labels;

pub use definition::{Obstacle, definition_of};
pub use labels::names_one_group;

use super::{
    alike_groups::{AlikeGroups, Member, selected_labels},
    from_zero,
    proposal::Proposal,
};
use crate::{
    model::{text::some_of, *},
    ranking::document,
};
use labels::Labels;
use std::collections::{BTreeMap, BTreeSet};

/// On each group that a file makes, with the tool's name as its value.
pub const MADE_WITH_TAG: &str = "made-with-ca-priority-helper";
/// EKS's default quota.
const MOST_GROUPS: usize = 30;
/// Terraform takes a name of 36 characters as the start of a longer one. The rest is for what is appended here.
const LONGEST_STEM: usize = 24;
/// What EKS appends to the name of an Auto Scaling group, and what Terraform may append to any name.
pub const EKS_ID_PATTERN: &str = "-[0-9a-f-]{36}$";
const TERRAFORM_SUFFIX_PATTERN: &str = "(-?[0-9a-f]{26})?";

#[derive(Clone, Debug, PartialEq)]
pub struct NewGroup {
    pub name: NodeGroupName,
    pub copy_of: GroupName,
    /// The name by which people know the original.
    pub original: String,
    pub maker: Maker,
    pub market: Market,
    pub types: Vec<InstanceType>,
    pub is_arm: bool,
    pub zones: Vec<Zone>,
    pub min_size: u32,
    pub max_size: u32,
    pub nodes: ManagedGroup,
    /// Of its Auto Scaling group.
    pub tags: BTreeMap<String, String>,
    /// In words, without the name and the sizes.
    pub changed_fields: Vec<String>,
    /// What a file says of it, or why no file can.
    pub definition: Result<NodeGroupDefinition, Obstacle>,
}

/// What makes a group's Auto Scaling group, and so decides its name. A copy is made as its original was.
#[derive(Clone, Debug, PartialEq)]
pub enum Maker {
    Eks(ClusterName),
    Eksctl(ClusterName),
    Owner,
}

impl Maker {
    fn of(group: &Group) -> Self {
        match (group.tags.eks_names(), group.tags.get(EKSCTL_CLUSTER_KEY)) {
            (Some((cluster, _)), _) => Self::Eks(cluster.into()),
            (None, Some(cluster)) => Self::Eksctl((**cluster).into()),
            (None, None) => Self::Owner,
        }
    }
}

/// Whether AWS or a tool sets that tag by itself.
pub fn is_automatic_tag(key: &str) -> bool {
    ["aws:", "eks:", "alpha.eksctl.io/", "eksctl.", "kops.k8s.io/", "kubernetes.io/cluster/"]
        .iter()
        .any(|start| key.starts_with(start))
}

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
        let mut tags = from_zero::tags_for(&nodes, &original.resources, &selected_labels(so_far));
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

    /// With one node and no room for more, the autoscaler cannot pick it, whatever priority its name gives it.
    pub fn instruction(&self) -> String {
        let size = "the minimum, desired and maximum size to 1, until its node is Ready".to_owned();
        let fields = Vec::from_iter(self.changed_fields.iter().cloned().chain([size]));
        format!(
            "Copy {} as {}, and change these {} fields: {}",
            self.original,
            self.name,
            fields.len(),
            fields.join("; ")
        )
    }

    /// Of its Auto Scaling group, with zeros for the id that is not known yet.
    pub fn group_name(&self) -> GroupName {
        let name = &self.name;
        (*match &self.maker {
            Maker::Eks(_) => format!("eks-{name}-00000000-0000-0000-0000-000000000000"),
            Maker::Eksctl(cluster) => format!("eksctl-{cluster}-nodegroup-{name}-NodeGroup-0"),
            Maker::Owner => name.to_string(),
        })
        .into()
    }

    /// For a priority table. It matches the name that its Auto Scaling group will get, and that of no other group.
    pub fn pattern(&self) -> String {
        let (name, suffix) = (&self.name, TERRAFORM_SUFFIX_PATTERN);
        match &self.maker {
            Maker::Eks(_) => document::pattern("^eks-", name, &format!("{suffix}{EKS_ID_PATTERN}")),
            Maker::Eksctl(cluster) => document::pattern(
                "^eksctl-",
                &format!("{cluster}-nodegroup-{name}"),
                "-NodeGroup-[0-9A-Za-z]+$",
            ),
            Maker::Owner => document::pattern("^", name, &format!("{suffix}$")),
        }
    }

    pub fn as_group(&self) -> Group {
        let name_tag = match self.maker {
            Maker::Eks(_) => Some(EKS_NODEGROUP_TAG),
            Maker::Eksctl(_) => Some(EKSCTL_NODEGROUP_KEY),
            Maker::Owner => None,
        };
        let name_tag = name_tag.map(|key| (key.to_owned(), self.name.to_string()));
        Group {
            name: self.group_name(),
            zones: self.zones.clone().into(),
            types: self.types.clone().into(),
            purchase: Purchase { on_demand_choice: PoolChoice::First, ..Purchase::only(self.market) },
            min_size: self.min_size,
            max_size: self.max_size,
            tags: self.tags.clone().into_iter().chain(name_tag).collect(),
            is_mixed: true,
            rebalances: self.market == Market::Spot,
            ..Group::default()
        }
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
        .filter(|(key, value)| !is_untrue(key) && !from_zero::is_ignored(key, value))
        .map(renamed)
        .collect()
}
