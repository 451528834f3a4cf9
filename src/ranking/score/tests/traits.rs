//! What a group is, and what follows from it: placement, operating system, accelerators, AWS's choice of pool.

use super::*;
use crate::scheduling::{fit::Fit, node_template::NodeTemplate};
use serde_json::{Value, json};

const TEMPLATE: &str = "k8s.io/cluster-autoscaler/node-template";

fn one_group() -> Fleet {
    Fleet::new().priced("m5.x", 0.1, 0.2, 0).group("g", SPOT, "m5.x", "a b")
}

impl Fleet {
    fn node_traits(mut self, template: Value) -> Self {
        Arc::make_mut(&mut self.snapshot.node_traits)
            .insert("g".into(), serde_json::from_value(template).unwrap());
        self
    }

    fn template(&self) -> NodeTemplate<'_> {
        NodeTemplate::of_all(&self.snapshot, Preset::Balanced).next().unwrap()
    }

    fn fit(&self, mut pod: Value) -> String {
        pod.as_object_mut()
            .unwrap()
            .entry("requests")
            .or_insert(json!({"millicpu": 100, "mib": 100, "pods": 1}));
        match self.template().fit(&serde_json::from_value(pod).unwrap()) {
            Fit::No(obstacle) => obstacle.to_string(),
            other => format!("{other:?}"),
        }
    }
}

