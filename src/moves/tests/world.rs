//! A small cluster for the state machine to act on, in which time moves only when the test says so.

use crate::{
    model::*,
    moves::{planner::*, *},
};
use jiff::{SignedDuration, Timestamp};
use std::{collections::BTreeMap, sync::Arc};

pub const TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
pub const TICK: SignedDuration = SignedDuration::from_secs(2);
pub const SPOT: &str = "spot";

pub fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

/// A workload, with how its controller and its pods behave.
#[derive(Clone)]
pub struct App {
    pub spec: Arc<PodSpec>,
    pub desired: u32,
    /// As a StatefulSet does.
    pub replaces_only_when_gone: bool,
    /// `None` for pods that never become Ready.
    pub starts_in: Option<SignedDuration>,
    pub stops_in: SignedDuration,
    pub is_admitted: bool,
    pub fewest_ready: u32,
    pub most_terminating: u32,
}

/// An on-demand node.
pub struct Source {
    /// As the node holds it, so that every step is taken by a process that knows nothing else.
    pub stored: Option<String>,
    pub cordon: Cordon,
    pub placeholders: Vec<Placeholder>,
    pub undone: Option<Undo>,
}

pub struct World {
    pub now: Timestamp,
    pub cluster: ClusterState,
    pub apps: Vec<App>,
    pub nodes: BTreeMap<NodeName, Source>,
    pub backoffs: Backoffs,
    /// The pods for which a placeholder has run, and was not lost before their turn.
    had_room: Vec<PodUid>,
    /// Evictions that the API server is still working on, each with when it takes effect.
    pub in_flight: Vec<(Timestamp, PodUid)>,
    pub eviction_takes: SignedDuration,
    pub evicted: Vec<Arc<Pod>>,
    pub refusals: u32,
    pub blocker: Option<Blocker>,
    pub preemptible: Option<PodName>,
    pub is_wanted: bool,
    pub is_held: bool,
    pub is_fresh: bool,
    pub do_others_wait: bool,
    pub has_spot: bool,
    pub allows_evictions: bool,
    pub is_room_stolen: bool,
    pub knows_replicas: bool,
    created: u32,
}

impl App {
    pub fn workload(&self) -> &Arc<Workload> {
        &self.spec.controller.as_ref().unwrap().workload
    }
}

impl World {
    pub fn empty() -> Self {
        Self {
            now: "2027-01-01T00:00:00Z".parse().unwrap(),
            cluster: ClusterState { budgets: Some(Arc::default()), ..ClusterState::default() },
            apps: Vec::new(),
            nodes: BTreeMap::new(),
            backoffs: Backoffs::default(),
            had_room: Vec::new(),
            in_flight: Vec::new(),
            eviction_takes: SignedDuration::ZERO,
            evicted: Vec::new(),
            refusals: 0,
            blocker: None,
            preemptible: None,
            is_wanted: true,
            is_held: false,
            is_fresh: true,
            do_others_wait: false,
            has_spot: true,
            allows_evictions: true,
            is_room_stolen: false,
            knows_replicas: true,
            created: 0,
        }
    }

    /// Three replicas on the node `a`, whose move has just begun.
    pub fn new() -> Self {
        let mut world = Self::empty();
        world.add_app(100, &["a"; 3]);
        assert!(world.begin("a"));
        world
    }

    /// With one Ready pod on each of `nodes`.
    pub fn add_app(&mut self, millicpu: u64, nodes: &[&str]) -> &mut App {
        let (id, desired) = (self.apps.len(), nodes.len() as u32);
        let workload = Workload::new("ns", "Deployment", &format!("app-{id}")).into();
        let controller = Some(Controller { kind: ControllerKind::Replicated, id: id as u32, workload });
        let spec = PodSpec {
            controller,
            shape: PodShape::plain(millicpu, 100).into(),
            grace: seconds(120),
            ..PodSpec::default()
        };
        self.apps.push(App {
            spec: spec.into(),
            desired,
            replaces_only_when_gone: false,
            starts_in: Some(seconds(20)),
            stops_in: seconds(4),
            is_admitted: true,
            fewest_ready: desired,
            most_terminating: 0,
        });
        for node in nodes {
            let long_ago = self.now - seconds(3600);
            self.add_pod(id, |pod| {
                (pod.node, pod.created, pod.state) =
                    (Some((*node).into()), long_ago, PodState::Ready { since: long_ago })
            });
        }
        self.apps.last_mut().unwrap()
    }

