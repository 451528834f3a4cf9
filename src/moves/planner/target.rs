//! Whether one group can surely take all of a node's pods, and on how many new nodes.

use super::blocker::Refusal;
use crate::{
    model::{
        ARCH_LABEL, InstanceType, KOPS_SPOT_LABEL, MARKET_LABELS, Market, OS_LABEL, PodShape, RankedGroup,
        Requirement, Resources, Taint,
    },
    moves::NodePods,
    scheduling::{
        fit::{Fit, Obstacle},
        node_template::{LabelValues, NodeTemplate},
        packing,
    },
};
use std::collections::{BTreeMap, BTreeSet};

const SYSTEM_TAINT: &str = "CriticalAddonsOnly";

pub struct Site<'a> {
    pub ranked: &'a RankedGroup,
    pub template: NodeTemplate<'a>,
    /// AWS chooses among its types, so only what the smallest of them has is sure.
    least_room: Option<Resources>,
}

/// A node's pods, with replicas counted together.
pub struct Load<'a> {
    shapes: BTreeMap<&'a PodShape, f64>,
    daemons: Resources,
    instance_type: &'a InstanceType,
    taints: &'a [Taint],
}

impl<'a> Load<'a> {
    pub fn new(pods: &'a NodePods, instance_type: &'a InstanceType, taints: &'a [Taint]) -> Self {
        let mut shapes = BTreeMap::new();
        pods.to_move.iter().for_each(|pod| *shapes.entry(&*pod.shape).or_default() += 1.0);
        Self { shapes, daemons: pods.daemons, instance_type, taints }
    }

    /// A taint sets a group aside. Pods do not leave such a group, and enter one only if they name its taint.
    fn suits(&self, taints: &[Taint]) -> bool {
        let is_named = |taint: &Taint| {
            let names_it = |shape: &&PodShape| {
                shape.tolerations.iter().any(|one| one.key.is_some() && one.tolerates(taint))
            };
            taint.key != SYSTEM_TAINT && !self.shapes.is_empty() && self.shapes.keys().all(names_it)
        };
        self.taints.iter().all(|own| taints.contains(own))
            && taints.iter().all(|taint| self.taints.contains(taint) || is_named(taint))
    }
}

impl<'a> Site<'a> {
    pub fn new(ranked: &'a RankedGroup, template: NodeTemplate<'a>) -> Self {
        let least_room = template.least_allocatable();
        Self { ranked, template, least_room }
    }

    /// The label that keeps a pod on spot nodes such as its own.
    pub fn spot_label(&self) -> Option<Requirement> {
        MARKET_LABELS.into_iter().chain([KOPS_SPOT_LABEL]).find_map(|key| match self.template.label(key) {
            LabelValues::OneOf(values) => values
                .first()
                .filter(|value| Market::of_label(value) == Some(Market::Spot))
                .map(|value| Requirement::equals(key, value)),
            _ => None,
        })
    }

    pub fn nodes_for(&self, load: &Load) -> Result<u32, Refusal> {
        let template = &self.template;
        if !load.suits(template.taints()) {
            return Err(Refusal::OtherTaints);
        } else if template.has_accelerators()
            && self.ranked.types.iter().any(|t| t.family() != load.instance_type.family())
        {
            return Err(Refusal::OtherAccelerator);
        }
        let misfit = |obstacle: &Obstacle| Refusal::Misfit(obstacle.to_string());
        let fits: Vec<_> = load.shapes.keys().map(|shape| self.template.fit_at_any_size(shape)).collect();
        if let Some(obstacle) = fits.iter().find_map(Fit::obstacle) {
            return Err(misfit(obstacle));
        }
        let room =
            self.least_room.ok_or(Refusal::Unsure)? - load.daemons.with(self.template.seen_daemons, f64::max);
        let mut batches: Vec<_> =
            load.shapes.iter().map(|(shape, count)| (shape.requests.resources(), *count)).collect();
        if batches.iter().any(|(pod, _)| !room.holds(*pod)) {
            return Err(misfit(&Obstacle::TooLarge));
        }
        batches.sort_by(|a, b| b.0.by_size(&a.0));
        let packed = packing::pack(&batches, room, room).map_or(1.0, |packing| packing.nodes);
        let mut others: BTreeMap<&str, f64> = BTreeMap::new();
        for (shape, count) in &load.shapes {
            shape
                .requests
                .other
                .iter()
                .for_each(|(name, amount)| *others.entry(name).or_default() += *amount as f64 * count);
        }
        let mut nodes = packed;
        for (name, wanted) in others {
            let least = template
                .least_other_resource(name)
                .ok_or_else(|| Refusal::UnsureOfResource(name.to_owned()))?;
            if load
                .shapes
                .keys()
                .any(|shape| shape.requests.other.get(name).is_some_and(|one| *one as f64 > least))
            {
                return Err(Refusal::UnsureOfResource(name.to_owned()));
            }
            nodes = nodes.max((wanted / least).ceil());
        }
        if fits.contains(&Fit::Unknown) { Err(Refusal::Unsure) } else { Ok(nodes as u32) }
    }
}

/// What a node of one of these groups has, and an on-demand or foreign one does not. They share one spot label.
pub fn only_on(sites: &[&Site]) -> Vec<Requirement> {
    /// A longer list, as of a group that selects by attributes, narrows little.
    const TYPES_LISTED: usize = 40;
    let types: BTreeSet<_> = sites.iter().flat_map(|site| site.ranked.types.iter()).collect();
    let of_types = Requirement {
        values: types.iter().map(|name| (***name).into()).collect(),
        ..Requirement::equals("node.kubernetes.io/instance-type", "")
    };
    let first = sites.first();
    let requirements = [
        first.and_then(|site| site.spot_label()),
        first
            .and_then(|site| site.ranked.class)
            .map(|class| Requirement::equals(ARCH_LABEL, class.arch.into())),
        first.map(|site| Requirement::equals(OS_LABEL, site.template.os.into())),
        (types.len() <= TYPES_LISTED).then_some(of_types),
    ];
    requirements.into_iter().flatten().collect()
}
