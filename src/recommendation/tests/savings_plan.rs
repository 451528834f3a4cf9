//! The Savings Plan to buy, and what a plan that nobody has stated holds back.

use super::*;
use crate::inputs::hints::{Hints, Key};

fn on_demand_only() -> Request {
    Request { max_risk: Some(0.0), ..Request::default() }
}

/// At 28% off, with its size as it is now for four weeks.
fn publisher_with_rates() -> SnapshotFile {
    let mut file = publisher();
    let (snapshot, mut rates) = (&mut file.inputs, ByProduct::<Price>::new());
    for (name, price) in &snapshot.catalog.on_demand_prices[&Os::Linux] {
        rates.entry(Os::Linux).or_default().insert(name.clone(), (price.hourly() * 0.72).try_into().unwrap());
    }
    Arc::make_mut(&mut snapshot.owned_commitments).one_year_rates = rates;
    let past = PastSizes::of(12, Vec::new(), snapshot.now - PAST_SIZES_REACH, snapshot.now);
    snapshot.past_sizes = Arc::new([(snapshot.groups[0].name.clone(), past)].into());
    file
}

#[test]
fn the_publisher_on_demand_saves_about_a_thousand_a_month_by_a_plan_less_what_it_owns() {
    let mut file = publisher_with_rates();
    let found = advice(&file, on_demand_only());
    let plan = found.savings_plan.unwrap();
    assert!((800.0..1300.0).contains(&plan.monthly_saving), "{plan:?}");
    assert!(plan.hourly_commitment / 0.72 * HOURS_PER_MONTH <= found.monthly_cost_after + 1.0, "{plan:?}");
    let saved: f64 = found.changes.iter().map(|line| line.monthly_saving).sum();
    assert!((found.monthly_cost - saved - found.monthly_cost_after).abs() < 0.01, "it is in no total");

    file.inputs.hints =
        Hints::from_texts(&[(Key::Commitments, "- {hourly: 1, discount: 28%}".to_owned())].into()).into();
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
