//! AWS: which pool a launch lands in, what it costs, and which pools are dry.

use super::{Scenario, Seconds};
use crate::{
    model::*,
    ranking::{allocation, list_price::list_price, snapshot::Snapshot},
};
use std::sync::Arc;

const MAX_PODS: f64 = 110.0;
/// What the kubelet and daemons keep for themselves.
const RESERVED_MILLICPU: f64 = 100.0;
const RESERVED_MEMORY_SHARE: f64 = 0.1;
const DRY_MESSAGE: &str =
    "Could not launch Spot Instances. UnfulfillableCapacity - There is no capacity available.";

/// A group that the model's pods can use.
pub struct Offer {
    pub group: usize,
    /// The autoscaler expects every node to be like the group's first type.
    pub template: Resources,
}

/// Accelerator and Windows groups are taken to be tainted.
pub fn offers(snapshot: &Snapshot) -> (Vec<Offer>, Vec<String>) {
    let (mut offers, mut left_out) = (Vec::new(), Vec::new());
    for (index, group) in snapshot.groups.iter().enumerate() {
        let catalog = &snapshot.catalog;
        let first = group.types.first().zip(group.zones.first());
        let priced = first.filter(|(first, zone)| {
            list_price(catalog, Os::Linux, group.next_market(), first, zone).is_some()
        });
        match priced.and_then(|(first, _)| catalog.spec(first)) {
            None => left_out.push(format!("{} (no size or price)", group.name)),
            Some(spec) if spec.accelerators.is_some() => {
                left_out.push(format!("{} (accelerators)", group.name))
            }
            Some(_) if group.steering().os == Os::Windows => {
                left_out.push(format!("{} (Windows)", group.name))
            }
            Some(spec) => offers.push(Offer { group: index, template: allocatable(spec) }),
        }
    }
    (offers, left_out)
}

pub fn allocatable(spec: &Spec) -> Resources {
    let mib = spec.memory_gib * 1024.0 * (1.0 - RESERVED_MEMORY_SHARE);
    Resources {
        pods: MAX_PODS,
        ..Resources::pod(f64::from(spec.vcpus) * 1000.0 - RESERVED_MILLICPU, mib.trunc())
    }
}

pub enum Launch {
    Started(Pool, Spec),
    Failed,
    /// Nothing comes, and nothing says so.
    Silent,
}

/// The snapshot as the helper would see it at this point of the run.
pub struct Cloud<'a> {
    pub snapshot: Snapshot,
    scenario: &'a Scenario,
    start: jiff::Timestamp,
    prices_applied: usize,
    random: fastrand::Rng,
}

impl<'a> Cloud<'a> {
    /// A run starts with no nodes, failures or reservations.
    pub fn new(snapshot: &Snapshot, scenario: &'a Scenario) -> Self {
        let empty =
            |group: &Group| Group { desired: 0, instances: Vec::new(), stopped: None, ..group.clone() };
        let snapshot = Snapshot {
            groups: Arc::new(snapshot.groups.iter().map(empty).collect()),
            nodes: Arc::default(),
            reservations: Arc::default(),
            activities: Arc::default(),
            backoffs: Arc::default(),
            ..snapshot.clone()
        };
        Self {
            start: snapshot.now,
            snapshot,
            scenario,
            prices_applied: 0,
            random: fastrand::Rng::with_seed(!scenario.seed),
        }
    }

    pub fn time(&self, at: Seconds) -> jiff::Timestamp {
        shifted(self.start, jiff::SignedDuration::from_secs(at.cast_signed()))
    }

    pub fn advance(&mut self, now: Seconds) {
        self.snapshot.now = self.time(now);
        while let Some(change) =
            self.scenario.history.0.get(self.prices_applied).filter(|change| change.at <= now)
        {
            let prices = Arc::make_mut(&mut self.snapshot.catalog.spot_prices).entry(Os::Linux).or_default();
            prices.entry(change.instance_type.clone()).or_default().insert(change.zone.clone(), change.price);
            self.prices_applied += 1;
        }
    }

    pub fn price(&self, pool: &Pool) -> Option<f64> {
        list_price(&self.snapshot.catalog, Os::Linux, pool.market, &pool.instance_type, &pool.zone)
            .map(|(price, _)| price)
    }

