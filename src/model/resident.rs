//! The pods that run on a node, as far as moving them is concerned. The ranking never reads these.

use super::{NodeName, PodShape, PodUid, Resources};
use jiff::Timestamp;
use smol_str::SmolStr;
use std::{fmt, sync::Arc};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Residents {
    /// Those that would have to run elsewhere.
    pub pods: Vec<Resident>,
    /// What DaemonSets' and static pods take, and will take on any other node too.
    pub daemons: Resources,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resident {
    pub name: PodName,
    pub uid: PodUid,
    pub origin: PodOrigin,
    /// With the zones of its volumes as affinity.
    pub shape: Arc<PodShape>,
    pub anchor: Option<Anchor>,
}

/// Tells the pods that replace an evicted one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PodOrigin {
    /// A digest of its controller's uid.
    pub owner: Option<u32>,
    pub created: Timestamp,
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

/// What keeps a pod where it is. Prints after the pod's name.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Anchor {
    #[strum(to_string = "is annotated safe-to-evict=false")]
    NotSafeToEvict,
    #[strum(to_string = "has no controller to replace it")]
    NoController,
    #[strum(to_string = "has local storage")]
    LocalStorage,
    #[strum(to_string = "has a volume whose zone is unknown")]
    UnknownVolume,
    #[strum(to_string = "has required pod affinity or spread, which cannot be checked")]
    OtherPods,
    #[strum(to_string = "needs a host port, a device claim or another scheduler, which cannot be checked")]
    SpecialNeeds,
    #[strum(to_string = "has no disruption budget left")]
    NoBudgetLeft,
    #[strum(to_string = "is under several disruption budgets, so Kubernetes refuses to evict it")]
    SeveralBudgets,
    #[strum(to_string = "tolerates a cordon, so it could come straight back")]
    ToleratesCordon,
    #[strum(to_string = "may have a disruption budget, and those cannot be read")]
    UnknownBudgets,
    #[strum(to_string = "is in kube-system and has no disruption budget")]
    SystemPod,
}

impl Anchor {
    /// `kubectl drain` honours budgets by itself, and a person may move a system pod.
    pub fn stops_a_drain_by_hand(self) -> bool {
        !matches!(self, Self::ToleratesCordon | Self::UnknownBudgets | Self::SystemPod)
    }
}

/// A pod that holds the place of one resident on a spot node.
#[derive(Clone, Debug, PartialEq)]
pub struct Placeholder {
    pub for_pod: PodUid,
    /// Its node, once it runs.
    pub runs_on: Option<NodeName>,
    pub has_failed: bool,
}
