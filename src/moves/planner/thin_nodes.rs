//! Keeps pods from going to a node that the autoscaler would then drain, with no replacement first.

use super::{GroupNode, Planner, planned_nodes::Made, waves::Waves};
use crate::{
    model::*,
    moves::workload::goes_down_with,
    scheduling::{Draft, Host, Pick, Search},
};
use std::{collections::BTreeSet, sync::Arc};

/// Whether all of a node's pods could run on the others. The autoscaler removes empty and unneeded nodes first, so those do not count.
pub fn fit_elsewhere(draft: &Draft, node: &str) -> bool {
    let pods_on = |node: &str| {
        draft.cluster().pods.on(node).iter().filter(|pod| !is_ignored(pod) && !pod.is_terminating())
    };
    let is_open =
        |name: &NodeName, host: &Host| !host.node.is_deletion_candidate && pods_on(name).next().is_some();
    let search = Search { pick: Pick::First, must_be_sure: false, is_open: &is_open };
    draft.rooms_for(&Vec::from_iter(pods_on(node).cloned()), search).is_some()
}

impl Planner<'_> {
    /// Whether the autoscaler could remove a running node with these pods on it, if they fit elsewhere.
    pub fn may_be_drained(&self, node: &GroupNode, pods: &[Arc<Pod>]) -> bool {
        self.can_shrink(node.group) && self.is_thin(node.group, node.node, pods)
    }

    fn can_shrink(&self, group: &Group) -> bool {
        self.ranked(&group.name)
            .is_some_and(|ranked| self.bookings.size_afterwards(group, ranked) > group.min_size)
    }

    fn is_thin(&self, group: &Group, node: &Node, pods: &[Arc<Pod>]) -> bool {
        let room = node.offer.allocatable.as_ref().filter(|_| !node.is_scale_down_disabled);
        room.is_some_and(|room| {
            self.rules.autoscaler.may_drain(group, pods, room.resources(), self.rules.cluster)
        })
    }
}

impl Waves<'_> {
    /// `made` is on the draft, and its new nodes are of `new_group`.
    pub(super) fn has_a_thin_destination(&self, made: &Made, new_group: Option<&GroupName>) -> bool {
        let (planner, cluster) = (&self.planner, self.draft.cluster());
        let is_thin = |name: &&NodeName| {
            let (target, is_new) = match self.open_nodes.get(*name) {
                Some(open) => (planner.targets.get(open.group), false),
                None => (new_group.and_then(|group| planner.target(group)), true),
            };
            target.map(|target| target.template.group).zip(self.draft.host(name)).is_some_and(
                |(group, host)| {
                    (is_new || planner.can_shrink(group))
                        && planner.is_thin(group, &host.node, cluster.pods.on(name))
                },
            )
        };
        // Room elsewhere can come at any time, and no saving is worth an app that the autoscaler could then take down.
        let would_go_down = |name: &NodeName| {
            let mut arriving = made.moved.iter().filter(|(_, node)| node == name);
            self.policy.is_for_a_saving && arriving.any(|(pod, _)| goes_down_with(pod, name, cluster))
        };
        let destinations = BTreeSet::from_iter(made.moved.iter().map(|(_, node)| node));
        destinations
            .into_iter()
            .filter(is_thin)
            .any(|name| would_go_down(name) || fit_elsewhere(&self.draft, name))
    }
}
