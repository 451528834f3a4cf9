//! The few facts kept of each node, and the counts that scoring reads.

use super::{
    Group, GroupName, HOSTNAME_LABEL, Install, InstanceId, InstanceType, Market, NodeGroupName, NodeOffer,
    Os, Pool, SharedTraits, Zone, node_traits::find_label,
};
use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc};

pub type NodesByName = std::collections::HashMap<Box<str>, Arc<Node>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    pub instance: Option<InstanceId>,
    /// Its label, which is kept apart because no two nodes share it.
    pub hostname: Option<smol_str::SmolStr>,
    pub instance_type: Option<InstanceType>,
    pub zone: Option<Zone>,
    /// As its labels say. Without one, its group decides.
    pub market: Option<Market>,
    /// kOps marks spot nodes only, so the other nodes of its group are on-demand.
    pub is_kops_spot: bool,
    pub nodegroup: Option<NodeGroupName>,
    /// Karpenter or EKS Auto Mode made it, so no group will ever hold it.
    pub never_grouped: bool,
    pub os: Option<Os>,
    pub created: Option<Timestamp>,
    /// It takes no new pods, or is being removed.
    pub is_cordoned: bool,
    /// The autoscaler has begun to drain it.
    pub is_being_drained: bool,
    /// It is not Ready, or has a taint such as `unreachable`, `disk-pressure` or that of a spot interruption.
    pub is_unhealthy: bool,
    /// Its kubelet says that it is not Ready, as it does while the node boots.
    pub is_not_ready: bool,
    /// The autoscaler has found it unneeded, and given it a taint by which the scheduler prefers other nodes.
    pub is_deletion_candidate: bool,
    /// By its user, and not by a move.
    pub is_scale_down_disabled: bool,
    pub scale_down_paused_by: Option<Install>,
    /// It has Karpenter's annotation `do-not-disrupt`.
    pub do_not_disrupt: bool,
    /// The state of the move that it is in.
    pub move_annotation: Option<Box<str>>,
    pub offer: NodeOffer,
}

impl Node {
    pub fn label(&self, key: &str) -> Option<&str> {
        if key == HOSTNAME_LABEL {
            return self.hostname.as_deref();
        }
        find_label(&self.offer.labels, key).map(|label| label.1.as_str())
    }

    pub fn pool(&self, market: Option<Market>) -> Option<Pool> {
        Some(Pool { market: market?, instance_type: self.instance_type.clone()?, zone: self.zone.clone()? })
    }
}

/// How many nodes are alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeCount {
    pub group: Option<GroupName>,
    pub market: Option<Market>,
    pub instance_type: Option<InstanceType>,
    pub zone: Option<Zone>,
    /// Left out for Linux.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub os: Option<Os>,
    pub count: u32,
}

/// Finds the group of a node.
pub struct Membership<'a> {
    by_instance: HashMap<&'a InstanceId, &'a Group>,
    by_nodegroup: HashMap<&'a str, &'a Group>,
    marked_by_kops: HashSet<&'a GroupName>,
}

impl<'a> Membership<'a> {
    pub fn new(groups: &'a [Group]) -> Self {
        let instances = |group: &'a Group| group.instances.iter().map(move |i| (&i.id, group));
        Self {
            by_instance: groups.iter().flat_map(instances).collect(),
            by_nodegroup: groups.iter().filter_map(|g| Some((g.nodegroup()?, g))).collect(),
            marked_by_kops: HashSet::default(),
        }
    }

