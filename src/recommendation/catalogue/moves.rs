//! Moves that stay on: consolidation, the return to spot, and single replicas.

use super::{Change, Kind};
use crate::{
    model::*,
    recommendation::{
        Request,
        action::{Action, HelperSetting},
        alike_groups::{AlikeGroups, Member},
        prerequisites::Actions,
        proposal::Proposal,
    },
};

/// What must be in place before the helper may choose spot for pods that run on demand.
pub fn open_to_spot(so_far: &Proposal) -> Option<Actions> {
    let (mut actions, reading) = (Actions::on(so_far), so_far.table.as_ref().map(|table| table.reading()));
    let priority = |one: &Member| reading.as_ref().and_then(|reading| reading.priority(&one.group.name));
    for set in AlikeGroups::of(so_far) {
        let Some(of_spot) = set.in_market(Market::Spot).map(priority).max() else { continue };
        if set
            .in_market(Market::OnDemand)
            .any(|one| !one.group.instances.is_empty() && priority(one) <= of_spot)
        {
            actions.keep_on_demand(&set)?;
        }
    }
    actions.use_priorities();
    Some(actions)
}

fn turning_on(so_far: &Proposal, setting: HelperSetting, reason: MoveReason) -> Option<Vec<Action>> {
    let is_on = so_far.helper.as_ref().is_some_and(|moves| moves.allows(reason));
    if is_on && so_far.has_a_rule_about(reason) {
        return None;
    }
    let mut actions = open_to_spot(so_far)?;
    if !is_on {
        actions.push(Action::RunHelper(Some(setting)));
    }
    if !so_far.has_a_rule_about(reason) {
        actions.push(Action::AddRule(reason));
    }
    Some(actions.all)
}

/// Whether some kind of move is on, and has a rule.
pub fn are_on(so_far: &Proposal) -> bool {
    let is_on = |reason| {
        so_far.helper.as_ref().is_some_and(|moves| moves.allows(reason)) && so_far.has_a_rule_about(reason)
    };
    is_on(MoveReason::Consolidation) || is_on(MoveReason::ReturnToSpot)
}

pub fn changes(so_far: &Proposal, _: Request) -> Vec<Change> {
    let facts = so_far.workload_facts();
    let consolidation = turning_on(so_far, HelperSetting::Consolidate, MoveReason::Consolidation);
    // Consolidation also takes pods from on-demand to spot.
    let return_to_spot =
        turning_on(so_far, HelperSetting::ReturnToSpot, MoveReason::ReturnToSpot).filter(|_| !are_on(so_far));
    let are_singles_in_the_way = are_on(so_far)
        && so_far.helper.as_ref().is_some_and(|moves| !moves.restarts_single_replicas)
        && so_far.cluster.pods.iter().any(|alike| facts.is_single(alike) && !facts.has_a_disk(alike));
    let single_replicas =
        are_singles_in_the_way.then(|| vec![Action::RunHelper(Some(HelperSetting::RestartSingleReplicas))]);
    let all = [
        (Kind::Consolidate, "Turn on consolidation", consolidation),
        (Kind::ReturnToSpot, "Turn on the return to spot", return_to_spot),
        (Kind::RestartSingleReplicas, "Let moves replace single replicas", single_replicas),
    ];
    all.into_iter()
        .filter_map(|(kind, summary, actions)| Some(Change::new(kind, summary.to_owned(), actions?)))
        .collect()
}
