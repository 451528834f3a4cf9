//! A group is dry when a scale-up could not be filled, and a hold reaches as far as its evidence.

use super::{holds::*, *};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

const SHORT: &str =
    "We currently do not have sufficient m5.x capacity in the Availability Zone you requested (a).";

/// Three spot groups of six types each over three zones, and an on-demand one.
fn regional() -> Fleet {
    let mut fleet = Fleet::new();
    for family in ["c", "m", "r"] {
        let types: Vec<_> = (1..=6).map(|n| format!("{family}{n}.x")).collect();
        fleet = types.iter().fold(fleet, |fleet, name| fleet.priced(name, 0.1, 0.3, 0));
        fleet = fleet.group(family, SPOT, &types.join(" "), "a b c");
    }
    fleet.group("od", ON_DEMAND, "m5.x", "a b c")
}

impl Fleet {
    fn last_failure(self, edit: impl FnOnce(&mut Failure)) -> Self {
        self.with(|f| edit(Arc::make_mut(&mut f.snapshot.activities).failures.last_mut().unwrap()))
    }

    fn dry_in(self, group: &str, zones: &str, minutes_ago: i64) -> Self {
        zones.split(' ').fold(self, |fleet, zone| {
            fleet.failed(group, minutes_ago, DRY).last_failure(|failure| failure.zone = Some(zone.into()))
        })
    }

    fn launched_in(self, group: &str, zone: &str, minutes_ago: i64) -> Self {
        self.launched(group, minutes_ago).with(|f| {
            Arc::make_mut(&mut f.snapshot.activities).launches.last_mut().unwrap().zone = Some(zone.into())
        })
    }

    fn each(self, groups: &str, step: impl Fn(Self, &str) -> Self) -> Self {
        groups.split(' ').fold(self, step)
    }

    fn breaker(&self) -> Option<String> {
        self.rank()
            .holds
            .first()
            .filter(|hold| hold.cause == Cause::Breaker)
            .map(|hold| hold.reach.to_string())
    }

    fn first(&self) -> String {
        self.rank().groups[0].name.to_string()
    }
}

#[test]
fn a_scale_up_that_another_zone_fills_is_not_dry() {
    let failed = regional().each("c m r", |fleet, group| fleet.dry_in(group, "a", 0));
    assert_eq!((failed.breaker(), failed.rank().holds.len(), &*failed.held()), (None, 3, ""));
    let filled = failed.clone().each("c m r", |fleet, group| fleet.launched_in(group, "b", 0)).later(2);
    assert_eq!((filled.breaker(), &*filled.order()), (None, "c m r > od"));
    let starting = filled.with(|f| {
        let activities = Arc::make_mut(&mut f.snapshot.activities);
        activities.starting = std::mem::take(&mut activities.launches);
    });
    assert_eq!(starting.breaker(), None);

    // Where no other zone answers, it is dry after all.
    assert_eq!(failed.rank().next_change, Some(failed.snapshot.now + SignedDuration::from_secs(45)));
    assert_eq!(failed.later(1).first(), "od");
    let everywhere = regional().each("c m r", |fleet, group| fleet.dry_in(group, "a b c", 0));
    assert_eq!((everywhere.breaker().as_deref(), &*everywhere.first()), (Some("all amd64 spot"), "od"));
}

#[test]
fn launches_of_aws_own_hold_their_zone_and_no_more() {
    let hour = (0..6).fold(regional(), |fleet, n| {
        fleet.each("c m r", |fleet, group| {
            fleet.dry_in(group, "a", 1 + 11 * n).last_failure(|failure| failure.origin = Origin::Aws)
        })
    });
    let ranking = hour.rank();
    assert_eq!((&*hour.order(), hour.minutes_left()), ("c m r > od", Some(9)));
    assert_eq!(ranking.holds[0].reach.to_string(), "spot c1.x, c2.x, c3.x and 3 more in a");
    assert_eq!(ranking.holds.len(), 3);
}

#[test]
fn tries_in_one_zone_hold_only_that_zones_spot() {
    let zonal = fleet()
        .group("c5-a", SPOT, "c5.x", "a")
        .each("m5-a twin-a c5-a", |fleet, group| fleet.failed(group, 1, DRY));
    assert_eq!(
        (zonal.breaker().as_deref(), &*zonal.held()),
        (Some("all amd64 spot in a"), "c5-a m5-a multi-a twin-a")
    );
    assert_eq!(zonal.top(), "m5-b m5-c wide");
}

#[test]
fn each_try_goes_to_another_zone_and_the_fourth_is_on_demand() {
    let mut fleet = Fleet::new().group("od", ON_DEMAND, "m1.x", "a b c");
    for (n, zone) in (1..=4).flat_map(|n| ["a", "b", "c"].map(|zone| (n, zone))) {
        let kind = format!("m{n}.x");
        fleet = fleet.priced(&kind, 0.1, 0.3, 0).group(&format!("{zone}{n}"), SPOT, &kind, zone);
    }
    let mut fleet = fleet.hints("bonus: {600: ^a, 300: ^b}");
    let mut tried = Vec::new();
    for _ in 0..4 {
        let first = fleet.first();
        fleet = fleet.failed(&first, 0, DRY).later(1);
        tried.push(first);
    }
    assert_eq!(tried, ["a1", "b1", "c1", "od"]);
}