fn needs(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

#[test]
fn a_pod_fits_by_labels_and_size() {
    let fleet = one_group().tag("g", &format!("{TEMPLATE}/label/tier"), "3");
    let zone = |zones| needs("topology.kubernetes.io/zone", "In", zones);
    let arm = needs("kubernetes.io/arch", "In", &["arm64"]);
    for (pod, fit) in [
        (json!({}), "Yes"),
        (json!({"selector": [arm]}), "the pods ask for another kubernetes.io/arch"),
        (json!({"selector": [zone(&["a", "b"])]}), "Yes"),
        (json!({"selector": [zone(&["a"])]}), "Unknown"),
        (json!({"selector": [zone(&["c"])]}), "the pods ask for another topology.kubernetes.io/zone"),
        (
            json!({"affinity": [[arm], [needs("tier", "Gt", &["2"]), needs("gpu", "DoesNotExist", &[])]]}),
            "Yes",
        ),
        (json!({"affinity": [[needs("tier", "NotIn", &["3"])]]}), "the pods ask for another tier"),
        (json!({"affinity": [[needs("tier", "Resembles", &["3"])]]}), "Unknown"),
        (json!({"requests": {"millicpu": 3720, "mib": 1, "pods": 1}}), "Yes"),
        (json!({"requests": {"millicpu": 3721, "mib": 1, "pods": 1}}), "its nodes are too small"),
        (
            json!({"requests": {"millicpu": 1, "mib": 1, "pods": 1, "other": {"nvidia.com/gpu": 1}}}),
            "it has too little nvidia.com/gpu",
        ),
    ] {
        assert_eq!(fleet.fit(pod.clone()), fit, "{pod}");
    }
}

#[test]
fn live_nodes_win_over_tags_and_an_empty_managed_group_is_unknown() {
    let tagged = one_group().tag("g", &format!("{TEMPLATE}/taint/team"), "ci:NoSchedule");
    assert_eq!(tagged.fit(json!({})), "the pods do not tolerate its taint team=ci");
    assert_eq!(
        tagged.fit(json!({"tolerations": [{"key": "team", "value": "web"}]})),
        "the pods do not tolerate its taint team=ci"
    );
    assert_eq!(tagged.fit(json!({"tolerations": [{"key": "team"}]})), "Yes");
    let live =
        tagged.node_traits(json!({"allocatable": {"m5.x": {"millicpu": 3000, "mib": 9000, "pods": 110}}}));
    assert_eq!((&*live.fit(json!({})), live.template().first_room.unwrap().millicpu), ("Yes", 2800.0));

    let pod = json!({"selector": [needs("team", "In", &["ci"])]});
    assert_eq!(one_group().fit(pod.clone()), "the pods ask for another team");
    assert_eq!(one_group().tag("g", "eks:nodegroup-name", "g").fit(pod), "Unknown");
}

#[test]
fn windows_is_known_from_nodes_a_tag_the_image_or_a_rule() {
    let fleet = one_group().with(|f| {
        let prices = [("m5.x".into(), ["a", "b"].map(|zone| (zone.into(), 0.25.try_into().unwrap())).into())];
        Arc::make_mut(&mut f.snapshot.catalog.spot_prices).insert(Os::Windows, prices.into());
    });
    let by_image = fleet.clone().edit("g", |group| group.image_os = Some(Os::Windows));
    for (fleet, hourly) in [
        (fleet.clone(), 0.1),
        (fleet.clone().node_traits(json!({"labels": [["kubernetes.io/os", "windows"]]})), 0.25),
        (fleet.clone().tag("g", &format!("{TEMPLATE}/label/kubernetes.io/os"), "windows"), 0.25),
        (fleet.clone().hints("rules: [{match: {name: g}, os: windows}]"), 0.25),
        (by_image.clone(), 0.25),
        (by_image.clone().node_traits(json!({"labels": [["kubernetes.io/os", "linux"]]})), 0.1),
        (by_image.with(|f| f.settings = Settings::of(Preset::Classic)), 0.1),
    ] {
        assert_eq!(fleet.get("g").hourly_price, Some(hourly), "{fleet:?}");
    }
}

fn with_gpu() -> Fleet {
    one_group()
        .priced("g4ad.x", 0.01, 0.4, 0)
        .group("gpu", SPOT, "g4ad.x", "a")
        .group("od", ON_DEMAND, "m5.x", "a")
}

#[test]
fn accelerators_rank_below_every_ordinary_group_unless_pinned() {
    let backoff = |name: &str, now| Backoff {
        group: name.into(),
        since: now,
        last_seen: now,
        ongoing: true,
        timed_out: false,
        refused: false,
    };
    let all_held = with_gpu().with(|f| {
        f.snapshot.backoffs = Arc::new(["g", "od"].map(|name| backoff(name, f.snapshot.now)).into())
    });
    assert_eq!(all_held.get("od").state, State::Held);
    for (fleet, order) in [
        (with_gpu(), "g > od > gpu"),
        (all_held, "g > od > gpu"),
        (with_gpu().hints("bonus: {99999: gpu}"), "g > od > gpu"),
        (with_gpu().hints("priorities: {5000: [gpu]}"), "gpu > g > od"),
        (with_gpu().hints("rules: [{match: {accelerator: gpu}, priority: 5000}]"), "gpu > g > od"),
    ] {
        assert_eq!(fleet.order(), order);
    }
}

#[test]
fn rules_select_by_os_and_accelerator_and_can_say_what_tags_do() {
    let fleet = with_gpu().edit("od", |group| group.image_os = Some(Os::Windows));
    for (condition, points) in [
        ("os: windows", [0, 0, 5]),
        ("os: linux", [5, 5, 0]),
        ("accelerator: none", [5, 0, 5]),
        ("accelerator: gpu", [0, 5, 0]),
    ] {
        let fleet = fleet.clone().hints(&format!("rules: [{{match: {{{condition}}}, bonus: 5}}]"));
        assert_eq!(["g", "gpu", "od"].map(|name| fleet.points(name, "rule")), points, "{condition}");
    }
    let fleet = fleet.tag("g", "ca-priority-helper/enabled", "false");
    let fleet = fleet.hints("rules: [{match: {name: ^g$}, enabled: true}, {match: {name: gpu}, enabled: false}, {match: {name: od}, useReservations: true}]");
    assert_eq!(["g", "gpu"].map(|name| fleet.get(name).state), [State::Healthy, State::Disabled]);
    assert_eq!(["g", "od"].map(|name| fleet.get(name).uses_reservations), [false, true]);
}

#[test]
fn adding_worse_types_hardly_changes_a_group_unless_its_nodes_show_that_aws_takes_them() {
    let fleet =
        one_group().priced("m5d.x", 0.13, 0.3, 2).priced("m5n.x", 0.2, 0.3, 4).priced("m4.x", 0.11, 0.3, 3);
    let fleet = fleet
        .group("multi", SPOT, "m5d.x m5n.x m5.x m4.x", "a b")
        .edit("multi", |group| group.purchase.spot_choice = PoolChoice::Any);
    let behind = fleet.get("g").score - fleet.get("multi").score;
    assert!((1..60).contains(&behind), "{behind}");
    // In each zone, 18 nodes at $0.20 against the guess of about $0.10, which weighs 2.
    let fleet = fleet.own_nodes("multi", "m5n.x", "a", 18).own_nodes("multi", "m5n.x", "b", 18);
    assert!((fleet.get("multi").hourly_price.unwrap() - 0.19).abs() < 0.001);
}

#[test]
fn price_protection_leaves_out_what_aws_would_never_buy() {
    let fleet =
        Fleet::new().priced("m5.x", 0.1, 0.2, 0).priced("x1.x", 0.201, 0.9, 0).priced("t3.x", 0.01, 0.9, 0);
    let fleet = fleet
        .group("g", SPOT, "x1.x m5.x t3.x", "a")
        .edit("g", |group| group.purchase.spot_choice = PoolChoice::First);
    for (percent, hourly) in [(200, 0.1), (210, 0.201)] {
        let limit = PriceLimit { percent, of: SPOT };
        let fleet = fleet.clone().edit("g", |group| {
            group.price_protection = Some(PriceProtection { spot: limit, on_demand: limit })
        });
        assert_eq!(fleet.get("g").hourly_price, Some(hourly));
        // A cheap type of an old generation is no yardstick.
        let with_old = fleet
            .priced("m1.x", 0.02, 0.9, 0)
            .edit("g", |group| group.types = ["x1.x", "m5.x", "m1.x"].map(Into::into).into())
            .with(|fleet| {
                Arc::make_mut(&mut fleet.snapshot.catalog.specs)
                    .get_mut(&InstanceType::from("m1.x"))
                    .unwrap()
                    .is_old_generation = true
            });
        assert_eq!(with_old.get("g").hourly_price, Some(hourly));
    }
}

#[test]
fn groups_that_share_a_long_list_of_types_are_each_scored_as_if_alone() {
    let types: Vec<_> = (1..=20).map(|n| format!("m{n}.x")).collect();
    let priced = types
        .iter()
        .zip(1..)
        .fold(Fleet::new(), |fleet, (name, n)| fleet.priced(name, 0.5 - 0.02 * f64::from(n), 0.9, 0));
    let add = |fleet: Fleet, (name, market, choice): (&str, Market, PoolChoice)| {
        fleet
            .group(name, market, &types.join(" "), "a b")
            .edit(name, |group| group.purchase.spot_choice = choice)
    };
    let groups = [
        ("any", SPOT, PoolChoice::Any),
        ("first", SPOT, PoolChoice::First),
        ("od", ON_DEMAND, PoolChoice::Any),
    ];
    let together = groups.into_iter().fold(priced.clone(), add);
    for group in groups {
        assert_eq!(together.get(group.0).hourly_price, add(priced.clone(), group).get(group.0).hourly_price);
    }
}

#[test]
fn an_empty_managed_group_has_the_pod_slots_that_eks_gives_it() {
    let mixed = || {
        let types = Fleet::new().priced("m5.large", 0.1, 0.2, 0).priced("m5.xlarge", 0.1, 0.2, 0);
        types.sized("m5.large", 2, 8.0).group("g", SPOT, "m5.large m5.xlarge", "a")
    };
    let managed = || mixed().tag("g", "eks:nodegroup-name", "g");
    let slots = |fleet: Fleet| fleet.template().allocatable(&"m5.xlarge".into()).unwrap().pods;
    let nodes = |large: u32, xlarge: u32| -> SharedTraits {
        let room = |pods| json!({"millicpu": 1900, "mib": 7000, "pods": pods});
        serde_json::from_value(json!({"allocatable": {"m5.large": room(large), "m5.xlarge": room(xlarge)}}))
            .unwrap()
    };
    assert_eq!(slots(mixed()), 58.0, "a group that EKS does not manage");
    assert_eq!(slots(managed()), 29.0, "the fewest of its types");

    let with_prefix_delegation =
        managed().group("h", SPOT, "m5.large", "a").tag("h", "eks:nodegroup-name", "h").with(|fleet| {
            Arc::make_mut(&mut fleet.snapshot.node_traits).insert("h".into(), nodes(110, 110));
        });
    assert_eq!(slots(with_prefix_delegation), 110.0);

    let remembering = |nodes: SharedTraits| {
        managed().with(|fleet| {
            Arc::make_mut(&mut fleet.snapshot.managed_groups)
                .insert("g".into(), ManagedGroup::shown_by(&nodes));
        })
    };
    assert_eq!(slots(remembering(nodes(29, 29))), 29.0);
    assert_eq!(slots(remembering(nodes(29, 58))), 58.0, "its own image sets them by type");
}
