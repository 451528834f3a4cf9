//! What EKS knows of a managed node group.

use super::{Action, Aws, AwsError, named};
use crate::model::{DefinedEffect, DefinedTaint, ManagedGroup, Os, TemplateTags, allocatable_disk_bytes};
use aws_sdk_eks::types::{self, Nodegroup};
use smol_str::SmolStr;
use std::collections::BTreeMap;

impl Aws {
    /// `None` if the node group has gone.
    pub async fn managed_group(
        &self,
        (cluster, nodegroup): (&str, &str),
    ) -> Result<Option<ManagedGroup>, AwsError> {
        let request = self.eks.describe_nodegroup().cluster_name(cluster).nodegroup_name(nodegroup);
        let reply = match Box::pin(request.send()).await {
            Err(error)
                if error.as_service_error().is_some_and(|error| error.is_resource_not_found_exception()) =>
            {
                Ok(None)
            }
            reply => reply.map(|reply| reply.nodegroup().map(described)),
        };
        self.counted(Action::DescribeNodegroup, reply)
    }
}

fn described(nodegroup: &Nodegroup) -> ManagedGroup {
    let image = nodegroup.ami_type().map(types::AmiTypes::as_str);
    let has_custom_image = image == Some("CUSTOM");
    let os = image.map(|image| if image.starts_with("WINDOWS") { Os::Windows } else { Os::Linux });
    let mut taints = Vec::from_iter(nodegroup.taints().iter().filter_map(|one| taint(one)?.as_a_bar()));
    taints.retain(|taint| !taint.is_passing());
    taints.sort();
    ManagedGroup {
        labels: labels(nodegroup),
        taints,
        os: os.filter(|_| !has_custom_image),
        disk_bytes: nodegroup.disk_size().and_then(|gib| gib.try_into().ok()).map(allocatable_disk_bytes),
        has_custom_image,
        resources: TemplateTags::of(&nodegroup.tags().cloned().into_iter().flatten().collect()).resources,
    }
}

pub(super) fn labels(nodegroup: &Nodegroup) -> BTreeMap<SmolStr, SmolStr> {
    nodegroup.labels().into_iter().flatten().map(|(key, value)| (key.into(), value.into())).collect()
}

pub(super) fn taint(taint: &types::Taint) -> Option<DefinedTaint> {
    let effect = match taint.effect()? {
        types::TaintEffect::NoSchedule => DefinedEffect::NoSchedule,
        types::TaintEffect::NoExecute => DefinedEffect::NoExecute,
        types::TaintEffect::PreferNoSchedule => DefinedEffect::PreferNoSchedule,
        _ => return None,
    };
    Some(DefinedTaint { key: named(taint.key())?, value: named(taint.value()), effect })
}
