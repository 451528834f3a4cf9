//! Where each kind of change applies, and what it does.

use super::*;
use crate::recommendation::{
    action::{Action, Flag},
    remedy::Remedy,
};

fn new_types(file: &SnapshotFile, kind: Kind, copy_of: &str) -> Vec<String> {
    let changes = offered(&today(file), kind);
    let copies =
        changes.iter().flat_map(|change| change.new_groups()).filter(|new| new.copy_of.contains(copy_of));
    let mut types = Vec::from_iter(copies.flat_map(|new| &new.types).map(ToString::to_string));
    types.sort();
    types
}

#[test]
fn an_on_demand_type_is_swapped_only_for_one_that_is_no_older_and_no_slower() {
    let mut file = shop();
    assert_eq!(new_types(&file, Kind::AddOnDemandGroup, "od-committed"), ["m6a.2xlarge"]);
    Arc::make_mut(&mut file.inputs.catalog.specs).remove(&"m6a.2xlarge".into());
    assert_eq!(
        new_types(&file, Kind::AddOnDemandGroup, "od-committed"),
        [""; 0],
        "m5a is cheaper, and slower"
    );
}

#[test]
fn a_spot_group_goes_back_one_generation_at_most_and_keeps_local_disks() {
    let mut file = publisher();
    assert_eq!(
        new_types(&file, Kind::AddSpotGroup, "arm-green"),
        ["m7g.4xlarge", "m7gd.4xlarge", "m8g.4xlarge"]
    );

    let own = group(&mut file, "arm-green");
    own.types = ["m6id.4xlarge".into()].into();
    let types = new_types(&file, Kind::AddSpotGroup, "arm-green");
    assert_eq!(types.len(), 4, "{types:?}");
    let is_right = |one: InstanceType| {
        one.extras().contains('d') && one.generation() >= Some(5) && one.ends_with(".4xlarge")
    };
    assert!(types.iter().all(|name| is_right((**name).into())), "{types:?}");
}

#[test]
fn a_spot_group_has_only_types_that_each_zone_offers_and_three_at_least() {
    let mut file = publisher();
    let prices = Arc::make_mut(&mut file.inputs.catalog.spot_prices).get_mut(&Os::Linux).unwrap();
    prices
        .iter_mut()
        .filter(|(name, _)| name.family().ends_with("8g"))
        .for_each(|(_, zones)| drop(zones.pop_first()));
    let types = new_types(&file, Kind::AddSpotGroup, "arm-green");
    assert!(types.len() != 2 && !types.iter().any(|name| name.contains("8g.")), "{types:?}");
    assert!(!types.contains(&"m7g.4xlarge".to_owned()), "{types:?}");
}

#[test]
fn a_group_that_exists_is_not_added_again() {
    let before = today(&publisher());
    let change = offered(&before, Kind::AddSpotGroup).remove(0);
    // Only the group was made, so the rest is a line without one.
    let made = Vec::from_iter(change.actions.into_iter().filter(|one| matches!(one, Action::AddGroup(_))));
    let after = Proposal { added_groups: Vec::new(), ..before.with(&made) };
    assert_eq!([Kind::AddSpotGroup, Kind::DrainGroup].map(|kind| offered(&after, kind).len()), [0, 1]);
}

#[test]
fn a_new_spot_group_is_priced_at_the_mean_of_its_types() {
    let before = today(&publisher());
    let changed = before.with(&offered(&before, Kind::AddSpotGroup)[0].actions);
    let steady = DailyLoad { swing: "0".parse().unwrap(), ..DailyLoad::default() };
    let (forecast, after) = changed.forecast(steady, 1).unwrap();
    let (catalog, new) = (&after.snapshot.catalog, &after.added_groups[0]);
    let hourly = |node: &Node| match node.market.unwrap() {
        Market::OnDemand => {
            catalog.on_demand(Os::Linux, node.instance_type.as_ref().unwrap()).unwrap().hourly()
        }
        Market::Spot => {
            let prices = new
                .types
                .iter()
                .map(|name| catalog.spot(Os::Linux, name).unwrap()[node.zone.as_ref().unwrap()].hourly());
            prices.sum::<f64>() / 3.0
        }
    };
    let expected = after.cluster.nodes.values().map(hourly).sum::<f64>() * HOURS_PER_MONTH;
    assert!(
        (forecast.monthly_cost - expected).abs() < 0.01 && forecast.risk > 0.0,
        "{forecast:?} {expected}"
    );
}

#[test]
fn without_a_table_or_the_expander_both_come_before_the_drain() {
    let mut builder = full_fallback();
    builder.autoscaler.follows_priorities = Some(false);
    let found = advice(&file_of(&builder), Request::default());
    assert_eq!(
        (&found.drained_groups[..], &*found.autoscaler_flags["expander"]),
        (&[ON_DEMAND.into()][..], "priority,least-waste")
    );
    let table = crate::ranking::document::Reading::of(found.priorities.as_ref().unwrap()).unwrap();
    assert!(table.priority(SPOT) > table.priority(ON_DEMAND) && table.priority(ON_DEMAND).is_some());
    let actions = offered(&today(&file_of(&builder)), Kind::DrainGroup).remove(0).actions;
    assert!(matches!(
        actions[..],
        [Action::SetTable(_), Action::SetFlag(Flag::PriorityExpander), .., Action::Drain(_)]
    ));

    builder.autoscaler.removes_nodes = false;
    assert_eq!(offered(&today(&file_of(&builder)), Kind::DrainGroup).len(), 0);
}

