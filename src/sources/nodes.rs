//! Watches nodes. A heartbeat changes none of the kept facts, so it signals nothing.

use super::{Board, Inputs, watch};
use crate::{
    cluster::{Cluster, NodeObject},
    model::{Node, Source},
    sources::tasks::Tasks,
};
use kube::{
    Api,
    runtime::watcher::{Config, Event},
};
use std::collections::HashMap;

/// A page is held whole while it is parsed, and a node can be 20 KB.
const PAGE_SIZE: u32 = 100;
/// Bounds the list while nothing drains it. One stranger is enough to cause a rediscovery.
const MAX_ARRIVALS: usize = 1000;

pub fn spawn(tasks: &mut Tasks, board: &Board, cluster: &Cluster) {
    board.register(Source::Nodes, None);
    let (board, api) = (board.clone(), Api::<NodeObject>::all(cluster.client.clone()));
    tasks.spawn(Source::Nodes.name(), async move {
        let mut listing = HashMap::new();
        let handle = |event: Event<NodeObject>| {
            match event {
                Event::Init => {
                    listing.clear();
                    return None;
                }
                Event::InitApply(node) => {
                    listing.extend(node.is_counted().then(|| (node.metadata.name().into(), node.facts())));
                    return None;
                }
                Event::InitDone => {
                    board.update(Source::Nodes, |inputs| replace_all(inputs, std::mem::take(&mut listing)))
                }
                Event::Apply(node) if node.is_counted() => board.update(Source::Nodes, |inputs| {
                    let facts = node.facts();
                    let is_news = inputs.nodes.get(node.metadata.name()) != Some(&facts);
                    if is_news {
                        arrive(inputs, &facts);
                        inputs.nodes.insert(node.metadata.name().into(), facts);
                    }
                    is_news
                }),
                Event::Apply(node) | Event::Delete(node) => {
                    board.update(Source::Nodes, |inputs| inputs.nodes.remove(node.metadata.name()).is_some());
                }
            }
            Some(Ok(()))
        };
        let config = Config::default().page_size(PAGE_SIZE);
        watch::run(&board, Source::Nodes, "list and watch nodes", api, config, handle).await;
    });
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
