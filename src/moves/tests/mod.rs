//! The steps of a move, and what follows from earlier ones.

mod properties;
mod world;

use super::{planner::Blocker, *};
use crate::model::*;
use jiff::SignedDuration;
use std::sync::Arc;
use world::{TICK, TIMEOUT, World, seconds};

fn first_blocker(world: &World, node: &str) -> Option<String> {
    let pod = world.with_rules(|rules| rules.pods_on(node).to_move.remove(0));
    pod.blockers.first().map(|blocker| blocker.describe(&pod.pod.name))
}

#[test]
fn a_move_makes_room_cordons_evicts_one_replica_at_a_time_and_waits_for_the_autoscaler() {
    let mut world = World::new();
    world.apps[0].starts_in = Some(seconds(60));
    world.run_to(Step::Cordoned);
    assert_eq!((world.source("a").placeholders.len(), world.evicted.len()), (3, 0));
    world.run_to(Step::Emptied);
    assert_eq!((world.source("a").placeholders.len(), world.state("a").unwrap().evictions), (0, 3));
    assert_eq!((world.apps[0].fewest_ready, world.apps[0].most_terminating), (2, 1));
}

#[test]
fn the_largest_pod_goes_first_and_other_workloads_do_not_wait_for_its_replacement() {
    let mut world = World::empty();
    for millicpu in [100, 300, 200] {
        world.add_app(millicpu, &["a", "b"]).starts_in = None;
    }
    world.begin("a");
    world.run_to(Step::Emptied);
    assert_eq!(
        Vec::from_iter(world.evicted.iter().map(|pod| pod.spec.shape.requests.millicpu)),
        [300, 200, 100]
    );
}

#[test]
fn slow_pods_may_take_their_grace_period_and_the_whole_timeout() {
    let mut world = World::new();
    let app = &mut world.apps[0];
    (app.replaces_only_when_gone, app.stops_in, app.starts_in) = (true, seconds(118), Some(seconds(560)));
    world.run_to(Step::Emptied);
    assert_eq!((world.evicted.len(), world.apps[0].fewest_ready), (3, 2));
}

#[test]
fn room_that_is_preempted_or_runs_out_is_made_again_before_the_next_eviction() {
    let faults: [fn(&mut World); 2] =
        [|w| w.preempt("a"), |w| w.source("a").placeholders[2].has_failed = true];
    for fault in faults {
        for (is_held, why, evicted) in [(false, Undo::NotRemoved, 3), (true, Undo::Held, 0)] {
            let mut world = World::new();
            world.run_to(Step::Evicting);
            fault(&mut world);
            world.is_held = is_held;
            assert_eq!((world.run_to_the_end(), world.evicted.len()), (why, evicted));
        }
    }
}