    /// A number from 0 to 99 that depends only on the seed, the pool, the hour and the question.
    fn draw(&self, pool: &Pool, now: Seconds, question: u64) -> u8 {
        let bytes = pool.instance_type.bytes().chain(pool.zone.bytes()).map(u64::from);
        let mixed = bytes
            .chain([now / 3600, question])
            .fold(self.scenario.seed, |seed, next| fastrand::Rng::with_seed(seed ^ next).u64(..));
        (mixed % 100) as u8
    }

    /// Auto Scaling fills the group's emptiest zone first, and moves on if that one is dry.
    pub fn launch(&mut self, index: usize, now: Seconds, nodes_in: impl Fn(&Zone) -> usize) -> Launch {
        let groups = self.snapshot.groups.clone();
        let Some(group) = groups.get(index) else { return Launch::Failed };
        let market = group.next_market();
        let mut zones: Vec<_> = group.zones.iter().collect();
        zones.sort_by_cached_key(|zone| nodes_in(zone));
        let mut is_silent = true;
        for zone in zones {
            let pools =
                group.types.iter().map(|t| Pool { market, instance_type: t.clone(), zone: zone.clone() });
            let (dry, wet): (Vec<_>, Vec<_>) = pools.partition(|pool| {
                market == Market::Spot && self.draw(pool, now, 0) < self.scenario.dry_percent
            });
            is_silent &= dry.iter().all(|pool| self.draw(pool, now, 1) < self.scenario.silent_percent);
            let catalog = &self.snapshot.catalog;
            let is_known =
                |pool: &&Pool| self.price(pool).is_some() && catalog.spec(&pool.instance_type).is_some();
            let usable: Vec<_> =
                wet.iter().filter(is_known).map(|pool| (&pool.instance_type, zone)).collect();
            let taken = self.random.choice(allocation::taken(group, market, &usable, catalog));
            if let Some((instance_type, spec)) =
                taken.and_then(|(t, _)| Some(((*t).clone(), *catalog.spec(t)?)))
            {
                let pool = Pool { market, instance_type, zone: zone.clone() };
                self.resize(index, 1);
                return Launch::Started(pool, spec);
            }
        }
        if is_silent { Launch::Silent } else { Launch::Failed }
    }

    pub fn resize(&mut self, index: usize, by: i32) {
        if let Some(group) = Arc::make_mut(&mut self.snapshot.groups).get_mut(index) {
            group.desired = group.desired.saturating_add_signed(by);
        }
    }

    pub fn record_failure(&mut self, index: usize) {
        let Snapshot { groups, activities, now, .. } = &mut self.snapshot;
        let Some(group) = groups.get(index) else { return };
        let failure = |zone: &Zone| Failure {
            group: group.name.clone(),
            first: *now,
            last: *now,
            zone: Some(zone.clone()),
            subnet: None,
            message: DRY_MESSAGE.to_owned(),
        };
        let failures = &mut Arc::make_mut(activities).failures;
        failures.retain(|old| now.duration_since(old.last) < INTERRUPTION_MEMORY);
        failures.extend(group.zones.iter().map(failure));
    }

    pub fn record_success(&mut self, index: usize, zone: &Zone) {
        let Snapshot { groups, activities, now, .. } = &mut self.snapshot;
        let Some(group) = groups.get(index).filter(|_| !activities.failures.is_empty()) else { return };
        let launches = &mut Arc::make_mut(activities).launches;
        // Old launches matter only as the latest of their group and zone.
        let is_replaced = |old: &InstanceEvent| old.group == group.name && old.zone.as_ref() == Some(zone);
        launches.retain(|old| !is_replaced(old) || (1..3600).contains(&now.duration_since(old.at).as_secs()));
        launches.push(InstanceEvent {
            group: group.name.clone(),
            at: *now,
            instance: None,
            zone: Some(zone.clone()),
            subnet: None,
        });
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
            since: self.time(since),
            last_seen: self.time(now.min(until)),
            ongoing: now < until,
            timed_out,
        };
        let backoffs = Arc::make_mut(&mut self.snapshot.backoffs);
        backoffs.retain(|old| (&old.group, old.timed_out) != (&backoff.group, timed_out));
        backoffs.push(backoff);
    }
}
