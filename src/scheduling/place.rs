//! A node that a pod might run on: one that exists, or one that a group would add.

use super::{
    fit::{self, Fit, LabelValues, Obstacle},
    node_template::{NodeTemplate, is_zone_label},
};
use crate::model::{ClusterState, HOSTNAME_LABEL, InstanceType, Label, Node, Pod, PodShape, Resources, Zone};
use smol_str::{SmolStr, format_smolstr};
use std::{collections::BTreeSet, sync::Arc};

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Real { name: &'a str, node: &'a Node },
    Planned(PlannedNode<'a>),
}

#[derive(Clone, Copy)]
pub struct PlannedNode<'a> {
    pub template: &'a NodeTemplate<'a>,
    /// `None` for any of its group's zones.
    pub zone: Option<&'a Zone>,
    /// Tells it from the other planned nodes.
    pub number: usize,
    /// What its DaemonSets will take.
    pub daemons: Resources,
}

impl PlannedNode<'_> {
    /// Those that it will have among `keys`, as an instance of that type. `example` fills in what its template cannot tell.
    pub fn labels(
        self,
        keys: &BTreeSet<SmolStr>,
        instance_type: &InstanceType,
        example: Option<&Node>,
    ) -> Vec<Label> {
        let label = |key: &SmolStr| {
            let value = match Place::Planned(self).label(key) {
                _ if key.ends_with("kubernetes.io/instance-type") => Some(&**instance_type),
                LabelValues::OneOf(values) => values.first().copied(),
                LabelValues::Unknown => example?.label(key),
                LabelValues::Absent => None,
            };
            Some(Arc::new((key.clone(), value?.into())))
        };
        keys.iter().filter(|key| *key != HOSTNAME_LABEL).filter_map(label).collect()
    }
}

/// A node's value for a topology key.
#[derive(PartialEq)]
pub enum Domain {
    Is(SmolStr),
    Absent,
    Unknown,
}

impl<'a> Place<'a> {
    pub fn named(name: &str, cluster: &'a ClusterState) -> Option<Self> {
        cluster.nodes.get_key_value(name).map(|(name, node)| Self::Real { name, node })
    }

    /// The node that the pod runs on.
    pub(super) fn of(pod: &Pod, cluster: &'a ClusterState) -> Option<Self> {
        Self::named(pod.node.as_ref()?, cluster)
    }

    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Real { name, .. }, Self::Real { name: other, .. }) => name == other,
            (Self::Planned(own), Self::Planned(other)) => own.number == other.number,
            _ => false,
        }
    }

    /// `None` for a planned node that may be in any of its group's zones.
    pub fn zone(&self) -> Option<&'a Zone> {
        match *self {
            Self::Real { node, .. } => node.zone.as_ref(),
            Self::Planned(planned) => planned.zone,
        }
    }

    pub fn label(&self, key: &str) -> LabelValues<'a> {
        match *self {
            Self::Real { node, .. } => {
                node.label(key).map_or(LabelValues::Absent, |value| LabelValues::OneOf(vec![value]))
            }
            Self::Planned(PlannedNode { zone: Some(zone), .. }) if is_zone_label(key) => {
                LabelValues::OneOf(vec![zone])
            }
            Self::Planned(planned) => planned.template.label(key),
        }
    }

    pub fn domain(&self, key: &str) -> Domain {
        match self {
            Self::Real { node, .. } => {
                node.label(key).map_or(Domain::Absent, |value| Domain::Is(value.into()))
            }
            // No label's value has a space, so no real node shares this domain.
            Self::Planned(planned) if key == HOSTNAME_LABEL => {
                Domain::Is(format_smolstr!("new {}", planned.number))
            }
            Self::Planned(PlannedNode { zone: Some(zone), .. }) if is_zone_label(key) => {
                Domain::Is(SmolStr::new(&***zone))
            }
            Self::Planned(_) => match self.label(key) {
                LabelValues::Absent => Domain::Absent,
                LabelValues::OneOf(values) if values.len() == 1 => Domain::Is(values.concat().into()),
                _ => Domain::Unknown,
            },
        }
    }

    /// By the pod's node selector and required node affinity.
    pub fn is_selected_by(&self, pod: &'a PodShape) -> Fit<'a> {
        fit::by_labels(pod, |key| self.label(key))
    }

    /// By its taints and its state.
    pub fn is_tolerated_by(&self, pod: &PodShape) -> Fit<'a> {
        match *self {
            Self::Real { node, .. } if node.is_cordoned || node.is_unhealthy => {
                Fit::No(Obstacle::TakesNoPods)
            }
            Self::Real { node, .. } => fit::by_taints(pod, &node.offer.taints),
            Self::Planned(planned) => planned.template.is_tolerated_by(pod),
        }
    }

    /// The running node whose DaemonSets and attach limits it has.
    pub fn example(&self) -> Option<&'a str> {
        match *self {
            Self::Real { name, .. } => Some(name),
            Self::Planned(planned) => planned.template.example_node,
        }
    }
}
