//! What earlier releases stored.

use super::world::*;
use crate::{model::*, moves::*};

fn annotation(node: &str) -> String {
    let node: serde_json::Value = serde_json::from_str(node).unwrap();
    node["metadata"]["annotations"][MOVE_ANNOTATION].as_str().unwrap().to_owned()
}

#[test]
fn a_move_of_an_earlier_release_opens_whole_and_is_undone_unless_its_node_is_empty() {
    let fixtures = [
        (include_str!("../../../tests/data/moving-node-v1.json"), 0),
        (include_str!("../../../tests/data/moving-node-v3.json"), 1),
    ];
    for (node, awaited) in fixtures {
        let state = Move::parse(&annotation(node)).unwrap();
        assert_eq!(
            (state.step, state.reason, state.to.as_deref(), state.evictions, state.awaited.len()),
            (Step::Evicting, MoveReason::ReturnToSpot, Some("spot-m5-a"), 1, awaited)
        );
        let mut world = World::empty();
        world.now = state.since;
        world.store(&B.into(), Move { step: Step::Emptied, pods: [].into(), ..state.clone() });
        world.add_app(1, &[A, A]);
        world.store(&A.into(), state);
        world.tick();
        assert_eq!(world.undone, [(A.into(), Undo::Upgraded)]);
        assert_eq!(
            (world.state(B).unwrap().step, world.backoffs.paused_until(world.now)),
            (Step::Emptied, None)
        );
    }
}

#[test]
fn a_stalled_restart_that_0_2_0_stored_still_keeps_its_deployment() {
    let mut world = World::empty();
    world.add_app(1, &[A]);
    let stored = serde_json::json!({"stalled_restarts": {"apps/Deployment/app0": world.now}});
    world.backoffs = serde_json::from_value(stored).unwrap();
    assert!(world.blockers(A)[0].starts_with("a replacement in apps/Deployment/app0 has failed"));
}

#[test]
fn a_snapshot_of_0_2_0_says_which_deployments_can_surge() {
    let max_surge = |stored| serde_json::from_str::<Replicas>(stored).unwrap().max_surge;
    let stored = [
        r#"{"desired":1,"min_ready":"PT0S","can_surge":true}"#,
        r#"{"desired":1,"min_ready":"PT0S","can_surge":false}"#,
    ];
    assert_eq!(stored.map(max_surge), [1, 0]);
}
