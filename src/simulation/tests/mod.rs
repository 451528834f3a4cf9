pub mod builder;
mod consolidation;
mod policies;
mod running;

use super::*;
use crate::{inputs::snapshot::SnapshotFile, model::*};
use std::collections::BTreeSet;
use std::sync::Arc;

/// The built-in fleet's single-type groups with a fourth type: 12 spot groups and 3 on demand.
fn twelve_spot_groups() -> Snapshot {
    let mut snapshot = SnapshotFile::demo().unwrap().inputs;
    snapshot.hints = Arc::default();
    let groups = Arc::make_mut(&mut snapshot.groups);
    groups.retain(|group| group.types.len() == 1 && !group.name.contains("gpu"));
    let fourth = groups.iter().filter(|group| group.name.starts_with("spot-m5"));
    let fourth = fourth.map(|m5| Group {
        name: m5.name.replace("m5", "m6i").as_str().into(),
        types: ["m6i.xlarge".into()].into(),
        ..m5.clone()
    });
    groups.extend(fourth.collect::<Vec<_>>());
    assert_eq!(groups.len(), 15);
    snapshot
}

fn scenario(shape: Shape, minutes: u64) -> Scenario {
    let dry_percent = if shape == Shape::DrySpot { 100 } else { 0 };
    Scenario {
        shape,
        seed: 1,
        nodes: 40,
        swing: Swing::default(),
        ramp_seconds: 12 * 3600,
        pod_mix: Some(PodMix::General),
        watch_pods: true,
        duration_seconds: minutes * 60,
        dry_percent,
        silent_percent: 0,
        daily_drought_seconds: 0,
        moves: MoveSettings::default(),
        history: History::default(),
        availability: Default::default(),
    }
}

/// Static spot-first, least-waste, classic and balanced.
fn outcomes(snapshot: &Snapshot, scenario: Scenario) -> [Outcome; 4] {
    compare(snapshot, None, &Settings::default(), scenario, |_, _| {})
        .unwrap()
        .strategies
        .try_into()
        .ok()
        .unwrap()
}

#[test]
fn a_static_table_goes_round_as_the_real_autoscaler_does_and_balanced_breaks_out() {
    for seed in 1..=8 {
        let [fixed, _, classic, balanced] =
            outcomes(&twelve_spot_groups(), Scenario { seed, ..scenario(Shape::DrySpot, 20) });
        for looping in [&fixed, &classic] {
            let times: Vec<_> = looping.first_tries.iter().map(|attempt| attempt.at_seconds).collect();
            assert_eq!(times, (0..18).map(|n| n * 70).collect::<Vec<_>>());
            assert_eq!(
                (looping.failed_tries, looping.first_on_demand_try_seconds, looping.pods_never_placed),
                (18, None, 12)
            );
        }
        let first_six: BTreeSet<_> = classic.first_tries[..6].iter().map(|attempt| &attempt.group).collect();
        assert_eq!((first_six.len(), &classic.first_tries[6].group), (6, &classic.first_tries[0].group));
        assert_eq!(
            (balanced.failed_tries, balanced.first_on_demand_try_seconds, balanced.longest_wait_seconds),
            (3, Some(210), 270)
        );
    }
}

#[test]
fn with_a_static_table_the_seventh_try_goes_back_to_the_first_group() {
    // Where types tie on waste, chance picks among them; these four do not tie.
    let mut snapshot = twelve_spot_groups();
    Arc::make_mut(&mut snapshot.catalog.specs).get_mut(&"m6i.xlarge".into()).unwrap().memory_gib = 15.0;
    let [fixed, ..] = outcomes(&snapshot, scenario(Shape::DrySpot, 20));
    assert_eq!(fixed.first_tries[6].group, fixed.first_tries[0].group);
}

#[test]
fn launches_that_fail_silently_cost_the_provisioning_timeout_each() {
    let [fixed, .., balanced] =
        outcomes(&twelve_spot_groups(), Scenario { silent_percent: 100, ..scenario(Shape::DrySpot, 120) });
    assert_eq!((fixed.first_tries[1].at_seconds, fixed.first_on_demand_try_seconds), (910, None));
    assert_eq!(balanced.first_on_demand_try_seconds, Some(3 * 910));
}

fn one_group() -> Snapshot {
    let mut snapshot = twelve_spot_groups();
    Arc::make_mut(&mut snapshot.groups).retain(|group| &*group.name == "spot-m5-a");
    snapshot
}

#[test]
fn one_pool_costs_its_price_and_follows_a_history() {
    let [.., balanced] = outcomes(&one_group(), scenario(Shape::Growth, 0));
    let close = |value: Option<f64>, expected: f64| (value.unwrap() - expected).abs() < 1e-9;
    assert!(
        close(balanced.cost_per_unit, 0.0712 / 6.0)
            && close(balanced.monthly_risk, 0.025)
            && close(balanced.largest_pool, 1.0)
    );
    assert!(
        (30.0..50.0).contains(&balanced.nodes.unwrap())
            && balanced.cost_per_requested_unit > balanced.cost_per_unit
    );
    assert!(balanced.first_tries.iter().any(|attempt| attempt.nodes > 1));

    let history = history::parse(
        "2021-03-02T00:05:00Z,m5.xlarge,us-east-1a,0.6\n2021-03-02 00:00:00,m5.xlarge,us-east-1a,9",
    )
    .unwrap();
    let [.., balanced] = outcomes(&one_group(), Scenario { history, ..scenario(Shape::Growth, 0) });
    assert!(close(balanced.cost_per_unit, 0.1));
    assert!(
        history::parse("2021-03-02,m5.xlarge,<b>us-east-1a</b>,1").unwrap_err().contains("is not a zone")
    );
}

