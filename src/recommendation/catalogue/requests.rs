//! Requests that a VerticalPodAutoscaler finds far too high. They are worth only the nodes that would go.

use super::{Change, Kind};
use crate::{
    model::{Oversized, text::some_of},
    recommendation::{Request, action::Action, prerequisites::Actions, proposal::Proposal, workloads},
};

/// An owner has to check each one, and a few hold most of the saving.
const MOST_WORKLOADS: usize = 5;

pub fn changes(so_far: &Proposal, _: Request) -> Vec<Change> {
    let freed = |one: &Oversized| {
        let pods = so_far.cluster.pods.iter().filter(|alike| workloads::of(alike) == Some(&one.workload));
        let pods = pods.filter(|alike| one.holds_for(&alike.spec.shape.requests));
        one.freed().resources().units() * pods.map(|alike| alike.replicas.len()).sum::<usize>() as f64
    };
    let mut all = Vec::from_iter(
        so_far.oversized.iter().map(|one| (freed(one), one)).filter(|(units, _)| *units > 0.0),
    );
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    all.truncate(MOST_WORKLOADS);
    if all.is_empty() {
        return Vec::new();
    }
    let names = some_of(all.iter().map(|(_, one)| &one.workload.name), MOST_WORKLOADS);
    let mut actions = Actions::before_evictions(so_far, |_| true);
    all.into_iter().for_each(|(_, one)| actions.push(Action::LowerRequests(one.clone())));
    let summary = format!("Lower the requests of {names} to what their VerticalPodAutoscalers recommend");
    vec![Change { kind: Kind::LowerRequests, subject: String::new(), summary, actions: actions.all }]
}
