//! Which nodes the autoscaler removes. It reads no price.

use crate::{
    model::*,
    scheduling::{Pick, Search},
    simulation::{Seconds, cloud::Cloud, fleet::Fleet},
};
use jiff::SignedDuration;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

const LOOK_INTERVAL: Seconds = 60;
/// `--unremovable-node-recheck-timeout`.
const RECHECK_INTERVAL: Seconds = 5 * 60;
/// `--max-empty-bulk-delete`. Of the nodes that have pods, it drains one at a time.
const EMPTY_NODES_AT_ONCE: usize = 10;

pub struct ScaleDown {
    /// It takes nodes in no fixed order.
    random: fastrand::Rng,
    /// Since when each node has been under the threshold, with no pod that keeps it.
    underutilized: BTreeMap<NodeName, Seconds>,
    /// Those of them whose pods all fit on the other nodes, together.
    unneeded: BTreeSet<NodeName>,
    /// The fleet's revision at the last look, and at the last search for room.
    looked_at: Option<u64>,
    searched_at: Option<u64>,
}

fn seconds(length: SignedDuration) -> Seconds {
    length.as_secs().try_into().unwrap_or(0)
}

fn pods_to_move(fleet: &Fleet, node: &str) -> Vec<Arc<Pod>> {
    fleet.pods().on(node).iter().filter(|pod| !is_ignored(pod)).cloned().collect()
}

/// Its group, if that may shrink by this node after losing `lost` of its size.
fn shrinking_group<'c>(
    name: &NodeName,
    fleet: &Fleet,
    cloud: &'c Cloud,
    lost: impl Fn(&GroupName) -> u32,
) -> Option<(&'c Group, u32)> {
    let machine = fleet.machines.get(name)?;
    let group = cloud.snapshot.groups.get(machine.group?)?;
    let weight = group.weight(&machine.pool.instance_type, &cloud.snapshot.catalog);
    (group.desired.saturating_sub(lost(&group.name) + weight) >= group.min_size).then_some((group, weight))
}

fn is_underutilized(name: &NodeName, fleet: &Fleet, cloud: &Cloud) -> bool {
    shrinking_group(name, fleet, cloud, |_| 0).zip(fleet.draft.host(name)).is_some_and(
        |((group, _), host)| {
            !host.node.is_scale_down_disabled
                && fleet.setup.autoscaler.would_drain(
                    group,
                    fleet.pods().on(name),
                    host.allocatable,
                    fleet.draft.cluster(),
                )
        },
    )
}

impl ScaleDown {
    pub fn new(seed: u64) -> Self {
        let (underutilized, unneeded, looked_at, searched_at) = Default::default();
        Self {
            random: fastrand::Rng::with_seed(seed.rotate_left(29)),
            underutilized,
            unneeded,
            looked_at,
            searched_at,
        }
    }

    pub fn scan(
        &mut self,
        fleet: &mut Fleet,
        cloud: &mut Cloud,
        last_scale_up: Option<Seconds>,
        now: Seconds,
    ) {
        if now.is_multiple_of(LOOK_INTERVAL) && self.looked_at.replace(fleet.revision) != Some(fleet.revision)
        {
            let names =
                fleet.draft.hosts().map(|(name, _)| name).filter(|name| is_underutilized(name, fleet, cloud));
            self.underutilized = names
                .map(|name| (name.clone(), self.underutilized.get(name).copied().unwrap_or(now)))
                .collect();
        }
        if now.is_multiple_of(RECHECK_INTERVAL)
            && self.searched_at.replace(fleet.revision) != Some(fleet.revision)
        {
            self.find_unneeded(fleet, cloud, now);
        }
        if last_scale_up.is_none_or(|at| now >= at + seconds(fleet.setup.autoscaler.delay_after_add)) {
            self.remove_due_nodes(fleet, cloud, now);
        }
    }

    /// Takes the nodes away one after another, so that no two count on the same room, and then puts every pod back.
    fn find_unneeded(&mut self, fleet: &mut Fleet, cloud: &Cloud, now: Seconds) {
        let mut in_order = Vec::from_iter(self.underutilized.iter_mut());
        self.random.shuffle(&mut in_order);
        in_order.sort_by_cached_key(|(name, _)| {
            (!pods_to_move(fleet, name).is_empty(), !self.unneeded.contains(*name))
        });
        let (mut unneeded, mut moved, mut lost) =
            (BTreeSet::new(), Vec::new(), BTreeMap::<&GroupName, u32>::new());
        for (name, since) in in_order {
            let pods = pods_to_move(fleet, name);
            let search = Search {
                pick: Pick::First,
                must_be_sure: false,
                is_open: &|other, _| !unneeded.contains(other),
            };
            let group = shrinking_group(name, fleet, cloud, |group| lost.get(group).copied().unwrap_or(0));
            let Some(((group, weight), rooms)) =
                group.and_then(|group| Some((group, fleet.draft.rooms_for(&pods, search)?)))
            else {
                *since = now;
                continue;
            };
            pods.iter().zip(rooms).for_each(|(pod, room)| fleet.draft.move_pod(pod, Some(room)));
            moved.extend(pods);
            *lost.entry(&group.name).or_default() += weight;
            unneeded.insert(name.clone());
        }
        moved.iter().rev().for_each(|pod| fleet.draft.move_pod(pod, pod.node.clone()));
        for name in &self.unneeded ^ &unneeded {
            fleet.draft.edit_node(&name, |node| node.is_deletion_candidate = unneeded.contains(&name));
        }
        self.unneeded = unneeded;
    }

    fn remove_due_nodes(&mut self, fleet: &mut Fleet, cloud: &mut Cloud, now: Seconds) {
        let is_due = |name: &&NodeName| {
            let group =
                fleet.machines.get(*name).and_then(|machine| cloud.snapshot.groups.get(machine.group?));
            let wait = group.map(|group| seconds(fleet.setup.autoscaler.unneeded_time_for(group)));
            self.underutilized.get(*name).zip(wait).is_some_and(|(since, wait)| now >= since + wait)
        };
        let (empty, others): (Vec<_>, Vec<_>) = self
            .unneeded
            .iter()
            .filter(is_due)
            .cloned()
            .partition(|name| pods_to_move(fleet, name).is_empty());
        for name in empty.iter().take(EMPTY_NODES_AT_ONCE).chain(self.random.choice(&others)) {
            let search = Search { pick: Pick::First, must_be_sure: false, is_open: &|_, _| true };
            if is_underutilized(name, fleet, cloud)
                && fleet.draft.rooms_for(&pods_to_move(fleet, name), search).is_some()
            {
                fleet.drain_and_remove(name, cloud, now);
            }
            self.underutilized.remove(name);
        }
    }
}
