//! What lies around a node group: its role, its Auto Scaling group and the cluster's network.

use super::{
    Action, Aws, AwsError, count,
    definitions::names,
    launch::{Image, LaunchRef},
    named,
};
use crate::model::*;
use aws_sdk_ec2::types::LaunchTemplateHttpTokensState;
use std::collections::{BTreeMap, BTreeSet};

impl Aws {
    pub async fn role(&self, arn: &RoleArn) -> Result<Role, AwsError> {
        let (iam, name) = (aws_sdk_iam::Client::new(&self.config), arn.rsplit('/').next().unwrap_or(arn));
        let reply = self.call(Action::GetRole, iam.get_role().role_name(name).send()).await?;
        let role = reply.role().ok_or_else(|| AwsError::empty_reply(Action::GetRole, name))?;

        let attached = iam.list_attached_role_policies().role_name(name).into_paginator().send();
        let attached = self
            .pages(Action::ListAttachedRolePolicies, attached, |page| page.marker())
            .collect(|page| {
                page.attached_policies().iter().filter_map(|one| named(one.policy_arn())).collect()
            })
            .await?;

        let inline = iam.list_role_policies().role_name(name).into_paginator().send();
        let inline = self.pages(Action::ListRolePolicies, inline, |page| page.marker());
        let mut inline_policies = BTreeMap::new();
        for policy in inline.collect(|page| page.policy_names().to_vec()).await? {
            let (action, request) =
                (Action::GetRolePolicy, iam.get_role_policy().role_name(name).policy_name(&policy));
            let reply = self.call(action, request.send()).await?;
            let text = percent_encoding::percent_decode_str(reply.policy_document()).decode_utf8_lossy();
            let document = serde_json::from_str(&text).map_err(|error| AwsError::Failed {
                action,
                detail: format!("{policy} is not JSON: {error}"),
            })?;
            inline_policies.insert(policy, document);
        }
        Ok(Role {
            path: named(Some(role.path())),
            permissions_boundary: named(
                role.permissions_boundary().and_then(|one| one.permissions_boundary_arn()),
            ),
            attached_policies: attached.into_iter().collect(),
            inline_policies,
        })
    }

    pub async fn group_details(&self, name: &GroupName) -> Result<GroupDetails, AwsError> {
        let action = Action::DescribeAutoScalingGroups;
        let request = self.autoscaling.describe_auto_scaling_groups().auto_scaling_group_names(&**name);
        let reply = self.call(action, request.send()).await?;
        let group = reply.auto_scaling_groups().first().ok_or_else(|| AwsError::empty_reply(action, name))?;
        let version = match LaunchRef::of_group(group) {
            Some(reference @ LaunchRef::Template(..)) => {
                Some(self.template_version(&reference, Image::AsWritten).await?)
            }
            _ => None,
        };
        let options = version.as_ref().and_then(|version| version.launch_template_data()?.metadata_options());
        let propagated = group.tags().iter().filter(|tag| tag.propagate_at_launch() == Some(true));
        Ok(GroupDetails {
            propagated_tags: propagated.filter_map(|tag| named(tag.key())).collect(),
            metadata: options.map(|options| MetadataOptions {
                requires_tokens: options.http_tokens() == Some(&LaunchTemplateHttpTokensState::Required),
                hop_limit: count(options.http_put_response_hop_limit()),
            }),
        })
    }

    pub async fn cluster_network(&self, name: &ClusterName) -> Result<ClusterNetwork, AwsError> {
        let (action, eks) = (Action::DescribeCluster, aws_sdk_eks::Client::new(&self.config));
        let reply = self.call(action, eks.describe_cluster().name(&**name).send()).await?;
        let read = || {
            let (cluster, network) = (reply.cluster()?, reply.cluster()?.resources_vpc_config()?);
            let given = network.security_group_ids().first().map(String::as_str);
            Some(ClusterNetwork {
                security_group: named(given.or(network.cluster_security_group_id()))?,
                subnets: names(network.subnet_ids()),
                is_made_by_eksctl: cluster.tags().is_some_and(|tags| tags.contains_key(EKSCTL_CLUSTER_KEY)),
            })
        };
        read().ok_or_else(|| AwsError::empty_reply(action, name))
    }

    pub async fn subnets(&self, ids: &BTreeSet<SubnetId>) -> Result<BTreeMap<SubnetId, Subnet>, AwsError> {
        let request =
            self.ec2.describe_subnets().set_subnet_ids(Some(ids.iter().map(ToString::to_string).collect()));
        let reply = self.call(Action::DescribeSubnets, request.send()).await?;
        let read = |one: &aws_sdk_ec2::types::Subnet| {
            let is_public = one.map_public_ip_on_launch() == Some(true);
            Some((named(one.subnet_id())?, Subnet { vpc: named(one.vpc_id())?, is_public }))
        };
        Ok(reply.subnets().iter().filter_map(read).collect())
    }
}
