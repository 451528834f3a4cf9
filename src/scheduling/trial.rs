//! The scheduler's filters, on the cluster as it would be with some pods gone and others placed. There is no scoring.

use super::{
    fit::{Fit, Obstacle, enough},
    neighbours::{Neighbours, Rule, counts_for_spread, matches},
    place::{Domain, Place, PlannedNode},
    scheduler::Scheduler,
};
use crate::model::{Pod, PodShape, PodVolume, Resources, SpreadConstraint, Workload};
use smol_str::SmolStr;
use std::{cell::LazyCell, collections::BTreeSet, sync::Arc};

/// A pod, and its shape with the zones of its volumes.
pub type Incoming<'a> = (&'a Pod, &'a PodShape);

#[derive(Clone)]
pub struct Trial<'a> {
    pub(super) scheduler: &'a Scheduler<'a>,
    pub(super) gone: Vec<&'a Pod>,
    pub(super) placed: Vec<(&'a Pod, Place<'a>)>,
    pub(super) planned: Vec<Place<'a>>,
    pub(super) further_filter: Option<&'a dyn FurtherFilter>,
}

/// What a caller asks of a pod's place beyond the scheduler's own filters.
pub trait FurtherFilter {
    /// The pod has been lifted off its own node in the trial.
    fn check<'t>(&self, trial: &Trial<'t>, pod: &'t Pod, place: Place<'t>) -> Fit<'t>;

    fn depends_on_zone(&self, pod: &Pod) -> bool;
}

/// The pods that bear on one pod's place: those that run, and what the trial changes about that.
struct Counts {
    running: std::rc::Rc<Neighbours>,
    changes: Neighbours,
}

impl Counts {
    fn in_domain(&self, rule: Rule, key: &SmolStr, domain: &str) -> i32 {
        self.running.in_domain(rule, key, domain) + self.changes.in_domain(rule, key, domain)
    }

    fn keys(&self, rule: Rule) -> impl Iterator<Item = &SmolStr> {
        let all = self.running.counts.keys().chain(self.changes.counts.keys());
        all.filter(move |(own, _)| *own == rule).map(|(_, key)| key)
    }

    /// The number of pods in each domain that has any.
    fn occupied(&self, rule: Rule, key: &SmolStr) -> impl Iterator<Item = i32> {
        let added = self
            .changes
            .domains(rule, key)
            .filter(move |(domain, _)| self.running.in_domain(rule, key, domain) == 0);
        let all = self.running.domains(rule, key).chain(added);
        all.map(move |(domain, _)| self.in_domain(rule, key, domain)).filter(|count| *count > 0)
    }
}

impl<'a> Trial<'a> {
    pub fn new(scheduler: &'a Scheduler<'a>) -> Self {
        Self { scheduler, gone: Vec::new(), placed: Vec::new(), planned: Vec::new(), further_filter: None }
    }

    pub fn with_filter(self, filter: &'a dyn FurtherFilter) -> Self {
        Self { further_filter: Some(filter), ..self }
    }

    /// The same trial by the scheduler's filters alone, with this pod back on its node.
    pub fn while_it_still_runs(&self, pod: &Pod) -> Self {
        let mut trial = Self { further_filter: None, ..self.clone() };
        trial.gone.retain(|gone| gone.uid != pod.uid);
        trial
    }