    pub fn add_pod(&mut self, app: usize, edit: impl FnOnce(&mut Pod)) {
        self.created += 1;
        let name = format!("pod-{:03}", self.created);
        let name = PodName { namespace: "ns".into(), name: name.as_str().into() };
        let mut pod = Pod {
            uid: (*name.name).into(),
            name,
            created: self.now,
            spec: self.apps[app].spec.clone(),
            ..Pod::default()
        };
        edit(&mut pod);
        Arc::make_mut(&mut self.cluster.pods).insert(pod);
    }

    pub fn edit_pod(&mut self, uid: &PodUid, edit: impl FnOnce(&mut Pod)) {
        if let Some(mut pod) = self.cluster.pods.get(uid).map(|pod| (**pod).clone()) {
            edit(&mut pod);
            Arc::make_mut(&mut self.cluster.pods).insert(pod);
        }
    }

    pub fn terminate(&mut self, uid: &PodUid, was_evicted: bool) {
        let now = self.now;
        self.edit_pod(uid, |pod| {
            if !pod.is_terminating() {
                (pod.state, pod.was_evicted) =
                    (PodState::Terminating { grace_ends: now + pod.spec.grace }, was_evicted);
            }
        });
    }

    pub fn state(&self, node: &str) -> Option<Move> {
        Move::parse(self.nodes.get(node)?.stored.as_ref()?)
    }

    pub fn source(&mut self, node: &str) -> &mut Source {
        self.nodes.get_mut(node).unwrap()
    }

    pub fn with_rules<T>(&self, work: impl FnOnce(&EvictionRules) -> T) -> T {
        let stored: Vec<_> = self.nodes.keys().filter_map(|node| self.state(node)).collect();
        let evictions = stored.iter().flat_map(|state| &state.awaited).chain(&self.backoffs.awaited);
        work(&EvictionRules::new(&self.cluster, &AutoscalerSettings::default(), evictions, TIMEOUT, self.now))
    }

    /// False where the node is moving already, or one of its pods may not be evicted.
    pub fn begin(&mut self, node: &str) -> bool {
        let pods = self.with_rules(|rules| rules.pods_on(node).to_move);
        if self.state(node).is_some() || pods.is_empty() || pods.iter().any(|pod| !pod.blockers.is_empty()) {
            return false;
        }
        let relocation = Relocation {
            to: Some(SPOT.into()),
            new_nodes: 1,
            hourly_cost: 2.0,
            hourly_cost_there: 1.0,
            ..Relocation::default()
        };
        let stored = Some(Move::begin(relocation, Install::default(), "ns", self.now).to_text());
        self.nodes.insert(
            node.into(),
            Source { stored, cordon: Cordon::None, placeholders: Vec::new(), undone: None },
        );
        true
    }

    /// One look of the leader at every move.
    pub fn look(&mut self) {
        for node in self.nodes.keys().cloned().collect::<Vec<_>>() {
            let Some(state) = self.state(&node) else { continue };
            let action = self.with_rules(|rules| {
                state.next(&MoveContext {
                    rules,
                    backoffs: &self.backoffs,
                    cordon: self.nodes[&node].cordon,
                    is_wanted: self.is_wanted,
                    blocker: self.blocker.clone(),
                    is_target_held: self.is_held,
                    are_sources_fresh: self.is_fresh,
                    do_others_wait: self.do_others_wait,
                    awaits_other_moves: false,
                    lost_partner: None,
                    pods: &rules.pods_on(&node),
                    placeholders: &self.nodes[&node].placeholders,
                    preemptible: self.preemptible.as_ref(),
                    takes: &|_, _| self.has_spot,
                })
            });
            self.carry_out(&node, &state, action);
        }
        self.backoffs.catch_up(&self.cluster, TIMEOUT, self.now);
    }

    fn carry_out(&mut self, node: &str, state: &Move, action: Action) {
        match action {
            Action::Wait => {}
            Action::CreatePlaceholders(pods) => {
                assert_eq!(self.preemptible, None);
                let new = |one: PodToMove| Placeholder {
                    for_pod: one.pod.uid.clone(),
                    runs_on: None,
                    has_failed: false,
                };
                self.source(node).placeholders.extend(pods.into_iter().map(new));
            }
            Action::DeletePlaceholders(spent) => {
                self.source(node).placeholders.retain(|one| !spent.contains(one))
            }
            Action::Advance(next) => {
                assert_ne!(self.source(node).cordon, Cordon::SomeoneElses);
                if next.step == Step::Emptied && state.step != Step::Emptied {
                    assert_eq!(self.cluster.pods.on(node), [], "a node is empty only once its pods are gone");
                }
                self.backoffs.await_evictions(next.made_evictions());
                self.source(node).stored = Some(next.to_text());
                self.source(node).cordon =
                    if next.step >= Step::Cordoned { Cordon::Ours } else { Cordon::None };
            }
            Action::Evict(pod) => self.evict(node, state, pod),
            Action::Restart(_) => unreachable!("restarts are off"),
            Action::Undo(why) => self.undo(node, why),
        }
    }