#[test]
fn after_a_dry_try_a_group_that_launched_lately_is_next_but_passes_no_on_demand_group() {
    let dry = fleet().hints("malus: {200: m5-c}").launched("m5-c", 20).failed("m5-a", 1, DRY);
    assert_eq!(dry.top(), "m5-c");
    assert_eq!(
        dry.get("m5-c").terms.last().unwrap().to_string(),
        "spot has just run dry in a, and it has another zone and launched lately"
    );
    assert_eq!(dry.clone().launched("m5-b", 0).points("m5-c", "next-try"), 0);
    assert_eq!(dry.clone().hints("malus: {9000: m5-c}").points("m5-c", "next-try"), 0);
    let committed = dry.hints("{malus: {200: m5-c}, bonus: {1400: od-b}}");
    assert_eq!(committed.top(), "od-b");
}

fn blended(percent: u8) -> Fleet {
    regional().edit("od", |group| group.purchase.on_demand_percent = percent)
}

#[test]
fn under_the_breaker_a_blended_group_comes_before_dry_spot() {
    for (percent, state) in [(80, State::Healthy), (20, State::Held)] {
        let tripped = blended(percent).each("c m r", |fleet, group| fleet.dry_in(group, "a b c", 2));
        assert_eq!((&*tripped.top(), tripped.get("od").state), ("od", state));
        // Once its own spot has failed, a group that is all on-demand is the better try.
        let failed = tripped.group("pure", ON_DEMAND, "m5.x", "a").dry_in("od", "a b c", 1);
        assert_eq!(failed.order(), "pure > od > c m r");
    }
}

#[test]
fn a_blended_groups_launch_ends_its_own_hold() {
    let failed = blended(50).dry_in("od", "a", 2);
    assert_eq!([failed.rank().holds.len(), failed.launched_in("od", "a", 1).rank().holds.len()], [1, 0]);
}

#[test]
fn a_resize_that_aws_refused_says_nothing_of_capacity() {
    let backed_off = regional()
        .group("t", SPOT, "m5.x", "a")
        .each("c m r", |fleet, group| fleet.backed_off(group, 2, 0, false));
    assert_eq!(backed_off.first(), "od");
    let refused = backed_off.with(|f| {
        Arc::make_mut(&mut f.snapshot.backoffs).iter_mut().for_each(|backoff| backoff.refused = true)
    });
    assert_eq!((refused.breaker(), &*refused.first()), (None, "t"));
}

#[test]
fn only_a_new_scale_up_doubles_a_hold() {
    let retried = || fleet().failed("m5-a", 10, DRY).failed("m5-a", 0, DRY);
    assert_eq!(
        retried().last_failure(|failure| failure.requested_at = Some(failure.first)).minutes_left(),
        Some(20)
    );
    let slow = || fleet().failed("m5-a", 64, DRY).failed("m5-a", 32, DRY).failed("m5-a", 0, DRY);
    let still_short = slow().edit("m5-a", |group| group.desired = 1);
    assert_eq!([retried(), still_short, slow()].map(|fleet| fleet.minutes_left()), [10, 10, 40].map(Some));
}

#[test]
fn a_shortage_and_a_reservation_say_nothing_of_each_other() {
    let reserved = || {
        fleet()
            .group("block", ON_DEMAND, "m5.x", "a")
            .edit("block", |group| group.reservation_targets = Some(vec!["cr-1".into()]))
    };
    assert_eq!(reserved().failed("od-a", 2, SHORT).launched("block", 1).held(), "od-a");
    assert_eq!(reserved().failed("block", 1, SHORT).held(), "block");
}

#[test]
fn an_internal_error_beside_launches_that_succeeded_is_passing() {
    let failed = || fleet().failed("m5-a", 1, "Server.InternalError: Internal error on launch");
    assert_eq!([failed().launched("m5-a", 1).held(), failed().launched("m5-a", 9).held()], ["", "m5-a"]);
}

#[test]
fn windows_is_a_class_of_its_own() {
    let windows = fleet().each("a b c", |fleet, zone| {
        fleet
            .group(&format!("win-{zone}"), SPOT, "m5.x", zone)
            .edit(&format!("win-{zone}"), |group| group.image_os = Some(Os::Windows))
    });
    let dry = windows.each("win-a win-b win-c", |fleet, group| fleet.failed(group, 1, DRY));
    assert_eq!(
        (dry.breaker().as_deref(), &*dry.held()),
        (Some("all amd64 Windows spot"), "win-a win-b win-c")
    );
}

#[test]
fn a_vanished_instance_is_a_spot_loss_only_where_nothing_else_would_show_one() {
    let lost = fleet().with(|f| {
        let event = f.event("m5-a", 1);
        Arc::make_mut(&mut f.snapshot.activities).vanished = vec![event; 8];
    });
    let told = lost.clone().edit("m5-a", |group| group.rebalances = true);
    let blended = lost.clone().edit("m5-a", |group| group.purchase.on_demand_percent = 10);
    assert_eq!([lost, told, blended].map(|fleet| fleet.points("twin-a", "interruptions")), [-240, 0, 0]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// `wide` has launched each minute for a while, whatever has happened to the others.
    #[test]
    fn while_a_spot_group_of_a_class_is_launching_its_breaker_does_not_trip(
        failures in vec((0..5_usize, 0..12_i64, 0..3_u8), 3..20), since_launch in 0..12_i64, zone in "[abc]",
    ) {
        let failed = failures.iter().fold(fleet(), |fleet, (group, minutes_ago, how)| {
            let group = ["m5-a", "twin-a", "multi-a", "m5-b", "m5-c"][*group];
            if *how < 2 { fleet.failed(group, *minutes_ago, DRY) } else { fleet.backed_off(group, *minutes_ago, 0, true) }
        });
        let launching = (0..=since_launch).fold(failed, |fleet, minutes_ago| fleet.launched_in("wide", &zone, minutes_ago));
        prop_assert_eq!(launching.breaker(), None);
    }
}
