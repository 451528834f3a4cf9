//! Whether one group can surely take all of a node's pods, and on how many new nodes.

use super::blocker::Refusal;
use crate::{
    model::{
        ARCH_LABEL, INSTANCE_TYPE_LABEL, InstanceType, KOPS_SPOT_LABEL, MARKET_LABELS, Market,
        NODEGROUP_LABEL, OS_LABEL, RankedGroup, Requirement, Resources, Taint, ZONE_LABEL, Zone,
    },
    scheduling::{
        Incoming, Misfit, Trial,
        fit::{Fit, LabelValues, Obstacle},
        node_template::NodeTemplate,
    },
};
use std::collections::BTreeSet;

const SYSTEM_TAINT: &str = "CriticalAddonsOnly";

/// A group that pods might move to.
pub struct Target<'a> {
    pub ranked: &'a RankedGroup,
    pub template: NodeTemplate<'a>,
    /// The label that keeps a pod on spot nodes such as its own.
    pub spot_label: Option<Requirement>,
}

/// What has to move off one node.
pub struct Load<'a> {
    /// The largest first, which is the order in which they are evicted.
    pub pods: Vec<Incoming<'a>>,
    pub daemons: Resources,
    pub instance_type: &'a InstanceType,
    pub taints: Vec<&'a Taint>,
}

impl Load<'_> {
    /// A taint sets a group aside. Pods do not leave such a group, and enter one only if they name its taint.
    pub fn suits(&self, template: &NodeTemplate) -> bool {
        let is_named = |taint: &Taint| {
            let names_it = |(_, shape): &Incoming| {
                shape.tolerations.iter().any(|one| one.key.is_some() && one.tolerates(taint))
            };
            taint.key != SYSTEM_TAINT && !self.pods.is_empty() && self.pods.iter().all(names_it)
        };
        self.taints.iter().all(|own| template.taints().contains(own))
            && template.lasting_taints().all(|taint| self.taints.contains(&taint) || is_named(taint))
    }
}

impl<'a> Target<'a> {
    pub fn new(ranked: &'a RankedGroup, template: NodeTemplate<'a>) -> Self {
        let spot_label =
            MARKET_LABELS.into_iter().chain([KOPS_SPOT_LABEL]).find_map(|key| match template.label(key) {
                LabelValues::OneOf(values) => values
                    .first()
                    .filter(|value| Market::of_label(value) == Some(Market::Spot))
                    .map(|value| Requirement::equals(key, value)),
                _ => None,
            });
        Self { ranked, template, spot_label }
    }

    pub fn nodes_for<'t>(
        &'t self,
        load: &Load<'t>,
        trial: &Trial<'t>,
        zones: &'t [Zone],
    ) -> Result<u32, Refusal> {
        let is_another_model = |one: &InstanceType| one.family() != load.instance_type.family();
        if !load.suits(&self.template) {
            Err(Refusal::OtherTaints)
        } else if self.template.has_accelerators() && self.ranked.types.iter().any(is_another_model) {
            Err(Refusal::OtherAccelerator)
        } else if self.template.is_incomplete() {
            Err(Refusal::NoNodes)
        } else {
            trial
                .new_nodes_for(&load.pods, &self.template, load.daemons, zones)
                .map_err(|misfit| self.refusal(misfit))
        }
    }

    /// Whether an image that runs in one runs in the other.
    pub fn is_of_kind(&self, other: &Target) -> bool {
        (self.ranked.class, self.template.os) == (other.ranked.class, other.template.os)
    }

    /// What keeps a placeholder on the nodes of this group in these zones, as far as labels can.
    pub fn only_on_it(&self, zones: &[Zone]) -> Vec<Requirement> {
        let in_zones = Requirement {
            values: zones.iter().map(|zone| (**zone).into()).collect(),
            ..Requirement::equals(ZONE_LABEL, "")
        };
        let of_nodegroup = match self.template.label(NODEGROUP_LABEL) {
            LabelValues::OneOf(values) => {
                values.first().map(|name| Requirement::equals(NODEGROUP_LABEL, name))
            }
            _ => None,
        };
        only_on(&[self]).into_iter().chain([in_zones]).chain(of_nodegroup).collect()
    }

    fn refusal(&self, Misfit { pod, fit, only_in }: Misfit) -> Refusal {
        let is_unknown = |name: &&smol_str::SmolStr| self.template.least_other_resource(name).is_none();
        match (fit, only_in) {
            (_, Some(zone)) => Refusal::UnsureOfZone(pod.name.clone(), zone.clone()),
            (Fit::No(Obstacle::Resource(name)), _) => Refusal::UnsureOfResource(name.to_owned()),
            (Fit::No(obstacle), _) => Refusal::Misfit(format!("{obstacle} (pod {})", pod.name)),
            _ => match pod.spec.shape.requests.other.keys().find(is_unknown) {
                Some(name) => Refusal::UnsureOfResource(name.to_string()),
                None => Refusal::Unsure(pod.name.clone()),
            },
        }
    }
}

/// What a node of one of these groups has, and an on-demand or foreign one does not. They share one spot label.
pub fn only_on(targets: &[&Target]) -> Vec<Requirement> {
    /// A longer list, as of a group that selects by attributes, narrows little.
    const TYPES_LISTED: usize = 40;
    let types: BTreeSet<_> = targets.iter().flat_map(|target| target.ranked.types.iter()).collect();
    let of_types = Requirement {
        values: types.iter().map(|name| (***name).into()).collect(),
        ..Requirement::equals(INSTANCE_TYPE_LABEL, "")
    };
    let first = targets.first();
    let requirements = [
        first.and_then(|target| target.spot_label.clone()),
        first
            .and_then(|target| target.ranked.class)
            .map(|class| Requirement::equals(ARCH_LABEL, class.arch.into())),
        first.map(|target| Requirement::equals(OS_LABEL, target.template.os.into())),
        (types.len() <= TYPES_LISTED).then_some(of_types),
    ];
    requirements.into_iter().flatten().collect()
}
