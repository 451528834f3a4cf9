//! The cluster as the scheduler's filters see it. What is costly to count is counted once, when it is first needed.

use super::{
    neighbours::{Neighbours, counts_for_spread},
    place::{Domain, Place},
    selected_labels::{Likeness, SelectedLabels},
};
use crate::model::{ClusterState, Pod, PodShape, PodVolume, SpreadConstraint, Volume};
use foldhash::{HashMap, HashSet};
use smol_str::SmolStr;
use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::Arc,
};

/// Each volume multiplies a pod's affinity terms by its own.
const MAX_TERMS: usize = 64;
/// Bounds the memory of what has been counted. Past it, counting starts afresh.
const DOMAINS_KEPT: usize = 100_000;

/// What decides which nodes count for a spread constraint: its key and two policies, all the pod's keys, and its shape.
type SpreadScope = (SmolStr, [bool; 2], Vec<SmolStr>, PodShape);

pub struct Scheduler<'a> {
    pub cluster: &'a ClusterState,
    selected: OnceCell<SelectedLabels>,
    /// The pods that have a node. Those that are alike stand together, since a rule matches all of them or none.
    replicas: OnceCell<Vec<Vec<Arc<Pod>>>>,
    /// The indices of those that have anti-affinity.
    repelling: OnceCell<Vec<usize>>,
    /// With the pod that they were counted for. It is kept, so that no other spec gets the address of its spec.
    neighbours: RefCell<HashMap<Likeness, (Pod, Rc<Neighbours>)>>,
    spread_domains: RefCell<BTreeMap<SpreadScope, Rc<HashSet<SmolStr>>>>,
    domains_kept: Cell<usize>,
}

impl<'a> Scheduler<'a> {
    pub fn new(cluster: &'a ClusterState) -> Self {
        let (selected, replicas, repelling, neighbours, spread_domains, domains_kept) = Default::default();
        Self { cluster, selected, replicas, repelling, neighbours, spread_domains, domains_kept }
    }

