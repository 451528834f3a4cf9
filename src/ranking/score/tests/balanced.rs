use super::*;

fn twins() -> Fleet {
    Fleet::new()
        .priced("m5.x", 0.1, 0.2, 1)
        .group("spot", SPOT, "m5.x", "a")
        .group("od", ON_DEMAND, "m5.x", "a")
}

#[test]
fn the_terms_of_a_spot_group_and_its_twin() {
    let fleet = twins()
        .group("empty", SPOT, "m5.x", "b")
        .nodes(SPOT, "m5.x", "a", 3)
        .nodes(ON_DEMAND, "m5.x", "a", 1);
    let spot = [
        ("base", 1000),
        ("market", 100),
        ("risk", -150),
        ("price", -10),
        ("unit-price", 0),
        ("pool-spread", -30),
        ("zone-spread", -40),
    ];
    assert_eq!(fleet.get("spot").points_by_name(), spot);
    // 600 × ln 2 = 416.
    let on_demand = [
        ("base", 1000),
        ("market", -500),
        ("price", -20),
        ("unit-price", -416),
        ("spot-spread", -70),
        ("zone-spread", -40),
    ];
    assert_eq!(fleet.get("od").points_by_name(), on_demand);
    assert_eq!(fleet.document(), "940:\n  - '^empty$'\n870:\n  - '^spot$'\n100:\n  - '^od$'\n0:\n  - '.*'\n");
}

#[test]
fn a_step_is_one_node_or_one_percent_of_the_fleet() {
    for (in_pool, elsewhere, points) in [(4, 0, -40), (4, 96, -40), (40, 960, -40), (250, 750, -250)] {
        let fleet = twins().nodes(SPOT, "m5.x", "a", in_pool).nodes(SPOT, "c5.x", "b", elsewhere);
        assert_eq!(fleet.points("spot", "pool-spread"), points, "{in_pool} of {elsewhere} more");
    }
}

#[test]
fn ignoring_zones_pools_them_and_drops_the_zone_term() {
    let fleet = twins()
        .nodes(SPOT, "m5.x", "b", 5)
        .nodes(SPOT, "c5.x", "a", 9)
        .with(|f| f.settings.ignore_availability_zones = true);
    assert_eq!(
        fleet.get("spot").points_by_name(),
        [("base", 1000), ("market", 100), ("risk", -150), ("unit-price", 0), ("pool-spread", -50)]
    );
}

#[test]
fn the_allocation_strategy_tells_which_price_counts() {
    let fleet = Fleet::new()
        .priced("m5.x", 0.3, 0.9, 0)
        .priced("c5.x", 0.1, 0.9, 0)
        .priced("r5.x", 0.8, 0.9, 0)
        .group("g", SPOT, "m5.x c5.x r5.x", "a b");
    for (choice, weight, hourly) in [
        // The others cost three times as much or more, so AWS would hardly ever take them.
        (PoolChoice::Any, 1, 0.1),
        (PoolChoice::MostCapacity, 1, 0.4),
        (PoolChoice::First, 1, 0.3),
        (PoolChoice::Cheapest, 1, 0.2),
        (PoolChoice::Cheapest, 10, 0.45),
    ] {
        let fleet = fleet.clone().edit("g", |group| {
            (group.purchase.spot_choice, group.weights) = (choice, [("r5.x".into(), weight)].into())
        });
        assert!((fleet.get("g").hourly_price.unwrap() - hourly).abs() < 1e-9, "{choice:?}");
    }
}

#[test]
fn a_groups_market_is_that_of_its_next_instance() {
    for (percent, base, desired, market) in [
        (0, 2, 1, ON_DEMAND),
        (0, 2, 2, SPOT),
        (50, 0, 0, ON_DEMAND),
        (50, 0, 1, SPOT),
        (25, 1, 5, ON_DEMAND),
    ] {
        let fleet = twins().edit("spot", |g| {
            (g.purchase.on_demand_percent, g.purchase.on_demand_base, g.desired) = (percent, base, desired)
        });
        assert_eq!(fleet.get("spot").market, market, "{percent}% above {base}, at {desired}");
    }
}

#[test]
fn a_share_of_on_demand_blends_the_two_scores() {
    let fleet = twins()
        .group("blend", SPOT, "m5.x", "a")
        .edit("blend", |group| group.purchase.on_demand_percent = 30);
    // 0.7 × 940 + 0.3 × 64.
    assert_eq!(["spot", "od", "blend"].map(|name| fleet.get(name).score), [940, 64, 677]);
}

#[test]
fn a_unit_of_an_accelerator_type_is_one_accelerator() {
    assert_eq!(
        Fleet::new().priced("g5.x", 0.5, 1.0, 0).group("gpu", SPOT, "g5.x", "a").get("gpu").unit_price,
        Some(0.5)
    );
}

