//! The labels of a group's next node.

use super::NodeTemplate;
use crate::{
    model::{
        ARCH_LABEL, CAPACITY_TYPE_LABEL, HOSTNAME_LABEL, INSTANCE_TYPE_LABEL, NODEGROUP_LABEL, OS_LABEL,
        ZONE_LABEL,
    },
    scheduling::fit::LabelValues,
};

pub fn is_zone_label(key: &str) -> bool {
    [ZONE_LABEL, "failure-domain.beta.kubernetes.io/zone", "topology.ebs.csi.aws.com/zone"].contains(&key)
}

impl<'a> NodeTemplate<'a> {
    pub fn label(&self, key: &str) -> LabelValues<'a> {
        let one = |value: &'a str| LabelValues::OneOf(vec![value]);
        let group = self.group;
        match key.strip_prefix("beta.").unwrap_or(key) {
            OS_LABEL => return one(self.os.into()),
            ARCH_LABEL => return self.class.map_or(LabelValues::Unknown, |class| one(class.arch.into())),
            INSTANCE_TYPE_LABEL | "kubernetes.io/instance-type" => {
                return LabelValues::OneOf(group.types.iter().map(|name| &**name).collect());
            }
            key if is_zone_label(key) => {
                return LabelValues::OneOf(group.zones.iter().map(|zone| &**zone).collect());
            }
            "topology.kubernetes.io/region" | "failure-domain.beta.kubernetes.io/region" => {
                return one(self.region);
            }
            // A new node has a name of its own, which no waiting pod can have asked for.
            HOSTNAME_LABEL => return one(""),
            _ => {}
        }
        if let Some(nodes) = self.nodes {
            let is_varying = nodes.varying_labels.contains(key);
            return nodes
                .label(key)
                .map_or(if is_varying { LabelValues::Unknown } else { LabelValues::Absent }, one);
        }
        let managed = self.managed.and_then(|managed| managed.labels.get(key));
        match (managed.or(group.tags.template().labels.get(key)), key) {
            (Some(value), _) => one(value),
            (None, _) if !group.tags.is_managed() => LabelValues::Absent,
            (None, NODEGROUP_LABEL) => group.nodegroup().map_or(LabelValues::Unknown, one),
            (None, CAPACITY_TYPE_LABEL) => one(group.next_market().capacity_type()),
            (None, _) if self.is_incomplete() || key.starts_with("eks.amazonaws.com/") => {
                LabelValues::Unknown
            }
            (None, _) => LabelValues::Absent,
        }
    }
}
