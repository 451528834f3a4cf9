//! Groups whose nodes take the same pods: the same system, architecture and taints, and the same labels that pods ask for.

use super::proposal::Proposal;
use crate::{
    inputs::snapshot::Snapshot,
    model::*,
    scheduling::node_template::{NodeTemplate, is_zone_label},
};
use smol_str::SmolStr;
use std::collections::{BTreeMap, BTreeSet};

pub struct AlikeGroups<'a> {
    pub os: Os,
    pub class: Class,
    pub taints: Vec<Taint>,
    /// Each with the labels that its owner gave its nodes.
    pub members: Vec<Member<'a>>,
}

pub struct Member<'a> {
    pub group: &'a Group,
    pub labels: BTreeMap<SmolStr, SmolStr>,
    pub disk_bytes: Option<u64>,
    /// What a new node has for pods.
    allocatable: Resources,
    /// Without a node to copy, the autoscaler knows only the labels that tags and EKS tell it.
    can_grow_from_zero: bool,
    /// No pod, hint or reservation is tied to this very group, so another one could take its place.
    pub is_replaceable: bool,
}

impl Member<'_> {
    /// Whether it has nodes, which the autoscaler would remove once they are empty, and could add again.
    pub fn can_be_drained(&self, today: &Proposal) -> bool {
        self.can_grow_from_zero
            && self.group.min_size == 0
            && !self.group.instances.is_empty()
            && today.cluster.autoscaler.removes_nodes
    }

    /// Whether nodes with these labels could stand in for its own, also for a pod that does not run now, such as a nightly Job's.
    pub fn is_stood_in_for_by(&self, labels: &BTreeMap<SmolStr, SmolStr>) -> bool {
        self.labels.iter().all(|(key, value)| is_market_label(key) || labels.get(key) == Some(value))
    }
}

/// EKS and the kubelet set these, and refuse them from a user.
fn is_reserved(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    ["kubernetes.io", "k8s.io", "eks.amazonaws.com", "eksctl.io", "k8s.aws", "csi.aws.com"]
        .iter()
        .any(|reserved| domain.ends_with(reserved))
}

pub fn is_market_label(key: &str) -> bool {
    MARKET_LABELS.contains(&key)
}

fn own_labels(group: &Group, proposal: &Proposal) -> BTreeMap<SmolStr, SmolStr> {
    let snapshot = &proposal.snapshot;
    let shown = snapshot.node_traits.get(&group.name).map(|nodes| ManagedGroup::shown_by(nodes).labels);
    let mut labels = shown.unwrap_or_else(|| {
        let managed = snapshot.managed_groups.get(&group.name).map(|managed| managed.labels.clone());
        group.tags.template().labels.clone().into_iter().chain(managed.unwrap_or_default()).collect()
    });
    labels.retain(|key, _| !is_reserved(key));
    labels
}

fn is_replaceable(template: &NodeTemplate, proposal: &Proposal) -> bool {
    let (group, steering) = (template.group, template.group.steering());
    // A reserved label that is not the same on every node of a market and zone, such as the instance type or the node group.
    let is_particular = |key: &str| {
        is_reserved(key)
            && !is_market_label(key)
            && !is_zone_label(key)
            && !["/os", "/arch", "/region"].iter().any(|end| key.ends_with(end))
    };
    let needs_this_group = |spec: &PodSpec| {
        let mut conditions = spec.shape.selector.iter().chain(spec.shape.affinity.iter().flatten());
        !spec.is_daemon && conditions.any(|one| is_particular(&one.key) && one.accepts(None) != Some(true))
    };
    let pods = proposal.pods_on(&proposal.nodes_of(|other| other.name == group.name));
    let is_reserved_type = |one: &Reservation| {
        group.next_market() == Market::OnDemand && group.types.contains(&one.instance_type)
    };
    !(group.purchase.is_blended()
        || group.stopped.is_some()
        || group.placement_group.is_some()
        || group.reservation_targets.is_some()
        || !group.counts_instances()
        || steering.disabled
        || steering.use_reservations
        || steering.pin.is_some()
        || proposal.snapshot.reservations.iter().any(is_reserved_type)
        || pods.iter().any(|(alike, _)| needs_this_group(&alike.spec)))
}

