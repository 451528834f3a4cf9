//! The return to spot in the model, by the controller's own planner and state machine.

use super::{
    Seconds,
    autoscaler::Autoscaler,
    cloud::Cloud,
    fleet::{BOOT_TIME, Fleet, Node},
    setup::Setup,
    workload::Pod,
};
use crate::{
    journal::{Entry, Event, Return},
    model::{self, Market, NodeName, Placeholder, PodOrigin, Resident, Residents, SharedTraits},
    moves::{
        Action, Cordon, Lessons, Move, Seen, Step, Undo,
        drain::{Planner, Purpose, Running},
    },
    ranking::{decision::Decision, hints::Effect, snapshot::Snapshot},
};
use serde::Serialize;
use std::{collections::BTreeMap, sync::Arc};

/// The controller takes a step every two seconds, and surveys every thirty.
const STEPS_IN_A_SCAN: usize = 5;
const SURVEY_INTERVAL: Seconds = 30;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub finished: usize,
    pub undone: usize,
    /// Of those undone: because an evicted pod found no node.
    pub left_a_pod_pending: usize,
    pub evictions: usize,
}

pub struct Mover<'a> {
    setup: &'a Setup<'a>,
    /// By the node's id, with the ids of the pods that have placeholders.
    moves: BTreeMap<usize, (Move, Vec<usize>)>,
    told: Vec<Entry>,
    pub tally: Tally,
}

fn name(id: usize) -> NodeName {
    id.to_string().as_str().into()
}

impl<'a> Mover<'a> {
    pub fn new(setup: &'a Setup<'a>) -> Self {
        Self { setup, moves: BTreeMap::new(), told: Vec::new(), tally: Tally::default() }
    }

    pub fn act(&mut self, fleet: &mut Fleet, cloud: &mut Cloud, autoscaler: &Autoscaler, now: Seconds) {
        let settings = &self.setup.scenario.returning;
        let is_old = |node: &Node| {
            node.pool.market == Market::OnDemand
                && now >= node.ready_at + settings.least_age.as_secs().unsigned_abs()
        };
        let may_begin = now.is_multiple_of(SURVEY_INTERVAL)
            && self.moves.len() < settings.concurrency as usize
            && fleet.nodes.iter().any(is_old);
        if !may_begin && self.moves.is_empty() {
            return;
        }
        autoscaler.show_backoffs(cloud, now);
        let Some(decision) = self.decision(fleet, cloud, autoscaler, now) else { return };
        let mut planner = Planner::new(&decision, Purpose::Return { least_age: settings.least_age });
        for id in self.moves.keys().copied().collect::<Vec<_>>() {
            (0..STEPS_IN_A_SCAN).for_each(|_| self.advance(id, fleet, &planner, now));
        }
        let lessons = self.lessons(now);
        if may_begin
            && lessons.paused_until.is_none()
            && settings.window.is_none_or(|window| window.is_open(self.setup.time(now)))
        {
            self.begin(fleet, &decision, &mut planner, &lessons, now);
        }
    }

    /// Groups with nodes show their labels, as they would. With no rule in the hints, every group is opted in.
    fn decision(
        &self,
        fleet: &Fleet,
        cloud: &Cloud,
        autoscaler: &Autoscaler,
        now: Seconds,
    ) -> Option<Decision> {
        let (settings, hints) = autoscaler.ranker.helper.clone()?;
        let mut snapshot = Snapshot { hints, ..fleet.as_seen(&cloud.snapshot, now) };
        for group in snapshot.groups.iter().filter(|group| group.desired > 0) {
            Arc::make_mut(&mut snapshot.node_traits).entry(group.name.clone()).or_insert_with(|| {
                let (mut labels, template) = (group.tags.template().labels.clone(), group.tags.template());
                labels.insert(
                    "eks.amazonaws.com/capacityType".into(),
                    if group.next_market() == Market::Spot { "SPOT" } else { "ON_DEMAND" }.into(),
                );
                SharedTraits {
                    labels: labels.into_iter().map(Arc::new).collect(),
                    taints: template.taints.clone(),
                    ..SharedTraits::default()
                }
            });
        }
        let has_rule = snapshot.hints.rules.iter().any(|rule| matches!(rule.effect, Effect::ReturnToSpot(_)));
        let mut decision = Decision::new(snapshot, settings);
        decision.ranking.groups.iter_mut().for_each(|group| group.returns_to_spot |= !has_rule);
        Some(decision)
    }

