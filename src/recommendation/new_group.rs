//! An EKS managed node group that does not exist yet.

use crate::model::*;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewGroup {
    pub name: NodeGroupName,
    pub is_spot: bool,
    pub types: Vec<InstanceType>,
    pub is_arm: bool,
    pub zones: Vec<Zone>,
    /// Those of the groups that it stands beside, in any zone.
    pub subnets: Vec<SubnetId>,
    pub max_size: u32,
    pub nodes: ManagedGroup,
    /// Those that the groups beside it have in common, such as the ones by which they are discovered.
    pub inherited_tags: BTreeMap<String, String>,
    /// Its place in the user's table.
    pub priority: Option<i64>,
}

impl NewGroup {
    pub fn market(&self) -> Market {
        if self.is_spot { Market::Spot } else { Market::OnDemand }
    }

    /// EKS puts `eks-` before a node group's name, and an id after it.
    pub fn group_name(&self) -> GroupName {
        (*format!("eks-{}-id", self.name)).into()
    }

    /// With those that tell the autoscaler what its nodes are like while it has none.
    pub fn tags(&self) -> BTreeMap<String, String> {
        let labels = self.nodes.labels.iter().map(|(key, value)| (format!("label/{key}"), value.to_string()));
        let market = (format!("label/{CAPACITY_TYPE_LABEL}"), self.market().capacity_type().to_owned());
        let taints = self
            .nodes
            .taints
            .iter()
            .map(|one| (format!("taint/{}", one.key), format!("{}:{}", one.value, one.effect)));
        let disk = self
            .nodes
            .disk_bytes
            .map(|bytes| (format!("resources/{EPHEMERAL_STORAGE}"), format!("{}Mi", bytes >> 20)));
        let template = labels
            .chain([market])
            .chain(taints)
            .chain(disk)
            .map(|(key, value)| (format!("{TEMPLATE_PREFIX}{key}"), value));
        self.inherited_tags.clone().into_iter().chain(template).collect()
    }

    pub fn as_group(&self) -> Group {
        Group {
            name: self.group_name(),
            zones: self.zones.clone().into(),
            types: self.types.clone().into(),
            purchase: Purchase { on_demand_choice: PoolChoice::First, ..Purchase::only(self.market()) },
            max_size: self.max_size,
            tags: self
                .tags()
                .into_iter()
                .chain([(EKS_NODEGROUP_TAG.to_owned(), self.name.to_string())])
                .collect(),
            is_mixed: true,
            rebalances: self.is_spot,
            ..Group::default()
        }
    }
}
