//! Groups whose nodes take the same pods: the same system, architecture and taints, and the same labels that pods ask for.

use super::{proposal::Proposal, template_tags};
use crate::{
    model::*,
    pricing::GroupPrices,
    scheduling::{fit::LabelValues, node_template::NodeTemplate},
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
    /// What each of its nodes has beyond CPU, memory and pod slots.
    pub resources: OtherResources,
    /// Those by which a pod can tell its market.
    market_labels: Vec<(SmolStr, SmolStr)>,
    /// No hint or reservation is tied to this very group, so another one could take its place.
    pub is_replaceable: bool,
    /// Its part of what all groups cost, before commitments.
    pub share_of_the_bill: f64,
    /// The mean price of its nodes for each unit of capacity. Without nodes, that of its types.
    pub unit_price: f64,
}

impl Member<'_> {
    pub fn market(&self) -> Market {
        self.group.usual_market()
    }

    pub fn can_grow(&self) -> bool {
        self.group.stopped.is_none() && self.group.desired < self.group.max_size
    }

    /// Whether the other's nodes could stand in for its own, also for a pod that does not run now, such as a nightly Job's.
    pub fn is_stood_in_for_by(&self, other: &Self) -> bool {
        self.group.name != other.group.name
            && self
                .labels
                .iter()
                .all(|(key, value)| is_market_label(key) || other.labels.get(key) == Some(value))
    }
}

/// Nearly all labels under these domains are set by EKS, the kubelet or an add-on.
fn is_reserved(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    ["kubernetes.io", "k8s.io", "eks.amazonaws.com", "eksctl.io", "k8s.aws", "csi.aws.com"]
        .iter()
        .any(|reserved| domain.ends_with(reserved))
}

pub fn is_market_label(key: &str) -> bool {
    MARKET_LABELS.contains(&key)
}

/// The keys of the node labels that any pod goes by.
pub fn selected_labels(proposal: &Proposal) -> BTreeSet<&SmolStr> {
    proposal.cluster.pods.iter().flat_map(|alike| alike.spec.node_label_keys()).collect()
}

/// Those that its owner gave its nodes, through EKS or user data.
pub fn own_labels(
    group: &Group,
    selected: &BTreeSet<&SmolStr>,
    proposal: &Proposal,
) -> BTreeMap<SmolStr, SmolStr> {
    let snapshot = &proposal.snapshot;
    let mut labels: BTreeMap<_, _> = match snapshot.node_traits.get(&group.name) {
        Some(nodes) => nodes.labels.iter().map(|label| (**label).clone()).collect(),
        None => {
            let managed = snapshot.managed_groups.get(&group.name).map(|managed| managed.labels.clone());
            group.tags.template().labels.clone().into_iter().chain(managed.unwrap_or_default()).collect()
        }
    };
    labels.retain(|key, _| match &**key {
        CAPACITY_TYPE_LABEL => !group.tags.is_managed(),
        HOSTNAME_LABEL | INSTANCE_TYPE_LABEL => false,
        _ if is_automatic_label(key) || names_one_group(key) => false,
        _ => !is_reserved(key) || is_market_label(key) || selected.contains(key),
    });
    labels
}

fn is_replaceable(template: &NodeTemplate, proposal: &Proposal) -> bool {
    let (group, steering) = (template.group, template.group.steering());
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
        || proposal.snapshot.reservations.iter().any(is_reserved_type))
}

fn market_labels(template: &NodeTemplate) -> Vec<(SmolStr, SmolStr)> {
    let label = |key: &str| match template.label(key) {
        LabelValues::OneOf(values) => Some((key.into(), (*values.first()?).into())),
        _ => None,
    };
    [CAPACITY_TYPE_LABEL].into_iter().chain(MARKET_LABELS).filter_map(label).collect()
}

impl<'a> AlikeGroups<'a> {
    /// The ones with the most nodes come first. A group whose labels and taints are unknown is in none.
    pub fn of(proposal: &'a Proposal) -> Vec<Self> {
        let (selected, mut sets) = (selected_labels(proposal), BTreeMap::<_, Vec<_>>::new());
        let templates = || NodeTemplate::of_all(&proposal.snapshot, Preset::Balanced);
        let prices =
            |template: &NodeTemplate| GroupPrices::of(template.group, template.os, &proposal.snapshot);
        let bill = numbers::sum(templates().map(|template| prices(&template).of_all_nodes));
        for mut template in templates() {
            let GroupPrices { of_all_nodes: cost, for_a_unit, .. } = prices(&template);
            let Some(class) = template.class.filter(|_| !template.is_incomplete()) else { continue };
            template.ignored_taints = &proposal.cluster.autoscaler.ignored_taints;
            let member = Member {
                group: template.group,
                labels: own_labels(template.group, &selected, proposal),
                resources: proposal
                    .snapshot
                    .node_traits
                    .get(&template.group.name)
                    .map(template_tags::resources_of)
                    .unwrap_or_default(),
                market_labels: market_labels(&template),
                share_of_the_bill: numbers::ratio(cost, bill).unwrap_or(0.0),
                unit_price: for_a_unit.unwrap_or(f64::INFINITY),
                is_replaceable: is_replaceable(&template, proposal),
            };
            let mut labels = member.labels.clone();
            labels.retain(|key, _| selected.contains(key) && !is_market_label(key));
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
        self.members.iter().filter(move |member| member.market() == market)
    }

    pub fn zones(&self) -> Vec<Zone> {
        Vec::from_iter(BTreeSet::from_iter(self.groups().flat_map(|group| group.zones.iter().cloned())))
    }

    pub fn nodes(&self, proposal: &Proposal) -> BTreeSet<NodeName> {
        proposal.nodes_of(|group| self.groups().any(|own| own.name == group.name))
    }

    /// A label that all its on-demand nodes have, and no spot node. Without one, no pod can be kept on demand.
    pub fn on_demand_label(&self) -> Option<(SmolStr, SmolStr)> {
        let tells_them_apart = |label: &&(SmolStr, SmolStr)| {
            Market::of_label(&label.1) == Some(Market::OnDemand)
                && self
                    .members
                    .iter()
                    .all(|one| one.market_labels.contains(label) == (one.market() == Market::OnDemand))
        };
        self.in_market(Market::OnDemand).next()?.market_labels.iter().find(tells_them_apart).cloned()
    }
}
