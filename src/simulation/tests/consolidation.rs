//! Consolidation's plans, and what comes of them when the real steps run in the model.

use super::builder::*;
use crate::{
    model::*,
    moves::{Action, Consolidation, Cordon, Move, Relocation, UnderWay, Undo},
    simulation::{Scenario, measure::Outcome, strategy::CONSOLIDATION},
};
use jiff::SignedDuration;
use std::{collections::BTreeMap, sync::Arc};

fn settings(at_once: u32) -> MoveSettings {
    MoveSettings {
        consolidates: true,
        concurrency: Some(Concurrency::Nodes(at_once)),
        ..MoveSettings::default()
    }
}

fn plan_with(builder: &Builder, settings: MoveSettings) -> Consolidation {
    (*builder.situation(settings).outlook().consolidation.unwrap()).clone()
}

/// With every group selected.
fn consolidating() -> Builder {
    let mut builder = Builder::new();
    builder.hints("rules", "- {match: {}, consolidate: true}");
    builder
}

fn moves(plan: &Consolidation) -> Vec<(&str, &Relocation)> {
    plan.nodes.iter().filter_map(|one| Some((&*one.node, one.verdict.as_deref().ok()?))).collect()
}

#[track_caller]
fn stays(builder: &Builder, node: &str, because: &str) {
    let plan = plan_with(builder, settings(5));
    let blockers = Vec::from_iter(plan.nodes.iter().find(|one| &*one.node == node).unwrap().blockers());
    assert!(blockers.iter().any(|blocker| blocker.contains(because)), "{blockers:?}");
}

fn run(builder: &Builder, moves: MoveSettings) -> Outcome {
    named(builder.compare(Scenario { moves, ..hours(2, "0") }), CONSOLIDATION)
}

/// Nodes that are each over half full, so that the autoscaler keeps them. Each has both replicas of an app of its own.
fn two_pods_on_each(groups: &[&str]) -> Builder {
    let mut builder = consolidating();
    for (number, group) in groups.iter().enumerate() {
        builder.node(group, &[&app(&format!("web{number}"), 1100); 2]);
    }
    builder
}

/// One that may be evicted though it has no sibling.
fn lone(name: &str, millicpu: u64) -> Pod {
    with(app(name, millicpu), |spec| spec.safe_to_evict = Some(SafeToEvict::True))
}

fn resize(builder: &mut Builder, group: &str, vcpus: u32, hourly: f64) {
    builder.group(group).types = Default::default();
    builder.add_type(group, vcpus, hourly);
}

#[test]
fn the_dearest_node_goes_first_to_free_room_and_nothing_is_bought() {
    let builder = two_pods_on_each(&[SPOT, ON_DEMAND, SPOT]);
    let plan = plan_with(&builder, settings(5));
    let [(node, relocation)] = moves(&plan)[..] else { panic!("{}", moves(&plan).len()) };
    assert_eq!((node, &relocation.to, relocation.hourly_saving()), ("node-01", &None, 0.192));
    let outcome = run(&builder, settings(5));
    assert_eq!(
        (outcome.evictions, outcome.timeline.last().unwrap().nodes, outcome.first_tries.len()),
        (2, 2, 0)
    );
}

#[test]
fn three_thin_nodes_become_one_and_only_where_three_may_move_at_once() {
    let mut builder = consolidating();
    builder.only(&[SPOT, "spot-m5-b"]);
    resize(&mut builder, "spot-m5-b", 8, 0.13);
    for name in ["a", "b", "c"] {
        builder.node(SPOT, &[&lone(name, 2200)]);
    }
    let plan = plan_with(&builder, settings(3));
    let sizes =
        moves(&plan).into_iter().map(|(_, one)| (one.new_nodes, one.together_with.len(), one.is_next));
    assert_eq!(Vec::from_iter(sizes), [(1, 2, true), (0, 2, true), (0, 2, true)]);
    assert!(moves(&plan_with(&builder, settings(2))).is_empty());
    let without_one = actions(&builder, |moves| drop(moves.pop_last()));
    assert!(
        without_one.len() == 2
            && without_one.iter().all(|action| *action == Action::Undo(Undo::PartnerStays("node-02".into())))
    );
    let last = run(&builder, settings(3)).timeline.pop().unwrap();
    assert_eq!((last.nodes, last.evictions, last.hourly_cost), (1, 3, 0.13));
}