    pub fn node(&self, name: &str) -> Option<Place<'a>> {
        self.cluster.nodes.get_key_value(name).map(|(name, node)| Place::Real { name, node })
    }

    pub(super) fn place_of(&self, pod: &Pod) -> Option<Place<'a>> {
        self.node(pod.node.as_ref()?)
    }

    pub(super) fn volume(&self, pod: &Pod, volume: &PodVolume) -> Option<&'a Volume> {
        let PodVolume::Claim(name) = volume else { return None };
        self.cluster.volumes.get(&(pod.name.namespace.clone(), name.clone()))
    }

    /// The pod's shape with the zones of its volumes as affinity. `None` if it has a volume whose zone is unknown.
    pub fn shape_with_volumes(&self, pod: &Pod) -> Option<Arc<PodShape>> {
        let mut shape = pod.spec.shape.clone();
        for volume in pod.volumes.iter().filter(|volume| **volume != PodVolume::Ephemeral) {
            let terms = &self.volume(pod, volume)?.terms;
            let own = if shape.affinity.is_empty() { &[Vec::new()][..] } else { &shape.affinity };
            let both = own.iter().flat_map(|own| terms.iter().map(move |term| [&own[..], term].concat()));
            let affinity = both.take(MAX_TERMS).collect();
            Arc::make_mut(&mut shape).affinity = affinity;
        }
        Some(shape)
    }

    fn selected(&self) -> &SelectedLabels {
        self.selected.get_or_init(|| SelectedLabels::in_rules_of(&self.cluster.pods))
    }

    fn replicas(&self) -> &[Vec<Arc<Pod>>] {
        self.replicas.get_or_init(|| {
            let mut alike = HashMap::<_, Vec<_>>::default();
            for pod in self.cluster.pods.iter().filter(|pod| pod.node.is_some()) {
                alike.entry(self.selected().likeness(pod)).or_default().push(pod.clone());
            }
            alike.into_values().collect()
        })
    }

    fn make_room_for(&self, domains: usize) {
        self.domains_kept.update(|kept| kept + domains);
        if self.domains_kept.get() > DOMAINS_KEPT {
            self.neighbours.borrow_mut().clear();
            self.spread_domains.borrow_mut().clear();
            self.domains_kept.set(domains);
        }
    }

    /// The running pods that bear on this one's place. If it runs itself, it is among them.
    pub(super) fn neighbours(&self, pod: &Pod) -> Rc<Neighbours> {
        let likeness = self.selected().likeness(pod);
        if let Some((_, known)) = self.neighbours.borrow().get(&likeness) {
            return known.clone();
        }
        let (all, rules, mut neighbours) = (self.replicas(), &pod.spec.rules, Neighbours::default());
        let count = |replicas: &[Arc<Pod>]| {
            let Some(first) = replicas.first() else { return };
            let rules = neighbours.rules_between(pod, first, self.cluster);
            for other in replicas.iter().take_while(|_| !rules.is_empty()) {
                neighbours.count(&rules, pod, other, self.place_of(other), 1);
            }
        };
        if rules.affinity.is_empty() && rules.anti_affinity.is_empty() && rules.spread.is_empty() {
            let repels = |index: &usize| {
                all.get(*index)
                    .and_then(|pods| pods.first())
                    .is_some_and(|one| !one.spec.rules.anti_affinity.is_empty())
            };
            let repelling = self.repelling.get_or_init(|| (0..all.len()).filter(repels).collect());
            repelling.iter().filter_map(|index| all.get(*index)).map(Vec::as_slice).for_each(count);
        } else if self.selected().include(rules) {
            all.iter().map(Vec::as_slice).for_each(count);
        } else {
            all.iter().flat_map(|replicas| replicas.chunks(1)).for_each(count);
        }
        self.make_room_for(1 + neighbours.counts.values().map(HashMap::len).sum::<usize>());
        let neighbours = Rc::new(neighbours);
        self.neighbours.borrow_mut().insert(likeness, (pod.clone(), neighbours.clone()));
        neighbours
    }

    /// The domains of the running nodes that count for a spread constraint. A cordoned node counts too.
    pub(super) fn spread_domains(&self, pod: &Pod, constraint: &SpreadConstraint) -> Rc<HashSet<SmolStr>> {
        let keys = pod.spec.rules.spread.iter().map(|any| any.topology_key.clone()).collect();
        let shape = PodShape { requests: Default::default(), ..(*pod.spec.shape).clone() };
        let policies = [constraint.honours_node_affinity, constraint.honours_taints];
        let scope = (constraint.topology_key.clone(), policies, keys, shape);
        if let Some(known) = self.spread_domains.borrow().get(&scope) {
            return known.clone();
        }
        let places = self.cluster.nodes.iter().map(|(name, node)| Place::Real { name, node });
        let domain = |place: Place| match place.domain(&constraint.topology_key) {
            Domain::Is(domain) if counts_for_spread(pod, constraint, place) => Some(domain),
            _ => None,
        };
        let domains: Rc<HashSet<_>> = Rc::new(places.filter_map(domain).collect());
        self.make_room_for(domains.len());
        self.spread_domains.borrow_mut().insert(scope, domains.clone());
        domains
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{
            AffinityTerm, HOSTNAME_LABEL, LabelSelector, Labels, Node, PodRules, PodSpec, Pods, Requirement,
        },
        scheduling::neighbours::Rule,
    };

    fn avoiding(key: &str, value: &str) -> Pod {
        let term = AffinityTerm {
            selector: Some(LabelSelector(vec![Requirement::equals(key, value)])),
            namespaces: vec!["".into()],
            namespace_selector: None,
            topology_key: HOSTNAME_LABEL.into(),
        };
        let rules = PodRules { anti_affinity: vec![term], ..PodRules::default() };
        Pod { uid: key.into(), spec: PodSpec { rules, ..PodSpec::default() }.into(), ..Pod::default() }
    }

    #[test]
    fn replicas_are_told_apart_by_the_labels_that_a_rule_reads() {
        let (mut pods, spec) = (Pods::default(), Arc::<PodSpec>::default());
        for (index, role) in [("0", "primary"), ("1", "standby"), ("2", "standby"), ("3", "witness")] {
            let labels = Labels::from_iter([("index", index), ("role", role)]);
            pods.insert(Pod {
                uid: index.into(),
                node: Some("a".into()),
                labels,
                spec: spec.clone(),
                ..Pod::default()
            });
        }
        let (pending, not_yet_created) = (avoiding("role", "primary"), avoiding("index", "2"));
        pods.insert(pending.clone());
        let node = Node { hostname: Some("a".into()), ..Node::default() };
        let nodes = Arc::new([("a".into(), Arc::new(node))].into());
        let cluster = ClusterState { nodes, pods: pods.into(), ..ClusterState::default() };

        let scheduler = Scheduler::new(&cluster);
        let avoided =
            |pod| scheduler.neighbours(pod).in_domain(Rule::AntiAffinity, &HOSTNAME_LABEL.into(), "a");
        assert_eq!((avoided(&pending), avoided(&not_yet_created)), (1, 1));
        assert_eq!(scheduler.replicas().len(), 2, "the primary, and the rest");
    }
}
