//! What to change, in dollars: a fixed catalogue of separate changes, the least work first.
//!
//! `catalogue` says which changes apply, as lists of `Action`s. `list` makes each to a copy of the cluster, on top of
//! those before it, and simulates that. `steps` puts the same actions into words and commands. No I/O and no clock.

mod action;
mod alike_groups;
mod catalogue;
mod copying;
mod from_zero;
mod least_size;
mod list;
mod new_group;
mod notes;
mod prerequisites;
mod proposal;
mod remedy;
mod result;
mod savings_plan;
mod steps;
mod table;
mod template_tags;
#[cfg(test)]
mod tests;
mod types;
mod workloads;

pub use new_group::{MADE_WITH_TAG, NewGroup, is_automatic_tag};
pub use result::{Line, Recommendation};
pub use savings_plan::PlanToBuy;
pub use steps::{Places, Step};

use crate::{
    inputs::snapshot::{SnapshotFile, running::RunningCluster},
    simulation::DailyLoad,
};
use list::List;
use proposal::Proposal;

#[derive(Clone, Copy, Default)]
pub struct Request {
    pub load: DailyLoad,
    /// No line may take the share of the capacity that is interrupted in a month above this.
    pub max_risk: Option<f64>,
    /// Every image runs on arm64 too.
    pub allows_graviton: bool,
}

/// `progress` is told how many steps are done, and of how many.
pub fn recommend(
    file: &SnapshotFile,
    cluster: &RunningCluster,
    request: Request,
    places: &Places,
    progress: impl Fn(u64, u64),
) -> Recommendation {
    let (today, steps_done) = (Proposal::as_it_runs(file, cluster), std::cell::Cell::new(0));
    let step_done =
        || progress(steps_done.replace(steps_done.get() + 1) + 1, 2 * catalogue::KINDS.len() as u64);
    let start = List::empty(&today, request.load);
    let list = start.clone().completed(request, step_done);
    let at_the_same_risk = list
        .is_riskier_than(list.today.risk)
        .then(|| start.completed(Request { max_risk: Some(list.today.risk), ..request }, step_done));
    Recommendation::new(&today, request, places, &list, at_the_same_risk.as_ref().unwrap_or(&list))
}
