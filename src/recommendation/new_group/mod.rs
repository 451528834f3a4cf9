//! An EKS managed node group that does not exist yet: a copy of a present group, with other types or another market.

use super::{
    alike_groups::{AlikeGroups, Member, is_market_label},
    proposal::Proposal,
};
use crate::model::*;
use std::collections::BTreeMap;

/// EKS's default quota.
const MOST_GROUPS: usize = 30;
/// Terraform takes a name of 36 characters as the start of a longer one. The rest is for what is appended here.
const LONGEST_STEM: usize = 24;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewGroup {
    pub name: NodeGroupName,
    pub copy_of: GroupName,
    pub is_spot: bool,
    pub types: Vec<InstanceType>,
    pub is_arm: bool,
    pub zones: Vec<Zone>,
    /// Those of the groups that it stands beside, in any zone.
    pub subnets: Vec<SubnetId>,
    pub min_size: u32,
    pub max_size: u32,
    pub nodes: ManagedGroup,
    /// Those of the original that are not about that one group, such as the ones by which it is discovered.
    pub inherited_tags: BTreeMap<String, String>,
}

/// Tags that AWS, a tool or the helper reads as being about that one group.
fn is_particular_tag(key: &str) -> bool {
    let prefixes =
        ["aws:", "eks:", "alpha.eksctl.io/", "eksctl.", "kops.k8s.io/", "kubernetes.io/cluster/", TAG_PREFIX];
    key == "Name"
        || prefixes.iter().any(|prefix| key.starts_with(prefix))
        || (key.starts_with(TEMPLATE_PREFIX) && !key.starts_with(AUTOSCALING_OPTION))
}

/// `None` if the table's pattern for that name would match a present group.
fn name_for(original: &Group, suffix: &str, so_far: &Proposal) -> Option<NodeGroupName> {
    let [shortest, ..] = aliases(original);
    let stem = shortest.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(LONGEST_STEM);
    let name = format!("{}-{suffix}", String::from_iter(stem)).trim_matches('-').to_owned();
    let is_taken =
        |other: &Group| other.name.starts_with(&format!("eks-{name}-")) || aliases(other).contains(&&*name);
    (!so_far.snapshot.groups.iter().any(is_taken)).then(|| (*name).into())
}

impl NewGroup {
    /// `None` where it would repeat a present group, or the cluster has no room for another.
    pub fn copy(
        original: &Member,
        set: &AlikeGroups,
        (market, types, zones): (Market, Vec<InstanceType>, Vec<Zone>),
        so_far: &Proposal,
    ) -> Option<Self> {
        let (group, first) = (original.group, types.first()?);
        let is_the_same = |other: &Group| {
            // An on-demand group launches its first type.
            let own = if market == Market::Spot {
                &other.types[..]
            } else {
                other.types.get(..1).unwrap_or_default()
            };
            other.usual_market() == market
                && types.iter().all(|name| own.contains(name))
                && zones.iter().all(|zone| other.zones.contains(zone))
        };
        let groups = || so_far.snapshot.groups.iter();
        let added =
            so_far.added_groups.iter().filter(|new| new.nodes.taints == set.taints).map(Self::as_group);
        if set.groups().cloned().chain(added).any(|other| is_the_same(&other))
            || groups().filter(|group| group.tags.is_managed()).count() >= MOST_GROUPS
        {
            return None;
        }
        let is_other_market = market != group.usual_market();
        let suffix = match market {
            Market::Spot if is_other_market => "spot",
            Market::OnDemand if group.types.first() == Some(first) => "fallback",
            _ => first.family(),
        };
        let (mut labels, mut inherited_tags) = (original.labels.clone(), (*group.tags).clone());
        // A pod that selects such a label means to stay in the original's market.
        labels.retain(|key, value| {
            !is_other_market || !(is_market_label(key) || Market::parse(value).is_some())
        });
        inherited_tags.retain(|key, _| !is_particular_tag(key));
        let subnets = set.groups().flat_map(|group| group.subnets.iter().cloned());
        Some(Self {
            name: name_for(group, suffix, so_far)?,
            copy_of: group.name.clone(),
            is_spot: market == Market::Spot,
            is_arm: so_far.snapshot.catalog.class(first).arch == Arch::Arm64,
            subnets: Vec::from_iter(std::collections::BTreeSet::from_iter(subnets)),
            min_size: 0,
            max_size: group.max_size,
            nodes: ManagedGroup {
                labels,
                taints: set.taints.clone(),
                os: Some(set.os),
                disk_bytes: original.disk_bytes,
                has_custom_image: false,
            },
            inherited_tags,
            types,
            zones,
        })
    }

    pub fn market(&self) -> Market {
        if self.is_spot { Market::Spot } else { Market::OnDemand }
    }

    /// EKS puts `eks-` before a node group's name, and an id after it.
    pub fn group_name(&self) -> GroupName {
        (*format!("eks-{}-id", self.name)).into()
    }

    /// With those that tell the autoscaler what its nodes are like while it has none.
    pub fn tags(&self) -> BTreeMap<String, String> {
        let labels = self.nodes.labels.iter().map(|(key, value)| (format!("label/{key}"), value.to_string()));
        let market = (format!("label/{CAPACITY_TYPE_LABEL}"), self.market().capacity_type().to_owned());
        let taints = self
            .nodes
            .taints
            .iter()
            .map(|one| (format!("taint/{}", one.key), format!("{}:{}", one.value, one.effect)));
        let disk = self
            .nodes
            .disk_bytes
            .map(|bytes| (format!("resources/{EPHEMERAL_STORAGE}"), format!("{}Mi", bytes >> 20)));
        let template = labels
            .chain([market])
            .chain(taints)
            .chain(disk)
            .map(|(key, value)| (format!("{TEMPLATE_PREFIX}{key}"), value));
        self.inherited_tags.clone().into_iter().chain(template).collect()
    }

    pub fn as_group(&self) -> Group {
        Group {
            name: self.group_name(),
            zones: self.zones.clone().into(),
            types: self.types.clone().into(),
            purchase: Purchase { on_demand_choice: PoolChoice::First, ..Purchase::only(self.market()) },
            min_size: self.min_size,
            max_size: self.max_size,
            tags: self
                .tags()
                .into_iter()
                .chain([(EKS_NODEGROUP_TAG.to_owned(), self.name.to_string())])
                .collect(),
            is_mixed: true,
            rebalances: self.is_spot,
            ..Group::default()
        }
    }
}
