//! Runs that start from a running cluster.

use super::builder::*;
use crate::{inputs::snapshot::SnapshotFile, model::*, simulation::*};
use jiff::SignedDuration;

fn nodes_left(builder: &Builder) -> usize {
    named(builder.compare(hours(2, "0")), "balanced").timeline.last().unwrap().nodes
}

/// Three nodes, each a quarter full.
fn thin(pod: Pod) -> Builder {
    let mut builder = Builder::new();
    (0..3).for_each(|_| drop(builder.node(SPOT, &[&pod])));
    builder
}

#[test]
fn the_autoscaler_removes_what_its_flags_the_pods_and_the_minimum_size_allow() {
    let web = || app("web", 1000);
    assert_eq!(nodes_left(&thin(web())), 1);
    assert_eq!(nodes_left(&thin(one_on_a_node(web()))), 3);
    assert_eq!(nodes_left(&thin(with(web(), |spec| spec.safe_to_evict = Some(SafeToEvict::False)))), 3);
    let stored = || with(web(), |spec| spec.has_local_storage = true);
    assert_eq!(nodes_left(&thin(stored())), 3);

    let changed = |pod: Pod, edit: fn(&mut Builder)| {
        let mut builder = thin(pod);
        edit(&mut builder);
        nodes_left(&builder)
    };
    assert_eq!(changed(stored(), |builder| builder.autoscaler.skips_local_storage = false), 1);
    assert_eq!(changed(web(), |builder| builder.autoscaler.utilization_threshold = 0.2), 3);
    assert_eq!(changed(web(), |builder| builder.autoscaler.unneeded_time = SignedDuration::from_hours(3)), 3);
    assert_eq!(changed(web(), |builder| builder.autoscaler.removes_nodes = false), 3);
    assert_eq!(changed(web(), |builder| builder.group(SPOT).min_size = 2), 2);

    let mut cluster = thin(web()).cluster();
    cluster.budgets = Some(
        [(
            "apps".into(),
            vec![Budget {
                selector: LabelSelector::default(),
                allows_an_eviction: false,
                forbids_replacing: true,
            }],
        )]
        .into(),
    );
    let spent =
        compare(&thin(web()).snapshot, Some(&cluster), &Settings::default(), hours(2, "0"), |_, _| {});
    assert_eq!(named(spent.unwrap(), "balanced").evictions, 0);
    assert_eq!(named(thin(web()).compare(hours(2, "0")), "balanced").evictions, 2);
}

#[test]
fn a_commitment_is_paid_whether_or_not_a_strategy_uses_it() {
    let (mut builder, web) = (Builder::new(), app("web", 1000));
    builder.node(ON_DEMAND, &[&web, &web, &web]);
    builder.node(SPOT, &[&web, &web, &web]);
    builder.hints("commitments", "- {hourly: 1, discount: 50%}");
    let comparison = builder.compare(hours(1, "0"));
    let bill = (1.0 + 0.0712) * HOURS_PER_MONTH;
    assert!((comparison.starting_monthly_cost.unwrap() - bill).abs() < 1e-6);
    assert!(comparison.strategies.iter().all(|outcome| (outcome.monthly_cost.unwrap() - bill).abs() < 1e-6));

    let grown = || builder.compare(hours(24, "100-300"));
    let (fixed, balanced) = (named(grown(), STATIC), named(grown(), "balanced"));
    assert!(balanced.monthly_cost <= Some(bill + 1e-6) && fixed.monthly_cost > Some(bill + 10.0));
}

