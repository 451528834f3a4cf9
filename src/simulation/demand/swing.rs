//! The cluster's own pods, with workloads that shrink and swell once a day.

use super::{DemandChange, Schedule};
use crate::{
    inputs::snapshot::running::RunningCluster,
    model::{text::counted, *},
    simulation::{Scenario, Seconds},
};
use serde::Serialize;
use std::{
    collections::BTreeMap,
    f64::consts::{PI, TAU},
    str::FromStr,
};

const DAY: f64 = crate::simulation::DAY as f64;
const STEP: Seconds = 15 * 60;
/// Nothing changes this near the end, so that the last pods can get their nodes.
const SETTLING: Seconds = 30 * 60;
/// Each workload's day is ahead or behind by up to this share of a day, and by less with a shorter ramp.
const LARGEST_SHIFT: f64 = 1.5 / 24.0;
/// Without an HPA, a Deployment of this size is taken to be sized for availability, and not for load.
const FEWEST_REPLICAS: u32 = 2;
const HIGHEST_PERCENT: u32 = 400;

/// How far a workload's replicas fall and rise each day, in percent of those that it has now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Swing {
    pub low_percent: u32,
    pub high_percent: u32,
    /// Only an HPA shows that a workload's size changes. A user who gives a swing knows that of the others too.
    pub needs_an_hpa: bool,
}

impl Default for Swing {
    fn default() -> Self {
        Self { low_percent: 70, high_percent: 130, needs_an_hpa: true }
    }
}

impl FromStr for Swing {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let percent = |text: &str| text.trim().trim_end_matches('%').parse::<u32>().ok();
        let ends = match text.split_once('-') {
            Some((low, high)) => percent(low).zip(percent(high)),
            None => percent(text).and_then(|share| Some((100_u32.checked_sub(share)?, 100 + share))),
        };
        let ends = ends.filter(|(low, high)| *low <= 100 && (100..=HIGHEST_PERCENT).contains(high));
        ends.map(|(low_percent, high_percent)| Self { low_percent, high_percent, needs_an_hpa: false }).ok_or_else(|| {
            format!("give a share up to 100%, such as 30%, or a range that has 100 in it and ends by {HIGHEST_PERCENT}, such as 40-100")
        })
    }
}

impl Swing {
    /// What a run assumes, where so many workloads change their size.
    pub fn describe(self, workloads: usize) -> String {
        let (Self { low_percent, high_percent, .. }, which) = (self, counted(workloads, "workload"));
        let range = format!("between {low_percent}% and {high_percent}% of the present replicas each day");
        match (workloads, self.needs_an_hpa) {
            (0, true) => {
                "a steady load, since no workload has an HPA that could scale it (see --swing)".to_owned()
            }
            (_, true) => format!("the {which} with an HPA going {range} (see --swing)"),
            (_, false) => format!("{which} going {range} (--swing), within any HPA's bounds"),
        }
    }

    /// A sine wave that starts at the present size, on its way down. Under a `ramp` of 1, it is steeper and has flat ends.
    fn level(self, days: f64, ramp: f64) -> f64 {
        let (low, high) = (f64::from(self.low_percent) / 100.0, f64::from(self.high_percent) / 100.0);
        let (middle, reach, flat_from) =
            ((low + high) / 2.0, (high - low) / 2.0, (ramp * PI / 2.0).sin().max(1e-6));
        let start = (numbers::ratio(1.0 - middle, reach).unwrap_or(0.0) * flat_from).clamp(-1.0, 1.0).asin();
        middle + reach * ((PI - start + TAU * days).sin() / flat_from).clamp(-1.0, 1.0)
    }
}

/// `None` for a workload that keeps its size.
fn range_of(pods: &[&Pod], hpa: Option<ReplicaBounds>, swing: Swing) -> Option<(u32, u32)> {
    let (workload, present) = (pods.first()?.workload()?, pods.len() as u32);
    let range = match hpa {
        // A further replica would need a volume of its own, whose zone nothing tells.
        _ if pods.iter().any(|pod| pod.volumes.iter().any(|volume| *volume != PodVolume::Ephemeral)) => None,
        Some(ReplicaBounds { min, max }) => Some((min.max(1).min(present), max.max(present))),
        None if swing.needs_an_hpa => None,
        None => (present > FEWEST_REPLICAS && ["Deployment", "Rollout"].contains(&&*workload.kind))
            .then_some((FEWEST_REPLICAS, u32::MAX)),
    };
    range.filter(|(min, max)| min < max)
}

