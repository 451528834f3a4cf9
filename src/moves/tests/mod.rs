//! The steps of a move, and what follows from earlier ones.

mod cluster;
mod eviction_first;
mod properties;
mod stored;
mod surge;
mod world;

use super::{Blocker, *};
use crate::{
    model::*,
    simulation::tests::builder::{ON_DEMAND, SPOT},
};
use jiff::SignedDuration;
use std::sync::Arc;
use world::*;

fn hold_spot(world: &mut World) {
    world.builder.group(SPOT).stopped = Some(Stopped::LaunchSuspended);
    world.decision = None;
}

fn need_every_node(world: &mut World) {
    world.builder.group(ON_DEMAND).min_size = 3;
    world.decision = None;
}

#[test]
fn room_that_is_preempted_is_made_again_before_the_next_pod_goes() {
    let mut world = World::new(1);
    world.run_until(|world, _| world.evicted.len() == 1);
    Vec::from_iter(world.placeholders.keys().cloned()).iter().for_each(|uid| world.delete_placeholder(uid));
    world.run_to(Step::Emptied);
    assert_eq!(world.evicted.len(), 3);
}

#[test]
fn each_fault_undoes_the_move_in_its_own_time() {
    type Fault = fn(&mut World);
    let workload = || World::new(0).apps[0].workload().clone();
    let first_pod = || PodName { namespace: "apps".into(), name: "app0-0".into() };
    let arrive: Fault = |w| drop(w.create(&Pod { node: Some(A.into()), ..w.apps[0].template.clone() }));
    let cases: [(Step, Fault, Undo, i64, usize); 13] = [
        (Step::MakingRoom, |w| w.has_spot = false, Undo::NoRoom(first_pod()), 10, 0),
        (Step::MakingRoom, |w| w.seen = |seen| seen.are_sources_fresh = false, Undo::Stale, 10, 0),
        (Step::MakingRoom, hold_spot, Undo::Held, 0, 0),
        (
            Step::MakingRoom,
            |w| w.seen = |seen| seen.preempting_priority = Some(1),
            Undo::CouldPreempt(first_pod()),
            0,
            0,
        ),
        (Step::MakingRoom, |w| _ = w.cordoned_by_others.insert(A.into()), Undo::CordonChanged, 0, 0),
        (Step::Cordoned, need_every_node, Undo::Blocked(Blocker::AtMinimum), 0, 0),
        (Step::Cordoned, |w| w.allows_evictions = false, Undo::EvictionRefused, 5, 0),
        (Step::Evicting, |w| w.apps[0].life.ready_in = None, Undo::NotReplaced(workload()), 13, 1),
        (Step::Evicting, |w| w.apps[0].is_admitted = false, Undo::NoReplacement(workload()), 0, 1),
        (Step::Evicting, |w| w.apps[0].stops_in = seconds(9000), Undo::StuckTerminating(first_pod()), 7, 1),
        (Step::Evicting, arrive, Undo::NewPod, 0, 1),
        (Step::Evicting, |w| w.seen = |seen| seen.settings.return_to_spot = false, Undo::TurnedOff, 0, 1),
        (Step::Emptied, |_| {}, Undo::NotRemoved, 60, 3),
    ];
    for (step, fault, why, minutes, evicted) in cases {
        let mut world = World::new(0);
        world.run_to(step);
        fault(&mut world);
        let began = world.now;
        let outcome =
            (world.run_to_the_end(), world.now.duration_since(began).as_mins(), world.evicted.len());
        assert_eq!(outcome, (why, minutes, evicted));
    }
}

#[test]
fn a_move_that_runs_out_of_time_names_the_pod_that_it_waited_for() {
    let mut world = World::new(0);
    (world.replicas(0).desired, world.apps[0].life.ready_in) = (4, None);
    let began = world.now;
    let why = world.run_to_the_end().to_string();
    assert!(why.contains("apps/app0") && !why.contains("room"), "{why}");
    assert_eq!((world.now.duration_since(began).as_mins(), world.evicted.len()), (10, 0));
}

#[test]
fn an_emptied_node_waits_as_long_as_the_autoscalers_flags_make_it() {
    let mut world = World::empty();
    world.builder.autoscaler.unneeded_time = SignedDuration::from_hours(2);
    world.add_app(1, &[A, B]);
    assert!(world.begin(A));
    world.run_to(Step::Emptied);
    let is_waiting_after = |minutes| {
        world.pass(SignedDuration::from_mins(minutes));
        world.look();
        world.state(A).is_some()
    };
    assert_eq!([135, 60].map(is_waiting_after), [true, false]);
}

#[test]
fn an_emptied_node_is_given_back_to_pods_that_have_waited_five_minutes_for_one() {
    let mut world = World::new(1);
    world.run_to(Step::Emptied);
    let (shape, since) = (PodShape::plain(500, 500).into(), world.now);
    Arc::make_mut(&mut world.builder.snapshot.demand).waiting.push(WaitingPods { shape, count: 1, since });
    world.decision = None;
    let why = world.run_to_the_end();
    assert_eq!((why, world.now.duration_since(since).as_mins()), (Undo::Blocked(Blocker::OthersWaiting), 5));
}

