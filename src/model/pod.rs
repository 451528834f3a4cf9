//! A pod, as far as moving it is concerned. The ranking never reads these.

use super::{
    AffinityTerm, Isolation, LabelSelector, Labels, NodeName, PLACEHOLDER_KEY, PodRules, PodShape, PodUid,
    Requirement, shifted,
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use std::{fmt, sync::Arc};

/// A pod that has not finished.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub name: PodName,
    pub uid: PodUid,
    pub node: Option<NodeName>,
    pub created: Timestamp,
    pub state: PodState,
    /// It was ended through the Eviction API, as `kubectl drain` does it.
    pub was_evicted: bool,
    pub has_restarted: bool,
    /// Set while a move has it out of its ReplicaSet. It keeps its `controller` here, so that its workload is known.
    pub isolation: Option<Box<Isolation>>,
    /// Not part of the spec, since each pod of a StatefulSet or an indexed Job has labels and claims of its own.
    pub labels: Labels,
    pub volumes: Box<[PodVolume]>,
    pub spec: Arc<PodSpec>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PodState {
    #[default]
    NotReady,
    Ready {
        since: Timestamp,
    },
    Terminating {
        grace_ends: Timestamp,
    },
}

/// What the replicas of one workload have in common, so that they can share one copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodSpec {
    pub controller: Option<Controller>,
    pub shape: Arc<PodShape>,
    pub priority: i32,
    pub grace: SignedDuration,
    /// It belongs to its node: a DaemonSet's pod, a static pod, or one annotated `daemonset-pod`.
    pub is_daemon: bool,
    pub is_placeholder: bool,
    /// It does nothing but hold spare room, which any other pod may take.
    pub is_overprovisioning: bool,
    pub safe_to_evict: Option<SafeToEvict>,
    /// It has Karpenter's annotation `do-not-disrupt`.
    pub do_not_disrupt: bool,
    /// It has a `hostPath`, or an `emptyDir` on disk, that `safe-to-evict-local-volumes` does not list.
    pub has_local_storage: bool,
    /// The conditions of its preferred node affinity on labels that tell spot from on-demand.
    pub market_preferences: Vec<Requirement>,
    pub tolerates_cordon: bool,
    pub rules: PodRules,
    /// It needs a device claim or another scheduler, names its node, or is too large to be kept whole.
    pub has_special_needs: bool,
    /// Its main container has none, so it is Ready as soon as it runs, whether it serves or not.
    pub lacks_readiness_probe: bool,
    /// A second pod of its kind would mount the same storage, and could write to it.
    pub has_shared_volume: bool,
    /// By a preferred anti-affinity or a `ScheduleAnyway` spread, it would rather not be beside its siblings.
    pub prefers_other_nodes: bool,
    pub prefers_other_zones: bool,
}

impl PodSpec {
    /// The labels of nodes that decide where it can run.
    pub fn node_label_keys(&self) -> impl Iterator<Item = &SmolStr> {
        let conditions = self.shape.affinity.iter().flatten().chain(&self.shape.selector);
        conditions.map(|one| &one.key).chain(self.rules.topology_keys())
    }

    /// How many ports, conditions and values it holds. Its memory grows with that.
    pub fn entries(&self) -> usize {
        let of_selector = |selector: &Option<LabelSelector>| {
            1 + selector.as_ref().map_or(0, |one| Requirement::entries(&one.0))
        };
        let of_term = |term: &AffinityTerm| {
            of_selector(&term.selector) + of_selector(&term.namespace_selector) + term.namespaces.len()
        };
        let PodRules { affinity, anti_affinity, spread, host_ports } = &self.rules;
        let of_rules = affinity
            .iter()
            .chain(anti_affinity)
            .map(of_term)
            .chain(spread.iter().map(|one| of_selector(&one.selector)));
        let others = [host_ports.len(), Requirement::entries(&self.market_preferences)];
        of_rules.chain(others).sum()
    }
}

