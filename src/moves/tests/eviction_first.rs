//! A pod that cannot surge.

use super::{cluster::Life, world::*};
use crate::{
    model::*,
    moves::*,
    simulation::tests::builder::{SPOT, app},
};
use jiff::SignedDuration;
use std::sync::Arc;

#[test]
fn replicas_go_one_at_a_time_each_after_the_last_has_been_replaced() {
    let mut world = World::new(0);
    world.apps[0].life.serves_after = seconds(50);
    world.run_to(Step::Cordoned);
    assert_eq!((world.placeholders.len(), world.evicted.len()), (3, 0));
    world.run_to(Step::Emptied);
    assert_eq!((world.placeholders.len(), world.state(A).unwrap().evictions), (0, 3));
    assert_eq!(world.apps[0].fewest_serving, 2);
}

#[test]
fn the_largest_pod_goes_first_and_other_workloads_do_not_wait_for_its_replacement() {
    let mut world = World::empty();
    for millicpu in [100, 300, 200] {
        world
            .add_app_of(0, &[A, B], |spec| spec.shape = PodShape::plain(millicpu, 100).into())
            .life
            .ready_in = None;
    }
    assert!(world.begin(A));
    world.run_to(Step::Emptied);
    assert_eq!(
        Vec::from_iter(world.evicted.iter().map(|pod| pod.spec.shape.requests.millicpu)),
        [300, 200, 100]
    );
}

#[test]
fn slow_pods_may_take_their_grace_period_and_the_whole_timeout() {
    let mut world = World::new(0);
    let app = &mut world.apps[0];
    (app.replaces_only_when_gone, app.stops_in, app.life) = (true, seconds(118), Life::ready_in(560));
    world.run_to(Step::Emptied);
    assert_eq!((world.evicted.len(), world.apps[0].fewest_serving), (3, 2));
}

#[test]
fn it_needs_a_readiness_probe_and_siblings_whose_nodes_are_there_to_stay() {
    let mut world = World::empty();
    world.add_app_of(0, &[A, B], |spec| spec.lacks_readiness_probe = true);
    assert!(world.blockers(A)[0].contains("has no readiness probe"));

    let mut world = World::empty();
    let spot = world.builder.node(SPOT, &[]);
    world.add_app(0, &[A, &spot]);
    assert!(world.begin(A));
    world.run_to(Step::Cordoned);
    world.give_notice(&spot);
    (0..55).for_each(|_| world.tick());
    assert_eq!(world.evicted, []);
}

#[test]
fn where_its_room_is_taken_while_it_stops_the_node_is_uncordoned_at_once() {
    let mut world = World::new(0);
    (world.apps[0].replaces_only_when_gone, world.apps[0].stops_in) = (true, seconds(20));
    world.run_until(|world, _| !world.evicted.is_empty());
    let (job, began) = (app("job", 3450), world.now);
    world.create(&Pod { node: Some("node-03".into()), ..job });
    assert_eq!(world.run_to_the_end(), Undo::ReplacementHasNoRoom(world.apps[0].workload().clone()));
    assert!(world.now <= began + TICK * 2);
}

#[test]
fn a_refused_eviction_is_tried_again_every_half_minute_with_new_room() {
    let mut world = World::new(0);
    world.allows_evictions = false;
    assert_eq!((world.run_to_the_end(), world.refusals), (Undo::EvictionRefused, 10));
}

#[test]
fn a_workload_that_a_move_left_short_is_left_alone_until_it_is_whole_or_scaled_down() {
    let mends: [fn(&mut World); 2] = [|w| w.apps[0].is_admitted = true, |w| w.replicas(0).desired = 2];
    for mend in mends {
        let mut world = World::new(0);
        world.apps[0].is_admitted = false;
        world.run_to_the_end();
        world.pass(SignedDuration::from_hours(1000));
        world.look();
        assert!(world.blockers(A)[0].ends_with("which has 2 of 3 pods Ready"));
        assert_eq!(world.situation().nodes_to_keep_from_scale_down(), [A.into()].into());
        mend(&mut world);
        (0..50).for_each(|_| world.tick());
        assert_eq!((world.blockers(A), world.backoffs.awaited.len()), (vec![], 0));
        assert_eq!(world.situation().nodes_to_keep_from_scale_down(), [].into());
    }
}

#[test]
fn a_replacement_that_is_ready_only_for_a_while_does_not_count() {
    let mut world = World::new(0);
    world.apps[0].life.crashes_after = Some(seconds(50));
    let why = world.run_to_the_end();
    assert_eq!((why, world.evicted.len()), (Undo::NotReplaced(world.apps[0].workload().clone()), 1));
}

