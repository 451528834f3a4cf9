//! What is costly to count about a cluster's pods. Each thing is counted when it is first needed, and then kept.

use super::{
    neighbours::{Neighbours, Rule, counts_for_spread},
    place::{Domain, Place},
    selected_labels::{Likeness, SelectedLabels},
};
use crate::model::{ClusterState, Pod, PodRules, PodShape, SpreadConstraint};
use foldhash::HashMap;
use smol_str::SmolStr;
use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::Arc,
};

/// Bounds the memory of what has been counted. Past it, counting starts afresh.
const DOMAINS_KEPT: usize = 100_000;

/// Each value holds one pod of that likeness, so that no other spec gets the address of its spec.
type ByLikeness<T> = indexmap::IndexMap<Likeness, (Arc<Pod>, T), foldhash::fast::RandomState>;

/// What decides which nodes count for a spread constraint: its key and two policies, all the pod's keys, and its shape.
type SpreadScope = (SmolStr, [bool; 2], Vec<SmolStr>, PodShape);

#[derive(Default)]
pub struct Counted {
    selected: OnceCell<SelectedLabels>,
    replicas: RefCell<Option<Replicas>>,
    neighbours: RefCell<ByLikeness<Rc<Neighbours>>>,
    counted_in: RefCell<ByLikeness<CountedIn>>,
    spread_domains: RefCell<BTreeMap<SpreadScope, Rc<SpreadDomains>>>,
    domains_kept: Cell<usize>,
}

/// The domains of the running nodes that count for a spread constraint. A cordoned node counts too.
#[derive(Clone)]
pub struct SpreadDomains {
    pod: Pod,
    constraint: SpreadConstraint,
    /// How many such nodes each domain has.
    pub nodes: HashMap<SmolStr, i32>,
}

impl SpreadDomains {
    fn count(&mut self, place: Place, change: i32) {
        if let Domain::Is(domain) = place.domain(&self.constraint.topology_key)
            && counts_for_spread(&self.pod, &self.constraint, place)
        {
            let count = self.nodes.remove(&domain).unwrap_or(0) + change;
            self.nodes.extend((count != 0).then_some((domain, count)));
        }
    }
}

/// The pods that have a node. Those that are alike stand together, since a rule matches all of them or none.
#[derive(Default)]
struct Replicas {
    alike: ByLikeness<Vec<Arc<Pod>>>,
    /// The indices of those that have anti-affinity.
    repelling: Vec<usize>,
}

/// The entries of `neighbours` in which some pods count, by index, and under which rules.
#[derive(Default)]
struct CountedIn {
    entries: Vec<(usize, Vec<(Rule, SmolStr)>)>,
    entries_examined: usize,
}

impl Replicas {
    fn like(&mut self, pod: &Arc<Pod>, likeness: Likeness) -> &mut Vec<Arc<Pod>> {
        let index = self.alike.len();
        let new = || {
            self.repelling.extend((!pod.spec.rules.anti_affinity.is_empty()).then_some(index));
            (pod.clone(), Vec::new())
        };
        &mut self.alike.entry(likeness).or_insert_with(new).1
    }
}

impl Counted {
    fn selected(&self, cluster: &ClusterState) -> &SelectedLabels {
        self.selected.get_or_init(|| SelectedLabels::in_rules_of(&cluster.pods))
    }

    /// False where these rules tell apart pods that have been counted as alike.
    pub fn holds_with(&self, rules: &PodRules) -> bool {
        self.selected.get().is_none_or(|selected| selected.include(rules))
    }

    fn make_room_for(&self, domains: usize) {
        self.domains_kept.update(|kept| kept + domains);
        if self.domains_kept.get() > DOMAINS_KEPT {
            self.neighbours.borrow_mut().clear();
            self.counted_in.borrow_mut().clear();
            self.spread_domains.borrow_mut().clear();
            self.domains_kept.set(domains);
        }
    }

