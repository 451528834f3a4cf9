//! What EKS knows of a managed node group.

use super::{Action, Aws, AwsError, named};
use crate::model::{ManagedGroup, Os, Taint, TaintEffect, allocatable_disk_bytes};
use aws_sdk_eks::types::{self, Nodegroup};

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
    let mut taints: Vec<_> = nodegroup.taints().iter().filter_map(taint).collect();
    taints.sort();
    ManagedGroup {
        labels: nodegroup
            .labels()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.into(), value.into()))
            .collect(),
        taints,
        os: os.filter(|_| !has_custom_image),
        disk_bytes: nodegroup.disk_size().and_then(|gib| gib.try_into().ok()).map(allocatable_disk_bytes),
        has_custom_image,
    }
}

fn taint(taint: &types::Taint) -> Option<Taint> {
    let effect = match taint.effect()? {
        types::TaintEffect::NoSchedule => TaintEffect::NoSchedule,
        types::TaintEffect::NoExecute => TaintEffect::NoExecute,
        _ => return None,
    };
    Some(Taint { key: named(taint.key())?, value: taint.value().unwrap_or_default().into(), effect })
        .filter(|taint| !taint.is_passing())
}
