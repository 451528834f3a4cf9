//! What holds for every reason to move a node.

use super::builder::*;
use crate::{
    model::*,
    moves::{NodeOutlook, Relocation},
    simulation::{Scenario, measure::Outcome, strategy::CONSOLIDATION},
};
use jiff::SignedDuration;
use std::sync::Arc;

const REASONS: [MoveReason; 3] = [MoveReason::ReturnToSpot, MoveReason::Consolidation, MoveReason::Drain];
const FIRST: &str = "node-00";

fn settings() -> MoveSettings {
    MoveSettings {
        return_to_spot: true,
        consolidates: true,
        restarts_single_replicas: true,
        concurrency: Some(Concurrency::Nodes(5)),
        ..MoveSettings::default()
    }
}

/// With only that kind of move, for the group `from` alone.
fn cluster(reason: MoveReason, from: &str, others: &[&str]) -> Builder {
    let mut builder = Builder::new();
    builder.only(&[&[from], others].concat());
    builder.hints("rules", &format!("- {{match: {{name: {from}}}, {}: true}}", reason.rule()));
    builder
}

fn surging(builder: &mut Builder, pod: Pod) -> Pod {
    builder.draft.replicas_of(pod.workload().unwrap()).max_surge = 1;
    pod
}

/// Fills a node, and keeps the autoscaler from it.
fn resident(millicpu: u64) -> Pod {
    with(app("resident", millicpu), |spec| spec.safe_to_evict = Some(SafeToEvict::False))
}

fn judged(builder: &Builder, reason: MoveReason) -> Vec<NodeOutlook> {
    let outlook = builder.situation(settings()).outlook();
    match reason {
        MoveReason::ReturnToSpot => outlook.nodes,
        MoveReason::Consolidation => outlook.consolidation.unwrap().nodes.clone(),
        MoveReason::Drain => outlook.drain.nodes,
    }
}

fn first_node(builder: &Builder, reason: MoveReason) -> Result<Relocation, String> {
    let one = judged(builder, reason).into_iter().find(|one| &*one.node == FIRST).unwrap();
    one.verdict.as_deref().cloned().map_err(|_| Vec::from_iter(one.blockers()).join("; "))
}

fn run(builder: &Builder, length: u64) -> Outcome {
    named(builder.compare(Scenario { moves: settings(), ..hours(length, "0") }), CONSOLIDATION)
}

#[test]
fn no_pod_goes_to_a_node_that_the_autoscaler_would_then_drain() {
    for reason in REASONS {
        for (threshold, is_thin) in [(0.5, true), (0.25, false)] {
            let mut builder = cluster(reason, ON_DEMAND, &["spot-c5-a", "od-m5-b"]);
            builder.autoscaler.utilization_threshold = threshold;
            let solo = surging(&mut builder, app("solo", 2400));
            builder.node(ON_DEMAND, &[&solo]);
            // The autoscaler would find room for it here, though no move may use that.
            let other = builder.node("od-m5-b", &[&resident(100)]);
            builder.hints("tiers", "{50: [spot-], 10: [od-]}");
            builder.group("od-m5-b").stopped = Some(Stopped::LaunchSuspended);
            let verdict = first_node(&builder, reason).map(|to| to.to);
            let why = "its pods would go to a node so empty that the autoscaler would drain it";
            let expected = if is_thin { Err(why.to_owned()) } else { Ok(Some("spot-c5-a".into())) };
            assert_eq!(verdict, expected, "{reason:?}, beside {other}");
        }
    }
}

#[test]
fn a_quorum_on_three_nodes_ends_on_three_nodes() {
    for reason in REASONS {
        let mut builder = cluster(reason, ON_DEMAND, &[SPOT]);
        let member = with(app("quorum", 1000), |spec| spec.prefers_other_nodes = true);
        builder.autoscaler.utilization_threshold = 0.1;
        (0..3).for_each(|_| drop(builder.node(ON_DEMAND, &[&member])));
        let last = run(&builder, 4).timeline.pop().unwrap();
        assert_eq!((last.nodes, last.evictions), (3, 3), "{reason:?}");
        assert!((last.hourly_cost - 3.0 * 0.0712).abs() < 1e-9);
    }
}

#[test]
fn a_large_workload_that_states_no_wish_may_have_a_quarter_of_its_replicas_on_one_node() {
    for (replicas, prefers_other_nodes, nodes_left) in [(7, false, 7), (8, false, 4), (8, true, 8)] {
        let mut builder = cluster(MoveReason::Consolidation, SPOT, &[]);
        builder.autoscaler.utilization_threshold = 0.1;
        let web = surging(
            &mut builder,
            with(app("web", 500), |spec| spec.prefers_other_nodes = prefers_other_nodes),
        );
        (0..replicas).for_each(|_| drop(builder.node(SPOT, &[&web])));
        assert_eq!(run(&builder, 6).timeline.pop().unwrap().nodes, nodes_left);
    }
}