#[test]
fn each_fault_undoes_the_move_in_its_own_time() {
    type Fault = fn(&mut World);
    let not_replaced = || Undo::NotReplaced(World::new().apps[0].workload().clone());
    let pod = |number: u8| PodName { namespace: "ns".into(), name: format!("pod-00{number}").into() };
    let cases: [(Step, Fault, Undo, i64, usize); 19] = [
        (Step::MakingRoom, |w| w.has_spot = false, Undo::NoRoom, 10, 0),
        (Step::MakingRoom, |w| w.is_fresh = false, Undo::NoRoom, 10, 0),
        (Step::MakingRoom, |w| w.do_others_wait = true, Undo::NoRoom, 10, 0),
        (Step::MakingRoom, |w| (w.apps[0].desired, w.apps[0].starts_in) = (4, None), Undo::NoRoom, 10, 0),
        (Step::MakingRoom, |w| w.is_held = true, Undo::Held, 0, 0),
        (
            Step::MakingRoom,
            |w| w.preemptible = Some(PodName::default()),
            Undo::CouldPreempt(PodName::default()),
            0,
            0,
        ),
        (Step::MakingRoom, |w| w.source("a").cordon = Cordon::SomeoneElses, Undo::CordonChanged, 0, 0),
        (Step::Cordoned, |w| w.is_held = true, Undo::Held, 0, 0),
        (Step::Cordoned, |w| w.blocker = Some(Blocker::AtMinimum), Undo::Blocked(Blocker::AtMinimum), 0, 0),
        (Step::Evicting, |w| w.has_spot = false, Undo::RoomLost, 0, 0),
        (Step::Evicting, |w| w.allows_evictions = false, Undo::EvictionRefused, 5, 0),
        (Step::Evicting, |w| w.is_room_stolen = true, Undo::PodsPending, 0, 1),
        (Step::Evicting, |w| w.apps[0].starts_in = None, not_replaced(), 12, 1),
        (Step::Evicting, |w| w.apps[0].is_admitted = false, not_replaced(), 12, 1),
        (
            Step::Evicting,
            |w| (w.apps[0].is_admitted, w.knows_replicas) = (false, false),
            not_replaced(),
            12,
            1,
        ),
        (Step::Evicting, |w| w.apps[0].stops_in = seconds(9000), Undo::StuckTerminating(pod(1)), 7, 1),
        (Step::Evicting, |w| w.add_pod(0, |pod| pod.node = Some("a".into())), Undo::NewPod, 0, 0),
        (Step::Evicting, |w| w.is_wanted = false, Undo::TurnedOff, 0, 0),
        (Step::Emptied, |_| {}, Undo::NotRemoved, 60, 3),
    ];
    for (step, fault, why, minutes, evicted) in cases {
        let mut world = World::new();
        world.run_to(step);
        fault(&mut world);
        let began = world.now;
        let outcome =
            (world.run_to_the_end(), world.now.duration_since(began).as_mins(), world.evicted.len());
        assert_eq!(outcome, (why, minutes, evicted));
    }
}

/// `World::evict` checks that each try has had a placeholder of its own.
#[test]
fn a_refused_eviction_is_tried_again_every_half_minute_with_new_room() {
    let mut world = World::new();
    world.allows_evictions = false;
    world.run_to_the_end();
    assert_eq!(world.refusals, 10);
}

#[test]
fn a_workload_that_a_move_left_short_is_left_alone_until_it_is_whole_or_scaled_down() {
    type Mend = fn(&mut World);
    let mends: [(bool, Mend); 3] = [
        (false, |w| w.apps[0].is_admitted = true),
        (true, |w| w.apps[0].is_admitted = true),
        (true, |w| w.apps[0].desired = 2),
    ];
    for (knows_replicas, mend) in mends {
        let mut world = World::new();
        (world.apps[0].is_admitted, world.knows_replicas) = (false, knows_replicas);
        world.run_to_the_end();
        world.pass(SignedDuration::from_hours(1000));
        world.look();
        assert!(first_blocker(&world, "a").unwrap().ends_with("which has 2 of 3 pods Ready"));
        mend(&mut world);
        (0..20).for_each(|_| world.tick());
        assert_eq!((first_blocker(&world, "a"), world.backoffs.awaited.len()), (None, 0));
    }
}

#[test]
fn a_replacement_that_is_ready_only_for_a_moment_does_not_count() {
    let mut world = World::new();
    while world.cluster.pods.on(world::SPOT).iter().all(|pod| pod.ready_since().is_none()) {
        world.tick();
    }
    (0..4).for_each(|_| world.tick());
    let replacement = world.cluster.pods.on(world::SPOT)[0].uid.clone();
    world.edit_pod(&replacement, |pod| pod.state = PodState::NotReady);
    world.apps[0].starts_in = None;
    world.run_to_the_end();
    assert_eq!(world.evicted.len(), 1);
}

