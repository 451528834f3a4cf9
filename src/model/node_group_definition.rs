//! All that it takes to make an EKS managed node group. Only `recommend` reads this, and no snapshot stores it.

use super::{
    Arch, ClusterName, GroupName, ImageType, InstanceType, LaunchTemplateId, Market, NodeGroupName,
    PolicyArn, RoleArn, SecurityGroupId, SubnetId, Taint, TaintEffect, VpcId,
};
use smol_str::SmolStr;
use std::collections::{BTreeMap, BTreeSet};

/// By the Auto Scaling group's name. An error says why EKS did not tell.
pub type Definitions = BTreeMap<GroupName, Result<NodeGroupDefinition, String>>;

#[derive(Clone, Debug, PartialEq)]
pub struct NodeGroupDefinition {
    pub cluster: ClusterName,
    pub name: NodeGroupName,
    pub market: Market,
    /// Empty where the launch template names the type.
    pub types: Vec<InstanceType>,
    pub subnets: Vec<SubnetId>,
    pub role: RoleArn,
    pub image_type: ImageType,
    /// It holds the disks, security groups, metadata options and user data.
    pub launch_template: Option<LaunchTemplate>,
    /// This and the next are set only without a launch template.
    pub disk_gib: Option<u32>,
    pub remote_access: Option<RemoteAccess>,
    /// Without those that user data gives the kubelet.
    pub labels: BTreeMap<SmolStr, SmolStr>,
    pub taints: Vec<DefinedTaint>,
    /// These do not reach its Auto Scaling group.
    pub tags: BTreeMap<String, String>,
    pub max_unavailable: Option<MaxUnavailable>,
    pub repairs_nodes: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaunchTemplate {
    pub id: LaunchTemplateId,
    pub version: i64,
    /// The name of a setting in it that suits only the group's present types.
    pub setting_for_its_types: Option<&'static str>,
    /// Its user data sets labels that EKS otherwise sets, such as the group's name and capacity type.
    pub sets_the_labels_of_eks: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RemoteAccess {
    pub ssh_key: String,
    pub source_security_groups: Vec<SecurityGroupId>,
}

/// Unlike a `Taint`, it may be one that keeps no pod away for long.
#[derive(Clone, Debug, PartialEq)]
pub struct DefinedTaint {
    pub key: SmolStr,
    pub value: Option<SmolStr>,
    pub effect: DefinedEffect,
}

impl DefinedTaint {
    /// `None` if it only asks pods to stay away.
    pub fn as_a_bar(&self) -> Option<Taint> {
        let effect = match self.effect {
            DefinedEffect::NoSchedule => TaintEffect::NoSchedule,
            DefinedEffect::NoExecute => TaintEffect::NoExecute,
            DefinedEffect::PreferNoSchedule => return None,
        };
        Some(Taint { key: self.key.clone(), value: self.value.clone().unwrap_or_default(), effect })
    }
}

/// Prints as Kubernetes spells it.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum DefinedEffect {
    NoSchedule,
    NoExecute,
    PreferNoSchedule,
}

impl DefinedEffect {
    pub fn as_eks_spells_it(self) -> &'static str {
        match self {
            Self::NoSchedule => "NO_SCHEDULE",
            Self::NoExecute => "NO_EXECUTE",
            Self::PreferNoSchedule => "PREFER_NO_SCHEDULE",
        }
    }
}

/// While EKS updates the group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MaxUnavailable {
    Nodes(u32),
    Percent(u32),
}

impl ImageType {
    /// The launch template names the image.
    pub fn is_custom(&self) -> bool {
        &**self == "CUSTOM"
    }

    /// The same system for that architecture. `None` where EKS has none.
    pub fn for_arch(&self, arch: Arch) -> Option<Self> {
        let name = match arch {
            Arch::Arm64 => self.replace("x86_64", "ARM_64"),
            _ => self.replace("ARM_64", "x86_64"),
        };
        let is_missing = self.is_custom() || (name.starts_with("WINDOWS") && arch == Arch::Arm64);
        (!is_missing).then(|| (*name).into())
    }
}

/// What a file needs to know beyond the definitions. A part that could not be read is missing.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    pub roles: BTreeMap<RoleArn, Role>,
    pub groups: BTreeMap<GroupName, GroupDetails>,
    pub network: Option<ClusterNetwork>,
    pub subnets: BTreeMap<SubnetId, Subnet>,
    /// Why parts are missing.
    pub failures: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Role {
    pub path: Option<String>,
    pub permissions_boundary: Option<PolicyArn>,
    pub attached_policies: BTreeSet<PolicyArn>,
    pub inline_policies: BTreeMap<String, serde_json::Value>,
}

impl Role {
    /// What EKS asks of every node role, in the partition of `like`.
    pub fn standard(like: &RoleArn) -> Self {
        let partition = like.split(':').nth(1).unwrap_or("aws");
        let names =
            ["AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryReadOnly", "AmazonEKS_CNI_Policy"];
        let arn = |name| (*format!("arn:{partition}:iam::aws:policy/{name}")).into();
        Self { attached_policies: names.map(arn).into(), ..Self::default() }
    }
}

/// What EKS does not tell of a node group's Auto Scaling group.
#[derive(Clone, Debug, Default)]
pub struct GroupDetails {
    /// The keys of the tags that its instances get too.
    pub propagated_tags: BTreeSet<String>,
    pub metadata: Option<MetadataOptions>,
}

#[derive(Clone, Copy, Debug)]
pub struct MetadataOptions {
    pub requires_tokens: bool,
    pub hop_limit: u32,
}

#[derive(Clone, Debug, Default)]
pub struct ClusterNetwork {
    pub security_group: SecurityGroupId,
    pub subnets: Vec<SubnetId>,
    /// Then eksctl has all of this in the cluster's stack.
    pub is_made_by_eksctl: bool,
}

#[derive(Clone, Debug)]
pub struct Subnet {
    pub vpc: VpcId,
    /// EKS asks a public subnet of a node group to give out public addresses, so that is what this goes by.
    pub is_public: bool,
}
