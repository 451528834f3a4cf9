//! What pods ask for, as shapes and counts. Nothing here names a pod or its workload.

use super::{Amounts, PLACEHOLDER_KEY, Taint, TaintEffect};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Demand {
    /// The pods that the autoscaler would add nodes for, newest first.
    pub waiting: Vec<WaitingPods>,
    /// Pods that waited before, the most common first.
    pub remembered: Vec<RememberedPods>,
    /// The time to which the remembered weights have been faded.
    pub remembered_at: Option<Timestamp>,
    /// The pods that DaemonSets were seen to put on new nodes.
    pub daemons: Vec<Daemon>,
    /// No later pods will use the room that the waiting ones leave. Only consolidation asks about such a case.
    #[serde(skip)]
    pub expects_no_more: bool,
}

impl Demand {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitingPods {
    pub shape: Arc<PodShape>,
    pub count: u32,
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RememberedPods {
    pub shape: Arc<PodShape>,
    /// A count of pods, faded by age.
    pub weight: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Daemon {
    /// A digest of the DaemonSet's uid, which tells it from others without naming it.
    pub id: u32,
    pub shape: Arc<PodShape>,
    pub seen: Timestamp,
}

/// All that decides where a pod can run. Replicas have the same shape.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PodShape {
    pub requests: Amounts,
    /// From `nodeSelector`. All must hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub selector: Vec<Requirement>,
    /// From required node affinity. Unless there are none, all requirements of one term must hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub affinity: Vec<Vec<Requirement>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// How its replicas keep apart from each other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spacing: Option<Spacing>,
}

/// At most `most` pods with this `id` on a node or, for a spread over zones, more in one zone than in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Spacing {
    /// A digest of the selector or host port, which tells one workload from another without naming it.
    pub id: u32,
    pub over: Topology,
    pub most: u32,
    /// It is over nodes, and the pods have a hard spread over zones as well.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_also_over_zones: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topology {
    Nodes,
    Zones,
}

impl PodShape {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    pub fn is_placeholder(&self) -> bool {
        self.tolerations.iter().any(|toleration| toleration.key.as_deref() == Some(PLACEHOLDER_KEY))
    }

    /// In place of constraints that are not kept, ones that might be met on any node.
    pub fn forget_constraints(&mut self) {
        (self.selector, self.affinity, self.tolerations) =
            (vec![Requirement::unknown()], Vec::new(), vec![Toleration::default()]);
    }

    /// A pod that runs on any node without a taint.
    pub fn plain(millicpu: u64, mib: u64) -> Self {
        Self { requests: Amounts { millicpu, mib, pods: 1, ..Amounts::default() }, ..Self::default() }
    }
}

/// A condition on a node's label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Requirement {
    pub key: SmolStr,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<SmolStr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// One that a later Kubernetes adds.
    #[serde(other)]
    Unknown,
}

impl Requirement {
    pub fn equals(key: &str, value: &str) -> Self {
        Self { key: key.into(), operator: Operator::In, values: vec![value.into()] }
    }

    /// How many conditions and values these are.
    pub fn entries(all: &[Self]) -> usize {
        all.iter().map(|one| 1 + one.values.len()).sum()
    }

    /// Stands for constraints that were not kept.
    pub fn unknown() -> Self {
        Self { key: SmolStr::default(), operator: Operator::Unknown, values: Vec::new() }
    }

    /// `label` is `None` on a node without it. The answer is `None` for an unknown operator.
    pub fn accepts(&self, label: Option<&str>) -> Option<bool> {
        let is_listed = || self.values.iter().any(|value| Some(value.as_str()) == label);
        let numbers = || label?.parse::<i64>().ok().zip(self.values.first()?.parse::<i64>().ok());
        Some(match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
            Operator::Gt => numbers().is_some_and(|(label, bound)| label > bound),
            Operator::Lt => numbers().is_some_and(|(label, bound)| label < bound),
            Operator::Unknown => return None,
        })
    }
}

/// A field that is `None` matches any.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: Option<SmolStr>,
    pub value: Option<SmolStr>,
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}