    /// The places of a workload's replicas. One that is terminating, or out of its ReplicaSet, is about to have none.
    pub fn places_of(&self, workload: &Workload) -> impl Iterator<Item = Place<'a>> {
        let stays =
            |pod: &&Arc<Pod>| pod.is_active_replica() && self.gone.iter().all(|gone| gone.uid != pod.uid);
        let running = self.scheduler.cluster.pods.of(workload).iter().filter(stays);
        let placed =
            self.placed.iter().filter(|(pod, _)| pod.workload().is_some_and(|own| **own == *workload));
        let placed = Vec::from_iter(placed.map(|(_, place)| *place));
        running.filter_map(|pod| self.scheduler.place_of(pod)).chain(placed)
    }

    /// Takes running pods out of the cluster.
    pub fn without(mut self, pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        self.gone.extend(pods);
        self
    }

    /// Takes a pod off its node, if it has one.
    pub fn lift(&mut self, pod: &'a Pod) {
        self.gone.extend(self.scheduler.place_of(pod).map(|_| pod));
    }

    pub fn place(&mut self, pod: &'a Pod, place: Place<'a>) {
        self.placed.push((pod, place));
    }

    /// Adds a node that does not exist yet.
    pub fn plan(&mut self, node: PlannedNode<'a>) -> Place<'a> {
        let place = self.next_planned(node);
        self.planned.push(place);
        place
    }

    /// What `plan` would add.
    pub fn next_planned(&self, node: PlannedNode<'a>) -> Place<'a> {
        Place::Planned(PlannedNode { number: self.planned.len(), ..node })
    }

    /// What the pods request that the trial has placed there.
    pub(super) fn placed_on(&self, place: Place<'a>) -> Resources {
        let placed = self.placed.iter().filter(|(_, on)| on.is(&place));
        placed.map(|(pod, _)| pod.spec.shape.requests.resources()).sum()
    }

    pub fn fit(&self, incoming @ (pod, _): Incoming<'a>, place: Place<'a>) -> Fit<'a> {
        Self::by_node(incoming, place)
            .and(|| self.by_resources(pod, place))
            .and(|| self.by_other_pods(pod, place))
    }

    /// By the node's state, taints and labels.
    pub fn by_node((pod, shape): Incoming<'a>, place: Place<'a>) -> Fit<'a> {
        let is_known = !pod.spec.has_special_needs && !pod.volumes.contains(&PodVolume::Ephemeral);
        place
            .is_tolerated_by(shape)
            .and(|| place.is_selected_by(shape))
            .and(|| if is_known { Fit::Yes } else { Fit::Unknown })
    }

    pub fn by_other_pods(&self, pod: &'a Pod, place: Place<'a>) -> Fit<'a> {
        let further = || self.further_filter.map_or(Fit::Yes, |filter| filter.check(self, pod, place));
        self.among_other_pods(pod)(place).and(further)
    }

    /// The scheduler's part of `by_other_pods` for many places, with the other pods counted only once.
    pub fn among_other_pods(&self, pod: &'a Pod) -> impl Fn(Place<'a>) -> Fit<'a> {
        let counts = LazyCell::new(move || self.counts(pod));
        move |place| self.by_counts(pod, place, || counts.as_ref())
    }

    fn by_counts<'c>(
        &self,
        pod: &'a Pod,
        place: Place<'a>,
        counts: impl FnOnce() -> Option<&'c Counts>,
    ) -> Fit<'a> {
        let ports = &pod.spec.rules.host_ports;
        let is_taken = |other: &Pod| {
            other.spec.rules.host_ports.iter().any(|used| ports.iter().any(|own| own.clashes_with(used)))
        };
        if !ports.is_empty() && self.pods_on(place).any(is_taken) {
            return Fit::No(Obstacle::HostPort);
        }
        self.by_attach_limits(pod, place).and(|| match counts() {
            None => Fit::Yes,
            Some(counts) if counts.running.is_unsure || counts.changes.is_unsure => Fit::Unknown,
            Some(counts) => {
                let spread = pod
                    .spec
                    .rules
                    .spread
                    .iter()
                    .enumerate()
                    .map(|one| self.by_spread(pod, one, place, counts));
                by_anti_affinity(place, counts)
                    .and(|| self.by_affinity(pod, place, counts))
                    .and(|| Fit::all(spread))
            }
        })
    }

    /// For a planned node: the DaemonSets' pods of a running node of its group, and those that the trial has placed.
    fn pods_on(&self, place: Place<'a>) -> impl Iterator<Item = &'a Pod> {
        let running = place
            .example()
            .map_or(&[][..], |node| self.scheduler.cluster.pods.on(node))
            .iter()
            .map(|pod| &**pod);
        let is_there = move |pod: &&Pod| match place {
            Place::Real { .. } => self.gone.iter().all(|gone| gone.uid != pod.uid),
            Place::Planned(_) => pod.spec.is_daemon,
        };
        running
            .filter(is_there)
            .chain(self.placed.iter().filter(move |(_, on)| on.is(&place)).map(|(pod, _)| *pod))
    }

    pub fn by_resources(&self, pod: &'a Pod, place: Place<'a>) -> Fit<'a> {
        let requested = |pod: &Pod| pod.spec.shape.requests.resources();
        let free = match place {
            Place::Real { node, .. } => node
                .offer
                .allocatable
                .as_ref()
                .map(|room| room.resources() - self.pods_on(place).map(requested).sum()),
            Place::Planned(planned) => planned
                .template
                .least_allocatable()
                .map(|room| room - planned.daemons - self.placed_on(place)),
        };
        let other = pod.spec.shape.requests.other.iter().map(|(name, wanted)| {
            let allocatable = match place {
                Place::Real { node, .. } => node
                    .offer
                    .allocatable
                    .as_ref()
                    .map(|room| room.other.get(name).copied().unwrap_or(0) as f64),
                Place::Planned(planned) => planned.template.least_other_resource(name),
            };
            let used: u64 =
                self.pods_on(place).filter_map(|one| one.spec.shape.requests.other.get(name)).sum();
            enough(allocatable.map(|amount| amount >= (used + wanted) as f64), Obstacle::Resource(name))
        });
        // The scheduler does not check a resource that the pod does not ask for, even on an overfull node.
        let holds = |free: Resources| free.with(Resources::default(), f64::max).holds(requested(pod));
        Fit::all(other).and(|| enough(free.map(holds), Obstacle::TooLarge))
    }

    fn by_attach_limits(&self, pod: &'a Pod, place: Place<'a>) -> Fit<'a> {
        let limits = place
            .example()
            .filter(|_| !pod.volumes.is_empty())
            .and_then(|node| self.scheduler.cluster.attach_limits.get(node));
        let is_over = |(driver, limit): &(SmolStr, usize)| {
            let attached = |one: &'a Pod| {
                let volumes = one.volumes.iter().filter_map(|volume| self.scheduler.volume(one, volume));
                volumes.filter(|volume| volume.driver.as_ref() == Some(driver)).map(std::ptr::from_ref)
            };
            let mut all: BTreeSet<_> = self.pods_on(place).flat_map(attached).collect();
            let before = all.len();
            all.extend(attached(pod));
            all.len() > before.max(*limit)
        };
        if limits.into_iter().flatten().any(is_over) { Fit::No(Obstacle::AttachLimit) } else { Fit::Yes }
    }

    /// `None` if no other pod bears on this one, which is the usual case.
    fn counts(&self, pod: &Pod) -> Option<Counts> {
        let (running, rules) = (self.scheduler.neighbours(pod), &pod.spec.rules);
        let is_free = running.counts.is_empty()
            && !running.is_unsure
            && rules.affinity.is_empty()
            && rules.spread.is_empty();
        // A running pod that bore on this one would be among its neighbours.
        let is_unrelated = |other: &Pod| {
            (rules.anti_affinity.is_empty() && other.spec.rules.anti_affinity.is_empty())
                || self.scheduler.place_of(other).is_some()
        };
        if is_free && self.placed.iter().all(|(other, _)| is_unrelated(other)) {
            return None;
        }
        let mut changes = Neighbours::default();
        let gone = self.gone.iter().map(|other| (*other, self.scheduler.place_of(other), -1));
        for (other, place, change) in
            gone.chain(self.placed.iter().map(|(other, place)| (*other, Some(*place), 1)))
        {
            let rules = changes.rules_between(pod, other, self.scheduler.cluster);
            changes.count(&rules, pod, other, place, change);
        }
        Some(Counts { running, changes })
    }

    fn by_affinity(&self, pod: &'a Pod, place: Place<'a>, counts: &Counts) -> Fit<'a> {
        let terms = &pod.spec.rules.affinity;
        // The first pod of a set that wants to be together would otherwise never start.
        let is_first = || {
            terms.iter().all(|term| {
                counts.occupied(Rule::Affinity, &term.topology_key).next().is_none()
                    && matches(term, pod, self.scheduler.cluster) == Some(true)
            })
        };
        Fit::all(terms.iter().map(|term| {
            let is_met = match place.domain(&term.topology_key) {
                Domain::Is(domain) => {
                    Some(counts.in_domain(Rule::Affinity, &term.topology_key, &domain) > 0 || is_first())
                }
                Domain::Absent => Some(false),
                Domain::Unknown => None,
            };
            enough(is_met, Obstacle::PodAffinity)
        }))
    }

    fn by_spread(
        &self,
        pod: &'a Pod,
        (index, constraint): (usize, &'a SpreadConstraint),
        place: Place<'a>,
        counts: &Counts,
    ) -> Fit<'a> {
        let (rule, key) = (Rule::Spread(index), &constraint.topology_key);
        let domain = match place.domain(key) {
            Domain::Is(domain) => domain,
            Domain::Absent => return Fit::No(Obstacle::Spread(key)),
            Domain::Unknown => return Fit::Unknown,
        };
        let is_own_kind = constraint.selector.as_ref().is_some_and(|selector| selector.selects(&pod.labels));
        let after = counts.in_domain(rule, key, &domain) + i32::from(is_own_kind);
        let least = || {
            let running = &self.scheduler.spread_domains(pod, constraint).nodes;
            let new_domain = |one: &Place| match one.domain(key) {
                Domain::Is(domain)
                    if !running.contains_key(&domain) && counts_for_spread(pod, constraint, *one) =>
                {
                    Some(domain)
                }
                _ => None,
            };
            let domains = running.len()
                + self.planned.iter().chain([&place]).filter_map(new_domain).collect::<BTreeSet<_>>().len();
            let has_an_empty_one =
                domains < constraint.min_domains || counts.occupied(rule, key).count() < domains;
            if has_an_empty_one { 0 } else { counts.occupied(rule, key).min().unwrap_or(0) }
        };
        enough(
            Some(after <= constraint.max_skew || after - least() <= constraint.max_skew),
            Obstacle::Spread(key),
        )
    }
}

fn by_anti_affinity<'a>(place: Place<'a>, counts: &Counts) -> Fit<'a> {
    Fit::all(counts.keys(Rule::AntiAffinity).map(|key| {
        let is_apart = match place.domain(key) {
            Domain::Is(domain) => Some(counts.in_domain(Rule::AntiAffinity, key, &domain) == 0),
            Domain::Absent => Some(true),
            Domain::Unknown => None,
        };
        enough(is_apart, Obstacle::AntiAffinity)
    }))
}
