//! cluster-autoscaler at its default flags, with `--expander=priority,least-waste`.

use super::spacing::{Place, Replicas};
use super::{
    Seconds,
    cloud::{Cloud, Launch},
    fleet::{BOOT_TIME, Fleet, Node},
    ranker::Ranker,
    setup::Setup,
};
use crate::scheduling::packing::{Batch, Room};
use crate::{
    model::{GroupName, Market, Resources, Spec},
    scheduling::{expander, packing},
};
use serde::Serialize;
use std::collections::BTreeMap;

pub const SCAN_INTERVAL: Seconds = 10;
/// It lists groups once a minute, and only then reads a failed activity.
const FAILURE_NOTICED_AFTER: Seconds = 60;
const MAX_PROVISION_TIME: Seconds = 15 * 60;
const FIRST_BACKOFF: Seconds = 5 * 60;
const LONGEST_BACKOFF: Seconds = 30 * 60;
const BACKOFF_RESET: Seconds = 3 * 3600;
/// Both how long a node must be idle, and how long after a scale-up nothing is removed.
const SCALE_DOWN_DELAY: Seconds = 10 * 60;
const IDLE_BELOW: f64 = 0.5;

#[derive(Clone, Debug, Serialize)]
pub struct Try {
    pub at_seconds: Seconds,
    pub group: GroupName,
    pub market: Market,
    pub nodes: usize,
    pub failed: bool,
}

/// Nodes that were asked for and will never come. Until that is noticed, pods count on them.
struct Shortfall {
    group: usize,
    nodes: Vec<Resources>,
    noticed_at: Seconds,
    timed_out: bool,
}

#[derive(Clone, Copy)]
struct Backoff {
    since: Seconds,
    length: Seconds,
    timed_out: bool,
}

pub struct Autoscaler<'a> {
    setup: &'a Setup<'a>,
    pub ranker: Ranker,
    random: fastrand::Rng,
    shortfalls: Vec<Shortfall>,
    backoffs: BTreeMap<usize, Backoff>,
    pub tries: Vec<Try>,
}

impl<'a> Autoscaler<'a> {
    pub fn new(setup: &'a Setup<'a>, ranker: Ranker) -> Self {
        Self {
            setup,
            ranker,
            random: fastrand::Rng::with_seed(setup.scenario.seed.rotate_left(17)),
            shortfalls: Vec::new(),
            backoffs: BTreeMap::new(),
            tries: Vec::new(),
        }
    }

    /// One scan: at most one group grows, by as many nodes as the pending pods need.
    pub fn scale_up(&mut self, fleet: &mut Fleet, cloud: &mut Cloud, now: Seconds) {
        // The scan that notices a failure only cleans up, which makes each try 70 seconds.
        if self.notice_shortfalls(now) || fleet.pending.is_empty() {
            return;
        }
        let menu = &self.setup.menu;
        let mut kinds: Vec<_> = fleet.pending.iter().map(|pod| pod.kind).collect();
        kinds.sort_by(|a, b| menu.request(*b).by_size(&menu.request(*a)));
        let booting = fleet
            .nodes
            .iter()
            .filter(|node| node.ready_at > now)
            .map(|node| (node.group, node.place(), node.free));
        let promised = self
            .shortfalls
            .iter()
            .flat_map(|shortfall| shortfall.nodes.iter().map(|room| (shortfall.group, *room)));
        let promised = promised.zip(fleet.nodes_launched + 1..).filter_map(|((group, room), node)| {
            Some((group, Place { node, zone: self.setup.snapshot.groups.get(group)?.zones.first()? }, room))
        });
        let mut upcoming: Vec<_> = booting.chain(promised).collect();
        let mut replicas = Replicas::on(fleet.nodes.iter(), self.setup);
        kinds.retain(|kind| {
            let usable = upcoming
                .iter_mut()
                .filter(|(group, place, _)| menu.runs_on(*kind, *group) && replicas.allow(*kind, *place));
            let place =
                packing::first_fit(usable.map(|(_, place, free)| (*place, free)), menu.request(*kind));
            place.inspect(|place| replicas.add(*kind, *place)).is_none()
        });
        if let Some((group, nodes)) =
            (!kinds.is_empty()).then(|| self.choose(&kinds, &replicas, fleet, cloud, now)).flatten()
        {
            let first_new = fleet.nodes.len();
            self.grow(group, nodes, fleet, cloud, now);
            if let Some(latest) = self.ranker.latest.take() {
                super::estimate::alternatives(&mut fleet.nodes, first_new, &latest, self.setup, cloud);
            }
        }
    }

    fn notice_shortfalls(&mut self, now: Seconds) -> bool {
        let noticed: Vec<_> =
            self.shortfalls.extract_if(.., |shortfall| shortfall.noticed_at <= now).collect();
        for Shortfall { group, timed_out, .. } in &noticed {
            let length = match self.backoffs.get(group).filter(|last| now - last.since < BACKOFF_RESET) {
                None => FIRST_BACKOFF,
                Some(last) if now < last.since + last.length => last.length,
                Some(last) => (last.length * 2).min(LONGEST_BACKOFF),
            };
            self.backoffs.insert(*group, Backoff { since: now, length, timed_out: *timed_out });
        }
        !noticed.is_empty()
    }

    pub fn show_backoffs(&self, cloud: &mut Cloud, now: Seconds) {
        for (group, backoff) in &self.backoffs {
            cloud.record_backoff(
                *group,
                backoff.since,
                now,
                backoff.since + backoff.length,
                backoff.timed_out,
            );
        }
    }

