//! A group that does not exist yet: a copy of a present one, with a few fields changed.

use crate::{model::*, ranking::document};
use smol_str::SmolStr;
use std::collections::BTreeMap;

/// On each group that a file makes, with the tool's name as its value.
pub const MADE_WITH_TAG: &str = "made-with-ca-priority-helper";

/// What EKS appends to the name of an Auto Scaling group, and what Terraform may append to any name.
pub const EKS_ID_PATTERN: &str = "-[0-9a-f-]{36}$";

const TERRAFORM_SUFFIX_PATTERN: &str = "(-?[0-9a-f]{26})?";

#[derive(Clone, Debug, PartialEq)]
pub struct NewGroup {
    pub name: NodeGroupName,
    pub copy_of: GroupName,
    /// The name by which people know the original.
    pub original: String,
    pub maker: Maker,
    pub market: Market,
    pub types: Vec<InstanceType>,
    pub is_arm: bool,
    pub zones: Vec<Zone>,
    pub min_size: u32,
    pub max_size: u32,
    pub nodes: ManagedGroup,
    /// Of its Auto Scaling group.
    pub tags: BTreeMap<String, String>,
    /// In words, without the name and the sizes.
    pub changed_fields: Vec<String>,
    /// What a file says of it, or why no file can.
    pub definition: Result<NodeGroupDefinition, Obstacle>,
}

/// What makes a group's Auto Scaling group, and so decides its name. A copy is made as its original was.
#[derive(Clone, Debug, PartialEq)]
pub enum Maker {
    Eks(ClusterName),
    Eksctl(ClusterName),
    Owner,
}

impl Maker {
    pub fn of(group: &Group) -> Self {
        match (group.tags.eks_names(), group.tags.get(EKSCTL_CLUSTER_KEY)) {
            (Some((cluster, _)), _) => Self::Eks(cluster.into()),
            (None, Some(cluster)) => Self::Eksctl((**cluster).into()),
            (None, None) => Self::Owner,
        }
    }
}

/// Whether AWS or a tool sets that tag by itself.
pub fn is_automatic_tag(key: &str) -> bool {
    ["aws:", "eks:", "alpha.eksctl.io/", "eksctl.", "kops.k8s.io/", "kubernetes.io/cluster/"]
        .iter()
        .any(|start| key.starts_with(start))
}

/// Each reads on from "No file can hold this copy, since".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error(
        "the original is self-managed, so its own user data joins the node and sets its labels and taints"
    )]
    SelfManaged,
    #[error("a snapshot does not say how a group was made; run recommend against the cluster")]
    Snapshot,
    #[error("EKS did not describe the group: {0}")]
    Unread(String),
    #[error("the original's launch template sets the {0}, so the copy needs a launch template without that")]
    TemplateIsForItsTypes(&'static str),
    #[error(
        "the original's user data sets the labels of that one group, so the copy needs user data of its own"
    )]
    UserDataIsForOneGroup,
    #[error("only user data can set the label {0} here, so the copy needs user data of its own")]
    LabelNeedsUserData(SmolStr),
    #[error("the original has an image that EKS does not offer for {0}")]
    NoImageFor(Arch),
}

impl NewGroup {
    /// With one node and no room for more, the autoscaler cannot pick it, whatever priority its name gives it.
    pub fn instruction(&self) -> String {
        let size = "the minimum, desired and maximum size to 1, until its node is Ready".to_owned();
        let fields = Vec::from_iter(self.changed_fields.iter().cloned().chain([size]));
        format!(
            "Copy {} as {}, and change these {} fields: {}",
            self.original,
            self.name,
            fields.len(),
            fields.join("; ")
        )
    }

    /// Of its Auto Scaling group, with zeros for the id that is not known yet.
    pub fn group_name(&self) -> GroupName {
        let name = &self.name;
        (*match &self.maker {
            Maker::Eks(_) => format!("eks-{name}-00000000-0000-0000-0000-000000000000"),
            Maker::Eksctl(cluster) => format!("eksctl-{cluster}-nodegroup-{name}-NodeGroup-0"),
            Maker::Owner => name.to_string(),
        })
        .into()
    }

    /// For a priority table. It matches the name that its Auto Scaling group will get, and that of no other group.
    pub fn pattern(&self) -> String {
        let (name, suffix) = (&self.name, TERRAFORM_SUFFIX_PATTERN);
        match &self.maker {
            Maker::Eks(_) => document::pattern("^eks-", name, &format!("{suffix}{EKS_ID_PATTERN}")),
            Maker::Eksctl(cluster) => document::pattern(
                "^eksctl-",
                &format!("{cluster}-nodegroup-{name}"),
                "-NodeGroup-[0-9A-Za-z]+$",
            ),
            Maker::Owner => document::pattern("^", name, &format!("{suffix}$")),
        }
    }

    pub fn as_group(&self) -> Group {
        let name_tag = match self.maker {
            Maker::Eks(_) => Some(EKS_NODEGROUP_TAG),
            Maker::Eksctl(_) => Some(EKSCTL_NODEGROUP_KEY),
            Maker::Owner => None,
        };
        let name_tag = name_tag.map(|key| (key.to_owned(), self.name.to_string()));
        Group {
            name: self.group_name(),
            zones: self.zones.clone().into(),
            types: self.types.clone().into(),
            purchase: Purchase { on_demand_choice: PoolChoice::First, ..Purchase::only(self.market) },
            min_size: self.min_size,
            max_size: self.max_size,
            tags: self.tags.clone().into_iter().chain(name_tag).collect(),
            is_mixed: true,
            rebalances: self.market == Market::Spot,
            ..Group::default()
        }
    }
}
