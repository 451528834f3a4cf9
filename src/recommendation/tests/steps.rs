//! What the steps say, and in which order.

use super::*;

fn position(line: &Line, words: &str) -> usize {
    let found = line.procedure.iter().position(|step| step.what.with_names(0).contains(words));
    found.unwrap_or_else(|| panic!("no step says {words}: {line:#?}"))
}

fn cautions(line: &Line, step: &str) -> String {
    Vec::from_iter(line.procedure[position(line, step)].cautions.iter().map(|one| one.with_names(usize::MAX)))
        .join("\n")
}

#[test]
fn the_publishers_databases_are_named_and_kept_on_demand_before_spot_exists() {
    let found = advice(&publisher(), Request { max_risk: Some(1.0), ..Request::default() });
    let (first, spot) = (&found.changes[0], found.changes.iter().find(|line| line.new_groups == 1).unwrap());
    assert!(first.evictions_once > 60, "{first:?}");
    assert!(
        cautions(first, "minimum size")
            .contains("such as a database, which is down until it has restarted. That concerns 31")
    );
    assert!(cautions(first, "minimum size").contains("apps/app-2,"));

    assert!(spot.workloads.contains(&Workload::new("apps", "Deployment", "app-2")));
    assert!(!spot.workloads.contains(&Workload::new("apps", "Deployment", "app-4")), "its volume is shared");
    let order = [
        "cannot bear spot",
        "Copy arm-green",
        "Wait until the node",
        "with this table",
        "--expander",
        "by hand",
    ];
    assert_eq!(order.map(|words| position(spot, words)), [0, 2, 4, 5, 6, 7]);
    assert!(cautions(spot, "Copy arm-green").contains("m7g.4xlarge"), "it goes back a generation");
    // A deploy would have two pods of this single replica write to its shared volume.
    assert!(
        spot.procedure[1].what.with_names(9).ends_with(": apps/app-52.")
            && spot.procedure[1].commands.is_empty()
    );
}

#[test]
fn a_line_that_empties_nodes_has_the_drain_rule_and_never_evicts_a_pod_without_a_controller() {
    let mut builder = full_fallback();
    builder.pod(&with(app("notebook", 100), |spec| spec.controller = None), Some(&"node-00".into()));
    let found = advice(&file_of(&builder), Request::default());
    let line = found.changes.iter().find(|line| line.kinds == [Kind::DrainGroup]).unwrap();
    let rule = line.procedure[position(line, "Add this drain rule")].block.clone().unwrap();
    builder.hints("rules", &rule);
    let drained = Vec::from_iter(
        builder.decision().ranking.groups.iter().filter(|one| one.is_drained).map(|one| one.name.clone()),
    );
    assert_eq!(drained, [ON_DEMAND.into()]);

    assert!(cautions(line, "by hand").contains("1 pod without a controller, in apps"));
    assert!(!line.procedure[position(line, "by hand")].commands.contains("--force"));
    assert_eq!((line.nodes_drained, line.evictions_once), (4, 12));
}

#[test]
fn a_name_stays_one_word_in_a_command() {
    let mut builder = full_fallback();
    builder.pod(&app("x'; echo $(id) `id`", 100), Some(&"node-00".into()));
    let found = advice(&file_of(&builder), Request::default());
    let line = found.changes.iter().find(|line| line.kinds == [Kind::DrainGroup]).unwrap();
    let listing =
        line.procedure[0].commands.lines().map(str::trim).find(|one| one.starts_with("for name in")).unwrap();
    let words = shlex::split(listing.strip_suffix("; do").unwrap()).unwrap();
    assert_eq!(words, ["for", "name", "in", "x'; echo $(id) `id`"]);
}

#[test]
fn a_flag_that_evicts_more_comes_after_the_patch_for_what_cannot_bear_spot() {
    let found = advice(&shop(), Request::default());
    let first = &found.changes[0];
    assert_eq!(["Tag the", "cannot bear spot", "threshold"].map(|words| position(first, words)), [0, 1, 2]);
    assert!(found.changes[1..].iter().all(|line| line.workloads.is_empty()), "{found:#?}");
    assert!(
        position(&found.changes[1], "hint commitments") < position(&found.changes[1], "returnToSpot.enabled")
    );
}

#[test]
fn the_drain_evicts_neither_the_autoscaler_nor_the_pods_of_an_operator_or_with_an_annotation() {
    let mut builder = full_fallback();
    let of_an_operator = |spec: &mut PodSpec| {
        let own = spec.controller.as_mut().unwrap();
        (own.kind, own.workload) =
            (ControllerKind::Custom, Workload::new("apps", "Cluster", "postgres").into());
    };
    let annotated = with(app("cache", 10), |spec| spec.do_not_disrupt = true);
    for pod in [app("cluster-autoscaler", 10), with(app("postgres", 10), of_an_operator), annotated] {
        builder.pod(&pod, Some(&"node-00".into()));
    }
    let before = today(&file_of(&builder));
    for is_for_spot in [false, true] {
        let drain = action::Action::Drain(proposal::Emptying { groups: vec![ON_DEMAND.into()], is_for_spot });
        let (forecast, after) = before.with(&[drain]).forecast(DailyLoad::default(), 1).unwrap();
        assert_eq!((forecast.evictions_at_first, after.pods_on(&["node-00".into()].into()).len()), (12.0, 3));
    }
    let found = advice(&file_of(&builder), Request::default());
    let by_hand = found.changes[0].procedure.iter().find(|step| {
        step.what.with_names(9).ends_with("apps/postgres, apps/cache, apps/cluster-autoscaler.")
    });
    assert_eq!(by_hand.unwrap().commands, "");
}
