//! Replaces the names and labels of a running cluster, so that every selector still matches and nothing can be read back.
//!
//! A stand-in is a serial number and not a hash, since a hash of a guessable name gives the name away.

use super::{
    Snapshot,
    running::{AlikePods, Replica, RunningCluster, WorkloadSize},
};
use crate::model::*;
use smol_str::{SmolStr, format_smolstr};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// These mean something to Kubernetes or to the autoscaler, and are the same in every cluster.
const KUBERNETES_WORDS: [&str; 11] = [
    "",
    "kube-system",
    "kubernetes.io/metadata.name",
    "Deployment",
    "Rollout",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "Node",
];
const NODE_WORDS: [&str; 14] = [
    HOSTNAME_LABEL,
    EPHEMERAL_STORAGE,
    "linux",
    "windows",
    "amd64",
    "arm64",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "topology.ebs.csi.aws.com/zone",
    SYSTEM_TAINT,
];
/// A node affinity can compare numbers. A longer one could be an account id.
const LONGEST_NUMBER_KEPT: usize = 9;

struct StandIns {
    given: BTreeMap<SmolStr, SmolStr>,
    /// What the rest of the snapshot says of groups and their nodes. A pod's node selector must still match that.
    shown: BTreeSet<SmolStr>,
}

fn words_shown_by(snapshot: &Snapshot, cluster: Option<&RunningCluster>) -> BTreeSet<SmolStr> {
    let mut words = Vec::<&str>::from_iter(standard_labels().chain(NODE_WORDS));
    let mut taints = Vec::<&Taint>::new();
    words.push(&snapshot.region);
    for traits in snapshot.node_traits.values() {
        words.extend(traits.labels.iter().flat_map(|label| [&*label.0, &*label.1]));
        let resources = traits.allocatable.values().flat_map(|room| room.other.keys());
        words.extend(traits.varying_labels.iter().chain(resources).map(SmolStr::as_str));
        taints.extend(&traits.taints);
    }
    for managed in snapshot.managed_groups.values() {
        words.extend(managed.labels.iter().flat_map(|(key, value)| [&**key, &**value]));
        taints.extend(&managed.taints);
    }
    for group in snapshot.groups.iter() {
        let template = group.tags.template();
        words.extend(template.labels.iter().flat_map(|(key, value)| [&**key, &**value]));
        words.extend(template.resources.keys().map(|name| &**name).chain(group.nodegroup()));
        words.extend(group.zones.iter().map(|zone| &**zone).chain(group.types.iter().map(|name| &**name)));
        words.extend(group.instances.iter().map(|instance| &*instance.id));
        taints.extend(&template.taints);
    }
    words.extend(taints.into_iter().flat_map(|taint| [&*taint.key, &*taint.value]));
    words.extend(
        cluster
            .iter()
            .flat_map(|cluster| cluster.nodes.values())
            .flat_map(|node| [node.zone.as_deref(), node.instance_type.as_deref()])
            .flatten(),
    );
    let zones = ('a'..='z').map(|letter| format_smolstr!("{}{letter}", snapshot.region));
    words.into_iter().map(SmolStr::new).chain(zones).collect()
}

impl StandIns {
    /// `role` only makes the result easier to read. One word has one stand-in, whatever it names.
    fn name(&mut self, role: &str, word: &str) -> SmolStr {
        if KUBERNETES_WORDS.contains(&word) {
            return word.into();
        }
        let number = self.given.len() + 1;
        self.given.entry(word.into()).or_insert_with(|| format_smolstr!("{role}-{number:05}")).clone()
    }

    /// For the labels, taints and resources of nodes, and for what pods say of them.
    fn of_nodes(&mut self, word: &str) -> SmolStr {
        let is_number = word.len() <= LONGEST_NUMBER_KEPT && word.parse::<i64>().is_ok();
        let is_common = is_number || Market::of_label(word).is_some() || Amounts::is_device(word);
        if is_common || self.shown.contains(word) { word.into() } else { self.name("label", word) }
    }

    fn of_pods(&mut self, word: &str) -> SmolStr {
        self.name("label", word)
    }

    fn namespace(&mut self, name: &str) -> SmolStr {
        self.name("namespace", name)
    }

