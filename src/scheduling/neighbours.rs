//! Counts the pods that bear on where one pod may run: by its affinity, anti-affinity and spread, and by their anti-affinity.

use super::place::{Domain, Place};
use crate::model::{AffinityTerm, ClusterState, Labels, Pod, SpreadConstraint};
use foldhash::HashMap;
use smol_str::SmolStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    Affinity,
    AntiAffinity,
    /// By its index among the pod's constraints.
    Spread(usize),
}

#[derive(Clone, Default)]
pub struct Neighbours {
    /// For each rule and topology key, the pods in each domain.
    pub counts: HashMap<(Rule, SmolStr), HashMap<SmolStr, i32>>,
    /// A namespace's labels or a node's domain is unknown, so some pod may be missing from the counts.
    pub is_unsure: bool,
}

/// Whether a term matches a pod. `None` where that depends on labels of a namespace that cannot be read.
pub fn matches(term: &AffinityTerm, pod: &Pod, cluster: &ClusterState) -> Option<bool> {
    const NAME_LABEL: &str = "kubernetes.io/metadata.name";
    let namespace = &pod.name.namespace;
    let is_listed = term.namespaces.contains(namespace);
    if !(is_listed || term.namespace_selector.is_some())
        || !term.selector.as_ref().is_some_and(|one| one.selects(&pod.labels))
    {
        return Some(false);
    }
    let Some(selector) = term.namespace_selector.as_ref().filter(|_| !is_listed) else { return Some(true) };
    match cluster.namespaces.get(namespace) {
        Some(labels) => Some(selector.selects(labels)),
        None if selector.0.iter().all(|one| one.key == NAME_LABEL) => {
            Some(selector.selects(&Labels::from_iter([(NAME_LABEL, &**namespace)])))
        }
        None => None,
    }
}

/// Whether a node's pods and its domain count for one of the pod's spread constraints.
pub fn counts_for_spread(pod: &Pod, constraint: &SpreadConstraint, place: Place) -> bool {
    let shape = &pod.spec.shape;
    pod.spec.rules.spread.iter().all(|any| place.domain(&any.topology_key) != Domain::Absent)
        && (!constraint.honours_node_affinity || place.is_selected_by(shape).is_possible())
        && (!constraint.honours_taints || place.is_tolerated_by(shape).is_possible())
}

impl Neighbours {
    /// The rules under which pods like `other` count for `pod`, each with its topology key.
    pub fn rules_between(&mut self, pod: &Pod, other: &Pod, cluster: &ClusterState) -> Vec<(Rule, SmolStr)> {
        let (rules, mut found) = (&pod.spec.rules, Vec::new());
        let mut holds = |term, pod| {
            let answer = matches(term, pod, cluster);
            self.is_unsure |= answer.is_none();
            answer == Some(true)
        };
        let own = rules.anti_affinity.iter().map(|term| (term, other));
        for (term, subject) in own.chain(other.spec.rules.anti_affinity.iter().map(|term| (term, pod))) {
            found.extend(holds(term, subject).then(|| (Rule::AntiAffinity, term.topology_key.clone())));
        }
        if rules.affinity.iter().all(|term| holds(term, other)) {
            found.extend(rules.affinity.iter().map(|term| (Rule::Affinity, term.topology_key.clone())));
        }
        for (index, constraint) in
            rules.spread.iter().enumerate().filter(|_| other.name.namespace == pod.name.namespace)
        {
            // Unlike an affinity term, a constraint with an empty selector counts no pod.
            if constraint.selector.as_ref().is_some_and(|one| !one.0.is_empty() && one.selects(&other.labels))
            {
                found.push((Rule::Spread(index), constraint.topology_key.clone()));
            }
        }
        found
    }

    /// Counts `other`, which runs on `place`, under `rules`. `change` is 1, or -1 to take it out again.
    pub fn count(
        &mut self,
        rules: &[(Rule, SmolStr)],
        pod: &Pod,
        other: &Pod,
        place: Option<Place>,
        change: i32,
    ) {
        for (rule, key) in rules {
            let constraint =
                if let Rule::Spread(index) = rule { pod.spec.rules.spread.get(*index) } else { None };
            let is_left_out = |constraint| {
                other.is_terminating()
                    || place.is_some_and(|place| !counts_for_spread(pod, constraint, place))
            };
            match place.map_or(Domain::Unknown, |place| place.domain(key)) {
                _ if constraint.is_some_and(is_left_out) => {}
                Domain::Is(domain) => {
                    let domains = self.counts.entry((*rule, key.clone())).or_default();
                    let count = domains.remove(&domain).unwrap_or(0) + change;
                    domains.extend((count != 0).then_some((domain, count)));
                }
                Domain::Absent => {}
                Domain::Unknown => self.is_unsure = true,
            }
        }
    }

    pub fn domains(&self, rule: Rule, key: &SmolStr) -> impl Iterator<Item = (&SmolStr, &i32)> {
        self.counts.get(&(rule, key.clone())).into_iter().flatten()
    }

    pub fn in_domain(&self, rule: Rule, key: &SmolStr, domain: &str) -> i32 {
        self.counts.get(&(rule, key.clone())).and_then(|domains| domains.get(domain)).copied().unwrap_or(0)
    }
}
