//! Whether one group can surely take all of a node's pods, and on how many new nodes.

use super::blocker::Refusal;
use crate::{
    model::{
        ARCH_LABEL, INSTANCE_TYPE_LABEL, InstanceType, KOPS_SPOT_LABEL, MARKET_LABELS, Market,
        NODEGROUP_LABEL, OS_LABEL, RankedGroup, Requirement, Resources, SYSTEM_TAINT, Taint, ZONE_LABEL,
        Zone,
    },
    scheduling::{
        Incoming, Misfit, Packing, Trial,
        fit::{Fit, LabelValues, Obstacle},
        node_template::NodeTemplate,
    },
};

/// A group that pods might move to.
pub struct Target<'a> {
    pub ranked: &'a RankedGroup,
    pub template: NodeTemplate<'a>,
    /// The label that keeps a pod on spot nodes such as its own.
    pub spot_label: Option<Requirement>,
}

/// What has to move off one node.
pub struct Load<'a> {
    /// In the order in which they are given room.
    pub pods: Vec<Incoming<'a>>,
    pub daemons: Resources,
    pub instance_type: Option<&'a InstanceType>,
    pub taints: Vec<&'a Taint>,
}

impl Load<'_> {
    /// A taint sets a group aside. Pods do not leave such a group, and enter one only if they name its taint.
    fn suits(&self, template: &NodeTemplate) -> bool {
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

    /// By its taints and its accelerators.
    pub fn can_stand_in(&self, load: &Load) -> Result<(), Refusal> {
        let is_another_model =
            |one: &InstanceType| Some(one.family()) != load.instance_type.map(InstanceType::family);
        if !load.suits(&self.template) {
            Err(Refusal::OtherTaints)
        } else if self.template.has_accelerators() && self.ranked.types.iter().any(is_another_model) {
            Err(Refusal::OtherAccelerator)
        } else {
            Ok(())
        }
    }

    /// Why one of the pods could not run even on an empty node of it.
    pub fn misfit(&self, load: &Load) -> Option<Refusal> {
        let mut each =
            load.pods.iter().map(|(pod, shape)| Misfit { pod, fit: self.template.fit(shape), only_in: None });
        each.find(|one| !one.fit.is_possible()).map(|one| self.refusal(one))
    }

    pub fn nodes_for<'t>(
        &'t self,
        load: &Load<'t>,
        trial: &Trial<'t>,
        zones: &'t [Zone],
    ) -> Result<Packing, Refusal> {
        if self.template.is_incomplete() {
            return Err(Refusal::NoNodes);
        }
        trial
            .new_nodes_for(&load.pods, &self.template, load.daemons, zones)
            .map_err(|misfit| self.refusal(misfit))
    }

    /// Its entry in the owner's tiers. `None` comes last.
    pub fn tier(&self) -> Option<i64> {
        self.ranked.tier.as_ref().map(|tier| tier.priority)
    }

    pub fn is_held_spot(&self) -> bool {
        self.ranked.market == Market::Spot && self.ranked.holds.iter().any(|hold| hold.cause.is_a_shortage())
    }

    /// Whether an image that runs in one runs in the other.
    pub fn is_of_kind(&self, other: &Target) -> bool {
        (self.ranked.class, self.template.os) == (other.ranked.class, other.template.os)
    }

    /// What keeps a placeholder on the nodes of this group, as far as labels can.
    pub fn only_on_it(&self) -> Vec<Requirement> {
        /// A longer list, as of a group that selects by attributes, narrows little.
        const TYPES_LISTED: usize = 40;
        let one_of = |key, values| Requirement { values, ..Requirement::equals(key, "") };
        let (types, zones) = (&self.ranked.types, &self.ranked.zones);
        let of_nodegroup = match self.template.label(NODEGROUP_LABEL) {
            LabelValues::OneOf(values) => {
                values.first().map(|name| Requirement::equals(NODEGROUP_LABEL, name))
            }
            _ => None,
        };
        let requirements = [
            self.spot_label.clone(),
            self.ranked.class.map(|class| Requirement::equals(ARCH_LABEL, class.arch.into())),
            Some(Requirement::equals(OS_LABEL, self.template.os.into())),
            (types.len() <= TYPES_LISTED)
                .then(|| one_of(INSTANCE_TYPE_LABEL, types.iter().map(|name| (**name).into()).collect())),
            Some(one_of(ZONE_LABEL, zones.iter().map(|zone| (**zone).into()).collect())),
            of_nodegroup,
        ];
        requirements.into_iter().flatten().collect()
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
