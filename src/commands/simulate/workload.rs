//! The pods that arrive.

use super::{Scenario, Seconds, Shape};
use crate::model::Resources;

const MINUTE: Seconds = 60;
const HOUR: f64 = 3600.0;
/// After growth, demand falls by this share and comes back, once in each period.
const WAVE_DEPTH: f64 = 0.4;
const WAVE_PERIOD: f64 = 12.0 * HOUR;
const MIXED_SIZES: [(u16, u16); 8] = [
    (250, 512),
    (250, 1024),
    (500, 1024),
    (500, 2048),
    (1000, 2048),
    (1000, 4096),
    (1500, 3072),
    (1500, 6144),
];
const SMALL_SIZES: [(u16, u16); 3] = [(100, 256), (250, 512), (500, 1024)];

#[derive(Clone, Copy, Debug)]
pub struct Pod {
    pub request: Resources,
    pub arrived: Seconds,
    /// How long it runs once it has a node, counted from the end of growth at the earliest.
    pub lifetime: Seconds,
}

/// The pod sizes that fit at least one group.
pub fn menu(shape: Shape, fits: impl Fn(Resources) -> bool) -> Vec<Resources> {
    let sizes = if shape == Shape::Trickle { &SMALL_SIZES[..] } else { &MIXED_SIZES[..] };
    let requests = sizes.iter().map(|(millicpu, mib)| Resources::pod((*millicpu).into(), (*mib).into()));
    requests.filter(|request| fits(*request)).collect()
}

pub struct Workload<'a> {
    scenario: &'a Scenario,
    menu: &'a [Resources],
    random: fastrand::Rng,
    /// When growth ended, and the units that were requested then.
    pub peak: Option<(Seconds, f64)>,
}

impl<'a> Workload<'a> {
    pub fn new(scenario: &'a Scenario, menu: &'a [Resources]) -> Self {
        let peak = (scenario.shape != Shape::Growth).then_some((0, 0.0));
        Self { scenario, menu, random: fastrand::Rng::with_seed(scenario.seed), peak }
    }

    /// `requested` is the units of all running and pending pods.
    pub fn arrivals(&mut self, now: Seconds, requested: f64) -> Vec<Pod> {
        let largest_batch = (self.scenario.nodes as usize / 6).max(4);
        let (replicas, mean_hours) = match (self.scenario.shape, self.peak) {
            (Shape::DrySpot, _) if now == 0 => (12, 1000.0),
            (Shape::Trickle, _) if now.is_multiple_of(2 * MINUTE) => (1, 2.0),
            (Shape::Growth, None) if now.is_multiple_of(MINUTE) => {
                (self.random.usize(1..=largest_batch), 6.0)
            }
            (Shape::Growth, Some((since, peak))) => {
                let dip = (1.0 - (std::f64::consts::TAU * (now - since) as f64 / WAVE_PERIOD).cos()) / 2.0;
                // Demand comes back in batches, as it came.
                let shortfall = peak * (1.0 - WAVE_DEPTH * dip) - requested;
                (
                    if shortfall > largest_batch as f64 / 2.0 {
                        self.random.usize(1..=largest_batch)
                    } else {
                        0
                    },
                    6.0,
                )
            }
            _ => (0, 0.0),
        };
        let Some(request) = (replicas > 0).then(|| self.random.choice(self.menu)).flatten() else {
            return Vec::new();
        };
        let mut lifetime = || (-(1.0 - self.random.f64()).ln() * mean_hours * HOUR) as Seconds;
        (0..replicas).map(|_| Pod { request: *request, arrived: now, lifetime: lifetime() }).collect()
    }
}