#[test]
fn workloads_swing_by_the_share_and_stay_within_their_hpas() {
    let range = |bounds: Option<ReplicaBounds>| {
        let (mut builder, web, pair) = (Builder::new(), app("web", 800), app("pair", 0));
        (0..5).for_each(|_| drop(builder.node(SPOT, &[&web, &web, &web, &web])));
        builder.node(SPOT, &[&pair, &pair]);
        builder.bounds.extend(bounds.map(|bounds| ((**web.workload().unwrap()).clone(), bounds)));
        let comparison = builder.compare(hours(26, "50%"));
        assert!(comparison.pod_source.contains("1 workload going"), "{}", comparison.pod_source);
        let one = web.spec.shape.requests.resources().units();
        let timeline = named(comparison, "balanced").timeline;
        let replicas = || timeline.iter().map(|sample| (sample.requested_units / one).round() as u32);
        (replicas().min().unwrap(), replicas().max().unwrap())
    };
    assert_eq!(range(None), (10, 30));
    assert_eq!(range(Some(ReplicaBounds { min: 15, max: 22 })), (15, 22));
    assert!(["101", "120-150", "40-90", "0-401", "-", "x"].iter().all(|text| text.parse::<Swing>().is_err()));
}

#[test]
fn pods_that_no_group_can_take_are_counted_apart_from_the_waits() {
    let (mut builder, web) = (Builder::new(), app("web", 1000));
    builder.node(SPOT, &[&web, &web, &web]);
    builder.pod(&app("huge", 900_000), None);
    std::sync::Arc::make_mut(&mut builder.snapshot.groups).retain(|group| &*group.name == SPOT);
    builder.group(SPOT).max_size = 2;
    let comparison = builder.compare(hours(24, "100-300"));
    assert_eq!(comparison.pods_left_out, 1);
    let balanced = named(comparison, "balanced");
    assert_eq!((balanced.pods_without_a_group, balanced.longest_wait_seconds), (3, 60));
}

#[test]
fn a_strategy_whose_pods_waited_for_hours_is_not_the_cheapest() {
    let mut strategies = thin(app("web", 1000)).compare(hours(1, "0")).strategies;
    strategies[1].monthly_cost = Some(1.0);
    assert_eq!(cheapest_first(&strategies)[0].name, strategies[1].name);
    strategies[1].requested_units *= 0.9;
    assert!(cheapest_first(&strategies).iter().all(|outcome| outcome.name != strategies[1].name));
}

#[test]
fn a_pod_preempts_overprovisioning_and_does_not_wait() {
    let (mut builder, web) = (Builder::new(), app("web", 1000));
    builder.node(SPOT, &[&web, &web, &web]);
    builder.node(SPOT, &[&with(app("spare", 3000), |spec| spec.priority = -1)]);
    let balanced = named(builder.compare(hours(12, "100-200")), "balanced");
    assert_eq!((balanced.longest_wait_seconds, balanced.timeline.last().unwrap().nodes), (0, 3));
}

#[test]
fn an_anonymised_snapshot_names_nothing_and_gives_the_same_run() {
    let mut builder = Builder::new();
    let tolerant = |pod| {
        with(pod, |spec| {
            let toleration = Toleration { key: Some("secret-taint".into()), ..Toleration::default() };
            let shape = std::sync::Arc::make_mut(&mut spec.shape);
            shape.tolerations.push(toleration);
            shape.selector.push(Requirement {
                operator: Operator::NotIn,
                ..Requirement::equals("secret-team", "secret-value")
            });
        })
    };
    let (apart, spread) =
        (one_on_a_node(app("secret-a", 500)), tolerant(spread_over_zones(app("secret-b", 700))));
    for group in ["spot-m5-a", "spot-m5-b", "spot-m5-c", "spot-c5-a"] {
        builder.node(group, &[&apart, &spread]);
    }
    let mut file = SnapshotFile::new(Settings::default(), builder.snapshot.clone());
    file.cluster = Some(builder.cluster());
    let text = serde_json::to_string(&file.redacted().unwrap()).unwrap();
    assert!(!text.contains("secret") && !text.contains("\"apps\"") && !text.contains("\"app\""), "{text}");

    let read = SnapshotFile::parse(&text).unwrap();
    let run = |comparison: Comparison| serde_json::to_string(&comparison.strategies).unwrap();
    let anonymised = compare(&read.inputs, read.cluster.as_ref(), &read.settings, hours(24, "50"), |_, _| {});
    assert_eq!(run(anonymised.unwrap()), run(builder.compare(hours(24, "50"))));
}