    fn conditions<'r>(
        &mut self,
        all: impl IntoIterator<Item = &'r mut Requirement>,
        stand_in: fn(&mut Self, &str) -> SmolStr,
    ) {
        for one in all {
            one.values.iter_mut().chain([&mut one.key]).for_each(|word| *word = stand_in(self, word));
        }
    }

    fn labels(&mut self, labels: &Labels) -> Labels {
        BTreeMap::from_iter(
            labels.entries().iter().map(|label| (self.of_pods(&label.0), self.of_pods(&label.1))),
        )
        .into()
    }

    fn amounts(&mut self, amounts: &mut Amounts) {
        amounts.other = amounts.other.iter().map(|(name, amount)| (self.of_nodes(name), *amount)).collect();
    }

    fn workload(&mut self, Workload { namespace, kind, name }: &Workload) -> Workload {
        Workload::new(&self.namespace(namespace), &self.name("kind", kind), &self.name("workload", name))
    }

    fn node(&mut self, mut node: Node) -> Node {
        node.instance.take_if(|id| !self.shown.contains(&**id));
        node.hostname = node.hostname.map(|name| self.of_nodes(&name));
        node.nodegroup = node.nodegroup.map(|name| (*self.of_nodes(&name)).into());
        let labels = node.offer.labels.iter().map(|label| (self.of_nodes(&label.0), self.of_nodes(&label.1)));
        node.offer.labels = Arc::new(BTreeMap::from_iter(labels).into_iter().map(Arc::new).collect());
        for taint in &mut node.offer.taints {
            (taint.key, taint.value) = (self.of_nodes(&taint.key), self.of_nodes(&taint.value));
        }
        node.offer.allocatable.iter_mut().for_each(|room| self.amounts(Arc::make_mut(room)));
        node
    }

    fn shape(&mut self, PodShape { requests, selector, affinity, tolerations, spacing }: &mut PodShape) {
        self.amounts(requests);
        self.conditions(affinity.iter_mut().flatten().chain(selector), Self::of_nodes);
        for word in tolerations.iter_mut().flat_map(|one| [&mut one.key, &mut one.value]).flatten() {
            *word = self.of_nodes(word);
        }
        if let Some(spacing) = spacing {
            let stand_in = self.name("spacing", &format!("spacing {}", spacing.id));
            spacing.id = stand_in.trim_start_matches("spacing-").parse().unwrap_or_default();
        }
    }

    fn rules(&mut self, PodRules { affinity, anti_affinity, spread, host_ports }: &mut PodRules) {
        for AffinityTerm { selector, namespaces, namespace_selector, topology_key } in
            affinity.iter_mut().chain(anti_affinity)
        {
            namespaces.iter_mut().for_each(|name| *name = self.namespace(name));
            self.conditions(
                selector.iter_mut().chain(namespace_selector).flat_map(|one| &mut one.0),
                Self::of_pods,
            );
            *topology_key = self.of_nodes(topology_key);
        }
        for constraint in spread {
            self.conditions(constraint.selector.iter_mut().flat_map(|one| &mut one.0), Self::of_pods);
            constraint.topology_key = self.of_nodes(&constraint.topology_key);
        }
        for address in host_ports.iter_mut().flat_map(|port| &mut port.address) {
            *address = self.name("address", address);
        }
    }

    fn pods(&mut self, AlikePods { namespace, labels, mut spec, mut replicas }: AlikePods) -> AlikePods {
        let (namespace, own) = (self.namespace(&namespace), Arc::make_mut(&mut spec));
        own.controller
            .iter_mut()
            .for_each(|controller| controller.workload = self.workload(&controller.workload).into());
        self.shape(Arc::make_mut(&mut own.shape));
        self.conditions(&mut own.market_preferences, Self::of_nodes);
        self.rules(&mut own.rules);
        for Replica { node, volumes, .. } in &mut replicas {
            *node = node.as_ref().map(|name| (*self.name("node", name)).into());
            for volume in volumes {
                if let PodVolume::Claim(claim) = volume {
                    *claim = self.name("claim", claim);
                }
            }
        }
        AlikePods { namespace, labels: self.labels(&labels), spec, replicas }
    }
}

impl super::SnapshotFile {
    pub(super) fn anonymised(mut self) -> Self {
        let mut words =
            StandIns { given: BTreeMap::new(), shown: words_shown_by(&self.inputs, self.cluster.as_ref()) };
        self.cluster = self.cluster.map(|cluster| cluster.anonymised(&mut words));
        let Demand { waiting, remembered, daemons, .. } = Arc::make_mut(&mut self.inputs.demand);
        let shapes = waiting
            .iter_mut()
            .map(|pods| &mut pods.shape)
            .chain(remembered.iter_mut().map(|pods| &mut pods.shape));
        shapes
            .chain(daemons.iter_mut().map(|daemon| &mut daemon.shape))
            .for_each(|shape| words.shape(Arc::make_mut(shape)));
        self
    }
}

impl RunningCluster {
    fn anonymised(self, words: &mut StandIns) -> Self {
        // Every field is named, so that one which is added later cannot slip through.
        let Self {
            mut autoscaler,
            nodes,
            pods,
            workloads,
            budgets,
            volumes,
            namespaces,
            pods_elsewhere,
            mut oversized,
        } = self;
        let nodes = nodes
            .into_iter()
            .map(|(name, node)| ((*words.name("node", &name)).into(), words.node(node)))
            .collect();
        let pods = pods.into_iter().map(|alike| words.pods(alike)).collect();
        let workloads = workloads
            .into_iter()
            .map(|one| WorkloadSize { workload: words.workload(&one.workload), ..one })
            .collect();
        let in_namespace = |(namespace, mut budgets): (SmolStr, Vec<Budget>)| {
            words.conditions(budgets.iter_mut().flat_map(|budget| &mut budget.selector.0), StandIns::of_pods);
            (words.namespace(&namespace), budgets)
        };
        let budgets = budgets.map(|all| all.into_iter().map(in_namespace).collect());
        let in_namespace = |(namespace, claims): (SmolStr, BTreeMap<SmolStr, Volume>)| {
            let claim = |(claim, mut volume): (SmolStr, Volume)| {
                words.conditions(volume.terms.iter_mut().flatten(), StandIns::of_nodes);
                (words.name("claim", &claim), volume)
            };
            let claims = claims.into_iter().map(claim).collect();
            (words.namespace(&namespace), claims)
        };
        let volumes = volumes.into_iter().map(in_namespace).collect();
        let namespaces =
            namespaces.iter().map(|(name, labels)| (words.namespace(name), words.labels(labels))).collect();
        autoscaler.ignored_taints.iter_mut().for_each(|key| *key = words.of_nodes(key));
        autoscaler.assumed_because = autoscaler.assumed_because.map(|_| "the snapshot lacks them".to_owned());
        for Oversized { workload, requests } in oversized.iter_mut().flatten() {
            *workload = words.workload(workload);
            requests.iter_mut().for_each(|one| one.container = words.name("container", &one.container));
        }
        Self { autoscaler, nodes, pods, workloads, budgets, volumes, namespaces, pods_elsewhere, oversized }
    }
}
