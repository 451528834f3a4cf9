//! What Kubernetes and the autoscaler do to the test's cluster as time passes.

use super::world::{World, seconds};
use crate::{
    model::*,
    scheduling::{Host, Pick, Search},
    simulation::tests::builder::SPOT,
};
use jiff::{SignedDuration, Timestamp};
use std::{cmp::Reverse, sync::Arc};

const BOOT: SignedDuration = SignedDuration::from_secs(60);

/// A workload, with how its controller and its new pods behave.
#[derive(Clone)]
pub struct App {
    pub template: Pod,
    /// As a StatefulSet does.
    pub replaces_only_when_gone: bool,
    pub life: Life,
    pub stops_in: SignedDuration,
    /// False as under a quota that the helper cannot see.
    pub is_admitted: bool,
    pub fewest_serving: u32,
    pub most_isolated: u32,
}

/// From when a pod has a node.
#[derive(Clone, Copy)]
pub struct Life {
    /// `None` for a pod that never becomes Ready.
    pub ready_in: Option<SignedDuration>,
    /// How much longer it takes to serve, as without a readiness probe.
    pub serves_after: SignedDuration,
    /// After being Ready for this long, again and again.
    pub crashes_after: Option<SignedDuration>,
}

impl Life {
    pub fn ready_in(time: i64) -> Self {
        Self { ready_in: Some(seconds(time)), serves_after: SignedDuration::ZERO, crashes_after: None }
    }
}

impl App {
    pub fn workload(&self) -> &Arc<Workload> {
        self.template.workload().unwrap()
    }

    pub fn deploy(&mut self) {
        Arc::make_mut(&mut self.template.spec).controller.as_mut().unwrap().id += 1;
    }
}

impl World {
    /// A pod that is going to crash does not count.
    pub fn serves(&self, pod: &Pod) -> bool {
        self.started.get(&pod.uid).map_or(pod.ready_since().is_some(), |(_, life)| {
            life.crashes_after.is_none() && pod.has_been_ready_for(life.serves_after, self.now)
        })
    }

    pub fn serving(&self, workload: &Workload) -> u32 {
        self.pods().of(workload).iter().filter(|pod| self.serves(pod)).count() as u32
    }

    pub fn desired(&self, workload: &Workload) -> u32 {
        self.builder.draft.cluster().replicas[workload].desired
    }

    pub fn create(&mut self, like: &Pod) -> PodUid {
        self.created += 1;
        let name = format!("{}-new-{:03}", like.name.name, self.created);
        let (uid, name) = (PodUid::from(&*name), PodName { name: name.into(), ..like.name.clone() });
        self.builder.draft.put_pod(Pod { uid: uid.clone(), name, created: self.now, ..like.clone() });
        uid
    }