impl Schedule {
    /// `has_a_group` says whether some group's nodes could run a pod.
    pub fn of_cluster(
        cluster: &RunningCluster,
        scenario: &Scenario,
        has_a_group: impl Fn(&Pod) -> bool,
    ) -> Self {
        let mut running = Vec::from_iter(
            cluster.pods.iter().flat_map(|alike| alike.replicas.iter().map(|one| alike.pod(one))),
        );
        let has_a_node = |pod: &Pod| pod.node.as_ref().is_some_and(|node| cluster.nodes.contains_key(node));
        running.iter_mut().filter(|pod| !has_a_node(pod)).for_each(|pod| pod.node = None);
        let left_out = running.extract_if(.., |pod| pod.node.is_none() && !has_a_group(pod)).count();
        let mut by_workload = BTreeMap::<&Workload, Vec<&Pod>>::new();
        for (workload, pod) in running.iter().filter_map(|pod| Some((pod.workload()?, pod))) {
            by_workload.entry(workload).or_default().push(pod);
        }
        let hpas = BTreeMap::from_iter(
            cluster.workloads.iter().filter_map(|one| Some((&one.workload, one.bounds?))),
        );
        let (mut random, mut next_id) = (fastrand::Rng::with_seed(scenario.seed), running.len());
        let (mut kinds, mut changes, ends_at) = (Vec::new(), Vec::new(), scenario.duration_seconds);
        let ramp = (scenario.ramp_seconds as f64 / (DAY / 2.0)).min(1.0);
        for (workload, pods) in &by_workload {
            let newest = pods.first().filter(|pod| has_a_group(pod));
            let Some((newest, (min, max))) =
                newest.zip(range_of(pods, hpas.get(workload).copied(), scenario.swing))
            else {
                continue;
            };
            let (kind, mut size, shift) =
                (kinds.len(), pods.len(), (random.f64() * 2.0 - 1.0) * LARGEST_SHIFT);
            kinds.push(Pod { node: None, ..(*newest).clone() });
            for at in (STEP..ends_at.saturating_sub(SETTLING)).step_by(STEP as usize) {
                let level = scenario.swing.level(at as f64 / DAY + shift * ramp, ramp);
                let wanted = ((pods.len() as f64 * level).round() as u32).clamp(min, max) as usize;
                changes.extend(
                    (wanted < size).then(|| (at, DemandChange::ScaleIn { kind, count: size - wanted })),
                );
                let added = wanted.saturating_sub(size);
                changes.extend(
                    (next_id..next_id + added).map(|replica| (at, DemandChange::Start { kind, replica })),
                );
                (size, next_id) = (wanted, next_id + added);
            }
        }
        changes.sort_by_key(|(at, _)| *at);
        let description = format!("those of your cluster, with {}", scenario.swing.describe(kinds.len()));
        Self { running, kinds, changes, grown_at: 0, ends_at, description, left_out }
    }

    /// Gives each workload its first size again before the end, so that another run can go on from there.
    pub fn end_as_it_began(&mut self) {
        let mut added = vec![0; self.kinds.len()];
        for (_, change) in &self.changes {
            let (kind, by) = match *change {
                DemandChange::Start { kind, .. } => (kind, 1),
                DemandChange::ScaleIn { kind, count } => (kind, -count.cast_signed()),
                _ => continue,
            };
            added.get_mut(kind).into_iter().for_each(|added| *added += by);
        }
        let (at, mut ids) = (self.ends_at.saturating_sub(SETTLING), self.pod_count()..);
        for (kind, added) in added.into_iter().enumerate() {
            let count = isize::unsigned_abs(added);
            if added > 0 {
                self.changes.push((at, DemandChange::ScaleIn { kind, count }));
            } else {
                self.changes.extend(
                    ids.by_ref().take(count).map(|replica| (at, DemandChange::Start { kind, replica })),
                );
            }
        }
    }
}