    /// The highest priority, then the least waste, then chance.
    fn choose(
        &mut self,
        kinds: &[usize],
        replicas: &Replicas,
        fleet: &Fleet,
        cloud: &mut Cloud,
        now: Seconds,
    ) -> Option<(usize, usize)> {
        self.show_backoffs(cloud, now);
        let snapshot = &cloud.snapshot;
        let priorities = self.ranker.priorities(|| fleet.as_seen(snapshot, now));
        let (menu, templates) = (&self.setup.menu, &self.setup.templates);
        let room = |group: usize| {
            snapshot.groups.get(group).map_or(0, |group| group.room(&snapshot.catalog)) as usize
        };
        // The pods that new nodes of a group could take. A spread over zones lets only a few into a group with one zone.
        let fitting = |group: usize| {
            let (zones, mut replicas) =
                (snapshot.groups.get(group).map_or(&[][..], |group| &group.zones), replicas.clone());
            let fits = move |(kind, node): &(usize, usize)| {
                let place = zones
                    .iter()
                    .map(|zone| Place { node: *node, zone })
                    .find(|place| replicas.allow(*kind, *place));
                menu.runs_on(*kind, group) && place.inspect(|place| replicas.add(*kind, *place)).is_some()
            };
            kinds.iter().copied().zip(usize::MAX / 2..).filter(fits).map(|(kind, _)| kind)
        };
        let can_grow = |group: &usize| {
            room(*group) > 0
                && self.backoffs.get(group).is_none_or(|backoff| now >= backoff.since + backoff.length)
                && fitting(*group).next().is_some()
        };
        let priority = |group: &usize| priorities.get(*group).copied().flatten();
        let mut groups =
            expander::priority(0..templates.len(), priority, |group| Some(*group).filter(can_grow));
        self.random.shuffle(&mut groups);
        let option = |group: usize| {
            let node = templates.get(group)?.first_room?;
            let (zones, fitting) = (snapshot.groups.get(group)?.zones.len(), Vec::from_iter(fitting(group)));
            let mut counts = BTreeMap::<usize, f64>::new();
            fitting.iter().for_each(|kind| *counts.entry(*kind).or_default() += 1.0);
            let batch =
                |kind: usize| Some(Batch::of(&menu.kinds.get(kind)?.shape, 1.0, *counts.get(&kind)?, zones));
            let pods = Vec::from_iter(fitting.iter().copied().filter_map(batch));
            let nodes = packing::pack(&pods, Room { resources: node, disk_bytes: 0.0 }, node)?.nodes;
            Some((
                group,
                nodes as usize,
                expander::waste(pods.iter().map(|batch| batch.pod).sum(), node, nodes),
            ))
        };
        let options =
            expander::least_waste(groups.into_iter().filter_map(option).collect(), |option| option.2);
        options.first().map(|&(group, nodes, _)| (group, nodes.min(room(group))))
    }

    fn grow(&mut self, index: usize, nodes: usize, fleet: &mut Fleet, cloud: &mut Cloud, now: Seconds) {
        let Some((group, market)) =
            cloud.snapshot.groups.get(index).map(|group| (group.name.clone(), group.next_market()))
        else {
            return;
        };
        let Some((template, first_room)) =
            self.setup.templates.get(index).and_then(|one| Some((one, one.first_room?)))
        else {
            return;
        };
        let mut failed = false;
        for started in 0..nodes {
            let nodes_in = |zone: &_| {
                fleet.nodes.iter().filter(|node| node.group == index && node.pool.zone == *zone).count()
            };
            match cloud.launch(index, now, nodes_in) {
                Launch::Started(pool) => {
                    let room = template.room(&pool.instance_type);
                    let (allocatable, ready_at) = (room.unwrap_or(first_room), now + BOOT_TIME);
                    let units = cloud.snapshot.catalog.spec(&pool.instance_type).map_or(0.0, Spec::capacity);
                    fleet.nodes_launched += 1;
                    fleet.nodes.push(Node {
                        id: fleet.nodes_launched,
                        is_cordoned: false,
                        is_scale_down_disabled: false,
                        group: index,
                        pool,
                        units,
                        allocatable,
                        free: allocatable,
                        ready_at,
                        pods: Vec::new(),
                        idle_since: None,
                        instead: None,
                    });
                }
                refusal => {
                    let timed_out = matches!(refusal, Launch::Silent);

                    let noticed_at = now + if timed_out { MAX_PROVISION_TIME } else { FAILURE_NOTICED_AFTER };
                    self.shortfalls.push(Shortfall {
                        group: index,
                        nodes: vec![first_room; nodes - started],
                        noticed_at,
                        timed_out,
                    });
                    failed = true;
                    break;
                }
            }
        }
        self.tries.push(Try { at_seconds: now, group, market, nodes, failed });
    }

    /// Removes one node that has long been idle and whose pods fit elsewhere.
    pub fn scale_down(&mut self, fleet: &mut Fleet, cloud: &mut Cloud, now: Seconds) {
        for node in fleet.nodes.iter_mut().filter(|node| node.ready_at <= now) {
            node.idle_since = (node.utilization() < IDLE_BELOW && !node.is_scale_down_disabled)
                .then(|| node.idle_since.unwrap_or(now));
        }
        if self.tries.last().is_some_and(|last| now < last.at_seconds + SCALE_DOWN_DELAY) {
            return;
        }
        let is_due = |node: &Node| node.idle_since.is_some_and(|since| now >= since + SCALE_DOWN_DELAY);
        let due: Vec<_> =
            fleet.nodes.iter().enumerate().filter(|(_, node)| is_due(node)).map(|(index, _)| index).collect();
        if let Some(removed) = self.random.choice(due).and_then(|index| fleet.drain(index, now)) {
            cloud.resize(removed.group, &removed.pool.instance_type, -1);
        }
    }
}
