//! Carries out moves. `moves` decides; this reads, writes and tells.
//!
//! With moves turned off it makes no call, unless a node still carries a move, which it then undoes.

mod advance;
mod begin;
mod guards;
mod handover;
mod listings;
mod tell;
mod undo;

use super::{events::Recorder, leader, move_status::MoveStatus, overview::Overview};
use crate::{
    cluster::{self, Cluster, KubeError},
    model::{ClusterState, GroupName, Install, Membership, MoveSettings, Node, NodeName, Source},
    moves::{Backoffs, ControllerPod, Eviction, Move, Situation, Undo},
};
use jiff::Timestamp;
use std::{collections::BTreeMap, time::Duration};
use tokio::{sync::watch, time::timeout};

/// At a stop, calls under way get this long. The rest of the pod's grace is for undoing.
const LAST_LOOK: Duration = Duration::from_secs(3);

/// While a replacement has no node, its room is not held and every other move waits, so looks follow each other closely.
const QUICK_TICK: Duration = Duration::from_millis(200);

pub struct Mover {
    cluster: Cluster,
    overview: Overview,
    move_status: watch::Sender<MoveStatus>,
    settings: MoveSettings,
    recorder: Recorder,
    install: Install,
    own_pod: ControllerPod,
    /// This install's moves, as last read. A move is known here before the watch shows its node's annotation.
    moves: BTreeMap<NodeName, Known>,
    listings: listings::Listings,
    survey: begin::SurveyState,
    /// `Some(None)` where placeholders never preempt. It is asked again before each move.
    placeholder_priority: Option<Option<i32>>,
    last_error: Option<String>,
    /// A move has just taken a step, so the next may be due at once.
    is_busy: bool,
}

#[derive(Clone, Default)]
struct Known {
    group: Option<GroupName>,
    state: Option<Move>,
}

impl Mover {
    pub fn new(
        cluster: Cluster,
        overview: Overview,
        move_status: watch::Sender<MoveStatus>,
        settings: MoveSettings,
        recorder: Recorder,
        install: Install,
    ) -> Self {
        Self {
            cluster,
            overview,
            move_status,
            settings,
            recorder,
            install,
            own_pod: ControllerPod { name: leader::pod_name(), namespace: cluster::pod_namespace() },
            moves: BTreeMap::new(),
            listings: Default::default(),
            survey: Default::default(),
            placeholder_priority: None,
            last_error: None,
            is_busy: false,
        }
    }

    fn tick(&self) -> Duration {
        (self.settings.timeout.unsigned_abs() / 300).clamp(QUICK_TICK, Duration::from_secs(2))
    }

    fn is_a_turn_open(&self) -> bool {
        self.states().any(|state| state.turn.is_some())
    }

    fn until_next_look(&self) -> Duration {
        if self.is_busy || self.is_a_turn_open() { QUICK_TICK } else { self.tick() }
    }

    fn is_stopped(&self) -> bool {
        let until = self.overview.board.read().published.as_ref().and_then(|output| output.stops_moves_until);
        until.is_some_and(|until| Timestamp::now() < until)
    }

    fn leads(&self) -> bool {
        self.overview.role().may_write()
    }

    /// Returns once `stop` is set and every move is undone. No successor is counted on.
    pub async fn run(mut self, mut stop: watch::Receiver<bool>) {
        while timeout(self.until_next_look(), stop.wait_for(|stop| *stop)).await.is_err() {
            let is_too_slow = async {
                _ = stop.wait_for(|stop| *stop).await;
                tokio::time::sleep(LAST_LOOK).await;
            };
            tokio::select! { () = self.look() => {}, () = is_too_slow => {} }
        }
        self.adopt_moves();
        while self.leads() && !self.moves.is_empty() {
            self.undo_all(Undo::Stopping).await;
            tokio::time::sleep(Duration::from_millis(if self.moves.is_empty() { 0 } else { 200 })).await;
        }
        if let Some(mut situation) = self.situation(Vec::new()).await.filter(|_| self.settings.moves_nodes())
        {
            self.put_back_strays(&situation).await;
            self.tend_placeholders(&mut situation).await;
        }
    }

    /// A move of version 1 names no owner, so its group and its placeholders' namespace decide.
    fn is_own(&self, node: &Node, annotation: &str, groups: &Membership) -> bool {
        let uses_own_namespace = || {
            Move::parse(annotation).is_none_or(|state| {
                !self.settings.moves_nodes()
                    || state.placeholder_namespace == self.settings.placeholder_namespace
            })
        };
        match Move::owner_in(annotation) {
            Some(owner) => owner == self.install,
            None => groups.group_of(node).is_some() && uses_own_namespace(),
        }
    }

    /// Takes up this install's moves, and gives the evictions of the others.
    fn adopt_moves(&mut self) -> Vec<Eviction> {
        let (inputs, mut others) = (self.overview.board.read(), Vec::new());
        let groups = std::cell::LazyCell::new(|| Membership::new(&inputs.facts.groups));
        for (name, node) in inputs.nodes.iter() {
            match node.move_annotation.as_deref() {
                Some(annotation) if self.is_own(node, annotation, &groups) => {
                    let known = || Known {
                        group: groups.group_of(node).map(|group| group.name.clone()),
                        state: Move::parse(annotation),
                    };
                    self.moves.entry((**name).into()).or_insert_with(known);
                }
                Some(annotation) => {
                    others.extend(Move::parse(annotation).into_iter().flat_map(|state| state.awaited))
                }
                None => {}
            }
        }
        others
    }

