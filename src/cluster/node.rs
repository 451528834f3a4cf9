//! What a node's labels say, whichever tool made it.

use super::{
    Access, Cluster, Slim, Watch, pod::Condition, resource_list::ResourceList,
    running_pod::forbids_disruption, slim::SlimKind,
};
use crate::model::{
    Amounts, HOSTNAME_LABEL, KOPS_SPOT_LABEL, Label, MARKET_LABELS, MOVE_ANNOTATION, Market, Node, NodeOffer,
    OS_LABEL, SCALE_DOWN_DISABLED, SCALE_DOWN_PAUSED, Taint,
};
use kube::{Api, runtime::watcher};
use serde::Deserialize;
use smol_str::SmolStr;
use std::{collections::BTreeSet, sync::Arc};

/// A page is held whole while it is parsed, and a node can be 20 KB.
const PAGE_SIZE: u32 = 100;

/// These differ on every node, so keeping them would only cost memory.
const OWN_LABELS: [&str; 2] = [HOSTNAME_LABEL, "alpha.eksctl.io/instance-id"];

pub type NodeObject = Slim<NodeSpec, NodeStatus>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub allocatable: ResourceList,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeTaint {
    key: SmolStr,
    value: SmolStr,
    effect: SmolStr,
}

/// One copy of each label, each set of labels and each size, for all the nodes that have it.
#[derive(Default)]
pub struct OfferPool {
    labels: BTreeSet<Label>,
    label_sets: BTreeSet<Arc<Vec<Label>>>,
    sizes: BTreeSet<Arc<Amounts>>,
}

impl OfferPool {
    pub fn drop_unused(&mut self) {
        self.label_sets.retain(|set| Arc::strong_count(set) > 1);
        self.labels.retain(|label| Arc::strong_count(label) > 1);
        self.sizes.retain(|size| Arc::strong_count(size) > 1);
    }
}

