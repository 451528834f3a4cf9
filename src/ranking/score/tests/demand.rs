//! Groups are scored on the pods that could run on them.

use super::*;

const TAINT: &str = "k8s.io/cluster-autoscaler/node-template/taint/team";

/// By vCPU + GiB/8, `r` is the cheapest: 8 units for $0.10, against 6 for $0.085 and 5 for $0.075.
fn shapes() -> Fleet {
    let mut fleet = Fleet::new();
    for (name, gib, spot) in [("c", 8.0, 0.075), ("m", 16.0, 0.085), ("r", 32.0, 0.1)] {
        let kind = format!("{name}5.x");
        fleet = fleet.priced(&kind, spot, 0.3, 0).sized(&kind, 4, gib).group(name, SPOT, &kind, "a");
    }
    fleet
}

fn cpu_heavy() -> PodShape {
    PodShape::plain(500, 512)
}

fn memory_heavy() -> PodShape {
    PodShape::plain(500, 4096)
}

fn basis(fleet: &Fleet) -> (DemandBasis, usize) {
    fleet.rank().demand.map(|pods| (pods.basis, pods.pods)).unwrap()
}

#[test]
fn the_shape_that_the_pods_need_comes_first() {
    assert_eq!(shapes().waiting(70, cpu_heavy(), 0).order(), "c > m > r");
    assert_eq!(shapes().waiting(70, memory_heavy(), 0).order(), "r > m > c");
    assert_eq!(shapes().waiting(70, PodShape::plain(500, 1800), 0).top(), "m");
}

#[test]
fn waiting_pods_win_over_remembered_ones_and_those_over_the_ordinary_mix() {
    assert_eq!((basis(&shapes()).0, &*shapes().top()), (DemandBasis::Assumed, "m"));
    let remembered = RememberedPods { shape: memory_heavy().into(), weight: 0.5 };
    let fleet = shapes().with(|f| Arc::make_mut(&mut f.snapshot.demand).remembered.push(remembered));
    assert_eq!((basis(&fleet).0, &*fleet.top()), (DemandBasis::Remembered, "r"));
    let fleet = fleet.waiting(70, cpu_heavy(), 0);
    assert_eq!((basis(&fleet), &*fleet.top()), ((DemandBasis::Waiting, 70), "c"));
}

#[test]
fn pods_that_fit_nowhere_or_are_stuck_or_have_nodes_on_the_way_do_not_count() {
    let elsewhere = PodShape { selector: vec![Requirement::equals("pool", "gone")], ..memory_heavy() };
    let burst = shapes().waiting(70, cpu_heavy(), 0);
    for (shape, minutes_ago) in
        [(PodShape::plain(500, 1 << 20), 0), (elsewhere, 0), (memory_heavy(), 20), (memory_heavy(), 1)]
    {
        let fleet = burst.clone().waiting(5000, shape.clone(), minutes_ago);
        assert_eq!((fleet.document(), basis(&fleet).1), (burst.document(), 70), "{shape:?}");
    }
    let stuck_soon = shapes().waiting(70, memory_heavy(), 19);
    assert_eq!((&*stuck_soon.top(), stuck_soon.rank().next_change), ("r", Some(stuck_soon.in_minutes(1))));
    assert_eq!(stuck_soon.later(1).document(), shapes().document());
}

#[test]
fn pods_that_only_run_on_tainted_groups_order_those_and_no_others() {
    let fleet = shapes().group("ci-c", SPOT, "c5.x", "a").group("ci-r", SPOT, "r5.x", "a");
    let label = "k8s.io/cluster-autoscaler/node-template/label/team";
    let fleet = ["ci-c", "ci-r"]
        .iter()
        .fold(fleet, |f, name| f.tag(name, TAINT, "ci:NoSchedule").tag(name, label, "ci"));
    let ci = PodShape {
        selector: vec![Requirement::equals("team", "ci")],
        tolerations: vec![Toleration { key: Some("team".into()), ..Toleration::default() }],
        ..memory_heavy()
    };
    let fleet = fleet.waiting(700, ci, 0).waiting(70, cpu_heavy(), 0);
    let priority = |name| fleet.get(name).priority;
    assert!(priority("ci-r") > priority("ci-c") && priority("c") > priority("r"), "{}", fleet.order());
}

#[test]
fn daemons_and_pod_slots_favour_the_larger_node() {
    let fleet = Fleet::new().priced("m5.l", 0.043, 0.3, 0).sized("m5.l", 2, 8.0).priced("m5.x", 0.1, 0.3, 0);
    let fleet = fleet.group("small", SPOT, "m5.l", "a").group("large", SPOT, "m5.x", "a");
    let fleet = fleet.with(|f| f.settings.malus_for_nodes_distribution = 0).waiting(
        1000,
        PodShape::plain(100, 128),
        0,
    );
    assert_eq!(fleet.top(), "small");
    let agent = Daemon { id: 1, shape: PodShape::plain(900, 512).into(), seen: fleet.snapshot.now };
    assert_eq!(
        fleet.clone().with(|f| Arc::make_mut(&mut f.snapshot.demand).daemons.push(agent)).top(),
        "large"
    );
    let few_slots = |f: &mut Fleet| {
        Arc::make_mut(&mut f.snapshot.catalog.specs).get_mut(&"m5.l".into()).unwrap().pod_slots = Some(12)
    };
    assert_eq!(fleet.with(few_slots).top(), "large");
}

#[test]
fn classic_ignores_pods() {
    let fleet = shapes().with(|f| f.settings = Settings::of(Preset::Classic));
    assert_eq!(fleet.clone().waiting(70, memory_heavy(), 0).document(), fleet.document());
}

#[test]
fn graviton_comes_last_until_its_nodes_run_or_a_hint_names_it() {
    let fleet = || {
        shapes()
            .priced("m6g.x", 0.01, 0.1, 0)
            .sized("m6g.x", 4, 16.0)
            .group("arm", SPOT, "m6g.x", "a")
            .group("od", ON_DEMAND, "m5.x", "a")
    };
    let place = |fleet: Fleet| fleet.rank().groups.iter().position(|group| &*group.name == "arm").unwrap();
    assert_eq!(place(fleet()), 4);
    assert_eq!(place(fleet().hints("rules: [{match: {market: spot}, bonus: 5}]")), 4);
    assert_eq!(place(fleet().hints("tiers: {2: ['^[acmr]'], 1: [od]}")), 4);
    assert_eq!(place(fleet().hints("tiers: {2: [arm], 1: ['.*']}")), 0);
    assert_eq!(place(fleet().hints("rules: [{match: {arch: arm64}, bonus: 1}]")), 0);
    assert_eq!(place(fleet().tag("arm", TAINT, "arm:NoSchedule")), 0);
    assert_eq!(place(fleet().own_nodes("arm", "m6g.x", "a", 1)), 0);
}

#[test]
fn a_group_that_is_just_too_small_for_the_waiting_pods_goes_below_those_that_fit_them() {
    let earlier = RememberedPods { shape: cpu_heavy().into(), weight: 100.0 };
    let fleet = shapes()
        .priced("c5.x", 0.03, 0.3, 0)
        .sized("c5.x", 4, 8.0)
        .group("od", ON_DEMAND, "r5.x", "a")
        .with(|fleet| Arc::make_mut(&mut fleet.snapshot.demand).remembered.push(earlier));
    assert_eq!(fleet.top(), "c");
    let fleet = fleet.waiting(12, PodShape::plain(500, 7000), 0);
    assert_eq!(fleet.order(), "r > m > c > od");
    assert!(fleet.points("c", "no-fit") < 0);
}
