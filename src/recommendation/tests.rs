use super::{alike_groups::AlikeGroups, change::Change, options::groups::Needs, *};
use crate::{
    model::*,
    simulation::tests::builder::{Builder, ON_DEMAND, SPOT, app, with},
};
use std::sync::Arc;

fn shop() -> Proposal {
    let file = SnapshotFile::shop().unwrap();
    Proposal::as_it_runs(&file, file.cluster.as_ref().unwrap())
}

fn new_groups_for(today: &Proposal, arch: Arch) -> Vec<Change> {
    AlikeGroups::of(today)
        .iter()
        .take(1)
        .flat_map(|set| Needs::of(set, today).options(arch, today, &[]))
        .collect()
}

fn advice(builder: &Builder, request: Request) -> Recommendation {
    let file = SnapshotFile::new(Settings::default(), builder.snapshot.clone());
    recommend(&file, &builder.cluster(), request, |_, _| {})
}

fn kinds(advice: &Recommendation) -> Vec<&str> {
    advice.changes.iter().flat_map(|line| line.kinds.clone()).collect()
}

#[test]
fn a_new_spot_group_has_four_everyday_types_of_one_shape_that_its_zones_offer() {
    let mut today = shop();
    let chosen_at_first = new_groups_for(&today, Arch::Amd64)[0].new_groups()[0].types[0].clone();
    let prices = Arc::make_mut(&mut today.snapshot.catalog.spot_prices).get_mut(&Os::Linux).unwrap();
    prices.get_mut(&chosen_at_first).unwrap().pop_first();

    for arch in [Arch::Amd64, Arch::Arm64] {
        let options = new_groups_for(&today, arch);
        assert!(options.len() > 1);
        for (option, new) in options.iter().flat_map(|one| one.new_groups().iter().map(move |new| (one, new)))
        {
            let specs =
                Vec::from_iter(new.types.iter().map(|name| today.snapshot.catalog.spec(name).unwrap()));
            assert!(specs.len() >= 4 && !new.types.contains(&chosen_at_first), "{new:?}");
            assert!(
                specs.iter().all(|one| (one.vcpus, one.memory_gib, one.arch)
                    == (specs[0].vcpus, specs[0].memory_gib, arch))
            );
            assert!(!new.types.iter().any(|name| name.starts_with('t') || name.contains("metal")));

            let after = today.with([option]);
            let in_market =
                |market| after.snapshot.groups.iter().filter(move |one| one.usual_market() == market);
            assert!(in_market(Market::Spot).count() <= 12);
            assert!(in_market(Market::OnDemand).any(|one| one.name.contains("od-fallback")));
            let priority = after.table.unwrap().reading().priority(&new.group_name());
            assert!(priority == new.priority && priority > Some(50), "{new:?}");
        }
    }
}

#[test]
fn a_new_group_has_the_labels_and_taints_of_those_that_it_replaces() {
    let today = shop();
    let sets = AlikeGroups::of(&today);
    let ci = sets.iter().find(|set| set.groups().any(|group| group.name.contains("ci-spot"))).unwrap();
    let options = Needs::of(ci, &today).options(Arch::Amd64, &today, &[]);
    let new = options[0].new_groups();
    assert_eq!(Vec::from_iter(new.iter().map(|one| one.is_spot)).last(), Some(&false), "it had no fallback");
    for one in new {
        assert_eq!((&one.nodes.taints, &one.nodes.labels), (&ci.taints, &ci.members[0].labels));
        assert_eq!(one.tags().keys().filter(|key| key.contains("node-template/taint/")).count(), 1);
    }
}

#[test]
fn a_group_with_a_label_of_its_own_stays_for_pods_that_do_not_run_now() {
    let mut today = shop();
    let name =
        today.snapshot.groups.iter().find(|one| one.name.contains("spot-memory")).unwrap().name.clone();
    Arc::make_mut(&mut today.snapshot.managed_groups)
        .get_mut(&name)
        .unwrap()
        .labels
        .insert("pool".into(), "batch".into());
    let after = today.with(&new_groups_for(&today, Arch::Amd64)[..1]);
    let has = |part: &str| after.snapshot.groups.iter().any(|one| one.name.contains(part));
    assert_eq!([has("spot-memory"), has("spot-compute")], [true, false]);
}

#[test]
fn a_group_that_could_not_take_the_pods_is_no_fallback() {
    let mut today = shop();
    let is_fallback = |group: &&mut Group| group.name.contains("od-fallback");
    Arc::make_mut(&mut today.snapshot.groups).iter_mut().find(is_fallback).unwrap().max_size = 10;
    assert!(new_groups_for(&today, Arch::Amd64)[0].new_groups().iter().any(|one| !one.is_spot));
    let sizes = options::sizes::options(&AlikeGroups::of(&today), &today).concat();
    assert!(!sizes.iter().any(|change| matches!(change, Change::DropGroup(_))), "{sizes:?}");
}

