//! AWS: which pool a launch lands in, what it costs, and which pools are dry.

use super::{Scenario, Seconds, nodes::Machine, pick_weighted, setup::Setup};
use crate::{
    inputs::snapshot::Snapshot,
    model::*,
    pricing::{self, allocation::Buyer},
};
use std::sync::Arc;

/// Spare capacity, which the helper cannot see, makes a pool up to this many times more or less likely.
const HIDDEN_DEPTH: f64 = 4.0;
const DRY_MESSAGE: &str =
    "Could not launch Spot Instances. UnfulfillableCapacity - There is no capacity available.";

#[derive(Clone, Copy)]
enum Question {
    IsDry,
    IsSilent,
    Depth,
}

pub enum Launch {
    Started(Pool),
    Failed,
    /// Nothing comes, and nothing says so.
    Silent,
}

/// The snapshot as the helper would see it at this point of the run.
pub struct Cloud<'a> {
    pub snapshot: Snapshot,
    setup: &'a Setup<'a>,

    pub prices_applied: usize,
    random: fastrand::Rng,
}

impl<'a> Cloud<'a> {
    /// With no instances as yet, and no failures or reservations.
    pub fn new(setup: &'a Setup<'a>) -> Self {
        let Setup { snapshot, scenario, .. } = *setup;
        let empty = |group: &Group| {
            let stopped = group.stopped.filter(|_| setup.cluster.is_some());
            Group { desired: 0, instances: Vec::new(), stopped, ..group.clone() }
        };
        let snapshot = Snapshot {
            groups: Arc::new(snapshot.groups.iter().map(empty).collect()),
            nodes: Arc::default(),
            reservations: Arc::default(),
            activities: Arc::default(),
            backoffs: Arc::default(),
            ..snapshot.clone()
        };

        Self { snapshot, setup, prices_applied: 0, random: fastrand::Rng::with_seed(!scenario.seed) }
    }

    pub fn advance(&mut self, now: Seconds) {
        self.snapshot.now = self.setup.time(now);
        while let Some(change) =
            self.setup.scenario.history.0.get(self.prices_applied).filter(|change| change.at <= now)
        {
            let prices = Arc::make_mut(&mut self.snapshot.catalog.spot_prices).entry(Os::Linux).or_default();
            prices.entry(change.instance_type.clone()).or_default().insert(change.zone.clone(), change.price);
            self.prices_applied += 1;
        }
    }

    fn os(&self, group: usize) -> Os {
        self.setup.groups.get(group).map(|group| group.template.os).unwrap_or_default()
    }

    pub fn price(&self, group: usize, pool: &Pool) -> Option<f64> {
        pricing::hourly(&self.snapshot, self.snapshot.groups.get(group)?, self.os(group), pool)
    }

    fn mixed(&self, parts: impl Iterator<Item = u64>) -> u64 {
        parts.fold(self.setup.scenario.seed, |seed, next| fastrand::Rng::with_seed(seed ^ next).u64(..))
    }

    /// A number from 0 to 99 that depends only on the seed, the pool, the hour and the question.
    fn draw(&self, pool: &Pool, now: Seconds, question: Question) -> u8 {
        let bytes = pool.instance_type.bytes().chain(pool.zone.bytes()).map(u64::from);
        (self.mixed(bytes.chain([now / 3600, question as u64])) % 100) as u8
    }

    /// Auto Scaling fills the group's emptiest zone first, and moves on if that one is dry.
    pub fn launch(&mut self, index: usize, now: Seconds) -> Launch {
        let groups = self.snapshot.groups.clone();
        let Some(group) = groups.get(index) else { return Launch::Failed };
        let market = group.next_market();
        let mut zones: Vec<_> = group.zones.iter().collect();
        zones.sort_by_cached_key(|zone| {
            group.instances.iter().filter(|one| one.zone.as_ref() == Some(zone)).count()
        });
        let mut is_silent = true;
        for zone in zones {
            let pools =
                group.types.iter().map(|t| Pool { market, instance_type: t.clone(), zone: zone.clone() });
            let (dry, wet): (Vec<_>, Vec<_>) =
                pools.partition(|pool| market == Market::Spot && self.is_dry(pool, now));
            if let Some(pool) = self.pick(index, group, &wet) {
                self.record_launch(&group.name, zone);
                return Launch::Started(pool);
            }
            if !dry
                .iter()
                .all(|pool| self.draw(pool, now, Question::IsSilent) < self.setup.scenario.silent_percent)
            {
                is_silent = false;
                self.record_failure(&group.name, zone);
            }
        }
        if is_silent { Launch::Silent } else { Launch::Failed }
    }

