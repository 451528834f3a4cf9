//! Watches nodes. A heartbeat changes none of the kept facts, so it signals nothing.

use super::{Board, Inputs, watch};
use crate::{
    cluster::{NodeObject, OfferPool, Watch, WatchUpdate},
    model::{Node, NodesByName, Source},
};
use futures::future::BoxFuture;
use std::sync::Arc;

/// Bounds the list while nothing drains it. One node of an unknown group is enough to cause a listing.
const MAX_ARRIVALS: usize = 1000;

pub fn task(board: &Board, nodes: Watch<NodeObject>) -> BoxFuture<'static, ()> {
    let (mut listing, mut offers) = (NodesByName::new(), OfferPool::default());
    watch::task(board, Source::Nodes, nodes, move |board, change| {
        let mut facts_of = |node: &NodeObject| Node { offer: node.offer(&mut offers), ..node.facts() };
        match change {
            WatchUpdate::ListingBegan | WatchUpdate::Expired => {
                listing.clear();
                return None;
            }
            WatchUpdate::Listed(node) => {
                if node.is_counted() {
                    let (name, facts) = (node.metadata.name(), facts_of(&node));
                    // Most nodes are unchanged, so a relisting needs no second copy of the fleet.
                    let known = board.read().nodes.get(name).filter(|known| ***known == facts).cloned();
                    listing.insert(name.into(), known.unwrap_or_else(|| facts.into()));
                }
                return None;
            }
            WatchUpdate::ListingEnded => {
                board.update(Source::Nodes, |inputs| replace_all(inputs, std::mem::take(&mut listing)))
            }
            WatchUpdate::Applied(node) if node.is_counted() => board.update(Source::Nodes, |inputs| {
                let facts = facts_of(&node);
                let is_news = inputs.nodes.get(node.metadata.name()).is_none_or(|old| **old != facts);
                if is_news {
                    // A new label or size does not make it a new node, so it causes no listing of the groups.
                    if inputs.nodes.get(node.metadata.name()).is_none_or(|old| {
                        (&old.instance, &old.nodegroup) != (&facts.instance, &facts.nodegroup)
                    }) {
                        arrive(inputs, &facts);
                    }
                    Arc::make_mut(&mut inputs.nodes).insert(node.metadata.name().into(), facts.into());
                }
                is_news
            }),
            WatchUpdate::Applied(node) | WatchUpdate::Deleted(node) => {
                board.update(Source::Nodes, |inputs| {
                    Arc::make_mut(&mut inputs.nodes).remove(node.metadata.name()).is_some()
                });
                offers.drop_unused();
            }
        }
        Some(Ok(()))
    })
}

fn replace_all(inputs: &mut Inputs, listing: NodesByName) -> bool {
    let before = std::mem::take(&mut inputs.nodes);
    if inputs.has_loaded(Source::Nodes) {
        listing
            .iter()
            .filter(|(name, _)| !before.contains_key(*name))
            .for_each(|(_, node)| arrive(inputs, node));
    }
    inputs.nodes = listing.into();
    inputs.nodes != before
}

fn arrive(inputs: &mut Inputs, node: &Node) {
    if inputs.arrivals.len() < MAX_ARRIVALS {
        inputs.arrivals.push(node.clone());
    }
}
