//! Carries out returns to spot. `ranking::returning` decides; this reads, writes and tells.
//!
//! With the return turned off it makes no call, unless a node still carries a move, which it then undoes.

mod advance;
mod begin;
mod tell;

pub use tell::Returns;

use super::{events::Recorder, overview::Overview};
use crate::{
    cluster::{Cluster, KubeError, Surroundings},
    model::{GroupName, NodeName, ReturnSettings},
    moves::{Lessons, Move, Undo},
};
use jiff::Timestamp;
use std::{collections::BTreeMap, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

/// A survey, or a listing of budgets and volumes, is good for so many ticks.
const TICKS_KEPT: u32 = 15;
/// At a stop, calls under way get this long. The rest of the pod's grace is for undoing.
const LAST_LOOK: Duration = Duration::from_secs(3);

pub struct Mover {
    cluster: Cluster,
    overview: Overview,
    settings: ReturnSettings,
    recorder: Recorder,
    /// The moves under way, as last read. A move is known here before the watch shows its node's annotation.
    moves: BTreeMap<NodeName, Known>,
    surroundings: Option<(Instant, Surroundings)>,
    survey: begin::SurveyState,
    last_error: Option<String>,
}

#[derive(Clone, Default)]
struct Known {
    group: Option<GroupName>,
    state: Option<Move>,
}

impl Mover {
    pub fn new(cluster: Cluster, overview: Overview, settings: ReturnSettings, recorder: Recorder) -> Self {
        Self {
            cluster,
            overview,
            settings,
            recorder,
            moves: BTreeMap::new(),
            surroundings: None,
            survey: Default::default(),
            last_error: None,
        }
    }

    fn tick(&self) -> Duration {
        (self.settings.timeout.unsigned_abs() / 300).clamp(Duration::from_millis(200), Duration::from_secs(2))
    }

    fn leads(&self) -> bool {
        self.overview.role().may_write()
    }

    /// Returns once `stop` is set and every move is undone. No successor is counted on.
    pub async fn run(mut self, mut stop: watch::Receiver<bool>) {
        while timeout(self.tick(), stop.wait_for(|stop| *stop)).await.is_err() {
            let is_too_slow = async {
                _ = stop.wait_for(|stop| *stop).await;
                tokio::time::sleep(LAST_LOOK).await;
            };
            tokio::select! { () = self.look() => {}, () = is_too_slow => {} }
        }
        self.adopt_moves();
        while self.leads() && !self.moves.is_empty() {
            for node in self.moves.keys().cloned().collect::<Vec<_>>() {
                let outcome = self.undo_by_name(&node, Undo::Stopping).await;
                self.report(outcome);
            }
            tokio::time::sleep(Duration::from_millis(if self.moves.is_empty() { 0 } else { 200 })).await;
        }
    }

    fn adopt_moves(&mut self) {
        let inputs = self.overview.board.read();
        for (name, _) in inputs.nodes.iter().filter(|(_, node)| node.is_moving) {
            self.moves.entry((**name).into()).or_default();
        }
    }

    async fn look(&mut self) {
        if !self.leads() {
            self.moves.clear();
            self.publish(|returns| returns.outlook.nodes.clear());
            return;
        }
        self.adopt_moves();
        if self.settings.is_on || !self.moves.is_empty() {
            let timeout = self.settings.timeout;
            let lessons = self.overview.journal.with(move |shared| {
                shared.is_current.then(|| Lessons::of(&shared.journal.entries, timeout, Timestamp::now()))
            });
            let Some((lessons, decision)) = lessons.await.flatten().zip(self.overview.decision()) else {
                return;
            };
            for node in self.moves.keys().cloned().collect::<Vec<_>>() {
                let outcome = self.advance(&node, &decision, &lessons).await;
                self.report(outcome);
            }
            // A move that has just ended has a lesson, and has changed the fleet.
            if self.settings.is_on && !std::mem::take(&mut self.survey.has_a_move_ended) {
                self.begin(&decision, &lessons).await;
            }
        }
        self.publish(|_| {});
    }

    fn report(&mut self, outcome: Result<(), KubeError>) {
        // The next look reads the node again.
        if let Some(error) =
            outcome.err().filter(|error| !error.is_overtaken()).map(|error| error.to_string())
            && self.last_error.replace(error.clone()).as_ref() != Some(&error)
        {
            tracing::warn!("return to spot: {error}; retrying");
        }
    }

    /// The source that keeps it from knowing the present, if there is one.
    fn stale_source(&self) -> Option<crate::model::Source> {
        use crate::model::Source::{Advisor, InstanceTypes, OnDemandPrices, SpotPrices};
        let inputs = self.overview.board.read();
        let mut unsound = inputs.health.iter().filter(|(source, health)| match source {
            // Prices change slowly, so one missed refresh is no reason to wait.
            Advisor | SpotPrices | OnDemandPrices | InstanceTypes => health.is_stale(),
            _ => health.error.is_some() || !health.has_loaded,
        });
        unsound.next().map(|(source, _)| *source)
    }
}
