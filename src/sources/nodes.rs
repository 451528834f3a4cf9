//! Watches nodes. A heartbeat changes none of the kept facts, so it signals nothing.

use super::{Board, Inputs, watch};
use crate::{
    cluster::{Change, NodeObject, Watch},
    model::{Node, Source},
};
use futures::future::BoxFuture;
use std::collections::HashMap;

/// Bounds the list while nothing drains it. One node of an unknown group is enough to cause a listing.
const MAX_ARRIVALS: usize = 1000;

pub fn task(board: &Board, nodes: Watch<NodeObject>) -> BoxFuture<'static, ()> {
    let mut listing = HashMap::new();
    watch::task(board, Source::Nodes, nodes, move |board, change| {
        match change {
            Change::ListingBegan | Change::Expired => {
                listing.clear();
                return None;
            }
            Change::Listed(node) => {
                listing.extend(node.is_counted().then(|| (node.metadata.name().into(), node.facts())));
                return None;
            }
            Change::ListingEnded => {
                board.update(Source::Nodes, |inputs| replace_all(inputs, std::mem::take(&mut listing)))
            }
            Change::Applied(node) if node.is_counted() => board.update(Source::Nodes, |inputs| {
                let facts = node.facts();
                let is_news = inputs.nodes.get(node.metadata.name()) != Some(&facts);
                if is_news {
                    arrive(inputs, &facts);
                    inputs.nodes.insert(node.metadata.name().into(), facts);
                }
                is_news
            }),
            Change::Applied(node) | Change::Deleted(node) => {
                board.update(Source::Nodes, |inputs| inputs.nodes.remove(node.metadata.name()).is_some());
            }
        }
        Some(Ok(()))
    })
}

fn replace_all(inputs: &mut Inputs, listing: HashMap<Box<str>, Node>) -> bool {
    let before = std::mem::take(&mut inputs.nodes);
    if inputs.has_loaded(Source::Nodes) {
        listing
            .iter()
            .filter(|(name, _)| !before.contains_key(*name))
            .for_each(|(_, node)| arrive(inputs, node));
    }
    inputs.nodes = listing;
    inputs.nodes != before
}

fn arrive(inputs: &mut Inputs, node: &Node) {
    if inputs.arrivals.len() < MAX_ARRIVALS {
        inputs.arrivals.push(node.clone());
    }
}
