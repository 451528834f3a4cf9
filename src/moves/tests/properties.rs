//! Seeded runs of several moves at once, with everything going wrong. `World` checks each eviction too.

use super::world::{TICK, TIMEOUT, World, seconds};
use crate::moves::{Cordon, Undo};
use fastrand::Rng;
use std::collections::BTreeSet;

const NODES: [&str; 3] = ["a", "b", "c"];

fn random_world(random: &mut Rng) -> World {
    let mut world = World::empty();
    world.knows_replicas = random.bool();
    for _ in 0..random.usize(1..=3) {
        let nodes = Vec::from_iter((0..random.usize(2..=5)).map(|_| NODES[random.usize(..3)]));
        let app = world.add_app(random.u64(100..900), &nodes);
        app.replaces_only_when_gone = random.bool();
        (app.starts_in, app.stops_in) = (Some(seconds(random.i64(0..90))), seconds(random.i64(0..120)));
    }
    world
}

fn disturb(world: &mut World, random: &mut Rng, rarity: usize) {
    let (node, app) = (NODES[random.usize(..3)], random.usize(..world.apps.len()));
    // What is broken is mended sooner than it broke, so that moves get somewhere.
    let is_mended = random.u8(..4) > 0;
    match random.usize(..rarity) {
        0 => world.has_spot = is_mended,
        1 => world.is_fresh = is_mended,
        2 => world.do_others_wait = !is_mended,
        3 => world.allows_evictions = is_mended,
        4 => world.is_room_stolen = !is_mended,
        5 => world.is_held = !is_mended,
        6 => world.apps[app].is_admitted = is_mended,
        7 => world.apps[app].starts_in = is_mended.then(|| seconds(random.i64(0..90))),
        8 => world.preempt(node),
        9 => world.eviction_takes = seconds(if is_mended { 0 } else { random.i64(0..50) }),
        // The leader is killed, and nobody leads for a while.
        10 | 11 => (0..random.usize(5..100)).for_each(|_| world.pass(TICK)),
        12 if !is_mended => NODES.iter().for_each(|node| world.undo(node, Undo::Stopping)),
        13 if !is_mended && world.state(node).is_some() => world.source(node).cordon = Cordon::SomeoneElses,
        _ => {}
    }
}

#[test]
fn whatever_happens_no_workload_is_ever_short_of_more_than_one_pod_and_every_move_ends() {
    let (mut evictions, mut endings) = (0, BTreeSet::new());
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let (mut world, rarity) = (random_world(&mut random), random.usize(30..400));
        for _ in 0..500 {
            disturb(&mut world, &mut random, rarity);
            world.begin(NODES[random.usize(..3)]);
            world.tick();
            endings.extend(
                world
                    .nodes
                    .values()
                    .filter_map(|node| Some(format!("{:.8}", format!("{:?}", node.undone.as_ref()?)))),
            );
        }
        let calm_from = world.now;
        while NODES.iter().any(|node| world.state(node).is_some()) {
            assert!(world.now < calm_from + TIMEOUT * 20, "seed {seed} never ends");
            world.pass(TICK * 2);
            world.look();
        }
        for app in &world.apps {
            assert!(
                app.fewest_ready >= app.desired - 1 && app.most_terminating <= 1,
                "seed {seed}: {}",
                app.workload()
            );
        }
        evictions += world.evicted.len();
    }
    assert!(evictions > 500 && endings.len() >= 8, "{evictions} evictions; {endings:?}");
}
