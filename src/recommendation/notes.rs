//! What the figures leave out or assume.

use super::{MADE_WITH_TAG, Request, list::List, proposal::Proposal, savings_plan::Unpriced};
use crate::{
    model::{text::counted, *},
    simulation,
};
use std::collections::BTreeMap;

/// Under this many types with spot prices, a catalog is taken to hold only the types in use.
const TYPES_OF_A_REGION: usize = 100;

/// These could make the bill or a saving wrong, so they stand at the top.
pub fn warnings(today: &Proposal, request: Request, list: &List) -> Vec<String> {
    let (snapshot, cluster) = (&today.snapshot, &today.cluster);
    let (unpriced, ungrouped) = (
        simulation::present_bill(snapshot, cluster).1,
        cluster.nodes.values().filter(|node| node.never_grouped).count(),
    );
    let types = snapshot.catalog.spot_prices.values().map(BTreeMap::len).max().unwrap_or(0);
    let unread = snapshot.gaps.iter().map(|(source, why)| match source {
        Source::Reservations => format!(
            "Capacity reservations could not be read, so a reserved node may count as a saving: {why}"
        ),
        _ => format!("The source {source} could not be read: {why}"),
    });
    let percent = |share: f64| format!("{:.1}%", share * 100.0);
    let names = ShortNames::new(&snapshot.groups);
    let on_trial = snapshot
        .groups
        .iter()
        .filter(|group| group.tags.contains_key(MADE_WITH_TAG) && (group.min_size, group.max_size) == (1, 1));
    let on_trial = on_trial.map(|group| {
        format!(
            "{} still has the size 1 that it was made with, so it cannot grow. Once its node is Ready, raise its maximum size",
            names.of(&group.name)
        )
    });
    let warnings = [
        request.max_risk.filter(|most| list.is_riskier_than(*most)).map(|most| {
            format!(
                "Risk stays above --max-risk={}: it is {} today, so no change adds any, but none brings it down that far",
                percent(most),
                percent(list.today.risk)
            )
        }),
        (unpriced > 0).then(|| format!("The bill leaves out {} for which AWS gave no price", counted(unpriced, "node"))),
        (cluster.pods_elsewhere > 0)
            .then(|| format!("The bill leaves out {} on Fargate or hybrid nodes", counted(cluster.pods_elsewhere, "pod"))),
        (ungrouped > 0).then(|| {
            format!("Nothing here changes the {} of Karpenter or EKS Auto Mode, and the bill leaves out Auto Mode's fee", counted(ungrouped, "node"))
        }),
        cluster.budgets.is_none().then(|| "Disruption budgets could not be read, so fewer nodes may go than is promised".to_owned()),
        cluster.autoscaler.assumption().map(|text| text.replacen("the", "The", 1)),
        (types < TYPES_OF_A_REGION).then(|| format!("New groups were chosen from only {} with spot prices", counted(types, "instance type"))),
    ];
    let problems =
        snapshot.hint_problems().into_iter().map(|problem| format!("The hints have a problem: {problem}"));
    problems.chain(warnings.into_iter().flatten()).chain(on_trial).chain(unread).collect()
}

pub fn notes(
    today: &Proposal,
    request: Request,
    list: &List,
    unpriced_plan: Option<&Unpriced>,
) -> Vec<String> {
    let ranked_by = match (&today.helper, &today.table) {
        _ if !today.follows_priorities() => "an autoscaler that reads no priorities",
        (Some(_), _) => "the helper as it runs",
        (None, Some(_)) => "your priority table",
        (None, None) => "an autoscaler without a priority table",
    };
    let load = request.load.swing.describe(list.today.swinging_workloads);
    let notes = [
        Some(format!("Savings are against {ranked_by}, with {load}")),
        unpriced_plan.map(|why| format!("A Savings Plan for the on-demand nodes that stay may save more. It is not priced, since {why}")),
        today.cluster.oversized.is_none().then(|| {
            "Lower requests are not priced, since no recommendation of a VerticalPodAutoscaler could be read. If you have none, report --emit-vpas gives some that only watch; let them run for a week".to_owned()
        }),
    ];
    notes.into_iter().flatten().collect()
}