#[test]
fn no_pod_leaves_while_its_only_sibling_keeps_crashing() {
    let mut world = World::empty();
    world.add_app(0, &[A, B]);
    assert!(world.begin(A));
    let life = Life { crashes_after: Some(seconds(40)), ..Life::ready_in(0) };
    world.started.insert(world.pods().on(B)[0].uid.clone(), (world.now, life));
    world.run_to_the_end();
    assert_eq!(world.evicted, []);
}

#[test]
fn a_replica_of_another_revision_does_not_cover_for_a_pod() {
    let mut world = World::empty();
    world.add_app(0, &[A, B]);
    let sibling = world.pods().on(B)[0].uid.clone();
    world.edit_pod(&sibling, |pod| Arc::make_mut(&mut pod.spec).controller.as_mut().unwrap().id += 1);
    assert!(world.blockers(A)[0].ends_with("is in the middle of a rollout"));
}

#[test]
fn a_pod_that_ends_by_itself_in_its_turn_is_no_eviction() {
    let mut world = World::new(0);
    world.run_to(Step::Evicting);
    let count = |how| world.state(A).unwrap().after_departures(|_| how, world.now).evictions;
    assert_eq!([Departure::WithoutEviction, Departure::Evicted].map(count), [0, 1]);
}

#[test]
fn pods_that_share_a_volume_which_only_one_node_can_mount_stay() {
    for is_for_one_node in [true, false] {
        let mut world = World::empty();
        world.add_app(0, &[A, A]);
        for pod in world.pods().on(A).to_vec() {
            world.edit_pod(&pod.uid, |pod| pod.volumes = [PodVolume::Claim("data".into())].into());
        }
        let (mut situation, volume) = (world.situation(), Volume { is_for_one_node, ..Volume::default() });
        Arc::make_mut(&mut situation.cluster.volumes).insert(("apps".into(), "data".into()), volume);
        assert_eq!(situation.moves_to_begin().is_empty(), is_for_one_node);
    }
}

#[test]
fn a_node_that_will_be_thin_once_its_evicted_pod_has_stopped_is_kept_from_scale_down() {
    let mut world = World::empty();
    world.builder.autoscaler.utilization_threshold = 0.5;
    world.add_app_of(1, &[A, B], |spec| spec.shape = PodShape::plain(2500, 100).into());
    let large = world.pods().on(A)[0].uid.clone();
    world.add_app(0, &[A, A]);
    world.backoffs.half_emptied.insert(A.into());
    assert_eq!(world.situation().nodes_to_keep_from_scale_down(), [].into());
    world.terminate(&large, true);
    assert_eq!(world.situation().nodes_to_keep_from_scale_down(), [A.into()].into());
}

#[test]
fn no_fence_goes_by_a_label_that_the_new_node_may_yet_get() {
    const SET_BY_A_DAEMON: &str = "topology.ebs.csi.aws.com/zone";
    let mut world = World::new(0);
    for node in NODES {
        world.builder.draft.edit_node(&node.into(), |node| {
            let labels = Arc::make_mut(&mut node.offer.labels);
            labels.push(Arc::new((SET_BY_A_DAEMON.into(), "us-east-1a".into())));
            labels.sort_by(|a, b| a.0.cmp(&b.0));
        });
    }
    world.run_until(|world, _| !world.fences.is_empty());
    let keys = Vec::from_iter(world.fences.values().map(|(_, fence)| &*fence.topology_key));
    assert!(keys.len() == 1 && keys[0] != SET_BY_A_DAEMON, "{keys:?}");
}

#[test]
fn the_watch_does_not_take_a_room_on_a_broken_node_for_one_that_is_still_starting() {
    let mut world = World::new(0);
    world.run_to(Step::Cordoned);
    let rooms = Vec::from_iter(world.placeholders.keys().map(|uid| world.pods().get(uid).unwrap().clone()));
    rooms.iter().for_each(|room| world.edit_pod(&room.uid, |pod| pod.state = PodState::NotReady));
    for is_unhealthy in [false, true] {
        world
            .builder
            .draft
            .edit_node(rooms[0].node.as_ref().unwrap(), |node| node.is_unhealthy = is_unhealthy);
        let mut situation = world.situation();
        situation.settings.placeholder_namespace = rooms[0].name.namespace.to_string();
        let started = situation.watched_placeholders().into_iter().map(|one| one.runs_on.is_some());
        assert_eq!(Vec::from_iter(started), [is_unhealthy; 3]);
    }
}
