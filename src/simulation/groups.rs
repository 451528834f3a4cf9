//! What the nodes are like that each group adds.

use crate::{
    inputs::snapshot::{Snapshot, running::RunningCluster},
    model::*,
    pricing::list_price::list_price,
    scheduling::{PlannedNode, node_template::NodeTemplate},
};
use smol_str::SmolStr;
use std::collections::{BTreeMap, BTreeSet};

pub struct GroupModel<'a> {
    /// Its `first_room` is `None` where the group's size or price is unknown, so that it never grows.
    pub template: NodeTemplate<'a>,
    /// What DaemonSets put on each new node. `None` for made-up pods, whose nodes have that taken off their room.
    pub daemons: Option<Vec<Pod>>,
    /// One of its nodes in the running cluster.
    example: Option<&'a Node>,
}

impl<'a> GroupModel<'a> {
    /// One for each group, in the snapshot's order.
    pub fn of_all(snapshot: &'a Snapshot, cluster: Option<&'a RunningCluster>) -> Vec<Self> {
        let membership = Membership::new(&snapshot.groups);
        let mut nodes = Vec::from_iter(cluster.iter().flat_map(|cluster| &cluster.nodes));
        // The oldest comes last and wins, since a new node may not have its DaemonSets' pods yet.
        nodes.sort_by_key(|(_, node)| std::cmp::Reverse(node.created));
        let examples = BTreeMap::from_iter(
            nodes.into_iter().filter_map(|one| Some((&membership.group_of(one.1)?.name, one))),
        );
        let model = |mut template: NodeTemplate<'a>| {
            let (group, example) = (template.group, examples.get(&template.group.name).copied());
            template.ignored_taints = cluster.map_or(&[], |cluster| &cluster.autoscaler.ignored_taints);
            let daemons =
                cluster.map(|cluster| daemons_of(&template, example.map(|(name, _)| name), cluster));
            let mut model = Self { template, daemons, example: example.map(|(_, node)| node) };
            let has_a_price = |first: &&InstanceType| {
                let price =
                    |zone| list_price(&snapshot.catalog, model.template.os, group.next_market(), first, zone);
                group.zones.first().and_then(price).is_some()
            };
            model.template.first_room =
                group.types.first().filter(has_a_price).and_then(|first| model.room(first));
            model
        };
        NodeTemplate::of_all(snapshot, Preset::Balanced).map(model).collect()
    }

    fn allocatable(&self, instance_type: &InstanceType) -> Option<Resources> {
        if self.daemons.is_some() {
            self.template.allocatable(instance_type)
        } else {
            self.template.room(instance_type)
        }
    }

    /// What its DaemonSets leave.
    pub fn room(&self, instance_type: &InstanceType) -> Option<Resources> {
        let daemons = self.daemons.iter().flatten().map(|pod| pod.spec.shape.requests.resources());
        Some(self.allocatable(instance_type)? - daemons.sum())
    }

    /// Whether a pod could run on one of its new nodes, in some zone.
    pub fn can_take(&self, shape: &PodShape) -> bool {
        self.template.first_room.is_some() && self.template.fit(shape).is_possible()
    }

    pub fn planned(&'a self, zone: &'a Zone) -> PlannedNode<'a> {
        PlannedNode { template: &self.template, zone: Some(zone), number: 0, daemons: Resources::default() }
    }

    /// A new node, with those labels and resources that some pod asks about.
    pub fn offer(&self, pool: &Pool, asked: &AskedOfNodes) -> NodeOffer {
        let other = |name: &SmolStr| Some((name.clone(), self.template.other_resource(name)? as u64));
        let amounts = |room| Amounts::of(room, asked.resources.iter().filter_map(other).collect());
        NodeOffer {
            labels: self.planned(&pool.zone).labels(&asked.labels, &pool.instance_type, self.example).into(),
            taints: self.template.lasting_taints().cloned().collect(),
            allocatable: self.allocatable(&pool.instance_type).map(|room| amounts(room).into()),
        }
    }
}

/// Those on one of its nodes or, for an empty group, those that its labels and taints let in.
fn daemons_of(template: &NodeTemplate, example: Option<&NodeName>, cluster: &RunningCluster) -> Vec<Pod> {
    let mut by_workload = BTreeMap::new();
    for alike in cluster.pods.iter().filter(|alike| alike.spec.is_daemon) {
        let runs_there = match example {
            Some(_) => alike.replicas.iter().any(|one| one.node.as_ref() == example),
            None => template.fit(&alike.spec.shape).is_possible(),
        };
        if let Some(controller) =
            alike.spec.controller.as_ref().filter(|one| runs_there && one.workload.kind != "Node")
        {
            by_workload.entry(&controller.workload).or_insert_with(|| alike.pod(&Default::default()));
        }
    }
    by_workload.into_values().collect()
}

/// The keys of the labels, and the names of the further resources, that decide where the pods of a run can go.
pub struct AskedOfNodes {
    labels: BTreeSet<SmolStr>,
    resources: BTreeSet<SmolStr>,
}

impl AskedOfNodes {
    pub fn by<'p>(pods: impl Iterator<Item = &'p Pod> + Clone, volumes: &Volumes) -> Self {
        let of_volumes =
            volumes.values().flat_map(|volume| volume.terms.iter().flatten()).map(|one| &one.key);
        let labels = pods.clone().flat_map(|pod| pod.spec.node_label_keys()).map(SmolStr::as_str);
        let labels =
            labels.map(SmolStr::new).chain(of_volumes.cloned()).chain(standard_labels().map(SmolStr::new));
        Self {
            labels: labels.collect(),
            resources: pods.flat_map(|pod| pod.spec.shape.requests.other.keys().cloned()).collect(),
        }
    }
}
