//! A pod whose replacement starts first.

use super::{cluster::Life, world::*};
use crate::{model::*, moves::*, simulation::tests::builder::SPOT};
use std::sync::Arc;

fn until_a_replacement_has_a_node(world: &mut World) {
    world.run_until(|_, state| !state.replacements.is_empty());
}

#[test]
fn a_pod_goes_only_once_its_replacement_has_been_ready_for_long_enough() {
    for (has_probe, min_ready, expected) in
        [(true, 0, 60), (true, 100, 100), (false, 0, 180), (false, 200, 200)]
    {
        let mut world = World::empty();
        world.add_app_of(1, &[A, B], |spec| spec.lacks_readiness_probe = !has_probe);
        world.replicas(0).min_ready = seconds(min_ready);
        assert!(world.begin(A));
        world.run_until(|world, _| !world.evicted.is_empty());
        let ready_since = world.pods().iter().filter_map(|pod| pod.ready_since()).max().unwrap();
        let waited = world.now.duration_since(ready_since).as_secs();
        assert!((expected..expected + 5).contains(&waited), "{waited} for {expected}");
    }
}

#[test]
fn a_workload_has_at_most_its_max_surge_of_extra_pods_and_never_fewer_serving() {
    for max_surge in [1, 2, 3] {
        let mut world = World::new(max_surge);
        world.apps[0].life.serves_after = seconds(50);
        world.run_to(Step::Emptied);
        assert_eq!((world.apps[0].most_isolated, world.apps[0].fewest_serving), (max_surge, 3));
        assert_eq!((world.state(A).unwrap().evictions, world.placeholders.len()), (3, 0));
    }
}

#[test]
fn workloads_go_side_by_side_and_none_is_evicted_unless_all_replacements_serve() {
    for (ready_in, evicted) in [(Some(seconds(20)), 4), (None, 0)] {
        let mut world = World::empty();
        for max_surge in [1, 1, 0] {
            world.add_app(max_surge, &[A, B]);
        }
        world.add_app(1, &[A]).life.ready_in = ready_in;
        assert!(world.begin(A));
        world.run_until(|world, _| world.pods().isolated().len() == 3);
        assert!(world.state(A).is_some() && world.evicted.is_empty());
        world.run_to_the_end();
        assert_eq!(world.evicted.len(), evicted);
    }
}

#[test]
fn on_any_trouble_the_pod_is_put_back_and_its_replacement_is_the_one_to_go() {
    type Fault = fn(&mut World);
    let workload = || World::new(1).apps[0].workload().clone();
    fn replacement(world: &World) -> Arc<Pod> {
        world.pods().get(world.state(A).unwrap().replacements.values().next().unwrap()).unwrap().clone()
    }
    let before: [(Fault, Undo); 3] = [
        (|w| w.apps[0].is_admitted = false, Undo::NoReplacement(workload())),
        (|w| w.apps[0].life.ready_in = None, Undo::ReplacementNotReady(workload())),
        (|w| w.apps[0].life.crashes_after = Some(seconds(5)), Undo::ReplacementCrashed(workload())),
    ];
    let going_away = Undo::WrongNode(workload(), "node-03".into(), undo::Objection::GoingAway);
    let meanwhile: [(Fault, Undo); 6] = [
        (|w| w.terminate(&replacement(w).uid, true), Undo::ReplacementWent(workload())),
        (|w| w.give_notice(replacement(w).node.as_ref().unwrap()), going_away),
        (|w| w.apps[0].deploy(), Undo::Deployed(workload())),
        (|w| w.allows_evictions = false, Undo::EvictionRefused),
        (|w| w.seen = |seen| seen.is_stopped = true, Undo::TurnedOff),
        (|w| _ = w.cordoned_by_others.insert(A.into()), Undo::CordonChanged),
    ];
    let all = before.map(|case| (case, true)).into_iter().chain(meanwhile.map(|case| (case, false)));
    for ((fault, why), is_at_the_start) in all {
        let mut world = World::new(1);
        let own = world.pods().on(A).to_vec();
        if !is_at_the_start {
            until_a_replacement_has_a_node(&mut world);
        }
        fault(&mut world);
        assert_eq!(world.run_to_the_end(), why);
        world.tick();
        assert!(own.iter().all(|pod| world.pods().get(&pod.uid) == Some(pod)), "{why}");
        assert_eq!((world.apps[0].fewest_serving, world.placeholders.len()), (3, 0), "{why}");
    }
}