/// A volume that can tie a pod to some nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PodVolume {
    /// The name of a PersistentVolumeClaim.
    Claim(SmolStr),
    /// A generic ephemeral volume, which is provisioned anew for each pod.
    Ephemeral,
    /// An EBS volume that the pod names directly, so that no object tells its zone.
    InlineEbs,
}

/// The values of the annotation `cluster-autoscaler.kubernetes.io/safe-to-evict`.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SafeToEvict {
    True,
    False,
    OnCompletion,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Controller {
    pub kind: ControllerKind,
    /// A digest of its uid. It tells apart the ReplicaSets of one Deployment.
    pub id: u32,
    pub workload: Arc<Workload>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ControllerKind {
    /// A ReplicaSet, ReplicationController or StatefulSet, which replaces a pod that is evicted.
    Replicated,
    Job,
    Custom,
}

/// What a set of pods belongs to, such as a Deployment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Workload {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

impl Workload {
    pub fn new(namespace: &str, kind: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), kind: kind.to_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.kind, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodName {
    pub namespace: SmolStr,
    pub name: SmolStr,
}

impl fmt::Display for PodName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Pod {
    pub fn workload(&self) -> Option<&Arc<Workload>> {
        self.spec.controller.as_ref().map(|controller| &controller.workload)
    }

    /// One that outlasts the pod or ties it to some nodes.
    pub fn has_a_volume(&self) -> bool {
        self.spec.has_shared_volume || !self.volumes.is_empty()
    }

    pub fn is_terminating(&self) -> bool {
        matches!(self.state, PodState::Terminating { .. })
    }

    /// Whether it still runs, outside its ReplicaSet.
    pub fn is_isolated(&self) -> bool {
        self.isolation.is_some() && !self.is_terminating()
    }

    /// Whether its controller counts it as one of its replicas.
    pub fn is_active_replica(&self) -> bool {
        self.isolation.is_none() && !self.is_terminating()
    }

    /// `None` unless it is a placeholder.
    pub fn placeholder_purpose(&self) -> Option<PlaceholderPurpose> {
        self.spec.is_placeholder.then(|| self.labels.get(PLACEHOLDER_KEY))?.map(PlaceholderPurpose::of_label)
    }

    pub fn has_been_ready_for(&self, length: SignedDuration, now: Timestamp) -> bool {
        self.ready_since().is_some_and(|since| shifted(since, length) <= now)
    }

    pub fn ready_since(&self) -> Option<Timestamp> {
        if let PodState::Ready { since } = self.state { Some(since) } else { None }
    }
}

/// A pod of the helper's own that does nothing, and only tells the scheduler or the autoscaler something.
#[derive(Clone, Debug, PartialEq)]
pub struct Placeholder {
    pub name: SmolStr,
    pub purpose: PlaceholderPurpose,
    /// The node whose move it serves.
    pub for_node: NodeName,
    /// Its node, once it runs.
    pub runs_on: Option<NodeName>,
    pub has_failed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PlaceholderPurpose {
    /// It requests what this pod does, so that there is room for its replacement.
    RoomFor(PodUid),
    /// Its anti-affinity keeps one replacement off some nodes.
    Fence,
    /// It may not be evicted, so the autoscaler leaves its node alone.
    NoScaleDown,
}

impl PlaceholderPurpose {
    /// The value of the label `PLACEHOLDER_KEY`.
    pub fn label(&self) -> &str {
        match self {
            Self::RoomFor(pod) => pod,
            Self::Fence => "fence",
            Self::NoScaleDown => "no-scale-down",
        }
    }

    pub fn of_label(value: &str) -> Self {
        let mut fixed = [Self::Fence, Self::NoScaleDown].into_iter();
        fixed.find(|one| one.label() == value).unwrap_or_else(|| Self::RoomFor(value.into()))
    }
}
