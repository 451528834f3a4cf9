//! One strategy through one scenario, a scan at a time.

use super::{
    autoscaler::{Autoscaler, SCAN_INTERVAL},
    cloud::Cloud,
    fleet::Fleet,
    measure::{Meter, Outcome, SAMPLE_INTERVAL},
    ranker::Ranker,
    setup::Setup,
};

pub fn run(name: &'static str, ranker: Ranker, setup: &Setup) -> Outcome {
    let workload = &setup.workload;
    let (mut cloud, mut fleet, mut meter) = (Cloud::new(setup), Fleet::new(setup), Meter::default());
    let mut autoscaler = Autoscaler::new(setup, ranker);
    let mut coming = workload.pods.iter().copied().peekable();
    for now in (0..=workload.ends_at).step_by(SCAN_INTERVAL as usize) {
        cloud.advance(now);
        let is_sampled = now.is_multiple_of(SAMPLE_INTERVAL);
        if is_sampled {
            fleet.finish_pods(now);
        }
        fleet.schedule(std::iter::from_fn(|| coming.next_if(|pod| pod.arrives <= now)), now);
        autoscaler.scale_up(&mut fleet, &mut cloud, now);
        autoscaler.scale_down(&mut fleet, &mut cloud, now);
        if is_sampled {
            meter.sample(&fleet, &cloud, now, now >= workload.grown_at);
        }
    }
    meter.finish(name, fleet, autoscaler.tries, workload.ends_at)
}
