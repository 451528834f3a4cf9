use super::*;

fn fleet() -> Fleet {
    Fleet::new()
        .priced("m5.x", 0.1, 0.2, 0)
        .priced("m6g.x", 0.05, 0.2, 0)
        .group("spot", SPOT, "m5.x", "a")
        .group("arm", SPOT, "m6g.x", "b")
        .tag("arm", "k8s.io/cluster-autoscaler/node-template/taint/arm", "true:NoSchedule")
        .group("od", ON_DEMAND, "m5.x", "a")
        .tag("od", "eks:nodegroup-name", "batch")
        .tag("od", "team", "data")
}

#[test]
fn every_matching_pattern_counts() {
    let fleet = fleet().hints("{bonus: {200: [po, ^s], 7: arm}, malus: {30: t$}}");
    assert_eq!(["spot", "arm", "od"].map(|name| fleet.points(name, "hint")), [370, 7, 0]);
}

#[test]
fn a_priorities_hint_joins_a_computed_priority_of_the_same_number() {
    let fleet = fleet().hints("priorities: {1095: [\"^od'?\"]}");
    assert!(fleet.document().starts_with("1095:\n  - '^arm$'\n  - '^od''?'\n"), "{}", fleet.document());
    assert_eq!(fleet.order(), "arm od > spot");
}

#[test]
fn every_condition_of_a_rule_must_hold() {
    for (conditions, matched) in [
        ("{}", "arm od spot"),
        ("{name: '^.[pr]'}", "arm spot"),
        ("{nodegroup: batch}", "od"),
        ("{nodegroup: bat}", ""),
        ("{tags: {team: data}}", "od"),
        ("{tags: {team: }}", "od"),
        ("{tags: {team: data, tier: web}}", ""),
        ("{instanceType: 'm5.*'}", "od spot"),
        ("{instanceType: 'm5.*', market: spot}", "spot"),
        ("{zone: [b, c]}", "arm"),
        ("{arch: x86_64, market: ON_DEMAND}", "od"),
    ] {
        let fleet = fleet().hints(&format!("rules: [{{match: {conditions}, malus: 5}}]"));
        let found: Vec<_> =
            ["arm", "od", "spot"].into_iter().filter(|name| fleet.points(name, "rule") == -5).collect();
        assert_eq!(found.join(" "), matched, "{conditions}");
    }
}

#[test]
fn a_rule_ends_at_its_until() {
    let fleet =
        fleet().hints("rules: [{match: {nodegroup: batch}, bonus: 5000, until: '2027-01-01T12:30:00Z'}]");
    assert_eq!(
        (fleet.order(), fleet.rank().next_change),
        ("od > arm > spot".to_owned(), Some(fleet.in_minutes(30)))
    );
    let fleet = fleet.later(30);
    assert_eq!((fleet.order(), fleet.rank().next_change), ("arm > spot > od".to_owned(), None));
}

#[test]
fn a_pin_is_exact_and_a_rule_wins_over_a_tag() {
    let fleet = fleet().tag("arm", "ca-priority-helper/priority", " 7");
    assert!(fleet.document().contains("7:\n  - '^arm$'\n0:"));
    assert_eq!(fleet.hints("rules: [{match: {name: arm}, priority: 8}]").get("arm").priority, 8);
}

#[test]
fn a_disabled_group_is_left_to_the_catch_all_and_sets_no_price_level() {
    for preset in [Preset::Balanced, Preset::Classic] {
        let fleet =
            fleet().tag("arm", "ca-priority-helper/enabled", "False").with(|f| f.settings.preset = preset);
        let document = fleet.document();
        assert!(!document.contains("arm") && document.ends_with("0:\n  - '.*'\n"), "{document}");
        assert_eq!(fleet.points("spot", "unit-price"), 0);
    }
}

#[test]
fn a_bad_tag_is_ignored_with_a_warning() {
    for (key, value) in [
        ("priority", "high"),
        ("priority", "-1"),
        ("bonus", "1.5"),
        ("enabled", "maybe"),
        ("os", "bsd"),
        ("bonsu", "1"),
    ] {
        let tagged = fleet().tag("spot", &format!("ca-priority-helper/{key}"), value);
        assert_eq!(tagged.document(), fleet().document());
        assert!(tagged.get("spot").warnings[0].contains(key));
    }
}

#[test]
fn the_largest_discount_lowers_the_price_of_the_pools_that_it_covers() {
    let fleet = fleet().group("both", ON_DEMAND, "m5.x m6g.x", "a");
    let fleet = fleet.hints("rules: [{match: {market: on-demand, instanceType: m5.*}, discount: 50%}, {match: {nodegroup: batch}, discount: 10%}]");
    let cents = |name| (fleet.get(name).hourly_price.unwrap() * 100.0).round();
    assert_eq!(["od", "both", "spot"].map(cents), [10.0, 15.0, 10.0]);
    assert_eq!(
        fleet.hints("rules: [{match: {nodegroup: batch}, discount: 100%}]").order(),
        "od > arm > spot > both"
    );
}

