//! Reads the pods of the on-demand nodes that could return to spot, and judges each node.

use crate::{
    cluster::Cluster,
    model::{Market, Residents},
    moves::{
        Lessons, NodeOutlook,
        drain::{Blocker, Planner, Running},
    },
};
use jiff::Timestamp;

/// Each node costs the API server a listing of pods.
const NODES_READ: usize = 100;

/// `skip` passes over so many of the nodes that need reading, so that repeated surveys reach them all.
pub async fn survey(
    cluster: &Cluster,
    mut planner: Planner<'_>,
    mut nodes: Vec<Running<'_>>,
    lessons: &Lessons,
    skip: usize,
) -> Vec<NodeOutlook> {
    nodes.retain(|running| running.market == Some(Market::OnDemand));
    let (mut surroundings, mut outlooks, mut wanting) = (None, Vec::new(), 0);
    for running in planner.in_order(nodes) {
        let now = Timestamp::now();
        let mut verdict = lessons.rests(running.name).or(planner.screen(&running, now).err()).map(Err);
        wanting += usize::from(verdict.is_none());
        if verdict.is_none() && (skip + 1..=skip + NODES_READ).contains(&wanting) {
            if surroundings.is_none() {
                surroundings = Some(cluster.surroundings().await);
            }
            let residents: Option<Residents> =
                cluster.residents(running.name, surroundings.get_or_insert_default()).await.ok();
            let circles = residents.as_ref().and_then(|residents| lessons.circles(residents));
            verdict = Some(circles.map_or_else(|| planner.judge(&running, residents.as_ref(), now), Err));
        }
        let verdict = verdict.unwrap_or(Err(Blocker::NotLookedAt));
        verdict.iter().for_each(|relocation| planner.book(&running, &relocation.to, relocation.new_nodes));
        outlooks.push(NodeOutlook::new(&running, verdict));
    }
    outlooks
}

/// Where the next survey should start.
pub fn next_skip(skip: usize, outlooks: &[NodeOutlook]) -> usize {
    let unread = outlooks.iter().filter(|one| one.verdict == Err(Blocker::NotLookedAt)).count();
    if unread > skip { skip + NODES_READ } else { 0 }
}
