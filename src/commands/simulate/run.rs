//! One strategy through one scenario, a scan at a time.

use super::{
    Scenario, Seconds,
    autoscaler::{Autoscaler, SCAN_INTERVAL},
    cloud::{Cloud, Offer},
    fleet::Fleet,
    measure::{Meter, Outcome, SAMPLE_INTERVAL},
    ranker::Ranker,
    workload::Workload,
};
use crate::{model::Resources, ranking::snapshot::Snapshot};

/// Growth is given up once a pod has waited this long: the groups are full, or dry.
const GIVE_UP_AFTER: Seconds = 2 * 3600;

pub fn run(
    name: &'static str,
    ranker: Ranker,
    snapshot: &Snapshot,
    offers: &[Offer],
    menu: &[Resources],
    scenario: &Scenario,
) -> Outcome {
    let mut cloud = Cloud::new(snapshot, scenario);
    let mut workload = Workload::new(scenario, menu);
    let mut autoscaler = Autoscaler::new(offers, ranker, scenario.seed);
    let (mut fleet, mut meter) = (Fleet::default(), Meter::default());
    let mut now = 0;
    loop {
        cloud.advance(now);
        let is_full = workload.peak.is_none() && fleet.nodes.len() >= scenario.nodes as usize;
        if !is_full {
            fleet.pending.extend(workload.arrivals(now, fleet.requested_units()));
        }
        fleet.schedule(now);
        let has_stalled = fleet.pending.first().is_some_and(|pod| now - pod.arrived > GIVE_UP_AFTER);
        if workload.peak.is_none() && ((is_full && fleet.pending.is_empty()) || has_stalled) {
            workload.peak = Some((now, fleet.requested_units()));
        }
        autoscaler.scale_up(&mut fleet, &mut cloud, now);
        autoscaler.scale_down(&mut fleet, &mut cloud, now);
        if now.is_multiple_of(SAMPLE_INTERVAL) {
            meter.sample(&fleet, &cloud, now, workload.peak.is_some());
            if let Some((since, _)) = workload.peak {
                if now >= since + scenario.duration_seconds {
                    return meter.finish(name, fleet, autoscaler.tries, now);
                }
                fleet.finish_pods(since, now);
            }
        }
        now += SCAN_INTERVAL;
    }
}