fn reserved(instance_type: &str, zone: &str, os: Os, available: u32) -> Fleet {
    let reservation = Reservation {
        instance_type: instance_type.into(),
        zone: zone.into(),
        os,
        available,
        id: Some("cr-1".into()),
        must_be_named: false,
        placement_group: None,
    };
    fleet()
        .tag("od", "ca-priority-helper/use-reservations", "true")
        .with(|f| f.snapshot.reservations = Arc::new(vec![reservation]))
}

#[test]
fn a_reservation_lifts_a_group_over_the_spot_of_its_class_only() {
    assert_eq!(reserved("m5.x", "a", Os::Linux, 2).order(), "arm > od > spot");
    assert_eq!(reserved("m5.x", "a", Os::Linux, 2).hints("bonus: {9000: spot}").order(), "od > spot > arm");
}

#[test]
fn a_reservation_that_the_next_instance_would_not_use_lifts_nothing() {
    let fits = || reserved("m5.x", "a", Os::Linux, 2);
    let in_zone_a = Instance { id: "i-1".into(), instance_type: None, zone: Some("a".into()) };
    for fleet in [
        reserved("m6g.x", "a", Os::Linux, 2),
        reserved("m5.x", "b", Os::Linux, 2),
        reserved("m5.x", "a", Os::Windows, 2),
        reserved("m5.x", "a", Os::Linux, 0),
        fits().tag("od", "ca-priority-helper/use-reservations", "false"),
        fits().edit("od", |group| group.avoids_reservations = true),
        fits().reservation(|reservation| reservation.must_be_named = true),
        fits().reservation(|reservation| reservation.placement_group = Some("hpc".into())),
        fits().edit("od", |group| group.reservation_targets = Some(vec!["cr-2".into()])),
        fits().edit("od", |group| group.types = ["c5.x".into(), "m5.x".into()].into()),
        fits().edit("od", |group| {
            (group.zones, group.instances) = (["a".into(), "b".into()].into(), vec![in_zone_a])
        }),
    ] {
        assert_eq!(fleet.order(), "arm > spot > od");
    }
}

impl Fleet {
    fn reservation(self, edit: impl FnOnce(&mut Reservation)) -> Self {
        self.with(|f| edit(&mut Arc::make_mut(&mut f.snapshot.reservations)[0]))
    }
}

#[test]
fn a_group_is_lifted_for_the_reservation_that_it_names_or_shares_a_placement_group_with() {
    let fits = || reserved("m5.x", "a", Os::Linux, 2);
    let named = fits()
        .reservation(|r| r.must_be_named = true)
        .edit("od", |g| g.reservation_targets = Some(vec!["cr-1".into()]));
    let placed = fits()
        .reservation(|r| r.placement_group = Some("hpc".into()))
        .edit("od", |g| g.placement_group = Some("hpc".into()));
    assert_eq!([named.order(), placed.order()], ["arm > od > spot"; 2]);
}

#[test]
fn the_lift_does_not_cancel_a_users_malus() {
    let fits = || reserved("m5.x", "a", Os::Linux, 2);
    let lowered = fits().hints("malus: {300: od}");
    assert_eq!(
        (&*lowered.order(), lowered.get("od").score),
        ("arm > spot > od", fits().get("od").score - 300)
    );
}

#[test]
fn many_matching_hints_are_summed_and_a_changed_group_is_matched_again() {
    let rules = "- {match: {tags: {team: a}}, bonus: 1}\n".repeat(100);
    let fleet = fleet().hints(&format!("rules:\n{rules}"));
    assert_eq!(fleet.points("od", "rule"), 0);
    let tagged = fleet.tag("od", "team", "a");
    assert_eq!(
        (tagged.points("od", "rule"), tagged.get("od").terms.last().unwrap().to_string()),
        (100, "84 more rules that match it".to_owned())
    );
}

#[test]
fn a_proportional_rule_counts_by_the_share_of_pools_that_it_matches() {
    let fleet = fleet().group("wide", SPOT, "m5.x m6g.x", "a b c");
    for (rule, points) in [
        ("match: {zone: a}", [-150, -150, 0]),
        ("match: {zone: a}, proportional: true", [-150, -50, 0]),
        ("match: {zone: [a, b], instanceType: 'm5.*'}, proportional: yes", [-150, -50, 0]),
        ("match: {}, proportional: true", [-150; 3]),
    ] {
        let fleet = fleet.clone().hints(&format!("rules: [{{{rule}, malus: 150}}]"));
        assert_eq!(["spot", "wide", "arm"].map(|name| fleet.points(name, "rule")), points, "{rule}");
    }
    let pinned = Hints::from_file("rules: [{match: {}, priority: 1, proportional: true}]");
    assert!(pinned.problems[0].message.contains("only with bonus or malus"));
}
