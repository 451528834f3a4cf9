//! What keeps one pod where it is, and what would let it move.

use super::workload::Readiness;
use crate::model::{NodeName, PodName, Workload};
use jiff::SignedDuration;
use std::sync::Arc;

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
        /// A second replica could not mount it, or would write to it too.
        has_a_volume: bool,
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
    SiblingGoing(Box<NodeName>),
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

    pub fn describe(&self, pod: &PodName) -> String {
        let rest = match self {
            Self::CustomController(workload) => {
                format!("has a custom controller, {}, which may not replace it", workload.kind)
            }
            Self::OnlyReplica { workload, has_a_volume, .. } => {
                let volume = if *has_a_volume { "has a volume, and " } else { "" };
                format!("{volume}is the only replica of its {}, which would be down meanwhile", workload.kind)
            }
            Self::NoReadinessProbe => {
                "has no readiness probe, and must be evicted before its replacement starts".to_owned()
            }
            Self::SiblingGoing(node) => format!("has a sibling on {node}, which is cordoned or going away"),
            Self::LongGrace(grace) => format!("has a grace period of {grace:#}, longer than a move may wait"),
            Self::SiblingLeftOutside(sibling) => {
                format!("has a sibling, {sibling}, that a move left outside its ReplicaSet")
            }
            Self::AwaitsReplacement(workload) => format!("waits for {workload} to replace an evicted pod"),
            Self::NotWhole(workload, readiness) => format!("belongs to {workload}, which {readiness}"),
            Self::RollingOut(workload) => {
                format!("belongs to {workload}, which is in the middle of a rollout")
            }
            plain => plain.in_general(),
        };
        format!("pod {pod} {rest}")
    }

    /// What it says of a pod, without any name.
    pub fn in_general(&self) -> String {
        match self {
            Self::Annotated(annotation) => return format!("is annotated {annotation}"),
            Self::RunningJob => "belongs to a running Job, and would lose its work",
            Self::NoController => "has no controller to replace it",
            Self::CustomController(_) => "has a custom controller",
            Self::OnlyReplica { has_a_volume: true, .. } => "is a single replica with a volume",
            Self::OnlyReplica { .. } => "is a single replica",
            Self::NoReadinessProbe => "has no readiness probe",
            Self::SiblingGoing(_) => "has a sibling on a node that is going away",
            Self::NoQuota => "is in a namespace whose ResourceQuota would refuse its replacement",
            Self::PrefersOnDemand => "prefers on-demand nodes in its node affinity",
            Self::LongGrace(_) => "takes longer to stop than a move may wait",
            Self::LocalStorage => "has local storage",
            Self::EphemeralVolume => "has a generic ephemeral volume, which may need this node's own disk",
            Self::UnknownVolume => "has a volume whose zone is unknown",
            Self::SharedVolume => "shares a ReadWriteOnce volume with another pod on its node",
            Self::SiblingLeftOutside(_) => "has a sibling that a move left outside its ReplicaSet",
            Self::SpecialNeeds => {
                "needs a device claim or another scheduler, names its node, or has too many rules, which cannot be checked"
            }
            Self::SeveralBudgets => "is under several disruption budgets, so Kubernetes refuses to evict it",
            Self::ToleratesCordon => "tolerates a cordon, so it could come straight back",
            Self::UnknownBudgets => "may have a disruption budget, and those cannot be read",
            Self::SystemPod => "is in kube-system and has no disruption budget",
            Self::OwnPod => "is the controller that would move it",
            Self::AwaitsReplacement(_) | Self::NotWhole(..) => "belongs to a workload that is short of pods",
            Self::RollingOut(_) => "belongs to a workload in the middle of a rollout",
            Self::NoBudgetLeft => "has no disruption budget left",
        }
        .to_owned()
    }

    /// There is none where the only way would end somebody's work or take an app down.
    pub fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Self::RunningJob | Self::NoController => "wait until it has ended",
            Self::CustomController(_) => "if that does replace it, annotate it safe-to-evict=true",
            Self::OnlyReplica { has_a_volume: true, .. } => return None,
            Self::OnlyReplica { could_surge: true, .. } => {
                "--restart-single-replicas, if all such apps can run twice"
            }
            Self::OnlyReplica { .. } => "add a replica, if the app can run twice",
            Self::NoReadinessProbe => "add a probe",
            Self::NoQuota => "raise the quota",
            Self::LongGrace(_) => "raise --return-timeout",
            Self::LocalStorage => {
                "if that may be lost, list it in the annotation safe-to-evict-local-volumes"
            }
            Self::SiblingLeftOutside(_) => "delete that sibling",
            Self::SystemPod => "add a budget",
            Self::OwnPod => "delete that pod, so that the other replica leads",
            _ => return None,
        })
    }
}
