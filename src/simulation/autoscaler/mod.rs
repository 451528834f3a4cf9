//! cluster-autoscaler with `--expander=priority,least-waste`: which group it grows, and when it backs off.

mod packer;
mod scale_down;

use super::{
    Seconds,
    cloud::{Cloud, Launch},
    fleet::Fleet,
    nodes::Machine,
    ranker::Ranker,
    setup::Setup,
};
use crate::{
    model::*,
    scheduling::{Incoming, expander},
};
use packer::Packer;
pub use scale_down::ScaleDown;
use serde::Serialize;
use std::collections::BTreeMap;

pub const SCAN_INTERVAL: Seconds = 10;
/// It lists groups once a minute, and only then reads a failed activity.
const FAILURE_NOTICED_AFTER: Seconds = 60;
const MAX_PROVISION_TIME: Seconds = 15 * 60;
const FIRST_BACKOFF: Seconds = 5 * 60;
const LONGEST_BACKOFF: Seconds = 30 * 60;
const BACKOFF_RESET: Seconds = 3 * 3600;

#[derive(Clone, Debug, Serialize)]
pub struct Try {
    pub at_seconds: Seconds,
    pub group: GroupName,
    pub market: Market,
    pub nodes: usize,
    pub failed: bool,
}

/// So many new nodes of a group, which it expects in the zone of the node that it has taken as its template.
#[derive(Clone)]
struct ScaleUp {
    group: usize,
    zone: Zone,
    nodes: usize,
}

/// Nodes that were asked for and will never come. Until that is noticed, pods count on them.
struct Shortfall {
    lacking: ScaleUp,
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
    /// The fleet's revision at which nothing could be done, and when a backoff's end or another template may change that.
    idle: Option<(u64, Seconds)>,
}

impl<'a> Autoscaler<'a> {
    pub fn new(setup: &'a Setup<'a>, ranker: Ranker) -> Self {
        let random = fastrand::Rng::with_seed(setup.scenario.seed.rotate_left(17));
        Self {
            setup,
            ranker,
            random,
            shortfalls: Vec::new(),
            backoffs: BTreeMap::new(),
            tries: Vec::new(),
            idle: None,
        }
    }

    /// Auto Scaling does this by itself, for a group that has just been made.
    pub fn reach_minimum_sizes(&mut self, fleet: &mut Fleet, cloud: &mut Cloud) {
        for (index, group) in cloud.snapshot.groups.clone().iter().enumerate() {
            let is_short =
                group.counts_instances() && group.stopped.is_none() && group.desired < group.min_size;
            if let Some(zone) = group.zones.first().filter(|_| is_short) {
                let nodes = (group.min_size - group.desired) as usize;
                self.grow(ScaleUp { group: index, zone: zone.clone(), nodes }, fleet, cloud, 0);
            }
        }
    }

    /// One scan: at most one group grows, by as many nodes as the pending pods need.
    pub fn scale_up(&mut self, fleet: &mut Fleet, cloud: &mut Cloud, now: Seconds) {
        // The scan that notices a failure only cleans up, which makes each try 70 seconds.
        if self.notice_shortfalls(now) {
            self.idle = None;
            return;
        }
        if fleet.queue.waiting.is_empty()
            || self.idle.is_some_and(|(revision, until)| revision == fleet.revision && now < until)
        {
            return;
        }
        let (choice, without_a_group) = self.choose(fleet, cloud, now);
        fleet.queue.waiting.iter_mut().for_each(|one| one.had_no_group |= without_a_group.contains(&one.uid));
        let Some(scale_up) = choice else {
            let ends =
                self.backoffs.values().map(|backoff| backoff.since + backoff.length).filter(|end| *end > now);
            self.idle = Some((fleet.revision, ends.fold(now + FAILURE_NOTICED_AFTER, Seconds::min)));
            return;
        };
        self.grow(scale_up, fleet, cloud, now);
        if let Some(latest) = self.ranker.latest.take() {
            super::estimate::alternatives(&mut fleet.machines, now, &latest, self.setup, cloud);
        }
    }