#[test]
fn a_drain_comes_with_a_warning_of_the_one_budget_that_would_stop_it() {
    let today = shop();
    let (names, groups) = (ShortNames::new(&today.snapshot.groups), today.snapshot.groups.iter());
    let cautions =
        groups.filter_map(|group| Change::DropGroup(group.name.clone()).in_words(&today, &names).caution);
    assert_eq!(
        cautions.filter(|text| text.contains("whose disruption budget allows no eviction")).count(),
        1
    );
}

#[test]
fn a_group_that_could_not_grow_from_zero_for_its_pods_is_not_drained() {
    let mut today = shop();
    let drains = |today: &Proposal| options::on_demand::drains(&AlikeGroups::of(today)[0], today).len();
    assert_eq!(drains(&today), 1);

    // The shop's ledger selects on-demand nodes by a label that only EKS tells of.
    let fallback = Arc::make_mut(&mut today.snapshot.groups)
        .iter_mut()
        .find(|one| one.name.contains("od-fallback"))
        .unwrap();
    let name = fallback.name.clone();
    fallback.tags = Default::default();
    Arc::make_mut(&mut today.snapshot.managed_groups).remove(&name);
    assert_eq!(drains(&today), 0);
}

#[test]
fn the_group_in_each_zone_does_not_count_on_a_tight_fit() {
    // The shop's Prometheus has a volume and asks for 14 GiB, which a node of 16 GiB has on some images only.
    let today = shop();
    let options = new_groups_for(&today, Arch::Amd64);
    let by_zone =
        Vec::from_iter(options.iter().flat_map(Change::new_groups).filter(|one| one.zones.len() == 1));
    let memory = |group: &&NewGroup| today.snapshot.catalog.spec(&group.types[0]).unwrap().memory_gib;
    assert_eq!(by_zone.iter().map(memory).reduce(f64::min), Some(32.0));
}

#[test]
fn most_pods_get_groups_that_span_the_zones_and_those_that_need_one_get_a_group_in_each() {
    let mut today = shop();
    // The number of zones of each group, from the highest priority down.
    let layout = |today: &Proposal| {
        let mut groups = new_groups_for(today, Arch::Amd64)[0].new_groups().to_vec();
        groups.sort_by_key(|one| (std::cmp::Reverse(one.priority), one.zones.len()));
        Vec::from_iter(groups.iter().map(|one| one.zones.len()))
    };
    assert_eq!(layout(&today), [3, 3, 1, 1, 1]);

    let mut by_zone = today.clone();
    let spot = Arc::make_mut(&mut by_zone.snapshot.groups).iter_mut().filter(|one| one.name.contains("spot"));
    spot.for_each(|group| group.zones = group.zones[..1].to_vec().into());
    assert!(
        layout(&by_zone).iter().all(|zones| *zones == 1),
        "its volumes never meet a group that spans zones"
    );

    for alike in &mut today.cluster.pods {
        Arc::make_mut(&mut alike.spec).rules = Default::default();
        alike.replicas.iter_mut().for_each(|one| one.volumes.clear());
    }
    assert!(layout(&today).iter().all(|zones| *zones == 3));
}

/// Six on-demand nodes that their group may not give up, each a quarter full, beside spot groups that can grow.
fn idle_fixed_group() -> Builder {
    let (mut builder, web) = (Builder::new(), app("web", 900));
    (0..6).for_each(|_| drop(builder.node(ON_DEMAND, &[&web])));
    builder.group(ON_DEMAND).min_size = 6;
    builder
}

#[test]
fn the_list_adds_up_with_the_largest_saving_first_and_is_the_same_each_time() {
    let (builder, request) = (idle_fixed_group(), Request { max_risk: Some(0.3), ..Request::default() });
    let found = advice(&builder, request);
    let savings = Vec::from_iter(found.changes.iter().map(|line| line.monthly_saving));
    assert_eq!(kinds(&found)[0], "resize-group");
    assert!((found.monthly_cost - 6.0 * 0.192 * HOURS_PER_MONTH).abs() < 0.01);
    assert!((found.monthly_cost - savings.iter().sum::<f64>() - found.monthly_cost_after).abs() < 0.01);
    assert!(
        savings.is_sorted_by(|a, b| a >= b) && found.monthly_cost_after < 0.6 * found.monthly_cost,
        "{found:?}"
    );
    assert_eq!(
        serde_json::to_value(&found).unwrap(),
        serde_json::to_value(advice(&builder, request)).unwrap()
    );
}

#[test]
fn risk_does_not_rise_unless_that_is_allowed() {
    let found = advice(&idle_fixed_group(), Request::default());
    assert!(found.risk_after <= found.risk + 0.001, "{found:?}");
}

