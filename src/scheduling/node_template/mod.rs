//! What a group's next node will be: its operating system, labels, taints and room.
//!
//! The helper's own rules and tags come first. Then come the group's live nodes, the autoscaler's
//! `node-template` tags, what EKS says of a managed node group, and last its instance types and image.

mod admits;
mod labels;
mod room;

pub use labels::is_zone_label;

use crate::model::ManagedGroup;
use crate::{
    inputs::{
        hints::{Effect, Rule},
        snapshot::Snapshot,
    },
    model::{
        Catalog, Class, Group, OS_LABEL, Os, Preset, Products, Region, Resources, SharedTraits, SpotClass,
        Taint, Zone,
    },
};
use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

pub struct NodeTemplate<'a> {
    pub group: &'a Group,
    pub os: Os,
    /// That of its first type, on which the autoscaler also models a group. `None` if it has no type.
    pub class: Option<Class>,
    catalog: &'a Catalog,
    region: &'a str,
    /// `None` for a group without nodes.
    nodes: Option<&'a SharedTraits>,
    /// `None` unless it is a managed node group without nodes, and EKS or its last nodes have told of it.
    managed: Option<&'a ManagedGroup>,
    /// How many pods EKS lets each node of a managed node group run, whatever its type.
    managed_pod_slots: Option<f64>,
    /// What the DaemonSets that were seen take on each of its nodes.
    pub seen_daemons: Resources,
    /// What its first type has for waiting pods. The autoscaler decides by that whether a pod fits.
    pub first_room: Option<Resources>,
    least_allocatable: std::cell::OnceCell<Option<Resources>>,
    /// A running node of the group. Only moves set this and the next, since only they read the whole cluster.
    pub example_node: Option<&'a str>,
    /// The keys of the taints that the autoscaler takes to pass.
    pub ignored_taints: &'a [smol_str::SmolStr],
}

impl<'a> NodeTemplate<'a> {
    /// One for each group, in the snapshot's order.
    pub fn of_all(snapshot: &'a Snapshot, preset: Preset) -> impl Iterator<Item = Self> {
        let os_of = |rule: &Rule| match rule.effect {
            Effect::Os(os) if rule.is_in_force(snapshot.now) => Some(os),
            _ => None,
        };
        let has_os_rules = snapshot.hints.rules.iter().any(|rule| os_of(rule).is_some());
        let has_prefix_delegation = room::has_prefix_delegation(snapshot);
        snapshot.groups.iter().map(move |group| {
            let nodes = snapshot.node_traits.get(&group.name);
            let managed = snapshot.managed_groups.get(&group.name).filter(|_| nodes.is_none());
            let class = group.types.first().map(|first| snapshot.catalog.class(first));
            let labelled = nodes
                .and_then(|nodes| nodes.label(OS_LABEL))
                .or_else(|| Some(group.tags.template().labels.get(OS_LABEL)?));
            // The Go helper prices every group as Linux, so `classic` only does otherwise when it is told to.
            let found = labelled
                .and_then(|os| os.parse().ok())
                .or(managed.and_then(|managed| managed.os))
                .or(group.image_os)
                .filter(|_| preset == Preset::Balanced);
            let os = group.steering().os.or(found).unwrap_or_default();
            let holds = |rule: &&Rule| {
                rule.conditions.allow_traits(class, os) && rule.conditions.allow_market(group.next_market())
            };
            let ruled = has_os_rules
                .then(|| snapshot.hints.matches(group).rules().filter(holds).filter_map(os_of).next_back());
            let mut template = Self {
                seen_daemons: Resources::default(),
                first_room: None,
                least_allocatable: Default::default(),
                example_node: None,
                ignored_taints: &[],
                group,
                os: ruled.flatten().unwrap_or(os),
                class,
                catalog: &snapshot.catalog,
                region: &snapshot.region,
                nodes,
                managed,
                managed_pod_slots: None,
            };
            template.managed_pod_slots = template.pod_slots_by_eks(has_prefix_delegation);
            let daemons =
                snapshot.demand.daemons.iter().filter(|daemon| template.admits(&daemon.shape).is_possible());
            template.seen_daemons = daemons.map(|daemon| daemon.shape.requests.resources()).sum();
            template.first_room = group.types.first().and_then(|first| template.room(first));
            template
        })
    }

    pub fn spot_class(&self) -> Option<SpotClass> {
        Some(SpotClass { class: self.class?, os: self.os })
    }

    pub fn has_accelerators(&self) -> bool {
        self.class.is_some_and(|class| class.accelerator.is_some())
    }

    pub fn taints(&self) -> &'a [Taint] {
        let managed = self.managed.map(|managed| &managed.taints).filter(|taints| !taints.is_empty());
        self.nodes.map(|nodes| &nodes.taints).or(managed).unwrap_or(&self.group.tags.template().taints)
    }

    pub fn lasting_taints(&self) -> impl Iterator<Item = &'a Taint> + use<'a> {
        let ignored = self.ignored_taints;
        self.taints().iter().filter(move |taint| !ignored.contains(&taint.key))
    }

    /// Whether it may have labels, taints and resources that cannot be seen from here: it is a managed
    /// node group without nodes, and neither EKS nor its last nodes have told of it.
    pub fn is_incomplete(&self) -> bool {
        self.nodes.is_none() && self.managed.is_none() && self.group.tags.is_managed()
    }

    pub fn is_selected_by(&self, rule: &Rule) -> bool {
        rule.conditions.select(self.group, self.class, self.os)
    }
}

/// The operating systems and types whose prices are needed.
pub fn products(snapshot: &Snapshot, preset: Preset) -> Products {
    let (mut products, mut seen) = (Products::new(), HashSet::new());
    for NodeTemplate { group, os, .. } in NodeTemplate::of_all(snapshot, preset) {
        // Groups with the same requirements share one long list of types.
        if !group.types.is_empty() && seen.insert((os, Arc::as_ptr(&group.types))) {
            products.entry(os).or_default().extend(group.types.iter().cloned());
        }
    }
    // Nodes that are in no ranked group are on the bill too, and use commitments.
    for alike in snapshot.nodes.iter().filter(|alike| alike.group.is_none()) {
        if let Some(instance_type) = &alike.instance_type {
            products.entry(alike.os.unwrap_or_default()).or_default().insert(instance_type.clone());
        }
    }
    products
}

/// The same, for each area of Local Zones that a group is in.
pub fn local_products(snapshot: &Snapshot, preset: Preset) -> BTreeMap<Region, Products> {
    let mut areas: BTreeMap<Region, Products> = BTreeMap::new();
    for NodeTemplate { group, os, .. } in
        NodeTemplate::of_all(snapshot, preset).filter(|template| !template.group.types.is_empty())
    {
        for area in group.zones.iter().filter_map(Zone::local_area) {
            areas.entry(area).or_default().entry(os).or_default().extend(group.types.iter().cloned());
        }
    }
    areas
}
