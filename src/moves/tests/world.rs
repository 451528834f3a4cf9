//! A leader that acts on a small cluster, in which time moves only when the test says so.

use super::cluster::{App, Life};
use crate::{
    model::*,
    moves::*,
    ranking::decision::Decision,
    simulation::{
        placeholder,
        tests::builder::{Builder, ON_DEMAND, SPOT, app, with},
    },
};
use jiff::{SignedDuration, Timestamp};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub const TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
pub const TICK: SignedDuration = SignedDuration::from_secs(2);
/// On-demand nodes. Only those that a test begins a move on are touched.
pub const NODES: [&str; 3] = ["node-00", "node-01", "node-02"];
pub const A: &str = NODES[0];
pub const B: &str = NODES[1];

pub fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

pub struct World {
    pub now: Timestamp,
    pub builder: Builder,
    pub apps: Vec<App>,
    /// When each new pod's container started, and how it will fare.
    pub started: BTreeMap<PodUid, (Timestamp, Life)>,
    pub lowest_deletion_cost: BTreeSet<PodUid>,
    pub interrupted: BTreeMap<NodeName, Timestamp>,
    pub has_spot: bool,
    pub next_node_at: Option<Timestamp>,
    pub created: u32,
    pub decision: Option<Arc<Decision>>,
    /// Changes what the leader sees.
    pub seen: fn(&mut Situation),
    /// As the nodes hold them, so that every step is taken by a process that knows nothing else.
    pub stored: BTreeMap<NodeName, String>,
    pub cordoned_by_others: BTreeSet<NodeName>,
    pub backoffs: Backoffs,
    pub placeholders: BTreeMap<PodUid, (NodeName, PlaceholderPurpose)>,
    pub fences: BTreeMap<PodUid, (Arc<Workload>, Fence)>,
    /// The leader dies after so many more of a handover's calls.
    pub calls_left: Option<usize>,
    pub allows_evictions: bool,
    pub eviction_takes: SignedDuration,
    /// Evictions that the API server is still working on, each with when it takes effect.
    pub in_flight: Vec<(Timestamp, Arc<Pod>)>,
    pub evicted: Vec<Arc<Pod>>,
    pub refusals: u32,
    pub undone: Vec<(NodeName, Undo)>,
    /// What moves did that left a workload which can surge with fewer serving pods.
    pub harm: Vec<String>,
}

impl World {
    pub fn empty() -> Self {
        let mut builder = Builder::new();
        builder.only(&[SPOT, ON_DEMAND]);
        builder.hints("rules", "- {match: {}, returnToSpot: true}");
        // No node is then so empty that the autoscaler would drain it.
        builder.autoscaler.utilization_threshold = 0.001;
        NODES.iter().for_each(|_| drop(builder.node(ON_DEMAND, &[])));
        let (apps, started, lowest_deletion_cost, interrupted, stored, cordoned_by_others) =
            Default::default();
        let (backoffs, placeholders, fences, in_flight, evicted, undone, harm) = Default::default();
        Self {
            now: builder.snapshot.now,
            builder,
            apps,
            started,
            lowest_deletion_cost,
            interrupted,
            has_spot: true,
            next_node_at: None,
            created: 0,
            decision: None,
            seen: |_| {},
            stored,
            cordoned_by_others,
            backoffs,
            placeholders,
            fences,
            calls_left: None,
            allows_evictions: true,
            eviction_takes: SignedDuration::ZERO,
            in_flight,
            evicted,
            refusals: 0,
            undone,
            harm,
        }
    }

    /// Three replicas on the node `A`, whose move has just begun.
    pub fn new(max_surge: u32) -> Self {
        let mut world = Self::empty();
        world.add_app(max_surge, &[A; 3]);
        assert!(world.begin(A));
        world
    }

    /// With one Ready pod on each of `nodes`.
    pub fn add_app(&mut self, max_surge: u32, nodes: &[&str]) -> &mut App {
        self.add_app_of(max_surge, nodes, |_| {})
    }

    pub fn add_app_of(
        &mut self,
        max_surge: u32,
        nodes: &[&str],
        edit: impl FnOnce(&mut PodSpec),
    ) -> &mut App {
        let template = with(app(&format!("app{}", self.apps.len()), 200), |spec| spec.grace = seconds(120));
        let template = with(template, edit);
        nodes.iter().for_each(|node| self.builder.pod(&template, Some(&(*node).into())));
        self.builder.draft.replicas_of(template.workload().unwrap()).max_surge = max_surge;
        self.apps.push_mut(App {
            template,
            replaces_only_when_gone: false,
            life: Life::ready_in(20),
            stops_in: seconds(4),
            is_admitted: true,
            fewest_serving: nodes.len() as u32,
            most_isolated: 0,
        })
    }

    pub fn pods(&self) -> &Pods {
        &self.builder.draft.cluster().pods
    }

    pub fn replicas(&mut self, app: usize) -> &mut Replicas {
        self.builder.draft.replicas_of(self.apps[app].workload())
    }

    pub fn state(&self, node: &str) -> Option<Move> {
        Move::parse(self.stored.get(node)?)
    }

