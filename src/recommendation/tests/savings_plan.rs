//! The Savings Plan to buy, and what a plan that nobody has stated holds back.

use super::*;
use crate::inputs::{
    hints::{Hints, Key},
    snapshot::Snapshot,
};

fn on_demand_only() -> Request {
    Request { max_risk: Some(0.0), ..Request::default() }
}

/// At 28% off, with each group's size as it is now for four weeks, in an account that owns no commitment.
fn with_rates(mut file: SnapshotFile) -> SnapshotFile {
    let (snapshot, reading) = (&mut file.inputs, CommitmentsReading::Whole);
    snapshot.owned_commitments =
        OwnedCommitments { reading, found: Vec::new(), one_year_rates: rates(snapshot, 0.72) }.into();
    let past = |group: &Group| {
        let size = group.instances.len() as u32;
        (group.name.clone(), PastSizes::of(size, Vec::new(), snapshot.now - PAST_SIZES_REACH, snapshot.now))
    };
    snapshot.past_sizes = Arc::new(snapshot.groups.iter().map(past).collect());
    file
}

fn rates(snapshot: &Snapshot, share_of_list: f64) -> ByProduct<Price> {
    let each = snapshot.catalog.on_demand_prices[&Os::Linux].iter();
    let each = each.map(|(name, price)| (name.clone(), (price.hourly() * share_of_list).try_into().unwrap()));
    [(Os::Linux, each.collect())].into()
}

fn state(file: &mut SnapshotFile, commitments: &str) {
    let mut texts = file.inputs.hints.texts.clone();
    texts.insert(Key::Commitments, commitments.to_owned());
    file.inputs.hints = Hints::from_texts(&texts).into();
}

/// A Compute Savings Plan that pays for all of the publisher's nodes.
fn cover_all(file: &mut SnapshotFile, share_of_list: f64) {
    let hourly = crate::pricing::HourlyBill::of(&file.inputs).hourly_cost * share_of_list;
    let (kind, ends, rates) =
        (CommitmentKind::SavingsPlan, jiff::Timestamp::MAX, rates(&file.inputs, share_of_list));
    Arc::make_mut(&mut file.inputs.owned_commitments).found =
        vec![Owned { kind, hourly, types: CoveredTypes::All, zone: None, os: None, ends, rates }];
}

#[test]
fn no_plan_is_advised_while_it_is_unknown_what_is_committed_already() {
    let mut file = with_rates(publisher());
    cover_all(&mut file, 0.4);
    Arc::make_mut(&mut file.inputs.owned_commitments).found[0].hourly /= 4.0;
    assert_eq!(advice(&file, on_demand_only()).savings_plan, None);

    let mut file = with_rates(publisher());
    Arc::make_mut(&mut file.inputs.owned_commitments).reading =
        CommitmentsReading::Failed("denied".to_owned());
    let found = advice(&file, on_demand_only());
    assert!(found.savings_plan.is_none() && found.notes.iter().any(|note| note.contains("what you own")));
}

#[test]
fn a_plan_that_was_renewed_holds_nodes_back_once_its_hint_has_ended() {
    let mut file = with_rates(publisher());
    cover_all(&mut file, 0.72);
    state(&mut file, "- {hourly: 3.3, discount: 28%, until: 2020-01-01}");
    let found = advice(&file, Request::default());
    assert!(found.changes.is_empty() && found.savings_plan.is_none());
    assert!(
        found.commitment_notice.unwrap().text.contains("has ended, so no move or advice gives up the 12")
    );
}

#[test]
fn a_group_that_stays_on_demand_and_is_empty_at_night_adds_nothing_to_the_plan() {
    let mut file = with_rates(shop());
    state(&mut file, "[]");
    let steady = advice(&file, Request::default()).savings_plan.unwrap();

    let (snapshot, mut nightly_cost) = (&mut file.inputs, 0.0);
    for group in snapshot.groups.clone().iter().filter(|group| group.name.contains("data-od")) {
        let (size, launched) = (group.instances.len(), snapshot.now - jiff::SignedDuration::from_hours(6));
        let changes = [(launched, 1), (launched - jiff::SignedDuration::from_hours(12), -1)].repeat(size);
        let past = PastSizes::of(size as u32, changes, snapshot.now - PAST_SIZES_REACH, snapshot.now);
        Arc::make_mut(&mut snapshot.past_sizes).insert(group.name.clone(), past);
        nightly_cost += crate::pricing::GroupPrices::of(group, Os::Linux, snapshot).of_all_nodes;
    }
    let smaller = advice(&file, Request::default()).savings_plan.unwrap();
    let less = steady.hourly_commitment - smaller.hourly_commitment;
    assert!(less > nightly_cost * 0.72 * 0.9, "{steady:?} {smaller:?} {nightly_cost}");
}

#[test]
fn the_publisher_on_demand_saves_about_a_thousand_a_month_by_a_plan_less_what_it_owns() {
    let mut file = with_rates(publisher());
    let found = advice(&file, on_demand_only());
    let plan = found.savings_plan.unwrap();
    assert!((800.0..1300.0).contains(&plan.monthly_saving), "{plan:?}");
    assert!(plan.hourly_commitment / 0.72 * HOURS_PER_MONTH <= found.monthly_cost_after + 1.0, "{plan:?}");
    assert_eq!(
        found.monthly_cost_after,
        advice(&publisher(), on_demand_only()).monthly_cost_after,
        "it is in no total"
    );

    state(&mut file, "- {hourly: 1, discount: 28%}");
    let less = advice(&file, on_demand_only()).savings_plan.unwrap();
    assert!((plan.hourly_commitment - less.hourly_commitment - 1.0).abs() < 0.02, "{plan:?} {less:?}");

    file.inputs.past_sizes = Arc::default();
    let unknown = advice(&file, on_demand_only());
    assert!(unknown.savings_plan.is_none() && unknown.notes.iter().any(|note| note.contains("a whole week")));
}

#[test]
fn no_line_gives_up_a_node_of_the_shop_that_an_unstated_plan_could_cover() {
    let mut file = shop();
    file.inputs.hints = file.inputs.hints.without_commitments().into();
    let types = CoveredTypes::Family("m5".into());
    let (kind, ends, rates) = (CommitmentKind::SavingsPlan, jiff::Timestamp::MAX, ByProduct::new());
    let found = vec![Owned { kind, hourly: 3.32, types, zone: None, os: None, ends, rates }];
    file.inputs.owned_commitments = OwnedCommitments { found, ..OwnedCommitments::default() }.into();
    let covered = |cluster: &Proposal| cluster.nodes_of(|group| group.name.contains("od-committed")).len();
    let (before, found) = (today(&file), list(&today(&file), Request::default()));
    assert!(!found.lines.is_empty(), "the nodes of other families may go");
    assert_eq!([covered(&before), covered(found.afterwards().unwrap())], [12, 12]);
}