    fn lessons(&self, now: Seconds) -> Lessons {
        Lessons::of(&self.told, self.setup.scenario.returning.timeout, self.setup.time(now))
    }

    /// The replicas that came together have one controller.
    fn origin(&self, pod: &Pod) -> PodOrigin {
        PodOrigin {
            owner: self.setup.workload.pods.get(pod.id).map(|original| original.arrives as u32),
            created: self.setup.time(pod.arrives),
        }
    }

    fn residents(&self, node: &Node) -> Residents {
        let resident = |pod: &Pod| {
            let shape = self.setup.menu.kinds.get(pod.kind)?.shape.clone();
            Some(Resident {
                name: Default::default(),
                uid: (*name(pod.id)).into(),
                origin: self.origin(pod),
                shape,
                anchor: None,
            })
        };
        let whole = self
            .setup
            .hosts
            .get(node.group)
            .and_then(|host| host.traits.allocatable(&node.pool.instance_type));
        Residents {
            pods: node.pods.iter().filter_map(resident).collect(),
            daemons: whole.unwrap_or(node.allocatable) - node.allocatable,
        }
    }

    fn begin(
        &mut self,
        fleet: &Fleet,
        decision: &Decision,
        planner: &mut Planner,
        lessons: &Lessons,
        now: Seconds,
    ) {
        let facts = |node: &Node| model::Node {
            instance_type: Some(node.pool.instance_type.clone()),
            zone: Some(node.pool.zone.clone()),
            created: Some(self.setup.time(node.ready_at.max(BOOT_TIME))),
            is_moving: self.moves.contains_key(&node.id),
            ..Default::default()
        };
        let on_demand: BTreeMap<_, _> = fleet
            .nodes
            .iter()
            .filter(|node| node.pool.market == Market::OnDemand)
            .map(|node| (name(node.id), (node, facts(node))))
            .collect();
        let running = on_demand.iter().filter_map(|(name, (node, facts))| {
            Some(Running {
                name,
                node: facts,
                group: decision.snapshot.groups.get(node.group)?,
                market: Some(Market::OnDemand),
                is_market_guessed: false,
            })
        });
        let (settings, time) = (&self.setup.scenario.returning, self.setup.time(now));
        for running in planner.in_order(running.collect()) {
            let Some((node, _)) =
                on_demand.get(running.name).filter(|_| self.moves.len() < settings.concurrency as usize)
            else {
                return;
            };
            let residents = self.residents(node);
            if let (None, Ok(relocation)) = (
                lessons.forbids(running.name, Some(&residents)),
                planner.judge(&running, Some(&residents), time),
            ) {
                planner.book(&running, &relocation.to, relocation.new_nodes);
                self.moves.insert(node.id, (Move::begin(relocation, "", time), Vec::new()));
            }
        }
    }

    fn tell(&mut self, id: usize, step: Step, state: &Move, undo: Option<&Undo>, now: Seconds) {
        self.told.push(Entry {
            time: self.setup.time(now),
            group: None,
            event: Event::Return(Return::of(&name(id), step, Some(state), undo).into()),
        });
    }