#[test]
fn nodes_that_a_commitment_pays_for_are_not_worth_removing() {
    let mut builder = idle_fixed_group();
    builder.hints("commitments", "- {hourly: 0.83, discount: 28%}");
    let found = advice(&builder, Request { max_risk: Some(0.3), ..Request::default() });
    assert_eq!((kinds(&found), found.monthly_cost_after), (vec![], found.monthly_cost));
}

#[test]
fn a_change_that_only_lowers_risk_shares_the_line_of_one_that_needs_it() {
    let today = shop();
    let (judge, sets) = (Judge::new(&today, DailyLoad::default()), AlikeGroups::of(&today));
    let ci = sets.iter().find(|set| set.groups().any(|group| group.name.contains("ci-spot"))).unwrap();
    let safer = Needs::of(ci, &today).options(Arch::Amd64, &today, &[]).pop().unwrap();
    let drain = options::on_demand::drains(&sets[0], &today).concat().remove(0);
    let [drained, both] =
        judge.closely(&[vec![drain.clone()], vec![drain.clone(), safer.clone()]], false)[..]
    else {
        panic!()
    };
    assert!(
        both.monthly_cost > drained.monthly_cost && both.risk < drained.risk - 0.005,
        "{drained:?} {both:?}"
    );

    let list = |most_risk| {
        list::measured(&judge, vec![vec![drain.clone()], vec![safer.clone()]], Some(most_risk)).lines
    };
    assert_eq!(list(both.risk), [[drain.clone(), safer.clone()]]);
    assert_eq!(list(drained.risk), [[drain.clone()]]);
}

#[test]
fn full_fallback_nodes_are_worth_one_drain() {
    let (mut builder, web) = (Builder::new(), app("web", 1100));
    (0..4).for_each(|_| drop(builder.node(ON_DEMAND, &[&web, &web, &web])));
    let found = advice(&builder, Request { max_risk: Some(0.3), ..Request::default() });
    assert_eq!(found.drained_groups, [ON_DEMAND.into()], "{found:?}");
    assert!(found.monthly_cost_after < 0.5 * found.monthly_cost, "{found:?}");

    builder.autoscaler.removes_nodes = false;
    assert_eq!(advice(&builder, Request { max_risk: Some(0.3), ..Request::default() }).drained_groups, []);
}

#[test]
fn a_workload_that_pins_nodes_is_named_with_what_would_free_them() {
    let (mut builder, pinned) =
        (Builder::new(), with(app("cache", 200), |spec| spec.safe_to_evict = Some(SafeToEvict::False)));
    (0..6).for_each(|_| drop(builder.node(SPOT, &[&pinned])));
    let found = advice(
        &builder,
        Request {
            load: DailyLoad { swing: "0".parse().unwrap(), ..DailyLoad::default() },
            ..Request::default()
        },
    );
    let line = &found.changes[0];
    assert_eq!(line.workloads, [Workload::new("apps", "Deployment", "cache")], "{found:?}");
    assert!(
        line.steps[0].contains("safe-to-evict") && line.monthly_saving > 0.5 * found.monthly_cost,
        "{line:?}"
    );
}

#[test]
fn an_on_demand_group_gets_a_cheaper_type_of_its_size_that_is_no_older() {
    let today = shop();
    let sets = AlikeGroups::of(&today);
    let data = sets.iter().find(|set| set.groups().any(|group| group.name.contains("data-od"))).unwrap();
    let after = today.with(&options::on_demand::cheaper_types(data, &today));
    for group in data.groups() {
        assert_eq!(*after.group(&group.name).unwrap().types, ["r6a.2xlarge".into(), "r6i.2xlarge".into()]);
    }
    let bill = |of: &Proposal| crate::simulation::present_bill(&of.snapshot, &of.cluster).0;
    assert!(
        (bill(&today) - bill(&after) - 9.0 * (0.504 - 0.4536) * HOURS_PER_MONTH).abs() < 5.0,
        "{}",
        bill(&after)
    );
}

#[test]
fn a_sample_has_its_share_of_small_pods_and_of_large_ones() {
    let mut builder = Builder::new();
    for number in 0..200 {
        let pod = app(&format!("app-{number}"), [100, 1500][number % 2]);
        builder.node(SPOT, &[&pod, &pod]);
    }
    let today = Proposal::as_it_runs(
        &SnapshotFile::new(Settings::default(), builder.snapshot.clone()),
        &builder.cluster(),
    );
    let sample = sample::Sample::of(&today).unwrap().take(today).cluster;
    let count = |millicpu| {
        sample
            .pods
            .iter()
            .filter(|alike| alike.spec.shape.requests.millicpu == millicpu)
            .map(|alike| alike.replicas.len())
            .sum()
    };
    assert_eq!([sample.nodes.len(), count(100), count(1500)], [50, 50, 50]);
}