#[test]
fn no_pod_leaves_while_its_only_sibling_keeps_crashing() {
    let mut world = World::empty();
    world.add_app(100, &["a", "b"]).starts_in = None;
    world.begin("a");
    for tick in 0..600 {
        let since = world.now - TICK * (tick % 10);
        world.edit_pod(&"pod-002".into(), |pod| {
            pod.state = if tick % 10 < 4 { PodState::Ready { since } } else { PodState::NotReady }
        });
        world.tick();
    }
    assert_eq!((world.state("a"), world.evicted.len()), (None, 0));
}

#[test]
fn a_replica_of_another_revision_does_not_cover_for_a_pod() {
    let mut world = World::empty();
    world.add_app(100, &["a", "b"]);
    world
        .edit_pod(&"pod-002".into(), |pod| Arc::make_mut(&mut pod.spec).controller.as_mut().unwrap().id += 1);
    assert!(first_blocker(&world, "a").unwrap().ends_with("is in the middle of a rollout"));
}

#[test]
fn a_thin_node_that_holds_every_replica_of_a_workload_is_kept_from_the_autoscaler() {
    let mut world = World::empty();
    world.add_app(100, &["a", "a"]);
    world.add_app(100, &["b", "c"]);
    let is_unsafe = |(node, is_thin)| world.with_rules(|rules| rules.is_unsafe_to_scale_down(node, is_thin));
    assert_eq!([("a", true), ("a", false), ("b", true)].map(is_unsafe), [true, false, false]);
}

#[test]
fn only_an_eviction_by_someone_else_keeps_the_cordon() {
    for was_evicted in [false, true] {
        let mut world = World::new();
        world.run_to(Step::Evicting);
        world.terminate(&"pod-003".into(), was_evicted);
        world.pass(seconds(10));
        world.run_to(Step::Emptied);
        let state = world.state("a").unwrap();
        assert_eq!((state.is_drained_by_others, state.evictions), (was_evicted, 2));
    }
}

#[test]
fn a_group_that_shrinks_right_after_the_last_eviction_does_not_undo_the_move() {
    let mut world = World::new();
    for _ in 0..200 {
        world.pass(TICK);
        world.blocker = (world.evicted.len() == 3).then_some(Blocker::AtMinimum);
        world.look();
    }
    assert_eq!(world.state("a").map(|state| state.step), Some(Step::Emptied));
}

#[test]
fn an_emptied_node_takes_no_slot_and_pauses_moves_after_half_an_hour() {
    let (mut world, settings) = (World::new(), MoveSettings::default());
    let slots = |world: &World| free_slots([world.state("a").as_ref()].into_iter(), &settings, 3);
    assert_eq!(slots(&world), 0);
    world.run_to(Step::Emptied);
    let state = world.state("a").unwrap();
    let is_paused = |minutes| {
        pause(
            [&state].into_iter(),
            &world.backoffs,
            &settings,
            world.now + SignedDuration::from_mins(minutes),
        )
        .is_some()
    };
    assert_eq!((slots(&world), [29, 31].map(is_paused)), (1, [false, true]));
}

#[test]
fn undone_moves_back_off_ever_longer_and_count_once_where_they_ran_side_by_side() {
    let at = |minutes| jiff::Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes);
    let mut backoffs = Backoffs::default();
    backoffs.note_step(&"a".into(), Step::Undone, Pauses::Nothing, None, TIMEOUT, at(0));
    assert_eq!(backoffs.paused_until(at(0)), None);
    for (minutes, of_all, of_node) in [(0, 10, 60), (60, 20, 120), (180, 40, 240)] {
        backoffs.note_step(&"a".into(), Step::Undone, Pauses::AllMoves, None, TIMEOUT, at(minutes));
        let of = |node| backoffs.node_paused_until(node, at(minutes));
        let expected = (Some(at(minutes + of_all)), Some(at(minutes + of_node)), None);
        assert_eq!((backoffs.paused_until(at(minutes)), of("a"), of("b")), expected);
    }

    let mut side_by_side = Backoffs::default();
    for minutes in [0, 0, 1, 2] {
        side_by_side.note_step(&"a".into(), Step::Undone, Pauses::AllMoves, None, TIMEOUT, at(minutes));
    }
    assert_eq!(side_by_side.paused_until(at(2)), Some(at(12)));
}