#[test]
fn one_thin_node_becomes_two_small_ones() {
    let (mut builder, web) = (consolidating(), app("web", 3000));
    builder.only(&[SPOT, "spot-m5-b"]);
    resize(&mut builder, "spot-m5-b", 16, 0.28);
    builder.node("spot-m5-b", &[&web, &web]);

    let last = run(&builder, settings(1)).timeline.pop().unwrap();
    assert_eq!((last.nodes, last.evictions, last.hourly_cost), (2, 2, 2.0 * 0.0712));

    builder.hints("tiers", "{50: [spot-m5-b], 10: [spot-m5-a]}");
    stays(&builder, "node-00", "would not rank above");
}

#[test]
fn a_node_stays_for_each_stated_reason() {
    let usual = || {
        let mut builder = two_pods_on_each(&[ON_DEMAND, SPOT, SPOT]);
        builder.only(&[ON_DEMAND, SPOT]);
        builder.group(SPOT).max_size = 2;
        builder
    };
    let after = |because: &str, edit: &dyn Fn(&mut Builder, &NodeName)| {
        let mut builder = usual();
        edit(&mut builder, &"node-00".into());
        stays(&builder, "node-00", because);
    };
    assert_eq!(moves(&plan_with(&usual(), settings(5)))[0].0, "node-00");
    let now = usual().snapshot.now;
    let first_pod = |builder: &Builder, node: &NodeName| (*builder.draft.cluster().pods.on(node)[0]).clone();
    after("younger", &|builder, node| builder.draft.edit_node(node, |node| node.created = Some(now)));
    after("changed within", &|builder, node| {
        builder.draft.put_pod(Pod { created: now, ..first_pod(builder, node) })
    });
    after("changed within", &|builder, node| {
        let pod = first_pod(builder, node);
        builder.draft.put_pod(Pod { state: PodState::Terminating { grace_ends: now }, ..pod.clone() });
        builder.draft.remove_pod(&pod.uid);
    });
    after("about to remove", &|builder, node| {
        builder.autoscaler.utilization_threshold = 0.7;
        builder.draft.edit_node(node, |node| node.is_deletion_candidate = true);
    });
    after("about to remove", &|builder, node| {
        builder.autoscaler.utilization_threshold = 0.7;
        builder
            .draft
            .put_pod(Pod { created: now - SignedDuration::from_mins(15), ..first_pod(builder, node) });
    });
    after("never be removed", &|builder, _| builder.autoscaler.removes_nodes = false);
    after("a commitment pays", &|builder, _| builder.hints("commitments", "- {hourly: 0.1, discount: 30%}"));
    after("minimum size", &|builder, _| builder.group(ON_DEMAND).min_size = 1);
    after("for each pod evicted", &|builder, node| {
        (0..30).for_each(|_| builder.pod(&app("tiny", 1), Some(node)))
    });
    // Room on spot does not count for pods whose owner ranks on-demand higher, nor room that is about to go or to be used.
    after("maximum size", &|builder, _| {
        builder.draft.edit_node(&"node-01".into(), |node| node.created = Some(now))
    });
    after("would not rank above", &|builder, _| builder.hints("tiers", "{50: [od-], 10: [spot-]}"));
    after("maximum size", &|builder, _| {
        builder.draft.edit_node(&"node-01".into(), |node| node.is_deletion_candidate = true)
    });
}

#[test]
fn no_pod_is_planned_onto_a_node_that_goes_or_against_its_anti_affinity() {
    let builder = two_pods_on_each(&[SPOT; 12]);
    for at_once in [1, 2, 12] {
        let plan = plan_with(&builder, settings(at_once));
        let all = moves(&plan);
        let goes = |room: &NodeName| all.iter().any(|(node, _)| *node == &**room);
        assert!(
            all.len() == 4
                && all
                    .iter()
                    .flat_map(|(_, one)| one.planned_rooms.values())
                    .all(|room| !goes(room.as_ref().unwrap()))
        );
        assert_eq!(all.iter().filter(|(_, one)| one.is_next).count(), all.len().min(at_once as usize));
    }
    let (mut apart, web) = (consolidating(), one_on_a_node(app("web", 1100)));
    apart.only(&[SPOT]);
    (0..4).for_each(|_| drop(apart.node(SPOT, &[&web])));
    assert!(moves(&plan_with(&apart, settings(5))).is_empty());
}