impl<'a> AlikeGroups<'a> {
    /// The ones with the most nodes come first. A group whose labels and taints are unknown is in none.
    pub fn of(proposal: &'a Proposal) -> Vec<Self> {
        let asked =
            BTreeSet::from_iter(proposal.cluster.pods.iter().flat_map(|alike| alike.spec.node_label_keys()));
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        let without_nodes = Snapshot { node_traits: Default::default(), ..proposal.snapshot.clone() };
        let when_empty = NodeTemplate::of_all(&without_nodes, Preset::Balanced);
        let pods = proposal.cluster.pods.iter().map(|alike| &alike.spec).filter(|spec| !spec.is_daemon);
        let selecting = BTreeSet::from_iter(
            pods.map(|spec| &*spec.shape)
                .filter(|shape| !(shape.selector.is_empty() && shape.affinity.is_empty())),
        );
        for (mut template, when_empty) in
            NodeTemplate::of_all(&proposal.snapshot, Preset::Balanced).zip(when_empty)
        {
            let Some(class) = template.class.filter(|_| !template.is_incomplete()) else { continue };
            template.ignored_taints = &proposal.cluster.autoscaler.ignored_taints;
            let member = Member {
                group: template.group,
                labels: own_labels(template.group, proposal),
                disk_bytes: template
                    .other_resource(EPHEMERAL_STORAGE)
                    .filter(|bytes| *bytes > 0.0)
                    .map(|bytes| bytes as u64),
                allocatable: template
                    .group
                    .types
                    .first()
                    .and_then(|first| template.allocatable(first))
                    .unwrap_or_default(),
                can_grow_from_zero: selecting
                    .iter()
                    .all(|shape| !template.fit(shape).is_possible() || when_empty.fit(shape).is_possible()),
                is_replaceable: is_replaceable(&template, proposal),
            };
            let mut labels = member.labels.clone();
            labels.retain(|key, _| asked.contains(key) && !is_market_label(key));
            // A Local Zone has types and prices of its own.
            let area = template.group.zones.iter().find_map(Zone::local_area);
            let taints = BTreeSet::from_iter(template.lasting_taints().cloned());
            sets.entry((template.os, class, taints, labels, area)).or_default().push(member);
        }
        let mut all = Vec::from_iter(sets.into_iter().map(|((os, class, taints, ..), members)| Self {
            os,
            class,
            taints: Vec::from_iter(taints),
            members,
        }));
        all.sort_by_key(|set| {
            std::cmp::Reverse(set.groups().map(|group| group.instances.len()).sum::<usize>())
        });
        all
    }

    pub fn groups(&self) -> impl Iterator<Item = &'a Group> + Clone {
        self.members.iter().map(|member| member.group)
    }

    pub fn in_market(&self, market: Market) -> impl Iterator<Item = &Member<'a>> + Clone {
        self.members.iter().filter(move |member| member.group.markets().any(|(own, _)| own == market))
    }

    pub fn zones(&self) -> Vec<Zone> {
        Vec::from_iter(BTreeSet::from_iter(self.groups().flat_map(|group| group.zones.iter().cloned())))
    }

    pub fn nodes(&self, proposal: &Proposal) -> BTreeSet<NodeName> {
        proposal.nodes_of(|group| self.groups().any(|own| own.name == group.name))
    }

    /// Whether on-demand groups could take all that runs on the groups `lost`, in each of their zones.
    pub fn has_a_fallback(&self, lost: &[&Member], today: &Proposal) -> bool {
        let is_lost = |group: &Group| lost.iter().any(|one| one.group.name == group.name);
        let pods = today.pods_on(&today.nodes_of(is_lost));
        let requests =
            || pods.iter().map(|(alike, count)| (alike.spec.shape.requests.resources(), *count as f64));
        let suits = |Member { group, allocatable, can_grow_from_zero, .. }: &&Member| {
            !is_lost(group)
                && (*can_grow_from_zero || group.min_size > 0)
                && group.max_size > group.min_size
                && group.stopped.is_none()
                && !group.purchase.is_blended()
                && requests().all(|(one, _)| allocatable.holds(one))
        };
        let fallbacks = self.in_market(Market::OnDemand).filter(suits);
        let spare = fallbacks
            .clone()
            .map(|one| one.allocatable * f64::from(one.group.max_size.saturating_sub(one.group.desired)));
        let mut zones = lost.iter().flat_map(|one| one.group.zones.iter());
        spare.sum::<Resources>().holds(requests().map(|(one, count)| one * count).sum())
            && zones.all(|zone| fallbacks.clone().any(|one| one.group.zones.contains(zone)))
    }
}