    pub fn edit_pod(&mut self, uid: &PodUid, edit: impl FnOnce(&mut Pod)) {
        if let Some(mut pod) = self.pods().get(uid).map(|pod| (**pod).clone()) {
            edit(&mut pod);
            self.builder.draft.put_pod(pod);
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

    /// As a handler of spot interruptions does, once it has the notice.
    pub fn give_notice(&mut self, node: &NodeName) {
        self.builder.draft.edit_node(node, |node| node.is_cordoned = true);
        self.interrupted.entry(node.clone()).or_insert(self.now + seconds(120));
    }

    /// The API server, the controllers, the scheduler, the kubelets and the autoscaler do their part.
    pub fn pass(&mut self, time: SignedDuration) {
        self.now += time;
        let now = self.now;
        for (_, pod) in self.in_flight.extract_if(.., |(at, _)| *at <= now).collect::<Vec<_>>() {
            self.apply_eviction(&pod);
        }
        for (node, _) in self.interrupted.extract_if(.., |_, at| *at <= now).collect::<Vec<_>>() {
            self.remove_node(&node);
        }
        for index in 0..self.apps.len() {
            self.run_kubelets(index);
            self.run_controller(index);
        }
        self.schedule();
        self.scale_up();
        self.take_measures();
    }

    fn take_measures(&mut self) {
        for index in 0..self.apps.len() {
            let workload = self.apps[index].workload();
            let isolated = self.pods().of(workload).iter().filter(|pod| pod.is_isolated()).count() as u32;
            let (serving, app) = (self.serving(workload), &mut self.apps[index]);
            (app.fewest_serving, app.most_isolated) =
                (app.fewest_serving.min(serving), app.most_isolated.max(isolated));
        }
    }

    fn run_kubelets(&mut self, index: usize) {
        let (app, now) = (self.apps[index].clone(), self.now);
        for pod in self.pods().of(app.workload()).to_vec() {
            let is_after = |since: Timestamp, time: Option<_>| {
                time.is_some_and(|time: SignedDuration| now >= since + time)
            };
            match (pod.state, self.started.get(&pod.uid).copied()) {
                (PodState::Terminating { grace_ends }, _)
                    if pod.node.is_none() || is_after(grace_ends - pod.spec.grace, Some(app.stops_in)) =>
                {
                    self.builder.draft.remove_pod(&pod.uid);
                }
                (PodState::NotReady, Some((since, life))) if is_after(since, life.ready_in) => {
                    self.edit_pod(&pod.uid, |pod| pod.state = PodState::Ready { since: now });
                }
                (PodState::Ready { since }, Some((_, life))) if is_after(since, life.crashes_after) => {
                    self.started.insert(pod.uid.clone(), (now + seconds(10), life));
                    self.edit_pod(&pod.uid, |pod| {
                        (pod.state, pod.has_restarted) = (PodState::NotReady, true)
                    });
                }
                _ => {}
            }
        }
    }

    /// A rollout starts one new pod at a time, and then ends an old one.
    pub fn run_controller(&mut self, index: usize) -> Vec<Arc<Pod>> {
        let (app, mut deleted) = (self.apps[index].clone(), Vec::new());
        let (desired, all) = (self.desired(app.workload()) as usize, self.pods().of(app.workload()).to_vec());
        let mut active = Vec::from_iter(all.iter().filter(|pod| pod.is_active_replica()));
        let is_old = |pod: &Pod| pod.spec.controller != app.template.spec.controller;
        let is_rolling = active.iter().any(|pod| is_old(pod));
        let ready = active.iter().filter(|pod| pod.ready_since().is_some()).count();
        let counted = if app.replaces_only_when_gone { all.len() } else { active.len() };
        if counted < desired + usize::from(is_rolling) && app.is_admitted {
            self.create(&app.template);
        }
        let allowed = desired + usize::from(is_rolling && ready <= desired);
        // As a ReplicaSet picks. The cost comes before a shared node, and that before age.
        let beside = |pod: &Pod| all.iter().filter(|other| other.node == pod.node).count();
        active.sort_by_key(|pod| {
            let is_cheap = self.lowest_deletion_cost.contains(&pod.uid);
            let order = (
                pod.node.is_some(),
                pod.ready_since().is_some(),
                !is_cheap,
                Reverse((beside(pod), pod.created)),
            );
            (!is_old(pod), order)
        });
        for pod in active.iter().take(active.len().saturating_sub(allowed)) {
            deleted.push((*pod).clone());
            self.terminate(&pod.uid, false);
        }
        deleted
    }

    fn schedule(&mut self) {
        let waits = |pod: &&Arc<Pod>| pod.node.is_none() && !pod.is_terminating();
        let mut waiting = Vec::from_iter(self.pods().iter().filter(waits).cloned());
        waiting.sort_by_key(|pod| (pod.spec.is_placeholder, pod.uid.clone()));
        for pod in waiting {
            let draft = &self.builder.draft;
            let is_open = |_: &NodeName, host: &Host| {
                let mut own = self.fences.values().filter(|(workload, _)| pod.workload() == Some(workload));
                !own.any(|(_, fence)| fence.closes(&host.node, draft.cluster()))
            };
            let search = Search { pick: Pick::Emptiest, must_be_sure: false, is_open: &is_open };
            if let Some(mut nodes) = draft.rooms_for(std::slice::from_ref(&pod), search) {
                let app = self.apps.iter().find(|app| pod.workload() == Some(app.workload()));
                self.started.extend(app.map(|app| (pod.uid.clone(), (self.now, app.life))));
                self.edit_pod(&pod.uid, |pod| pod.node = nodes.pop());
            }
        }
    }

    fn scale_up(&mut self) {
        let is_needed = self.has_spot && self.pods().iter().any(|pod| pod.node.is_none());
        self.next_node_at = self.next_node_at.or(Some(self.now + BOOT)).filter(|_| is_needed);
        if self.next_node_at.take_if(|at| *at <= self.now).is_some()
            && self.builder.draft.hosts().count() < 12
        {
            let (name, now) = (self.builder.node(SPOT, &[]), self.now);
            self.builder.draft.edit_node(&name, |node| node.created = Some(now));
            self.decision = None;
        }
    }

    pub fn remove_node(&mut self, name: &NodeName) {
        self.builder.remove_node(name);
        self.decision = None;
    }
}