#[test]
fn a_pod_is_moved_at_most_twice_in_an_hour() {
    let mut world = World::new();
    let note_emptied = |world: &mut World| {
        world.run_to(Step::Emptied);
        (0..20).for_each(|_| world.tick());
        let state = world.state("a").unwrap();
        let evicted = Some((&state.hops, state.evicting_from.unwrap()));
        world.backoffs.note_step(&"a".into(), Step::Emptied, Pauses::Nothing, evicted, TIMEOUT, world.now);
        world.undo("a", Undo::Stopping);
        Vec::from_iter(world.cluster.pods.on(world::SPOT).iter().map(Arc::clone))
    };
    for pod in note_emptied(&mut world) {
        assert!(!world.backoffs.was_moved_twice(&pod));
        world.edit_pod(&pod.uid, |pod| pod.node = Some("a".into()));
    }
    assert!(world.begin("a"));
    let pod = note_emptied(&mut world).remove(0);
    let is_held_after = |minutes| {
        world.backoffs.expire(TIMEOUT, world.now + SignedDuration::from_mins(minutes));
        world.backoffs.was_moved_twice(&pod)
    };
    assert_eq!([59, 63].map(is_held_after), [true, false]);
}

#[test]
fn a_move_that_version_1_stored_is_carried_on_without_a_second_pod_going_down() {
    let node: serde_json::Value =
        serde_json::from_str(include_str!("../../../tests/data/moving-node-v1.json")).unwrap();
    let stored = node["metadata"]["annotations"][MOVE_ANNOTATION].as_str().unwrap();
    let state = Move::parse(stored).unwrap();
    assert_eq!(
        (state.step, state.evictions, state.pods.len(), state.to.as_deref().unwrap()),
        (Step::Evicting, 1, 3, "spot-m5-a")
    );

    let mut world = World::new();
    world.now = state.since;
    world.cluster.pods = Arc::default();
    for uid in state.pods.iter().filter(|uid| state.leaving.as_ref() != Some(uid)) {
        let (node, ready) = (Some("a".into()), PodState::Ready { since: state.since - TIMEOUT });
        world.add_pod(0, |pod| (pod.uid, pod.node, pod.state) = (uid.clone(), node, ready));
    }
    (world.source("a").stored, world.source("a").cordon) = (Some(stored.to_owned()), Cordon::Ours);
    world.run_to(Step::Emptied);
    let state = world.state("a").unwrap();
    assert_eq!((state.evictions, state.is_drained_by_others, world.apps[0].fewest_ready), (3, false, 2));
}

#[test]
fn a_move_of_version_2_opens_as_a_return_to_spot() {
    let stored = r#"{"version":2,"owner":"kube-system/x","step":"cordoned","since":"2026-12-29T11:33:13Z","to":"spot-m5-a","new_nodes":1,
        "hourly_saving":0.1208,"targets":["spot-m5-a"],"only_on":[],"placeholder_namespace":"p","pods":["a"],"leaving":null,"rooms":[],
        "turn_began":null,"evicting_from":null,"hops":{},"evictions":0,"awaited":[],"is_drained_by_others":false}"#;
    let state = Move::parse(stored).unwrap();
    assert_eq!(
        (state.reason, state.to.as_deref(), state.pods.len()),
        (crate::model::MoveReason::ReturnToSpot, Some("spot-m5-a"), 1)
    );
}

#[test]
fn a_pod_that_ends_by_itself_in_its_turn_is_no_eviction() {
    let mut world = World::new();
    world.run_to(Step::Evicting);
    let state = world.state("a").unwrap();
    let in_its_turn = Move { leaving: state.pods.first().cloned(), evictions: 0, ..state };
    let count = |how| in_its_turn.after_departures(|_| how, world.now).evictions;
    assert_eq!([Departure::WithoutEviction, Departure::Evicted].map(count), [0, 1]);
}