#[test]
fn a_pod_whose_deployment_is_scaled_is_put_back_and_tried_again_but_not_for_ever() {
    for times in [1, 6] {
        let mut world = World::empty();
        world.add_app(1, &[A, B, B]);
        assert!(world.begin(A));
        for time in 0..times {
            until_a_replacement_has_a_node(&mut world);
            world.replicas(0).desired = 4 - time % 2;
            (0..2).for_each(|_| world.tick());
            assert_eq!((world.pods().isolated().len(), world.evicted.len()), (0, 0));
        }
        let scaled = Undo::ReplicasChanged(world.apps[0].workload().clone());
        assert_eq!(world.run_to_the_end(), if times == 1 { Undo::NotRemoved } else { scaled });
    }
}

#[test]
fn a_workload_whose_replacement_failed_is_left_alone_on_every_node() {
    let mut world = World::empty();
    world.add_app(1, &[A, B]).life = Life { crashes_after: Some(seconds(5)), ..Life::ready_in(0) };
    assert!(world.begin(A));
    world.run_to_the_end();
    world.pass(TIMEOUT);
    world.pass(TIMEOUT * 30);
    assert!(world.blockers(B)[0].starts_with("a replacement in apps/Deployment/app0 has failed"));
    world.pass(TIMEOUT * 6);
    assert_eq!(world.blockers(B), [""; 0]);
}

#[test]
fn a_leader_may_die_between_any_two_calls_of_a_handover() {
    for (max_surge, calls) in [0, 1].into_iter().flat_map(|surge| (0..3).map(move |calls| (surge, calls))) {
        let mut world = World::new(max_surge);
        world.calls_left = Some(calls);
        world.run_to(Step::Emptied);
        assert_eq!((world.calls_left, world.apps[0].fewest_serving), (None, 2 + max_surge));
    }
}

#[test]
fn a_pod_that_no_move_answers_for_is_put_back() {
    let mut world = World::new(1);
    until_a_replacement_has_a_node(&mut world);
    world.stored.clear();
    world.tick();
    assert_eq!(
        (world.pods().isolated().len(), world.pods().on(A).len(), world.apps[0].fewest_serving),
        (0, 3, 3)
    );
}

#[test]
fn a_replacement_is_kept_off_the_emptier_nodes_where_it_must_not_run() {
    let mut world = World::empty();
    world.add_app(1, &[A, B]);
    let spot = world.builder.node(SPOT, &[]);
    world.add_app_of(1, &[&spot], |spec| spec.shape = PodShape::plain(3000, 1000).into());
    assert!(world.begin(A));
    world.run_to(Step::Emptied);
    assert_eq!(NODES.map(|node| world.pods().on(node).len()), [0, 1, 0]);
    assert_eq!(world.pods().on(&spot).len(), 2);
}

#[test]
fn a_single_replica_stays_without_consent_or_a_surge_or_with_storage_that_two_pods_would_share() {
    let blockers = |max_surge, edit: fn(&mut PodSpec), seen: fn(&mut Situation)| {
        let mut world = World::empty();
        world.add_app_of(max_surge, &[A], edit);
        world.seen = seen;
        world.blockers(A).concat()
    };
    assert_eq!(blockers(1, |_| {}, |_| {}), "");
    let without_consent = blockers(1, |_| {}, |seen| seen.settings.restarts_single_replicas = false);
    assert!(without_consent.contains("(--restart-single-replicas"), "{without_consent}");
    assert!(blockers(0, |_| {}, |_| {}).contains("is the only replica"));
    let with_a_volume = blockers(1, |spec| spec.has_shared_volume = true, |_| {});
    assert!(
        with_a_volume.ends_with("would be down meanwhile"),
        "a second replica is no remedy: {with_a_volume}"
    );
    assert!(blockers(1, |_| {}, |seen| seen.may_isolate = false).contains("is the only replica"));
    let with_a_strict_budget = |seen: &mut Situation| {
        let budget =
            Budget { selector: LabelSelector::default(), allows_an_eviction: false, forbids_replacing: true };
        seen.cluster.budgets = Some(Budgets::from_iter([("apps".into(), vec![budget])]).into());
    };
    assert!(blockers(1, |_| {}, with_a_strict_budget).ends_with("has no disruption budget left"));
}