    /// The running pods that bear on this one's place. If it runs itself, it is among them.
    pub fn neighbours(&self, pod: &Pod, cluster: &ClusterState) -> Rc<Neighbours> {
        let selected = self.selected(cluster);
        let likeness = selected.likeness(pod);
        if let Some((_, known)) = self.neighbours.borrow().get(&likeness) {
            return known.clone();
        }
        let mut replicas = self.replicas.borrow_mut();
        let Replicas { alike, repelling } = replicas.get_or_insert_with(|| {
            let mut replicas = Replicas::default();
            for pod in cluster.pods.iter().filter(|pod| pod.node.is_some()) {
                replicas.like(pod, selected.likeness(pod)).push(pod.clone());
            }
            replicas
        });
        let (rules, mut neighbours) = (&pod.spec.rules, Neighbours::default());
        let count = |replicas: &[Arc<Pod>]| {
            let Some(first) = replicas.first() else { return };
            let rules = neighbours.rules_between(pod, first, cluster);
            if rules.is_empty() {
                return;
            }
            for other in replicas {
                neighbours.count(&rules, pod, other, Place::of(other, cluster), 1);
            }
        };
        if rules.affinity.is_empty() && rules.anti_affinity.is_empty() && rules.spread.is_empty() {
            let repelling = repelling.iter().filter_map(|index| alike.get_index(*index));
            repelling.map(|(_, (_, replicas))| &replicas[..]).for_each(count);
        } else if selected.include(rules) {
            alike.values().map(|(_, replicas)| &replicas[..]).for_each(count);
        } else {
            alike.values().flat_map(|(_, replicas)| replicas.chunks(1)).for_each(count);
        }
        self.make_room_for(1 + neighbours.counts.values().map(HashMap::len).sum::<usize>());
        let neighbours = Rc::new(neighbours);
        self.neighbours.borrow_mut().insert(likeness, (pod.clone().into(), neighbours.clone()));
        neighbours
    }

    /// Keeps the counts right as a pod comes to its node (`change` is 1) or leaves it (-1).
    pub fn note_pod(&self, pod: &Arc<Pod>, change: i32, cluster: &ClusterState) {
        let Some(selected) = self.selected.get().filter(|_| pod.node.is_some()) else { return };
        let likeness = selected.likeness(pod);
        match self.replicas.borrow_mut().as_mut().map(|replicas| replicas.like(pod, likeness.clone())) {
            Some(alike) if change > 0 => alike.push(pod.clone()),
            Some(alike) => alike.retain(|other| !Arc::ptr_eq(other, pod)),
            None => {}
        }
        let (mut all, mut counted_in) = (self.neighbours.borrow_mut(), self.counted_in.borrow_mut());
        let (_, own) = counted_in.entry(likeness).or_insert_with(|| (pod.clone(), CountedIn::default()));
        for (index, (subject, neighbours)) in all.values_mut().enumerate().skip(own.entries_examined) {
            let rules = Rc::make_mut(neighbours).rules_between(subject, pod, cluster);
            own.entries.extend((!rules.is_empty()).then_some((index, rules)));
        }
        own.entries_examined = all.len();
        for (index, rules) in &own.entries {
            if let Some((_, (subject, neighbours))) = all.get_index_mut(*index) {
                Rc::make_mut(neighbours).count(rules, subject, pod, Place::of(pod, cluster), change);
            }
        }
    }

    /// Keeps the counts right as a node comes (`change` is 1) or goes (-1).
    pub fn note_node(&self, name: &str, change: i32, cluster: &ClusterState) {
        let Some(place) = Place::named(name, cluster) else { return };
        self.spread_domains.borrow_mut().values_mut().for_each(|one| Rc::make_mut(one).count(place, change));
    }

    pub fn spread_domains(
        &self,
        pod: &Pod,
        constraint: &SpreadConstraint,
        cluster: &ClusterState,
    ) -> Rc<SpreadDomains> {
        let keys = pod.spec.rules.spread.iter().map(|any| any.topology_key.clone()).collect();
        let shape = PodShape { requests: Default::default(), spacing: None, ..(*pod.spec.shape).clone() };
        let policies = [constraint.honours_node_affinity, constraint.honours_taints];
        let scope = (constraint.topology_key.clone(), policies, keys, shape);
        if let Some(known) = self.spread_domains.borrow().get(&scope) {
            return known.clone();
        }
        let mut domains =
            SpreadDomains { pod: pod.clone(), constraint: constraint.clone(), nodes: HashMap::default() };
        cluster.nodes.iter().for_each(|(name, node)| domains.count(Place::Real { name, node }, 1));
        self.make_room_for(domains.nodes.len());
        let domains = Rc::new(domains);
        self.spread_domains.borrow_mut().insert(scope, domains.clone());
        domains
    }
}
