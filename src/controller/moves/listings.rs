//! What moves need beside the watched pods and nodes. It is listed, and only when it may have changed.

use super::Mover;
use crate::{
    cluster::{Access, KubeError, objects::Scope},
    model::{AutoscalerSettings, ClusterState},
    moves::{Situation, Step},
    sources::autoscaler_flags,
};
use futures::future::try_join_all;
use std::time::Duration;
use tokio::time::Instant;

/// These two are in ticks. A move under way waits on its budgets, so those are then listed more often.
const BUDGETS_KEPT_IN_A_MOVE: u32 = 3;
const KEPT: u32 = 15;
const KEPT_WHILE_NO_POD_CHANGES: Duration = Duration::from_secs(600);
/// In ticks. A change of the autoscaler's flags replaces its pod, so they too are read only after pods have changed.
const FLAGS_KEPT: u32 = 60;
/// A budget's status follows a change of its pods within this time.
const STATUS_LAG: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Listings {
    /// Without pods and nodes, so that the watches can change those without copying them.
    pub known: ClusterState,
    pub autoscaler: AutoscalerSettings,
    pub may_isolate: bool,
    /// Some node waits for nothing but a budget, which a person may change at any time.
    pub is_a_budget_awaited: bool,
    listed_at: Option<Instant>,
    budgets_listed_at: Option<Instant>,
    flags_read_at: Option<Instant>,
}

impl Listings {
    pub fn expire(&mut self) {
        self.listed_at = None;
    }
}

impl Mover {
    /// Lists again what has grown too old, and brings `situation` up to date.
    pub(super) async fn refresh(&mut self, situation: &mut Situation) -> Result<(), KubeError> {
        let (tick, pods_changed_at) = (self.tick(), self.overview.board.read().running_pods.changed_at);
        let is_moving = self.states().any(|state| state.step < Step::Emptied);
        let is_older = |at: Option<Instant>, ticks: u32, may_change: bool| {
            at.is_none_or(|at| {
                let is_quiet = !may_change && pods_changed_at.is_none_or(|changed| changed + STATUS_LAG < at);
                at.elapsed() > if is_quiet { KEPT_WHILE_NO_POD_CHANGES } else { tick * ticks }
            })
        };
        let listings = &mut self.listings;
        let (budget_ticks, awaits_budget) =
            (if is_moving { BUDGETS_KEPT_IN_A_MOVE } else { KEPT }, listings.is_a_budget_awaited);
        if is_older(listings.listed_at, KEPT, is_moving) {
            let (known, error) = self.cluster.listed_state().await;
            error.map_or(Ok(()), Err)?;
            let granted =
                try_join_all(Access::FOR_A_SURGE.map(|access| self.cluster.grants(access, ""))).await?;
            listings.may_isolate = !granted.contains(&false);
            (listings.known, listings.listed_at, listings.budgets_listed_at) =
                (known, Some(Instant::now()), Some(Instant::now()));
        } else if is_older(listings.budgets_listed_at, budget_ticks, is_moving || awaits_budget) {
            listings.known.budgets = Some(self.cluster.budgets(Scope::All).await?.into());
            listings.budgets_listed_at = Some(Instant::now());
        }
        if is_older(listings.flags_read_at, FLAGS_KEPT, false) {
            let read = autoscaler_flags::settings(&self.cluster, &self.settings).await;
            if let Some(assumption) = read.assumption().filter(|_| read != listings.autoscaler) {
                tracing::warn!("move: {assumption}");
            }
            (listings.autoscaler, listings.flags_read_at) = (read, Some(Instant::now()));
        }
        self.update(situation);
        Ok(())
    }
}