    pub fn situation(&mut self) -> Situation {
        let settings = MoveSettings {
            return_to_spot: true,
            restarts_single_replicas: true,
            concurrency: Some(Concurrency::Nodes(3)),
            ..MoveSettings::default()
        };
        let decision = self.decision.get_or_insert_with(|| self.builder.decision()).clone();
        let mut situation = Situation {
            moves: self.stored.keys().map(|node| (node.clone(), self.state(node).unwrap())).collect(),
            backoffs: self.backoffs.clone(),
            autoscaler: self.builder.autoscaler.clone(),
            now: self.now,
            ..Situation::new(decision, self.builder.draft.cluster().clone(), settings)
        };
        (self.seen)(&mut situation);
        situation
    }

    /// Why the planner would leave the node.
    pub fn blockers(&mut self, node: &str) -> Vec<String> {
        let outlook = self.situation().outlook();
        outlook.nodes.iter().filter(|one| &*one.node == node).flat_map(NodeOutlook::blockers).collect()
    }

    /// False where the planner would not move the node now, even if no other could move.
    pub fn begin(&mut self, node: &str) -> bool {
        let mut situation = self.situation();
        for (_, other) in
            Arc::make_mut(&mut situation.cluster.nodes).iter_mut().filter(|(name, _)| &***name != node)
        {
            Arc::make_mut(other).do_not_disrupt = true;
        }
        let Some((node, relocation)) = situation.moves_to_begin().pop() else { return false };
        self.store(&node, Move::begin(relocation, Install::default(), "ns", self.now));
        true
    }

    /// One look of the leader at every move.
    pub fn look(&mut self) {
        for node in Vec::from_iter(self.stored.keys().cloned()) {
            let action = self.next_action(&node);
            self.carry_out(&node, action);
        }
        let situation = self.situation();
        situation.pods_left_isolated(&Install::default()).iter().for_each(|one| self.put_back(one));
        if situation.are_sources_fresh {
            situation.catch_up(&mut self.backoffs);
        }
    }

    fn next_action(&mut self, name: &NodeName) -> Action {
        let (situation, state) = (self.situation(), self.state(name).unwrap());
        let cordon = match situation.cluster.nodes.get(&**name) {
            None => return Action::Undo(Undo::NodeWent),
            _ if self.cordoned_by_others.contains(name) => Cordon::SomeoneElses,
            Some(node) if node.is_cordoned => Cordon::Ours,
            Some(_) => Cordon::None,
        };
        let listed = |(uid, (for_node, purpose)): (&PodUid, &(NodeName, PlaceholderPurpose))| {
            let (name, runs_on) = ((**uid).into(), self.pods().get(uid)?.node.clone());
            Some(Placeholder {
                name,
                purpose: purpose.clone(),
                for_node: for_node.clone(),
                runs_on,
                has_failed: false,
            })
        };
        let (placeholders, draft) =
            (Vec::from_iter(self.placeholders.iter().filter_map(listed)), &self.builder.draft);
        situation
            .next_actions(draft.scheduler(), &[UnderWay { name, cordon, state: &state }], &placeholders)
            .remove(0)
    }

    fn carry_out(&mut self, node: &NodeName, action: Action) {
        match action {
            Action::Wait => {}
            Action::CreatePlaceholders(pods) => {
                for PodToMove { pod, shape, .. } in pods {
                    self.add_placeholder(node, PlaceholderPurpose::RoomFor(pod.uid.clone()), &shape, None);
                }
            }
            Action::DeletePlaceholders(spent) => {
                spent.iter().for_each(|one| self.delete_placeholder(&(*one.name).into()));
            }
            Action::Advance(next) => self.store(node, *next),
            Action::Replace(handover) => _ = self.hand_over(node, *handover),
            Action::EvictIsolated(pods) => _ = pods.into_iter().all(|pod| self.evict(node, pod)),
            Action::PutBack(all) => all.iter().for_each(|one| self.put_back(one)),
            Action::Undo(why) => self.undo(node, why),
        }
    }

    fn add_placeholder(
        &mut self,
        node: &NodeName,
        purpose: PlaceholderPurpose,
        shape: &PodShape,
        on: Option<NodeName>,
    ) -> PodUid {
        let uid = self.create(&Pod { node: on, ..placeholder(&purpose, shape) });
        self.placeholders.insert(uid.clone(), (node.clone(), purpose));
        uid
    }

    pub fn delete_placeholder(&mut self, uid: &PodUid) {
        self.builder.draft.remove_pod(uid);
        self.placeholders.remove(uid);
        self.fences.remove(uid);
    }

    pub fn store(&mut self, node: &NodeName, next: Move) {
        if next.step == Step::Emptied && self.state(node).is_some_and(|state| state.step != Step::Emptied) {
            assert_eq!(self.pods().on(node), [], "a node is empty only once its pods are gone");
        }
        self.backoffs.await_evictions(next.made_evictions());
        self.stored.insert(node.clone(), next.to_text());
        self.builder.draft.edit_node(node, |node| {
            node.move_annotation = Some(Box::default());
            node.is_cordoned |= next.step >= Step::Cordoned;
        });
    }