#[test]
fn a_single_replica_pins_its_node_until_it_may_be_replaced() {
    let (mut builder, solo) = (consolidating(), app("solo", 2500));
    builder.node(ON_DEMAND, &[&solo]);
    let restarting = MoveSettings { restarts_single_replicas: true, ..settings(1) };
    for settings in [settings(1), restarting.clone()] {
        let [pin] = &plan_with(&builder, settings).pins[..] else { panic!() };
        assert!(
            pin.workload.name == "solo" && (70.0..110.0).contains(&pin.monthly_cost),
            "{}",
            pin.monthly_cost
        );
    }
    builder.draft.replicas_of(solo.workload().unwrap()).max_surge = 1;
    assert_eq!(run(&builder, settings(1)).evictions, 0);
    let outcome = run(&builder, restarting.clone());
    let (tally, units) = (outcome.moves.unwrap(), outcome.timeline[0].requested_units);
    assert_eq!((tally.finished, tally.undone, tally.replaced_first), (1, 0, 1));
    assert!(outcome.timeline.iter().all(|sample| sample.requested_units >= units));

    let pod = (*builder.draft.cluster().pods.on("node-00")[0]).clone();
    builder.draft.put_pod(Pod { volumes: [PodVolume::Claim("data".into())].into(), ..pod });

    let blockers = Vec::from_iter(plan_with(&builder, restarting).nodes[0].blockers());
    assert!(blockers.iter().any(|blocker| blocker.contains("only replica")), "{blockers:?}");
}

#[test]
fn overprovisioning_keeps_its_room_and_needs_no_ready_replacement() {
    let spare = with(app("spare", 2500), |spec| (spec.priority, spec.is_overprovisioning) = (-1, true));
    let mut builder = consolidating();
    builder.node(ON_DEMAND, &[&spare]);
    let pod = (*builder.draft.cluster().pods.on("node-00")[0]).clone();
    builder.draft.put_pod(Pod { state: PodState::NotReady, ..pod });
    assert_eq!(moves(&plan_with(&builder, settings(1)))[0].1.new_nodes, 1);
}

#[test]
fn under_steady_demand_it_comes_to_rest_and_every_finished_move_lowers_the_bill() {
    let (mut finished, mut steps_seen) = (0, 0);
    for seed in 0..8 {
        let (mut random, mut builder) = (fastrand::Rng::with_seed(seed), consolidating());
        // The autoscaler then removes only empty nodes, so every change of the bill is a move's.
        builder.autoscaler.utilization_threshold = 0.01;
        let kinds = Vec::from_iter((0..6).map(|number| {
            let pod = app(&format!("app-{number}"), random.u64(3..12) * 100);
            match number {
                0 => one_on_a_node(pod),
                1 => spread_over_zones(pod),
                _ => pod,
            }
        }));
        for _ in 0..14 {
            let group = random.choice(&builder.snapshot.groups[..]).unwrap().name.clone();
            let mut pods = Vec::from_iter(&kinds);
            random.shuffle(&mut pods);
            builder.node(&group, &pods[..random.usize(1..=3)]);
        }
        let moves = settings(random.u32(1..=4));
        let outcome = named(builder.compare(Scenario { moves, seed, ..hours(8, "0") }), CONSOLIDATION);
        let (timeline, last) = (&outcome.timeline, outcome.timeline.last().unwrap());
        let is_at_rest = |sample: &crate::simulation::measure::Sample| {
            (sample.evictions, sample.nodes, sample.moving_nodes) == (last.evictions, last.nodes, 0)
        };
        assert!(timeline[timeline.len() * 2 / 3..].iter().all(is_at_rest), "seed {seed}");
        let between_moves = Vec::from_iter(timeline.iter().filter(|sample| sample.moving_nodes == 0));
        for pair in between_moves.windows(2).filter(|pair| pair[1].evictions > pair[0].evictions) {
            assert!(pair[1].hourly_cost < pair[0].hourly_cost, "seed {seed} at {}", pair[1].at_seconds);
            steps_seen += 1;
        }
        let tally = outcome.moves.unwrap();
        assert_eq!((tally.left_a_pod_pending, outcome.pods_never_placed), (0, 0), "seed {seed}");
        finished += tally.finished;
    }
    assert!(finished > 25 && steps_seen >= 8, "{finished} moves, in {steps_seen} steps");
}