fn shared<T: Ord>(pool: &mut BTreeSet<Arc<T>>, value: T) -> Arc<T> {
    pool.get(&value).cloned().unwrap_or_else(|| {
        let new = Arc::new(value);
        pool.insert(new.clone());
        new
    })
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct NodeSpec {
    #[serde(default, rename = "providerID")]
    provider_id: String,
    #[serde(default)]
    taints: Vec<NodeTaint>,
    #[serde(default)]
    unschedulable: bool,
}

impl SlimKind for NodeSpec {
    const GROUP: &str = "";
    const VERSION: &str = "v1";
    const KIND: &str = "Node";
    const PLURAL: &str = "nodes";
}

impl Cluster {
    pub fn watch_nodes(&self) -> Watch<NodeObject> {
        let (api, config) =
            (Api::all(self.watch_client.clone()), watcher::Config::default().page_size(PAGE_SIZE));
        Watch::new(Access::WatchNodes.permission(&self.namespace, None), api, config, |node| node)
    }
}

impl NodeObject {
    /// Whether it is part of the fleet that groups add to.
    pub fn is_counted(&self) -> bool {
        let label = |key| self.metadata.label(key);
        let is_control_plane = label("node-role.kubernetes.io/control-plane")
            .or(label("node-role.kubernetes.io/master"))
            .is_some()
            || label("kubernetes.io/role") == Some("master");
        !is_control_plane && !self.is_off_ec2()
    }

    pub fn is_off_ec2(&self) -> bool {
        matches!(self.metadata.label("eks.amazonaws.com/compute-type"), Some("fargate" | "hybrid"))
            || self.spec.provider_id.contains("/fargate-")
            || self.spec.provider_id.starts_with("eks-hybrid:")
    }

    /// Those that keep pods away.
    fn taints(&self) -> impl Iterator<Item = Taint> {
        self.spec.taints.iter().filter_map(|NodeTaint { key, value, effect }| {
            Some(Taint { key: key.clone(), value: value.clone(), effect: effect.parse().ok()? })
        })
    }

    fn lasting_taints(&self) -> Vec<Taint> {
        let mut taints: Vec<_> = self.taints().filter(|taint| !taint.is_passing()).collect();
        taints.sort();
        taints
    }

    fn is_not_ready(&self) -> bool {
        self.status.conditions.iter().any(|one| one.r#type == "Ready" && one.status != "True")
    }

    fn is_unhealthy(&self) -> bool {
        self.is_not_ready() || self.taints().any(|taint| taint.is_passing())
    }

    pub fn offer(&self, pool: &mut OfferPool) -> NodeOffer {
        let labels = self.metadata.labels().filter(|(key, _)| !OWN_LABELS.contains(key));
        let allocatable = Some(self.status.allocatable.amounts(f64::floor))
            .filter(|room| room.millicpu > 0 && room.mib > 0 && room.pods > 0);
        let labels =
            labels.map(|(key, value)| shared(&mut pool.labels, (key.into(), value.into()))).collect();
        NodeOffer {
            labels: shared(&mut pool.label_sets, labels),
            taints: self.lasting_taints(),
            allocatable: allocatable.map(|room| shared(&mut pool.sizes, room)),
        }
    }

    /// All but its labels and room.
    pub fn facts(&self) -> Node {
        let first = |keys: &[&str]| {
            keys.iter().find_map(|key| self.metadata.label(key).filter(|value| !value.is_empty()))
        };
        let (zone, instance) =
            self.spec.provider_id.strip_prefix("aws:///").and_then(|path| path.split_once('/')).unzip();
        let zone = first(&["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"]).or(zone);
        let labelled = MARKET_LABELS.iter().find_map(|key| Market::of_label(self.metadata.label(key)?));
        let paused_by = self.metadata.annotation(SCALE_DOWN_PAUSED);
        let has_taint = |key: &str| self.spec.taints.iter().any(|taint| taint.key == key);
        let is_being_drained = has_taint("ToBeDeletedByClusterAutoscaler");
        let is_kops_spot = first(&[KOPS_SPOT_LABEL]) == Some("true");
        Node {
            instance: instance.filter(|id| id.starts_with("i-")).map(Into::into),
            hostname: self.metadata.label(HOSTNAME_LABEL).map(Into::into),
            instance_type: first(&["node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"])
                .map(Into::into),
            zone: zone.filter(|zone| !zone.is_empty()).map(Into::into),
            market: labelled.or(is_kops_spot.then_some(Market::Spot)),
            is_kops_spot,
            nodegroup: first(&[
                "eks.amazonaws.com/nodegroup",
                "alpha.eksctl.io/nodegroup-name",
                "kops.k8s.io/instancegroup",
            ])
            .map(Into::into),
            never_grouped: first(&["karpenter.sh/capacity-type", "karpenter.sh/nodepool"]).is_some()
                || first(&["eks.amazonaws.com/compute-type"]) == Some("auto"),
            os: self.metadata.label(OS_LABEL).and_then(|os| os.parse().ok()),
            created: self.metadata.created(),
            move_annotation: self.metadata.annotation(MOVE_ANNOTATION).map(Into::into),
            is_cordoned: self.spec.unschedulable || self.metadata.deleted_at().is_some() || is_being_drained,
            is_being_drained,
            is_unhealthy: self.is_unhealthy(),
            is_not_ready: self.is_not_ready(),
            is_deletion_candidate: has_taint("DeletionCandidateOfClusterAutoscaler"),
            is_scale_down_disabled: self.metadata.annotation(SCALE_DOWN_DISABLED) == Some("true")
                && paused_by.is_none(),
            scale_down_paused_by: paused_by.map(Into::into),
            do_not_disrupt: forbids_disruption(&self.metadata),
            offer: NodeOffer { taints: self.lasting_taints(), ..NodeOffer::default() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn node(labels: Value, provider_id: &str) -> NodeObject {
        serde_json::from_value(json!({"metadata": {"labels": labels}, "spec": {"providerID": provider_id}}))
            .unwrap()
    }

    #[test]
    fn each_tools_label_gives_the_market() {
        for (labels, market) in [
            (
                json!({"kubernetes.io/tenant": "ondemand", "eks.amazonaws.com/capacityType": "SPOT"}),
                Some(Market::OnDemand),
            ),
            (
                json!({"kubernetes.io/tenant": "team-a", "eks.amazonaws.com/capacityType": "SPOT"}),
                Some(Market::Spot),
            ),
            (json!({"eks.amazonaws.com/capacityType": "ON_DEMAND"}), Some(Market::OnDemand)),
            (json!({"node-lifecycle": "on-demand"}), Some(Market::OnDemand)),
            (json!({"karpenter.sh/capacity-type": "reserved"}), Some(Market::OnDemand)),
            (json!({"node-role.kubernetes.io/spot-worker": "true"}), Some(Market::Spot)),
            (json!({"lifecycle": "Ec2Spot"}), Some(Market::Spot)),
            (json!({"node.kubernetes.io/lifecycle": "spot"}), Some(Market::Spot)),
            (json!({"node.kubernetes.io/lifecycle": "normal"}), Some(Market::OnDemand)),
            (json!({"aws.amazon.com/spot": "true"}), Some(Market::Spot)),
            (json!({"aws.amazon.com/spot": "false"}), Some(Market::OnDemand)),
            (json!({}), None),
        ] {
            assert_eq!(node(labels.clone(), "").facts().market, market, "{labels}");
        }
    }

    #[test]
    fn old_labels_and_the_provider_id_fill_in() {
        let facts =
            node(json!({"beta.kubernetes.io/instance-type": "m5.large"}), "aws:///us-west-2-lax-1a/i-0a")
                .facts();
        assert_eq!(facts.instance_type, Some("m5.large".into()));
        assert_eq!((facts.zone, facts.instance), (Some("us-west-2-lax-1a".into()), Some("i-0a".into())));
    }

    #[test]
    fn control_plane_fargate_and_hybrid_nodes_are_not_counted() {
        assert!(node(json!({}), "").is_counted());
        assert!(!node(json!({"node-role.kubernetes.io/control-plane": ""}), "aws:///z/i-1").is_counted());
        assert!(!node(json!({}), "aws:///z/abc/fargate-ip-10-0-0-1").is_counted());
        assert!(!node(json!({"eks.amazonaws.com/compute-type": "hybrid"}), "").is_counted());
    }
}