    /// Learns from `nodes` in which groups kOps marks the spot ones.
    pub fn knowing<'n>(mut self, nodes: impl Iterator<Item = &'n Node>) -> Self {
        self.marked_by_kops = nodes
            .filter(|node| node.is_kops_spot)
            .filter_map(|node| Some(&self.group_of(node)?.name))
            .collect();
        self
    }

    /// By its labels, else by its group.
    pub fn market_of(&self, node: &Node, group: Option<&Group>) -> Option<Market> {
        let by_group = |group: &Group| {
            if self.marked_by_kops.contains(&group.name) { Market::OnDemand } else { group.usual_market() }
        };
        node.market.or_else(|| group.map(by_group))
    }

    /// The market of each node, and whether that is a guess. Where a group buys in both and labels do not tell,
    /// as many of its nodes count as on-demand as its share calls for.
    pub fn markets_of(&self, nodes: &[&Node]) -> Vec<(Option<Market>, bool)> {
        let groups: Vec<_> = nodes.iter().map(|node| self.group_of(node)).collect();
        let mut counts: HashMap<&GroupName, (u32, u32)> = HashMap::default();
        for (node, group) in nodes.iter().zip(&groups).filter_map(|(node, group)| Some((node, (*group)?))) {
            let (all, on_demand) = counts.entry(&group.name).or_default();
            (*all, *on_demand) = (*all + 1, *on_demand + u32::from(node.market == Some(Market::OnDemand)));
        }
        let is_untold = |node: &Node, group: &Group| {
            node.market.is_none() && group.purchase.is_blended() && !self.marked_by_kops.contains(&group.name)
        };
        let market = |(node, group): (&&Node, Option<&'a Group>)| {
            let Some(group) = group.filter(|group| is_untold(node, group)) else {
                return (self.market_of(node, group), false);
            };
            let (all, on_demand) = counts.entry(&group.name).or_default();
            let is_on_demand = *on_demand < group.purchase.on_demand_among(*all);
            *on_demand += u32::from(is_on_demand);
            (Some(if is_on_demand { Market::OnDemand } else { Market::Spot }), true)
        };
        nodes.iter().zip(groups).map(market).collect()
    }

    /// The label covers a node that is newer than the group listing.
    pub fn group_of(&self, node: &Node) -> Option<&'a Group> {
        let by_instance = node.instance.as_ref().and_then(|id| self.by_instance.get(id));
        by_instance.or_else(|| self.by_nodegroup.get(node.nodegroup.as_deref()?)).copied()
    }
}

pub fn count_nodes<'a>(nodes: impl Iterator<Item = &'a Node> + Clone, groups: &[Group]) -> Vec<NodeCount> {
    let membership = Membership::new(groups).knowing(nodes.clone());
    let mut counts = HashMap::default();
    for node in nodes {
        let group = membership.group_of(node);
        *counts
            .entry((
                group.map(|g| &g.name),
                membership.market_of(node, group),
                &node.instance_type,
                &node.zone,
                node.os.filter(|os| *os != Os::Linux),
            ))
            .or_insert(0) += 1;
    }
    let mut counts: Vec<_> = counts
        .into_iter()
        .map(|((group, market, instance_type, zone, os), count)| NodeCount {
            group: group.cloned(),
            market,
            instance_type: instance_type.clone(),
            zone: zone.clone(),
            os,
            count,
        })
        .collect();
    counts.sort();
    counts
}

/// What each group's nodes have in common. A group without nodes is absent. As with the autoscaler, a node
/// that is not Ready does not count, since it can have taints that it will lose.
pub fn shared_traits<'a>(
    nodes: impl Iterator<Item = &'a Node>,
    groups: &[Group],
) -> BTreeMap<GroupName, SharedTraits> {
    let membership = Membership::new(groups);
    let mut shared: HashMap<&GroupName, SharedTraits> = HashMap::default();
    let ready = nodes.filter(|node| !node.is_not_ready);
    for (node, group) in ready.filter_map(|node| Some((node, membership.group_of(node)?))) {
        let traits = shared.entry(&group.name).or_insert_with(|| SharedTraits::of_first(&node.offer));
        traits.add(node.instance_type.as_ref(), &node.offer);
    }
    shared.into_iter().map(|(name, traits)| (name.clone(), traits)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Purchase;

    #[test]
    fn where_kops_marks_a_groups_spot_nodes_its_others_are_on_demand() {
        let tags = [("kops.k8s.io/instancegroup".to_owned(), "g".to_owned())].into_iter().collect();
        let groups = [Group { tags, purchase: Purchase::only(Market::Spot), ..Group::default() }];
        let unmarked = Node { nodegroup: Some("g".into()), ..Node::default() };
        let marked = Node { market: Some(Market::Spot), is_kops_spot: true, ..unmarked.clone() };
        let markets = |nodes: &[Node]| {
            Vec::from_iter(count_nodes(nodes.iter(), &groups).iter().filter_map(|alike| alike.market))
        };
        assert_eq!(markets(std::slice::from_ref(&unmarked)), [Market::Spot]);
        assert_eq!(markets(&[unmarked, marked]), [Market::Spot, Market::OnDemand]);
    }
}