#[test]
fn a_huge_node_loses_points_until_the_fleet_is_ten_times_its_size() {
    let huge = Spec {
        vcpus: 96,
        memory_gib: 384.0,
        arch: Arch::Amd64,
        accelerators: None,
        pod_slots: None,
        is_old_generation: false,
    };
    let fleet = twins()
        .group("huge", SPOT, "m5.huge", "a")
        .with(|f| Arc::make_mut(&mut f.snapshot.catalog.specs).extend([("m5.huge".into(), huge)]));
    // 500 × ln(144 / 24), and 500 × ln(144 / 72).
    for (small_nodes, points) in [(0, -896), (40, -896), (120, -347), (240, 0)] {
        let fleet = fleet.clone().nodes(SPOT, "m5.x", "a", small_nodes);
        assert_eq!(
            [fleet.points("huge", "oversize"), fleet.points("spot", "oversize")],
            [points, 0],
            "{small_nodes}"
        );
    }
}

#[test]
fn spot_that_saves_nothing_gets_no_bonus() {
    assert_eq!(twins().priced("m5.x", 0.2, 0.2, 0).points("spot", "market"), 0);
    assert_eq!(twins().priced("m5.x", 0.1999, 0.2, 0).points("spot", "market"), 100);
}

#[test]
fn a_missing_price_is_derived_from_the_other_market() {
    let price = |fleet: Fleet, name| (fleet.get(name).hourly_price.unwrap() * 1e4).round() / 1e4;
    let no_advisor = |f: &mut Fleet| f.snapshot.catalog.advisor = Arc::default();
    let no_spot = twins().with(|f| f.snapshot.catalog.spot_prices = Arc::default());
    let no_on_demand = twins().with(|f| f.snapshot.catalog.on_demand_prices = Arc::default());
    assert_eq!(
        no_spot.get("spot").assumptions.first().unwrap().to_string(),
        "no spot price for m5.x: assumed a spot saving of 75%"
    );
    assert_eq!([price(no_spot.clone(), "spot"), price(no_spot.with(no_advisor), "spot")], [0.05, 0.08]);
    assert_eq!([price(no_on_demand.clone(), "od"), price(no_on_demand.with(no_advisor), "od")], [0.4, 0.25]);
    // The advisor's saving would make the unpriced zone the cheapest.
    assert_eq!(price(twins().group("local", SPOT, "m5.x", "lax"), "local"), 0.1);
}

#[test]
fn a_group_with_unknown_prices_is_scored_like_the_dearest() {
    let fleet = twins().group("unknown", SPOT, "z9.x", "a").group("half", SPOT, "m5.x z9.x", "a");
    assert_eq!(["risk", "price", "unit-price"].map(|term| fleet.points("unknown", term)), [-600, -20, -416]);
    assert_eq!(fleet.order(), "spot > half > od unknown");
}

#[test]
fn whatever_is_missing_spot_ranks_above_on_demand() {
    for missing in 0..16 {
        let mut fleet = twins();
        let catalog = &mut fleet.snapshot.catalog;
        let is_missing = |bit: u8| missing >> bit & 1 == 1;
        is_missing(0).then(|| catalog.advisor = Arc::default());
        is_missing(1).then(|| catalog.spot_prices = Arc::default());
        is_missing(2).then(|| catalog.on_demand_prices = Arc::default());
        is_missing(3).then(|| catalog.specs = Arc::default());
        assert_eq!(fleet.order(), "spot > od", "{missing:04b}");
        assert_eq!(fleet.rank().missing_data().is_empty(), missing == 0);
        assert_eq!(
            fleet.with(|f| f.settings = Settings::of(Preset::Classic)).order(),
            "spot > od",
            "{missing:04b}"
        );
    }
}

#[test]
fn the_best_group_opens_a_tier_and_order_survives_at_the_bottom() {
    let mut fleet = Fleet::new().priced("m5.x", 0.1, 0.2, 0);
    for (name, malus) in [("a", 0), ("b", 19), ("c", 20), ("d", 39), ("e", 40), ("f", 5000), ("g", 6000)] {
        fleet =
            fleet.group(name, SPOT, "m5.x", "a").tag(name, "ca-priority-helper/bonus", &(-malus).to_string());
    }
    let fleet = fleet.hints("priorities: {10: ['.*']}");
    assert_eq!(
        fleet.rank().groups.iter().map(|group| group.priority).collect::<Vec<_>>(),
        [1090, 1090, 1070, 1070, 1050, 101, 100]
    );
}

#[test]
fn an_unreadable_group_is_last_in_both_presets() {
    for preset in [Preset::Balanced, Preset::Classic] {
        let fleet = twins()
            .group("broken", SPOT, "m5.x", "a")
            .edit("broken", |group| group.unreadable = Some("gone".into()));
        let fleet = fleet
            .hints("{bonus: {99999: broken}, malus: {99999: od}}")
            .with(|f| f.settings = Settings::of(preset));
        assert_eq!(fleet.order(), "spot > od > broken");
        assert_eq!(fleet.get("broken").terms.last().unwrap().to_string(), "gone");
    }
}

#[test]
fn classic_publishes_a_spot_name_as_a_prefix_when_zones_are_ignored() {
    let fleet = twins().group("x-spot-1a", SPOT, "m5.x", "a").group("x-spot-1b", SPOT, "m5.x", "b");
    let fleet = fleet
        .with(|f| f.settings = Settings { ignore_availability_zones: true, ..Settings::of(Preset::Classic) });
    assert_eq!(fleet.document(), "950:\n  - '^spot$'\n  - 'x-spot-1'\n480:\n  - '^od$'\n");
}