#[test]
fn pods_that_the_tiers_keep_on_demand_stay_there_though_a_spot_node_is_emptier() {
    for reason in REASONS {
        let mut builder = cluster(reason, ON_DEMAND, &[SPOT, "od-m5-b"]);
        builder.hints("tiers", "{50: [od-], 10: [spot-]}");
        let web = surging(&mut builder, app("web", 500));
        builder.node(ON_DEMAND, &[&web, &web]);
        builder.autoscaler.utilization_threshold = 0.01;
        builder.node("od-m5-b", &[&resident(2500)]);
        builder.node(SPOT, &[&resident(100)]);
        let last = run(&builder, 3).timeline.pop().unwrap();
        let is_moved = reason != MoveReason::ReturnToSpot;
        assert_eq!(last.nodes, if is_moved { 2 } else { 3 }, "{reason:?}");
        let rooms = first_node(&builder, reason).map(|to| Vec::from_iter(to.planned_rooms.into_values()));
        assert_eq!(rooms.ok(), is_moved.then(|| vec![Some("node-01".into()); 2]));
    }
}

#[test]
fn while_spot_is_short_no_spot_node_is_given_up() {
    for reason in [MoveReason::Consolidation, MoveReason::Drain] {
        let mut builder = cluster(reason, SPOT, &["spot-m5-b", "spot-c5-a"]);
        let web = surging(&mut builder, app("web", 1100));
        builder.node(SPOT, &[&web, &web]);
        builder.node("spot-m5-b", &[&resident(1000)]);
        assert!(first_node(&builder, reason).is_ok());
        builder.fail_launch("spot-c5-a");
        assert_eq!(
            first_node(&builder, reason),
            Err("spot is short, so no spot node is given up".to_owned())
        );
    }
}

#[test]
fn a_saving_must_hold_on_the_dearest_type_that_capacity_optimized_may_launch() {
    for reason in [MoveReason::ReturnToSpot, MoveReason::Consolidation] {
        for (allocation, moves) in [(PoolChoice::default(), true), (PoolChoice::MostCapacity, false)] {
            let mut builder = cluster(reason, ON_DEMAND, &[SPOT]);
            builder.add_type(SPOT, 4, 0.2);
            builder.group(SPOT).purchase.spot_choice = allocation;
            let web = surging(&mut builder, app("web", 1100));
            builder.node(ON_DEMAND, &[&web, &web]);
            assert_eq!(first_node(&builder, reason).is_ok(), moves, "{reason:?} {allocation:?}");
        }
    }
}

#[test]
fn the_pods_of_a_planned_node_count_in_its_zone() {
    for reason in REASONS {
        let mut builder = cluster(reason, "od-m5-b", &[SPOT]);
        let web = surging(&mut builder, app("web", 2500));
        (0..2).for_each(|_| drop(builder.node("od-m5-b", &[&web])));
        let alone_in_a_zone =
            |spec: &mut PodSpec| spec.rules.anti_affinity[0].topology_key = ZONE_LABEL.into();
        for pod in builder.draft.cluster().pods.of(web.workload().unwrap()).to_vec() {
            let spec = with(one_on_a_node(web.clone()), alone_in_a_zone).spec;
            builder.draft.put_pod(Pod { spec, ..(*pod).clone() });
        }
        let moving = judged(&builder, reason).iter().filter(|one| one.verdict.is_ok()).count();
        assert_eq!(moving, 1, "{reason:?}");
    }
}

#[test]
fn a_daemon_set_counts_on_an_empty_group_that_it_selects() {
    for reason in REASONS {
        for (selected, moves) in [("ON_DEMAND", true), ("SPOT", false)] {
            let mut builder = cluster(reason, ON_DEMAND, &[SPOT]);
            let solo = surging(&mut builder, app("solo", 3000));
            builder.node(ON_DEMAND, &[&solo]);
            let mut situation = builder.situation(settings());
            let selector = vec![Requirement::equals("eks.amazonaws.com/capacityType", selected)];
            situation.cluster.daemon_sets =
                Arc::new(vec![PodShape { selector, ..PodShape::plain(1500, 100) }]);
            assert_eq!(!situation.moves_to_begin().is_empty(), moves, "{reason:?} {selected}");
        }
    }
}

#[test]
fn a_move_finishes_though_the_autoscaler_waits_two_hours() {
    for reason in REASONS {
        let mut builder = cluster(reason, ON_DEMAND, &[SPOT]);
        builder.autoscaler.unneeded_time = SignedDuration::from_hours(2);
        let web = surging(&mut builder, app("web", 1100));
        (0..3).for_each(|_| drop(builder.node(ON_DEMAND, &[&web, &web])));
        let tally = run(&builder, 12).moves.unwrap();
        assert_eq!((tally.finished, tally.undone, tally.evictions), (3, 0, 6), "{reason:?}");
    }
}

#[test]
fn a_drain_empties_a_group_though_that_costs_more_and_the_group_gets_no_new_node() {
    let mut builder = cluster(MoveReason::Drain, SPOT, &[ON_DEMAND]);
    let web = surging(&mut builder, app("web", 1100));
    (0..3).for_each(|_| drop(builder.node(SPOT, &[&web, &web])));
    let outcome = run(&builder, 3);
    let (tally, last) = (outcome.moves.unwrap(), outcome.timeline.last().unwrap());
    assert_eq!((tally.finished, tally.undone, tally.replaced_first, last.nodes), (3, 0, 6, 3));
    assert!((last.hourly_cost - 3.0 * 0.192).abs() < 1e-9);
}

#[test]
fn without_a_rule_the_simulator_moves_nothing_and_says_why() {
    let mut builder = Builder::new();
    builder.node(ON_DEMAND, &[&app("web", 1100); 2]);
    let outcome = run(&builder, 2);
    assert!(outcome.evictions == 0 && outcome.description.contains("no consolidate rule selects a group"));
}
