//! Seeded runs of several moves at once, with everything going wrong.

use super::{cluster::Life, world::*};
use crate::{model::*, moves::Undo};
use fastrand::Rng;
use std::collections::BTreeSet;

/// Some are Ready before they serve, and some crash later, each within the time for which a move watches them.
fn random_life(random: &mut Rng, spec: &PodSpec, is_sound: bool) -> Life {
    let watched = if spec.lacks_readiness_probe { 175 } else { 55 };
    let life = Life { serves_after: seconds(random.i64(0..watched)), ..Life::ready_in(random.i64(0..60)) };
    match (is_sound, random.bool()) {
        (true, _) => life,
        (false, true) => Life { ready_in: None, ..life },
        (false, false) => Life { crashes_after: Some(seconds(random.i64(1..watched))), ..life },
    }
}

fn random_world(random: &mut Rng, max_surge: std::ops::RangeInclusive<u32>) -> World {
    let mut world = World::empty();
    for _ in 0..random.usize(1..=3) {
        let max_surge = random.u32(max_surge.clone());
        let nodes = Vec::from_iter(
            (0..random.usize(if max_surge > 0 { 1 } else { 2 }..=4)).map(|_| NODES[random.usize(..3)]),
        );
        let app = world.add_app_of(max_surge, &nodes, |spec| {
            spec.lacks_readiness_probe = max_surge > 0 && random.bool()
        });
        app.replaces_only_when_gone = max_surge == 0 && random.bool();
        (app.life, app.stops_in) =
            (random_life(random, &app.template.spec, true), seconds(random.i64(0..120)));
    }
    world
}

/// Nothing here takes a pod from a workload by itself.
fn disturb_moves(world: &mut World, random: &mut Rng, rarity: usize) {
    let (node, app) = (NodeName::from(NODES[random.usize(..3)]), random.usize(..world.apps.len()));
    // What is broken is mended sooner than it broke, so that moves get somewhere.
    let is_mended = random.u8(..4) > 0;
    match random.usize(..rarity) {
        0 => world.has_spot = is_mended,
        1 => world.seen = if is_mended { |_| {} } else { |seen| seen.are_sources_fresh = false },
        2 => world.allows_evictions = is_mended,
        3 => world.apps[app].is_admitted = is_mended,
        4 | 5 => world.apps[app].life = random_life(random, &world.apps[app].template.spec, is_mended),
        6 => world.placeholders.keys().next().cloned().iter().for_each(|uid| world.delete_placeholder(uid)),
        7 => world.eviction_takes = seconds(if is_mended { 0 } else { random.i64(0..50) }),
        8 => world.calls_left = Some(random.usize(..3)),
        // The leader is killed, and nobody leads for a while.
        9 | 10 => (0..random.usize(5..100)).for_each(|_| world.pass(TICK)),
        11 if !is_mended => NODES.iter().for_each(|node| world.undo(&(*node).into(), Undo::Stopping)),
        12 if !is_mended && world.state(&node).is_some() => _ = world.cordoned_by_others.insert(node),
        _ => {}
    }
}

fn disturb_workloads(world: &mut World, random: &mut Rng, rarity: usize) {
    let app = random.usize(..world.apps.len());
    match random.usize(..rarity * 2) {
        0 => world.apps[app].deploy(),
        1 => world.replicas(app).desired = random.u32(1..=4),
        2 => {
            let spot = world.builder.draft.hosts().filter(|(name, _)| !NODES.contains(&&***name));
            let names = Vec::from_iter(spot.map(|(name, _)| name.clone()));
            random.choice(names).iter().for_each(|name| world.give_notice(name));
        }
        // The autoscaler evicts a replica just as a quota fills up.
        3 => {
            let replicas = world.pods().of(world.apps[app].workload()).iter();
            let uids =
                Vec::from_iter(replicas.filter(|pod| pod.is_active_replica()).map(|pod| pod.uid.clone()));
            random.choice(uids).iter().for_each(|uid| world.terminate(uid, true));
            world.apps[app].is_admitted = random.bool();
        }
        _ => {}
    }
}

/// A pod that is out of its ReplicaSet, though a rollout has begun or no move answers for it.
fn left_outside(world: &World) -> Option<PodName> {
    let is_left = |pod: &&std::sync::Arc<Pod>| {
        let mut replicas = world.pods().of(pod.workload().unwrap()).iter();
        replicas.any(|other| other.spec.controller != pod.spec.controller)
            || !world.stored.contains_key(pod.node.as_ref().unwrap())
    };
    world.pods().isolated().iter().filter(|pod| pod.is_isolated()).find(is_left).map(|pod| pod.name.clone())
}

/// Gives how many pods were evicted, and in how many different ways moves were undone. `MOVE_SEEDS` asks for more runs.
fn run(
    max_surge: std::ops::RangeInclusive<u32>,
    disturbs_workloads: bool,
    check: impl Fn(&World, u64),
) -> (usize, usize) {
    let (mut evictions, mut endings) = (0, BTreeSet::new());
    for seed in 0..std::env::var("MOVE_SEEDS").map_or(60, |seeds| seeds.parse().unwrap()) {
        let mut random = Rng::with_seed(seed);
        let (mut world, rarity) = (random_world(&mut random, max_surge.clone()), random.usize(60..400));
        for tick in 0..600 {
            disturb_moves(&mut world, &mut random, rarity);
            if disturbs_workloads {
                disturb_workloads(&mut world, &mut random, rarity);
            }
            if tick % 10 == 0 {
                world.begin(NODES[random.usize(..3)]);
            }
            world.tick();
            // Here a look takes one step. The controller takes the next at once, without waiting for a tick.
            for _ in 0..3 {
                if left_outside(&world).is_some() {
                    world.look();
                }
            }
            assert_eq!(left_outside(&world), None, "seed {seed}");
        }
        let calm_from = world.now;
        while !world.stored.is_empty() {
            assert!(world.now < calm_from + TIMEOUT * 20, "seed {seed} never ends");
            world.pass(TICK * 5);
            world.look();
        }
        let is_left = |pod: &&std::sync::Arc<Pod>| pod.is_isolated() || pod.spec.is_placeholder;
        assert_eq!((world.pods().iter().find(is_left), &world.harm), (None, &vec![]), "seed {seed}");
        check(&world, seed);
        evictions += world.evicted.len();
        endings.extend(world.undone.iter().map(|(_, why)| format!("{:.14}", format!("{why:?}"))));
    }
    (evictions, endings.len())
}

#[test]
fn a_workload_that_can_surge_never_has_fewer_serving_pods_and_any_other_never_lacks_more_than_one() {
    let (evictions, endings) = run(0..=2, false, |world, seed| {
        for app in &world.apps {
            let Replicas { desired, max_surge, .. } =
                world.builder.draft.cluster().replicas[&**app.workload()];
            let least = desired - u32::from(max_surge == 0);
            assert!(
                app.fewest_serving >= least && app.most_isolated <= max_surge,
                "seed {seed}: {}",
                app.workload()
            );
        }
    });
    assert!(evictions > 100 && endings >= 8, "{evictions} evictions, {endings} endings");
}

#[test]
fn among_deploys_scaling_and_interruptions_no_move_costs_a_serving_pod_or_leaves_one_outside_its_replica_set()
{
    let (evictions, endings) = run(1..=2, true, |_, _| {});
    assert!(evictions > 60 && endings >= 10, "{evictions} evictions, {endings} endings");
}
