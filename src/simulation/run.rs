//! One strategy through one scenario, a scan at a time.

use super::{
    autoscaler::{Autoscaler, SCAN_INTERVAL},
    cloud::Cloud,
    fleet::Fleet,
    measure::{Meter, Outcome, SAMPLE_INTERVAL},
    mover::Mover,
    ranker::Ranker,
    setup::Setup,
};

pub fn run(name: &'static str, ranker: Ranker, mut mover: Option<Mover>, setup: &Setup) -> Outcome {
    let workload = &setup.workload;
    let (mut cloud, mut fleet, mut meter) = (Cloud::new(setup), Fleet::new(setup), Meter::default());
    let mut autoscaler = Autoscaler::new(setup, ranker);
    let mut coming = workload.pods.iter().copied().peekable();
    for now in (0..=workload.ends_at).step_by(SCAN_INTERVAL as usize) {
        cloud.advance(now);
        let is_sampled = now.is_multiple_of(SAMPLE_INTERVAL);
        if is_sampled {
            fleet.remove_pods(|pod| pod.leaves <= now, now);
        }
        fleet.schedule(std::iter::from_fn(|| coming.next_if(|pod| pod.arrives <= now)), now);
        if let Some(mover) = &mut mover {
            mover.act(&mut fleet, &mut cloud, &autoscaler, now);
        }
        autoscaler.scale_up(&mut fleet, &mut cloud, now);
        autoscaler.scale_down(&mut fleet, &mut cloud, now);
        if is_sampled {
            meter.sample(&fleet, &cloud, now, now >= workload.grown_at);
            meter.follow_fallback(&fleet, &cloud, setup.scenario.last_drought(now), now);
        }
    }
    fleet.remove_pods(|pod| setup.menu.is_placeholder(pod.kind), workload.ends_at);
    Outcome {
        returns: mover.map(|mover| mover.tally),
        ..meter.finish(name, fleet, autoscaler.tries, workload.ends_at)
    }
}