    fn next(
        &self,
        node: &Node,
        (state, held): &(Move, Vec<usize>),
        fleet: &Fleet,
        planner: &Planner,
        now: Seconds,
    ) -> Action {
        let (menu, time) = (&self.setup.menu, self.setup.time(now));
        let placed = fleet.nodes.iter().flat_map(|node| node.pods.iter().map(|pod| (pod, Some(node.id))));
        let all = placed
            .chain(fleet.pending.iter().map(|pod| (pod, None)))
            .filter(|(pod, _)| menu.is_placeholder(pod.kind) && held.contains(&pod.id));
        let placeholders: Vec<_> = all
            .map(|(pod, node)| Placeholder {
                for_pod: (*name(pod.id)).into(),
                runs_on: node.map(name),
                has_failed: false,
            })
            .collect();
        let unplaced: Vec<_> = fleet
            .pending
            .iter()
            .filter(|pod| !menu.is_placeholder(pod.kind))
            .map(|pod| self.origin(pod))
            .collect();
        let seen = Seen {
            now: time,
            cordon: if node.is_cordoned { Cordon::Ours } else { Cordon::None },
            is_wanted: true,
            blocker: None,
            is_target_held: planner.is_any_held(&state.targets),
            are_sources_fresh: true,
            do_others_wait: planner.do_others_wait_for(&state.targets, time),
            residents: &self.residents(node).pods,
            placeholders: &placeholders,
            is_usable: &|room| fleet.nodes.iter().any(|node| room.parse() == Ok(node.id)),
            unplaced: &unplaced,
            lessons: &self.lessons(now),
        };
        state.next(&seen, self.setup.scenario.returning.timeout)
    }

    fn advance(&mut self, id: usize, fleet: &mut Fleet, planner: &Planner, now: Seconds) {
        let (menu, Some(mut entry)) = (&self.setup.menu, self.moves.remove(&id)) else { return };
        let node = fleet.nodes.iter().find(|node| node.id == id);
        let action =
            node.map_or(Action::Undo(Undo::NodeWent), |node| self.next(node, &entry, fleet, planner, now));

        let (state, held) = &mut entry;
        let mut is_over = false;
        match action {
            Action::Wait => {}
            Action::CreatePlaceholders(lacking) => {
                let is_meant = |pod: &&Pod| lacking.iter().any(|one| one.uid.parse() == Ok(pod.id));
                let pods: Vec<_> =
                    node.iter().flat_map(|node| &node.pods).filter(is_meant).copied().collect();
                held.extend(pods.iter().map(|pod| pod.id));
                fleet.schedule(
                    pods.iter().map(|pod| Pod {
                        kind: menu.placeholder_of(pod.kind),
                        arrives: now,
                        leaves: Seconds::MAX,
                        ..*pod
                    }),
                    now,
                );
            }
            Action::Advance(next) => {
                *state = *next;
                if state.step == Step::Emptied {
                    self.tell(id, Step::Emptied, state, None, now);
                }
            }
            Action::DeletePlaceholders(spent) => {
                let is_spent = |id: &mut usize| spent.iter().any(|one| one.for_pod.parse() == Ok(*id));
                let spent: Vec<_> = held.extract_if(.., is_spent).collect();
                fleet.remove_pods(|pod| menu.is_placeholder(pod.kind) && spent.contains(&pod.id), now);
            }
            Action::Evict(leaving) => {
                let is_meant =
                    |pod: &Pod| !menu.is_placeholder(pod.kind) && leaving.uid.parse() == Ok(pod.id);
                let evicted = fleet.remove_pods(is_meant, now);
                self.tally.evictions += evicted.len();
                fleet.schedule(evicted.into_iter().map(|pod| Pod { arrives: now, ..pod }), now);
            }
            Action::Undo(why) => {
                is_over = true;
                fleet.remove_pods(|pod| menu.is_placeholder(pod.kind) && held.contains(&pod.id), now);
                let is_finished = why == Undo::NodeWent && state.has_evicted_all();
                *if is_finished { &mut self.tally.finished } else { &mut self.tally.undone } += 1;
                self.tally.left_a_pod_pending += usize::from(why == Undo::PodsPending);
                self.tell(
                    id,
                    if is_finished { Step::Finished } else { Step::Undone },
                    state,
                    Some(&why).filter(|_| !is_finished),
                    now,
                );
            }
        }
        fleet
            .nodes
            .iter_mut()
            .filter(|node| node.id == id)
            .for_each(|node| node.is_cordoned = !is_over && state.step >= Step::Cordoned);
        self.moves.extend((!is_over).then_some((id, entry)));
    }
}