    fn evict(&mut self, node: &str, state: &Move, pod: Arc<Pod>) {
        let source = &self.nodes[node];
        assert!(self.had_room.contains(&pod.uid) && self.has_spot, "there is no room for it");
        assert!(source.placeholders.iter().all(|one| one.for_pod != pod.uid), "its room is still taken");
        assert!(source.cordon == Cordon::Ours && self.is_wanted && self.is_fresh && self.blocker.is_none());
        if self.allows_evictions {
            self.in_flight.push((self.now + self.eviction_takes, pod.uid.clone()));
        } else {
            self.refusals += 1;
            self.had_room.retain(|uid| *uid != pod.uid);
            self.source(node).stored = Some(state.not_evicted(&pod.uid).to_text());
        }
    }

    pub fn undo(&mut self, node: &str, why: Undo) {
        let Some(state) = self.state(node) else { return };
        self.backoffs.await_evictions(&state.awaited);
        *self.source(node) =
            Source { stored: None, cordon: Cordon::None, placeholders: Vec::new(), undone: Some(why) };
    }

    /// Time passes, and the API server, the controllers, the scheduler and the kubelets do their part.
    pub fn pass(&mut self, time: SignedDuration) {
        self.now += time;
        let now = self.now;
        for (_, uid) in self.in_flight.extract_if(.., |(at, _)| *at <= now).collect::<Vec<_>>() {
            self.evicted.extend(self.cluster.pods.get(&uid).filter(|pod| !pod.is_terminating()).cloned());
            self.terminate(&uid, true);
        }
        (0..self.apps.len()).for_each(|app| self.run_app(app));
        for placeholder in self.nodes.values_mut().flat_map(|node| &mut node.placeholders) {
            if self.has_spot && placeholder.runs_on.replace(SPOT.into()).is_none() {
                self.had_room.push(placeholder.for_pod.clone());
            }
        }
        let known = self.apps.iter().filter(|_| self.knows_replicas);
        let replicas = |app: &App| {
            ((**app.workload()).clone(), Replicas { desired: app.desired, ..Replicas::default() })
        };
        self.cluster.replicas = Arc::new(known.map(replicas).collect());
    }

    fn run_app(&mut self, index: usize) {
        let (app, now) = (self.apps[index].clone(), self.now);
        let pods = self.cluster.pods.of(app.workload()).to_vec();
        let count = |holds: fn(&Pod) -> bool| pods.iter().filter(|pod| holds(pod)).count() as u32;
        self.apps[index].fewest_ready = app.fewest_ready.min(count(|pod| pod.ready_since().is_some()));
        self.apps[index].most_terminating = app.most_terminating.max(count(Pod::is_terminating));
        for pod in &pods {
            match pod.state {
                PodState::Terminating { grace_ends } if now >= grace_ends - pod.spec.grace + app.stops_in => {
                    Arc::make_mut(&mut self.cluster.pods).end(pod);
                }
                PodState::NotReady if pod.node.is_none() && self.has_spot && !self.is_room_stolen => {
                    self.edit_pod(&pod.uid, |pod| pod.node = Some(SPOT.into()));
                }
                PodState::NotReady
                    if pod.node.is_some() && app.starts_in.is_some_and(|time| now >= pod.created + time) =>
                {
                    self.edit_pod(&pod.uid, |pod| pod.state = PodState::Ready { since: now });
                }
                _ => {}
            }
        }
        let counted =
            if app.replaces_only_when_gone { pods.len() as u32 } else { count(|pod| !pod.is_terminating()) };
        if counted < app.desired && app.is_admitted {
            self.add_pod(index, |_| {});
        }
    }

    /// A workload takes the room of a placeholder.
    pub fn preempt(&mut self, node: &str) {
        let leaving = self.state(node).and_then(|state| state.leaving);
        let lost = self.nodes.get_mut(node).and_then(|source| source.placeholders.pop());
        if let Some(lost) = lost.filter(|one| Some(&one.for_pod) != leaving.as_ref()) {
            self.had_room.retain(|uid| *uid != lost.for_pod);
        }
    }

    pub fn tick(&mut self) {
        self.pass(TICK);
        self.look();
    }

    /// Until the move of `a` reaches the step, or ends.
    pub fn run_to(&mut self, step: Step) {
        let began = self.now;
        while self.state("a").is_some_and(|state| state.step != step) {
            assert!(self.now < began + TIMEOUT * 50, "the move never ends");
            self.tick();
        }
    }

    pub fn run_to_the_end(&mut self) -> Undo {
        self.run_to(Step::Undone);
        self.source("a").undone.clone().unwrap()
    }
}
