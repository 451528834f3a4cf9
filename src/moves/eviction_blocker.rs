//! What keeps one pod where it is, and what would let it move.

use super::workload::Readiness;
use crate::model::{NodeName, PodName, Workload};
use jiff::SignedDuration;
use std::sync::Arc;

const MARK_IT_SAFE: &str = "annotate it safe-to-evict=true to allow that";

/// What keeps a pod where it is.
#[derive(Clone, Debug, PartialEq)]
pub enum EvictionBlocker {
    Annotated(&'static str),
    NoController,
    RunningJob,
    CustomController(Arc<Workload>),
    OnlyReplica {
        workload: Arc<Workload>,
        /// With `--restart-single-replicas`.
        could_surge: bool,
    },
    /// Nothing would tell when its replacement serves, so the next replica could be evicted too soon.
    NoReadinessProbe,
    PrefersOnDemand,
    LongGrace(SignedDuration),
    LocalStorage,
    EphemeralVolume,
    UnknownVolume,
    /// Its replacement could not mount the volume on another node.
    SharedVolume,
    SiblingLeftOutside(Box<PodName>),
    SpecialNeeds,
    SeveralBudgets,
    ToleratesCordon,
    UnknownBudgets,
    SystemPod,
    OwnPod,
    /// An earlier eviction from its workload has not been made up for yet, and still has time for that.
    AwaitsReplacement(Arc<Workload>),
    NotWhole(Arc<Workload>, Readiness),
    /// Only one of its revisions may be serving, as in a blue-green rollout, so the other pods do not cover for it.
    RollingOut(Arc<Workload>),
    /// That node has another of its replicas.
    SiblingGoing(NodeName),
    NoQuota,
    NoBudgetLeft,
}

impl EvictionBlocker {
    /// Whether it can go away by itself, so that a move under way should wait and not give up.
    pub fn is_passing(&self) -> bool {
        matches!(
            self,
            Self::AwaitsReplacement(_)
                | Self::NotWhole(..)
                | Self::RollingOut(_)
                | Self::SiblingGoing(_)
                | Self::NoQuota
                | Self::NoBudgetLeft
        )
    }

    /// `kubectl drain` honours budgets by itself, and a person may move a system pod.
    pub fn stops_a_drain_by_hand(&self) -> bool {
        !matches!(
            self,
            Self::ToleratesCordon | Self::UnknownBudgets | Self::SystemPod | Self::NoReadinessProbe
        )
    }

    pub fn describe(&self, pod: &PodName) -> String {
        let rest = match self {
            Self::RunningJob => {
                return format!(
                    "it holds a running Job, whose pod {pod} would lose its work ({MARK_IT_SAFE})"
                );
            }
            Self::Annotated(annotation) => &format!("is annotated {annotation}"),
            Self::NoController => &format!("has no controller to replace it ({MARK_IT_SAFE})"),
            Self::CustomController(workload) => &format!(
                "has a custom controller, {}, which may not replace it ({MARK_IT_SAFE})",
                workload.kind
            ),
            Self::OnlyReplica { could_surge: true, .. } => &format!(
                "is the only replica of its Deployment, which would be down meanwhile (add a replica, let --restart-single-replicas start another first, or {MARK_IT_SAFE})"
            ),
            Self::OnlyReplica { workload, .. } => &format!(
                "is the only replica of its {}, which would be down meanwhile (add a replica, or {MARK_IT_SAFE})",
                workload.kind
            ),
            Self::NoReadinessProbe => {
                "has no readiness probe, and must be evicted before its replacement starts (add a probe)"
            }
            Self::SiblingGoing(node) => &format!("has a sibling on {node}, which is cordoned or going away"),
            Self::NoQuota => {
                "is in a namespace whose ResourceQuota would refuse its replacement (raise that)"
            }
            Self::PrefersOnDemand => "prefers on-demand nodes in its node affinity",
            Self::LongGrace(grace) => &format!(
                "has a grace period of {grace:#}, longer than a move may wait (raise --return-timeout)"
            ),
            Self::LocalStorage => {
                "has local storage (list it in the annotation safe-to-evict-local-volumes, or give the autoscaler --skip-nodes-with-local-storage=false)"
            }
            Self::EphemeralVolume => "has a generic ephemeral volume, which may need this node's own disk",
            Self::UnknownVolume => "has a volume whose zone is unknown",
            Self::SharedVolume => "shares a ReadWriteOnce volume with another pod on its node",
            Self::SiblingLeftOutside(sibling) => {
                &format!("has a sibling, {sibling}, that a move left outside its ReplicaSet (delete that)")
            }
            Self::SpecialNeeds => {
                "needs a device claim or another scheduler, names its node, or has too many rules, which cannot be checked"
            }
            Self::SeveralBudgets => "is under several disruption budgets, so Kubernetes refuses to evict it",
            Self::ToleratesCordon => "tolerates a cordon, so it could come straight back",
            Self::UnknownBudgets => "may have a disruption budget, and those cannot be read",
            Self::SystemPod => {
                "is in kube-system and has no disruption budget (add one, or give the autoscaler --skip-nodes-with-system-pods=false)"
            }
            Self::OwnPod => {
                "is the controller that would move it (delete that pod, so that the other replica leads)"
            }
            Self::AwaitsReplacement(workload) => &format!("waits for {workload} to replace an evicted pod"),
            Self::NotWhole(workload, readiness) => &format!("belongs to {workload}, which {readiness}"),
            Self::RollingOut(workload) => {
                &format!("belongs to {workload}, which is in the middle of a rollout")
            }
            Self::NoBudgetLeft => "has no disruption budget left",
        };
        format!("pod {pod} {rest}")
    }
}
