//! What to change, in dollars. Each candidate change is made to a copy of the cluster, which is then simulated.
//!
//! `options` proposes changes, `search` chooses among them, and `list` puts the chosen ones in order and measures
//! each on top of those before it. No I/O and no clock.

mod alike_groups;
mod change;
mod judge;
mod list;
mod new_group;
mod options;
mod proposal;
mod result;
mod sample;
mod search;
mod table;
#[cfg(test)]
mod tests;
mod wording;

pub use new_group::NewGroup;
pub use result::{Line, Recommendation};

use crate::{
    inputs::snapshot::{SnapshotFile, running::RunningCluster},
    simulation::DailyLoad,
};
use judge::Judge;
use proposal::Proposal;

#[derive(Clone, Copy, Default)]
pub struct Request {
    pub load: DailyLoad,
    /// The share of the capacity that may be interrupted in a month. `None` allows no more than today's.
    pub max_risk: Option<f64>,
    /// Every image runs on arm64 too.
    pub allows_graviton: bool,
}

/// `progress` is told how many steps are done, and of how many.
pub fn recommend(
    file: &SnapshotFile,
    cluster: &RunningCluster,
    request: Request,
    progress: impl Fn(u64, u64),
) -> Recommendation {
    let today = Proposal::as_it_runs(file, cluster);
    let (judge, steps_done) = (Judge::new(&today, request.load), std::cell::Cell::new(0));
    let step_done = || progress(steps_done.replace(steps_done.get() + 1) + 1, search::STEPS + 1);
    let found = search::search(&judge, request, step_done);
    let list = list::measured(&judge, found.lines, request.max_risk);
    step_done();
    Recommendation::new(&judge, request, &list, &found.apart)
}