    fn is_dry(&self, pool: &Pool, now: Seconds) -> bool {
        let Scenario { dry_percent, availability, .. } = self.setup.scenario;
        let zone = self.setup.zones.iter().position(|zone| *zone == pool.zone).unwrap_or(0);
        self.setup.scenario.last_drought(now).is_some_and(|(_, end)| now < end)
            || self.draw(pool, now, Question::IsDry) < *dry_percent
            || availability.is_dry(self.mixed(pool.instance_type.bytes().map(u64::from)), zone, now)
    }

    /// One of a zone's pools that have capacity.
    fn pick(&mut self, index: usize, group: &Group, wet: &[Pool]) -> Option<Pool> {
        let (catalog, any) = (&self.snapshot.catalog, wet.first()?);
        let is_known =
            |pool: &&Pool| self.price(index, pool).is_some() && catalog.spec(&pool.instance_type).is_some();
        let types: Vec<_> = wet.iter().filter(is_known).map(|pool| &pool.instance_type).collect();
        let chances =
            Buyer { group, os: self.os(index), market: any.market, catalog }.chances(&any.zone, &types);
        let weighted = |(instance_type, chance): (&InstanceType, f64)| {
            let pool = Pool { instance_type: instance_type.clone(), ..any.clone() };
            (chance * HIDDEN_DEPTH.powf(f64::from(self.draw(&pool, 0, Question::Depth)) / 50.0 - 1.0), pool)
        };
        let weighted: Vec<_> = chances.into_iter().map(weighted).collect();
        let index = pick_weighted(weighted.iter().map(|(weight, _)| *weight), self.random.f64());
        weighted.into_iter().nth(index).map(|(_, pool)| pool)
    }

    /// Puts an instance into its group.
    pub fn enrol(&mut self, name: &NodeName, machine: &Machine) {
        if let Some((group, weight)) = self.group_of(machine) {
            group.desired = group.desired.saturating_add(weight);
            let (instance_type, zone) =
                (Some(machine.pool.instance_type.clone()), Some(machine.pool.zone.clone()));
            group.instances.push(Instance { id: (**name).into(), instance_type, zone });
        }
    }

    pub fn terminate(&mut self, name: &NodeName, machine: &Machine) {
        if let Some((group, weight)) = self.group_of(machine) {
            group.desired = group.desired.saturating_sub(weight);
            group.instances.retain(|instance| *instance.id != **name);
        }
    }

    /// With what the machine adds to its size.
    fn group_of(&mut self, machine: &Machine) -> Option<(&mut Group, u32)> {
        let group = Arc::make_mut(&mut self.snapshot.groups).get_mut(machine.group?)?;
        let weight = group.weight(&machine.pool.instance_type, &self.snapshot.catalog);
        Some((group, weight))
    }

    fn record_failure(&mut self, group: &GroupName, zone: &Zone) {
        let now = self.snapshot.now;
        let failure = Failure {
            group: group.clone(),
            first: now,
            last: now,
            zone: Some(zone.clone()),
            subnet: None,
            message: DRY_MESSAGE.to_owned(),
            origin: Origin::ScaleUp,
            requested_at: Some(now),
        };
        let failures = &mut Arc::make_mut(&mut self.snapshot.activities).failures;
        failures.retain(|old| *old != failure && now.duration_since(old.last) < INTERRUPTION_MEMORY);
        failures.push(failure);
    }

    fn record_launch(&mut self, group: &GroupName, zone: &Zone) {
        let launch = InstanceEvent {
            group: group.clone(),
            at: self.snapshot.now,
            instance: None,
            zone: Some(zone.clone()),
            subnet: None,
        };
        let launches = &mut Arc::make_mut(&mut self.snapshot.activities).launches;
        // Only the latest of a group and zone can matter.
        launches.retain(|old| (&old.group, &old.zone) != (group, &launch.zone));
        launches.push(launch);
    }

    /// What the autoscaler's status shows between `since` and `until`.
    pub fn record_backoff(
        &mut self,
        index: usize,
        since: Seconds,
        now: Seconds,
        until: Seconds,
        timed_out: bool,
    ) {
        let Some(group) = self.snapshot.groups.get(index).map(|group| group.name.clone()) else { return };
        let backoff = Backoff {
            group,
            since: self.setup.time(since),
            last_seen: self.setup.time(now.min(until)),
            ongoing: now < until,
            refused: false,
            timed_out,
        };
        let backoffs = Arc::make_mut(&mut self.snapshot.backoffs);
        backoffs.retain(|old| (&old.group, old.timed_out) != (&backoff.group, timed_out));
        backoffs.push(backoff);
    }
}
