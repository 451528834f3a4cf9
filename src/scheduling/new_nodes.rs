//! Packs running pods onto new nodes of a group, under all of the scheduler's filters.

use super::{
    fit::Fit,
    node_template::NodeTemplate,
    place::PlannedNode,
    trial::{Incoming, Trial},
};
use crate::model::{HOSTNAME_LABEL, Pod, Resources, Zone};

/// The first pod that is not sure to fit on a new node.
pub struct Misfit<'a> {
    pub pod: &'a Pod,
    pub fit: Fit<'a>,
    /// Set where it would fit in another of the group's zones.
    pub only_in: Option<&'a Zone>,
}

/// Some pods on new nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct Packing {
    pub nodes: u32,
    /// For each pod in turn, the number of its node.
    pub node_of_pod: Vec<usize>,
    /// What DaemonSets take on each node.
    pub daemons: Resources,
}

impl<'a> Trial<'a> {
    /// How many new nodes of a group these pods need, whichever of its types and of `zones` AWS picks.
    ///
    /// The pods leave their present nodes one at a time, in the order given. `daemons` is the least that DaemonSets take.
    pub fn new_nodes_for(
        &self,
        pods: &[Incoming<'a>],
        template: &'a NodeTemplate<'a>,
        daemons: Resources,
        zones: &'a [Zone],
    ) -> Result<Packing, Misfit<'a>> {
        let scheduler = self.scheduler;
        let example = template.example_node.map_or(&[][..], |node| scheduler.cluster.pods.on(node)).iter();
        let of_example =
            example.filter(|pod| pod.spec.is_daemon).map(|pod| pod.spec.shape.requests.resources()).sum();
        // A DaemonSet that selects only this group has no pod while the group is empty.
        let selecting =
            scheduler.cluster.daemon_sets.iter().filter(|shape| template.admits(shape).is_possible());
        let of_group = match template.example_node {
            Some(_) => of_example,
            None => selecting.map(|shape| shape.requests.resources()).sum(),
        };
        let daemons = daemons.with(template.seen_daemons, f64::max).with(of_group, f64::max);
        let in_zone = |zone| self.clone().pack(pods, PlannedNode { template, zone, number: 0, daemons });
        let depends_on_zone = |(pod, shape): &Incoming| {
            let (rules, neighbours) = (&pod.spec.rules, scheduler.neighbours(pod));
            let own = rules
                .affinity
                .iter()
                .map(|one| &one.topology_key)
                .chain(rules.spread.iter().map(|one| &one.topology_key));
            !shape.affinity.is_empty()
                || self.further_filter.is_some_and(|filter| filter.depends_on_zone(pod))
                || own.chain(neighbours.counts.keys().map(|(_, key)| key)).any(|key| key != HOSTNAME_LABEL)
        };
        if zones.is_empty() || !pods.iter().any(depends_on_zone) {
            return in_zone(None);
        }
        let outcomes: Vec<_> = zones.iter().map(|zone| (zone, in_zone(Some(zone)))).collect();
        let only_in = outcomes.iter().find(|(_, outcome)| outcome.is_ok()).map(|(zone, _)| *zone);
        let none = Packing { nodes: 0, node_of_pod: Vec::new(), daemons };
        let larger = |a, b| std::cmp::max_by_key(a, b, |packing: &Packing| packing.nodes);
        let most =
            outcomes.into_iter().try_fold(none, |most, (_, outcome)| outcome.map(|one| larger(most, one)));
        most.map_err(|misfit| Misfit { only_in, ..misfit })
    }

    /// First fit, as the autoscaler packs.
    fn pack(mut self, pods: &[Incoming<'a>], first: PlannedNode<'a>) -> Result<Packing, Misfit<'a>> {
        let mut node_of_pod = Vec::new();
        for &(pod, shape) in pods {
            self.lift(pod);
            let new = self.next_planned(first);
            let beside_others = |place| self.by_resources(pod, place).and(|| self.by_other_pods(pod, place));
            let by_node = Self::by_node((pod, shape), new);
            let open = self
                .planned
                .iter()
                .copied()
                .enumerate()
                .find(|(_, place)| by_node == Fit::Yes && beside_others(*place) == Fit::Yes);
            let (number, place) = open.unwrap_or((self.planned.len(), new));
            if open.is_none() {
                match by_node.and(|| beside_others(new)) {
                    Fit::Yes => self.planned.push(new),
                    fit => return Err(Misfit { pod, fit, only_in: None }),
                }
            }
            self.place(pod, place);
            node_of_pod.push(number);
        }
        Ok(Packing { nodes: self.planned.len().max(1) as u32, node_of_pod, daemons: first.daemons })
    }
}