#[test]
fn nodes_are_removed_when_demand_falls_and_growth_stops_at_the_maximum_size() {
    let [.., balanced] = outcomes(&one_group(), scenario(Shape::Growth, 6 * 60));
    assert!(
        balanced.timeline.last().unwrap().nodes
            < balanced.timeline.iter().map(|sample| sample.nodes).max().unwrap()
    );

    let mut small = one_group();
    Arc::make_mut(&mut small.groups)[0].max_size = 3;
    let [.., balanced] = outcomes(&small, scenario(Shape::Growth, 0));
    assert!(balanced.nodes == Some(3.0) && balanced.pods_never_placed > 0);
}

#[test]
fn a_bill_that_cannot_be_compared_with_the_static_one_says_why() {
    for (shape, is_blank) in [(Shape::DrySpot, true), (Shape::Growth, false)] {
        let comparison =
            compare(&twelve_spot_groups(), None, &Settings::default(), scenario(shape, 20), |_, _| {});
        assert_eq!(comparison.unwrap().page().contains("VS STATIC is blank"), is_blank);
    }
}

#[test]
fn balanced_buys_cheaper_than_a_static_table_and_spreads_wider() {
    let [fixed, least_waste, _, balanced] =
        outcomes(&twelve_spot_groups(), Scenario { nodes: 100, ..scenario(Shape::Growth, 0) });
    assert!(balanced.cost_per_unit < fixed.cost_per_unit && fixed.cost_per_unit < least_waste.cost_per_unit);
    assert!(balanced.largest_zone < fixed.largest_zone);
}

#[test]
fn every_strategy_serves_the_same_pods_and_none_lands_on_a_tainted_group() {
    let mut snapshot = twelve_spot_groups();
    let tainted = Arc::make_mut(&mut snapshot.groups).iter_mut().filter(|group| group.name.contains("m5"));
    let taint = ("k8s.io/cluster-autoscaler/node-template/taint/team".to_owned(), "ci:NoSchedule".to_owned());
    tainted.for_each(|group| group.tags = [taint.clone()].into_iter().collect());
    let all = outcomes(&snapshot, scenario(Shape::Growth, 0));
    let requested = |outcome: &Outcome| outcome.timeline.last().unwrap().requested_units;
    for outcome in &all {
        assert_eq!((requested(outcome), outcome.pods_never_placed), (requested(&all[0]), 0));
        assert!(outcome.first_tries.iter().all(|attempt| !attempt.group.contains("m5")), "{}", outcome.name);
    }
}

#[test]
fn the_estimated_saving_is_near_the_true_one_and_has_its_sign() {
    let [fixed, _, classic, balanced] = outcomes(
        &twelve_spot_groups(),
        Scenario { nodes: 100, pod_mix: Some(PodMix::All), ..scenario(Shape::Growth, 120) },
    );
    assert_eq!(fixed.estimated_monthly_saving, None);
    for (outcome, error) in [(classic, 0.15), (balanced, 0.05)] {
        let (bill, estimate) = (fixed.monthly_cost.unwrap(), outcome.estimated_monthly_saving.unwrap());
        let truth = bill - outcome.monthly_cost.unwrap();
        assert!(
            (estimate - truth).abs() < bill * error && estimate * truth > 0.0,
            "{}: {estimate} for {truth} of {bill}",
            outcome.name
        );
    }
}

#[test]
fn after_a_drought_the_return_to_spot_takes_the_fallback_away_and_lowers_the_bill() {
    let moves = MoveSettings {
        return_to_spot: true,
        concurrency: Some(Concurrency::Nodes(10)),
        ..MoveSettings::default()
    };
    let scenario = Scenario { daily_drought_seconds: 2 * 3600, moves, ..scenario(Shape::Growth, 14 * 60) };
    let hints = crate::inputs::hints::Hints::from_file("rules: [{match: {}, returnToSpot: true}]").into();
    let snapshot = Snapshot { hints, ..twelve_spot_groups() };
    let strategies = compare(&snapshot, None, &Settings::default(), scenario, |_, _| {}).unwrap().strategies;
    let [.., off, on] = &strategies[..] else { unreachable!() };
    let tally = on.moves.unwrap();
    assert!(
        tally.finished > 0 && tally.evictions > tally.finished && on.pods_never_placed == 0,
        "{} moves",
        tally.finished
    );
    assert!(
        on.fallback_gone > Some(0.95) && off.fallback_gone < Some(0.5),
        "{:?} and {:?}",
        on.fallback_gone,
        off.fallback_gone
    );
    assert!(on.monthly_cost < off.monthly_cost);
    assert_eq!(tally.left_a_pod_pending, 0);
}