#[test]
fn a_thin_node_that_holds_every_replica_of_a_workload_is_kept_from_the_autoscaler() {
    let mut world = World::empty();
    world.add_app(0, &[A, A]);
    world.add_app(0, &NODES[1..]);
    let situation = world.situation();
    let is_unsafe =
        |(node, is_thin)| situation.rules(&situation.cluster).is_unsafe_to_scale_down(node, is_thin);
    assert_eq!([(A, true), (A, false), (B, true)].map(is_unsafe), [true, false, false]);
}

#[test]
fn only_an_eviction_by_someone_else_keeps_the_cordon() {
    for was_evicted in [false, true] {
        let mut world = World::new(0);
        world.run_to(Step::Evicting);
        world.terminate(&"app0-2".into(), was_evicted);
        world.tick();
        let state = world.state(A).unwrap();
        assert_eq!((state.is_drained_by_others, state.evictions), (was_evicted, 1));
    }
}

#[test]
fn a_group_that_shrinks_right_after_the_last_eviction_does_not_undo_the_move() {
    let mut world = World::new(1);
    world.run_until(|world, _| world.evicted.len() == 3);
    need_every_node(&mut world);
    world.run_to(Step::Emptied);
}

#[test]
fn an_emptied_node_takes_no_slot_and_pauses_moves_after_half_an_hour() {
    let (mut world, settings) = (World::new(1), MoveSettings::default());
    let slots = |world: &World| free_slots(world.state(A).iter(), &settings, 3);
    assert_eq!(slots(&world), 0);
    world.run_to(Step::Emptied);
    let is_paused = |minutes| {
        let then = world.now + SignedDuration::from_mins(minutes);
        pause(world.state(A).iter(), &world.backoffs, &settings, then).is_some()
    };
    assert_eq!((slots(&world), [29, 31].map(is_paused)), (1, [false, true]));
}

#[test]
fn undone_moves_back_off_ever_longer_and_count_once_where_they_ran_side_by_side() {
    let at = |minutes| jiff::Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes);
    let mut backoffs = Backoffs::default();
    backoffs.note_step(&"a".into(), Step::Undone, Setback::None, None, TIMEOUT, at(0));
    assert_eq!(backoffs.paused_until(at(0)), None);
    for (minutes, of_all, of_node) in [(0, 10, 60), (60, 20, 120), (180, 40, 240)] {
        backoffs.note_step(&"a".into(), Step::Undone, Setback::Failure, None, TIMEOUT, at(minutes));
        let of = |node| backoffs.node_paused_until(node, at(minutes));
        let expected = (Some(at(minutes + of_all)), Some(at(minutes + of_node)), None);
        assert_eq!((backoffs.paused_until(at(minutes)), of("a"), of("b")), expected);
    }

    backoffs.note_step(&"a".into(), Step::Undone, Setback::Change, None, TIMEOUT, at(500));
    assert_eq!(backoffs.paused_until(at(500)), Some(at(510)));

    let uneven = Undo::Blocked(Blocker::FullerZone("us-east-1a".into()));
    backoffs.note(&"c".into(), Step::Undone, None, Some(&uneven), TIMEOUT, at(600));
    assert_eq!(
        (backoffs.paused_until(at(600)), backoffs.node_paused_until("c", at(600))),
        (None, Some(at(660)))
    );

    let mut side_by_side = Backoffs::default();
    for minutes in [0, 0, 1, 2] {
        side_by_side.note_step(&"a".into(), Step::Undone, Setback::Failure, None, TIMEOUT, at(minutes));
    }
    assert_eq!(side_by_side.paused_until(at(2)), Some(at(12)));
}

#[test]
fn a_pod_is_moved_at_most_twice_in_an_hour() {
    let mut world = World::new(1);
    let move_and_come_back = |world: &mut World| {
        world.run_to(Step::Emptied);
        world.undo(&A.into(), Undo::Stopping);
        let moved = world.pods().of(world.apps[0].workload()).to_vec();
        moved.iter().for_each(|pod| world.edit_pod(&pod.uid, |pod| pod.node = Some(A.into())));
        world.pass(TIMEOUT / 5);
        Arc::clone(&moved[0])
    };
    let pod = move_and_come_back(&mut world);
    assert!(!world.backoffs.was_moved_twice(&pod) && world.begin(A));
    let pod = move_and_come_back(&mut world);
    let is_held_after = |minutes| {
        world.backoffs.expire(TIMEOUT, world.now + SignedDuration::from_mins(minutes));
        world.backoffs.was_moved_twice(&pod)
    };
    assert_eq!([59, 63].map(is_held_after), [true, false]);
}
