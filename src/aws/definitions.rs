//! Everything that EKS and the launch template say about how a managed node group was made.

use super::{
    Action, Aws, AwsError, count,
    launch::{DEFAULT, Image, LaunchRef, Template},
    named,
};
use crate::model::*;
use aws_sdk_eks::types::{self, Nodegroup};
use base64::{Engine, prelude::BASE64_STANDARD};

impl Aws {
    pub async fn definition(&self, (cluster, name): (&str, &str)) -> Result<NodeGroupDefinition, AwsError> {
        let (action, eks) = (Action::DescribeNodegroup, aws_sdk_eks::Client::new(&self.config));
        let request = eks.describe_nodegroup().cluster_name(cluster).nodegroup_name(name);
        let reply = self.call(action, request.send()).await?;
        let nodegroup = reply.nodegroup().ok_or_else(|| AwsError::empty_reply(action, name))?;
        let launch_template = match nodegroup.launch_template().and_then(reference) {
            Some(reference) => Some(self.launch_template(&reference).await?),
            None => None,
        };
        Ok(defined((cluster, name), nodegroup, launch_template))
    }

    async fn launch_template(&self, reference: &LaunchRef) -> Result<LaunchTemplate, AwsError> {
        let version = self.template_version(reference, Image::AsWritten).await?;
        let read = || {
            let data = version.launch_template_data()?;
            let settings = [
                ("instance type", data.instance_type().is_some_and(|name| !name.as_str().is_empty())),
                ("instance requirements", data.instance_requirements().is_some()),
                ("CPU options", data.cpu_options().is_some_and(|options| options.core_count().is_some())),
                ("CPU credits", data.credit_specification().is_some_and(|one| one.cpu_credits().is_some())),
            ];
            let user_data = BASE64_STANDARD.decode(data.user_data().unwrap_or_default()).unwrap_or_default();
            let user_data = String::from_utf8_lossy(&user_data);
            Some(LaunchTemplate {
                id: named(version.launch_template_id())?,
                version: version.version_number()?,
                setting_for_its_types: settings.into_iter().find_map(|(name, is_set)| is_set.then_some(name)),
                sets_the_labels_of_eks: [NODEGROUP_LABEL, CAPACITY_TYPE_LABEL, EKSCTL_NODEGROUP_KEY]
                    .iter()
                    .any(|key| user_data.contains(key)),
            })
        };
        read().ok_or_else(|| AwsError::empty_reply(Action::DescribeLaunchTemplateVersions, reference))
    }
}

fn reference(template: &types::LaunchTemplateSpecification) -> Option<LaunchRef> {
    let which = named(template.id()).map(Template::Id).or(named(template.name()).map(Template::Name))?;
    Some(LaunchRef::Template(which, named(template.version()).unwrap_or_else(|| DEFAULT.to_owned())))
}

fn defined(
    (cluster, name): (&str, &str),
    nodegroup: &Nodegroup,
    launch_template: Option<LaunchTemplate>,
) -> NodeGroupDefinition {
    let is_spot = nodegroup.capacity_type() == Some(&types::CapacityTypes::Spot);
    let remote_access = |access: &types::RemoteAccessConfig| {
        Some(RemoteAccess {
            ssh_key: named(access.ec2_ssh_key())?,
            source_security_groups: names(access.source_security_groups()),
        })
    };
    let max_unavailable = |update: &types::NodegroupUpdateConfig| {
        let (nodes, percent) = (count(update.max_unavailable()), count(update.max_unavailable_percentage()));
        (nodes > 0)
            .then_some(MaxUnavailable::Nodes(nodes))
            .or((percent > 0).then_some(MaxUnavailable::Percent(percent)))
    };
    let has_no_template = launch_template.is_none();
    NodeGroupDefinition {
        cluster: cluster.into(),
        name: name.into(),
        market: if is_spot { Market::Spot } else { Market::OnDemand },
        types: names(nodegroup.instance_types()),
        subnets: names(nodegroup.subnets()),
        role: nodegroup.node_role().unwrap_or_default().into(),
        image_type: nodegroup.ami_type().map_or("CUSTOM", types::AmiTypes::as_str).into(),
        launch_template,
        disk_gib: Some(count(nodegroup.disk_size())).filter(|gib| *gib > 0 && has_no_template),
        remote_access: nodegroup.remote_access().and_then(remote_access).filter(|_| has_no_template),
        labels: super::node_groups::labels(nodegroup),
        taints: nodegroup.taints().iter().filter_map(super::node_groups::taint).collect(),
        tags: nodegroup.tags().cloned().into_iter().flatten().collect(),
        max_unavailable: nodegroup.update_config().and_then(max_unavailable),
        repairs_nodes: nodegroup.node_repair_config().and_then(|repair| repair.enabled()),
    }
}

pub(super) fn names<'a, T: From<&'a str>>(texts: &'a [String]) -> Vec<T> {
    texts.iter().map(|text| text.as_str().into()).collect()
}