    fn notice_shortfalls(&mut self, now: Seconds) -> bool {
        let noticed: Vec<_> =
            self.shortfalls.extract_if(.., |shortfall| shortfall.noticed_at <= now).collect();
        for Shortfall { lacking: ScaleUp { group, .. }, timed_out, .. } in &noticed {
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

    /// The highest priority, then the least waste, then chance. It also gives the pods for which no group has room.
    fn choose(
        &mut self,
        fleet: &Fleet,
        cloud: &mut Cloud,
        now: Seconds,
    ) -> (Option<ScaleUp>, foldhash::HashSet<PodUid>) {
        let (scheduler, models) = (fleet.draft.scheduler(), &self.setup.groups);
        let waiting = fleet.queue.waiting.iter().filter(|one| one.spec.priority >= EXPENDABLE_BELOW);
        let with_shape =
            |pod: &'_ Pod| scheduler.shape_with_volumes(pod).unwrap_or_else(|| pod.spec.shape.clone());
        let pods = Vec::from_iter(
            waiting.filter_map(|one| fleet.pods().get(&one.uid)).map(|pod| (pod, with_shape(pod))),
        );
        let mut pods: Vec<Incoming> = pods.iter().map(|(pod, shape)| (&***pod, &**shape)).collect();
        pods.sort_by(|a, b| b.1.requests.resources().by_size(&a.1.requests.resources()));

        let shortfalls = Vec::from_iter(self.shortfalls.iter().map(|shortfall| shortfall.lacking.clone()));
        let booting =
            fleet.booting.iter().filter_map(|(name, zone)| Some((fleet.machines.get(name)?.group?, zone)));
        let promised =
            shortfalls.iter().flat_map(|one| std::iter::repeat_n((one.group, &one.zone), one.nodes));
        let mut upcoming = Packer::new(&scheduler);
        for (model, zone) in
            booting.chain(promised).filter_map(|(group, zone)| Some((models.get(group)?, zone)))
        {
            upcoming.add_node(model, zone);
        }
        pods.retain(|pod| !upcoming.place(*pod));
        if pods.is_empty() {
            return Default::default();
        }

        self.show_backoffs(cloud, now);
        let snapshot = &cloud.snapshot;
        let room = |index: usize| {
            let group = snapshot.groups.get(index).filter(|group| group.stopped.is_none());
            group.map_or(0, |group| group.room(&snapshot.catalog)) as usize
        };
        let open = Vec::from_iter(models.iter().enumerate().filter(|(index, _)| room(*index) > 0));
        let has_no_group = |(_, shape): &mut Incoming| open.iter().all(|(_, model)| !model.can_take(shape));
        let without_a_group = pods.extract_if(.., has_no_group).map(|(pod, _)| pod.uid.clone()).collect();
        if pods.is_empty() {
            return (None, without_a_group);
        }
        let is_free = |index: &usize| {
            self.backoffs.get(index).is_none_or(|backoff| now >= backoff.since + backoff.length)
        };
        // Its template is a copy of any one of the group's nodes, else it has the group's first zone.
        let with_zone = |index: usize| {
            let group = snapshot.groups.get(index)?;
            let of_a_node =
                self.random.choice(group.instances.iter()).and_then(|instance| instance.zone.as_ref());
            Some((index, of_a_node.or(group.zones.first())?))
        };
        let candidates =
            Vec::from_iter(open.iter().map(|(index, _)| *index).filter(is_free).filter_map(with_zone));
        let priorities = self.ranker.priorities(|| fleet.as_seen(snapshot, now));
        let option = |&(group, zone): &(usize, &Zone)| {
            let (nodes, waste) = upcoming.new_nodes_for(&pods, models.get(group)?, zone, room(group))?;
            Some((ScaleUp { group, zone: zone.clone(), nodes }, waste))
        };
        let options =
            expander::priority(candidates, |(index, _)| priorities.get(*index).copied().flatten(), option);
        let chosen = self.random.choice(expander::least_waste(options, |(_, waste)| *waste));
        (chosen.map(|(scale_up, _)| scale_up), without_a_group)
    }

    fn grow(&mut self, scale_up: ScaleUp, fleet: &mut Fleet, cloud: &mut Cloud, now: Seconds) {
        let ScaleUp { group: index, nodes, .. } = scale_up;
        let Some((group, model)) = cloud.snapshot.groups.get(index).zip(self.setup.groups.get(index)) else {
            return;
        };
        let mut attempt = Try {
            at_seconds: now,
            group: group.name.clone(),
            market: group.next_market(),
            nodes,
            failed: false,
        };
        for started in 0..nodes {
            match cloud.launch(index, now) {
                Launch::Started(pool) => {
                    let machine = Machine {
                        group: Some(index),
                        pool,
                        os: model.template.os,
                        launched_at: Some(now),
                        instead: None,
                    };
                    let name = fleet.next_node_name();
                    cloud.enrol(&name, &machine);
                    fleet.launch(name, machine, scale_up.zone.clone());
                }
                refusal => {
                    let timed_out = matches!(refusal, Launch::Silent);
                    let noticed_at = now + if timed_out { MAX_PROVISION_TIME } else { FAILURE_NOTICED_AFTER };
                    self.shortfalls.push(Shortfall {
                        lacking: ScaleUp { nodes: nodes - started, ..scale_up },
                        noticed_at,
                        timed_out,
                    });
                    attempt.failed = true;
                    break;
                }
            }
        }
        self.tries.push(attempt);
    }
}