    /// `None` where the leader has died.
    fn call(&mut self) -> Option<()> {
        let lives = self.calls_left != Some(0);
        self.calls_left = self.calls_left.and_then(|left| left.checked_sub(1));
        lives.then_some(())
    }

    fn hand_over(
        &mut self,
        node: &NodeName,
        Handover { next, fences, room, pod, isolation }: Handover,
    ) -> Option<()> {
        assert!(room.runs_on.is_some(), "there is no room for it");
        self.store(node, next);
        for fence in fences {
            self.call()?;
            let uid = self.add_placeholder(
                node,
                PlaceholderPurpose::Fence,
                &PodShape::plain(0, 0),
                Some(fence.node.clone()),
            );
            self.fences.insert(uid, (pod.workload()?.clone(), fence));
        }
        self.call()?;
        self.delete_placeholder(&(*room.name).into());
        self.call()?;
        match isolation {
            Some(isolation) => self.edit_pod(&pod.uid, |pod| pod.isolation = Some(isolation.into())),
            None => _ = self.evict(node, pod),
        }
        Some(())
    }

    fn evict(&mut self, node: &NodeName, pod: Arc<Pod>) -> bool {
        if !self.allows_evictions {
            self.refusals += 1;
            self.store(node, self.state(node).unwrap().after_refusal(&pod.uid, self.now));
        } else if self.eviction_takes.is_zero() || pod.isolation.is_some() {
            self.apply_eviction(&pod);
        } else {
            self.in_flight.push((self.now + self.eviction_takes, pod));
        }
        self.allows_evictions
    }

    pub fn apply_eviction(&mut self, pod: &Arc<Pod>) {
        self.evicted.extend(self.pods().get(&pod.uid).filter(|pod| !pod.is_terminating()).cloned());
        self.terminate(&pod.uid, true);
        let workload = pod.workload().unwrap();
        let Replicas { desired, max_surge, .. } = self.builder.draft.cluster().replicas[&**workload];
        if max_surge > 0 && self.serving(workload) < desired {
            self.harm.push(format!("evicted {}", pod.name));
        }
    }

    /// Its ReplicaSet then deletes a pod. That may be a serving one only if the workload has it to spare, or it is new.
    fn put_back(&mut self, one @ PodToPutBack { pod, .. }: &PodToPutBack) {
        let (workload, until) = (pod.workload().unwrap(), pod.isolation.as_ref().unwrap().until);
        self.lowest_deletion_cost.extend(one.surplus().map(|surplus| surplus.uid.clone()));
        self.edit_pod(&pod.uid, |pod| pod.isolation = None);
        let deleted =
            self.run_controller(self.apps.iter().position(|app| app.workload() == workload).unwrap());
        let is_from_before = |one: &&Arc<Pod>| self.serves(one) && one.created < until - TIMEOUT * 3;
        let lost =
            deleted.iter().find(is_from_before).filter(|_| self.serving(workload) < self.desired(workload));
        let is_in_a_rollout = self.apps.iter().all(|app| app.template.spec.controller != pod.spec.controller);
        self.harm.extend(
            lost.filter(|_| !is_in_a_rollout).map(|lost| format!("lost {} for {}", lost.name, pod.name)),
        );
    }

    pub fn undo(&mut self, node: &NodeName, why: Undo) {
        let Some(state) = self.state(node) else { return };
        let known = self.stored.keys().flat_map(|node| self.state(node).unwrap().replacements).collect();
        let isolated = self.pods().on(node).iter().filter(|pod| pod.is_isolated());
        with_replacements(isolated, known, self.pods(), &self.builder.draft.cluster().nodes)
            .iter()
            .for_each(|one| self.put_back(one));
        let own = self.placeholders.iter().filter(|(_, (for_node, _))| for_node == node);
        Vec::from_iter(own.map(|(uid, _)| uid.clone())).iter().for_each(|uid| self.delete_placeholder(uid));
        self.backoffs.note(node, Step::Undone, Some(&state), Some(&why), TIMEOUT, self.now);
        self.builder.draft.edit_node(node, |node| (node.move_annotation, node.is_cordoned) = (None, false));
        self.stored.remove(node);
        self.cordoned_by_others.remove(node);
        self.undone.push((node.clone(), why));
    }

    pub fn tick(&mut self) {
        self.pass(TICK);
        self.look();
    }

    /// Or until the move of `A` has ended.
    pub fn run_until(&mut self, holds: impl Fn(&Self, &Move) -> bool) {
        let began = self.now;
        while self.state(A).is_some_and(|state| !holds(self, &state)) {
            assert!(self.now < began + TIMEOUT * 50, "the move never ends");
            self.tick();
        }
    }

    #[track_caller]
    pub fn run_to(&mut self, step: Step) {
        self.run_until(|_, state| state.step == step);
        assert!(self.state(A).is_some(), "{:?}", self.undone);
    }

    pub fn run_to_the_end(&mut self) -> Undo {
        self.run_until(|_, _| false);
        self.undone.last().unwrap().1.clone()
    }
}