#[test]
fn a_quota_must_have_room_for_the_extra_pod() {
    for (millicpu, is_blocked) in [(200.0, false), (199.0, true)] {
        let mut world = World::empty();
        world.add_app(1, &[A, B]);
        let mut situation = world.situation();
        let left = Resources { millicpu, memory_bytes: 1e12, accelerators: 0.0, pods: 9.0 };
        Arc::make_mut(&mut situation.cluster.quota_left).insert("apps".into(), left);
        assert_eq!(situation.moves_to_begin().is_empty(), is_blocked);
    }
}

#[test]
fn where_the_old_pods_node_is_lost_it_is_the_replacement_that_stays() {
    let mut world = World::empty();
    world.add_app(1, &[A]);
    assert!(world.begin(A));
    world.run_until(|world, _| world.serving(world.apps[0].workload()) == 2);
    world.builder.draft.edit_node(&A.into(), |node| node.is_not_ready = true);
    world.undo(&A.into(), Undo::NodeWent);
    assert!(world.pods().on(A)[0].is_terminating() && world.serving(world.apps[0].workload()) == 1);
}

#[test]
fn a_pod_that_another_install_left_outside_keeps_its_siblings_from_moving() {
    let mut world = World::empty();
    world.add_app(1, &[A, A]);
    let isolation = Some(Isolation { by: "another".into(), until: world.now, replicas: 2 }.into());
    world.create(&Pod { node: Some(B.into()), isolation, ..world.apps[0].template.clone() });
    assert!(world.begin(A));
    let why = world.run_to_the_end().to_string();
    assert!(why.contains("that a move left outside its ReplicaSet"), "{why}");
}

#[test]
fn a_replacement_that_gets_past_the_fences_is_deleted_and_its_pod_is_tried_again() {
    for (times, evicted) in [(2, 1), (6, 0)] {
        let mut world = World::empty();
        world.add_app(1, &[A, B]);
        assert!(world.begin(A));
        for _ in 0..times {
            world.run_until(|world, _| !world.fences.is_empty());
            Vec::from_iter(world.fences.keys().cloned()).iter().for_each(|uid| world.delete_placeholder(uid));
            world.builder.draft.edit_node(&"node-03".into(), |node| node.is_cordoned = true);
            world.pass(TICK);
            world.builder.draft.edit_node(&"node-03".into(), |node| node.is_cordoned = false);
        }
        let why = world.run_to_the_end();
        world.pass(seconds(10));
        assert_eq!((world.evicted.len(), world.pods().on(NODES[2]).len()), (evicted, 0), "{why}");
        assert_eq!((matches!(why, Undo::WrongNode(..)), world.apps[0].fewest_serving), (evicted == 0, 2));
    }
}

#[test]
fn the_old_pod_serves_on_while_a_sibling_is_gone_and_its_replica_set_has_not_made_up_for_that() {
    let mut world = World::empty();
    world.add_app(1, &[A, B, NODES[2]]);
    assert!(world.begin(A));
    world.run_until(|_, state| !state.replacements.is_empty());
    world.apps[0].is_admitted = false;
    let sibling = world.pods().on(B)[0].uid.clone();
    world.builder.draft.remove_pod(&sibling);
    world.run_to_the_end();
    assert_eq!((world.evicted.len(), world.apps[0].fewest_serving), (0, 2));
}