#[test]
fn on_demand_can_grow_in_each_zone_before_pods_go_to_spot() {
    let mut builder = full_fallback();
    builder.group(ON_DEMAND).max_size = 4;
    builder.group(SPOT).zones = ["us-east-1a".into(), "us-east-1b".into()].into();
    let before = today(&file_of(&builder));
    let after = before.with(&offered(&before, Kind::DrainGroup)[0].actions);
    for zone in after.group(&SPOT.into()).unwrap().zones.iter() {
        let is_a_fallback = |group: &Group| {
            group.usual_market() == Market::OnDemand
                && group.zones.contains(zone)
                && group.desired < group.max_size
                && after.table.as_ref().unwrap().reading().priority(&group.name).is_some()
        };
        assert!(after.snapshot.groups.iter().any(is_a_fallback), "{zone}");
    }
}

#[test]
fn a_self_managed_group_is_tagged_with_the_labels_that_pods_select_before_it_is_emptied() {
    // The shop's ledger selects on-demand nodes by a label that only the group's nodes now tell of.
    let mut file = shop();
    let fallback = group(&mut file, "od-fallback");
    fallback.tags = Default::default();
    let (name, before) = (fallback.name.clone(), today(&file));
    let drain =
        offered(&before, Kind::DrainGroup).into_iter().find(|one| one.summary.contains("od-fallback"));
    let after = before.with(&from_zero::first_steps(&drain.unwrap().actions, &before));
    assert_eq!(after.group(&name).unwrap().tags.template().labels[CAPACITY_TYPE_LABEL], "ON_DEMAND");
}

#[test]
fn a_workload_that_pins_nodes_is_named_with_what_would_free_them() {
    let (mut builder, pinned) =
        (Builder::new(), with(app("cache", 200), |spec| spec.safe_to_evict = Some(SafeToEvict::False)));
    (0..6).for_each(|_| drop(builder.node(SPOT, &[&pinned])));
    let found = advice(&file_of(&builder), Request::default());
    let line = &found.changes[0];
    assert_eq!(line.workloads, [Workload::new("apps", "Deployment", "cache")], "{found:?}");
    assert!(line.monthly_saving > 0.8 * found.monthly_cost, "{line:?}");
}

#[test]
fn a_new_budget_frees_a_system_pod_and_lifts_nothing_else() {
    let nodes_left = |has_local_storage| {
        let mut pod = with(app("dns", 200), |spec| spec.has_local_storage = has_local_storage);
        pod.name.namespace = "kube-system".into();
        let mut builder = Builder::new();
        (0..4).for_each(|_| drop(builder.node(SPOT, &[&pod])));
        let budget = Action::Free {
            remedy: Remedy::AddBudget,
            workloads: [(**pod.workload().unwrap()).clone()].into(),
        };
        today(&file_of(&builder))
            .with(&[budget])
            .forecast(DailyLoad::default(), 1)
            .unwrap()
            .1
            .cluster
            .nodes
            .len()
    };
    assert_eq!([false, true].map(nodes_left), [1, 4]);
}

#[test]
fn a_selector_that_keeps_pods_from_a_cheaper_group_has_its_price() {
    let selects = |spec: &mut PodSpec| {
        Arc::make_mut(&mut spec.shape).selector.push(Requirement::equals(INSTANCE_TYPE_LABEL, "m5.xlarge"))
    };
    let (mut builder, web) = (Builder::new(), with(app("web", 1100), selects));
    builder.only(&["spot-m6i-a", ON_DEMAND]);
    (0..4).for_each(|_| drop(builder.node(ON_DEMAND, &[&web, &web, &web])));
    let found = advice(&file_of(&builder), Request::default());
    let [line] = &found.changes[..] else { panic!("{found:?}") };
    assert_eq!(
        (line.kinds, &line.workloads[..]),
        ([Kind::RemoveSelector], &[Workload::new("apps", "Deployment", "web")][..])
    );
    assert!(line.monthly_saving > 0.5 * found.monthly_cost, "{line:?}");
}

#[test]
fn a_flag_that_saves_only_with_a_lower_minimum_size_has_that_as_its_first_step() {
    // Each node is too full for the default threshold, and the group may not shrink.
    let (mut builder, web) = (Builder::new(), app("web", 500));
    builder.only(&[ON_DEMAND]);
    (0..6).for_each(|_| drop(builder.node(ON_DEMAND, &[&web, &web, &web, &web])));
    builder.group(ON_DEMAND).min_size = 6;
    let found = list(&today(&file_of(&builder)), Request::default());
    let actions = &found.lines[0].change.actions[..];
    assert!(
        matches!(actions, [Action::Resize { min: 1, .. }, Action::SetFlag(Flag::Threshold(_))]),
        "{actions:?}"
    );
}