    async fn look(&mut self) {
        self.is_busy = false;
        if !self.leads() {
            self.moves.clear();
            self.publish(|move_status| move_status.outlook = Default::default());
            return;
        }
        let other_evictions = self.adopt_moves();
        // Before anything is listed, since a person may well stop moves because the API server struggles.
        if !self.settings.moves_nodes() || self.is_stopped() {
            self.undo_all(Undo::TurnedOff).await;
        }
        if !self.settings.moves_nodes() {
            self.resume_scale_down(self.nodes_with_scale_down_paused()).await;
        } else if let Some(mut situation) = self.situation(other_evictions).await {
            self.advance_all(&mut situation).await;
            // A move that has just ended may have left evictions to wait for, and a pause.
            situation.backoffs = self.backoffs().await.unwrap_or(situation.backoffs);
            self.update(&mut situation);
            self.put_back_strays(&situation).await;
            self.catch_up(&mut situation).await;
            self.tend_placeholders(&mut situation).await;
            // A move that has just ended has changed the fleet, which the next ranking will show. And a plan can
            // take seconds, which an open turn does not have.
            if !std::mem::take(&mut self.survey.has_a_move_ended) && !self.is_a_turn_open() {
                self.begin(&mut situation).await;
            }
        }
        self.publish(|_| {});
    }

    /// `None` until there is a ranking, and the stored journal has been read.
    async fn situation(&self, other_evictions: Vec<Eviction>) -> Option<Situation> {
        let empty = Situation::new(self.overview.decision()?, ClusterState::default(), self.settings.clone());
        let mut situation = Situation {
            backoffs: self.backoffs().await?,
            other_evictions,
            own_pod: Some(self.own_pod.clone()),
            ..empty
        };
        self.update(&mut situation);
        Some(situation)
    }

    /// Takes in what this process knows by now, without asking anyone.
    fn update(&self, situation: &mut Situation) {
        (situation.now, situation.are_sources_fresh) = (Timestamp::now(), self.stale_source().is_none());
        (situation.autoscaler, situation.preempting_priority) =
            (self.listings.autoscaler.clone(), self.placeholder_priority.flatten());
        situation.moves = self
            .moves
            .iter()
            .filter_map(|(node, known)| Some((node.clone(), known.state.clone()?)))
            .collect();
        situation.is_stopped = self.is_stopped();
        let inputs = self.overview.board.read();
        let (nodes, pods) = (inputs.nodes.clone(), inputs.running_pods.pods.clone());
        situation.cluster = ClusterState { nodes, pods, ..self.listings.known.clone() };
        situation.may_isolate = self.listings.may_isolate;
        situation.are_pods_known = inputs.has_loaded(Source::RunningPods);
    }

    fn states(&self) -> impl Iterator<Item = &Move> {
        self.moves.values().filter_map(|known| known.state.as_ref())
    }

    /// `None` until the stored journal has been read.
    async fn backoffs(&self) -> Option<Backoffs> {
        let timeout = self.settings.timeout;
        let read = self.overview.journal.with(move |shared| {
            shared.is_current.then(|| shared.journal.backoffs(timeout, Timestamp::now()))
        });
        read.await.flatten()
    }

    async fn edit_backoffs(&self, edit: impl FnOnce(&mut Backoffs) + Send + 'static) {
        let timeout = self.settings.timeout;
        self.overview.journal.with(move |shared| shared.edit_backoffs(timeout, edit)).await;
    }

    async fn catch_up(&mut self, situation: &mut Situation) {
        let Backoffs { awaited, half_emptied, .. } = &situation.backoffs;
        let has_open_items = !awaited.is_empty() || !half_emptied.is_empty();
        if has_open_items && self.stale_source().is_none() && self.refresh(situation).await.is_ok() {
            let situation = situation.clone();
            self.edit_backoffs(move |backoffs| situation.catch_up(backoffs)).await;
        }
    }

    fn report(&mut self, outcome: Result<(), KubeError>) {
        // The next look reads the node again.
        if let Some(error) =
            outcome.err().filter(|error| !error.is_overtaken()).map(|error| error.to_string())
            && self.last_error.replace(error.clone()).as_ref() != Some(&error)
        {
            tracing::warn!("move: {error}; retrying");
        }
    }

    /// The source that keeps it from knowing the present, if there is one.
    fn stale_source(&self) -> Option<Source> {
        use Source::{Advisor, Commitments, InstanceTypes, OnDemandPrices, RunningPods, SpotPrices};
        let inputs = self.overview.board.read();
        let mut unsound = inputs.health.iter().filter(|(source, health)| match source {
            // Prices change slowly, so one missed refresh is no reason to wait.
            Advisor | SpotPrices | OnDemandPrices | InstanceTypes => health.is_stale(),
            // Until they are read, the planner keeps only the nodes that they could cover.
            Commitments => false,
            RunningPods if inputs.running_pods.is_listing => true,
            _ => health.error.is_some() || !health.has_loaded,
        });
        unsound.next().map(|(source, _)| *source)
    }
}