#[test]
fn a_zone_is_not_thinned_on_the_strength_of_a_move_in_another_that_may_be_undone() {
    let mut builder = consolidating();
    builder.only(&[SPOT, ON_DEMAND]);
    builder.group(ON_DEMAND).min_size = 2;
    for name in ["a", "b"] {
        builder.node(ON_DEMAND, &[&lone(name, 500)]);
    }
    for (name, zone) in [("c", "us-east-1a"), ("d", "us-east-1b"), ("e", "us-east-1a"), ("f", "us-east-1b")] {
        builder.group(SPOT).zones = [zone.into()].into();
        builder.node(SPOT, &[&lone(name, 500)]);
    }
    let plan = plan_with(&builder, settings(4));
    let next = moves(&plan).into_iter().filter(|(_, one)| one.is_next).map(|(node, _)| node);
    assert_eq!(std::collections::BTreeSet::from_iter(next), ["node-02", "node-03"].into());
}

#[test]
fn a_zone_is_not_thinned_while_the_autoscaler_is_about_to_take_another_node_from_it() {
    for (minutes_thin, moves_at_once) in [(1, false), (60, true)] {
        let mut builder = consolidating();
        builder.only(&[SPOT]);
        let kept = |name| with(app(name, 1700), |spec| spec.do_not_disrupt = true);
        for (zone, pod) in
            [("a", lone("full", 1700)), ("a", lone("thin", 100)), ("b", kept("c")), ("b", kept("d"))]
        {
            builder.group(SPOT).zones = [format!("us-east-1{zone}").as_str().into()].into();
            builder.node(SPOT, &[&pod]);
        }
        builder.autoscaler.utilization_threshold = 0.4;
        let thin =
            with((*builder.draft.cluster().pods.on("node-01")[0]).clone(), |spec| spec.do_not_disrupt = true);
        builder
            .draft
            .put_pod(Pod { created: builder.snapshot.now - SignedDuration::from_mins(minutes_thin), ..thin });
        assert_eq!(!builder.situation(settings(5)).moves_to_begin().is_empty(), moves_at_once);
    }
}

/// The next actions of the first wave's moves, after `edit` has changed their states.
fn actions(builder: &Builder, edit: impl Fn(&mut BTreeMap<NodeName, Move>)) -> Vec<Action> {
    let mut situation = builder.situation(settings(3));
    let begin = |(node, relocation)| (node, Move::begin(relocation, Install::default(), "", situation.now));
    situation.moves = situation.moves_to_begin().into_iter().map(begin).collect();
    edit(&mut situation.moves);
    let moves = Vec::from_iter(situation.moves.iter().map(|(name, state)| UnderWay {
        name,
        cordon: Cordon::None,
        state,
    }));
    situation.next_actions(builder.draft.scheduler(), &moves, &[])
}

#[test]
fn a_pod_that_needs_one_zone_gets_a_node_there_only_if_aws_would_launch_it_there() {
    let with_spot_nodes_in = |zones: &[&str]| {
        let mut builder = consolidating();
        builder.only(&[SPOT, ON_DEMAND]);
        let zonal = with(app("zonal", 1100), |spec| {
            Arc::make_mut(&mut spec.shape).affinity =
                vec![vec![Requirement::equals(ZONE_LABEL, "us-east-1a")]]
        });
        builder.node(ON_DEMAND, &[&zonal, &zonal]);
        for zone in zones {
            builder.group(SPOT).zones = [(*zone).into()].into();
            builder.node(SPOT, &[&app("large", 3500)]);
        }
        builder.group(SPOT).zones = ["us-east-1a".into(), "us-east-1b".into()].into();
        builder
    };
    let last = run(&with_spot_nodes_in(&["us-east-1a", "us-east-1b", "us-east-1b"]), settings(1))
        .timeline
        .pop()
        .unwrap();
    assert!((last.nodes, last.evictions) == (4, 2) && last.hourly_cost < 0.3, "{}", last.hourly_cost);
    stays(&with_spot_nodes_in(&["us-east-1a", "us-east-1a", "us-east-1b"]), "node-00", "AWS picks the zone");
}
