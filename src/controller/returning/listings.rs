//! Budgets, volumes and replica counts, which are listed and not watched, and only when they are needed.

use super::{Look, Mover};
use crate::{
    cluster::{KubeError, objects::Scope},
    model::ClusterState,
    moves::Step,
    sources::Board,
};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// All three are in ticks. A move under way waits on its budgets, so those are then listed more often.
const BUDGETS_KEPT_IN_A_MOVE: u32 = 3;
const KEPT: u32 = 15;
const KEPT_WHILE_NO_POD_CHANGES: u32 = 150;
/// A budget's status follows a change of its pods within this time.
const STATUS_LAG: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Listings {
    /// Without its pods, so that the watch can change those without copying them.
    known: ClusterState,
    listed_at: Option<Instant>,
    budgets_listed_at: Option<Instant>,
}

impl Listings {
    /// The watched pods, with the rest as it was last listed.
    pub fn state(&self, board: &Board) -> ClusterState {
        ClusterState { pods: board.read().running_pods.pods.clone(), ..self.known.clone() }
    }

    pub fn expire(&mut self) {
        self.listed_at = None;
    }
}

impl Mover {
    /// Lists again what has grown too old.
    pub(super) async fn refresh(&mut self, look: &mut Look) -> Result<(), KubeError> {
        let (tick, pods_changed_at) = (self.tick(), self.overview.board.read().running_pods.changed_at);
        let is_moving = self.states().any(|state| state.step < Step::Emptied);
        let is_old = |at: Instant| {
            let is_quiet = !is_moving && pods_changed_at.is_none_or(|changed| changed + STATUS_LAG < at);
            at.elapsed() > tick * if is_quiet { KEPT_WHILE_NO_POD_CHANGES } else { KEPT }
        };
        let listings = &mut self.listings;
        if listings.listed_at.is_none_or(is_old) {
            let (known, error) = self.cluster.state_around(Arc::default()).await;
            error.map_or(Ok(()), Err)?;
            (listings.known, listings.listed_at, listings.budgets_listed_at) =
                (known, Some(Instant::now()), Some(Instant::now()));
        } else if is_moving
            && listings.budgets_listed_at.is_none_or(|at| at.elapsed() > tick * BUDGETS_KEPT_IN_A_MOVE)
        {
            listings.known.budgets = Some(self.cluster.budgets(Scope::All).await?.into());
            listings.budgets_listed_at = Some(Instant::now());
        }
        look.cluster = listings.state(&self.overview.board);
        Ok(())
    }
}
