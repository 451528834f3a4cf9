use super::*;

/// The plan pays for ten nodes, at $0.15 each.
const PLAN: &str = "commitments: [{hourly: 1.5, discount: 25%}]";

fn fleet(on_demand_nodes: u32) -> Fleet {
    Fleet::new()
        .priced("m5.x", 0.07, 0.2, 0)
        .group("spot", SPOT, "m5.x", "a")
        .group("od", ON_DEMAND, "m5.x", "a")
        .nodes(ON_DEMAND, "m5.x", "b", on_demand_nodes)
        .hints(PLAN)
}

#[test]
fn on_demand_comes_first_until_nodes_of_any_group_fill_the_commitment() {
    assert_eq!([0, 9, 10, 11].map(|nodes| fleet(nodes).top()), ["od", "od", "spot", "spot"]);
    let term = fleet(9).get("od").terms.into_iter().find(|term| term.reason.name() == "commitment").unwrap();
    assert_eq!(term.to_string(), "your commitments have room: they would pay for 100% of 1 more node");
    assert_eq!(
        fleet(8).rank().commitments[0].to_string(),
        "Savings Plan ($1.50 an hour): $1.20 is used (80%), so $219 a month is paid for nothing"
    );
    assert_eq!(fleet(0).nodes(SPOT, "m5.x", "a", 50).top(), "od");
}

#[test]
fn a_burst_goes_to_on_demand_only_if_most_of_it_is_covered() {
    let burst = |pods| fleet(7).waiting(pods, PodShape::plain(3000, 4096), 0);
    assert_eq!([3, 5, 6, 40].map(|pods| burst(pods).top()), ["od", "od", "spot", "spot"]);
    let launching = |pods, nodes| burst(pods).edit("od", |group| group.desired = nodes);
    assert_eq!(launching(2, 2).top(), "od", "the same pods are not counted twice");
    assert_eq!(launching(1, 3).top(), "spot", "nodes that are starting take the room");
}

#[test]
fn tiers_holds_and_its_end_come_before_a_commitment() {
    assert_eq!(fleet(0).hints(&format!("{PLAN}\ntiers: {{2: [spot], 1: [od]}}")).top(), "spot");
    let short = "We currently do not have sufficient m5.x capacity in the Availability Zone you requested (a). Launching EC2 instance failed.";
    assert_eq!(fleet(0).failed("od", 1, short).top(), "spot");

    let end = fleet(0).in_minutes(30);
    let ending = fleet(0).hints(&format!("commitments: [{{hourly: 1.5, discount: 25%, until: '{end}'}}]"));
    assert_eq!((ending.top(), ending.rank().next_change), ("od".into(), Some(end)));
    assert_eq!(ending.later(30).top(), "spot");
}
