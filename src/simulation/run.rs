//! One strategy through one scenario, a scan at a time.

use super::{
    autoscaler::{Autoscaler, SCAN_INTERVAL, ScaleDown},
    cloud::Cloud,
    fleet::Fleet,
    measure::{Meter, Outcome, SAMPLE_INTERVAL},
    mover::Mover,
    scheduler::Scheduling,
    setup::Setup,
    strategy::Strategy,
};

/// How often a run tells of its progress.
pub const STEPS: u64 = 100;

/// Also gives the cluster and its groups as they are at the end.
pub fn run<'a>(
    strategy: &Strategy,
    setup: &'a Setup,
    step_done: impl Fn(),
) -> (Outcome, Fleet<'a>, Cloud<'a>) {
    let (schedule, mut cloud) = (&setup.schedule, Cloud::new(setup));
    let (mut fleet, mut meter) = (Fleet::new(setup, &mut cloud), Meter::default());
    let (mut autoscaler, mut scale_down) =
        (Autoscaler::new(setup, strategy.ranker.clone()), ScaleDown::new(setup.scenario.seed));
    let (mut scheduler, mut mover) = (
        Scheduling::default(),
        strategy.moves.clone().map(|moves| Mover::new(moves, strategy.planning_interval_factor)),
    );
    if setup.cluster.is_some() {
        autoscaler.reach_minimum_sizes(&mut fleet, &mut cloud);
    }
    let (mut coming, mut steps_done) = (schedule.changes.iter().peekable(), 0);
    for now in (0..=schedule.ends_at).step_by(SCAN_INTERVAL as usize) {
        cloud.advance(now);
        fleet.advance(now);
        while let Some((_, change)) = coming.next_if(|(at, _)| *at <= now) {
            fleet.apply(change, now);
        }
        scheduler.run(&mut fleet, now);
        if let Some(mover) = &mut mover {
            mover.act(&mut fleet, &mut cloud, &autoscaler, &mut scheduler, now);
        }
        autoscaler.scale_up(&mut fleet, &mut cloud, now);
        scale_down.scan(&mut fleet, &mut cloud, autoscaler.tries.last().map(|last| last.at_seconds), now);
        scheduler.run(&mut fleet, now);
        if now.is_multiple_of(SAMPLE_INTERVAL) {
            meter.sample(&fleet, &cloud, now, now >= schedule.grown_at);
            meter.follow_fallback(&fleet, &cloud, setup.scenario.last_drought(now), now);
        }
        while steps_done * schedule.ends_at < now * STEPS {
            steps_done += 1;
            step_done();
        }
    }
    fleet.queue.give_up_all(setup, schedule.ends_at);
    let outcome =
        Outcome { moves: mover.map(|mover| mover.tally), ..meter.finish(strategy, &fleet, autoscaler.tries) };
    (outcome, fleet, cloud)
}
