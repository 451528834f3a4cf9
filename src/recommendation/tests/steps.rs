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
    let order = ["cannot bear spot", "Add the group", "priority table", "--expander", "by hand"]
        .map(|words| position(spot, words));
    assert_eq!(order, [0, 1, 2, 3, 4]);
    assert!(cautions(spot, "Add the group").contains("m7g.4xlarge"), "it goes back a generation");
    assert!(spot.procedure[4].commands.contains("--pod-selector '!job-name,!keep-on-demand'"));
}

#[test]
fn a_line_that_empties_nodes_has_the_drain_rule_and_never_evicts_a_pod_without_a_controller() {
    let mut builder = full_fallback();
    builder.pod(&with(app("notebook", 100), |spec| spec.controller = None), Some(&"node-00".into()));
    let found = advice(&file_of(&builder), Request::default());
    let line = found.changes.iter().find(|line| line.kinds == [Kind::DrainGroup]).unwrap();
    let rule = line.procedure[position(line, "hint rules")].block.clone().unwrap();
    builder.hints("rules", &rule);
    let drained = Vec::from_iter(
        builder.decision().ranking.groups.iter().filter(|one| one.is_drained).map(|one| one.name.clone()),
    );
    assert_eq!(drained, [ON_DEMAND.into()]);

    assert!(cautions(line, "by hand").contains("1 pod without a controller, in apps"));
    assert!(!line.procedure[position(line, "by hand")].commands.contains("--force"));
    assert_eq!((line.nodes_drained, line.evictions_once), (3, 9));
}

#[test]
fn a_name_stays_one_word_in_a_command() {
    let mut builder = full_fallback();
    builder.pod(&app("x'; echo $(id) `id`", 100), Some(&"node-00".into()));
    let found = advice(&file_of(&builder), Request::default());
    let line = found.changes.iter().find(|line| line.kinds == [Kind::DrainGroup]).unwrap();
    let listing = line.procedure[0].commands.lines().find(|one| one.starts_with("for name in")).unwrap();
    let words = shlex::split(listing.strip_suffix("; do").unwrap()).unwrap();
    assert_eq!(words, ["for", "name", "in", "x'; echo $(id) `id`"]);
}
