//! When made-up pods arrive and leave.

use super::{DemandChange, PodKinds, Schedule};
use crate::simulation::{Scenario, Seconds, Shape};
use std::{cmp::Reverse, collections::BinaryHeap};

const MINUTE: Seconds = 60;
const HOUR: f64 = 3600.0;
/// After growth, demand falls by this share and comes back, once in each period.
const WAVE_DEPTH: f64 = 0.4;
const WAVE_PERIOD: f64 = 12.0 * HOUR;
/// No pod arrives for this long after growth and before the end, so that the last nodes can boot.
const SETTLING: Seconds = 5 * MINUTE;
/// The share of a node that pods usually request. It turns `--nodes` into an amount of demand.
const USUAL_FILL: f64 = 0.7;
/// Bounds a run whose pods are tiny beside its nodes.
const MAX_PODS_PER_NODE: usize = 30;

#[derive(Clone, Copy, Debug)]
struct Pod {
    /// Its place in the menu.
    kind: usize,
    arrives: Seconds,
    /// Fixed, so that a pod which waited longer is not billed for longer.
    leaves: Seconds,
}

struct Draw<'a> {
    menu: &'a PodKinds,
    random: fastrand::Rng,
    pods: Vec<Pod>,
}

impl Draw<'_> {
    /// Adds replicas of one kind, and returns them.
    fn batch(&mut self, replicas: usize, arrives: Seconds, mean_hours: f64) -> &[Pod] {
        let (kind, before) = (self.menu.pick(self.random.f64()), self.pods.len());
        for _ in 0..replicas {
            let lifetime = (-(1.0 - self.random.f64()).ln() * mean_hours * HOUR) as Seconds;
            self.pods.push(Pod { kind, arrives, leaves: arrives + SETTLING + lifetime });
        }
        self.pods.get(before..).unwrap_or_default()
    }

    fn units(&self, pod: &Pod) -> f64 {
        self.menu.request(pod.kind).units()
    }

    /// Batches come each minute until they add up to `--nodes` nodes. Then demand rises and falls.
    fn growth(&mut self, scenario: &Scenario, node_units: f64) -> Seconds {
        let (nodes, mut now, mut requested) = (scenario.nodes as usize, 0, 0.0);
        let largest_batch = (nodes / 6).max(4);
        while requested < nodes as f64 * node_units * USUAL_FILL
            && self.pods.len() < nodes * MAX_PODS_PER_NODE
        {
            let replicas = self.random.usize(1..=largest_batch);
            let batch = self.batch(replicas, now, 6.0).to_vec();
            requested += batch.iter().map(|pod| self.units(pod)).sum::<f64>();
            now += MINUTE;
        }
        let (peak, grown_at) = (requested, now + SETTLING);
        // No pod ages during growth, so that the fleet reaches its size.
        self.pods.iter_mut().for_each(|pod| pod.leaves += grown_at - pod.arrives);
        let mut leaving: BinaryHeap<_> =
            self.pods.iter().map(|pod| Reverse((pod.leaves, pod.kind))).collect();
        let mean_batch = peak / self.pods.len() as f64 * largest_batch as f64 / 2.0;
        for now in (grown_at..(grown_at + scenario.duration_seconds).saturating_sub(SETTLING)).step_by(10) {
            while let Some(Reverse((_, kind))) = leaving.peek().copied().filter(|first| first.0.0 <= now) {
                requested -= self.menu.request(kind).units();
                leaving.pop();
            }
            let dip = (1.0 - (std::f64::consts::TAU * (now - grown_at) as f64 / WAVE_PERIOD).cos()) / 2.0;
            if peak * (1.0 - WAVE_DEPTH * dip) - requested > mean_batch {
                let replicas = self.random.usize(1..=largest_batch);
                for pod in self.batch(replicas, now, 6.0).to_vec() {
                    requested += self.units(&pod);
                    leaving.push(Reverse((pod.leaves, pod.kind)));
                }
            }
        }
        grown_at
    }
}

impl Schedule {
    /// `node_units` is the size of the fleet's usual node.
    pub fn made_up(scenario: &Scenario, menu: &PodKinds, node_units: f64) -> Self {
        let mut draw = Draw { menu, random: fastrand::Rng::with_seed(scenario.seed), pods: Vec::new() };
        let mut grown_at = 0;
        match scenario.shape {
            Shape::Growth | Shape::DayAndNight => grown_at = draw.growth(scenario, node_units),
            Shape::Trickle => {
                for now in (0..scenario.duration_seconds.saturating_sub(SETTLING).max(1))
                    .step_by(2 * MINUTE as usize)
                {
                    draw.batch(1, now, 2.0);
                }
            }
            Shape::DrySpot => _ = draw.batch(12, 0, 1e6),
        }
        let life = |(replica, pod): (usize, &Pod)| {
            [
                (pod.arrives, DemandChange::Start { kind: pod.kind, replica }),
                (pod.leaves.next_multiple_of(MINUTE), DemandChange::End { replica }),
            ]
        };
        let mut changes = Vec::from_iter(draw.pods.iter().enumerate().flat_map(life));
        changes.sort_by_key(|(at, change)| (*at, matches!(change, DemandChange::Start { .. })));
        let (ends_at, description) = (grown_at + scenario.duration_seconds, menu.description.clone());
        Self { kinds: menu.pods(), changes, grown_at, ends_at, description, ..Self::default() }
    }
}
