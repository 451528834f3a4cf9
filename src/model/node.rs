//! The few facts kept of each node, and the counts that scoring reads.

use super::{
    Group, GroupName, InstanceId, InstanceType, Market, NodeGroupName, NodeOffer, SharedTraits, Zone,
};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub instance: Option<InstanceId>,
    pub instance_type: Option<InstanceType>,
    pub zone: Option<Zone>,
    /// As its labels say. Without one, its group decides.
    pub market: Option<Market>,
    pub nodegroup: Option<NodeGroupName>,
    /// Karpenter or EKS Auto Mode made it, so no group will ever hold it.
    pub never_grouped: bool,
    pub offer: NodeOffer,
}

/// How many nodes are alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeCount {
    pub group: Option<GroupName>,
    pub market: Option<Market>,
    pub instance_type: Option<InstanceType>,
    pub zone: Option<Zone>,
    pub count: u32,
}

/// Finds the group of a node.
pub struct Membership<'a> {
    by_instance: HashMap<&'a InstanceId, &'a Group>,
    by_nodegroup: HashMap<&'a str, &'a Group>,
}

impl<'a> Membership<'a> {
    pub fn new(groups: &'a [Group]) -> Self {
        let instances = |group: &'a Group| group.instances.iter().map(move |i| (&i.id, group));
        Self {
            by_instance: groups.iter().flat_map(instances).collect(),
            by_nodegroup: groups.iter().filter_map(|g| Some((g.nodegroup()?, g))).collect(),
        }
    }

    /// The label covers a node that is newer than the group listing.
    pub fn group_of(&self, node: &Node) -> Option<&'a Group> {
        let by_instance = node.instance.as_ref().and_then(|id| self.by_instance.get(id));
        by_instance.or_else(|| self.by_nodegroup.get(node.nodegroup.as_deref()?)).copied()
    }
}

pub fn count_nodes<'a>(nodes: impl Iterator<Item = &'a Node>, groups: &[Group]) -> Vec<NodeCount> {
    let membership = Membership::new(groups);
    let mut counts = HashMap::default();
    for node in nodes {
        let group = membership.group_of(node);
        let market = node.market.or_else(|| group.map(Group::usual_market));
        *counts.entry((group.map(|g| &g.name), market, &node.instance_type, &node.zone)).or_insert(0) += 1;
    }
    let mut counts: Vec<_> = counts
        .into_iter()
        .map(|((group, market, instance_type, zone), count)| NodeCount {
            group: group.cloned(),
            market,
            instance_type: instance_type.clone(),
            zone: zone.clone(),
            count,
        })
        .collect();
    counts.sort();
    counts
}

/// What each group's nodes have in common. A group without nodes is absent.
pub fn shared_traits<'a>(
    nodes: impl Iterator<Item = &'a Node>,
    groups: &[Group],
) -> BTreeMap<GroupName, SharedTraits> {
    let membership = Membership::new(groups);
    let mut shared: HashMap<&GroupName, SharedTraits> = HashMap::default();
    for (node, group) in nodes.filter_map(|node| Some((node, membership.group_of(node)?))) {
        let traits = shared.entry(&group.name).or_insert_with(|| SharedTraits::of_first(&node.offer));
        traits.add(node.instance_type.as_ref(), &node.offer);
    }
    shared.into_iter().map(|(name, traits)| (name.clone(), traits)).collect()
}
