//! A node with its group and its market.

use crate::{
    inputs::snapshot::Snapshot,
    model::{Group, Market, Membership, Node, NodesByName, Pool},
    pricing::{NodePrice, Prices},
};

/// A node of a ranked group.
#[derive(Clone)]
pub struct GroupNode<'a> {
    pub name: &'a str,
    pub node: &'a Node,
    pub group: &'a Group,
    pub market: Option<Market>,
    pub is_market_guessed: bool,
}

impl<'a> GroupNode<'a> {
    pub fn all(nodes: impl Iterator<Item = (&'a str, &'a Node)>, groups: &'a [Group]) -> Vec<Self> {
        let mut nodes: Vec<_> = nodes.collect();
        nodes.sort_by_key(|(name, node)| (node.created, *name));
        let facts: Vec<_> = nodes.iter().map(|(_, node)| *node).collect();
        let membership = Membership::new(groups).knowing(facts.iter().copied());
        let running = |((name, node), (market, is_market_guessed))| {
            Some(Self { name, node, group: membership.group_of(node)?, market, is_market_guessed })
        };
        nodes.into_iter().zip(membership.markets_of(&facts)).filter_map(running).collect()
    }

    pub fn among(nodes: &'a NodesByName, groups: &'a [Group]) -> Vec<Self> {
        Self::all(nodes.iter().map(|(name, node)| (&**name, &**node)), groups)
    }

    pub fn is_on_demand(&self) -> bool {
        self.market == Some(Market::OnDemand)
    }

    pub fn pool(&self) -> Option<Pool> {
        self.node.pool(self.market)
    }

    pub fn price<'s>(&self, snapshot: &'s Snapshot) -> Option<NodePrice<'s>> {
        Prices::of_group(snapshot, self.group, self.node.os.unwrap_or_default()).of_pool(&self.pool()?)
    }
}
