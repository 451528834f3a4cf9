use super::*;

const TABLE: &str = "tiers: {100: [committed], 50: [spot], 10: ['^od'], 1: [gpu]}";

fn fleet() -> Fleet {
    Fleet::new()
        .priced("m5.x", 0.1, 0.2, 0)
        .priced("m6i.x", 0.05, 0.2, 0)
        .priced("g5.x", 0.3, 1.0, 0)
        .group("committed", ON_DEMAND, "m5.x", "a")
        .group("spot-dear", SPOT, "m5.x", "a")
        .group("spot-low", SPOT, "m6i.x", "a")
        .group("od", ON_DEMAND, "m5.x", "a")
        .group("gpu", SPOT, "g5.x", "a")
        .hints(TABLE)
}

fn suspend(fleet: Fleet, name: &str) -> Fleet {
    fleet.edit(name, |group| group.stopped = Some(Stopped::LaunchSuspended))
}

fn as_ties(fleet: Fleet) -> Fleet {
    fleet.with(|f| f.settings.rank_within_tiers = false)
}

#[test]
fn the_order_of_tiers_is_kept_and_scores_order_each_tier() {
    for preset in [Preset::Balanced, Preset::Classic] {
        let fleet = fleet().with(|f| f.settings.preset = preset);
        assert_eq!(fleet.order(), "committed > spot-low > spot-dear > od > gpu");
        assert!(fleet.document().ends_with("100:\n  - '^gpu$'\n0:\n  - '.*'\n"), "{}", fleet.document());
    }
    let lifted = fleet().hints(&format!("{TABLE}\nbonus: {{99999: [dear, ^od]}}"));
    assert_eq!(lifted.order(), "committed > spot-dear > spot-low > od > gpu");
}

#[test]
fn as_ties_only_failures_move_anything() {
    let ties = as_ties(fleet());
    assert_eq!(ties.order(), "committed > spot-low spot-dear > od > gpu");
    assert_eq!(
        ties.clone().nodes(SPOT, "m6i.x", "a", 500).priced("m5.x", 0.01, 0.02, 4).document(),
        ties.document()
    );
    assert_eq!(
        suspend(suspend(ties, "spot-low"), "committed").order(),
        "spot-dear > od > committed > spot-low > gpu"
    );
}

#[test]
fn a_group_with_accelerators_is_where_the_table_puts_it() {
    let tainted = fleet().tag("gpu", "k8s.io/cluster-autoscaler/node-template/taint/gpu", ":NoSchedule");
    assert_eq!(suspend(tainted, "od").order(), "committed > spot-low > spot-dear > gpu > od");
    assert_eq!(fleet().hints("tiers: {9: gpu, 1: '.*'}").top(), "gpu");
    let together = fleet().hints("tiers: {1: '.*'}");
    assert!(together.order().ends_with(" > gpu") && !as_ties(together).order().contains('>'));
}

#[test]
fn a_table_is_read_as_the_autoscaler_reads_it() {
    let fleet = as_ties(fleet().hints("tiers: {5: [o], 7: [low], -1: [spot], -2: [gpu]}"));
    assert_eq!(
        (fleet.get("spot-low").tier.unwrap().priority, fleet.get("spot-dear").tier.unwrap().priority),
        (7, 5)
    );
    assert_eq!(fleet.rank().warnings, ["no entry of tiers matches these, so they come last: gpu"]);
}

#[test]
fn a_table_that_does_nothing_is_pointed_out() {
    let warnings = |fleet: Fleet| fleet.rank().warnings.concat();
    assert!(
        warnings(fleet().hints(&TABLE.replace("tiers", "priorities"))).contains("4 patterns at 100 or less")
    );
    assert!(warnings(as_ties(fleet().hints(""))).contains("does nothing without the hint tiers"));
    assert_eq!(warnings(fleet().hints("priorities: {10: '.*', 9000: od}")) + &warnings(fleet()), "");
}
